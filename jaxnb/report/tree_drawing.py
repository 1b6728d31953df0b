"""A tree drawn from left to right.

Each leaf has a row and each depth a column, so no two boxes can overlap.
"""

import textwrap
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, Rectangle
from matplotlib.typing import ColorType

from jaxnb.explain.nodes import Node
from jaxnb.explain.wording import counted
from jaxnb.report.style import (
    FAINT,
    FONT_SIZE,
    INK,
    MUTED,
    PAPER,
    ROUNDED,
    Surface,
    canvas,
    class_colours,
    literal,
    text_width,
    without_formulas,
)
from jaxnb.report.tree_outline import bars_of, hidden_leaves, shown_children

# In points.
_LINE = 12
_BAR = 6
_PADDING = 6
_ROW_GAP = 7
_COLUMN_GAP = 22
_MARGIN = 10
_NARROWEST = 64
_NARROWEST_FIGURE = 340

_HINTING = 1.08  # fitted to whole pixels, text comes out up to so much wider than its outline
_CHARACTERS_PER_LINE = 36
_MOST_LINES = 3
_MOST_IN_LEGEND = 60


class _Box(NamedTuple):
    condition: str
    summary: str
    is_leaf: bool

    @property
    def width(self) -> float:
        condition = text_width(self.condition)
        summary = text_width(self.summary, bold=self.is_leaf)
        return max(_NARROWEST, _HINTING * condition, _HINTING * summary) + 2 * _PADDING

    @property
    def height(self) -> float:
        n_lines = self.condition.count("\n") + 2
        return n_lines * _LINE + _BAR + 2 * _PADDING + 2


class _LegendEntry(NamedTuple):
    name: str
    x: float
    y: float


def draw_tree(
    surface: Surface,
    nodes: Sequence[Node],
    classes: Shaped[np.ndarray, " classes"],
    max_leaves: int,
    max_depth: int,
) -> None:
    shown = shown_children(nodes, max_leaves, max_depth)
    boxes = _boxes(nodes, shown)
    bars = bars_of(nodes)
    widths = np.zeros(1 + max(nodes[number].depth for number in boxes))
    for number, box in boxes.items():
        depth = nodes[number].depth
        widths[depth] = max(widths[depth], box.width)
    lefts = list(accumulate(widths + _COLUMN_GAP, initial=_MARGIN))
    width = max(lefts[-1] - _COLUMN_GAP + _MARGIN, _NARROWEST_FIGURE)

    legend = _legend(classes, width)
    top = legend[-1].y + _LINE + _ROW_GAP if legend else _MARGIN
    row_height = max(box.height for box in boxes.values()) + _ROW_GAP
    rows = _rows(shown)
    middles = {number: top + (row + 0.5) * row_height for number, row in rows.items()}
    height = top + (max(rows.values()) + 1) * row_height + _MARGIN

    colours = class_colours(len(classes) or 1)
    with canvas(surface, width, height) as axes:
        for (name, x, y), colour in zip(legend, colours, strict=False):
            axes.add_patch(Rectangle((x, y - 4), 8, 8, color=colour, linewidth=0))
            axes.text(x + 11, y, name, va="center", size=FONT_SIZE, color=INK)
        for number, box in boxes.items():
            node = nodes[number]
            left = lefts[node.depth]
            right = left + widths[node.depth]
            _draw_box(axes, box, node, bars[number], colours, left, right, middles[number])
            for child in shown.get(number, ()):
                _draw_branch(axes, right, middles[number], middles[child])


def _boxes(nodes: Sequence[Node], shown: dict[int, list[int]]) -> dict[int, _Box]:
    n_hidden = hidden_leaves(nodes, shown)

    def box(node: Node, condition: str) -> _Box:
        summary = _summary(node, n_hidden[node.number])
        return _Box(_wrapped(condition), summary, is_leaf=not node.children)

    boxes = {0: box(nodes[0], "all rows")}
    for number, children in shown.items():
        split = nodes[number].splits[0]
        first_child = nodes[number].children[0]
        for child in children:
            boxes[child] = box(nodes[child], split.condition(child - first_child))
    return boxes


def _wrapped(condition: str) -> str:
    lines = textwrap.wrap(
        condition,
        _CHARACTERS_PER_LINE,
        max_lines=_MOST_LINES,
        placeholder=" …",
        break_on_hyphens=False,
    )
    return "\n".join(literal(line, 2 * _CHARACTERS_PER_LINE) for line in lines)


def _summary(node: Node, n_hidden_leaves: int) -> str:
    if not node.children:
        return f"{literal(node.label_text, 28)}: {without_formulas(node.tally)}"
    rows = without_formulas(node.size(" rows"))
    if n_hidden_leaves:
        return f"{rows}; {counted(n_hidden_leaves, 'leaf', 'leaves')} not shown"
    return rows


def _rows(shown: dict[int, list[int]]) -> dict[int, float]:
    """The ends take a row each, in order. A parent lies midway between its outer children."""
    rows: dict[int, float] = {}
    pending = [0]
    while pending:
        number = pending.pop()
        if number in shown:
            pending += reversed(shown[number])
        else:
            rows[number] = len(rows)
    for number in sorted(shown, reverse=True):
        children = shown[number]
        rows[number] = (rows[children[0]] + rows[children[-1]]) / 2
    return rows


def _legend(classes: Shaped[np.ndarray, " classes"], width: float) -> list[_LegendEntry]:
    """Each class's name and place, flowing like words on a page."""
    entries = []
    x = float(_MARGIN)
    y = _MARGIN + _LINE / 2
    for name in map(literal, classes[:_MOST_IN_LEGEND]):
        needed = text_width(name) + 24
        if x + needed > width and x > _MARGIN:
            x = _MARGIN
            y += _LINE + 2
        entries.append(_LegendEntry(name, x, y))
        x += needed
    return entries


def _draw_branch(axes: Axes, start: float, parent_level: float, child_level: float) -> None:
    bend = start + _COLUMN_GAP / 2
    xs = [start, bend, bend, start + _COLUMN_GAP]
    ys = [parent_level, parent_level, child_level, child_level]
    axes.plot(xs, ys, color=FAINT, lw=1, zorder=0)


def _draw_box(
    axes: Axes,
    box: _Box,
    node: Node,
    shares: Float[np.ndarray, " classes"],
    colours: list[ColorType],
    left: float,
    right: float,
    middle: float,
) -> None:
    top = middle - box.height / 2
    x = left + _PADDING
    bar = top + box.height - _PADDING - _BAR
    frame = FancyBboxPatch((left, top), right - left, box.height, boxstyle=ROUNDED)
    axes.add_patch(frame)
    axes.text(
        x, top + _PADDING, box.condition, va="top", size=FONT_SIZE, color=INK, linespacing=1.25
    )
    summary = axes.text(x, bar - 4, box.summary, va="baseline", size=FONT_SIZE)
    if box.is_leaf:
        frame.set(facecolor="white", edgecolor=colours[node.class_number], linewidth=1.4)
        summary.set(color=INK, weight="bold")
    else:
        frame.set(facecolor=PAPER, edgecolor=FAINT, linewidth=0.7)
        summary.set(color=MUTED)
    for number in np.flatnonzero(shares):
        width = (right - left - 2 * _PADDING) * shares[number]
        axes.add_patch(Rectangle((x, bar), width, _BAR, color=colours[number], linewidth=0))
        x += width
