"""Runs one session on CPython and in each of cellgraph's modes, and says how they differ."""

import gc
import itertools
from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple
from unittest import mock

import numpy as np

from cellgraph.compiler.native import forcing
from cellgraph.session import comprehension_site, ledger, sites, tiering
from cellgraph.session.counters import COUNTERS
from support import Notebook

from .fingerprint import state_of

#: `forced` is `eager` with every so many guards and safepoints made to fail.
WAYS = ("interpret", "eager", "auto", "forced")
#: With these, `auto` takes a short loop over in mid-run, as it would a long one.
_HASTE = {
    tiering: {
        "ENTRY_SECONDS": 1e-9,
        "HOT_SECONDS": 0.0,
        "SAMPLE_SECONDS": 0.0,
        "compile_seconds": lambda program=None: 0.0,
        "share_saved": lambda program, seconds: 0.9,
    },
    ledger: {"_WASTE_SHARE": 1e9},
    sites: {"_UNWATCHED_ITEMS": 0, "_MAX_CHUNK": 3},
    comprehension_site: {"_ITEMS": 4},
}


class Result(NamedTuple):
    #: Empty if there is none.
    difference: str
    way: str
    is_native: bool
    #: The ops whose native forms were in regions that ran.
    ops: Counter


def _observe(cells, mode):
    notebook, seen = Notebook(mode), []
    with np.errstate():
        for number, cell in enumerate(cells):
            seen += [f"cell {number + 1}: {line}" for line in notebook.observe(cell, reuse=True)]
    seen += state_of(notebook.namespace)
    return seen, notebook


def _settings(way, seed, polished):
    stack = ExitStack()
    if not polished:
        stack.enter_context(mock.patch.object(tiering, "DRAFTING_MODES", {"auto", "eager"}))
        stack.enter_context(mock.patch.object(tiering, "draft_patience", return_value=float("inf")))
    if way == "forced":
        stack.enter_context(forcing.failing_every(3 + seed * 7919 % 97))
    for module, values in _HASTE.items() if way == "auto" else ():
        stack.enter_context(mock.patch.multiple(module, **values))
    return stack


def _first_difference(expected, observed):
    for theirs, ours in itertools.zip_longest(expected, observed, fillvalue="(nothing)"):
        if theirs != ours:
            start = max(sum(itertools.takewhile(bool, map(str.__eq__, theirs, ours))) - 80, 0)
            label, shown = theirs[:12] + " ... " if start else "", slice(start, start + 300)
            return f"CPython:   {label}{theirs[shown]}\ncellgraph: {label}{ours[shown]}"
    return ""


def run_trial(cells, seed=0, ways=WAYS, polished=False):
    """The cycle collector is off meanwhile, since when it runs is no part of the contract."""
    gc.disable()
    try:
        expected, ops, entries = _observe(cells, "off")[0], Counter(), COUNTERS["native_entries"]
        for way in ways:
            errors = COUNTERS["compiler_errors"]
            with _settings(way, seed, polished):
                observed, notebook = _observe(cells, "eager" if way == "forced" else way)
            difference = _first_difference(expected, observed)
            if not difference and COUNTERS["compiler_errors"] > errors:
                difference = f"the compiler failed: {list(notebook.session.errors)[-1:]}"
            if difference:
                return Result(difference, way, True, ops)
            ops.update(notebook.native_ops)
        return Result("", "", COUNTERS["native_entries"] > entries, ops)
    finally:
        gc.enable()
