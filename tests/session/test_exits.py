"""Leaving native code: each guard hands over before its op has any effect."""

import ast
import dis
import textwrap

import pytest

import cellgraph
from cellgraph.compiler.native import forcing
from cellgraph.compiler.reasons import Reason
from support import Bytecode, Notebook, assert_same_as_cpython

LATE_FAILURES = {
    "big integer": "x = x * 3",
    "zero divisor": "x = 10 // (50 - i)",
    "bad index": "x = line[i]",
    "changed item type": "x = mixed[i] * 2",
    "numpy overflow warning": "x = line[1] * 1e300 * (1e10 if i == 50 else 1)",
    "numpy integer wraps": "x = small[0] + i * 3",
    "unbound local": "x = later if i == 50 else 0",
    "unseen call": "x = hex(i).encode() if i == 50 else 0",
    "assertion": "assert i < 50, f'at {i}'",
    "raise": "if i == 50: raise KeyError(i) from None",
    "unpacking": "x, y = rows[i]",
}


@pytest.mark.parametrize("statement", LATE_FAILURES.values(), ids=LATE_FAILURES)
def test_effects_around_a_late_failure_happen_once(statement):
    before = cellgraph.counters()["native_exits"]
    assert_same_as_cpython(
        """
        import numpy as np
        line, small, log = np.arange(50.0), np.array([120], np.uint8), []
        mixed, rows = [1] * 50 + ["a"] * 10, [(1, 2)] * 50 + [(1, 2, 3)]
        """,
        f"""
        def step(i, x):
            log.append(i)
            {statement}
            log.append(x)
            later = 0
            return x
        """,
        """
        def run():
            x = 1
            try:
                for i in range(60):
                    x = step(i, x)
            finally:
                print(i, x)
        run()
        """,
        "log",
    )
    assert cellgraph.counters()["native_exits"] > before


def test_a_traceback_keeps_inlined_frames_and_their_locals():
    assert_same_as_cpython(
        "def inner(i):\n    half = i / 2\n    return 1 / (20 - i)",
        "def middle(i, k=2):\n    twice = i * k\n    return inner(i) + twice",
        """
        import traceback
        def outer():
            s = 0
            for i in range(30):
                s += middle(i)
        try:
            outer()
        except ZeroDivisionError as error:
            for frame, line in list(traceback.walk_tb(error.__traceback__))[1:]:
                print(frame.f_code.co_name, line, sorted(frame.f_locals.items()))
        """,
    )


def test_stop_iteration_from_the_body_is_not_taken_for_the_end_of_the_loop():
    assert_same_as_cpython("it = iter(range(20))\nfor i in range(30):\n    x = next(it)", "i, x")


def test_an_exception_keeps_its_context_inside_a_handler():
    assert_same_as_cpython("""
        def fail(i):
            try:
                return 1 / (20 - i)
            except ZeroDivisionError:
                raise KeyError(i)
        try:
            try:
                raise ValueError
            except ValueError:
                for i in range(30):
                    fail(i)
        except KeyError as error:
            print(repr(error.__context__), repr(error.__context__.__context__))
        """)


@pytest.mark.parametrize("head", ["for i in range(40):", "while (i := i + 1) < 40:"])
@pytest.mark.parametrize("ending", ["break", "continue", "return i, s"])
def test_every_way_out_of_a_loop_reaches_the_real_frame(head, ending):
    assert_same_as_cpython(
        f"""
        def run():
            i = s = 0
            {head}
                if i == 30:
                    {ending}
                s += i
            else:
                print("else")
            return "after", i, s
        run()
        """,
        fully_native=True,
    )


@pytest.mark.parametrize(
    "iterable",
    [
        "range(90, 0, -3)",
        "reversed(range(3, 90, 3))",
        "reversed(items)",
        "enumerate(items, 5)",
        "zip(items, range(50), reversed(line))",
        "enumerate(zip(line, tuple(items)))",
    ],
)
@pytest.mark.parametrize("depth", [1, 2])
def test_a_counted_loop_resumes_at_the_right_item(iterable, depth):
    assert_same_as_cpython(
        "import numpy as np\nitems, line, seen = list(range(30)), np.arange(30.0), []",
        f"""
        def visit():
            for item in {iterable}:
                seen.append(item)
                big = 2**62 * (len(seen) % 25 == 0) * 4
        for _ in range({depth * 3 - 2}):
            visit()
        seen
        """,
    )


