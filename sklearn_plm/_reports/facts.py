"""Facts about how a model was fitted."""

from dataclasses import dataclass, field
from typing import Any

SELECTED = "p-values do not allow for the selection"


@dataclass(frozen=True)
class Facts:
    """The options in force, and what became of the rows.

    Attributes
    ----------
    outcome_code : str or None
        The left of the formula.
    event : object or None
        The class whose probability is modelled.
    weight_type : str or None
        None if no weights were given.
    cov_type : str
        The one that was used, so never "auto".
    n_given, n_zero_weight, n_incomplete, n_missing : int
        The rows given; of those, the ones with weight zero; of the rest, the ones that lack a
        covariate; and of the rest, the ones that lack the outcome.
    n_effective : float
        Kish's effective size of the observed rows.
    largest_weight : float
        As a multiple of their mean weight.
    n_events : int or None
        The observed rows in the class `event`.
    n_trials : float or None
        Their total, if rows hold several.
    n_imputations, imputed : int, dict
        If completed tables were pooled: their number, and each column's number of gaps.
    is_selected : bool
        Whether a search chose the terms on these rows.
    """

    estimator: str
    formula: str | None
    outcome_code: str | None
    method: str
    outcome: str
    event: Any
    missing: str
    weight_type: str | None
    cov_type: str
    n_given: int
    n_zero_weight: int
    n_incomplete: int
    n_missing: int
    n_groups: int
    n_effective: float
    largest_weight: float
    n_events: int | None = None
    n_strata: int = 0
    n_trials: float | None = None
    n_imputations: int = 0
    imputed: dict[str, int] = field(default_factory=dict)
    is_selected: bool = False

    @property
    def target(self) -> str:
        """What the model is for: the outcome, and its class if it has classes."""
        is_plain = self.event is None or (self.n_trials and self.n_events is None)
        return self.outcome if is_plain else f"{self.outcome} = {self.event!r}"

    def caption(self, subject: str | None = None) -> str | None:
        """Return what stands above a table's columns: its `subject`, and any warning."""
        return "; ".join(filter(None, [subject, SELECTED * self.is_selected])) or None

    @property
    def n_observed(self) -> int:
        """The rows that took part with an observed outcome."""
        return self.n_given - self.n_zero_weight - self.n_incomplete - self.n_missing
