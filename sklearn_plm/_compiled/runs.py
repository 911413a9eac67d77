"""Runs of four adjacent numbers, which compiled code handles as one vector register.

A cubic B-spline has four non-zero values in a row, so the hot loops all work in fours, and numba
does not vectorise such short loops by itself. Positions index a flat, contiguous float array and
are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from sklearn_plm._typing import Array

RUN = 4
# Rows that stay in the fastest cache while a kernel goes over them several times.
TILE = 256


def load(values: Array, position: Any) -> Array:
    """Return the run that starts at `position`."""
    return values[position : position + RUN].copy()


def store(values: Array, position: Any, run: Array) -> None:
    """Write `run` at `position`."""
    values[position : position + RUN] = run


def multiply_add(factor: float, run: Array, addend: Array) -> Array:
    """Return ``factor * run + addend``."""
    return factor * run + addend


_VECTOR = ir.VectorType(ir.DoubleType(), RUN)
_FLAT = types.Array(types.float64, 1, "C")


class _RunType(types.Type):
    pass


_RUN_TYPE = _RunType("sklearn_plm_run")


@register_model(_RunType)
class _RunModel(models.PrimitiveModel):  # pragma: no cover - runs only in the compiler
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, arguments: Any) -> Any:  # pragma: no cover
    data = context.make_array(_FLAT)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def _load(typing: Any, values: Any, position: Any) -> Any:  # pragma: no cover
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, arguments), align=8)

    return _RUN_TYPE(values, types.intp), emit


@intrinsic
def _store(typing: Any, values: Any, position: Any, run: Any) -> Any:  # pragma: no cover
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, arguments), align=8)
        return context.get_dummy_value()

    return types.none(_FLAT, types.intp, run), emit


@intrinsic
def _multiply_add(typing: Any, factor: Any, run: Any, addend: Any) -> Any:  # pragma: no cover
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        spread = ir.Constant(_VECTOR, ir.Undefined)
        for lane in range(RUN):
            spread = builder.insert_element(spread, arguments[0], ir.IntType(32)(lane))
        product = builder.fmul(spread, arguments[1], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return _RUN_TYPE(types.float64, run, addend), emit


def _compile_as(function: Any, implementation: Any) -> None:
    options: Any = {"strict": False, "jit_options": {"forceinline": True}}
    overload(function, **options)(lambda *argument_types: lambda *args: implementation(*args))


_compile_as(load, _load)
_compile_as(store, _store)
_compile_as(multiply_add, _multiply_add)
