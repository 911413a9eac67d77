"""The partially linear model for a continuous outcome or a count."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from sklearn_plm._estimators.docstrings import documented
from sklearn_plm._estimators.partially_linear import PartiallyLinearModel
from sklearn_plm._estimators.regression import RegressionModel
from sklearn_plm._likelihoods import LIKELIHOODS, ExponentialFamily
from sklearn_plm._numerics.options import check_option
from sklearn_plm._reports import tables


@documented(
    """family : {"gaussian", "poisson"}, default="gaussian"
        The identity link for a continuous outcome, or the log link for a count. Counts may be
        overdispersed unless ``cov_type="model"``."""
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
        The error variance, or the dispersion of counts.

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

    def __init__(
        self,
        formula: str | None = None,
        *,
        smooth_features: Any = None,
        namespace: dict[str, Any] | None = None,
        backend: str = "spline",
        family: str = "gaussian",
        partial_out: bool = True,
        bias_reduction: bool | str = "auto",
        n_basis: int | str = "auto",
        smoothing: Any = "reml",
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        degree: int = 1,
        adaptive_bandwidth: bool = False,
        missing: str = "raise",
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
        table = tables.ratios(self.coef_table(confidence_level), "rate_ratio")
        return table.rename_axis(columns=self._fitted.facts.target)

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
        if (link := self._fitted.fit.likelihood.link_name) != "log":
            raise ValueError(
                f'Rate ratios need the log link, as with family="poisson", and this model has the '
                f'{link} link. Use compare with scale="ratio" instead.'
            )

    def _likelihood(self) -> ExponentialFamily:
        names = [name for name, kind in LIKELIHOODS.items() if not kind.has_classes]
        check_option("family", self.family, names)
        return LIKELIHOODS[self.family](LIKELIHOODS[self.family].links[0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.family, str) and self.family in LIKELIHOODS:
            tags.target_tags.positive_only = bool(self._likelihood().is_impossible(np.array(-1.0)))
        return tags
