"""Making a model's float32 thresholds exact in each column's own type.

A column is *settled* once its knots are no longer its training values but a model's thresholds.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from jaxnb.core.binning.layout import Layout
from jaxnb.table.numeric import NumericColumn
from jaxnb.table.schema import Schema

Codes = Float[np.ndarray, " n"]


def numeric_columns(schema: Schema) -> Iterator[tuple[int, NumericColumn]]:
    """Each with its number among all the columns."""
    for number, column in enumerate(schema.columns):
        if isinstance(column, NumericColumn):
            yield number, column


def with_exact_edges(schema: Schema, layout: Layout) -> tuple[Schema, Layout]:
    """The Schema with the bins' edges as its knots, and the Layout with their codes.

    A column that is settled already stays as it is.
    """
    if layout.grid is None:
        return without_thresholds(schema), layout
    edges = np.array(layout.grid.edges)
    columns = list(schema.columns)
    for slot, (number, column) in enumerate(numeric_columns(schema)):
        if column.gaps is None:
            used, lower, upper = _edges_of(layout, slot)
            columns[number], edges[used, slot] = column.with_thresholds(lower, upper)
    grid = layout.grid._replace(edges=edges)  # type: ignore[arg-type]
    return replace(schema, columns=tuple(columns)), replace(layout, grid=grid)


def for_layout(schema: Schema, layout: Layout) -> Schema:
    """The Schema with each numeric column made ready, by `for_thresholds`, for these bins."""
    if layout.grid is None:
        return schema
    edges = np.asarray(layout.grid.edges)
    columns = list(schema.columns)
    for slot, (number, column) in enumerate(numeric_columns(schema)):
        used, lower, upper = _edges_of(layout, slot)
        columns[number] = for_thresholds(column, edges[used, slot], lower, upper)
    return replace(schema, columns=tuple(columns))


def for_thresholds(
    column: NumericColumn, thresholds: Codes, lower: Codes, upper: Codes
) -> NumericColumn:
    """The column, if its knots serve a model that the host did not fit; else without them.

    They do not if they are another model's thresholds, or the values of other rows. The exact
    values are then those that the codes stand for.
    """
    needed = np.append(lower, upper) if column.gaps is None else thresholds
    # JAX takes subnormal numbers for 0.
    following = np.where(needed == 0, np.finfo(np.float32).tiny, np.nextafter(needed, np.inf))
    are_knots = column.knot_number(needed) < column.knot_number(following)
    return column if are_knots.all() else _without_knots(column)


def without_thresholds(schema: Schema) -> Schema:
    """For a model that compares nothing with a threshold."""
    columns = list(schema.columns)
    for number, column in numeric_columns(schema):
        columns[number] = _without_knots(column)
    return replace(schema, columns=tuple(columns))


def _without_knots(column: NumericColumn) -> NumericColumn:
    return replace(column, knots=column.knots[:0].copy(), gaps=None)


def _edges_of(layout: Layout, slot: int) -> tuple[Int[np.ndarray, " n"], Codes, Codes]:
    """The numbers of a column's finite edges, and the training values below and above each."""
    assert layout.grid is not None
    edges, low, high = map(np.asarray, layout.grid)
    used = np.flatnonzero(np.isfinite(edges[:, slot]))
    return used, high[used, slot], low[used + 1, slot]
