"""Any family on many devices or hosts: either its rows are sharded, or its folds and grid."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxnb import selection
from jaxnb.core.dataset import Dataset, Sharding
from jaxnb.core.scoring.folds import Masks
from jaxnb.core.scoring.metrics import ACCURACY, Scoring
from jaxnb.core.scoring.scores import Scores
from jaxnb.kernels.platform import in_form, uses_accelerator_forms
from jaxnb.kernels.precision import numpy_promotion
from jaxnb.selection import Candidates, Family, SearchResult

__all__ = ["cross_validate", "fit", "search"]

T = TypeVar("T")

AXIS = "rows"


def fit(
    family: Family, config: Any, data: Dataset, key: Array | None = None, mesh: Mesh | None = None
) -> Any:
    """`family.fit`, with the rows sharded.

    Counts, histograms and gradients are summed across the devices. Any number of rows works. A tree
    uses bins.

    Args:
        family: A module such as `jaxnb.tree`.
        config: Its Config.
        data: The training rows.
        key: Given to the fit.
        mesh: The rows are sharded over all its axes. By default, the current mesh, or all
            devices.

    Returns:
        The family's Model, the same on every device.

    Example:
        >>> model = parallel.fit(naive_bayes, naive_bayes.Config(), data)
        >>> int(naive_bayes.predict_proba(model, data.x)[0].argmax())
        0
    """
    mesh = mesh_of(mesh)

    def sharded(config: Any, key: Array | None) -> Any:
        return _sharded_fit(family.fit, mesh, config, _with_rows_sharded(data, mesh), key)

    return _run_on(mesh, sharded, config, key)


def cross_validate(
    family: Family,
    config: Any,
    data: Dataset,
    masks: Masks,
    key: Array | None = None,
    mesh: Mesh | None = None,
    *,
    scoring: Scoring = ACCURACY,
) -> Float[Array, " folds"]:
    """`selection.cross_validate`, with the folds shared out among the devices.

    Args:
        family: A module such as `jaxnb.tree`.
        config: Its Config.
        data: The rows, of which each device gets all.
        masks: The rows that each fold holds out.
        key: Given to every fit.
        mesh: The devices to use. By default those of the current mesh, or else all.
        scoring: A name or a function, as in `selection.search`.

    Returns:
        The score of each fold.

    Example:
        >>> masks = selection.fold_masks(key, data.y, 5)
        >>> parallel.cross_validate(naive_bayes, naive_bayes.Config(), data, masks).shape
        (5,)
    """
    return search(family, config, {}, data, masks, key, mesh, scoring=scoring).scores[0]


def search(
    family: Family,
    config: Any,
    grid: Mapping[str, ArrayLike],
    data: Dataset,
    masks: Masks,
    key: Array | None = None,
    mesh: Mesh | None = None,
    *,
    scoring: Scoring = ACCURACY,
) -> SearchResult:
    """`selection.search`, with its fits shared out. Each device fits one model at a time.

    Args:
        family: A module such as `jaxnb.tree`.
        config: Its Config, for the options that are not searched.
        grid: The values to try for some traced fields of the Config.
        data: The rows, of which each device gets all.
        masks: The rows that each fold holds out.
        key: Given to every fit.
        mesh: The devices to use. By default those of the current mesh, or else all.
        scoring: A name or a function, as in `selection.search`.

    Returns:
        The score of every combination on every fold, and the best Config.

    Example:
        >>> masks = selection.fold_masks(key, data.y, 5)
        >>> grid = {"penalty": [0, 1e6]}
        >>> result = parallel.search(naive_bayes, naive_bayes.Config(), grid, data, masks)
        >>> float(result.best.penalty)
        0.0
    """
    mesh = mesh_of(mesh)
    score = partial(_scores_on_devices, family, mesh)

    def searched(config: Any, *rest: Any) -> SearchResult:
        return selection.searched(score, scoring, config, grid, *rest)

    return _run_on(mesh, searched, config, data, masks, key)


def current_mesh() -> Mesh:
    """The mesh of `jax.set_mesh`, which may be empty."""
    with jax.core.eval_context():  # JAX refuses to tell while it traces
        return jax.sharding.get_mesh()


def mesh_of(mesh: Mesh | None = None, n_devices: int | None = None) -> Mesh:
    """The same devices along one axis; by default those of the current mesh, or else all."""
    mesh = current_mesh() if mesh is None else mesh
    devices = jax.devices() if mesh.empty else mesh.devices.ravel()
    return Mesh(np.array(devices[:n_devices]), (AXIS,), axis_types=(AxisType.Auto,))


def _run_on(mesh: Mesh, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function with this mesh as the current one, which `shard_map` demands."""
    callers = current_mesh()
    if callers.empty:
        return function(*_copied(arguments, mesh))
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        results = function(*_copied(arguments, mesh))
    return _copied(results, callers)


