"""Which covariance a model reports."""

from sklearn_plm._estimators.pickling import register
from sklearn_plm._inference.fit import CurveTest
from sklearn_plm._inference.rubin import Pooled
from sklearn_plm._inference.support import Support
from sklearn_plm._likelihoods.conditional import Conditional
from sklearn_plm._likelihoods.likelihood import Likelihood

COV_TYPES = ("auto", "model", "sandwich", "cr1")

register(Support, Pooled, CurveTest)


def resolve_cov_type(
    cov_type: str, likelihood: Likelihood, is_complex_sample: bool, is_homoscedastic: bool
) -> str:
    """Turn "auto" into the model's own covariance only where the model fixes the variance."""
    if cov_type != "auto":
        return cov_type
    is_fixed = likelihood.has_classes or isinstance(likelihood, Conditional) or is_homoscedastic
    return "model" if is_fixed and not is_complex_sample else "sandwich"
