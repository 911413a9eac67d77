import numpy as np
import pytest
from scipy import stats

from sklearn_plm.dependence import tau_star_power, tau_star_sample_size


@pytest.mark.parametrize("tau", [0, 0.01, 0.05, 0.3])
@pytest.mark.parametrize("level", [0.01, 0.05])
def test_power_is_that_of_a_two_sided_z_test(tau, level):
    statistic = stats.norm(np.sqrt(250) * tau / 0.5)
    critical = stats.norm.isf(level / 2)
    expected = statistic.sf(critical) + statistic.cdf(-critical)
    assert tau_star_power(tau, 250, 0.5, level) == pytest.approx(expected)


@pytest.mark.parametrize("power", [0.06, 0.8, 0.999])
def test_sample_size_is_the_smallest_that_reaches_the_power(power):
    n = tau_star_sample_size(0.01, 0.3, power)
    assert tau_star_power(0.01, n - 1, 0.3) < power <= tau_star_power(0.01, n, 0.3)


def test_sample_size_is_enough_to_compute_tau_star():
    assert tau_star_sample_size(0.6, 0.01) == 4


@pytest.mark.parametrize("bad", [{"tau": np.nan}, {"n": 0}, {"sigma": -1}, {"level": "5%"}])
def test_power_names_a_bad_argument(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must"):
        tau_star_power(**{"tau": 0.1, "n": 100, "sigma": 0.3} | bad)


@pytest.mark.parametrize("bad", [{"tau": 0}, {"power": 0.01}, {"power": 80}])
def test_sample_size_names_a_bad_argument(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must"):
        tau_star_sample_size(**{"tau": 0.1, "sigma": 0.3} | bad)
