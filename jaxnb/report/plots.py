"""The kinds of picture. A family names those that it offers in its `pictures`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from matplotlib.figure import Figure

from jaxnb.core.options.checks import check_choice, check_integer, listed
from jaxnb.models.base import Classifier
from jaxnb.report import charts
from jaxnb.report.network_drawing import draw_network
from jaxnb.report.tree_drawing import draw_tree
from jaxnb.runtime.files import replacing

if TYPE_CHECKING:
    from jaxnb.models.bayesnet.fitted import FittedBayesNet
    from jaxnb.models.tree.fitted import FittedTree

_DOTS_PER_INCH = 150
_MOST_DOTS = 30_000


class Picture(NamedTuple):
    """A kind of picture.

    Attributes:
        draw: Takes a figure, a classifier, and then the picture's own options.
        caption: What a page says under it.
        exists_for: Whether a classifier has anything to show in it.
    """

    draw: Callable[..., None]
    caption: str
    exists_for: Callable[[Classifier], bool] = lambda classifier: True


def _tree(
    figure: Figure, classifier: "FittedTree", max_leaves: int = 40, max_depth: int = 12
) -> None:
    check_integer("max_leaves", max_leaves, 2)
    check_integer("max_depth", max_depth, 0)
    draw_tree(figure, classifier.nodes, classifier.schema.classes, max_leaves, max_depth)


def _network(figure: Figure, classifier: "FittedBayesNet") -> None:
    *parents_of_columns, _ = classifier.named.parents
    class_variable = len(parents_of_columns)
    is_parent_of_all = all(class_variable in parents for parents in parents_of_columns)
    common_parent = class_variable if is_parent_of_all else None
    draw_network(figure, classifier.named, common_parent=common_parent)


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
        "The columns, ranked by what they tell of the class.",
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
        lambda classifier: not charts.has_dependencies(classifier),
    ),
    "dependencies": Picture(
        charts.draw_dependencies,
        "What each two columns tell of each other, once the class is known.",
        charts.has_dependencies,
    ),
}


def plot(
    classifier: Classifier, kind: str | None = None, figure: Figure | None = None, **options: object
) -> Figure:
    """One of the family's pictures; by default the first that the model has."""
    if not classifier.pictures:
        raise ValueError(f"the {classifier.name} model has no picture")
    kind = kind or next(one for one in classifier.pictures if PICTURES[one].exists_for(classifier))
    check_choice("kind", kind, classifier.pictures)
    draw = PICTURES[kind].draw
    known = list(inspect.signature(draw).parameters)[2:]
    unknown = sorted(options.keys() - known)
    if unknown:
        taken = listed(["figure", *known])
        raise TypeError(f"the {kind} picture has no option {unknown[0]!r}; it takes {taken}")
    if figure is None:
        figure = Figure()
    draw(figure, classifier, **options)
    return figure


@contextmanager
def pyplot_figure(given: Figure | None = None) -> Iterator[Figure]:
    """The given figure, or else a new one of pyplot, which is closed again if drawing fails."""
    if given is not None:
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
