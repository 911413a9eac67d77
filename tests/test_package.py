import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sklearn_plm

PACKAGE = Path(sklearn_plm.__file__).parent
NUMERICAL = [
    *["exceptions", "_typing", "_compiled", "_numerics", "dependence", "_likelihoods", "_terms"],
    *["_solver", "_inference", "_checks"],
]
ORDER = [
    *NUMERICAL,
    *["_tables", "_formula", "_data", "_reports", "_estimators", "model_selection", "plot"],
    "datasets",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module.split(".")
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_one_way():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for top, *rest in imports(path):
            if top == "sklearn_plm":
                assert ORDER.index(rest[0]) <= ORDER.index(own), path
            elif own in NUMERICAL:
                assert top not in ("pandas", "patsy", "matplotlib"), path


@pytest.mark.compiled
def test_runs_with_nowhere_to_cache_and_without_the_extras(tmp_path):
    # A file where each cache folder should be blocks it even for root, unlike permissions.
    copy = shutil.copytree(
        PACKAGE, tmp_path / "sklearn_plm", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [copy, *(path for path in copy.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "XDG"))}
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['matplotlib', 'dask', 'polars']));"
        "import sklearn_plm, sklearn_plm.plot; from sklearn_plm.datasets import load_heart;"
        "model = sklearn_plm.PartiallyLinearLogisticRegressor('target ~ sex + s(age)');"
        "print(sklearn_plm.__file__, model.fit(load_heart()).coef_[0] > 1)"
    )
    environment["HOME"] = str(tmp_path / "home")
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    )
    assert printed.split() == [str(copy / "__init__.py"), "True"]
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on memory")
@pytest.mark.compiled
def test_oversized_requests_are_refused_under_a_cap_on_memory_and_time():
    code = """
import resource
import numpy as np, pandas as pd, pytest
from sklearn_plm import PartiallyLinearRegressor as Model
from sklearn_plm.dependence import distance_correlation, hsic

n = 200_000
X = np.random.default_rng(0).random((n, 4))
data = pd.DataFrame({"a": np.arange(n) % 3000, "b": np.arange(n) % 2999, "y": X[:, 0]})
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + 2**29, held + 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for limit, call in (
    ("limit is 4,000", lambda: Model("y ~ C(a):C(b)").fit(data)),
    ("limit is 4,000", lambda: Model("y ~ s(a, by=C(b))").fit(data)),
    ("at most 3", lambda: Model(smooth_features=[(0, 1, 2, 3)]).fit(X, data.y)),
    ("100,000", lambda: Model(smooth_features=[(0, 1, 2, 3)], backend="kernel").fit(X, data.y)),
    ("at most 100,000", lambda: hsic(X[:, 0], X[:, 1])),
    ("at most 100,000", lambda: distance_correlation(X[:, :2], X[:, 2:])),
):
    with pytest.raises(ValueError, match=limit):
        call()
print("refused")
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "refused"


def test_an_interrupted_fit_leaves_no_model(base, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt("in a step")

    monkeypatch.setattr("sklearn_plm._estimators.partially_linear._print_step", interrupt)
    model = sklearn_plm.PartiallyLinearLogisticRegressor("y ~ s(w)", verbose=1)
    with pytest.raises(KeyboardInterrupt, match="in a step"):
        model.fit(base)
    assert set(vars(model)) == set(model.get_params())
