"""A process that was forked after JAX started lacks XLA's threads, and would hang."""

import os
from contextlib import suppress
from pathlib import Path

import jax

_THIS_PROCESS = Path("/proc/self")
_FORKED_WITHOUT_EXEC = 0x40  # among a Linux process's flags

_checked_process: int | None = None


def refuse_a_forked_process() -> None:
    global _checked_process
    if _checked_process == os.getpid():
        return
    if _checked_process is not None or _has_inherited_jax():
        raise RuntimeError(
            "JAX cannot run in a process that was forked after it started; start workers with "
            'multiprocessing.get_context("spawn"), or use JAX only after forking'
        )
    _checked_process = os.getpid()


def _has_inherited_jax() -> bool:
    """The parent may have started JAX without jaxnb. Only Linux, where forking is usual, tells."""
    jax.devices()  # which starts XLA's threads, unless the parent did
    with suppress(OSError):
        flags = int((_THIS_PROCESS / "stat").read_bytes().rpartition(b")")[2].split()[6])
        names = (path.read_bytes() for path in _THIS_PROCESS.glob("task/*/comm"))
        return bool(flags & _FORKED_WITHOUT_EXEC) and not any(b"XLA" in name for name in names)
    return False
