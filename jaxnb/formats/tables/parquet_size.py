"""What a Parquet file expands to. It stores a text only once, however many cells repeat it."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import IO

import pyarrow as pa
from pyarrow import compute, parquet

from jaxnb.formats.expansion import PIECE

Part = IO[bytes] | Path

_ROWS_AT_ONCE = 2**20


def expanded_sizes(part: Part, allowed: int) -> Iterator[int]:
    """Of its pages, lists and texts. Measuring them takes a small share of what is `allowed`."""
    footer = parquet.read_metadata(part)
    # The columns of text, each with the size of the longest that it could hold.
    texts: dict[str, int] = {}
    deltas = set()  # those in which a text may repeat the start of the one before
    for number, leaf in product(range(footer.num_row_groups), range(footer.num_columns)):
        group = footer.row_group(number)
        chunk = group.column(leaf)
        yield chunk.total_uncompressed_size + PIECE * max(chunk.num_values - group.num_rows, 0)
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
            yield from map(_length_of_texts, batch.columns)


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
