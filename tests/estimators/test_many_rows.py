"""Memory, threads, chunks and the number of passes."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_plm import PartiallyLinearLogisticRegressor
from sklearn_plm.datasets import make_logistic

pytestmark = pytest.mark.usefixtures("strict")
FORMULA = "y ~ x1 + x2 + s(w)"


@pytest.mark.compiled
def test_many_rows_need_little_memory_and_threads_change_nothing(backend):
    data = make_logistic(400_000, "speed", 0)
    X, y = np.ascontiguousarray(data.iloc[:, :7]), data.y.to_numpy()
    model = PartiallyLinearLogisticRegressor(smooth_features=[5, 6], backend=backend)
    model.fit(X[:500], y[:500])
    tracemalloc.start()
    table = model.fit(X, y).coef_table()[1:]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    assert (abs(table.coef - [1, -1, 0.5, 0, 0.25]) < 4 * table.se).all()
    assert model.n_iter_ <= 5
    assert model.set_params(n_jobs=2).fit(X, y).coef_table()[1:].equals(table)


def test_warm_start_and_chunks_change_nothing(monkeypatch):
    data = make_logistic(3000, "base", 0).assign(g=np.arange(3000) // 250)
    model = PartiallyLinearLogisticRegressor("y ~ x1 + C(g) + s(w, k=6)", tol=1e-4)
    expected = model.fit(data).coef_table()
    monkeypatch.setattr("sklearn_plm._data.chunks.CHUNK_ROWS", 700)
    monkeypatch.setattr("sklearn_plm._solver.thinning._rows_wanted", lambda problem: 600)
    monkeypatch.setattr("sklearn_plm._solver.problem._MOST_KEPT_ROWS", 0)
    found = model.set_params(n_jobs=2).fit(data).coef_table()
    assert (abs(found.coef - expected.coef) < 0.02 * expected.se).all()
    assert_allclose(found.se, expected.se, rtol=0.005)


@pytest.mark.compiled
def test_a_long_tail_needs_few_passes():
    data = make_logistic(100_000, "base", 0)
    model = PartiallyLinearLogisticRegressor(FORMULA).fit(data.assign(w=-np.log(data.w)))
    assert model.n_iter_ <= 3
