"""Reports of a comparison and of one model, and what a notebook shows: HTML that needs no file."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from jaxnb import naive_bayes
from jaxnb.explain import scores_text
from jaxnb.explain.naive_bayes_text import column_rows
from jaxnb.explain.printable import printable, shortened
from jaxnb.explain.rules import Rule
from jaxnb.explain.wording import size_text, value_text
from jaxnb.models.assessment import Assessment
from jaxnb.models.base import Predictor
from jaxnb.models.errors import Errors
from jaxnb.models.evaluation import Evaluated
from jaxnb.models.leaderboard import Leaderboard
from jaxnb.models.registry import entries, registered
from jaxnb.models.tree.base import AnyTree
from jaxnb.report import summary
from jaxnb.report.curves import CURVES, Line, drawn, drawn_errors
from jaxnb.report.network_drawing import draw_network
from jaxnb.report.plots import PICTURES, plot
from jaxnb.report.style import POINTS_PER_INCH, class_colours
from jaxnb.report.summary import Provenance
from jaxnb.report.tree_outline import Entry, outline_of
from jaxnb.runtime.files import replacing
from jaxnb.table.variables import NamedNetwork

_MOST_ROWS = 200
_MOST_CLASSES_DRAWN = 8
_LONGEST_OPTION = 80
_NOT_OF_THE_MODEL = ("progress", "devices", "weight_kind")
_ENLARGEMENT = 1.15
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


class _Image(NamedTuple):
    source: str
    width: int
    caption: str


class _Section(NamedTuple):
    """What the page shows of one model: pictures; and an outline and rules, columns or text.

    Attributes:
        legend: Each class's label and colour.
    """

    title: str
    options: str
    images: list[_Image]
    is_too_wide: bool
    outline: Entry | None
    legend: list[tuple[str, str]]
    rules: list[Rule]
    columns: Sequence[Sequence[str]]
    text: str


class _Bars(NamedTuple):
    """One column's effect on one output: each value, the output as text, and its bar's width."""

    column: str
    output: str
    rows: list[tuple[str, str, float]]


class _Deciding(NamedTuple):
    """The curves, and for some classes a table of thresholds."""

    subject: str
    whose: str
    images: list[_Image]
    thresholds: list[tuple[str, list[list[str]]]]


def write(page: str, path: str | PathLike[str]) -> None:
    with replacing(Path(path)) as file:
        file.write(page.encode())


def comparison_page(board: Leaderboard, provenance: Provenance, is_brief: bool = False) -> str:
    """A brief one is a fragment for a notebook."""
    parts: dict[str, object] = {"board": board, "lines": summary.of_comparison(board)}
    parts["scoring"] = scores_text.in_a_sentence(board.key)
    if not is_brief:
        contenders = board.contenders
        assessed = {
            one.model: one.judged for one in contenders if isinstance(one.judged, Assessment)
        }
        parts["effects"] = _effects(board.of_the_best)
        parts["deciding"] = _deciding(assessed)
        parts["sections"] = [
            _section(entries()[one.model].title, one.fitted) for one in contenders if one.fitted
        ]
    return _rendered("comparison.html", provenance=provenance, is_brief=is_brief, **parts)


def model_page(
    found: Evaluated, provenance: Provenance, is_brief: bool = False, name: str = ""
) -> str:
    """`name` is that of the model's file, if it has one."""
    judged = found.judged
    figures = found.figures()
    parts: dict[str, object] = {"judged": judged, "lines": summary.of_model(found), "name": name}
    parts["scores"] = scores_text.score_rows(figures)
    parts["of_classes"] = None if isinstance(judged, Errors) else scores_text.class_rows(figures)
    if not is_brief:
        parts["effects"] = _effects(found)
        parts["section"] = _section(registered()[found.model.name].title, found.model)
        if isinstance(judged, Errors):
            caption = "Some of the rows, and the means of ten groups. The dotted line is perfect."
            parts["errors"] = _image(drawn_errors(judged), caption)
        else:
            parts["deciding"] = _deciding({found.model.name: judged})
    return _rendered("model.html", provenance=provenance, is_brief=is_brief, **parts)


def model_fragment(model: Predictor) -> str:
    title = f"{registered()[model.name].title}, with {size_text(*model.size)}"
    return _rendered("fragment.html", section=_section(title, model, most_pictures=1))


def network_fragment(named: NamedNetwork) -> str:
    is_too_wide = len(named.names) > _MOST_ROWS
    images = []
    if not is_too_wide:
        figure = Figure()
        draw_network(figure, named)
        images.append(_image(figure, "An arrow leads from each parent to its child."))
    title = f"Bayesian network, with {size_text(len(named.graph.edges), 'edges')}"
    section = _Section(title, "", images, is_too_wide, None, [], [], [], "")
    return _rendered("fragment.html", section=section)


