"""A scorecard as one expression of standard SQL. An inner query adds up each class's points."""

import math
from collections.abc import Sequence

from jaxnb.core.options.spelling import spelt
from jaxnb.explain.scorecard import IMPOSSIBLE, ByFormula, ByIntervals, ByLevels, Scorecard, Term
from jaxnb.explain.sql_values import among, comparison, double, literal, quoted
from jaxnb.explain.wording import exact_threshold
from jaxnb.table.nominal import Level

_FURTHEST = 500  # some databases refuse an EXP that overflows or underflows
_LONGEST_SUM = 100  # terms; databases limit the depth of an expression


def to_sql(card: Scorecard, class_number: int | None = None) -> str:
    """It gives the label, or one class's probability."""
    prefix = "points_"
    while any(term.column.name.lower().startswith(prefix) for term in card.terms):
        prefix += "_"
    names = [f"{prefix}{number}" for number in range(len(card.base))]
    if class_number is None:
        answer = _label(card, names)
        otherwise = literal(card.labels[card.base.argmax()])
    else:
        others = (name for name in names if name != names[class_number])
        odds = [_exp(f"{other} - {names[class_number]}") for other in others]
        answer = f"1 / ({_sum(['1e0', *odds])})"
        otherwise = double(math.exp(card.base[class_number]))
    if any((term.points <= IMPOSSIBLE).any() for term in card.terms):
        none_fits = " AND ".join(f"{name} < {double(IMPOSSIBLE / 2)}" for name in names)
        answer = f"CASE WHEN {none_fits} THEN {otherwise} ELSE {answer} END"

    def points(number: int) -> str:
        return _sum([double(card.base[number]), *(_points(term, number) for term in card.terms)])

    sums = ",\n    ".join(f"{points(number)} AS {name}" for number, name in enumerate(names))
    return f"(SELECT {answer}\n  FROM (SELECT\n    {sums}\n  ) AS scorecard)"


def _label(card: Scorecard, names: Sequence[str]) -> str:
    """The first class that no later one beats."""
    clauses = []
    for number, name in enumerate(names):
        tests = [f"{name} >= {later}" for later in names[number + 1 :]] or ["1 = 1"]
        clauses.append(f"\n    WHEN {' AND '.join(tests)} THEN {literal(card.labels[number])}")
    return f"CASE{''.join(clauses)}\n  END"


def _points(term: Term, number: int) -> str:
    name = quoted(term.column.name, '"')
    points = term.points[:, number].tolist()
    if isinstance(term, ByLevels):
        levels: dict[float, list[Level]] = {}
        for level, own in zip(term.levels, points, strict=True):
            levels.setdefault(own, []).append(level)
        cases = [(among(name, alike), double(own)) for own, alike in levels.items()]
    elif isinstance(term, ByIntervals) and term.knots:
        cuts = [exact_threshold(term.column, knot) for knot in term.knots]
        tests = [comparison(term.column, "<=", cut) for cut in cuts]
        tests.append(comparison(term.column, ">", cuts[-1]))
        cases = list(zip(tests, map(double, points), strict=True))
    elif isinstance(term, ByFormula):
        cases = [(_in_reach(term, name), _formula(term, name, points))]
    else:
        cases = [(f"{name} IS NOT NULL", double(points[0]))]
    return f"CASE {' '.join(f'WHEN {test} THEN {value}' for test, value in cases)} ELSE 0 END"


def _in_reach(term: ByFormula, name: str) -> str:
    if term.reach is None:
        return f"{name} IS NOT NULL"
    least = double(term.centre - term.reach)
    most = double(term.centre + term.reach)
    return f"{name} BETWEEN {least} AND {most}"


def _formula(term: ByFormula, name: str, points: Sequence[float]) -> str:
    if term.column.unit or term.column.source:
        raise ValueError(
            f"databases have no common way to compute with the dates or times of "
            f"{term.column.name!r}; fit with {spelt('numeric', 'discretize')}, or give numbers"
        )
    z = f"({name} - ({double(term.centre)}))"
    constant, slope, curvature = map(double, points)
    q = f"{constant} + {z} * ({slope} + {z} * {curvature})"
    if term.inclusion == 1:
        return q
    mixed = f"LN({double(term.inclusion)} * {_exp(q)} + {double(1 - term.inclusion)})"
    if_huge = f"{q} + {double(math.log(term.inclusion))}"
    return f"{double(term.exponent)} * CASE WHEN {q} > {_FURTHEST} THEN {if_huge} ELSE {mixed} END"


def _exp(power: str) -> str:
    limits = (
        f"WHEN {power} > {_FURTHEST} THEN {_FURTHEST} WHEN {power} < -{_FURTHEST} THEN -{_FURTHEST}"
    )
    return f"EXP(CASE {limits} ELSE {power} END)"


def _sum(terms: Sequence[str]) -> str:
    if len(terms) <= _LONGEST_SUM:
        return "\n      + ".join(terms)
    starts = range(0, len(terms), _LONGEST_SUM)
    return _sum([f"({_sum(terms[start : start + _LONGEST_SUM])})" for start in starts])
