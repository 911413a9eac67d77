"""One result from every container, whatever the order of its rows and columns."""

import decimal
import unicodedata
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from sklearn_plm import DataDrivenScoreTest
from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic

pytestmark = pytest.mark.usefixtures("strict")


def lists(table):
    return {name: [None if pd.isna(v) else v for v in table[name]] for name in table}


TYPED = {
    "pandas": lambda table: table,
    "nullable": lambda table: table.convert_dtypes(),
    "pandas on Arrow": lambda table: TYPED["Arrow"](table).to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
    "Arrow in pieces": lambda table: pa.concat_tables(map(TYPED["Arrow"], (table[:9], table[9:]))),
    "Arrow batch": lambda table: pa.RecordBatch.from_pandas(table, preserve_index=False),
    "polars": lambda table: pl.from_pandas(table).cast(
        {
            name: pl.Enum(list(table[name].cat.categories))
            for name in table.select_dtypes("category")
        }
    ),
    "lazy polars": lambda table: TYPED["polars"](table).lazy(),
    "dict": lambda table: {name: table[name].array for name in table},
}
# These cannot declare categories.
UNTYPED = {
    "objects": lambda table: table.astype(object),
    "lists": lists,
    "records": lambda table: pd.DataFrame(lists(table), dtype=object).to_dict("records"),
    "named tuples": lambda table: list(table.itertuples(index=False)),
}


@pytest.mark.parametrize(("seed", "is_typed"), list(enumerate([True, False] * 2)))
def test_every_container_and_order_gives_least_squares(mixed_table, seed, is_typed):
    case = mixed_table(seed, is_typed)
    rng = np.random.default_rng(seed)
    expected = None
    for name, convert in (TYPED if is_typed else TYPED | UNTYPED).items():
        table = case.table.iloc[
            rng.permutation(len(case.table)), rng.permutation(case.table.shape[1])
        ]
        X = convert(table)
        has_columns = isinstance(X, pd.DataFrame | pl.DataFrame | pa.Table | pa.RecordBatch | dict)
        weights, groups = ((X if has_columns else table)[each] for each in ("weight", "cluster"))
        model = Linear(case.formula, missing="drop").fit(X, None, weights, groups)
        expected = model.coef_table() if expected is None else expected
        pd.testing.assert_frame_equal(model.coef_table(), expected, rtol=1e-6, obj=name)
        assert_allclose(model.predict(X), case.fitted[table.index], atol=1e-7, err_msg=name)
        assert model.summary().facts["Standard errors"].startswith("clustered, 20 groups"), name


