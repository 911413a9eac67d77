"""Simulated yes/no outcomes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from sklearn_plm._numerics.options import check_option
from sklearn_plm._typing import Array

Truth = Callable[..., Array]

# Each takes the predictor of the base design, then x1, x2 and w.
_VARIANTS: dict[str, Truth] = {
    "base": lambda eta, x1, x2, w: expit(eta),
    "rare": lambda eta, x1, x2, w: expit(eta - 3.5),
    "quad": lambda eta, x1, x2, w: expit(eta + 0.3 * (x1**2 - 1)),
    "wave": lambda eta, x1, x2, w: expit(eta + 0.6 * np.sin(3 * x1)),
    "x1x2": lambda eta, x1, x2, w: expit(eta + 0.5 * x1 * x2),
    "x1w": lambda eta, x1, x2, w: expit(eta + 1.6 * x1 * (w - 0.5)),
    "scale": lambda eta, x1, x2, w: expit(eta / np.exp(1.5 * (w - 0.5))),
    "cloglog": lambda eta, x1, x2, w: -np.expm1(-np.exp(eta)),
    "flip": lambda eta, x1, x2, w: 0.1 + 0.8 * expit(2.5 * eta),
}
# Each takes the predictor and w. The latent error of Models II to IV is integrated out.
_MODELS: dict[str, Truth] = {
    "I": lambda eta, w: expit(eta),
    "II": lambda eta, w: ndtr((2 * eta + 0.3 * w) / np.sqrt(1 - 0.3**2)),
    "III": lambda eta, w: ndtr((2 * eta + 0.6 * w) / np.sqrt(1 - 0.6**2)),
    "IV": lambda eta, w: ndtr(2 * eta + 0.5 * np.sin(2 * np.pi * w)),
}
_TWO_SMOOTHS = {"table1": (1.0, -1.0), "speed": (1.0, -1.0, 0.5, 0.0, 0.25)}


def make_logistic(
    n_samples: int = 400, design: str = "base", random_state: Any = None
) -> pd.DataFrame:
    """Simulate a yes/no outcome ``y``, with its true probability ``p``.

    Each w is uniform on (0, 1), and each x is standard normal unless stated. With
    η = x1 − x2 + sin 2πw, the designs are:

    =================  ===========================================================
    base, rare         logit p = η; η − 3.5
    quad, wave         logit p = η + 0.3 (x1² − 1); η + 0.6 sin 3x1
    x1x2, x1w          logit p = η + 0.5 x1 x2; η + 1.6 x1 (w − 0.5)
    scale              logit p = η / exp(1.5 (w − 0.5))
    cloglog, flip      p = 1 − exp(−exp η); 0.1 + 0.8 expit(2.5 η)
    I, II, III, IV     the models of Das and Ruidas, with uniform x1 and x2
    table1             logit p = x1 − x2 + 2 (w1 − 0.5)² + sin 2πw2, as in their Table 1
    speed              the same, plus 0.5 x3 + 0 x4 + 0.25 x5
    =================  ===========================================================

    Parameters
    ----------
    n_samples : int, default=400
        The number of rows.
    design : str, default="base"
        One of those above.
    random_state : int or Generator, optional
        The source of randomness.

    Returns
    -------
    DataFrame
        The covariates, then ``p`` and ``y``.

    Examples
    --------
    >>> from sklearn_plm.datasets import make_logistic
    >>> list(make_logistic(100, "table1", random_state=0))
    ['x1', 'x2', 'w1', 'w2', 'p', 'y']
    """
    check_option("design", design, [*_VARIANTS, *_MODELS, *_TWO_SMOOTHS])
    rng = np.random.default_rng(random_state)
    if design in _TWO_SMOOTHS:
        slopes = _TWO_SMOOTHS[design]
        x, (w1, w2) = rng.standard_normal((len(slopes), n_samples)), rng.random((2, n_samples))
        columns = {f"x{i}": column for i, column in enumerate(x, 1)} | {"w1": w1, "w2": w2}
        eta = slopes @ x + 2 * (w1 - 0.5) ** 2 + np.sin(2 * np.pi * w2)
        return _with_outcome(columns, expit(eta), rng)
    x1, x2 = (rng.random if design in _MODELS else rng.standard_normal)((2, n_samples))
    w = rng.random(n_samples)
    if design in _MODELS:
        p = _MODELS[design](x1 - x2 + 2 * (w - 0.5) ** 2, w)
    else:
        p = _VARIANTS[design](x1 - x2 + np.sin(2 * np.pi * w), x1, x2, w)
    return _with_outcome({"x1": x1, "x2": x2, "w": w}, p, rng)


def make_confounded(
    n_samples: int = 500,
    frequency: float = 2,
    noise: float = 0.5,
    amplitude: float = 1.0,
    random_state: Any = None,
) -> pd.DataFrame:
    """Simulate a yes/no outcome where a linear covariate follows the smooth one.

    With c = sin(frequency π w): x1 = c + noise e, and logit p = 0.5 x1 − 0.5 x2 + amplitude c.

    Parameters
    ----------
    n_samples : int, default=500
        The number of rows.
    frequency, noise, amplitude : float
        As above.
    random_state : int or Generator, optional
        The source of randomness.

    Returns
    -------
    DataFrame
        The columns ``x1, x2, w, p, y``.
    """
    rng = np.random.default_rng(random_state)
    (error, x2), w = rng.standard_normal((2, n_samples)), rng.random(n_samples)
    curve = np.sin(frequency * np.pi * w)
    x1 = curve + noise * error
    p = expit(0.5 * x1 - 0.5 * x2 + amplitude * curve)
    return _with_outcome({"x1": x1, "x2": x2, "w": w}, p, rng)


def _with_outcome(columns: dict[str, Array], p: Array, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame({**columns, "p": p, "y": (rng.random(len(p)) < p).astype(int)})
