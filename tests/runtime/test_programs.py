"""Programs in memory and on disk."""

import os
import stat
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np
import pytest
from jax._src import cache_key, compiler

from jaxnb.kernels.scans import small_cumsum
from jaxnb.runtime import cache, programs
from jaxnb.runtime.optimisation import Level, compiler_options
from jaxnb.runtime.programs import Compiler


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, on the disk and in memory."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(programs, "_programs", type(programs._programs)())
    return tmp_path / "jaxnb" / "compiled"


@pytest.fixture
def traces(monkeypatch):
    traced = []
    lower = programs._lower
    monkeypatch.setattr(programs, "_lower", lambda one: traced.append(one) or lower(one))
    return traced


def count_up(length=3):
    result = Compiler.at(Level.NONE).call(small_cumsum, np.ones(length, np.int32))
    assert result.tolist() == list(range(1, length + 1))
    programs.background.wait()


def count_up_afresh(length=3):
    programs._programs.clear()
    count_up(length)


def test_a_program_from_the_disk_is_not_traced(folder, traces):
    count_up()
    count_up_afresh()
    assert len(traces) == len(list(folder.iterdir())) == 1
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty", "not a program"])
def test_a_damaged_entry_is_replaced_silently(damage, folder, traces, recwarn):
    count_up()
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    if damage == "not a program":
        results, (_, *trees) = cache.read(entry)
        cache.write(entry, (results, (b"nonsense", *trees)))
    else:
        flipped = whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:]
        entry.write_bytes({"cut": whole[:999], "flipped": flipped, "empty": b""}[damage])
    count_up_afresh()
    count_up_afresh()
    assert len(traces) == 2
    assert not recwarn


def test_the_disk_can_be_turned_off(folder, monkeypatch):
    monkeypatch.setenv("JAXNB_CACHE", "0")
    count_up()
    assert not folder.parent.exists()


def test_a_home_that_cannot_be_written_to_is_done_without(folder, capfd):
    folder.parent.write_text("a file in the folder's place")
    count_up()
    assert capfd.readouterr() == ("", "")


def test_a_folder_that_others_can_write_to_is_not_used(folder, traces):
    count_up()
    folder.chmod(0o777)
    count_up_afresh()
    count_up(4)
    assert len(traces) == 3
    assert len(list(folder.iterdir())) == 1


def test_without_a_home_there_is_no_cache(folder, monkeypatch):
    def no_home(_):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.setattr(cache, "user_cache_path", no_home)
    count_up()
    assert not folder.exists()


def test_code_that_changed_since_it_was_imported_is_not_kept(folder, monkeypatch):
    monkeypatch.setattr("jaxnb.runtime.IMPORTED_AT", 0)
    count_up()
    assert not list(folder.iterdir())


def test_a_parent_folder_that_the_users_own_group_can_write_to_is_used(folder):
    folder.parent.mkdir()
    folder.parent.chmod(0o775)
    count_up()
    assert list(folder.iterdir())


def test_users_code_is_never_kept_on_the_disk(folder):
    assert Compiler.at(Level.NONE).call(doubled, np.int32(2)) == 4
    assert not list(folder.iterdir())


def doubled(x):
    return 2 * x


def test_the_entries_that_were_used_longest_ago_are_evicted(folder, traces, monkeypatch):
    for length in (3, 4):
        count_up(length)
    for entry in folder.iterdir():
        os.utime(entry, (0, 0))
    count_up_afresh(3)
    size = max(entry.stat().st_size for entry in folder.iterdir())
    monkeypatch.setattr(cache, "MOST_BYTES", 2.5 * size)
    monkeypatch.setattr(cache, "_bytes_left", 0)
    count_up(5)
    assert len(list(folder.iterdir())) == 2
    count_up_afresh(3)
    assert len(traces) == 3


def test_the_folder_stays_within_its_bound_between_clearings(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 40_000)
    monkeypatch.setattr(cache, "_bytes_left", 0)
    for number in range(100):
        cache.write(cache.entry_for(number), bytes(1000))
        assert sum(entry.stat().st_size for entry in folder.iterdir()) <= 40_000
    assert len(list(folder.iterdir())) > 30


def test_writers_at_once_leave_whole_entries(folder):
    entry = cache.entry_for("one program")

    def write_and_read(number):
        cache.write(entry, bytes([number]) * 100_000)
        return len(set(cache.read(entry)))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(40))) == {1}
    assert list(folder.iterdir()) == [entry]


def test_a_program_that_is_forgotten_is_freed(folder, monkeypatch):
    monkeypatch.setattr(programs, "MOST_PROGRAMS", 2)
    count_up(3)
    (program,) = programs._programs.values()
    executable = weakref.ref(program.executable.result())
    del program
    count_up(4)
    count_up(5)
    assert len(programs._programs) == 2
    assert executable() is None


def test_the_default_device_is_obeyed(folder):
    device = jax.devices("cpu")[-1]
    with jax.default_device(device):
        assert Compiler.at(Level.NONE).call(small_cumsum, np.ones(2)).devices() == {device}


def test_an_accelerator_is_never_optimised_less(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    assert compiler_options(Level.NONE, "cpu")
    assert not compiler_options(Level.NONE, "gpu")


FIT = """
import jax, jaxnb, numpy as np
from jaxnb.runtime import programs

before = dict(jax.config.values)
traced = []
lower = programs._lower
programs._lower = lambda one: traced.append(one) or lower(one)
X = np.random.default_rng(0).normal(size=({rows}, {columns}))
model = jaxnb.TreeClassifier().fit(X, X[:, 0] > 0)
assert model.score(X, X[:, 0] > 0) == 1
assert dict(jax.config.values) == before
print([one.function.__name__ for one in traced])
"""


def test_another_process_traces_nothing_for_a_new_table():
    def printed(**shape):
        return subprocess.check_output([sys.executable, "-c", FIT.format(**shape)], text=True)

    printed(rows=100, columns=3)
    assert printed(rows=700, columns=9) == "[]\n"


@pytest.mark.parametrize(
    "change",
    [
        {"XLA_FLAGS": "--xla_cpu_enable_fast_math=true"},
        {"LIBTPU_INIT_ARGS": "--xla_tpu_enable_latency_hiding_scheduler=true"},
        {"jax_optimization_level": "O1"},
        {"jax_memory_fitting_level": "O3"},
        {"jax_random_seed_offset": 1},
        {"jax_threefry_partitionable": False},
        {"jax_default_matmul_precision": "highest"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_whatever_changes_jaxs_own_key_changes_ours(change, folder, monkeypatch, request):
    def keys():
        function = jax.jit(lambda x: x @ jax.random.uniform(jax.random.key(0), (2, 2)))
        module = function.lower(np.ones(2)).compiler_ir()
        device = jax.devices()[0]
        options = compiler.get_compile_options(num_replicas=1, num_partitions=1)
        return cache_key.get(module, np.array([device]), options, device.client), cache.entry_for(0)

    before = keys()
    assert keys() == before
    ((name, value),) = change.items()
    if name.isupper():
        monkeypatch.setenv(name, value)
    else:
        request.addfinalizer(partial(jax.config.update, name, jax.config.values[name]))
        jax.config.update(name, value)
    assert all(old != new for old, new in zip(before, keys(), strict=True))


def test_another_version_of_optax_has_other_entries(folder, monkeypatch):
    before = cache.entry_for(0)
    real = cache.version
    monkeypatch.setattr(cache, "version", lambda name: "99" if name == "optax" else real(name))
    monkeypatch.setattr(cache, "_digest_at_first", cache._digest_at_first.__wrapped__)
    assert cache.entry_for(0) != before
