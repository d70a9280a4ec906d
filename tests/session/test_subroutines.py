"""A compiled loop or function that calls a recursion natively."""

import signal
import sys

import pytest

from cellgraph.compiler.ir.text import to_text
from cellgraph.compiler.native import forcing
from cellgraph.compiler.reasons import Reason
from support import Bytecode, Notebook, assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

DOWN = """
    def down(n, bottom):
        here = n * 2
        return 100 // bottom if n == 0 else down(n - 1, bottom) + here
    """
TREE = """
    class Node:
        def __init__(self, key):
            self.key, self.left, self.right = key, None, None
        def has(self, key):
            child = self.left if key < self.key else self.right
            return key == self.key or (child is not None and child.has(key))
    def insert(tree, key):
        if tree is None:
            return Node(key)
        if key < tree.key:
            tree.left = insert(tree.left, key)
        else:
            tree.right = insert(tree.right, key)
        return tree
    """


def calling_regions(notebook):
    return [region for region in notebook.regions if region.program.graph.subroutines and region.entries]


def assert_agrees(*cells, **options):
    notebook = assert_same_as_cpython(*cells, **options)
    assert calling_regions(notebook)
    return notebook


def reasons(notebook):
    return {left.reason for region in calling_regions(notebook) for left in region.exits}


PROGRAMS = {
    "search tree": (
        TREE,
        "tree = None\nfor i in range(200):\n    tree = insert(tree, i * 37 % 101)",
        "[tree.has(k) for k in range(90, 120)]",
    ),
    "memo in a dict": (
        """
        def steps(n, known):
            if n not in known:
                known[n] = 1 + steps(n // 2 if n % 2 == 0 else 3 * n + 1, known)
            return known[n]
        known = {1: 0}
        max(steps(i, known) for i in range(1, 300)), list(known.items())[-50:]
        """,
    ),
    "evaluator": (
        """
        def evaluate(tree, names):
            if isinstance(tree, (int, float)):
                return tree
            if isinstance(tree, str):
                return names[tree]
            sign, left, right = tree
            left, right = evaluate(left, names), evaluate(right, names)
            return left + right if sign == "+" else left * right
        tree = ("+", ("*", "x", ("+", 1, "y")), ("*", 2.5, ("+", "x", ("*", "y", "y"))))
        [evaluate(tree, {"x": i, "y": 0.5}) for i in range(40)]
        """,
    ),
    "union-find": (
        """
        parent = list(range(120))
        def find(x):
            if parent[x] != x:
                parent[x] = find(parent[x])
            return parent[x]
        for i in range(150):
            parent[find(i * 7 % 120)] = find(i * i % 113)
        parent
        """,
    ),
    "mutual": (
        "def even(n):\n    return True if n == 0 else odd(n - 1)",
        "def odd(n):\n    return False if n == 0 else even(n - 1)",
        "[(even(n), odd(n + 5)) for n in range(5, 40)]",
    ),
    "globals that the loop assigns": (
        """
        def weigh(n):
            global calls
            calls += 1
            return scale if n == 0 else weigh(n - 1) + i
        calls = total = 0
        for i in range(40):
            scale = i * 0.5
            total += weigh(i % 5 + 2) + calls
            calls -= 1
        total, calls
        """,
    ),
    "cells that both assign": (
        """
        def count(limit):
            found = 0
            def visit(n, *, by=1):
                nonlocal found
                found += by + k
                if n:
                    visit(n - 1), visit(by=2, n=n // 2)
            for k in range(limit):
                visit(k % 4 + 2)
                found *= -1
            return found
        count(30), count(31)
        """,
    ),
    "a closure made in each iteration": (
        """
        def paths(size):
            found = 0
            def step(x, y=0):
                nonlocal found
                if x + y == size:
                    found += 1
                else:
                    step(x + 1, y), step(x, y + 1)
            step(0)
            return found
        [paths(2 + n % 4) for n in range(20)]
        """,
    ),
    "one recursion under another": (
        """
        def gcd(a, b):
            return a if b == 0 else gcd(b, a % b)
        def coprime(n, m):
            return 0 if n == 0 else coprime(n - 1, m) + (gcd(m, n) == 1)
        [coprime(5, m) for m in range(8, 40)], coprime(60, 77), coprime(70, 30)
        """,
    ),
    "under a callback": (
        "def gcd(a, b):\n    return a if b == 0 else gcd(b, a % b)",
        "def rank(n):\n    return gcd(610, n)\nsorted(range(377, 300, -1), key=rank)",
    ),
    "through a decorator": (
        """
        def memoised(f):
            known = {}
            def wrapper(*args):
                if args not in known:
                    known[args] = f(*args)
                return known[args]
            return wrapper
        @memoised
        def ways(a, b):
            return 1 if a * b == 0 else ways(a - 1, b) + ways(a, b - 1)
        [ways(2 * n, 3) for n in range(1, 25)]
        """,
    ),
    "through a map that is spread": (
        """
        def leaves(x):
            return {x} if isinstance(x, int) else set().union(*map(leaves, x))
        [list(leaves([[(n, 8), (16 * n, 3)], [(n, -n)], []][: 1 + n % 3])) for n in range(30)]
        """,
    ),
    "through a comprehension": (
        """
        def depth(x):
            return 1 + max([depth(part) for part in x]) if type(x) is list else 0
        [depth([n, [[n], n], [n, [[n]]]][: 2 + n % 2]) for n in range(30)]
        """,
    ),
    "arrays": (
        """
        import numpy as np
        def power(m, n):
            return m * 1.0 if n == 1 else power(m, n // 2) @ power(m, n - n // 2)
        m, total = np.array([[0.5, 0.25], [0.5, 0.75]]), np.zeros((2, 2))
        for n in range(5, 25):
            total = total + power(m * 1.01, n)
        total.tolist()
        """,
    ),
    "random draws": (
        """
        import random
        def offspring(depth):
            return 1 if depth == 0 or random.random() < 0.1 else offspring(depth - 1) + offspring(depth - 1)
        random.seed(3)
        [offspring(4) + random.random() for _ in range(30)]
        """,
    ),
}


