"""Real processes, each with two CPU devices, against one process with one."""

import os
import socket
import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import kljax
from tests.support import identities

HOST = """
import sys, jax, numpy as np
address, host, output = sys.argv[1], int(sys.argv[2]), sys.argv[3]
jax.distributed.initialize(address, 2, host, coordinator_bind_address=address)
import kljax
from tests.runtime.test_sharding import X, cameras, models, y
assert jax.local_device_count() == 2 and jax.device_count() == 4
mine = (np.arange(len(y)) >= 20) == host
fitted = [kljax.fit_across_hosts(m, X[mine], y[mine], cameras[mine]) for m in models()]
try:
    kljax.search_across_hosts(X, X * (np.nan if host else 1), 1)
except kljax.InputError as error:
    np.savez(output, *kljax.search_across_hosts(X[:7] + 0.1, X[mine], 25), str(error),
             *(model.pairwise_distances(X) for model in fitted))
"""
X, numbers, cameras = identities()
y = np.strings.add("id", numbers.astype(str))


def models():
    return [
        kljax.KLMetric(gamma=1, shrinkage=0.1),
        kljax.XQDA(shrinkage=0.1),
        kljax.KLDiscriminant(0.1, "linear", normalize=True, pca=4),
    ]


def test_two_hosts_give_the_one_process_answer(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    hosts = [
        subprocess.Popen(
            [sys.executable, "-c", HOST, address, str(n), tmp_path / f"{n}.npz"], env=environment
        )
        for n in range(2)
    ]
    try:
        assert [host.wait(180) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    expected = kljax.search(X[:7] + 0.1, X, 25)
    for n in range(2):
        with np.load(tmp_path / f"{n}.npz") as saved:
            distances, indices, error, *matrices = saved.values()
        assert_allclose(distances, expected[0])
        assert_array_equal(indices, expected[1])
        assert str(error).startswith("Host 1: The vectors hold NaN")
        for matrix, model in zip(matrices, models(), strict=True):
            assert_allclose(matrix, model.fit(X, y, cameras).pairwise_distances(X), atol=1e-8)
