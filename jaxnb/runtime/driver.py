"""The host's driver: it runs the core's solvers and Tasks with progress, and can be interrupted.

It calls the same functions as `core.solver` and `core.scoring.search`, but compiles each on its
own. So it regains control between steps, and on a CPU the folds share the cores.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxnb.core.scoring.search import (
    ALL_ROWS,
    Fitted,
    Task,
    problem_of_fold,
    sweep_fold,
    sweep_folds,
)
from jaxnb.core.solver import Solver
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.programs import Compiler, Leaf, Program
from jaxnb.runtime.progress import progress_bar
from jaxnb.runtime.threads import in_threads, result_of, when_ready

T = TypeVar("T")

_SECONDS_BETWEEN_REPORTS = 0.2
_MOST_GROWTH = 16  # of the number of steps, from one report to the next
_MOST_STEPS = 2**30


class Progress(NamedTuple):
    """A guess at the share of a solver's work that is done, and what it is bringing down."""

    share: Float[ArrayLike, ""]
    loss: Float[ArrayLike, ""] | None = None


Gauge = Callable[[Any, Any], Progress]  # of a solver's problem and state


def no_gauge(problem: object, state: object) -> Progress:
    return Progress(0.0)


@dataclass(frozen=True)
class Driver:
    """Runs solvers, from any thread, and shows how far they are together.

    Attributes:
        of_steps: Compiles the steps, which run far more often than the rest.
        show: Takes a percentage and a remark.
        n_solves: How many solves make up the whole work.
    """

    compiler: Compiler
    of_steps: Compiler
    gauge: Gauge
    show: Callable[[int, str], None]
    n_solves: int
    is_stopped: threading.Event = field(default_factory=threading.Event)
    _shares: dict[object, float] = field(default_factory=dict)

    def solve(self, solver: Solver[T], problem: object) -> T:
        """`core.solver.solve`, a few steps at a time."""
        # XLA's optimiser takes much memory, so it finishes before the state is made.
        result_of(self._start_compiling(solver, problem)[0].executable)
        this_solve = object()
        state = self._call(_first_state, problem, init=solver.init)
        n_steps = 1
        is_done = False
        while not is_done:
            program, arrays = self._steps(solver, problem, n_steps, state)
            start = time.monotonic()
            state, report = program(arrays)
            is_done, progress = jax.device_get(when_ready(report))
            self._report(this_solve, progress._replace(share=1.0) if is_done else progress)
            growth = min(_SECONDS_BETWEEN_REPORTS / (time.monotonic() - start + 1e-9), _MOST_GROWTH)
            n_steps = int(np.clip(n_steps * growth, 1, _MOST_STEPS))
        return self._call(solver.finish, problem, state)

    def fit(self, task: Task, meanwhile: Callable[[Any], object] | None = None) -> Any:
        """`search.fit`; or `search.search`, if the task has folds.

        `meanwhile` is called with the shapes of the result, while the programs are compiling.
        """
        shapes = self._start_compiling_task(task)
        if meanwhile is not None:
            meanwhile(shapes)
        if task.masks is None:
            return self._call(type(task).model, task, self._fit_fold(task, ALL_ROWS))
        if self.compiler.setting.uses_accelerator_forms:
            whole = self._fit_fold(task, ALL_ROWS)
            grid = self._call(type(task).grid, task, whole)
            swept = self._call(sweep_folds, task, grid)
        else:
            whole, grid, swept = self._fit_folds_in_threads(task, len(task.masks))
        return self._call(type(task).choose, task, whole, grid, swept)

    def _fit_folds_in_threads(self, task: Task, n_folds: int) -> tuple[Fitted, Any, Any]:
        """A fold needs the grid, which follows from the fit to all rows, only once it is fitted."""
        grid: Future[Any] = Future()

        def of_fold(fold: int) -> Any:
            if fold != ALL_ROWS:
                fitted = self._fit_fold(task, fold)
                return jax.device_get(self._call(sweep_fold, task, fitted, result_of(grid), fold))
            try:
                whole = self._fit_fold(task, ALL_ROWS)
                grid.set_result(self._call(type(task).grid, task, whole))
            except BaseException as error:
                grid.set_exception(error)
                raise
            return whole

        whole, *swept = in_threads(of_fold, [ALL_ROWS, *range(n_folds)])
        return whole, grid.result(), jax.tree.map(lambda *folds: np.stack(folds), *swept)

    def _fit_fold(self, task: Task, fold: int) -> Fitted:
        problem = self._call(problem_of_fold, task, fold)
        return Fitted(problem, task.solver and self.solve(task.solver, problem))

    def _start_compiling_task(self, task: Task) -> Any:
        """So that each program compiles while the next is traced. Returns the result's shapes."""
        prepare = self.compiler.prepare
        problem = prepare(problem_of_fold, task, ALL_ROWS)
        fitted = Fitted(problem, task.solver and self._start_compiling(task.solver, problem)[1])
        if task.masks is None:
            return prepare(type(task).model, task, fitted)
        grid = prepare(type(task).grid, task, fitted)
        if self.compiler.setting.uses_accelerator_forms:
            swept = prepare(sweep_folds, task, grid)
        else:
            of_one = prepare(sweep_fold, task, fitted, grid, 0)
            swept = jax.tree.map(partial(_stacked_shape, len(task.masks)), of_one)
        return prepare(type(task).choose, task, fitted, grid, swept)

    def _start_compiling(self, solver: Solver[T], problem: object) -> tuple[Program, T]:
        """Returns the program of the steps, and the shapes of the solution."""
        state = self.compiler.prepare(_first_state, problem, init=solver.init)
        program, _ = self._steps(solver, problem, 1, state)
        return program, self.compiler.prepare(solver.finish, problem, state)

    def _steps(
        self, solver: Solver, problem: object, n_steps: int, state: object
    ) -> tuple[Program, list[Leaf]]:
        static = {"step": solver.step, "gauge": self.gauge}
        return self.of_steps.program(
            _some_steps, (problem, n_steps, state), static, donate_last=True
        )

    def _call(self, function: Callable[..., T], *arguments: object, **static: Hashable) -> T:
        self._check_wanted()
        return self.compiler.call(function, *arguments, **static)

    def _check_wanted(self) -> None:
        if self.is_stopped.is_set():
            raise InterruptedError("the fit was abandoned")

    def _report(self, solve: object, progress: Progress) -> None:
        self._check_wanted()
        self._shares[solve] = float(np.asarray(progress.share))
        shares = list(self._shares.values())
        percent = 100 * np.sum(shares) / max(self.n_solves, len(shares))
        self.show(int(percent), "" if progress.loss is None else f"loss {progress.loss:.4g}")


