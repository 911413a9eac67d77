"""The conditional likelihoods, against their definitions."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from sklearn_plm._inference.survival import Baseline, concordance
from sklearn_plm._likelihoods.cox import Cox
from sklearn_plm._likelihoods.likelihood import Batch
from sklearn_plm._likelihoods.matched import Matched
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Rows


def lives(rng, n=14):
    stop, event = rng.integers(1, 6, n), np.r_[1, rng.random(n - 1) < 0.7]
    y = np.column_stack([stop - rng.integers(1, 6, n), stop, event]).astype(float)
    sets = rng.integers(2, size=n)
    rows, order = Cox().arrange(Rows({}, y, rng.uniform(0.5, 2, n)), sets)
    return rows, y[order, 0]


def efron_loss(rows, starts, predictor):
    loss, risk = -2 * rows.weights * rows.y @ predictor, rows.weights * np.exp(predictor)
    for stratum, time in set(zip(rows.sets[rows.y > 0], rows.stops[rows.y > 0], strict=True)):
        at_risk = (rows.sets == stratum) & (starts < time) & (time <= rows.stops)
        tied = at_risk & (rows.stops == time) & (rows.y > 0)
        gone = np.arange(tied.sum()) / tied.sum() * risk[tied].sum()
        loss += 2 * rows.weights[tied].mean() * np.log(risk[at_risk].sum() - gone).sum()
    return loss


def sets_loss(rows, predictor):
    loss = 0.0
    for members in (np.flatnonzero(rows.sets == code) for code in np.unique(rows.sets)):
        choices = combinations(predictor[members], int(rows.y[members].sum()))
        own = special.logsumexp(list(map(sum, choices))) - rows.y[members] @ predictor[members]
        loss += 2 * rows.weights[members[0]] * own
    return loss


@pytest.mark.parametrize("likelihood", [Cox(), Matched()], ids=["cox", "matched"])
@given(seed=st.integers(0, 10**6))
def test_the_loss_and_its_three_derivatives(likelihood, seed):
    rng = np.random.default_rng(seed)
    predictor, columns = rng.normal(size=14), rng.normal(size=(2, 14))
    if likelihood.has_classes:
        sets = rng.integers(3, size=14)
        rows = likelihood.arrange(Rows({}, 1.0 * (rng.random(14) < 0.5), 1.0 + sets), sets)[0]
        expected = sets_loss(rows, predictor)
    else:
        rows, starts = lives(rng)
        expected = efron_loss(rows, starts, predictor)
    design, line = DesignMatrix.from_dense(columns), rng.normal(size=14)

    def gram(law):
        return law.gram(design, design.cross(design, law.expected))

    def slope(of, along):
        ends = (of(likelihood.law(rows, predictor + t * along)) for t in (1e-5, -1e-5))
        return np.subtract(*ends) / 2e-5

    law = likelihood.law(rows, predictor)
    assert_allclose(law.loss, expected, atol=1e-10)
    assert_allclose(law.score @ line, -slope(lambda at: at.loss, line) / 2, atol=1e-7)
    assert_allclose(gram(law)[0], -slope(lambda at: columns @ at.score, columns[0]), atol=1e-7)
    assert_allclose(law.skews(columns) @ line, slope(gram, line).trace(), atol=1e-6)


@given(seed=st.integers(0, 10**6))
def test_concordance_counts_every_pair(seed):
    rng = np.random.default_rng(seed)
    (rows, starts), predictor = lives(rng, 30), rng.integers(4, size=30)
    time, is_event = rows.stops[:, None], rows.y > 0
    outlasts = (rows.stops > time) | ((rows.stops == time) & ~is_event)
    pairs = is_event[:, None] & outlasts & (starts < time) & (rows.sets[:, None] == rows.sets)
    wins = (1 + np.sign(predictor[:, None] - predictor)) / 2
    expected = np.average(wins, weights=pairs * np.outer(rows.weights, rows.weights))
    assert_allclose(concordance(rows, predictor), expected)


@given(seed=st.integers(0, 10**6))
def test_departures_are_from_the_mean_of_those_at_risk(seed):
    rng = np.random.default_rng(seed)
    (rows, starts), (predictor, column) = lives(rng), rng.normal(size=(2, 14))
    time = rows.stops[:, None]
    at_risk = (starts < time) & (time <= rows.stops) & (rows.sets[:, None] == rows.sets)
    risk = at_risk * rows.weights * np.exp(predictor)
    expected = (np.sqrt(rows.weights) * (column - risk @ column / risk.sum(1)))[rows.y > 0]
    law, design = Cox().law(rows, predictor), DesignMatrix.from_dense(column[None])
    assert_allclose(law.departures(design)[:, 0], expected, atol=1e-9)
    assert_allclose(law.departures(design, True), expected @ expected, atol=1e-9)


@given(seed=st.integers(0, 10**6))
def test_the_parts_of_the_scores_add_up_to_the_derivatives_by_the_weights(seed):
    rng = np.random.default_rng(seed)
    starts, events = rng.random(14), np.r_[1, rng.random(13) < 0.7]
    y = np.column_stack([starts, starts + rng.exponential(size=14), events])
    rows = Cox().arrange(Rows({}, y, rng.uniform(0.5, 2, 14)), rng.integers(2, size=14))[0]
    design, raw, line = DesignMatrix.from_dense(rng.normal(size=(9, 14))), *rng.normal(size=(2, 14))
    laws = (
        Cox().law(replace(rows, weights=rows.weights * (1 + t * line)), design.dot(raw[:9]))
        for t in (1e-5, -1e-5)
    )
    expected = design.dense @ np.subtract(*(law.score for law in laws)) / 2e-5
    residuals = Cox().scores(Batch(rows, design), raw[:9]).joined(1.0).design.dense
    assert_allclose(residuals @ line, expected, atol=1e-6)


def test_a_stratum_loses_no_digits_to_another():
    rows, _ = lives(rng := np.random.default_rng(0), 40)
    predictor = rng.normal(size=40) * np.where(rows.sets, 1, 30)
    whole = Cox().law(rows, predictor + 900 * rows.sets)
    alone = Cox().law(rows.take(own := np.flatnonzero(rows.sets)), predictor[own])
    assert_allclose(whole.expected[own], alone.expected, atol=1e-10)


def test_risks_may_span_more_than_floats_do():
    y = np.column_stack([np.arange(1.0, 7), np.ones(6)])
    rows = Cox().arrange(Rows({}, y, np.ones(6)), np.zeros(6, int))[0]
    law = Cox().law(rows, np.repeat([2000.0, 0, -2000], 2))  # three pairs that never meet
    assert_allclose([law.loss, *law.expected], [6 * np.log(2), *[0.5, 1.5] * 3])


def test_many_copies_of_tied_rows():
    y, copies = np.array([[1.0, 1], [1, 1], [1, 0], [2, 1]]), np.array([700.0, 400, 300, 900])
    predictor, zeros = np.array([0.5, -0.3, 0, 0.2]), np.zeros(2300, int)
    rows, order = Cox().arrange(Rows({}, y, copies, copies=copies), zeros[:4])
    each = np.repeat(np.arange(4), copies.astype(int))
    repeated, places = Cox().arrange(Rows({}, y[each], np.ones(2300)), zeros)
    expected = np.bincount(each[places], Cox().law(repeated, predictor[each[places]]).expected)
    assert_allclose(Cox().law(rows, predictor[order]).expected, expected[order], rtol=1e-5)


@pytest.mark.compiled
def test_a_long_baseline_is_kept_to_a_thousandth():
    times = np.sort(np.random.default_rng(0).random(n := 60_000))
    rows = Rows({}, np.column_stack([times, np.ones(n)]), np.ones(n))
    baseline = Baseline.of(Cox().arrange(rows, np.zeros(n, int))[0], np.zeros(n))
    nelson_aalen = np.cumsum(1 / np.arange(n, 0, -1))
    assert len(baseline.times) < 8_000
    assert_allclose(baseline.log_cumulative(np.zeros(n), times), np.log(nelson_aalen), atol=1e-3)
