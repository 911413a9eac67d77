"""From a formula's text to its terms, by patsy's grammar. No part of it may vanish."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from patsy import EvalFactor, PatsyError
from patsy.parse_formula import parse_formula

from sklearn_plm._formula.spellings import POWER, RANDOM_EFFECT, syntax_hint
from sklearn_plm._terms.layout import check_width

# The code of each factor in a term.
Product = tuple[str, ...]


class _Sum(NamedTuple):
    """Distinct terms, and whether the intercept was added, removed or not mentioned."""

    terms: list[Product]
    intercept: bool | None = None


@lru_cache(maxsize=128)
def split_formula(formula: str) -> tuple[str | None, tuple[Product, ...]]:
    """Return the outcome's code, if any, and each term's factors; the intercept has none."""
    try:
        *left, right = map(_expand, parse_formula(formula.strip()).args)
    except (PatsyError, SyntaxError) as error:  # a PatsyError cannot cross between processes
        raise ValueError(
            f"Cannot read the formula {formula!r}: {error}\n{syntax_hint(formula)}"
        ) from None
    sizes = [len(term) for term in left[0].terms] if left else [1]
    if sizes not in ([1], [1, 1]) or (left and left[0].intercept is not None):
        raise ValueError(
            f"The formula {formula!r} must have at most one outcome, left of the ~. Write "
            "arithmetic as I(a + b)."
        )
    outcome = left[0].terms[0][0] if left else None
    if len(sizes) == 2:  # cases + controls
        outcome = ast.unparse(ast.parse(f"({outcome}) + ({left[0].terms[1][0]})"))
    return outcome, ((),) * (right.intercept is not False) + tuple(right.terms)


def _expand(node: Any) -> _Sum:
    match node.type, node.args:
        case (("+" | "-"), _):
            return _sum(node)
        case (("ZERO" | "ONE"), _):
            return _Sum([], node.type == "ONE")
        case "PYTHON_EXPR", _:
            return _Sum([(_code(node.token.extra),)])
        case "**", [base, exponent]:
            return _Sum(_power(_operand(base, node), exponent, node))
        case (("*" | ":" | "/"), [first, second]):
            left, right = _operand(first, node), _operand(second, node)
            if len(left) == 1 and left == right:
                raise ValueError(f"{_text(node)} is just {_text(first)} in a formula. {POWER}")
            if node.type == "/":
                whole = tuple(code for term in left for code in term)
                return _Sum(_distinct(left + _products([whole], right)))
            return _Sum(_distinct((left + right) * (node.type == "*") + _products(left, right)))
        case "~", _:
            raise ValueError("A formula can hold only one ~.")
    raise ValueError(f"{_text(node)} is a number, not a term. Write arithmetic as I(x + 2).")


def _sum(node: Any) -> _Sum:
    """Add and remove terms in a loop, because a long formula is a deep tree."""
    steps = []
    while node.type in ("+", "-") and len(node.args) == 2:
        steps.append((node.type, node.args[1]))
        node = node.args[0]
    steps.append((node.type, node.args[0]) if node.type in ("+", "-") else ("+", node))
    terms: dict[frozenset[str], Product] = {}
    intercept = None
    for sign, operand in reversed(steps):
        part = _expand(operand)
        if part.intercept is not None:
            intercept = part.intercept == (sign == "+")
        if sign == "+":
            for term in part.terms:
                terms.setdefault(frozenset(term), term)
        elif part.terms and not [term for term in part.terms if terms.pop(frozenset(term), None)]:
            raise ValueError(
                f"The formula removes {_text(operand)}, which is not among the terms before it. "
                "Write a difference as I(a - b)."
            )
    return _Sum(list(terms.values()), intercept)


def _operand(node: Any, parent: Any) -> list[Product]:
    if node.type == "NUMBER" or (part := _expand(node)).intercept is not None:
        raise ValueError(
            f"{_text(parent)} combines a term with a number. Write arithmetic as "
            f"I({_text(parent)})."
        )
    return part.terms


def _power(terms: list[Product], exponent: Any, node: Any) -> list[Product]:
    order = exponent.token.extra if exponent.type in ("ONE", "NUMBER") else ""
    if len(terms) < 2 or not order.isdigit() or not int(order):
        raise ValueError(f"{_text(node)} is no power in a formula. {POWER}")
    result = terms
    for _ in range(1, min(int(order), len(terms))):
        result = _distinct(result + _products(terms, result))
    return result


def _products(left: list[Product], right: list[Product]) -> list[Product]:
    products: dict[frozenset[str], Product] = {}
    for one in left:
        for other in right:
            products.setdefault(frozenset(one + other), tuple(dict.fromkeys(one + other)))
        check_width(len(products))
    return list(products.values())


def _distinct(terms: Iterable[Product]) -> list[Product]:
    first: dict[frozenset[str], Product] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    return list(first.values())


def _code(text: str) -> str:
    code = EvalFactor(text).code
    match ast.parse(code, mode="eval").body:
        case ast.BinOp(op=ast.BitOr()):
            raise ValueError(f"Cannot read {code}. {RANDOM_EFFECT}")
    return code


def _text(node: Any) -> str:
    return node.origin.relevant_code()
