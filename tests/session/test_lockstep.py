"""Loops over scalars that run in lanes give CPython's results, errors and variables."""

import ctypes

import pytest
from fuzz.loop_nests import LoopNests
from fuzz.trial import run_trial

from cellgraph.compiler.native import pool
from cellgraph.compiler.native.lockstep import budget, tally
from support import Bytecode, assert_same_as_cpython

DATA = Bytecode("""
    import math
    import numpy as np
    whole = np.sin(np.arange(400.0)) * 5
    a, b, out = whole[:100].copy(), whole[100:200].copy(), np.zeros(100)
    rows = whole.reshape(4, 100)
""")
SHOW = Bytecode("print(whole.tolist(), a.tolist(), out.tolist(), [globals().get(name) for name in 'jkstx'])")
ESCAPE = """
    def escape(c):
        z = 0j
        for n in range(60):
            if z.real * z.real + z.imag * z.imag > 4:
                return n
            z = z * z + c
        return 60
"""


def in_lanes(*cells):
    """How many iterations ran in lanes."""
    before = tally.ITERATIONS.value
    assert_same_as_cpython(DATA, *cells, SHOW)
    return tally.ITERATIONS.value - before


@pytest.mark.parametrize(
    "body",
    [
        "out[j] = a[j] * b[j] + j",
        "x = a[j - 1] + a[(j + 1) % 100]\n out[j] = x * x",
        "if a[j] > 0:\n  x = out[j] = math.sqrt(a[j])",
        "if j % 3 == 0:\n  continue\n out[j] = max(a[j], 0)",
        "out[j] = a[j]\n out[j] *= out[j]\n a[99 - j] = 1",
        "out[j] = whole[j * j % 400] + whole[3 * j]",
        "out[j] = rows[1][j] * rows[1][j - 1]",
        "out[j] = a[j] / (j - 70)",
        "out[j] = b[j + 30]",
        "out[j] = 2.0 ** (j * 20.0)",
        "out[j] = j * 2**57 // 7",
    ],
)
def test_independent_iterations_store_whole_vectors(body):
    assert in_lanes(f"for j in range(100):\n {body}") >= 32


@pytest.mark.parametrize(
    ("views", "is_independent"),
    [
        ("whole[:100], whole[:100]", True),
        ("whole[:100], whole[3:103]", True),
        ("whole[3:103], whole[:100]", False),
        ("whole[0:200:2], whole[1:200:2]", True),
        ("whole[99::-1], whole[102:2:-1]", False),
        ("np.lib.stride_tricks.as_strided(whole, (100,), (0,)), whole[:100]", False),
        ("whole.view('f4')[1:101], whole[:100]", True),
    ],
)
def test_arrays_that_share_memory(views, is_independent):
    ran = in_lanes(f"target, source = {views}", "for j in range(100):\n target[j] = source[j] * 0.5 + 1")
    assert (ran > 50) == is_independent


@pytest.mark.parametrize(
    "body",
    [
        "out[j] = escape(complex(j / 50 - 1.5, 0.3))",
        "s += np.exp(-a[j] ** 2) / math.sqrt(1 + j)",
        "t = 0\n for k in range(j + 1, 100):\n  t += a[k] * b[j]\n out[j] = t",
        "x, k = j + 1, 0\n while x > 1:\n  x = x // 2 if x % 2 == 0 else 3 * x + 1\n  k += 1\n s = max(s, k)",
        "for k in range(j % 7):\n  t = a[k] / (b[j] + 9)\n print(globals().get('t'))",
        "s += escape(complex(j / 50 - 1.5, 0.3)) / (j - 70)",
        "s += escape(complex(j / 50 - 1.5, 0.3))\n if s > 2000:\n  break",
    ],
)
def test_costly_work_is_computed_ahead(body):
    assert in_lanes(ESCAPE, f"s = k = t = 0\nfor j in range(100):\n {body}") >= 32


def test_nothing_is_read_ahead_of_a_store_to_the_same_memory():
    loop = "for j in range(99):\n target[j + 1] = escape(complex(a[j] / 30, 0.3))"
    assert in_lanes(ESCAPE, "target = a[:]", loop) == 0
    assert in_lanes(ESCAPE, "target = out", loop) > 50


def test_a_crossing_drops_what_was_read_ahead():
    loop = "for j in range(99):\n out[j] = escape(complex(a[j] / 30, 0.3))\n if j == 40:\n  exec('a[:] = 1')"
    assert in_lanes(ESCAPE, loop) > 0


def test_an_endless_iteration_that_is_never_reached_does_not_hang():
    cell = """
        for j in range(100):
            x = j
            while x % 5 or j > 40:
                x = (x + 1) % 1000
            if j == 40:
                break
    """
    assert in_lanes(cell) > 0


