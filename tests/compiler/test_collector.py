import _thread
import gc
import operator
import weakref
from functools import partial
from unittest.mock import Mock

import pytest

from cellgraph.compiler.native import collector
from cellgraph.compiler.native.collector import postpone_full_collection
from support import Notebook


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def usual_collector(monkeypatch):
    monkeypatch.setattr(collector, "_has_user_frozen", False)
    monkeypatch.setattr(collector, "_postponed", 0)
    monkeypatch.setattr(collector, "_bytes_when_collected", collector._resident_bytes())
    thresholds = gc.get_threshold()
    gc.unfreeze()
    gc.collect(1)
    yield
    gc.set_threshold(*thresholds)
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


def test_what_the_user_froze_is_counted_only_once(monkeypatch):
    monkeypatch.setattr(gc, "get_freeze_count", count := Mock(return_value=10**7))
    for _ in range(3):
        postpone_full_collection()
    assert count.call_count == 1


def test_nothing_is_collected_while_the_user_has_the_collector_off():
    gc.disable()
    garbage = weakref.ref(Cycle())
    postpone_full_collection()
    assert garbage() is not None
    assert not gc.isenabled()


def test_what_compiling_has_put_off_is_collected_between_cells(monkeypatch):
    monkeypatch.setattr(collector, "_postponed", collector._MOST_POSTPONED - 1)
    notebook, held = Notebook("eager"), Cycle()
    garbage = weakref.ref(held)
    notebook.run("s = 0\nfor i in range(9):\n    s += i")
    del held
    gc.collect(1)
    assert garbage() is not None
    notebook.session.end_cell()
    assert garbage() is None


def test_a_threshold_of_nought_turns_the_collector_off_too(monkeypatch):
    monkeypatch.setattr(collector, "_postponed", collector._MOST_POSTPONED)
    gc.set_threshold(0)
    garbage = weakref.ref(Cycle())
    postpone_full_collection()
    collector.collect_if_overdue()
    assert garbage() is not None


def test_a_large_cycle_does_not_wait_for_more_compilations():
    held = Cycle()
    garbage = weakref.ref(held)
    postpone_full_collection()
    held.ballast = b"1" * (collector._MOST_GROWTH + (32 << 20))
    del held
    collector.collect_if_overdue()
    assert garbage() is None


def test_a_small_cycle_does_wait():
    held = Cycle()
    garbage = weakref.ref(held)
    postpone_full_collection()
    del held
    collector.collect_if_overdue()
    assert garbage() is not None


def test_an_interrupt_leaves_nothing_frozen(monkeypatch):
    monkeypatch.setattr(gc, "freeze", partial(list, map(operator.call, (gc.freeze, _thread.interrupt_main))))
    with pytest.raises(KeyboardInterrupt):
        collector.age_everything()
    assert gc.get_freeze_count() == 0
