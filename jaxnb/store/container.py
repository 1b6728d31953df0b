"""The container: a zip archive of one JSON document and NumPy arrays.

It knows values, limits and damage, and nothing of what a record means.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Shaped

from jaxnb.runtime.files import replacing

FORMAT = "jaxnb"
MOST_BYTES = 2**32
_ROOM_FOR_JSON = 2**28
# A file may unpack only to what a real model of its size could. Each pair is an allowance, and
# what is added for each byte of the file.
_MOST_UNPACKED = (2**20, 1100)  # deflate can do no better than 1,032 to 1
_MOST_JSON = (2**26, 128)
_MOST_VALUES = (2**21, 8)  # in the JSON, each of which takes about 100 bytes of memory
_DOCUMENT = "model.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
    MemoryError,
    ArithmeticError,
    AssertionError,
    SyntaxError,  # in an array's header
    TokenError,
)

Json = bool | int | float | str | list["Json"] | dict[str, "Json"] | None
AnyArray = Shaped[np.ndarray, "..."]


@dataclass(frozen=True)
class Record:
    """An object as a file has it: under its stored name, with its fields under theirs."""

    name: str
    fields: dict[str, Any]


class Document(NamedTuple):
    """What a file holds, before any object is built."""

    version: int
    content: Record


class Refusal(Exception):
    """The file is whole, but not one that this release can read. The message follows its name."""


def write(document: Document, path: str | PathLike[str]) -> None:
    """Write the file, whole or not at all."""
    arrays: list[AnyArray] = []
    content = _encoded(document.content, arrays)
    size = sum(array.nbytes for array in arrays)
    if size > MOST_BYTES - _ROOM_FOR_JSON:
        raise ValueError(
            f"the model takes {size / 1e9:.1f} GB, which is too large for a model file; "
            "fit a smaller one"
        )
    whole = {"format": FORMAT, "version": document.version, "content": content}
    text = json.dumps(whole, allow_nan=False).encode()
    # A huge document that repeats itself would pack so well that it looked like a bomb.
    is_huge = len(text) > _MOST_JSON[0] or _n_values(text) > _MOST_VALUES[0]
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        _add(archive, _DOCUMENT, text, level=0 if is_huge else None)
        for number, array in enumerate(arrays):
            buffer = io.BytesIO()
            np.save(buffer, array, allow_pickle=False)
            _add(archive, f"arrays/{number}.npy", buffer.getvalue())


def read(path: str | PathLike[str], newest_version: int) -> Document:
    """The document in a file. One that is damaged, foreign or too new raises ValueError."""
    with Path(path).open("rb") as file, blaming(path):
        if file.read(2) != b"PK":
            raise Refusal("is not a jaxnb model file")
        with zipfile.ZipFile(file) as archive:
            return _document(archive, newest_version, file.seek(0, io.SEEK_END))


@contextmanager
def blaming(path: str | PathLike[str]) -> Iterator[None]:
    """Turn whatever a bad file causes into a ValueError that names the file."""
    try:
        yield
    except Refusal as refusal:
        raise ValueError(f"{path} {refusal}") from None
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged or cut short ({error})") from None


def map_records(function: Callable[[Record], Any], value: Any) -> Any:
    """`value`, with `function` applied to each record in it, the innermost first."""
    match value:
        case Record(name, fields):
            return function(Record(name, map_records(function, fields)))
        case dict():
            return {key: map_records(function, item) for key, item in value.items()}
        case list() | tuple():
            return type(value)(map_records(function, item) for item in value)
    return value


def _add(archive: zipfile.ZipFile, name: str, content: bytes, level: int | None = None) -> None:
    # ZipInfo's fixed date makes equal models give equal files.
    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, level)


def _n_values(text: bytes) -> int:
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def _check_within(limit: tuple[int, int], amount: int, file_size: int) -> None:
    allowance, per_byte = limit
    if amount > allowance + per_byte * file_size:
        raise Refusal(f"unpacks to more than a model file of {file_size:,} bytes can hold")


def _document(archive: zipfile.ZipFile, newest_version: int, file_size: int) -> Document:
    size = sum(member.file_size for member in archive.infolist())
    if size > MOST_BYTES:
        raise Refusal(f"unpacks to {size / 1e9:.1f} GB, and the limit for a model file is 4 GiB")
    if _DOCUMENT not in archive.namelist():
        raise Refusal("is not a jaxnb model file")
    _check_within(_MOST_UNPACKED, size, file_size)
    _check_within(_MOST_JSON, archive.getinfo(_DOCUMENT).file_size, file_size)
    text = _member(archive, _DOCUMENT)
    _check_within(_MOST_VALUES, _n_values(text), file_size)
    whole = json.loads(text)
    if not isinstance(whole, dict) or whole.get("format") != FORMAT:
        raise Refusal("is not a jaxnb model file")
    version = whole["version"]
    if version > newest_version:
        raise Refusal(
            f"has format version {version}, and this jaxnb reads up to {newest_version}; "
            "upgrade jaxnb"
        )
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"there is no format version {version}")
    content = _decoded(whole["content"], partial(_array, archive, set()))
    if not isinstance(content, Record):
        raise ValueError("it holds no model")
    map_records(partial(_check_counts, size), content)
    return Document(version, content)


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Whole, which checks its CRC. Only deflate stops unpacking at the size that is declared."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Refusal("is not packed as a jaxnb model file is")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _array(archive: zipfile.ZipFile, used: set[str], number: int) -> Any:
    name = f"arrays/{number}.npy"
    if name in used:
        raise ValueError(f"it uses {name} twice")
    used.add(name)
    content = _member(archive, name)
    array = np.load(io.BytesIO(content), allow_pickle=False)
    if array.size > len(content) or max(array.shape, default=0) > max(len(content), 2**20):
        raise ValueError(f"{name} has no room for its shape")
    return array[()]


def _check_counts(size: int, record: Record) -> Record:
    """The levels and states that a file counts must be in it, before room is made for them."""
    for name in ("n_levels", "n_states"):
        if np.abs(np.array(record.fields.get(name, 0), float)).sum() > size:
            raise ValueError(f"its {name} are more than it holds")
    return record


def _encoded(value: Any, arrays: list[AnyArray]) -> Json:
    """JSON for `value`, with its arrays set aside in `arrays`."""
    if isinstance(value, np.generic) and value.dtype.kind not in "Mm":
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Record):
        fields = {name: _encoded(item, arrays) for name, item in value.fields.items()}
        return {"record": value.name, "fields": fields}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": _encoded(value.tolist(), arrays)}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        arrays.append(np.asarray(value))
        return {"array": len(arrays) - 1}
    if isinstance(value, Mapping):
        return {"pairs": [_encoded(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_encoded(item, arrays) for item in value]}
    if isinstance(value, list | set | frozenset | range) or hasattr(value, "to_list"):
        return [_encoded(item, arrays) for item in value]
    if type(value).__name__ == "Interval":  # a label from pandas.cut
        ends = [
            end if isinstance(end, Real) else end.to_numpy() for end in (value.left, value.right)
        ]
        zone = getattr(value.left, "tz", None)
        return {"interval": _encoded([*ends, value.closed, zone and str(zone)], arrays)}
    if callable(value):
        raise ValueError(f"{value!r} is a function, and a model file holds no code")
    raise ValueError(
        f"{value!r} cannot go in a model file, which holds only text, numbers, booleans and dates"
    )


def _decoded(value: Any, array: Callable[[int], Any]) -> Any:
    match value:
        case list():
            return [_decoded(item, array) for item in value]
        case {"record": str(name), "fields": fields}:
            return Record(name, {field: _decoded(item, array) for field, item in fields.items()})
        case {"array": number}:
            return array(number)
        case {"interval": [left, right, closed, zone]}:
            return _interval(_decoded(left, array), _decoded(right, array), closed, zone)
        case {"objects": items}:
            return np.fromiter(_decoded(items, array), object, len(items))
        case {"pairs": pairs}:
            return dict(_decoded(pairs, array))
        case {"tuple": items}:
            return tuple(_decoded(items, array))
        case {"float": text}:
            return float(text)
        case dict():
            raise ValueError(f"unknown entry {list(value)}")
    return value


def _interval(left: Any, right: Any, closed: str, zone: str | None) -> object:
    """Without pandas, its text."""
    try:
        from pandas import Index, Interval
    except ImportError:
        opening = "[" if closed in ("left", "both") else "("
        closing = "]" if closed in ("right", "both") else ")"
        return f"{opening}{left}, {right}{closing}"
    ends = Index([left, right])
    if zone:
        ends = ends.tz_localize("UTC").tz_convert(zone)
    return Interval(*ends.tolist(), closed)
