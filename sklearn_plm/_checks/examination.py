"""What a fitted model hands to a test."""

from collections.abc import Mapping
from dataclasses import dataclass

from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Expander, Rows
from sklearn_plm._typing import Array

PREDICTOR = "<predictor>"


@dataclass(frozen=True)
class Covariate:
    """A covariate to test against.

    Attributes
    ----------
    key : str
        Its entry in ``Rows.features``.
    levels : tuple or None
        The labels of a categorical covariate, whose feature holds integer codes.
    """

    key: str
    levels: tuple[object, ...] | None = None


@dataclass(frozen=True)
class Examination:
    """Rows beside a fitted model's predictions for them.

    Attributes
    ----------
    rows : Partitions of Rows
        ``features[PREDICTOR]`` is the linear predictor, offset included. A row whose outcome is
        missing has weight zero, and stays only for the propensity model's sake; the observed
        rows then carry inverse probability weights.
    layout : Expander
        Builds the model's whole unpenalised design, with a spline basis for each smooth under
        either backend. Its columns are not scaled, and may be linearly dependent.
    likelihood : ExponentialFamily
        The distribution of the outcome, with the link.
    covariates : mapping of str to Covariate
        By the user's names.
    n_rows : int
        The number of rows with a positive weight.
    weighting : {"none", "frequency", "precision", "sampling"}
        What the weights mean. Inverse probability weights are sampling weights.
    n_groups : int
        The number of clusters; zero for independent rows.
    influences : tuple of array
        For `score_covariance`, one for each of the rows' nuisances.
    """

    rows: Partitions[Rows]
    layout: Expander
    likelihood: ExponentialFamily
    covariates: Mapping[str, Covariate]
    n_rows: int
    weighting: str = "none"
    n_groups: int = 0
    influences: tuple[Array, ...] = ()
