"""Arrays of draws, choices and shuffles: NumPy's values and flags, and the same state afterwards."""

import pytest

from cellgraph.compiler.ops import random_streams
from cellgraph.compiler.ops.ndarray import random_picks
from support import Bytecode, assert_same_as_cpython

LEGACY, MODERN = "np.random.RandomState(5)", "np.random.default_rng(5)"
both = pytest.mark.parametrize("generator", [LEGACY, MODERN], ids=["legacy", "modern"])
SETUP = """import numpy as np
out, third, tiny, long = [], np.float32(0.3), np.array([0.5, 2, 7]), np.arange(80, dtype="f4")[::-2]
w, items, ones = np.array([0.1, 0, 0.55, 0, 0.35, 0])[::2], [3, 1.5, 4], np.ones(40) / 40
def shown(x):
    return (x.dtype, x.strides, x.flags.num, x.tolist()) if type(x) is np.ndarray else (type(x), x)"""
STATE = "rng.get_state(legacy=False) if hasattr(rng, 'get_state') else rng.bit_generator.state"


def run(generator, body, fully_native=True, count=41):
    return assert_same_as_cpython(
        f"{SETUP}\nrng = {generator}",
        f"for i in range({count}):" + "".join(f"\n    {line}" for line in body),
        Bytecode(f"list(map(shown, out)), tiny, items, long.tolist(), {STATE}"),
        fully_native=fully_native,
    )


def draws(text):
    return [f"out.append(rng.{call.strip()})" for call in text.replace("\n", ";").split(";")]


@both
def test_distributions(generator):
    text = """random(3); uniform(-i, 2.5, (2, 2)); normal(i, third, size=[20, i % 3]); standard_normal(i + 30)
    standard_exponential(50); poisson(i, 3); binomial(i, 0.7, 2); gamma(0.4, i, tiny.shape); normal()"""
    run(generator, draws(text))


@both
def test_arrays_for_parameters(generator):
    run(generator, draws("normal(tiny, 0.1); uniform(-1, long); poisson(tiny, (2, 3)); laplace(tiny, w)"))


@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "Philox"])
@pytest.mark.parametrize("cls", ["RandomState", "Generator"])
def test_many_normals_reach_every_layer_and_the_tails(cls, bits):
    text = "standard_normal(1000 + i); normal(long, 3, (i % 3, 40)); normal(1, 2, i % 5); random()"
    (region,) = run(f"np.random.{cls}(np.random.{bits}(1))", draws(text)).regions
    assert {"cellgraph.polar_normals", "cellgraph.ziggurat_normals"} & set(region.module.declarations)


def test_dimensions_and_the_spare_normal_on_the_global_generator():
    calls = ["randn(3)", "randn()", "rand(2, i + 40)", "choice([-1, 1], size=2)", "randint(7, size=3)"]
    run("np.random.mtrand._rand; np.random.seed(1)", [f"out.append(np.random.{call})" for call in calls])


@pytest.mark.parametrize(("generator", "method"), [(LEGACY, "randint"), (MODERN, "integers")])
def test_integers_of_every_width_leave_the_buffered_half(generator, method):
    text = """M(i + 1, size=3); M(9); M(-2**62, 2**62 + i, (2, 2)); M(-128, 128, 5, np.int8)
    M(2, size=50, dtype=bool); M(3, 999, 3, "uint16"); M(-i, 2**31, 3, np.int32)"""
    text += "; M(i, i + i % 3, 3, endpoint=True)" * (method == "integers")
    run(generator, draws(text.replace("M", method)))


@both
def test_choice(generator):
    text = """choice(i + 1, 3); choice(long, (2, 2)); choice(items, 50); choice(3, p=w)
    choice([-1, i], p=[0.3, 0.7]); choice(long, 50, p=ones)
    choice(items, 2, False, w); choice(40, 30, False, ones); choice(tiny, replace=False)
    choice(i + 3, 3, replace=False); choice(long, 38, False); choice(10_001, 190 + i, False)"""
    run(generator, draws(text))


@both
def test_shuffle_and_permutation(generator):
    shuffles = [f"rng.shuffle({x})" for x in ("tiny", "items", "long", "grid")]
    text = "permutation(3); permutation(i + 20); permutation(long); permutation(items); permutation([i, 5])"
    run(f"{generator}; out.append(grid := np.arange(15, dtype='i1').reshape(5, 3))", shuffles + draws(text))


@both
def test_tiny_draws_are_never_allocated(generator):
    body = [
        "x, y = rng.normal(size=2)",
        "k, m = rng.choice([-1, 1], 2)",
        "out.append(x * k + rng.choice(3, p=w))",
    ]
    (region,) = run(generator, body).regions
    assert "cellgraph.allocate" not in region.module.declarations


@both
@pytest.mark.parametrize(
    "call",
    [
        "normal(0, 30.0 - i, 3)",
        "random(30 - i)",
        "choice(30 - i, 3, False)",
        "choice(3, p=[0.5 + i * 5e-10, 0.25, 0.25])",
        "choice(3, 2, False, [1 - (i < 30) / 2, (i < 30) / 2, 0])",
        "choice(2, p=[i / 30, 1 - i / 30])",
    ],
)
def test_a_bad_argument_draws_nothing(generator, call):
    ours = run(generator, draws(call), fully_native=False)
    assert any(name.endswith(call.partition("(")[0]) for name in ours.native_ops)


def test_a_method_that_is_not_restated_exactly_stays_on_the_host(monkeypatch):
    monkeypatch.setattr(random_picks, "_plain_shuffle", lambda stream, count: list(range(count)))
    random_picks.shuffles_alike.cache_clear()
    try:
        ours = run(MODERN, draws("permutation(5)"), fully_native=False)
    finally:
        random_picks.shuffles_alike.cache_clear()
    assert ours.host_ops == {f"{random_streams.MODERN}.permutation"}
