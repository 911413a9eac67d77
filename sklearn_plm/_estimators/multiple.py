"""Multiple imputation, from the user's table to completed ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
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
from sklearn_plm._inference.imputation.chain import Imputer, Outcome, Sources
from sklearn_plm._inference.imputation.outcome import OutcomePosterior
from sklearn_plm._inference.imputation.variable import Variable, first_sources, tails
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
    recipe : Recipe
        The model's, with a linear term for each auxiliary column.
    whole : Chunk
        All the rows. It has no outcome if the table has none.
    kept : int array
        Those with a positive weight and with some value. All else counts rows among these.
    known, observed : dict of bool array, bool array
        Which of them have each column, and the outcome.
    """

    inputs: Inputs
    recipe: Recipe
    whole: Chunk
    kept: Array
    known: dict[str, Array]
    observed: Array

    @classmethod
    def find(
        cls, inputs: Inputs, recipe: Recipe, others: Sequence[str] = (), has_outcome: bool = True
    ) -> Gaps | None:
        """Read the model's columns, and `others` that tell of them alone. None if all is there."""
        table, form = inputs.table, recipe.outcome_form
        extra = [name for name in recipe.auxiliary_names if name not in _used(recipe.terms)]
        terms = recipe.terms.joined(Terms(tuple((Factor.of_column(n, "column"),) for n in extra)))
        columns = {name: table.column(name) for name in (*_used(terms), *others)}
        y = read_outcome(table, inputs.y, recipe.outcome_code, None, form) if has_outcome else None
        weights = inputs.sample_weight
        weights = check_weights(read_weights(1 if weights is None else weights, table.n_rows))
        whole = Chunk(columns, table.n_rows, y, weights)

        masks = [_is_known(column) for column in (*columns.values(), y) if column]
        kept = np.flatnonzero(np.any(masks, axis=0) & (weights > 0))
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
        known = {name: _is_known(column) for name, column in part.columns.items()}
        observed = _is_known(part.y) if part.y else np.zeros(len(kept), bool)
        return cls(inputs, replace(recipe, terms=terms), whole, kept, known, observed)

    @property
    def complete_share(self) -> float:
        """The share of the rows that have no gaps."""
        return float(reduce(np.logical_and, self.known.values(), self.observed).mean())

    def described(self, facts: Facts, classes: Array | None, count: int) -> Facts:
        """Add the gaps to the `facts` of one of `count` completed tables."""
        assert self.whole.y is not None
        if facts.n_events is not None:
            events = encode_outcome(self.whole.y.take(self.kept), classes)[0].sum()
            facts = replace(facts, n_events=int(events))
        masks = (*self.known.items(), (self.whole.y.name, self.observed))
        imputed = {name: int(np.sum(~mask)) for name, mask in masks if not mask.all()}
        return replace(facts, n_imputations=count, imputed=imputed)

    def completed(self, count: int, settle: Settle) -> Iterator[Completed]:
        """Yield `count` tables. `settle` chooses the likelihood, as ``_settled`` does."""
        assert self.whole.weights is not None
        first = {name: first_sources(mask) for name, mask in self.known.items()}
        pools = {name: self.whole.columns[name].take(self.kept[first[name]]) for name in first}
        outcome = None
        if y := self.whole.y:
            y = y.take(self.kept[first_sources(self.observed)])
            pools, outcome = self._outcome(pools, y, settle)
        variables = {name: _variable(pools[name], self.known[name], self.recipe) for name in first}
        _check_size(variables)
        imputer = Imputer(variables, self.whole.weights[self.kept], outcome)
        for donors, drawn in imputer.run(first, count, self.recipe.seed, self.recipe.n_jobs):
            columns = dict(pools)
            for name, own in donors.items():
                sources = first[name].copy()
                sources[variables[name].gaps] = own
                columns[name] = pools[name].take(sources)
            yield self._table(columns, y and outcome and _with_outcomes(y, outcome, drawn))

    def _outcome(
        self, columns: Mapping[str, Column], y: Column, settle: Settle
    ) -> tuple[dict[str, Column], Outcome]:
        """Learn the model's columns from rows that are filled in anyhow, and add the tails."""
        prepared = prepare(replace(self.inputs, table=self._table(columns, y)), self.recipe)
        recipe, learned = settle(self.recipe, prepared), prepared.learned
        likelihood, factors = recipe.likelihood, list(learned.factors.values())
        if likelihood.may_overdisperse:  # or the imputed rows would fit better than the others
            likelihood = NegativeBinomial(likelihood.link.name)
        layout = build_layout(recipe.terms, learned, recipe.backend, int(self.observed.sum()))
        check_width(likelihood.n_predictors * layout.width)
        pools = {name: _with_tails(name, columns, self.known[name], factors) for name in columns}
        listed = {f.key: f.encode(f.evaluate(pools)) for f in factors if len(f.columns) == 1}
        return pools, Outcome(
            gather(learned.rows).y,
            self.observed,
            partial(_features, factors, listed, pools),
            partial(OutcomePosterior.of, layout, likelihood, recipe.backend.criterion),
            likelihood.has_classes,
        )

    def _table(self, columns: Mapping[str, Column], y: Column | None) -> Completed:
        """Put full `columns` of the kept rows in their places. The others stay empty."""

        def spread(column: Column) -> Column:
            if len(self.kept) == self.whole.size:
                return column
            values = np.full(self.whole.size, np.nan if column.levels is None else -1)
            values[self.kept] = column.values
            return column._replace(values=values)

        filled = {name: spread(column) for name, column in columns.items()}
        return Completed.of(self.inputs.table, filled, y and spread(y))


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


