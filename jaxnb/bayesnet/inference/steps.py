"""A circuit as a table of steps, which is data, so that one small program serves any graph.

All factors lie end to end in one array of cells. A step gathers four operands for each of `width`
neighbouring cells. Small operations that are independent share a step. A large one takes many,
which share their offsets and differ in their bases, so the table stays far smaller than the cells.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int

from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.inference.circuit import N_OPERANDS, Circuit, Factor, Kind, Operation
from jaxnb.bayesnet.inference.plan import check_size
from jaxnb.bayesnet.network import Families, Walk, strides_of
from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.platform import at_once, in_form, on_accelerator

_CELLS_AT_ONCE = 2**24
MOST_ROWS_AT_ONCE = 2**9
_NUMBERS_IN_A_STEP = 2**14  # enough to be worth the threads that XLA gives it
_LEAST_SHARED = 2**9  # offsets, for the steps of a large operation
_MOST_UNSHARED = 2**11
_MOST_CELLS = 2**30  # with the partial sums; it keeps an index within int32


@pytree
class Steps:
    """What `elimination` runs. Each array may be padded.

    Attributes:
        table: Each step's kind, its first offset, its first cell, and the base of each operand.
        offsets: An operand lies in the cell base + offset.
        results: The cells that are read at the end. The first holds ln P(e).
        variable: Of each entry in the evidence vectors, which lie end to end.
        state: Of each such entry; −1 for padding.
        first_indicator: The cell at which they start.
        n_steps: How many are not padding. Reverse differentiation needs a plain number here.
        n_results: How many of `results` are not padding.
        n_cells: For one row of evidence.
        width: How many cells a step writes.
        n_rows: How many rows of evidence it works on together.
    """

    table: Int[Array, "steps 7"]
    offsets: Int[Array, "4 offsets"]
    results: Int[Array, " results"]
    variable: Int[Array, " all_states"]
    state: Int[Array, " all_states"]
    first_indicator: Int[ArrayLike, ""]
    n_steps: Int[ArrayLike, ""]
    n_results: Int[ArrayLike, ""]
    n_cells: int = static()
    width: int = static()
    n_rows: int = static()


class _Run(NamedTuple):
    """Cells of one kind that lie side by side: `length` of them for each row of `bases`."""

    kind: Kind
    first_offset: int
    first_cell: int
    length: int
    bases: Int[np.ndarray, "repeats 4"]


class CircuitLayout:
    """A place for each cell of a circuit, in the order in which they are computed.

    Attributes:
        n_cells: For one row of evidence.
        n_offsets: For each operand.
        results: The cells of ln P(e), and then of the posterior of each of `scopes`.
    """

    def __init__(self, circuit: Circuit, scopes: Sequence[Sequence[int]] = ()) -> None:
        self.circuit = circuit
        posteriors = circuit.posteriors(scopes) if scopes else []
        self.n_cells = circuit.n_inputs
        self.n_offsets = 0
        self._starts = {-1: 0}
        self._runs: list[_Run] = []
        self._offsets = [np.zeros((N_OPERANDS, 0), np.int32)]
        self._shared: dict[object, int] = {}
        self._lay_out(circuit.operations)

        results = [self._cells(circuit.log_evidence, ())]
        results += map(self._cells, posteriors, scopes)
        self.results: Any = np.concatenate(results)

    def first_cell(self, factor: Factor) -> int:
        return self._starts[factor.source] + factor.first

    @property
    def n_runs(self) -> int:
        """How many stretches of cells there are, each of which takes at least a step."""
        return sum(len(run.bases) for run in self._runs)

    def steps(self, width: int, n_rows: int) -> Steps:
        """In NumPy arrays. A run's last step writes past its end, and the next writes over that."""
        table: Any = np.concatenate([_steps_of(run, width) for run in self._runs])
        beyond = np.zeros((N_OPERANDS, width), np.int32)
        offsets: Any = np.concatenate([*self._offsets, beyond], 1)
        n_states = self.circuit.graph.n_states
        variable: Any = np.repeat(np.arange(len(n_states), dtype=np.int32), n_states)
        state = np.arange(len(variable)) - variable.searchsorted(variable)
        return Steps(
            table=table,
            offsets=offsets,
            results=self.results,
            variable=variable,
            state=state.astype(np.int32),
            first_indicator=self.circuit.first_indicator,
            n_steps=len(table),
            n_results=len(self.results),
            n_cells=self.n_cells + width,
            width=width,
            n_rows=n_rows,
        )

    def steps_for(self, n_rows: int) -> Steps:
        """In the shape that suits this circuit, and so many rows of evidence."""
        n_that_fit = max(at_once(_CELLS_AT_ONCE) // self.n_cells, 1)
        rounded_down = 2 ** (n_that_fit.bit_length() - 1)
        n_together = max(min(n_rows, rounded_down, at_once(MOST_ROWS_AT_ONCE)), 1)
        typical_run = (self.n_cells - self.circuit.n_inputs) // self.n_runs
        return self.steps(min(at_once(_NUMBERS_IN_A_STEP) // n_together, typical_run), n_together)

    def way_back(self) -> Walk:
        """The tables for walking back through the buckets, from the last variable summed out."""
        buckets = self.circuit.buckets
        products = [buckets[variable].product for variable in range(len(buckets))]
        strides = [product.strides for product in products]
        starts = list(map(self.first_cell, products))
        families = Families.laid_out(strides, starts, self.circuit.graph.n_states)
        return Walk.along(families, list(reversed(buckets)))

    def _lay_out(self, operations: list[Operation]) -> None:
        sizes = [math.prod(operation.shape) for operation in operations]
        check_size(self.n_cells + sum(sizes), _MOST_CELLS)
        most_unshared = at_once(_MOST_UNSHARED)

        def group_of(number: int) -> tuple[int, Kind, bool]:
            operation = operations[number]
            return operation.depth, operation.kind, sizes[number] > most_unshared

        in_order = sorted(range(len(operations)), key=group_of)
        for (_, kind, is_large), numbers in groupby(in_order, group_of):
            first_offset = self.n_offsets
            first_cell = self.n_cells
            for number in numbers:
                add = self._add_large if is_large else self._add_small
                add(operations[number])
                self._starts[number] = self.n_cells
                self.n_cells += sizes[number]
            if not is_large:
                no_bases = np.zeros((1, N_OPERANDS), np.int32)
                length = self.n_cells - first_cell
                self._runs.append(_Run(kind, first_offset, first_cell, length, no_bases))

    def _add_small(self, operation: Operation) -> None:
        firsts, strides = self._views(operation.operands, operation.scope)
        self._add_offsets(firsts + _offsets(strides, operation.shape))

    def _add_large(self, operation: Operation) -> None:
        """The last axes make the offsets, and the first ones the bases."""
        firsts, strides = self._views(operation.operands, operation.scope)
        n_outer = _n_outer_axes(operation.shape)
        inner_shape = operation.shape[n_outer:]
        inner_strides = strides[:, n_outer:]
        pattern = (inner_shape, inner_strides.tobytes())
        if pattern not in self._shared:
            self._shared[pattern] = self.n_offsets
            self._add_offsets(_offsets(inner_strides, inner_shape))
        bases = firsts + _offsets(strides[:, :n_outer], operation.shape[:n_outer])
        length = math.prod(inner_shape)
        self._runs.append(
            _Run(operation.kind, self._shared[pattern], self.n_cells, length, bases.T)
        )

    def _add_offsets(self, offsets: Int[np.ndarray, "4 cells"]) -> None:
        self._offsets.append(offsets)
        self.n_offsets += offsets.shape[1]

    def _views(
        self, factors: Sequence[Factor], scope: Sequence[int]
    ) -> tuple[Int[np.ndarray, "factors 1"], Int[np.ndarray, "factors axes"]]:
        """Each factor's first cell, and its stride along each axis; 0 where it is broadcast."""
        rows = [
            [self.first_cell(factor), *(factor.strides.get(variable, 0) for variable in scope)]
            for factor in factors
        ]
        views = np.array(rows, np.int32)
        return views[:, :1], views[:, 1:]

    def _cells(self, factor: Factor, scope: Sequence[int]) -> Int[np.ndarray, " cells"]:
        firsts, strides = self._views([factor], scope)
        shape = tuple(self.circuit.graph.n_states[variable] for variable in scope)
        return (firsts + _offsets(strides, shape))[0]


def layout_for(graph: Graph, scopes: tuple[tuple[int, ...], ...]) -> CircuitLayout:
    """For ln P(e), and the posterior of each scope."""
    return _layout_for(graph, scopes, on_accelerator())


@lru_cache(maxsize=16)
def _layout_for(
    graph: Graph, scopes: tuple[tuple[int, ...], ...], for_accelerator: bool
) -> CircuitLayout:
    with in_form(for_accelerator):
        return CircuitLayout(Circuit(graph), scopes)


def each_variable(graph: Graph) -> tuple[tuple[int, ...], ...]:
    """The scopes for every variable's own posterior."""
    return tuple((variable,) for variable in range(len(graph.n_states)))


def _n_outer_axes(shape: tuple[int, ...]) -> int:
    n_outer = len(shape)
    while n_outer:
        is_enough = math.prod(shape[n_outer:]) >= at_once(_LEAST_SHARED)
        if is_enough and math.prod(shape[n_outer - 1 :]) > at_once(_MOST_UNSHARED):
            break
        n_outer -= 1
    return n_outer


def _offsets(
    strides: Int[np.ndarray, "factors axes"], shape: tuple[int, ...]
) -> Int[np.ndarray, "factors cells"]:
    """Σ state · stride, for each combination of states."""
    if math.prod(shape) <= _MOST_UNSHARED:
        return strides @ _combinations(shape)
    rest = _offsets(strides[:, 1:], shape[1:])
    along_first = strides[:, :1] * np.arange(shape[0], dtype=np.int32)
    return (along_first[:, :, None] + rest[:, None]).reshape(len(strides), -1)


@lru_cache(maxsize=256)
def _combinations(shape: tuple[int, ...]) -> Int[np.ndarray, "axes cells"]:
    cell = np.arange(math.prod(shape), dtype=np.int32)
    strides, sizes = np.array([strides_of(shape), shape], np.int32)[..., None]
    return cell // strides % sizes


def _steps_of(run: _Run, width: int) -> Int[np.ndarray, "steps 7"]:
    within = np.arange(0, run.length, width)
    steps = np.empty((len(run.bases), len(within), 3 + N_OPERANDS), np.int32)
    steps[..., 0] = run.kind
    steps[..., 1] = run.first_offset + within
    steps[..., 2] = run.first_cell + run.length * np.arange(len(run.bases))[:, None] + within
    steps[..., 3:] = run.bases[:, None]
    return steps.reshape(-1, steps.shape[-1])
