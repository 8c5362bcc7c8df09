import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from kljax import core
from kljax.core import Status


@pytest.mark.parametrize(
    "optimizer", ["lbfgs", "adam", optax.lbfgs(memory_size=5)], ids=["lbfgs", "adam", "own"]
)
def test_optimizers_reach_the_closed_form(problem, optimizer):
    start, *arguments = problem
    run = core.minimize(
        core.precision_objective, start, optimizer, args=tuple(arguments), max_iterations=50_000
    )
    assert run.status == Status.CONVERGED
    assert_allclose(run.value, core.closed_form(*arguments), atol=1e-4)
    assert_allclose(run.history[run.iterations], core.precision_objective(run.value, *arguments))
    assert np.isnan(run.history[run.iterations + 1 :]).all()


def test_the_papers_loop_stops_by_its_rule_at_its_own_fixed_point(problem):
    _, between, m0, lam, gamma = problem
    m, steps = m0, 1
    while np.linalg.norm((new := core.paper_update(m, between, m0, lam, gamma, 0.1)) - m) > 1e-11:
        m, steps = new, steps + 1
    run = core.paper_solve(between, m0, lam, gamma, 0.1, 1e-11)
    assert (run.status, run.iterations) == (Status.CONVERGED, steps)
    assert_allclose(
        run.value, core.closed_form(between + np.diag(np.diag(between)), m0, lam, gamma), atol=1e-9
    )


def test_failures_are_statuses_and_leave_the_last_good_matrix(problem):
    assert (
        core.paper_solve(*problem[1:], 0.1, 0.0, max_iterations=3).status == Status.MAX_ITERATIONS
    )
    run = core.paper_solve(*problem[1:], 50.0, 1e-9)
    assert run.status == Status.DIVERGED
    assert np.linalg.eigvalsh(run.value).min() > 0
    assert (
        core.minimize(core.precision_objective, -problem[0], args=problem[1:]).status
        == Status.DIVERGED
    )


@pytest.mark.parametrize("optimizer", ["lbfgs", "adam", "sgd"])
def test_eq_17_collapses_unless_it_is_held_near_a_local_minimum(problem, optimizer):
    _, between, sigma0, lam, gamma = problem

    def solve(*args):
        return core.minimize(core.covariance_objective, sigma0, optimizer, args=args, step=1e-3)

    assert solve(between, sigma0, lam, gamma).status == Status.COLLAPSED
    held = solve(between / 1e4, sigma0, 0.001, 20.0)
    assert held.status in (Status.CONVERGED, Status.MAX_ITERATIONS)
    assert_allclose(held.value, sigma0, atol=0.02)
