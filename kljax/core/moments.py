"""From labelled rows to the counts, means and covariances that the closed forms take.

NumPy arrays give NumPy's, summed in float64. JAX arrays and tracers give JAX's.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from kljax.errors import InputError
from kljax.runtime.groups import group_means, group_scatter, renumbered
from kljax.runtime.namespaces import Array, namespace
from kljax.runtime.products import product


class ClassMoments(NamedTuple):
    """The statistics of labelled rows, as a pytree.

    Attributes:
        counts: each class's number of rows, of shape (classes,).
        means: each class's mean, (classes, d). A class with no rows has zeros.
        within: the covariance within classes, (d, d). By default it is Chen's Σ₀.
        divisor: how many classes, degrees of freedom or pairs `within` is the mean of. It is
            zero, and so is `within`, if nothing shows how a class varies.
        dissimilar: from `pair_moments`, the covariance of pairs from different classes.
        ridge: what `shrunk` has added to the diagonal of `within`.

    Example:
        >>> from kljax import core
        >>> moments = core.class_moments([[0.0], [2.0], [7.0]], [0, 0, 1], num_classes=2)
        >>> moments.means.tolist(), moments.between.tolist()
        ([[1.0], [7.0]], [[72.0]])
    """

    counts: Array
    means: Array
    within: Array
    divisor: Array
    dissimilar: Array | None = None
    ridge: Array = 0.0

    @property
    def between(self) -> Array:
        """Chen's B of eq. 22, over the classes that have rows."""
        return pairwise_scatter(self.means, self.counts > 0)

    @property
    def spread(self) -> Array:
        """Each class's mean less the overall mean, times the root of its count."""
        return weighted_deviations(self.means, self.counts)

    @property
    def degrees_of_freedom(self) -> Array:
        """The number of rows less the number of classes."""
        return self.counts.sum() - (self.counts > 0).sum()

    def shrunk(self, ridge: Array) -> "ClassMoments":
        """The moments with a ridge on the within-class covariance: Chen's Σ₀ + εI.

        Args:
            ridge: ε.

        Example:
            >>> from kljax import core
            >>> core.class_moments([[0.0], [2.0]], [0, 0], 1).shrunk(0.5).within.tolist()
            [[2.5]]
        """
        return self._replace(within=with_ridge(self.within, ridge), ridge=self.ridge + ridge)


def class_moments(
    X: Array,
    y: Array,
    num_classes: int,
    weights: Array | None = None,
    pooling: Literal["classes", "samples"] = "classes",
) -> ClassMoments:
    """Each class's count and mean, and the scatter within and between classes.

    It is differentiable in `X` and `weights`. Under `jit`, `num_classes` and `pooling` are static.

    Args:
        X: the rows, of shape (n, d).
        y: each row's class, as a code from 0.
        num_classes: how many codes there are. A class may have no rows. In JAX, a code out of
            range gives NaN.
        weights: how many times each row counts: 0, or 1 and more. They are counts, not shares.
        pooling: "classes" gives Chen's Σ₀, the plain mean of the covariances of the classes that
            have two rows or more. "samples" weights each class by its size, as Fisher does.

    Returns:
        A `ClassMoments`.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> from kljax import core
        >>> def variance(X):
        ...     return core.class_moments(X, jnp.array([0, 0, 1]), 2).within[0, 0]
        >>> jax.jit(jax.grad(variance))(jnp.array([[0.0], [2.0], [7.0]])).ravel().tolist()
        [-2.0, 2.0, 0.0]
    """
    if pooling not in ("classes", "samples"):
        raise InputError(f"`pooling` must be 'classes' or 'samples', not {pooling!r}.")
    xp = namespace(X, y, weights)
    X, y, weights, _ = _as_arrays(X, y, num_classes, weights, None)
    counts, means = group_means(X, y, num_classes, weights)
    freedoms = xp.maximum(counts - 1, 0)
    if pooling == "classes":
        weights, divisor = weights / xp.where(counts > 1, freedoms, 1)[y], (counts > 1).sum()
    else:
        divisor = freedoms.sum()
    return ClassMoments(counts, means, _mean(group_scatter(X, y, means, weights), divisor), divisor)


def pair_moments(
    X: Array, y: Array, num_classes: int, weights: Array | None = None, cameras: Array | None = None
) -> ClassMoments:
    """Li's eq. 6 over every similar and every dissimilar pair, without listing any.

    The pairs within a group of n rows sum to n times its scatter. Those that cross cameras are
    all the pairs less those within a camera.

    Args:
        X: the rows, of shape (n, d).
        y: each row's class, as a code from 0.
        num_classes: how many codes there are.
        weights: how many times each row counts: 0, or 1 and more. They are counts, not shares.
        cameras: each row's camera, as a code from 0. Only pairs that cross cameras then count.

    Returns:
        A `ClassMoments` whose `within` is the mean of (x − z)(x − z)ᵀ over the similar pairs, and
        whose `dissimilar` is that over the others.

    Example:
        >>> from kljax import core
        >>> moments = core.pair_moments([[0.0], [2.0], [7.0]], [0, 0, 1], num_classes=2)
        >>> moments.within.round(6).tolist(), moments.dissimilar.round(6).tolist()
        ([[4.0]], [[37.0]])
    """
    similar = similar_pair_moments(X, y, num_classes, weights, cameras)
    X, y, weights, cameras = _as_arrays(X, y, num_classes, weights, cameras)
    codes, count = (0 * y, 1) if cameras is None else renumbered(cameras)
    counts, means = group_means(X, codes, count, weights)

    def camera_scatter(factors: Array) -> Array:
        return group_scatter(X, codes, means, factors[codes] * weights)

    return with_dissimilar(similar, counts, means, camera_scatter, cameras is not None)


