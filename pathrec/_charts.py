"""Intervals and curves as plain SVG. Places across are percentages, so that text keeps its size at any width."""

import math
from collections.abc import Callable, Mapping, Sequence

from pathrec._html import Html, tag

COLOURS = ["#3f6fe0", "#c2570c", "#0d8569"]
_GREY, _ROW, _TOP, _BOTTOM = "#8a93a3", 36, 10, 140
Line = tuple[str, Sequence[tuple[float, float]]]  # a colour and its points


def _scale(values: Sequence[float], start: float, end: float) -> Callable[[float], float]:
    low, high = min(values), max(values)
    return lambda value: round(start + ((value - low) / (high - low) if high > low else 0.5) * (end - start), 2)


def _text(x: object, y: float, words: str, anchor: str = "start") -> Html:
    return tag("text", words, x=x, y=y, text_anchor=anchor, fill="currentColor", font_size=12)


def _figure(title: str, height: float, marks: Sequence[Html], margin: int) -> Html:
    style = f"width:calc(100% - {margin + 8}px);max-width:640px;margin-left:{margin}px;overflow:visible;display:block"
    picture = tag("svg", *marks, height=height, role="img", aria_label=title, style=style)
    return tag("figure", tag("figcaption", title), picture, style="margin:12px 0;overflow:hidden")


def intervals(title: str, rows: Sequence[tuple[str, float, float, float]], zero: bool = False) -> Html:
    """Each row is a label, a value, and the ends of its interval. One whose ends are NaN is grey."""
    values = [number for _, *numbers in rows for number in numbers if math.isfinite(number)] + [0.0] * zero
    x, end, form = _scale(values, 2, 98), _ROW * len(rows), "+.4f" if zero else ".4f"
    marks = [
        _text("0", end + 8, format(min(values), form)),
        _text("100%", end + 8, format(max(values), form), "end"),
    ]
    if zero:
        marks.append(tag("line", x1=f"{x(0)}%", x2=f"{x(0)}%", y1=0, y2=end - 4, stroke=_GREY, stroke_dasharray=3))
    for at, (label, value, low, high) in enumerate(rows):
        y, colour = _ROW * at + 24, COLOURS[0] if math.isfinite(low) else _GREY
        marks.append(tag("line", x1=0, x2="100%", y1=y, y2=y, stroke=_GREY, stroke_opacity=0.25))
        if math.isfinite(low):
            marks.append(tag("line", x1=f"{x(low)}%", x2=f"{x(high)}%", y1=y, y2=y, stroke=colour, stroke_width=2))
        marks += [_text(0, y - 10, f"{value:{form}} {label}"), tag("circle", cx=f"{x(value)}%", cy=y, r=4, fill=colour)]
    return _figure(title, end + 14, marks, 0)


def curves(title: str, lines: Sequence[Line], ticks: Mapping[float, str]) -> Html:
    steps, values = ([point[at] for _, points in lines for point in points] for at in (0, 1))
    x, y, marks = _scale(steps, 4, 92), _scale(values, _BOTTOM, _TOP), []
    for value in {min(values), (min(values) + max(values)) / 2, max(values)}:
        marks.append(tag("line", x1=0, x2="100%", y1=y(value), y2=y(value), stroke=_GREY, stroke_opacity=0.4))
        marks.append(_text(-6, y(value) + 4, f"{value:.4g}", "end"))
    for colour, points in lines:
        path = " ".join(f"{x(step)},{y(value)}" for step, value in points)
        line = tag(
            "polyline", points=path, fill="none", stroke=colour, stroke_width=2, vector_effect="non-scaling-stroke"
        )
        marks.append(tag("svg", line, viewBox=f"0 0 100 {_BOTTOM + 24}", preserveAspectRatio="none"))
        dots = points if len(points) <= 30 else []
        marks += [tag("circle", cx=f"{x(step)}%", cy=y(value), r=3, fill=colour) for step, value in dots]
    ticks = ticks or {step: f"{step:,.0f}" for step in (min(steps), max(steps))}
    marks += [_text(f"{x(step)}%", _BOTTOM + 18, label, "middle") for step, label in ticks.items()]
    return _figure(title, _BOTTOM + 24, marks, 60)
