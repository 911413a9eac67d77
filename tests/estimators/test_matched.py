import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.discrete.conditional_models import ConditionalLogit

from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm.exceptions import CollinearityWarning, SeparationWarning

pytestmark = pytest.mark.usefixtures("strict")
LINE, CURVE = "y ~ x + z + matched(g)", "y ~ x + z + s(w) + matched(g)"


def make_sets(seed, count=40, size=5):
    rng, n = np.random.default_rng(seed), count * size
    g, w = rng.permutation(n) // size, rng.random(n)
    x = np.sin(6 * w) + rng.normal(size=n)
    y = rng.logistic(size=n) < 0.5 * x + np.sin(6 * w) + rng.normal(size=count)[g]
    return pd.DataFrame({"x": x, "z": rng.normal(size=n), "w": w, "g": g, "y": 1 * y})


@pytest.fixture
def sets():
    return make_sets(0)


def pairs(exposed_cases, exposed_controls):
    x = [1, 0] * exposed_cases + [0, 1] * exposed_controls + [1, 1] * 3
    return pd.DataFrame({"x": x, "y": [1, 0] * (len(x) // 2), "g": np.arange(len(x)) // 2})


@pytest.mark.filterwarnings("ignore:Dropped")
def test_several_cases_match_statsmodels(sets):
    model = Logistic(LINE, bias_reduction=False).fit(sets.assign(g=[f"set {g}" for g in sets.g]))
    peer = ConditionalLogit(sets.y, sets[["x", "z"]], groups=sets.g).fit(method="newton")
    assert_allclose(model.coef_table()[["coef", "se"]].T, [peer.params, peer.bse], rtol=1e-5)
    assert_allclose(model.deviance_, -2 * peer.llf)
    assert_allclose(model.residuals(sets) @ sets[["x", "z", "g"]], 0, atol=1e-5)


def test_pairs_give_the_ratio_of_discordant_ones():
    plain = Logistic("y ~ x + matched(g)", bias_reduction=False).fit(pairs(9, 3)).coef_table()
    assert_allclose(plain.loc["x", ["coef", "se"]], [np.log(3), np.sqrt(1 / 9 + 1 / 3)], rtol=1e-5)
    # Firth's adjustment adds a half to each count.
    assert_allclose(Logistic("y ~ x + matched(g)").fit(pairs(9, 3)).coef_, np.log(9.5 / 3.5), 1e-4)
    with pytest.warns(SeparationWarning, match="'x'"):
        model = Logistic("y ~ x + matched(g)").fit(pairs(6, 0))
    assert_allclose(model.coef_, np.log(6.5 / 0.5), rtol=1e-4)


def test_weights_belong_to_sets(sets):
    counts = 1 + sets.g % 2
    counted = Logistic(LINE, weight_type="frequency").fit(sets, sample_weight=counts)
    repeated = Logistic(LINE).fit(pd.concat([sets, sets[counts > 1].assign(g=lambda d: -d.g)]))
    assert_allclose(counted.coef_table(), repeated.coef_table(), rtol=1e-4)

    rows = pairs(9, 3)
    model = Logistic("y ~ x + matched(g)", bias_reduction=False, cov_type="cr1")
    model.fit(rows, sample_weight=np.where(rows.g < 9, 1, 2))
    variance = (1 / 9 + 1 / 3) * 15 / 14  # weights that are equal within each count cancel
    assert_allclose(model.coef_table().iloc[0, :2], [np.log(9 / 6), np.sqrt(variance)], rtol=1e-5)


def test_predictions_are_within_each_new_set(sets, backend):
    model = pickle.loads(pickle.dumps(Logistic(CURVE, backend=backend, missing="drop").fit(sets)))
    new = sets[:5].assign(g=["p", "p", "p", "q", None])
    chances, margins = model.predict_proba(new)[:, 1], model.decision_function(new)
    assert_allclose(chances, [*special.softmax(margins[:3]), 1, np.nan])
    assert_allclose(model.predict(new), [*(chances[:4] > 0.5), np.nan])
    ratio = model.smooth_odds_ratios("w", [0.26], 0.79).iloc[0]
    assert ratio.lower < np.exp(2) < ratio.upper


def test_the_score_does_not_see_how_many_cases_a_set_has(sets):
    model, alone = Logistic(LINE).fit(sets), sets.assign(g=sets.index)
    assert model.score(alone) == np.mean(model.predict(alone) == alone.y) < 0.7


def test_a_matching_variable_has_only_its_interactions(sets):
    sets["age"] = 0.1 * sets.g
    with pytest.warns(CollinearityWarning, match="age"):
        table = Logistic("y ~ x * age + s(w) + matched(g)").fit(sets).coef_table()
    assert table.se.isna().tolist() == [False, True, False]
    with pytest.warns(CollinearityWarning, match=r"s\(age\)"):
        model = Logistic(f"{LINE} + s(age)").fit(sets)
    assert_allclose(model.coef_table(), Logistic(LINE).fit(sets).coef_table(), 0.02, 0.01)


def test_refusals(sets):
    model, huge = Logistic(LINE).fit(sets), make_sets(0, 1, 9000)
    counted = Logistic(LINE, weight_type="frequency", cov_type="sandwich")
    for call, message in [
        (lambda: model.predict_interval(sets), "own odds are not estimated"),
        (lambda: model.marginal_effects(sets), "own odds are not estimated"),
        (lambda: model.adjusted_means(sets, {"x": [0]}), "own odds are not estimated"),
        (lambda: model.fit(sets, sample_weight=sets.w), "sample_weight differs within"),
        (lambda: model.fit(sets, groups=sets.y), "groups differs within"),
        (lambda: model.fit(sets.assign(g=sets.y)), "No matched set has both"),
        (lambda: model.fit(sets.assign(y=sets.index % 3)), "needs two classes"),
        (lambda: model.fit(huge), "The limit is"),
        (lambda: counted.fit(sets, sample_weight=1 + sets.g), "frequency weights need"),
        (lambda: Logistic(LINE, link="probit").fit(sets), 'needs link="logit"'),
        (lambda: Logistic("y ~ x + strata(g)").fit(sets), "is for PartiallyLinearCox"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.compiled
@pytest.mark.parametrize(("count", "size"), [(13_000, 4), (2, 1_500)])
def test_many_sets_and_large_ones(count, size):
    model = Logistic(CURVE, smoothing="cv" if size > 4 else "reml").fit(make_sets(1, count, size))
    slope = model.coef_table().loc["x"]
    assert abs(slope.coef - 0.5) < 3 * slope.se < 0.2
