"""Results go to stdout; everything else goes to stderr."""

import sys

from jaxnb.explain.printable import printable


def notice(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)
