"""A scikit-learn scorer for identities that the model has not seen."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from kljax.labels import as_labels, encode
from kljax.retrieval.scoring import Relevance, distance_blocks, score_blocks
from kljax.runtime.arrays import as_numbers
from kljax.sightings import sightings


class RetrievalScorer:
    """The mAP of each test row as a query against the other test rows, less its own copies.

    Use it with `GroupKFold`, so that no test identity was in training. It applies the camera rule
    when scikit-learn's metadata routing is enabled, which is how cameras reach a scorer.

    Args:
        estimator: a fitted learner, or a pipeline that ends in one.
        X: the test rows.
        y: their classes.
        cameras: their cameras.

    Example:
        >>> import kljax
        >>> model = kljax.Euclidean().fit([[0.0], [4.0]], [0, 1])
        >>> kljax.retrieval_scorer(model, [[0.0], [2.0], [7.0], [9.0]], list("ccdd"))
        1.0
    """

    def __call__(
        self, estimator: Any, X: ArrayLike, y: ArrayLike, cameras: ArrayLike | None = None
    ) -> float:
        while isinstance(estimator, Pipeline):
            X = estimator[:-1].transform(X) if len(estimator) > 1 else X
            estimator = estimator[-1]
        embedded = estimator.embed(X)
        rows = as_numbers(X)
        seen = sightings(rows, encode(as_labels(y, "y", len(rows))))
        blocks = distance_blocks(estimator.distances_to(embedded), embedded, len(embedded))
        return score_blocks(blocks, Relevance(y, y, cameras, cameras, (seen, seen))).mean_ap

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="retrieval_scorer")
        request.score.add_request(param="cameras", alias=True)
        return request

    def __repr__(self) -> str:
        return "retrieval_scorer"


retrieval_scorer = RetrievalScorer()
