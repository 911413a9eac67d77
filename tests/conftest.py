import os
import warnings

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


@pytest.fixture(params=["spline", "kernel"])
def backend(request):
    return request.param


@pytest.fixture
def heart():
    return load_heart()


@pytest.fixture
def base():
    return make_logistic(400, "base", random_state=0)
