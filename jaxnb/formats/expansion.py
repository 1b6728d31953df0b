"""How far a small file may expand. Every format is held to this before it is parsed."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO

# A line, an element or a cell takes a parser about as long as so many plain bytes do.
PIECE = 16
_STARTS_OF_PIECES = b"\n\r<("
_BYTES_AT_ONCE = 2**22


class TooLarge(ValueError):
    """Of a file that may be whole, but would fill the memory or run on and on."""


class Allowance:
    """A file may expand to `floor` bytes whatever its size, and else to `ratio` times its size."""

    def __init__(self, floor: int, ratio: int, size: int) -> None:
        self.size = size
        self.left: float = max(floor, ratio * size)

    def spend(self, n_bytes: float, problem: str, way_out: str) -> None:
        self.left -= n_bytes
        if self.left < 0:
            limit = f"the limit for a file of {self.size:,} bytes"
            raise TooLarge(f"{problem}, which is past {limit}; {way_out}")


Limit = Callable[[int], Allowance]  # for a file of that size

TEXT = partial(Allowance, 2**26, 500)  # a gzipped table of mostly zeros comes close
NETWORK = partial(Allowance, 2**22, 200)
WORKBOOK = partial(Allowance, 2**26, 200)
SPARSE_ROWS = partial(Allowance, 2**29, 32 * PIECE)
PARQUET = partial(Allowance, 2**29, 200 * PIECE)


def check_unpacked(
    streams: Iterable[IO[bytes]], allowance: Allowance, source: str, way_out: str
) -> None:
    """Of a compressed file's contents."""
    for block in chain.from_iterable(map(_blocks, streams)):
        n_pieces = len(block) - len(block.translate(None, _STARTS_OF_PIECES))
        allowance.spend(len(block) + PIECE * n_pieces, f"{source} unpacks to too much", way_out)


def check_rows(file: IO[bytes], n_columns: int, n_implied: int, source: str) -> None:
    """Of text, in which a short line may stand for a whole row. It leaves the file where it was."""
    place = file.tell()
    file.seek(0)
    n_lines = sum(max(block.count(b"\n"), block.count(b"\r")) for block in _blocks(file))
    size = file.tell()
    file.seek(place)
    problem = f"{source} has {n_lines:,} lines for {n_columns:,} columns"
    expanded = n_lines * (PIECE * n_columns + n_implied)
    SPARSE_ROWS(size).spend(expanded, problem, "leave out columns or lines")


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, _BYTES_AT_ONCE), b"")
