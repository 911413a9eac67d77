"""The migration of pickles of format 1, as version 0.1.0 wrote them."""

from typing import Any

import numpy as np

from sklearn_plm._inference.smooth_tests import components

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
    fit["curves"] = (smoothing := fit.pop("smoothing")) and _curves(smoothing, fit["scale"])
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


def _curves(smoothing: Record, scale: float) -> Record:
    """Replace the solver's sums by the scores that the tables took from them."""
    sums = smoothing["sums"]
    working = sums["gram"], np.diag(sums["penalty"]), sums["meat"], scale
    both = np.array([sums["moments"], sums["score"]])
    scores = [components(*working, both, own) for own in sums["curves"]]
    return {
        RECORD_KEY: "CurveFindings",
        **{name: smoothing[name] for name in ("parameters", "edf", "sizes", "unexplained")},
        "components": _deferred(scores),
    }
