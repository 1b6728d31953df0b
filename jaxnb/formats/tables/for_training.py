"""From a file to the rows that a command learns from, with notices of what was done."""

from collections import Counter
from collections.abc import Collection, Sequence
from os import PathLike
from typing import Any, NamedTuple

import polars as pl

from jaxnb.core.options.checks import listed
from jaxnb.core.options.spelling import spelt
from jaxnb.explain.wording import counted
from jaxnb.formats.tables.dates import usual_last_year
from jaxnb.formats.tables.findings import Findings
from jaxnb.formats.tables.guesses.ids import is_row_counter, why_unfit
from jaxnb.formats.tables.kinds import TARGET
from jaxnb.formats.tables.numbers import first_fraction
from jaxnb.formats.tables.origin import WEIGHT, Origin
from jaxnb.formats.tables.read import load_table
from jaxnb.formats.tables.reading import Reading
from jaxnb.formats.text import source_name

_MOST_USUAL_CLASSES = 10
_REGRESSION = "`jaxnb fit --regression`"
_HABITS = {
    ("decimal", ","): "decimal commas",
    ("day_first", True): "day first",
    ("day_first", False): "month first",
}


class Labelled(NamedTuple):
    """The columns to learn from, and the labels."""

    X: pl.DataFrame
    y: pl.Series
    notices: list[str]
    reading: dict[str, Any]  # what a model remembers, to read later files in the same way
    dropped: pl.DataFrame  # the columns that were asked to be left out, as they stand
    nominal: Sequence[str] = ()  # the columns that the file declares to be categories
    weight: pl.Series | None = None
    is_regression: bool = False  # whether `y` holds values, and not classes


class Uses(NamedTuple):
    """What a command was told of the columns."""

    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    weights: str | None = None

    @property
    def dropped(self) -> list[str]:
        return [name for name in dict.fromkeys(self.drop) if name != self.weights]

    def origin(self, path: str | PathLike[str], reading: Reading, kinds: dict[str, str]) -> Origin:
        """`kinds` has that of the target, if there is one."""
        expected = [*kinds, *self.dropped, *self.keep, *filter(None, [self.weights])]
        findings = Findings(dict.fromkeys(self.dropped, "verbatim") | kinds)
        origin = Origin(source_name(path), reading, findings, expected)
        origin.refuse_patterns(kinds)
        return origin


def with_weights(frame: pl.DataFrame, weights: str | None, target: str | None) -> pl.DataFrame:
    """With the column `weights` as the labelled rows' weights, times any that the file has."""
    if weights is None:
        return frame
    if weights == target:
        raise ValueError(f"{spelt('weights')} and {spelt('target')} need different columns")
    given = (frame if target is None else with_labels(frame, target))[weights]
    numbers = given.cast(pl.Float64) if given.dtype.is_numeric() else pl.Series(dtype=pl.Float64)
    if numbers.is_between(0, float("inf"), "left").sum() < len(given):
        raise ValueError(
            f"{spelt('weights')} needs a number that is not negative in every labelled row, "
            f"and column {weights!r} does not have one"
        )
    weight = frame[weights].cast(pl.Float64) * frame.get_column(WEIGHT, default=1)
    return _without(frame, [weights]).with_columns(weight.alias(WEIGHT))


def read_labelled(
    path: str | PathLike[str], target: str, reading: Reading, uses: Uses, regression: bool | None
) -> Labelled:
    """With `regression` None, a target with fractions is taken for one."""
    is_declared = target in reading.categorical
    if regression and is_declared:
        raise ValueError(
            f"{spelt('regression')} and {spelt('categorical', [target])} contradict each other"
        )
    kind = {True: "number", False: "label", None: TARGET}[regression]
    origin = uses.origin(path, reading, {target: kind})
    frame = with_weights(load_table(path, origin), uses.weights, target)
    if regression is None:
        y = with_labels(frame, target)[target]
        regression = y.dtype.is_float() and not is_declared and bool((y != y.round()).any())
    return labelled(frame, origin, target, uses, regression)


def read_unlabelled(
    path: str | PathLike[str], reading: Reading, uses: Uses
) -> tuple[pl.DataFrame, pl.Series | None, list[str]]:
    """The columns to learn a network from, the rows' weights, and notices."""
    origin = uses.origin(path, reading, {})
    whole = with_weights(load_table(path, origin), uses.weights, None)
    frame, notices = rows_to_use(whole, origin, None)
    X, left_out = _features(frame, whole, origin, None, uses)
    notices += [*left_out, f"Learning from {_described(X, origin)}."]
    X = X.with_columns(one.cast(pl.String) for one in X if origin.is_nominal(one.name))
    return X, frame.get_column(WEIGHT, default=None), notices