def test_an_iterator_that_has_a_name_is_left_where_the_loop_stopped():
    assert_same_as_cpython("""
        it = enumerate(list(range(40)))
        for k, v in it:
            if k == 20:
                break
        next(it)
        """)


def test_an_array_that_host_code_reshapes_is_read_afresh():
    assert_same_as_cpython("""
        import numpy as np
        def run(a):
            for i in range(30):
                print(len(a), a[-1])
                a.resize(i + 5, refcheck=False)
        run(np.arange(4.0))
        """)


def test_a_number_that_is_only_passed_on_keeps_its_identity():
    assert_same_as_cpython(
        """
        def last(xs):
            best = None
            for x in xs:
                best = x if best is None else max(best, x)
            return best
        xs = [float(n) for n in range(30)]
        last(xs) is xs[-1]
        """
    )


def test_references_balance_on_every_path():
    assert_same_as_cpython("""
        import sys
        import numpy as np
        grid, token, number = np.ones((4, 4)), object(), 1e100
        def run(n):
            held = [token, number]
            for i in range(n):
                row, pair = grid[i % 4], (token, held[1])
                held[0] = pair[0]
                repr(pair) and 1 // (40 - i)
        before = list(map(sys.getrefcount, (grid, token, number)))
        for n in (30, 50, 30):
            try:
                run(n)
            except ZeroDivisionError:
                pass
        [now - then for now, then in zip(map(sys.getrefcount, (grid, token, number)), before)]
        """)


def test_a_handler_in_the_loops_own_frame_finds_that_frame_in_the_traceback():
    assert_same_as_cpython("""
        import sys, traceback
        class Noisy:
            def __del__(self):
                print("dropped")
        def run():
            held = Noisy()
            try:
                for i in range(30):
                    x = 1 + 1 / (20 - i)
            except ZeroDivisionError as error:
                held = None
                (entry,) = traceback.extract_tb(error.__traceback__)
                print(error.__traceback__.tb_frame is sys._getframe(), entry.lineno, entry.colno)
        run()
        """)


@pytest.mark.parametrize("wrapping", ["(i, Noisy())", "[[Noisy()]]", "np.array([Noisy()])", "watched()[1:]"])
def test_a_finalizer_inside_a_container_runs_on_time_and_is_heeded(wrapping):
    assert_same_as_cpython(f"""
        import weakref
        import numpy as np
        class Noisy:
            def __del__(self):
                globals()["gain"] += 1
        def watched():
            line = np.zeros(3)
            weakref.finalize(line, Noisy.__del__, None)
            return line
        gain = 0
        def run():
            s = 0
            for i in range(12):
                held = {wrapping}
                held = None
                s += gain
            return s
        run()
        """)


def test_displays_of_constants_are_not_rebuilt():
    notebook = assert_same_as_cpython(
        """
        import random
        random.seed(1)
        x = 0
        for i in range(30):
            for sign in [-1, 1]:
                dx, dy = random.choice([(0, 1), (-1, 0)])
                x += sign * dx + (dy in [1, 2])
        x
        """,
        fully_native=True,
    )
    assert not notebook.native_ops & {"py.list", "py.tuple"}


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("if n:", ""),
        ("with contextlib.nullcontext():", ""),
        ("try:", "finally: n = 0"),
        ("try:", "except KeyError: pass"),
    ],
)
def test_the_failed_frame_reports_the_line_that_cpython_would(opening, closing):
    assert_same_as_cpython(f"""
        import contextlib
        def run(n):
            {opening}
                for i in range(n):
                    x = 1 / (20 - i)
            {closing}
        try:
            run(30)
        except ZeroDivisionError as error:
            entry = error.__traceback__.tb_next
            print(entry.tb_lineno, entry.tb_frame.f_lineno)
        """)


def test_chains_of_erratic_tests_keep_their_guards_and_their_short_circuits():
    assert_same_as_cpython(
        """
        def run(big, count):
            hits = 0
            for i in range(count):
                a, b = i * 7 % 3, i % 2
                if a == 0 or b and 12 // a > 7:
                    hits += 1
                if b or a > 1 and big * a:
                    hits += 1 << i % 63
                hits ^= (3 << i % 62) if a else 0
                hits %= 1009
            return hits
        """,
        "run(1, 200), run(2**62, 200)",
        "[1 << n for n in range(55, 70)], [5 << n for n in range(55, 70)], [0 << n for n in range(55, 70)]",
        "[1 << n for n in range(9, -2, -1)]",
    )


