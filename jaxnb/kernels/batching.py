"""What `vmap` does to a large, iterative function, such as growing a tree.

On an accelerator the members of a batch run together, in groups that fit a memory budget. On a CPU
they take turns: in lockstep each would wait for the slowest, and every step would copy its state.

Only the compiler knows the platform, so the choice waits in a primitive. `lax.platform_dependent`
would trace the whole function once for each platform, and then again for each under `vmap`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jaxtyping import Bool

from jaxnb.kernels.platform import in_form, on_accelerator, settled_form
from jaxnb.kernels.precision import in_this_precision

T = TypeVar("T")

ACCELERATOR_BYTES = 2**32
CPU_BYTES = 2**27


def in_groups(
    function: Callable[..., T],
    *arguments: Any,
    n_bytes: Callable[..., int],
    takes_turns_on_a_cpu: bool = True,
) -> T:
    """`function(*arguments)`, in the form of the platform that it is compiled for.

    No gradient passes through.

    Args:
        function: Of pytrees of arrays.
        arguments: Those pytrees.
        n_bytes: Given the same arguments, the memory that one call works in.
        takes_turns_on_a_cpu: False for a function without long loops, which a CPU batches well.
    """
    arrays, structure = jax.tree.flatten(lax.stop_gradient(arguments))
    arrays = [jnp.asarray(array) for array in arrays]

    @in_this_precision
    def trace(for_accelerator: bool, *arrays: Array) -> _Traced:
        with in_form(for_accelerator):
            arguments = jax.tree.unflatten(structure, arrays)
            # A new function, since JAX would remember the trace of the other form.
            closed, results = jax.make_jaxpr(partial(function), return_shape=True)(*arguments)
            budget = (
                ACCELERATOR_BYTES if for_accelerator else CPU_BYTES * (not takes_turns_on_a_cpu)
            )
            return _Traced(closed, jax.tree.structure(results), budget // n_bytes(*arguments))

    expected = on_accelerator()
    call = _Call(trace, expected, trace(expected, *arrays), settled_form())
    results = _call_p.bind(*call.traced.closed.consts, *arrays, call=call, batches=())
    return call.traced.structure.unflatten(results)


class _Traced(NamedTuple):
    """A function in one form, the structure of its results, and how many calls fit the budget."""

    closed: Any
    structure: Any
    group_size: int


@dataclass(frozen=True, eq=False)
class _Call:
    """A function that has been traced in the form that the default device will most likely need."""

    trace: Callable[..., _Traced]
    for_accelerator: bool
    traced: _Traced
    settled_form: bool | None

    def __repr__(self) -> str:
        return str(self.traced.closed)


class _Batch(NamedTuple):
    """One `vmap`: its size, and which of the arrays have its axis."""

    size: int
    is_mapped: tuple[bool, ...]


def _shapes(*_: Any, call: _Call, batches: tuple[_Batch, ...]) -> tuple[list[Any], Any]:
    sizes = tuple(batch.size for batch in batches)
    closed = call.traced.closed
    shapes = [jax.core.ShapedArray(sizes + one.shape, one.dtype) for one in closed.out_avals]
    return shapes, closed.effects


def _batched(
    arrays: Sequence[Array], axes: Sequence[int | None], *, call: _Call, batches: tuple[_Batch, ...]
) -> tuple[list[Array], list[int]]:
    """Only note the new axis, in front of the earlier ones."""
    is_mapped = tuple(axis is not None for axis in axes)
    arrays = [
        array if axis is None else jnp.moveaxis(array, axis, 0)
        for array, axis in zip(arrays, axes, strict=True)
    ]
    batch = _Batch(len(arrays[is_mapped.index(True)]), is_mapped)
    results = _call_p.bind(*arrays, call=call, batches=(batch, *batches))
    return results, [0] * len(results)


def _run(
    for_accelerator: bool | None, *arrays: Array, call: _Call, batches: tuple[_Batch, ...]
) -> list[Array]:
    traced = call.traced
    n_constants = len(traced.closed.consts)
    can_switch = call.settled_form is None and for_accelerator is not None
    if can_switch and for_accelerator != call.for_accelerator:
        first = _member(arrays, batches, jnp.int32(0))
        traced = call.trace(for_accelerator, *first[n_constants:])

    def of_member(number: Array) -> list[Array]:
        own = _member(arrays, batches, number)
        constants = own[:n_constants] if traced is call.traced else traced.closed.consts
        return jax.core.eval_jaxpr(traced.closed.jaxpr, constants, *own[n_constants:])

    if not batches:
        return of_member(jnp.int32(0))
    sizes = tuple(batch.size for batch in batches)
    results = map_in_groups(of_member, math.prod(sizes), traced.group_size)
    return [result.reshape(sizes + result.shape[1:]) for result in results]


def _member(arrays: Sequence[Array], batches: tuple[_Batch, ...], number: Array) -> list[Array]:
    """The arguments of one call, with all the batches numbered end to end."""
    own = list(arrays)
    stride = math.prod(batch.size for batch in batches)
    for size, is_mapped in batches:
        stride //= size
        index = lax.rem(lax.div(number, jnp.int32(stride)), jnp.int32(size))
        own = [
            lax.dynamic_index_in_dim(array, index, 0, False) if has_axis else array
            for array, has_axis in zip(own, is_mapped, strict=True)
        ]
    return own


def map_in_groups(function: Callable[[Array], T], length: int, group_size: int) -> T:
    """`function` of 0, 1, ..., stacked. Groups of one size are vmapped, and take turns."""
    numbers = jnp.arange(length, dtype=jnp.int32)
    if group_size <= 1:
        return lax.map(function, numbers)
    if group_size >= length:
        return jax.vmap(function)(numbers)
    n_groups = -(-length // group_size)
    groups = jnp.pad(numbers, (0, -length % n_groups)).reshape(n_groups, -1)
    results = lax.map(jax.vmap(function), groups)
    return jax.tree.map(lambda result: lax.collapse(result, 0, 2)[:length], results)


@custom_vmap
def holds_for_all(condition: Bool[Array, ""]) -> Bool[Array, ""]:
    """Under `vmap`, one answer for the whole batch. A `lax.cond` on it runs only one branch."""
    return condition


@holds_for_all.def_vmap
def _of_a_batch(size: int, is_mapped: object, conditions: Array) -> tuple[Bool[Array, ""], bool]:
    return holds_for_all(conditions.all()), False


_call_p = Primitive("in_groups")
_call_p.multiple_results = True
_call_p.def_impl(partial(_run, None))
_call_p.def_effectful_abstract_eval(_shapes)
batching.primitive_batchers[_call_p] = _batched
mlir.register_lowering(_call_p, mlir.lower_fun(partial(_run, True)))
mlir.register_lowering(_call_p, mlir.lower_fun(partial(_run, False)), platform="cpu")
