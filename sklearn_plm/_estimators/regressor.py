"""The partially linear model for a continuous outcome, a count or an amount."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags, check_scalar

from sklearn_plm._estimators.docstrings import documented
from sklearn_plm._estimators.partially_linear import PartiallyLinearModel
from sklearn_plm._estimators.reporting import RegressionModel
from sklearn_plm._likelihoods import LIKELIHOODS, ExponentialFamily
from sklearn_plm._likelihoods.negative_binomial import THETAS
from sklearn_plm._likelihoods.tweedie import POWERS
from sklearn_plm._numerics.options import check_between, check_option

_SHAPES = {"theta": THETAS, "power": POWERS}


@documented(
    """family : {"gaussian", "poisson", "negative_binomial", "gamma", "tweedie"}, \
default="gaussian"
        The outcome's law. All but the first have the log link. "gamma" is for positive amounts,
        and "tweedie" for amounts that can be zero. Poisson counts may be overdispersed unless
        ``cov_type="model"``.
    theta : float, optional
        Fixes the negative binomial's variance at μ + μ² / theta. By default it is estimated.
    power : float, optional
        Fixes the power of the mean in Tweedie's variance, from 1.01 to 1.99. By default it is
        estimated."""
)
class PartiallyLinearRegressor(RegressionModel, PartiallyLinearModel):
    """Regressor with E[y] = X'β + m(W), or log E[y] = X'β + m(W), where m is unknown.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    scale_ : float
        The error variance, or what multiplies the family's variance function, at precision one.
    theta_ : float
        With ``family="negative_binomial"``, the theta in its variance.
    power_ : float
        With ``family="tweedie"``, the power in its variance.

    Examples
    --------
    >>> from sklearn_plm import PartiallyLinearRegressor
    >>> from sklearn_plm.datasets import load_heart
    >>> model = PartiallyLinearRegressor("thalach ~ exang + s(age)").fit(load_heart())
    >>> round(model.coef_[0])
    -17
    """

    __module__ = "sklearn_plm"
    family: str
    theta: float | None
    power: float | None

    def __init__(
        self,
        formula: str | None = None,
        *,
        smooth_features: Any = None,
        namespace: dict[str, Any] | None = None,
        backend: str = "spline",
        family: str = "gaussian",
        theta: float | None = None,
        power: float | None = None,
        shrinkage: bool = False,
        partial_out: bool = True,
        bias_reduction: bool | str = "auto",
        n_basis: int | str = "auto",
        smoothing: Any = "reml",
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        degree: int = 1,
        adaptive_bandwidth: bool = False,
        missing: str = "raise",
        n_imputations: int = 20,
        propensity: Any = None,
        auxiliary_features: Sequence[Any] | None = None,
        weight_type: str = "sampling",
        cov_type: str = "auto",
        max_iter: int = 100,
        tol: float = 0.01,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def rate_ratios(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Return the ratio of expected outcomes for one unit of each linear column.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            The columns ``rate_ratio, lower, upper, pvalue``.
        """
        self._require_log()
        return self._ratios("rate_ratio", confidence_level)

    def smooth_rate_ratios(
        self,
        term: str,
        at: Any,
        reference: Any,
        confidence_level: float = 0.95,
        given: dict[Any, Any] | None = None,
    ) -> pd.DataFrame:
        """Return the rate ratios between values of a smooth covariate and a reference value.

        Parameters
        ----------
        term, at, reference, confidence_level, given
            As in `smooth_effect`.

        Returns
        -------
        DataFrame
            The covariates, then ``rate_ratio, lower, upper``.
        """
        self._require_log()
        return self._smooth_ratios("rate_ratio", term, at, reference, confidence_level, given)

    def _require_log(self) -> None:
        if (link := self._fitted.fit.likelihood.link.name) != "log":
            raise ValueError(
                f'Rate ratios need the log link, as with family="poisson", and this model has the '
                f'{link} link. Use compare with scale="ratio" instead.'
            )

    def _likelihood(self) -> ExponentialFamily:
        names = [name for name, kind in LIKELIHOODS.items() if not kind.has_classes]
        check_option("family", self.family, names)
        law: Any = LIKELIHOODS[self.family](LIKELIHOODS[self.family].links[0])
        for name, limits in _SHAPES.items():
            if (value := getattr(self, name)) is not None:
                if name not in law.reported_shape:
                    raise ValueError(f'{name} has no use with family="{self.family}".')
                check_scalar(value, name, Real, min_val=limits[0], max_val=limits[1])
                check_between(name, value, 0)
                law = replace(law, is_given=True, **{name: float(value)})
        return law

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.family, str) and self.family in LIKELIHOODS:
            law = LIKELIHOODS[self.family](LIKELIHOODS[self.family].links[0])
            tags.target_tags.positive_only = bool(law.is_impossible(np.array(-1.0)))
        return tags
