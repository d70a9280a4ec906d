"""A short seeded run of the fuzzer, and proof that it can fail."""

import operator
from dataclasses import replace

import pytest

from cellgraph.compiler.ir.op import OPS, Effect
from cellgraph.compiler.native.boundary import Boundary
from cellgraph.compiler.native.emit import Emit
from cellgraph.compiler.ops import generic, load_container_ops
from cellgraph.compiler.reasons import Reason

from .shrink import shrink
from .trial import run_trial
from .writer import POLISHED, Writer, session


@pytest.mark.parametrize("seed", range(16, 80))
def test_no_mode_differs_from_cpython(seed):
    result = run_trial(session(seed), seed, polished=seed % POLISHED == 0)
    assert (result.difference, result.way) == ("", "")
    assert result.is_native


def _loose_comparison(monkeypatch):
    monkeypatch.setattr(generic.GT, "overloads", generic.GE.overloads)


def _no_warnings(monkeypatch):
    monkeypatch.setattr(Emit, "check_flags", lambda e, result, *_, **__: result)


def _no_overflow_checks(monkeypatch):
    exit_if = Emit.exit_if

    def careless(e, condition, reason=Reason.UNUSUAL):
        if reason is not Reason.OVERFLOW:
            exit_if(e, condition, reason)

    monkeypatch.setattr(Emit, "exit_if", careless)


def _no_recheck_after_crossings(monkeypatch):
    monkeypatch.setattr(Boundary, "recheck", lambda *_: None)


def _append_repeated_after_an_exit(monkeypatch):
    load_container_ops()
    append = OPS["list.append"]
    monkeypatch.setattr(append, "overloads", [replace(o, effect=Effect.READS) for o in append.overloads])


#: Each with a seed that is known to show it, from which the search starts.
PLANTED = {
    _loose_comparison: 26,
    _no_warnings: 9,
    _no_overflow_checks: 93,
    _no_recheck_after_crossings: 17,
    _append_repeated_after_an_exit: 39,
}


@pytest.mark.parametrize("plant", PLANTED, ids=operator.attrgetter("__name__"))
def test_a_planted_miscompilation_is_caught(plant, monkeypatch):
    plant(monkeypatch)
    seeds = range(PLANTED[plant], PLANTED[plant] + 400)
    trials = (run_trial(Writer(seed).session(), seed, ways=("eager", "forced")) for seed in seeds)
    assert any(trial.difference.startswith("CPython:") for trial in trials)


def test_a_failure_is_cut_down_to_its_cause():
    cells = [
        "prelude",
        "x = 1",
        "for i in range(3):\n    y = 2\n    if i:\n        print(min(i, 7 // x) + 1)",
    ]
    smaller = shrink(cells, lambda fewer: any("7 // x" in cell for cell in fewer))
    assert smaller == ["prelude", "7 // x"]
