"""Three ways to one discriminant for each view: from moments, from Gram matrices, and Nyström's."""

import numpy as np

from kljax.learners import shrinkage
from kljax.learners.discriminant.fusion import runs, views
from kljax.learners.discriminant.kernel import ROWS_AT_ONCE, Support, kernel_matrix, summed
from kljax.learners.discriminant.solving import from_gram, from_moments
from kljax.learners.discriminant.tuning import Choice
from kljax.learners.moments import Moments
from kljax.learners.samples import Samples
from kljax.learners.space import gram_coordinates
from kljax.runtime.blocks import slices
from kljax.runtime.lapack import solve_lower
from kljax.runtime.products import product


def by_moments(
    moments: Moments, scales: np.ndarray, regions: np.ndarray, strength: float
) -> list[np.ndarray]:
    """Weights on the features, for data that is taller than it is wide."""
    covariance, spread, parts = moments.within(), moments.classes.spread(), runs(regions)
    if np.any(scales != 1):
        covariance *= np.outer(scales, scales)
        spread *= scales
    found = []
    for seen, _ in views(len(regions)):
        run = slice(parts[seen][0].start, parts[seen][-1].stop)
        within = covariance[run, run].copy() if len(regions) > 1 else covariance
        unit = shrinkage.variance_unit(within, float(np.square(spread[:, run]).mean()))
        if strength == 0:
            shrinkage.check_full_rank(within, scales.dtype)
        within[np.diag_indices_from(within)] += (
            strength * unit * len(within) / moments.degrees_of_freedom
        )
        directions = from_moments(within, spread[:, run], scales.dtype)
        found.append(
            np.pad(directions * scales[run], ((0, 0), (run.start, len(scales) - run.stop)))
        )
    return found


def by_gram(
    grams: np.ndarray, classes: np.ndarray, choice: Choice
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Each view's weights on the kernel's values, their offsets, and the raw embeddings."""
    weights, offsets, raw = [], [], []
    for seen, _ in views(len(grams)):
        inner = summed(grams[seen])
        norms = inner.diagonal().copy()
        kernel = kernel_matrix(inner, norms, norms, choice.sharpness)
        view, offset = (
            part.astype(kernel.dtype) for part in from_gram(kernel, classes, choice.strength)
        )
        weights.append(view)
        offsets.append(offset)
        raw.append(product(kernel, view) - offset)
    return weights, np.concatenate(offsets), np.hstack(raw)


def by_landmarks(
    samples: Samples, landmarks: Support, grams: np.ndarray, choice: Choice
) -> tuple[list[np.ndarray], np.ndarray]:
    """Weights and offsets in the span of a few samples, from moments that stream past."""
    norms = np.einsum("rii->ri", grams).copy()
    shift = 0 if choice.sharpness is None else 1  # Nyström's method needs the kernel itself.
    seen_regions = [seen for seen, _ in views(len(grams))]
    bases = []
    for seen in seen_regions:
        own = norms[seen].sum(axis=0)
        kernel = kernel_matrix(grams[seen].sum(axis=0), own, own, choice.sharpness)
        coordinates, pivots = gram_coordinates(kernel.astype(np.float64) + shift, kernel.dtype)
        basis = np.zeros(coordinates.shape[::-1], kernel.dtype)
        basis[:, pivots] = solve_lower(coordinates[pivots], np.eye(len(pivots), dtype=kernel.dtype))
        bases.append(basis)

    totals: dict[int, Moments] = {}
    for block in slices(len(samples.rows), ROWS_AT_ONCE):
        labels, codes = np.unique(samples.classes[block], return_inverse=True)
        kernels = landmarks.kernels(samples.rows[block], norms, choice.sharpness)
        for view, (kernel, basis) in enumerate(zip(kernels, bases, strict=True)):
            part = Moments.of(
                Samples(product(kernel, basis), codes), "samples", class_labels=labels
            )
            totals[view] = totals[view].merged(part) if view in totals else part

    weights, offsets = [], []
    for moments, basis in zip(totals.values(), bases, strict=True):
        ones = np.ones(len(basis), basis.dtype)
        (directions,) = by_moments(moments, ones, np.array([len(basis)]), choice.strength)
        weights.append(directions.astype(basis.dtype) @ basis)
        offsets.append(directions @ moments.classes.mean)
    return weights, np.concatenate(offsets).astype(grams.dtype)
