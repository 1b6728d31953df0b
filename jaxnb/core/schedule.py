"""What a fit is made of, kept apart from how it is run.

A fit that has several stages is a *procedure*: a function that does no arithmetic itself, and hands
each stage to a Schedule. This one traces them all, so the procedure is a pure function like any
other. The host has another, which compiles each stage once, runs folds in threads, and can be
interrupted. Either way the arrays stay on the device from the first stage to the last.
"""

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from jaxnb.core.conventions import in_this_context
from jaxnb.kernels.platform import by_platform

T = TypeVar("T")
U = TypeVar("U")


class Progress(NamedTuple):
    """How far a loop has come.

    Attributes:
        work: Roughly how many numbers its steps have handled so far.
        share: A guess at the share of the loop that is done.
        loss: What it is bringing down, if anything.
    """

    is_done: Bool[Array, ""]
    work: Float[Array, ""]
    share: Float[Array, ""]
    loss: Float[Array, ""] | None = None


class LoopState(Protocol):
    @property
    def progress(self) -> Progress: ...


class Shortcut(NamedTuple):
    """A cheaper way to finish a Loop, which only the host can take: its result has other shapes.

    Attributes:
        is_open: Whether it will do for this last LoopState. It usually does.
    """

    finish: Callable[..., Any]
    is_open: Callable[[Any], bool]


class Loop(NamedTuple, Generic[T]):
    """Three stages that share their first arguments.

    Attributes:
        start: `start(*arguments)` is the first LoopState.
        step: `step(*arguments, state)` is the next one.
        finish: `finish(*arguments, state)` is the result.
    """

    start: Callable[..., LoopState]
    step: Callable[..., LoopState]
    finish: Callable[..., T]
    shortcut: Shortcut | None = None


class Schedule:
    """Runs every stage, a module-level function of pytrees, in the caller's own program."""

    def call(self, stage: Callable[..., T], *arguments: object, **static: Hashable) -> T:
        """`stage(*arguments, **static)`. Each value of a keyword gets a program of its own."""
        return _jitted(stage, tuple(static))(*arguments, **static)

    def loop(self, loop: Loop[T], *arguments: object) -> T:
        """Step until done. No gradient passes through."""
        return _whole_loop(loop, *arguments)

    def map(self, job: Callable[[ArrayLike], T], n_jobs: int) -> T:
        """The results of `job(0)`, `job(1)`, ..., stacked. The jobs are independent procedures."""
        return lax.map(job, jnp.arange(n_jobs, dtype=jnp.int32))

    def both(self, first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
        """The results of two independent procedures."""
        return first(), second()

    def when(self, condition: Bool[Array, ""], procedure: Callable[[], T], otherwise: T) -> T:
        """The result of the procedure if the condition holds."""
        return lax.cond(condition, procedure, lambda: otherwise)


TRACED = Schedule()


@cache
def _jitted(stage: Callable[..., T], static_names: tuple[str, ...]) -> Callable[..., T]:
    return jax.jit(stage, static_argnames=static_names)


@partial(jax.jit, static_argnums=0)
def _whole_loop(loop: Loop, *arguments: Any) -> Any:
    def run(*arguments: Any) -> Any:
        state = loop.start(*arguments)
        step = partial(loop.step, *arguments)
        state = lax.while_loop(lambda state: ~state.progress.is_done, step, state)
        return loop.finish(*arguments, state)

    # Under vmap the loops run one after another. In lockstep, every step would copy each one's
    # whole state, which is several times slower.
    def in_turn(*arguments: Any) -> Any:
        return jax.custom_batching.sequential_vmap(in_this_context(run))(*arguments)

    return by_platform(*lax.stop_gradient(arguments), cpu=in_turn, accelerator=in_turn)
