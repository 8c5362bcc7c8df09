"""From discriminants and a remainder to the stages of a `Metric`, and the classes' embeddings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kljax.core.host import remainder
from kljax.core.host.ridge import with_relative_ridge
from kljax.core.host.routes import Discriminant, Labelled, Problem, Regions, distance_shares
from kljax.core.host.sketched_kernel import Sketches
from kljax.core.moments import ClassMoments, class_moments, rescaled
from kljax.core.sketches import random_signs
from kljax.errors import InputError
from kljax.learners.base import Fit
from kljax.model import stages
from kljax.model.metric import Metric
from kljax.model.stages import Centre, Project, Scale, SideBySide, Stage, through
from kljax.runtime.stored import StoredRows

Branch = tuple[Stage, ...]
DENSE_UP_TO = 256  # Features. A basis of so short a remainder is small, however few the rows.


class Rest(NamedTuple):
    """The stages that give the remainder of a centred row, already weighted."""

    branch: Branch
    size: int
    weight: float
    variance: float  # Of a class's samples in it.


def linear_branch(found: Sequence[Discriminant]) -> Branch:
    return (Project(np.vstack([one.components for one in found])),)


def kernel_branch(found: Sequence[Discriminant], scales: np.ndarray, stored: Regions) -> Branch:
    ends = tuple(
        (stages.GaussianKernel(one.rates), Project(one.components), Centre(one.offsets))
        for one in found
    )
    return Scale(scales), stages.DistancesToStored(stored), SideBySide(ends)


def sketched_branch(
    found: Sequence[Discriminant], scales: np.ndarray, sketches: Sketches
) -> Branch:
    components, offsets, *_, rates, linear = zip(*found, strict=True)
    zeros = np.zeros_like(scales)
    stored = tuple(StoredRows(one, zeros, zeros + 1).copied(in_eight_bits=True) for one in linear)
    kernel = stages.SketchedKernel(*sketches, rates, components, stored)
    return Scale(scales), kernel, Centre(np.concatenate(offsets))


def remainder_of(data: Labelled | ClassMoments, problem: Problem, weight: float) -> Rest | None:
    """It is linear whatever the kernel, so that classes far from the training rows stay apart."""
    scales, counts = problem.scales, problem.weighting.counts
    if not weight:
        return None
    width, dtype = len(scales), scales.dtype
    sketch: Branch = ()
    if length := remainder.sketch_length(weight, counts.sum(), width):
        sketch = (stages.Fold(random_signs(np.ones(width), length, dtype)),)
    if isinstance(data, ClassMoments):
        data = rescaled(data, scales, np.arange(width))
        for fold in sketch:
            data = data._replace(means=fold(data.means), within=fold(fold(data.within).T))
    else:
        rows = data.rows.mapped(lambda block: through(sketch, block))
        if rows.shape[1] <= max(len(rows), DENSE_UP_TO):
            data = class_moments(rows, data.classes, len(counts), data.weights, "samples")
    if isinstance(data, ClassMoments):
        found = remainder.from_moments(
            with_relative_ridge(data, problem.relative_ridge, dtype), dtype
        )
    else:
        found = remainder.from_rows(rows, data.classes, data.weights, problem.relative_ridge)
    factor, components = found.scale * weight**0.5, found.components
    if found.amounts is not None:
        deflate = stages.Deflate(components.astype(dtype), found.amounts.astype(dtype))
        branch: Branch = (Scale((scales * factor).astype(dtype)), *sketch, deflate)
    elif sketch:
        branch = (Scale(scales), *sketch, Project((components * factor).astype(dtype)))
    else:
        branch = (Project((components * factor * scales).astype(dtype)),)
    return Rest(branch, found.size, weight, weight * found.noise) if found.size else None


def assembled(
    mean: np.ndarray, branch: Branch, found: Sequence[Discriminant], rest: Rest | None, power: float
) -> Fit:
    """The remainder comes last, and is normalised with the first discriminant."""
    means, variances = [one.means for one in found], np.array([one.variance for one in found])
    owners = np.repeat(np.arange(len(found)), [part.shape[1] for part in means])
    if rest is not None:
        owners = np.pad(owners, (0, rest.size))
        means.append(np.zeros((len(means[0]), rest.size), mean.dtype))
        variances[0] += rest.variance
    if power == 1 and len(owners) == 1:
        raise InputError(
            "There is only one direction, and unit length would keep nothing but its sign. "
            "Set `normalize` to False."
        )
    points, parts = np.hstack(means), (owners == np.arange(len(found))[:, None]).astype(mean.dtype)
    ending: Branch = ()
    if power:
        # As `Metric.pool` does for enrolled classes, give a class the length that its samples have.
        squares = points**2 @ parts.T
        points = (
            points * np.sqrt((squares + variances) / np.where(squares > 0, squares, 1))[:, owners]
        )
        ending = _normalising(np.sqrt(squares.mean(axis=0) + variances), parts, power)
    if len(found) > 1:
        ending += (Scale(np.sqrt(distance_shares(len(found)))[owners].astype(mean.dtype)),)
    return Metric((Centre(mean), *with_remainder(branch, rest), *ending)), through(
        ending, points.astype(mean.dtype)
    )


def with_remainder(branch: Branch, rest: Rest | None) -> Branch:
    if rest is None:
        return branch
    if all(isinstance(stage, Project) for stage in branch + rest.branch):
        return (Project(np.vstack([branch[0].components, rest.branch[0].components])),)
    return (SideBySide((branch, rest.branch)),)


def _normalising(units: np.ndarray, parts: np.ndarray, power: float) -> Branch:
    """Each part is first divided by its typical length, so that all are left on one scale."""
    units, exponent = units.astype(parts.dtype), np.array(power, parts.dtype)
    if len(parts) == 1:
        return (stages.Normalise(units.reshape(()), exponent),)
    return Scale(1 / (units @ parts)), stages.NormaliseParts(parts, exponent)
