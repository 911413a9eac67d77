"""Per-row arguments, such as weights and groups, handed to all that take them in an estimator."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from inspect import signature
from typing import Any

from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, get_routing_for_object


def fit_with(estimator: Any, X: Any, y: Any, given: Mapping[str, Any]) -> Any:
    """Fit a clone. Each step, search, splitter and scorer in it gets what it takes of `given`.

    Only metadata routing carries groups to both a search's splitter and its model, so it is on
    for this fit. A part that has declined an argument goes without it, except that the final
    model always gets the weights.
    """
    fitted = clone(estimator)
    if not given:
        fitted.fit(X, y)
        return fitted
    if len(list(parts_of(fitted))) > 1 or hasattr(fitted, "cv"):
        # scikit-learn cannot route to AdaBoost, to RidgeCV's default scorer, or to the default
        # members of an ensemble, and each fails in its own way.
        with suppress(NotImplementedError, RecursionError, UnsetMetadataPassedError):
            if _fit_routed(fitted, X, y, given):
                return fitted
        fitted = clone(estimator)
    _fit_last_step(fitted, X, y, given)
    return fitted


def parts_of(value: Any) -> Iterator[Any]:
    """Yield every estimator in `value`, a grid's candidates included, unless it is frozen."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts_of(item)
    elif hasattr(value, "get_params") and not isinstance(value, type | FrozenEstimator):
        yield from parts_of(value.get_params(deep=False))
        yield from parts_of([vars(value).get(name) for name in ("best_estimator_", "estimator_")])
        yield value


def takes_weights(scorer: Any) -> bool:
    """Whether a search without routing would hand its weights to `scorer`."""
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in signature(scorer).parameters


def score_requests(scorer: Any) -> dict[str, Any]:
    """Return what `scorer` asks for, with the weights if it takes them and has not said."""
    requests = dict(_own_request(scorer).score.requests)
    if requests.get("sample_weight") is None and takes_weights(scorer):
        requests["sample_weight"] = True
    return requests


def as_routing(owner: str, requests: Mapping[str, Any]) -> MetadataRequest:
    """Return the routing of a scorer with these `requests`."""
    routing = MetadataRequest(owner=owner)
    for name, alias in requests.items():
        routing.score.add_request(param=name, alias=alias)
    return routing


def _fit_routed(estimator: Any, X: Any, y: Any, given: Mapping[str, Any]) -> bool:
    """Fit under routing, and say whether that took any weights to the final model."""

    def is_served() -> bool:
        model = _final_model(estimator)
        if "sample_weight" not in given or isinstance(model, FrozenEstimator):
            return True
        return "sample_weight" in get_routing_for_object(model).consumes("fit", taken)

    with config_context(enable_metadata_routing=True):
        for part in parts_of(estimator):
            _request(part, given)
        taken = get_routing_for_object(estimator).consumes("fit", given)
        if is_served():
            estimator.fit(X, y, **{name: given[name] for name in taken})
        return is_served()  # a search may have chosen another model


def _request(part: Any, names: Collection[str]) -> None:
    """Make `part` and its scorers ask for each of `names` that they take and have not declined."""
    own = _own_request(part)
    for method in "fit", "transform", "score":
        requests = getattr(own, method).requests
        if wanted := [name for name in names if requests.get(name, False) is not False]:
            getattr(part, f"set_{method}_request")(**dict.fromkeys(wanted, True))
    is_router = isinstance(get_routing_for_object(part), MetadataRouter)
    if is_router and "sample_weight" in names and getattr(part, "scoring", None) is not None:
        part.scoring = _weighted(part.scoring)


def _own_request(part: Any) -> MetadataRequest:
    """Return what `part` asks for itself, and not on behalf of the estimators in it."""
    routing = get_routing_for_object(part)
    if isinstance(routing, MetadataRequest):
        return routing
    own = dict(routing).get("$self_request")
    return get_routing_for_object(None) if own is None else own.router


def _weighted(scoring: Any) -> Any:
    """Return a search's `scoring`, in any of its forms, as scorers that ask for the weights."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted(each) for name, each in scoring.items()}
    if scoring == "warn":  # scikit-learn's mark for a default that is about to change
        return scoring
    scorer = get_scorer(scoring)
    if not score_requests(scorer).get("sample_weight"):
        return scorer
    requests = score_requests(scorer) | {"sample_weight": True}
    if hasattr(scorer, "set_score_request"):
        return scorer.set_score_request(**requests)
    function = partial(scorer)  # a copy of a plain function, which can carry the request
    routing = partial(get_routing_for_object, as_routing("scoring", requests))
    vars(function)["get_metadata_routing"] = routing
    return function


def _fit_last_step(estimator: Any, X: Any, y: Any, given: Mapping[str, Any]) -> None:
    """Fit without routing, which reaches the last step and, in a search, its splitter."""
    (prefix, last), model = _last_step(estimator), _final_model(estimator)
    name, parameters = type(model).__name__, signature(model.fit).parameters
    passes_on = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if "sample_weight" in given and not ("sample_weight" in parameters or passes_on):
        raise ValueError(f"The rows are weighted, but {name} takes no sample_weight.")
    taken, inner = {"sample_weight", *parameters}, ""
    if model is not last:
        if lost := sorted(given.keys() & parameters.keys() - {"sample_weight"}):
            raise ValueError(
                f"{lost[0]} cannot reach the {name} in this search, because another part of the "
                "estimator does not support metadata routing."
            )
        taken.add("groups")
        inner = _last_step(last.estimator)[0]
    prefixes = {key: prefix + inner * (key == "sample_weight") for key in given.keys() & taken}
    with config_context(enable_metadata_routing=False):
        estimator.fit(X, y, **{path + key: given[key] for key, path in prefixes.items()})


def _final_model(estimator: Any) -> Any:
    """Unwrap pipelines and searches, fitted or not."""
    model = _last_step(estimator)[1]
    if {"estimator", "refit"} <= vars(model).keys():
        return _final_model(getattr(model, "best_estimator_", model.estimator))
    return model


def _last_step(estimator: Any) -> tuple[str, Any]:
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator
