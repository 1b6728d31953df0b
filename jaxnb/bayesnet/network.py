"""A network, its joint probability, and samples from it.

Rows hold state numbers, with −1 for a missing value.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from jaxnb.bayesnet.graph import Graph, ancestral_order, families_of
from jaxnb.core.arithmetic import as_floats
from jaxnb.core.conventions import formula, kernel
from jaxnb.core.dataset import level_codes
from jaxnb.core.pytree import pytree, static
from jaxnb.kernels.gathers import take
from jaxnb.kernels.scans import total

MOST_CELLS = 2**27

Tables = tuple[Float[Array, "*parent_states states"], ...]


@pytree
class Network:
    """A Bayesian network: P(X_1, ..., X_N) = Π P(X_n | parents(X_n)).

    It is a pytree whose leaves are the tables.

    Attributes:
        tables: For each variable, P(its state | its parents' states); its own state is the last
            axis. Nested lists become arrays.
        graph: The variables and edges. It is static.

    Example:
        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> network.tables[1][0].tolist()
        [0.75, 0.25]
    """

    tables: Tables
    graph: Graph = static()

    def __post_init__(self) -> None:
        tables = tuple(
            table
            if hasattr(table, "shape")
            else np.asarray(table, jax.dtypes.canonicalize_dtype(float))
            for table in self.tables
        )
        object.__setattr__(self, "tables", tables)
        _check_shapes(self.tables, self.graph)

    @staticmethod
    @formula
    def from_logits(logits: Sequence[Real[ArrayLike, "..."]], graph: Graph) -> "Network":
        """A network whose tables are the softmax of these logits, along their last axes.

        It keeps them in logs, so that no probability underflows, however far apart the logits are.

        Args:
            logits: An array for each variable, in the shape of its table.
            graph: The variables and edges.

        Returns:
            A Network whose leaves are its `log_tables`.

        Example:
            >>> network = bayesnet.Network.from_logits([[0.0, -200.0]], bayesnet.Graph((2,), ((),)))
            >>> float(bayesnet.log_evidence(network, np.array([1])))
            -200.0
        """
        logs = tuple(jax.nn.log_softmax(as_floats(one)) for one in logits)
        return LogNetwork(graph=graph, log_tables=logs)  # type: ignore[call-arg]


@pytree
class LogNetwork(Network):
    """A Network that keeps the logarithms of its tables."""

    log_tables: Tables
    tables: ClassVar = property(lambda self: tuple(map(jnp.exp, self.log_tables)))  # type: ignore

    def __post_init__(self) -> None:
        _check_shapes(self.log_tables, self.graph)


def _check_shapes(tables: Tables, graph: Graph) -> None:
    shapes = [table.shape for table in tables]
    if shapes != graph.shapes:
        raise ValueError(f"the graph needs tables of shapes {graph.shapes}, not {shapes}")


class Families(NamedTuple):
    """Where a row's states lead, in all the tables laid end to end. Padding is zeros.

    Attributes:
        members: The variables along the axes of each variable's table.
        strides: How many cells apart each member's states lie.
        starts: The first cell of each table.
        n_states: Of each variable.
    """

    members: Int[Array, "variables largest_family"]
    strides: Int[Array, "variables largest_family"]
    starts: Int[Array, " variables"]
    n_states: Int[Array, " variables"]

    @classmethod
    def of(cls, graph: Graph) -> "Families":
        """In NumPy arrays."""
        strides = [
            dict(zip(family, strides_of(shape), strict=True))
            for family, shape in zip(families_of(graph), graph.shapes, strict=True)
        ]
        return cls.laid_out(strides, table_starts(graph)[:-1], graph.n_states)

    @classmethod
    def laid_out(
        cls, strides: Sequence[dict[int, int]], starts: Sequence[int], n_states: Sequence[int]
    ) -> "Families":
        """For tables that lie anywhere, given the stride of each member of each."""
        members = np.zeros((len(strides), max(map(len, strides))), np.int32)
        steps = np.zeros_like(members)
        for variable, of_table in enumerate(strides):
            members[variable, : len(of_table)] = list(of_table)
            steps[variable, : len(of_table)] = list(of_table.values())
        arrays: list[Any] = [members, steps, *np.array([starts, n_states], np.int32)]
        return cls(*arrays)

    def cells(self, x: Int[Array, "*rows variables"]) -> Int[Array, "*rows variables"]:
        """Each variable's cell; beyond all cells for padding, or where a member is missing."""
        states = x[..., self.members]
        cell = self.starts + (states * self.strides).sum(-1, dtype=jnp.int32)
        is_complete = ((states >= 0) | (self.strides == 0)).all(-1)
        return jnp.where(is_complete & (self.n_states > 0), cell, MOST_CELLS)


@pytree
class Walk:
    """An order in which to give the variables states, each from a table of those before it.

    Attributes:
        n_variables: How many of `order` are not padding.
        most_states: No variable has more.
    """

    families: Families
    order: Int[Array, " variables"]
    n_variables: Int[ArrayLike, ""]
    most_states: int = static()

    @classmethod
    def along(cls, families: Families, order: Sequence[int]) -> "Walk":
        numbers: Any = np.array(order, np.int32)
        return cls(families, numbers, len(order), int(families.n_states.max()))

    @classmethod
    def ancestral(cls, graph: Graph) -> "Walk":
        """Through the network's own tables, parents before children."""
        return cls.along(Families.of(graph), ancestral_order(graph.parents, graph.parents))

    def cells_for(
        self, variable: Int[Array, ""], table: Int[Array, ""], x: Int[Array, "variables rows"]
    ) -> Int[Array, "states rows"]:
        """In a table, for each state of a variable that is still 0 in `x`. Its last repeats."""
        members, strides, start, _ = (take(field, table) for field in self.families)
        first = start + total(take(x, members) * strides[:, None])
        state = jnp.minimum(
            jnp.arange(self.most_states), take(self.families.n_states, variable) - 1
        )
        return first + jnp.where(members == variable, strides, 0).sum() * state[:, None]


def walked(
    walk: Walk,
    look_up: Callable[[Int[Array, "states rows"]], Float[Array, "states rows"]],
    choose: Callable[[Int[Array, ""], Float[Array, "states rows"]], Int[Array, " rows"]],
    n_rows: int,
    beyond: float,
) -> Int[Array, "variables rows"]:
    """Each variable gets the state `choose(variable, look_up(the cells of its states))`.

    `beyond` stands for the value of a state that it does not have.
    """
    state = jnp.arange(walk.most_states)[:, None]

    def step(turn: Int[Array, ""], x: Int[Array, "variables rows"]) -> Int[Array, "variables rows"]:
        variable = take(walk.order, turn)
        values = look_up(walk.cells_for(variable, variable, x))
        n_states = take(walk.families.n_states, variable)
        chosen = choose(variable, jnp.where(state < n_states, values, beyond))
        return lax.dynamic_update_index_in_dim(x, chosen, variable, 0)

    return lax.fori_loop(0, walk.n_variables, step, jnp.zeros((len(walk.order), n_rows), jnp.int32))


def strides_of(shape: Sequence[int]) -> list[int]:
    """How many cells apart the neighbours along each axis lie."""
    from_the_last = list(accumulate(reversed(shape), operator.mul, initial=1))
    return from_the_last[-2::-1]


def table_starts(graph: Graph) -> list[int]:
    """The first cell of each table, and last the number of cells."""
    starts = [0, *accumulate(map(math.prod, graph.shapes))]
    if starts[-1] > MOST_CELLS:
        raise ValueError(
            f"the tables would hold {starts[-1]:,} numbers, and the limit is {MOST_CELLS:,}"
        )
    return starts


def end_to_end(tables: Tables) -> Float[Array, " cells"]:
    """Neighbours of one shape are joined first, so that a long chain traces few operations."""
    runs = [list(map(as_floats, run)) for _, run in groupby(tables, np.shape)]
    return jnp.concatenate([jnp.concatenate(run).ravel() for run in runs])


def flat_logs(network: Network) -> Float[Array, " cells"]:
    """The logarithms of all the tables, end to end."""
    if isinstance(network, LogNetwork):
        return end_to_end(network.log_tables)
    return log_of(end_to_end(network.tables))


def log_of(p: Any) -> Float[Array, "..."]:
    """ln p, with a gradient of 0 at 0. What is no probability gives NaN, and so is not hidden."""
    return jnp.where(p == 0, -jnp.inf, jnp.log(jnp.where(p == 0, 1, p)))


def split_tables(flat: Float[Array, " cells"], graph: Graph) -> Tables:
    """The reverse of `end_to_end`, for a JAX or a NumPy array, which may be padded."""
    bounds = zip(pairwise(table_starts(graph)), graph.shapes, strict=True)
    return tuple(flat[start:end].reshape(shape) for (start, end), shape in bounds)


def as_states(x: Real[ArrayLike, "*rows variables"], graph: Graph) -> Int[Array, "*rows variables"]:
    """NaN, and any number that is no state's, becomes −1."""
    x = jnp.asarray(x)
    n_variables = len(graph.n_states)
    if x.shape[-1:] != (n_variables,):
        raise ValueError(
            f"the network has {n_variables} variables, so it cannot take shape {x.shape}"
        )
    return level_codes(x, np.array(graph.n_states), missing=-1)


@jax.jit
@kernel
def log_joint(network: Network, x: Real[ArrayLike, "*rows variables"]) -> Float[Array, "*rows"]:
    """ln P(x) = Σ ln P(x_n | parents), of complete rows.

    Args:
        network: The graph and its tables.
        x: A state number for each variable; one row, or several.

    Returns:
        ln P of each row. NaN for a row with a missing value, which `log_evidence` would sum out.

    Example:
        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> print(f"{np.exp(bayesnet.log_joint(network, np.array([0, 0]))):.3f}")
        0.600
    """
    graph = network.graph
    return flat_log_joint(Families.of(graph), flat_logs(network), as_states(x, graph))


def flat_log_joint(
    families: Families, logs: Float[Array, " cells"], x: Int[Array, "*rows variables"]
) -> Float[Array, "*rows"]:
    """`log_joint`, with the logs of the tables end to end."""
    of_variables = jnp.asarray(logs).at[families.cells(x)].get(mode="fill", fill_value=np.nan)
    return jnp.where(families.n_states > 0, of_variables, 0).sum(-1)


def flat_sample(
    walk: Walk, tables: Float[Array, " cells"], key: Array, n_rows: int
) -> Int[Array, "variables rows"]:
    """Ancestral sampling, with the tables end to end: each variable is drawn given its parents."""
    return walked(walk, partial(take, tables), partial(drawn, key), n_rows, beyond=0)


def drawn(
    key: Array, variable: Int[Array, ""], shares: Float[Array, "states rows"]
) -> Int[Array, " rows"]:
    """A state for each row, in proportion to its shares; state 0 if they are all 0."""
    cumulative = shares.cumsum(0)
    uniform = jax.random.uniform(jax.random.fold_in(key, variable), shares.shape[1:], shares.dtype)
    return (cumulative < (1 - uniform) * cumulative[-1]).sum(0, dtype=jnp.int32)
