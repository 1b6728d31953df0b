"""How far a small file may expand. Every format is held to this before it is parsed."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate
from typing import IO, NamedTuple

# A line, an element or a cell takes a parser about as long as so many plain bytes do.
PIECE = 16
_STARTS_OF_PIECES = b"\n\r<("
_BYTES_AT_ONCE = 2**22


class TooLarge(ValueError):
    """Of a file that may be whole, but would fill the memory or run on and on."""


class Limit(NamedTuple):
    """A file may expand to `floor` bytes whatever its size, and else to `ratio` times its size."""

    floor: int
    ratio: int

    def allowed(self, size: int) -> int:
        return max(self.floor, self.ratio * size)

    def check(self, expanded: Iterable[int], size: int, problem: str, way_out: str) -> None:
        """The parts of `expanded` are asked for only until they are too much."""
        if any(total > self.allowed(size) for total in accumulate(expanded)):
            raise TooLarge(
                f"{problem}, which is past the limit for a file of {size:,} bytes; {way_out}"
            )


TEXT = Limit(2**26, 500)  # a gzipped table of mostly zeros comes close
NETWORK = Limit(2**22, 200)
WORKBOOK = Limit(2**26, 200)
SPARSE_ROWS = Limit(2**29, 32 * PIECE)
PARQUET = Limit(2**29, 200 * PIECE)


def unpacked_sizes(streams: Iterable[IO[bytes]]) -> Iterator[int]:
    """Of a compressed file's contents, a block at a time."""
    for stream in streams:
        for block in _blocks(stream):
            n_pieces = len(block) - len(block.translate(None, _STARTS_OF_PIECES))
            yield len(block) + PIECE * n_pieces


def check_rows(file: IO[bytes], n_columns: int, n_implied: int, source: str) -> None:
    """Of text, in which a short line may stand for a whole row. It leaves the file where it was."""
    place = file.tell()
    file.seek(0)
    n_lines = sum(max(block.count(b"\n"), block.count(b"\r")) for block in _blocks(file))
    size = file.tell()
    file.seek(place)
    problem = f"{source} has {n_lines:,} lines for {n_columns:,} columns"
    expanded = n_lines * (PIECE * n_columns + n_implied)
    SPARSE_ROWS.check([expanded], size, problem, "leave out columns or lines")


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, _BYTES_AT_ONCE), b"")
