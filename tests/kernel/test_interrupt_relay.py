"""Interrupts that land in finalizers."""

import _thread
import operator
import sys
import threading
import weakref
from unittest.mock import Mock

import pytest

from cellgraph.kernel import interrupts
from cellgraph.kernel.interrupts import InterruptRelay


def test_an_interrupt_that_lands_in_a_weak_sets_callback_still_stops_the_cell(kernel):
    ran = kernel.run(
        """
        import _thread, operator, time, weakref
        class Plain: pass
        held = [Plain()]
        watching = weakref.WeakSet(held)
        list(map(operator.call, [_thread.interrupt_main, held.clear]))
        time.sleep(20)
        """,
        ok=False,
    )
    assert (ran.reply["ename"], ran.stderr) == ("KeyboardInterrupt", "")


@pytest.mark.parametrize(
    "dying",
    [
        "class Loud:\n    def __del__(self): raise KeyboardInterrupt\nLoud()",
        "def loud(): raise KeyboardInterrupt\nweakref.finalize(set(), loud)",
    ],
    ids=["__del__", "finalize"],
)
def test_the_users_own_finalizers_fail_as_in_stock(kernel, stock, dying):
    source = f"import time, weakref\n{dying}\ntime.sleep(0.1)\nprint('after')"
    ours, theirs = kernel.run(source), stock.run(source)
    assert (ours.stdout, ours.stderr.splitlines()[-1]) == (theirs.stdout, theirs.stderr.splitlines()[-1])
    assert "KeyboardInterrupt" in ours.stderr


def interrupt_a_weak_sets_callback():
    held = [threading.Event()]
    watching = weakref.WeakSet(held)
    list(map(operator.call, [_thread.interrupt_main, held.clear]))
    del watching


@pytest.fixture
def relay(monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", Mock())
    relay = InterruptRelay()
    relay.attach()
    relay.begin_cell()
    return relay


def test_an_interrupt_does_not_outlive_its_cell(relay, monkeypatch):
    monkeypatch.setattr(interrupts, "start_own_thread", (senders := []).append)
    monkeypatch.setattr(interrupts.signal, "pthread_kill", kill := Mock())
    interrupt_a_weak_sets_callback()
    (send,) = senders
    relay.end_cell()
    relay.begin_cell()
    send()
    assert not kill.called


def test_a_detached_relay_passes_on_what_a_later_hook_gives_it(relay):
    relay.detach()
    relay(failure := Mock())
    sys.unraisablehook.assert_called_once_with(failure)
