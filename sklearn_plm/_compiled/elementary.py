"""Elementary functions that are numpy's or scipy's on arrays, and also work inside kernels.

There numba would call the C library once for each row, which takes ten times as long as numpy
and stops the loop around it from vectorising. The series here keep about fourteen digits,
for arguments and results that are normal numbers.
"""

import math
from typing import Any

import numpy as np
from numba.extending import overload
from scipy import special

from sklearn_plm._compiled.jit import INLINE_OPTIONS
from sklearn_plm._typing import Numbers

_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ARTANH_SERIES = tuple(1 / power for power in range(21, 0, -2))
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_BITS_OF_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))


def exp(x: Numbers) -> Numbers:
    """Return the exponential."""
    return np.exp(x)


def log(x: Numbers) -> Numbers:
    """Return the natural logarithm."""
    return np.log(x)


def log1p(x: Numbers) -> Numbers:
    """Return log(1 + x), for x that is not negative."""
    return np.log1p(x)


def normal_cdf(x: Numbers) -> Numbers:
    """Return the standard normal distribution function."""
    return special.ndtr(x)


def exp_by_series(x: float) -> float:
    """Split off a power of two, and sum Taylor's series for the rest."""
    power = np.rint(x * (1 / _LOG_2))
    rest, total = x - power * _LOG_2, 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return total * np.int64(np.int64(power + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float64)


def log_by_series(x: float) -> float:
    """Split off a power of two, and take the rest as 2 artanh((m − 1) / (m + 1))."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (power << _MANTISSA_BITS)).view(np.float64)
    ratio, total = (mantissa - 1) / (mantissa + 1), 0.0
    for coefficient in _ARTANH_SERIES:
        total = total * (ratio * ratio) + coefficient
    return power * _LOG_2 + 2 * ratio * total


def log1p_by_series(x: float) -> float:
    """Take Taylor's series where adding one would cost x its digits."""
    near = x * (1 - x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x / 5))))
    return near if x < 0.002 else log(1 + x)


def normal_cdf_by_erfc(x: float) -> float:
    """Use the C library, which numba can call."""
    return math.erfc(-x * 0.5**0.5) / 2


_in_kernels: dict[str, Any] = {"strict": False, "jit_options": INLINE_OPTIONS}
overload(exp, **_in_kernels)(lambda x: exp_by_series)
overload(log, **_in_kernels)(lambda x: log_by_series)
overload(log1p, **_in_kernels)(lambda x: log1p_by_series)
overload(normal_cdf, **_in_kernels)(lambda x: normal_cdf_by_erfc)
