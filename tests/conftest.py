import gc
import os
from importlib.resources import files

import jax
import pandas as pd
import pytest
from hypothesis import settings

from tests import shapes

shapes.check_on_import("jaxnb")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache for this run's workers and the commands they start, so a program compiles once."""
    root = tmp_path_factory.getbasetemp()
    home = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "cache"
    os.environ["XDG_CACHE_HOME"] = str(home)
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(home / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def pytest_configure():
    """The tests' time goes into compiling, so XLA optimises nothing, unless XLA_FLAGS is set."""
    from jaxnb.runtime.optimisation import Level, compiler_options

    flags = [
        f"--{name}={str(value).lower()}" for name, value in compiler_options(Level.NONE).items()
    ]
    os.environ.setdefault("XLA_FLAGS", " ".join(flags))
    jax.config.update("jax_num_cpu_devices", 4)
    # Noting each operation's traceback, and collecting garbage, take a quarter of the tracing.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    gc.set_threshold(200_000, 20, 20)


def example(name):
    frame = pd.read_csv(files("jaxnb") / "data" / f"{name}.csv")
    return frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()


@pytest.fixture
def votes():
    return example("votes")


@pytest.fixture
def penguins():
    return example("penguins")


@pytest.fixture
def compilations(monkeypatch):
    """The names of the programs that the runtime or JAX traces or loads from here on."""
    from jaxnb.runtime import programs

    names = []
    make = programs._loaded_or_traced

    def make_and_note(signature):
        names.append(signature.function.__name__)
        return make(signature)

    def note(event, seconds, fun_name="", **_):
        is_ours = fun_name.removeprefix("jit(").partition(".")[0] in names
        if event.endswith("jaxpr_to_mlir_module_duration") and not is_ours:
            names.append(fun_name)

    monkeypatch.setattr(programs, "_loaded_or_traced", make_and_note)
    jax.monitoring.register_event_duration_secs_listener(note)
    yield names
    jax.monitoring.unregister_event_duration_listener(note)