@contextmanager
def driving(
    level: Level,
    gauge: Gauge = no_gauge,
    progress: bool | None = None,
    n_solves: int = 1,
    level_of_steps: Level | None = None,
) -> Iterator[Driver]:
    """A Driver, whose threads give up once the block is left.

    If `progress` is None, a bar shows only if the work is long and someone is watching.
    """
    with progress_bar("Fitting", 100, progress) as show:
        of_steps = Compiler.at(level_of_steps or level)
        driver = Driver(Compiler.at(level), of_steps, gauge, show, n_solves)
        try:
            yield driver
        finally:
            driver.is_stopped.set()


def solved(
    solver: Solver[T], problem: object, level: Level, gauge: Gauge, progress: bool | None = None
) -> T:
    """The solution, in NumPy arrays."""
    with driving(level, gauge, progress) as driver:
        return jax.device_get(when_ready(driver.solve(solver, problem)))


def _first_state(problem: object, *, init: Callable[[Any], T]) -> T:
    """Steps reuse the state's memory, so it must share none with the problem."""
    return jax.tree.map(jnp.copy, init(problem))


def _some_steps(
    problem: Any, n_steps: Int[Array, ""], state: Any, *, step: Callable[..., Any], gauge: Gauge
) -> tuple[Any, tuple[Bool[Array, ""], Progress]]:
    def goes_on(so_far: tuple[Array, Any]) -> Bool[Array, ""]:
        n_done, state = so_far
        return (n_done < n_steps) & ~state.is_done

    def one_more(so_far: tuple[Array, Any]) -> tuple[Array, Any]:
        n_done, state = so_far
        return n_done + 1, step(problem, state)

    _, state = lax.while_loop(goes_on, one_more, (jnp.int32(0), state))
    return state, (state.is_done, gauge(problem, state))


def _stacked_shape(length: int, one: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((length, *one.shape), one.dtype)
