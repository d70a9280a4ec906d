"""Recursive functions as native code: results, exits at depth, limits, and what the user can see of them."""

import signal
import sys
import threading
import time

import pytest

from cellgraph.compiler.reasons import Reason
from support import Notebook, assert_same_as_cpython

FIB = "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)"
#: Its first call is profiled, and the others are native.
DOWN = """
    def down(n, bottom):
        here = n * 2
        return 100 // bottom if n == 0 else down(n - 1, bottom) + here
    down(3, 1)
    """
WALK_TRACEBACK = """
    import traceback
    def show(error):
        print(repr(error))
        for frame, line in list(traceback.walk_tb(error.__traceback__))[1:]:
            print(frame.f_code.co_name, line, sorted(frame.f_locals.items()))
    """


def recursive_regions(notebook):
    return [
        region for region in notebook.regions if getattr(region, "is_recursive", False) and region.entries
    ]


def assert_recursion_agrees(*cells, **options):
    notebook = assert_same_as_cpython(*cells, **options)
    assert recursive_regions(notebook)
    return notebook


def reasons(notebook):
    return {left.reason for region in notebook.regions for left in region.exits}


PROGRAMS = {
    "fib": (FIB, "fib(18)"),
    "mutual": (
        "def even(n):\n    return True if n == 0 else odd(n - 1)",
        "def odd(n):\n    return False if n == 0 else even(n - 1)",
        "even(40), even(41), odd(7)",
    ),
    "nested calls": (
        "def ack(m, n):\n    return n + 1 if m == 0 else ack(m - 1, ack(m, n - 1) if n else 1)",
        "ack(2, 9)",
    ),
    "counting in a global": (
        "moves = 0\ndef hanoi(n):\n    global moves\n    if n:\n        hanoi(n - 1)\n        moves += 1\n"
        "        hanoi(n - 1)",
        "hanoi(9), moves",
    ),
    "counting in a cell": (
        """
        def paths(size):
            found = 0
            def step(x, y=0, *, by=1):
                nonlocal found
                if x + y == size:
                    found += by
                else:
                    step(x + 1, y)
                    step(y=y + 1, x=x)
            step(0)
            return found
        paths(7), paths(9)
        """,
    ),
    "tree of tuples": (
        """
        def grow(depth):
            return None if depth == 0 else (grow(depth - 1), depth * 0.5, grow(depth - 1))
        def total(tree):
            return 0 if tree is None else total(tree[0]) + tree[1] + total(tree[2])
        tree = grow(8)
        total(tree), total(tree), grow(2)
        """,
    ),
    "methods": (
        """
        class Node:
            def __init__(self, depth):
                self.weight, self.children = depth, [Node(depth - 1) for _ in range(3)] if depth else []
            def total(self):
                s = self.weight
                for child in self.children:
                    s += child.total()
                return s
        tree = Node(5)
        tree.total(), tree.total()
        """,
    ),
    "quicksort": (
        """
        def quicksort(xs, low, high):
            if low < high:
                split = low
                for i in range(low, high):
                    if xs[i] < xs[high]:
                        xs[i], xs[split] = xs[split], xs[i]
                        split += 1
                xs[high], xs[split] = xs[split], xs[high]
                quicksort(xs, low, split - 1)
                quicksort(xs, split + 1, high)
        xs = [i * 7919 % 1009 / 7 for i in range(300)]
        quicksort(xs, 0, 299), xs
        """,
    ),
    "backtracking": (
        """
        def arrange(used, row):
            if row == len(used):
                return 1
            count = 0
            for k in range(len(used)):
                if not used[k] and k != row:
                    used[k] = True
                    count += arrange(used, row + 1)
                    used[k] = False
            return count
        arrange([False] * 6, 0)
        """,
    ),
    "a function as an argument": (
        """
        import math
        def area(f, a, b, depth):
            middle = (a + b) / 2
            if depth == 0:
                return f(middle) * (b - a)
            return area(f, a, middle, depth - 1) + area(f, middle, b, depth - 1)
        area(math.sin, 0, 3, 7), area(lambda x: x * x, 0, 3, 7), area(math.cos, 0.0, 3.0, 7)
        """,
    ),
    "functions that swap": (
        """
        def turns(f, g, n):
            return 1 if n == 0 else f(turns(g, f, n - 1))
        add, double = lambda x: x + 3, lambda x: x * 2
        turns(add, double, 1), turns(add, double, 2), turns(add, double, 7), turns(add, double, 12)
        """,
    ),
    "views of an array": (
        """
        import numpy as np
        def halves(a):
            return a[0] if len(a) == 1 else halves(a[: len(a) // 2]) - halves(a[len(a) // 2 :])
        halves(np.arange(300.0) ** 1.5)
        """,
    ),
    "arrays as results": (
        """
        import numpy as np
        def power(m, n):
            return m * 1.0 if n == 1 else power(m, n // 2) @ power(m, n - n // 2)
        power(np.array([[0.5, 0.25], [0.5, 0.75]]), 37).tolist()
        """,
    ),
    "a rebound parameter": (
        """
        def fold(xs, n):
            xs = [xs[1], xs[0] + xs[1]]
            return xs if n == 0 else fold(xs, n - 1)
        fold([0, 1], 40)
        """,
    ),
}


