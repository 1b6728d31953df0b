"""Fitting on a file a chunk at a time, in memory that does not grow with it."""

from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from jaxnb.cli import tables
from jaxnb.cli.groups import Flags
from jaxnb.cli.terminal import notice
from jaxnb.core.options.spelling import spelt
from jaxnb.explain.wording import counted
from jaxnb.formats.tables.for_training import Labelled, Uses, labelled, with_labels, with_weights
from jaxnb.formats.tables.origin import WEIGHT, Origin
from jaxnb.formats.tables.read import chunks_of, opened_table
from jaxnb.models.base import Incremental, Predictor
from jaxnb.models.registry import FAMILIES, predictor_type
from jaxnb.runtime.progress import progress_bar
from jaxnb.table.inputs import as_table
from jaxnb.table.limits import check_classes
from jaxnb.table.targets import checked_weights


def fit_in_chunks(
    family: type[Predictor],
    options: dict[str, Any],
    path: Path,
    target: str,
    rows: int,
    flags: Flags,
    columns: Flags,
    weights: str | None,
) -> tuple[Predictor, Labelled, str]:
    """The model, the first chunk, and a line on accuracy.

    The file is read twice: first only for its labels.
    """
    if not issubclass(family, Incremental):
        able = [name for name in FAMILIES if issubclass(predictor_type(name), Incremental)]
        models = " and ".join(spelt("model", name) for name in able)
        raise ValueError(f"only {models} can learn in chunks")
    if "devices" in options:
        raise ValueError(
            "learning in chunks runs on one device; leave out --devices or --chunk-rows"
        )
    if "scoring" in options and "scoring" not in family.declared():
        raise ValueError(
            "this model has nothing to tune, and chunks are scored by accuracy; leave out --scoring"
        )
    options = family.chunk_defaults | options
    uses = Uses(columns.get("drop", ()), columns.get("keep", ()), weights)
    origin = uses.origin(path, tables.reading_of(flags, columns), {target: "label"})
    origin.rows = rows
    source = origin.source
    with opened_table(path) as file:
        classes, n_rows, n_labelled = _survey(file, origin, target)
        with_some_labels = (one for one in chunks_of(file, origin) if len(with_labels(one, target)))
        chunks = (with_weights(one, weights, target) for one in with_some_labels)
        chunk = next(chunks, None)
        if chunk is None:
            raise ValueError(f"{source} has no rows with a label in {target!r}")
        notice(
            f"{source} has {counted(n_rows, 'row')}, {n_labelled:,} with a label. "
            "Its first chunk settles the columns:"
        )
        first = tables.announced(labelled(chunk, origin, target, uses))
        options |= tables.declared(first, columns)
        fitted = family.start(
            first.X, first.y, first.weight, classes.cast(first.y.dtype), **options
        )
        hits = total = 0.0
        n_scored = 0
        with progress_bar("Learning", n_labelled, None) as report:
            for chunk in chunks:
                frame = with_labels(chunk, target)
                X = as_table(frame[first.X.columns])
                y = frame[target].cast(first.y.dtype)
                weight = frame.get_column(WEIGHT, default=None)
                copies = checked_weights(weight, len(y))
                hits += copies[fitted.predict(X) == y.to_numpy()].sum()
                total += copies.sum()
                n_scored += len(y)
                fitted = fitted.resume(X, y, weight)
                report(len(first.y) + n_scored, "rows")
    if not n_scored:
        return fitted, first, "The file was one chunk, so no rows were left to score."
    accuracy = hits / total
    return fitted, first, f"Accuracy on each later chunk, before learning from it: {accuracy:.1%}"


def _survey(file: IO[bytes] | Path, origin: Origin, target: str) -> tuple[pl.Series, int, int]:
    """The labels, the number of rows, and the number that have a label.

    If only some chunks' labels are numbers, all are read as text.
    """
    classes = None
    n_rows = 0
    n_labelled = 0
    for chunk in chunks_of(file, replace(origin, expected=[target], only=True, remarks=[])):
        labels = with_labels(chunk, target)[target]
        n_rows += len(chunk)
        n_labelled += len(labels)
        if len(labels) and classes is not None and classes.dtype != labels.dtype:
            origin.findings.kinds[target] = "text"
            return _survey(file, origin, target)
        if len(labels):
            classes = (labels if classes is None else pl.concat([classes, labels])).unique()
            check_classes(len(classes))
    if classes is None:
        classes = pl.Series([])
    return classes, n_rows, n_labelled
