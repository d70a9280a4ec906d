"""`try` and `with` inside hot loops."""

import textwrap

import pytest

from support import Notebook, assert_same_as_cpython

TOOLS = """
    import contextlib, math, operator, sys, threading, traceback
    import numpy as np
    def show(*things):
        error = sys.exception()
        entries = traceback.extract_tb(error.__traceback__) if error else []
        where = [(entry.name, entry.lineno, entry.colno, entry.end_colno) for entry in entries]
        print(*things, repr(error), repr(error and error.__context__), where)
    def ratio(i):
        return 1 / (i - 150)
    def library(i):
        return operator.truediv(1, i - 150)
    class Mortal:
        def __init__(self, name): self.name = name
        def __del__(self): print("dies", self.name)
    class Manager:
        depth = 0
        def __init__(self, swallows=False): self.swallows = swallows
        def __enter__(self):
            self.depth += 1
            return self.depth
        def __exit__(self, kind, error, entry):
            self.depth -= 1
            if kind is not None: show("exit", kind, entry.tb_lineno)
            return self.swallows
    plain, swallowing = Manager(), Manager(True)
"""
#: Each fails when `i` is 150: in native code or a crossing, in the frame itself or in an inlined one.
FAILURES = ["1 / (i - 150)", "operator.truediv(1, i - 150)", "ratio(i)", "library(i)"]
BODIES = {
    "clauses": """
        try:
            x = i
            x = FAIL
        except KeyError:
            print("wrong")
        except ZeroDivisionError as error:
            show(x, s, error.__traceback__.tb_frame is sys._getframe())
            x = -1.0
        else:
            s += 1
        finally:
            s += 2
        s += x
    """,
    "unhandled": """
        try:
            x = i
            s += FAIL
        except KeyError:
            print("wrong")
        finally:
            x = -x
    """,
    "else is not covered": """
        try:
            x = i
        except ZeroDivisionError:
            print("wrong")
        else:
            s += FAIL
    """,
    "nested": """
        try:
            try:
                s += FAIL
            except ZeroDivisionError as error:
                x = "inner"
                raise KeyError(i)
            finally:
                s += 1
        except KeyError:
            show(x, s)
            continue
        s *= 0.5
    """,
    "jumps": """
        try:
            if i % 3 == 1: continue
            if i == 290: break
            s += FAIL
        except ZeroDivisionError:
            x = i
            continue
        finally:
            s += 1
        s *= 0.5
    """,
    "only the clause goes on": """
        try:
            s += FAIL
            continue
        except ArithmeticError:
            x = i
        s = -s
    """,
    "inner loop": """
        try:
            for j in range(20):
                x = j
                if j == 15: s += FAIL
        except ArithmeticError:
            show(x, j)
            break
    """,
    "with": """
        with plain as x, swallowing:
            if i % 3 == 1: continue
            s += FAIL
        s += x + plain.depth
    """,
    "with, unhandled": """
        with plain as x:
            s += FAIL
    """,
}


def loop(body, failure, in_function):
    source = "s = x = 0.0\nfor i in range(300):" + textwrap.indent(textwrap.dedent(body), "    ")
    source = source.replace("FAIL", failure)
    if not in_function:
        return [source, "s, x, i"]
    return ["def f():\n" + textwrap.indent(source + "return s, x, i", "    "), "f()"]


@pytest.mark.parametrize("in_function", [True, False], ids=["function", "cell"])
@pytest.mark.parametrize("name", BODIES)
def test_a_rare_error_finds_its_clauses(name, in_function):
    cells = [cell for failure in FAILURES for cell in loop(BODIES[name], failure, in_function)]
    notebook = assert_same_as_cpython(TOOLS, *cells)
    assert "opaque" not in notebook.host_ops
    assert_same_as_cpython(TOOLS, *cells[-2:], mode="interpret")


def test_statements_that_never_fail_are_wholly_native():
    body = "\n    try:\n        with plain as x: s += FAIL\n    except TypeError: pass\n    finally: s += 1\n"
    assert_same_as_cpython(TOOLS, *loop(body, "math.sqrt(i)", in_function=True), fully_native=True)


