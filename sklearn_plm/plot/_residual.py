"""A QQ plot and binned residuals."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from sklearn_plm._estimators.checks.subject import Data
from sklearn_plm._likelihoods import Binomial
from sklearn_plm._likelihoods.cox import Cox
from sklearn_plm._numerics.options import check_option
from sklearn_plm._reports.tables import critical_value
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.table import read_table
from sklearn_plm.plot import _drawing as drawing
from sklearn_plm.plot._drawing import LITERAL, Labels, relabel
from sklearn_plm.plot._residual_tables import binned_table, qq_table, row_weights
from sklearn_plm.plot._source import in_memory, own_subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DEFAULT_BINS = 40


class ResidualDisplay:
    """A QQ plot of quantile residuals, and mean residuals in bins, each with a band.

    The bands show where a true model would put each point. Use `from_estimator` to make one.

    Parameters
    ----------
    qq : DataFrame
        The columns ``expected, residual, lower, upper``: normal quantiles, the sorted quantile
        residuals, and their band.
    binned : DataFrame
        A row for each bin, with the columns ``position, residual, lower, upper``: the mean of
        the binned variable or its level, the mean of observed minus expected, and its band.
    against : str
        The name of the binned variable.
    outcome : str
        The name of the outcome.
    band_name : str, default="band"
        What to call the bands.

    Attributes
    ----------
    figure_ : matplotlib Figure
        The figure.
    ax_ : matplotlib Axes or ndarray of Axes
        The panel, or both if there are two.
    axes_ : ndarray of Axes
        The panels.
    points_, bands_ : dict of str to Artist
        Under the keys "qq" and "binned", for the panels that were drawn.

    Examples
    --------
    >>> from sklearn_plm import PartiallyLinearLogisticRegressor
    >>> from sklearn_plm.datasets import load_heart
    >>> from sklearn_plm.plot import ResidualDisplay
    >>> heart = load_heart()
    >>> model = PartiallyLinearLogisticRegressor("target ~ age + s(thalach)").fit(heart)
    >>> len(ResidualDisplay.from_estimator(model, heart, n_bins=10).binned)
    10
    """

    def __init__(
        self,
        qq: pd.DataFrame,
        binned: pd.DataFrame,
        *,
        against: str,
        outcome: str,
        band_name: str = "band",
    ) -> None:
        self.qq = qq
        self.binned = binned
        self.against = against
        self.outcome = outcome
        self.band_name = band_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        against: str | int | None = None,
        target: Any = None,
        n_bins: int | None = None,
        confidence_level: float = 0.95,
        ax: Any = None,
        kind: str = "auto",
        labels: Labels = None,
    ) -> Self:
        """Compute the residuals of a fitted model, and draw them.

        Parameters
        ----------
        estimator : estimator
            One of this package's models, fitted, or a Pipeline or search that ends in one.
        X : array or frame
            The covariates.
        y : array-like, optional
            The outcome, unless the formula finds it in `X`. Rows that lack it are left out. If
            the model allows for them, the others get inverse probability weights.
        sample_weight : array-like, optional
            Weights of the kind that the model's ``weight_type`` names.
        against : str or int, optional
            The column of `X` to bin by, in the model or not. By default, the fitted mean.
        target : label, optional
            Of three or more classes, the one whose residuals to bin. By default, the last.
        n_bins : int, optional
            The most bins, of about equal weight. By default, the square root of the number of
            rows, up to 40. A categorical column has a bin for each level.
        confidence_level : float, default=0.95
            The coverage of the bands, at each point.
        ax, kind, labels
            As in `plot`.

        Returns
        -------
        ResidualDisplay
            The numbers and the artists.
        """
        critical = critical_value(confidence_level, np.inf)
        if n_bins is not None:
            check_scalar(n_bins, "n_bins", Integral, min_val=1)
        subject = own_subject(estimator)
        model, state, inputs = subject.model, subject.model._fitted, subject.inputs(in_memory(X))
        outcome, mean = model._outcome_and_mean(inputs, y)
        law = state.fit.family
        name, is_binary = state.facts.outcome, state.facts.event is not None or mean.ndim > 1
        if mean.ndim > 1:
            target = law.labels[-1] if target is None else target
            check_option("target", target, law.labels)
            code, name = law.labels.index(target), f"{name} = {target}"
            outcome, mean = np.where(np.isnan(outcome), np.nan, outcome == code), mean[:, code]
            law = Binomial("logit")
        elif target is not None:
            raise ValueError("target picks one of three or more classes, which this model lacks.")
        weights, weight_type = row_weights(model, Data(inputs, y, sample_weight), outcome + mean)
        column = Column("Fitted probability" if is_binary else "Fitted value", mean, "number")
        if isinstance(state.fit.likelihood, Cox):  # there the mean depends on the row's own time
            column = Column("Log hazard ratio", subject.fitted(X), "number")
        if against is not None:
            table = read_table(X)
            column = table.column(table.name_of(against, "against"))
        in_qq = weights > 0
        in_bins = in_qq if (gaps := column.missing()) is None else in_qq & ~gaps
        if not in_bins.any():
            raise ValueError(
                "No row has an outcome, its covariates, a positive sample_weight and a value of "
                "against."
            )

        scores = model.residuals(inputs, y, "quantile", sample_weight)[in_qq]
        precisions = model._precisions(inputs, y, sample_weight)
        weights = 1.0 * in_qq if weight_type == "precision" else weights
        shares = weights[in_qq]
        # The copies of a discrete outcome share one random draw, so they count as fewer rows.
        has_copies = weight_type == "frequency" and state.fit.likelihood.has_scale
        n = shares.sum() if has_copies else shares.sum() ** 2 / (shares @ shares)

        # The variance of each row's weight times its residual.
        variances = state.fit.scale * weights * (weights if weight_type == "sampling" else 1)
        if precisions is None:
            variances *= law.variance(mean)
        else:
            variances *= law.at(precisions).variance(mean) * precisions**2
            weights = weights * precisions
        n_bins = n_bins or min(round(n**0.5), _MOST_DEFAULT_BINS)
        parts = (values[in_bins] for values in (outcome - mean, weights, variances))
        return cls(
            qq_table(scores, shares, n, confidence_level),
            binned_table(column.take(in_bins), n_bins, critical, *parts),
            against=column.name,
            outcome=name,
            band_name=f"{100 * confidence_level:g}% band",
        ).plot(ax, kind=kind, labels=labels)

    def plot(self, ax: Any = None, *, kind: str = "auto", labels: Labels = None) -> Self:
        """Draw the residuals.

        Parameters
        ----------
        ax : matplotlib Axes or sequence of Axes, optional
            One for each panel. By default, a new figure.
        kind : {"auto", "qq", "binned"}, default="auto"
            The panel to draw. "auto" draws both, or the binned one if `ax` is a single Axes.
        labels : dict, optional
            Text to show in place of column names, such as ``{"age": "Age (years)"}``.

        Returns
        -------
        self
            With the artists as attributes.
        """
        kinds = drawing.choose_kinds(kind, ("qq", "binned"), ax)
        self.points_: dict[str, Any] = {}
        self.bands_: dict[str, Any] = {}
        for panel, each in zip(drawing.open_panels(self, ax, len(kinds)), kinds, strict=True):
            if each == "qq":
                self._draw_qq(panel)
            else:
                self._draw_binned(panel, labels)
            drawing.add_legend(panel, [(self.bands_[each], f"{self.band_name} of a true model")])
        return self

    def _draw_qq(self, ax: Axes) -> None:
        columns = ["expected", "residual", "lower", "upper"]
        expected, residual, lower, upper = self.qq[columns].T.values
        self.bands_["qq"] = ax.fill_between(expected, lower, upper, color=drawing.PALE_GREY)
        (self.points_["qq"],) = ax.plot(expected, residual, "o", color=drawing.BLUE, markersize=2.5)
        ax.axline((0, 0), slope=1, color=drawing.GREY, linewidth=0.8, zorder=1)
        ax.set(xlabel="Normal quantile", ylabel="Quantile residual")

    def _draw_binned(self, ax: Axes, labels: Labels) -> None:
        positions = self.binned["position"].to_numpy()
        residual, lower, upper = self.binned[["residual", "lower", "upper"]].T.values
        x = drawing.place_along(ax, "x", positions, relabel(self.against, labels))
        if positions.dtype == object or len(x) < 3:
            band: Any = ax.vlines(x, lower, upper, color=drawing.PALE_GREY, linewidth=10, zorder=1)
        else:
            band = ax.fill_between(x, lower, upper, color=drawing.PALE_GREY)
        self.bands_["binned"] = band
        (self.points_["binned"],) = ax.plot(x, residual, "o", color=drawing.BLUE, markersize=5)
        outside = (residual < lower) | (residual > upper)
        ax.plot(x[outside], residual[outside], "D", color=drawing.VERMILION, markersize=6)
        ax.axhline(0, color=drawing.GREY, linewidth=0.8, zorder=1)
        ax.margins(y=0.15)  # room for the legend
        ax.set_ylabel(f"Mean residual of {relabel(self.outcome, labels)}", **LITERAL)
