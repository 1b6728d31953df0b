"""Naive Bayes as points to add up: each class has a base, and each column adds to it.

The points are natural logarithms, so their softmax is the posterior. The table, the JSON and the
SQL all start here.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Float64

from jaxnb.explain.columns import aligned
from jaxnb.explain.printable import printable
from jaxnb.explain.wording import exact_threshold, exact_threshold_text, labels_in, plain
from jaxnb.naive_bayes import Model
from jaxnb.naive_bayes.multinomial import Multinomial
from jaxnb.naive_bayes.scoring import FURTHEST
from jaxnb.table.intervals import interval_states
from jaxnb.table.nominal import Level, NominalColumn
from jaxnb.table.numeric import NumericColumn
from jaxnb.table.schema import Column, Schema

IMPOSSIBLE = -1e9  # in the place of ln 0, which neither JSON nor SQL has

Points = Float64[np.ndarray, "values classes"]


@dataclass(frozen=True)
class ByLevels:
    """Points for each level. Any other, like a missing value, gets none."""

    column: Column
    levels: tuple[Level, ...]
    points: Points


@dataclass(frozen=True)
class ByIntervals:
    """Points for a value up to each of the column's `knots`, and for one beyond the last."""

    column: NumericColumn
    knots: list[int]
    points: Points


@dataclass(frozen=True)
class ByFormula:
    """With z = value − centre, the points are q = points[0] + points[1] z + points[2] z².

    If `inclusion` is below 1, they are instead exponent · ln(inclusion · exp q + 1 − inclusion).
    Beyond `reach` from the centre, a value is too far from every class to tell them apart.
    """

    column: NumericColumn
    centre: float
    points: Points
    inclusion: float = 1.0
    exponent: float = 1.0
    reach: float | None = None

    def at(self, values: Float[np.ndarray, " some"]) -> Float64[np.ndarray, "some classes"]:
        q = (values[:, None] - self.centre) ** np.arange(3) @ self.points
        return self.exponent * _mixed(q, self.inclusion)


Term = ByLevels | ByIntervals | ByFormula


class Scorecard(NamedTuple):
    """A column that the model leaves out has no term."""

    labels: list[object]
    base: Float64[np.ndarray, " classes"]
    terms: list[Term]


def scorecard_of(schema: Schema, model: Model | Multinomial, order: Any) -> Scorecard:
    """With the columns in this order."""
    exponent = 1.0 if model.exponent is None else float(model.exponent)
    used = [number for number in order.tolist() if model.inclusion[number] > 0]
    terms: list[Term] = []
    for number in used:
        if isinstance(model, Multinomial):
            points = np.zeros((3, len(model.log_prior)))
            points[1] = _finite(exponent * np.asarray(model.log_ratio[number], float))
            column: Any = schema.columns[number]
            terms.append(ByFormula(column, 0.0, points))
        elif term := _term(schema, model, number, exponent):
            terms.append(term)
    return Scorecard(labels_in(schema), _finite(np.asarray(model.log_prior, float)), terms)


def _term(schema: Schema, model: Model, number: int, exponent: float) -> Term | None:
    column = schema.columns[number]
    layout = model.layout
    inclusion = float(model.inclusion[number])
    first = layout.first_cell[number]

    def of_cells(cells: Any) -> Points:
        logs = np.asarray(model.log_ratio, float)[first + cells]
        return _finite(exponent * (_mixed(logs, inclusion) if model.averaged else inclusion * logs))

    if isinstance(column, NominalColumn):
        points = of_cells(np.arange(len(column.levels)))
        return ByLevels(column, column.levels, points) if points.any() else None
    slot = schema.n_levels[:number].count(0)
    ranks = np.arange(len(column.levels))
    if layout.grid is None:
        formula = _formula(column, model, slot, inclusion, exponent)
        return ByLevels(column, column.levels, formula.at(1.0 * ranks)) if len(ranks) else formula
    cuts = np.flatnonzero(model.starts[first + 1 : first + layout.n_bins])
    knots = column.knot_number(np.asarray(layout.grid.edges)[cuts, slot])
    points = of_cells(np.append(0, cuts + 1))
    if not points.any():
        return None
    if len(ranks):
        return ByLevels(column, column.levels, points[column.knots[knots].searchsorted(ranks)])
    return ByIntervals(column, knots.tolist(), points)


