"""A pytest plugin that runs each test function twice: in the interpreter, and then as native code."""

import functools
import gc
import inspect
import json
import os
from types import FunctionType

import pytest

from cellgraph.session import file_source, tiering
from cellgraph.session.counters import COUNTERS
from cellgraph.session.session import Session

SESSION = Session({}, os.environ["CELLGRAPH_MODE"])
tiering.DRAFTING_MODES = {"eager"}


def _functions_in(holder, filename):
    for thing in vars(holder).values():
        if isinstance(thing, type) and thing.__module__ == getattr(holder, "__name__", None):
            yield from _functions_in(thing, filename)
        elif type(thing) is FunctionType and inspect.unwrap(thing).__code__.co_filename == filename:
            yield inspect.unwrap(thing)


@functools.cache
def _link_source_of(module):
    """Installed packages are not the user's own, so the session would not look for their source."""
    for function in _functions_in(module, module.__file__):
        if tree := file_source.tree_of(function.__code__):
            SESSION.module.add_functions(function.__code__, tree, function.__globals__, module.__name__)


def _twice(test):
    @functools.wraps(test)
    def run(*arguments, **keywords):
        for _ in range(2):
            SESSION.link_starred(test)(*arguments, **keywords)

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    function = inspect.unwrap(getattr(item.obj, "__func__", item.obj))
    if SESSION.mode != "off":
        _link_source_of(item.module)
        SESSION.begin_cell()
        if spot := SESSION.call_spot(function):
            spot.offer(function)
            spot.arm()
    item.obj, entries = _twice(item.obj), COUNTERS["native_entries"]
    try:
        return (yield)
    finally:
        item.user_properties.append(("native", COUNTERS["native_entries"] > entries))
        gc.freeze()


def _record(test, outcome, **more):
    with open(os.environ["BORROWED_LOG"], "a") as log:
        print(json.dumps({"test": test, "outcome": outcome, **more}), file=log)


def pytest_runtest_logstart(nodeid):
    _record(nodeid, "crashed")


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        details = report.longreprtext[-1500:] if report.failed else ""
        _record(report.nodeid, report.outcome, details=details, **dict(report.user_properties))
