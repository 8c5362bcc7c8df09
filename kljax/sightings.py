"""Which samples are not independent, and so must stay on one side of every split.

A sighting is a set, such as a track, together with the copies and near copies of its samples. A
near copy is a classmate that is far nearer than chance would put it, as video frames and re-saved
files are. Benchmarks, automatic settings, thresholds and scores all use this one rule.
"""

from hashlib import blake2b

import numpy as np

from kljax.labels import encode
from kljax.runtime.blocks import slices

NEAR = 0.1  # The most that a copy lies away, as a share of a long distance within a class.
CHANCE = 0.01  # That an independent sample has a classmate near enough to count as its copy.
ONE_SIGHTING = 0.003  # Classes this narrow, beside the whole data, hold only one sighting each.
MOST_COLUMNS, SAMPLED_PAIRS = 512, 256
PAIRS_COMPARED, TILE = 2**24, 128


def sightings(rows: np.ndarray, classes: np.ndarray, sets: np.ndarray | None = None) -> np.ndarray:
    """A code for each row, which is equal within a sighting. `classes` and `sets` are codes.

    A sighting lies within one class, and the codes follow the order of the rows.

    >>> rows = np.array([[0.0, 0], [0, 1e-4], [5, 1], [2, 7], [9, 9], [3, 4]])
    >>> sightings(rows, np.zeros(6, int), sets=np.array([0, 1, 2, 3, 4, 4])).tolist()
    [0, 0, 1, 2, 3, 3]
    """
    groups = _connected(len(rows), _near_pairs(rows, classes))
    return groups if sets is None else with_sets(groups, classes, sets)


def with_sets(groups: np.ndarray, classes: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Join the groups that share a set within a class."""
    links = [_links_to_first(codes) for codes in (groups, classes * (sets.max() + 1) + sets)]
    return _connected(len(groups), np.hstack(links))


def first_rows(groups: np.ndarray) -> np.ndarray:
    """The first row of each group, in order of the groups' codes."""
    return np.unique(groups, return_index=True)[1]


def fingerprints(rows: np.ndarray) -> np.ndarray:
    """A number for each row that tells it from others, whichever float type it was saved in."""
    digests = (
        blake2b((np.ascontiguousarray(row, np.float32) + 0).data, digest_size=8).digest()
        for row in rows
    )
    return np.frombuffer(b"".join(digests), np.int64)


def _links_to_first(groups: np.ndarray) -> np.ndarray:
    return np.stack([np.arange(len(groups)), first_rows(groups)[encode(groups)]])


def _connected(count: int, links: np.ndarray) -> np.ndarray:
    if not links.size:
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph  # Most data has no copies, and never needs these.

    graph = coo_array((np.ones(links.shape[1]), tuple(links)), (count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.intp)


def _near_pairs(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Two arrays of row indices: enough pairs to connect every group of copies."""
    counts = np.bincount(classes)
    if counts.max(initial=0) < 2:
        return np.empty((2, 0), np.intp)
    rng = np.random.default_rng(0)
    is_wide = rows.shape[1] > MOST_COLUMNS
    columns = np.sort(rng.choice(rows.shape[1], min(MOST_COLUMNS, rows.shape[1]), replace=False))
    sketch = rows.take(columns, axis=1) if is_wide else rows
    scales, reach, dimension = _yardstick(sketch, classes, rng)
    # In few dimensions, and in large classes, independent samples come close by chance.
    radii = reach * np.minimum(NEAR, (CHANCE / np.maximum(counts, 1)) ** (1 / dimension))

    # Copies are close in this order, so in a very large class only neighbours are compared.
    order = np.lexsort((sketch @ (scales * rng.normal(size=len(scales))), classes))
    ends = counts.cumsum()[classes[order]]
    window, pairs = max(PAIRS_COMPARED // len(rows), 32), []
    for tile in slices(len(rows), TILE):
        members = order[tile.start : min(ends[tile.stop - 1], tile.stop + window)]
        points, own = sketch[members] * scales, classes[members]
        points -= points[np.searchsorted(own, own)]  # So that no offset swamps a small distance.
        norms, size = np.vecdot(points, points), tile.stop - tile.start
        slack = points[:size] @ points.T
        slack -= (norms[:size, None] - radii[own[:size], None] ** 2) / 2
        first, second = np.nonzero(slack >= norms / 2)
        kept = (first < second) & (own[first] == own[second])
        first, second = first[kept], second[kept]
        # Each row's first partner on either side is enough, and keeps the list short.
        kept = np.union1d(first_rows(first), first_rows(second))
        pairs.append(members[np.stack([first[kept], second[kept]])])
    links = np.hstack(pairs)
    if not is_wide:
        return links
    # Sparse rows can agree in every chosen column, and nowhere else.
    doubtful = [
        np.array_equal(*sketch[pair]) and not np.array_equal(*rows[pair]) for pair in links.T
    ]
    return links[:, ~np.array(doubtful, bool)]


def _yardstick(
    rows: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float, float]:
    """From random pairs of classmates: a scale for each column, a long distance between
    classmates, and the number of dimensions that they vary in."""
    counts = np.bincount(classes)
    first = rng.choice(np.flatnonzero(counts[classes] > 1), SAMPLED_PAIRS)
    places = (counts.cumsum() - counts)[classes[first]] + rng.integers(counts[classes[first]])
    mates, anyone = (
        np.argsort(classes, kind="stable")[places],
        rng.integers(len(rows), size=len(first)),
    )
    within, overall = (
        np.subtract(rows[first], rows[other], dtype=float) for other in (mates, anyone)
    )
    varies = overall.any(axis=0)
    ratios = np.abs(within[:, varies]).sum(axis=0) / np.abs(overall[:, varies]).sum(axis=0)
    # Frames of one sighting for each class give no measure of a class, so the whole data must.
    if varies.any() and np.median(ratios) < ONE_SIGHTING and (whole := _measure(overall))[2] > 3:
        return whole
    return _measure(within)


def _measure(differences: np.ndarray) -> tuple[np.ndarray, float, float]:
    if not len(differences := differences[differences.any(axis=1)]):
        return np.ones(differences.shape[1]), 0.0, 1.0
    # No column outweighs the rest by its unit alone, and none that is only noise is blown up.
    spreads = np.abs(differences).mean(axis=0)
    scales = 1 / np.maximum(spreads, np.quantile(spreads[spreads > 0], 0.75, method="lower"))
    lengths = np.linalg.norm(differences * scales, axis=1)
    reach = float(np.quantile(lengths, 0.9))
    units = (differences * scales / lengths[:, None])[lengths > NEAR * reach]
    return scales, reach, len(units) ** 2 / float(np.square(units @ units.T).sum())
