import os
import warnings

import numpy as np
import pytest
from hypothesis import settings

from sklearn_plm import exceptions
from sklearn_plm.datasets import load_heart, make_logistic

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    if os.environ.get("NUMBA_DISABLE_JIT") == "1":
        for item in items:
            if "compiled" in item.keywords:
                item.add_marker(pytest.mark.skip(reason="too heavy with the jit off"))


@pytest.fixture
def strict():
    """Make the package's own warnings errors, unless a test expects them."""
    with warnings.catch_warnings():
        for name in exceptions.__all__:
            if issubclass(category := getattr(exceptions, name), Warning):
                warnings.simplefilter("error", category)
        yield


@pytest.fixture
def assert_level():
    """Check that errors happen 5% of the time. Each case flags those of its independent runs.

    Over 400 runs, a rate of 5% exceeds 7.5% once in 100 times, and a rate of 10% does 19 times in
    20. So the cases are pooled for that bound, and each has its own at three standard errors.
    """

    def check(*cases, may_be_lower=False):
        rates, pooled = [np.mean(case) for case in cases], np.concatenate(cases)
        assert len(pooled) >= 400
        assert (0 if may_be_lower else 0.025) <= pooled.mean() <= 0.075, rates
        for rate, case in zip(rates, cases, strict=True):
            assert rate <= 0.05 + 3 * np.sqrt(0.05 * 0.95 / len(case)), rates

    return check


@pytest.fixture(params=["spline", "kernel"])
def backend(request):
    return request.param


@pytest.fixture
def heart():
    return load_heart()


@pytest.fixture
def base():
    return make_logistic(400, "base", random_state=0)
