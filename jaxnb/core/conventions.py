"""What makes a function of the core at home in any JAX program, written once for all of them.

The formulas inside broadcast and mix types as NumPy does, whatever the caller's own rules are. A
function computes in the precision of its table or model, and on whole arrays even if they came
sharded.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from jaxnb.core.dataset import Dataset
from jaxnb.core.options.declarations import Options
from jaxnb.kernels.precision import computing_in, is_float, numpy_promotion, precision_of

Function = TypeVar("Function", bound=Callable[..., Any])

_ROWS_OF_A_SYMBOLIC_CHUNK = 256


def formula(function: Function) -> Function:
    """For a small public function, which follows the types of its arguments."""

    @wraps(function)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        with numpy_promotion(), computing_in(precision_of((arguments, keywords))):
            return function(*arguments, **keywords)

    return cast(Function, wrapped)


def kernel(function: Function) -> Function:
    """For a function that runs under `jax.jit`, which goes above this."""

    @wraps(function)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        _check_arguments([*arguments, *keywords.values()])
        dtype = _precision_for([*arguments, *keywords.values()])
        leaves, structure = jax.tree.flatten((arguments, keywords))
        leaves = [leaf.astype(dtype) if is_float(leaf) else leaf for leaf in leaves]
        places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)]

        def of_arrays(*arrays: jax.Array) -> Any:
            given = dict(zip(places, arrays, strict=True))
            all_leaves = map(given.get, range(len(leaves)), leaves)
            arguments, keywords = jax.tree.unflatten(structure, all_leaves)
            with numpy_promotion(), computing_in(dtype):
                return function(*arguments, **keywords)

        arrays = [leaves[place] for place in places]
        return _on_a_mesh(of_arrays, arrays, [PartitionSpec()] * len(arrays), PartitionSpec())

    return cast(Function, wrapped)


def row_kernel(function: Function) -> Function:
    """`kernel`, for a function of a model and `x` that treats each row alone.

    Sharded rows stay where they are, and under `jax.export` their number may be symbolic.
    """
    whole = kernel(function)

    @wraps(function)
    def wrapped(model: Any, x: Any) -> Any:
        if not isinstance(x, jax.Array) or x.ndim != 2:
            return whole(model, x)
        if jax.export.is_symbolic_dim(x.shape[0]):
            return in_fixed_chunks(partial(whole, model), x)
        rows = PartitionSpec(*jax.typeof(x).sharding.spec[:1])
        return _on_a_mesh(whole, [model, x], [PartitionSpec(), rows], rows)

    return cast(Function, wrapped)


def _check_arguments(arguments: list[Any]) -> None:
    for argument in arguments:
        if isinstance(argument, Dataset) and not argument.n_classes:
            raise ValueError("this Dataset has no labels; give `from_arrays` y and n_classes")
        refuse_batch(argument)


def refuse_batch(model: object) -> None:
    """Else a batch of models would raise some error of broadcasting, or give nonsense."""
    if shape := getattr(model, "batch_shape", ()):
        raise ValueError(
            f"this is a batch of models, of shape {shape}, where one is expected; "
            "map the function over it, as in jax.vmap(function, (0, None))(models, x)"
        )


def _precision_for(arguments: list[Any]) -> Any:
    """The table's; or else that of the first floats besides the options, which are the model's."""
    tables = [one for one in arguments if isinstance(one, Dataset)]
    others = [one for one in arguments if not isinstance(one, Options)]
    with_floats = (one for one in tables + others if any(map(is_float, jax.tree.leaves(one))))
    return precision_of(next(with_floats, None))


def _on_a_mesh(
    function: Callable[..., Any],
    arguments: list[Any],
    specs: list[PartitionSpec],
    of_results: PartitionSpec,
) -> Any:
    """Explicit axes would need a sharding for every gather, so each device works on its own."""
    mesh = _explicit_mesh(arguments)
    if mesh is None:
        return function(*arguments)
    explicit = frozenset(mesh.explicit_axes)
    with jax.sharding.use_abstract_mesh(mesh):
        placed = [
            jax.sharding.reshard(argument, NamedSharding(mesh, spec))
            for argument, spec in zip(arguments, specs, strict=True)
        ]
        return jax.shard_map(
            function,
            mesh=mesh,
            in_specs=tuple(specs),
            out_specs=of_results,
            axis_names=explicit,
            check_vma=False,
        )(*placed)


def _explicit_mesh(arguments: list[Any]) -> AbstractMesh | None:
    current = jax.sharding.get_abstract_mesh()
    arrays = [leaf for leaf in jax.tree.leaves(arguments) if isinstance(leaf, jax.Array)]
    meshes = [jax.typeof(array).sharding.mesh for array in arrays] if current.empty else [current]
    return next((mesh for mesh in meshes if AxisType.Explicit in mesh.axis_types), None)


def in_fixed_chunks(function: Callable[[Any], Any], arrays: Any) -> Any:
    """`function`, which treats each row alone, of arrays with a symbolic number of rows."""
    n_rows = jax.tree.leaves(arrays)[0].shape[0]
    size = _ROWS_OF_A_SYMBOLIC_CHUNK
    n_chunks = (n_rows - 1) // size + 1

    def of_chunk(row: jax.Array) -> Any:
        return function(jax.tree.map(lambda array: array.at[row].get(mode="clip"), arrays))

    results = lax.map(of_chunk, jnp.arange(n_chunks * size).reshape(n_chunks, size))
    return jax.tree.map(lambda result: lax.collapse(result, 0, 2)[jnp.arange(n_rows)], results)
