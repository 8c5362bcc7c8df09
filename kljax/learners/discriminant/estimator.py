"""The learner that kljax recommends."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from kljax.errors import InputError
from kljax.learners.discriminant import routes
from kljax.learners.discriminant.fusion import Fusion, block_table, runs, views
from kljax.learners.discriminant.kernel import ROWS_AT_ONCE, Support
from kljax.learners.discriminant.tuning import (
    Choice,
    Request,
    choose_settings,
    normalised,
    scarcity,
)
from kljax.learners.moment_learner import MomentLearner
from kljax.learners.moments import Moments, Weighting
from kljax.learners.samples import Samples, check_varies, group_means
from kljax.learners.settings import Auto, check_choice, check_number, is_auto
from kljax.learners.space import FIT_OVERHEAD_BYTES, Space, fix_signs, reduce
from kljax.retrieval.distances import squared_norms
from kljax.runtime.blocks import slices
from kljax.runtime.memory import require_memory
from kljax.runtime.products import product, project

LARGEST_EXACT = 16_384  # Samples of a Gram matrix, or features of a covariance.
LANDMARKS = 8192


class KLDiscriminant(MomentLearner):
    """Keep the directions that carry Chen's total divergence (eq. 7) under a shrunk Σ₀.

    This is kljax's extension, and equals a regularised (kernel) Fisher discriminant. Every "auto"
    is chosen on held-out training identities, or on held-out samples where classes are few.

    Settings:
        shrinkage: the ridge, as a share of the mean within-class variance.
        kernel: "linear", or "rbf" for exp(−sharpness · d² / mean d²). An RBF model keeps its
            training rows.
        normalize: True scales embeddings to unit length. A number from 0 to 1 divides them by
            their length to that power.
        blocks: the lengths of fused descriptors. Give a list for each region, such as the upper
            and lower body, if the rows hold every descriptor of one region and then of the next.
        weights: each block's share of the squared distance before learning.
        landmarks: work in the span of this many samples (Nyström's approximation). "auto" is
            exact up to 16,384 samples, and takes 8,192 beyond that.
        pca: first keep this many principal components, or this share of the energy.

    Fitted attributes:
        shrinkage_, kernel_, sharpness_, normalize_, weights_, landmarks_: the values used.
    """

    eps = None
    components_: np.ndarray
    principal_mean_: np.ndarray | None
    principal_axes_: np.ndarray | None
    landmarks_: int | None

    def __init__(
        self,
        shrinkage: float | Auto = "auto",
        kernel: Literal["linear", "rbf", "auto"] = "auto",
        sharpness: float | Auto = "auto",
        normalize: bool | float | Auto = "auto",
        blocks: Sequence[int] | Sequence[Sequence[int]] | None = None,
        weights: Sequence[float] | Auto = "auto",
        landmarks: int | Auto = "auto",
        pca: float | None = None,
    ) -> None:
        self.shrinkage = shrinkage
        self.kernel = kernel
        self.sharpness = sharpness
        self.normalize = normalize
        self.blocks = blocks
        self.weights = weights
        self.landmarks = landmarks
        self.pca = pca

    def pool(self, embedded: np.ndarray, sets: ArrayLike) -> np.ndarray:
        means = super().pool(embedded, sets)
        if not self.normalize_:
            return means
        # A mean is shorter than its members, and would be near everything for that alone.
        lengths = super().pool(np.sqrt(squared_norms(embedded))[:, None], sets)
        return normalised(means, 1) * lengths

    def _fit(self, samples: Samples) -> None:
        table = block_table(self.blocks, samples.rows.shape[1])
        request = self._request(table.shape[1])
        fusion = Fusion.of(samples.rows, samples.mean, table)
        self.principal_mean_ = self.principal_axes_ = None
        if self.pca is not None:
            samples = self._principal_samples(samples, fusion, request)
            request = replace(request, weights=None)
            fusion = Fusion.of(samples.rows, samples.mean, np.array([samples.rows.shape[1:]]))
        count, width = samples.rows.shape
        choice = choose_settings(samples, fusion, request)
        self._remember(choice, samples.counts, width)
        self.mean_ = fusion.mean
        scales, regions = fusion.scales(self.weights_), fusion.table.sum(axis=1)
        if choice.sharpness or width >= count or width > LARGEST_EXACT:
            self._fit_on_support(
                samples, Support(self.mean_, scales, regions, samples.rows), choice
            )
            return
        require_memory(
            FIT_OVERHEAD_BYTES + 48 * width * (width + len(samples.counts)),
            f"A covariance of {width} features",
            "Set `pca`",
        )
        found = routes.by_moments(self._moments(samples), scales, regions, choice.strength)
        self._keep_directions(found, samples.class_means, samples.counts)
        if self.normalize_:
            means = group_means(
                samples.rows, samples.classes, lambda rows: self._normalised(self._raw(rows))
            )
            self.class_embeddings_ = means.astype(self.mean_.dtype)

    def _principal_samples(self, samples: Samples, fusion: Fusion, request: Request) -> Samples:
        blocks = fusion.table.shape[1]
        scales = fusion.scales(np.array(request.weights or [1 / blocks] * blocks))
        space = reduce((samples.rows - fusion.mean) * scales, self.pca)
        axes = space.lift(np.eye(space.coordinates.shape[1])) * scales
        self.principal_mean_, self.principal_axes_ = fusion.mean, axes.astype(scales.dtype)
        return samples.with_rows(space.coordinates)

    def _remember(self, choice: Choice, counts: np.ndarray, width: int) -> None:
        self.kernel_ = "linear" if choice.sharpness is None else "rbf"
        self.sharpness_, self.normalize_, self.landmarks_ = choice.sharpness, choice.power, None
        self.weights_ = np.array(choice.weights)
        automatic = choice.strength * scarcity(counts, width, choice.sharpness)
        self.shrinkage_ = automatic if is_auto(self.shrinkage) else float(self.shrinkage)

    def _fit_on_support(self, samples: Samples, support: Support, choice: Choice) -> None:
        """Fit from the rows' inner products."""
        count, classes = len(samples.rows), len(samples.counts)
        if choice.strength == 0:
            raise InputError(
                f"The within-class covariance has rank {count - classes} at most, too low to be "
                "inverted. Set `shrinkage` above zero, or set `pca`."
            )
        support = replace(support, rows=support.rows[self._landmark_rows(count)])
        size = len(support.rows)
        view_count = len(views(len(support.regions)))
        gram_numbers = (len(support.regions) + 6) * size**2
        # Each view's embeddings of all the rows, and its weights on the features.
        view_numbers = classes * (3 * count + (0 if choice.sharpness else len(self.mean_)))
        landmark_moments = 24 * size**2 if self.landmarks_ else 0
        require_memory(
            FIT_OVERHEAD_BYTES
            + self.mean_.itemsize * (gram_numbers + view_count * view_numbers)
            + view_count * landmark_moments
            + 40 * classes * size
            + support.rows.size,
            f"A discriminant on {size} samples of {classes} classes",
            "Set `landmarks` to fewer samples",
        )
        support = support.compact() if choice.sharpness else support
        grams = support.grams()
        norms = np.einsum("rii->ri", grams).copy()
        check_varies(norms.max())
        if self.landmarks_:
            (weights, offsets), raw = routes.by_landmarks(samples, support, grams, choice), None
        else:
            weights, offsets, raw = routes.by_gram(grams, samples.classes, choice)
        del grams

        self.components_ = np.concatenate(weights) if choice.sharpness else support.combine(weights)
        flips = self._keep_sizes([len(view) for view in weights])
        if choice.sharpness:
            self.support_, self.support_steps_ = support.rows, support.steps
            self.scales_, self.regions_ = support.scales, support.regions
            self.support_norms_, self.offsets_ = norms, offsets * flips
        raw = self._raw(samples.rows) if raw is None else raw * flips
        self._keep_units(group_means(raw, samples.classes), samples.counts)
        self.class_embeddings_ = super().pool(self._normalised(raw), samples.classes)

    def _landmark_rows(self, count: int) -> np.ndarray | slice:
        wanted = self.landmarks
        if is_auto(wanted):
            wanted = count if count <= LARGEST_EXACT else LANDMARKS
            if wanted < count:
                warnings.warn(
                    f"{count} samples are too many for an exact Gram matrix, so KLDiscriminant "
                    f"uses Nyström's approximation with {wanted} landmarks.",
                    stacklevel=2,
                )
        if int(wanted) >= count:
            return slice(None)
        self.landmarks_ = int(wanted)
        return np.sort(np.random.default_rng(0).choice(count, self.landmarks_, replace=False))

    def _keep_directions(
        self, found: list[np.ndarray], class_means: np.ndarray, counts: np.ndarray
    ) -> None:
        self.components_ = np.concatenate(found, dtype=self.mean_.dtype, casting="same_kind")
        self._keep_sizes([len(view) for view in found])
        raw_means = project(class_means, self.mean_, self.components_)
        self._keep_units(raw_means, counts)
        self.class_embeddings_ = self._normalised(raw_means)

    def _keep_sizes(self, sizes: list[int]) -> np.ndarray:
        """Note how many of `components_` each view has, and fix their signs. Gives the flips."""
        if self.normalize_ == 1 and min(sizes) == 1:
            raise InputError(
                "There is only one direction, and unit length would keep nothing but its sign. "
                "Set `normalize` to False."
            )
        self.view_sizes_, self.signs_ = np.array(sizes), np.ones(sum(sizes), np.int8)
        return fix_signs(self.components_)

    def _keep_units(self, raw_means: np.ndarray, counts: np.ndarray) -> None:
        """Each view's typical length, so that normalising leaves the views on one scale."""
        squares = [
            counts @ squared_norms(raw_means[:, run]) / counts.sum()
            for run in runs(self.view_sizes_)
        ]
        self.view_units_ = np.sqrt(np.add(squares, self.view_sizes_))

    def _raw(self, rows: np.ndarray) -> np.ndarray:
        if self.kernel_ == "linear":
            return project(rows, self.mean_, self.components_)
        support = Support(
            self.mean_, self.scales_, self.regions_, self.support_, self.support_steps_
        )
        raw = np.empty((len(rows), len(self.signs_)), self.mean_.dtype)
        for block in slices(len(rows), ROWS_AT_ONCE):
            kernels = support.kernels(rows[block], self.support_norms_, self.sharpness_)
            for kernel, run in zip(kernels, runs(self.view_sizes_), strict=True):
                raw[block, run] = product(kernel, self.components_[run]) - self.offsets_[run]
        return raw

    def _normalised(self, raw: np.ndarray) -> np.ndarray:
        """Normalise each view and give it its share, in place."""
        shares = [share for _, share in views(max(len(self.view_sizes_) - 1, 1))]
        for run, unit, share in zip(runs(self.view_sizes_), self.view_units_, shares, strict=True):
            if self.normalize_:
                raw[:, run] = normalised(raw[:, run], self.normalize_, float(unit))
            if share != 1:
                raw[:, run] *= share**0.5
        return raw

    def _embed(self, rows: np.ndarray) -> np.ndarray:
        if self.principal_mean_ is not None and self.principal_axes_ is not None:
            rows = project(rows, self.principal_mean_, self.principal_axes_)
        return self._normalised(self._raw(rows))

    def _finish(self, space: Space, moments: Moments) -> None:
        """`partial_fit`'s solve. With the rows gone, a class stands at its mean row's embedding."""
        counts, width = moments.classes.counts, len(moments.within_sum)
        choice = self._request(1).by_rule(counts, width, 1, "linear")
        self._remember(choice, counts, width)
        self.mean_ = space.mean
        self.principal_mean_ = self.principal_axes_ = None
        ones = np.ones(width, space.mean.dtype)
        (directions,) = routes.by_moments(moments, ones, np.array([width]), choice.strength)
        means = space.lift(moments.classes.means - space.origin) + space.mean
        self._keep_directions([space.lift(directions)], means, counts)

    def _request(self, blocks: int) -> Request:
        weights = None
        if not is_auto(self.weights):
            if np.shape(self.weights) != (blocks,) or not np.any(self.weights):
                raise InputError(
                    f"`weights` must be 'auto', or {blocks} numbers that are not all zero."
                )
            for weight in self.weights:
                check_number("weights", weight, zero=True)
            weights = tuple(np.divide(self.weights, np.sum(self.weights)))
        numbers = (self.sharpness, self.shrinkage, self.normalize)
        kernel = None if is_auto(self.kernel) else self.kernel
        return Request(
            kernel, weights, *(None if is_auto(value) else float(value) for value in numbers)
        )

    def _weighting(self) -> Weighting:
        return "samples"

    def _is_quadratic(self) -> bool:
        linear = getattr(self, "kernel_", self.kernel) == "linear"
        return linear and not getattr(self, "normalize_", self.normalize)

    def _quadratic_components(self) -> np.ndarray | None:
        components = self._normalised(self.components_.T.copy()).T
        return components if self.principal_axes_ is None else components @ self.principal_axes_

    def _why_no_stream(self) -> str | None:
        if self.kernel == "rbf" or self.blocks is not None:
            return "a kernel and the scales of blocks need every row"
        return super()._why_no_stream()

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("kernel", self.kernel, "auto", "linear", "rbf")
        check_number("sharpness", self.sharpness, "auto")
        check_number("landmarks", self.landmarks, "auto", whole=True)
        if not isinstance(self.normalize, bool | np.bool_):
            check_number("normalize", self.normalize, "auto", zero=True)
            if not is_auto(self.normalize) and float(self.normalize) > 1:
                raise InputError(f"`normalize` must be at most 1, not {self.normalize}.")
