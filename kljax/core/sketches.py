"""Shorten rows at almost no cost, and nearly keep their inner products."""

import numpy as np

from kljax.runtime.namespaces import Array, namespace


def random_signs(taken: np.ndarray, length: int, dtype: np.dtype) -> np.ndarray:
    """For `folded`: a seeded sign for each column that is `taken`, in rows of nearly `length`."""
    length -= 1 - length % 2  # An odd length does not fall in step with a descriptor's layout.
    signs = np.random.default_rng(0).choice([-1, 1], len(taken)) * taken
    return np.pad(signs, (0, -len(signs) % length)).reshape(-1, length).astype(dtype)


def folded(rows: Array, signs: Array) -> Array:
    """Cut each row into pieces, multiply each by its row of `signs`, and add them up.

    This is a count sketch. It errs on a squared distance by a share of about √(2 / its length).
    """
    xp, length = namespace(rows, signs), signs.shape[1]
    whole, rest = divmod(rows.shape[1], length)
    pieces = rows[:, : whole * length].reshape(len(rows), whole, length)
    total = xp.einsum("npl,pl->nl", pieces, signs[:whole])
    if rest:
        total += xp.pad(rows[:, -rest:] * signs[-1:, :rest], ((0, 0), (0, length - rest)))
    return total


def unfolded(sketches: np.ndarray, signs: np.ndarray, width: int) -> np.ndarray:
    """The transpose of `folded`: weights on the columns that act as these do on a sketch."""
    return (sketches[:, None] * signs).reshape(len(sketches), -1)[:, :width]