def test_inlined_copies_of_a_function_share_the_paths_that_any_took(drafts):
    source = """
        def label(n):
            return n if n % 50 else len(str(-n).encode())
        def run():
            s = 0
            for i in range(1, 400):
                s += label(i - 1) + label(i + 9) + label(i + 19)
            return s
    """
    ours = assert_same_as_cpython(source, "run()")
    assert [region.early_exits for region in ours.regions] == [0]


def test_the_loads_of_an_attribute_learn_its_new_type_together(drafts):
    source = """
        class Gauge:
            level = None
        gauge = Gauge()
        def run():
            s = 0
            for i in range(400):
                gauge.level = i if i < 40 else i / 2
                s += gauge.level
                if i < 2 or i > 200: s -= gauge.level
            return s
    """
    assert len(assert_same_as_cpython(source, "run()").regions) == 2


@pytest.mark.parametrize("outer", ["while s < 9:", "for k in range(9):"])
@pytest.mark.parametrize("last", ["for i in range(s): s += 1", "if s:\n  while s < 5: s += 1", "f(s)"])
def test_an_interrupt_cannot_land_on_a_jump_that_has_no_line(outer, last):
    notebook, tree = Notebook(), ast.parse(f"{outer}\n {last}")
    code = notebook.session.prepare(compile(tree, "<cell>", "exec"), tree, "exec")
    jumps = [step for step in dis.get_instructions(code) if "JUMP_BACKWARD" in step.opname]
    assert jumps
    assert all(jump.positions.lineno for jump in jumps if "NO_INTERRUPT" not in jump.opname)


@pytest.mark.parametrize("factor", [3, 5, 9])
def test_a_small_constant_factor_overflows_at_the_right_place(factor, drafts):
    rows = f"[sign * (2**63 // {factor} + k) for k in range(-60, 3) for sign in (1, -1)]"
    loop = f"out = []\nfor x in xs: out += x * {factor}, {factor} * x\nout"
    ours = assert_same_as_cpython(Bytecode(f"xs = {rows}"), loop)
    assert "py.mul" in ours.native_ops


RESUMED = """
import math, numpy as np
class Ball:
    def __init__(self, x): self.x = x
    def moved(self, by): return Ball(self.x + by)
def halves(n):
    for k in range(n): yield k / 2
def main():
    log, table, ball, a, v, s = [], {}, Ball(0.5), np.arange(60.0), np.ones(3), 1
    for i in range(8):
"""
RESUMED_BODIES = {
    "numbers": "s = s * 3 // 2 + i\nif i % 2: log.append(math.sqrt(s) / (i + 1))\na[i] += a[i - 1] * s",
    "objects": "ball = ball.moved(i)\ntable[i % 3] = table.get(i % 3, 0) + ball.x\nlog.append((i, ball.x))",
    "generators": "for x in halves(3): s += x\nlog.append(sum(k * s for k in range(2)))",
    "arrays": "a[1:] += a[:-1] / 7\nv = v * 0.5 + a[:3]\nlog.append(a[a > 9].sum() + v @ v)",
    "crossings": "try: log.append(hex(i))\nfinally: s += len(log[-1])\nprint(s)",
}


@pytest.mark.parametrize("body", RESUMED_BODIES.values(), ids=RESUMED_BODIES)
def test_each_guard_can_be_the_one_that_fails(body, drafts):
    source = f"{RESUMED}{textwrap.indent(body, ' ' * 8)}\n    return log, table, ball.x, a.tolist(), v, s"
    stock, ours = Notebook("off"), Notebook("eager")
    stock.run(source)
    ours.run(source)
    expected = stock.observe("main()")
    with forcing.failing_only(10**9):
        assert [ours.observe("main()") for _ in range(2)] == [expected] * 2
    number = latest = 0
    while (number := number + 1) < latest + 40:  # Some guards only skip a shortcut.
        before = cellgraph.counters()["native_exits"]
        with forcing.failing_only(number):
            assert ours.observe("main()") == expected
        latest = number if cellgraph.counters()["native_exits"] > before else latest
    region = ours.regions[0]
    forced = [left for left in region._exits if left.reason is Reason.FORCED]
    # The guard at the end of an iteration is met only after a finalizer.
    resumable = {left.checkpoint for left in forced if left.origin.node.op.name != "continue"}
    resumed = {left.checkpoint for left in forced if region.exits[left]}
    # A generator's step has ways in for states that this loop never leaves it in.
    assert resumable <= resumed if "halves" not in body else resumed
    assert resumable