@pytest.mark.parametrize("cells", PROGRAMS.values(), ids=PROGRAMS)
def test_recursion_gives_what_cpython_gives(cells):
    assert_recursion_agrees(*cells)


@pytest.mark.usefixtures("both_efforts")
def test_a_recursion_stays_native_from_top_to_bottom():
    notebook = assert_recursion_agrees(FIB, "fib(3)", "fib(20)", fully_native=True)
    assert notebook.regions[0].entries < 5


def test_one_long_call_is_found_and_compiled_while_it_runs():
    notebook = Notebook("auto")
    notebook.run(FIB)
    assert notebook.run("fib(38)") == 39088169
    assert recursive_regions(notebook)


def test_an_overflow_at_depth_is_finished_by_the_interpreter():
    notebook = assert_recursion_agrees(
        "def product(n):\n    return 1 if n == 0 else n * product(n - 1)",
        "product(5), product(20), product(90)",
    )
    assert Reason.OVERFLOW in reasons(notebook)


@pytest.mark.parametrize("depth", [1, 2, 7, 70])
def test_a_traceback_has_every_native_frame_with_its_variables(depth):
    assert_recursion_agrees(
        WALK_TRACEBACK, DOWN, f"try:\n    down({depth}, 0)\nexcept ZeroDivisionError as e:\n    show(e)"
    )


def test_an_error_at_depth_keeps_its_context():
    assert_recursion_agrees(
        DOWN,
        """
        class Odd:
            def __rfloordiv__(self, other):
                try:
                    [][0]
                except IndexError:
                    raise KeyError(other)
        def attempt(bottom):
            try:
                down(9, bottom)
            except Exception as e:
                print(repr(e), repr(e.__context__))
        try:
            {}[1]
        except KeyError:
            attempt(0), attempt(Odd())
        """,
    )


def test_host_work_at_depth_sees_the_whole_stack():
    notebook = assert_recursion_agrees(
        """
        import traceback, warnings
        def dive(n, loud):
            if n == 0 and loud:
                print([(frame.name, frame.lineno) for frame in traceback.extract_stack()[-12:]])
                warnings.warn("deep", stacklevel=4)
            return 0 if n == 0 else 1 + rise(n, loud)
        def rise(n, loud):
            return dive(n - 1, loud)
        dive(4, False), dive(4, False), dive(5, True)
        """
    )
    assert reasons(notebook) & {Reason.UNSEEN, Reason.HOST}


def test_types_that_change_at_depth():
    assert_recursion_agrees(
        """
        def walk(xs, i):
            return 0 if i == len(xs) else xs[i] + walk(xs, i + 1)
        plain = list(range(30))
        [walk(xs, 0) for xs in (plain, plain, [*plain, 0.5], [*plain, 2**70], [1j, *plain], plain) * 3]
        """,
        "walk([*plain, 'text', 1], 0)",
    )


def test_a_partner_that_is_redefined_or_patched_is_followed():
    assert_recursion_agrees(
        *PROGRAMS["mutual"],
        "def odd(n, step=1):\n    return 0.5 if n <= 0 else even(n - step)",
        "even(41), even(41)",
        "odd.__defaults__ = (3,)\neven(41), even(40)",
        "odd.__code__ = (lambda n, step: -n).__code__\neven(41)",
        "del odd\neven(3)",
    )


def test_a_finalizer_at_depth_may_rebind_what_the_callers_use():
    assert_recursion_agrees(
        """
        scale = 1
        class Trap:
            def __del__(self):
                global scale
                scale += 1
        def sweep(items, i):
            if i == len(items):
                return 0
            item = items[i]
            items[i] = None
            return sweep(items, i + 1) * 3 + scale
        traps = [[Trap() for _ in range(9)] for _ in range(3)]
        sweep(traps[0], 0), sweep(traps[1], 0), sweep(traps[2], 0), scale
        """
    )


