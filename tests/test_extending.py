"""The recipes of docs/architecture.md."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.linear_model import GammaRegressor, LogisticRegression

from sklearn_plm import PartiallyLinearRegressor, ResidualIndependenceTest
from sklearn_plm._compiled.elementary import log
from sklearn_plm._compiled.jit import inlined
from sklearn_plm._likelihoods import LIKELIHOODS, ExponentialFamily
from sklearn_plm._likelihoods.likelihood import Likelihood, expansion_of, predictors_of
from sklearn_plm._numerics.rows import Rows, in_chunks
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.sample import Sample
from sklearn_plm._solver.stages import solve
from sklearn_plm._terms import TERMS
from sklearn_plm._terms.layout import Layout
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._terms.smooth import SmoothRequest
from sklearn_plm._terms.spline import SplineBackend
from sklearn_plm._terms.spread import Spread
from sklearn_plm._terms.term import Curve, Penalty, Term
from sklearn_plm.dependence._registry import STATISTICS


class Waiting(ExponentialFamily):
    name = "waiting"
    outcome = "a waiting time"
    links = ("log",)

    @staticmethod
    @inlined
    def variance(mean):
        return mean**2

    @staticmethod
    @inlined
    def loss(y, mean):
        return 2 * (y / mean + log(mean))

    def is_impossible(self, y):
        return y <= 0

    def deviance(self, y, mean):
        return self.loss(y, mean) - self.loss(y, y)

    def quantile_interval(self, y, mean, scale):
        return (-np.expm1(-y / mean),) * 2

    def draw(self, mean, scale, rng):
        return rng.exponential(mean)


def test_a_likelihood(base, backend, monkeypatch):
    monkeypatch.setitem(LIKELIHOODS, Waiting.name, Waiting)
    base["y"] = np.random.default_rng(0).exponential(np.exp(base.x1 + np.sin(6 * base.w)))
    line = PartiallyLinearRegressor("y ~ x1 + w", family="waiting").fit(base)
    peer = GammaRegressor(alpha=0, tol=1e-10).fit(base[["x1", "w"]], base.y)
    assert_allclose(line.coef_, peer.coef_, atol=1e-5)

    model = PartiallyLinearRegressor("y ~ x1 + s(w)", family="waiting", backend=backend).fit(base)
    assert np.std(np.log(model.predict(base)) - base.x1 - np.sin(6 * base.w)) < 0.2
    assert stats.kstest(model.residuals(base, kind="quantile"), "norm").pvalue > 0.05
    assert str(pickle.loads(pickle.dumps(model)).summary()) == str(model.summary())
    with pytest.raises(ValueError, match="'y' is a waiting time, but holds -1"):
        model.fit(base.assign(y=-1))


@dataclass(frozen=True)
class Shrunk(Term):
    """An intercept for each level of a factor, drawn towards the others."""

    label: str
    keys: tuple
    levels: tuple
    n_runs = 1

    @property
    def labels(self):
        return (self.label,)

    @property
    def size(self):
        return len(self.levels[0])

    def fill(self, features, first, starts, values):
        starts[0], values[0] = first + features[self.keys[0]], [1, 0, 0, 0]

    def curves(self, means, n, information):
        return [Curve(np.eye(self.size), [Penalty(np.ones(self.size))], is_partialled=False)]


def test_a_term(backend, monkeypatch):
    monkeypatch.setitem(TERMS, "pooled", Shrunk)
    rng, g = np.random.default_rng(0), np.arange(200) // 5
    rows = pd.DataFrame({"g": g, "w": rng.random(200), "y": rng.normal(rng.normal(size=40)[g])})
    # In a balanced design, REML's variances are those of the analysis of variance.
    means = rows.groupby("g").y.transform("mean")
    kept = 1 - 1 / stats.f_oneway(*rows.y.to_numpy().reshape(40, 5)).statistic
    model = PartiallyLinearRegressor("y ~ pooled(C(g))", backend=backend).fit(rows)
    assert_allclose(model.predict(rows), rows.y.mean() + kept * (means - rows.y.mean()), atol=0.01)

    rows["y"] += 2 * np.sin(6 * rows.w)
    model.set_params(formula="y ~ pooled(C(g)) + s(w)").fit(rows)
    table = pickle.loads(pickle.dumps(model)).summary().tables["Smooth terms"]
    assert list(table.index) == ["s(w)", "pooled(C(g))"]
    assert (table.pvalue < 0.001).all()


def test_a_statistic(monkeypatch):
    def squared_covariance(x, y, sample_weight):
        return np.cov(x[:, 0] ** 2, y, aweights=sample_weight)[0, 1] ** 2

    monkeypatch.setitem(STATISTICS, "bend", squared_covariance)
    x, noise = np.random.default_rng(0).normal(size=(2, 200, 1))
    check = ResidualIndependenceTest(statistic="bend", n_resamples=39, random_state=0)
    assert check.fit(x, (x**2 + noise)[:, 0]).pvalue_ < 0.03
    assert check.fit(x, (x + noise)[:, 0]).pvalue_ > 0.05


@dataclass(frozen=True)
class ThreeClasses(Likelihood):
    name = "three classes"
    n_predictors = 2
    is_newton = True

    def expansion(self, batch, raw):
        predictors, _ = predictors_of(self, batch, raw)
        p = special.softmax([0 * batch.rows.y, *predictors], axis=0)
        is_class = batch.rows.y == np.arange(3)[:, None]
        information = p[1:] * (np.eye(2)[:, :, None] - p[1:, None])
        loss = -2 * np.log(p[is_class]).sum()
        return expansion_of(self, batch, loss, (is_class - p)[1:], information)


@dataclass(frozen=True)
class HeavyTails(Likelihood):
    """Student's law on four degrees of freedom, whose log scale is a parameter."""

    name = "heavy tails"
    n_parameters = 1

    def expansion(self, batch, raw):
        (predictor,), (log_scale,) = predictors_of(self, batch, raw)
        scale = np.exp(log_scale)
        z = (batch.rows.y - predictor) / scale
        scores = np.array([5 * z / (4 + z**2) / scale, 5 * z**2 / (4 + z**2) - 1])
        information = np.diag([5 / 7 / scale**2, 8 / 7])[:, :, None] * np.ones(len(z))
        loss = -2 * np.sum(stats.t.logpdf(z, 4) - log_scale)
        return expansion_of(self, batch, loss, scores, information)


