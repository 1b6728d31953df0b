"""Compiled programs: traced once, compiled in the background, and kept in bounded memory.

JAX's own caches keep every program for good, and each takes memory mappings, of which a process
has a limited number. So the host runs the core only through here.
"""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

import jax
import numpy as np
from jax.experimental import serialize_executable
from jax.sharding import make_single_device_sharding
from jax.tree_util import PyTreeDef
from jax.typing import DTypeLike

from jaxnb.kernels.platform import in_form, uses_accelerator_forms
from jaxnb.kernels.precision import numpy_promotion
from jaxnb.runtime import cache
from jaxnb.runtime.forks import refuse_a_forked_process
from jaxnb.runtime.optimisation import Level, compiler_options
from jaxnb.runtime.placement import default_device
from jaxnb.runtime.settings import (
    outside_of_jaxs_cache,
    with_our_keys,
    without_a_mesh,
    without_debugging,
)
from jaxnb.runtime.threads import Background, result_of

T = TypeVar("T")
Leaf = jax.Array | np.ndarray | np.generic | jax.ShapeDtypeStruct

MOST_PROGRAMS = 96
_LARGEST = float(np.finfo(np.float32).max)
_SCALAR_TYPES = {bool: np.bool_, int: np.int32, float: np.float32}


class Setting(NamedTuple):
    """What shapes a program besides its code and its arguments. JAX keeps it for each thread."""

    device: Any
    uses_x64: bool
    matmul_precision: str | None
    is_prng_partitionable: bool
    uses_accelerator_forms: bool

    @classmethod
    def of_this_thread(cls) -> Self:
        refuse_a_forked_process()
        config: Any = jax.config
        device = default_device()
        return cls(
            device=device,
            uses_x64=config.jax_enable_x64,
            matmul_precision=config.jax_default_matmul_precision,
            is_prng_partitionable=config.jax_threefry_partitionable,
            uses_accelerator_forms=uses_accelerator_forms(device.platform),
        )

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """A program is for one device, so the caller's mesh is set aside."""
        with (
            without_a_mesh(),
            without_debugging(),
            with_our_keys(),
            numpy_promotion(),
            in_form(self.uses_accelerator_forms),
            jax.default_device(self.device),
            jax.enable_x64(self.uses_x64),
            jax.default_matmul_precision(self.matmul_precision),
            jax.threefry_partitionable(self.is_prng_partitionable),
        ):
            yield


class _Signature(NamedTuple):
    """All that tells one program from another.

    Attributes:
        n_donated: The memory of this many of the last arrays may be reused for the results.
    """

    function: Callable[..., object]
    static: tuple[tuple[str, Hashable], ...]
    structure: PyTreeDef
    shapes: tuple[tuple[tuple[int, ...], DTypeLike], ...]
    n_donated: int
    level: Level
    setting: Setting


class _Results(NamedTuple):
    """What a function returns.

    Attributes:
        shapes: In the pytree that it returns.
        passed_on: For each of those arrays, the argument that it is, or None if it is computed.
            XLA would copy an argument, which may be the whole table.
    """

    shapes: Any
    passed_on: tuple[int | None, ...]


@dataclass(frozen=True)
class Program(Generic[T]):
    """A function of flat arrays, which may still be compiling."""

    executable: Future[jax.stages.Compiled]
    results: _Results
    structure: PyTreeDef

    def __call__(self, arrays: list[Leaf]) -> T:
        with without_a_mesh(), without_debugging():
            computed = iter(result_of(self.executable)(*arrays))
        leaves = (next(computed) if n is None else arrays[n] for n in self.results.passed_on)
        return self.structure.unflatten(leaves)


@dataclass(frozen=True)
class Compiler:
    """Finds or makes programs, at one optimisation level and in one Setting, from any thread."""

    level: Level
    setting: Setting

    @classmethod
    def at(cls, level: Level) -> Self:
        return cls(level, Setting.of_this_thread())

    def call(self, function: Callable[..., T], *arguments: object, **static: Hashable) -> T:
        """`function(*arguments, **static)`. Like any JAX call, it may return before it is done."""
        program, arrays = self.program(function, arguments, static)
        return program(arrays)

    def prepare(self, function: Callable[..., T], *arguments: object, **static: Hashable) -> T:
        """Start compiling, for arguments or their shapes. Returns the shapes of the results."""
        return self.program(function, arguments, static)[0].results.shapes

    def program(
        self,
        function: Callable[..., T],
        arguments: tuple[object, ...],
        static: Mapping[str, Hashable],
        donate_last: bool = False,
    ) -> tuple[Program[T], list[Leaf]]:
        """The program, and the arrays to call it with."""
        leaves, structure = jax.tree.flatten(arguments)
        arrays = [_as_array(leaf) for leaf in leaves]
        signature = _Signature(
            function=function,
            static=tuple(static.items()),
            structure=structure,
            shapes=tuple((array.shape, array.dtype) for array in arrays),
            n_donated=len(jax.tree.leaves(arguments[-1])) if donate_last else 0,
            level=self.level,
            setting=self.setting,
        )
        return _program(signature), arrays


