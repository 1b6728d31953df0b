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
from os import PathLike
from pathlib import Path
from typing import IO, BinaryIO, cast

import chardet

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.expansion import Limit, check_unpacked

LONGEST_LINE = 2**24  # characters
# Chardet is sure of Unicode, but guesses at code pages: given more, it misreads Western text.
CODE_PAGE = "cp1252"
_WORD_BEYOND_ASCII = re.compile(r"\w{0,20}[^\0-\x7f]{1,20}\w{0,20}")
_BYTES_TO_GUESS_FROM = 2**26
_WIDE_FORMS = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", *_WIDE_FORMS, CODE_PAGE)


def source_name(path: str | PathLike[str]) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextmanager
def opened(path: str | PathLike[str], limit: Limit) -> Iterator[IO[bytes]]:
    """A file that can be read more than once, unpacked if it is gzipped. "-" is standard input."""
    with ExitStack() as stack:
        is_piped = str(path) == "-"
        file = sys.stdin.buffer if is_piped else stack.enter_context(Path(path).open("rb"))
        if is_piped or not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        if start_of(file, 2) == b"\x1f\x8b":
            file = _unpacked(file, source_name(path), limit)
        yield file


def _unpacked(file: IO[bytes], source: str, limit: Limit) -> BinaryIO:
    allowance = limit(size_of(file))
    unpacked = cast(BinaryIO, gzip.GzipFile(fileobj=file, mode="rb"))
    try:
        check_unpacked([unpacked], allowance, source, "if it is meant, unpack it first")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{source} is a damaged gzip file ({error})") from None
    unpacked.seek(0)
    return unpacked


def size_of(file: IO[bytes]) -> int:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return size


def start_of(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    start = file.read(size)
    file.seek(0)
    return start


def encoding_of(file: IO[bytes]) -> str:
    start = start_of(file, _BYTES_TO_GUESS_FROM)
    guess = chardet.detect(
        start, max_bytes=_BYTES_TO_GUESS_FROM, include_encodings=_ENCODINGS, compat_names=False
    )
    return "utf-8" if guess["encoding"] in (None, "ascii") else str(guess["encoding"])


def doubt_about_code_page(lines: Iterator[str], source: str) -> str:
    """With the first word that depends on it, so that the user can tell whether it is right."""
    doubt = f"{source} is not Unicode, so its encoding is a guess"
    for number, line in enumerate(lines, 1):
        if not line.isascii() and (word := _WORD_BEYOND_ASCII.search(line)):
            return f"{doubt}: by {CODE_PAGE}, line {number} has {word[0]!r}"
    return doubt


def lines_of(
    file: IO[bytes], source: str, encoding: str, longest: int = LONGEST_LINE
) -> Iterator[str]:
    """From the start of the file, each ending in a line feed whatever it ended in."""
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding, newline=None)
    except LookupError:
        raise ValueError(f"{encoding!r} is no known encoding; try utf-8 or cp1252") from None
    number = 0
    try:
        for number, line in enumerate(iter(partial(text.readline, longest + 1), ""), 1):
            if len(line) > longest:
                limit = f"the limit of {longest:,} characters"
                raise ValueError(f"{source}, line {number} is past {limit}")
            if "\0" in line:
                raise _not_text(source, number, encoding)
            yield line if number > 1 else line.removeprefix("\ufeff")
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
