"""From the text of an expression to code that looks its columns up by name."""

from __future__ import annotations

import ast
import builtins
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from sklearn_plm._formula.expressions import NAMESPACE, Expression
from sklearn_plm._formula.spellings import CONSTANTS, POWER, unknown_function
from sklearn_plm._tables.table import near_miss
from sklearn_plm._tables.text import composed

_TIME_WORDS = ("dt", "between", "datetime64", "timedelta64", "Timestamp", "Timedelta")


class Scope(NamedTuple):
    """The names that code may use: columns, and the user's own, each with its stateful class."""

    columns: tuple[str, ...]
    defined: tuple[tuple[str, type | None], ...] = ()

    @classmethod
    def of(cls, columns: tuple[str, ...], namespace: Mapping[str, Any] | None) -> Scope:
        """Describe `namespace` without its values, which need not be hashable."""
        if not namespace:
            return cls(columns)
        return cls(columns, tuple((name, _stateful(value)) for name, value in namespace.items()))


def _stateful(function: Any) -> type | None:
    return getattr(function, "__patsy_stateful_transform__", None)


def _column_name(node: ast.expr) -> str | None:
    """Return the name in ``name`` or ``Q("name")``; None for any other expression."""
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
            return str(name)
    return None


@lru_cache(maxsize=4096)
def compile_expression(source: str, scope: Scope) -> Expression:
    """Compile `source` for the names in `scope`."""
    tree = ast.parse(source, mode="eval").body
    rewriter = _Rewriter(source, scope)
    keeps_integers = all(map(_cannot_overflow, ast.walk(tree)))
    tree = rewriter.visit(tree)
    match tree:
        case ast.Call(ast.Name("C"), [first, *_]):
            only_categorises = _is_column(first) and sum(map(_is_column, ast.walk(tree))) == 1
        case _:
            only_categorises = False
    return Expression(
        source,
        _compile(tree),
        tuple(rewriter.columns),
        tuple(rewriter.used),
        tuple(rewriter.transforms),
        _is_column(tree),
        only_categorises,
        (rewriter.needs_series or bool(rewriter.used)) and not rewriter.needs_arrays,
        rewriter.needs_times or bool(rewriter.used),
        keeps_integers,
    )


def _is_column(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(ast.Name("_columns")):
            return True
    return False


def _cannot_overflow(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(op=ast.Mod() | ast.FloorDiv(), right=divisor):
            return isinstance(divisor, ast.Constant) and bool(divisor.value)
        case ast.BinOp(left, op, right):
            is_constant = isinstance(left, ast.Constant) and isinstance(right, ast.Constant)
            return is_constant or isinstance(op, ast.BitAnd | ast.BitOr)
        case ast.Call(ast.Name(function) | ast.Attribute(attr=function)):
            return function in ("C", "I", "Q", "Treatment", "isin", "between", "eq", "ne")
        case ast.UnaryOp(operand=operand):
            return isinstance(operand, ast.Constant | ast.Compare | ast.Call)
    return True


def _compile(node: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")


def _item(container: str, key: str | int) -> ast.expr:
    return ast.Subscript(ast.Name(container, ast.Load()), ast.Constant(key), ast.Load())


def _as_name(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _starts_with_number(node: ast.expr) -> bool:
    while isinstance(node, ast.BinOp | ast.UnaryOp):
        node = node.left if isinstance(node, ast.BinOp) else node.operand
    return isinstance(node, ast.Constant) and not isinstance(node.value, bool)


class _Rewriter(ast.NodeTransformer):
    """Looks columns up by name, so that a column called C or np hides no function."""

    def __init__(self, source: str, scope: Scope) -> None:
        self._source, self._names, self._defined = source, scope.columns, dict(scope.defined)
        self.columns: dict[str, None] = {}
        self.used: dict[str, None] = {}
        self.transforms: list[tuple[type, CodeType]] = []
        self.needs_series = self.needs_arrays = self.needs_times = False

    def _column(self, name: str) -> ast.expr:
        if name not in self._names:  # Python changes the Unicode form of names
            alike = [each for each in self._names if _as_name(each) == _as_name(name)]
            if len(alike) != 1:
                hint = CONSTANTS.get(name) or near_miss(name, self._names)
                if name != self._source and "There is" not in hint:
                    hint += " A value of your own goes in namespace=."
                raise ValueError(f"The formula uses {name!r}, but X has no such column.{hint}")
            name = alike[0]
        self.columns[name] = None
        return _item("_columns", name)

    def _is_known(self, name: str) -> bool:
        """Whether `name` is the user's, patsy's or Python's. The user's are recorded."""
        if name in self._defined:
            self.used[name] = None
        return name in self._defined or name in NAMESPACE or hasattr(builtins, name)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._names or node.id == self._source or not self._is_known(node.id):
            return self._column(node.id)
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return ast.Constant(composed(node.value))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.needs_times |= node.attr in _TIME_WORDS
        if isinstance(node.value, ast.Name) and node.value.id == "np":
            return node
        if (dotted := ast.unparse(node)) in self._names and dotted.split(".")[0] not in self._names:
            return self._column(dotted)
        self.needs_series = True
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        for side in node.left, *node.comparators:
            self.needs_times |= isinstance(side, ast.Constant) and isinstance(side.value, str)
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        chain = [node]  # in a loop, because a long sum is a deep tree
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        for link in chain:
            if isinstance(link.op, ast.BitXor) and _starts_with_number(link.right):
                raise ValueError(f"Cannot read {self._source}. {POWER}")
        chain[-1].left = self.visit(chain[-1].left)
        for link in reversed(chain):
            link.right = self.visit(link.right)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (name := _column_name(node)) is not None:
            return self._column(name)
        if getattr(node.func, "attr", None) == "clip" and {"min", "max"} & {
            keyword.arg for keyword in node.keywords
        }:
            self.needs_arrays = True  # only numpy's clip has those keywords
        if not isinstance(node.func, ast.Name):
            return self.generic_visit(node)
        function = node.func.id
        if function in ("s", "offset"):
            raise ValueError(f"{function}() must be a term of its own, not part of {self._source}.")
        if function == "te" and all(map(_column_name, node.args)):
            raise ValueError(
                f"{self._source} would be a plain product, because patsy's te() takes bases such "
                "as cr(w, df=4). For a joint smooth, write s() with both covariates."
            )
        if not self._is_known(function):
            raise ValueError(unknown_function(function))
        arguments = [self.visit(each) for each in node.args], [self.visit(k) for k in node.keywords]
        kind = self._defined.get(function, _stateful(NAMESPACE.get(function)))
        if kind is None:
            return ast.Call(node.func, *arguments)

        def call(method: str) -> ast.expr:
            return ast.Call(ast.Attribute(transform, method, ast.Load()), *arguments)

        transform = _item("_transforms", len(self.transforms))
        self.transforms.append((kind, _compile(call("memorize_chunk"))))
        return call("transform")
