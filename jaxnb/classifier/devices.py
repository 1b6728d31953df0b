"""Where a fit runs: on one device, on several, or on those of several hosts that each hold their own rows."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxnb import parallel
from jaxnb.core.checks import check_integer, listed
from jaxnb.table.nominal import NominalColumn
from jaxnb.table.numeric import NumericColumn
from jaxnb.table.schema import Column, Schema
from jaxnb.table.targets import encode_labels


@dataclass(frozen=True)
class Devices:
    """`mesh` is None for JAX's default device."""

    mesh: Mesh | None

    @classmethod
    def of(cls, wanted: int | str | None) -> "Devices":
        if wanted is None:
            return cls(None)
        if wanted != "all":
            check_integer('devices, unless "all" or None,', wanted, 1, jax.device_count())
            if jax.process_count() > 1:
                raise ValueError('across hosts, devices must be "all"')
        return cls(parallel.mesh_of(n_devices=None if wanted == "all" else int(wanted)))

    @property
    def span_hosts(self) -> bool:
        return self.mesh is not None and self.mesh.is_multi_process

    def from_each_host(self, value: Any) -> list[Any]:
        """Every host's JSON value, in the hosts' order."""
        if not self.span_hosts:
            return [value]
        from jax.experimental.multihost_utils import process_allgather

        content = np.frombuffer(json.dumps(value).encode(), np.uint8)
        sizes = process_allgather(np.int32(len(content)))
        # In a few lengths, since each compiles a program.
        contents = process_allgather(
            np.pad(content, (0, max(2 ** int(sizes.max()).bit_length(), 2**12) - len(content)))
        )
        return [json.loads(one[:size].tobytes()) for one, size in zip(contents, sizes, strict=True)]

    def total(self, sums: Any) -> np.ndarray:
        """Sums over this host's rows, as sums over all hosts' rows."""
        return np.sum(self.from_each_host(np.asarray(sums).tolist()), axis=0)

    def room_for(self, rows: int) -> int:
        """A number of rows that is the same on every host, and that its devices share evenly."""
        rows = max(self.from_each_host(rows))
        return rows if self.mesh is None else rows + -rows % len(self.mesh.local_devices)

    def place(self, arrays: Any, axis: int = 0) -> Any:
        """This host's rows, which lie along `axis`, as part of arrays on all the devices."""
        if self.mesh is None:
            return jax.device_put(arrays)
        sharding = NamedSharding(self.mesh, PartitionSpec(*[None] * axis, "rows"))
        return jax.tree.map(lambda array: jax.make_array_from_process_local_data(sharding, array), arrays)

    def run(self, function: Callable[..., Any], *arguments: Any, masks_at: int | None = None) -> Any:
        """Call a function of the core on a placed Dataset, and perhaps on this host's fold masks."""
        if self.mesh is None:
            return function(*arguments)
        placed = (self.place(one, axis=1) if number == masks_at else one for number, one in enumerate(arguments))
        results = parallel.over_rows(function, self.mesh, *placed, masks_at=masks_at)
        return jax.tree.map(lambda array: np.asarray(array.addressable_data(0)), results)

    def agreed(self, schema: Schema) -> Schema:
        """One Schema from each host's own: every level and class, and one scale for each numeric column."""
        own = {
            "columns": {column.name: _summary(column) for column in schema.columns},
            "classes": schema.classes.tolist(),
        }
        hosts = self.from_each_host(own)
        for number, host in enumerate(hosts):
            if different := set(host["columns"]) ^ set(hosts[0]["columns"]):
                raise ValueError(
                    f"hosts 0 and {number} must have the same columns, but differ in {listed(sorted(different))}"
                )
        labels = [label for host in hosts for label in host["classes"]]
        columns = tuple(_merged(name, [host["columns"][name] for host in hosts]) for name in hosts[0]["columns"])
        return replace(schema, columns=columns, classes=encode_labels(labels, len(labels))[0])


def _summary(column: Column) -> Annotated[list[Any] | dict[str, Any], "JSON"]:
    if isinstance(column, NominalColumn):
        return list(column.levels)
    return {"unit": column.unit, "origin": column.origin, "scale": column.scale, "type": column.knots.dtype.name}


def _merged(name: str, summaries: list[Any]) -> Column:
    summaries = [summary for summary in summaries if summary]  # a column may be empty on some hosts
    kinds = {
        ("text" if isinstance(one[0], str) else "categories")
        if isinstance(one, list)
        else "dates"
        if one["unit"]
        else "numbers"
        for one in summaries
    }
    if len(kinds) > 1:
        raise ValueError(f"column {name!r} holds {' on some hosts and '.join(sorted(kinds))} on others")
    if not kinds & {"dates", "numbers"}:
        return NominalColumn(name, tuple(sorted({level for levels in summaries for level in levels})))
    chosen = max(summaries, key=lambda one: (one["type"] != "float64", one["scale"] != 1, bool(one["origin"])))
    return NumericColumn(name, chosen["unit"], chosen["origin"], chosen["scale"], np.zeros(0, chosen["type"]))