background = Background()
_programs: OrderedDict[_Signature, Program] = OrderedDict()
_lock = threading.Lock()
_tracing = threading.RLock()


def on_device(arrays: object) -> Any:
    """On the one device that this thread's programs run on, even if it has a mesh."""
    with Setting.of_this_thread().in_force():
        return jax.device_put(arrays)


def _as_array(leaf: Any) -> Leaf:
    """So that 2.0, np.float64(2) and np.float32(2) share a program."""
    if isinstance(leaf, np.generic | np.ndarray) and not leaf.ndim:
        leaf = leaf.item() if leaf.dtype.itemsize == 8 else leaf
    if type(leaf) is float and abs(leaf) > _LARGEST:
        leaf *= np.inf
    scalar_type = _SCALAR_TYPES.get(type(leaf))
    return leaf if scalar_type is None else scalar_type(leaf)


def _program(signature: _Signature) -> Program:
    if program := _remembered(signature):
        return program
    with _tracing:  # meanwhile, other threads can run the programs that exist
        program = _remembered(signature) or _loaded_or_traced(signature)
        with _lock:
            _programs[signature] = program
            if len(_programs) > MOST_PROGRAMS:
                _programs.popitem(last=False)
    return program


def _remembered(signature: _Signature) -> Program | None:
    """Unless compiling it failed, or was given up."""
    with _lock:
        program = _programs.get(signature)
        if program is None or (program.executable.done() and program.executable.exception()):
            return None
        _programs.move_to_end(signature)
        return program


def _loaded_or_traced(signature: _Signature) -> Program:
    with signature.setting.in_force():
        entry = cache.entry_for(_described(signature))
    stored = entry and cache.read(entry)
    if stored:
        results, serialised = stored
        executable = background.submit(partial(_load, serialised, signature, entry))
    else:
        results, lowered = _lower(signature)
        job = partial(_compile, lowered, signature)
        executable = background.submit(job, afterwards=partial(_store, entry, results))
    return Program(executable, results, jax.tree.structure(results.shapes))


def _described(signature: _Signature) -> object:
    """The signature in a form that means the same in another process."""
    device = signature.setting.device
    kind = (device.id, device.device_kind, device.client.platform_version)
    shapes = [(shape, str(dtype)) for shape, dtype in signature.shapes]
    return signature._replace(shapes=tuple(shapes), setting=signature.setting._replace(device=kind))


def _lower(signature: _Signature) -> tuple[Any, jax.stages.Lowered]:
    results = None

    def flat(*arrays: jax.Array) -> list[jax.Array]:
        nonlocal results
        arguments = signature.structure.unflatten(arrays)
        returned = signature.function(*arguments, **dict(signature.static))
        leaves = jax.tree.leaves(returned)
        number_of = {id(array): n for n, array in enumerate(arrays) if n not in donated}
        passed_on = tuple(number_of.get(id(leaf)) for leaf in leaves)
        results = _Results(jax.tree.map(_shape_of, returned), passed_on)
        return [leaf for leaf, n in zip(leaves, passed_on, strict=True) if n is None]

    # A program that came out of JAX's own disk cache, if the user has one, cannot be stored again:
    # it would lose its machine code. Under a new name, it never does.
    flat.__name__ = f"{getattr(signature.function, '__name__', 'program')}.{secrets.token_hex(4)}"
    on_device = make_single_device_sharding(signature.setting.device)
    n_arrays = len(signature.shapes)
    donated = range(n_arrays - signature.n_donated, n_arrays)
    shapes = [jax.ShapeDtypeStruct(*one, sharding=on_device) for one in signature.shapes]
    with signature.setting.in_force():
        lowered = jax.jit(flat, donate_argnums=tuple(donated)).lower(*shapes)
    return results, lowered


def _shape_of(value: object) -> jax.ShapeDtypeStruct:
    kind = jax.typeof(value)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype)


def _compile(lowered: jax.stages.Lowered, signature: _Signature) -> jax.stages.Compiled:
    with signature.setting.in_force(), outside_of_jaxs_cache():
        return lowered.compile(compiler_options(signature.level, signature.setting.device.platform))


def _store(entry: Path | None, results: object, executable: jax.stages.Compiled) -> None:
    if entry is not None:
        with suppress(ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
            cache.write(entry, (results, serialize_executable.serialize(executable)))


def _load(
    serialised: tuple[bytes, PyTreeDef, PyTreeDef], signature: _Signature, entry: Path | None
) -> jax.stages.Compiled:
    device = signature.setting.device
    try:
        with signature.setting.in_force():
            return serialize_executable.deserialize_and_load(
                *serialised, backend=device.client, execution_devices=[device]
            )
    except Exception:  # whatever is wrong with the entry, a new one replaces it
        results, lowered = _lower(signature)
        executable = _compile(lowered, signature)
        _store(entry, results, executable)
        return executable
