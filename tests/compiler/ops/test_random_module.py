"""Scalar draws from the standard library's `random`."""

import random
import sys

import pytest

from tests.support import Bytecode, assert_same_as_cpython

DRAWS = """random(); uniform(-i, 2.5); uniform(1, 6); gauss(); gauss(i, sigma=0.3); gauss(x, 1)
normalvariate(1, x); expovariate(i + 1); expovariate(x); getrandbits(i % 63 + 1); randint(1, 6)
randint(-2**61, n); randrange(i + 1); randrange(n, 2**40); randrange(-5, i, 3); randrange(i, -9, -4)
choice(items); choice((1, 2.5)); choice(array)"""


@pytest.fixture(autouse=True)
def _keep_the_global_stream():
    state = random.getstate()
    yield
    random.setstate(state)


def compare(expressions, setup="", generator="random.Random(5)", fully_native=False, count=201):
    body = "".join(f"\n    out.append({expression})" for expression in expressions)
    return assert_same_as_cpython(
        f"import math, random\nimport numpy as np\nrandom.seed(5)\nrng, out = {generator}, []\n{setup}",
        f"for i in range({count}):{body}",
        "out, rng.getstate()",
        fully_native=fully_native,
    )


@pytest.mark.parametrize("generator", ["random", "random.Random(5)"])
def test_draws(generator):
    setup = "x, n, items, array = np.float64(0.7), np.int64(9), ['a', 'b', 'c'], np.arange(9.0)[::-2]"
    calls = [f"rng.{call.strip()}" for call in DRAWS.replace("\n", ";").split(";")]
    compare(calls, setup, generator, fully_native=True)


def test_host_calls_see_the_spare_normal():
    compare(["rng.gauss()", "rng.gauss_next", "rng.seed(i) if i % 7 == 0 else rng.betavariate(1, 2)"])


@pytest.mark.parametrize(
    "call",
    [
        "randint(i, 150)",
        "randint(0, 2**63 - 150 + i)",
        "randrange(150 - i)",
        "randrange(0, 9, 150 - i)",
        "randrange(150, i, -1)",
        "randrange(9, None, 1 + i // 150)",
        "getrandbits(63 - i // 3)",
        "getrandbits(1 + i // 3)",
        "expovariate(150 - i)",
        "uniform(-big, big * (i // 150))",
        "choice(lists[i // 150])",
        "expovariate() if i > 150 else 0",
    ],
)
def test_an_unusual_operand_draws_as_often_as_in_cpython(call):
    compare(["rng.random()", f"rng.{call}"], "big, lists = np.float64(1e308), [[1], []]")


@pytest.mark.parametrize("seed", range(3))
def test_an_item_of_a_new_type_is_drawn_once(seed):
    setup = "items = [*range(515), 'a', 2**70, None, 0.5]"
    ours = compare(["rng.choice(items)"], setup, f"random.Random({seed})", count=3000)
    assert any(region.early_exits for region in ours.regions)


PATCHES = [
    ("rng", "random", "lambda: 0.25", "gauss()"),
    ("rng", "getrandbits", "lambda k: 1", "randint(1, 6)"),
    ("rng", "uniform", "max", "uniform(1, 2)"),
    ("rng", "gauss_next", "3", "gauss()"),
    ("rng", "__class__", "type('Loaded', (random.Random,), {'random': lambda self: 0.5})", "random()"),
    ("random.Random", "random", "lambda self: 0.25", "uniform(1, 2)"),
    ("random.Random", "_randbelow", "lambda self, n: 0", "choice((1, 2, 3))"),
    ("random.Random", "randrange", "lambda self, a, b: b", "randint(1, 6)"),
    ("random.Random", "gauss", "lambda self: 7.0", "gauss()"),
    ("random.Random.gauss", "__defaults__", "(9.0, 2.0)", "gauss()"),
    ("random.Random.uniform", "__code__", "(lambda self, a, b: b).__code__", "uniform(1, 2)"),
    ("random", "_log", "math.log2", "expovariate(2)"),
    ("random", "TWOPI", "1.0", "gauss()"),
]


@pytest.mark.parametrize("when", [0, 100], ids=["before", "during"])
@pytest.mark.parametrize(("holder", "name", "value", "call"), PATCHES, ids=[x[1] for x in PATCHES])
def test_a_patch_is_honoured(holder, name, value, call, when):
    # The same crossing runs in each iteration, so that making the patch is no new path.
    ours = assert_same_as_cpython(
        f"""
        import functools, math, random
        rng, out = random.Random(5), []
        inherited = {holder} is random.Random and "{name}" not in vars(random.Random)
        original = getattr({holder}, "{name}")
        steps = [int] * 150
        steps[{when}] = functools.partial(setattr, {holder}, "{name}", {value})""",
        f"for step in steps:\n    step()\n    out.append(rng.{call})",
        f'delattr({holder}, "{name}") if inherited else setattr({holder}, "{name}", original)',
        "out, rng.getstate()",
    )
    assert not when or f"random.Random.{call.partition('(')[0]}" in ours.native_ops


def test_a_subclass_keeps_its_own_methods():
    subclass = "type('Loaded', (random.Random,), {'random': lambda self: 0.5})(1)"
    assert not any("Random" in name for name in compare(["rng.uniform(0, i)"], "", subclass).native_ops)


def test_the_spare_normal_leaks_no_reference():
    ours = compare(["rng.gauss()"], fully_native=True)
    references = sys.getrefcount(ours["rng"].gauss_next)
    assert references == 2


@pytest.mark.parametrize(
    ("module", "state"), [("random", "getstate()"), ("numpy.random", "get_state()[1:3]")]
)
def test_rejections_keep_the_stream_across_many_batches_of_words(module, state):
    cell = """
        total = 0
        for k in range(9000):
            total += source.randint(0, 2 ** (k % 35) + k % 3) * k + (source.random() if k % 7 == 0 else 0)
        total
    """
    setup = Bytecode(f"import {module} as source\nsource.seed(4)")
    assert_same_as_cpython(setup, cell, Bytecode(f"source.{state}"))
