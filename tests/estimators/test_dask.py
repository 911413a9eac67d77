import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from sklearn_plm import (
    DataDrivenScoreTest,
    HomoscedasticLinearRegressor,
    ResidualIndependenceTest,
)
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm.datasets import make_logistic, make_missing

FORMULA = "y ~ center(x1) + x2 + g + s(w)"


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["synchronous", pytest.param("cluster", marks=pytest.mark.compiled)])
def scheduler(request):
    on_cluster = request.param == "cluster"
    with dask.config.set(scheduler=request.getfixturevalue("client") if on_cluster else "sync"):
        yield


@pytest.fixture
def data():
    """Rows sorted by w, so that the first partitions lack a level."""
    data = make_logistic(1200, "base", 0).sort_values("w", ignore_index=True)
    data["g"] = np.where(data.index % 3, "b", np.where(data.w > 0.5, "a", "c"))
    return data.assign(weight=1 + data.x2**2, ward=data.index % 60)


def partitioned(data):
    edges = [0, 0, *range(100, 900, 100), 800, len(data)]
    return dd.from_map(
        lambda i: data.iloc[edges[i] : edges[i + 1]], range(len(edges) - 1), meta=data[:0]
    )


def assert_same_fit(model, data, **vectors):
    expected = model.fit(data, **{name: data[c] for name, c in vectors.items()}).coef_table()
    frame = partitioned(data)
    found = model.fit(frame, **{name: frame[c] for name, c in vectors.items()}).coef_table()
    assert list(found.index) == list(expected.index)
    assert (abs(found.coef - expected.coef) < 0.02 * expected.se).all()
    assert_allclose(found.se, expected.se, rtol=0.01)


@pytest.mark.usefixtures("scheduler")
class TestOnDask:
    def test_weights_and_clusters(self, data, backend):
        assert_same_fit(
            Logistic(FORMULA, backend=backend), data, sample_weight="weight", groups="ward"
        )

    @pytest.mark.parametrize("missing", ["ipw", "aipw"])
    def test_missing_outcomes(self, data, missing):
        data = make_missing(data, "auxiliary", None, 0)
        assert_same_fit(Logistic(FORMULA, missing=missing, propensity="x1 + a"), data)

    def test_linear_model(self, data):
        assert_same_fit(
            HomoscedasticLinearRegressor("p ~ bs(x1, df=4) + g"), data, sample_weight="weight"
        )

    def test_arrays_with_a_warm_start(self, data, monkeypatch):
        monkeypatch.setattr("sklearn_plm._solver.thinning._rows_wanted", lambda problem: 240)
        X, y = data[["x1", "x2", "w"]].to_numpy(), data.y.to_numpy()
        lazy = da.from_array(X, (500, 2))
        model = Logistic().fit(lazy, da.from_array(y, 700))
        probabilities = model.predict_proba(lazy)
        assert probabilities.chunks == ((500, 500, 200), (2,))
        assert_allclose(probabilities.compute(), Logistic().fit(X, y).predict_proba(X), atol=2e-3)

    @pytest.mark.parametrize("test", [ResidualIndependenceTest, DataDrivenScoreTest])
    @pytest.mark.parametrize(
        "model", [Logistic(FORMULA), HomoscedasticLinearRegressor("x1 ~ x2 + w")]
    )
    def test_default_tests(self, data, test, model):
        found, expected = (test(model).fit(rows).table_ for rows in (partitioned(data), data))
        assert_allclose(found.pvalue, expected.pvalue, atol=0.05)


def test_predict_is_lazy(data):
    model = Logistic(FORMULA).fit(data)
    assert list(model.predict(partitioned(data)).compute(scheduler="sync")) == list(
        model.predict(data)
    )
    lazy = model.predict(partitioned(data.assign(g="unseen")))
    with pytest.raises(ValueError, match="level 'unseen'"):
        lazy.compute(scheduler="sync")


def test_refusals(data):
    frame = partitioned(make_missing(data, random_state=0))
    with dask.config.set(scheduler="sync"):
        with pytest.raises(ValueError, match="y must be one too"):
            Logistic("x1").fit(frame, data.y)
        with pytest.raises(ValueError, match="y has 2 partitions"):
            Logistic("x1").fit(frame, dd.from_pandas(data.y, 2))
        with pytest.raises(ValueError, match="not a classifier"):
            Logistic(FORMULA, missing="ipw", propensity=LogisticRegression()).fit(frame)
        with pytest.raises(ValueError, match="need X in memory"):
            Logistic(FORMULA).fit(data).score(frame)


@pytest.mark.compiled
def test_searches_and_bootstraps_on_joblibs_dask_backend(data, client):
    search = GridSearchCV(Logistic(FORMULA), {"smoothing": [1e3, 0.01]}, cv=2, n_jobs=-1)
    test = ResidualIndependenceTest(
        Logistic(FORMULA), calibration="bootstrap", n_resamples=19, n_jobs=-1, random_state=0
    )
    rows = data.sample(300, random_state=0)
    with joblib.parallel_config(backend="dask", client=client):
        scores, table = (
            search.fit(rows, rows.y).cv_results_["mean_test_score"],
            test.fit(rows).table_,
        )
    assert_allclose(
        scores, search.set_params(n_jobs=1).fit(rows, rows.y).cv_results_["mean_test_score"]
    )
    pd.testing.assert_frame_equal(table, test.set_params(n_jobs=1).fit(rows).table_)


@pytest.mark.compiled
def test_a_restarted_worker_changes_nothing(data, client, monkeypatch):
    def restart(step, *_):
        if step == 2:
            with dask.config.set(scheduler=None):  # the new process inherits the settings
                client.restart_workers(list(client.nthreads())[:1], timeout=60)

    monkeypatch.setattr("sklearn_plm._estimators.partially_linear._print_step", restart)
    with dask.config.set(scheduler=client):
        tables = [Logistic(FORMULA, verbose=v).fit(partitioned(data)).coef_table() for v in (0, 1)]
    assert tables[0].equals(tables[1])
