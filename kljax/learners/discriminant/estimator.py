"""The learner that kljax recommends."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from kljax.core.host import routes
from kljax.core.host.blocks import Blocks, extremes_of, to_unit_ranges
from kljax.core.host.merging import Summary, total_scatter
from kljax.core.host.ridge import ledoit_wolf_ridge
from kljax.core.host.sketched_kernel import SKETCH_LENGTH, Sketches
from kljax.core.host.weighting import Weighting
from kljax.core.moments import ClassMoments, class_moments, in_coordinates
from kljax.errors import InputError
from kljax.learners import settings
from kljax.learners.base import Fit, Traits
from kljax.learners.discriminant import assembly, rules
from kljax.learners.discriminant.rules import Choice, Evidence, Request, Size
from kljax.learners.discriminant.tuning import choose_settings
from kljax.learners.moment_learner import MomentLearner
from kljax.learners.samples import Samples
from kljax.learners.settings import Auto, Count, Flag, NonNegative, Pca, Positive, is_auto
from kljax.learners.space import principal_space, principal_stages
from kljax.model.metric import Metric
from kljax.model.stages import Centre, Normalise, Project, Scale
from kljax.runtime.memory import FIT_OVERHEAD_BYTES, require_memory
from kljax.runtime.stored import StoredRows
from kljax.sightings import telling_fingerprints

LARGEST_EXACT = 16_384  # Samples of a Gram matrix, or features of a covariance.
LANDMARKS = 8192
QUANTISED_ABOVE = 2**26  # Numbers. A kernel model keeps more in eight bits each.
MOST_FINGERPRINTS = 256


@dataclass(repr=False, eq=False)
class KLDiscriminant(MomentLearner):
    """Whiten within classes, and weight each direction by its part in Chen's divergence (eq. 7).

    This is kljax's extension of Chen's model. With few classes it keeps every direction, so that
    it also serves classes that it never saw. With many, it keeps those that separate classes which
    were left out. Every "auto" is chosen on held-out training data. With `remainder=0`,
    `held_out=False` and `standardize=False`, it is a regularised (kernel) Fisher discriminant.

    Args:
        shrinkage: the ridge, as a share of the mean within-class variance.
        kernel: "linear", or "rbf" for exp(−sharpness · d² / mean d²). An RBF model keeps its
            training rows, or sketches of them if they are many and long.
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
        remainder: the weight of the directions along which no two training classes differ.
            "auto" falls from 1 to 0 as the classes grow to 128.
        held_out: weight each direction by its divergence on classes that are left out in turn,
            and put each class's embedding where fresh samples of it will lie. False gives every
            direction the weight 1, and each class the mean of its training samples.
        standardize: first divide each column by its range, so that its unit does not matter.
            "auto" does so for tables, and not with `blocks` or `pca`.

    Attributes:
        shrinkage_: the shrinkage that was used. `kernel_`, `sharpness_`, `normalize_`, `weights_`,
            `landmarks_`, `remainder_` and `standardize_` hold the other settings likewise.
        fingerprints_: a hash of some training rows, to warn when the model is scored on them.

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
    remainder: NonNegative | Auto = "auto"
    held_out: Flag = True
    standardize: Flag | Auto = "auto"
    pooling = "samples"

    @property
    def _traits(self) -> Traits:
        streams = self.kernel != "rbf" and self.blocks is None
        return Traits(
            singletons_suffice=True,
            from_summary=self._learn_summary,
            needs_rows=None if streams else "a kernel and the scales of blocks need every row",
        )

    def solve(self, moments: ClassMoments) -> Metric:
        """The linear model for moments that are already shrunk, before any normalising."""
        counts, ones = moments.counts, np.ones(len(moments.within))
        weighting = Weighting.of(counts, self.held_out)
        problem = routes.Problem(ones, np.array([len(ones)]), None, 0, weighting)
        found, rest = routes.by_moments(problem, moments), self._remainder(moments, problem)
        return Metric(assembly.with_remainder(assembly.linear_branch(found), rest))

    def _learn(self, samples: Samples) -> Fit:
        if type(self).solve is not KLDiscriminant.solve:
            raise InputError("KLDiscriminant's fit does not call `solve`. Subclass MomentLearner.")
        marked = slice(None, None, -(-len(samples.rows) // MOST_FINGERPRINTS))
        self.fingerprints_ = telling_fingerprints(samples.rows[marked], samples.classes[marked])
        blocks = self._blocks(samples)
        standardize, first = next(iter(blocks.items()))
        request = self._request(len(first.energies))
        if self.pca is None:
            return self._learn_blocks(samples, blocks, request)
        scale = Scale(first.scales(request.weights))
        principal, samples = principal_stages(samples.with_rows(scale(samples.rows)), self.pca)
        whole = Blocks.of(samples.rows, samples.row_weights, samples.rows.shape[1])
        metric, means = self._learn_blocks(
            samples, {standardize: whole}, request._replace(weights=None)
        )
        return Metric((scale, *principal, *metric.stages)), means

    def _remember(self, choice: Choice, ridge: float, size: Size) -> None:
        self.kernel_ = "linear" if choice.sharpness is None else "rbf"
        self.sharpness_: float | None = choice.sharpness
        self.normalize_: float | None = choice.power
        self.weights_ = np.array(choice.weights)
        self.landmarks_: int | None = None
        self.standardize_, chosen = (
            choice.standardize,
            ridge * size.shrinkage_per_ridge(choice.sharpness),
        )
        self.shrinkage_ = float(chosen if is_auto(self.shrinkage) else self.shrinkage)

    def _learn_summary(self, summary: Summary) -> Fit:
        """`partial_fit`: every automatic setting follows its rule."""
        moments, dtype = summary.moments(with_pairs=False), np.dtype(summary.dtype)
        counts, width = moments.counts, len(moments.within)
        mean, start = summary.mean, assembly.Branch()
        standardize = self._standardizing(
            lambda: summary.extremes, Size(counts, counts.sum(), width)
        )[0]
        scales = to_unit_ranges(summary.extremes, dtype) if standardize else np.ones(width)
        if summary.cameras and self.pca is not None:
            scatter = total_scatter(summary.cameras) * np.outer(scales, scales)
            axes = principal_space(mean, scatter, self.pca)[1] * scales
            start, moments = (
                (Centre(mean), Project(axes.astype(dtype))),
                in_coordinates(moments, mean, axes),
            )
            mean, scales = np.zeros(len(axes), dtype), np.ones(len(axes))
        size, request = Size(counts, counts.sum(), len(mean)), self._request(1)
        choice = request.by_rule(size, 1, "linear", standardize)
        within = moments.within * np.outer(scales, scales)
        evidence = Evidence(size.freedom, ledoit_wolf_ridge(within, size.freedom, size.width))
        ridge = request.relative_ridge(choice, size, evidence)
        self._remember(choice, ridge, size)
        problem = routes.Problem(
            scales.astype(dtype),
            np.array([len(mean)]),
            None,
            ridge,
            Weighting.of(counts, self.held_out),
        )
        metric, means = self._from_moments(mean, moments, problem)
        return Metric((*start, *metric.stages)), means

    def _learn_blocks(self, samples: Samples, blocks: dict[bool, Blocks], request: Request) -> Fit:
        choice, ridge = choose_settings(samples, blocks, request)
        self._remember(choice, ridge, Size.of(samples))
        own, (count, width) = blocks[choice.standardize], samples.rows.shape
        rows = StoredRows(samples.rows, samples.mean, own.scales(choice.weights))
        if not samples.degrees_of_freedom:
            return self._nearest_neighbour(rows._replace(values=samples.class_means()))
        weighting = Weighting.of(samples.class_weights, self.held_out)
        problem = routes.Problem(
            rows.steps, own.lengths.sum(axis=1), choice.sharpness, ridge, weighting
        )
        if not choice.sharpness and width < count and width <= LARGEST_EXACT:
            classes, job = len(samples.counts), f"A covariance of {width} features"
            require_memory(FIT_OVERHEAD_BYTES + 48 * width * (width + classes), job, "Set `pca`")
            moments = class_moments(
                samples.rows, samples.classes, classes, samples.weights, "samples"
            )
            return self._from_moments(samples.mean, moments, problem)
        if ridge == 0:
            raise InputError(
                f"The within-class covariance has rank {count - len(samples.counts)} at most, too "
                "low to be inverted. Set `shrinkage` above zero, or set `pca`."
            )
        data = routes.Labelled(rows, samples.classes, samples.row_weights)
        branch, found = self._from_rows(data, self._landmarks(samples), problem)
        return self._assembled(samples.mean, branch, found, self._remainder(data, problem))

    def _from_moments(
        self, mean: np.ndarray, moments: ClassMoments, problem: routes.Problem
    ) -> Fit:
        found, rest = routes.by_moments(problem, moments), self._remainder(moments, problem)
        return self._assembled(mean, assembly.linear_branch(found), found, rest)

    def _from_rows(
        self, data: routes.Labelled, landmarks: Samples, problem: routes.Problem
    ) -> tuple[assembly.Branch, list[routes.Discriminant]]:
        """The discriminants by the route that suits, and the stages that apply them."""
        (count, width), is_large = data.rows.values.shape, landmarks.rows.size > QUANTISED_ABOVE
        is_exact = len(landmarks.rows) == count
        routes.require_memory_for_grams(problem, count, len(landmarks.rows))
        if problem.sharpness and is_exact and is_large and width > 2 * SKETCH_LENGTH:
            sketches = Sketches.of(data.rows, problem.regions)
            found = routes.by_sketches(problem, data, sketches)
            return assembly.sketched_branch(found, problem.scales, sketches), found
        stored = data.rows._replace(values=landmarks.rows).split(problem.regions)
        if problem.sharpness:
            stored = tuple(part.copied(in_eight_bits=is_large) for part in stored)
        if is_exact:
            found = routes.by_gram(problem, data, stored)
        else:
            found = routes.by_landmarks(problem, data, stored, landmarks.row_weights)
        if problem.sharpness:
            return assembly.kernel_branch(found, problem.scales, stored), found
        return assembly.linear_branch(found), found

    def _remainder(
        self, data: routes.Labelled | ClassMoments, problem: routes.Problem
    ) -> assembly.Rest | None:
        weight = problem.weighting.floor if is_auto(self.remainder) else float(self.remainder)
        return assembly.remainder_of(data, problem, weight)

    def _assembled(
        self,
        mean: np.ndarray,
        branch: assembly.Branch,
        found: list[routes.Discriminant],
        rest: assembly.Rest | None,
    ) -> Fit:
        self.remainder_ = rest.weight if rest else 0.0
        if self.normalize_ is None:
            self.normalize_ = rules.usual_power(found[0].divergences)
        return assembly.assembled(mean, branch, found, rest, self.normalize_)

    def _nearest_neighbour(self, rows: StoredRows) -> Fit:
        """With one sample of each class nothing can be whitened, and the distance is Euclidean."""
        self.kernel_, self.sharpness_, self.remainder_ = "linear", None, 1.0
        self.normalize_, dtype = self.normalize_ or 0.0, rows.steps.dtype
        unit_length = Normalise(np.ones((), dtype), np.array(self.normalize_, dtype))
        metric = Metric(
            (Centre(rows.origin), Scale(rows.steps), *[unit_length][: bool(self.normalize_)])
        )
        return metric, metric.embed(rows.values)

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
        self.landmarks_ = wanted
        return samples.subset(np.sort(np.random.default_rng(0).choice(count, wanted, False)))

    def _blocks(self, samples: Samples) -> dict[bool, Blocks]:
        """The columns' scales for each value that `standardize` may take, the rule's first."""
        rows, width = samples.rows, samples.rows.shape[1]
        if (lengths := np.array(width if self.blocks is None else self.blocks)).sum() != width:
            raise InputError(
                f"`blocks` adds up to {lengths.sum()}, but the data has {width} features."
            )
        extremes = cache(lambda: extremes_of(rows))
        return {
            value: Blocks.of(
                rows,
                samples.row_weights,
                lengths,
                to_unit_ranges(extremes(), samples.mean.dtype) if value else 1.0,
            )
            for value in self._standardizing(extremes, Size.of(samples))
        }

    def _standardizing(self, extremes: Callable[[], np.ndarray], size: Size) -> list[bool]:
        if not is_auto(self.standardize):
            return [bool(self.standardize)]
        if self.blocks is not None or self.pca is not None:
            return [False]
        return rules.standardizing(extremes(), size)

    def _request(self, blocks: int) -> Request:
        weights = None if is_auto(self.weights) else np.divide(self.weights, np.sum(self.weights))
        if weights is not None and len(weights) != blocks:
            raise InputError(f"`weights` must be 'auto', or {blocks} numbers: one for each block.")
        numbers = (self.sharpness, self.shrinkage, self.normalize)
        return Request(
            None if is_auto(self.kernel) else self.kernel,
            None if weights is None else tuple(weights),
            bool(self.held_out),
            *(None if is_auto(value) else float(value) for value in numbers),
        )
