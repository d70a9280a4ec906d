"""Time loops that run in batches with one backup give CPython's results, errors, warnings and variables."""

import signal
import threading

import pytest
from fuzz.time_steps import TimeSteps
from fuzz.trial import run_trial

from cellgraph.compiler.native import pool
from cellgraph.session.background import BACKGROUND
from cellgraph.session.region import Region
from support import Bytecode, Notebook, assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

DATA = Bytecode("""
    import hashlib
    import numpy as np
    whole = np.sin(np.arange(301 * 110.0)).reshape(301, 110) + 2
    a, b, t = whole[:150], whole[150:300].copy(), 0.0
    u, v, line, cube = a[1:-1, 1:-1], b[1:-1, 1:-1], b.ravel(), b.reshape(25, 22, 30)
""")
LAPLACIAN = """
    def lap(g):
        return g[:-2, 1:-1] + g[2:, 1:-1] + g[1:-1, :-2] + g[1:-1, 2:] - 4 * g[1:-1, 1:-1]
"""
SHOW = Bytecode("""
    held = [globals().get(name) for name in "whole b p q old".split()]
    print([x if x is None else (hashlib.sha1(x.copy()).hexdigest(), x.strides) for x in held], step, t)
""")
REACTION = "p, q = lap(a), lap(b) + u * v", "u += 0.1 * p - 0.01 * q", "v += 0.1 * q - 0.3 * v"


def sprints_of(notebook):
    return [team for region in notebook.regions for team in region.teams if team.plan.is_sprint]


def iterations_of(notebook):
    return sum(sprint.account.iterations for sprint in sprints_of(notebook))


def steps(*lines, count=40):
    return f"for step in range({count}):\n " + "\n ".join(lines)


def run(*cells):
    return assert_same_as_cpython(DATA, LAPLACIAN, *cells, SHOW)


@pytest.mark.parametrize(
    "lines",
    [
        ["u += 0.1 * lap(a) - 0.01 * u"],
        ["a[1:-1, 1:-1] += 0.1 * lap(a)", "a[:, 0] = a[:, 1]", "a[0] = np.sin(t)", "t += 0.1"],
        ["b[40:] = (b[:-40] + b[40:]) / 2"],
        ["b[:] = (b[::-1] + b[3]) / 2"],
        ["b[:] = np.minimum(b, b[:, step, None] * b[step] * 0.4)"],
        ["b[:, ::2] = b[::-1, 1::2] * 0.5 + b[:, ::2] * 0.25"],
        ["b += 0.1 * (np.roll(b, 12, axis=0) + np.roll(b, -step, axis=1) - 2 * b)"],
        ["line[1:-1] += 0.2 * (line[2:] + line[:-2] - 2 * line[1:-1])"],
        ["cube[1:-1, 1:, :-1] = (cube[2:, 1:, 1:] + cube[:-2, :-1, :-1]) * 0.5"],
        ["p = np.sin(u)", "q = p * v", "u[:] = q - p", "t += np.sum(q)"],
        ["for _ in range(3):", " old = b.copy()", " v[:] = lap(old) * 0.1 + old[1:-1, 1:-1]"],
    ],
)
def test_time_steps(lines):
    assert iterations_of(run(steps(*lines))) > 25


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_step_is_one_kernel_on_any_number_of_threads(threads):
    pool.set_threads(threads)
    try:
        notebook = run(steps(*REACTION))
    finally:
        pool.set_threads(None)
    variants = sprints_of(notebook)[0].plan.memory.variants.values()
    assert sorted(node.output.name for node in variants if node.is_fused) == ["p", "q"]
    assert [("_ends_phase" in node.attrs) for node in variants if not node.is_fused] == [False, True]
    assert iterations_of(notebook) > 25


@pytest.mark.parametrize(
    ("later", "dropped"),
    [("a[0] = 1", 1), ("t += np.sum(old - a)", 0), ("a[0] = old[1] / 2", 0), ("t += old[5, 5]", 0)],
)
def test_a_copy_is_dropped_unless_it_is_read_once_its_source_has_changed(later, dropped):
    notebook = run(steps("old = a.copy()", "u += 0.1 * lap(old) * u", later))
    assert len(sprints_of(notebook)[0].plan.memory.needless_copies) == dropped
    assert iterations_of(notebook) > 25


def test_a_store_does_not_wait_for_one_that_reads_its_target():
    assert iterations_of(run(steps("p = lap(a) * 0.1", "u += p", "v += p * u * 0.1 - v"))) > 25


@pytest.mark.parametrize("alias", ["v = whole[2:150, 1:-1]", "v = u"])
def test_stores_that_turn_out_to_overlap_are_not_joined(alias):
    notebook = run(Bytecode(alias), steps(*REACTION))
    assert sprints_of(notebook)
    assert iterations_of(notebook) == 0


@pytest.mark.parametrize(
    "failure", ["t = 7 // (step - 70)", "b[0] = b[1] / (step - 70)", "t = b[step + 80, 0]"]
)
@pytest.mark.parametrize("position", [0, 2, 3])
def test_a_failure_finds_the_arrays_and_variables_of_its_moment(failure, position):
    assert iterations_of(run(steps(*REACTION[:position], failure, *REACTION[position:], count=90))) > 40


def test_a_variable_that_the_last_step_leaves_alone_keeps_its_latest_value():
    assert sprints_of(run(steps(*REACTION, "if step % 7 == 3:", " old = a * 2")))


def test_a_number_that_only_some_steps_assign_costs_no_batch():
    assert iterations_of(run(steps(*REACTION, "if step % 7 == 3:", " t = np.sum(a)"))) > 25


def test_a_narrow_window_of_a_large_array_is_not_backed_up():
    notebook = run(Bytecode("a = np.ones((150, 1500))[:, :110]\nu = a[1:-1, 1:-1]"), steps(*REACTION))
    assert sprints_of(notebook)
    assert iterations_of(notebook) == 0


def test_an_interrupt_finds_a_whole_step_and_its_variables():
    notebook = Notebook()
    notebook.run(DATA)
    timer = threading.Timer(0.1, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT))
    notebook.namespace["start"] = timer.start
    notebook.run(Bytecode("b[:] = 0"))
    counting = steps(
        "p = (b[:, 1:] + b[:, :-1]) / 2", "b[:, 1:] = p + 1", "b[:, 0] = b[:, 1]", "t += 1", count=200
    )
    with pytest.raises(KeyboardInterrupt):
        notebook.run("for k in range(10**9):\n if k == 5: start()\n " + counting.replace("\n", "\n "))
    t = notebook["t"]
    assert iterations_of(notebook) > 200
    assert (t - 1) % 200 == notebook["step"]
    assert set(notebook["b"].flat) == {t}
    assert set(notebook["p"].flat) == {t - 1}


def test_auto_mode_orders_a_sprint_once_its_loop_has_wanted_one():
    notebook = Notebook("auto")
    notebook.run(DATA)
    notebook.run(LAPLACIAN)
    for _ in range(4):
        notebook.run(steps("p = lap(a)", "u += 0.1 * p", count=3000), reuse=True)
        notebook.session.end_cell()
        BACKGROUND.wait()
    assert iterations_of(notebook) > 0


def test_generated_loops(monkeypatch):
    accounts, load = [], Region.load_team
    monkeypatch.setattr(Region, "load_team", lambda *a, **k: (accounts.append(a[1].account), load(*a, **k)))
    for seed in range(10):
        assert run_trial(TimeSteps(seed).session(), seed, ("eager",)).difference == ""
    assert sum(account.iterations for account in accounts if account.is_sprint) > 100
