"""Dask keeps each row with its own outcome, weight and group."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic

STEPS = {
    "sort": lambda rows: rows.sort_values("key"),
    "shuffle": lambda rows: rows.shuffle("key", ignore_index=True).repartition(npartitions=3),
    "merge": lambda rows: rows.merge(
        dd.from_pandas(pd.DataFrame({"key": range(12)}), 2), on="key", broadcast=False
    ),
    "filter": lambda rows: rows[rows.weight > 0],
    "repartition": lambda rows: rows.repartition(npartitions=3),
}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=False, protocol="tcp://", **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def check_reordering(case, step, seed):
    table, right = case.table, case.formula.split("~")[1]
    model = Linear(right, missing="drop")
    expected = model.fit(table, table.y, table.weight, table.cluster).coef_table()
    rows = STEPS[step](dd.from_pandas(table.sample(frac=1, random_state=seed), 2, sort=False))
    model.fit(rows.drop(columns=["y", "weight", "cluster"]), rows.y, rows.weight, rows.cluster)
    pd.testing.assert_frame_equal(model.coef_table(), expected, rtol=1e-6)
    assert_allclose(model.predict(table), case.fitted, atol=1e-7)


@pytest.mark.parametrize(("seed", "step"), list(enumerate(STEPS)))
def test_reordered_rows_on_threads(mixed_table, step, seed):
    with dask.config.set(scheduler="threads"):
        check_reordering(mixed_table(seed, True), step, seed)


@pytest.mark.compiled
@pytest.mark.parametrize(("seed", "step"), list(enumerate(STEPS, 100)))
def test_reordered_rows_on_a_cluster(mixed_table, client, step, seed):
    with (
        client.as_current(),
        dask.config.set({"scheduler": client, "dataframe.shuffle.method": "p2p"}),
    ):
        check_reordering(mixed_table(seed, True), step, seed)


def test_no_pass_relies_on_the_order_of_another(base):
    rng = np.random.default_rng(0)
    # Every computation deals the rows out to the partitions anew.
    dealt = dask.delayed(lambda: base.iloc[rng.permutation(len(base))], pure=False)()
    rows = dd.from_delayed([dealt.iloc[:150], dealt.iloc[150:]], meta=base[:0])
    model = Logistic("standardize(x1) + x2 + s(w)")
    expected = model.fit(base, base.y).coef_table()
    assert_allclose(model.fit(rows[["x1", "x2", "w"]], rows.y).coef_table(), expected, atol=1e-3)


def test_columns_of_a_file_are_read_together_and_no_others(base, tmp_path, monkeypatch):
    dd.from_pandas(base.assign(notes="long " * 50), 6).to_parquet(tmp_path, write_index=False)
    rows = dd.read_parquet(tmp_path)
    rows, kept = rows[rows.w > 0.2], base[base.w > 0.2]
    read, seen = dd.io.parquet.arrow.ArrowDatasetEngine.read_partition, set()

    def spy(fs, pieces, columns, *args, **kwargs):
        seen.update(columns)
        return read(fs, pieces, columns, *args, **kwargs)

    monkeypatch.setattr(dd.io.parquet.arrow.ArrowDatasetEngine, "read_partition", spy)
    assert_allclose(Linear("x1").fit(rows, rows.x2).coef_, np.polyfit(kept.x1, kept.x2, 1)[0])
    assert seen == {"x1", "x2", "w"}


def test_separate_collections_pair_by_position_or_are_refused(base):
    base["key"] = base.index % 7
    whole, slope = dd.from_pandas(base, 4), np.polyfit(base.x1, base.x2, 1)[0]
    X, shuffled = dd.from_pandas(base[["x1"]], 4), whole.shuffle("key")
    for y in whole.x2, whole.x2.reset_index(drop=True), whole.x2.to_dask_array():
        assert_allclose(Linear().fit(X, y).coef_, slope)
    array = shuffled[["x1", "x2"]].to_dask_array()
    assert_allclose(Linear().fit(array[:, :1], array[:, 1]).coef_, slope)
    with pytest.raises(ValueError, match="same index labels in different orders"):
        Linear().fit(X, dd.from_pandas(base.x2[::-1], 4, sort=False))
    for pair in (shuffled[["x1"]], whole.x2), (shuffled[["x1"]].values, shuffled.x2.values):
        with pytest.raises(ValueError, match="not been through the same sort, shuffle or merge"):
            Linear().fit(*pair)
    with pytest.warns(UserWarning, match="fixes no order of rows"):
        Linear("x2 ~ x1").fit(base).predict(shuffled)


@pytest.mark.parametrize("outcome", ["I(p > np.median(p))", "I(p - p.mean() > -0.2 * p.std())"])
def test_an_outcome_sees_the_whole_column(base, outcome):
    base.loc[:5, "p"] = np.nan
    rows, model = (
        dd.from_pandas(base.sort_values("p", ignore_index=True), 4),
        Logistic(f"{outcome} ~ x1", missing="drop"),
    )
    expected = model.fit(base).summary()
    assert model.fit(rows).summary().facts == expected.facts
    with pytest.raises(ValueError, match="lie in other partitions"):
        Linear("I(x2.rank()) ~ x1").fit(rows)


def test_levels_that_each_partition_found_alone_are_sorted(base):
    base["g"] = np.where(base.index < 150, "c", np.where(base.index % 2, "b", "a"))
    rows = dd.from_pandas(base, 4).astype({"g": "category"})
    rows = rows[(rows.g != "c") | (rows.index < 100)]
    assert list(Linear("x1 ~ g").fit(rows).coef_table().index[1:]) == ["g[T.b]", "g[T.c]"]
