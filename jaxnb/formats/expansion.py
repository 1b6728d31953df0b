"""How far a small file may expand. Every format is held to this before it is parsed."""

from collections.abc import Iterator
from functools import partial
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

    def check(self, expanded: int, size: int, problem: str, way_out: str) -> None:
        if expanded > max(self.floor, self.ratio * size):
            raise TooLarge(
                f"{problem}, which is past the limit for a file of {size:,} bytes; {way_out}"
            )


TEXT = Limit(2**26, 500)  # a gzipped table of mostly zeros comes close
NETWORK = Limit(2**22, 200)
WORKBOOK = Limit(2**26, 200)
SPARSE_ROWS = Limit(2**29, 32 * PIECE)
PARQUET = Limit(2**29, 200 * PIECE)


def check_unpacked(
    limit: Limit, streams: Iterator[IO[bytes]], size: int, source: str, way_out: str
) -> None:
    """Of a compressed file's contents. It stops reading them as soon as they are too much."""
    expanded = 0
    for stream in streams:
        for block in _blocks(stream):
            n_pieces = len(block) - len(block.translate(None, _STARTS_OF_PIECES))
            expanded += len(block) + PIECE * n_pieces
            limit.check(expanded, size, f"{source} unpacks to too much", way_out)


def check_rows(file: IO[bytes], n_columns: int, n_implied: int, source: str) -> None:
    """Of text, in which a short line may stand for a whole row. It leaves the file where it was."""
    place = file.tell()
    file.seek(0)
    n_lines = sum(max(block.count(b"\n"), block.count(b"\r")) for block in _blocks(file))
    size = file.tell()
    file.seek(place)
    problem = f"{source} has {n_lines:,} lines for {n_columns:,} columns"
    SPARSE_ROWS.check(
        n_lines * (PIECE * n_columns + n_implied), size, problem, "leave out columns or lines"
    )


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, _BYTES_AT_ONCE), b"")
