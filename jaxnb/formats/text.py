"""A file's bytes, and the text in them."""

import codecs
import gzip
import sys
import zlib
from os import PathLike
from pathlib import Path

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def read_bytes(path: str | PathLike[str]) -> bytes:
    """Unpacked if it is gzipped. "-" is standard input."""
    content = sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes()
    try:
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is a damaged gzip file ({error})") from None


def encoding_of(content: bytes) -> str:
    """By the byte-order mark; else UTF-16 if every other byte is zero, UTF-8 if it is valid, or Windows-1252."""
    if marked := next((name for mark, name in _MARKS if content.startswith(mark)), None):
        return marked
    even, odd = (content[start:4096:2].count(0) for start in (0, 1))
    if max(even, odd) > max(4 * min(even, odd), len(content[:4096]) / 8):
        return "utf-16-be" if even > odd else "utf-16-le"
    if content.isascii():
        return "utf-8"
    # A few bad bytes among many good sequences are damage to UTF-8, not another encoding.
    lenient = content.decode(errors="replace")
    bad = lenient.count("\ufffd") - content.count("\ufffd".encode())
    return "utf-8" if 2 * bad <= len(lenient) - len(lenient.encode("ascii", "ignore")) else "cp1252"


def decoded(content: bytes, source: object, encoding: str | None = None) -> str:
    """With every line ending in a line feed."""
    encoding = encoding or encoding_of(content)
    try:
        text = content.decode(encoding)
    except LookupError:
        raise ValueError(f"the encoding {encoding!r} is not known; try utf-8, utf-16 or cp1252") from None
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ValueError(
            f"{source}, line {line}: this is not {encoding} text; name the encoding with --encoding"
        ) from None
    if "\0" in text:
        raise ValueError(
            f"{source}, line {text.count(chr(10), 0, text.index(chr(0))) + 1}: this is not text, as it holds a NUL"
        )
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
