"""The ways to compare embeddings.

`to(gallery)` gives a function from queries to their distances, and `of` measures differences a − b.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kljax import core
from kljax.retrieval.distances import euclidean_to
from kljax.runtime.blocks import in_threads, row_blocks, slices
from kljax.runtime.namespaces import Array, holds_jax
from kljax.runtime.products import product, products_on_threads, squared_norms


class SquaredEuclidean(NamedTuple):
    """‖a − b‖²"""

    def to(self, gallery: Array) -> Callable[[Array], Array]:
        return euclidean_to(gallery)

    def of(self, differences: Array) -> Array:
        return squared_norms(differences)


class Signed(NamedTuple):
    """‖added (a − b)‖² − ‖taken (a − b)‖²: a quadratic form that may be negative, as KISSME's."""

    added: Array
    taken: Array

    def to(self, gallery: Array) -> Callable[[Array], Array]:
        plus, minus = (euclidean_to(product(gallery, part)) for part in self)
        return lambda rows: plus(product(rows, self.added)) - minus(product(rows, self.taken))

    def of(self, differences: Array) -> Array:
        plus, minus = (squared_norms(product(differences, part)) for part in self)
        return plus - minus


class AbsoluteDifferences(NamedTuple):
    """‖directions |a − b|‖², as PRDC's."""

    directions: Array

    def to(self, gallery: Array) -> Callable[[Array], Array]:
        def compiled(queries: Array) -> Array:
            import jax

            from_one = jax.vmap(core.prdc_distance, (None, 0, None))
            # A gradient would otherwise keep the differences of every pair.
            row = jax.checkpoint(lambda query: from_one(query, gallery, self.directions))
            return jax.lax.map(row, queries)

        def on_threads(queries: np.ndarray) -> np.ndarray:
            distances = np.empty((len(queries), len(gallery)), self.directions.dtype)

            def fill(rows: slice) -> None:
                for tile in row_blocks(gallery.shape, numbers=2**14):
                    differences = queries[rows, None] - gallery[tile]
                    squares = self.of(differences.reshape(-1, gallery.shape[1]))
                    distances[rows, tile] = squares.reshape(differences.shape[:2])

            with products_on_threads():
                list(in_threads(fill, slices(len(queries), 16)))
            return distances

        return compiled if holds_jax(gallery) else on_threads

    def of(self, differences: Array) -> Array:
        return squared_norms(abs(differences) @ self.directions.T)


Distance = SquaredEuclidean | Signed | AbsoluteDifferences
EUCLIDEAN = SquaredEuclidean()
