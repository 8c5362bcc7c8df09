"""The distance that learns nothing: the baseline for all the others."""

from typing import ClassVar

from kljax.learners.base import MetricLearner
from kljax.learners.samples import Samples


class Euclidean(MetricLearner):
    """The squared Euclidean distance, after PCA if `pca` is given. Li's table calls it IDENTITY.

    >>> Euclidean().fit([[0.0], [4.0]], ["a", "b"]).pairwise_distances([[1.0]], [[4.0]]).item()
    9.0
    """

    _learns_from_singletons: ClassVar[bool] = True

    def __init__(self, pca: float | None = None) -> None:
        self.pca = pca

    def _fit(self, samples: Samples) -> None:
        self._keep_principal(samples)