def _used(terms: Terms) -> tuple[str, ...]:
    return columns_of(terms.factors)


def _variable(column: Column, is_known: Array, recipe: Recipe) -> Variable:
    """Take a column as a factor if it holds labels, or if the formula has ``C()`` of it."""
    coded = (f.columns == (column.name,) and f.code and f.is_plain for f in recipe.terms.factors)
    is_factor = column.levels is not None or any(coded)
    if is_factor and (count := len(np.unique(column.values))) > MOST_COLUMNS:
        raise ValueError(f"{column.name!r} has {count:,} levels; the limit is {MOST_COLUMNS:,}.")
    return Variable.of(column.values, is_known, is_factor)


def _with_tails(
    name: str, columns: Mapping[str, Column], is_known: Array, factors: Sequence[Factor]
) -> Column:
    """Append those of a column's `tails` at which the formula can be worked out."""
    column, holders = columns[name], [factor for factor in factors if name in factor.columns]
    if is_known.all() or column.levels is not None or any(f.levels for f in holders):
        return column
    values = column.values
    for points in tails(column.values[is_known]) if column.kind != "boolean" else ():
        if column.kind == "integer":
            points = np.where(points < values.min(), np.floor(points), np.ceil(points))
        rows = np.zeros(len(points), np.intp)
        tried = {other: own.take(rows) for other, own in columns.items()}
        with suppress(ValueError), np.errstate(all="ignore"):
            for factor in holders:
                factor.evaluate({**tried, name: column._replace(values=points)})
            values = np.append(values, points)
    return column._replace(values=values)


def _with_outcomes(y: Column, outcome: Outcome, drawn: Array) -> Column:
    """Put the `drawn` outcomes, or codes of classes, in the gaps."""
    if outcome.has_classes:
        sources, examples = np.arange(len(outcome.y)), np.unique(outcome.y, return_index=True)[1]
        sources[~outcome.observed] = examples[drawn.astype(np.intp)]
        return y.take(sources)
    values = outcome.y.copy()
    values[~outcome.observed] = drawn
    return Column(y.name, values, "number")


def _check_size(variables: Mapping[str, Variable]) -> None:
    total = sum(variable.width for variable in variables.values())
    for name, variable in variables.items():
        size = len(variable.basis) * (total - variable.width)
        if len(variable.gaps) and size > MOST_COLUMNS:
            raise ValueError(
                f"The model that imputes {name!r} would have {size:,} coefficients; the limit is "
                f"{MOST_COLUMNS:,}. Merge rare levels, or leave out some columns."
            )


def _features(
    factors: Sequence[Factor],
    listed: Mapping[str, Array],
    columns: Mapping[str, Column],
    sources: Sources,
) -> dict[str, Array]:
    """Look up the features of one column at the donors, and work out those of several."""
    return {
        f.key: listed[f.key][sources[f.columns[0]]]
        if len(f.columns) == 1
        else f.encode(f.evaluate({name: columns[name].take(sources[name]) for name in f.columns}))
        for f in factors
    }
