"""Fit the discriminant at settings that are already chosen, by the route that suits the data."""

import warnings

import numpy as np

from kljax.core.host import routes
from kljax.core.host.sketched_kernel import SKETCH_LENGTH, Sketches
from kljax.core.moments import ClassMoments, class_moments
from kljax.errors import InputError
from kljax.learners.discriminant import assembly
from kljax.learners.discriminant.assembly import Branch, Parts
from kljax.learners.samples import Samples
from kljax.runtime.memory import FIT_OVERHEAD_BYTES, require_memory
from kljax.runtime.stored import StoredRows

LARGEST_EXACT = 16_384  # Samples of a Gram matrix, or features of a covariance.
LANDMARKS = 8192
QUANTISED_ABOVE = 2**26  # Numbers. A kernel model keeps more in eight bits each.


def from_moments(moments: ClassMoments, problem: routes.Problem) -> Parts:
    found = routes.by_moments(problem, moments)
    rest = assembly.remainder_of(moments, problem, found[0].remainder)
    return Parts(assembly.linear_branch(found), found, rest)


def from_samples(samples: Samples, problem: routes.Problem, landmarks: int | None) -> Parts:
    """With no count of `landmarks`, there are any only if the samples are too many."""
    (count, width), classes = samples.rows.shape, len(samples.counts)
    if not problem.sharpness and width < count and width <= LARGEST_EXACT:
        job = f"A covariance of {width} features"
        require_memory(FIT_OVERHEAD_BYTES + 48 * width * (width + classes), job, "Set `pca`")
        moments = class_moments(samples.rows, samples.classes, classes, samples.weights, "samples")
        return from_moments(moments, problem)
    if problem.relative_ridge == 0:
        raise InputError(
            f"The within-class covariance has rank {count - classes} at most, too "
            "low to be inverted. Set `shrinkage` above zero, or set `pca`."
        )
    rows = StoredRows(samples.rows, samples.mean, problem.scales)
    data = routes.Labelled(rows, samples.classes, samples.row_weights)
    kept = _kept(samples, landmarks)
    routes.require_memory_for_grams(problem, count, len(kept.rows))
    branch, found = _from_rows(data, kept, problem)
    rest = assembly.remainder_of(data, problem, found[0].remainder)
    return Parts(branch, found, rest, None if kept is samples else len(kept.rows))


def _from_rows(
    data: routes.Labelled, kept: Samples, problem: routes.Problem
) -> tuple[Branch, list[routes.Discriminant]]:
    count, width = data.rows.values.shape
    is_exact, is_large = len(kept.rows) == count, kept.rows.size > QUANTISED_ABOVE
    if problem.sharpness and is_exact and is_large and width > 2 * SKETCH_LENGTH:
        sketches = Sketches.of(data.rows, problem.regions)
        found = routes.by_sketches(problem, data, sketches)
        return assembly.sketched_branch(found, problem.scales, sketches), found
    stored = data.rows._replace(values=kept.rows).split(problem.regions)
    if problem.sharpness:
        stored = tuple(part.copied(in_eight_bits=is_large) for part in stored)
    if is_exact:
        found = routes.by_gram(problem, data, stored)
    else:
        found = routes.by_landmarks(problem, data, stored, kept.row_weights)
    if problem.sharpness:
        return assembly.kernel_branch(found, problem.scales, stored), found
    return assembly.linear_branch(found), found


def _kept(samples: Samples, landmarks: int | None) -> Samples:
    """The samples in whose span the directions lie."""
    count = len(samples.rows)
    if landmarks is None and count > LARGEST_EXACT:
        landmarks = LANDMARKS
        warnings.warn(
            f"{count} samples are too many for an exact Gram matrix, so KLDiscriminant "
            f"uses Nyström's approximation with {landmarks} landmarks.",
            stacklevel=2,
        )
    if landmarks is None or landmarks >= count:
        return samples
    return samples.subset(np.sort(np.random.default_rng(0).choice(count, landmarks, False)))
