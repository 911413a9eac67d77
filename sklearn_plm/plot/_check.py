"""Where a test found misfit, and its shape."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_plm._estimators.checks.base import BaseCheck
from sklearn_plm._estimators.checks.foreign import likelihood_of
from sklearn_plm._estimators.checks.subject import Subject
from sklearn_plm._typing import Array
from sklearn_plm.plot import _drawing as drawing
from sklearn_plm.plot._drawing import LITERAL, Labels, relabel
from sklearn_plm.plot._source import Origins, in_memory

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BLOCKS = 12
# A variable with no more values than this is drawn value by value.
_FEW_VALUES = 10
_SMALLEST_PVALUE = 1e-12


class CheckDisplay:
    """The evidence against a model in each block of a test, and the shape of the misfit in one.

    Use `from_estimator` to make one.

    Parameters
    ----------
    pvalues : Series
        The adjusted p-value of each block.
    level : float
        The level of the test.
    block : str, optional
        The block whose shape is shown.
    grids : dict of str to array, optional
        The values of its one or two variables; levels have the dtype object.
    misfit : ndarray, optional
        With an axis for each grid. It is positive where the model predicts too little.
    units : str, default="link scale"
        The units of `misfit`.
    fitted_name : str, optional
        The variable that is the fitted value, which has those units too.
    rows : dict of str to array, optional
        The values of the numeric variables in the data.

    Attributes
    ----------
    figure_ : matplotlib Figure
        The figure.
    ax_ : matplotlib Axes or ndarray of Axes
        The panel, or both if there are two.
    axes_ : ndarray of Axes
        The panels.
    bars_ : matplotlib BarContainer or None
        The blocks' p-values.
    lines_ : list of matplotlib Line2D
        The misfit along one variable, for each value of any other.
    map_ : matplotlib Artist or None
        The misfit over two variables.
    rug_ : matplotlib Line2D or None
        The marks of the rows.

    Examples
    --------
    >>> from sklearn_plm import PartiallyLinearLogisticRegressor, ResidualIndependenceTest
    >>> from sklearn_plm.datasets import load_heart
    >>> from sklearn_plm.plot import CheckDisplay
    >>> heart = load_heart()
    >>> model = PartiallyLinearLogisticRegressor("target ~ age + C(sex) + chol + s(thalach)")
    >>> CheckDisplay.from_estimator(ResidualIndependenceTest(model).fit(heart), heart).block
    'age:thalach'
    """

    def __init__(
        self,
        pvalues: pd.Series,
        *,
        level: float,
        block: str | None = None,
        grids: Mapping[str, Array] | None = None,
        misfit: Array | None = None,
        units: str = "link scale",
        fitted_name: str | None = None,
        rows: Mapping[str, Array] | None = None,
    ) -> None:
        self.pvalues = pvalues
        self.level = level
        self.block = block
        self.grids = grids
        self.misfit = misfit
        self.units = units
        self.fitted_name = fitted_name
        self.rows = rows

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        block: str | None = None,
        *,
        ax: Any = None,
        kind: str = "auto",
        labels: Labels = None,
    ) -> Self:
        """Draw what a fitted test found.

        Parameters
        ----------
        estimator : estimator
            A fitted `ResidualIndependenceTest` or `DataDrivenScoreTest`, or a Pipeline that has
            one as a step.
        X : array or frame, optional
            Rows to mark, as a rug under a curve or as dots on a map.
        block : str, optional
            A row of the test's ``table_``. By default, the one that its summary blames.
        ax, kind, labels
            As in `plot`.

        Returns
        -------
        CheckDisplay
            The numbers and the artists.
        """
        test, earlier = _find_test(estimator)
        subject, are_named = Subject.of(test.estimator_), test.covariates is not None
        # Named covariates are the test's own columns; the others are those that its model sees.
        steps, receiver = (
            (earlier, test) if are_named else ([*earlier, *subject.steps], subject.model)
        )
        origins = Origins.of(steps, receiver)
        blocks = test.table_.sort_values("pvalue", kind="stable")  # adjustment makes many ties
        pvalues = blocks["adjusted_pvalue"].rename(index=origins.name)
        if test._findings.is_joint and block is None:
            return cls(pvalues, level=test.level).plot(ax, kind=kind, labels=labels)

        seen_blocks = dict(zip(pvalues.index, blocks.index, strict=True))
        table = test.misfit(seen_blocks.get(block, block))
        members = list(table.columns[:-1])
        if X is not None:
            X = Subject(test, tuple(earlier), (), True).inputs(in_memory(X))
        grids, rows = {}, {}
        for member in members:
            name, grid = origins.name(member), test._shapes.grids[member]
            if grid.dtype == object:
                grids[name] = grid
                continue
            grids[name] = origins.values(member, grid, subject.kind_of(member))
            if X is not None:
                if member == test._findings.fitted_name:
                    values = subject.fitted(X)
                else:
                    values = subject.covariate_table(X, are_named).column(member).values
                rows[name] = origins.values(member, values.astype(float), subject.kind_of(member))

        model = subject.model
        likelihood = model._fitted.fit.likelihood if subject.is_own else likelihood_of(model)
        outcome = model._fitted.facts.outcome if subject.is_own else "y"
        return cls(
            pvalues,
            level=test.level,
            block=":".join(grids),
            grids=grids,
            misfit=table.iloc[:, -1].to_numpy().reshape([len(grid) for grid in grids.values()]),
            units=drawing.link_units(likelihood.link.name, outcome),
            fitted_name=test._findings.fitted_name,
            rows=rows,
        ).plot(ax, kind=kind, labels=labels)

    def plot(self, ax: Any = None, *, kind: str = "auto", labels: Labels = None) -> Self:
        """Draw the p-values of the twelve strongest blocks, and the misfit.

        Parameters
        ----------
        ax : matplotlib Axes or sequence of Axes, optional
            One for each panel. By default, a new figure.
        kind : {"auto", "blocks", "misfit"}, default="auto"
            The panel to draw. "auto" draws both, or the misfit if `ax` is a single Axes. A test
            with ``joint=True`` has only "blocks".
        labels : dict, optional
            Text to show in place of column names, such as ``{"age": "Age (years)"}``.

        Returns
        -------
        self
            With the artists as attributes.
        """
        kinds = drawing.choose_kinds(kind, ("blocks", "misfit"), ax)
        if self.misfit is None:
            if kind == "misfit":
                raise ValueError('kind="misfit" needs a test with joint=False.')
            kinds = ("blocks",)
        self.bars_: Any = None
        self.map_: Any = None
        self.rug_: Any = None
        self.lines_: list[Any] = []
        for panel, each in zip(drawing.open_panels(self, ax, len(kinds)), kinds, strict=True):
            if each == "blocks":
                self._draw_blocks(panel)
            else:
                self._draw_misfit(panel, labels)
        return self

    def _draw_blocks(self, ax: Axes) -> None:
        pvalues = self.pvalues.sort_values(kind="stable").head(_MOST_BLOCKS)
        places, ends = np.arange(len(pvalues)), pvalues.fillna(1).clip(lower=_SMALLEST_PVALUE)
        colors = np.where(pvalues <= self.level, drawing.VERMILION, drawing.PALE_GREY)
        self.bars_ = ax.barh(places, ends - 1, height=0.7, left=1, color=colors)
        for place, end, pvalue in zip(places, ends, pvalues, strict=True):
            text = "not testable" if np.isnan(pvalue) else f"{pvalue:.2g}"
            ax.annotate(
                text, (end, place), (3, 0), textcoords="offset points", va="center", size="small"
            )
        threshold = ax.axvline(self.level, color=drawing.GREY, linestyle="--", linewidth=1)
        drawing.add_legend(ax, [(threshold, f"level {self.level:g}")])
        ax.set_xscale("log")
        ax.set_xlim(1, min(ends.min(), self.level) ** 1.25)
        ax.set_yticks(places, [str(name) for name in pvalues.index], **LITERAL)
        ax.set_ylim(max(len(pvalues), 4) - 0.5, -0.5)
        ax.set_xlabel("Adjusted p-value")
        shown = "Blocks" if len(pvalues) == len(self.pvalues) else "The strongest blocks"
        ax.set_title(shown, fontsize="medium")

    def _draw_misfit(self, ax: Axes, labels: Labels) -> None:
        assert self.grids is not None
        assert self.misfit is not None
        pvalue = self.pvalues[self.block]
        finding = "Misfit" if pvalue <= self.level else "No clear misfit"
        evidence = "not testable" if np.isnan(pvalue) else f"adjusted p = {pvalue:.2g}"
        ax.set_title(f"{finding} in {self.block} ({evidence})", fontsize="medium", **LITERAL)
        units = relabel(self.units, labels)
        quantity = f"Observed − predicted ({units})"
        labels = {str(self.fitted_name): f"Fitted value ({units})", **(labels or {})}

        variables, misfit, rows = list(self.grids.items()), self.misfit, self.rows or {}
        if np.isnan(pvalue):  # a shape that the model already fits leaves only rounding error
            misfit = misfit.round(9)
        if misfit.shape[0] < min(misfit.shape[-1], _FEW_VALUES + 1):
            # The variable with few values gets a curve for each, and the other the x axis.
            variables, misfit = variables[::-1], misfit.T
        (name, grid), (other, values) = variables[0], variables[-1]
        x = drawing.place_along(ax, "x", grid, relabel(name, labels))
        if misfit.ndim == 2 and len(values) > _FEW_VALUES:
            y = drawing.place_along(ax, "y", values, relabel(other, labels))
            has_levels = object in (grid.dtype, values.dtype)
            self.map_ = drawing.draw_map(ax, x, y, misfit, quantity, True, in_cells=has_levels)
            if len(rows) == 2:
                self.rug_ = drawing.draw_rows(ax, rows[name], rows[other])
            return

        marker = "o" if grid.dtype == object or len(grid) <= _FEW_VALUES else ""
        for position, curve in enumerate(np.atleast_2d(misfit.T)):
            style = drawing.series_style(position)
            if misfit.ndim == 1 and grid.dtype == object:  # levels have nothing between them
                style["linestyle"] = ""
            self.lines_ += ax.plot(x, curve, marker=marker, **style)
        if misfit.ndim == 2:
            entries = zip(self.lines_, map(drawing.value_text, values), strict=True)
            drawing.add_legend(ax, list(entries), relabel(other, labels))
        if name in rows:
            self.rug_ = drawing.draw_rug(ax, rows[name], drawing.GREY)
        ax.axhline(0, color=drawing.GREY, linewidth=0.8, zorder=1)
        ax.margins(y=0.1)
        ax.set_ylabel(quantity, **LITERAL)


def _find_test(estimator: Any) -> tuple[Any, list[Any]]:
    """Return the last test in `estimator`, and the pipeline steps before it."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    steps = (
        [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
    )
    steps = [step for step in steps if step not in (None, "passthrough")]
    while steps:
        if isinstance(test := steps.pop(), BaseCheck):
            check_is_fitted(test)
            return test, steps
    raise TypeError(
        "estimator must be a fitted ResidualIndependenceTest or DataDrivenScoreTest, or a Pipeline "
        f"that holds one; got {type(estimator).__name__}."
    )
