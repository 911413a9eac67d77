"""What a model decides from the columns of X: which to smooth, and what stands in for gaps."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._data.chunks import Request, read_chunks
from sklearn_plm._data.encoder import columns_of
from sklearn_plm._data.filling import Fill
from sklearn_plm._data.overview import Overview, overview_of
from sklearn_plm._estimators.pickling import register
from sklearn_plm._estimators.recipe import Inputs, Recipe
from sklearn_plm._formula.factors import Factor
from sklearn_plm._formula.terms import Terms, terms_of_columns
from sklearn_plm._tables.table import Table, is_dask

# The distinct values that a curve needs: a penalty that reaches zero lets fewer do.
FEWEST_VALUES = {False: 10, True: 3}

register(Fill)


def selected(table: Table, features: Any) -> Any:
    """Turn a callable, a slice or a mask into a list of columns. Leave anything else as it is."""
    if callable(features):
        has_meta = is_dask(table.data) and table.is_named
        features = features(table.data._meta if has_meta else table.data)
    if isinstance(features, slice):
        ends = [features.start, features.stop]
        if any(isinstance(end, str) for end in ends):  # names include the last, as in pandas
            first, last = (
                e and table.names.index(table.name_of(e, "smooth_features")) for e in ends
            )
            features = slice(first, None if last is None else last + 1, features.step)
        return list(table.names[features])
    if pd.api.types.is_list_like(features) and pd.api.types.infer_dtype(features) == "boolean":
        if len(features) != len(table.names):
            raise ValueError(
                f"smooth_features is a mask of {len(features)} columns, but X has "
                f"{len(table.names)}."
            )
        return np.flatnonzero(features).tolist()
    return features


def _overview(inputs: Inputs, recipe: Recipe, names: tuple[str, ...]) -> dict[str, Overview]:
    """Look at some columns, on the rows that the fit could use."""
    request = Request(names, True, recipe.outcome_code, None, recipe.outcome_form)
    chunks = read_chunks(inputs.table, request, inputs.y, inputs.sample_weight, None, recipe.n_jobs)
    return overview_of(chunks, names)


def surveyed(inputs: Inputs, recipe: Recipe, fewest_values: int | None) -> Recipe:
    """Smooth each column that has the `fewest_values`, if that is given; and mark any gaps."""
    if not (fewest_values or recipe.missing == "indicator"):
        return recipe
    terms = recipe.terms
    overview = _overview(inputs, recipe, columns_of(terms.factors))
    if fewest_values:
        smoothed = [name for name, own in overview.items() if own.n_numbers >= fewest_values]
        terms = terms_of_columns(inputs.table, smoothed, recipe.auxiliary_names)
    if recipe.missing != "indicator":
        return replace(recipe, terms=terms)
    known = _never_filled(terms)
    overview = {name: own for name, own in overview.items() if name not in known}
    marks = [(Factor.of_gaps(name),) for name, own in overview.items() if own.has_gaps and own.kind]
    fills = {name: Fill(own.typical, own.kind, own.zone) for name, own in overview.items()}
    return replace(recipe, terms=replace(terms, linear=(*terms.linear, *marks)), fills=fills)


def _never_filled(terms: Terms) -> tuple[str, ...]:
    """Name the columns for which no typical value will do: exposures, clusters and sets."""
    levels = [factor for call in terms.random for factor in call.levels]
    return columns_of([*terms.offsets, *levels, *(factor for _, factor in terms.sets)])
