"""Checks of a learner's settings, with messages that say what is allowed."""

import math
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from kljax.errors import InputError

Auto = Literal["auto"]


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_number(
    name: str, value: Any, *others: Any, zero: bool = False, whole: bool = False
) -> None:
    """Raise unless `value` is a positive number, or one of `others`."""
    if isinstance(value, Integral if whole else Real) and not isinstance(value, bool):
        if math.isfinite(value) and (float(value) > 0 or (zero and value == 0)):
            return
    elif (value is None or isinstance(value, str)) and value in others:
        return
    kind = f"a {'non-negative' if zero else 'positive'} {'whole ' if whole else ''}number"
    raise InputError(f"`{name}` must be {' or '.join([kind, *map(repr, others)])}, not {value!r}.")


def check_choice(name: str, value: Any, *choices: str | bool) -> None:
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_pca(pca: Any) -> None:
    check_number("pca", pca, None)
    if pca is not None and not isinstance(pca, Integral) and pca > 1:
        raise InputError(
            f"`pca` must be a whole count, or a share of the energy up to 1.0, not {pca}."
        )
