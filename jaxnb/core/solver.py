"""An iterative fit is `init`, `step` and `finish`. This driver runs them under `lax`."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import jax
from jax import Array, lax
from jaxtyping import Bool

from jaxnb.kernels.batching import in_groups

T = TypeVar("T")

_COPIES_OF_A_PROBLEM = 4  # a guess at the memory that solving takes


class State(Protocol):
    @property
    def is_done(self) -> Bool[Array, ""]: ...


def bytes_of(arrays: object) -> int:
    """The size of a pytree of arrays."""
    return sum(getattr(array, "nbytes", 0) for array in jax.tree.leaves(arrays))


def _until_done(problem: object) -> None:
    return None


def _a_few_copies(problem: object) -> int:
    return _COPIES_OF_A_PROBLEM * bytes_of(problem)


class Solver(NamedTuple, Generic[T]):
    """An iterative algorithm. Its functions take the problem, a pytree, as their first argument.

    Attributes:
        init: `init(problem)` is the first State.
        step: `step(problem, state)` is the next one.
        finish: `finish(problem, state)` is the solution.
        n_steps: A number of steps that is known to be enough, or None. With one, the loop does not
            depend on data, and a step must leave a finished State as it is.
        n_bytes: The memory that solving takes, which limits how many of a `vmap` run together.
    """

    init: Callable[[Any], Any]
    step: Callable[[Any, Any], Any]
    finish: Callable[[Any, Any], T]
    n_steps: Callable[[Any], int | None] = _until_done
    n_bytes: Callable[[Any], int] = _a_few_copies


def iterate(solver: Solver[T], problem: Any) -> T:
    """Step until done."""
    state: State = solver.init(problem)
    n_steps = solver.n_steps(problem)
    if n_steps is None:
        state = lax.while_loop(lambda state: ~state.is_done, partial(solver.step, problem), state)
    else:
        state = lax.fori_loop(0, n_steps, lambda _, state: solver.step(problem, state), state)
    return solver.finish(problem, state)


@partial(jax.jit, static_argnums=0)
def solve(solver: Solver[T], problem: Any) -> T:
    """`iterate`, batched under `vmap` as suits the platform. No gradient passes through."""
    return in_groups(partial(iterate, solver), problem, n_bytes=solver.n_bytes)