def _rendered(template: str, **parts: object) -> str:
    """Every value is escaped, and pictures are images, in which a browser runs nothing."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxnb.report", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["printable"] = printable
    environment.globals |= {
        "most_rows": _MOST_ROWS,
        "most_classes": scores_text.MOST_CLASSES_IN_A_MATRIX,
        "mistake_rows": scores_text.mistake_rows,
    }
    return environment.get_template(template).render(**parts)


def _effects(found: Evaluated) -> list[_Bars]:
    """Of two classes on the rarer, and of more on the class that a column moves most."""
    judged = found.judged
    if not found.effects:
        return []
    outputs = np.concatenate([effect.outputs for effect in found.effects])
    least = outputs.min() if isinstance(judged, Errors) else 0
    charts = []
    for name, _, values, means in found.effects:
        if isinstance(judged, Errors):
            number = 0
            output = "Prediction"
            texts = [value_text(mean, np.ptp(outputs)) for mean in means[:, 0]]
        else:
            is_binary = means.shape[1] == 2
            number = int(judged.rows[:2].argmin() if is_binary else np.ptp(means, axis=0).argmax())
            output = f"P({judged.classes[number]})"
            texts = [f"{mean:.1%}" for mean in means[:, number]]
        widths = (means[:, number] - least) / ((outputs[:, number].max() - least) or 1)
        charts.append(_Bars(name, output, list(zip(values, texts, widths.tolist(), strict=True))))
    return charts


def _deciding(assessed: Mapping[str, Assessment]) -> _Deciding | None:
    """The first is the best model. None if the rows are all of one class."""
    name, best = next(iter(assessed.items()))
    labels = best.rankable[:_MOST_CLASSES_DRAWN]
    if not labels:
        return None
    texts = [printable(best.classes[label]) for label in labels]
    predictions = "Predictions" if best.fold is None else "Held-out predictions"
    if len(best.classes) == 2:
        lines = [Line(model, assessment, labels[0]) for model, assessment in assessed.items()]
        subject = f"{predictions} of the rarer class, {texts[0]}."
    else:
        lines = [Line(text, best, label) for text, label in zip(texts, labels, strict=True)]
        which = "each class" if labels == best.rankable else f"the {len(labels)} rarest classes"
        subject = f"{predictions} of the {name} model, for {which} against all the others."
    return _Deciding(
        subject=subject,
        whose=f"the {name} model's",
        images=[_image(drawn(curves, lines), curves.caption) for curves in CURVES],
        thresholds=list(
            zip(texts, (_threshold_rows(best, label) for label in labels), strict=True)
        ),
    )


def _threshold_rows(assessment: Assessment, label: int) -> list[list[str]]:
    rows = [["Threshold", "Rows flagged", "Precision", "Recall", "False alarms", "Cost per row"]]
    for threshold, flagged, *shares, cost in assessment.decisions(label):
        texts = [scores_text.score_text("share", share) for share in shares]
        rows.append(
            [f"{threshold:.3g}", f"{flagged:,.0f}", *texts, scores_text.score_text("cost", cost)]
        )
    return [row[:-1] for row in rows] if assessment.loss_matrix is None else rows


def _section(title: str, model: Predictor, most_pictures: int | None = None) -> _Section:
    kinds = [kind for kind in model.pictures if PICTURES[kind].exists_for(model)][:most_pictures]
    is_too_wide = "network" in kinds and len(model.schema.columns) > _MOST_ROWS
    is_described = "network" in kinds
    kinds = [kind for kind in kinds if kind != "tree" and not (kind == "network" and is_too_wide)]
    labels = list(map(printable, model.schema.classes))
    colours = map(to_hex, class_colours(len(labels) or 1))
    tree = model if isinstance(model, AnyTree) else None
    has_columns = "columns" in kinds and isinstance(model.model, naive_bayes.Model)
    return _Section(
        title=title,
        options=_changed_options(model),
        images=[_image(plot(model, kind), PICTURES[kind].caption) for kind in kinds],
        is_too_wide=is_too_wide,
        outline=outline_of(tree.nodes, labels) if tree else None,
        legend=list(zip(labels or [""], colours, strict=True)),
        rules=sorted(tree.rules(), key=lambda rule: -rule.weight) if tree else [],
        columns=column_rows(model.schema, model.model) if has_columns else [],
        text="" if is_described or tree or has_columns else model.to_text(),
    )


def _changed_options(model: Predictor) -> str:
    defaults = model.defaults()
    return ", ".join(
        f"{name}={shortened(repr(value), _LONGEST_OPTION)}"
        for name, value in model.options.items()
        if name not in _NOT_OF_THE_MODEL and repr(value) != repr(defaults.get(name))
    )


def _image(figure: Figure, caption: str) -> _Image:
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(svg, format="svg", metadata=_NO_METADATA)
    return _Image(
        source="data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode(),
        width=round(figure.get_figwidth() * POINTS_PER_INCH * _ENLARGEMENT),
        caption=caption,
    )
