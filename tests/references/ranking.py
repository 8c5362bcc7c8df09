"""Scores and re-ranking by loops over dense arrays."""

import numpy as np
from scipy.spatial.distance import cdist


def match_ranks(distances, query_ids, gallery_ids, query_cameras=None, gallery_cameras=None):
    for row, query in enumerate(query_ids):
        ranked = sorted(
            (distance, gallery_ids[column] == query)
            for column, distance in enumerate(distances[row])
            if query_cameras is None
            or (gallery_ids[column], gallery_cameras[column]) != (query, query_cameras[row])
        )
        if ranks := [place for place, (_, hit) in enumerate(ranked, 1) if hit]:
            yield ranks


def rerank(queries, gallery, k1=20, k2=6, lam=0.3):
    items = np.vstack([queries, gallery])
    d = cdist(items, items, "sqeuclidean")
    d /= d.max(axis=1, keepdims=True)
    order = np.argsort(d, axis=1, kind="stable")

    def reciprocal(i, m):
        return {j for j in order[i, :m] if i in order[j, :m]}

    v = np.zeros_like(d)
    for i in range(len(items)):
        core = reciprocal(i, k1 + 1)
        halves = [reciprocal(j, round(k1 / 2) + 1) for j in core]
        members = list(core.union(*(h for h in halves if len(h & core) > 2 / 3 * len(h))))
        v[i, members] = np.exp(-d[i, members]) / np.exp(-d[i, members]).sum()
    v = v[order[:, :k2]].mean(axis=1)
    count = len(queries)
    shared = np.array([np.minimum(row, v[count:]).sum(axis=1) for row in v[:count]])
    return (1 - lam) * (1 - shared / (2 - shared)) + lam * d[:count, count:]
