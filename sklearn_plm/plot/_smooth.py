"""A picture of a model's smooth terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sklearn_plm._estimators.curves.question import CurveQuestion
from sklearn_plm._likelihoods.links import RATIO_NAMES
from sklearn_plm._numerics.options import check_flag, check_option
from sklearn_plm._typing import Array
from sklearn_plm.plot import _drawing as drawing
from sklearn_plm.plot._curves import Curve, Tracer
from sklearn_plm.plot._drawing import LITERAL, Labels, relabel
from sklearn_plm.plot._population import Population
from sklearn_plm.plot._source import Origins, event_of, in_memory, own_subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RUG_ROWS = len(drawing.PALETTE)
# A ratio's band runs off the axis once it is this many times beyond the curves' range.
_MOST_BAND = 10.0


class SmoothDisplay:
    """A model's smooth terms: curves with confidence bands, and maps of joint smooths.

    Use `from_estimator` to make one.

    Parameters
    ----------
    curves : list of records
        One for each curve or surface. Each has the ``term``, the ``grids`` of its covariates by
        name, the arrays ``estimate``, ``lower`` and ``upper``, the ``level`` of its ``by``
        factor, and any ``reference`` point.
    scale : {"link", "outcome"}
        The scale of those arrays. A curve against a reference is on the scale of the link too.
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
        reference: Any = None,
        given: Mapping[str, Any] | None = None,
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
        reference : scalar or dict, optional
            Draw the curve against this value of its column: as odds ratios or rate ratios on a
            log axis, or for other links as differences. A dict has a value for each of several
            columns, and chooses their smooths unless `term` does.
        given : dict, optional
            Values for the other columns of interactions, as in ``smooth_effect``.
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

        if reference is not None and scale == "outcome":
            raise ValueError('reference draws contrasts, so it does not go with scale="outcome".')

        if isinstance(given, Mapping):
            given = {origins.seen_name(key): value for key, value in given.items()}
            given = {name: origins.seen_values(name, value) for name, value in given.items()}
        if isinstance(reference, Mapping):
            reference = {origins.seen_name(key): value for key, value in reference.items()}
        terms = [smooth.label for smooth in smooths]
        if term is not None:
            terms = list(term) if isinstance(term, list | tuple) and term else [term]
        questions = [CurveQuestion.of(state, origins.seen_name(str(each)), given) for each in terms]
        if term is None:
            questions = [each for each in questions if each.is_open] or questions
        chosen = _with_references(questions, reference, term is None)
        population = None
        if X is not None:
            population = Population.read(state, subject.inputs(in_memory(X)), sample_weight)
        tracer = Tracer(state, origins, population, scale, simultaneous, confidence_level)
        return cls(
            [curve for pair in chosen for curve in tracer.trace(*pair)],
            scale=scale,
            link=state.fit.likelihood.link.name,
            outcome=state.facts.outcome,
            event=event_of(state, scale == "link"),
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
            Text to show in place of column names, such as ``{"age": "Age (years)"}``, or
            of levels, such as ``{("sex", 1): "male"}``.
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
        if self.scale == "outcome" and self.link == "log hazard":
            return "Log hazard ratio"
        if self.scale == "outcome":
            return f"Expected {outcome}" if self.event is None else f"P({outcome} = {self.event})"
        event = drawing.of_event(outcome, self.event)
        units = drawing.link_units(self.link, outcome) + event
        is_slope = curve.by is not None and curve.level is None
        by = relabel(str(curve.by), labels)
        if not curve.reference:
            return f"Effect of one unit of {by} on {units}" if is_slope else f"Effect on {units}"
        name = RATIO_NAMES[self.link] + event if self._is_ratio(curve) else f"Change in {units}"
        if is_slope:
            name += f" per unit of {by},"
        return f"{name} against {', '.join(map(drawing.value_text, curve.reference.values()))}"

    def _is_ratio(self, curve: Curve) -> bool:
        return len(curve.reference) == 1 and self.link in RATIO_NAMES

    def _draw_curves(
        self, ax: Axes, curves: Sequence[Curve], labels: Labels, line_kw: Mapping[str, Any]
    ) -> None:
        from matplotlib.cbook import normalize_kwargs
        from matplotlib.lines import Line2D

        first = curves[0]
        ((name, grid),) = first.grids.items()
        x = drawing.place_along(ax, "x", grid, relabel(name, labels))
        bands = np.array([(curve.estimate, curve.lower, curve.upper) for curve in curves])
        if is_ratio := self._is_ratio(first):
            bands = np.exp(bands.clip(-500, 500))
        entries = []
        for position, (curve, (estimate, *limits)) in enumerate(zip(curves, bands, strict=True)):
            style = drawing.series_style(position) | normalize_kwargs(dict(line_kw), Line2D)
            (line,) = ax.plot(x, estimate, **style)
            color = line.get_color()
            band = ax.fill_between(x, *limits, color=color, alpha=0.2, linewidth=0)
            self.lines_.append(line)
            self.bands_.append(band)
            self.rugs_ += [
                drawing.draw_rug(ax, rows, color, position % _RUG_ROWS) for rows in curve.rows
            ]
            text = self.band_name
            if curve.level is not None:
                text = drawing.level_text(str(curve.by), curve.level, labels)
            entries.append(((band, line), f"{text} ({curve.note})" if curve.note else text))
        if self.scale == "link":
            ax.axhline(float(is_ratio), color=drawing.GREY, linewidth=0.8, zorder=1)
        room_for_rugs = 0.03 * min(len(curves), _RUG_ROWS) * len(first.rows)
        ax.margins(y=0.05 + room_for_rugs)
        if is_ratio:
            _scale_ratios(ax, bands, room_for_rugs)
        for value in first.reference.values():
            ax.plot(drawing.coordinates(np.array([value])), [float(is_ratio)], "o", color="black")
        if first.held:
            ax.set_title(_settings(first.held, labels), fontsize="medium", **LITERAL)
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
        if is_effect and (clearance < 0).any():
            hatching = ax.contourf(
                x, y, clearance.T, [np.nanmin(clearance), 0], colors="none", hatches="/"
            )
            hatching.set(edgecolor=drawing.GREY, linewidth=0)
            self.bands_.append(hatching)
            key = Patch(facecolor="none", edgecolor=drawing.GREY, hatch="///")
            drawing.add_legend(ax, [(key, f"{self.band_name} includes zero")])
        if curve.rows:
            self.rugs_.append(drawing.draw_rows(ax, *curve.rows))
        held = {**curve.held, **({} if curve.level is None else {str(curve.by): curve.level})}
        title = ", ".join(filter(None, [_settings(held, labels), curve.note]))
        ax.set_title(title, fontsize="medium", **LITERAL)


def _settings(held: Mapping[str, Any], labels: Labels) -> str:
    return ", ".join(
        f"{relabel(k, labels)} = {drawing.level_text(k, v, labels)}" for k, v in held.items()
    )


def _with_references(
    questions: Sequence[CurveQuestion], reference: Any, may_skip: bool
) -> list[tuple[CurveQuestion, Any]]:
    """Give each smooth its part of the `reference`. If it `may_skip`, leave out any with none."""
    if not isinstance(reference, Mapping):
        if reference is not None and len({each.axes(True) for each in questions}) > 1:
            raise ValueError(
                "With several smooths, reference must be a dict from columns to values. Or choose "
                "one smooth by term=."
            )
        return [(question, reference) for question in questions]
    parts = [{k: v for k, v in reference.items() if k in each.names} for each in questions]
    unused = set(reference).difference(*parts)
    if unused or not (all(parts) or (may_skip and any(parts))):
        options = [axis for question in questions for axis in question.axes(True)]
        raise ValueError(f"reference needs values of {options}; got {list(reference)}.")
    return [pair for pair in zip(questions, parts, strict=True) if pair[1]]


def _scale_ratios(ax: Axes, bands: Array, room_for_rugs: float) -> None:
    """Fit a log axis to the `bands`, unless one in a sparse tail would flatten the curves."""
    estimates = np.append(bands[:, 0], 1)
    reach = np.nanmin(estimates) / _MOST_BAND, np.nanmax(estimates) * _MOST_BAND
    shown = np.log(np.append(bands, 1).clip(*reach))
    low, high = np.nanmin(shown), np.nanmax(shown)
    margin = (high - low) or 1.0
    limits = np.exp([low - (0.05 + room_for_rugs) * margin, high + 0.05 * margin])
    drawing.ratio_axis(ax.yaxis, *limits)
    ax.set_ylim(*limits)
