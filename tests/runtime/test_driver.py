"""The host's driver gives what the core's does, shows progress, and can be stopped."""

import io
import signal
import sys
import threading
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnb.core.solver import Solver, solve
from jaxnb.runtime import driver, progress, threads
from jaxnb.runtime.driver import Progress
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.programs import Compiler


class Count(NamedTuple):
    so_far: jax.Array
    end: jax.Array

    @property
    def is_done(self):
        return self.so_far >= self.end


COUNTING = Solver(
    init=lambda end: Count(jnp.float32(0), jnp.float32(end)),
    step=lambda end, count: count._replace(so_far=count.so_far + 1),
    finish=lambda end, count: count.so_far,
)


def share_counted(end, count):
    return Progress(count.so_far / end)


def test_both_drivers_give_the_same():
    assert driver.solved(COUNTING, 1000.0, Level.NONE, share_counted) == 1000
    assert jax.vmap(partial(solve, COUNTING))(jnp.array([7.0, 1000])).tolist() == [7, 1000]


def test_progress_rises_to_the_end():
    shown = []
    compiler = Compiler.at(Level.NONE)
    two = driver.Driver(compiler, compiler, share_counted, lambda done, _: shown.append(done), 2)
    assert [two.solve(COUNTING, end) for end in (300.0, 5.0)] == [300, 5]
    assert shown == sorted(shown)
    assert {0, 50, 100} < set(shown)


class Terminal(io.StringIO):
    def isatty(self):
        return True


Notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})


@pytest.mark.parametrize(
    ("stream", "wanted", "shows"),
    [
        (Terminal, None, True),
        (Notebook, None, True),
        (io.StringIO, None, False),
        (Terminal, False, False),
        (io.StringIO, True, True),
    ],
)
def test_a_long_fit_shows_progress_to_someone_who_is_watching(stream, wanted, shows, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_SHOWING", 0)
    monkeypatch.setattr(sys, "stderr", stream())
    driver.solved(COUNTING, 10.0, Level.NONE, share_counted, wanted)
    assert ("Fitting" in sys.stderr.getvalue()) == shows


@pytest.fixture
def heeding_ctrl_c():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("heeding_ctrl_c")
def test_ctrl_c_ends_a_wait_that_the_system_would_resume(monkeypatch):
    monkeypatch.setattr(threads, "n_threads", lambda: 2)
    was_interrupted = threading.Event()
    has_given_up = threading.Event()

    def job(_):
        was_interrupted.wait(0.3)  # until the main thread is waiting
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if not was_interrupted.wait(30):
            has_given_up.set()

    signal.siginterrupt(signal.SIGINT, False)  # as importing polars leaves it
    with pytest.raises(KeyboardInterrupt):
        threads.in_threads(job, [0])
    was_interrupted.set()
    assert not has_given_up.is_set()


@pytest.mark.usefixtures("heeding_ctrl_c")
def test_ctrl_c_ends_the_wait_and_the_loops(monkeypatch):
    report = driver.Driver._report
    workers = set()
    once = threading.Lock()

    def press_ctrl_c(self, *arguments):
        workers.add(threading.current_thread())
        if once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        report(self, *arguments)

    monkeypatch.setattr(driver.Driver, "_report", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt), driver.driving(Level.NONE) as endless:
        threads.in_threads(lambda _: endless.solve(COUNTING, np.inf), range(4))
    for worker in workers - {threading.main_thread()}:
        worker.join(60)
        assert not worker.is_alive()
