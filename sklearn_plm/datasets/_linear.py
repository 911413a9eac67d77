"""Simulated continuous outcomes, after Inglot and Ledwina."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import eval_sh_legendre

from sklearn_plm._numerics.options import check_option
from sklearn_plm._typing import Array

_ERRORS: dict[str, Callable[[np.random.Generator, float, int], Array]] = {
    "gaussian": lambda rng, sd, n: rng.normal(0, sd, n),
    "laplace": lambda rng, rate, n: rng.laplace(0, 1 / rate, n),
    "mixture": lambda rng, mu, n: rng.normal(np.where(rng.random(n) < 0.7, mu / 0.7, -mu / 0.3)),
    "t": lambda rng, dof, n: rng.standard_t(dof, n),
    "lognormal": lambda rng, sd, n: rng.lognormal(0, sd, n) - np.exp(sd**2 / 2),
}
_DEPARTURES: dict[str | None, Callable[[Array, float], Array]] = {
    None: lambda x, shape: 0 * x,
    "r1": lambda x, o: np.cos(np.pi * o * x),
    "r2": lambda x, s: np.sqrt(2 * s + 1) * eval_sh_legendre(int(s), x),
    "r4": lambda x, a: np.maximum(x - a, 0),
    "r5": lambda x, b: np.arctan(b * (2 * x - 1)),
}


def make_linear(
    n_samples: int = 300,
    errors: str = "gaussian",
    error_parameter: float = 1.0,
    departure: str | None = None,
    shape: float = 2,
    size: float = 1.0,
    random_state: Any = None,
) -> pd.DataFrame:
    """Simulate y = 1 + 2x + size r(x) + ε, with x uniform on (0, 1).

    Parameters
    ----------
    n_samples : int, default=300
        The number of rows.
    errors : {"gaussian", "laplace", "mixture", "t", "lognormal"}, default="gaussian"
        The law of ε, which has mean zero.
    error_parameter : float, default=1.0
        In that order: the standard deviation; the rate; μ in 0.7 N(μ/0.7, 1) + 0.3 N(−μ/0.3, 1);
        the degrees of freedom; the standard deviation of the logarithm.
    departure : {"r1", "r2", "r4", "r5"}, optional
        r(x) is cos(shape πx); the normalised Legendre polynomial of degree `shape`;
        max(x − shape, 0); or arctan(shape (2x − 1)). By default the linear model is true.
    shape, size : float
        As above.
    random_state : int or Generator, optional
        The source of randomness.

    Returns
    -------
    DataFrame
        The columns ``x`` and ``y``.
    """
    check_option("errors", errors, _ERRORS)
    check_option("departure", departure, _DEPARTURES)
    rng = np.random.default_rng(random_state)
    x = rng.random(n_samples)
    mean = 1 + 2 * x + size * _DEPARTURES[departure](x, shape)
    return pd.DataFrame({"x": x, "y": mean + _ERRORS[errors](rng, error_parameter, n_samples)})
