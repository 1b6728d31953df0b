"""Host threads. NumPy and compiled programs release the GIL, so independent jobs use all cores."""

import atexit
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import copy_context
from typing import Any, TypeVar

import jax

from jaxnb.parallel import current_mesh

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


def without_a_mesh() -> AbstractContextManager[object]:
    return nullcontext() if current_mesh().empty else jax.set_mesh(None)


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
            return job(item)

    pool = ThreadPoolExecutor(n_threads())
    try:
        futures = [pool.submit(copy_context().run, as_the_caller, item) for item in items]
        return [result_of(future) for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def result_of(future: Future[Result]) -> Result:
    """In short waits. Polars has the system resume an endless one, which Ctrl-C then cannot end."""
    while not future.done():
        wait([future], _LONGEST_WAIT)
    return future.result()


class Background:
    """Threads for jobs that cannot be stopped. The process waits for them, except after Ctrl-C."""

    def __init__(self) -> None:
        self._cores = threading.Semaphore(n_threads())
        self._threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        atexit.register(self._finish)

    def submit(
        self, job: Callable[[], Result], afterwards: Callable[[Result], object] = lambda _: None
    ) -> Future[Result]:
        """`afterwards` holds up neither the result nor the next job."""
        future: Future[Result] = Future()

        def run() -> None:
            try:
                with self._cores:
                    result = job()
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(result)
                afterwards(result)

        thread = threading.Thread(target=run, daemon=True)
        self._threads.add(thread)
        thread.start()
        return future

    def wait(self) -> None:
        for thread in list(self._threads):
            while thread.is_alive():  # as in `result_of`
                thread.join(_LONGEST_WAIT)

    def _finish(self) -> None:
        if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            self.wait()


def when_ready(arrays: Result) -> Result:
    """Wait for the device in a way that Ctrl-C can end, as JAX's own waiting cannot."""
    if threading.current_thread() is threading.main_thread():
        start = time.monotonic()
        for array in jax.tree.leaves(arrays):
            while hasattr(array, "is_ready") and not array.is_ready():
                time.sleep(min((time.monotonic() - start) / 50, _LONGEST_NAP))
    return arrays
