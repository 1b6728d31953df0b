"""Which device the host's programs run on."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
from jax._src import xla_bridge

from jaxnb.parallel import current_mesh

_VALUES_OF_AN_ACCELERATOR = 2**20  # with fewer, it only adds its launches and its longer compiling


def default_device() -> Any:
    """That of this thread: by `jax.default_device`, or else the first of its mesh or backend."""
    device: Any = jax.default_device.value
    if device is None and not jax.sharding.get_abstract_mesh().empty:
        return current_mesh().local_devices[0]
    if device is None or isinstance(device, str):
        return jax.local_devices(backend=device)[0]
    return device


def placed_for(n_values: float) -> AbstractContextManager[object]:
    """Inside the block, work on so few values goes to the CPU, unless the user chose a device."""
    if n_values >= _VALUES_OF_AN_ACCELERATOR or not _is_free_to_choose():
        return nullcontext()
    return jax.default_device(jax.local_devices(backend="cpu")[0])


def _is_free_to_choose() -> bool:
    refuse_a_forked_process()
    if jax.default_device.value is not None or not jax.sharding.get_abstract_mesh().empty:
        return False
    config: Any = jax.config
    return jax.default_backend() != "cpu" and "cpu" in (config.jax_platforms or "cpu").split(",")


def refuse_a_forked_process() -> None:
    if _is_forked:
        raise RuntimeError(
            "JAX cannot run in a process that was forked after it started; start workers with "
            'multiprocessing.get_context("spawn"), or load the model only after forking'
        )


def _after_fork() -> None:
    """A child has none of its parent's threads, so it would wait for ever on XLA's."""
    global _is_forked
    _is_forked = _had_started


def _before_fork() -> None:
    global _had_started
    _had_started = xla_bridge.backends_are_initialized()


_is_forked = False
_had_started = False
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
