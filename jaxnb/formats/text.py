"""A file's bytes, and the text in them."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, BinaryIO, cast

import chardet

from jaxnb.core.options.spelling import spelt

LONGEST_LINE = 2**24  # characters
_BYTES_TO_GUESS_FROM = 2**26
_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
    "cp1252",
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


def taken(lines: Iterator[str], most_lines: int, most_characters: int = LONGEST_LINE) -> list[str]:
    """The next lines, of which long ones take fewer."""
    found = []
    for line in islice(lines, most_lines):
        found.append(line)
        most_characters -= len(line)
        if most_characters < 0:
            break
    return found


def encoding_of(file: IO[bytes]) -> str:
    start = start_of(file, _BYTES_TO_GUESS_FROM)
    guess = chardet.detect(
        start, max_bytes=_BYTES_TO_GUESS_FROM, include_encodings=_ENCODINGS, compat_names=False
    )
    return (guess["encoding"] or "ascii").replace("ascii", "utf-8")  # of which ASCII is a part


def lines_of(
    file: IO[bytes], source: str, encoding: str, longest: int = LONGEST_LINE
) -> Iterator[str]:
    """From the start of the file, each ending in a line feed whatever it ended in."""
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding, newline=None)
    except LookupError:
        raise ValueError(
            f"the encoding {encoding!r} is not known; try utf-8, utf-16 or cp1252"
        ) from None
    number = 0
    try:
        for number, line in enumerate(iter(partial(text.readline, longest + 1), ""), 1):
            if len(line) > longest:
                raise ValueError(
                    f"{source}, line {number} is past the limit of {longest:,} characters"
                )
            if "\0" in line:
                raise _not_text(source, number, encoding)
            yield line.lstrip("\ufeff").rstrip("\x1a")
    except UnicodeDecodeError as error:
        # Many lines are decoded at a time, and those before the bad byte have not been counted.
        before = error.object[: error.start].decode(error.encoding, "ignore")
        n_uncounted = len(re.findall(r"\r\n?|\n", before))
        raise _not_text(source, number + n_uncounted + 1, encoding) from None
    finally:
        if not file.closed:
            text.detach()


def _not_text(source: str, line: int, encoding: str) -> ValueError:
    return ValueError(
        f"{source}, line {line}: this is not {encoding} text; "
        f"if it is text, give {spelt('encoding')}"
    )
