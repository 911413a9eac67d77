"""Everything that defines one fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from sklearn_plm._likelihoods.likelihood import Batch, Likelihood
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._solver.sample import Sample
from sklearn_plm._terms.layout import Layout
from sklearn_plm._typing import Array

# Up to this many rows, the design is built once. Beyond, it exists one chunk at a time.
_MOST_KEPT_ROWS = 50_000


@dataclass(frozen=True)
class Problem:
    """The rows, the model and the solver's settings.

    Attributes
    ----------
    criterion : str
        A key of `CRITERIA`, which chooses the smoothing that the user did not fix.
    is_scale_known : bool
        Whether the outcome's scale is one, or has to be estimated.
    tol : float
        Iteration stops within about this many standard errors of the solution.
    seed : int
        For the folds of cross-validation.
    determined : tuple of (int, array)
        Slopes to hold at zero, each with the combination of coefficients that nearly vanishes.
    grown : frozenset of int
        The penalties whose columns have been doubled.
    fits_shape : bool
        Whether to estimate the likelihood's `free_shape`.
    report : callable or None
        Called after each step with its number, the loss and the step's length.
    """

    sample: Sample
    layout: Layout
    likelihood: Likelihood
    criterion: str = "reml"
    is_scale_known: bool = True
    partial_out: bool = True
    reduces_bias: bool = False
    max_iter: int = 100
    tol: float = 0.01
    seed: int = 0
    determined: tuple[tuple[int, Array], ...] = ()
    grown: frozenset[int] = frozenset()
    fits_shape: bool = True
    report: Callable[[int, float, float], None] | None = None

    @cached_property
    def batches(self) -> Partitions[Batch]:
        """The sample's chunks, each with its design matrix."""
        batches = self.sample.rows.map(_batch, self.layout)
        is_kept = self.sample.n_rows <= _MOST_KEPT_ROWS or self.likelihood.has_variances
        return batches.cached() if is_kept else batches

    def under(self, likelihood: Likelihood) -> Problem:
        """Return the problem under another law, with any design that was built already."""
        if likelihood is self.likelihood:
            return self
        problem = replace(self, likelihood=likelihood)
        vars(problem)["batches"] = self.batches
        return problem


def _batch(rows: Rows, layout: Layout) -> Batch:
    offset = layout.offset(rows.features) if layout.offsets else None
    return Batch(rows, layout.expand(rows), offset)  # type: ignore[arg-type]
