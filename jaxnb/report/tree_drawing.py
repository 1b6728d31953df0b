"""A tree drawn from left to right.

Each leaf has a row and each depth a column, so no two boxes can overlap.
"""

import heapq
import textwrap
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped
from matplotlib.axes import Axes
from matplotlib.figure import Figure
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
    canvas,
    class_colours,
    literal,
    text_width,
    without_formulas,
)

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
    figure: Figure,
    nodes: Sequence[Node],
    classes: Shaped[np.ndarray, " classes"],
    max_leaves: int,
    max_depth: int,
) -> None:
    shown = _shown_children(nodes, max_leaves, max_depth)
    boxes = _boxes(nodes, shown)
    widths = np.zeros(1 + max(nodes[number].depth for number in boxes))
    for number, box in boxes.items():
        depth = nodes[number].depth
        widths[depth] = max(widths[depth], box.width)
    lefts = list(accumulate(widths + _COLUMN_GAP, initial=_MARGIN))
    width = max(lefts[-1] - _COLUMN_GAP + _MARGIN, _NARROWEST_FIGURE)

    legend = _legend(classes, width)
    top = legend[-1].y + _LINE + _ROW_GAP
    row_height = max(box.height for box in boxes.values()) + _ROW_GAP
    rows = _rows(shown)
    middles = {number: top + (row + 0.5) * row_height for number, row in rows.items()}
    height = top + (max(rows.values()) + 1) * row_height + _MARGIN

    axes = canvas(figure, width, height)
    colours = class_colours(len(classes))
    for (name, x, y), colour in zip(legend, colours, strict=False):
        axes.add_patch(Rectangle((x, y - 4), 8, 8, color=colour, linewidth=0))
        axes.text(x + 11, y, name, va="center", size=FONT_SIZE, color=INK)
    for number, box in boxes.items():
        node = nodes[number]
        left = lefts[node.depth]
        right = left + widths[node.depth]
        _draw_box(axes, box, node, colours, left, right, middles[number])
        for child in shown.get(number, ()):
            _draw_branch(axes, right, middles[number], middles[child])


def _shown_children(nodes: Sequence[Node], max_leaves: int, max_depth: int) -> dict[int, list[int]]:
    """Open the heaviest nodes first. A root with too many branches shows its heaviest."""
    shown: dict[int, list[int]] = {}
    waiting = [(0.0, 0)]
    room = max_leaves - 1
    while waiting:
        _, number = heapq.heappop(waiting)
        node = nodes[number]
        can_open = bool(node.children) and node.depth < max_depth
        fits = len(node.children) - 1 <= room or number == 0
        if not (can_open and fits):
            continue
        heaviest_first = sorted(node.children, key=lambda child: -nodes[child].weight)
        shown[number] = sorted(heaviest_first[: room + 1])
        room -= len(shown[number]) - 1
        for child in shown[number]:
            heapq.heappush(waiting, (-nodes[child].weight, child))
    return shown


def _boxes(nodes: Sequence[Node], shown: dict[int, list[int]]) -> dict[int, _Box]:
    n_leaves = [0] * len(nodes)
    for node in reversed(nodes):
        n_leaves[node.number] = sum(n_leaves[child] for child in node.children) or 1

    def box(node: Node, condition: str) -> _Box:
        hidden = set(node.children) - set(shown.get(node.number, ()))
        n_hidden_leaves = sum(n_leaves[child] for child in hidden)
        summary = _summary(node, n_hidden_leaves)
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
        return f"{literal(node.label, 28)}: {without_formulas(node.tally)}"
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
    rows = node.counts if node.rows is None else node.rows
    for number in np.flatnonzero(rows):
        width = (right - left - 2 * _PADDING) * rows[number] / rows.sum()
        axes.add_patch(Rectangle((x, bar), width, _BAR, color=colours[number], linewidth=0))
        x += width
