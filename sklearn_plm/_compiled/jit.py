"""The decorators that compile hot loops."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

from sklearn_plm._typing import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}
INLINE_OPTIONS: dict[str, Any] = {**_OPTIONS, "forceinline": True}


def jit(kernel: Function) -> Function:
    """Compile `kernel` on first use, and cache the result on disk where that is allowed.

    Kernels are serial and release the GIL, so callers can spread them over threads. Kernels that
    call each other must share a file, or numba's cache goes stale.
    """
    try:
        return numba.njit(cache=True, **_OPTIONS)(kernel)
    except RuntimeError:  # numba found no writable folder
        return numba.njit(**_OPTIONS)(kernel)


def subroutine(function: Function) -> Function:
    """Compile `function` as a part of its callers, which spares it a wrapper for Python."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Let kernels call `function` on numbers. It stays plain Python, for use on arrays."""
    return register_jitable(**INLINE_OPTIONS)(function)


def read_only(values: Array) -> Array:
    """Return a view that cannot be written to. A kernel would be compiled once for each kind."""
    view = values.view()
    view.setflags(write=False)
    return view
