"""Calibration by the bootstrap and by permutations."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator

LINEAR = "y ~ x1 + x2 + w"
RNG = np.random.default_rng
families = pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])


@families
def test_the_bootstrap_agrees_with_the_law(Test, sample, family):
    model, data = sample(family, 200, missing="drop")
    data.loc[:4, "y"], data.loc[5:9, "x1"] = np.nan, np.nan
    model.set_params(formula=LINEAR)
    law = Test(model).fit(data)
    bootstrap = Test(model, calibration="bootstrap", n_resamples=79, random_state=0).fit(data)
    assert_allclose(bootstrap.table_["pvalue"], law.table_["pvalue"], atol=0.25)


def test_resampling_is_the_same_for_any_workers_and_any_table(Test, sample):
    model, data = sample("gaussian", 100, weight_type="precision")
    weights = RNG(10).uniform(1, 2, 100)
    check = Test(
        model, covariates=[0, 2], calibration="permutation", n_resamples=19, random_state=0
    )
    expected = check.fit(data, sample_weight=weights).table_
    with parallel_config("threading"):
        check.set_params(n_jobs=2).fit(pl.DataFrame(data.to_dict("list")), sample_weight=weights)
    pd.testing.assert_frame_equal(check.table_, expected)


def test_a_frozen_model_is_resampled_with_its_own_labels(Test, sample):
    model, data = sample("binomial", 100, missing="drop")
    data["y"] = data["y"].map({0: "no", 1: "yes"}).where(data.index > 3)
    check = Test(FrozenEstimator(model.fit(data)), calibration="bootstrap", n_resamples=19)
    assert 0.05 <= check.fit(data).pvalue_ <= 1


@pytest.mark.parametrize(
    ("options", "argument", "message"),
    [
        ({}, "groups", "not independent"),
        ({"weight_type": "frequency"}, "sample_weight", "Repeat the rows"),
        ({}, "sample_weight", "weights depend on the outcome"),
    ],
)
def test_the_bootstrap_refuses_data_that_it_cannot_imitate(
    Test, sample, options, argument, message
):
    model, data = sample("binomial", **options)
    values = data.index // 2 if argument == "groups" else 1 + 3 * data["y"]
    with pytest.raises(ValueError, match=message):
        Test(model, calibration="bootstrap").fit(data, **{argument: values})


def test_resampling_runs_on_joblibs_dask_backend(Test, sample):
    distributed = pytest.importorskip("distributed")
    model, data = sample("gaussian", 60)
    check = Test(model, calibration="bootstrap", n_resamples=19, random_state=0)
    expected = check.fit(data).table_
    options = {"processes": False, "n_workers": 2, "threads_per_worker": 1}
    with distributed.Client(**options, dashboard_address=None), parallel_config("dask"):
        pd.testing.assert_frame_equal(check.set_params(n_jobs=2).fit(data).table_, expected)
