"""What `auto` decides. These assert decisions, never times."""

import math
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from tiering_cells import SUM, change_in

from cellgraph.compiler.reasons import Reason
from cellgraph.session import hot_spot, loop_trial, sampler, sites, tiering
from cellgraph.session.background import BACKGROUND
from cellgraph.session.glimpses import glimpse
from cellgraph.session.ledger import Ledger
from cellgraph.session.region import Region
from support import Notebook, assert_same_as_cpython


@pytest.mark.parametrize(
    "cells", [(SUM, "total(5_000_000)"), ("s = 0\nfor i in range(5_000_000):\n    s += i % 7\ni, s",)]
)
def test_a_long_loop_goes_native_on_its_first_run(cells):
    assert_same_as_cpython(*cells, mode="auto", fully_native=True)


def test_a_loop_of_few_long_iterations_is_native_on_every_run():
    notebook = Notebook("auto")
    notebook.run("import numpy as np\na = np.ones(1_000_000)")
    notebook.run("def halve(a):\n    for _ in range(150):\n        a[1:] = a[1:] * 0.5 + a[1:] * 0.25 + 0.25")
    notebook.run("halve(a)")
    BACKGROUND.wait()
    assert all(change_in("native_entries", lambda: notebook.run("halve(a)")) for _ in range(3))


@pytest.mark.parametrize(
    "cells", [("relax(8, 5)", "relax(10**6, 150)"), ("relax(8, 100), relax(10**6, 150)",)]
)
def test_a_loop_that_was_quick_on_small_arrays_goes_native_on_large_ones(cells):
    notebook = Notebook("auto")
    notebook.run("""
        import numpy as np
        def relax(size, steps):
            a = np.ones(size)
            for _ in range(steps):
                a[1:-1] += 0.1 * (a[2:] - 2 * a[1:-1] + a[:-2])
    """)
    assert change_in("native_entries", lambda: [notebook.run(cell) for cell in cells])


def test_a_while_loop_that_was_often_short_goes_native_in_a_long_run():
    notebook = Notebook("auto")
    notebook.run("def count(n):\n    k = 0\n    while k < n:\n        k += 1")
    interpreted = change_in(
        "interpreted_nodes", lambda: notebook.run("for n in (5,) * 6 + (10**8,): count(n)")
    )
    assert any(region.entries for region in notebook.regions)
    assert interpreted < 20_000


def test_a_run_that_overflows_leaves_later_runs_without_crossings():
    notebook = Notebook("auto")
    notebook.run("""
        import numpy as np
        def relax(rate):
            u = np.sin(np.arange(100.0) ** 2)
            for _ in range(100_000):
                u[1:-1] = u[1:-1] + rate * (u[2:] - 2 * u[1:-1] + u[:-2])
    """)
    notebook.run("relax(0.2)")
    BACKGROUND.wait()
    (strict,) = notebook.regions
    with pytest.warns(RuntimeWarning):
        notebook.run("relax(0.6)")
    BACKGROUND.wait()
    entries = {region: region.entries for region in notebook.regions}
    notebook.run("relax(0.2)")
    assert [region for region, before in entries.items() if region.entries > before] == [strict]


@pytest.fixture
def widened(monkeypatch):
    """A notebook, its loop, and the draft that a run full of warnings has replaced."""
    monkeypatch.setattr(tiering, "draft_patience", lambda *_: math.inf)
    monkeypatch.setattr(tiering, "share_saved", lambda *_: 0.9)
    monkeypatch.setattr(loop_trial.LoopTrial, "note_native", lambda *_: None)
    monkeypatch.setattr(loop_trial.LoopTrial, "is_due", lambda *_: False)
    notebook = Notebook("auto")
    notebook.run("""
        import numpy as np
        def decay(start, end):
            x = np.ones(100)
            for k in range(start, end):
                x[:] = 1
                x /= k % 9 + (k >= 0)
    """)
    notebook.run("decay(0, 200_000)")
    BACKGROUND.wait()
    (strict,) = notebook.regions
    with pytest.warns(RuntimeWarning):
        notebook.run("decay(-50_000, 0)")
    BACKGROUND.wait()
    (spot,) = notebook.session.examined
    assert [region.stricter for region in spot.regions] == [strict]
    return notebook, spot, strict


