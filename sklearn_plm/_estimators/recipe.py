"""What goes into the preparation of rows, and what comes out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sklearn_plm._data.filling import Fill
from sklearn_plm._data.learning import Learned
from sklearn_plm._estimators.propensity import Propensity
from sklearn_plm._estimators.strata import Survey
from sklearn_plm._formula.terms import Terms
from sklearn_plm._likelihoods.likelihood import Likelihood
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._tables.table import Table
from sklearn_plm._terms.smooth import Backend
from sklearn_plm._typing import Array

MODELLED = ("ipw", "aipw", "impute")


@dataclass(frozen=True)
class Inputs:
    """The arguments of ``fit``."""

    table: Table
    y: Any = None
    sample_weight: Any = None
    groups: Any = None
    survey: Survey | None = None


@dataclass(frozen=True)
class Recipe:
    """A model's terms and its options for reading data.

    `classes` is as in `learn`, and `outcome_form` as in `read_outcome`.
    """

    terms: Terms
    outcome_code: str | None
    likelihood: Likelihood
    backend: Backend
    classes: Array | bool
    missing: str
    propensity: Any
    auxiliary_names: Sequence[str]
    has_copies: bool
    seed: int
    n_jobs: int | None
    outcome_form: str | None = None
    has_precisions: bool = False
    fills: dict[str, Fill] = field(default_factory=dict)


@dataclass(frozen=True)
class Prepared:
    """Rows with their final weights and outcomes.

    Attributes
    ----------
    influences : tuple of array
        One for each of the rows' nuisances.
    observed : Partitions of Rows or None
        If missing outcomes were modelled: the rows, with weight on the observed ones alone.
    likelihood : ExponentialFamily or None
        If some outcomes are stand-ins, which have no law: that of the observed ones.
    order : int array or None
        If the likelihood sorted the rows: the place that each had before.
    """

    learned: Learned
    rows: Partitions[Rows]
    influences: tuple[Array, ...] = ()
    observed: Partitions[Rows] | None = None
    propensity: Propensity | None = None
    likelihood: Likelihood | None = None
    order: Array | None = None
