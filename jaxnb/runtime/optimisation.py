"""How hard XLA works on a program. On a small table, optimising takes longer than it saves."""

import os
from enum import Enum
from typing import Any

import jax

_WORK_WORTH_OPTIMISING = 2**22
_WORK_WORTH_EVERYTHING = 2**30
_PARTS = 8  # of a program's machine code, which are optimised side by side
_THREADING = "cpu-parallel-task-assigner"
# They take a quarter of an unoptimised program's compile time, and find little to do.
# "reshape-mover" must stay on: without it, JAX 0.10 gets a weighted sum over a vmap wrong.
_LOOP_PASSES = (
    "simplify-while-loops",
    "simplify-conditional",
    "while-loop-invariant-code-motion",
    "while-loop-constant-sinking",
)


class Level(Enum):
    """The optimisation level on a CPU. An accelerator always gets XLA's default.

    NONE compiles in half the time of SOME, and its programs run about four times slower.
    ONE_THREAD is SOME for a loop of small steps over a large array. XLA would share each step among
    threads, by the size of the array, and waking them takes several times longer than the step.
    COUNTING is ONE_THREAD with XLA's newer code generator, which takes a third longer to compile,
    and whose scatters are twice as fast.
    """

    NONE = 0
    SOME = 1
    FULL = 2
    ONE_THREAD = 3
    COUNTING = 4


def level_for(work: float) -> Level:
    """For a program that is expected to handle so many numbers, over all its runs."""
    if work < _WORK_WORTH_OPTIMISING:
        return Level.NONE
    return Level.SOME if work < _WORK_WORTH_EVERYTHING else Level.FULL


def compiler_options(level: Level, platform: str = "cpu") -> dict[str, Any]:
    """A level that the user has set in XLA_FLAGS is left as it is."""
    is_set = "xla_backend_optimization_level" in os.environ.get("XLA_FLAGS", "")
    if level == Level.FULL or platform != "cpu" or is_set:
        return {}
    options: dict[str, Any] = {
        "xla_backend_optimization_level": 0 if level == Level.NONE else 1,
        "xla_llvm_disable_expensive_passes": True,
        "xla_cpu_parallel_codegen_split_count": 1 if level == Level.NONE else _PARTS,
    }
    if level == Level.NONE:  # only an optimiser would read these
        for kind in ("alias_scope", "noalias", "invariant_load"):
            options[f"xla_llvm_enable_{kind}_metadata"] = False
        options["xla_disable_hlo_passes"] = ",".join([_THREADING, *_LOOP_PASSES])
    if level in (Level.ONE_THREAD, Level.COUNTING):
        options["xla_disable_hlo_passes"] = _THREADING
    if jax.__version_info__[:2] == (0, 10) and level != Level.COUNTING:  # later, it is refused
        options["xla_cpu_use_fusion_emitters"] = False
    return options
