"""The ways to a discriminant: from moments, from Gram matrices, from sketches, and Nyström's."""

from typing import NamedTuple

import numpy as np

from kljax.core.host.discriminant import Directions, from_gram, from_moments, kernel_of
from kljax.core.host.merging import Groups
from kljax.core.host.principal import fix_signs, nystrom_basis
from kljax.core.host.ridge import check_varies, with_relative_ridge
from kljax.core.host.sketched_kernel import Sketches
from kljax.core.host.weighting import Weighting
from kljax.core.kernels import gaussian_kernel
from kljax.core.moments import ClassMoments, rescaled
from kljax.runtime.blocks import slices
from kljax.runtime.groups import group_means, group_scatter
from kljax.runtime.memory import FIT_OVERHEAD_BYTES, require_memory
from kljax.runtime.products import product
from kljax.runtime.stored import StoredRows, combine_by_region, compare_by_region, rows_at_once

Regions = tuple[StoredRows, ...]


class Problem(NamedTuple):
    scales: np.ndarray  # What each centred column is multiplied by.
    regions: np.ndarray  # The lengths of the runs of columns.
    sharpness: float | None  # None for the linear kernel.
    relative_ridge: float
    weighting: Weighting
    remainder: float | None  # Its weight, unless that is left to the `weighting`.


class Labelled(NamedTuple):
    rows: StoredRows  # The samples, with the mean and the scales that they are taken at.
    classes: np.ndarray
    weights: np.ndarray


class Discriminant(NamedTuple):
    """It embeds x as `components` (x − mean), or with a kernel as `components` k(x) − `offsets`."""

    components: np.ndarray
    offsets: np.ndarray
    means: np.ndarray  # Where each class's samples are expected to lie.
    variance: float  # Their mean squared distance from there.
    divergences: np.ndarray  # Of the training classes along each direction, kept or not.
    remainder: float  # The weight of all other directions.
    rates: np.ndarray | None = None  # Of `gaussian_kernel`.
    linear: np.ndarray | None = None  # A sketched kernel's weights on the features.


def scopes(regions: int) -> np.ndarray:
    """A row for each discriminant, with 1 for each region that it sees.

    The first sees the whole row. A discriminant has fewer directions than there are classes, so
    one more for each region keeps what the first had no room for.
    """
    return np.ones((1, 1)) if regions == 1 else np.vstack([np.ones(regions), np.eye(regions)])


def distance_shares(discriminants: int) -> list[float]:
    """The whole row's discriminant has half of the distance, and the regions' share the rest."""
    others = discriminants - 1
    return [0.5, *[0.5 / others] * others] if others else [1.0]


def by_moments(problem: Problem, moments: ClassMoments) -> list[Discriminant]:
    """For the linear kernel, from the moments of the rows as they were given."""
    scales, found = problem.scales, []
    for seen in scopes(len(problem.regions)):
        columns = np.flatnonzero(np.repeat(seen, problem.regions))
        own = rescaled(moments, scales[columns], columns)
        one = _weighted(_directions(own, problem), problem, seen)
        components = np.zeros((len(one.components), len(scales)), scales.dtype)
        components[:, columns] = one.components * scales[columns]
        found.append(_with_signs_fixed(one._replace(components=components)))
    return found


def by_gram(problem: Problem, data: Labelled, stored: Regions) -> list[Discriminant]:
    """Exactly, from the inner products of all the samples, which are `stored`."""
    grams = _grams(stored)

    def solved(seen: np.ndarray) -> Discriminant:
        kernel, rates = kernel_of(grams, seen, data.weights, problem.sharpness)
        directions = from_gram(kernel, data.classes, data.weights, problem.relative_ridge)
        return _finished(_weighted(directions, problem, seen)._replace(rates=rates), stored, seen)

    return [solved(seen) for seen in scopes(len(stored))]


def by_sketches(problem: Problem, data: Labelled, sketches: Sketches) -> list[Discriminant]:
    """For the RBF kernel on rows that are too many and too long to keep."""
    regions, (whole, *alone) = data.rows.split(problem.regions), scopes(len(problem.regions))

    def solved(inner: np.ndarray, seen: np.ndarray) -> Discriminant:
        check_varies(np.trace(inner))
        kernel, rates = sketches.kernel(inner, seen, data.weights, problem.sharpness or 0)
        directions = from_gram(kernel, data.classes, data.weights, problem.relative_ridge)
        found = _with_signs_fixed(_weighted(directions, problem, seen))
        linear = sketches.linear_part(found.components, regions, rates)
        return found._replace(rates=rates, linear=linear)

    if not alone:
        return [solved(data.rows.gram(), whole)]
    # Only two Gram matrices are held at once: the sum so far, and one that its solve overwrites.
    total, found = np.zeros((len(data.classes),) * 2, problem.scales.dtype), []
    for region, seen in zip(regions, alone, strict=True):
        total += (inner := region.gram())
        found.append(solved(inner, seen))
        del inner
    return [solved(total, whole), *found]


