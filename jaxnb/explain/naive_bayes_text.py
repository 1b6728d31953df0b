"""The columns of a naive Bayes model, ranked."""

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxnb.explain.columns import aligned
from jaxnb.explain.printable import printable
from jaxnb.explain.wording import counted, threshold_text, weight_text
from jaxnb.naive_bayes import Model
from jaxnb.naive_bayes.multinomial import Multinomial
from jaxnb.table.nominal import NominalColumn
from jaxnb.table.schema import Schema

_MOST_CUTS_SHOWN = 4
_MOST_WORDS_SHOWN = 30


def effects_of(model: Model) -> Float[np.ndarray, " columns"]:
    """With weights: the nats that each column adds to a training row's own class, on average."""
    return np.asarray(model.inclusion * model.gain / model.statistics.classes.sum(), float)


def ranked_columns(model: Model) -> Int[np.ndarray, " columns"]:
    """By merit or effect, so that the kept columns come first, and then by gain."""
    merit = effects_of(model) if model.weighted else model.merit
    return np.lexsort((-np.asarray(model.gain), -np.asarray(merit)))


def column_rows(schema: Schema, model: Model) -> list[list[str]]:
    """A heading, and a row for each column."""
    model = jax.device_get(model)
    inclusion = "Inclusion" if model.averaged else "Weight" if model.weighted else "Kept"
    rows = [["Column", "Information, nats", "Gain, nats", inclusion, "Read as"]]
    first_cells = model.layout.first_cell
    for number in ranked_columns(model):
        name = printable(schema.columns[number].name)
        information = f"{model.mutual_information[number]:.4f}"
        gain = weight_text(round(float(model.gain[number]), 1))
        reading = _reading(schema, model, number, first_cells[number])
        rows.append([name, information, gain, _inclusion(model, number), reading])
    if model.weighted:
        effects = [f"{effect:.4f}" for effect in effects_of(model)[ranked_columns(model)]]
        for row, effect in zip(rows, ["Effect, nats", *effects], strict=True):
            row.insert(-1, effect)
    return rows


def to_text(schema: Schema, model: Model) -> str:
    return aligned(column_rows(schema, model), right=(1, 2))


def words_text(schema: Schema, model: Multinomial) -> str:
    """The columns of counts that gain most, each with the class that it speaks for."""
    gain = np.asarray(model.gain)
    rows = [["Column", "Gain, nats", "Kept", "Speaks for"]]
    for number in np.argsort(-gain, kind="stable")[:_MOST_WORDS_SHOWN].tolist():
        name = printable(schema.columns[number].name)
        is_kept = "yes" if model.inclusion[number] else "no"
        label = printable(schema.classes[model.log_ratio[number].argmax()]) if gain[number] else ""
        rows.append([name, weight_text(round(float(gain[number]), 1)), is_kept, label])
    kept = f"{np.count_nonzero(model.inclusion):,} of {counted(len(gain), 'column')} kept"
    if len(gain) > _MOST_WORDS_SHOWN:
        kept += f"; these {_MOST_WORDS_SHOWN} gain most"
    return f"{aligned(rows, right=(1,))}\n\n{kept}."


def _inclusion(model: Model, number: int) -> str:
    if model.weighted:
        return f"{model.inclusion[number]:.3f}"
    if model.averaged:
        return f"{model.inclusion[number]:.1%}"
    return "yes" if model.inclusion[number] else "no"


def _reading(schema: Schema, model: Model, number: int, first_cell: int) -> str:
    column = schema.columns[number]
    layout = model.layout
    if isinstance(column, NominalColumn):
        if column.ignored:
            return "left out, as its gain misleads"
        return counted(len(column.levels), "level")
    if layout.grid is None:
        return "Gaussian"
    is_cut = model.starts[first_cell + 1 : first_cell + layout.n_bins]
    among_numeric = schema.n_levels[:number].count(0)
    knots = column.knot_number(np.asarray(layout.grid.edges[is_cut, among_numeric]))
    if not 0 < len(knots) <= _MOST_CUTS_SHOWN:
        return counted(len(knots) + 1, "interval")
    return "cut at " + ", ".join(threshold_text(column, knot) for knot in knots)
