import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import kljax
from kljax.retrieval.verification import Calibration


def test_the_roc_equals_scikit_learns_and_the_gaussian_error_rate():
    rng = np.random.default_rng(0)
    right, wrong = rng.normal(0, 1, 20_000).round(2), rng.normal(2, 1, 30_000).round(2)
    roc = kljax.verification_roc(right, wrong)
    assert roc.area == pytest.approx(
        roc_auc_score(np.arange(50_000) < 20_000, -np.r_[right, wrong])
    )
    assert roc.equal_error_rate == pytest.approx(norm.cdf(-1), abs=0.01)
    assert roc.true_accept_at(0.05) == pytest.approx(norm.cdf(2 + norm.ppf(0.05)), abs=0.01)


@pytest.mark.parametrize(("fitted", "enrolled"), [(10, 0), (30, 0), (10, 40)])
def test_the_threshold_follows_the_number_of_classes(fitted, enrolled):
    rng = np.random.default_rng(0)
    calibration = Calibration(
        0.05, rng.random((40_000, 10)).min(axis=1), 10, 2 * rng.random(400_000)
    )
    t, u = calibration.thresholds(fitted, enrolled)
    assert 1 - (1 - t) ** fitted * (1 - u / 2) ** enrolled == pytest.approx(0.05, rel=0.1)
