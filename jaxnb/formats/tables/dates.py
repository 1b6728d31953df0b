"""Dates and times as people write them. A cell that is neither comes out as null."""

import datetime as dt
from typing import Literal

import polars as pl

_MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_CLOCK = (
    r"(?<hour>\d\d?):(?<minute>\d\d)"
    r"(?::(?<second>\d\d)(?:[.,](?<fraction>\d{1,9}))?)?"
    r"\s?(?<half>[ap]\.?m\.?)?"
)
_ZONE = r"\s?(?:z|utc|gmt)?(?:(?<offset>[+-]\d\d):?(?<offset_minutes>\d\d)?)?"
_DURATION = (
    r"^(?:(?<days>-?[0-9]{1,6}) days?,? \+?|(?<sign>-))?"
    r"(?<hour>[0-9]{1,7}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))?$"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?<day>\d\d?)(?:st|nd|rd|th)?"
_NAME = r"(?<month>[a-z]{3,9})\.?"
_YEAR = r"(?<year>\d{4}|\d\d)"
_UNAMBIGUOUS = (
    r"(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)",
    rf"{_DAY}\.?[ /-]?{_NAME},?[ /-]?{_YEAR}",
    rf"{_NAME}[ /-]{_DAY},?[ /-]{_YEAR}",
)
_BY_ORDER = (
    r"(?<%s>\d\d?)[-/](?<%s>\d\d?)[-/]" + _YEAR,
    r"(?<%s>\d\d?)\. ?(?<%s>\d\d?)\. ?(?<year>\d{4})",
    r"(?<%s>\d\d)\.(?<%s>\d\d)\.(?<year>\d\d)",
)
_NANOSECOND_YEARS = 1678, 2261
YEARS_AHEAD = 20  # how far a year of two digits may lie in the future, as in Java


def parse_dates(cells: pl.Series, day_first: bool, last_year: int | None = None) -> pl.Series:
    """In UTC, where a zone is given."""
    found = cells.clear(len(cells)).cast(pl.Datetime("us"))
    lower = cells.str.to_lowercase()
    order = ("day", "month") if day_first else ("month", "day")
    in_order = [spelling % order for spelling in _BY_ORDER]
    for spelling in (*_UNAMBIGUOUS, *in_order):
        pattern = rf"^{_WEEKDAY}{spelling}(?:(?:t|,? +){_CLOCK}{_ZONE})?$"
        if found.null_count() > cells.null_count() and lower.str.contains(pattern).any():
            dates = _assembled(_groups(lower, pattern), last_year or usual_last_year())
            found = dates.fill_null(found.cast(dates.dtype, strict=False))
    return found.alias(cells.name)


def usual_last_year() -> int:
    return dt.date.today().year + YEARS_AHEAD


def has_short_year(dates: pl.Series) -> pl.Series:
    return ~dates.str.replace(r"\d\d?:\d\d.*", "").str.contains(r"\d{4}")


def parse_times(cells: pl.Series) -> pl.Series:
    """Times of day; or durations, if some are too long for that, or are written with days."""
    parts = _groups(cells.str.to_lowercase(), f"^{_CLOCK}$")
    clock = _clock().str.to_time("%H:%M:%S%.f", strict=False)
    times = parts.select(clock.alias(cells.name)).to_series()
    if times.null_count() == cells.null_count():
        return times
    return max(times, _parse_durations(cells), key=pl.Series.count)


def _parse_durations(cells: pl.Series) -> pl.Series:
    seconds = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    seconds += 3600 * pl.col("hour").cast(pl.Float64) + 60 * pl.col("minute").cast(pl.Float64)
    seconds = pl.when(pl.col("sign") == "-").then(-seconds).otherwise(seconds)
    seconds += 86_400 * pl.col("days").cast(pl.Float64).fill_null(0)
    durations = (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    return _groups(cells, _DURATION).select(durations.alias(cells.name)).to_series()


def zones_of(cells: pl.Series) -> pl.Series:
    """As written; null for a timestamp that names none."""
    ending = r"(?i):\d\d(?:[.,]\d+)?\s?(?:[ap]\.?m\.?)?\s?((?:z|utc|gmt|[+-]\d).*)$"
    return cells.str.extract(ending)


def utc_offsets(zones: pl.Series) -> list[int]:
    """In minutes, each once."""
    parts = _groups(zones.drop_nulls().unique().str.to_lowercase(), f"^{_ZONE}$")
    return sorted(set(parts.with_columns(minutes=_minutes_ahead_of_utc())["minutes"]))


def _assembled(parts: pl.DataFrame, last_year: int) -> pl.Series:
    """Timestamps, from a column for each group of the patterns."""
    written = _integer("year")
    is_short = pl.col("year").str.len_chars() == 2
    year = pl.when(is_short).then(last_year - (last_year - written) % 100).otherwise(written)
    month = pl.col("month").replace(MONTH_NUMBERS)
    clock = pl.when(pl.col("hour").is_null()).then(pl.lit("0:00:00")).otherwise(_clock())
    text = pl.format("{}-{}-{} {}", year, month, "day", clock)
    fits_nanoseconds = parts.select(year.is_between(*_NANOSECOND_YEARS).all()).item()
    has_nanoseconds = (parts["fraction"].str.len_chars() > 6).any()
    unit: Literal["ns", "us"] = "ns" if fits_nanoseconds and has_nanoseconds else "us"
    local = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit=unit, strict=False)
    offset = pl.duration(minutes=_minutes_ahead_of_utc(), time_unit=unit)
    return parts.select(local - offset).to_series()


def _clock() -> pl.Expr:
    """The time of day as text, on the 24-hour clock."""
    written = _integer("hour")
    half = pl.col("half")
    with_half = pl.when(written <= 12).then(written % 12 + 12 * half.str.starts_with("p"))
    hour = pl.when(half.is_null()).then(written).otherwise(with_half)
    rest = (pl.col(group).fill_null("00") for group in ("minute", "second", "fraction"))
    return pl.format("{}:{}:{}.{}", hour, *rest)


def _minutes_ahead_of_utc() -> pl.Expr:
    hours = _integer("offset").fill_null(0)
    minutes = _integer("offset_minutes").fill_null(0)
    is_behind = pl.col("offset").str.starts_with("-")
    return 60 * hours + pl.when(is_behind).then(-minutes).otherwise(minutes)


def _groups(cells: pl.Series, pattern: str) -> pl.DataFrame:
    return cells.str.extract_groups(pattern).struct.unnest()


def _integer(group: str) -> pl.Expr:
    return pl.col(group).cast(pl.Int32, strict=False)
