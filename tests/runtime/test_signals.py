"""Signals, and several processes at once."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kljax
from kljax.runtime import lapack
from kljax.runtime.interrupts import interruptible
from tests.support import definite, identities

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def python(script, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", script, *map(str, arguments)], **options)


@pytest.fixture
def ctrl_c():
    """A function that interrupts this process, even in a background job."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: os.kill(os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, before)


def test_an_interrupt_arrives_while_a_call_is_still_blocked(ctrl_c):
    gate, reached = threading.Event(), []

    @interruptible
    def work():
        reached.append(threading.current_thread())
        ctrl_c()
        gate.wait()
        reached.append("the end")

    with pytest.raises(KeyboardInterrupt):
        work()
    gate.set()
    reached[0].join()
    assert len(reached) == 1


def test_an_interrupt_ends_a_solvers_loop(ctrl_c):
    X, y, _ = identities(5, 40, 80)
    model = kljax.KLMetric(solver="paper", step=1e-9, tol=0, max_iter=10**7)
    before = set(threading.enumerate())
    threading.Timer(2, ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)  # The whole loop would take an hour.
        assert not thread.is_alive()
    assert not hasattr(model, "classes_")


def test_the_lapack_routines_agree_with_scipy():
    rng = np.random.default_rng(0)
    a, right = definite(rng, 9), rng.normal(size=(9, 3))
    factor, order, rank = lapack.pivoted_cholesky(right @ right.T, 1e-9)
    assert_allclose(
        np.tril(factor)[:, :rank] @ np.tril(factor)[:, :3].T, right[order] @ right[order].T
    )
    for transposed, triangle in ((False, np.tril(a)), (True, np.tril(a).T)):
        assert_allclose(triangle @ lapack.solve_lower(a, right, transposed), right)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_a_save_leaves_no_scratch_file(number, tmp_path):
    script = f"""
import signal, sys
from kljax.runtime.files import replacing
signal.signal({number}, signal.SIG_DFL)
with replacing(sys.argv[1]) as scratch:
    scratch.write_text("half")
    signal.raise_signal({number})
"""
    assert python(script, tmp_path / "model").wait() == -number
    assert not list(tmp_path.iterdir())


def test_enrolments_into_one_file_take_turns(tmp_path, monkeypatch):
    X, y, _ = identities()
    data = kljax.Dataset("rows", y.astype(str), y, features=X)
    kljax.fit(data[y < 8], model := tmp_path / "model", "euclidean")
    save = kljax.save
    monkeypatch.setattr("kljax.workflows.matching.save", lambda *a: time.sleep(0.1) or save(*a))
    writers = [
        threading.Thread(target=kljax.enrol, args=(model, data[y == n], model))
        for n in range(8, 12)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert kljax.load(model).learner.classes_.tolist() == list(range(12))
