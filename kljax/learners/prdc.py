"""PRDC: probabilistic relative distance comparison (Zheng, Gong and Xiang, TPAMI 2013)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from kljax import core
from kljax.learners.base import MetricLearner
from kljax.learners.pairs import draw_pairs, partners
from kljax.learners.samples import Samples
from kljax.learners.settings import check_number
from kljax.retrieval.distances import squared_norms
from kljax.runtime.blocks import in_threads, padded, power_of_two, slices
from kljax.runtime.products import in_float64, working_dtype

TRIPLET_NUMBERS = 2**26  # The most that the triplets' differences may hold.
TYPICAL_LENGTH = 10.0  # Of a dissimilar pair's difference. Much shorter, and the first step stalls.
MOST_PAIRS = 20_000
TILE_NUMBERS = 2**18


class PRDC(MetricLearner):
    """d(x, z) = ‖W |x − z|‖², learned one orthogonal direction at a time from triplets.

    There is no embedding of single rows, so there is no `transform`.

    Settings:
        n_components: the most directions to learn.
        negatives: how many to draw for each similar pair.
        pca: first keep this many principal components, or this share of the energy. That changes
            the model, since absolute differences depend on the axes.

    Fitted attributes:
        directions_: W.
        history_: the loss after each direction.
    """

    def __init__(
        self,
        n_components: int = 100,
        negatives: int = 10,
        pca: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.negatives = negatives
        self.pca = pca
        self.random_state = random_state

    def distances_to(self, gallery: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        tile = min(
            power_of_two(TILE_NUMBERS // gallery.shape[1] // 2, 8), power_of_two(len(gallery), 32)
        )
        tiles = [padded(gallery[part], tile) for part in slices(len(gallery), tile)]

        def distances_from(queries: np.ndarray) -> np.ndarray:
            def of(rows: slice) -> np.ndarray:
                block = padded(queries[rows], 16)
                parts = [in_float64(_distances, block, items, self.directions_) for items in tiles]
                return np.hstack(parts)[: rows.stop - rows.start, : len(gallery)]

            return np.vstack(list(in_threads(of, slices(len(queries), 16))))

        return distances_from

    def _fit(self, samples: Samples) -> None:
        near, far = self._triplets(self._keep_principal(samples))
        # The first direction and step have fixed sizes, so the data takes a fixed scale.
        scale = TYPICAL_LENGTH * float(squared_norms(far).mean() or 1) ** -0.5
        near *= scale
        far *= scale
        with jax.enable_x64():
            self.directions_ = self._directions(jnp.asarray(near), jnp.asarray(far)) * scale

    def _triplets(self, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
        rows, rng = samples.rows, np.random.default_rng(self.random_state)
        room = max(TRIPLET_NUMBERS // (rows.shape[1] * (self.negatives + 1)), 64)
        count = min(int(samples.counts @ (samples.counts - 1)), room, MOST_PAIRS)
        anchors, positives = draw_pairs(samples, count, True, rng)
        # An anchor's positive is in another camera; its negatives may be in any.
        everywhere = Samples(rows, samples.classes)
        negatives = partners(everywhere, np.repeat(anchors, self.negatives), False, rng)
        origins = rows[anchors].astype(working_dtype(rows))
        far = rows[negatives].reshape(len(anchors), self.negatives, -1) - origins[:, None]
        return np.abs(rows[positives] - origins), np.abs(far, out=far)

    def _directions(self, near: jax.Array, far: jax.Array) -> np.ndarray:
        start = np.asarray(far).mean(axis=(0, 1)) - np.asarray(near).mean(axis=0)
        margins = np.zeros(far.shape[:2], start.dtype)
        taken = np.zeros((min(self.n_components, len(start)), len(start)), start.dtype)
        directions: list[np.ndarray] = []
        losses: list[float] = []
        while len(directions) < len(taken):
            run = in_float64(core.prdc_direction, near, far, margins, start, taken)
            loss = float(run.history[max(run.iterations - 1, 0)])
            stuck = not run.history[run.iterations] < loss
            if directions and (stuck or not loss < losses[-1]):
                break
            taken[len(directions)] = run.value / (np.linalg.norm(run.value) or 1)
            directions.append(run.value)
            losses.append(loss)
            if len(losses) > 1 and losses[-2] - loss < 1e-6:
                break
            margins = in_float64(core.prdc_margins, run.value, near, far, margins)
        self.history_ = np.array(losses)
        return np.array(directions)

    def _is_euclidean(self) -> bool:
        return False

    def _is_quadratic(self) -> bool:
        return False

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("n_components", self.n_components, whole=True)
        check_number("negatives", self.negatives, whole=True)
        check_number("random_state", self.random_state, None, zero=True, whole=True)


@jax.jit
def _distances(queries: jax.Array, gallery: jax.Array, directions: jax.Array) -> jax.Array:
    from_one = jax.vmap(core.prdc_distance, (None, 0, None))
    return jax.lax.map(lambda query: from_one(query, gallery, directions), queries)
