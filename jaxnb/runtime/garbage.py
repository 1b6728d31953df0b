"""Keeping the garbage collector out of work that makes many objects and hardly any garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def age_all_objects() -> None:
    """Move them to the oldest generation at once. They would be searched twice on the way there."""
    if not gc.get_freeze_count():  # or else this would thaw what the user froze
        gc.freeze()
        gc.unfreeze()
