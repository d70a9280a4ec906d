"""Comprehensions, and generator expressions with their consumers, inlined and as loops of their own."""

import pytest

from support import Bytecode, assert_same_as_cpython

SETUP = """
    import math, sys, enum, warnings
    import numpy as np
    from collections import Counter
    from fractions import Fraction
    from statistics import mean
    xs = [0.1 * k - 1.3 for k in range(30)]
    rows = [[k, k + 1, k * k] for k in range(9)]
    def twice(x):
        return 2 * x
    def depth():
        frame, names = sys._getframe(1), []
        while frame.f_code.co_filename.startswith("<cell"):
            names.append((frame.f_code.co_name, frame.f_lineno))
            frame = frame.f_back
        return names
"""
NATIVE = [
    "[twice(x) + i for x in xs if x > 0]",
    "[a * b for row in rows if row[0] != i for a, b in zip(row, xs) if a if b]",
    "[[i * j + k for j in range(k)] for k in range(i % 5)]",
    "[i for i in range(i)]",
    "sum(x * i for x in xs)",
    "sum(k * k for k in range(i))",
    "sum(sum(a + b for a in row) for b, row in enumerate(rows))",
    "(min(x * i for x in xs), max(k % 7 for k in range(i + 1)))",
    "(any(x > i - 9 for x in xs), all(a < b + i for a in range(4) for b in range(a)))",
    "list(k + i for k in (1, 2.5, 3))",
    "(sum((x * i for x in xs), 0.5), sum((k for k in range(i)), start=-3), sum((row for row in rows), []))",
    "(next(k for k in range(20) if k > i), next((x for x in xs if x > i / 9), None))",
    "(max((k for k in range(i)), default=-1), min((x for x in xs[:i]), default=None))",
    "(math.prod(k + 1 for k in range(i)), math.fsum(x * i for x in xs))",
    "(dict(zip('ab', rows)), dict((k % 3, k) for k in range(i)))",
    "([i, *rows[1], 2, *range(i)], (*xs[:2], i), [*{i: 1}], {i, 8, *rows[i % 3], 16}, {*rows[2]})",
    "(math.hypot(*map(twice, rows[i % 9])), max(i, *(k * k for k in rows[2])))",
    "list(set().union(*({k * 8, -k} for k in range(i))))",
    "list({i, 64}.union(*[rows[i % 9], (i * 16, 'a' > 'b'), {8.0, i}, ()][: i % 5]))",
]
OTHERS = [
    "{k % 4: twice(k) for k in range(i)}",
    "sorted({k * 7 % 5 for k in range(i)}), list(set(k * 64 for k in range(i)))",
    "tuple(x for x in xs[:i]), sorted(-k for k in range(i)), '-'.join(str(k) for k in range(i))",
    "Counter(k % 3 for k in range(i))",
    "sum(x for x in [1, True, 0.1, 1e16, 3, -1e16, 0.3, 2**70, 0.1, -2**70, 0.7][:i])",
    "sum(x for x in [0.1, 1e16, enum.IntEnum('E', 'a').a, 0.7, np.float64(0.2), 0.1][:i])",
    "sum(x for x in [2**62, 2**62, -2**63, 0.1, 1e16, -1e16, float('inf'), 1.0][:i])",
    "sum(np.float64(x) * i for x in xs), sum(np.ones(2) * x for x in xs[:i])",
    "max(x for x in [0.0, -0.0, float('nan'), 1][: i + 1])",
    "[f() for f in [lambda: k for k in range(3)]], [(lambda: i)() for k in range(3)]",
    "[depth() for _ in range(9)][::8], list(depth() for _ in range(9))[::8]",
    "[k for k in twice([i])], [c for c in 'abc'], [k for k in {1: 2}], [k for k in (j for j in xs)]",
    "sum((x for x in [1e16, 1, 0.1, -1e16][:i]), 0.3), sum((0.1 for _ in range(i)), True)",
    "math.fsum((-1) ** k * 7.7 ** (k * 7 % 99) + i for k in range(99)), math.fsum(-0.0 for _ in range(i))",
    "math.fsum(x for x in [np.float32(0.1), 1e308, math.inf, 1e308, math.nan][:i])",
    "math.prod(x for x in [2**40, 2**40, 0.1, np.float32(3), 1j][:i])",
    "[*(ys := [i]), ys.append(1), *ys], {*range(i * 8, 0, -8), *{64, 3, 128}, 0}",
    "list((s := {*range(i * 8, 0, -8)}).union(*[s, frozenset({3}), s, range(i), {5: 1}][: i // 2]))",
    "max(0, *(print(k) or k for k in range(3))), print(*(print(k) for k in range(2)), sep=str(print(i)))",
    "mean(x * i for x in xs), mean(k > i for k in range(9)), mean(k * 3 for k in range(i + 1))",
    "mean(x for x in [1e16, 1, -0.0, 2**70, 0.1, -1e16, True, 5e-324, 1e308, 1e308, -math.inf][: i + 1])",
    "mean(x for x in [-0.0, 3, Fraction(1, 3), np.float64(0.1), math.nan][: i // 2 + 1])",
    "min(range(9), key=lambda k: (k * i + 3) % 5), max(rows, key=twice)",
    "max(range(9), key=lambda k: print(k) or 0), min(xs, key=lambda x: math.nan if x < -1 else x)",
]
FAILING = [
    "[1 / (11 - i + k % 2) for k in range(9)]",
    "[\n k\n for k in range(9)\n if 1 / (19 - i - k)\n]",
    "sum(k if i + k < 19 else None for k in range(9))",
    "sum(twice(k if i + k < 19 else None) for k in range(9))",
    "min(k for k in range(11 - i))",
    "any(np.ones(1 + i // 11) < 0 for k in range(3))",
    "sum(np.int8(k + i) for k in range(9))",
    "sum(next(it) for it in [iter(xs[: 40 - 4 * i])] for k in range(3))",
    "{k if i < 11 else [] for k in range(9)}",
    "Counter(k if i < 11 else [] for k in range(9))",
    "Counter(1 // (11 - i) for k in range(9))",
    "[k for k in (xs if i < 11 else None)]",
    "[late for k in range(i - 10)]",
    "next(k for k in range(11) if k >= i)",
    "[sum((k for k in range(3)), start) for start in [0 if i < 11 else '']]",
    "math.fsum(print(k) or x for k, x in enumerate([1e308, 1e308 * (i // 11), 1.0]))",
    "math.fsum(print(k) or x for k, x in enumerate([math.inf, -math.inf if i > 10 else 0, 1.0]))",
    "math.fsum(print(k) or x for k, x in enumerate([1.0, None if i > 10 else 0, 1.0]))",
    "dict(([] if i > 10 else k, k) for k in range(3))",
    "[0, *(xs if i < 11 else 5)]",
    "{0, *(xs if i < 11 else 5)}",
    "{*(xs if i < 11 else rows)}",
    "set().union(*[{1}, xs if i < 11 else rows])",
    "set().union(*[{1}, xs if i < 11 else 5])",
    "max(*map(twice, [1, 2 if i < 11 else None]))",
    "mean(k for k in range(11 - i))",
    "mean(1 / (11 - i + k) for k in range(9))",
    "mean(twice(k if i + k < 19 else None) for k in range(9))",
    "mean(print(k) or x for k, x in enumerate([1.0, None if i > 10 else 0, 1.0]))",
    "mean(next(it) for it in [iter(xs[: 43 - 4 * i][:2] * (i < 11))] for k in range(2))",
    "mean(x for x in [10 ** (400 * (i // 11)), 1])",
    "max(*map(twice, xs if i < 11 else 5))",
    "twice(\n*(1 // (11 - i) for k in range(1))\n)",
    "twice(*(k for k in range(1 + i // 11)))",
    "min(range(9), key=lambda k: 1 / (19 - i - k))",
    "min(range(9), key=lambda k: k if i + k < 19 else None)",
    "min(range(11 - i), key=twice)",
    "min(range(9), key=lambda k: next(iter(xs[: 19 - i - k])))",
]


