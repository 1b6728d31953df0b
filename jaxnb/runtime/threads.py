"""Host threads. NumPy and compiled programs release the GIL, so independent jobs use all cores."""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

import jax

from jaxnb.parallel import current_mesh
from jaxnb.runtime.settings import without_debugging

Item = TypeVar("Item")
Result = TypeVar("Result")

CELLS_WORTH_THREADS = 2**20
_LONGEST_NAP = 0.02  # seconds
_LONGEST_WAIT = 0.1  # seconds
_MOST_THREADS = 4  # each job has working memory of its own
_JAX_SETTINGS: tuple[Any, ...] = (
    jax.default_device,
    jax.enable_x64,
    jax.default_matmul_precision,
    jax.threefry_partitionable,
)


def n_threads() -> int:
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _MOST_THREADS)
    return min(os.cpu_count() or 1, _MOST_THREADS)


def in_threads(
    job: Callable[[Item], Result], items: Iterable[Item], worthwhile: bool = True
) -> list[Result]:
    """`[job(item) for item in items]`. After an error or Ctrl-C, no further job starts."""
    if not worthwhile or n_threads() == 1:
        return [job(item) for item in items]
    # JAX keeps these for each thread.
    settings = {setting: setting.value for setting in _JAX_SETTINGS}
    mesh = current_mesh()

    def as_the_caller(item: Item) -> Result:
        with ExitStack() as stack:
            for setting, value in settings.items():
                stack.enter_context(setting(value))
            if not mesh.empty:
                stack.enter_context(jax.set_mesh(mesh))
            stack.enter_context(without_debugging())
            return job(item)

    # Not a ThreadPoolExecutor, which takes no jobs once the main thread has ended.
    jobs = [(partial(copy_context().run, as_the_caller, item), Future[Result]()) for item in items]
    waiting = deque(jobs)

    def work() -> None:
        with suppress(IndexError):  # none is left
            while True:
                _fulfil(*waiting.popleft())

    try:
        for _ in range(min(n_threads(), len(jobs))):
            _start(threading.Thread(target=work))
        return [result_of(future) for _, future in jobs]
    finally:
        waiting.clear()


def _fulfil(job: Callable[[], Result], future: Future[Result]) -> None:
    try:
        future.set_result(job())
    except BaseException as error:
        future.set_exception(error)


def _start(thread: threading.Thread) -> None:
    try:
        thread.start()
    except RuntimeError:  # some versions of Python start none once the main thread has ended
        thread.run()


def result_of(future: Future[Result]) -> Result:
    """In short waits. Polars has the system resume an endless one, which Ctrl-C then cannot end."""
    while not future.done():
        wait([future], _LONGEST_WAIT)
    return future.result()


class Background:
    """Threads for jobs that cannot be stopped, such as compiling.

    Python would abort if it ended under one. So it waits for those that have begun; the others are
    given up, once the threads that could want them have ended.
    """

    def __init__(self) -> None:
        self._cores = threading.Semaphore(n_threads())
        self._threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()

    def submit(
        self, job: Callable[[], Result], afterwards: Callable[[Result], object] = lambda _: None
    ) -> Future[Result]:
        """`afterwards` holds up neither the result nor the next job."""
        future: Future[Result] = Future()
        askers = (threading.current_thread(), threading.main_thread())

        def if_wanted() -> Result:
            with self._cores:
                if not any(asker.is_alive() for asker in askers):
                    raise InterruptedError("the program is ending")
                return job()

        def run() -> None:
            _fulfil(if_wanted, future)
            if not future.exception():
                afterwards(future.result())

        thread = threading.Thread(target=run, daemon=False)
        self._threads.add(thread)
        _start(thread)
        return future

    def wait(self) -> None:
        for thread in list(self._threads):
            while thread.is_alive():  # as in `result_of`
                thread.join(_LONGEST_WAIT)


def when_ready(arrays: Result) -> Result:
    """Wait for the device in a way that Ctrl-C can end, as JAX's own waiting cannot."""
    if threading.current_thread() is threading.main_thread():
        start = time.monotonic()
        for array in jax.tree.leaves(arrays):
            while hasattr(array, "is_ready") and not array.is_ready():
                time.sleep(min((time.monotonic() - start) / 50, _LONGEST_NAP))
    return arrays