def test_runs_that_keep_warning_stop_starting_without_crossings(widened, monkeypatch):
    monkeypatch.setattr(hot_spot, "_STRICT_SHARE", 0.0)
    monkeypatch.setattr(hot_spot, "_REVIEW_SECONDS", 1e-4)
    notebook, _, strict = widened
    before = strict.entries
    with pytest.warns(RuntimeWarning):
        notebook.run("decay(-9, 4000), " * 50)
    assert 0 < strict.entries - before < 25


def test_a_draft_that_runs_still_start_in_is_polished(widened):
    notebook, spot, strict = widened
    assert strict.is_draft
    strict.patience, before = 0.0, spot.regions[0].entries
    notebook.run("decay(0, 3_000_000)")
    BACKGROUND.wait()
    assert not strict.is_draft
    assert spot.regions[0].entries == before


def test_short_runs_that_no_region_fits_are_seldom_tried(monkeypatch):
    notebook, tries, resolve = Notebook("auto"), [], Region.resolve
    notebook.run("def horner(x, n):\n    s = x\n    for _ in range(n):\n        s = s * x + x")
    notebook.run("from decimal import Decimal\nhorner(0.5, 10**7)")
    BACKGROUND.wait()
    monkeypatch.setattr(sites, "_RETRY_SECONDS", 1.0)
    monkeypatch.setattr(Region, "resolve", lambda *a: (tries.append(None), resolve(*a))[1])
    notebook.run("x = Decimal(0.5)\n" + "horner(x, 2000), " * 200)
    assert 0 < len(tries) < 80


def test_a_short_comprehension_that_was_refused_goes_back_to_cpython():
    notebook = Notebook("auto")
    notebook.run("words = [str(k) * 9 for k in range(4000)]")
    notebook.run("def titles():\n    return len([word.title().encode() for word in words])")
    notebook.run("titles(), " * 300)
    before = notebook.session.loops_watched
    notebook.run("titles(), " * 10)
    assert before > 0
    assert notebook.session.loops_watched == before


def test_a_function_whose_native_loop_is_short_is_compiled_whole(monkeypatch):
    monkeypatch.setattr(tiering, "SHORT_RUN_SECONDS", math.inf)
    notebook = Notebook("auto")
    notebook.run(SUM)
    notebook.run("total(5_000_000)")
    for _ in range(2):
        notebook.run("[total(10_000) for _ in range(150)] + " * 6 + "[]")
        BACKGROUND.wait()
    assert any(region.entries for region in notebook.regions if region.program.graph.is_call)


def test_a_short_comprehension_that_runs_often_is_compiled():
    notebook = Notebook("auto")
    notebook.run("import numpy as np\nx = np.arange(500.0)")
    notebook.run("def lags(n):\n    return [np.corrcoef(x[:-k], x[k:])[0, 1] for k in range(1, n)]")
    for _ in range(2):
        notebook.run("lags(100), " * 30)
        BACKGROUND.wait()
    assert any(region.entries for region in notebook.regions)


def test_a_loop_over_arrays_that_would_not_repay_in_one_run_is_compiled_in_its_second(monkeypatch):
    monkeypatch.setattr(tiering, "BULKY_MARGIN", 1000.0)
    monkeypatch.setattr(tiering, "HOT_SECONDS", 0.001)
    notebook = Notebook("auto")
    notebook.run("import numpy as np\na = np.ones(50_000)")
    notebook.run(
        "def halve(a):\n    for _ in range(1000):\n        a[1:] = a[1:] * 0.5 + a[1:] * 0.25 + 0.25"
    )
    notebook.run("halve(a)")
    assert not notebook.regions
    notebook.run("halve(a)")
    BACKGROUND.wait()
    assert change_in("native_entries", lambda: notebook.run("halve(a)"))


def test_a_loop_of_unknown_length_is_compiled_in_the_background():
    notebook = Notebook("auto")
    assert notebook.run("n = 0\nwhile n < 200_000_000:\n    n += 1\nn") == 200_000_000
    assert notebook.regions[0].entries


