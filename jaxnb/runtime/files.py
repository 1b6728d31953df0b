"""Writing a file whole or not at all."""

import errno
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_OPEN_FILES = Path("/proc/self/fd")


def check_writable(path: Path, inputs: Iterable[Path]) -> None:
    """Catch a mistaken output path before the work is done, or an input is overwritten."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "no such folder", str(path.parent))
    if path.is_file() and any(source.exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"{path} is also an input; write to another file")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended well, and not before."""
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe cannot be replaced
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with _drafted(draft) as file:
            if target.exists():
                handle = file.fileno() if os.chmod in os.supports_fd else draft
                os.chmod(handle, target.stat().st_mode)  # noqa: PTH101
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _drafted(draft: Path) -> Iterator[BinaryIO]:
    """On Linux it gets its name only when it is whole, so even a killed process leaves nothing."""
    try:
        _OPEN_FILES.stat()
        descriptor = os.open(draft.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except (AttributeError, OSError):
        descriptor = None
    with draft.open("xb") if descriptor is None else os.fdopen(descriptor, "wb") as file:
        yield file
        if descriptor is not None:
            # Only with a folder's descriptor, which the full path overrules, is the link followed.
            os.link(_OPEN_FILES / str(descriptor), draft, src_dir_fd=descriptor)
