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
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Shaped

from jaxnb.runtime.files import replacing

FORMAT = "jaxnb"
MOST_BYTES = 2**32
_ROOM_FOR_JSON = 2**28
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
    OverflowError,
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
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        _add(archive, _DOCUMENT, json.dumps(whole, allow_nan=False).encode())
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
            return _document(archive, newest_version)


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


def _add(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    # ZipInfo's fixed date makes equal models give equal files.
    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _document(archive: zipfile.ZipFile, newest_version: int) -> Document:
    size = sum(member.file_size for member in archive.infolist())
    if size > MOST_BYTES:
        raise Refusal(f"unpacks to {size / 1e9:.1f} GB, and the limit for a model file is 4 GiB")
    if _DOCUMENT not in archive.namelist():
        raise Refusal("is not a jaxnb model file")
    whole = json.loads(archive.read(_DOCUMENT))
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
    content = _decoded(whole["content"], archive)
    if not isinstance(content, Record):
        raise ValueError("it holds no model")
    return Document(version, content)


def _encoded(value: Any, arrays: list[AnyArray]) -> Json:
    """JSON for `value`, with its arrays set aside in `arrays`."""
    if isinstance(value, np.generic) and value.dtype.kind != "M":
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
    if callable(value):
        raise ValueError(f"{value!r} is a function, and a model file holds no code")
    raise ValueError(
        f"{value!r} cannot go in a model file, which holds only text, numbers, booleans and dates"
    )


def _decoded(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case list():
            return [_decoded(item, archive) for item in value]
        case {"record": str(name), "fields": fields}:
            return Record(name, {field: _decoded(item, archive) for field, item in fields.items()})
        case {"array": number}:
            # Reading a member whole is what checks its CRC.
            member = archive.read(f"arrays/{number}.npy")
            return np.load(io.BytesIO(member), allow_pickle=False)[()]
        case {"objects": items}:
            return np.fromiter(_decoded(items, archive), object, len(items))
        case {"pairs": pairs}:
            return dict(_decoded(pairs, archive))
        case {"tuple": items}:
            return tuple(_decoded(items, archive))
        case {"float": text}:
            return float(text)
        case dict():
            raise ValueError(f"unknown entry {list(value)}")
    return value
