import gc
import weakref

import pytest

from cellgraph.compiler.native.collector import postpone_full_collection


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def usual_collector():
    gc.unfreeze()
    gc.collect(1)
    yield
    gc.enable()


def test_the_count_towards_a_full_collection_starts_again():
    for _ in range(3):
        gc.collect(1)
    postpone_full_collection()
    assert gc.get_count()[1:] == (0, 0)
    assert gc.isenabled()
    assert gc.get_freeze_count() == 0


def test_young_garbage_is_not_left_for_the_full_collection():
    garbage = weakref.ref(Cycle())
    postpone_full_collection()
    assert garbage() is None


def test_what_the_user_froze_stays_frozen():
    gc.freeze()
    postpone_full_collection()
    assert gc.get_freeze_count() > 0


def test_nothing_is_collected_while_the_user_has_the_collector_off():
    gc.disable()
    garbage = weakref.ref(Cycle())
    postpone_full_collection()
    assert garbage() is not None
    assert not gc.isenabled()
