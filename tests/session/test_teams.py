"""Loops whose iterations run side by side give CPython's results, errors, warnings and variables."""

import operator
import signal
import threading

import pytest
from fuzz.row_loops import RowLoops
from fuzz.trial import run_trial

import cellgraph
from cellgraph.compiler.native import pool
from cellgraph.session.background import BACKGROUND
from cellgraph.session.region import Region
from support import Bytecode, Notebook, assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

DATA = Bytecode("""
    import numpy as np
    whole = np.sin(np.arange(3200.0)).reshape(80, 40) * 5
    a, b, out, k = whole[:40], whole[40:].copy(), np.zeros(40), 3
""")
SHOW = Bytecode("print(whole.tolist(), b.tolist(), out.tolist(), [globals().get(name) for name in 'ijxyd'])")


def iterations_of(notebook):
    teams = (team for region in notebook.regions for team in region.teams if not team.plan.is_sprint)
    return sum(team.account.iterations for team in teams)


def in_teams(*cells):
    """How many iterations ran in teams."""
    return iterations_of(assert_same_as_cpython(DATA, *cells, SHOW))


def loop(body, head="i in range(40)"):
    return f"for {head}:\n " + body


@pytest.mark.parametrize(
    "cell",
    [
        loop("out[i] = np.sum(a[i] * b[:, i])"),
        loop("b[i, k:] -= b[i, k] / b[k, k] * b[k, k:]", "i in range(k + 1, 40)"),
        loop("b[:, i] -= (b[:, k] @ b[:, i]) * b[:, k]", "i in range(39, k, -1)"),
        loop("b[k, i] -= b[k, :k] @ b[:k, i]", "i in range(k, 40)"),
        loop("b[k + 1, i] = np.sum(b[k, :i] * 2) + a[i].max()"),
        loop("for j in range(i):\n  b[i, j] += a[j, i] * a[i, j]"),
        loop("d = np.exp(a[i]) + 1\n d[2] = 0\n x = out[i] = d.sum()\n b[i] = a @ d"),
        loop("d *= np.abs(a[i]).max()", "i, d in enumerate(b)"),
        loop("if i % 4 == 1:\n  y = i\n  continue\n x = out[i] = np.sum(a[i, :i] / 3)"),
        "class Box:\n def fill(self):\n  for i in range(40):\n   self.b[i] = self.b[i] * self.a[i].sum()\n"
        "box = Box()\nbox.a, box.b = a, b\nbox.fill()",
    ],
)
def test_independent_iterations(cell):
    assert in_teams(cell) > 15


@pytest.mark.parametrize(
    "cell",
    [
        loop("b[i] = b[i - 1] * 0.5 + a[i]"),
        loop("b[i] -= b[k + 20] * 0.1"),
        loop("whole[i + 1] = a[i] * 0.5 + 1"),
        loop("b[i] = b[i] + b[:, 0]"),
        loop("b[i] = b[i] + b[k:30].sum(axis=0)"),
        loop("b[i] += a[i] * i", "i in range(-30, 30)"),
        "x = 0.0\n" + loop("x = x + 1\n out[i] = np.sum(a[i] * x)"),
        "x = y = 0\n" + loop("y = x\n x = i\n out[i] = np.sum(a[i] * 2)"),
        "d = np.lib.stride_tricks.as_strided(out, (20, 20), (8, 8))\n"
        + loop("d[i] += a[i, :20]", "i in range(20)"),
        "rows = [b[n - 1] for n in range(40)]\n" + loop("b[i] = rows[i] * 0.5 + 1"),
    ],
)
def test_dependent_iterations_stay_in_order(cell):
    assert in_teams(cell) < 25


@pytest.mark.parametrize(
    "failure",
    [
        "y = 7 // (i - 29)",
        "y = a[i, (i == 29) * 40]",
        "out[i] = np.sum(a[i] / (i - 29))",
        "if i == 29:\n  raise KeyError(x)",
    ],
)
def test_a_failure_leaves_what_came_before_it(failure):
    assert in_teams(loop(f"b[i] *= 2\n x = np.sum(b[i] * a[i])\n {failure}\n b[i, 0] = x")) > 15


def test_a_variable_keeps_the_last_value_that_any_iteration_gave_it():
    assert (
        in_teams("x = y = 0\n" + loop("if i < 3 or i == 30:\n  y = i * 2\n x = out[i] = np.sum(a[i] * 2)"))
        > 15
    )


@pytest.mark.parametrize(
    "body",
    [
        "x += np.sum(a[i] * b[i])",
        "d = a[i] - b[:, i]\n x = x * 0.5 + np.sum(d * d)\n out[i] = d.max()",
        "x = max(x, np.sum(a[i] * b[i]))",
        "if (d := np.sum(a[i] * b[i])) > x:\n  x, y = d, i",
        "if np.sum(a[i] * b[i]) < 0:\n  continue\n y += 1\n x -= np.sum(a[i] / 3)",
        "b[i] *= 2\n y = y * 5 + int(np.sum(a[i] * 2) > 0) + 1",
        "b[i] *= 2\n x = (x + np.sum(b[i] * 1e280)) * 9",
        "b[i] *= 2\n x += np.sum(a[i] * 2)\n y = 7 // (y - 29) * 0 + y + 1",
    ],
)
def test_running_results_keep_their_order_and_their_failures(body):
    assert in_teams("x = y = 0\n" + loop(body)) > 8


