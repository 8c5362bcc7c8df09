import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kljax.runtime import products


@pytest.mark.parametrize("by_blas", [True, False])
def test_blas_and_jax_give_the_same_products(by_blas, monkeypatch):
    monkeypatch.setattr(products, "worth_sending", lambda _: not by_blas)
    monkeypatch.setattr(products, "GRAM_STRIP", 128)
    rows = np.random.default_rng(0).normal(size=(300, 7))
    gram = np.ones((300, 300))
    products.add_gram(gram, rows)
    assert_allclose(products.mirror_lower(gram), 1 + rows @ rows.T, atol=1e-12)
    assert_allclose(products.scatter(rows), rows.T @ rows, atol=1e-12)


def test_device_products_ask_for_full_precision():
    rows = np.ones((4, 4), np.float32)
    lowered = jax.jit(products.product).lower(rows, rows)
    assert "precision = [HIGHEST, HIGHEST]" in lowered.as_text()
