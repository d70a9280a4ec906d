import concurrent.futures
import ctypes
import operator
import signal
import threading
import time
import traceback
from functools import partial

import numpy as np
import pytest

import cellgraph
from cellgraph.compiler.native import gil
from cellgraph.session import tasks
from support import Notebook

#: Each counts its steps in `state[0]`, and stops when `state[1]` is set.
WORKLOADS = """
    import math, numpy as np
    def scalars(state, n):
        x, best = 0.3, -math.inf
        for i in range(n):
            x = 3.7 * x * (1 - x)
            best = max(best, math.sin(x))
            state[0] += 1
            if state[1]: break
        return x, best
    def draws(state, n):
        rng, hits = np.random.default_rng(1), 0
        while state[0] < n and not state[1]:
            hits += rng.random() < rng.normal()
            state[0] += 1
        return hits, rng.random()
    def slope(y): return np.array([y[1], -y[0], y[0] * y[1]])
    def tiny_arrays(state, n):
        y = np.ones(3)
        for i in range(n):
            y = y + 1e-3 * slope(y + 5e-4 * slope(y))
            state[0] += 1
            if state[1]: break
        return y.tolist()
    def vectors(state, n):
        u, v = np.linspace(1, 2, 100), np.ones(100)
        for i in range(n):
            u, v = v, np.sin(u) + v / np.sum(v)
            u[1:] += 0.1 * v[:-1]
            state[0] += 1
            if state[1]: break
        return u.tolist()
    def recursion(state, n):
        state[0] += 1
        return 1 if n < 2 or state[1] else recursion(state, n // 2) + recursion(state, n - n // 2)
    def appends(state, n):
        out = []
        for i in range(n):
            out.append(i % 3)
            out.pop()
            state[0] += 1
            if state[1]: break
        return out
"""
QUIET = ["scalars", "draws", "tiny_arrays", "vectors", "recursion"]


@pytest.fixture(scope="module")
def notebook():
    gil.load()
    notebook = Notebook()
    notebook.run(WORKLOADS)
    return notebook


def moves_while_the_gil_is_held(state, tries):
    read, sleep = partial(state.item, 0), partial(ctypes.PyDLL(None).usleep, 3000)
    for _ in range(tries):
        time.sleep(0.012)
        before, _, after = list(map(operator.call, [read, sleep, read]))
        if after > before:
            return True
    return False


@pytest.mark.parametrize("name", QUIET)
def test_a_task_runs_without_the_gil_and_gives_cpythons_bits(notebook, name):
    function, state = notebook[name], np.zeros(2, int)
    future = cellgraph.fork(function, state, 10**15)
    try:
        assert moves_while_the_gil_is_held(state, tries=500)
    finally:
        state[1] = 1
        cellgraph.wait(future)
    stock = Notebook("off")
    stock.run(WORKLOADS)
    count = 10_000
    futures = [cellgraph.fork(function, np.zeros(2, int), n=count) for _ in range(3)]
    assert list(map(cellgraph.wait, futures)) == [stock[name](np.zeros(2, int), count)] * 3


@pytest.mark.parametrize(("name", "forked"), [("appends", True), ("scalars", False)])
def test_a_loop_over_objects_and_a_thread_that_is_no_task_keep_the_gil(notebook, name, forked):
    state, before = np.zeros(2, int), cellgraph.counters()["native_entries"]
    with concurrent.futures.ThreadPoolExecutor(1) as threads:
        future = (cellgraph.fork if forked else threads.submit)(cellgraph.jit(notebook[name]), state, 10**15)
        while state[0] < 100_000:
            time.sleep(0.01)
        moved, state[1] = moves_while_the_gil_is_held(state, tries=10), 1
        future.result()
    assert not moved
    assert cellgraph.counters()["native_entries"] > before


def test_tasks_that_share_objects_leave_their_counts_right(notebook):
    notebook.run(
        """
        import sys
        first, second, weights = np.ones(50), np.zeros(50), (0.25, 0.75)
        def swaps(a, b, n):
            s = 0.0
            for i in range(n):
                a, b = b, a
                s += a[0] * weights[i & 1]
            return s
        def counts(): return [*map(sys.getrefcount, (first, second, *weights))]
        """
    )
    call = partial(cellgraph.fork, notebook["swaps"], notebook["first"], notebook["second"], 10**6)
    assert cellgraph.wait(call()) == 375_000
    before = notebook["counts"]()
    assert list(map(cellgraph.wait, [call() for _ in range(3)])) == [375_000] * 3
    assert notebook["counts"]() == before


def test_an_exception_from_native_code_arrives_at_wait_with_the_users_frames(notebook):
    notebook.run("def fails(n):\n    s = 0.0\n    for i in range(n):\n        s += 1 / (n - 1 - i)")
    future = cellgraph.fork(notebook["fails"], 5_000_000)
    with pytest.raises(ZeroDivisionError) as raised:
        cellgraph.wait(future)
    frames = traceback.extract_tb(raised.tb)
    assert [(frame.name, frame.lineno) for frame in frames[1:]] == [("fails", 4)]
    assert str(cellgraph.type_of(future)) == "Future[Any]"


def test_an_interrupt_at_wait_stops_every_task(notebook):
    states = [np.zeros(2, int) for _ in range(2)]
    futures = [cellgraph.fork(notebook["scalars"], state, 10**15) for state in states]
    try:
        while min(state[0] for state in states) < 100_000:
            time.sleep(0.01)
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012 - The signal may come before the wait.
            threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
            cellgraph.wait(futures[0])
        assert [type(future.exception(60)) for future in futures] == [KeyboardInterrupt] * 2
    finally:
        for state in states:
            state[1] = 1


def test_fork_and_wait_are_ops_and_tasks_may_wait_for_their_own(notebook):
    notebook.run(
        """
        from cellgraph import fork, wait
        def tree(depth):
            if not depth: return 1.5
            left, right = fork(tree, depth - 1), fork(tree, depth - 1)
            return wait(left) + wait(right)
        future = fork(tree, 6)
        """
    )
    assert isinstance(notebook["future"], concurrent.futures.Future)
    assert cellgraph.wait(notebook["future"]) == 96
    assert str(cellgraph.type_of([notebook["future"]])) == "list[Future[float]]"
    cellgraph.wait(whole := cellgraph.fork(abs, -1))
    assert str(cellgraph.type_of([notebook["future"], whole])) == "list[Future[Any]]"
    assert notebook.run("s = 0\nfor i in range(9): s += wait(fork(abs, -i))\ns") == 36
    assert {"cellgraph.fork", "cellgraph.wait"} <= notebook.host_ops


def test_a_task_has_its_callers_numpy_error_state_and_bad_operands_are_refused():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        cellgraph.wait(cellgraph.fork(np.log, 0.0))
    with pytest.raises(TypeError, match="not 'int'"):
        cellgraph.fork(3)
    with pytest.raises(TypeError, match="not 'list'"):
        cellgraph.wait([])


def test_first_forks_at_once_share_one_executor(monkeypatch):
    both, used = threading.Barrier(2), []

    class Executor:
        def __init__(self, *_):
            both.wait(30)

        def submit(self, _, future):
            used.append(self)
            future._take()

    monkeypatch.setattr(concurrent.futures, "ThreadPoolExecutor", Executor)
    monkeypatch.setattr(tasks, "_executors", {})
    threads = [threading.Thread(target=cellgraph.fork, args=(abs, -1)) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert used[0] is used[1]
