"""Writing results as CSV that is safe to open in a spreadsheet."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from jaxtyping import Shaped

_STARTS_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^([+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-])$"  # a number, or a lone sign


def to_csv(columns: Mapping[str, Shaped[np.ndarray, " rows"] | pl.Series]) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe; numbers do not."""
    names = _defused(pl.Series(list(columns)))
    series = [_defused(_as_series(values)) for values in columns.values()]
    frame = pl.DataFrame(dict(zip(names, series, strict=True)))
    return frame.write_csv().encode()


def _as_series(values: Shaped[np.ndarray, " rows"] | pl.Series) -> pl.Series:
    if isinstance(values, np.ndarray) and values.dtype == object:
        texts = [None if value is None else str(value) for value in values]
        return pl.Series(texts, dtype=pl.String)
    return pl.Series(values, nan_to_null=True)


def _defused(values: pl.Series) -> pl.Series:
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return values
    values = values.cast(pl.String)
    is_formula = values.str.contains(_STARTS_FORMULA) & ~values.str.contains(_HARMLESS)
    return ("'" + values).zip_with(is_formula, values)
