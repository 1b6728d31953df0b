"""Compiling in a hurry. On a small table a program runs for milliseconds, so optimising it only costs time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np

_HASTY = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}


@cache
def compiled(function: Callable[..., Any], hasty: bool, static: tuple[int, ...] = ()) -> Callable[..., Any]:
    """`jit(function)`. If `hasty`, it compiles about four times faster on a CPU, and runs up to that much slower."""
    return jax.jit(function, static_argnums=static, compiler_options=hasty_options() if hasty else None)


@cache
def hasty_options() -> dict[str, Any]:
    """Those that this release of XLA knows."""
    if jax.default_backend() != "cpu":
        return {}
    for options in (_HASTY, dict(list(_HASTY.items())[:1])):
        try:
            jax.jit(lambda x: x, compiler_options=options).lower(np.float32(0)).compile()
        except jax.errors.JaxRuntimeError:
            continue
        return options
    return {}
