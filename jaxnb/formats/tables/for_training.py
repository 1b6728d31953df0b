"""From a file to the rows that a command learns from, with notices of what was done."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

import polars as pl

from jaxnb.core.options.checks import listed
from jaxnb.core.options.spelling import spelt
from jaxnb.explain.wording import counted
from jaxnb.formats.tables.dates import usual_last_year
from jaxnb.formats.tables.findings import Choice, Findings
from jaxnb.formats.tables.guesses.ids import is_row_counter, why_unfit
from jaxnb.formats.tables.kinds import TARGET
from jaxnb.formats.tables.numbers import first_fraction
from jaxnb.formats.tables.read import Loaded, load_table
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.tables.sheet import WEIGHT
from jaxnb.formats.text import source_name

_MOST_USUAL_CLASSES = 10
_REGRESSION = "`jaxnb fit --regression`"


class Labelled(NamedTuple):
    """The columns to learn from, and the labels.

    Attributes:
        reading: What a model should remember, so that it reads later files in the same way.
        dropped: The columns that were asked to be left out, as they stand.
        nominal: The columns of numbers that the file declares to be categories.
        weight: Of each row, if the file has weights.
        is_regression: Whether `y` holds values, and not classes.
    """

    X: pl.DataFrame
    y: pl.Series
    notices: list[str]
    reading: dict[str, Any]
    dropped: pl.DataFrame
    nominal: Sequence[str] = ()
    weight: pl.Series | None = None
    is_regression: bool = False


def findings_for(target: str, drop: Collection[str], kind: str = "label") -> Findings:
    return Findings(dict.fromkeys(drop, "verbatim") | {target: kind})


def with_weights(loaded: Loaded, weights: str | None, target: str | None) -> Loaded:
    """With the column `weights` as the labelled rows' weights, times any that the file has."""
    if weights is None:
        return loaded
    if weights == target:
        raise ValueError(f"{spelt('weights')} and {spelt('target')} need different columns")
    frame = loaded.frame
    given = (frame if target is None else with_labels(frame, target))[weights]
    is_numeric = given.dtype.is_numeric() or not given.count()
    is_sound = given.cast(pl.Float64).is_between(0, float("inf"), "left") if is_numeric else None
    if is_sound is None or not is_sound.fill_null(False).all():
        raise ValueError(
            f"{spelt('weights')} needs a number that is not negative in every labelled row, "
            f"and column {weights!r} does not have one"
        )
    weight = frame[weights].cast(pl.Float64) * frame.get_column(WEIGHT, default=1)
    return loaded._replace(frame=frame.drop(weights).with_columns(weight.alias(WEIGHT)))


def read_labelled(
    path: str | PathLike[str],
    target: str,
    reading: Reading,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    weights: str | None = None,
    regression: bool | None = False,
) -> Labelled:
    """With `regression` None, a target with fractions is taken for one."""
    if regression and target in reading.categorical:
        raise ValueError(
            f"{spelt('regression')} and {spelt('categorical', [target])} contradict each other"
        )
    drop = [name for name in drop if name != weights]
    findings = findings_for(
        target, drop, {True: "number", False: "label", None: TARGET}[regression]
    )
    loaded = load_table(path, reading, findings, [target, *drop, *keep, *filter(None, [weights])])
    loaded = with_weights(loaded, weights, target)
    if regression is None:
        y = with_labels(loaded.frame, target)[target]
        is_open = y.dtype.is_float() and target not in reading.categorical
        regression = is_open and bool((y != y.round()).any())
    return labelled(loaded, source_name(path), target, reading, findings, drop, keep, regression)


def read_unlabelled(
    path: str | PathLike[str],
    reading: Reading,
    drop: Collection[str],
    keep: Collection[str],
    weights: str | None,
) -> tuple[pl.DataFrame, pl.Series | None, list[str]]:
    """The columns to learn a network from, the rows' weights, and notices."""
    source = source_name(path)
    drop = [name for name in drop if name != weights]
    findings = Findings(dict.fromkeys(drop, "verbatim"))
    loaded = load_table(path, reading, findings, [*drop, *keep, *filter(None, [weights])])
    loaded = with_weights(loaded, weights, None)
    frame = loaded.frame
    if not len(frame):
        raise ValueError(f"{source} has no rows")
    candidates = [column for column in frame if column.name not in (WEIGHT, *drop)]
    doubtful = [column for column in candidates if column.name not in keep]
    unfit = _unfit(doubtful, len(candidates), loaded, reading)
    unfit |= {column.name: "it is empty" for column in candidates if not column.count()}
    if len(unfit) == len(candidates):
        raise ValueError(f"{source} has no column to learn from; see {spelt('keep')}")
    X = pl.DataFrame([column for column in candidates if column.name not in unfit])
    nominal = {name for name, role in loaded.roles.items() if role == "nominal"}
    nominal |= set(reading.categorical)
    notices = notices_of_reading(loaded, source, loaded.form, len(frame))
    notices += [f"Left out {name!r}: {why}." for name, why in unfit.items()]
    notices.append(f"Learning from {_described(X, nominal)}.")
    X = X.with_columns(pl.selectors.by_name(nominal, require_all=False).cast(pl.String))
    return X, frame.get_column(WEIGHT, default=None), notices


