"""A CPU wants small steps that stay in its cache; a GPU or TPU wants few, large ones.

Some kernels therefore have two *forms*. Either is right on any platform, and the platform that a
program is compiled for picks the faster. The environment variable JAXNB_WIDE=1 forces the
accelerator's forms, and JAXNB_WIDE=0 the CPU's. It is read when a function is traced.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax
from jax import lax

T = TypeVar("T")

STEPS_TOGETHER = 64  # an accelerator takes on so many of a CPU's steps at once

# Unlike a ContextVar, this is part of the key of jit's cache.
_for_accelerator = jax.make_user_context(None)


def settled_form() -> bool | None:
    """Whether the forms are an accelerator's; None while that is left to the compilation."""
    if _for_accelerator.value is not None:
        return _for_accelerator.value
    return {"0": False, "1": True}.get(os.environ.get("JAXNB_WIDE", ""))


def in_form(for_accelerator: bool | None) -> AbstractContextManager[None]:
    """Inside the block, kernels take the accelerator's form, or the CPU's."""
    return _for_accelerator(for_accelerator)


def uses_accelerator_forms(platform: str) -> bool:
    settled = settled_form()
    return platform != "cpu" if settled is None else settled


def on_accelerator() -> bool:
    """The form that is settled; or else that of JAX's default device."""
    if (settled := settled_form()) is not None:
        return settled
    device: Any = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device) != "cpu"


def at_once(on_a_cpu: int) -> int:
    """How much work a step should take on."""
    return on_a_cpu * STEPS_TOGETHER if on_accelerator() else on_a_cpu


def power_within(value: int, least: int, most: int) -> int:
    """The greatest power of two up to `value`, held between the bounds."""
    return min(max(1 << max(value.bit_length() - 1, 0), least), most)


def by_platform(*arguments: Any, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """One of two forms of a small kernel. Their results must have the same shapes."""
    settled = settled_form()
    if settled is not None:
        return (accelerator if settled else cpu)(*arguments)
    return lax.platform_dependent(*arguments, cpu=cpu, default=accelerator)
