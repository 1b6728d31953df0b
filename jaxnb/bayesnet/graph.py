"""A directed acyclic graph over discrete variables, and the independences that it implies."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from jaxnb.core.options.checks import check_integer
from jaxnb.core.pytree import exportable


class _Visit(NamedTuple):
    """Where the Bayes ball has arrived, and from which side."""

    variable: int
    from_child: bool


@exportable
@dataclass(frozen=True)
class Graph:
    """The variables of a network, numbered from 0, and its edges.

    A Graph is plain Python. It is hashable, and shapes the programs compiled for its network.

    Attributes:
        n_states: How many states each variable has.
        parents: Each variable's parents, in the order of its table's axes.

    Example:
        >>> graph = bayesnet.Graph(n_states=(2, 3), parents=((), (0,)))
        >>> graph.edges, graph.shapes
        ([(0, 1)], [(2,), (2, 3)])
    """

    n_states: tuple[int, ...]
    parents: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        n_variables = len(self.parents)
        if len(self.n_states) != n_variables or not n_variables:
            raise ValueError(
                "a graph needs at least one variable, and for each its n_states and parents"
            )
        for variable, (count, parents) in enumerate(zip(self.n_states, self.parents, strict=True)):
            check_integer("each of n_states", count, 1)
            for parent in parents:
                check_integer(f"a parent of variable {variable}", parent, 0, n_variables - 1)
            if len(set(parents)) < len(parents):
                raise ValueError(f"variable {variable} has a parent twice")

        hashable_parents = tuple(tuple(map(int, parents)) for parents in self.parents)
        object.__setattr__(self, "n_states", tuple(map(int, self.n_states)))
        object.__setattr__(self, "parents", hashable_parents)
        ancestral_order(self.parents, range(n_variables))  # refuses a cycle

    @classmethod
    def from_edges(cls, n_states: Sequence[int], edges: Iterable[Sequence[int]]) -> "Graph":
        """The graph with these edges.

        Args:
            n_states: How many states each variable has.
            edges: Pairs (parent, child), which must form no cycle.

        Returns:
            A Graph in which each variable's parents are in the order of `edges`.

        Example:
            >>> bayesnet.Graph.from_edges((2, 2, 2), [(1, 2), (0, 2)]).parents
            ((), (), (1, 0))
        """
        return cls(tuple(n_states), parents_from(edges, len(n_states)))

    @property
    def edges(self) -> list[tuple[int, int]]:
        """The pairs (parent, child)."""
        return [(parent, child) for child, parents in enumerate(self.parents) for parent in parents]

    @cached_property
    def children(self) -> tuple[tuple[int, ...], ...]:
        """Each variable's children."""
        reversed_edges = [(child, parent) for parent, child in self.edges]
        return parents_from(reversed_edges, len(self.parents))

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each variable's table: its parents' states, then its own."""
        return [tuple(self.n_states[member] for member in family) for family in families_of(self)]

    def markov_blanket(self, variable: int) -> set[int]:
        """The variables given which this one is independent of all the rest.

        Args:
            variable: Its number.

        Returns:
            Its parents, its children and their other parents.

        Example:
            >>> graph = bayesnet.Graph.from_edges((2, 2, 2, 2), [(0, 2), (1, 2), (2, 3)])
            >>> sorted(graph.markov_blanket(0))
            [1, 2]
        """
        children = self.children[variable]
        co_parents = [parent for child in children for parent in self.parents[child]]
        return {*self.parents[variable], *children, *co_parents} - {variable}

    def ancestors(self, variables: Iterable[int]) -> list[int]:
        """All that a query about these variables depends on: every other table sums to 1.

        Args:
            variables: Their numbers.

        Returns:
            They themselves, their parents, and so on; in ascending order.

        Example:
            >>> bayesnet.Graph.from_edges((2, 2, 2, 2), [(0, 1), (1, 2), (1, 3)]).ancestors([3])
            [0, 1, 3]
        """
        found: set[int] = set()
        pending = list(map(int, variables))
        while pending:
            variable = pending.pop()
            if variable not in found:
                check_integer("a variable", variable, 0, len(self.parents) - 1)
                found.add(variable)
                pending += self.parents[variable]
        return sorted(found)

    def d_separated(
        self, first: Collection[int], second: Collection[int], given: Collection[int] = ()
    ) -> bool:
        """Whether the graph implies that two sets of variables are independent, given a third.

        This is the Bayes ball, which rolls from the first set. It passes through an unobserved
        variable, except from parent to parent. From an observed one, it bounces back to the
        parents.

        Args:
            first: Variable numbers.
            second: Other variable numbers.
            given: The observed variables.

        Returns:
            True if the ball cannot reach the second set.

        Example:
            Two causes are independent until their common effect is observed:

            >>> graph = bayesnet.Graph.from_edges((2, 2, 2), [(0, 2), (1, 2)])
            >>> graph.d_separated({0}, {1}), graph.d_separated({0}, {1}, given={2})
            (True, False)
        """
        visited = set()
        pending = [_Visit(variable, from_child=True) for variable in first]
        while pending:
            visit = pending.pop()
            if visit in visited:
                continue
            visited.add(visit)

            if visit.variable in given:
                goes_down = False
                goes_up = not visit.from_child
            elif visit.variable in second:
                return False
            else:
                goes_down = True
                goes_up = visit.from_child

            if goes_down:
                children = self.children[visit.variable]
                pending += [_Visit(child, from_child=False) for child in children]
            if goes_up:
                parents = self.parents[visit.variable]
                pending += [_Visit(parent, from_child=True) for parent in parents]
        return True


def families_of(graph: Graph) -> tuple[tuple[int, ...], ...]:
    """Each variable's parents, and then itself: the axes of its table."""
    return tuple((*parents, variable) for variable, parents in enumerate(graph.parents))


def parents_from(edges: Iterable[Sequence[int]], n_variables: int) -> tuple[tuple[int, ...], ...]:
    """Each variable's parents in the order of the pairs (parent, child), without repeats."""
    parents: list[list[int]] = [[] for _ in range(n_variables)]
    for parent, child in edges:
        check_integer("a variable in an edge", child, 0, n_variables - 1)
        parents[child].append(int(parent))
    return tuple(tuple(dict.fromkeys(listed)) for listed in parents)


def ancestral_order(parents: Sequence[Sequence[int]], names: Sequence[object]) -> list[int]:
    """Parents before children. A cycle is an error that names its variables."""
    try:
        return list(TopologicalSorter(dict(enumerate(parents))).static_order())
    except CycleError as error:
        _, cycle = error.args
        path = " → ".join(str(names[variable]) for variable in cycle)
        raise ValueError(f"the edges form a cycle: {path}") from None
