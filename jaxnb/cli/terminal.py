"""Results go to stdout; everything else goes to stderr."""

import re
import sys

from jaxnb.explain.printable import printable

# Control codes, but for the line feed and the tab; and the marks that reverse text.
_ACTS_ON_A_TERMINAL = re.compile(
    "[\\x00-\\x08\\x0b-\\x1f\\x7f-\\x9f\\u202a-\\u202e\\u2066-\\u2069]"
)


def notice(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def for_stdout(text: str) -> str:
    """A terminal gets control codes spelt out. A file or a pipe gets users' text as it is."""
    if not sys.stdout.isatty():
        return text
    text, n_codes = _ACTS_ON_A_TERMINAL.subn(lambda found: printable(found[0]), text)
    if n_codes:
        notice("Control codes are spelt out below. To keep them, send the output to a file.")
    return text


def write_out(content: bytes) -> None:
    """All of it, or else an OSError."""
    if sys.stdout.isatty():  # a large table for a pipe is not copied
        content = for_stdout(content.decode()).encode()
    sys.stdout.flush()
    rest = memoryview(content)  # unbuffered, one write may take only a part
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]
