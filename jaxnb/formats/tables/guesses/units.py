"""Units of measurement, after a number or in a row of their own."""

import re

import polars as pl

from jaxnb.formats.tables.numbers import CURRENCIES

SIGNS = f"{CURRENCIES}%"
_PREFIXED = r"[nµμumcdhkKMGT]?(?:m|g|l|L|s|Hz|W|Wh|V|Pa|J|mol|cal|bar|B|bps|Ah|N|IU)"
_OTHERS = (
    r"°\s?[CFK]?|℃|deg(?:rees?)?\s?[CF]?|mA|dB|mmHg|ppm|ppb|psi|rpm|bpm|mph|kph|mpg|hp|px|cc|ha|oz"
    r"|in|ft|yd|mi|gal|h|(?:lb|sec|min|hr|yr|mo|wk|year|month|week|day|hour|minute|second)s?"
    r"|(?:meter|metre|gram|mile|liter|litre|kilo)s?|inch(?:es)?|feet|sq\.?\s?(?:ft|m)|USD|EUR|GBP"
)
_ONE = rf"(?:{_PREFIXED}|{_OTHERS})(?:\^?-?[23²³])?"
_UNIT = re.compile(rf"{_ONE}(?:[/·*]{_ONE})*\.?")
_UNIT_IN_A_ROW = re.compile(
    rf"[\[(].*[\])]|{_UNIT.pattern}|[{SIGNS}KCFA]|count|number|n|pcs|(?i:percent|celsius)"
)
# The spellings of a unit, of which the first stands for all.
_SPELLINGS = (
    "min minute, h hour hr, s second sec, yr year, mo month, wk week, m meter metre, g gram, "
    "kg kilo, mi mile, l liter litre, in inch inche, ft feet, $ usd, € eur, £ gbp"
)
_SHORT_FOR = {word: one.split()[0] for one in _SPELLINGS.split(",") for word in one.split()}
_DEGREES = re.compile(r"(?:°|deg(?:rees?)?)\s?([cfk]?)")
_NO_VALUE = re.compile(r"(?i)\W*(null|n/?a|none|nan|missing|unknown|blank|empty)\W*")
_WITH_UNIT = r"^(?<number>[^\p{L}°℃]*\d[.,]?)(?<space>\s*)(?<unit>[\p{L}°℃][\p{L}°℃/·*^²³\d. ]*)$"


def is_unit(cell: str) -> bool:
    """In a row under the header."""
    return bool(_UNIT_IN_A_ROW.fullmatch(cell)) and not _NO_VALUE.fullmatch(cell)


def is_word(cell: str) -> bool:
    """And neither a number, with or without a unit, nor a usual word for a missing value."""
    return bool(re.match(r"\W*[^\W\d]", cell)) and not _NO_VALUE.fullmatch(cell)


def unit_in(cell: str) -> str:
    """In a row of units; "" unless it is a usual one. Under a "%", 5 stays 5, unlike "5%"."""
    unit = cell.strip("[]() ")
    if unit.lower() in ("%", "percent"):
        return "percent"
    return unit if _is_known(unit) or unit in tuple(SIGNS) else ""


def is_sign(unit: str) -> bool:
    """Whether it is one that a sign may stand for."""
    return unit == "percent" or canonical(unit) in tuple(SIGNS)


def split_off(cells: pl.Series) -> tuple[pl.Series, list[str]]:
    """The cells without the words after their numbers, and those words, if they are units.

    Any word is taken for one if a space sets it apart, and it is the same in all the cells.
    """
    parts = cells.str.extract_groups(_WITH_UNIT).struct.unnest()
    is_exponent = parts["unit"].str.contains(r"^[eE]\d+$")
    parts = parts.select(pl.when(~is_exponent).then(pl.all()))
    words = parts["unit"].drop_nulls().unique(maintain_order=True).head(20).to_list()
    units = list({canonical(word): word for word in words}.values())
    are_known = all(map(_is_known, words))
    is_in_all = len(units) == 1 and parts["unit"].count() == cells.count()
    word = units[0] if is_in_all and (parts["space"] != "").all() else ""
    is_a_word = word.isalpha() and word.islower() and len(word) > 2
    are_codes = parts["number"].str.contains(r"^0\d").any() or words == ["B"]
    if are_codes or not (are_known or is_a_word):
        return cells, []
    return parts["number"].fill_null(cells).alias(cells.name), units


def canonical(word: str) -> str:
    """One spelling for "Years" and "yr", and for kg and KG; but mW is not MW, nor Mb MB."""
    lower = word.lower()
    if degrees := _DEGREES.fullmatch(lower.replace("℃", "°c")):
        return f"°{degrees[1]}"
    bare = lower.removesuffix("s") if len(word) > 2 else lower
    if bare in _SHORT_FOR:
        return _SHORT_FOR[bare]
    has_telling_case = _UNIT.fullmatch(word) and (lower[0] == "m" or "b" in lower)
    return word.replace("L", "l") if has_telling_case and bare != "lb" else bare


def _is_known(word: str) -> bool:
    return bool(_UNIT.fullmatch(word) or (len(word) > 1 and _UNIT.fullmatch(word.lower())))
