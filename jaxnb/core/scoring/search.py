"""The search over folds: fit each fold, score every candidate on its held-out rows, and choose.

It is the same for all families. Each describes its fit as a Task, with a grid and a sweep.
"""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int

from jaxnb.core.dataset import Dataset
from jaxnb.core.scoring.folds import Masks, is_held_out, is_trained_on
from jaxnb.core.scoring.scores import Tuned
from jaxnb.core.solver import Solver, bytes_of, solve
from jaxnb.kernels.batching import in_groups
from jaxnb.kernels.gathers import at

ALL_ROWS = -1  # in the place of a fold's number: the fit that holds nothing out

Fold = Int[ArrayLike, ""]


class Fitted(NamedTuple):
    """A fit before any candidate is chosen. Its solution is None if the Task has no solver."""

    problem: Any
    solution: Any


class Task(ABC):
    """A family's fit to one table: a pytree of all that the folds share, such as the bins.

    Attributes:
        data: All the rows.
        masks: The folds; None if there is no search.
    """

    data: Dataset
    masks: Masks | None

    @property
    def solver(self) -> Solver | None:
        """None for a fit in closed form."""
        return None

    @abstractmethod
    def problem(self, training: Dataset, fold: Fold) -> Any:
        """Fit to a fold's training rows, as far as that goes without the solver."""

    @abstractmethod
    def model(self, fitted: Fitted) -> Any:
        """The family's Model with the options as given."""

    @abstractmethod
    def grid(self, whole: Fitted) -> Any:
        """The candidates to try, which may follow from the fit to all rows."""

    @abstractmethod
    def sweep(self, fitted: Fitted, grid: Any, held_out: Dataset) -> Any:
        """How every candidate scores, given the one fit to a fold's training rows."""

    @abstractmethod
    def choose(self, whole: Fitted, grid: Any, swept: Any) -> Tuned:
        """The Model of all rows with the best candidate. `swept` has a first axis of folds."""

    def bytes_of_a_fold(self) -> int:
        """The memory that fitting and sweeping one takes, besides the solver's own."""
        return bytes_of(self.data)


def fit(task: Task) -> Any:
    """The Model of all rows, with nothing chosen."""
    return task.model(fit_fold(task, ALL_ROWS))


def search(task: Task) -> Tuned:
    """The Model of all rows, with the candidate that does best on the folds."""
    whole = fit_fold(task, ALL_ROWS)
    grid = task.grid(whole)
    return task.choose(whole, grid, sweep_folds(task, grid))


def sweep_folds(task: Task, grid: Any) -> Any:
    """The sweep of every fold, as one `vmap`."""
    assert task.masks is not None
    of_fold = partial(
        in_groups,
        _fit_and_sweep,
        task,
        grid,
        n_bytes=lambda task, *_: task.bytes_of_a_fold(),
        takes_turns_on_a_cpu=task.solver is not None,
    )
    return jax.vmap(of_fold)(jnp.arange(len(task.masks), dtype=jnp.int32))


def _fit_and_sweep(task: Task, grid: Any, fold: Int[Array, ""]) -> Any:
    return sweep_fold(task, fit_fold(task, fold), grid, fold)


def fit_fold(task: Task, fold: Fold) -> Fitted:
    problem = problem_of_fold(task, fold)
    return Fitted(problem, task.solver and solve(task.solver, problem))


def problem_of_fold(task: Task, fold: Fold) -> Any:
    if task.masks is None:
        return task.problem(task.data, fold)
    is_used = is_trained_on(at(task.masks, jnp.maximum(fold, 0))) | (fold == ALL_ROWS)
    return task.problem(task.data.masked(is_used), fold)


def sweep_fold(task: Task, fitted: Fitted, grid: Any, fold: Fold) -> Any:
    assert task.masks is not None
    return task.sweep(fitted, grid, task.data.masked(is_held_out(at(task.masks, fold))))
