"""The host's Schedule gives what the core's does, shows progress, and can be stopped."""

import io
import signal
import sys
import threading
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnb.core.schedule import TRACED, Loop, Progress
from jaxnb.runtime import progress, running, threads
from jaxnb.runtime.optimisation import Level


class Count(NamedTuple):
    so_far: jax.Array
    end: jax.Array

    @property
    def progress(self):
        work = self.so_far * running._WORK_BETWEEN_REPORTS / 4
        return Progress(self.so_far >= self.end, work, self.so_far / self.end)


COUNTING = Loop(
    start=lambda end: Count(jnp.float32(0), jnp.float32(end)),
    step=lambda end, count: count._replace(so_far=count.so_far + 1),
    finish=lambda end, count: count.so_far,
)


def tenfold(number):
    return 10 * (number + 1)


def is_positive(numbers):
    return numbers.sum() > 0


def procedure(schedule):
    def job(number):
        return schedule.loop(COUNTING, schedule.call(tenfold, number))

    one, many = schedule.both(lambda: job(6), lambda: schedule.map(job, 3))
    return schedule.when(schedule.call(is_positive, many), lambda: job(0), one), many


def test_both_schedules_give_the_same():
    expected = (10, [10, 20, 30])
    np.testing.assert_equal(running.run(procedure, Level.NONE), expected)
    np.testing.assert_equal(jax.device_get(jax.jit(lambda: procedure(TRACED))()), expected)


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
    running.run(procedure, Level.NONE, wanted)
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
    report = running._Running._report
    workers = set()
    once = threading.Lock()

    def press_ctrl_c(schedule, *arguments):
        workers.add(threading.current_thread())
        if once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        report(schedule, *arguments)

    def endless(schedule):
        return schedule.map(lambda _: schedule.loop(COUNTING, np.inf), 4)

    monkeypatch.setattr(running._Running, "_report", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        running.run(endless, Level.NONE)
    for worker in workers - {threading.main_thread()}:
        worker.join(60)
        assert not worker.is_alive()
