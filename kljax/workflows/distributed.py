"""Fit and search when each host of a `jax.distributed` job holds a shard of the rows.

Every host makes the same call with its own shard, and every host gets the whole answer.
"""

from functools import reduce
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from kljax.errors import InputError
from kljax.learners.moment_learner import MomentLearner
from kljax.learners.moments import Moments
from kljax.learners.samples import check_learnable
from kljax.retrieval.search import in_order, search
from kljax.runtime.hosts import Arrays, from_every_host

Learner = TypeVar("Learner", bound=MomentLearner)


def fit_across_hosts(
    learner: Learner, X: ArrayLike, y: ArrayLike, cameras: ArrayLike | None = None
) -> Learner:
    """`partial_fit` on every host's rows at once. Only their moments are exchanged."""
    if not hasattr(learner, "partial_fit"):
        raise InputError(f"{learner!r} has no `partial_fit`, so it cannot be fitted from shards.")
    shards = from_every_host(lambda: learner._part_moments(X, y, cameras).as_arrays())
    moments = reduce(Moments.merged, map(Moments.from_arrays, shards))
    check_learnable(moments.classes.counts)
    moments.within()  # Raises where no pair crosses cameras, since no more rows will come.
    learner._absorb(moments)
    return learner


def search_across_hosts(
    queries: ArrayLike, gallery: ArrayLike, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """`search` in a sharded gallery. Indices count through the hosts' shards in order."""

    def search_here() -> Arrays:
        distances, indices = search(queries, gallery, k)
        return {"distances": distances, "indices": indices, "size": np.array(np.shape(gallery)[0])}

    shards = from_every_host(search_here)
    starts = np.cumsum([0, *(shard["size"] for shard in shards[:-1])])
    indices = np.hstack(
        [shard["indices"] + start for shard, start in zip(shards, starts, strict=True)]
    )
    return in_order(np.hstack([shard["distances"] for shard in shards]), indices, k)
