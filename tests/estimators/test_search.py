import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier, is_regressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

from sklearn_plm import DataDrivenScoreTest, ResidualIndependenceTest
from sklearn_plm import PartiallyLinearCoxRegressor as Cox
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm import PartiallyLinearRegressor as Regressor
from sklearn_plm.exceptions import CollinearityWarning
from sklearn_plm.model_selection import SpecificationSearch

RAW = {"smooth_features": "auto", "shrinkage": True, "missing": "indicator"}


def draw(seed=0, n=600):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 3)), columns=list("abc"))
    return X.assign(g=rng.choice(list("uv"), n), h=rng.choice(list("pqr"), n)), rng


@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        ("2 * a**2", "s(a) + b + c + g + h"),
        ("2 * a * b", "a + b + c + g + h + a:b"),
        ("2 * (g == 'u') * (h == 'p')", "a + b + c + g + h + g:h"),
        ("sin(4 * a) * (1 + 2 * (g == 'u'))", "s(a, by=g) + b + c + g + h"),
        ("2 * sin(2 * a + 2 * b)", "s(a, b) + c + g + h"),
    ],
)
def test_finds_the_missing_term(mean, expected):
    X, rng = draw()
    y = X.eval(mean, engine="python") + rng.normal(0, 0.5, len(X))
    search = SpecificationSearch(Regressor("a + b + c + g + h")).fit(X, y)
    assert_allclose(search.predict(X), Regressor(expected).fit(X, y).predict(X), atol=1e-3)
    assert search.formula_ == search.best_estimator_.formula
    assert (search.path_.aic.diff()[1:] < 0).all()


@pytest.mark.compiled
def test_leaves_a_true_model_alone():
    sizes = []
    for seed in range(40):
        X, rng = draw(seed, 300)
        y = np.sin(3 * X.a) + X.b + rng.logistic(size=len(X)) > 0
        sizes.append(len(SpecificationSearch(Logistic(**RAW)).fit(X, y).path_))
    assert np.mean(np.array(sizes) == 1) >= 0.85


def test_a_raw_frame_with_awkward_names(capsys):
    X, rng = draw()
    y = np.where(4 * X.a * X.b + rng.logistic(size=len(X)) > 0, "yes", "no")
    X = X.set_axis(["s", "1 / 0 ')", "C", "class", "é"], axis=1).mask(rng.random(X.shape) < 0.03)
    search = SpecificationSearch(Logistic(**RAW), verbose=1).fit(X, y)
    assert list(search.path_.term) == ["", """s(Q('s'), Q("1 / 0 ')"))"""]
    assert "1/10" in capsys.readouterr().err
    again = Logistic(search.formula_, shrinkage=True, missing="indicator").fit(X, y)
    restored = pickle.loads(pickle.dumps(search))
    assert_allclose(restored.predict_log_proba(X), np.log(again.predict_proba(X)))
    assert_allclose(restored.decision_function(X), again.decision_function(X))
    assert search.score(X, y) > 0.65
    best = search.best_estimator_
    tables = search.path_, best.coef_table(), best.odds_ratios(), best.smooth_table()
    for text in *tables, search.summary(), best.summary():
        assert "p-values do not allow for the selection" in " ".join(str(text).split())


@pytest.mark.parametrize("kind", ["classes", "cox", "trials", "random"])
def test_other_models_keep_the_rest_of_their_formula(kind):
    X, rng = draw()
    mean = 3 * X.a**2
    X["k"], X["t"] = (
        np.digitize(mean + rng.logistic(size=600), [0, 2]),
        rng.exponential(np.exp(-mean)),
    )
    X["site"] = np.arange(600) % 20
    X["yes"] = rng.binomial(5, 1 / (1 + np.exp(1 - mean)))
    X["no"], X["event"] = 5 - X.yes, True
    model = {
        "classes": Logistic("k ~ a + b"),
        "cox": Cox("Surv(t, event) ~ a + b + strata(g)"),
        "trials": Logistic("yes + no ~ a + b"),
        "random": Regressor("np.log(t) ~ a + b + re(site)"),
    }[kind]
    search = SpecificationSearch(model, DataDrivenScoreTest(), max_terms=1).fit(X)
    assert search.formula_ == model.formula.replace("~ a", "~ s(a)")


def test_adds_a_column_that_the_test_names():
    X, rng = draw()
    check = ResidualIndependenceTest(covariates=["a", "b"], on_reject="raise")
    y = X.a + 3 * X.b**2 + rng.normal(size=len(X))
    assert SpecificationSearch(Regressor("a"), check).fit(X, y).formula_ == "a + s(b)"
    assert SpecificationSearch(Regressor("a"), check, max_terms=0).fit(X, y).formula_ == "a"


def test_ends_at_a_perfect_fit():
    X, _ = draw()
    search = SpecificationSearch(Regressor("a + b")).fit(X, X.a * X.b)
    assert search.path_.term[1] == "a:b"
    assert_allclose(search.predict(X), X.a * X.b, atol=1e-8)
    assert list(search.feature_names_in_) == list(X)
    assert np.isnan(search.path_.model_pvalue.iloc[-1])


def test_is_an_estimator_of_its_models_kind():
    X, rng = draw()
    X, y = X[["a", "b"]].to_numpy(), 3 * X.a * X.b + rng.normal(0, 0.3, len(X))
    search = SpecificationSearch(Regressor(smooth_features=[]))
    assert is_regressor(search)
    assert not hasattr(search, "predict_proba")
    assert is_classifier(SpecificationSearch(Logistic()))
    assert cross_val_score(search, X, y, cv=2).min() > 0.85
    with pytest.warns(CollinearityWarning, match="These terms are collinear") as caught:
        search.fit(X[:, [0, 1, 1]], y)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": Ridge()}, "partially linear models"),
        ({"check": "score"}, "check must be"),
        ({"check": DataDrivenScoreTest(Ridge())}, "an estimator of its own"),
        ({"check": ResidualIndependenceTest(joint=True)}, "joint=True"),
        ({"max_terms": -1}, "max_terms"),
    ],
)
def test_refusals(options, message):
    X, _ = draw()
    with pytest.raises((TypeError, ValueError), match=message):
        SpecificationSearch(Regressor("a")).set_params(**options).fit(X, X.b)