def by_landmarks(
    problem: Problem, data: Labelled, stored: Regions, weights: np.ndarray
) -> list[Discriminant]:
    """In the span of some `stored` samples of these weights, from moments that stream past."""
    grams, everything, maps = _grams(stored), scopes(len(stored)), []
    for seen in everything:
        kernel, rates = kernel_of(grams, seen, weights, problem.sharpness)
        maps.append((seen, rates, nystrom_basis(kernel, shift=0 if rates is None else 1)))
    del grams, kernel

    found, totals = [], _streamed(data, stored, maps)
    for (seen, rates, basis), total in zip(maps, totals, strict=True):
        freedom = total.counts.sum() - len(total.counts)
        within = np.divide(total.scatter, freedom, out=total.scatter)
        directions = _directions(ClassMoments(total.counts, total.means, within, freedom), problem)
        one = _weighted(directions, problem, seen)
        one = one._replace(components=one.components @ basis, rates=rates)
        found.append(_finished(one, stored, seen))
    return found


def require_memory_for_grams(problem: Problem, count: int, landmarks: int) -> None:
    width, classes = len(problem.scales), len(problem.weighting.counts)
    regions, discriminants = len(problem.regions), len(scopes(len(problem.regions)))
    # Each discriminant's weights on the samples, and on the features.
    results = discriminants * classes * (count + width)
    require_memory(
        FIT_OVERHEAD_BYTES
        + problem.scales.itemsize * ((regions + 3) * landmarks**2 + results)
        + (discriminants * 24 * landmarks**2 if landmarks < count else 0)
        + landmarks * (40 * classes + width),
        f"A discriminant on {landmarks} samples of {classes} classes",
        "Set `landmarks` to fewer samples",
    )


def _streamed(data: Labelled, stored: Regions, maps: list[tuple]) -> list[Groups]:
    """For each map into the landmarks' span: the classes of the samples' coordinates."""
    (rows, mean, scales), totals = data.rows, dict[int, Groups]()
    has_kernel = maps[0][1] is not None
    for block in slices(len(rows), rows_at_once(stored, len(mean))):
        labels, codes = np.unique(data.classes[block], return_inverse=True)
        values = compare_by_region(stored, (rows[block] - mean) * scales, has_kernel)
        for index, (seen, rates, basis) in enumerate(maps):
            kernel = values[seen > 0].sum(0) if rates is None else gaussian_kernel(rates, values)
            coordinates, weights = product(kernel, basis), data.weights[block]
            counts, means = group_means(coordinates, codes, weights=weights)
            new = Groups(labels, counts, means, group_scatter(coordinates, codes, means, weights))
            totals[index] = totals[index].merged(new) if index in totals else new
    return list(totals.values())


def _grams(stored: Regions) -> np.ndarray:
    count = len(stored[0].values)
    grams = np.zeros((len(stored), count, count), stored[0].steps.dtype)
    for region, gram in zip(stored, grams, strict=True):
        region.gram(out=gram)
    check_varies(np.einsum("rii->", grams))
    return grams


def _directions(moments: ClassMoments, problem: Problem) -> Directions:
    dtype = problem.scales.dtype
    return from_moments(with_relative_ridge(moments, problem.relative_ridge, dtype), dtype)


def _weighted(directions: Directions, problem: Problem, seen: np.ndarray) -> Discriminant:
    """The directions that are worth keeping, each multiplied by the root of its weight."""
    worth, shares = problem.weighting.on(directions.means), distance_shares(len(scopes(len(seen))))
    weights, remainder = worth.weights(shares[0 if seen.all() else -1]), problem.remainder
    remainder = worth.remainder(len(problem.scales)) if remainder is None else remainder
    kept, roots = slice(len(weights)), np.sqrt(weights)
    parts = (
        directions.components[kept] * roots[:, None],
        directions.offsets[kept] * roots,
        worth.fresh_means(directions.noise, remainder)[:, kept] * roots,
    )
    components, offsets, means = (part.astype(problem.scales.dtype) for part in parts)
    return Discriminant(components, offsets, means, weights.sum(), worth.scatter, remainder)


def _finished(found: Discriminant, stored: Regions, seen: np.ndarray) -> Discriminant:
    """A linear discriminant's weights on the samples move to the features."""
    if found.rates is None:
        components = combine_by_region(stored, found.components, seen)
        components *= np.concatenate([region.steps for region in stored])
        found = found._replace(components=components)
    return _with_signs_fixed(found)


def _with_signs_fixed(found: Discriminant) -> Discriminant:
    flips = fix_signs(found.components)
    return found._replace(means=found.means * flips, offsets=found.offsets * flips)