def similar_pair_moments(
    X: Array, y: Array, num_classes: int, weights: Array | None, cameras: Array | None
) -> ClassMoments:
    """`pair_moments` without the dissimilar pairs."""
    X, y, weights, cameras = _as_arrays(X, y, num_classes, weights, cameras)
    counts, means = group_means(X, y, num_classes, weights)
    total, pairs = group_scatter(X, y, means, counts[y] * weights), _pair_count(counts)
    if cameras is not None:
        cells, count = renumbered(y, cameras)
        sizes, centres = group_means(X, cells, count, weights)
        total -= group_scatter(X, cells, centres, sizes[cells] * weights)
        pairs -= _pair_count(sizes)
    return ClassMoments(counts, means, _mean(total, pairs), pairs)


def with_dissimilar(
    similar: ClassMoments,
    counts: Array,
    means: Array,
    camera_scatter: Callable[[Array], Array],
    crossing: bool,
) -> ClassMoments:
    """Add the dissimilar pairs, which are all the pairs less the similar ones.

    `counts` and `means` are the cameras', and `camera_scatter(factors)` is a weighted sum of their
    scatters. If `crossing`, the pairs within a camera are left out.
    """
    count, left_out = counts.sum(), counts * crossing
    deviations = weighted_deviations(means, counts).T
    total = camera_scatter(count - left_out)
    total += product(deviations * count, deviations)
    total -= similar.within * similar.divisor
    pairs = _pair_count(count) - _pair_count(left_out) - similar.divisor
    return similar._replace(dissimilar=_mean(total, pairs))


def in_coordinates(moments: ClassMoments, origin: Array, axes: Array) -> ClassMoments:
    """The moments of the rows' coordinates along `axes`."""
    within, dissimilar = (
        None if matrix is None else product(product(axes, matrix), axes)
        for matrix in (moments.within, moments.dissimilar)
    )
    means = product(moments.means - origin[None], axes)
    return moments._replace(means=means, within=within, dissimilar=dissimilar)


def rescaled(moments: ClassMoments, factors: np.ndarray, columns: np.ndarray) -> ClassMoments:
    """The class moments of some rising `columns`, each multiplied by its factor."""
    if len(columns) < len(moments.within):
        within = moments.within[np.ix_(columns, columns)]
        moments = moments._replace(means=moments.means[:, columns], within=within)
    if np.all(factors == 1):
        return moments
    within = moments.within * factors
    within *= factors[:, None]
    return moments._replace(means=moments.means * factors, within=within)


def pairwise_scatter(means: Array, present: Array) -> Array:
    """The sum of (μi − μj)(μi − μj)ᵀ over ordered pairs of the means that are `present`."""
    deviations = weighted_deviations(means, present.astype(means.dtype)).T
    return 2 * present.sum().astype(means.dtype) * product(deviations, deviations)


def weighted_deviations(means: Array, counts: Array) -> Array:
    """Rows whose outer products sum to the scatter of the means, each counted `counts` times."""
    xp = namespace(means, counts)
    roots = xp.sqrt(xp.where(counts > 0, counts, 1)) * (counts > 0)
    return (means - product(counts[None], means.T) / counts.sum()) * roots[:, None]


def with_ridge(covariance: Array, ridge: Array) -> Array:
    if (xp := namespace(covariance, ridge)) is not np:
        return covariance + ridge * xp.eye(len(covariance), dtype=bool)
    result = covariance.copy()  # An identity matrix would take as much memory again.
    result[np.diag_indices_from(result)] += ridge
    return result


def _as_arrays(
    X: Array, y: Array, num_classes: int, weights: Array | None, cameras: Array | None
) -> tuple[Array, Array, Array, Array | None]:
    xp = namespace(X, y, weights, cameras)
    X, y = xp.asarray(X), xp.asarray(y)
    in_range = (y.min() >= 0) & (y.max().astype(int) < num_classes)
    if xp is not np:  # JAX would silently leave such rows out of some sums.
        X = X + xp.where(in_range, 0, xp.nan)
    elif not in_range:
        raise InputError(f"`y` must hold codes from 0 to {num_classes - 1}, as `num_classes` says.")
    weights = xp.ones(len(y), "int8") if weights is None else xp.asarray(weights)
    return X, y, weights, None if cameras is None else xp.asarray(cameras)


def _mean(total: Array, count: Array) -> Array:
    total /= namespace(total).where(count > 0, count, 1)
    return total


def _pair_count(sizes: Array) -> Array:
    return (sizes * (sizes - 1.0)).sum() / 2
