"""A Bayesian network's variables and states by name: what the Schema is to a classifier."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, cast

import numpy as np
from jax import Array
from jaxtyping import Float, Float64, Int32

from jaxnb.bayesnet.graph import Graph, ancestral_order
from jaxnb.bayesnet.network import Network
from jaxnb.core.options.checks import listed, suggestion
from jaxnb.table.cells import Cells, Table
from jaxnb.table.inputs import as_cells
from jaxnb.table.intervals import ANY_VALUE, cuts_for, interval_states, intervals_in
from jaxnb.table.nominal import Level, NominalColumn, as_levels
from jaxnb.table.targets import checked_weights

MOST_STATES = 1000
_OR = " | "


@dataclass(frozen=True, eq=False)
class NamedNetwork:
    """A graph, and once they are known its variables' states and tables.

    Attributes:
        states: Empty for a variable whose states are not known yet.
        tables: As in `Network`.
        learnt_with: The options that shaped the edges, if those were learnt.
    """

    names: tuple[str, ...]
    states: tuple[tuple[Level, ...], ...]
    parents: tuple[tuple[int, ...], ...]
    tables: tuple[Float[np.ndarray, "*parent_states states"], ...] | None = None
    learnt_with: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        ancestral_order(self.parents, self.names)

    @cached_property
    def graph(self) -> Graph:
        return Graph(tuple(max(1, len(states)) for states in self.states), self.parents)

    @cached_property
    def network(self) -> Network:
        if self.tables is None:
            raise ValueError("the network has no tables yet; call fit(table) to learn them")
        tables = tuple(cast(Array, np.asarray(table)) for table in self.tables)
        return Network(tables, self.graph)

    def check(self) -> None:
        """Raise ValueError if the parts do not fit together, as a damaged file's may not."""
        # Making the Graph and the Network runs their own checks.
        fits = len(self.names) == len(self.graph.parents)
        if not fits or (self.tables is not None and not self.network.tables):
            raise ValueError("its variables do not fit its graph")

    def number(self, name: object) -> int:
        if str(name) not in self._numbers:
            hint = suggestion(name, self.names)
            raise ValueError(f"the network has no variable {name!r}; {hint}")
        return self._numbers[str(name)]

    def numbers(self, names: str | Iterable[object]) -> list[int]:
        if isinstance(names, str):
            names = [names]
        return [self.number(name) for name in names]

    def encode_evidence(
        self, evidence: Mapping[str, Any] | None
    ) -> Int32[np.ndarray, " variables"]:
        """Each variable's state number, or −1 if it is unobserved."""
        if not isinstance(evidence, Mapping | None):
            raise TypeError(
                f"evidence must be a dict from variable to state, not a {type(evidence).__name__}"
            )
        row = np.full(len(self.names), -1, np.int32)
        for name, state in (evidence or {}).items():
            variable = self.number(name)
            if np.ndim(state) or isinstance(state, Mapping):
                raise ValueError(f"{name} takes one state; give soft evidence as likelihoods=")
            cells = as_cells(str(name), [state])
            row[variable] = self._codes(variable, cells, by_row=False)[0]
        return row

    def encode_likelihoods(
        self, likelihoods: Mapping[str, Any] | None, n_rows: int
    ) -> dict[int, Float64[np.ndarray, "rows states"]]:
        """By variable number. A row of missing values is no evidence."""
        if not isinstance(likelihoods, Mapping | None):
            kind = type(likelihoods).__name__
            raise TypeError(f"likelihoods must be a dict with variables for keys, not a {kind}")
        numbered = {self.number(name): given for name, given in (likelihoods or {}).items()}
        return {one: self._likelihoods(one, given, n_rows) for one, given in numbered.items()}

    def _likelihoods(
        self, variable: int, given: Any, n_rows: int
    ) -> Float64[np.ndarray, "rows states"]:
        name = self.names[variable]
        states = self.states[variable]
        given = labelled(given)
        by_state = isinstance(given, Mapping)
        if by_state:
            codes = self._codes(variable, as_cells(name, list(given)), by_row=False).tolist()
            if sorted(codes) != list(range(len(states))):
                raise ValueError(
                    f"the likelihoods of {name} must name each of {listed(states)} once"
                )
            given = [value for _, value in sorted(zip(codes, given.values(), strict=True))]
        try:
            if by_state:
                given = np.stack(np.broadcast_arrays(*map(np.asarray, given)), axis=-1)
            values = np.array(given, float)
        except (TypeError, ValueError):
            raise ValueError(f"the likelihoods of {name} must be numbers, in even rows") from None
        if values.shape not in ((len(states),), (n_rows, len(states))):
            raise ValueError(
                f"{name} has {len(states)} states, so for {n_rows} rows of evidence its "
                f"likelihoods cannot have the shape {values.shape}"
            )
        values[np.isnan(values).all(-1)] = 1
        if n_rows == 1 and not values.any():
            raise ValueError(f"the likelihoods of {name} are all 0, which is impossible")
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError(f"the likelihoods of {name} must be finite numbers of at least 0")
        return np.broadcast_to(values, (n_rows, len(states)))

    def encode(
        self, table: Table, others_allowed: bool = False
    ) -> Int32[np.ndarray, "rows variables"]:
        """Each row's state numbers. A variable that the table lacks is unobserved.

        A column that is named nearly like such a variable is an error, even if `others_allowed`.
        """
        if not table.named and not set(table.names) <= set(self.names):
            raise ValueError(
                "the table needs column names, to match its columns with the network's variables"
            )
        absent = [name.lower() for name in set(self.names) - set(table.names)]
        x = np.full((len(self.names), table.n_rows), -1, np.int32)
        for column, name in enumerate(table.names):
            is_other = others_allowed and name not in self._numbers
            if is_other and not get_close_matches(name.lower(), absent, cutoff=0.85):
                continue
            variable = self.number(name)
            x[variable] = self._codes(variable, table.column(column), by_row=True)
        return x.T

    def _codes(self, variable: int, cells: Cells, by_row: bool) -> Int32[np.ndarray, " rows"]:
        name = self.names[variable]
        states = self.states[variable]
        if states == (ANY_VALUE,):
            return np.where(cells.missing, -1, 0).astype(np.int32)
        levels = _as_booleans(states) if cells.values.dtype == bool else states
        codes = NominalColumn(name, levels).encode(cells)
        members = {one: code for code, state in enumerate(states) for one in str(state).split(_OR)}
        if len(members) > len(states):
            of_members = NominalColumn(name, tuple(members)).encode(cells)
            merged = np.array([*members.values(), np.nan])[
                np.nan_to_num(of_members, nan=-1).astype(int)
            ]
            codes = np.where(np.isnan(codes), merged, codes)
        if (intervals := intervals_in(states, cells)) is not None:
            codes = np.where(np.isnan(intervals), codes, intervals)
        is_unknown = np.isnan(codes) & ~cells.missing
        if is_unknown.any():
            row = int(is_unknown.argmax())
            value = cells.value_at(row)
            where = f", as in row {row}" if by_row else ""
            raise ValueError(f"{name} has no state {value!r}{where}; {suggestion(value, states)}")
        return np.where(cells.missing, -1, codes).astype(np.int32)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}


