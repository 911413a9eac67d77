"""What the Displays draw in the same way: panels, colours, literal text, rugs and maps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sklearn_plm._numerics.options import check_option
from sklearn_plm._typing import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.lines import Line2D

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness, less
# its yellow, which is faint on white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, VERMILION = PALETTE[:2]
GREY, PALE_GREY = "#666666", "#DDDDDD"
# Keeps matplotlib from reading a user's names as TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_MARKS = 2000

_LINE_STYLES = ("-", "--", "-.", ":")
_PANEL_WIDTH = 4.8
_PANELS_PER_ROW = 3
_MOST_LEVEL_TICKS = 25
_LINK_UNITS = {
    "logit": "log odds",
    "probit": "probits",
    "cloglog": "cloglog",
    "log": "log mean",
    "log hazard": "log hazard",
}

Labels = Mapping[Any, str] | None


def open_panels(
    display: Any, ax: Any, count: int, height: float = 3.8, least_width: float = 0.0
) -> list[Axes]:
    """Take the user's axes or make `count` new ones, and record them on `display`."""
    try:
        from matplotlib import pyplot
        from matplotlib.axes import Axes
    except ImportError as error:
        raise ImportError('Plots need matplotlib: pip install "sklearn-plm[plot]".') from error

    if ax is None:
        n_columns = min(count, _PANELS_PER_ROW)
        n_rows = -(-count // n_columns)
        size = max(_PANEL_WIDTH * max(n_columns, 1.2), least_width), height * n_rows
        figure = pyplot.figure(figsize=size, layout="constrained")
        ax = [figure.add_subplot(n_rows, n_columns, place + 1) for place in range(count)]
    panels = np.ravel(ax)
    if not all(isinstance(panel, Axes) for panel in panels):
        raise TypeError(f"ax must be a matplotlib Axes, or a sequence of them; got {ax!r}.")
    if len(panels) != count:
        raise ValueError(f"ax must hold {count} Axes, one for each panel; got {len(panels)}.")
    display.axes_, display.figure_ = panels, panels[0].figure
    display.ax_ = panels[0] if count == 1 else panels
    return list(panels)


def choose_kinds(kind: str, kinds: tuple[str, str], ax: Any) -> tuple[str, ...]:
    """Return the panels to draw. Of two `kinds`, the second is the one for a single Axes."""
    check_option("kind", kind, ("auto", *kinds))
    if kind != "auto":
        return (kind,)
    return kinds[1:] if ax is not None and np.size(ax) == 1 else kinds


def relabel(name: str, labels: Labels) -> str:
    """Return the user's label for `name`, or else the name."""
    if not isinstance(labels, Mapping | None):
        raise TypeError(f"labels must be a dict from names to labels; got {labels!r}.")
    return str((labels or {}).get(name, name))


def level_text(column: str, level: Any, labels: Labels) -> str:
    """Return the user's label for a level, whose key is ``(column, level)``, or else the level."""
    own = {
        str(k[1]): v for k, v in (labels or {}).items() if isinstance(k, tuple) and k[0] == column
    }
    return str(own.get(str(level), value_text(level)))


def value_text(value: Any) -> str:
    """Write a level, a date or a number briefly."""
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    if isinstance(value, np.timedelta64):
        return f"{coordinates(np.asarray(value)):.6g} days"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def link_units(link: str, outcome: str) -> str:
    """Name the units of the linear predictor."""
    return _LINK_UNITS.get(link, outcome)


def of_event(outcome: str, event: Any) -> str:
    """Name the class that a model is for, unless it is 1 or True and goes without saying."""
    return "" if event in (None, 1) else f" of {outcome} = {event}"


def series_style(position: int) -> dict[str, Any]:
    """Tell curves apart by dashes as well as by colour, so that they survive a grey print."""
    return {
        "color": PALETTE[position % len(PALETTE)],
        "linestyle": _LINE_STYLES[position % len(_LINE_STYLES)],
    }


def place_along(ax: Axes, axis: str, values: Array, label: str) -> Array:
    """Label the "x" or "y" axis for `values`, and return their coordinates."""
    from matplotlib import dates

    target = getattr(ax, f"{axis}axis")
    target.set_label_text(label + " (days)" * (values.dtype.kind == "m"), **LITERAL)
    if values.dtype.kind == "M":
        target.axis_date()
        target.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        target.set_major_formatter(dates.ConciseDateFormatter(locator))
    if values.dtype != object:
        return coordinates(values)
    places, step = np.arange(len(values)), -(-len(values) // _MOST_LEVEL_TICKS)
    texts = [str(level) for level in values[::step]]
    is_crowded = axis == "x" and len(texts) * max(map(len, texts)) > 45
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    target.set_ticks(places[::step], texts, **LITERAL, **slant)
    target.set_view_interval(-0.5, len(values) - 0.5, ignore=True)
    getattr(ax, f"set_autoscale{axis}_on")(False)
    return places


def coordinates(values: Array) -> Array:
    """Turn durations, which matplotlib cannot draw, into days."""
    return values / np.timedelta64(1, "D") if values.dtype.kind == "m" else values


def ratio_axis(axis: Axis, low: float, high: float) -> None:
    """Make the axis logarithmic, with plain numbers that suit ratios from `low` to `high`."""
    from matplotlib import ticker

    getattr(axis.axes, f"set_{axis.axis_name}scale")("log")  # type: ignore[attr-defined]
    # Over a narrow range the log axis has too few powers of ten to be read by.
    locator: ticker.Locator = ticker.MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3)
    if high / low > 8:
        locator = ticker.LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,), numticks=5)
    elif high / low > 2.5:
        locator = ticker.FixedLocator([0.15, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 7])
    axis.set_major_locator(locator)
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:.8g}"))
    axis.set_minor_locator(ticker.NullLocator())


