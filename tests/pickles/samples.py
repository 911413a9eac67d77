"""Write a small fitted model of each kind, with its results, for the current pickle format."""

import json
import pickle
from pathlib import Path

import numpy as np

from sklearn_plm import (
    DataDrivenScoreTest,
    HomoscedasticLinearRegressor,
    PartiallyLinearCoxRegressor,
    PartiallyLinearRegressor,
    ResidualIndependenceTest,
)
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm._estimators.pickling import FORMAT_VERSION
from sklearn_plm.datasets import load_heart

SMALL = "target ~ C(sex) + age + s(thalach, k=5)"
MODELS = {
    "spline": Logistic("target ~ cp + center(np.log(chol)) + s(age, thalach, k=4)"),
    "terms": Logistic(
        "target ~ s(age, by=C(sex), k=4) + s(chol, period=50, k=4) + offset(0.1 * oldpeak)"
        " + s(thalach, k=4, monotone='decreasing')",
        link="probit",
    ),
    "kernel": Logistic("target ~ sex + s(age)", backend="kernel"),
    "anchors": PartiallyLinearRegressor("thalach ~ s(sex, fbs, exang, target)", backend="kernel"),
    "missing": Logistic("I(ca > 0) ~ sex + s(age, k=5)", missing="aipw", propensity="age"),
    "multiple": Logistic("target ~ ca + s(age, k=5)", missing="multiple", n_imputations=3),
    "poisson": PartiallyLinearRegressor("chol ~ C(age // 4) + s(thalach, k=5)", family="poisson"),
    "linear": HomoscedasticLinearRegressor("thalach ~ bs(age, df=4) + C(cp, Sum)"),
    "residual_test": ResidualIndependenceTest(Logistic(SMALL), covariates=["age"]),
    "score_test": DataDrivenScoreTest(Logistic(SMALL), covariates=["age"]),
    "multinomial": Logistic("cp ~ sex + s(age, k=5)"),
    "ordinal": Logistic("I(age // 20) ~ sex + s(thalach, k=5)", ordinal=True),
    "trials": Logistic("target + I(2 - exang) ~ sex + s(age, k=5)"),
    "matched": Logistic("target ~ sex + s(thalach, k=5) + matched(age)"),
    "random": Logistic("target ~ sex + s(thalach, k=5) + re(cp)"),
    "cox": PartiallyLinearCoxRegressor("Surv(age, target) ~ exang + s(chol, k=5) + strata(sex)"),
    "shrunken": Logistic(
        "target ~ cp + ca + s(age, by=C(sex), k=4)", shrinkage=True, missing="indicator"
    ),
    **{
        family: PartiallyLinearRegressor("chol ~ sex + s(age, k=5)", family=family)
        for family in ("negative_binomial", "gamma", "tweedie")
    },
}


def results(fitted):
    rows = load_heart()[:40]
    if hasattr(fitted, "pvalue_"):
        return [fitted.pvalue_, fitted.score(load_heart()), *results(fitted.estimator_)]
    if "matched" in fitted.formula or "Surv" in fitted.formula:  # these have no mean
        predict = getattr(fitted, "decision_function", fitted.predict)
        return [*predict(rows), *fitted.coef_table().se]
    return [*fitted.predict_interval(rows[:5]).to_numpy().ravel(), *fitted.coef_table().se]


def tables(fitted):
    """Return the numbers in everything that a model reports, and its summary's notes."""
    model = getattr(fitted, "estimator_", fitted)
    summary = model.summary()
    found = dict(summary.tables)
    if not getattr(model, "shrinkage", False):
        found["wald"] = model.wald_test()
    if (smooths := found.get("Smooth terms")) is not None:
        found["Smooth terms"] = smooths[["edf", "statistic", "pvalue"]]
        for term in smooths.dropna(subset="edf").index.get_level_values(-1):
            found[term] = model.smooth_effect(term)[::97].iloc[:, -4:]
    numbers = np.concatenate([table.to_numpy(float).ravel() for table in found.values()])
    return {"numbers": numbers.tolist(), "n_notes": len(summary.notes)}


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format_{FORMAT_VERSION}")
    folder.mkdir()
    for name, model in MODELS.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model.fit(load_heart()), protocol=5))
    expected = {name: np.array(results(model)).tolist() for name, model in MODELS.items()}
    (folder / "results.json").write_text(json.dumps(expected))
    (folder / "tables.json").write_text(json.dumps({n: tables(m) for n, m in MODELS.items()}))