@pytest.mark.parametrize(
    "head", ["for i in range(10**12)", "for i in counter", "for i, _ in enumerate(range(10**12))"]
)
def test_a_draft_moves_over_to_polished_code_in_mid_loop(head):
    """The loop ends only once it has been left at its head, and the sum shows that no item was lost."""
    notebook = Notebook("auto")
    notebook.run("counter = iter(range(10**12))\nstop = [False]")

    def stop_once_superseded():
        for _ in range(3000):
            if any(left.reason is Reason.SUPERSEDED for r in notebook.regions for left in list(r.exits)):
                break
            time.sleep(0.01)
        notebook["stop"][0] = True

    threading.Thread(target=stop_once_superseded, daemon=True).start()
    last, total = notebook.run(f"s = 0\n{head}:\n    s = (s + i) % 1009\n    if stop[0]: break\ni, s")
    assert total == last * (last + 1) // 2 % 1009
    assert [(r.is_draft, r.entries, r.early_exits) for r in notebook.regions] == [(False, 2, 0)]


def test_a_draft_is_polished_when_the_kernel_is_idle(monkeypatch):
    monkeypatch.setattr(tiering, "draft_patience", lambda *_: math.inf)
    notebook = Notebook("auto")
    notebook.run(SUM)
    in_draft = notebook.run("total(5_000_000)")
    (region,) = notebook.regions
    assert region.is_draft
    notebook.session.end_cell()
    BACKGROUND.wait()
    assert (region.is_draft, notebook.run("total(5_000_000)"), region.entries) == (False, in_draft, 2)


def test_a_short_loop_is_never_lowered():
    notebook = Notebook("auto")
    notebook.run(SUM)
    assert change_in("interpreted_nodes", lambda: notebook.run("total(3)")) == 0


def test_a_loop_of_host_work_goes_back_to_bytecode():
    notebook = Notebook("auto")
    notebook.run("import json\nfor i in range(150_000):\n    text = json.dumps(i).strip()")
    (spot,) = notebook.session.examined
    assert (spot.off, notebook.regions, notebook["text"]) == (True, [], "149999")


def test_a_call_in_a_short_loop_stops_being_linked(monkeypatch):
    monkeypatch.setattr(tiering, "HOT_SECONDS", math.inf)
    monkeypatch.setattr(tiering, "ENTRY_SECONDS", 0.0)  # So that the loop stays watched.
    notebook, linked = Notebook("auto"), []
    link = notebook.session.link
    monkeypatch.setattr(notebook.session, "link", lambda callee: linked.append(callee) or link(callee))
    notebook.run("class Box:\n    def double(self, x):\n        return 2 * x\nbox = Box()")
    notebook.run("for i in range(200):\n    for j in range(50):\n        last = box.double(j)")
    assert notebook["last"] == 98
    assert 0 < len(linked) < 500


def test_a_call_with_nothing_to_watch_stops_being_linked_beside_one_that_has(monkeypatch):
    monkeypatch.setattr(tiering, "HOT_SECONDS", math.inf)
    monkeypatch.setattr(tiering, "ENTRY_SECONDS", 0.0)
    notebook, linked = Notebook("auto"), []
    link = notebook.session.link
    monkeypatch.setattr(
        notebook.session, "link", lambda callee: linked.append(callee.__name__) or link(callee)
    )
    notebook.run("def leaf(x): return abs(x)\ndef looping():\n    for k in range(500): pass")
    notebook.run("for i in range(1000):\n    looping()\n    leaf(i)")
    assert linked.count("looping") == 1000
    assert 0 < linked.count("leaf") < 300