@pytest.mark.parametrize("limit", [1000, 400])
def test_the_recursion_limit_is_met_at_cpythons_depth(limit):
    notebook = assert_recursion_agrees(
        """
        import sys, traceback
        def dive(n):
            deepest[0] = n
            return 0 if n == stop else hop(n) + 1
        def hop(n):
            return dive(n + 1)
        deepest, stop = [0], 9
        dive(0), dive(0)
        """,
        f"""
        old, stop = sys.getrecursionlimit(), -1
        sys.setrecursionlimit({limit})
        try:
            dive(0)
        except RecursionError as error:
            frames = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
            print(error, len(frames) - 2 * deepest[0], set(frames) == {{"<module>", "dive", "hop"}})
            print(len(frames) + len(traceback.extract_stack()))
        finally:
            sys.setrecursionlimit(old)
        """,
    )
    assert Reason.DEEP in reasons(notebook)


def test_recursion_deeper_than_a_small_c_stack_carries_on_in_bytecode():
    notebook, results, limit = Notebook(), [], sys.getrecursionlimit()
    notebook.run(DOWN)
    size = threading.stack_size(1 << 19)
    sys.setrecursionlimit(100_000)
    try:
        thread = threading.Thread(target=lambda: results.append(notebook.run("down(50_000, 1)")))
        thread.start()
        thread.join()
    finally:
        threading.stack_size(size)
        sys.setrecursionlimit(limit)
    assert (results, reasons(notebook)) == ([100 + 50_000 * 50_001], {Reason.DEEP})


def test_a_signal_stops_a_recursion_in_its_own_frames():
    notebook = Notebook()
    notebook.run(FIB + "\nfib(5)")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        ending = notebook.observe("fib(70)")[-1]
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert ending.startswith("KeyboardInterrupt() at [('<cell 2>', '<module>', 1), ('<cell 1>', 'fib', 2), ")
    assert ending.count("('<cell") == ending.count("'fib', 2") + 1 > 20


def test_another_thread_runs_and_is_heard_during_a_recursion():
    notebook = Notebook()
    notebook.run(
        """
        def search(n):
            return stop or (n > 0 and (search(n - 1) or search(n - 1)))
        stop = False
        search(4)
        """
    )
    timer = threading.Timer(0.05, notebook.namespace.update, [{"stop": True}])
    timer.start()
    assert notebook.run("search(70)") is True
    assert Reason.CHANGED in reasons(notebook)


def test_threads_share_one_recursive_region():
    notebook, results = Notebook(), []
    notebook.run(FIB + "\nfib(5)")

    def work():
        time.sleep(0.01)
        results.extend(map(notebook["fib"], (32, 10, 2.5)))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(results) == sorted([2178309, 55, 2.0] * 3)
    assert recursive_regions(notebook)[-1].entries >= 6


def test_reference_counts_are_as_before_after_returns_and_exits():
    notebook = Notebook()
    notebook.run("""
        def pick(items, n, bottom):
            item = items[n % 3]
            if n == 0:
                return items[1 // bottom]
            other = pick(items, n - 1, bottom)
            return item if n % 2 else other
        items = [float("1.5"), [2], "thr" + str(3)]
        """)
    things = [notebook["items"], *notebook["items"]]
    before = list(map(sys.getrefcount, things))
    for _ in range(8):
        notebook.run("pick(items, 20, 1), pick(items, 21, 1), None")
        notebook.observe("pick(items, 20, 0)")
    assert list(map(sys.getrefcount, things)) == before
    assert notebook.run("pick(items, 21, 1)") is things[1]
    assert recursive_regions(notebook)


@pytest.mark.parametrize(("depth", "is_native"), [(12, False), (100, True)])
def test_a_walk_down_a_few_links_goes_back_to_bytecode(depth, is_native):
    notebook = Notebook("auto")
    notebook.run(f"""
        class Link:
            def __init__(self, key, rest):
                self.key, self.rest = key, rest
        def rank(link, key):
            if link is None:
                return 0
            if key < link.key:
                return rank(link.rest, key) + 1
            return rank(link.rest, key)
        chain = None
        for key in range({depth}):
            chain = Link(key, chain)
    """)
    spot = notebook.session.call_spot(notebook["rank"])
    spot.arm(at_once=True)
    spot.offer(notebook["rank"])
    arguments = notebook["chain"], 5
    assert {notebook["rank"](*arguments) for _ in range(40_000)} == {depth - 6}
    assert spot.regions[0].entries > 1000
    assert spot.off != is_native


@pytest.mark.parametrize("consumer", ["mean({})", "len(Counter({}))", "max({})", "int(any({}))"])
def test_the_frames_of_a_generators_consumer_count_towards_the_limit(consumer):
    assert_same_as_cpython(
        "from collections import Counter\nfrom statistics import mean\ndeepest = [0]",
        f"def down(n, end):\n    deepest[0] = n\n"
        f"    return 1 if n == end else {consumer.format('down(n + 1, end) for _ in [0]')}",
        "down(0, 3), down(0, 40)",
        "try:\n    down(0, -1)\nexcept RecursionError:\n    pass\ndeepest",
    )
