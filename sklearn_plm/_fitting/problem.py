"""Everything that defines one semiparametric fit."""

from collections.abc import Callable
from dataclasses import dataclass

from sklearn_plm._fitting.layout import Layout
from sklearn_plm._fitting.sample import Sample
from sklearn_plm._numerics.families import Family
from sklearn_plm._smoothers.protocol import Backend


@dataclass(frozen=True)
class Problem:
    """The rows, the model and the solver's settings.

    Attributes
    ----------
    scale : float or None
        The dispersion, or None if it is to be estimated.
    tol : float
        Iteration stops within about this many standard errors of the solution.
    seed : int
        For the folds of cross-validation.
    design_effect : float
        How many rows of a cluster count as one, when smoothing parameters are chosen.
    report : callable or None
        Called after each step with its number, the loss and the step's length.
    """

    sample: Sample
    layout: Layout
    family: Family
    backend: Backend
    scale: float | None = 1.0
    partial_out: bool = True
    max_iter: int = 100
    tol: float = 0.01
    seed: int = 0
    design_effect: float = 1.0
    report: Callable[[int, float, float], None] | None = None
