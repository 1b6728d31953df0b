"""The floating-point type of a computation: float32, unless its rows or its model are float64."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

Function = TypeVar("Function", bound=Callable[..., Any])

_is_double = jax.make_user_context(False)  # unlike a ContextVar, it is in the key of jit's cache


def real() -> Any:
    return jnp.float64 if _is_double.value else jnp.float32


def as_real(value: Any) -> Float[Array, "..."]:
    return jnp.asarray(value, real())


def word() -> Any:
    """The integer type that holds the bits of a `real`."""
    return jnp.int64 if _is_double.value else jnp.int32


def computing_in(dtype: Any) -> AbstractContextManager[None]:
    return _is_double(bool(dtype == np.float64))


def precision_of(arrays: object) -> Any:
    """float64 if JAX allows it and one of a pytree's arrays has it."""
    leaves = jax.tree.leaves(arrays)
    has_double = any(is_float(leaf) and leaf.dtype == np.float64 for leaf in leaves)
    return jnp.float64 if has_double and jax.enable_x64.value else jnp.float32


def is_float(leaf: object) -> bool:
    """Whether it is an array with a precision of its own, which a Python number has not."""
    if not isinstance(leaf, jax.Array | np.ndarray) or getattr(leaf, "weak_type", False):
        return False
    return jnp.issubdtype(leaf.dtype, jnp.floating)


@contextmanager
def numpy_promotion() -> Iterator[None]:
    """Inside the block, arrays broadcast and mix types as in NumPy, whatever the user has set."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def in_this_precision(function: Function) -> Function:
    """For a function that JAX calls after the present one has returned, such as a rule of `jvp`."""
    dtype = real()
    uses_x64 = jax.enable_x64.value

    def wrapped(*arguments: Any) -> Any:
        with numpy_promotion(), jax.enable_x64(uses_x64), computing_in(dtype):
            return function(*arguments)

    return cast(Function, wrapped)
