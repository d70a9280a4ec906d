"""Threads and forks that meet the compiler at work."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from cellgraph.compiler.native.code_generator import CodeGenerator
from cellgraph.session import stacks, tiering
from cellgraph.session.background import BACKGROUND
from cellgraph.session.counters import COUNTERS
from support import Notebook, assert_same_as_cpython

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
WORK = """
    import numpy as np
    def work(start, n):
        total, seen = start, {}
        for i in range(n):
            total = total + i % 7
            seen[i % 5] = total
        return total, seen
"""


@pytest.fixture
def restless():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize(("mode", "count"), [("eager", 3000), ("auto", 400_000)])
def test_threads_compile_one_loop_for_different_types_at_once(mode, count, restless, drafts, monkeypatch):
    monkeypatch.setattr(tiering, "region_price", lambda *_: 0.0)
    monkeypatch.setattr(tiering, "share_saved", lambda *_: 0.9)
    monkeypatch.setattr(tiering, "HOT_SECONDS", 0.0)
    cell = f"""
        from concurrent.futures import ThreadPoolExecutor
        starts = [0, 0.5, 1j, np.float32(1), 2**63 - 999] * 2
        with ThreadPoolExecutor(5) as pool:
            results = list(pool.map(lambda start: work(start, {count}), starts))
        results
    """
    assert_same_as_cpython(WORK, cell, f"work(0, {count})", mode=mode)


def test_threads_run_cells_of_one_session_at_once(restless, drafts):
    notebook, results, before = Notebook(), {}, dict(COUNTERS)
    notebook.run(WORK)

    def run_cells(k):
        for n in range(70, 280, 70):
            notebook.run(f"def f{k}(x): return x + {n}")
            notebook.run(f"s{k} = 0\nfor i{k} in range({n}): s{k} += f{k}(work({k}, 7)[0])")
            results[k, n] = notebook[f"s{k}"]

    threads = [threading.Thread(target=run_cells, args=(k,)) for k in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert results == {(k, n): n * (k + 21 + n) for k in range(4) for n in range(70, 280, 70)}
    assert COUNTERS["compiler_errors"] == before["compiler_errors"]
    assert COUNTERS["native_entries"] > before["native_entries"]


def test_a_child_forked_during_a_compilation_compiles_for_itself(monkeypatch, drafts):
    notebook, inside, optimise = Notebook(), threading.Event(), CodeGenerator._run_passes
    notebook.run(WORK)
    notebook.run("work(0, 70)")

    def slowly(*arguments):
        inside.set()
        time.sleep(0.02)
        return optimise(*arguments)

    monkeypatch.setattr(CodeGenerator, "_run_passes", slowly)
    BACKGROUND.submit(notebook.regions[0].polish)
    assert inside.wait(60)
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            compiled, done = COUNTERS["regions_compiled"], threading.Event()
            assert notebook.run("work(0.5, 70)[0], work(0, 70)[0]") == (210.5, 210)
            BACKGROUND.submit(done.set)
            os._exit(0 if COUNTERS["regions_compiled"] > compiled and done.wait() else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    BACKGROUND.wait()


def test_a_draft_does_not_wait_for_a_polish(monkeypatch, drafts):
    notebook, inside, finish = Notebook(), threading.Event(), threading.Event()
    notebook.run(WORK)
    notebook.run("work(0, 70)")
    polished, run_passes = notebook.regions[0], CodeGenerator._run_passes

    def held_up(generator, parsed, machine, effort, with_peepholes):
        if effort > 1:
            inside.set()
            finish.wait(60)
        run_passes(generator, parsed, machine, effort, with_peepholes)

    monkeypatch.setattr(CodeGenerator, "_run_passes", held_up)
    BACKGROUND.submit(polished.polish)
    assert inside.wait(60)
    compiled = COUNTERS["regions_compiled"]
    assert notebook.run("work(0.25j, 70)[0]") == 210 + 0.25j
    assert (COUNTERS["regions_compiled"] > compiled, polished.is_draft) == (True, True)
    finish.set()
    BACKGROUND.wait()
    assert (notebook.run("work(0, 70)[0]"), polished.is_draft) == (210, False)


def test_a_finalizer_can_fork_in_the_midst_of_a_polish(monkeypatch, drafts):
    notebook, run_passes, endings = Notebook(), CodeGenerator._run_passes, []
    notebook.run(WORK)
    notebook.run("work(0, 70)")

    def forking(*arguments):
        if (child := os.fork()) == 0:
            os._exit(7)
        endings.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        run_passes(*arguments)

    monkeypatch.setattr(CodeGenerator, "_run_passes", forking)
    BACKGROUND.submit(notebook.regions[0].polish)
    BACKGROUND.wait()
    assert (set(endings), notebook.regions[0].is_draft) == ({7}, False)


def test_a_loop_that_forks_carries_on_natively_in_both_processes(drafts):
    assert_same_as_cpython(
        """
        import os, warnings, numpy as np
        def run(a):
            child = None
            for i in range(20):
                a = a * 0.5 + i
                if i == 10:
                    warnings.simplefilter("ignore")
                    child = os.fork()
            if child == 0:
                os._exit(int(a.sum()) % 251)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), int(a.sum()) % 251
        """,
        "run(np.arange(600_000.0))",
    )


def test_a_sampler_that_is_held_up_keeps_no_variable_alive(monkeypatch):
    looking, may_go_on, summarise = threading.Event(), threading.Event(), stacks.summarise

    def held_up(frame, *others):
        if frame and frame.f_code.co_name == "wait":
            looking.set()
            may_go_on.wait(60)
        return summarise(frame, *others)

    monkeypatch.setattr(stacks, "summarise", held_up)
    notebook = Notebook("auto")
    notebook.namespace["looking"] = looking
    source = """
        import weakref
        def work():
            local = {0}
            return looking.wait(60), weakref.ref(local)
        was_seen, reference = work()
        was_seen, reference()"""
    try:
        assert notebook.run(source) == (True, None)
    finally:
        may_go_on.set()


SMALL_STACKS = """
import sys, threading, numpy, cellgraph

@cellgraph.jit
def work(a):
    for i in range(20_000):
        a[1:] = a[:-1] * 0.5 + a[a.argsort()][1:].sum() % 1
    return a.sum()

threading.stack_size(int(sys.argv[1]))
results = [work(numpy.ones(50))]
entries = cellgraph.counters()["native_entries"]
(thread := threading.Thread(target=lambda: results.append(work(numpy.ones(50))))).start()
thread.join()
print(results[0] == results[1], 0 < entries == cellgraph.counters()["native_entries"], threading.stack_size())
"""


def test_a_small_stack_size_reaches_neither_llvm_nor_native_code(tmp_path):
    (script := tmp_path / "small.py").write_text(SMALL_STACKS)
    environment = os.environ | {"CELLGRAPH_MODE": "eager"}
    size = "32768" if sys.version_info < (3, 14) else "65536"  # From 3.14 Python refuses the smaller.
    ran = subprocess.run([sys.executable, script, size], capture_output=True, text=True, env=environment)
    assert (ran.stdout, ran.stderr) == (f"True True {size}\n", "")
