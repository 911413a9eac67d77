"""Power and sample size for tau*, by the normal approximation of Das and Ruidas."""

import math

from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from sklearn_plm._numerics.options import check_between


def tau_star_power(tau: float, n: float, sigma: float, level: float = 0.05) -> float:
    """Approximate the power to detect a given tau*, by formula 4.1 of Das and Ruidas.

    It is the power of a two-sided z-test of ``sqrt(n) * tau / sigma``. `independence_test` uses
    the narrower law that holds under independence, so it usually has more power than this.

    Parameters
    ----------
    tau : float
        The true tau*.
    n : int
        The number of rows.
    sigma : float
        The standard deviation of ``sqrt(n)`` times the estimate, such as the ``sigma`` of
        `independence_test` on pilot data.
    level : float, default=0.05
        The level of the test.

    Returns
    -------
    float
        The probability of rejecting independence.

    Examples
    --------
    >>> from sklearn_plm.dependence import tau_star_power
    >>> round(tau_star_power(0.05, n=250, sigma=0.5), 3)
    0.353
    """
    check_between("tau", tau, -1, 1)
    check_between("n", n, 0)
    check_between("sigma", sigma, 0)
    check_between("level", level, 0, 1)
    return _two_sided_power(math.sqrt(n) * tau / sigma, level)


def tau_star_sample_size(tau: float, sigma: float, power: float = 0.8, level: float = 0.05) -> int:
    """Find the fewest rows at which `tau_star_power` reaches `power`.

    Parameters
    ----------
    tau : float
        The true tau*, above zero.
    sigma : float
        The standard deviation of ``sqrt(n)`` times the estimate.
    power : float, default=0.8
        The power wanted, above `level`.
    level : float, default=0.05
        The level of the test.

    Returns
    -------
    int
        The number of rows; at least the four that tau* needs.

    Examples
    --------
    >>> from sklearn_plm.dependence import tau_star_sample_size
    >>> tau_star_sample_size(0.05, sigma=0.5)
    785
    """
    check_between("tau", tau, 0, 1)
    check_between("sigma", sigma, 0)
    check_between("level", level, 0, 1)
    check_between("power", power, level, 1)
    enough = ndtri(power) - ndtri(level / 2) + 1  # the upper tail alone is then past `power`
    shift = brentq(lambda shift: _two_sided_power(shift, level) - power, 0, enough)
    return max(math.ceil((shift * sigma / tau) ** 2), 4)


def _two_sided_power(shift: float, level: float) -> float:
    lower = ndtri(level / 2)
    return float(ndtr(lower + shift) + ndtr(lower - shift))
