"""Exact inference on a Graph, with derivatives that store no loop.

Let Φ = Σ weight · ln P(e), over the rows. Its gradient in the logs of the tables is the expected
counts, and in the logs of the likelihoods it is the posteriors. So their Jacobian is Φ's Hessian,
which is symmetric: reverse mode through them is one pass of forward mode.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Float, Int

from jaxnb.bayesnet.graph import Graph, families_of
from jaxnb.bayesnet.inference.elimination import (
    Point,
    expectations_of,
    log_evidence_of,
    posteriors_of,
)
from jaxnb.bayesnet.inference.evidence import Factors, Logs
from jaxnb.bayesnet.inference.steps import MOST_ROWS_AT_ONCE, Steps, each_variable, layout_for
from jaxnb.core.conventions import formula
from jaxnb.kernels.platform import by_platform, in_form, on_accelerator
from jaxnb.kernels.pullbacks import with_pullback

T = TypeVar("T")
_Rows = Int[Array, "rows variables"]


class Answer(NamedTuple):
    """Any probabilities that were asked for, and ln P(e)."""

    shares: Float[Array, "rows cells"] | None
    log_p: Float[Array, " rows"]


Question = Callable[[Graph, Logs, _Rows], Answer]


@formula
def expectations(graph: Graph, point: Point, rows: _Rows) -> Point:
    """The gradient of Φ: the expected counts, the weighted posteriors, and ln P(e)."""
    gradient = partial(_gradient, graph)
    return with_pullback(gradient, partial(_hessian_times, graph))(point, rows)


def _gradient(graph: Graph, point: Point, rows: _Rows) -> Point:
    scopes = families_of(graph) + (() if point.soft is None else each_variable(graph))
    return _with_steps(lambda steps: expectations_of(steps, point, rows), graph, scopes, len(rows))


def _hessian_times(graph: Graph, point: Point, rows: _Rows, direction: Point) -> Point:
    return jax.jvp(lambda point: _gradient(graph, point, rows), (point,), (direction,))[1]


@formula
def ask_log_evidence(graph: Graph, logs: Logs, rows: _Rows) -> Answer:
    def forward(logs: Logs, rows: _Rows) -> Float[Array, " rows"]:
        run = partial(log_evidence_of, logs=logs.tables, evidence=rows, soft=logs.soft)
        return _with_steps(run, graph, (), len(rows))

    def backward(logs: Logs, rows: _Rows, weight: Float[Array, " rows"]) -> Logs:
        counts, posteriors, _ = expectations(graph, Point(*logs, weight), rows)
        return Logs(counts, posteriors)

    return Answer(None, with_pullback(forward, backward)(logs, rows))


@formula
def ask_posteriors(graph: Graph, logs: Logs, rows: _Rows) -> Answer:
    """Every variable's posterior, end to end."""

    def forward(logs: Logs, rows: _Rows) -> Answer:
        run = partial(posteriors_of, logs=logs.tables, evidence=rows, soft=logs.soft)
        shares, log_p = _with_steps(run, graph, each_variable(graph), len(rows))
        return Answer(shares.T, log_p)

    def backward(logs: Logs, rows: _Rows, change: Any) -> Logs:
        soft = jnp.zeros_like(change.shares) if logs.soft is None else logs.soft
        point = Point(logs.tables, soft, jnp.ones_like(change.log_p))
        direction = Point(jnp.zeros_like(logs.tables), change.shares, change.log_p)
        of_tables, of_soft, _ = _hessian_times(graph, point, rows, direction)
        return Logs(of_tables, None if logs.soft is None else of_soft)

    return with_pullback(forward, backward)(logs, rows)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def answered(question: Question, graph: Graph, factors: Factors, rows: _Rows) -> Answer:
    """The answer, with the right derivative even in a probability of 0."""
    return question(graph, factors.in_logs(), rows)


@partial(answered.defjvp, symbolic_zeros=True)
@formula
def _answer_and_change(
    question: Question, graph: Graph, arguments: tuple[Factors, _Rows], changes: tuple[Any, Any]
) -> tuple[Answer, Answer]:
    """The logarithm has no derivative at 0. So the slope is taken a little above it."""
    factors, rows = arguments
    answer = answered(question, graph, factors, rows)
    pairs = zip(Factors._fields, changes[0], strict=True)
    varied = {name: one for name, one in pairs if not isinstance(one, SymbolicZero | None)}
    start = {name: getattr(factors, name) for name in varied}
    is_possible = answer.log_p != -jnp.inf

    def raised_by(step: Any) -> dict[str, Array]:
        return {
            name: one if name.startswith("log_") else one + jnp.where(one == 0, step, 0)
            for name, one in start.items()
        }

    if varied.keys() & {"tables", "likelihoods"}:
        # If even so small a step shows in P(e), that slope is huge, and would spoil the others.
        precision = np.finfo(answer.log_p.dtype)
        step = precision.tiny**0.4
        raised = lax.stop_gradient(factors._replace(**raised_by(step)))
        rise = ask_log_evidence(graph, raised.in_logs(), rows).log_p - answer.log_p
        shows = is_possible & (rise > 8 * precision.eps * (1 + jnp.abs(answer.log_p)))
        start = raised_by(jnp.where(shows.any(), 0, step))

    def answer_at(values: dict[str, Array]) -> Answer:
        return question(graph, factors._replace(**values).in_logs(), rows)

    shares, log_p = jax.jvp(answer_at, (start,), (varied,))[1]
    shares = None if shares is None else jnp.where(is_possible[:, None], shares, 0)
    return answer, Answer(shares, jnp.where(is_possible, log_p, 0))


def _with_steps(
    run: Callable[[Steps], T], graph: Graph, scopes: tuple[tuple[int, ...], ...], n_rows: int
) -> T:
    """`run` of the steps that give these posteriors. For many rows, they suit the platform."""

    def in_steps(for_accelerator: bool) -> T:
        with in_form(for_accelerator):
            return run(layout_for(graph, scopes).steps_for(n_rows))

    if n_rows <= MOST_ROWS_AT_ONCE:
        return in_steps(on_accelerator())
    return by_platform(cpu=partial(in_steps, False), accelerator=partial(in_steps, True))
