"""The kinds of picture. A family names those that it offers in its `pictures`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxnb.core.options.checks import check_choice, check_integer, listed
from jaxnb.models.base import Predictor
from jaxnb.report import charts
from jaxnb.report.network_drawing import draw_network
from jaxnb.report.style import Surface
from jaxnb.report.tree_drawing import draw_tree
from jaxnb.runtime.files import replacing

if TYPE_CHECKING:
    from jaxnb.models.bayesnet.fitted import FittedBayesNet
    from jaxnb.models.tree.base import AnyTree

_DOTS_PER_INCH = 150
_MOST_DOTS = 30_000


class Picture(NamedTuple):
    """A kind of picture.

    Attributes:
        draw: Takes a surface, a fitted model, and then the picture's own options.
        caption: What a page says under it.
        exists_for: Whether a model has anything to show in it.
    """

    draw: Callable[..., None]
    caption: str
    exists_for: Callable[[Predictor], bool] = lambda fitted: True


def _tree(surface: Surface, fitted: "AnyTree", max_leaves: int = 40, max_depth: int = 12) -> None:
    check_integer("max_leaves", max_leaves, 2)
    check_integer("max_depth", max_depth, 0)
    draw_tree(surface, fitted.nodes, fitted.schema.classes, max_leaves, max_depth)


def _network(surface: Surface, fitted: "FittedBayesNet") -> None:
    *parents_of_columns, _ = fitted.named.parents
    class_variable = len(parents_of_columns)
    is_parent_of_all = all(class_variable in parents for parents in parents_of_columns)
    common_parent = class_variable if is_parent_of_all else None
    draw_network(surface, fitted.named, common_parent=common_parent)


PICTURES = {
    "tree": Picture(
        _tree,
        "Each box has the condition that leads to it, and the shares of the classes in its rows.",
    ),
    "pruning": Picture(
        charts.draw_penalty_curve,
        "The pruning curve: a larger penalty leaves fewer leaves.",
        charts.has_penalty_curve,
    ),
    "importances": Picture(
        charts.draw_importances,
        "The columns that the tree splits on.",
    ),
    "columns": Picture(
        charts.draw_ranked_columns,
        "The columns, ranked by what they add to the prediction of the class.",
    ),
    "penalty": Picture(
        charts.draw_penalty_curve,
        "The λ curve: a larger penalty keeps fewer columns.",
        charts.has_penalty_curve,
    ),
    "learning": Picture(
        charts.draw_learning_curve,
        "The learning curve.",
    ),
    "network": Picture(
        _network,
        "An arrow leads to each column from the one that, beside the class, predicts it.",
        lambda fitted: not charts.has_dependencies(fitted),
    ),
    "dependencies": Picture(
        charts.draw_dependencies,
        "What each two columns tell of each other, once the class is known.",
        charts.has_dependencies,
    ),
}


def plot(
    fitted: Predictor, kind: str | None = None, surface: Surface | None = None, **options: object
) -> Figure:
    """One of the family's pictures; by default the first that the model has."""
    if not fitted.pictures:
        raise ValueError(f"the {fitted.name} model has no picture")
    kind = kind or next(one for one in fitted.pictures if PICTURES[one].exists_for(fitted))
    check_choice("kind", kind, fitted.pictures)
    draw = PICTURES[kind].draw
    known = list(inspect.signature(draw).parameters)[2:]
    unknown = sorted(options.keys() - known)
    if unknown:
        taken = listed(["figure", "ax", *known])
        raise TypeError(f"the {kind} picture has no option {unknown[0]!r}; it takes {taken}")
    surface = Figure() if surface is None else surface
    draw(surface, fitted, **options)
    return figure_of(surface)


def figure_of(surface: Surface) -> Figure:
    return cast(Figure, surface.figure.figure)  # axes may lie in a subfigure


@contextmanager
def surface_for(figure: Figure | None, ax: Axes | None) -> Iterator[Surface]:
    """The one given, or else a new figure of pyplot, which is closed again if drawing fails."""
    if figure is not None and ax is not None:
        raise ValueError("give figure or ax, not both")
    if (given := figure if ax is None else ax) is not None:
        yield given
        return
    from matplotlib import pyplot

    figure = pyplot.figure()
    try:
        yield figure
    except BaseException:
        pyplot.close(figure)
        raise


def save_figure(figure: Figure, path: Path) -> None:
    extension = path.suffix[1:].lower()
    if extension not in figure.canvas.get_supported_filetypes():
        usual = listed(["png", "svg", "pdf"])
        raise ValueError(f"{path} must end in the name of a picture format, such as {usual}")
    dots_per_inch = min(_DOTS_PER_INCH, _MOST_DOTS / max(figure.get_size_inches()))
    with replacing(path) as file:
        figure.savefig(file, format=extension, dpi=dots_per_inch)
