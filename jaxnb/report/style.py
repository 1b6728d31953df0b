"""What the drawings share."""

from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.typing import ColorType

from jaxnb.explain.printable import printable, shortened

Surface = Figure | Axes  # what is drawn on

INK = "#222222"
MUTED = "#555555"
FAINT = "#9a9a9a"
PAPER = "#f7f7f5"
ACCENT = "#0072b2"
SECOND = "#d55e00"
ROUNDED = "round,pad=0,rounding_size=4"
FONT_SIZE = 9
POINTS_PER_INCH = 72
_OKABE_ITO = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")


def class_colours(n_classes: int) -> list[ColorType]:
    if n_classes <= len(_OKABE_ITO):
        return list(_OKABE_ITO[:n_classes])
    if n_classes <= 20:  # the ten dark colours first, and then their light partners
        return [matplotlib.colormaps["tab20"](2 * i % 20 + i // 10) for i in range(n_classes)]
    # Steps of the golden ratio keep neighbours apart.
    return [matplotlib.colormaps["turbo"](i * 0.618 % 1) for i in range(n_classes)]


def literal(text: object, longest: int = 40) -> str:
    """Users' text, cut short if need be, and with no dollar sign that would start a formula."""
    return without_formulas(shortened(printable(text), longest))


def without_formulas(text: str) -> str:
    return text.replace("$", r"\$")


def text_width(text: str, bold: bool = False) -> float:
    """In points."""
    font = FontProperties(size=FONT_SIZE, weight="bold" if bold else "normal")
    return max(
        text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]
        for line in text.split("\n")
    )


@contextmanager
def canvas(surface: Surface, width: float, height: float) -> Iterator[Axes]:
    """Bare axes, measured in points from their top left corner.

    A figure is sized to fit the drawing. Given axes keep their size, and the text is scaled.
    """
    if isinstance(surface, Figure):
        surface.set_size_inches(width / POINTS_PER_INCH, height / POINTS_PER_INCH)
    axes = surface if isinstance(surface, Axes) else surface.add_axes((0, 0, 1, 1))
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    yield axes
    if axes is surface:
        scale = min(axes.bbox.width / width, axes.bbox.height / height)
        axes.set_aspect("equal")
        for text in axes.texts:
            text.set_fontsize(FONT_SIZE * scale * POINTS_PER_INCH / axes.figure.dpi)


def chart(surface: Surface, size: tuple[float, float] = (6.4, 3.6), **labels: str) -> Axes:
    """The `size`, in inches, is for a whole figure."""
    if isinstance(surface, Figure):
        surface.set_size_inches(size)
        surface.set_layout_engine("constrained")
    axes = surface if isinstance(surface, Axes) else surface.add_subplot()
    axes.set(**labels)
    axes.spines[["top", "right"]].set_visible(False)
    return axes
