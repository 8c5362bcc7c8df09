import jax
import numpy as np
import pytest

from kljax import core
from tests.support import definite


@pytest.fixture(autouse=True)
def strict_float64():
    with jax.enable_x64(), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture(params=range(3))
def problem(request):
    """M, then eq. 20's B, M₀, λ and γ."""
    rng = np.random.default_rng(request.param)
    between = np.asarray(core.between_scatter(rng.normal(size=(4, 5))))
    return definite(rng, 5), between, definite(rng, 5), rng.uniform(0.5, 2), rng.uniform(1, 4)
