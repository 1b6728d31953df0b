"""Inference as a list of operations on factors, worked out from the graph alone.

On the way up, bucket elimination sums out every variable, in logs, which leaves ln P(e). On the way
down, each bucket's factor becomes the posterior of its variables, in plain probabilities. No number
is computed here: `steps` lays the operations out as a table, and runs it.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

from jaxnb.bayesnet.graph import Graph, families_of
from jaxnb.bayesnet.inference.plan import plan_for
from jaxnb.bayesnet.network import strides_of, table_starts

N_OPERANDS = 4
NEVER = -1e30  # ln 0, but finite, so that no difference or gradient is NaN
CONSTANTS = (0.0, 1.0, NEVER)


class Kind(IntEnum):
    """What an operation makes of its operands a, b, c and d, cell by cell."""

    ADD = 0  # a + b + c + d: a product of logs, or a sum of probabilities
    SUM_OUT = 1  # ln(exp a + exp b + exp c + exp d)
    WEIGH = 2  # exp(a − b) · c


class Factor(NamedTuple):
    """A function of some variables, as a strided view of the inputs or of an operation's result.

    Attributes:
        source: The number of that operation. −1 stands for the inputs: the constants, then the
            logs of the tables, then those of the evidence vectors.
        first: Its first cell there.
        strides: For each of its variables, how many cells apart the states lie.
        depth: The length of the longest chain of operations that it waits for.
    """

    source: int
    first: int
    strides: dict[int, int]
    depth: int = 0

    def slices(self, variable: int, n_states: int) -> list["Factor"]:
        """A factor of the other variables for each state of this one."""
        others = dict(self.strides)
        stride = others.pop(variable)
        firsts = range(self.first, self.first + n_states * stride, stride)
        return [Factor(self.source, first, others, self.depth) for first in firsts]


_ZERO, _ONE, _NEVER = (Factor(-1, cell, {}) for cell in range(len(CONSTANTS)))


class Operation(NamedTuple):
    """Its result has an axis for each variable of `scope`. Those of one depth are independent."""

    depth: int
    kind: Kind
    scope: tuple[int, ...]
    shape: tuple[int, ...]
    operands: tuple[Factor, ...]


class Bucket(NamedTuple):
    """The summing out of one variable.

    Attributes:
        product: Of all the factors that were left with the variable.
        message: The product, with the variable summed out.
    """

    product: Factor
    message: Factor


class Circuit:
    """The operations that give ln P(e), to which `posteriors` adds.

    Attributes:
        first_indicator: The cell at which the evidence vectors start.
        n_inputs: How many cells the inputs take.
        buckets: By variable, in the order in which they are summed out.
        log_evidence: The factor of no variables that holds ln P(e).
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.operations: list[Operation] = []
        self.buckets: dict[int, Bucket] = {}
        self._turn = {variable: turn for turn, variable in enumerate(plan_for(graph).order)}
        self.first_indicator = len(CONSTANTS) + table_starts(graph)[-1]
        self.n_inputs = self.first_indicator + sum(graph.n_states)
        self.log_evidence = self._eliminate()

    def posteriors(self, scopes: Iterable[Sequence[int]]) -> list[Factor]:
        """P(scope | e) of each scope, which is a family or a part of one."""
        known: dict[int, list[Factor]] = {}
        for variable, (product, message) in reversed(self.buckets.items()):
            of_others = self._marginal(known, message.strides) if message.strides else _ONE
            known[variable] = [self._operation(Kind.WEIGH, [product, message, of_others])]
        return [self._marginal(known, scope) for scope in scopes]

    def _eliminate(self) -> Factor:
        """Sum out every variable. A factor goes in the bucket of the first of its variables."""
        waiting: dict[int, list[Factor]] = {variable: [] for variable in self._turn}
        for factor in self._inputs():
            waiting[self._first_of(factor.strides)].append(factor)

        of_components = []
        for variable, factors in waiting.items():
            product = self._reduced(Kind.ADD, sorted(factors, key=self._size))
            terms = product.slices(variable, self.graph.n_states[variable])
            message = self._reduced(Kind.SUM_OUT, terms)
            self.buckets[variable] = Bucket(product, message)
            if message.strides:
                waiting[self._first_of(message.strides)].append(message)
            else:
                of_components.append(message)
        return self._reduced(Kind.ADD, of_components)

    def _inputs(self) -> list[Factor]:
        graph = self.graph
        tables = [
            Factor(-1, len(CONSTANTS) + start, _strides(family, shape))
            for start, family, shape in zip(
                table_starts(graph), families_of(graph), graph.shapes, strict=False
            )
        ]
        starts = accumulate(graph.n_states[:-1], initial=self.first_indicator)
        indicators = [Factor(-1, start, {variable: 1}) for variable, start in enumerate(starts)]
        return tables + indicators

    def _marginal(self, known: dict[int, list[Factor]], scope: Collection[int]) -> Factor:
        """A scope's posterior, summed from the smallest known one that contains it."""
        in_bucket = known[self._first_of(scope)]
        kept = set(scope)
        factor = min((one for one in in_bucket if one.strides.keys() >= kept), key=self._size)
        unwanted = [variable for variable in factor.strides if variable not in kept]
        while unwanted:
            terms = [factor]
            while unwanted and self._may_split(terms, unwanted[-1]):
                variable = unwanted.pop()
                n_states = self.graph.n_states[variable]
                terms = [part for term in terms for part in term.slices(variable, n_states)]
            factor = self._reduced(Kind.ADD, terms)
            in_bucket.append(factor)
        return factor

    def _may_split(self, terms: list[Factor], variable: int) -> bool:
        """One operation can sum over two binary variables."""
        return len(terms) == 1 or len(terms) * self.graph.n_states[variable] <= N_OPERANDS

    def _reduced(self, kind: Kind, terms: list[Factor]) -> Factor:
        """Any number of terms, by a tree of operations, so rounding errors do not build up."""
        while len(terms) > 1:
            # A short first group lets all the others be full.
            n_first = (len(terms) - 2) % (N_OPERANDS - 1) + 2
            terms = [*terms[n_first:], self._operation(kind, terms[:n_first])]
        return terms[0]

    def _operation(self, kind: Kind, operands: list[Factor]) -> Factor:
        variables = {variable for operand in operands for variable in operand.strides}
        scope = tuple(sorted(variables, key=self._turn.__getitem__))
        shape = tuple(self.graph.n_states[variable] for variable in scope)
        depth = 1 + max(operand.depth for operand in operands)
        neutral = _NEVER if kind == Kind.SUM_OUT else _ZERO
        unused = [neutral] * (N_OPERANDS - len(operands))
        self.operations.append(Operation(depth, kind, scope, shape, (*operands, *unused)))
        return Factor(len(self.operations) - 1, 0, _strides(scope, shape), depth)

    def _first_of(self, variables: Iterable[int]) -> int:
        return min(variables, key=self._turn.__getitem__)

    def _size(self, factor: Factor) -> int:
        return math.prod(map(self.graph.n_states.__getitem__, factor.strides))


def _strides(scope: Sequence[int], shape: Sequence[int]) -> dict[int, int]:
    return dict(zip(scope, strides_of(shape), strict=True))
