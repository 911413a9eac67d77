"""Evaluation of the Python expressions in a formula, on columns alone."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy.builtins

from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.table import near_miss
from sklearn_plm._tables.text import not_a_number

State = dict[str, Any]


class Categorised(NamedTuple):
    """What ``C(data, contrast, levels)`` returns."""

    data: Any
    contrast: Any = None
    levels: Sequence[Any] | None = None


# Fixed, so that a formula means the same in a worker process as where it was written.
NAMESPACE: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__ if name != "Q"},
    "C": Categorised,
    "np": np,
}


@dataclass(frozen=True)
class Expression:
    """Compiled code that reads ``_columns`` and calls ``_transforms``.

    Attributes
    ----------
    transforms : tuple of (type, code)
        Each stateful transform, such as ``center``, innermost first, with the code that feeds
        it one chunk.
    only_categorises : bool
        Whether the expression is ``C()`` of a column.
    """

    source: str
    code: CodeType
    columns: tuple[str, ...]
    transforms: tuple[tuple[type, CodeType], ...]
    only_categorises: bool

    def evaluate(self, columns: Mapping[str, Column], states: Sequence[State]) -> Any:
        """Return the value, given what each transform has learned."""
        return self._run(self.code, columns, self._transforms(states))

    def memorise(self, columns: Mapping[str, Column], states: Sequence[State]) -> State:
        """Show a chunk to the last transform in `states`, and return its new state."""
        transforms = self._transforms(states)
        self._run(self.transforms[len(states) - 1][1], columns, transforms)
        return vars(transforms[-1])

    def finish(self, states: Sequence[State]) -> State:
        """Return the final state of the last transform in `states`."""
        transform = self._transforms(states)[-1]
        try:
            transform.memorize_finish()
        except ValueError as error:
            raise ValueError(f"Cannot evaluate {self.source}: {error}") from None
        return vars(transform)

    def _transforms(self, states: Sequence[State]) -> list[Any]:
        # patsy's transforms refuse to be pickled, so only their attributes are kept.
        transforms = [kind() for kind, _ in self.transforms[: len(states)]]
        for transform, state in zip(transforms, states, strict=True):
            vars(transform).update(state)
        return transforms

    def _run(self, code: CodeType, columns: Mapping[str, Column], transforms: list[Any]) -> Any:
        values = {name: _operand(columns[name]) for name in self.columns}
        try:
            with np.errstate(all="ignore"):  # the caller names the value that is not finite
                return eval(code, {**NAMESPACE, "_columns": values, "_transforms": transforms})
        except Exception as error:
            for name in self.columns:
                if isinstance(error, TypeError) and (levels := columns[name].levels):
                    raise not_a_number(name, levels) from None
            raise ValueError(f"Cannot evaluate {self.source}: {error}") from None


def _operand(column: Column) -> Any:
    if column.levels is not None:
        return pd.Categorical.from_codes(column.values, pd.Index(column.levels), validate=False)
    # Always a copy in double precision: integers overflow, and code may write to its input.
    return column.values.astype(bool if column.kind == "boolean" else float)


def column_name(node: ast.expr) -> str | None:
    """Return the name in ``name`` or ``Q("name")``; None for any other expression."""
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
            return str(name)
    return None


@lru_cache(maxsize=1024)
def compile_expression(source: str, names: tuple[str, ...]) -> Expression:
    """Compile `source` for a table with the columns `names`."""
    rewriter = _Rewriter(source, names)
    tree = rewriter.visit(ast.parse(source, mode="eval").body)
    match tree:
        case ast.Call(ast.Name("C"), [ast.Subscript(ast.Name("_columns")), *_]):
            only_categorises = True
        case _:
            only_categorises = False
    columns, transforms = tuple(rewriter.columns), tuple(rewriter.transforms)
    return Expression(source, _compile(tree), columns, transforms, only_categorises)


def _compile(node: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")


def _item(container: str, key: str | int) -> ast.expr:
    return ast.Subscript(ast.Name(container, ast.Load()), ast.Constant(key), ast.Load())


class _Rewriter(ast.NodeTransformer):
    """Looks columns up by name, so that a column called C or np hides no function."""

    def __init__(self, source: str, names: tuple[str, ...]) -> None:
        self._source, self._names = source, names
        self.columns: dict[str, None] = {}
        self.transforms: list[tuple[type, CodeType]] = []

    def _column(self, name: str) -> ast.expr:
        if name not in self._names:
            raise ValueError(
                f"The formula uses {name!r}, but X has no such column."
                + near_miss(name, self._names)
            )
        self.columns[name] = None
        return _item("_columns", name)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_function = node.id in NAMESPACE or hasattr(builtins, node.id)
        if is_function and node.id not in self._names and node.id != self._source:
            return node
        return self._column(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_numpy = isinstance(node.value, ast.Name) and node.value.id == "np"
        return node if is_numpy else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (name := column_name(node)) is not None:
            return self._column(name)
        if not isinstance(node.func, ast.Name):
            return self.generic_visit(node)
        function = node.func.id
        if function in ("s", "offset"):
            raise ValueError(f"{function}() must be a term of its own, not part of {self._source}.")
        if function == "te" and all(map(column_name, node.args)):
            raise ValueError(
                f"{self._source} would be a plain product, because patsy's te() takes bases such "
                "as cr(w, df=4). For a joint smooth, write s() with both covariates."
            )
        if function not in NAMESPACE and not hasattr(builtins, function):
            raise ValueError(
                f"The formula calls {function}(), which is unknown. It can use patsy's functions, "
                "and numpy's as in np.log(x)."
            )
        arguments = [self.visit(each) for each in node.args], [self.visit(k) for k in node.keywords]
        kind = getattr(NAMESPACE.get(function), "__patsy_stateful_transform__", None)
        if kind is None:
            return ast.Call(node.func, *arguments)

        def call(method: str) -> ast.expr:
            return ast.Call(ast.Attribute(transform, method, ast.Load()), *arguments)

        transform = _item("_transforms", len(self.transforms))
        self.transforms.append((kind, _compile(call("memorize_chunk"))))
        return call("transform")
