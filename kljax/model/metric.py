"""The value that every fit ends in, and the only code that applies one."""

from collections.abc import Callable
from functools import partial
from types import UnionType
from typing import NamedTuple

import numpy as np

from kljax.core import factors
from kljax.errors import InputError
from kljax.model.distances import EUCLIDEAN, AbsoluteDifferences, Distance, Signed, SquaredEuclidean
from kljax.model.stages import KERNELS, NORMALISING, Centre, Normalise, Project, Stage, through
from kljax.retrieval.scoring import distance_blocks
from kljax.retrieval.search import check_search, search, smallest
from kljax.runtime.arrays import as_array
from kljax.runtime.blocks import BLOCK_NUMBERS, slices, stacked
from kljax.runtime.devices import RowFunction, place_of, sent
from kljax.runtime.groups import group_means
from kljax.runtime.memory import require_memory
from kljax.runtime.namespaces import Array, holds_jax, is_traced, namespace, nodes, on_host
from kljax.runtime.products import squared_norms, working_dtype
from kljax.runtime.stored import rows_at_once


class Metric(NamedTuple):
    """A learned distance: stages that embed a row, and then a distance between embeddings.

    Every fitted learner has one, as `metric_`. It is an immutable pytree, so it passes through
    `jit`, `vmap` and `grad`, as an argument or as a constant. NumPy rows give NumPy results, and
    JAX is not imported. If the rows or the metric are JAX's, the result is too, on their device.

    Attributes:
        stages: what is done to a row, in order, such as centring and projecting.
        distance: how two embeddings are compared. By default it is the squared Euclidean distance.

    Example:
        >>> import jax, jax.numpy as jnp, kljax
        >>> metric = kljax.Metric.from_matrix(jnp.diag(jnp.array([1.0, 4.0])))
        >>> gradient = jax.grad(lambda x: metric.pairwise_distances(x, jnp.zeros(2)))
        >>> jax.jit(gradient)(jnp.ones(2)).tolist()
        [2.0, 8.0]
    """

    stages: tuple[Stage, ...]
    distance: Distance = EUCLIDEAN

    @classmethod
    def from_matrix(cls, M: Array) -> "Metric":
        """The metric whose distance is (x − z)ᵀ M (x − z). It is differentiable in M.

        If M is positive semidefinite, that is the Euclidean distance between embeddings.

        A traced M's rank and signs are unknown, so its metric is never `is_euclidean`. Its
        distances and their derivatives are right for any M. Its embeddings are those of a
        definite matrix: M itself if it is one, M plus a tiny ridge if it is singular, and M plus a
        large one if it is indefinite. To train a low-rank embedding, use `from_components`.

        Args:
            M: a square matrix. Only its symmetric part counts.

        Example:
            >>> import kljax
            >>> metric = kljax.Metric.from_matrix([[1.0, 0.0], [0.0, -4.0]])
            >>> metric.pairwise_distances([[0.0, 0.0]], [[3.0, 1.0]]).tolist()
            [[5.0]]
        """
        M = as_array(M)
        if M.ndim != 2 or M.shape[0] != M.shape[1]:
            raise InputError(f"M must be a square matrix, not of shape {M.shape}.")
        if is_traced(M):
            components, taken = factors.in_fixed_shapes(M)
            added = namespace(M).eye(len(M), dtype=taken.dtype)
            return cls((Project(components),), Signed(added, taken))
        if not np.isfinite(matrix := on_host(M)).all():
            raise InputError("The matrix M is not finite: it holds NaN or infinity.")
        metric = cls.from_components(*factors.with_signs(matrix))
        return sent(metric, place_of(M)) if holds_jax(M) else metric

    @classmethod
    def from_components(cls, components: Array, signs: np.ndarray | None = None) -> "Metric":
        """The metric that embeds x as Lx, so that M = LᵀL. It is differentiable in L.

        Args:
            components: L, with a row for each direction.
            signs: +1 or −1 for each direction, to add or subtract its square in the distance.

        Example:
            >>> import kljax
            >>> kljax.Metric.from_components([[1.0, 1.0]]).embed([[2.0, 3.0]]).tolist()
            [[5.0]]
        """
        stage = Project(as_array(components))
        if signs is None:
            return cls((stage,))
        axes, signs = np.eye(len(signs), dtype=np.float32), np.asarray(signs)
        return cls((stage,), Signed(axes[signs > 0], axes[signs < 0]))

    @property
    def width(self) -> int | None:
        """How many features a row must have, if the first stage says."""
        shape = getattr(self.stages[0][0], "shape", ())
        return shape[-1] if shape else None

    @property
    def is_euclidean(self) -> bool:
        """Whether the distance is the squared Euclidean one between embeddings."""
        return isinstance(self.distance, SquaredEuclidean)

    @property
    def is_quadratic(self) -> bool:
        """Whether the distance is (x − z)ᵀ M (x − z) for some M."""
        return not self._has(NORMALISING | KERNELS | AbsoluteDifferences)

    def embed(self, X: Array) -> Array:
        """Pass rows through the stages.

        Args:
            X: rows of shape (n, d), one row, or any stack of them.

        Example:
            >>> import kljax
            >>> kljax.Metric.from_matrix([[4.0]]).embed([[1.0], [2.0]]).tolist()
            [[2.0], [4.0]]
        """
        X = as_array(X)
        if not X.size or not X.ndim or self.width not in (None, X.shape[-1]):
            raise InputError(
                f"The metric takes one or more rows of {self.width} features, not {X.shape}."
            )
        apply, rows = RowFunction(_embedding, self.stages), _as_table(X)
        blocks = slices(len(rows), rows_at_once(self.stages, X.shape[-1]))
        if len(blocks) == 1 or holds_jax(self.stages, X):
            return apply(rows).reshape(*X.shape[:-1], -1)
        embedded = stacked((apply(rows[block]) for block in blocks), len(rows))
        return embedded.reshape(*X.shape[:-1], -1)

    def pairwise_distances(self, A: Array, B: Array | None = None) -> Array:
        """The squared distance from each row of `A` to each row of `B`.

        Args:
            A: rows of shape (n, d), or one row.
            B: rows of shape (m, d), or one row. By default, `A`.

        Example:
            >>> import kljax
            >>> kljax.Metric.from_matrix([[4.0]]).pairwise_distances([[0.0], [1.0]]).tolist()
            [[0.0, 4.0], [4.0, 0.0]]
        """
        queries = self.embed(A)
        return self.distances_to(queries if B is None else self.embed(B))(queries)

    def distances_to(self, gallery: Array) -> Callable[[Array], Array]:
        """Prepare an embedded gallery once, for many blocks of queries.

        Args:
            gallery: embeddings from `embed`, or a `Gallery`.

        Returns:
            A function from embedded queries to their distances, of shape (queries, gallery).

        Example:
            >>> import kljax
            >>> metric = kljax.Metric.from_matrix([[4.0]])
            >>> metric.distances_to(metric.embed([[0.0]]))(metric.embed([[1.0]])).tolist()
            [[4.0]]
        """
        gallery = as_array(getattr(gallery, "embeddings", gallery))
        entries, gallery = gallery.shape[:-1], _as_table(gallery)
        measure = RowFunction(_comparison, (self.distance, gallery))

        def distances_from(queries: Array) -> Array:
            if not holds_jax(queries, gallery) and len(queries) * len(gallery) > BLOCK_NUMBERS:
                # Rows with a close match are copied to be checked, and a signed form has two parts.
                copies = 2.5 if self.is_euclidean else 3.5
                require_memory(
                    queries.itemsize * copies * len(queries) * len(gallery) + gallery.nbytes,
                    f"A matrix of {len(queries)} by {len(gallery)} distances",
                    "Pass fewer rows at a time",
                )
            return measure(_as_table(queries)).reshape(queries.shape[:-1] + entries)

        return distances_from

    def nearest(self, queries: Array, gallery: Array, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Each query's `k` nearest entries. Only these answers leave a device, as NumPy arrays.

        Args:
            queries: embeddings, from `embed`.
            gallery: the embeddings to search, or a `Gallery`.
            k: how many to find.

        Returns:
            Their distances and their indices, nearest first, each of shape (queries, k).

        Example:
            >>> import kljax
            >>> metric = kljax.Metric.from_matrix([[4.0]])
            >>> metric.nearest(metric.embed([[0.0]]), metric.embed([[3.0], [1.0]]))
            (array([[4.]]), array([[1]]))
        """
        check_search(queries, gallery := getattr(gallery, "embeddings", gallery), k)
        if self.is_euclidean:
            return search(queries, gallery, k)
        blocks = distance_blocks(self.distances_to(gallery), queries, len(gallery))
        distances, indices = zip(*(smallest(block, k) for block in blocks), strict=True)
        return np.concatenate(distances), np.concatenate(indices)

    def pool(self, embedded: Array, sets: Array, num_sets: int | None = None) -> Array:
        """One embedding for each set of rows, such as a track: their mean.

        A mean is shorter than its members. If the metric normalises, that alone would bring it
        near everything, so it is stretched to their mean length.

        Args:
            embedded: embeddings, from `embed`.
            sets: each row's set, as a code from 0.
            num_sets: how many codes there are. It is needed only if `sets` is traced.

        Example:
            >>> import kljax, numpy as np
            >>> metric = kljax.Metric.from_matrix([[4.0]])
            >>> metric.pool(metric.embed([[1.0], [2.0], [5.0]]), np.array([0, 0, 1])).tolist()
            [[3.0], [10.0]]
        """
        sets, dtype = as_array(sets), working_dtype(embedded)
        means = group_means(embedded, sets, num_sets)[1].astype(dtype)
        if not self._has(NORMALISING):
            return means
        lengths = group_means(squared_norms(embedded)[:, None] ** 0.5, sets, num_sets)[1]
        return Normalise(1.0, 1.0)(means) * lengths.astype(dtype)

    def matrix(self) -> Array:
        """M, for a metric that `is_quadratic`.

        Example:
            >>> import kljax
            >>> kljax.Metric.from_components([[1.0, 2.0]]).matrix().tolist()
            [[1.0, 2.0], [2.0, 4.0]]
        """
        if not self.is_quadratic or (width := self.width) is None:
            raise InputError("This metric is not a quadratic form, so it has no matrix.")
        require_memory(24 * width**2, f"A {width} by {width} matrix", "Use `embed` instead")
        linear = [stage for stage in self.stages if not isinstance(stage, Centre)]
        columns = through(linear, namespace(self).eye(width))
        if not isinstance(self.distance, Signed):
            return Project(columns)(columns)
        added, taken = (Project(part)(columns) for part in self.distance)
        return Project(added)(added) - Project(taken)(taken)

    def _has(self, kinds: type | UnionType) -> bool:
        return any(isinstance(node, kinds) for node in nodes(self))


def _embedding(stages: tuple[Stage, ...]) -> Callable[[Array], Array]:
    return partial(through, stages)


def _comparison(constants: tuple[Distance, Array]) -> Callable[[Array], Array]:
    return constants[0].to(constants[1])


def _as_table(rows: Array) -> Array:
    return rows if rows.ndim == 2 else rows.reshape(-1, rows.shape[-1])