def test_a_running_result_keeps_the_identity_of_a_number_that_it_was_given():
    cell = "x, d = 0.0, float('1e9')\n" + loop("x = d if i == 30 else max(x, np.sum(a[i] * b[i]))")
    assert in_teams(cell, "print(x is d)") > 8


@pytest.mark.parametrize("threads", [1, 5])
def test_any_number_of_threads(threads):
    pool.set_threads(threads)
    try:
        long = "d = np.sin(np.arange(100_000.0))\norder = np.arange(100_000)[::-1].copy()\n"
        # Each of these would be a job for the pool itself.
        assert in_teams(long + loop("out[i] = np.sum(d[order[i:]] * i)")) > 0
        assert in_teams(loop("out[i] = np.sum(a[i] * b[:, i])")) > 15
    finally:
        pool.set_threads(None)


def test_an_endless_iteration_after_a_failure_holds_nothing_up():
    cell = loop(
        "y = 1 // (i - 20)\n x = i\n while x > 30 or x % 5 + 0 * b[i, 0]:\n  x += 1\n b[i] = a[i] * x"
    )
    assert in_teams(cell) > 8


def test_an_interrupt_finds_whole_rows_and_their_variables():
    notebook = Notebook()
    notebook.run(DATA)
    notebook.run(Bytecode("b = np.zeros((3000, 40))"))
    timer = threading.Timer(0.1, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT))
    notebook.namespace["start"] = timer.start
    with pytest.raises(KeyboardInterrupt):
        notebook.run(
            "for k in range(10**9):\n if k == 9: start()\n for i in range(3000):\n  b[i] += 1\n  x = i"
        )
    counts, k, i = notebook["b"][:, 0], notebook["k"], notebook["i"]
    assert iterations_of(notebook) > 3000
    assert notebook["x"] == i
    assert counts[: i + 1].tolist() in ([k + 1] * (i + 1), [k] * 3000)
    assert set(counts[i + 1 :]) <= {k}


def test_auto_mode_orders_a_team_only_for_a_loop_that_could_use_one():
    notebook = Notebook("auto")
    notebook.run(DATA)
    notebook.run("""
        def go(n, rounds):
            for _ in range(rounds):
                for i in range(n):
                    out[i] = np.sum(a[i % 40] * b)
    """)
    pool.set_threads(2)
    try:
        for rows, rounds, is_wanted in ((3, 20_000, False), (4000, 20, True)):
            notebook.run(Bytecode(f"out = np.zeros({rows})"))
            for _ in range(3):
                notebook.run(f"go({rows}, {rounds})", reuse=True)
                notebook.session.end_cell()
                BACKGROUND.wait()
            assert any(region.entries for region in notebook.regions)
            assert (iterations_of(notebook) > 0) == is_wanted
    finally:
        pool.set_threads(None)


def test_generated_loops(monkeypatch):
    accounts, load = [], Region.load_team
    monkeypatch.setattr(Region, "load_team", lambda *a, **k: (accounts.append(a[1].account), load(*a, **k)))
    for seed in range(12):
        assert run_trial(RowLoops(seed).session(), seed, ("eager",)).difference == ""
    assert sum(account.iterations for account in accounts) > 100


HALF_ROWS = loop("whole[i, :20] = np.sin(b[i, :20]) * k")


def test_no_team_runs_beside_another_thread_of_the_users():
    assert in_teams(HALF_ROWS) > 0
    ended = threading.Event()
    (other := threading.Thread(target=ended.wait)).start()
    try:
        assert in_teams(HALF_ROWS) == 0
    finally:
        ended.set()
        other.join()


def test_a_thread_of_fork_stops_teams_only_while_it_has_a_task():
    began, ended = threading.Event(), threading.Event()
    task = cellgraph.fork(any, map(operator.call, [began.set, ended.wait]))
    began.wait()
    try:
        assert in_teams(HALF_ROWS) == 0
    finally:
        ended.set()
    cellgraph.wait(task)
    assert in_teams(HALF_ROWS) > 0


def test_no_team_writes_memory_that_another_process_may_share(tmp_path):
    mapped = f"whole = np.asarray(np.memmap({str(tmp_path / 'rows')!r}, float, 'w+', shape=(80, 40)))"
    assert in_teams(Bytecode(mapped), HALF_ROWS) == 0
    assert in_teams(Bytecode(mapped), loop("b[i, :20] = np.sin(whole[i, :20]) * k")) > 0
