"""Columns that a model should not learn from: ids, row counters and free text."""

import re

import numpy as np
import polars as pl

from jaxnb.core.options.spelling import spelt
from jaxnb.table.limits import MOST_LEVELS

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid|key|index|idx)|id[\W_].*"
    r"|(row|record|case|serial)[\W_]?(no\.?|number|names?)?"
    r"|no\.?|nr\.?|#|"
    r"unnamed: ?[\d._]+|column 1"
    r"|__index_level_\d+__|level_\d|\.\.\.\d+|row_?(id|num|nr)|_n_"
    r"|s[rl]?\.? ?no\.?)|.*[a-z]I[Dd]"
)
_FEWEST_VALUES_OF_AN_ID = 10
_LEAST_LENGTH_OF_FREE_TEXT = 30
# What tools call a column without a name, which may as well be a feature.
_DEFAULT_NAME = re.compile(r"X(\.\d+|1)?|V1|_c0|(?i:obs|(column|col|field|var|f|h)[ _]?[01])")


def why_unfit(column: pl.Series, is_declared: bool) -> str | None:
    """Why a model should not learn from the column, if it should not."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return "its cells are not single values"
    if is_declared or column.count() < _FEWEST_VALUES_OF_AN_ID:
        return None
    way_out = f"({spelt('keep', [column.name])} uses it)"
    present = column.drop_nulls()
    could_be_id = column.dtype.is_integer() and _ID_NAME.fullmatch(column.name)
    if could_be_id and present.n_unique() > 0.95 * len(present):
        return f"it looks like an id {way_out}"
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    n_levels = present.n_unique()
    mean_length = present.cast(pl.String).str.len_chars().sum() / len(present)
    if n_levels > len(present) / 2 and mean_length >= _LEAST_LENGTH_OF_FREE_TEXT:
        return f"it looks like free text {way_out}"
    if n_levels > 0.9 * len(present):
        example = f"{present[0][:30]!r}, ..."
        return f"it looks like an id or free text, as hardly any value repeats: {example} {way_out}"
    if n_levels > MOST_LEVELS:
        return f"it has {n_levels:,} levels, and the limit is {MOST_LEVELS:,}"
    return None


def is_row_counter(column: pl.Series, place: int) -> bool:
    """Whether it numbers the rows. `place` is its own number among the columns."""
    if not column.dtype.is_numeric() or column.count() < _FEWEST_VALUES_OF_AN_ID:
        return False
    numbers = column.drop_nulls().cast(pl.Float64).to_numpy()
    if numbers.min() < 0 or not (np.isfinite(numbers) & (numbers == np.rint(numbers))).all():
        return False
    steps = np.diff(numbers)
    mostly_counts = (steps == 1).mean() >= 0.8  # some rows may have been cut, or two files joined
    has_id_name = _ID_NAME.fullmatch(column.name)
    if has_id_name and mostly_counts:
        return True
    starts_low = place == 0 and numbers[0] <= 2 and mostly_counts
    if (steps > 0).all() and (has_id_name or starts_low or _DEFAULT_NAME.fullmatch(column.name)):
        return True
    if place == 0:  # the rows may have been sorted since
        steps = np.diff(np.sort(numbers))
    return numbers.min() <= 1 and bool((steps == 1).all())
