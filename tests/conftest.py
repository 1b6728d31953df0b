import os
import subprocess
import sys
from ast import literal_eval
from importlib.resources import files

import jax
import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache for this run's workers and for the commands they start, so that each program compiles once."""
    root = tmp_path_factory.getbasetemp()
    home = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "cache"
    os.environ["XDG_CACHE_HOME"] = str(home)
    jax.config.update("jax_compilation_cache_dir", str(home / "jaxnb" / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def pytest_configure():
    """Nearly all of the tests' time is compiling, so it is done in a hurry, unless XLA_FLAGS is set."""
    probe = "from jaxnb.classifier.compiling import hasty_options; print(*hasty_options().items(), sep='\\n')"
    if "XLA_FLAGS" not in os.environ:
        options = map(
            literal_eval, subprocess.check_output([sys.executable, "-c", probe], text=True).strip().splitlines()
        )
        os.environ["XLA_FLAGS"] = " ".join(f"--{name}={str(value).lower()}" for name, value in options)


def example(name):
    frame = pd.read_csv(files("jaxnb") / "data" / f"{name}.csv")
    return frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()


@pytest.fixture
def votes():
    return example("votes")


@pytest.fixture
def penguins():
    return example("penguins")