def solved(likelihood, x, w, y, with_smooth):
    rows = in_chunks(Rows({"x": x, "w": w}, 1.0 * y, np.ones(len(y))))
    requests = [SmoothRequest("s(w)", ("w",), ("w",))] * with_smooth
    smooths = SplineBackend().smooths(requests, {"w": Spread.of(w)}, rows, len(y))
    layout = Layout.build((LinearTerm("x", ("x",), ("x",), (None,)),), smooths, (), True, rows)
    solution = solve(Problem(Sample.of(rows, likelihood), layout, likelihood, tol=1e-5))
    coordinates = solution.penalised.coordinates
    assert solution.penalised.converged
    return coordinates.readout @ solution.targeting.coef[: coordinates.n_rigid]


def test_several_predictors():
    rng = np.random.default_rng(0)
    w = rng.random(4000)
    x = np.sin(12 * w) + rng.normal(size=4000)
    predictors = np.array([0 * w, 0.5 * x + np.sin(12 * w), -x - np.sin(12 * w)])
    y = (predictors + rng.gumbel(size=predictors.shape)).argmax(0)
    peer = LogisticRegression(C=np.inf, tol=1e-10).fit(x[:, None], y)
    expected = [
        *(peer.intercept_[1:] - peer.intercept_[0]),
        *(peer.coef_[1:] - peer.coef_[0])[:, 0],
    ]
    assert_allclose(solved(ThreeClasses(), x, w, y, False), expected, atol=1e-4)
    assert_allclose(solved(ThreeClasses(), x, w, y, True)[2:], [0.5, -1], atol=0.12)


def test_a_parameter_of_the_likelihoods_own():
    rng = np.random.default_rng(0)
    x, w = rng.random((2, 1000))
    y = 1 + 2 * x + 0.5 * rng.standard_t(4, 1000)
    expected = optimize.minimize(
        lambda t: -stats.t.logpdf(y, 4, t[0] + t[2] * x, np.exp(t[1])).sum(), np.zeros(3)
    ).x
    assert_allclose(solved(HeavyTails(), x, w, y, False), expected, atol=1e-4)
    assert_allclose(
        solved(HeavyTails(), x, w, y + np.sin(6 * w), True)[1:], expected[1:], atol=0.05
    )
