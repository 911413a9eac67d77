import json
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_plm import PartiallyLinearLogisticRegressor
from sklearn_plm._estimators.pickling import FORMAT_VERSION
from sklearn_plm.datasets import make_logistic

HERE = Path(__file__).parent
SAMPLES = runpy.run_path(str(HERE / "samples.py"))


def test_every_model_has_a_sample_of_the_current_format():
    found = {path.stem for path in HERE.glob(f"format_{FORMAT_VERSION}/*.pickle")}
    assert found == set(SAMPLES["MODELS"])


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("format_*/*.pickle")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_released_pickles_load_and_predict_the_same(path):
    folder, name = path.parent, path.stem
    model = pickle.loads(path.read_bytes())
    expected = json.loads((folder / "results.json").read_text())[name]
    assert_allclose(SAMPLES["results"](model), expected, rtol=1e-8)
    expected, found = (
        json.loads((folder / "tables.json").read_text())[name],
        SAMPLES["tables"](model),
    )
    assert_allclose(found["numbers"], expected["numbers"], rtol=1e-6, atol=1e-12)
    assert found["n_notes"] == expected["n_notes"]
    assert clone(model).get_params().keys() == SAMPLES["MODELS"][name].get_params().keys()
    assert type(model).__name__ in str(model.summary()) or hasattr(model, "pvalue_")


@pytest.mark.parametrize("name", SAMPLES["MODELS"])
def test_pickles_name_no_private_class(heart, name):
    data = pickle.dumps(clone(SAMPLES["MODELS"][name]).fit(heart))
    for module in b"sklearn_plm.", b"patsy", b"pandas", b"scipy":
        assert module not in data


def test_pickles_hold_no_rows(backend):
    model = PartiallyLinearLogisticRegressor("y ~ center(x1) + x2 + s(w)", backend=backend)
    sizes = [len(pickle.dumps(model.fit(make_logistic(n, "base", 0)))) for n in (200, 4000)]
    assert abs(sizes[1] - sizes[0]) < 50


@pytest.mark.compiled
def test_one_row_in_a_new_process(heart):
    formula = "target ~ C(sex) + center(age) + np.log(chol) + s(thalach)"
    model = PartiallyLinearLogisticRegressor(formula).fit(heart)
    code = (
        "import pickle, sys; m, x = pickle.load(sys.stdin.buffer); print(m.predict_proba(x)[0, 1])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps((model, heart[:1]))
    )
    assert_allclose(float(printed), model.predict_proba(heart)[0, 1])


def test_a_newer_format_is_refused():
    model = PartiallyLinearLogisticRegressor()
    with pytest.raises(ValueError, match="Upgrade"):
        model.__setstate__(model.__getstate__() | {"<format>": FORMAT_VERSION + 1})