@pytest.mark.parametrize(
    "labels",
    [
        lambda k: pd.array(10**18 + k, "Int64"),
        lambda k: (2**63 + k.astype("u8")).tolist(),
        lambda k: [2**70 + int(each) for each in k],
        lambda k: [decimal.Decimal(10**18 + int(each)) for each in k],
        lambda k: [uuid.UUID(int=int(each)) for each in k],
        lambda k: pd.PeriodIndex.from_ordinals(k, freq="M"),
        lambda k: list(pd.PeriodIndex.from_ordinals(k, freq="Q")),
        lambda k: pd.Series(list(zip(k // 5, k % 5, strict=True))),
        lambda k: pd.cut(k, np.arange(-1, 20)),
        lambda k: np.array(list("aAbBcCdDeEfFgGhHiIjJ"))[k],
        lambda k: pa.array(k.astype(str)),
        lambda k: pl.Series(k.astype(str), dtype=pl.Categorical),
        lambda k: pl.Series(k).cast(pl.Decimal(20, 0)),
        lambda k: pd.arrays.SparseArray(k),
    ],
)
def test_group_labels_are_taken_as_meant(heart, labels):
    k = np.arange(len(heart)) % 20
    found, expected = (Linear("chol ~ age").fit(heart, groups=g) for g in (labels(k), k))
    assert_allclose(found.coef_table(), expected.coef_table())


@pytest.mark.parametrize("name", ["pandas", "Arrow", "polars", "lists", "records"])
def test_long_identifiers_with_gaps_stay_distinct(heart, name):
    ids = pd.array(10**18 + heart.restecg.factorize()[0], "Int64")
    ids[:3] = None
    X = (TYPED | UNTYPED)[name](heart[["chol"]].assign(id=ids))
    model = Linear("chol ~ C(id)", missing="drop").fit(X)
    assert list(model.coef_table().index[1:]) == [f"C(id)[T.{10**18 + i}]" for i in (1, 2)]
    compared = Linear(f"chol ~ I(id == {10**18 + 1})", missing="drop").fit(X)
    means = heart.chol[3:].groupby((ids[3:] == 10**18 + 1).to_numpy(bool)).mean()
    assert_allclose(compared.coef_, means[True] - means[False])


def test_declared_levels_are_taken_as_meant(heart):
    genes = np.array(["AA", "Aa", "aa"])[heart.index % 3]
    with pytest.raises(ValueError, match="categorical dtype if they are meant to differ"):
        Linear("chol ~ gene").fit(heart.assign(gene=genes))
    digits = pl.Series((heart.index % 3).astype(str), dtype=pl.Categorical)
    tables = (
        heart.assign(gene=pd.Categorical(genes)),
        pl.DataFrame({"chol": heart.chol, "gene": digits}),
    )
    means = heart.chol.groupby(genes).mean().to_numpy()
    for table in tables:
        assert_allclose(Linear("chol ~ gene").fit(table).coef_, means[1:] - means[0])


def test_unicode_forms_are_one_label(heart):
    def typed(form):
        spell = np.vectorize(lambda text, form: unicodedata.normalize(form, text))
        return heart.assign(
            town=spell(np.where(heart.sex, "Orléans", "Nîmes"), form),
            state=spell(np.where(heart.target, "élevé", "bas"), form),
            ward=spell([f"é{row % 30}" for row in heart.index], form),
        )

    formula = "state ~ town + age:I(town == 'Nîmes')"
    clean, mixed = typed("NFC"), typed(np.where(heart.index % 7 < 3, "NFC", "NFD"))
    expected = Logistic(formula).fit(clean, groups=clean.ward)
    for table in mixed, typed("NFD"):
        model = Logistic(formula).fit(table, groups=table.ward)
        pd.testing.assert_frame_equal(model.coef_table(), expected.coef_table())
        assert model.score(clean) == expected.score(table) == expected.score(clean)
    assert set(model.predict(table)) == set(table.state)


def test_other_arrays(heart):
    X = heart[["age", "oldpeak", "chol"]]
    expected = Linear("chol ~ age + oldpeak").fit(X).coef_
    assert_allclose(Linear("chol ~ age + oldpeak").fit(X.to_records(index=False)).coef_, expected)
    masked = np.ma.masked_greater(X.to_numpy(), 400)
    hidden = Linear(missing="drop").fit(masked[:, 1:], np.ma.masked_less(X.age.to_numpy(), 40))
    kept = X[(X.chol <= 400) & (X.age >= 40)]
    assert_allclose(hidden.coef_, Linear("age ~ oldpeak + chol").fit(kept).coef_)


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
def test_the_same_index_in_another_order_is_refused(heart, name):
    X, vectors = heart[["age"]], {"y": heart.chol, "sample_weight": heart.age, "groups": heart.age}
    expected = Linear().fit(X, **vectors).coef_table()
    with pytest.raises(ValueError, match=f"X and {name} have the same index labels in different"):
        Linear().fit(X, **vectors | {name: vectors[name].sort_values()})
    with pytest.raises(ValueError, match="same index labels"):
        Linear().fit(X.to_numpy(), **vectors | {name: vectors[name].sort_values()})
    unrelated = vectors | {name: vectors[name].set_axis(heart.index[::-1] * 2)}
    assert_allclose(Linear().fit(X, **unrelated).coef_table(), expected)


def test_time_zones_must_match_the_fit(heart):
    naive = pd.Timestamp("2024-03-01") + pd.to_timedelta(heart.thalach, "h")
    zoned = heart.assign(time=naive.dt.tz_localize("Asia/Tokyo"))
    model = Logistic("target ~ age:I(time.dt.hour > 11) + s(time, period=1)").fit(zoned)
    elsewhere = zoned.assign(time=zoned.time.dt.tz_convert("America/Lima"))
    assert_allclose(model.predict_proba(elsewhere), model.predict_proba(zoned))
    with pytest.raises(ValueError, match="had the time zone Asia/Tokyo in fit, but now has none"):
        model.predict(heart.assign(time=naive))
    with pytest.raises(ValueError, match="had no time zone in fit"):
        model.fit(heart.assign(time=naive)).predict(zoned)
    with pytest.raises(ValueError, match="mixes times that have a time zone"):
        model.fit(heart.assign(time=[*naive[:9], *zoned.time[9:]]))


@pytest.mark.parametrize("dtype", [pl.String, pl.Float64, pl.Null])
def test_an_empty_column_is_named(heart, dtype):
    table = pl.from_pandas(heart).with_columns(cp=pl.lit(None, dtype))
    with pytest.raises(ValueError, match=r"'cp' is missing \(NaN\) in every row"):
        Linear("chol ~ age + cp", missing="drop").fit(table)


@pytest.mark.parametrize("name", ["Arrow", "lazy polars", "records"])
def test_checks_take_every_container(heart, name):
    table = heart[["target", "age", "cp", "chol"]]
    X, check = (TYPED | UNTYPED)[name](table), DataDrivenScoreTest(Logistic("target ~ age + cp"))
    expected = check.fit(table).pvalue_, check.score(table), check.transform(table).shape
    assert (check.fit(X).pvalue_, check.score(X), check.transform(X).shape) == expected
    with pytest.raises(ValueError, match="same index labels"):
        DataDrivenScoreTest(LinearRegression()).fit(table[["age"]], table.chol.sort_values())
