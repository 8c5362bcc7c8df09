"""Time a call, cold and warm."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Timing(NamedTuple):
    cold: float
    warm: float  # The best of the repeats.
    result: Any


def timed(work: Callable[[], Any], repeats: int = 3) -> Timing:
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return Timing(seconds[0], min(seconds[1:] or seconds), result)
