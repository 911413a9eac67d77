"""The parts of their docstrings that the partially linear models share."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

Model = TypeVar("Model", bound=type)

_PARAMETERS = """formula : str, optional
        A patsy formula, in which ``s(w)`` is a smooth, ``s(w1, w2)`` a joint smooth and
        ``offset(x)`` a term with coefficient one. ``s()`` takes ``k``, ``degree``, ``penalty``,
        ``by``, ``period`` and ``monotone``. A formula is Python code, so use only trusted ones.
    smooth_features : list, "auto", mask, slice or callable, optional
        Without a formula, the names or positions of the smooth columns; a tuple among them is a
        joint smooth. "auto" takes the numeric columns with ten or more values, or three under
        `shrinkage`. A callable is given X. All other columns are linear. By default the last
        column is smooth.
    namespace : dict, optional
        Your own values and functions, by the names that the formula uses for them.
    backend : {"spline", "kernel"}, default="spline"
        Penalised B-splines, or local polynomials.
    {family}
    shrinkage : bool, default=False
        For prediction. Every term gets a penalty that can take it to zero, chosen by REML, and a
        new level counts as the average. Nothing is partialled out, and there are no p-values.
    partial_out : bool, default=True
        Solve Robinson's equation, with each linear column smoothed by its own parameters, which
        keeps smoothing bias out of the slopes. False gives the plain penalised likelihood.
    bias_reduction : bool or "auto", default="auto"
        Firth's adjustment, which removes small-sample bias and keeps separated terms finite.
        "auto" makes it for yes/no outcomes, and for counts that are separated, unless
        ``partial_out=False``.
    n_basis : "auto" or int, default="auto"
        The number of B-splines in each smooth. "auto" starts at 20, and doubles while the data
        show finer detail.
    smoothing : {"reml", "gcv", "cv"}, float or list of float, default="reml"
        How to choose the splines' penalties, or their weights: one for all, or one per smooth.
    bandwidth : {"auto", "loo", "cv", "gcv", "plugin"}, float or list of float, default="auto"
        How to choose the kernels' bandwidths, or their values in each covariate's units.
    kernel : {"gaussian", "epanechnikov", "tricube"}, default="gaussian"
        The bandwidth is the Gaussian's standard deviation, and the half-width of the others.
    degree : {0, 1, 2, 3}, default=1
        The degree of the local polynomial; 0 is the Nadaraya-Watson estimator.
    adaptive_bandwidth : bool, default=False
        Widen the kernel where rows are sparse, and narrow it where they are dense.
    missing : {"raise", "drop", "ipw", "aipw", "impute", "multiple", "indicator"}, default="raise"
        What to do about missing outcomes. "drop" and "multiple", which is multiple imputation,
        also accept missing covariates. So does "indicator", for prediction: it gives each column's
        gaps a term of their own, and drops the rows that lack the outcome.
    n_imputations : int, default=20
        With ``missing="multiple"``, the number of completed tables to fit and pool.
    propensity : str or classifier, optional
        The model for whether an outcome is observed: a right-hand formula, or a classifier to
        cross-fit. By default it is a logistic model, linear in this model's covariates.
    auxiliary_features : list, optional
        Names or positions of further columns for the propensity and imputation models alone.
    weight_type : {"sampling", "frequency", "precision"}, default="sampling"
        Whether weights are inverse probabilities, of any scale; counts of identical rows; or
        the trials of a proportion, the exposure of a rate or the inverse variance of an amount.
    cov_type : {"auto", "model", "sandwich", "cr1"}, default="auto"
        "auto" is the sandwich, except for classes in a simple random sample. "cr1" is the
        sandwich of Stata and statsmodels, which is too narrow with uneven groups.
    max_iter : int, default=100
        The most scoring steps.
    tol : float, default=0.01
        Stop within about this many standard errors of the solution; its cube if nothing is smooth.
    n_jobs : int, optional
        The number of threads for fitting. The result does not depend on it.
    verbose : int, default=0
        If positive, print each step.
    random_state : int or RandomState, optional
        Seeds cross-validation folds and quantile residuals. None acts as 0."""

_ATTRIBUTES = """coef_ : ndarray of shape (n_linear_columns,)
        The linear coefficients, in the order of `coef_table`.
    intercept_ : float
        The intercept. Each smooth has mean zero over the fitted rows.
    smoothing_ : ndarray
        With splines, the weight of each penalty.
    bandwidth_ : ndarray
        With kernels, the bandwidth of each smooth covariate.
    edf_ : float
        The effective degrees of freedom of the whole model.
    deviance_, aic_ : float
        The deviance, and Akaike's criterion with the effective degrees of freedom.
    n_iter_ : int
        The number of scoring steps over all rows.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if they have any."""


def documented(family: str, without: tuple[str, ...] = ()) -> Callable[[Model], Model]:
    """Fill in the shared parts of a model's docstring, given its parameter for the family.

    The entries that are named in `without` are left out.
    """
    if "auxiliary_features" in without:  # the model has no models for its gaps
        without += ("n_imputations",)

    def fill(model: Model) -> Model:
        parameters = _PARAMETERS.replace("\n    {family}", family and f"\n    {family}")
        shared = {"parameters": parameters, "attributes": _ATTRIBUTES}
        for name in without:
            entry = rf"\n    {name} : .*(\n        .*)*"
            shared = {part: re.sub(entry, "", text) for part, text in shared.items()}
        # Newer Pythons strip a docstring's indentation, so both parts are brought to the margin.
        parts = {name: inspect.cleandoc(f"\n    {text}") for name, text in shared.items()}
        model.__doc__ = inspect.cleandoc(model.__doc__ or "").format(**parts)
        return model

    return fill
