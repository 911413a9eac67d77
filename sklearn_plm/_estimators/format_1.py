"""The migration of pickles of format 1, as version 0.1.0 wrote them."""

from typing import Any

import numpy as np
from scipy import special

from sklearn_plm._inference.contrasts import wald_pvalue
from sklearn_plm._inference.smooth_tests import DIMENSIONS, Block
from sklearn_plm._numerics.linalg import standardise_in_turn
from sklearn_plm._numerics.null_laws import cauchy_combination
from sklearn_plm._typing import Array

RECORD_KEY = "<record>"

Record = dict[str, Any]


def upgrade(state: Record) -> Record:
    """Convert an estimator's flattened attributes to format 2. A test's need no change."""
    if "partial_out" in state:
        state = {**state, "bias_reduction": False}
        if state["backend"] == "kernel":
            state["n_basis"] = "auto"
    if "_state" not in state:
        return state
    fit = dict(state["_state"]["fit"])
    fit["likelihood"] = fit.pop("family")
    fit["raw_covariance"] = _deferred(fit["raw_covariance"])
    fit["layout"] = _layout(fit["layout"], "KernelSmooth" if "bandwidth_" in state else "Spline")
    fit["curves"] = (smoothing := fit.pop("smoothing")) and _curves(smoothing, fit)
    unknown = np.diag(1.0 * (involved := fit["aliasing"]["involved"]))[involved]
    fit["aliasing"] = {**fit["aliasing"], "combinations": unknown, "slack": np.zeros(len(unknown))}
    facts = dict(state["_state"]["facts"])
    facts["cov_type"] = "sandwich" if facts.pop("is_sandwich") else "model"
    return {**state, "_state": {**state["_state"], "fit": fit, "facts": facts}}


def _deferred(value: Any) -> Record:
    return {RECORD_KEY: "Deferred", "value": value}


def _layout(layout: Record, kind: str) -> Record:
    layout = dict(layout)
    layout["penalised"] = tuple(
        {
            RECORD_KEY: kind,
            "request": {**smooth["term"], RECORD_KEY: "SmoothRequest"},
            "pieces": smooth["pieces"],
            "ranges": smooth["ranges"],
            "given": None,
        }
        for smooth in layout.pop("smooths")
    )
    return layout


def _curves(smoothing: Record, fit: Record) -> Record:
    """Replace the solver's sums by the tests that the tables took from them."""
    requests = [smooth["request"] for smooth in fit["layout"]["penalised"]]
    curves = [(label, each) for each in requests for label in each["by_labels"] or (each["label"],)]
    sums, most = smoothing["sums"], max(int(min(fit["dof"], 1e3)) // 5, 1)
    tests = []
    for (label, request), own in zip(curves, sums["curves"], strict=True):
        scores, left = _scores(sums, own, fit["scale"])
        test = {"label": label, "statistic": np.nan, "df": 0, "pvalue": np.nan}
        test["most_bend"] = np.nan if request["period"] else 0.0  # the edf alone gave that advice
        if len(scores := scores[:most]):
            sizes = np.unique(np.minimum(DIMENSIONS, len(scores)))
            statistics = np.cumsum(scores**2)[sizes - 1]
            pvalues = wald_pvalue(statistics, sizes, fit["dof"])
            best = np.lexsort((-statistics, pvalues))[0]
            test |= {"statistic": statistics[best], "df": sizes[best]}
            test["pvalue"] = cauchy_combination(pvalues)
            test["residual_pvalue"] = special.chdtrc(len(left), left @ left)
        tests.append({RECORD_KEY: "CurveTest", **test})
    return {
        RECORD_KEY: "CurveFindings",
        **{name: smoothing[name] for name in ("parameters", "edf", "sizes", "unexplained")},
        "tests": _deferred(tests),
    }


def _scores(sums: Record, own: Array, scale: float) -> Array:
    """Return standard scores of the outcome and of the residuals, with that version's floor."""
    block = Block.of(sums["gram"], np.diag(sums["penalty"]), own)
    if not len(directions := block.standardised(np.eye(len(own)))[: DIMENSIONS[-1]]):
        return np.empty((2, 0))
    covariance = block.contrasts @ sums["meat"] @ block.contrasts.T + scale * block.bias
    variances, axes = np.linalg.eigh(directions @ covariance @ directions.T)
    covariance = axes * np.maximum(variances, 0.85 * variances.mean()) @ axes.T
    scores = directions @ block.contrasts @ np.column_stack([sums["moments"], sums["score"]])
    return standardise_in_turn(scores, covariance, np.zeros(len(scores)))[0].T
