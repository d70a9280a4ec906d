"""The modes, and when a session stands aside: for tracers, limits, signals and failed checks."""

import operator
import sys
import threading

import pytest
from tiering_cells import SUM, change_in

import cellgraph
from cellgraph.compiler.native import layout
from cellgraph.session import hot_spot, shortcuts
from support import Notebook, assert_same_as_cpython


def test_interpret_mode_makes_no_native_code():
    assert (
        change_in("native_entries", lambda: assert_same_as_cpython(SUM, "total(50)", mode="interpret")) == 0
    )


def test_off_mode_runs_the_code_that_cpython_made():
    notebook = Notebook("eager")
    notebook.run(SUM)
    notebook.session.mode = "off"
    assert notebook.session.link(notebook["total"]) is notebook["total"]


def test_tracing_switches_compilation_off():
    notebook, lines = Notebook(), []
    notebook.run(SUM)

    def tracer(frame, event, argument):
        if frame.f_code is notebook["total"].__code__:
            lines.append(frame.f_lineno)
            return tracer
        return None

    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        notebook.run("total(30)")
    finally:
        sys.settrace(previous)
    assert lines.count(4) == 30


@pytest.fixture
def broken_compiler(monkeypatch):
    for name in ("round_two", "round_two_on_scalars"):
        monkeypatch.setattr(hot_spot, name, lambda *_: 1 / 0)


@pytest.mark.usefixtures("broken_compiler")
def test_auto_mode_records_a_compiler_bug_and_carries_on():
    notebook, results = Notebook("auto"), []
    notebook.run(SUM)
    assert change_in("compiler_errors", lambda: results.append(notebook.run("total(4_000_000)"))) == 1
    assert results == [sum(i * i % 7 for i in range(4_000_000))]
    assert "ZeroDivisionError" in notebook.session.errors[0]["traceback"]


@pytest.mark.usefixtures("broken_compiler")
def test_eager_mode_raises_a_compiler_bug():
    notebook = Notebook()
    notebook.run(SUM)
    with pytest.raises(ZeroDivisionError):
        notebook.run("total(30)")


def test_a_safepoint_lets_another_thread_in_and_shows_it_the_globals():
    notebook = Notebook()
    namespace = notebook.namespace

    def stop_once_it_runs():
        while namespace.get("n", 0) < 1000:
            pass
        namespace["stop"] = True

    thread = threading.Thread(target=stop_once_it_runs)
    thread.start()
    notebook.run("stop, n = False, 0\nwhile not stop and n < 10**11:\n    n += 1")
    thread.join()
    assert notebook["n"] < 10**11
    assert notebook.regions[0].entries


def test_recursion_through_loops_meets_the_limit_as_cpython_does():
    assert_same_as_cpython("""
        def dive(n):
            for i in range(5):
                if i == 4:
                    dive(n + 1)
        try:
            dive(0)
        except RecursionError as error:
            print(str(error)[:32])
        """)


@pytest.mark.parametrize("mode", ["eager", "interpret"])
def test_the_recursion_limit_is_met_in_the_users_own_code(mode):
    notebook = assert_same_as_cpython(
        """
        import traceback
        def depth(n):
            return 0 if n == 0 else depth(n - 1) + 1
        def probe(padding):
            if padding:
                return probe(padding - 1)
            for i in range(40):
                depth(10**7 if i == 30 else 3)
        for padding in range(3):
            try:
                probe(padding)
            except RecursionError as error:
                *_, (innermost, line) = traceback.walk_tb(error.__traceback__)
                print(error, line, innermost.f_code is depth.__code__)
        """,
        mode=mode,
    )
    assert notebook["innermost"].f_code is notebook["depth"].__code__


def test_an_interrupt_in_the_interpreter_is_reported_where_its_loop_jumps_back(monkeypatch):
    on_numbers = shortcuts._on_numbers

    def interrupted(function, *operands):
        if function is operator.neg:
            raise KeyboardInterrupt
        return on_numbers(function, *operands)

    # The signal lands in the interpreter's own code for `-j`.
    monkeypatch.setattr(shortcuts, "_on_numbers", interrupted)
    notebook = Notebook("interpret")
    ending = notebook.observe("for i in range(3):\n    for j in range(3):\n        k = j\n        s = -j")[-1]
    assert ending == "KeyboardInterrupt() at [('<cell 1>', '<module>', 4)]"
    assert notebook["k"] == 0


def test_loops_nested_past_the_limit_of_the_rewritten_code_run_unchanged():
    nest = "".join(f"{' ' * depth}for i{depth} in range(1):\n" for depth in range(15))
    assert Notebook().run(f"s = 0\n{nest}{' ' * 15}s += 1\ns") == 1


@pytest.mark.parametrize("mode", ["auto", "eager"])
def test_a_machine_that_fails_a_self_check_runs_on_cpython(monkeypatch, mode):
    def refuse():
        raise layout.UnknownLayoutError("its arrays are odd")

    monkeypatch.setattr(layout, "check_numpy", refuse)
    notebook, before = Notebook(mode), cellgraph.counters()
    assert notebook.run("import numpy\na, s = numpy.ones(3), 0\nfor i in range(10**6): s += a[1]\ns") == 1e6
    assert notebook.session.unsupported == "its arrays are odd"
    assert all(cellgraph.counters()[name] == before[name] for name in ("native_entries", "compiler_errors"))


def test_a_python_newer_than_any_that_is_known_fails_the_self_check(monkeypatch):
    monkeypatch.setattr(layout, "NEWEST_PYTHON", (3, 10))
    with pytest.raises(layout.UnknownLayoutError, match=r"up to 3\.10"):
        layout.check_python.__wrapped__()
