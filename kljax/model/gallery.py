"""Things to match against: class means, enrolled classes, or the items of a search."""

from typing import NamedTuple

import numpy as np

from kljax.errors import InputError
from kljax.labels import joined
from kljax.model.metric import Metric
from kljax.runtime.namespaces import Array, read_only


class Gallery(NamedTuple):
    """Labelled embeddings, as a pytree. A fitted learner's classes are its `gallery_`.

    Attributes:
        ids: a label for each entry. JAX holds only numbers, so with labels that are text, pass
            `embeddings` alone through `jit`.
        counts: how many samples each entry stands for, or 0 if an old model file did not say.
        embeddings: a row for each entry, from `Metric.embed`.

    Example:
        >>> import kljax
        >>> gallery = kljax.Euclidean().fit([[0.0], [2.0], [7.0]], ["a", "a", "b"]).gallery_
        >>> gallery.ids.tolist(), gallery.counts.tolist(), gallery.embeddings.tolist()
        (['a', 'b'], [2.0, 1.0], [[1.0], [7.0]])
    """

    ids: Array
    counts: Array
    embeddings: Array

    def merged(self, other: "Gallery") -> "Gallery":
        """The entries of both galleries, sorted by id. An id that is in both has two entries.

        Args:
            other: a gallery that was embedded by the same metric.

        Example:
            >>> import kljax, numpy as np
            >>> one, two = (kljax.Gallery(np.array([n]), np.ones(1), np.eye(1)) for n in "ba")
            >>> one.merged(two).ids.tolist()
            ['a', 'b']
        """
        order = np.argsort(ids := joined(self.ids, other.ids), kind="stable")
        rest = (np.concatenate(pair)[order] for pair in zip(self[1:], other[1:], strict=True))
        return Gallery(ids[order], *read_only(tuple(rest)))


def known_classes(gallery: Gallery | None) -> Gallery:
    if gallery is None:
        raise InputError("This model knows no classes. Give it some with `kljax.enrol`.")
    return gallery


def nearest_ids(metric: Metric, gallery: Gallery | None, rows: Array) -> np.ndarray:
    queries, classes = metric.embed(rows), known_classes(gallery)
    return classes.ids[metric.nearest(queries, classes.embeddings)[1][:, 0]]
