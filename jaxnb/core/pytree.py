"""Frozen dataclasses that are pytrees: the form of every Config, Model and Dataset."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any, TypeVar, dataclass_transform

import jax
import numpy as np
from jax.tree_util import Partial

from jaxnb.core.summary import summary

T = TypeVar("T")

_STATIC_RECORDS: dict[str, type] = {}


def static(**settings: Any) -> Any:
    """A field that shapes the compiled program. All other fields are traced."""
    return dataclasses.field(metadata={"static": True}, **settings)


def is_name_or_function(value: object) -> bool:
    """A `jax.tree_util.Partial` is neither: it is a pytree, whose arguments are traced."""
    return isinstance(value, str) or (callable(value) and not isinstance(value, Partial))


def traced_fields(record: Any) -> list[str]:
    """The names of the fields that can be traced, of a dataclass or an instance."""
    fields = dataclasses.fields(record)
    return [field.name for field in fields if field.metadata.get("static") is not True]


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass that JAX knows, whose repr gives its arrays by their shapes."""
    if "__repr__" not in vars(cls):
        cls.__repr__ = summary  # type: ignore[method-assign]
    return registered(dataclasses.dataclass(frozen=True, repr=False)(cls))


def registered(cls: type[T]) -> type[T]:
    """Register a dataclass with JAX. A field's `static` may also be a test of its value."""
    traced = traced_fields(cls)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.name not in traced]
    marks = {field.name: field.metadata.get("static") for field in fields}
    tests = {name: mark for name, mark in marks.items() if callable(mark)}
    keys = {name: jax.tree_util.GetAttrKey(name) for name in traced}

    def flatten(record: T) -> tuple[list[tuple[object, object]], tuple[object, ...]]:
        values = vars(record)
        held = [*fixed, *(name for name, is_static in tests.items() if is_static(values[name]))]
        leaves = [(key, None if name in held else values[name]) for name, key in keys.items()]
        return list(leaves), tuple((name, values[name]) for name in held)

    def unflatten(statics: Any, leaves: Iterable[object]) -> T:
        # JAX rebuilds pytrees around axes and placeholders, which __post_init__ must not see.
        record = object.__new__(cls)
        vars(record).update(zip(traced, leaves, strict=True))
        vars(record).update(statics)
        return record

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    jax.export.register_pytree_node_serialization(
        cls,
        serialized_name=_exported_name(cls),
        serialize_auxdata=lambda statics: json.dumps(statics, default=_as_json).encode(),
        deserialize_auxdata=lambda text: _from_json(json.loads(text)),
    )
    return cls


def exportable(cls: type[T]) -> type[T]:
    """Let `jax.export` serialise a function whose arguments hold this NamedTuple or dataclass."""
    if issubclass(cls, tuple):
        jax.export.register_namedtuple_serialization(cls, serialized_name=_exported_name(cls))
    else:
        _STATIC_RECORDS[_exported_name(cls)] = cls
    return cls


def _exported_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _as_json(value: Any) -> object:
    """A static field that JSON has no form for."""
    if isinstance(value, np.generic):
        return value.item()
    name = _exported_name(type(value))
    if name not in _STATIC_RECORDS:
        raise ValueError(f"jax.export cannot serialise {value!r}; close over the model instead")
    return {name: [getattr(value, field.name) for field in dataclasses.fields(value)]}


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        ((name, fields),) = value.items()
        return _STATIC_RECORDS[name](*_from_json(fields))
    return tuple(map(_from_json, value)) if isinstance(value, list) else value
