"""What the two tests share as scikit-learn objects: test, scorer and pipeline step."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state, check_scalar, get_tags
from sklearn.utils.validation import check_is_fitted

from sklearn_plm._checks.calibration import calibrate
from sklearn_plm._checks.examination import Examination
from sklearn_plm._checks.findings import Findings, blamed_block
from sklearn_plm._checks.hazards import with_proportional_hazards
from sklearn_plm._checks.imputations import combine
from sklearn_plm._checks.misfit import Shapes, estimate_shapes, find_causes
from sklearn_plm._checks.scores.totals import RawScores
from sklearn_plm._data.outcome import outcome_columns
from sklearn_plm._estimators.checks.bootstrap import Resampler, refuse_memoriser
from sklearn_plm._estimators.checks.imputed import Imputed, imputed
from sklearn_plm._estimators.checks.passage import Passage
from sklearn_plm._estimators.checks.subject import (
    Data,
    Subject,
    ask_for_forgotten,
    default_model,
    fit_clone,
)
from sklearn_plm._estimators.estimator import Estimator
from sklearn_plm._estimators.pickling import register
from sklearn_plm._numerics.options import check_between, check_option
from sklearn_plm._numerics.resampling import replicate
from sklearn_plm._numerics.threads import kept_warning_filters, single_threaded_blas
from sklearn_plm._reports.check_summary import (
    block_names,
    block_table,
    check_summary,
    misfit_table,
    verdict,
)
from sklearn_plm._reports.summary import Summary
from sklearn_plm._tables.columns import restore
from sklearn_plm._tables.table import as_frame, check_index, is_dask
from sklearn_plm.exceptions import ModelRejectedError, ModelRejectedWarning

Analysis = tuple[Findings, RawScores, dict[str, Any]]

_FEWEST_GROUPS = 20

register(Findings, Passage, Shapes)


class BaseCheck(OneToOneFeatureMixin, TransformerMixin, Estimator, ABC):
    """Fits an estimator, examines its residuals, and calibrates what a subclass finds in them."""

    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012

    _title: ClassVar[str]
    estimator: Any
    covariates: Any
    calibration: str
    n_resamples: int
    on_reject: str
    level: float
    n_jobs: int | None
    verbose: int
    random_state: Any
    _given: tuple[str, ...] | None = None

    @abstractmethod
    def _check_own_parameters(self) -> None:
        """Raise ValueError for a bad parameter of the subclass."""

    @abstractmethod
    def _analyse(self, examination: Examination) -> Analysis:
        """Run the test. The dict holds further attributes to set."""

    @abstractmethod
    def _held_out_statistic(self, examination: Examination) -> float:
        """Measure the misfit of a fixed predictor."""

    @abstractmethod
    def _method(self) -> str:
        """Describe the settings in a few words."""

    def _find(self, examination: Examination) -> Findings:
        """Run the part of `_analyse` that each replicate repeats."""
        return self._analyse(examination)[0]

    def _extend(self, X: Any) -> Any:
        """Append whatever `transform` adds to X."""
        return X

    def _lacks_law(self) -> str | None:
        """Say why the statistic has no law of its own, if it has none."""
        return None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit a clone of the estimator, and test it on the same rows.

        A ``FrozenEstimator`` is not fitted again. It is tested as a fixed predictor, so the rows
        must be ones that it has not seen. Weights and groups go to every step, search, splitter
        and scorer in the estimator that takes them. If one of this package's models comes fitted
        with either, they must be passed here too.

        Parameters
        ----------
        X : array, DataFrame or Dask collection of shape (n_rows, n_columns)
            As for the estimator.
        y : array-like of shape (n_rows,), optional
            The outcome. It may be left out if a formula names it.
        sample_weight : array-like of shape (n_rows,), optional
            Passed to the estimator, whose ``weight_type`` says what they mean. For other
            estimators they are sampling weights.
        groups : array-like of shape (n_rows,), optional
            Clusters, within which rows may depend on each other. At least 20 are needed.

        Returns
        -------
        self
        """
        self._check_parameters()
        data = Data(X := as_frame(X), y, sample_weight, groups)
        check_index(X=X, y=y, sample_weight=sample_weight, groups=groups)
        ask_for_forgotten(self.estimator, data)
        estimator = fit_clone(
            default_model(data) if self.estimator is None else self.estimator, data
        )
        subject = Subject.of(estimator)
        passage = Passage.learn(X, subject.outcome_code)
        if gaps := imputed(subject, data, self._covariates):
            examination = self._examine(gaps.subject, next(gaps.tables))
        else:
            examination = self._examine(subject, data)
        if 0 < examination.n_groups < _FEWEST_GROUPS:
            raise ValueError(
                f"groups has {examination.n_groups} clusters, and the test needs {_FEWEST_GROUPS} "
                "to estimate the variance between them."
            )
        calibration = self._choose_calibration(subject, examination, estimator, data)
        if calibration != "asymptotic" and gaps:
            raise ValueError(
                "Outcomes are not drawn for a table with imputed values, so the test needs its own "
                "law. Leave calibration, residuals and joint at their defaults."
            )
        with single_threaded_blas():
            analysis = self._analyse(examination)
            findings, raw_scores, attributes = self._pooled(analysis, gaps) if gaps else analysis
            shapes = estimate_shapes(raw_scores)
            findings, shapes = with_proportional_hazards(findings, shapes, raw_scores.pilot)
        if calibration != "asymptotic":
            permute = calibration == "permutation"
            resampler = Resampler.of(estimator, data, self._covariates, self._find, permute)
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            with kept_warning_filters():
                replicates = replicate(resampler, self.n_resamples, seed, self.n_jobs, self.verbose)
            findings = calibrate(findings, replicates)
        if findings.pvalue <= self.level:
            with single_threaded_blas():
                findings = replace(findings, causes=find_causes(raw_scores, self.level))
        self._react(findings)

        self._start_afresh(passage.names, passage.is_named)
        self.__dict__.update(attributes)
        self.estimator_, self.calibration_ = estimator, calibration
        self.statistic_, self.pvalue_ = findings.statistic, findings.pvalue
        self._findings, self._shapes, self._passage = findings, shapes, passage
        self._n_rows, self._given = examination.n_rows, tuple(data.given)
        return self

    def _pooled(self, first: Analysis, gaps: Imputed) -> Analysis:
        """Test the other completed tables too. The `first` gives the shape of any misfit."""
        others = (self._find(self._examine(gaps.subject, data)) for data in gaps.tables)
        return combine([first[0], *others], gaps.complete_share), *first[1:]

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Score a fitted estimator on held-out rows, by minus its misfit. Nothing is fitted.

        Unless `covariates` names some, the misfit is measured along all columns of X but the
        outcome and its recodings, so a candidate gains nothing by leaving one out.
        """
        self._check_parameters()
        subject, data = Subject.of(estimator, is_fixed=True), Data(as_frame(X), y, sample_weight)
        check_index(X=data.X, y=y, sample_weight=sample_weight)
        if self.covariates is None:
            return -self._held_out_statistic(_testable(subject.examine_for_comparison(data)))
        return -self._held_out_statistic(self._examine(subject, data))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the misfit of ``estimator_`` on held-out rows.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. Rows with a missing outcome are skipped.

        Returns
        -------
        float
            Greater is better.
        """
        check_is_fitted(self)
        self._passage.check(X := as_frame(X), type(self).__name__)
        return self(self.estimator_, X, y, sample_weight)

    def transform(self, X: Any) -> Any:
        """Pass `X` on, so that the test can be a step in a Pipeline.

        It is unchanged, except that the score test with ``augment=True`` appends the basis
        functions that a rejected model lacks. Beyond the tested range they keep their last value.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_columns)
            With the columns seen in `fit`. A formula's outcome may be absent or elsewhere; the
            result has the order of `get_feature_names_out`.

        Returns
        -------
        array or DataFrame of shape (n_rows, n_columns + n_appended)
        """
        check_is_fitted(self)
        X = self._passage.check(as_frame(X), type(self).__name__)
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        is_relabelled = (output or get_config()["transform_output"]) != "default"
        return self._extend(self._passage.arrange(X, is_relabelled))

    @property
    def table_(self) -> pd.DataFrame:
        """The statistic and p-values of each block."""
        check_is_fitted(self)
        return block_table(self._findings)

    def summary(self) -> Summary:
        """Report what the test found, in a table and in words.

        Returns
        -------
        Summary
            It prints well in a terminal and in a notebook.
        """
        check_is_fitted(self)
        calibration = self.calibration_
        if calibration != "asymptotic":
            calibration += f", {self.n_resamples} resamples"
        facts = {
            "Model": type(Subject.of(self.estimator_).model).__name__,
            "Rows": f"{self._n_rows:,}",
            "Fitted to": self._fitted_to(),
            "Method": self._method(),
            "Calibration": calibration,
        }
        return check_summary(self._title, facts, self._findings, self.level)

    def misfit(self, block: str | None = None) -> pd.DataFrame:
        """Estimate what the model's predictions are missing, along a covariate or a pair.

        The estimate is a short series in the test's own features, so it shows the broad shape. It
        is about the mean: a variance that changes leaves it flat.

        Parameters
        ----------
        block : str, optional
            A row of ``table_``, such as ``"age"`` or ``"age:thalach"``. By default, the one that
            `summary` blames.

        Returns
        -------
        DataFrame
            A grid of the block's one or two variables, in their own units or levels, and then
            ``misfit``, on the scale of the link. It is positive where the model predicts too
            little. The variable ``fitted`` is on the scale of the link too. For classes with no
            order, it is for the one that is worst predicted there, and named above the columns.
        """
        check_is_fitted(self)
        names = block_names(self._findings)
        if block is None:
            block = names[blamed_block(self._findings, self.level)]
        check_option("block", block, names)
        members, subject = self._findings.blocks[names.index(block)], Subject.of(self.estimator_)
        if self._findings.is_joint:
            raise ValueError("joint=True does not say where the misfit is. Test with joint=False.")
        grids = [restore(self._shapes.grids[name], subject.kind_of(name)) for name in members]
        table = misfit_table(members, grids, self._shapes.evaluate(members))
        if members in self._shapes.classes:
            outcome, label = subject.model._fitted.facts.outcome, self._shapes.classes[members]
            table = table.rename_axis(columns=f"{outcome} = {label!r}")
        return table

    @property
    def _covariates(self) -> list[Any] | None:
        if self.covariates is None:
            return None
        return [self.covariates] if np.ndim(self.covariates) == 0 else list(self.covariates)

    def _fitted_to(self) -> str:
        if Subject.of(self.estimator_).is_fixed:
            return "other rows (frozen)"
        if self._given is None:
            return "these rows"
        return "these rows, with " + (" and ".join(self._given) or "no weights or groups")

    def _examine(self, subject: Subject, data: Data) -> Examination:
        examination = _testable(subject.examine(data, self._covariates))
        for name in outcome_columns(subject.outcome_code, tuple(examination.covariates)):
            if name not in subject.model._fitted.encoder.columns:
                raise ValueError(f"covariates holds the outcome, {name!r}.")
        return examination

    def _check_parameters(self) -> None:
        check_option("on_reject", self.on_reject, ["ignore", "warn", "raise"])
        check_between("level", self.level, 0, 1)
        check_scalar(self.n_resamples, "n_resamples", Integral, min_val=1)
        check_option(
            "calibration", self.calibration, ["auto", "asymptotic", "bootstrap", "permutation"]
        )
        if self._covariates == []:
            raise ValueError(
                "covariates is empty. Name some columns, or pass None for the model's."
            )
        self._check_own_parameters()

    def _choose_calibration(
        self, subject: Subject, examination: Examination, estimator: Any, data: Data
    ) -> str:
        """Take the statistic's own law if it has one, and refuse what cannot hold its level."""
        reason = self._lacks_law()
        is_opaque = subject.is_opaque(examination)
        if is_opaque:
            reason = f"{type(subject.model).__name__} has no design matrix to correct for its fit"
        if reason is None and self.calibration in ("auto", "asymptotic"):
            return "asymptotic"
        if self.calibration == "asymptotic":
            raise ValueError(f'calibration="asymptotic" would be wrong, because {reason}.')
        if examination.conditioning:
            raise ValueError(
                "Outcomes are not drawn for Cox's model or matched sets, so the test needs its own "
                "law. Leave calibration, residuals and joint at their defaults."
            )
        if is_dask(data.X):
            raise ValueError("Resampling needs the rows in memory, so it cannot take Dask input.")
        if (self.n_resamples + 1) * self.level < 1:
            raise ValueError(
                f"n_resamples={self.n_resamples} can never give a p-value of level={self.level}."
            )
        if is_opaque:
            refuse_memoriser(estimator, data, examination)
        return "bootstrap" if self.calibration == "auto" else self.calibration

    def _react(self, findings: Findings) -> None:
        if np.isnan(findings.pvalue):
            warnings.warn(verdict(findings, self.level), stacklevel=3)
        elif findings.pvalue <= self.level and self.on_reject == "raise":
            raise ModelRejectedError(verdict(findings, self.level))
        elif findings.pvalue <= self.level and self.on_reject == "warn":
            warnings.warn(verdict(findings, self.level), ModelRejectedWarning, stacklevel=3)

    def _accept_sample_weight(self) -> bool:
        """Tell a search with several scorers that this one takes weights."""
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = (
            self.estimator is None or get_tags(self.estimator).input_tags.sparse
        )
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _testable(examination: Examination) -> Examination:
    if not examination.covariates:
        raise ValueError("The model uses no covariates. Name some to test in `covariates`.")
    return examination
