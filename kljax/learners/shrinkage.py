"""The ridge on a within-class covariance: a share of its mean variance, and so scale-free."""

from collections.abc import Sequence

import numpy as np

from kljax.errors import InputError
from kljax.learners.moments import Moments
from kljax.learners.samples import check_varies
from kljax.learners.validation import Fold, choose

# Multiples of the rule's value to try. The smallest serve columns of very different scales.
STEPS = (1e-6, 1e-4, 1e-2, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


def by_rule(dimension: int, degrees_of_freedom: int) -> float:
    """A shrinkage that grows with the dimension, and fades as samples come to outnumber it."""
    scarcity = min(dimension / max(degrees_of_freedom, 1), 1)
    return scarcity * max(4e-4 * dimension, 0.1 * scarcity)


def variance_unit(within: np.ndarray, spread: float) -> float:
    """The mean within-class variance, or the classes' `spread` where they do not vary at all."""
    mean = float(np.trace(within)) / len(within)
    check_varies(mean or spread)
    return mean if mean > 1e-12 * spread else spread


def by_validation(
    rule: float, unit: float, folds: Sequence[tuple[Fold, Moments, np.ndarray]], floor: float
) -> float:
    """The shrinkage under which whitening within classes best ranks the held-out rows.

    One eigendecomposition for each fold serves every candidate.
    """
    # A singular covariance has directions that only the ridge weights, so it must not vanish:
    # `floor` is then the smallest step.
    singular = any(moments.degrees_of_freedom < rows.shape[1] for _, moments, rows in folds)
    candidates = [rule * step for step in STEPS if step >= floor or not singular]
    precisions = []
    for fold, moments, held_out in folds:
        variances, axes = np.linalg.eigh(moments.within())
        rotated = held_out @ axes.astype(held_out.dtype)
        rounding = 8 * np.finfo(held_out.dtype).eps * variances.sum()
        scores = np.full((len(candidates), len(held_out)), np.nan)
        for index, share in enumerate(candidates):
            if share * unit > rounding:
                deviations = np.sqrt(variances + share * unit).astype(rotated.dtype)
                scores[index] = fold.precisions(rotated / deviations)
        precisions.append(scores)
    return choose(candidates, precisions, candidates.index(rule))


def check_full_rank(covariance: np.ndarray, dtype: np.dtype) -> None:
    """Raise if a covariance without a ridge cannot be inverted."""
    deviations = np.sqrt(np.abs(covariance.diagonal()))
    deviations[deviations == 0] = 1
    correlations = covariance / deviations / deviations[:, None]
    rank = np.linalg.matrix_rank(correlations, rtol=16 * np.finfo(dtype).eps, hermitian=True)
    if rank < len(covariance):
        raise InputError(
            f"The within-class covariance has rank {rank} in {len(covariance)} dimensions, so it "
            f"cannot be inverted. Set `shrinkage` or `eps` above zero, or `pca` to {rank} or less."
        )
