"""A function with a reverse mode of its own, which keeps JAX's forward mode.

`jax.custom_vjp` would forbid forward mode. So the derivative is a linear primitive, which runs
JAX's `jvp`, and whose transpose is the given pullback.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxnb.kernels.platform import in_form, settled_form
from jaxnb.kernels.precision import in_this_precision

X = TypeVar("X")
Y = TypeVar("Y")

_Linear = Callable[[Sequence[Array], Sequence[Array]], list[Array]]  # linear in its second argument


def with_pullback(
    function: Callable[[X, Array], Y], pullback: Callable[[X, Array, Y], X]
) -> Callable[[X, Array], Y]:
    """`function(x, integers)`, whose gradient in x is `pullback(x, integers, cotangents)`."""
    form = settled_form()

    @jax.custom_jvp
    def wrapped(x: X, integers: Array) -> Y:
        return function(x, integers)

    @wrapped.defjvp
    def _(arguments: tuple[X, Array], changes: tuple[X, object]) -> tuple[Y, Y]:
        y = wrapped(*arguments)
        constants, of_arguments = jax.tree.flatten(arguments)
        tangents, of_x = jax.tree.flatten(changes[0])
        results, of_y = jax.tree.flatten(y)

        def forward(constants: Sequence[Array], tangents: Sequence[Array]) -> list[Array]:
            x, integers = jax.tree.unflatten(of_arguments, constants)
            change = jax.tree.unflatten(of_x, tangents)
            with in_form(form):
                return jax.tree.leaves(jax.jvp(lambda x: function(x, integers), (x,), (change,))[1])

        def backward(constants: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
            x, integers = jax.tree.unflatten(of_arguments, constants)
            with in_form(form):
                return jax.tree.leaves(pullback(x, integers, jax.tree.unflatten(of_y, cotangents)))

        found = _linear_p.bind(
            *constants,
            *tangents,
            n_constants=len(constants),
            forward=in_this_precision(forward),
            backward=in_this_precision(backward),
            shapes=tuple(map(jax.typeof, results)),
        )
        return y, jax.tree.unflatten(of_y, found)

    return wrapped


def _run(*arrays: Array, n_constants: int, forward: _Linear, **_: Any) -> list[Array]:
    return forward(arrays[:n_constants], arrays[n_constants:])


def _transposed(
    cotangents: Sequence[Any], *arrays: Any, n_constants: int, backward: _Linear, **_: Any
) -> list[Array | None]:
    found = backward(arrays[:n_constants], list(map(ad.instantiate_zeros, cotangents)))
    pairs = zip(arrays[n_constants:], found, strict=True)
    return [None] * n_constants + [
        new if ad.is_undefined_primal(old) else None for old, new in pairs
    ]


def _differentiated(arrays: Sequence[Array], changes: Sequence[Any], **settings: Any) -> Any:
    """Higher derivatives are JAX's own."""
    return jax.jvp(partial(_run, **settings), arrays, tuple(map(ad.instantiate_zeros, changes)))


def _batched(
    arrays: Sequence[Array],
    axes: Sequence[int | None],
    *,
    n_constants: int,
    forward: _Linear,
    backward: _Linear,
    shapes: tuple[Any, ...],
) -> tuple[list[Array], list[int]]:
    pairs = list(zip(arrays, axes, strict=True))
    size = next(array.shape[axis] for array, axis in pairs if axis is not None)
    tangents = [
        jnp.broadcast_to(one, (size, *one.shape)) if axis is None else jnp.moveaxis(one, axis, 0)
        for one, axis in pairs[n_constants:]
    ]
    in_axes = (tuple(axes[:n_constants]), 0)
    results = _linear_p.bind(
        *arrays[:n_constants],
        *tangents,
        n_constants=n_constants,
        forward=jax.vmap(forward, in_axes),
        backward=jax.vmap(backward, in_axes),
        shapes=tuple(jax.core.ShapedArray((size, *one.shape), one.dtype) for one in shapes),
    )
    return results, [0] * len(results)


_linear_p = Primitive("with_pullback")
_linear_p.multiple_results = True
_linear_p.def_impl(_run)
_linear_p.def_abstract_eval(lambda *_, shapes, **__: shapes)
ad.primitive_jvps[_linear_p] = _differentiated
ad.primitive_transposes[_linear_p] = _transposed
batching.primitive_batchers[_linear_p] = _batched
mlir.register_lowering(_linear_p, mlir.lower_fun(_run))
