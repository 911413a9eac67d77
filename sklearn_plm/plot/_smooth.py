"""A picture of a model's smooth terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sklearn_plm._estimators.curves import find_smooth
from sklearn_plm._numerics.options import check_flag, check_option
from sklearn_plm.plot import _drawing as drawing
from sklearn_plm.plot._curves import Curve, Population, Tracer
from sklearn_plm.plot._drawing import LITERAL, Labels, relabel
from sklearn_plm.plot._source import Origins, in_memory, own_subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RUG_ROWS = len(drawing.PALETTE)


class SmoothDisplay:
    """A model's smooth terms: curves with confidence bands, and maps of joint smooths.

    Use `from_estimator` to make one.

    Parameters
    ----------
    curves : list of records
        One for each curve or surface. Each has the ``term``, the ``grids`` of its covariates by
        name, the arrays ``estimate``, ``lower`` and ``upper``, and the ``level`` of its ``by``
        factor.
    scale : {"link", "outcome"}
        The scale of those arrays.
    link : str
        The name of the model's link.
    outcome : str
        The name of the outcome.
    event : object, optional
        The class whose probability is modelled.
    band_name : str, default="band"
        What to call the band.

    Attributes
    ----------
    figure_ : matplotlib Figure
        The figure.
    ax_ : matplotlib Axes or ndarray of Axes
        The panel, or all of them if there are several.
    axes_ : ndarray of Axes
        The panels.
    lines_, bands_, rugs_, contours_ : list of Artist
        The curves, their bands, the marks of the rows, and the maps.

    Examples
    --------
    >>> from sklearn_plm import PartiallyLinearLogisticRegressor
    >>> from sklearn_plm.datasets import load_heart
    >>> from sklearn_plm.plot import SmoothDisplay
    >>> heart = load_heart()
    >>> model = PartiallyLinearLogisticRegressor("target ~ age + s(thalach)").fit(heart)
    >>> SmoothDisplay.from_estimator(model, heart).ax_.get_xlabel()
    'thalach'
    """

    def __init__(
        self,
        curves: Sequence[Curve],
        *,
        scale: str,
        link: str,
        outcome: str,
        event: Any = None,
        band_name: str = "band",
    ) -> None:
        self.curves = curves
        self.scale = scale
        self.link = link
        self.outcome = outcome
        self.event = event
        self.band_name = band_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        term: str | Sequence[str] | None = None,
        *,
        scale: str = "link",
        simultaneous: bool = False,
        confidence_level: float = 0.95,
        sample_weight: Any = None,
        ax: Any = None,
        labels: Labels = None,
        line_kw: Mapping[str, Any] | None = None,
    ) -> Self:
        """Compute the curves of a fitted model, and draw them.

        Parameters
        ----------
        estimator : estimator
            A fitted partially linear model, or a Pipeline or search that ends in one.
        X : array or frame, optional
            Rows to mark, as a rug under a curve or as dots on a map.
        term : str or list of str, optional
            A smooth as ``smooth_table`` names it, or its covariate. By default, every smooth.
        scale : {"link", "outcome"}, default="link"
            "link" draws ``smooth_effect``. "outcome" draws the expected outcome, with the other
            terms at their average over `X` on the scale of the link.
        simultaneous : bool, default=False
            Make each band cover its whole curve at once, rather than each point.
        confidence_level : float, default=0.95
            The coverage of the bands.
        sample_weight : array-like, optional
            The rows' weights in that average. A row of weight zero is not marked.
        ax, labels, line_kw
            As in `plot`.

        Returns
        -------
        SmoothDisplay
            The numbers and the artists.
        """
        check_option("scale", scale, ("link", "outcome"))
        check_flag("simultaneous", simultaneous)
        subject = own_subject(estimator)
        state, origins = subject.model._fitted, Origins.of(subject.steps, subject.model)
        smooths = state.fit.layout.smooths
        if not smooths:
            raise ValueError(
                "estimator has no smooth term to draw. CoefficientDisplay draws linear terms."
            )
        if isinstance(X, str):
            raise TypeError(f"X must be a table of rows. To choose a smooth, pass term={X!r}.")
        if X is None and (scale == "outcome" or sample_weight is not None):
            needy = 'scale="outcome"' if scale == "outcome" else "sample_weight"
            raise ValueError(f"{needy} needs X, the rows over which other terms are averaged.")

        if term is None:
            chosen = [find_smooth(state, basis.request.label) for basis in smooths]
        else:
            terms = list(term) if isinstance(term, list | tuple) and term else [term]
            chosen = [find_smooth(state, origins.seen_name(str(each))) for each in terms]
        population = None
        if X is not None:
            population = Population.read(state, subject.inputs(in_memory(X)), sample_weight)
        tracer = Tracer(state, origins, population, scale, simultaneous, confidence_level)
        return cls(
            [tracer.trace(smooth, curve) for smooth, curves in chosen for curve in curves],
            scale=scale,
            link=state.fit.likelihood.link_name,
            outcome=state.facts.outcome,
            event=state.facts.event,
            band_name=f"{100 * confidence_level:g}% {'simultaneous ' * simultaneous}band",
        ).plot(ax, labels=labels, line_kw=line_kw)

    def plot(
        self, ax: Any = None, *, labels: Labels = None, line_kw: Mapping[str, Any] | None = None
    ) -> Self:
        """Draw a panel for each smooth, and for each level of a joint smooth with ``by``.

        Parameters
        ----------
        ax : matplotlib Axes or sequence of Axes, optional
            One for each panel. By default, a new figure.
        labels : dict, optional
            Text to show in place of column names, such as ``{"age": "Age (years)"}``.
        line_kw : dict, optional
            Passed to ``Axes.plot`` for each curve. Its band and rug take its colour.

        Returns
        -------
        self
            With the artists as attributes.
        """
        panels: dict[tuple[str, str | None], list[Curve]] = {}
        for curve in self.curves:
            own_panel = curve.level if len(curve.grids) > 1 else None
            panels.setdefault((curve.term, own_panel), []).append(curve)
        self.lines_: list[Any] = []
        self.bands_: list[Any] = []
        self.rugs_: list[Any] = []
        self.contours_: list[Any] = []
        axes = drawing.open_panels(self, ax, len(panels))
        for panel, curves in zip(axes, panels.values(), strict=True):
            if len(curves[0].grids) == 1:
                self._draw_curves(panel, curves, labels, line_kw or {})
            else:
                self._draw_surface(panel, curves[0], labels)
        return self

    def _quantity(self, curve: Curve, labels: Labels) -> str:
        outcome = relabel(self.outcome, labels)
        if self.scale == "outcome":
            return f"Expected {outcome}" if self.event is None else f"P({outcome} = {self.event})"
        units = drawing.link_units(self.link, outcome) + drawing.of_event(outcome, self.event)
        if curve.by is not None and curve.level is None:
            return f"Effect of one unit of {relabel(curve.by, labels)} on {units}"
        return f"Effect on {units}"

    def _draw_curves(
        self, ax: Axes, curves: Sequence[Curve], labels: Labels, line_kw: Mapping[str, Any]
    ) -> None:
        from matplotlib.cbook import normalize_kwargs
        from matplotlib.lines import Line2D

        first = curves[0]
        ((name, grid),) = first.grids.items()
        x = drawing.place_along(ax, "x", grid, relabel(name, labels))
        entries = []
        for position, curve in enumerate(curves):
            style = drawing.series_style(position) | normalize_kwargs(dict(line_kw), Line2D)
            (line,) = ax.plot(x, curve.estimate, **style)
            color = line.get_color()
            band = ax.fill_between(x, curve.lower, curve.upper, color=color, alpha=0.2, linewidth=0)
            self.lines_.append(line)
            self.bands_.append(band)
            self.rugs_ += [
                drawing.draw_rug(ax, rows, color, position % _RUG_ROWS) for rows in curve.rows
            ]
            text = self.band_name if curve.level is None else curve.level
            entries.append(((band, line), f"{text} ({curve.note})" if curve.note else text))
        if self.scale == "link":
            ax.axhline(0, color=drawing.GREY, linewidth=0.8, zorder=1)
        room_for_rugs = 0.03 * min(len(curves), _RUG_ROWS) * len(first.rows)
        ax.margins(y=0.05 + room_for_rugs)
        ax.set_ylabel(self._quantity(first, labels), **LITERAL)
        has_levels = first.level is not None
        title = f"{relabel(str(first.by), labels)} ({self.band_name})" if has_levels else None
        drawing.add_legend(ax, entries, title)

    def _draw_surface(self, ax: Axes, curve: Curve, labels: Labels) -> None:
        from matplotlib.patches import Patch

        x, y = (
            drawing.place_along(ax, axis, grid, relabel(name, labels))
            for axis, (name, grid) in zip("xy", curve.grids.items(), strict=True)
        )
        quantity, is_effect = self._quantity(curve, labels), self.scale == "link"
        self.contours_.append(drawing.draw_map(ax, x, y, curve.estimate, quantity, is_effect))
        clearance = np.maximum(curve.lower, -curve.upper)
        if is_effect and clearance.min() < 0:
            hatching = ax.contourf(
                x, y, clearance.T, [clearance.min(), 0], colors="none", hatches="/"
            )
            hatching.set(edgecolor=drawing.GREY, linewidth=0)
            self.bands_.append(hatching)
            key = Patch(facecolor="none", edgecolor=drawing.GREY, hatch="///")
            drawing.add_legend(ax, [(key, f"{self.band_name} includes zero")])
        if curve.rows:
            self.rugs_.append(drawing.draw_rows(ax, *curve.rows))
        held = {name: drawing.value_text(value) for name, value in curve.held.items()}
        if curve.level is not None:
            held[str(curve.by)] = curve.level
        settings = [f"{relabel(name, labels)} = {value}" for name, value in held.items()]
        ax.set_title(", ".join(filter(None, [*settings, curve.note])), fontsize="medium", **LITERAL)
