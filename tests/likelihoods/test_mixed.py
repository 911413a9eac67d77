"""The integrals of a mixed model, against sums over a fine grid."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from sklearn_plm._likelihoods import LIKELIHOODS
from sklearn_plm._likelihoods.likelihood import Batch
from sklearn_plm._likelihoods.mixed import levels as levels_module
from sklearn_plm._likelihoods.mixed import quadrature
from sklearn_plm._likelihoods.mixed.draws import draw_effects
from sklearn_plm._likelihoods.mixed.levels import Effect, Levels
from sklearn_plm._likelihoods.mixed.likelihood import Mixed
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Rows

GRID = np.linspace(-7, 7, 141)
RAW = np.array([0.3, -0.4, 0.5])


def small(name, link, n_terms, others=()):
    """Return a likelihood and a batch of six uneven levels."""
    rng, family = np.random.default_rng(0), LIKELIHOODS[name](link)
    edges = np.array([0, 1, 3, 6, 10, 15, 20])
    level = np.repeat(rng.normal(size=6), np.diff(edges))
    columns = np.array([np.ones(20), rng.normal(size=20), level])
    y = family.draw(family.link.mean(RAW @ columns + level), 0.5, rng)
    levels = Levels(edges, columns[:n_terms], others)
    variances = np.array([1.2, 0.3][:n_terms] + [0.5] * len(others))
    scale = 0.5 if family.has_scale else 1.0
    mixed = Mixed(family, levels, variances, scale, np.empty(0), None, False, 1e-8, 21)
    return mixed, Batch(Rows({}, y, np.ones(20)), DesignMatrix.from_dense(columns))


def on_grid(mixed, batch, raw):
    """Return −2 log marginal likelihood, times the scale."""
    levels, family = mixed.levels, mixed.family
    points = np.reshape(np.meshgrid(*[GRID] * len(levels.values)), (len(levels.values), -1))
    predictors = batch.predictor(raw) + points.T * np.sqrt(mixed.variances) @ levels.values
    losses = levels.total(family.loss(batch.rows.y, family.link.mean(predictors))) / mixed.scale
    priors = (stats.norm.logpdf(points) + np.log(GRID[1] - GRID[0])).sum(0)
    return -2 * mixed.scale * special.logsumexp(priors[:, None] - losses / 2, axis=0).sum()


@pytest.mark.parametrize(
    ("name", "link", "n_terms"),
    [
        ("binomial", "logit", 1),
        ("binomial", "probit", 1),
        ("poisson", "log", 1),
        ("gamma", "log", 1),
        pytest.param("binomial", "logit", 2, marks=pytest.mark.compiled),
        pytest.param("gaussian", "identity", 2, marks=pytest.mark.compiled),
    ],
)
def test_the_expansion_is_that_of_the_marginal_likelihood(name, link, n_terms):
    mixed, batch = small(name, link, n_terms)
    gram, score, loss, _ = mixed.expansion(batch, RAW)
    assert loss == pytest.approx(on_grid(mixed, batch, RAW), abs=1e-4)
    for step in 1e-3 * np.array([[1.0, 0, 0], [0, 1, 0], [1, -1, 2]]):
        below, at, above = (on_grid(mixed, batch, RAW + sign * step) for sign in (-1, 0, 1))
        assert score @ step == pytest.approx((below - above) / 4, abs=1e-6)
        assert step @ gram @ step == pytest.approx((below + above) / 2 - at, rel=0.01)


def test_blocks_and_sparse_totals_change_nothing(monkeypatch):
    other = Effect(np.arange(20) % 3, np.ones(20), 3)
    mixed, batch = small("binomial", "logit", 1, (other,))
    whole, inverse = mixed.expansion(batch, RAW), np.eye(3)
    adjustment = mixed.adjustment(batch, RAW, inverse)
    monkeypatch.setattr(quadrature, "_BLOCK", 100)
    monkeypatch.setattr(levels_module, "_MOST_DENSE_COLUMNS", 2)
    monkeypatch.setattr(levels_module, "_MOST_CELLS", 40)
    mixed, batch = small("binomial", "logit", 1, (other,))
    found = *mixed.expansion(batch, RAW), *mixed.adjustment(batch, RAW, inverse)
    for one, expected in zip(found, (*whole, *adjustment), strict=True):
        assert_allclose(one, expected, rtol=1e-7)


@pytest.mark.compiled
def test_effects_drawn_from_the_posterior_have_the_priors_law():
    rng, family, count = np.random.default_rng(0), LIKELIHOODS["binomial"]("logit"), 20_000
    y = 1.0 * (rng.random(3 * count) < special.expit(np.repeat(rng.normal(-1, 3, count), 3)))
    levels = Levels(3 * np.arange(count + 1), np.ones((1, len(y))))
    design = DesignMatrix.from_dense(np.empty((0, len(y))))
    batch = Batch(Rows({}, y, np.ones(len(y))), design, np.full(len(y), -1.0))
    effects = draw_effects(Mixed.given(family, levels, np.array([9.0]), 1.0), batch, rng)
    assert stats.kstest(effects[::3], "norm", (0, 3)).pvalue > 0.01
    residuals = (y - special.expit(effects - 1)).reshape(-1, 3)
    assert abs(np.corrcoef(residuals.T)[0, 1]) < 3 / np.sqrt(count)


def test_the_score_allows_for_the_determinant_of_the_smaller_factors():
    mixed, batch = small("binomial", "logit", 1, (Effect(np.arange(20) % 5, np.ones(20), 5),))
    mixed = replace(mixed, variances=np.array([1e-6, 3.0]))
    score = mixed.expansion(batch, RAW).score
    below, above = (
        np.array([mixed.expansion(batch, RAW + step).loss for step in steps])
        for steps in (-1e-3 * np.eye(3), 1e-3 * np.eye(3))
    )
    assert_allclose(score, (below - above) / 4e-3, atol=1e-4)


@pytest.mark.compiled
def test_the_adjustment_is_near_the_slope_of_the_log_determinant_under_wide_posteriors():
    rng, family = np.random.default_rng(0), LIKELIHOODS["binomial"]("logit")
    ones, raw = np.ones((1, 1000)), np.array([-1.5])
    y = 1.0 * (rng.logistic(size=1000) < raw + rng.normal(0, 2.5, 200).repeat(5))
    mixed = Mixed.given(family, Levels(5 * np.arange(201), ones), np.array([6.25]), 1.0)
    mixed, batch = (
        replace(mixed, order=31),
        Batch(Rows({}, y, ones[0]), DesignMatrix.from_dense(ones)),
    )
    below, at, above = (mixed.expansion(batch, raw + step).gram for step in (-0.05, 0, 0.05))
    assert_allclose(mixed.adjustment(batch, raw, 1 / at)[1], np.log(above / below)[0] / 0.2, 0.15)


def test_a_short_step_gets_a_line_search_if_it_would_misplace_an_outlier():
    mixed, batch = small("binomial", "logit", 1)
    mixed = Mixed.of(mixed.family, mixed.levels, batch.rows, False, True, 0.01)
    batch.design.dense[1, -1], batch.rows.y[-1] = 100.0, 0.0
    inverse, change = np.linalg.inv(mixed.expansion(batch, RAW).gram), np.array([0, 0.2, 0])
    assert mixed.revised(batch, RAW, change, inverse, 0.5)
    assert mixed.revised(batch, RAW, 2.5 * change, inverse, 0.9) is None
