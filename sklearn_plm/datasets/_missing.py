"""Rules that delete outcomes from simulated data."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.special import expit

from sklearn_plm._numerics.options import check_between, check_option


def make_missing(
    data: pd.DataFrame, mechanism: str = "mcar", rate: float | None = None, random_state: Any = None
) -> pd.DataFrame:
    """Return a copy of simulated data in which some of the outcomes ``y`` are NaN.

    Parameters
    ----------
    data : DataFrame
        From one of the other generators.
    mechanism : {"mcar", "mar", "auxiliary"}, default="mcar"
        The log odds that an outcome is observed. "mcar": a constant, for 30% missing. "mar":
        0.5 x1 + 0.3 w − 0.4, the rule of Das and Ruidas, which deletes about half. "auxiliary":
        0.3 + 1.2 (a − 0.5) + 0.8 x1, where the new column ``a`` is y plus noise of sd 0.7.
    rate : float, optional
        Shift those log odds so that this share is missing on average.
    random_state : int or Generator, optional
        The source of randomness.

    Returns
    -------
    DataFrame
        With the column ``propensity``, each outcome's true chance of being observed.
    """
    check_option("mechanism", mechanism, ("mcar", "mar", "auxiliary"))
    if rate is not None:
        check_between("rate", rate, 0, 1)
    rng = np.random.default_rng(random_state).spawn(1)[0]
    log_odds = np.full(len(data), np.log(0.7 / 0.3))
    if mechanism == "mar":
        log_odds = 0.5 * data["x1"] + 0.3 * data["w" if "w" in data else "w1"] - 0.4
    elif mechanism == "auxiliary":
        data = data.assign(a=data["y"] + 0.7 * rng.standard_normal(len(data)))
        log_odds = 0.3 + 1.2 * (data["a"] - 0.5) + 0.8 * data["x1"]
    log_odds = np.asarray(log_odds)
    if rate is not None:
        log_odds = log_odds + optimize.brentq(lambda c: expit(-log_odds - c).mean() - rate, -50, 50)
    propensity = expit(log_odds)
    y = np.where(rng.random(len(data)) < propensity, data["y"], np.nan)
    return data.assign(y=y, propensity=propensity)
