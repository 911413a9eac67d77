"""LAPACK's inverse of a positive matrix, for use inside compiled loops.

numba offers only the general inverse, which does three times the work and gives no determinant.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.core.typing import signature
from numba.extending import get_cython_function_address, overload
from scipy.linalg import lapack

from sklearn_plm._typing import Array

_UPPER = ord("U")  # LAPACK stores by columns, so this is our lower triangle


def factorise(matrix: Array) -> bool:
    """Overwrite the lower triangle with its Cholesky factor, and say whether it has one."""
    return bool(lapack.dpotrf(matrix.T, clean=False, overwrite_a=True)[1] == 0)


def invert_factored(matrix: Array) -> bool:
    """Overwrite that factor with the lower triangle of the inverse."""
    return bool(lapack.dpotri(matrix.T, overwrite_c=True)[1] == 0)


def _compile_as(function: Any, routine: str) -> None:
    # Called by a symbol and not by its address, or numba could not cache the caller.
    symbol = f"sklearn_plm_{routine}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_lapack", routine))
    external: Any = types.ExternalFunction(symbol, signature(types.void, *[types.voidptr] * 5))

    def call(matrix: Array) -> bool:  # pragma: no cover - runs only compiled
        side, size, status = np.empty(1, np.uint8), np.empty(1, np.int32), np.empty(1, np.int32)
        side[0], size[0] = _UPPER, len(matrix)
        external(side.ctypes, size.ctypes, matrix.ctypes, size.ctypes, status.ctypes)
        return status[0] == 0

    overload(function, strict=False)(lambda matrix: call)


_compile_as(factorise, "dpotrf")
_compile_as(invert_factored, "dpotri")
