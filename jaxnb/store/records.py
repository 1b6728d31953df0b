"""Between objects in memory and the records that a file keeps of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from jaxnb.core.options.checks import listed
from jaxnb.store.container import Record, Refusal, map_records


@dataclass(frozen=True)
class RecordType:
    """How a file keeps the objects of one class.

    Attributes:
        home: The class, as "module:name". It is imported only for a file that holds one.
        fields: The stored fields, in order.
        optional: Those of them that early files lack. Loading gives them their defaults.
        renamed: The name in memory of each stored field that has another there.
        not_stored: The fields in memory that a file leaves out. Loading gives them their defaults.
    """

    home: str
    fields: tuple[str, ...]
    optional: tuple[str, ...] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)
    not_stored: tuple[str, ...] = ()

    def in_memory(self, stored_field: str) -> str:
        return self.renamed.get(stored_field, stored_field)

    def imported(self) -> type:
        module, name = self.home.split(":")
        return getattr(import_module(module), name)


def to_records(value: Any, types: Mapping[str, RecordType]) -> Any:
    """`value`, with a record in place of each object whose class is among `types`."""
    names = {record_type.home: name for name, record_type in types.items()}

    def stored(value: Any) -> Any:
        kind = type(value)
        name = names.get(f"{kind.__module__}:{kind.__name__}")
        if name is not None:
            fields = _fields_of(value, types[name])
            return Record(name, stored(fields))
        if isinstance(value, Mapping):
            return {key: stored(item) for key, item in value.items()}
        if isinstance(value, tuple):
            return tuple(map(stored, value))
        if isinstance(value, list):
            return list(map(stored, value))
        return value

    return stored(value)


def from_records(content: Record, types: Mapping[str, RecordType]) -> Any:
    """The object that `content` describes. A file can ask for no class that is not in `types`."""
    return map_records(lambda record: _built(record, types), content)


def _fields_of(instance: object, record_type: RecordType) -> dict[str, Any]:
    return {name: getattr(instance, record_type.in_memory(name)) for name in record_type.fields}


def _built(record: Record, types: Mapping[str, RecordType]) -> object:
    if record.name not in types:
        raise Refusal(f"holds a {record.name!r}, which this jaxnb does not know; upgrade jaxnb")
    record_type = types[record.name]
    required = [name for name in record_type.fields if name not in record_type.optional]
    absent = [name for name in required if name not in record.fields]
    if absent:
        raise Refusal(f"is damaged: its {record.name!r} record lacks {listed(absent)}")
    unknown = [name for name in record.fields if name not in record_type.fields]
    if unknown:
        raise Refusal(
            f"has {listed(unknown)} in its {record.name!r} record, "
            "which this jaxnb does not know; upgrade jaxnb"
        )
    fields = {record_type.in_memory(name): item for name, item in record.fields.items()}
    return record_type.imported()(**fields)
