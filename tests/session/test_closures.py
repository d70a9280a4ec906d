"""Inner functions, shared variables, decorators and star arguments."""

import sys

import pytest

from cellgraph.session.counters import COUNTERS
from support import assert_same_as_cpython

HELPERS = """
    import functools, math
    import numpy as np
    log = []
    def add3(a, b, c=1.5, *, scale=1): return (a + b + c) * scale
    def count_names(*args, **kwargs): return len(args) + 10 * len(kwargs)
    def names(**kwargs): return list(kwargs)
    def counted(f):
        calls = 0
        @functools.wraps(f)
        def wrapper(*args, **kwargs):
            nonlocal calls
            calls += 1
            return f(*args, **kwargs) + calls
        return wrapper
    wrapped = counted(add3)
    def accumulate(n):
        total = 0
        def push(x, weight=2):
            "Adds."
            nonlocal total
            total += x * weight
        for k in range(n):
            push(k)
        push(0.5, 1)
        return total
    def make_counter(start):
        def step():
            nonlocal start
            start += 1
            return start
        return step
    class Point:
        def __init__(self, x, y): self.x, self.y = x, y
        def moved(self, dx, dy): return self.x + dx + dy
    pair, row, vector, options = (1, 2.5), [3, 4], np.array([0.5, 2.0]), {"c": 2, "scale": 3}
"""


def cells(*lines):
    body = "\n        ".join(lines)
    return (
        HELPERS,
        f"def run():\n    s = 0\n    for i in range(12):\n        {body}\n    return s",
        "run(), log",
    )


def test_calls_are_inlined(drafts):
    lines = [
        "s += add3(*pair) + add3(i, *row) + add3(*vector, **options) + add3(*row, i, scale=2)",
        "s += math.hypot(*pair) + max(*row) + Point(*pair).moved(*row) + count_names(i, 2, a=1)",
        "s += wrapped(i, 2) + wrapped(1, 2, scale=i)",
        "s += accumulate(i)",
        "step = make_counter(i)",
        "s += step() * step()",
    ]
    ours = assert_same_as_cpython(*cells(*lines))
    assert ours.host_ops == set()


@pytest.mark.parametrize("mode", ["eager", "interpret"])
@pytest.mark.parametrize(
    "lines",
    [
        ["s += add3(*row)", "if i > 7: row.append(i)"],
        ["s += add3(*(row if i < 9 else 7))"],
        ["s += add3(1, 2, **options)", "if i == 8: options['a'] = options.pop('c')"],
        ["s += add3(1, 2, **(options if i < 9 else [1, 2]))"],
        ["s += add3(1, 2, c=i, **({'scale': 1} if i < 9 else {'c': 1}))"],
        ["log.append(names(**options))", "if i == 8: options['c'] = options.pop('c')"],
        ["s += add3(*(log.append(k) or k for k in row), scale=log.append('scale') or 1)"],
        ["s += wrapped(i, 1 if i < 9 else None)"],
        ["log.append(make_counter(i))", "log[-1] = log[-1](), log[-1].__qualname__, log[-1].__defaults__"],
        ["@counted", "def f(x=i): 'Doc.'; return 1 / (9 - x)", "log.append((f.__name__, f.__doc__, f()))"],
        ["def f(a: i, *b: int, c: 1 / (9 - i)) -> 'x': pass", "log.append(f.__annotations__)"],
        ["def f(): return late", "if i == 9: del late", "else: late = i", "s += f()"],
    ],
)
def test_shapes_that_change_and_errors(lines, mode, drafts):
    assert_same_as_cpython(*cells(*lines), mode=mode)


def test_a_cell_that_only_the_host_fills_is_one_object(drafts):
    source = """
        def outer(i):
            import math
            def inner(): return math.pi if i > 30 else 0
            return inner()
    """
    assert_same_as_cpython(source, "s = 0\nfor i in range(40): s += outer(i)\ns")


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="annotations are then a function of their own")
def test_an_annotated_inner_function_is_inlined(drafts):
    outer = "def outer(i):\n    def half(x: int) -> float: return x / 2\n    return half(i)"
    assert_same_as_cpython(outer, "for i in range(40): s = outer(i)\ns", fully_native=True)


def test_a_call_is_inlined_again_when_a_later_cell_spreads_other_keywords():
    cells = [
        """
        def weigh(x, scale=1.0, shift=0.0): return x * scale + shift
        def total(**options):
            s = 0.0
            for i in range(60):
                s += weigh(i, **options)
            return s
        """,
        "total()",
        "total(scale=0.5)",
        "total(shift=2.0, scale=0.25)",
    ]
    notebook = assert_same_as_cpython(*cells)
    exits = COUNTERS["native_exits"]
    assert notebook.run("total(shift=1.0, scale=2.0)") == 3600.0
    assert (notebook.host_ops, COUNTERS["native_exits"]) == (set(), exits)
    assert_same_as_cpython(*cells, *cells[1:], "total(size=3)")
