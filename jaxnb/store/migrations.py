"""Brings the document of an older file up to date, before any object is built from it.

To change what a file holds, describe the new records in `versions.py`, raise its `VERSION`, and add
the step from the version before to `STEPS`.
"""

from collections.abc import Callable

from jaxnb.store.container import Document, Record, map_records
from jaxnb.store.versions import FIELDS_NEW_IN_2, FIELDS_NEW_IN_3, NONE_IF_EMPTY_IN_3


def _to_version_2(record: Record) -> Record:
    return Record(record.name, record.fields | FIELDS_NEW_IN_2.get(record.name, {}))


def _to_version_3(record: Record) -> Record:
    names = NONE_IF_EMPTY_IN_3.get(record.name, ())
    changed: dict[str, object] = {
        name: None for name in names if _is_empty(record.fields.get(name))
    }
    if record.name == "schema" and isinstance(reading := record.fields.get("reading"), dict):
        changed["reading"] = reading | {"last_year": 2068}  # as its training file was read
    return Record(record.name, record.fields | changed | FIELDS_NEW_IN_3.get(record.name, {}))


def _is_empty(field: object) -> bool:
    if isinstance(field, Record):
        return all(map(_is_empty, field.fields.values()))
    return getattr(field, "size", None) == 0


# `STEPS[n]` is given every record of a file of version n, the innermost first, and returns it as
# version n + 1 has it.
STEPS: dict[int, Callable[[Record], Record]] = {1: _to_version_2, 2: _to_version_3}


def migrated(document: Document, version: int) -> Document:
    """The document as `version` would have it, one step at a time."""
    while document.version < version:
        content = map_records(STEPS[document.version], document.content)
        document = Document(document.version + 1, content)
    return document
