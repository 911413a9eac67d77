"""The partially linear model for a continuous outcome or a count."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sklearn.utils import Tags

from sklearn_plm._models.partially_linear import PartiallyLinearModel, documented
from sklearn_plm._models.regression import RegressionModel
from sklearn_plm._numerics.families import FAMILIES, Family
from sklearn_plm._numerics.options import check_option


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
        backend: str = "spline",
        family: str = "gaussian",
        partial_out: bool = True,
        n_basis: int = 20,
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

    def _family(self) -> Family:
        check_option("family", self.family, ("gaussian", "poisson"))
        family = FAMILIES[self.family]
        return family(family.canonical_link)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family == "poisson"
        return tags
