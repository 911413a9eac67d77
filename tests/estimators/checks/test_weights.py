"""Both tests on weighted and clustered rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from sklearn_plm.datasets import make_missing

RNG = np.random.default_rng
families = pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
X = RNG(0).normal(size=(2_000, 2))


@families
def test_frequency_weights_are_repeated_rows(Test, sample, family):
    model, data = sample(family, weight_type="frequency")
    copies = RNG(1).integers(0, 4, len(data))
    weighted = Test(model).fit(data, sample_weight=copies)
    repeated = Test(model).fit(data.loc[data.index.repeat(copies)])
    assert_allclose(weighted.table_, repeated.table_, rtol=1e-4)


@families
def test_the_scale_of_sampling_weights_and_of_covariates_does_not_matter(Test, sample, family):
    model, data = sample(family)
    weights = RNG(2).uniform(0.5, 3, len(data))
    first = Test(model).fit(data, sample_weight=weights)
    moved = data.assign(x1=data["x1"] * 1e-8, w=data["w"] * 1e6 + 1.7e9)
    second = Test(model).fit(moved, sample_weight=100 * weights)
    assert_allclose(first.table_, second.table_, rtol=1e-3)


@pytest.mark.parametrize("model", [None, LinearRegression()])
def test_even_weights_and_rows_of_weight_zero_change_nothing(Test, sample, model):
    _, data = sample("gaussian")
    X, y, kept = data[["x1", "w"]], data["y"].where(data.index > 9, 1e6), data.index > 9
    weighted = Test(model).fit(X, y, sample_weight=7.0 * kept)
    assert_allclose(weighted.table_, Test(model).fit(X[kept], y[kept]).table_, rtol=1e-6)


def test_copies_within_a_cluster_are_not_new_evidence(Test, sample):
    model, data = sample("gaussian", 100)
    data["y"] += 0.4 * data["x1"] ** 2
    copied = data.loc[data.index.repeat(5)]
    single, clustered = (Test(model).fit(each, groups=each.index) for each in (data, copied))
    assert Test(model).fit(copied).pvalue_ < 1e-3 * clustered.pvalue_
    assert 0.2 < clustered.pvalue_ / single.pvalue_ < 5
    with pytest.raises(ValueError, match="groups has 10 clusters"):
        Test(model).fit(data, groups=data.index // 10)


def test_clusters_of_one_row_change_little_under_missing_outcomes(Test, sample):
    model, data = sample("binomial", 1_000, missing="ipw", propensity="x1 + a")
    data = make_missing(data, "auxiliary", random_state=0)
    plain, clustered = (Test(model).fit(data, groups=groups) for groups in (None, data.index))
    assert_allclose(plain.table_["pvalue"], clustered.table_["pvalue"], atol=0.1)
