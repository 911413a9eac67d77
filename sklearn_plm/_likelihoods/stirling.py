"""The gamma function, in a form whose differences keep their digits."""

import numpy as np
from scipy import special

from sklearn_plm._typing import Array

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


def stirling_remainder(x: Array | float) -> Array:
    """Return log Γ(x) − (x − ½) log x + x − ½ log 2π, which falls as 1 / 12x."""
    square = 1 / np.square(x)
    series = (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / x
    return np.where(
        x > 20, series, special.gammaln(x) - (x - 0.5) * np.log(x) + x - _LOG_ROOT_TWO_PI
    )
