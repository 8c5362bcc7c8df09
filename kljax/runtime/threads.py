"""How many threads the process can keep busy. It loads no numerical library."""

import math
import os

import proclimits


def usable_cores() -> int:
    """The cores that the process may run on, or fewer under a CPU quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(cores, math.ceil(proclimits.get_cpu_limit() or cores))


def limit_native_threads() -> None:
    """Keep BLAS and XLA to a CPU quota, which neither sees. Call it before they load."""
    if proclimits.get_cpu_limit():
        # OpenBLAS and MKL read the first, unless their own is set. XLA reads the second.
        for name in ("OMP_NUM_THREADS", "PJRT_NPROC"):
            os.environ.setdefault(name, str(usable_cores()))