@pytest.mark.parametrize("failure", FAILURES)
def test_clauses_in_an_inlined_function(failure):
    notebook = assert_same_as_cpython(
        TOOLS,
        f"""
        def safe(i, log):
            same = other = i
            try:
                with plain:
                    same = -i
                    return {failure}
            except ZeroDivisionError:
                show(same, other, sys._getframe(1).f_code.co_name)
                return 0.0
            finally:
                log[0] += 1
        def f():
            s, log = 0.0, [0]
            try:
                raise KeyError("outer")
            except KeyError:
                for i in range(300):
                    s += i * 2.0 + safe(i, log)
            return s, log
        """,
        "f()",
    )
    assert "opaque" not in notebook.host_ops


def test_objects_die_when_they_would_have():
    assert_same_as_cpython(
        TOOLS,
        """
        def items(i):
            try:
                yield from (1, 2)
            finally:
                print("closed", i)
        def inner(i):
            local = Mortal("local")
            try:
                return library(i)
            except ZeroDivisionError:
                raise KeyError(i)
        def f():
            for i in range(130, 155):
                kept = Mortal("old")
                try:
                    for _ in items(i):
                        kept = Mortal("new")
                        kept = (Mortal("temporary"), inner(i))
                except KeyError:
                    show("clause")
                    kept = None
                    print("rebound")
                print("after")
        """,
        "f()",
    )


@pytest.mark.parametrize(
    "manager", ["1", "type('Half', (), {'__enter__': id})()", "threading.Lock()", "contextlib.nullcontext()"]
)
def test_a_manager_that_changes_kind(manager):
    body = f"\n    with (plain if i < 150 else\n        {manager}):\n        s += i\n"
    assert_same_as_cpython(TOOLS, *loop(body, "", in_function=True))


@pytest.mark.parametrize(
    "body",
    [
        "try: s += 1 / (i % 2)\n    except ZeroDivisionError: s -= 1",
        "try: s += 1 / (i < 100)\n    except ZeroDivisionError: s -= 1",
        "with contextlib.suppress(ValueError): s += math.log(i % 2)",
        "with np.errstate(all='ignore'): s += np.float64(i) / 3",
        "with quiet(): s += np.float64(i) / 3",
    ],
)
def test_a_statement_that_keeps_leaving_native_code_is_left_whole(body):
    quiet = "@contextlib.contextmanager\ndef quiet():\n    with np.errstate(all='ignore'): yield"
    notebook = assert_same_as_cpython(TOOLS, quiet, *loop(f"\n    {body}\n", "", in_function=True))
    assert "opaque" in notebook.host_ops
    assert sum(region.early_exits for region in notebook.regions) < 12


def test_an_interrupt_at_a_safepoint_runs_the_clauses():
    notebook = Notebook()

    def interrupt():
        raise KeyboardInterrupt

    notebook.session.safepoint = interrupt
    notebook.run(TOOLS)
    seen = notebook.observe(
        """
        for i in range(10**9):
            try:
                with plain:
                    n = 0
                    while n < 2 or i > 300: n += 1
            finally:
                last = i
        """
    )
    assert seen[-1].startswith("KeyboardInterrupt()")
    assert (notebook["plain"].depth, notebook["last"]) == (0, 301)


@pytest.mark.parametrize("failure", FAILURES)
def test_clauses_in_a_recursion_and_in_a_callback(failure):
    notebook = assert_same_as_cpython(
        TOOLS,
        f"""
        def descend(n, i):
            if n == 0:
                return {failure}
            try:
                return descend(n - 1, i) + 1
            except ZeroDivisionError:
                if n < 9: raise
                show(n)
                return 0.5
        def key(i):
            try:
                return {failure}
            except ZeroDivisionError:
                show(i)
                return 0.0
        """,
        "s = 0\nfor i in range(120, 160): s += descend(12, i)\ns",
        "for _ in range(3): ranked = sorted(range(300), key=key)\nranked",
    )
    graphs = [region.program.graph for spot in notebook.session.examined for region in spot.regions]
    compiled = {part.name for graph in graphs for part in (graph, *graph.subroutines.values())}
    assert "key" in compiled
    assert "descend" in compiled or failure in FAILURES[1::2]  # A recursion cannot cross to the host.


def test_a_handled_error_dies_before_its_whole_call_ends(drafts):
    source = """
        import weakref
        class Part: pass
        def fail(part, i): return [part][i // 9]
        def attempt(i):
            part = Part()
            watcher = weakref.ref(part)
            try: fail(part, i)
            except IndexError: pass
            part = None
            return watcher() is None
    """
    assert_same_as_cpython(source, "list(map(attempt, range(11)))")