def add_legend(ax: Axes, entries: Sequence[tuple[Any, str]], title: str | None = None) -> None:
    """Add a legend of handles and their literal texts."""
    # The texts are set afterwards because matplotlib drops those that start with "_".
    legend = ax.legend(
        [handle for handle, _ in entries],
        ["-"] * len(entries),
        title=title,
        fontsize="small",
        ncols=-(-len(entries) // 8),
    )
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **LITERAL)
    legend.get_title().set(fontsize="small", **LITERAL)


def evenly(count: int, most: int) -> Array:
    """Return at most `most` positions, spread over `count` from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def draw_rug(ax: Axes, values: Array, color: Any, row: int = 0) -> Line2D:
    """Mark `values` along the bottom of the axes, in the given row of marks."""
    marks = np.sort(coordinates(values))[evenly(len(values), MOST_MARKS)]
    heights = np.full(len(marks), 0.015 + 0.03 * row)
    return ax.plot(
        marks,
        heights,
        "|",
        color=color,
        alpha=0.4,
        markersize=6,
        transform=ax.get_xaxis_transform(),
    )[0]


def draw_map(
    ax: Axes, x: Array, y: Array, values: Array, label: str, is_signed: bool, in_cells: bool = False
) -> Any:
    """Draw `values`, of shape (len(x), len(y)). If `is_signed`, the colours part at zero."""
    from matplotlib.ticker import MaxNLocator

    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    reach = abs(known).max() or 1.0
    low, high = (-reach, reach) if is_signed else (known.min(), known.max())
    colors = "RdBu_r" if is_signed else "cividis"
    if in_cells:
        picture: Any = ax.pcolormesh(x, y, values.T, cmap=colors, vmin=low, vmax=high)
    else:
        levels = MaxNLocator(18, steps=[1, 2, 5, 10], symmetric=is_signed).tick_values(low, high)
        picture = ax.contourf(x, y, values.T, levels, cmap=colors)
    ax.figure.colorbar(picture, ax=ax).set_label(label, **LITERAL)
    return picture


def draw_rows(ax: Axes, first: Array, second: Array) -> Line2D:
    """Dot a map with the rows, to show which parts of it rest on data."""
    shown = evenly(len(first), MOST_MARKS)
    x, y = coordinates(first)[shown], coordinates(second)[shown]
    ax.set_autoscale_on(False)
    return ax.plot(x, y, "o", markersize=3, color="#333333", mec="white", mew=0.4)[0]
