"""The sandwich's middle, corrected for what the fit took out of the residuals."""

from sklearn_plm._solver.meat import meat
from sklearn_plm._solver.problem import Problem
from sklearn_plm._typing import Array


def corrected_meat(
    problem: Problem, raw: Array, influence: Array, edf: float, whitening: Array | None = None
) -> Array:
    """Apply the leverage correction HC3 to independent rows, and Stata's CR1 to clusters."""
    sample = problem.sample
    if not (groups := sample.n_groups):
        return meat(problem, raw, influence, whitening)
    cases = max(sample.n, sample.n_rows)
    factor = groups / (groups - 1) * (cases - 1) / max(cases - edf, 1)
    return factor * meat(problem, raw, None, whitening)