def test_a_number_that_is_passed_on_keeps_its_identity():
    cell = """
        ceiling, kept = 2.5, []
        for j in range(100):
            kept.append(min(escape(complex(j / 50 - 1.5, 0.9)) / 3, ceiling))
        print([x is ceiling for x in kept])
    """
    assert in_lanes(ESCAPE, cell) > 50


@pytest.mark.parametrize("threads", [1, 3])
def test_any_number_of_threads_gives_the_same_sum(threads):
    pool.set_threads(threads)
    try:
        cell = "s = 0.0\nfor j in range(5000):\n s += 1 / escape(complex(j / 2500 - 1.5, 0.3))"
        assert in_lanes(ESCAPE, cell) > 4000
    finally:
        pool.set_threads(None)


def test_generated_loop_nests():
    before = tally.ITERATIONS.value
    for seed in range(10):
        assert run_trial(LoopNests(seed).session(), seed, ("eager",), polished=True).difference == ""
    assert tally.ITERATIONS.value - before > 1000


PLATE = """
    class Plate:
        def __init__(self):
            self.u, self.new, self.rate, self.limit = a, out, 0.25, 40

        def step(self):
            for j in range(1, 99):
                self.new[j] = self.u[j] + self.rate * (self.u[j - 1] - 2 * self.u[j] + self.u[j + 1])

        def orbit(self, x):
            for n in range(self.limit):
                x = x * self.rate + self.u[n]
            return x

        def orbits(self, change):
            for j in range(100):
                self.new[j] = self.orbit(j / 7)
                if j == 50:
                    change(self)

    plate = Plate()
"""


@pytest.mark.parametrize(
    "cell",
    [
        "plate.step()\nplate.rate = 1.5\nplate.new = plate.u\nplate.step()",
        "plate.step()\ndel plate.rate\nplate.step()",
        "plate.orbits(lambda self: None)",
        "plate.orbits(lambda self: exec('self.rate = 0.5'))",
    ],
)
def test_attributes_that_the_loop_only_reads_reach_the_lanes(cell):
    assert in_lanes(PLATE, cell) > 50


@pytest.mark.parametrize("change", ["self.rate = 0.5", "self.u = b", "self.u[3] = 9", "fields['limit'] = 3"])
def test_an_attribute_that_the_loop_changes_is_not_read_ahead(change):
    run = "plate.orbits(change)"
    in_lanes(PLATE, f"fields = vars(plate)\ndef change(self):\n    {change}", run, "plate.__init__()", run)


def test_little_is_spent_on_iterations_past_a_break(monkeypatch):
    work, grant = ctypes.c_int64(), budget.grant

    def counted(shared, stake):
        total = shared.builder.symbol("granted", ctypes.addressof(work))
        total.store(total.load("i64") + stake)
        grant(shared, stake)

    monkeypatch.setattr(budget, "grant", counted)
    cell = """
        for k in range(50):
            for j in range(40, -50, -1):
                if j == 0:
                    break
                x = j
                while x != 1:
                    x = x // 2 if x % 2 == 0 else 3 * x + 1
    """
    in_lanes(cell)
    assert 0 < work.value < 50 * 20_000


def test_a_branch_that_is_computed_ahead_may_give_a_constant():
    cell = """
        def depth(n):
            return n if n <= 0 else depth(n - 1)
        for i in range(40):
            if 1e308 * (i // 32) * 10 // 1e307:
                c = depth(5)
            else:
                z = 1j
            6 * (i == 12)
        c, z"""
    assert_same_as_cpython(cell)


@pytest.mark.parametrize(
    "statement",
    [
        "field += field - 0.5 + math.atan2(d, i)",
        "field = (field * 2 + 1) * math.atan2(d, i) / (field * field + math.exp(-i / 9))",
        "total += (field * field - math.atan2(d, i)).sum()",
    ],
)
def test_a_function_that_is_computed_ahead_may_stand_inside_a_fused_expression(statement):
    setup = "import math, numpy as np\nfield, d, total = np.linspace(-2, 3, 700), 2, 0.0"
    assert_same_as_cpython(setup, f"for i in range(40):\n    {statement}", "field.tobytes(), total")


def test_an_element_of_a_reversed_view_may_feed_a_function_that_is_computed_ahead():
    setup = "import numpy as np\nx, out = np.linspace(0.1, 1.1, 40), []"
    assert_same_as_cpython(setup, "for i in range(40):\n    out.append(np.cbrt(x[::-1][i]))", "out")


def test_the_length_of_an_integer_in_bits():
    assert in_lanes("for j in range(100):\n out[j] = (j * j - 99).bit_length()") >= 32
