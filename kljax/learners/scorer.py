"""A scikit-learn scorer for identities that the model has not seen."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from kljax.retrieval.scoring import Relevance, distance_blocks, score_blocks


class RetrievalScorer:
    """The mAP of each test row as a query against all the other test rows.

    Use it with `GroupKFold`, so that no test identity was in training. It applies the camera rule
    when scikit-learn's metadata routing is enabled, which is how cameras reach a scorer.
    """

    def __call__(
        self, estimator: Any, X: ArrayLike, y: ArrayLike, cameras: ArrayLike | None = None
    ) -> float:
        while isinstance(estimator, Pipeline):
            X = estimator[:-1].transform(X) if len(estimator) > 1 else X
            estimator = estimator[-1]
        embedded = estimator.embed(X)
        # With a camera of its own, each row is left out of its own ranking.
        views = np.arange(len(embedded)) if cameras is None else cameras
        blocks = distance_blocks(estimator.distances_to(embedded), embedded, len(embedded))
        return score_blocks(blocks, Relevance(y, y, views, views)).mean_ap

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="retrieval_scorer")
        request.score.add_request(param="cameras", alias=True)
        return request

    def __repr__(self) -> str:
        return "retrieval_scorer"


retrieval_scorer = RetrievalScorer()