@pytest.mark.parametrize("cells", PROGRAMS.values(), ids=PROGRAMS)
def test_it_gives_what_cpython_gives(cells):
    assert_agrees(*cells)


@pytest.mark.parametrize("name", ["search tree", "evaluator", "globals that the loop assigns", "arrays"])
def test_any_guard_may_fail(name):
    with forcing.failing_every(23):
        assert Reason.FORCED in reasons(assert_agrees(*PROGRAMS[name]))


def test_the_loop_stays_native_and_its_graph_shows_the_subroutine(both_efforts):
    cell = "total = 0\nfor i in range(3, 60):\n    total += down(i, 7)\ntotal"
    (region,) = calling_regions(assert_agrees(DOWN, cell, fully_native=True))
    assert region.entries == 1
    assert "subroutine @down(%n: int, %bottom: int):" in to_text(region.program.graph)


def test_it_is_compiled_unasked():
    notebook = Notebook("auto")
    notebook.run(DOWN)
    assert notebook.run("sum(down(8, 50) for i in range(600_000))") == 74 * 600_000
    assert calling_regions(notebook)


@pytest.mark.parametrize("depth", [2, 3, 70])
def test_a_traceback_has_every_frame_with_its_variables(depth):
    cell = f"""
        import traceback
        def run():
            total = 0
            for i in range(20, -5, -1):
                total += down({depth} if i == 0 else 4, i)
        try:
            run()
        except ZeroDivisionError as error:
            for frame, line in list(traceback.walk_tb(error.__traceback__))[1:]:
                print(frame.f_code.co_name, line, sorted(frame.f_locals.items()))
        """
    assert reasons(assert_agrees(DOWN, cell)) - {Reason.FINISHED}


def test_an_error_leaves_the_loops_globals_as_they_were():
    assert_agrees(DOWN, "total = 0\nfor i in range(20, -5, -1):\n    total += down(6, i)", "i, total")


def test_an_error_at_depth_reaches_handlers_in_the_recursion_and_in_the_loop():
    assert_agrees(
        """
        def dive(n, bottom):
            if n == 0:
                return [1, 2, 3][bottom // 30] // (bottom - 20)
            try:
                return dive(n - 1, bottom) + 1
            except ZeroDivisionError:
                if n < 3:
                    raise
                return -n
        for i in range(92):
            try:
                last = dive(6, i)
            except IndexError as error:
                print(i, last, error.__traceback__.tb_lineno)
            if i == 20:
                print(last)
        """
    )


