"""Running a procedure of the core on one device: the host's Schedule.

A rehearsal on shapes alone finds the stages, so that each compiles while the next is traced. In the
real run, independent jobs share the cores, and loops come up for air to report and to be stopped.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxnb.core.schedule import Loop, LoopState, Progress, Schedule
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.programs import Compiler, Leaf, Program
from jaxnb.runtime.progress import progress_bar
from jaxnb.runtime.threads import in_threads, n_threads, result_of, when_ready

T = TypeVar("T")
U = TypeVar("U")

_WORK_BETWEEN_REPORTS = 2.0**25  # some tenths of a second


def run(
    procedure: Callable[[Schedule], T],
    level: Level,
    progress: bool | None = None,
    meanwhile: Callable[[T], object] | None = None,
    level_of_steps: Level | None = None,
) -> T:
    """The result of a procedure, in NumPy arrays.

    Args:
        procedure: It gets the Schedule as its one argument.
        level: How much its programs are optimised.
        progress: Whether to show a bar. None shows one if the run is long and someone is watching.
        meanwhile: Called with the shapes of the result, while the programs are compiling.
        level_of_steps: Another level for the steps of its loops, which run far more often.
    """
    compiler = Compiler.at(level)
    of_steps = compiler if level_of_steps is None else Compiler.at(level_of_steps)
    rehearsal = _Rehearsal(compiler, of_steps)
    shapes = procedure(rehearsal)
    if meanwhile is not None:
        meanwhile(shapes)
    with progress_bar("Fitting", 100, progress) as show:
        schedule = _Running(compiler, of_steps, rehearsal.n_loops, show)
        try:
            return jax.device_get(when_ready(procedure(schedule)))
        finally:
            schedule.is_stopped.set()


def _stride(*arguments: Any, step: Callable[..., LoopState]) -> tuple[LoopState, Progress]:
    """Step until done, or until it is time to report. The state is the last argument."""
    *constants, state = arguments
    first_work = state.progress.work

    def goes_on(state: LoopState) -> Array:
        return ~state.progress.is_done & (state.progress.work - first_work < _WORK_BETWEEN_REPORTS)

    state = lax.while_loop(goes_on, lambda state: step(*constants, state), state)
    return state, state.progress


def _stride_of(compiler: Compiler, loop: Loop, *arguments: object) -> tuple[Program, list[Leaf]]:
    return compiler.program(_stride, arguments, {"step": loop.step}, donate_last=True)


def _stacked(results: list[T]) -> T:
    return jax.tree.map(lambda *arrays: jnp.stack(arrays), *results)


class _Rehearsal(Schedule):
    """Starts to compile each stage, and hands on the shapes of its results."""

    def __init__(self, compiler: Compiler, of_steps: Compiler) -> None:
        self.compiler = compiler
        self.of_steps = of_steps
        self.n_loops = 0

    def call(self, stage: Callable[..., T], *arguments: object, **static: Hashable) -> T:
        return self.compiler.prepare(stage, *arguments, **static)

    def loop(self, loop: Loop[T], *arguments: object) -> T:
        self.n_loops += 1
        state = self.call(loop.start, *arguments)
        _stride_of(self.of_steps, loop, *arguments, state)
        return self.call((loop.shortcut or loop).finish, *arguments, state)

    def map(self, job: Callable[[ArrayLike], T], n_jobs: int) -> T:
        before = self.n_loops
        one = job(0)
        self.n_loops += (self.n_loops - before) * (n_jobs - 1)
        return self.call(_stacked, [one] * n_jobs)

    def when(self, condition: Array, procedure: Callable[[], T], otherwise: T) -> T:
        return otherwise  # the procedure is compiled only if it is needed


class _Running(Schedule):
    def __init__(
        self, compiler: Compiler, of_steps: Compiler, n_loops: int, show: Callable[[int, str], None]
    ) -> None:
        self.compiler = compiler
        self.of_steps = of_steps
        self.is_stopped = threading.Event()
        self._n_loops = n_loops
        self._show = show
        self._shares: dict[object, float] = {}
        self._cores = threading.Semaphore(n_threads())

    def call(self, stage: Callable[..., T], *arguments: object, **static: Hashable) -> T:
        self._check_wanted()
        return self.compiler.call(stage, *arguments, **static)

    def loop(self, loop: Loop[T], *arguments: object) -> T:
        this_loop = object()
        # A large state and the optimiser take turns in memory.
        if self.of_steps.level == Level.FULL:
            shapes = self.compiler.prepare(loop.start, *arguments)
            result_of(_stride_of(self.of_steps, loop, *arguments, shapes)[0].executable)
        with self._cores:  # each loop's state takes memory
            state = self.call(loop.start, *arguments)
            while True:
                self._check_wanted()
                stride, arrays = _stride_of(self.of_steps, loop, *arguments, state)
                state, progress = stride(arrays)
                self._report(this_loop, jax.device_get(when_ready(progress)))
                if progress.is_done:
                    break
            way = loop.shortcut if loop.shortcut and loop.shortcut.is_open(state) else loop
            return self.call(way.finish, *arguments, state)

    def map(self, job: Callable[[ArrayLike], T], n_jobs: int) -> T:
        results = self._side_by_side([partial(job, number) for number in range(n_jobs)])
        return self.call(_stacked, results)

    def both(self, first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
        of_first, of_second = self._side_by_side([first, second])
        return cast(T, of_first), cast(U, of_second)

    def when(self, condition: Array, procedure: Callable[[], T], otherwise: T) -> T:
        if not when_ready(condition):
            return otherwise
        self._shares.clear()
        return procedure()

    def _side_by_side(self, procedures: Sequence[Callable[[], T]]) -> list[T]:
        def in_this_setting(procedure: Callable[[], T]) -> T:
            with self.compiler.setting.in_force():
                return jax.block_until_ready(procedure())

        return in_threads(in_this_setting, procedures, worthwhile=len(procedures) > 1)

    def _check_wanted(self) -> None:
        if self.is_stopped.is_set():
            raise InterruptedError("the fit was abandoned")

    def _report(self, loop: object, progress: Progress) -> None:
        self._check_wanted()
        self._shares[loop] = 1.0 if progress.is_done else float(progress.share)
        shares = list(self._shares.values())
        percent = 100 * np.sum(shares) / max(self._n_loops, len(shares))
        self._show(int(percent), "" if progress.loss is None else f"loss {progress.loss:.4g}")
