"""A CPU wants small steps that stay in its cache; a GPU or TPU wants few, wide ones.

A public function is traced in both forms, and the platform that it is lowered for picks one. The
environment variable JAXNB_WIDE=1 forces the accelerator's forms, and JAXNB_WIDE=0 the CPU's, which
also saves tracing the others. It is read when a function is traced.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax
from jax import lax
from jax._src import mesh as mesh_lib

T = TypeVar("T")

_WIDER = 64

_is_wide = jax.make_user_context(None)


def settled_form() -> bool | None:
    """Whether the forms are an accelerator's; None while that is left to the lowering."""
    if _is_wide.value is not None:
        return _is_wide.value
    return {"0": False, "1": True}.get(os.environ.get("JAXNB_WIDE", ""))


def in_form(is_wide: bool | None) -> AbstractContextManager[None]:
    return _is_wide(is_wide)


def is_wide_on(device: Any) -> bool:
    settled = settled_form()
    return device.platform != "cpu" if settled is None else settled


def default_device() -> Any:
    """That of this thread: by `jax.default_device`, or else the first of its mesh or backend."""
    device: Any = jax.default_device.value
    if device is None and not jax.sharding.get_abstract_mesh().empty:
        return current_mesh().local_devices[0]
    if device is None or isinstance(device, str):
        return jax.local_devices(backend=device)[0]
    return device


def current_mesh() -> Any:
    """That of `jax.set_mesh`, which may be empty. `jax.sharding.get_mesh` refuses under `jit`."""
    return mesh_lib.get_concrete_mesh()


def on_accelerator() -> bool:
    """Outside any public function of the core, the default device decides."""
    settled = settled_form()
    return is_wide_on(default_device()) if settled is None else settled


def at_once(on_a_cpu: int) -> int:
    """How much work a step should take on."""
    return on_a_cpu * _WIDER if on_accelerator() else on_a_cpu


def power_within(value: int, least: int, most: int) -> int:
    """The greatest power of two up to `value`, held between the bounds."""
    return min(max(1 << max(value.bit_length() - 1, 0), least), most)


def by_platform(*arguments: Any, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """One of two forms of a function, whose results must have the same shapes."""
    settled = settled_form()
    if settled is not None:
        return (accelerator if settled else cpu)(*arguments)

    def traced(is_wide: bool) -> Callable[..., T]:
        def function(*arguments: Any) -> T:
            with in_form(is_wide):
                return (accelerator if is_wide else cpu)(*arguments)

        return function

    return lax.platform_dependent(*arguments, cpu=traced(False), default=traced(True))
