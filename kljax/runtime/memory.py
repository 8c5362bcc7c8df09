"""Refuse work that cannot fit in memory, before it starts."""

import os
from pathlib import Path

import psutil

from kljax.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def gigabytes_setting(name: str, default: float) -> float:
    """A size in bytes from an environment variable in GB."""
    text = os.environ.get(name)
    try:
        return float(text) * 1e9 if text else default
    except ValueError:
        raise InputError(f"{name} must be a number of gigabytes, not {text!r}.") from None


def memory_limit() -> float:
    """Bytes that one job may use: KLJAX_MEMORY_GB, or else 80% of what the machine has."""
    total = psutil.virtual_memory().total
    if _CONTAINER_LIMIT.exists() and (text := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        total = min(total, int(text))
    return gigabytes_setting("KLJAX_MEMORY_GB", 0.8 * total)


def require_memory(size: float, job: str, remedy: str) -> None:
    """Raise unless `size` bytes are within the limit."""
    if size > (limit := memory_limit()):
        raise InputError(
            f"{job} needs about {size / 1e9:.3g} GB, and the memory limit is {limit / 1e9:.3g} GB. "
            f"{remedy}, or raise the limit with KLJAX_MEMORY_GB."
        )