def labelled(
    loaded: Loaded,
    source: str,
    target: str,
    reading: Reading,
    findings: Findings,
    drop: Collection[str],
    keep: Collection[str],
    is_regression: bool = False,
) -> Labelled:
    frame = with_labels(loaded.frame, target)
    if not len(loaded.frame):
        raise ValueError(f"{source} has no rows")
    if not len(frame):
        raise ValueError(f"{source} has no rows with a label in {target!r}")
    is_declared = target in reading.categorical
    y = (
        _checked_values(frame[target])
        if is_regression
        else _checked_labels(frame[target], is_declared)
    )
    candidates = [column for column in frame if column.name not in (target, WEIGHT, *drop)]
    unfit = _unfit(
        [one for one in candidates if one.name not in keep], len(candidates), loaded, reading
    )
    if len(unfit) == len(candidates):
        hint = f", as {listed(unfit)} would be left out; see {spelt('keep')}" if unfit else ""
        raise ValueError(f"{source} has no column besides {target!r} to predict it from{hint}")
    X = pl.DataFrame([column for column in candidates if column.name not in unfit])

    habits = {name: value for name, value in findings.habits.items() if value is not None}
    form = _form_with_habits(loaded.form, habits)
    notices = notices_of_reading(loaded, source, form, len(frame))
    notices += [f"Left out {name!r}: {why}." for name, why in unfit.items()]
    kind = "a number" if is_regression else counted(y.n_unique(), "class", "classes")
    nominal = [name for name in X.columns if loaded.roles.get(name) == "nominal"]
    columns = _described(X, {*reading.categorical, *nominal})
    notices.append(f"Predicting {target!r} ({kind}) from {columns}.")
    if (
        y.dtype.is_numeric()
        and y.n_unique() > _MOST_USUAL_CLASSES
        and not (is_regression or is_declared)
    ):
        notices.append(
            f"Each number is a class. If they are amounts, {_REGRESSION} predicts those."
        )
    remembered: dict[str, Any] = {
        "na": reading.na,
        "not_na": reading.not_na,
        "fold_case": reading.fold_case,
        "last_year": reading.last_year or usual_last_year(),
    }
    by_column: dict[str, Any] = {"units": findings.units, "offsets": findings.offsets}
    remembered |= habits | {key: dict(found) for key, found in by_column.items() if found}
    dropped = frame[list(dict.fromkeys(drop))]
    weight = frame.get_column(WEIGHT, default=None)
    return Labelled(X, y, notices, remembered, dropped, nominal, weight, is_regression)


def _unfit(
    columns: list[pl.Series], n_candidates: int, loaded: Loaded, reading: Reading
) -> dict[str, str]:
    """Why each column that is to be left out should be."""
    unfit = {}
    for column in columns:
        if loaded.roles.get(column.name) == "ignored":
            unfit[column.name] = f"the file marks it so ({spelt('keep', [column.name])} uses it)"
        elif why := why_unfit(column, column.name in reading.categorical):
            unfit[column.name] = why
    others = {column.name for column in columns} - {*unfit, *reading.categorical}
    counters = [
        column.name
        for place, column in enumerate(loaded.frame)  # with the rows that have no label
        if column.name in others and is_row_counter(column, place)
    ]
    if len(unfit) + len(counters) < n_candidates:
        for name in counters:
            unfit[name] = f"it looks like a row counter ({spelt('keep', [name])} uses it)"
    return unfit


def _form_with_habits(form: str, habits: Mapping[str, Choice]) -> str:
    if habits.get("decimal") == ",":
        form += ", decimal commas"
    if "day_first" in habits:
        form += ", day first" if habits["day_first"] else ", month first"
    return form


def with_labels(frame: pl.DataFrame, target: str) -> pl.DataFrame:
    labels = frame[target]
    if labels.dtype.is_float():
        labels = labels.fill_nan(None)
    return frame.filter(labels.is_not_null())


def _checked_labels(y: pl.Series, is_declared: bool) -> pl.Series:
    if y.dtype.is_nested():
        raise ValueError(
            f"the target {y.name!r} holds {y.dtype} values, and a label must be a word or a number"
        )
    labels = y.unique().cast(pl.String)
    if y.dtype.is_temporal() or (y.dtype.is_float() and is_declared):
        return y.cast(pl.String)
    if is_declared:
        return y
    if fraction := first_fraction(labels):
        problem = f"is continuous, with values such as {fraction}"
    elif len(labels) > max(50, len(y) / 2):
        problem = f"has {len(labels):,} different values in {len(y):,} rows"
    else:
        return y
    raise ValueError(
        f"the target {y.name!r} {problem}; a classifier needs classes, so cut it into ranges, "
        f"or give {spelt('categorical', [y.name])} if each value is one; "
        f"{_REGRESSION} predicts numbers"
    )


def _checked_values(y: pl.Series) -> pl.Series:
    if not (y.dtype.is_numeric() or y.dtype == pl.Boolean):
        raise ValueError(f"a regression needs numbers, and the target {y.name!r} holds {y[0]!r}")
    return y.cast(pl.Float64)


def _described(X: pl.DataFrame, declared: Collection[str]) -> str:
    def kind(column: pl.Series) -> str:
        if column.null_count() == len(column):
            return "empty"
        if column.name in declared:
            return "nominal"
        if column.dtype == pl.Enum:
            return "ordered"
        if column.dtype.is_numeric():
            return "numeric"
        return "date or time" if column.dtype.is_temporal() else "nominal"

    tally = Counter(map(kind, X))
    kinds = ", ".join(f"{number:,} {name}" for name, number in tally.most_common())
    n_missing = sum(column.null_count() for column in X)
    return f"{counted(X.width, 'column')} ({kinds}), with {counted(n_missing, 'missing value')}"


def notices_of_reading(loaded: Loaded, source: str, form: str, n_labelled: int) -> list[str]:
    notices = [f"Read {counted(len(loaded.frame), 'row')} from {source} ({form}).", *loaded.remarks]
    if n_unlabelled := len(loaded.frame) - n_labelled:
        notices.append(f"Left out {counted(n_unlabelled, 'row')} without a label.")
    return notices
