"""Room on the interpreter's stack, for work that goes up and down a deep one."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_WORDS = 2**15


def on_a_roomy_stack(job: Callable[[], T]) -> T:
    """`job()`.

    CPython maps its stack 16 kB at a time, and unmaps each piece as soon as it is empty. Tracing a
    tree's grower does that thousands of times. A huge frame gets a piece of twice its size, in
    which those of the job have room.
    """
    return job()


on_a_roomy_stack.__code__ = on_a_roomy_stack.__code__.replace(co_stacksize=_WORDS)
