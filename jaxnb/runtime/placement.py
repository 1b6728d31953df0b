"""Which device the host's programs run on."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import jax

from jaxnb.parallel import current_mesh
from jaxnb.runtime.forks import refuse_a_forked_process
from jaxnb.runtime.settings import without_debugging

_VALUES_OF_AN_ACCELERATOR = 2**20  # with fewer, it only adds its launches and its longer compiling


def default_device() -> Any:
    """That of this thread: by `jax.default_device`, or else the first of its mesh or backend."""
    device: Any = jax.default_device.value
    if device is None and not jax.sharding.get_abstract_mesh().empty:
        return current_mesh().local_devices[0]
    if device is None or isinstance(device, str):
        return jax.local_devices(backend=device)[0]
    return device


@contextmanager
def placed_for(n_values: float) -> Iterator[None]:
    """The host's work on so many values. Few go to the CPU, unless the user chose a device."""
    refuse_a_forked_process()
    is_moved = n_values < _VALUES_OF_AN_ACCELERATOR and _is_free_to_choose()
    device = jax.default_device(jax.local_devices(backend="cpu")[0]) if is_moved else nullcontext()
    with device, without_debugging():
        yield


def _is_free_to_choose() -> bool:
    if jax.default_device.value is not None or not jax.sharding.get_abstract_mesh().empty:
        return False
    config: Any = jax.config
    return jax.default_backend() != "cpu" and "cpu" in (config.jax_platforms or "cpu").split(",")
