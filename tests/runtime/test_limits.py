import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from kljax import InputError
from kljax.runtime.memory import memory_left, require_memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="These limits are Linux's.")

# The kernel's files about a process whose limits are on the group above its own.
GROUPS = {
    "v1": {
        "cgroup": "1:memory,cpu:/outer/own",
        "mountinfo": "1 0 0:1 / {root} rw - cgroup cgroup rw,memory,cpu",
        "outer/memory.limit_in_bytes": "{limit}",
        "outer/memory.usage_in_bytes": "0",
        "outer/memory.stat": "total_inactive_file 0",
        "outer/cpu.cfs_quota_us": "50000",
        "outer/cpu.cfs_period_us": "100000",
        "outer/own/memory.limit_in_bytes": "9223372036854771712",
        "outer/own/memory.usage_in_bytes": "0",
        "outer/own/memory.stat": "total_inactive_file 0",
    },
    "v2": {
        "cgroup": "0::/outer/own",
        "mountinfo": "1 0 0:1 / {root} rw - cgroup2 cgroup2 rw",
        "cgroup.controllers": "cpu memory",
        "outer/memory.max": "{limit}",
        "outer/memory.current": "0",
        "outer/memory.stat": "inactive_file 0",
        "outer/cpu.max": "50000 100000",
        "outer/own/memory.max": "max",
    },
}


def python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


@pytest.fixture(params=GROUPS)
def in_a_group(request, tmp_path):
    """Lines that put a script in a made-up group with 1 GB and half a core."""
    for name, text in GROUPS[request.param].items():
        (path := Path(tmp_path, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.format(root=tmp_path, limit=10**9) + "\n")
    return f"""
from pathlib import Path
from proclimits import _cgroup
_cgroup._PROC_SELF_CGROUP = Path({str(tmp_path)!r}, "cgroup")
_cgroup._PROC_SELF_MOUNTINFO = Path({str(tmp_path)!r}, "mountinfo")
"""


def test_an_outer_group_limits_memory_and_threads(in_a_group):
    left, threads = python(f"""{in_a_group}
from kljax.runtime import blocks, memory
print(memory.memory_left(), blocks.THREADS)
""")
    assert 0.7e9 < float(left) < 0.8e9
    assert threads == "1"


@pytest.mark.parametrize(("kind", "counted"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_ulimit_limits_memory(kind, counted):
    process, kind = psutil.Process(), getattr(psutil, kind)
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), counted) + 10**9, before[1]))
    try:
        assert memory_left() == pytest.approx(0.8e9, rel=0.1)
    finally:
        process.rlimit(kind, before)


def test_what_is_already_held_counts(monkeypatch):
    monkeypatch.setenv("KLJAX_MEMORY_GB", "1000")
    job = memory_left() - 100e6
    require_memory(job, "It", "Do less")
    _rows = np.ones(200_000_000, np.uint8)
    with pytest.raises(InputError, match="Do less"):
        require_memory(job, "It", "Do less")


def test_a_command_keeps_blas_and_xla_to_the_quota(in_a_group, people, tmp_path):
    *_, blas, xla = python(f"""{in_a_group}
import sys, kljax.cli, threadpoolctl
sys.argv[1:] = ["extract", {str(people)!r}, "--features", "elf", "-o", {str(tmp_path / "f.npz")!r}]
try:
    kljax.cli.main()
finally:
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    print(max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
    print(sum("XLAEigen" in name for name in names))
""")
    assert (blas, xla) == ("1", "1")
