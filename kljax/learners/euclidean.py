"""The distance that learns nothing: the baseline for all the others."""

from dataclasses import dataclass

from kljax.learners.base import Fit, MetricLearner, Traits
from kljax.learners.samples import Samples
from kljax.learners.settings import Pca
from kljax.learners.space import principal_stages
from kljax.model.metric import Metric


@dataclass(repr=False, eq=False)
class Euclidean(MetricLearner):
    """The squared Euclidean distance. Li's table calls it IDENTITY.

    Args:
        pca: first keep this many principal components, or this share of the energy.

    Example:
        >>> import kljax
        >>> model = kljax.Euclidean().fit([[0.0], [4.0]], ["a", "b"])
        >>> model.pairwise_distances([[1.0]], [[4.0]]).tolist()
        [[9.0]]
    """

    pca: Pca = None
    _traits = Traits(singletons_suffice=True)

    def _learn(self, samples: Samples) -> Fit:
        stages, samples = principal_stages(samples, self.pca)
        return Metric(stages), samples.class_means()
