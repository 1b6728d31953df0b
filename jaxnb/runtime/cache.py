"""Compiled programs on disk, in the user's own cache folder.

An entry holds machine code, so a folder that others can write to is never used. Nothing here
raises: an entry that cannot be read is a miss, and one that cannot be written is left out.
"""

import hashlib
import inspect
import io
import os
import pickle
import platform
import re
import stat
import sys
import time
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
from platformdirs import user_cache_path

from jaxnb import runtime
from jaxnb.runtime.files import replacing

MOST_BYTES = 2**28
_FREE_PART = 8  # one part in so many is cleared at a time
_DIGEST_BYTES = 32
_PACKAGE = Path(__file__).parent.parent
_LIBRARIES = ("jax", "jaxlib", "numpy", "optax")
_TRUSTED_CODE = ("jaxnb", "jax", "jaxlib", "numpy", "builtins", "copyreg", "functools")

_bytes_left = 0


def entry_for(description: object) -> Path | None:
    """Where the program of this description belongs; None if it is not to be kept."""
    if os.environ.get("JAXNB_CACHE") == "0":
        return None
    try:
        folder = _folder()
        environment = _environment()
        _Describer(spelt_out := io.BytesIO()).dump(description)
    except (OSError, RuntimeError, ImportError, pickle.PicklingError, TypeError, AttributeError):
        return None
    return folder / hashlib.sha256(environment + spelt_out.getvalue()).hexdigest()


def read(entry: Path) -> Any:
    """What was written, or None if it is absent or damaged."""
    try:
        content = entry.read_bytes()
        if hashlib.sha256(content[_DIGEST_BYTES:]).digest() != content[:_DIGEST_BYTES]:
            return None
        with suppress(OSError):
            entry.touch()  # the entries that were used longest ago go first
        return pickle.loads(content[_DIGEST_BYTES:])
    except Exception:
        return None


def write(entry: Path, value: object) -> None:
    """Whole or not at all, so that any number of processes can share the folder."""
    global _bytes_left
    with suppress(OSError, pickle.PicklingError, TypeError, AttributeError):
        content = pickle.dumps(value)
        with replacing(entry) as file:
            file.write(hashlib.sha256(content).digest() + content)
        _bytes_left -= _DIGEST_BYTES + len(content)
        if _bytes_left < 0:  # not every time: beside a busy thread, each file waits for the GIL
            _bytes_left = MOST_BYTES // _FREE_PART
            _evict(entry.parent, MOST_BYTES - _bytes_left)


def _folder() -> Path:
    home = user_cache_path("jaxnb")
    for folder in (home, home / "compiled"):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.name == "posix" and _is_open_to_others(folder, may_be_shared=folder == home):
            raise PermissionError(f"others can write to {folder}")
    return folder


def _is_open_to_others(folder: Path, may_be_shared: bool) -> bool:
    """Many systems give each user a group, and let it write to the user's folders."""
    status = folder.stat()
    forbidden = stat.S_IWOTH
    if not (may_be_shared and status.st_gid == os.getegid()):
        forbidden |= stat.S_IWGRP
    return status.st_uid != os.geteuid() or bool(status.st_mode & forbidden)


def _evict(folder: Path, most_bytes: int) -> None:
    entries = []
    for path in folder.iterdir():
        with suppress(OSError):  # another process may have removed it
            entries.append((path.stat(), path))
    size = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        size += status.st_size
        if size > most_bytes:
            path.unlink(missing_ok=True)


class _Describer(pickle.Pickler):
    """Spells out equal descriptions alike in every process, and refuses those with users' code."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.fast = True  # no references back, which depend on which objects are identical

    def reducer_override(self, value: object) -> Any:
        code: Any = inspect.unwrap(value) if callable(value) else value  # from under any jit
        if not isinstance(code, type | FunctionType):
            return NotImplemented
        if str(code.__module__).partition(".")[0] not in _TRUSTED_CODE or "<" in code.__qualname__:
            raise pickle.PicklingError("this code could change without changing the description")
        if isinstance(code, type):
            return NotImplemented
        return str, (f"{code.__module__}.{code.__qualname__}",)


def _environment() -> bytes:
    """All else that a program depends on: the code, libraries, processor and settings."""
    flags = [os.environ.get(name) for name in ("XLA_FLAGS", "LIBTPU_INIT_ARGS")]
    flags += [argument for argument in sys.argv if argument.startswith("--xla")]
    # All of JAX's options count, since each version brings new ones that shape a program.
    options = sorted(jax.config.values.items())
    digest = _digest_at_first() + repr((flags, options)).encode()
    now = time.time()
    if any(runtime.IMPORTED_AT < source.stat().st_mtime <= now for source in _sources()):
        raise RuntimeError("the code on the disk may no longer be the code that runs")
    return digest


@cache
def _sources() -> list[Path]:
    return sorted(_PACKAGE.rglob("*.py"))


@cache
def _digest_at_first() -> bytes:
    digest = hashlib.sha256()
    for source in _sources():
        digest.update(source.read_bytes())
    versions = [sys.version, *map(version, _LIBRARIES)]
    digest.update(repr((versions, _processor())).encode())
    return digest.digest()


def _processor() -> list[str]:
    """Code that was compiled for one processor's instructions can crash another."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as file:
        if features := re.findall(r"^(?:model name|flags|Features)\s*:.*", file.read(8192), re.M):
            return sorted(set(features))
    return [platform.machine(), platform.node()]
