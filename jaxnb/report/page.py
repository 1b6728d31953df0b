"""Reports of a comparison and of one model: each an HTML page that needs no other file."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from jaxnb import naive_bayes
from jaxnb.explain import scores_text
from jaxnb.explain.naive_bayes_text import column_rows
from jaxnb.explain.printable import printable
from jaxnb.explain.rules import Rule
from jaxnb.models.assessment import Assessment
from jaxnb.models.base import Classifier
from jaxnb.models.evaluation import Result, ranking_rows
from jaxnb.models.registry import FAMILIES, entries
from jaxnb.report.curves import CURVES, Line, drawn
from jaxnb.report.plots import PICTURES, plot
from jaxnb.report.style import POINTS_PER_INCH

_MOST_ROWS = 200
_MOST_CLASSES_DRAWN = 8
_ENLARGEMENT = 1.15
_FITTING_THE_PAGE = {"tree": {"max_leaves": 24, "max_depth": 7}}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


class _Image(NamedTuple):
    source: str
    width: int
    caption: str


class _Section(NamedTuple):
    """What the page shows of one model: its pictures, and its rules, its columns or its text."""

    title: str
    images: list[_Image]
    is_too_wide: bool
    rules: list[Rule]
    columns: Sequence[Sequence[str]]
    text: str


class _Deciding(NamedTuple):
    """The curves, and for some classes a table of thresholds."""

    subject: str
    whose: str
    images: list[_Image]
    thresholds: list[tuple[str, list[list[str]]]]


def comparison_page(
    target: str, notices: Sequence[str], n_folds: int, scoring: str, results: Sequence[Result]
) -> str:
    """The results are ranked."""
    assessed = {one.model: one.assessment for one in results if one.fitted and one.assessment}
    fitted = {result.model: result.fitted for result in results if result.fitted}
    compared = (entry for entry in entries().values() if entry.name in fitted)
    return _rendered(
        "comparison.html",
        target,
        notices,
        n_folds=n_folds,
        scoring=scores_text.in_a_sentence(scoring),
        ranking=ranking_rows(results),
        results=results,
        deciding=_deciding(assessed),
        sections=[_section(entry.title, fitted[entry.name]) for entry in compared],
    )


def model_page(
    target: str, notices: Sequence[str], method: str, classifier: Classifier, assessment: Assessment
) -> str:
    """`method` is a sentence on where the held-out predictions came from."""
    figures = assessment.figures() | {"baseline": assessment.baseline.figures()}
    return _rendered(
        "model.html",
        target,
        notices,
        method=printable(method),
        scores=scores_text.score_rows(figures),
        of_classes=scores_text.class_rows(figures),
        assessment=assessment,
        deciding=_deciding({classifier.name: assessment}),
        section=_section(FAMILIES[classifier.name].title, classifier),
    )


def _rendered(template: str, target: str, notices: Sequence[str], **parts: object) -> str:
    """Every value is escaped, and pictures are images, in which a browser runs nothing."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxnb.report", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals |= {
        "most_rows": _MOST_ROWS,
        "most_classes": scores_text.MOST_CLASSES_IN_A_MATRIX,
        "labels_of": lambda assessment: list(map(printable, assessment.classes)),
        "mistake_rows": scores_text.mistake_rows,
    }
    return environment.get_template(template).render(
        title=printable(f"Predicting {target}"), notices=list(map(printable, notices)), **parts
    )


def _deciding(assessed: Mapping[str, Assessment]) -> _Deciding | None:
    """The first is the best model. None if the rows are all of one class."""
    name, best = next(iter(assessed.items()))
    labels = best.rankable[:_MOST_CLASSES_DRAWN]
    if not labels:
        return None
    texts = [printable(best.classes[label]) for label in labels]
    if len(best.classes) == 2:
        lines = [Line(model, assessment, labels[0]) for model, assessment in assessed.items()]
        subject = f"Held-out predictions of the rarer class, {texts[0]}."
    else:
        lines = [Line(text, best, label) for text, label in zip(texts, labels, strict=True)]
        which = "each class" if labels == best.rankable else f"the {len(labels)} rarest classes"
        subject = f"Held-out predictions of the {name} model, for {which} against all the others."
    return _Deciding(
        subject=subject,
        whose=f"the {name} model's",
        images=[_image(drawn(curves, lines), curves.caption) for curves in CURVES],
        thresholds=list(
            zip(texts, (_threshold_rows(best, label) for label in labels), strict=True)
        ),
    )


def _threshold_rows(assessment: Assessment, label: int) -> list[list[str]]:
    rows = [["Threshold", "Rows flagged", "Precision", "Recall", "False alarms"]]
    for threshold, flagged, *shares in assessment.decisions(label):
        texts = [scores_text.score_text("share", share) for share in shares]
        rows.append([f"{threshold:g}", f"{flagged:,.0f}", *texts])
    return rows


def _section(title: str, classifier: Classifier) -> _Section:
    kinds = [kind for kind in classifier.pictures if PICTURES[kind].exists_for(classifier)]
    is_too_wide = "network" in kinds and len(classifier.schema.columns) > _MOST_ROWS
    if is_too_wide:
        kinds.remove("network")
    rules = classifier.rules() if hasattr(classifier, "rules") else []
    has_columns = "columns" in kinds and isinstance(classifier.model, naive_bayes.Model)
    columns = column_rows(classifier.schema, classifier.model) if has_columns else []
    is_described = bool(rules or columns) or "network" in kinds or is_too_wide
    return _Section(
        title=title,
        images=[_picture(classifier, kind) for kind in kinds],
        is_too_wide=is_too_wide,
        rules=sorted(rules, key=lambda rule: -rule.weight),
        columns=columns,
        text="" if is_described else classifier.to_text(),
    )


def _picture(classifier: Classifier, kind: str) -> _Image:
    options = _FITTING_THE_PAGE.get(kind, {})
    return _image(plot(classifier, kind, figure=None, **options), PICTURES[kind].caption)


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
