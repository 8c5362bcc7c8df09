"""The learner that kljax recommends."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kljax.core.host import routes
from kljax.core.host.blocks import Blocks
from kljax.core.host.discriminant import from_moments
from kljax.core.moments import ClassMoments
from kljax.errors import InputError
from kljax.learners import settings
from kljax.learners.base import Fit, Traits
from kljax.learners.discriminant import tuning
from kljax.learners.discriminant.tuning import Choice, Request, Size
from kljax.learners.moment_learner import MomentLearner
from kljax.learners.samples import Samples
from kljax.learners.settings import Auto, Count, Flag, NonNegative, Pca, Positive, is_auto
from kljax.learners.space import principal_stages
from kljax.model import stages
from kljax.model.metric import Metric
from kljax.model.stages import Centre, Project, Scale, Stage, through
from kljax.runtime.products import squared_norms
from kljax.runtime.stored import StoredRows

LARGEST_EXACT = 16_384  # Samples of a Gram matrix, or features of a covariance.
LANDMARKS = 8192
QUANTISED_ABOVE = 2**26  # Numbers. A kernel model keeps more in eight bits each.


@dataclass(repr=False, eq=False)
class KLDiscriminant(MomentLearner):
    """Keep the directions that carry Chen's total divergence (eq. 7) under a shrunk Σ₀.

    This is kljax's extension, and equals a regularised (kernel) Fisher discriminant. Every "auto"
    is chosen on held-out training identities, or on held-out samples where classes are few.

    Args:
        shrinkage: the ridge, as a share of the mean within-class variance.
        kernel: "linear", or "rbf" for exp(−sharpness · d² / mean d²). An RBF model keeps its
            training rows.
        sharpness: how fast the RBF kernel falls with distance.
        normalize: True scales embeddings to unit length. A number from 0 to 1 divides them by
            their length to that power.
        blocks: the lengths of the descriptors that are joined in a row. Give a list for each
            region, such as the upper and lower body, if the rows hold every descriptor of one
            region and then of the next. Each region then adds a discriminant of its own.
        weights: each block's share of the squared distance before learning.
        landmarks: work in the span of this many samples (Nyström's approximation). "auto" is
            exact up to 16,384 samples, and takes 8,192 beyond that.
        pca: first keep this many principal components, or this share of the energy.

    Attributes:
        shrinkage_: the shrinkage that was used. `kernel_`, `sharpness_`, `normalize_`, `weights_`
            and `landmarks_` hold the other settings likewise.

    Example:
        >>> import kljax
        >>> X, y = [[0.0, 0], [1, 4], [3, 1], [4, 5]], ["a", "a", "b", "b"]
        >>> kljax.KLDiscriminant().fit(X, y).predict([[1.0, 6], [3.0, -1]]).tolist()
        ['a', 'b']
    """

    shrinkage: NonNegative | Auto = "auto"
    kernel: Literal["linear", "rbf", "auto"] = "auto"
    sharpness: Positive | Auto = "auto"
    normalize: Flag | settings.Power | Auto = "auto"
    blocks: settings.Lengths | None = None
    weights: settings.Weights | Auto = "auto"
    landmarks: Count | Auto = "auto"
    pca: Pca = None
    pooling = "samples"

    @property
    def _traits(self) -> Traits:
        streams = self.kernel != "rbf" and self.blocks is None
        return Traits(
            shrinkage_rule=lambda width, freedom: tuning.RULE_RIDGE * width / freedom,
            needs_rows=None if streams else "a kernel and the scales of blocks need every row",
        )

    def solve(self, moments: ClassMoments) -> Metric:
        # Only `partial_fit` comes here: `fit` has the rows, and so more routes to choose from.
        counts, width = moments.counts, len(moments.within)
        self._remember(self._request(1).by_rule(Size(counts, counts.sum(), width), 1, "linear"))
        dtype = np.dtype(self._summary.dtype if self._summary else float)
        projection = Project(from_moments(moments, dtype))
        means = projection(moments.spread / np.sqrt(counts[:, None])).astype(dtype)
        return Metric((projection, *self._finishing(means, counts, 1)))

    def _learn(self, samples: Samples) -> Fit:
        if type(self).solve is not KLDiscriminant.solve:
            raise InputError("KLDiscriminant's fit does not call `solve`. Subclass MomentLearner.")
        width = samples.rows.shape[1]
        blocks = Blocks.of(samples.rows, samples.row_weights, self._block_lengths(width))
        request = self._request(len(blocks.energies))
        if self.pca is None:
            return self._learn_blocks(samples, blocks, request)
        scale = Scale(blocks.scales(request.weights))
        principal, samples = principal_stages(samples.with_rows(scale(samples.rows)), self.pca)
        whole = Blocks.of(samples.rows, samples.row_weights, samples.rows.shape[1])
        metric, means = self._learn_blocks(samples, whole, request._replace(weights=None))
        return Metric((scale, *principal, *metric.stages)), means

    def _learn_blocks(self, samples: Samples, blocks: Blocks, request: Request) -> Fit:
        choice = tuning.choose_settings(samples, blocks, request)
        self._remember(choice)
        chosen = choice.relative_ridge * Size.of(samples).shrinkage_per_ridge(choice.sharpness)
        self.shrinkage_ = float(chosen if is_auto(self.shrinkage) else self.shrinkage)
        shared, found = self._discriminants(samples, blocks, choice)
        branches, means, rows = [], [], []
        for one, share in zip(found, routes.distance_shares(len(found)), strict=True):
            start: tuple[Stage, ...] = (Project(one.components),)
            if one.rates is not None:
                start = (stages.GaussianKernel(one.rates), *start, Centre(one.offsets))
            end = self._finishing(one.means, samples.class_weights, share)
            branches.append(start + end)
            means.append(through(end, one.means))
            rows += [] if one.rows is None else [through(end, one.rows)]
        metric = Metric((*shared, stages.SideBySide(tuple(branches))))
        if not choice.power:  # The mean of the embeddings is then the embedding of the mean.
            return metric, np.hstack(means)
        if rows:
            return metric, samples.with_rows(np.hstack(rows)).class_means()
        return metric, samples.class_means(through=metric.embed)

    def _discriminants(
        self, samples: Samples, blocks: Blocks, choice: Choice
    ) -> tuple[list[Stage], list[routes.Discriminant]]:
        """The stages that all the discriminants share, and then each, by the route that suits."""
        (count, width), regions = samples.rows.shape, blocks.lengths.sum(axis=1)
        rows = StoredRows(samples.rows, samples.mean, blocks.scales(choice.weights))
        fixed = choice.sharpness, choice.relative_ridge
        problem = routes.Problem(rows, samples.classes, samples.row_weights, regions, *fixed)
        shared: list[Stage] = [Centre(samples.mean)]
        if not choice.sharpness and width < count and width <= LARGEST_EXACT:
            return shared, routes.by_moments(problem)
        if choice.relative_ridge == 0:
            raise InputError(
                f"The within-class covariance has rank {count - len(samples.counts)} at most, too "
                "low to be inverted. Set `shrinkage` above zero, or set `pca`."
            )
        landmarks = self._landmarks(samples)
        routes.require_memory_for_grams(problem, len(landmarks.rows))
        stored = rows._replace(values=landmarks.rows).split(regions)
        if choice.sharpness:
            stored = tuple(part.copied(landmarks.rows.size > QUANTISED_ABOVE) for part in stored)
            shared += [Scale(rows.steps), stages.DistancesToStored(stored)]
        if landmarks is samples:
            return shared, routes.by_gram(problem, stored)
        return shared, routes.by_landmarks(problem, stored, landmarks.row_weights)

    def _landmarks(self, samples: Samples) -> Samples:
        count = len(samples.rows)
        automatic = count if count <= LARGEST_EXACT else LANDMARKS
        if (wanted := int(automatic if is_auto(self.landmarks) else self.landmarks)) >= count:
            return samples
        if is_auto(self.landmarks):
            warnings.warn(
                f"{count} samples are too many for an exact Gram matrix, so KLDiscriminant "
                f"uses Nyström's approximation with {wanted} landmarks.",
                stacklevel=2,
            )
        self.landmarks_: int | None = wanted
        return samples.subset(np.sort(np.random.default_rng(0).choice(count, wanted, False)))

    def _finishing(self, means: np.ndarray, counts: np.ndarray, share: float) -> tuple[Stage, ...]:
        """The stages that normalise one discriminant, and give it its share of the distance."""
        size, dtype = means.shape[1], means.dtype
        if self.normalize_ == 1 and size == 1:
            raise InputError(
                "There is only one direction, and unit length would keep nothing but its sign. "
                "Set `normalize` to False."
            )
        # Its typical length, so that normalising leaves the discriminants on one scale.
        unit = np.sqrt(np.average(squared_norms(means), weights=counts) + size)
        normalise = stages.Normalise(np.array(unit, dtype), np.array(self.normalize_, dtype))
        scale = Scale(np.full(size, share**0.5, dtype))
        return (*([normalise] if self.normalize_ else []), *([scale] if share != 1 else []))

    def _remember(self, choice: Choice) -> None:
        self.kernel_ = "linear" if choice.sharpness is None else "rbf"
        self.sharpness_, self.normalize_ = choice.sharpness, choice.power
        self.weights_, self.landmarks_ = np.array(choice.weights), None

    def _block_lengths(self, width: int) -> np.ndarray:
        if (lengths := np.array(width if self.blocks is None else self.blocks)).sum() != width:
            raise InputError(
                f"`blocks` adds up to {lengths.sum()}, but the data has {width} features."
            )
        return lengths

    def _request(self, blocks: int) -> Request:
        weights = None if is_auto(self.weights) else np.divide(self.weights, np.sum(self.weights))
        if weights is not None and len(weights) != blocks:
            raise InputError(f"`weights` must be 'auto', or {blocks} numbers: one for each block.")
        numbers = (self.sharpness, self.shrinkage, self.normalize)
        return Request(
            None if is_auto(self.kernel) else self.kernel,
            None if weights is None else tuple(weights),
            *(None if is_auto(value) else float(value) for value in numbers),
        )