def _copied(arrays: T, mesh: Mesh) -> T:
    """The arguments, with any that lie on another mesh copied to all devices of this one."""

    def copied(array: Any) -> Any:
        own = jax.typeof(array).sharding.mesh if isinstance(array, jax.Array) else None
        if own is None or own.empty or own == mesh.abstract_mesh:
            return array
        return jax.device_put(array, NamedSharding(mesh, PartitionSpec()))

    return jax.tree.map(copied, arrays)


def rows_along(axis: int) -> PartitionSpec:
    return PartitionSpec(*[None] * axis, AXIS)


def _with_rows_sharded(data: Dataset, mesh: Mesh) -> Dataset:
    def sharded(array: Any, fill: float) -> Array:
        if n_extra := -len(array) % mesh.size:
            widths = [(0, n_extra)] + [(0, 0)] * (array.ndim - 1)
            pad: Any = np.pad if isinstance(array, np.ndarray) else jnp.pad
            array = pad(array, widths, constant_values=fill)
        return jax.device_put(array, NamedSharding(mesh, rows_along(0)))

    return Dataset(
        x=sharded(data.x, np.nan),
        y=sharded(data.y, 0),
        weight=sharded(data.weight, 0),
        n_classes=data.n_classes,
        n_levels=data.n_levels,
        spread=Sharding(AXIS, len(data.y)),
    )


@partial(jax.jit, static_argnums=(0, 1))
def _sharded_fit(
    fit: Callable[..., Any], mesh: Mesh, config: Any, data: Dataset, key: Array | None
) -> Any:
    return on_each_device(fit, mesh, (None, 0, None))(config, data, key)


def on_each_device(
    function: Callable[..., Any], mesh: Mesh, row_axes: tuple[int | None, ...]
) -> Callable[..., Any]:
    """Map a function whose result is the same on all devices.

    Each argument is sharded along its axis in `row_axes`, or copied if that is None.
    """
    specs = tuple(PartitionSpec() if axis is None else rows_along(axis) for axis in row_axes)
    for_accelerator = uses_accelerator_forms(mesh.devices.flat[0].platform)

    def in_its_form(*arguments: Any) -> Any:
        with in_form(for_accelerator), numpy_promotion():
            return function(*arguments)

    return jax.shard_map(
        in_its_form, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False
    )


@partial(jax.jit, static_argnums=(0, 1, 2))
def _scores_on_devices(
    family: Family,
    mesh: Mesh,
    scoring: Scoring,
    config: Any,
    candidates: Candidates,
    data: Dataset,
    masks: Masks,
    key: Array | None,
) -> Scores:
    # A family that sweeps its penalties from one fit keeps them together.
    is_sweep = selection.is_sweep(family, scoring, candidates)
    n_groups = selection.fits_per_fold(family, scoring, candidates)
    n_folds = len(masks)
    n_jobs = n_groups * n_folds

    def on_a_device(
        jobs: Int[Array, " jobs"],
        config: Any,
        candidates: Candidates,
        data: Dataset,
        masks: Masks,
        key: Array | None,
    ) -> Scores:
        def one_job(job: Array) -> Scores:
            group, fold = jnp.divmod(job, n_folds)
            one = {name: values[group][None] for name, values in candidates.items()}
            own = candidates if is_sweep else one
            mask = masks[fold][None]
            return selection.scores_on_folds(family, 1, scoring, config, own, data, mask, key)

        return jax.lax.all_gather(jax.lax.map(one_job, jobs), AXIS, tiled=True)

    def by_candidate(of_jobs: Array) -> Float[Array, "grid folds"]:
        return of_jobs[:n_jobs].reshape(n_groups, n_folds, -1).swapaxes(1, 2).reshape(-1, n_folds)

    jobs = jnp.arange(n_jobs + -n_jobs % mesh.size) % n_jobs
    arguments = (jobs, config, candidates, data, masks, key)
    scores = on_each_device(on_a_device, mesh, (0, *[None] * 5))(*arguments)
    return jax.tree.map(by_candidate, scores)
