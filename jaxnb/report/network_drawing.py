"""A Bayesian network drawn from left to right, with a bar for each state's probability."""

from collections.abc import Collection, Mapping
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Rectangle
from matplotlib.path import Path

from jaxnb.report.network_layout import Slot, layers_and_routes, levels
from jaxnb.report.style import (
    ACCENT,
    FAINT,
    FONT_SIZE,
    INK,
    MUTED,
    PAPER,
    ROUNDED,
    SECOND,
    Surface,
    canvas,
    literal,
    text_width,
)
from jaxnb.table.nominal import Level
from jaxnb.table.variables import NamedNetwork

# In points.
_LINE = 12
_PADDING = 5
_LAYER_GAP = 40
_MARGIN = 12
_BAR = 40
_PERCENTAGE = 36
_ARROWHEAD = 6

_MOST_STATES_SHOWN = 6
_EMPTY_BAR = "#e2e2e2"


class _Bar(NamedTuple):
    state: str
    probability: float


class _Box(NamedTuple):
    name: str
    bars: list[_Bar]
    colour: str

    @property
    def width(self) -> float:
        of_name = text_width(self.name, bold=True)
        of_bars = [text_width(bar.state) + _BAR + _PERCENTAGE + _PADDING for bar in self.bars]
        return max([of_name, *of_bars]) + 2 * _PADDING + 2

    @property
    def height(self) -> float:
        return (1 + len(self.bars)) * _LINE + 2 * _PADDING


class _Place(NamedTuple):
    left: float
    right: float
    middle: float


def draw_network(
    surface: Surface,
    named: NamedNetwork,
    posteriors: Mapping[str, Mapping[Level, float]] | None = None,
    observed: Collection[str] = (),
    common_parent: int | None = None,
    strengths: Mapping[tuple[int, int], float] | None = None,
) -> None:
    """A `common_parent` of all the others goes in a caption, as its edges would hide the rest."""
    posteriors = posteriors or {}
    parents = {}
    boxes: dict[Slot, _Box] = {}
    for variable, name in enumerate(named.names):
        if variable != common_parent:
            parents[variable] = [one for one in named.parents[variable] if one != common_parent]
            colour = SECOND if name in observed else ACCENT
            boxes[variable] = _Box(literal(name), _bars(posteriors.get(name, {})), colour)

    caption = ""
    top = _MARGIN
    if common_parent is not None:
        caption = f"{literal(named.names[common_parent])} is also a parent of every one of these"
    elif strengths is not None:
        caption = "Width: share of resamples. Dashed: under half"
    if caption:
        top += 2 * _LINE

    layers, routes = layers_and_routes(named, parents)
    heights = {slot: 0.0 for layer in layers for slot in layer}
    heights |= {slot: box.height for slot, box in boxes.items()}
    places = _places(layers, boxes, levels(layers, routes, heights, top))
    right = max(_MARGIN + text_width(caption), *(place.right for place in places.values()))
    bottom = max(place.middle + heights[slot] / 2 for slot, place in places.items())

    with canvas(surface, right + _MARGIN, bottom + _MARGIN) as axes:
        axes.text(_MARGIN, _MARGIN, caption, va="top", size=FONT_SIZE, color=MUTED)
        for route in routes:
            ends: Any = (route[0], route[-1])
            _draw_edge(
                axes,
                [places[slot] for slot in route],
                None if strengths is None else strengths[ends],
            )
        for slot, box in boxes.items():
            _draw_box(axes, box, places[slot])


def _bars(shares: Mapping[Level, float]) -> list[_Bar]:
    bars = [_Bar(literal(state, 20), probability) for state, probability in shares.items()]
    if len(bars) <= _MOST_STATES_SHOWN:
        return bars
    bars.sort(key=lambda bar: -bar.probability)
    likeliest = bars[: _MOST_STATES_SHOWN - 1]
    rest = bars[_MOST_STATES_SHOWN - 1 :]
    return [*likeliest, _Bar(f"{len(rest)} others", sum(bar.probability for bar in rest))]


def _places(
    layers: list[list[Slot]], boxes: dict[Slot, _Box], middles: dict[Slot, float]
) -> dict[Slot, _Place]:
    """Each layer is as wide as its widest box."""
    widths = [
        max((boxes[slot].width for slot in layer if slot in boxes), default=0) for layer in layers
    ]
    lefts = accumulate((width + _LAYER_GAP for width in widths), initial=_MARGIN)
    return {
        slot: _Place(left, left + width, middles[slot])
        for layer, left, width in zip(layers, lefts, widths, strict=False)
        for slot in layer
    }


def _draw_edge(axes: Axes, stops: list[_Place], strength: float | None) -> None:
    """A curve across each gap between layers, and a straight line through each layer."""
    points = [(stops[0].right, stops[0].middle)]
    codes = [Path.MOVETO]
    for start, end in pairwise(stops):
        halfway = (start.right + end.left) / 2
        points += [
            (halfway, start.middle),
            (halfway - _ARROWHEAD, end.middle),
            (end.left - _ARROWHEAD, end.middle),
            (end.right, end.middle),
        ]
        codes += [Path.CURVE4, Path.CURVE4, Path.CURVE4, Path.LINETO]
    points[-1] = (stops[-1].left, stops[-1].middle)
    path = Path(points, codes)
    arrow = FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=9, color=FAINT, lw=0.9)
    if strength is not None:
        is_weak = strength < 0.5
        arrow.set(linewidth=0.5 + 2 * strength, color=SECOND if is_weak else MUTED)
        arrow.set_linestyle("--" if is_weak else "-")
    axes.add_patch(arrow)


def _draw_box(axes: Axes, box: _Box, place: _Place) -> None:
    def write(x: float, y: float, text: str, ha: str, weight: str = "normal") -> None:
        axes.text(x, y, text, ha=ha, va="center", weight=weight, size=FONT_SIZE, color=INK)

    left, right, middle = place
    top = middle - box.height / 2
    frame = FancyBboxPatch((left, top), right - left, box.height, boxstyle=ROUNDED)
    frame.set(facecolor=PAPER, edgecolor=box.colour)
    axes.add_patch(frame)
    write((left + right) / 2, top + _PADDING + _LINE / 2, box.name, "center", "bold")
    for line, (state, probability) in enumerate(box.bars, 1):
        level = top + _PADDING + (line + 0.5) * _LINE
        write(left + _PADDING, level, state, "left")
        write(right - _PADDING, level, f"{probability:.1%}", "right")
        corner = (right - _PADDING - _PERCENTAGE - _BAR, level - 3.5)
        full = _BAR - 2
        axes.add_patch(Rectangle(corner, full, 7, color=_EMPTY_BAR, linewidth=0))
        axes.add_patch(Rectangle(corner, full * probability, 7, color=box.colour, linewidth=0))
