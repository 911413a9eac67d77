"""Multiple imputation, from the user's table to completed ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from sklearn_plm._data.chunks import Chunk, Completed, check_weights, read_weights
from sklearn_plm._data.coding import build_layout
from sklearn_plm._data.encoder import columns_of
from sklearn_plm._data.outcome import encode_outcome, read_outcome
from sklearn_plm._estimators.preparation import prepare
from sklearn_plm._estimators.recipe import Inputs, Prepared, Recipe
from sklearn_plm._formula.factors import Factor
from sklearn_plm._formula.terms import Terms
from sklearn_plm._inference.imputation.chain import Imputation, Imputer, Outcome, Sources
from sklearn_plm._inference.imputation.covariates import Variable, width_of
from sklearn_plm._inference.imputation.outcome import OutcomePosterior
from sklearn_plm._likelihoods import NegativeBinomial
from sklearn_plm._likelihoods.conditional import Conditional
from sklearn_plm._numerics.rows import gather
from sklearn_plm._reports.facts import Facts
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.table import is_dask
from sklearn_plm._terms.layout import MOST_COLUMNS, check_width
from sklearn_plm._typing import Array

Settle = Callable[[Recipe, Prepared], Recipe]


@dataclass(frozen=True)
class Gaps:
    """The rows of a table that take part in imputation, some of which lack values.

    Attributes
    ----------
    whole : Chunk
        All the rows. It has no outcome if the table has none.
    kept : int array
        Those with a positive weight and with some value. All else counts rows among these.
    observed : bool array
        Which of them have an outcome.
    """

    inputs: Inputs
    recipe: Recipe
    whole: Chunk
    kept: Array
    variables: dict[str, Variable]
    observed: Array

    @classmethod
    def find(
        cls, inputs: Inputs, recipe: Recipe, others: Sequence[str] = (), has_outcome: bool = True
    ) -> Gaps | None:
        """Read the model's columns, and `others` that tell of them alone. None if all is there."""
        table, form = inputs.table, recipe.outcome_form
        extra = tuple((Factor.of_column(name, "column"),) for name in recipe.auxiliary_names)
        used = columns_of(recipe.terms.factors)
        terms = recipe.terms.joined(Terms(tuple(e for e in extra if e[0].name not in used)))
        columns = {name: table.column(name) for name in (*columns_of(terms.factors), *others)}
        y = read_outcome(table, inputs.y, recipe.outcome_code, None, form) if has_outcome else None
        weights = inputs.sample_weight
        weights = check_weights(read_weights(1 if weights is None else weights, table.n_rows))
        whole = Chunk(columns, table.n_rows, y, weights)

        masks = [_is_known(column) for column in (*columns.values(), y) if column]
        kept = np.flatnonzero(reduce(np.logical_or, masks) & (weights > 0))
        if all(mask[kept].all() for mask in masks):
            return None
        if y and y.values.ndim > 1:
            raise _unavailable("counts out of trials", "Give each trial a row of its own.")
        part = whole.take(kept, len(kept))
        part.gaps()  # refuses infinity
        for column in *part.columns.values(), part.y:
            if column and not _is_known(column).any():
                raise ValueError(
                    f"{column.name!r} is missing (NaN) in every row, so it cannot be imputed."
                )
        variables = {name: _variable(part.columns[name], terms) for name in columns}
        _check_size(variables)
        observed = _is_known(part.y) if part.y else np.zeros(len(kept), bool)
        return cls(inputs, replace(recipe, terms=terms), whole, kept, variables, observed)

    @property
    def complete_share(self) -> float:
        """The share of the rows that have no gaps."""
        is_complete = self.observed.copy()
        for variable in self.variables.values():
            is_complete[variable.gaps] = False
        return float(is_complete.mean())

    def described(self, facts: Facts, classes: Array | None, count: int) -> Facts:
        """Add the gaps to the `facts` of one of `count` completed tables."""
        assert self.whole.y is not None
        gaps = {name: len(variable.gaps) for name, variable in self.variables.items()}
        gaps[self.whole.y.name] = int(np.sum(~self.observed))
        if facts.n_events is not None:
            events = encode_outcome(self.whole.y.take(self.kept), classes)[0].sum()
            facts = replace(facts, n_events=int(events))
        return replace(facts, n_imputations=count, imputed={k: n for k, n in gaps.items() if n})

    def completed(self, count: int, settle: Settle) -> Iterator[Completed]:
        """Yield `count` tables. `settle` chooses the likelihood, as ``_settled`` does."""
        assert self.whole.weights is not None
        outcome = self._outcome(settle) if self.whole.y else None
        imputer = Imputer(self.variables, self.whole.weights[self.kept], outcome)
        for imputation in imputer.run(count, self.recipe.seed, self.recipe.n_jobs):
            yield self._table(imputation, outcome)

    def _outcome(self, settle: Settle) -> Outcome:
        """Learn the factors and the layout from rows that are filled in anyhow."""
        donors = {name: each.first_sources()[each.gaps] for name, each in self.variables.items()}
        table = self._table(Imputation(donors, np.empty(0)), None)
        prepared = prepare(replace(self.inputs, table=table), self.recipe)
        recipe, learned = settle(self.recipe, prepared), prepared.learned
        rows, likelihood = gather(learned.rows), recipe.likelihood
        if likelihood.may_overdisperse:  # or the imputed rows would fit better than the others
            likelihood = NegativeBinomial(likelihood.link.name)
        layout = build_layout(recipe.terms, learned, recipe.backend, int(self.observed.sum()))
        check_width(likelihood.n_predictors * layout.width)
        columns = {name: table.column(name).take(self.kept) for name in self.variables}
        return Outcome(
            rows.y,
            self.observed,
            partial(_features, list(learned.factors.values()), rows.features, columns),
            partial(OutcomePosterior.of, layout, likelihood, recipe.backend.criterion),
            likelihood.has_classes,
        )

    def _table(self, imputation: Imputation, outcome: Outcome | None) -> Completed:
        """Fill the gaps. With no `outcome`, any observed one stands in for those that lack."""
        columns, y = dict(self.whole.columns), self.whole.y
        for name, donors in imputation.donors.items():
            columns[name] = self._filled(columns[name], self.variables[name].gaps, donors)
        lacking, seen = np.flatnonzero(~self.observed), np.flatnonzero(self.observed)
        if y and len(lacking):
            if outcome is None:
                y = self._filled(y, lacking, np.resize(seen, len(lacking)))
            elif outcome.has_classes:
                examples = seen[np.unique(outcome.y[seen], return_index=True)[1]]
                y = self._filled(y, lacking, examples[imputation.outcomes.astype(np.intp)])
            else:
                y = Column(y.name, y.values.astype(float), "number")
                y.values[self.kept[lacking]] = imputation.outcomes
        return Completed.of(self.inputs.table, columns, y)

    def _filled(self, column: Column, gaps: Array, donors: Array) -> Column:
        sources = np.arange(self.whole.size)
        sources[self.kept[gaps]] = self.kept[donors]
        return column.take(sources)


