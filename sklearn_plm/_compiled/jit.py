"""The decorators that compile hot loops."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
}
INLINE_OPTIONS: dict[str, Any] = {**_OPTIONS, "forceinline": True}


def jit(kernel: Kernel) -> Kernel:
    """Compile `kernel` on first use, and cache the result on disk where that is allowed.

    Kernels are serial and release the GIL, so callers can spread them over threads. Kernels that
    call each other must share a file, or numba's cache goes stale.
    """
    try:
        return numba.njit(cache=True, **_OPTIONS)(kernel)
    except RuntimeError:  # numba found no writable folder
        return numba.njit(**_OPTIONS)(kernel)


def inlined(function: Kernel) -> Kernel:
    """Let kernels call `function` on numbers. It stays plain Python, for use on arrays."""
    return register_jitable(**INLINE_OPTIONS)(function)
