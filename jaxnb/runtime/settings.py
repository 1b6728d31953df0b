"""JAX's settings while the host layer works. Each is for this thread, and ends with its block."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import jax

from jaxnb.parallel import current_mesh


@contextmanager
def without_debugging() -> Iterator[None]:
    """Set aside the checks that a user has turned on for their own code.

    The host layer runs compiled programs on NumPy arrays, in which NaN is a missing value and ∞ an
    open bound.
    """
    with (
        jax.disable_jit(False),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.transfer_guard("allow"),
    ):
        yield


def with_our_keys() -> AbstractContextManager[object]:
    """The host's random keys are pairs of integers, which only this generator takes.

    A typed key in a cached program would bring a second copy of its generator into the process.
    """
    return jax.default_prng_impl("threefry2x32")


def without_a_mesh() -> AbstractContextManager[object]:
    return nullcontext() if current_mesh().empty else jax.set_mesh(None)


def outside_of_jaxs_cache() -> AbstractContextManager[object]:
    """Keep a program out of JAX's own disk cache, if the user has one. That only saves space.

    JAX has no public way to say so for one thread.
    """
    try:
        from jax._src.config import persistent_cache_min_compile_time_secs
    except ImportError:
        return nullcontext()
    return persistent_cache_min_compile_time_secs(float("inf"))