def placed(expression):
    """In a loop at the top level, in a loop in a function, and in no loop."""
    return [
        f"out = []\nfor i in range(12):\n    out.append(({expression}))",
        "out, i",
        f"def run(out):\n    for i in range(12):\n        out.append(({expression}))\n    late = 0",
        "out = []\nrun(out)",
        "out",
        f"def once(i):\n    return ({expression})\n    late = 0",
        "once(5)",
        "once(11)",
        f"i = 11\n({expression})",
    ]


@pytest.mark.parametrize("expression", NATIVE)
def test_they_are_inlined_with_no_crossing(expression, drafts):
    ours = assert_same_as_cpython(SETUP, *placed(expression)[:5])
    assert ours.host_ops == set()
    assert_same_as_cpython(SETUP, *placed(expression)[5:])


@pytest.mark.parametrize("mode", ["eager", "interpret"])
@pytest.mark.parametrize("expression", OTHERS + FAILING)
def test_they_give_and_raise_what_cpython_does(expression, mode, drafts):
    assert_same_as_cpython(SETUP, *placed(expression), mode=mode)


def test_a_rebound_consumer_gets_the_generator():
    loop = "for i in range(20):\n    s = sum(k for k in range(i))\n    if i == 15: sum = type\ns"
    assert_same_as_cpython(loop)


def test_an_error_leaves_the_outer_variables_as_they_were():
    source = """
        def run():
            k = "outer"
            try:
                for i in range(20):
                    last = [1 / (15 - i) for k in range(3)]
            except ZeroDivisionError:
                return i, k, last
        run()
    """
    assert_same_as_cpython(source)


@pytest.mark.parametrize(
    "cell",
    [
        "sum(1 / k**2 for k in range(1, 3_000_000))",
        "[k % 7 for k in range(5_000_000)][-1]",
        "min(range(2_000_000), key=lambda k: (k * k + 3) % 1001 - k % 7)",
        "import numpy as np\nx = np.arange(300) / 9\n[np.exp(-x * k / 99).sum() for k in range(19_000)][7]",
    ],
)
def test_a_long_one_goes_native_on_its_first_run(cell):
    assert_same_as_cpython(cell, mode="auto", fully_native=True)


def test_sums_of_mixed_numbers_have_the_builtins_bits(drafts):
    source = """
        import random, numpy as np
        chance = random.Random(3)
        kinds = [1e16, -1e16, 0.1, 7, 2**53 + 1, 2**70, True, 0.1+1e16j, 1e16+0.3j, -1e16j, np.float64(0.7)]
        rows = [chance.choices(chance.sample(kinds, 4), k=7) for _ in range(400)]
    """
    sums = "all = []\nfor row in rows: all += sum(x for x in row), sum((x for x in row), row[0])\nall"
    assert_same_as_cpython(Bytecode(source), sums)
    assert_same_as_cpython(Bytecode(source), sums, mode="interpret")


@pytest.mark.parametrize("item", ["k % 7 * 0.1", "k % 3 == 0", "k if k < 1_099_999 else np.float32(0.5)"])
def test_the_mean_of_more_items_than_it_keeps(item):
    ours = assert_same_as_cpython(SETUP, f"mean({item} for k in range(1_100_000))", mode="auto")
    assert "list.append" in ours.native_ops
