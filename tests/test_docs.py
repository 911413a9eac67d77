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


def run(page):
    namespace = {}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)
    return namespace


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_on_a_page_runs_without_a_warning(page, strict):
    text = page.read_text("utf-8")
    assert len(BLOCK.findall(text)) == len(re.findall(r"``` *py", text, re.IGNORECASE))
    run(page)


def test_the_worked_analysis_states_what_its_code_gives():
    found, text = run(page := ROOT / "docs/questions.md"), page.read_text("utf-8")
    low, high = found["risks"]["mean"]
    limits = ["estimate", "lower", "upper"]
    difference, ratio = 100 * found["difference"][limits].iloc[0], found["ratio"][limits].iloc[0]
    women, men = 100 * found["by_sex"].estimate
    for sentence in (
        f"{low:.0%} without angina and {high:.0%} with it",
        "{:.0f} points (95% interval {:.0f} to {:.0f})".format(*difference),
        "the risk ratio is {:.2f} ({:.2f} to {:.2f})".format(*ratio),
        f"the odds ratio is {found['model'].odds_ratios().odds_ratio['C(exang)[T.1]']:.1f}.",
        f"{women:.0f} points among women and {men:.0f} among men",
        f"(p = {found['by_sex'].interaction_pvalue.iloc[0]:.2f})",
    ):
        assert sentence in text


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
