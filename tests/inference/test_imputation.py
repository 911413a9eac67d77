"""The parts of multiple imputation, against their definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression

from sklearn_plm._checks.imputations import combined_pvalue
from sklearn_plm._inference.imputation.covariates import CovariateLaw
from sklearn_plm._inference.imputation.errors import Errors
from sklearn_plm._inference.imputation.variable import Variable, tails
from sklearn_plm._inference.rubin import Pooled, deviations_of
from sklearn_plm._numerics.design_matrix import DesignMatrix


def law_and_sample(values, other, is_factor):
    known = np.ones(len(values), bool)
    variable, given = Variable.of(values, known, is_factor), Variable.of(other, known, False)
    law, rows = CovariateLaw.start(variable, [given], len(values)), np.arange(len(values))
    return law, law.sample(rows, given.predictors(rows), np.ones(len(rows)))


def test_a_covariates_score_and_information_are_the_derivatives_of_its_loss():
    rng = np.random.default_rng(0)
    law, (bins, z, _) = law_and_sample(rng.poisson(1, 60).clip(0, 2), rng.normal(size=60), False)
    rows = bins, z, 1 + rng.random(60)
    loss = optimize.approx_fprime(law.coef, lambda coef: law._loss_and_score(coef, *rows)[0])
    score = optimize.approx_fprime(law.coef, lambda coef: law._loss_and_score(coef, *rows)[1])
    np.testing.assert_allclose(-loss, law._loss_and_score(law.coef, *rows)[1], atol=1e-4)
    information = law._information(*rows) + np.diag(law.penalty)
    np.testing.assert_allclose(-score, information, atol=1e-4)


def test_a_factors_law_is_the_multinomial_logit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    codes = (np.outer(x, [0, 1, -1]) + rng.gumbel(size=(4000, 3))).argmax(1)
    law, sample = law_and_sample(codes, x, True)
    for _ in range(5):
        law = law.fitted(*sample)
    expected = LogisticRegression(C=1e6).fit(x[:, None], codes).predict_proba(x[:, None])
    assert abs(law._chances(law.coef, sample[1]).T - expected).mean() < 0.005


def test_a_number_can_have_two_modes_given_another():
    rng = np.random.default_rng(0)
    w = rng.normal(size=2000)
    x = w**2 + 0.3 * rng.normal(size=2000)
    law, sample = law_and_sample(w, x, False)
    for _ in range(8):
        law = law.fitted(*sample)
    drawn = w[law.propose(law.coef, sample[1][:, abs(x - 2.25) < 0.2], 50, rng)]
    assert 0.4 < np.mean(drawn > 0) < 0.6
    assert np.mean(abs(abs(drawn) - 1.5) < 0.4) > 0.95


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(-50, 1000), min_size=1, max_size=80), st.sampled_from([1e-9, 1, 1e9]))
def test_bins_follow_the_order_of_any_values_and_tails_lie_outside_them(numbers, unit):
    seen = unit * np.array(numbers, float)
    values = np.concatenate([seen, *tails(seen)])
    variable = Variable.of(values, np.ones(len(seen), bool), False)
    assert (np.diff(values[variable.donors]) >= 0).all()
    assert (np.diff(variable.edges) > 0).all()
    assert np.isfinite(variable.basis).all()
    assert set(variable.bins[len(seen) :]) == set(variable.tail_bins)
    assert not set(variable.bins[: len(seen)]) & set(variable.tail_bins)
    assert seen.min() < 0 or values.min() >= 0


def test_no_draw_lets_a_tail_swallow_the_gaps():
    rng, known = np.random.default_rng(0), np.ones(500, bool)
    w = rng.normal(size=500)
    variable = Variable.of(np.concatenate([w, *tails(w)]), known, False)
    other, rows = Variable.of(w**2 + rng.normal(size=500), known, False), np.arange(500)
    law = CovariateLaw.start(variable, [other], 500)
    sample = law.sample(rows, other.predictors(rows), np.ones(500))
    for _ in range(7):  # as often as the chain does before it keeps a draw
        law = law.fitted(*sample)
    drawn = [law.propose(law.draw(*sample, rng), sample[1], 1, rng) for _ in range(300)]
    beyond = (np.array(drawn) >= 500).sum((1, 2))
    assert beyond.mean() == pytest.approx(2, rel=0.3)  # one row for each tail
    assert beyond.max() < 20


def test_tied_ends_have_no_tail():
    assert tails(np.repeat([1.0, 2, 3, 4], 5)) == []


def test_the_errors_density_follows_a_skewed_law_and_keeps_its_variance():
    rng = np.random.default_rng(0)
    errors = Errors.of(sample := rng.gamma(3, size=20_000) - 3, np.ones(20_000))
    at = np.linspace(-2, 4, 13)
    np.testing.assert_allclose(errors.log_density(at), stats.gamma.logpdf(at + 3, 3), atol=0.15)
    assert (np.diff(errors.log_density(np.array([50.0, 60, 70]))) < 0).all()
    assert errors.draw(200_000, rng).var() == pytest.approx(sample.var(), rel=0.015)


@pytest.mark.parametrize("complete", [12.0, np.inf])
def test_degrees_of_freedom_are_those_of_barnard_and_rubin(complete):
    estimates, within, m = np.array([1.0, 1.4, 0.7, 1.2, 0.9]), 0.1, 5
    total = within + (1 + 1 / m) * estimates.var(ddof=1)
    share = 1 - within / total
    observed = np.inf if np.isinf(complete) else (13 / 15) * 12 * (1 - share)
    expected = 1 / (share**2 / (m - 1) + 1 / observed)
    pooled = Pooled(np.array([[within]]), deviations_of(estimates[:, None]), None, complete)
    assert pooled.total.item() == pytest.approx(total)
    assert pooled.dof_of_each(DesignMatrix.from_dense(np.eye(1))) == pytest.approx(expected)
    assert pooled.mapped(np.array([[total**-0.5]])).joint_dof() == pytest.approx(expected)


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_pooled_pvalues_hold_their_level_and_beat_the_median(share):
    rng = np.random.default_rng(0)
    observed, imputed = rng.normal(size=(2000, 1, 3)), rng.normal(size=(2000, 20, 3))
    scores = np.sqrt(share) * observed + np.sqrt(1 - share) * imputed
    each = special.chdtrc(3, (scores**2).sum(2))
    rate = np.mean([combined_pvalue(row, share) < 0.05 for row in each])
    assert np.mean(np.median(each, axis=1) < 0.05) < rate
    assert 0.03 < rate < 0.065
