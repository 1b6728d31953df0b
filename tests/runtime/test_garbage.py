import argparse
import gc
import weakref

import pytest

from jaxnb.runtime.garbage import age_all_objects, uncollected


def test_collecting_resumes_after_an_error():
    with pytest.raises(KeyError), uncollected():
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()


def test_aged_garbage_is_still_collected():
    cycle = argparse.Namespace()
    cycle.itself = cycle
    watcher = weakref.ref(cycle)
    with uncollected():
        del cycle
        age_all_objects()
    gc.collect()
    assert watcher() is None


def test_what_the_user_froze_stays_frozen():
    gc.freeze()
    try:
        age_all_objects()
        assert gc.get_freeze_count() > 0
    finally:
        gc.unfreeze()