def test_a_loop_around_native_code_gets_no_draft(monkeypatch):
    monkeypatch.setattr(tiering, "AROUND_NATIVE_SHARE", 0.99)
    monkeypatch.setattr(tiering, "HOT_SECONDS", 0.02)
    notebook, loads, load = Notebook("auto"), [], Region.load
    notebook.run(f"{SUM}\ntotal(5_000_000)")
    notebook.session.end_cell()
    BACKGROUND.wait()

    def noting(region, draft=False, *others):
        load(region, draft, *others)
        loads.append(draft)

    monkeypatch.setattr(Region, "load", noting)
    notebook.namespace["loads"] = loads
    notebook.run("s = 0\nwhile not loads and s < 10**12:\n    s += total(5_000_000)")
    assert loads == [False]


def test_a_region_that_keeps_exiting_is_made_wider():
    notebook = assert_same_as_cpython("xs = [1] * 10 + [1, 0.5] * 45\ns = 0.0\nfor x in xs:\n    s += x\ns")
    (spot,) = notebook.session.examined
    assert [region.early_exits for region in (*spot.retired, *spot.regions)] == [3, 0]


def test_a_try_that_did_not_repay_holds_back_only_its_own_cell():
    ledger = Ledger()
    ledger.observed, ledger.wasted = 0.1, 0.3
    assert not ledger.can_afford(1.0)
    ledger.begin_cell()
    assert (ledger.can_afford(0.0), ledger.can_afford(0.5)) == (False, True)


def test_a_loop_is_not_compiled_for_the_time_that_its_inner_loop_no_longer_takes():
    notebook = Notebook("auto")
    notebook.run(SUM)
    notebook.run("for n in 9_000_000, 9_000_000, 9_000_000:\n    total(n)")
    assert [spot.definition.qualname for spot in notebook.session.examined] == ["total"]


def test_a_region_that_its_data_has_outgrown_is_replaced_at_once():
    notebook = Notebook("auto")
    notebook.run("def total(items):\n    s = 0\n    for x in items:\n        s += x > 0\n    return s")
    notebook.run("total([1] * 5_000_000)")
    (first,) = notebook.regions
    first.seconds = first.compile_seconds = 1000.0
    assert notebook.run("total([0.5] * 20_000)") == 20_000
    assert first in notebook.session.examined.pop().retired


@pytest.mark.parametrize(
    ("loop", "is_watched"),
    [
        ("for i in range(900): s += straight(i) + small[i % 3]", False),
        ("for i in range(3, n): print(math.sqrt(i))", False),
        ("for i in range(900_000): s += i", True),
        ("for i in range(9): s += looping(i)", True),
        ("for i in range(9): s += recursive(i)", True),
        ("for i in range(9): s += hiding(i)", True),
        ("for i in range(9): s += sum(j for j in range(i))", True),
        ("for i in range(9): s += large[i]", True),
        ("for i in range(9): s += np.ones(i).sum()", True),
        ("for i in range(9):\n    while s < i: s += 1", True),
    ],
)
def test_a_loop_that_must_be_brief_is_not_instrumented(loop, is_watched):
    notebook = Notebook("auto")
    notebook.run("""
        import math, numpy as np
        s, n, small, large = 0, 30, np.ones(3), np.ones(100)
        def straight(x): return x * n
        def looping(x):
            for _ in range(x): pass
            return x
        def recursive(x): return x and recursive(x - 1)
        def hiding(x, f=looping): return f(x)
    """)
    notebook.run(loop)
    assert (notebook.session.loops_watched > 0) == is_watched


@pytest.mark.parametrize(("native", "bytecode", "is_lost"), [(3, 1, True), (3, 3, False), (0.5, 1, None)])
def test_a_trial_times_bytecode_only_when_native_code_is_not_clearly_ahead(native, bytecode, is_lost):
    trial = loop_trial.LoopTrial()
    trial.note_native(1000, native * 1e-3, 1e-6)
    assert not trial.wants_bytecode
    trial.note_native(100_000, native * 0.1, 1e-6)
    assert trial.wants_bytecode == (is_lost is not None)
    if trial.wants_bytecode:
        assert trial.note_bytecode(10_000, bytecode * 0.01) == is_lost
        assert not trial.wants_bytecode


