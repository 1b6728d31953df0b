"""A CPU wants small steps that stay in its cache; a GPU or TPU wants few, wide ones.

The environment variable JAXNB_WIDE=1 forces the accelerator's forms: to test them, or to export for
an accelerator from a machine without one. It is read when a function is traced.
"""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import lax

T = TypeVar("T")

_WIDER = 64


def on_accelerator() -> bool:
    return os.environ.get("JAXNB_WIDE") == "1" or jax.default_backend() != "cpu"


def at_once(on_a_cpu: int) -> int:
    """How much work a step should take on."""
    return on_a_cpu * _WIDER if on_accelerator() else on_a_cpu


def power_within(value: int, least: int, most: int) -> int:
    """The greatest power of two up to `value`, held between the bounds."""
    return min(max(1 << max(value.bit_length() - 1, 0), least), most)


def by_platform(*arguments: Any, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """One of two forms of a function."""
    if on_accelerator():
        return accelerator(*arguments)
    return lax.platform_dependent(*arguments, cpu=cpu, default=accelerator)
