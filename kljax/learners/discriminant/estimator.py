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
from kljax.learners.discriminant.kernel import QUANTISED_ABOVE, ROWS_AT_ONCE, Support
from kljax.learners.discriminant.tuning import (
    FEWEST_TO_NORMALISE,
    RULE_POWER,
    RULE_STRENGTH,
    Choice,
    Tuner,
    normalised,
)
from kljax.learners.moment_learner import FoldMoments, MomentLearner
from kljax.learners.moments import Moments, Weighting
from kljax.learners.samples import Samples, group_means
from kljax.learners.settings import Auto, check_choice, check_number, is_auto
from kljax.learners.space import Space, fix_signs, reduce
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
        weights = self._given_weights(table.shape[1])
        fusion = Fusion.of(samples.rows, samples.mean, table)
        self.principal_mean_ = self.principal_axes_ = None
        if self.pca is not None:
            scales = fusion.scales(weights)
            space = reduce((samples.rows - fusion.mean) * scales, self.pca)
            width = space.coordinates.shape[1]
            self.principal_mean_ = fusion.mean
            self.principal_axes_ = (space.lift(np.eye(width)) * scales).astype(scales.dtype)
            samples = samples.with_rows(space.coordinates)
            fusion = Fusion.of(samples.rows, samples.mean, np.array([[width]]))
        choice = self._choose(samples, fusion, weights if self.pca is None else np.ones(1))
        self._remember(choice, samples.counts, samples.rows.shape[1])
        self.weights_ = np.array(choice.weights) if self.pca is None else weights
        self.mean_ = fusion.mean
        scales, regions = fusion.scales(np.array(choice.weights)), fusion.table.sum(axis=1)

        count, width = samples.rows.shape
        if choice.sharpness is None and width < count and width <= LARGEST_EXACT:
            require_memory(40 * width**2, f"A covariance of {width} features", "Set `pca`")
            found = routes.by_moments(self._moments(samples), scales, regions, choice.strength)
            self._keep_linear(found, samples)
        else:
            self._fit_on_support(samples, scales, regions, choice)

    def _choose(self, samples: Samples, fusion: Fusion, weights: np.ndarray) -> Choice:
        counts, width = samples.counts, samples.rows.shape[1]
        tuner = Tuner(samples, fusion)

        def tuned(sharpness: float | None) -> Choice:
            choice = replace(self._by_rule(counts, width, sharpness), weights=tuple(weights))
            if sharpness and is_auto(self.sharpness):
                choice = tuner.sharpness(choice)
            if is_auto(self.shrinkage):
                choice = tuner.strength(choice)
            return tuner.power(choice) if is_auto(self.normalize) and choice.power else choice

        kernels = {"linear": None, "rbf": 1.0 if is_auto(self.sharpness) else float(self.sharpness)}
        if self.kernel != "auto" or self.shrinkage == 0:
            kernels = {self.kernel: kernels.get(self.kernel)}
        if is_auto(self.weights):
            first = self._by_rule(counts, width, next(iter(kernels.values())))
            weights = np.array(tuner.weights(replace(first, weights=tuple(weights))).weights)
        choices = [tuned(sharpness) for sharpness in kernels.values()]
        return tuner.best(choices, choices[0]) if len(choices) > 1 else choices[0]

    def _by_rule(self, counts: np.ndarray, width: int, sharpness: float | None) -> Choice:
        """The given settings, with each "auto" at its rule."""
        strength, power = RULE_STRENGTH, 0.0
        if not is_auto(self.shrinkage):
            strength = float(self.shrinkage) / _scarcity(counts, width, sharpness)
        if not is_auto(self.normalize):
            power = float(self.normalize)
        elif min(len(counts) - 1, np.inf if sharpness else width) >= FEWEST_TO_NORMALISE:
            power = RULE_POWER
        return Choice((1.0,), sharpness, strength, power)

    def _remember(self, choice: Choice, counts: np.ndarray, width: int) -> None:
        self.kernel_ = "linear" if choice.sharpness is None else "rbf"
        self.sharpness_, self.normalize_, self.landmarks_ = choice.sharpness, choice.power, None
        automatic = choice.strength * _scarcity(counts, width, choice.sharpness)
        self.shrinkage_ = automatic if is_auto(self.shrinkage) else float(self.shrinkage)

    def _fit_on_support(
        self, samples: Samples, scales: np.ndarray, regions: np.ndarray, choice: Choice
    ) -> None:
        """Fit from the rows' inner products."""
        count, classes = len(samples.rows), len(samples.counts)
        if choice.strength == 0:
            raise InputError(
                f"The within-class covariance has rank {count - classes} at most, too low to be "
                "inverted. Set `shrinkage` above zero, or set `pca`."
            )
        rows = samples.rows[self._landmark_rows(count)]
        require_memory(
            4 * (len(regions) + 6) * len(rows) ** 2 + 40 * classes * len(rows) + 4 * rows.size,
            f"A discriminant on {len(rows)} samples of {classes} classes",
            "Set `landmarks` to fewer samples",
        )
        quantise = choice.sharpness is not None and rows.size > QUANTISED_ABOVE
        support = Support.of(rows, self.mean_, scales, regions, quantise)
        grams = support.grams()
        norms = np.einsum("rii->ri", grams).copy()
        if not norms.any():
            raise InputError(
                "All the training samples are identical, so there is nothing to learn."
            )
        found: Sequence[tuple[np.ndarray, ...]]
        if self.landmarks_:
            found = routes.by_landmarks(samples, support, grams, choice)
        else:
            found = routes.by_gram(grams, samples.classes, choice)
        del grams

        if choice.sharpness is None:
            parts = zip(found, views(len(regions)), strict=True)
            components = [support.combine(view[0], seen) for view, (seen, _) in parts]
            self._keep_linear(components, samples)
            return
        self.support_, self.support_steps_, self.support_norms_ = (
            support.values,
            support.steps,
            norms,
        )
        self.scales_, self.regions_ = scales, regions
        self.components_, self.offsets_ = (
            np.concatenate([view[k] for view in found]) for k in (0, 1)
        )
        flips = fix_signs(self.components_)
        self.offsets_ *= flips
        self._keep_sizes([len(view[0]) for view in found])
        raw = (
            self._raw(samples.rows)
            if self.landmarks_
            else np.hstack([view[2] for view in found]) * flips
        )
        self._keep_units(group_means(raw, samples.classes), samples.counts)
        self.class_embeddings_ = super().pool(self._normalised(raw), samples.classes)

    def _landmark_rows(self, count: int) -> np.ndarray | slice:
        wanted = self.landmarks
        if is_auto(wanted):
            wanted = count if count <= LARGEST_EXACT else LANDMARKS
            if wanted < count:
                warnings.warn(
                    f"{count} samples are too many for an exact Gram matrix, so KLDiscriminant uses "
                    f"Nyström's approximation with {wanted} landmarks.",
                    stacklevel=2,
                )
        if int(wanted) >= count:
            return slice(None)
        self.landmarks_ = int(wanted)
        return np.sort(np.random.default_rng(0).choice(count, self.landmarks_, replace=False))

    def _keep_linear(self, found: list[np.ndarray], samples: Samples) -> None:
        self._keep_views(found, samples.class_means, samples.counts)
        if self.normalize_:
            means = group_means(
                samples.rows, samples.classes, lambda rows: self._normalised(self._raw(rows))
            )
            self.class_embeddings_ = means.astype(self.mean_.dtype)

    def _keep_views(
        self, found: list[np.ndarray], class_means: np.ndarray, counts: np.ndarray
    ) -> None:
        self.components_ = np.concatenate(found, dtype=self.mean_.dtype, casting="same_kind")
        fix_signs(self.components_)
        self._keep_sizes([len(view) for view in found])
        raw_means = project(class_means, self.mean_, self.components_)
        self._keep_units(raw_means, counts)
        self.class_embeddings_ = self._normalised(raw_means)

    def _keep_sizes(self, sizes: list[int]) -> None:
        if self.normalize_ == 1 and min(sizes) == 1:
            raise InputError(
                "There is only one direction, and unit length would keep nothing but its sign. "
                "Set `normalize` to False."
            )
        self.view_sizes_, self.signs_ = np.array(sizes), np.ones(sum(sizes), np.int8)

    def _keep_units(self, raw_means: np.ndarray, counts: np.ndarray) -> None:
        """Each view's typical length, so that normalising leaves the views on one scale."""
        squares = [
            counts @ squared_norms(raw_means[:, run]) / counts.sum()
            for run in runs(self.view_sizes_)
        ]
        self.view_units_ = np.sqrt(np.add(squares, self.view_sizes_))

    def _raw(self, rows: np.ndarray) -> np.ndarray:
        assert self.components_ is not None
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

    def _finish(self, space: Space, moments: Moments, folds: Sequence[FoldMoments]) -> None:
        """`partial_fit`'s solve. With the rows gone, a class stands at its mean row's embedding."""
        counts, width = moments.classes.counts, len(moments.within_sum)
        choice = self._by_rule(counts, width, None)
        self._remember(choice, counts, width)
        self.mean_, self.weights_ = space.mean, np.ones(1)
        self.principal_mean_ = self.principal_axes_ = None
        ones = np.ones(width, space.mean.dtype)
        (directions,) = routes.by_moments(moments, ones, np.array([width]), choice.strength)
        means = space.lift(moments.classes.means - space.origin) + space.mean
        self._keep_views([space.lift(directions)], means, counts)

    def _given_weights(self, blocks: int) -> np.ndarray:
        if is_auto(self.weights):
            return np.full(blocks, 1 / blocks)
        if np.shape(self.weights) != (blocks,):
            raise InputError(f"`weights` must be 'auto' or {blocks} numbers, one for each block.")
        for weight in self.weights:
            check_number("weights", weight, zero=True)
        weights = np.array(self.weights, float)
        if not weights.any():
            raise InputError("`weights` are all zero.")
        return weights / weights.sum()

    def _weighting(self) -> Weighting:
        return "samples"

    def _is_quadratic(self) -> bool:
        kernel, power = (
            getattr(self, "kernel_", self.kernel),
            getattr(self, "normalize_", self.normalize),
        )
        return kernel == "linear" and not power

    def _quadratic_components(self) -> np.ndarray | None:
        assert self.components_ is not None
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


def _scarcity(counts: np.ndarray, width: int, sharpness: float | None) -> float:
    """Dimensions for each degree of freedom: what turns a ridge's strength into a shrinkage."""
    count = int(counts.sum())
    return (count - 1 if sharpness else min(width, count - 1)) / (count - len(counts))
