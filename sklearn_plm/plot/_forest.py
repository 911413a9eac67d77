"""The rows of `CoefficientDisplay`: what each stands for, and how many of the data it rests on."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._data.encoder import columns_of
from sklearn_plm._estimators.checks.subject import Subject
from sklearn_plm._estimators.state import FittedState
from sklearn_plm._formula.factors import Factor
from sklearn_plm._numerics.options import check_option
from sklearn_plm._tables.table import as_frame
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._typing import Array
from sklearn_plm.plot._population import Population
from sklearn_plm.plot._source import Origins, in_memory

# The columns that a row multiplies, each with its level or None; empty for other codings.
Wording = tuple[tuple[str, Any], ...]


class Row(NamedTuple):
    """A linear column, or a factor's reference level. `picks` has the features' values in it."""

    name: str
    wording: Wording
    picks: dict[str, Any]
    is_reference: bool = False


def forest_rows(state: FittedState, origins: Origins, terms: Any) -> list[Row]:
    """List the rows of the given terms or columns, or else of all."""
    whole, members = [], dict[str, list[Row]]()
    for term in state.fit.layout.linear:
        whole += (rows := list(_rows_of(state, origins, term)))
        members.setdefault(origins.name(term.label), []).extend(rows)
        if len(term.keys) == 1 and (factor := state.encoder.factor(term.keys[0])).is_plain:
            members.setdefault(origins.name(factor.columns[0]), rows)
    if terms is None:
        return whole
    members = {origins.name(row.name): [row] for row in whole if not row.is_reference} | members
    listed = list(terms) if np.ndim(terms) and len(terms) else [terms]
    for each in listed:
        check_option("terms", each, members)
    return list({row.name: row for each in listed for row in members[each]}.values())


def _rows_of(state: FittedState, origins: Origins, term: LinearTerm) -> Iterator[Row]:
    factors = [state.encoder.factor(key) for key in term.keys]
    each = [_levels_of(*pair) for pair in zip(factors, term.contrasts, strict=True)]

    def row(name: str, codes: Any, is_reference: bool = False) -> Row:
        wording, picks = list[tuple[str, Any]](), {}
        for factor, code in zip(factors, codes, strict=True):
            if factor.role == "gaps":
                wording.append((origins.name(factor.columns[0]), "missing"))
                picks[factor.key] = 1
                continue
            column = factor.columns[0] if factor.is_plain else factor.name
            column = column[2:-1] if factor.code and column.startswith("I(") else column
            wording.append((origins.name(column), factor.levels[code] if factor.levels else None))
            if factor.levels or (factor.code is None and column in state.pairs):
                picks[factor.key] = code if factor.levels else state.pairs[column][1]
        return Row(name, tuple(wording), picks, is_reference)

    if prod(map(len, each)) != len(term.names):
        yield from (Row(name, (), {}) for name in term.names)
        return
    rows = [
        row(name, codes[::-1]) for name, codes in zip(term.names, product(*each[::-1]), strict=True)
    ]
    if len(factors) == 1 and (levels := factors[0].levels):
        for code in set(range(len(levels))).difference(each[0]):
            rows.insert(code, row(f"{term.label}[{levels[code]}]", [code], True))
    yield from rows


def _levels_of(factor: Factor, contrast: Array | None) -> list[Any]:
    """Return the level that each of a factor's columns marks; nothing if they are not dummies."""
    if contrast is None:
        return [] if factor.shape else [None]
    contrast = contrast[: len(factor.levels or ())]  # any further row is for unseen levels
    codes = contrast.argmax(0)
    are_dummies = (contrast == (np.arange(len(contrast))[:, None] == codes)).all()
    return codes.tolist() if are_dummies else []


def count_rows(
    subject: Subject, rows: list[Row], X: Any, y: Any, sample_weight: Any
) -> dict[str, list[float]]:
    """Count the complete rows behind each, and any events among them.

    A row of cases and controls counts as its trials.
    """
    model, X = subject.model, subject.inputs(as_frame(in_memory(X)))
    state, (outcome, trials) = model._fitted, model._outcome_and_trials(X, y)
    has_events = outcome.ndim > 1 or len(getattr(model, "classes_", ())) == 2
    outcome = outcome.reshape(len(outcome), -1)[:, -1]  # after any times
    population = Population.read(state, X, sample_weight, ~np.isnan(outcome))
    kept, features = population.positions, population.features
    cases = population.weights if model.weight_type == "frequency" else np.ones(len(kept))
    totals = {"rows": cases if trials is None else cases * trials[kept]}
    if has_events:
        totals["events"] = totals["rows"] * outcome[kept]
    found: dict[str, list[float]] = {name: [] for name in totals}
    for row in rows:
        factors = [f for f in map(state.encoder.factor, row.picks) if f.role != "gaps"]
        is_own = population.has_own(columns_of(factors))
        for key, value in row.picks.items():
            is_own &= features[key] == value
        for name, values in totals.items():
            found[name].append(float(values @ is_own))
    return found
