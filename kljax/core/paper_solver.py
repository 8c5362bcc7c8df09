"""Chen's algorithm as printed: eq. 23 with a fixed step."""

import jax.numpy as jnp
from jaxtyping import Array

from kljax.core.chen import closed_form, paper_update, precision_objective
from kljax.core.linalg import Matrix, Number, Scalar, diagonal_part, symmetric
from kljax.core.loop import Progress, Solution, Solver, Status, converged_if, run_solver

NEAR_ENOUGH = 0.01  # The share of the way from M₀ to the fixed point that may be left.


def paper_solve(
    between: Matrix,
    m0: Matrix,
    lam: Number,
    gamma: Number,
    s: Number | Matrix,
    delta: Number,
    max_iterations: int = 10_000,
) -> Solution:
    """Run Chen's algorithm as printed (§4.5): repeat eq. 23 from M₀ until a step is short.

    Args:
        between: The scatter between classes, B.
        m0: The positive definite matrix M₀, which is both the start and the prior.
        lam: Chen's λ, as for `paper_update`.
        gamma: Chen's γ, as for `paper_update`.
        s: The step size: one number, or a matrix with one for each entry.
        delta: The run stops at a step no longer than this, in Frobenius norm.
        max_iterations: The most steps to take.

    Returns:
        A `Solution` whose `value` is M. Short steps can meet `delta` far from the fixed point, and
        the status is then `STALLED`. A converged `value` has the fixed point's derivatives.

    Example:
        >>> import jax.numpy as jnp
        >>> from kljax.core import Status, paper_solve
        >>> between, m0 = jnp.zeros((1, 1)), jnp.ones((1, 1))
        >>> solution = paper_solve(between, m0, lam=2.0, gamma=1.0, s=0.5, delta=1e-6)
        >>> Status(solution.status).name, round(float(solution.value[0, 0]), 3)
        ('CONVERGED', 2.0)
    """
    return run_solver(_FixedSteps(between, m0, lam, gamma, s, delta), max_iterations)


class _FixedSteps(Solver):
    between: Matrix
    m0: Matrix
    lam: Number
    gamma: Number
    s: Number | Matrix
    delta: Number

    @property
    def problem(self) -> tuple[Matrix, Matrix, Number, Number]:
        return symmetric(self.between), symmetric(self.m0), self.lam, self.gamma

    def start(self) -> Progress:
        m = symmetric(self.m0)
        return m, precision_objective(m, *self.problem), jnp.array(Status.RUNNING)

    def step(self, state: Matrix) -> Progress:
        m = paper_update(state, *self.problem, self.s)
        short = jnp.linalg.norm(m - state) <= self.delta
        return m, precision_objective(m, *self.problem), converged_if(short)

    def review(self, run: Solution) -> Solution:
        goal = self._fixed_point()
        left, whole, size = (jnp.linalg.norm(goal - m) for m in (run.value, self.m0, 0))
        far = left > NEAR_ENOUGH * whole + jnp.finfo(goal.dtype).eps ** 0.5 * size
        early = (run.status == Status.CONVERGED) & far & jnp.isfinite(left)
        return run._replace(status=jnp.where(early, jnp.int32(Status.STALLED), run.status))

    def optimum(self, state: Matrix) -> tuple[Matrix, Scalar, Array]:
        goal = self._fixed_point()
        return goal, precision_objective(goal, *self.problem), jnp.all(self.s != 0)

    def _fixed_point(self) -> Matrix:
        """Eq. 23 descends eq. 20 with B + diag(B) for B."""
        return closed_form(self.between + diagonal_part(self.between), *self.problem[1:])
