"""Fitting TAN or AODE, as a Task. All penalties share a fold's intervals and edge gains."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from jaxnb.bayesnet.classifiers.augmented import Augmented, fit_augmented
from jaxnb.bayesnet.classifiers.config import Config, charges_choices, penalty_for
from jaxnb.bayesnet.classifiers.model import Model, posterior_of_states, rows_at_once
from jaxnb.bayesnet.classifiers.one_dependence import OneDependence, fit_one_dependence
from jaxnb.bayesnet.classifiers.states import States, discretised, most_states
from jaxnb.bayesnet.network import Network
from jaxnb.bayesnet.structure.spanning import PAIR_GAINS, Variables, spanning_tree
from jaxnb.core.binning.layout import Binned, binned
from jaxnb.core.dataset import Dataset
from jaxnb.core.pytree import pytree, static
from jaxnb.core.scoring.folds import Masks, listed_rows
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.scores import Curve, Scores, curve_of, scores_of
from jaxnb.core.scoring.search import Fitted, Fold, Task
from jaxnb.core.solver import Solver, bytes_of
from jaxnb.core.statistics.dirichlet import pseudo_count
from jaxnb.kernels.gathers import take
from jaxnb.kernels.loops import map_chunks
from jaxnb.kernels.precision import as_real
from jaxnb.kernels.scans import running_sum

PENALTIES = (0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0)

_MOST_NUMBERS = 2**28


@pytree
class _Problem(Variables):
    """The variables that the solver pairs, and how the columns became those."""

    columns: States
    prior: Float[Array, " classes"]


class _Swept(NamedTuple):
    scores: Scores
    n_states: Int[Array, " columns"]


class TunedNetwork(NamedTuple):
    """As Tuned. `n_states` is the most that each column has, on all rows or in any fold."""

    model: Model
    curve: Curve
    n_states: Int[Array, " columns"]


@pytree
class NetworkTask(Task):
    """Only TAN needs a solver, whose solution is the gain of every edge.

    Attributes:
        capacity: As in `capacity_for`. If the states do not fit in it, the model is of no use.
        is_choosing: Whether the grid is PENALTIES, or the Config's one penalty.
    """

    config: Config
    data: Dataset
    masks: Masks | None
    table: Binned
    capacity: int = static()
    scoring: str = static()
    is_choosing: bool = static()

    @property
    def solver(self) -> Solver | None:
        return PAIR_GAINS if self.config.structure == "tan" else None

    def problem(self, training: Dataset, fold: Fold) -> _Problem:
        charges = charges_choices(self.config)
        states, prior, x = discretised(self.table, training, charges)
        is_charged = jnp.asarray(states.layout.levels > 0) if charges else None
        return _Problem(x, states.n_states, training, self.capacity, is_charged, states, prior)

    def model(self, fitted: Fitted) -> Model:
        return self._with_penalty(fitted, penalty_for(self.config))

    def grid(self, whole: Fitted) -> Float[Array, " penalties"]:
        penalty = penalty_for(self.config)
        return as_real(PENALTIES if self.is_choosing else [0.0 if penalty is None else penalty])

    def sweep(self, fitted: Fitted, grid: Float[Array, " penalties"], held_out: Dataset) -> _Swept:
        # One incomplete row has its whole chunk summed out, so the held-out rows go together.
        is_held_out = held_out.weight > 0
        (row,), (n_held_out,) = listed_rows(is_held_out[None], len(is_held_out))
        place = jnp.maximum(running_sum(is_held_out.astype(jnp.int32)) - 1, 0)
        x = take(fitted.problem.states.T, row)

        def scores_with(penalty: Float[Array, ""]) -> Scores:
            model = self._with_penalty(fitted, penalty)
            network = model.network
            assert not isinstance(network, Network)

            def predicted(x: Int[Array, "chunk columns"]) -> Float[Array, "chunk classes"]:
                return posterior_of_states(network, model.prior, x.T)

            shares = map_chunks(predicted, x, rows_at_once(network), n_held_out)
            return scores_of(take(shares, place), held_out, scoring=self.scoring)

        return _Swept(lax.map(scores_with, grid), fitted.problem.n_states)

    def choose(  # type: ignore[override]
        self, whole: Fitted, grid: Float[Array, " penalties"], swept: Annotated[_Swept, "folds"]
    ) -> TunedNetwork:
        assert self.masks is not None
        n_columns = len(self.data.n_levels)

        def n_edges(penalty: Float[Array, ""]) -> Float[Array, ""]:
            if whole.solution is None:  # each column has all others and the class as parents
                return as_real(n_columns**2)
            return as_real(n_columns + (spanning_tree(whole.solution, penalty).parent >= 0).sum())

        scores = jax.tree.map(jnp.transpose, swept.scores)
        curve = curve_of(grid, scores, jax.vmap(n_edges)(grid), self.data, self.masks)
        n_states = jnp.maximum(whole.problem.n_states, swept.n_states.max(0))
        return TunedNetwork(self._with_penalty(whole, grid[curve.best]), curve, n_states)

    def bytes_of_a_fold(self) -> int:
        return 4 * bytes_of(self.data) + 16 * _n_numbers(self.config, self.data, self.capacity)

    def _with_penalty(self, fitted: Fitted, penalty: Real[ArrayLike, ""] | None) -> Model:
        problem, pairs = fitted
        added = pseudo_count(self.config.estimate, self.config.alpha)
        network: Augmented | OneDependence
        if pairs is None or penalty is None:
            network = fit_one_dependence(
                problem.states, problem.n_states, problem.prior, problem.data, added, self.capacity
            )
        else:
            network = fit_augmented(problem, spanning_tree(pairs, penalty), problem.prior, added)
        return Model(problem.columns, problem.prior, network)


def network_task(
    config: Config,
    data: Dataset,
    key: Array | None = None,
    validation: None = None,
    masks: Masks | None = None,
    capacity: int | None = None,
    scoring: str = ACCURACY,
    is_choosing: bool = False,
) -> NetworkTask:
    """By default, `capacity` holds as many states as the columns could have."""
    if capacity is None:
        n_bins = min(config.max_bins, max(data.n_rows, 2))
        most = [most_states((levels,), n_bins) for levels in data.n_levels]
        capacity = capacity_for(config, np.array(most))
    if (size := _n_numbers(config, data, capacity)) > _MOST_NUMBERS:
        raise ValueError(
            f"the tables would hold {size:,} numbers, and the limit is {_MOST_NUMBERS:,}; "
            "use fewer columns"
        )
    table = binned(data, config.max_bins)
    return NetworkTask(config, data, masks, table, capacity, scoring, is_choosing)


def capacity_for(config: Config, n_states: Int[np.ndarray, " columns"]) -> int:
    """TAN's tables must hold the states of any one column; AODE's all, and a missing value."""
    return int(n_states.sum() + 1 if config.structure == "aode" else n_states.max())


def _n_numbers(config: Config, data: Dataset, capacity: int) -> int:
    n_tables = 1 if config.structure == "aode" else len(data.n_levels)
    return n_tables * data.n_classes * capacity**2
