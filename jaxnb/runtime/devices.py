"""Where a fit runs: on one device, on several, or on those of hosts that each hold some rows."""

import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Bool
from numpy.typing import ArrayLike

from jaxnb import parallel
from jaxnb.core.dataset import Dataset, Sharding
from jaxnb.core.options.checks import check_integer
from jaxnb.core.options.spelling import spelt
from jaxnb.core.scoring import search
from jaxnb.core.scoring.folds import Masks
from jaxnb.core.scoring.search import Task
from jaxnb.runtime.programs import Setting
from jaxnb.runtime.settings import with_our_keys, without_a_mesh
from jaxnb.runtime.threads import when_ready

T = TypeVar("T")

_LEAST_MESSAGE_BYTES = 2**12
_MOST_SHARDED_PROGRAMS = 4


@dataclass(frozen=True)
class Devices:
    """`mesh` is None for JAX's default device."""

    mesh: Mesh | None

    @classmethod
    def of(cls, wanted: int | str | None) -> Self:
        Setting.of_this_thread()  # refuses a process in which JAX cannot run
        if wanted is None:
            return cls(None)
        if wanted == "all":
            return cls(parallel.mesh_of())
        check_integer(f'{spelt("devices")}, unless "all",', wanted, 1, parallel.mesh_of().size)
        if jax.process_count() > 1:
            raise ValueError(f"across hosts, give {spelt('devices', 'all')}")
        return cls(parallel.mesh_of(n_devices=int(wanted)))

    @property
    def span_hosts(self) -> bool:
        return self.mesh is not None and self.mesh.is_multi_process

    def from_each_host(self, value: T) -> list[T]:
        """Every host's JSON value, in the hosts' order."""
        if not self.span_hosts:
            return [value]
        from jax.experimental.multihost_utils import process_allgather

        content = np.frombuffer(json.dumps(value).encode(), np.uint8)
        sizes = process_allgather(np.int32(len(content)))
        # In a few lengths, since each compiles a program.
        length = max(2 ** int(sizes.max()).bit_length(), _LEAST_MESSAGE_BYTES)
        contents = process_allgather(np.pad(content, (0, length - len(content))))
        return [json.loads(one[:size].tobytes()) for one, size in zip(contents, sizes, strict=True)]

    def total(self, sums: ArrayLike) -> np.ndarray:
        """Sums over this host's rows, as sums over all hosts' rows."""
        return np.sum(self.from_each_host(np.asarray(sums).tolist()), axis=0)

    def capacity_for(self, n_rows: int) -> int:
        """A number of rows that is the same on every host, and that its devices share evenly."""
        n_rows = max(self.from_each_host(n_rows))
        return n_rows if self.mesh is None else n_rows + -n_rows % len(self.mesh.local_devices)

    def fit_sharded(
        self,
        make_task: Callable[..., Task],
        config: object,
        data: Dataset,
        masks: Bool[np.ndarray, "folds rows"] | None,
        traced: dict[str, object],
        static: dict[str, Hashable],
    ) -> Any:
        """A Task's fit or search as one program on all devices, given this host's rows and folds.

        `traced` and `static` are the further arguments of `make_task`.
        """
        assert self.mesh is not None
        with without_a_mesh(), with_our_keys():
            data = self._placed(data, axis=0)
            data = replace(data, spread=Sharding(parallel.AXIS, len(data.y)))
            arguments = (config, data, self._placed(masks, axis=1), traced)
            leaves, structure = jax.tree.flatten(arguments)
            shapes = (structure, *map(np.shape, leaves))
            program = _sharded_program(make_task, tuple(static.items()), self.mesh, shapes)
            results = when_ready(program(*arguments))
        return jax.tree.map(lambda array: np.asarray(array.addressable_data(0)), results)

    def _placed(self, arrays: T, axis: int) -> T:
        """This host's rows, which lie along `axis`, as part of arrays on all the devices."""
        assert self.mesh is not None
        sharding = NamedSharding(self.mesh, parallel.rows_along(axis))
        return jax.tree.map(
            lambda array: jax.make_array_from_process_local_data(sharding, array), arrays
        )


@lru_cache(_MOST_SHARDED_PROGRAMS)
def _sharded_program(
    make_task: Callable[..., Task],
    static: tuple[tuple[str, Hashable], ...],
    mesh: Mesh,
    shapes: Hashable,
) -> Callable[..., Any]:
    """A function of its own for each shape, so that JAX frees its program when it is forgotten."""

    def fit(config: object, data: Dataset, masks: Masks | None, traced: dict[str, object]) -> Any:
        task = make_task(config, data, masks=masks, **traced, **dict(static))
        return search.fit(task) if masks is None else search.search(task)

    return jax.jit(parallel.on_each_device(fit, mesh, (None, 0, 1, None)))
