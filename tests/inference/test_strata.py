"""Stratified surveys, against the textbook variance of a total."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm import PartiallyLinearRegressor as Regressor


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    h, psu, x = np.arange(600) % 10, rng.integers(3, size=600), rng.normal(size=600)
    weight = rng.uniform(1, 3, 600) * ~((h < 4) & (psu == 0))
    y = h + x + rng.normal(size=(10, 3))[h, psu] + rng.normal(size=600)
    return pd.DataFrame({"h": [f"area {i}" for i in h], "psu": psu, "x": x, "s": weight, "y": y})


@pytest.mark.parametrize("kind", [Linear, Regressor])
def test_groups_of_weight_zero_stay_in_the_design(survey, kind):
    d, model = survey, kind("y ~ x", cov_type="cr1")
    table = model.fit(d, sample_weight=d.s, groups=d.psu, strata=d.h).coef_table()
    design = np.c_[np.ones(600), d.x]
    scores = design * (d.s * (d.y - model.predict(d))).to_numpy()[:, None]
    totals = pd.DataFrame(scores).groupby([d.h, d.psu]).sum().to_numpy().reshape(10, 3, 2)
    bread = np.linalg.inv(design.T * d.s.to_numpy() @ design)
    errors = np.sqrt(np.diag(bread @ sum(3 * np.cov(each.T) for each in totals) @ bread))
    assert_allclose(table.se, errors, rtol=1e-6)
    assert_allclose((table.upper - table.coef) / table.se, stats.t.ppf(0.975, 26 - 10))
    default = kind("y ~ x").fit(d, sample_weight=d.s, groups=d.psu, strata=d.h).coef_table()
    assert_allclose(default.se, errors, rtol=0.1)
    assert ((default.upper - default.coef) / default.se >= stats.t.ppf(0.975, 26 - 10)).all()


def test_without_groups_each_row_is_one(survey):
    errors = [
        Linear("y ~ 1").fit(survey, strata=h).coef_table().se.iloc[0] for h in (survey.h, None)
    ]
    within = np.sqrt(survey.groupby("h").y.var().mean() / 600)
    assert_allclose(errors, [within, survey.y.sem()], rtol=2e-3)


def test_dask_agrees(survey):
    tables = [
        Linear("y ~ x").fit(d, None, d.s, d.psu, d.h).coef_table()
        for d in (survey, dd.from_pandas(survey, 3))
    ]
    assert_allclose(*tables, rtol=1e-6)


def test_a_lonely_or_missing_stratum_is_named(survey):
    with pytest.raises(ValueError, match=r"single group.*'area 7'"):
        Linear("y ~ x").fit(survey, groups=survey.psu * (survey.h != "area 7"), strata=survey.h)
    with pytest.raises(ValueError, match="strata has missing"):
        Linear("y ~ x").fit(survey, strata=survey.h.where(survey.psu > 0))