def labelled(
    whole: pl.DataFrame, origin: Origin, target: str, uses: Uses, is_regression: bool = False
) -> Labelled:
    frame, notices = rows_to_use(whole, origin, target)
    is_declared = target in origin.reading.categorical
    y = frame[target]
    if is_regression and not (y.dtype.is_numeric() or y.dtype == pl.Boolean):
        raise ValueError(f"a regression needs numbers, and the target {target!r} holds {y[0]!r}")
    y = y.cast(pl.Float64) if is_regression else _checked_labels(y, is_declared)
    X, left_out = _features(frame, whole, origin, target, uses)
    kind = "a number" if is_regression else counted(y.n_unique(), "class", "classes")
    kind += " so far" if origin.rows else ""
    notices += [*left_out, f"Predicting {target!r} ({kind}) from {_described(X, origin)}."]
    may_be_amounts = y.dtype.is_numeric() and y.n_unique() > _MOST_USUAL_CLASSES
    if may_be_amounts and not (is_regression or is_declared):
        notices.append(f"Each number is a class. If they are amounts, {_REGRESSION} predicts them.")
    nominal = [name for name in X.columns if origin.roles.get(name) == "nominal"]
    weight = frame.get_column(WEIGHT, default=None)
    dropped = frame[uses.dropped]
    return Labelled(X, y, notices, _remembered(origin), dropped, nominal, weight, is_regression)


def rows_to_use(
    whole: pl.DataFrame, origin: Origin, target: str | None
) -> tuple[pl.DataFrame, list[str]]:
    """Those with a label, if there is a `target`; and the notices of reading them."""
    frame = whole if target is None else with_labels(whole, target)
    if not len(frame):
        which = f" with a label in {target!r}" if len(whole) else ""
        raise ValueError(f"{origin.source} has no rows{which}")
    habits = [_HABITS[one] for one in origin.findings.habits.items() if one in _HABITS]
    form = ", ".join([origin.form, *habits])
    notices = [f"Read {counted(len(whole), 'row')} from {origin.source} ({form}).", *origin.remarks]
    if n_unlabelled := len(whole) - len(frame):
        notices.append(f"Left out {counted(n_unlabelled, 'row')} without a label.")
    return frame, notices


def with_labels(frame: pl.DataFrame, target: str) -> pl.DataFrame:
    labels = frame[target]
    return frame.filter(labels.is_not_nan() if labels.dtype.is_float() else labels.is_not_null())


def _features(
    frame: pl.DataFrame, whole: pl.DataFrame, origin: Origin, target: str | None, uses: Uses
) -> tuple[pl.DataFrame, list[str]]:
    """And why each other column is left out. `whole` also has the rows without a label."""
    X = _without(frame, {WEIGHT, target, *uses.dropped})
    origin.refuse_patterns(X.columns)
    declared = origin.reading.categorical
    unfit = {}
    for column in X:
        name = column.name
        if target is None and not column.count():  # a network's variable needs a state
            unfit[name] = "it is empty"
        elif name in uses.keep:
            continue
        elif origin.roles.get(name) == "ignored":
            unfit[name] = f"the file marks it so ({spelt('keep', [name])} uses it)"
        elif why := why_unfit(column, name in declared):
            unfit[name] = why
    others = set(X.columns) - {*unfit, *declared, *uses.keep}
    counters = [
        one.name for at, one in enumerate(whole) if one.name in others and is_row_counter(one, at)
    ]
    if len(unfit) + len(counters) < X.width:
        for name in counters:
            unfit[name] = f"it looks like a row counter ({spelt('keep', [name])} uses it)"
    if len(unfit) == X.width:
        wanted = "to learn from" if target is None else f"besides {target!r} to predict it from"
        hint = f", as {listed(unfit)} would be left out; see {spelt('keep')}" if unfit else ""
        raise ValueError(f"{origin.source} has no column {wanted}{hint}")
    return _without(X, unfit), [f"Left out {name!r}: {why}." for name, why in unfit.items()]


def _without(frame: pl.DataFrame, names: Collection[str | None]) -> pl.DataFrame:
    """By a selector, since `drop` alone takes the name * for all columns."""
    return frame.drop(pl.selectors.by_name(list(filter(None, names)), require_all=False))


def _remembered(origin: Origin) -> dict[str, Any]:
    reading = origin.reading
    findings = origin.findings
    options = {name: getattr(reading, name) for name in ("na", "not_na", "fold_case")}
    options["last_year"] = reading.last_year or usual_last_year()
    options |= {name: value for name, value in findings.habits.items() if value is not None}
    by_column: dict[str, Any] = {"units": findings.units, "offsets": findings.offsets}
    return options | {key: dict(found) for key, found in by_column.items() if found}


def _checked_labels(y: pl.Series, is_declared: bool) -> pl.Series:
    if y.dtype.is_nested():
        raise ValueError(f"the target {y.name!r} holds {y.dtype} values, not words or numbers")
    if y.dtype.is_temporal() or (y.dtype.is_float() and is_declared):
        return y.cast(pl.String)
    if is_declared:
        return y
    labels = y.unique().cast(pl.String)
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


def _described(X: pl.DataFrame, origin: Origin) -> str:
    def kind(column: pl.Series) -> str:
        if column.null_count() == len(column):
            return "empty"
        if origin.is_nominal(column.name):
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
