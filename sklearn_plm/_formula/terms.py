"""The terms of a model, from a formula or from a list of smooth features."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from sklearn_plm._formula.compiling import Scope, compile_expression
from sklearn_plm._formula.expressions import NAMESPACE
from sklearn_plm._formula.factors import Factor
from sklearn_plm._formula.parsing import split_formula
from sklearn_plm._formula.spellings import RANDOM_TERMS, SMOOTH_OPTIONS
from sklearn_plm._numerics.options import check_between, check_option
from sklearn_plm._tables.table import Table
from sklearn_plm._terms import TERMS
from sklearn_plm._terms.smooth import SmoothRequest

MOST_BASIS_FUNCTIONS = 500
_OPTIONS = ("k", "degree", "penalty", "by", "period", "monotone")


@dataclass(frozen=True)
class SmoothCall:
    """An ``s()`` term. `request` lacks what depends on the type of `by`."""

    request: SmoothRequest
    covariates: tuple[Factor, ...]
    by: Factor | None = None


@dataclass(frozen=True)
class TermCall:
    """A call to one of the `TERMS`."""

    name: str
    label: str
    arguments: tuple[Factor, ...]
    options: dict[str, Any]


@dataclass(frozen=True)
class RandomCall:
    """An ``re()`` term: an effect for each combination of the `levels`, times any `by`."""

    label: str
    levels: tuple[Factor, ...]
    by: Factor | None = None


@dataclass(frozen=True)
class Terms:
    """The right-hand side of a model. A linear term is a product of factors.

    `sets` holds the arguments of ``strata()`` and of ``matched()``, by that name. They say which
    rows are compared, and are not among the `factors`, as the predictor does not need them.
    """

    linear: tuple[tuple[Factor, ...], ...]
    smooths: tuple[SmoothCall, ...] = ()
    offsets: tuple[Factor, ...] = ()
    has_intercept: bool = True
    others: tuple[TermCall, ...] = ()
    sets: tuple[tuple[str, Factor], ...] = ()
    random: tuple[RandomCall, ...] = ()

    @property
    def factors(self) -> list[Factor]:
        """Every factor, once."""
        factors = [factor for term in self.linear for factor in term]
        for smooth in self.smooths:
            factors += [*smooth.covariates, smooth.by] if smooth.by else smooth.covariates
        factors += [factor for call in self.others for factor in call.arguments]
        for each in self.random:
            factors += [*each.levels, each.by] if each.by else each.levels
        return distinct([*factors, *self.offsets])

    def straightened(self) -> Terms:
        """Return the same covariates, all of them linear."""
        used = {factor.key for term in self.linear for factor in term}
        added = tuple((factor,) for factor in self.factors if factor.key not in used)
        return Terms(self.linear + added)

    def joined(self, other: Terms) -> Terms:
        """Add the terms of `other` that are not here yet."""
        labels = {smooth.request.label for smooth in self.smooths}
        return replace(
            self,
            linear=tuple({frozenset(term): term for term in self.linear + other.linear}.values()),
            smooths=self.smooths + tuple(s for s in other.smooths if s.request.label not in labels),
        )


def distinct(factors: Iterable[Factor]) -> list[Factor]:
    """Return the first factor with each key."""
    first: dict[str, Factor] = {}
    for factor in factors:
        first.setdefault(factor.key, factor)
    return list(first.values())


def terms_of_columns(table: Table, smooth_features: Any, left_out: Sequence[str] = ()) -> Terms:
    """Smooth the listed features, and take all others but those `left_out` as linear."""
    if isinstance(smooth_features, str | Integral):
        smooth_features = [smooth_features]
    if not isinstance(smooth_features, Iterable):
        raise ValueError(f"smooth_features must be a list; got {smooth_features!r}.")
    groups = []
    for entry in smooth_features:
        members = entry if isinstance(entry, list | tuple | np.ndarray) and len(entry) else [entry]
        groups.append(tuple(table.name_of(member, "smooth_features") for member in members))
    return _terms_of_columns(table.names, tuple(groups), tuple(left_out))


@lru_cache(maxsize=128)
def _terms_of_columns(
    names: tuple[str, ...], groups: tuple[tuple[str, ...], ...], left_out: tuple[str, ...]
) -> Terms:
    taken = {*left_out, *(name for group in groups for name in group)}
    linear = [(Factor.of_column(name, "column"),) for name in names if name not in taken]
    smooths = [
        _smooth([Factor.of_column(name, "number") for name in group], group) for group in groups
    ]
    return Terms(tuple(linear), _no_repeats(smooths))


def terms_of_formula(
    formula: str, names: tuple[str, ...], namespace: Mapping[str, Any] | None = None
) -> Terms:
    """Read the right-hand side of `formula`, for a table with the columns `names`."""
    return _read_terms(formula, names, namespace) if namespace else _cached_terms(formula, names)


@lru_cache(maxsize=128)
def _cached_terms(formula: str, names: tuple[str, ...]) -> Terms:
    return _read_terms(formula, names, {})


def _read_terms(formula: str, names: tuple[str, ...], namespace: Mapping[str, Any]) -> Terms:
    def factor(node: ast.expr) -> Factor:
        return factor_of_code(ast.unparse(node), names, "term", namespace)

    linear, smooths, offsets, others, sets, random = [], [], [], [], [], []
    right = split_formula(formula)[1]
    for codes in filter(None, right):
        match ast.parse(codes[0], mode="eval").body, len(codes):
            case ast.Call(func=ast.Name(id="s")) as call, 1:
                smooths.append(_read_smooth(call, names, namespace))
            case ast.Call(func=ast.Name(id="re")) as call, 1:
                random.append(_read_random(call, names, namespace))
            case ast.Call(func=ast.Name(id="offset"), args=[argument], keywords=[]), 1:
                offsets.append(factor_of_code(ast.unparse(argument), names, "number", namespace))
            case ast.Call(func=ast.Name(id="strata" | "matched" as name)) as call, 1:
                if call.keywords or not call.args:
                    raise ValueError(f"Cannot read {codes[0]}. Write {name}(a) or {name}(a, b).")
                for code in map(ast.unparse, call.args):
                    sets.append((name, factor_of_code(code, names, "covariate", namespace)))
            case ast.Call(func=ast.Name(id=name)) as call, 1 if name in TERMS:
                options = dict(_read_option(keyword, name, namespace) for keyword in call.keywords)
                others.append(TermCall(name, codes[0], tuple(map(factor, call.args)), options))
            case _:
                _refuse_special_products(codes)
                linear.append(tuple(factor_of_code(c, names, "term", namespace) for c in codes))
    parts = tuple(linear), _no_repeats(smooths), tuple(offsets)
    return Terms(*parts, () in right, tuple(others), tuple(sets), _each_once(random))


def factor_of_code(
    code: str, names: tuple[str, ...], role: str, namespace: Mapping[str, Any] | None = None
) -> Factor:
    """Return the factor for an expression, with no code if it only names a column."""
    expression = compile_expression(code, Scope.of(names, namespace))
    columns = expression.columns
    if expression.is_column:
        return Factor(code if role == "term" else columns[0], None, columns, role)
    used = {name: deepcopy(namespace[name]) for name in expression.defined} if namespace else {}
    return Factor(code, code, columns, role, namespace=used)


def _refuse_special_products(codes: tuple[str, ...]) -> None:
    if any(code.startswith(("strata(", "matched(")) for code in codes):
        raise ValueError(
            f"{':'.join(codes)} multiplies strata() or matched() by another term. For a slope in "
            "each stratum write x:C(g) + strata(g)."
        )
    if any(code.startswith("re(") for code in codes):
        raise ValueError(f"{':'.join(codes)} multiplies re() by another term. {RANDOM_TERMS}")
    if len(codes) > 1 and any(code.startswith(("s(", "offset(")) for code in codes):
        raise ValueError(
            f"{':'.join(codes)} multiplies s() or offset() by another term. For a curve that "
            "varies with g write s(w, by=g), and for a joint smooth s(w1, w2)."
        )


def _read_smooth(
    call: ast.Call, names: tuple[str, ...], namespace: Mapping[str, Any]
) -> SmoothCall:
    codes = [ast.unparse(argument) for argument in call.args]
    by = None
    options: dict[str, Any] = {}
    for keyword in call.keywords:
        if keyword.arg in SMOOTH_OPTIONS:
            raise ValueError(f"s() has no option {keyword.arg}. {SMOOTH_OPTIONS[keyword.arg]}")
        check_option("An option of s()", keyword.arg, _OPTIONS)
        if keyword.arg == "by":
            by = factor_of_code(ast.unparse(keyword.value), names, "term", namespace)
        else:
            options.update([_read_option(keyword, "s", namespace)])
    covariates = [factor_of_code(code, names, "number", namespace) for code in codes]
    return _smooth(covariates, codes, by, **options)


def _read_random(
    call: ast.Call, names: tuple[str, ...], namespace: Mapping[str, Any]
) -> RandomCall:
    label, codes = ast.unparse(call), list(map(ast.unparse, call.args))
    is_nested = any(
        isinstance(each, ast.BinOp) and isinstance(each.op, ast.Div | ast.BitOr)
        for each in call.args
    )
    if is_nested or not codes or any(keyword.arg != "by" for keyword in call.keywords):
        raise ValueError(f"Cannot read {label}. {RANDOM_TERMS}")
    levels = tuple(factor_of_code(code, names, "level", namespace) for code in codes)
    by = [factor_of_code(ast.unparse(k.value), names, "term", namespace) for k in call.keywords]
    return RandomCall(label, levels, *by)


def _each_once(calls: list[RandomCall]) -> tuple[RandomCall, ...]:
    seen: dict[Any, RandomCall] = {}
    for call in calls:
        key = frozenset(factor.key for factor in call.levels), call.by and call.by.key
        if (first := seen.setdefault(key, call)) is not call:
            raise ValueError(f"{first.label} and {call.label} are the same term.")
    return tuple(calls)


def _read_option(
    keyword: ast.keyword, function: str, namespace: Mapping[str, Any]
) -> tuple[str, Any]:
    code = ast.unparse(keyword.value)
    try:
        return str(keyword.arg), eval(code, {**NAMESPACE, **namespace})
    except Exception as error:
        raise ValueError(f"Cannot read {keyword.arg}={code} in {function}(): {error}") from None


def _smooth(
    covariates: list[Factor], written: Sequence[str], by: Factor | None = None, **options: Any
) -> SmoothCall:
    label = f"s({', '.join(written)}{f', by={by.name}' if by else ''})"
    keys = tuple(factor.key for factor in covariates)
    if not keys or len(set(keys)) < len(keys):
        raise ValueError(f"{label} needs one covariate, or several different ones.")
    request = SmoothRequest(label, tuple(f.name for f in covariates), keys, **options)
    limits = {"k": (3, MOST_BASIS_FUNCTIONS), "degree": (1, 7), "penalty": (1, request.degree or 3)}
    for option, (lowest, highest) in limits.items():
        if (value := options.get(option)) is not None:
            check_scalar(value, f"{option} in {label}", Integral, min_val=lowest, max_val=highest)
    check_option(f"monotone in {label}", request.monotone, (None, "increasing", "decreasing"))
    if request.period is not None:
        check_between(f"period in {label}", request.period, 0)
    if (request.period or request.monotone) and (
        len(keys) > 1 or (request.period and request.monotone)
    ):
        raise ValueError(f"{label} can be cyclic or monotone only in one covariate, and not both.")
    return SmoothCall(request, tuple(covariates), by)


def _no_repeats(smooths: list[SmoothCall]) -> tuple[SmoothCall, ...]:
    labels = [smooth.request.label for smooth in smooths]
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f"{label} appears more than once in the model.")
    return tuple(smooths)
