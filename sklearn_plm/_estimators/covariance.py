"""Which covariance a model reports."""

from sklearn_plm._likelihoods.likelihood import Likelihood

COV_TYPES = ("auto", "model", "sandwich")


def resolve_cov_type(
    cov_type: str, likelihood: Likelihood, is_complex_sample: bool, is_homoscedastic: bool
) -> str:
    """Turn "auto" into the model's own covariance if nothing is known to break it."""
    if cov_type != "auto":
        return cov_type
    return "sandwich" if is_complex_sample or likelihood.may_overdisperse else "model"