def test_a_loop_that_loses_its_trial_finishes_in_bytecode(monkeypatch):
    monkeypatch.setattr(loop_trial, "FIRST_SECONDS", 0.0)
    monkeypatch.setattr(loop_trial, "_CLEAR_GAIN", 0.0)
    monkeypatch.setattr(loop_trial, "_CLEAR_LOSS", 0.0)
    monkeypatch.setattr(tiering, "compile_seconds", lambda program=None: 0.0)
    monkeypatch.setattr(tiering, "region_price", lambda *_: 0.0)
    monkeypatch.setattr(tiering, "share_saved", lambda *_: 0.9)
    monkeypatch.setattr(tiering, "HOT_SECONDS", 0.0)
    source = "s = 0\nfor i in range(1_500_000):\n    s += i % 7 if i % 40 else len(repr([s]))\ns"
    (spot,) = assert_same_as_cpython(source, mode="auto").session.examined
    assert (spot.regions, "found slower than bytecode" in spot.verdict) == ([], True)


FIRST_LOOP = """
import sys, numpy as np, cellgraph
from support import Notebook
notebook = Notebook("auto")
notebook.run("import numpy as np\\na, s = np.arange(5.0), 0")
total = notebook.run("for i in range(3_000_000):\\n    s += {}\\ns")
print(total, cellgraph.counters()["native_entries"] > 0, notebook.host_ops, end=" ")
print("cellgraph.compiler.ops.ndarray" in sys.modules)
"""


@pytest.mark.parametrize(
    ("term", "shown"), [("a[2]", "6000000.0 True set() False"), ("a.max()", "12000000.0 True set() True")]
)
def test_the_ops_on_whole_arrays_are_loaded_only_for_a_loop_that_needs_them(term, shown):
    folder = Path(__file__).parents[1]
    ran = subprocess.run(
        [sys.executable, "-c", FIRST_LOOP.format(term)],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    assert ran.stdout.strip() == shown


def test_a_sample_in_a_generator_expression_counts_for_the_function_around_it():
    notebook = Notebook("auto")
    notebook.namespace["look"] = lambda: sampler._sightings(
        glimpse(threading.get_ident()).f_back.f_back, notebook.session
    )
    notebook.run("def outer():\n    return next(look() for _ in 'a')")
    assert [sighting.function for sighting in notebook["outer"]()][-1:] == [notebook["outer"]]


def test_a_profile_follows_the_calls_that_come_after_long_inner_loops():
    notebook = assert_same_as_cpython(
        "def last(s):\n    return s % 1009",
        """
        s = 0
        for i in range(3):
            for a in range(7):
                for b in range(7):
                    for c in range(7):
                        s += a * b + c * i + a * c - b
            s = last(s)
        s
        """,
    )
    (spot,) = (spot for spot in notebook.session.examined if spot.line == 2)
    assert [body.graph.name for _, body in (*spot.retired, *spot.regions)[0].profile.callees] == ["last"]


def test_a_large_loop_is_searched_for_rare_paths_before_it_is_compiled(monkeypatch):
    monkeypatch.setattr(tiering, "_EXPLORING_PER_NODE", 0.05)
    monkeypatch.setattr(tiering, "_LEAST_EXPLORED_NODES", 1)
    assert_same_as_cpython(
        """
        def rare(s):
            return s // 2 if s % 2 else s // 3
        s = 0
        for i in range(3_000_000):
            s += i % 7
            if i % 100 == 0:
                s = rare(s)
        s
        """,
        mode="auto",
        fully_native=True,
    )


def test_a_cell_that_runs_again_hears_of_a_callee_that_has_become_the_users():
    notebook = Notebook()
    notebook.run("work = abs")
    assert notebook.run("work(-5000)", reuse=True) == 5000
    notebook.run("def work(n):\n    s = 0\n    for i in range(-n): s += i\n    return s")
    assert notebook.run("work(-5000)", reuse=True) == sum(range(5000))
    assert any(region.entries for region in notebook.regions)


def test_a_maker_of_arrays_is_no_reason_to_expect_any_without_numpy(monkeypatch):
    monkeypatch.delitem(sys.modules, "numpy._core._multiarray_umath")
    notebook = Notebook("auto")
    notebook.run("import random\nx = random.random()")
    assert not notebook.session.expects_arrays
