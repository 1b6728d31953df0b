"""jaxnb changes nothing in the program around it, and works whatever that has set."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone

import jaxnb

START = """import jax, jaxnb, numpy as np
X = np.random.default_rng(0).normal(size=(100, 2))
def fit():
    assert jaxnb.TreeClassifier().fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) == 1
    print("fitted", flush=True)
"""


def printed_by(script, start=START, **environment):
    command = [sys.executable, "-c", start + script]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    assert "fork" in script or not done.stderr  # JAX itself warns of a fork
    return done.stdout


def test_the_source_has_no_tricks():
    tricks = r"\bgc\.|import ctypes|os\._exit|meta_path|__bases__|__code__|register_at_fork"
    tricks += r"|codecs\.register|os\.environ(\[|\.(?!get))"
    sources = {path: path.read_text() for path in Path(jaxnb.__file__).parent.rglob("*.py")}
    assert not [path.name for path, text in sources.items() if re.search(tricks, text)]
    assert [path.name for path, text in sources.items() if "jax._src" in text] == ["settings.py"]


def test_reading_and_fitting_leave_the_interpreter_as_it_was(tmp_path):
    (tmp_path / "t.csv").write_text(f"x,y,note\n1,a,{'n' * 200_000}\n" + "1,a,n\n2,b,n\n" * 20)
    script = f"""import csv, gc, os, sys, sklearn.base, polars
def state():
    limits = csv.field_size_limit(), gc.get_threshold()
    return limits, dict(os.environ), jax.config.values, list(sys.meta_path)
jax.devices()
before = state()
table = jaxnb.read_table({str(tmp_path / "t.csv")!r})
jaxnb.TreeClassifier().fit(table[["x"]], table["y"])
print(len(table["note"][0]), state() == before)"""
    assert printed_by(script).split() == ["200000", "True"]


def test_an_estimator_is_an_ordinary_class():
    class Named(jaxnb.TreeClassifier):
        def __init_subclass__(cls, title, **keywords):
            super().__init_subclass__(**keywords)
            cls.title = title

    class Stump(Named, title="stump"):
        pass

    assert isinstance(clone(Stump(max_depth=1)), BaseEstimator) and Stump.title == "stump"


def test_a_cached_program_leaves_the_users_keys_alone(tmp_path):
    script = """fit()
keys = jax.random.split(jax.random.key(0), 3)
print(jax.jit(jax.vmap(lambda key: jax.random.poisson(jax.random.split(key)[0], 9.0)))(keys))"""
    first, second = (printed_by(script, XDG_CACHE_HOME=str(tmp_path)) for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    "model",
    [
        jaxnb.TreeClassifier(),
        jaxnb.NaiveBayesClassifier(),
        jaxnb.NaiveBayesClassifier(devices=2),
        jaxnb.MLPClassifier(max_epochs=3),
        jaxnb.BayesNetClassifier(),
        jaxnb.BayesNetClassifier(structure="hill-climb"),
    ],
    ids=repr,
)
def test_the_users_own_settings_change_nothing(model, penguins, tmp_path):
    X, y = penguins
    with (
        jax.disable_jit(),
        jax.debug_infs(),
        jax.debug_nans(),
        jax.transfer_guard("disallow"),
        jax.default_prng_impl("rbg"),
    ):
        jaxnb.save(clone(model).fit(X, y), tmp_path / "model")
        loaded = jaxnb.load(tmp_path / "model")
        shares, text = loaded.predict_proba(X), loaded.to_text()
    model = clone(model).fit(X, y)
    np.testing.assert_array_equal(shares, model.predict_proba(X))
    assert text == model.to_text()


def test_settings_from_the_environment_reach_every_thread():
    script = """fit()
net = jaxnb.BayesNet.learn({"a": [0, 1] * 20, "b": [0, 1] * 19 + [None, 1]})
print(len(net.edges), round(net.query({"a": 1})["b"][1], 1), len(net.sample(3)))"""
    settings = {"JAX_DISABLE_JIT": "1", "JAX_DEBUG_INFS": "1", "JAX_TRANSFER_GUARD": "disallow"}
    assert printed_by(script, **settings).split() == ["fitted", "1", "1.0", "3"]


def test_a_fit_in_a_thread_that_outlives_the_main_one():
    script = """import threading
jaxnb.TreeClassifier
threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()"""
    assert printed_by(script, JAXNB_CACHE="0") == "fitted\n"


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.parametrize(
    ("in_parent", "expected"),
    [("fit()", "spawn"), ("jax.jit(abs)(1)", "spawn"), ("jaxnb.TreeClassifier", "fitted")],
)
def test_a_child_is_refused_only_if_it_was_forked_after_jax_started(in_parent, expected):
    script = f"""import multiprocessing
{in_parent}
def in_child():
    try:
        fit()
    except RuntimeError as error:
        print(error, flush=True)
child = multiprocessing.get_context("fork").Process(target=in_child)
child.start()
child.join(100)
child.kill()"""
    assert expected in printed_by(script).splitlines()[-1]


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
def test_ctrl_c_while_compiling_ends_the_program_as_usual():
    script = """import signal
from jaxnb.runtime import programs
signal.signal(signal.SIGINT, signal.default_int_handler)
compile = programs._compile
programs._compile = lambda *arguments: print(flush=True) or compile(*arguments)
fit()
signal.pause()"""
    with subprocess.Popen(
        [sys.executable, "-c", START + script],
        env=os.environ | {"JAXNB_CACHE": "0", "XLA_FLAGS": "--xla_backend_optimization_level=3"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as child:
        for _ in range(5):
            child.stdout.readline()
        time.sleep(0.1)
        child.send_signal(signal.SIGINT)
        errors = child.communicate(timeout=100)[1]
    assert child.returncode == -signal.SIGINT and errors.endswith(b"KeyboardInterrupt\n")
