"""A file's bytes, and the text in them."""

import codecs
import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO, BinaryIO, cast

from jaxnb.core.spelling import spelt

LONGEST_LINE = 2**24  # characters
_BLOCK = 2**20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def source_name(path: str | PathLike[str]) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextmanager
def opened(path: str | PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that can be read more than once, unpacked if it is gzipped. "-" is standard input."""
    with ExitStack() as stack:
        is_piped = str(path) == "-"
        file = sys.stdin.buffer if is_piped else stack.enter_context(Path(path).open("rb"))
        if is_piped or not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        if start_of(file, 2) == b"\x1f\x8b":
            unpacked = stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb"))
            file = cast(BinaryIO, unpacked)
        try:
            yield file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{source_name(path)} is a damaged gzip file ({error})") from None


def start_of(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    start = file.read(size)
    file.seek(0)
    return start


def encoding_of(file: IO[bytes]) -> str:
    """Guess the encoding.

    A byte-order mark settles it. Without one, it is UTF-16 if every other byte is zero, UTF-8 if
    that is valid, and otherwise Windows-1252.
    """
    start = start_of(file, 4096)
    for mark, name in _MARKS:
        if start.startswith(mark):
            return name
    even = start[::2].count(0)
    odd = start[1::2].count(0)
    if max(even, odd) > max(4 * min(even, odd), len(start) / 8):
        return "utf-16-be" if even > odd else "utf-16-le"
    # A few bad bytes among many good sequences are damage to UTF-8, not another encoding.
    block = _first_block_beyond_ascii(file)
    lenient = block.decode(errors="replace")
    n_bad = lenient.count("\ufffd") - block.count("\ufffd".encode())
    n_beyond_ascii = len(lenient) - len(lenient.encode("ascii", "ignore"))
    return "utf-8" if 2 * n_bad <= n_beyond_ascii else "cp1252"


def _first_block_beyond_ascii(file: IO[bytes]) -> bytes:
    while block := file.read(_BLOCK) + file.readline(_BLOCK):
        if not block.isascii():
            return block
    return b""


def lines_of(
    file: IO[bytes], source: str, encoding: str, longest: int = LONGEST_LINE
) -> Iterator[str]:
    """From the start of the file, each ending in a line feed whatever it ended in."""
    file.seek(0)
    try:
        # An undecodable byte comes through as NUL, which no text has, so its line can be named.
        text = io.TextIOWrapper(file, encoding, errors="jaxnb.nul", newline=None)
    except LookupError:
        raise ValueError(
            f"the encoding {encoding!r} is not known; try utf-8, utf-16 or cp1252"
        ) from None
    try:
        for number, line in enumerate(iter(partial(text.readline, longest + 1), ""), 1):
            if len(line) > longest:
                raise ValueError(
                    f"{source}, line {number} is past the limit of {longest:,} characters"
                )
            if "\0" in line:
                raise ValueError(
                    f"{source}, line {number}: this is not {encoding} text; "
                    f"if it is text, give {spelt('encoding')}"
                )
            yield line.lstrip("\ufeff").rstrip("\x1a")
    finally:
        if not file.closed:
            text.detach()


codecs.register_error("jaxnb.nul", lambda error: ("\0", getattr(error, "end", 0)))