def _formula(
    column: NumericColumn, model: Model, slot: int, inclusion: float, exponent: float
) -> ByFormula:
    """The logarithm of a class's normal curve over that of all rows, which is the last."""
    mean = np.asarray(model.mean, float)[:, slot] * column.scale
    variance = np.asarray(model.variance, float)[:, slot] * column.scale**2
    shift = mean[:-1] - mean[-1]
    own = variance[:-1]
    constant = -(shift**2 / own + np.log(own / variance[-1])) / 2
    points = np.stack([constant, shift / own, (1 / variance[-1] - 1 / own) / 2])
    centre = float(column.origin + mean[-1])
    reach = FURTHEST * float(np.sqrt(own.max()))
    if model.averaged and inclusion < 1:
        return ByFormula(column, centre, points, inclusion, exponent, reach)
    return ByFormula(column, centre, exponent * inclusion * points, reach=reach)


def _mixed(logs: Float64[np.ndarray, "*shape"], share: float) -> Float64[np.ndarray, "*shape"]:
    if share >= 1:
        return logs
    return np.where(logs == 0, 0, np.logaddexp(np.log(share) + logs, np.log1p(-share)))


def _finite(logs: Float64[np.ndarray, "*shape"]) -> Float64[np.ndarray, "*shape"]:
    return np.maximum(logs, IMPOSSIBLE)


def card_rows(card: Scorecard) -> Iterator[list[Any]]:
    """A heading; and then each row's column, value, and points for each class."""
    heading = ["column", "value"]
    for label in map(str, card.labels):
        heading.append(f"{label} (class)" if label in heading else label)
    yield heading
    yield ["(base)", "", *card.base.tolist()]
    for term in card.terms:
        points = term.points.tolist()
        if isinstance(term, ByLevels):
            values = list(map(str, term.levels))
        elif isinstance(term, ByIntervals):
            cuts = [exact_threshold_text(term.column, knot) for knot in term.knots]
            values = list(interval_states(cuts))
        else:
            z = f"(value − {term.centre!r})" if term.centre else "value"
            values = ["(any value)", f"× {z}", f"× {z}²", "(inclusion)", "(exponent)"]
            if term.inclusion < 1:
                points += [[one] * len(card.base) for one in (term.inclusion, term.exponent)]
        for value, own in zip(values, points, strict=False):
            if any(own) or not isinstance(term, ByFormula):
                yield [term.column.name, value, *own]


def to_text(card: Scorecard) -> str:
    heading, *rows = card_rows(card)
    texts = [[*map(printable, row[:2]), *(f"{points:.4g}" for points in row[2:])] for row in rows]
    return aligned([list(map(printable, heading)), *texts], right=range(2, len(heading)))


def to_dict(card: Scorecard) -> dict[str, Any]:
    """docs/naive-bayes.md describes these JSON values."""
    return {
        "classes": list(map(plain, card.labels)),
        "base": card.base.tolist(),
        "columns": [
            {"column": term.column.name, **_own_fields(term), "points": term.points.tolist()}
            for term in card.terms
        ],
    }


def _own_fields(term: Term) -> dict[str, Any]:
    if isinstance(term, ByLevels):
        return {"kind": "levels", "levels": list(term.levels)}
    if isinstance(term, ByIntervals):
        cuts = [plain(exact_threshold(term.column, knot)) for knot in term.knots]
        return {"kind": "intervals", "cuts": cuts}
    fields = {"centre": term.centre, "inclusion": term.inclusion, "exponent": term.exponent}
    optional = {"reach": term.reach, "unit": term.column.unit}
    return {"kind": "formula", **fields} | {name: one for name, one in optional.items() if one}
