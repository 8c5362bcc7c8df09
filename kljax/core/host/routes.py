"""Three ways to the same discriminants: from moments, from Gram matrices, and Nyström's."""

from typing import NamedTuple

import numpy as np

from kljax.core.host.discriminant import from_gram, from_moments, kernel_of
from kljax.core.host.merging import Groups
from kljax.core.host.principal import fix_signs, nystrom_basis
from kljax.core.host.ridge import check_varies, invertible, variance_unit
from kljax.core.kernels import gaussian_kernel
from kljax.core.moments import ClassMoments, class_moments
from kljax.runtime.blocks import consecutive_slices, slices
from kljax.runtime.groups import group_means, group_scatter
from kljax.runtime.memory import FIT_OVERHEAD_BYTES, require_memory
from kljax.runtime.products import product
from kljax.runtime.stored import StoredRows, compare_by_region, rows_at_once

Regions = tuple[StoredRows, ...]


class Problem(NamedTuple):
    rows: StoredRows  # The samples, with the mean and the scales that they are taken at.
    classes: np.ndarray
    weights: np.ndarray
    regions: np.ndarray  # The lengths of the runs of columns.
    sharpness: float | None  # None for the linear kernel.
    relative_ridge: float


class Discriminant(NamedTuple):
    """It embeds x as `components` (x − mean), or with a kernel as `components` k(x) − `offsets`."""

    components: np.ndarray
    means: np.ndarray  # Each class's mean embedding.
    rows: np.ndarray | None = None  # Each sample's embedding, where that came at no cost.
    rates: np.ndarray | None = None  # Of `gaussian_kernel`.
    offsets: np.ndarray | None = None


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


def by_moments(problem: Problem) -> list[Discriminant]:
    """For the linear kernel, and data that is taller than it is wide."""
    (rows, mean, scales), classes = problem.rows, int(problem.classes.max()) + 1
    width, dtype = len(mean), mean.dtype
    job = f"A covariance of {width} features"
    require_memory(FIT_OVERHEAD_BYTES + 48 * width * (width + classes), job, "Set `pca`")
    moments = class_moments(rows, problem.classes, classes, problem.weights, "samples")
    centred, found = (moments.means - mean).astype(dtype), []
    for seen in scopes(len(problem.regions)):
        columns, own = np.flatnonzero(np.repeat(seen, problem.regions)), moments
        factors = scales[columns]
        if len(columns) < width or np.any(factors != 1):
            within = moments.within[np.ix_(columns, columns)] * np.outer(factors, factors)
            own = moments._replace(means=moments.means[:, columns] * factors, within=within)
        directions = _directions(own, problem)
        components = np.zeros((len(directions), width), dtype)
        components[:, columns] = directions * factors
        fix_signs(components)
        found.append(Discriminant(components, product(centred, components)))
    return found


def by_gram(problem: Problem, stored: Regions) -> list[Discriminant]:
    """Exactly, from the inner products of all the samples, which are `stored`."""
    grams, weights = _grams(stored), problem.weights

    def solved(seen: np.ndarray) -> Discriminant:
        kernel, rates = kernel_of(grams, seen, weights, problem.sharpness)
        solution = from_gram(kernel, problem.classes, weights, problem.relative_ridge)
        components, offsets = (part.astype(kernel.dtype) for part in solution)
        rows = product(kernel, components) - offsets
        means = group_means(rows, problem.classes, weights=weights)[1].astype(rows.dtype)
        return _finished(Discriminant(components, means, rows, rates, offsets), stored, seen)

    return [solved(seen) for seen in scopes(len(stored))]


def by_landmarks(problem: Problem, stored: Regions, weights: np.ndarray) -> list[Discriminant]:
    """In the span of some `stored` samples of these weights, from moments that stream past."""
    grams, everything, maps = _grams(stored), scopes(len(stored)), []
    for seen in everything:
        kernel, rates = kernel_of(grams, seen, weights, problem.sharpness)
        maps.append((seen, rates, nystrom_basis(kernel, shift=0 if rates is None else 1)))
    del grams, kernel

    found, mean = [], problem.rows.origin
    for (seen, rates, basis), total in zip(maps, _streamed(problem, stored, maps), strict=True):
        freedom = total.counts.sum() - len(total.counts)
        within = np.divide(total.scatter, freedom, out=total.scatter)
        moments = ClassMoments(total.counts, total.means, within, freedom)
        directions = _directions(moments, problem)
        means = total.means @ directions.T
        offsets = np.average(means, axis=0, weights=total.counts)
        directions, means, offsets = (
            part.astype(mean.dtype) for part in (directions, means - offsets, offsets)
        )
        one = Discriminant(directions @ basis, means, None, rates, offsets)
        found.append(_finished(one, stored, seen))
    return found


def require_memory_for_grams(problem: Problem, landmarks: int) -> None:
    (count, width), classes = problem.rows.values.shape, int(problem.classes.max()) + 1
    regions, discriminants = len(problem.regions), len(scopes(len(problem.regions)))
    # Each discriminant's embeddings of all the rows, and its weights on the features.
    results = discriminants * classes * (3 * count + (0 if problem.sharpness else width))
    require_memory(
        FIT_OVERHEAD_BYTES
        + problem.rows.steps.itemsize * ((regions + 6) * landmarks**2 + results)
        + (discriminants * 24 * landmarks**2 if landmarks < count else 0)
        + landmarks * (40 * classes + width),
        f"A discriminant on {landmarks} samples of {classes} classes",
        "Set `landmarks` to fewer samples",
    )


def _streamed(problem: Problem, stored: Regions, maps: list[tuple]) -> list[Groups]:
    """For each map into the landmarks' span: the classes of the samples' coordinates."""
    (rows, mean, scales), totals = problem.rows, dict[int, Groups]()
    for block in slices(len(rows), rows_at_once(stored, len(mean))):
        labels, codes = np.unique(problem.classes[block], return_inverse=True)
        values = compare_by_region(stored, (rows[block] - mean) * scales, bool(problem.sharpness))
        for index, (seen, rates, basis) in enumerate(maps):
            kernel = values[seen > 0].sum(0) if rates is None else gaussian_kernel(rates, values)
            coordinates, weights = product(kernel, basis), problem.weights[block]
            counts, means = group_means(coordinates, codes, weights=weights)
            new = Groups(labels, counts, means, group_scatter(coordinates, codes, means, weights))
            totals[index] = totals[index].merged(new) if index in totals else new
    return list(totals.values())


def _grams(stored: Regions) -> np.ndarray:
    grams = np.stack([region.gram() for region in stored])
    check_varies(np.einsum("rii->", grams))
    return grams


def _directions(moments: ClassMoments, problem: Problem) -> np.ndarray:
    dtype = problem.rows.steps.dtype
    shrinkage = problem.relative_ridge * len(moments.within) / moments.divisor
    return from_moments(invertible(moments, shrinkage * variance_unit(moments), dtype), dtype)


def _finished(found: Discriminant, stored: Regions, seen: np.ndarray) -> Discriminant:
    """Fix the signs. A linear discriminant's weights on the samples first move to the features."""
    components = found.components
    if found.rates is None:
        places = consecutive_slices(len(region.steps) for region in stored)
        components = np.zeros((len(components), places[-1].stop), components.dtype)
        for index in np.flatnonzero(seen):
            components[:, places[index]] = stored[index].combine(found.components)
            components[:, places[index]] *= stored[index].steps
    flips = fix_signs(components)
    for embedded in (found.means, found.rows, found.offsets):
        if embedded is not None:
            embedded *= flips
    return found._replace(components=components)