def test_an_overflow_and_new_types_at_depth():
    notebook = assert_agrees(
        "def product(n, last):\n    return last if n == 0 else n * product(n - 1, last)",
        "[product(n, 1) for n in range(4, 25)]",
        "[product(4, last) for last in (1, 2, 3, 4, 5, 0.5, 'ab', [0], 2**70, 6, None)]",
    )
    assert Reason.OVERFLOW in reasons(notebook)


def test_redefinitions_are_followed_between_cells_and_in_mid_loop():
    assert_agrees(
        *PROGRAMS["mutual"][:2],
        """
        def run(change):
            results = []
            for n in range(8, 30):
                if n % 5 == 4:
                    change(n)
                results.append(even(n))
            return results
        def later(n):
            global odd
            if n == 24:
                odd = lambda n: -n if n < 3 else even(n - 2)
        run(abs)
        """,
        "def odd(n, step=1):\n    return 0.5 if n <= 0 else even(n - step)\nrun(abs)",
        "odd.__defaults__ = (3,)\nrun(abs)",
        "run(later)",
        "del odd\nrun(abs)",
    )


def test_a_patched_class_is_followed():
    grow = "for i in range(60):\n    tree = insert(tree, i * 37 % 53)\n[tree.has(k) for k in range(45, 60)]"
    patch = "old = Node.__init__\nNode.__init__ = lambda self, key: old(self, key + 5)"
    assert_agrees(TREE, "tree = None", grow, patch, grow)


@pytest.mark.parametrize("ending", ["return 0", "item = None; return 0"])
def test_a_finalizer_at_depth_sees_the_loops_globals_and_may_change_them(ending):
    assert_agrees(
        f"""
        class Trap:
            def __del__(self):
                seen.append((i, total))
                globals()["scale"] += i == 15
        def sweep(items, n):
            if n == 0:
                item = items.pop()
                {ending}
            return sweep(items, n - 1) + scale
        traps, seen, total, scale = [Trap() for _ in range(20)], [], 0, 1
        for i in range(20):
            total += sweep(traps, 4) * scale
        seen, total
        """
    )


def test_a_signal_sees_the_loops_globals_and_stops_it_in_the_users_frames():
    notebook, seen = Notebook(), []
    notebook.run("def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)")
    loop = "for i in range(count):\n    done = i * 2\n    fib(5 if i < 50 else 70)"
    notebook.run(Bytecode("count = 20"))
    notebook.run(loop, reuse=True)
    notebook.run(Bytecode("count = 99"))

    def handler(*_):
        seen.append((notebook["i"], notebook["done"]))
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    try:
        ending = notebook.observe(loop, reuse=True)[-1]
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert seen == [(50, 100)]
    assert ending.startswith("KeyboardInterrupt() at [('<cell 3>', '<module>', 3), ('<cell 1>', 'fib', 2)")
    assert ending.count("'fib'") == ending.count("'<cell 1>'") > 20
    assert calling_regions(notebook)


def test_the_recursion_limit_is_met_at_cpythons_depth():
    cell = f"""
        import traceback
        for n in [*range(5, 20), {sys.getrecursionlimit()}]:
            try:
                down(n, 1)
            except RecursionError as error:
                print(len(traceback.extract_tb(error.__traceback__)) + len(traceback.extract_stack()))
        """
    assert Reason.DEEP in reasons(assert_agrees(DOWN, cell))


@pytest.mark.parametrize("step", ["print(n)", "thing = Thing(n)"])
def test_a_recursion_that_needs_the_host_or_rebinds_an_object_is_a_crossing(step):
    notebook = assert_same_as_cpython(
        f"""
        class Thing:
            def __init__(self, n):
                self.n = n
        def walk(n, thing):
            {step}
            log.append(thing.n)
            return n and walk(n - 1, Thing(n * 10))
        log = []
        for i in range(12):
            walk(3, Thing(100))
        log
        """
    )
    assert not calling_regions(notebook)
    assert "py.call" in notebook.host_ops


def test_members_with_their_own_equality_and_sets_with_watchers_are_left_to_python():
    assert_agrees(
        """
        import weakref
        class Same:
            def __hash__(self):
                return 1
            def __eq__(self, other):
                log.append(i)
                return False
        def leaves(x):
            return set().union(*map(leaves, x)) if type(x) is list else {x}
        log, sets = [], [{n} for n in range(30)]
        watcher = weakref.ref(sets[9], lambda _: log.append(-i))
        for i in range(30):
            log.append(len(leaves([[1, 2], [Same() if i == 25 else 3]])) + len(sets.pop()))
        log
        """
    )
