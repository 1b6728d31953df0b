"""Numbers as people write them. A cell that is no number comes out as null."""

import polars as pl

CURRENCIES = "$€£¥₹"
_GROUPING = r" \u00a0\u202f\u2009'’"


def parse_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """With this decimal mark. Integers stay integers, unless 64 bits cannot hold them."""
    if decimal == ".":
        plain = _cast(cells)
        if plain.null_count() == cells.null_count():
            return plain
    point = "\\." if decimal == "." else ","
    group = f"[,{_GROUPING}]" if decimal == "." else f"[.{_GROUPING}]"
    bare = _signed_and_without_units(cells)
    is_number = bare.str.contains(_number_pattern(point, group))
    digits = bare.str.replace_all(group, "").str.replace(",", ".", literal=True)
    digits = digits.set(~is_number, None)
    is_percent = cells.str.ends_with("%") & digits.is_not_null()
    if is_percent.any():
        digits = (digits + "e-2").zip_with(is_percent, digits)
    return _cast(digits)


def _signed_and_without_units(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace_all(rf"\s?[{CURRENCIES}]\s?|\s?%$", "")
    cells = cells.str.replace(r"^[−–]\s?", "-")
    cells = cells.str.replace(r"^\((.+)\)$", "-$1")  # (5), as in accounts
    return cells.str.replace(r"^([\d.,]+[.,]\d+)-$", "-$1")  # 5.00-


def _number_pattern(point: str, group: str) -> str:
    in_thousands = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    in_lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}"
    whole = rf"\d+|{in_thousands}|{in_lakhs}"
    mantissa = rf"(?:{whole})(?:{point}\d*)?|{point}\d+"
    return rf"^[+-]?(?:{mantissa})(?:[eE][+-]?\d+)?$|^(?i)[+-]?inf(?:inity)?$"


def _cast(digits: pl.Series) -> pl.Series:
    floats = digits.cast(pl.Float64, strict=False)
    if (floats == floats.round()).all():
        for dtype in (pl.Int64, pl.UInt64):
            integers = digits.cast(dtype, strict=False)
            if integers.null_count() == floats.null_count():
                return integers
    return floats.fill_nan(None)


def first_fraction(cells: pl.Series) -> str | None:
    """If all are numbers, with either decimal mark: the first in order that is not whole."""
    numbers = min((parse_numbers(cells, mark) for mark in ".,"), key=pl.Series.null_count)
    fractions = cells.filter(numbers != numbers.round())
    return fractions.sort()[0] if len(fractions) and not numbers.null_count() else None


def are_codes(cells: pl.Series, numbers: pl.Series) -> bool:
    """Whether digits are names: postcodes with leading zeros, or ids too long for 64 bits."""
    if numbers.dtype.is_integer():
        return bool(cells.str.contains(r"^0\d+$").any())
    return bool(cells.str.contains(r"^\d+$").all()) and numbers.n_unique() < cells.n_unique()
