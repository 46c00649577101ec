"""A Matplotlib figure as data: the `chart` of a result, in the shape that E2B's SDKs take."""
from __future__ import annotations

import importlib
import re
from typing import Any

from .forms import MAX_VALUES, is_instance

UNIT = re.compile(r"\s\((.*?)\)|\[(.*?)\]")  # as in "Time (s)" or "Mass [kg]"
NAMING_LOCATORS = "StrCategoryLocator", "FixedLocator"


def name_of(artist: Any, kind: str, number: int) -> str:
    """Matplotlib's own labels begin with an underscore."""
    label = artist.get_label() or "_"
    return f"{kind} {number}" if label.startswith("_") else str(label)


def scale_of(axis: Any) -> str:
    formatter = type(axis.get_major_formatter()).__name__
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    if formatter == "StrCategoryFormatter":
        return "categorical"
    # pandas has a converter of its own for periods, whose numbers are not Matplotlib's dates.
    if "Date" in type(converter).__name__:
        return "datetime"
    return str(axis.get_scale())


def values_on(axis: Any, positions: Any) -> list[Any]:
    """Dates and categories in place of the numbers that stand for them."""
    if len(positions) > MAX_VALUES:
        raise OverflowError
    scale = scale_of(axis)
    if scale == "datetime":
        to_date = importlib.import_module("matplotlib.dates").num2date
        return [to_date(at).isoformat() if at == at else None for at in positions]
    if scale == "categorical":
        return list(axis.get_major_formatter().format_ticks(positions))
    return [float(at) for at in positions]


def label_at(axis: Any, position: float) -> str:
    """The label of the tick that a bar or a box stands at, or else its position."""
    ticks = importlib.import_module("numpy").array(axis.get_majorticklocs())
    if len(ticks) and type(axis.get_major_locator()).__name__ in NAMING_LOCATORS:
        return str(axis.get_majorticklabels()[abs(ticks - position).argmin()].get_text())
    value = values_on(axis, [position])[0]
    return f"{value:g}" if isinstance(value, float) else str(value)


def describe_labels(x_axis: Any, y_axis: Any) -> dict[str, Any]:
    fields = {}
    for name, axis in ("x", x_axis), ("y", y_axis):
        label = axis.get_label_text()
        unit = UNIT.search(label)
        fields.update({f"{name}_label": label or None,
                       f"{name}_unit": unit and (unit[1] or unit[2])})
    return fields


def describe_points(axes: Any, kind: str, series: list[tuple[str, Any]]) -> dict[str, Any]:
    chart: dict[str, Any] = {"type": kind, **describe_labels(axes.xaxis, axes.yaxis)}
    for name, axis in ("x", axes.xaxis), ("y", axes.yaxis):
        scale, ticks = scale_of(axis), axis.get_majorticklocs()
        chart[f"{name}_scale"] = scale
        chart[f"{name}_ticks"] = values_on(axis, ticks) if scale == "datetime" else list(ticks)
        chart[f"{name}_tick_labels"] = [label.get_text() for label in axis.get_majorticklabels()]
    chart["elements"] = [
        {"label": label,
         "points": list(zip(values_on(axes.xaxis, xy[:, 0]), values_on(axes.yaxis, xy[:, 1])))}
        for label, xy in series]
    return chart


def describe_bars(axes: Any, groups: list[Any]) -> dict[str, Any]:
    """The SDKs take x for the categories, also where the bars lie on their sides."""
    upright = groups[0].orientation != "horizontal"
    across, along = (axes.xaxis, axes.yaxis) if upright else (axes.yaxis, axes.xaxis)
    return {"type": "bar", **describe_labels(across, along), "elements": [
        {"label": label_at(across, bar.get_center()[0 if upright else 1]),
         "group": name_of(group, "Group", number), "value": value}
        for number, group in enumerate(groups) for bar, value in zip(group, group.datavalues)]}


def describe_boxes(axes: Any, lines: list[Any]) -> dict[str, Any] | None:
    """boxplot() draws each box as two whiskers, two caps, a median and its outliers, after the box
    itself if that is a line."""
    step = 6 if axes.patches else 7
    boxes = [[line.get_xydata() for line in lines[end - 6:end]]
             for end in range(step, len(lines) + 1, step)]
    if not boxes or len(lines) % step or any(len(xy) != 2 for box in boxes for xy in box[:5]):
        return None
    along = int(boxes[0][2][0, 1] == boxes[0][2][1, 1])  # a cap lies across the axis of values
    if any(xy[0, along] != xy[1, along] for box in boxes for xy in box[2:5]):
        return None
    across, values = (axes.xaxis, axes.yaxis) if along else (axes.yaxis, axes.xaxis)
    return {"type": "box_and_whisker", **describe_labels(across, values), "elements": [
        {"label": label_at(across, low[0, 1 - along]), "min": low[1, along],
         "first_quartile": low[0, along], "median": median[0, along],
         "third_quartile": high[0, along], "max": high[1, along], "outliers": outliers[:, along]}
        for low, high, _, _, median, outliers in boxes]}


def describe_contents(axes: Any) -> dict[str, Any]:
    # axhline() and its like have coordinates of their own, and are no data.
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]
    bars = [it for it in axes.containers if is_instance(it, "matplotlib.container", "BarContainer")]
    wedges = [it for it in axes.patches if is_instance(it, "matplotlib.patches", "Wedge")]
    dots = [it for it in axes.collections
            if is_instance(it, "matplotlib.collections", "PathCollection")]
    if bars:
        return describe_bars(axes, bars)
    if wedges:
        return {"type": "pie", "elements": [
            {"label": wedge.get_label(), "angle": round(abs(wedge.theta2 - wedge.theta1), 4),
             "radius": wedge.r} for wedge in wedges]}
    boxes = describe_boxes(axes, lines)
    if boxes:
        return boxes
    if dots:
        return describe_points(axes, "scatter", [(name_of(it, "Group", number), it.get_offsets())
                                                 for number, it in enumerate(dots)])
    if lines:
        return describe_points(axes, "line", [(name_of(it, "Line", number), it.get_xydata())
                                              for number, it in enumerate(lines)])
    return {"type": "unknown", "elements": []}


def describe_axes(axes: Any) -> dict[str, Any]:
    flat = axes.name == "rectilinear"
    contents = describe_contents(axes) if flat else {"type": "unknown", "elements": []}
    return {"title": axes.get_title() or None, **contents}


def describe(figure: Any) -> dict[str, Any] | None:
    """None for a figure that is empty, has too many points, or is not as this expects."""
    try:
        charts = [describe_axes(axes) for axes in figure.axes
                  if axes.has_data() and axes.get_label() != "<colorbar>"]
        if len(charts) < 2:
            return charts[0] if charts else None
        return {"type": "superchart", "title": figure.get_suptitle() or None, "elements": charts}
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        return None
