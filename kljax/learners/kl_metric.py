"""Chen et al.'s metric: classes as Gaussians, far apart in KL divergence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kljax import core
from kljax.core.linalg import whitener
from kljax.core.spectral import positive_root
from kljax.errors import InputError
from kljax.learners.moment_learner import FoldMoments, Metric, MomentLearner
from kljax.learners.moments import Moments, Weighting
from kljax.learners.outliers import out_of_control
from kljax.learners.samples import Samples
from kljax.learners.settings import Auto, check_choice, check_number, is_auto
from kljax.learners.space import MATRICES_HELD, MATRICES_HELD_BY_DESCENT, Space, reduce
from kljax.learners.validation import choose
from kljax.runtime.products import in_float64

SOLVERS = ("closed_form", "paper", "sgd", "adam", "lbfgs")
# The trace of eq. 20's pull B/(2γ) as a multiple of M₀'s, for gamma="auto".
PULLS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
RULE_PULL = 0.1


class KLMetric(MomentLearner):
    """The M that minimises Chen's eq. 20: −½ tr(MB) − λ ln |M| + (γ/2) ‖M − M₀‖².

    Settings, beside those of `MomentLearner`:
        lam: λ, the weight of the within-class term.
        gamma: γ, the weight that holds M near M₀ = (Σ₀ + εI)⁻¹. "auto" validates it.
        whiten: solve where Σ₀ + εI is the identity, with B scaled to the same trace. That makes
            λ and γ independent of the data's scale. The paper does not do it.
        solver: "closed_form"; "paper", which is eq. 23 as printed; "sgd", "adam", "lbfgs"; or any
            optax optimizer.
        step: s of eq. 24, or the learning rate. "auto" takes a stable one.
        tol: the paper's δ, or for optax the gradient's size as a share of its first.
        max_iter: the most steps that an iterative solver takes.
        outliers: first drop the samples more than this many standard deviations out on a control
            chart (§4.1); 3 is usual.

    Fitted attributes:
        gamma_: the γ that was used.
        n_iter_, status_, history_: the solver's steps, why it stopped, and eq. 20 after each.
        outliers_: the indices of the rows that were dropped.

    >>> X, y = [[0.0, 0], [1, 4], [3, 1], [4, 5]], ["a", "a", "b", "b"]
    >>> KLMetric().fit(X, y).predict([[1.0, 6], [3.0, -1]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        lam: float = 0.01,
        gamma: float | Auto = "auto",
        shrinkage: float | Auto = "auto",
        eps: float | None = None,
        whiten: bool = True,
        solver: Any = "closed_form",
        step: float | Auto = "auto",
        tol: float | Auto = "auto",
        max_iter: int = 10_000,
        outliers: float | None = None,
        pca: float | None = None,
    ) -> None:
        self.lam = lam
        self.gamma = gamma
        self.shrinkage = shrinkage
        self.eps = eps
        self.whiten = whiten
        self.solver = solver
        self.step = step
        self.tol = tol
        self.max_iter = max_iter
        self.outliers = outliers
        self.pca = pca

    def _fit(self, samples: Samples) -> None:
        space = self._space(samples.rows)
        reduced = samples.with_rows(space.coordinates)
        if self.outliers is not None:
            moments = self._moments(reduced)
            self._set_ridge_for(space, moments, [], moments)
            dropped = out_of_control(reduced, self._ridged(moments.within()), self.outliers)
            self.outliers_ = np.flatnonzero(dropped)
            # The span too must forget them, or their directions would get the ridge's full weight.
            samples = samples.subset(np.flatnonzero(~dropped))
            space = self._space(samples.rows)
            reduced = samples.with_rows(space.coordinates)
        self._fit_in(space, reduced)

    def _space(self, rows: np.ndarray) -> Space:
        # Eq. 23 depends on the axes, through diag(B), so wide data takes its principal ones.
        principal = self.solver == "paper" and self.pca is None and rows.shape[1] >= len(rows)
        return reduce(rows, 1.0 if principal else self.pca, self._matrices_held)

    @property
    def _matrices_held(self) -> int:
        return MATRICES_HELD if self.solver == "closed_form" else MATRICES_HELD_BY_DESCENT

    def _solve(self, moments: Moments, folds: Sequence[FoldMoments]) -> Metric:
        basis, between, m0 = self._problem(moments)
        if is_auto(self.gamma):
            pull = self._validated_pull(folds if self.whiten else [])
            self.gamma_ = float(np.trace(between) / (2 * pull * np.trace(m0))) or 1.0
        else:
            self.gamma_ = float(self.gamma)
        factor = np.linalg.cholesky(self._minimise(between, m0)).T
        return (factor if basis is None else factor @ basis), None

    def _problem(self, moments: Moments) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
        """The coordinates that eq. 20 is solved in, if they change; then B and M₀ in them."""
        basis = in_float64(whitener, self._ridged(moments.within()))
        if not np.isfinite(basis).all():
            raise InputError(
                "Σ₀ + εI cannot be inverted. Raise `shrinkage` or `eps`, or set `pca`."
            )
        means = moments.classes.means
        if not self.whiten:
            return None, in_float64(core.between_scatter, means), basis.T @ basis
        between = in_float64(core.between_scatter, means @ basis.T)
        return basis, between * len(basis) / (np.trace(between) or 1), np.eye(len(basis))

    def _validated_pull(self, folds: Sequence[FoldMoments]) -> float:
        precisions = []
        for fold, moments, held_out in folds:
            basis, between, _ = self._problem(moments)
            # With M₀ = I, the closed form has B's eigenvectors at every γ.
            values, axes = np.linalg.eigh(between)
            rotated = held_out @ (axes.T @ basis).T
            weights = (positive_root(1 + pull * values, 2 * pull * self.lam) for pull in PULLS)
            precisions.append(np.array([fold.precisions(rotated * np.sqrt(w)) for w in weights]))
        return choose(PULLS, precisions, PULLS.index(RULE_PULL))

    def _minimise(self, between: np.ndarray, m0: np.ndarray) -> np.ndarray:
        problem = (between, m0, float(self.lam), self.gamma_)
        if self.solver == "closed_form":
            self.n_iter_, self.status_ = 1, "converged"
            return in_float64(core.closed_form, *problem)
        step = self._stable_step(between, m0) if is_auto(self.step) else float(self.step)
        if self.solver == "paper":
            delta = 1e-10 * np.linalg.norm(m0) if is_auto(self.tol) else self.tol
            run = in_float64(core.paper_solve, *problem, step, float(delta), int(self.max_iter))
        else:
            run = in_float64(
                core.minimize,
                core.precision_objective,
                m0,
                self.solver,
                args=problem,
                step=step,
                tolerance=None if is_auto(self.tol) else float(self.tol),
                max_iterations=int(self.max_iter),
            )
        self._record(run, remedy="Lower `step`; for eq. 23, Theorem 3 asks that step × gamma ≤ 1")
        return run.value

    def _stable_step(self, between: np.ndarray, m0: np.ndarray) -> float:
        """Half the reciprocal of a bound on the curvature between M₀ and the minimiser."""
        if self.solver not in ("paper", "sgd"):
            return 1e-2
        if self.solver == "paper":
            return 0.5 / (self.gamma_ + self.lam / np.linalg.eigvalsh(m0)[0] ** 2)
        top = np.linalg.eigvalsh(m0 + between / (2 * self.gamma_))[-1]
        return 0.125 / (self.gamma_ * positive_root(top, self.lam / self.gamma_) ** 2 + self.lam)

    def _weighting(self) -> Weighting:
        return "classes"

    def _has_auto_settings(self) -> bool:
        return super()._has_auto_settings() or (is_auto(self.gamma) and self.whiten)

    def _why_no_stream(self) -> str | None:
        return "the control chart needs every row" if self.outliers else super()._why_no_stream()

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("lam", self.lam, zero=True)
        for name in ("gamma", "step", "tol"):
            check_number(name, getattr(self, name), "auto", zero=name == "tol")
        check_number("max_iter", self.max_iter, whole=True)
        check_number("outliers", self.outliers, None)
        check_choice("whiten", self.whiten, True, False)
        if not (hasattr(self.solver, "init") and hasattr(self.solver, "update")):
            check_choice("solver", self.solver, *SOLVERS)
