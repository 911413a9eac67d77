"""Every code block in the README, the docs and the docstrings runs."""

import doctest
import importlib
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
MODULES = ["", ".dependence", ".model_selection", ".plot", ".datasets"]
PUBLIC = [importlib.import_module(f"sklearn_plm{name}") for name in MODULES]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(p.read_text("utf-8"))
]

pytestmark = pytest.mark.compiled


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    namespace = {}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)
    assert len(namespace) > 1


def test_heart_example_rejects_and_then_passes(capsys):
    found = runpy.run_path(str(ROOT / "docs/examples/heart.py"))
    assert found["check"].pvalue_ < 0.05
    assert found["check"].table_.pvalue.idxmin() == "age:thalach"
    assert found["ResidualIndependenceTest"](found["repaired"]).fit(found["heart"]).pvalue_ > 0.05
    assert "Odds ratios" in capsys.readouterr().out


def test_bandwidth_example(capsys):
    runpy.run_path(str(ROOT / "docs/examples/tune_bandwidth.py"), run_name="__main__")
    assert "log loss" in capsys.readouterr().out


@pytest.mark.parametrize(
    "public", [getattr(m, name) for m in PUBLIC for name in m.__all__], ids=lambda p: p.__name__
)
def test_docstring(public):
    assert public.__doc__
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(public, module=False, globs={}):
        runner.run(example)
    assert not runner.failures