def check_supported(inputs: Inputs, recipe: Recipe, weight_type: str) -> None:
    """Refuse what the chain cannot draw for, whether or not this table has gaps."""
    if isinstance(recipe.likelihood, Conditional):
        raise _unavailable(f"a {recipe.likelihood.name} model", 'Choose missing="drop".')
    if recipe.terms.random:
        raise _unavailable(recipe.terms.random[0].label, _TIED)
    if inputs.groups is not None:
        raise _unavailable("groups or strata", _TIED)
    if is_dask(inputs.table.data):
        raise _unavailable("Dask input", "Call X.compute().")
    if inputs.sample_weight is not None and weight_type != "sampling":
        cure = "Repeat the rows." if weight_type == "frequency" else 'Choose missing="drop".'
        raise _unavailable(f"{weight_type} weights", cure)


_TIED = (
    "It imputes each row on its own, which would make the intervals too narrow. Choose "
    'missing="drop".'
)


def _unavailable(what: str, cure: str) -> ValueError:
    return ValueError(f'missing="multiple" is not available with {what}. {cure}')


def _is_known(column: Column) -> Array:
    missing = column.missing()
    return np.ones(len(column.values), bool) if missing is None else ~missing


def _variable(column: Column, terms: Terms) -> Variable:
    """Take a column as a factor if it holds labels, or if the formula has ``C()`` of it."""
    coded = (f.columns == (column.name,) and f.code and f.is_plain for f in terms.factors)
    is_known, is_factor = _is_known(column), column.levels is not None or any(coded)
    if is_factor and (count := len(np.unique(column.values[is_known]))) > MOST_COLUMNS:
        raise ValueError(f"{column.name!r} has {count:,} levels; the limit is {MOST_COLUMNS:,}.")
    return Variable.of(column.values, is_known, is_factor)


def _check_size(variables: Mapping[str, Variable]) -> None:
    total = sum(map(width_of, variables.values()))
    for name, variable in variables.items():
        size = len(variable.basis) * (total - width_of(variable))
        if len(variable.gaps) and size > MOST_COLUMNS:
            raise ValueError(
                f"The model that imputes {name!r} would have {size:,} coefficients; the limit is "
                f"{MOST_COLUMNS:,}. Merge rare levels, or leave out some columns."
            )


def _features(
    factors: Sequence[Factor],
    first: Mapping[str, Array],
    columns: Mapping[str, Column],
    sources: Sources,
) -> dict[str, Array]:
    """Look up the features of one column at the donors, and work out those of several."""
    return {
        f.key: first[f.key][sources[f.columns[0]]]
        if len(f.columns) == 1
        else f.encode(f.evaluate({name: columns[name].take(sources[name]) for name in f.columns}))
        for f in factors
    }