def states_in(table: Table, name: str, sample_weight: Any = None) -> tuple[Level, ...]:
    """A column's values, and any others that it declares; or intervals of its many numbers."""
    if name not in table.names:
        raise ValueError(
            f"the table has no column {name!r}, only {listed(table.names)}; "
            "if it is hidden, give its states to from_edges"
        )
    cells = table.column(table.names.index(name))
    if cuts := cuts_for(cells, checked_weights(sample_weight, table.n_rows)):
        return interval_states(cuts)
    if cells.categories is None:
        states = NominalColumn.learn(cells)[0].levels
    else:
        declared = as_levels(cells.categories)
        states = tuple(declared if cells.is_ordered else sorted(set(declared)))
    if not states:
        raise ValueError(f"column {name!r} has no values, so its states are not known")
    if len(states) > MOST_STATES:
        raise ValueError(
            f"column {name!r} has {len(states):,} different values, and a variable takes from 1 to "
            f"{MOST_STATES:,} states; merge some, or leave it out"
        )
    return states


def labelled(likelihoods: Any) -> Any:
    """A dataframe, or a pandas series with an index of its own, as a dict by state."""
    if hasattr(likelihoods, "columns"):
        return {state: likelihoods[state].to_numpy() for state in likelihoods.columns}
    is_a_series = hasattr(likelihoods, "iloc")
    has_labels = is_a_series and type(likelihoods.index).__name__ != "RangeIndex"
    return likelihoods.to_dict() if has_labels else likelihoods


def merged_state(levels: Sequence[Level]) -> str:
    """The state that stands for neighbouring levels of an ordered category."""
    return _OR.join(map(str, levels))


def _as_booleans(states: tuple[Level, ...]) -> tuple[Level, ...]:
    """TRUE and FALSE as Python spells them, since dataframes turn those words into booleans."""
    capitalised = tuple(str(state).capitalize() for state in states)
    return capitalised if set(capitalised) <= {"True", "False"} else states
