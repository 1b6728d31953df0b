"""Results go to stdout; everything else goes to stderr."""

import sys

from jaxnb.explain.printable import printable


def notice(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def write_out(content: bytes) -> None:
    """All of it, or else an OSError. Unbuffered, one write may take only a part."""
    rest = memoryview(content)
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]
