"""Exchange arrays between the processes of a `jax.distributed` job."""

import io
from collections.abc import Callable

import numpy as np
from jax.experimental.multihost_utils import process_allgather

from kljax.errors import InputError
from kljax.runtime.blocks import padded

Arrays = dict[str, np.ndarray]


def from_every_host(work: Callable[[], Arrays]) -> list[Arrays]:
    """Do `work` here, and give every host's result in host order. Shapes may differ between hosts.

    If one host's input is bad, all hosts raise, so that none is left waiting.
    """
    try:
        arrays: dict = work()
    except InputError as error:
        arrays = {"error": np.array(str(error))}
    np.savez(packed := io.BytesIO(), allow_pickle=False, **arrays)
    payload = np.frombuffer(packed.getbuffer(), np.uint8)
    # JAX's default integers have 32 bits, so the size travels as bytes too.
    sizes = process_allgather(np.array([len(payload)], np.int64).view(np.uint8)).view(np.int64)[
        :, 0
    ]
    gathered = process_allgather(padded(payload, sizes.max()))
    results = [
        dict(np.load(io.BytesIO(row[:size]))) for row, size in zip(gathered, sizes, strict=True)
    ]
    for host, result in enumerate(results):
        if "error" in result:
            raise InputError(f"Host {host}: {result['error']}")
    return results
