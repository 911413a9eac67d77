"""Combinations of the coefficients that the user writes, and tests of several terms at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from sklearn_plm._inference.contrasts import Contrasts, JointTest
from sklearn_plm._inference.fit import Fit
from sklearn_plm._reports import tables
from sklearn_plm._reports.answers import answers
from sklearn_plm._reports.facts import Facts
from sklearn_plm._typing import Array


class Constraints(NamedTuple):
    """The hypothesis that the `combinations` of `Fit.coef` equal the `constants`."""

    combinations: Array
    constants: Array

    @classmethod
    def read(cls, fit: Fit, written: Any) -> Constraints:
        """Read patsy's language, or any other form that patsy takes."""
        try:
            found = patsy.DesignInfo(fit.names).linear_constraint(written)
        except (patsy.PatsyError, ValueError, TypeError, IndexError) as error:
            reason = getattr(error, "message", error)
            raise ValueError(
                f"Cannot read {written!r} as combinations of {fit.names}: {reason}"
            ) from None
        if not np.isfinite(found.coefs).all() or not found.coefs.any(1).all():
            raise ValueError(f"{written!r} needs finite weights, and not all of them zero.")
        return cls(found.coefs, found.constants[:, 0])

    @classmethod
    def joined(cls, parts: Sequence[Constraints]) -> Constraints:
        """Return the hypothesis that all hold."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def labels(self, names: Sequence[str]) -> list[str]:
        """Write each as a sum."""
        labels = []
        for weights, constant in zip(self.combinations, self.constants, strict=True):
            text = "".join(
                (" - " if weight < 0 else " + ") + f"{abs(weight):g} * " * (abs(weight) != 1) + name
                for weight, name in zip(weights.tolist(), names, strict=True)
                if weight
            )
            labels.append("-" * (text[1] == "-") + text[3:] + f" = {constant:g}" * bool(constant))
        return labels

    def hold_infinite(self, fit: Fit) -> Array:
        """Flag those that involve a coefficient with no finite estimate."""
        return abs(self.combinations) @ (fit.is_infinite & ~fit.aliasing.involved) > 0


def covariance(fit: Fit) -> pd.DataFrame:
    """Return the covariance of the rows of the table of coefficients."""
    errors = tables.coefficients(fit, 0.95)["se"].to_numpy()
    matrix = np.where(np.isfinite(errors + errors[:, None]), fit.covariance, np.nan)
    np.fill_diagonal(matrix, errors**2)
    return pd.DataFrame(matrix, tables.index_of(fit), tables.index_of(fit))


def contrast(fit: Fit, facts: Facts, written: Any, confidence_level: float) -> pd.DataFrame:
    """Return the table of some combinations, each tested against its constant."""
    constraints = combinations, constants = Constraints.read(fit, written)
    texts = [written] if isinstance(written, str) else written if isinstance(written, list) else []
    are_labels = len(texts) == len(constants) and all(isinstance(each, str) for each in texts)
    labels = texts if are_labels else constraints.labels(fit.names)
    contrasts = Contrasts.of_coefficients(fit, combinations)
    departures, is_infinite = combinations @ fit.coef - constants, constraints.hold_infinite(fit)
    table = answers(labels, departures, contrasts, facts, confidence_level, is_infinite)
    if fit.skewness is not None:
        tables.follow_profiles(table, _skewness(fit, combinations), contrasts, confidence_level)
    table[["coef", "lower", "upper"]] += constants[:, None]
    return table


def _skewness(fit: Fit, combinations: Array) -> Array:
    """Take that of the coefficient which a combination follows most closely, as far as it does."""
    assert fit.skewness is not None
    products = combinations @ fit.covariance
    variances = np.outer((products * combinations).sum(1), fit.covariance.diagonal())
    correlations = products / np.sqrt(variances.clip(1e-300))
    nearest = abs(correlations).argmax(1)
    return fit.skewness[nearest] * correlations[np.arange(len(nearest)), nearest] ** 3


def wald_tests(fit: Fit, term: Any) -> pd.DataFrame:
    """Return a test of each linear term, or one test of the given terms and constraints."""
    if fit.is_shrunken:
        raise ValueError("Shrunken terms have no p-values. To test them, use shrinkage=False.")
    terms, places = _linear_places(fit)
    if term is None:
        rows = [_joint_test(fit, _all_zero(fit, each), []) for each in terms.values()]
        return pd.DataFrame(rows, list(terms), JointTest._fields)

    listed = [term] if isinstance(term, str) or not np.iterable(term) else list(term)
    curves, parts, known, separator = [], [_all_zero(fit, [])], _curves_by_name(fit), " + "
    for each in listed or [listed]:
        try:
            if not isinstance(each, str):
                raise ValueError("Each must be text.")
            if each in places:
                parts.append(_all_zero(fit, places[each]))
            elif (name := "".join(each.split())) in known:
                curves += known[name]
            else:
                parts.append(Constraints.read(fit, each))
                separator = ", "
        except ValueError as error:
            options = [*terms, *(penalised.label for penalised in fit.layout.penalised)]
            raise ValueError(
                f"term must be among {options} or their columns, or be a constraint such as "
                f'"a = b"; got {each!r}. {error}'
            ) from None
    test = _joint_test(fit, Constraints.joined(parts), sorted(set(curves)))
    return pd.DataFrame([test], [separator.join(listed)], JointTest._fields)


def _linear_places(fit: Fit) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """List the entries of `Fit.coef` for each linear term, and for each name that a user may give.

    Those are the terms, their columns in one predictor or in all, and ``g`` for ``C(g)``.
    """
    columns = {name: [at] for at, name in enumerate(fit.names)}
    for first, name in enumerate(names := fit.reported.terms):
        columns[name] = list(range(first, len(fit.coef), len(names)))
    terms: dict[str, list[int]] = {}
    for linear in fit.layout.linear:
        terms.setdefault(linear.label, []).extend(at for n in linear.names for at in columns[n])
    factors = {label[2:-1]: own for label, own in terms.items() if label.startswith("C(")}
    return terms, columns | factors | terms


def _all_zero(fit: Fit, places: list[int]) -> Constraints:
    combinations = np.zeros((len(places), len(fit.coef)))
    combinations[np.arange(len(places)), places] = 1.0
    return Constraints(combinations, np.zeros(len(places)))


def _curves_by_name(fit: Fit) -> dict[str, list[int]]:
    """List the curves that each label stands for, with its spaces taken out."""
    labels = fit.layout.curve_labels
    found = {label: [at] for at, label in enumerate(labels)}
    found |= {term.label: list(map(labels.index, term.labels)) for term in fit.layout.penalised}
    firsts = [index * len(labels) for index in range(fit.likelihood.n_predictors)]
    return {
        "".join(label.split()): [first + at for first in firsts for at in own]
        for label, own in found.items()
    }


def _joint_test(fit: Fit, constraints: Constraints, curves: list[int]) -> JointTest:
    combinations, constants = constraints
    if constants.any():
        nearest = combinations @ np.linalg.lstsq(combinations, constants)[0]
        if abs(nearest - constants).max() > 1e-8 * abs(constants).max():
            raise ValueError("The constraints contradict each other.")
    if curves:
        test = _test_with_curves(fit, constraints, curves)
    else:
        contrasts = Contrasts.of_coefficients(fit, combinations)
        test = contrasts.joint_test(combinations @ fit.coef - constants)
    return JointTest(np.nan, test.df, np.nan) if constraints.hold_infinite(fit).any() else test


def _test_with_curves(fit: Fit, constraints: Constraints, curves: list[int]) -> JointTest:
    assert fit.curves is not None
    every = fit.layout.curve_labels * fit.likelihood.n_predictors
    (combinations, constants), labels = constraints, [every[at] for at in curves]
    if len(curves) == 1 and not len(constants):
        own = next(test for test in fit.curves.tests.value if test.label == labels[0])
        return JointTest(own.statistic, int(own.df), own.pvalue)
    if not set(labels) <= {label for smooth in fit.layout.smooths for label in smooth.labels}:
        raise ValueError(f"Only smooths can be tested together with other terms; got {labels}.")
    if fit.curves.joint is None:
        raise ValueError("This model was saved without the sums for that test. Fit it again.")
    is_tested = np.ones(len(constants), bool)
    if len(constants) and set(labels).isdisjoint(fit.aliasing.curves):
        is_tested = Contrasts.of_coefficients(fit, combinations).is_estimable
    return fit.curves.joint.value.test(combinations[is_tested], constants[is_tested], curves)
