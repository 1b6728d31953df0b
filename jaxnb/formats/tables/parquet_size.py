"""What a Parquet file expands to. It stores a text only once, however many cells repeat it."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import IO

import pyarrow as pa
from pyarrow import compute, parquet

from jaxnb.formats.expansion import PARQUET, PIECE
from jaxnb.formats.tables.origin import Origin
from jaxnb.formats.text import size_of

Part = IO[bytes] | Path

_ROWS_AT_ONCE = 2**20
_ELEMENT = 8  # the bytes that an element of a list takes while it is read


def check_size(parts: Sequence[Part], names: set[str], origin: Origin) -> None:
    """Of these columns. A chunk is charged its share of the whole."""
    size = sum(part.stat().st_size if isinstance(part, Path) else size_of(part) for part in parts)
    n_rows = sum(parquet.read_metadata(part).num_rows for part in parts)
    share = origin.rows / n_rows if origin.rows and origin.rows < n_rows else 1
    way_out = "read it in chunks"
    problem = f"{origin.source} has {n_rows:,} rows of {len(names):,} columns"
    PARQUET(size).spend(share * PIECE * n_rows * len(names), problem, way_out)
    allowance = PARQUET(size)
    for part in parts:
        for name, n_bytes in _expanded(part, names, int(allowance.left)):
            problem = f"{origin.source}: column {name!r} expands to too much"
            allowance.spend(share * n_bytes, problem, f"{way_out}, or save it without that column")


def _expanded(part: Part, names: set[str], allowed: int) -> Iterator[tuple[str, int]]:
    """Of the lists and texts in these columns, measured in a small share of what is `allowed`."""
    file = parquet.ParquetFile(part)
    footer = file.metadata
    columns = [path[0] for path in file.reader.column_paths]
    leaves = {
        number: leaf
        for number, leaf in enumerate(footer.schema)
        if columns[number] in names and (leaf.max_repetition_level or "BYTE" in leaf.physical_type)
    }
    if not leaves:  # asking pyarrow for no rows of no columns would crash it
        return
    # Opening a group raises on a damaged footer, where `column` below would end the process.
    for group in range(footer.num_row_groups):
        next(file.reader.iter_batches(0, [group], list(leaves)), None)  # reads no row
    # The texts, each with the size of the longest that it could hold.
    texts: dict[str, int] = {}
    deltas = set()  # those that may repeat the start of the one before
    for group, number in product(range(footer.num_row_groups), leaves):
        chunk = footer.row_group(group).column(number)
        for_values = chunk.num_values * max(_ELEMENT, leaves[number].length)
        yield columns[number], for_values + chunk.total_uncompressed_size
        if chunk.physical_type == "BYTE_ARRAY":
            path = chunk.path_in_schema
            texts[path] = max(texts.get(path, 1), chunk.total_uncompressed_size)
            if any(name.startswith("DELTA") for name in chunk.encodings):
                deltas.add(path)

    # As dictionaries, texts stay unrepeated. Deltas cannot be read so, and go in small batches.
    shared = list(texts.keys() - deltas)
    file = parquet.ParquetFile(part, metadata=footer, read_dictionary=shared)
    n_rows = allowed // (1 + 4 * sum(texts[path] for path in deltas)) + 1
    for paths, batch_size in ((shared, _ROWS_AT_ONCE), (deltas, min(n_rows, _ROWS_AT_ONCE))):
        for batch in file.iter_batches(batch_size, columns=list(paths)) if paths else ():
            yield from zip(batch.column_names, map(_length_of_texts, batch.columns), strict=True)


def _length_of_texts(array: pa.Array) -> int:
    if isinstance(array, pa.ExtensionArray):
        return _length_of_texts(array.storage)
    if pa.types.is_struct(array.type):
        return sum(map(_length_of_texts, array.flatten()))
    if pa.types.is_nested(array.type):
        return _length_of_texts(array.values)
    if not pa.types.is_dictionary(array.type):
        return array.nbytes
    lengths = compute.binary_length(array.dictionary).take(array.indices)
    return compute.sum(lengths).as_py() or 0
