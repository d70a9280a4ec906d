"""Scalar draws from NumPy's generators: same values, same types, and the same state afterwards."""

import threading

import numpy as np
import pytest

from cellgraph.compiler.ops import random_streams
from tests.support import Notebook, assert_same_as_cpython

LEGACY, MODERN = "np.random.RandomState(5)", "np.random.default_rng(5)"
both = pytest.mark.parametrize("generator", [LEGACY, MODERN], ids=["legacy", "modern"])
STATE = "rng.get_state(legacy=False) if hasattr(rng, 'get_state') else rng.bit_generator.state"

COMMON = """random(); uniform(); uniform(-i, 2.5); normal(); normal(i, scale=third); normal(1, 0)
standard_normal(); exponential(i); standard_exponential(); lognormal(0.1, 0.5); poisson(i)
binomial(i, 0.7)"""
OTHERS = """standard_cauchy(); standard_gamma(i / 9); standard_t(i + 1); laplace(1, i); gumbel()
logistic(i); f(2, 5); zipf(2)
rayleigh(); gamma(0.4, i); beta(0.5, i + 0.5); chisquare(3); noncentral_chisquare(3, i)
noncentral_f(2, 5, i); vonmises(0, i); pareto(2); weibull(i); power(3); wald(1, 2); triangular(-1, 0, i)
geometric(1 / (i + 1)); logseries(0.6); negative_binomial(3, 0.4); hypergeometric(i + 5, 7, 4)"""


def calls(text):
    return [f"rng.{call.strip()}" for call in text.replace("\n", ";").split(";")]


def compare(generator, expressions, setup="", fully_native=True, count=61):
    body = "".join(f"\n    out.append({expression})" for expression in expressions)
    return assert_same_as_cpython(
        f"import numpy as np\nrng = {generator}\nout, third = [], np.float32(0.3)\n{setup}",
        f"for i in range({count}):{body}",
        f"out, {STATE}",
        fully_native=fully_native,
    )


@both
@pytest.mark.parametrize("text", [COMMON, OTHERS], ids=["common", "others"])
def test_distributions(generator, text):
    compare(generator, calls(text))


@both
def test_common_distributions_do_not_call_the_method(generator):
    (region,) = compare(generator, calls(COMMON)[:-1]).regions
    assert "PyObject_Vectorcall" not in region.module.imports


def test_the_global_generator_through_aliases():
    setup = "np.random.seed(3)\nfrom numpy.random import randn as z"
    draws = ["np.random.rand()", "z()", "np.random.random_sample()", "np.random.randint(1, 7)"]
    compare("np.random.mtrand._rand", draws, setup)


@pytest.mark.parametrize("bits", ["MT19937", "PCG64DXSM", "Philox", "SFC64"])
@pytest.mark.parametrize(("cls", "method"), [("RandomState", "randint"), ("Generator", "integers")])
def test_integers_of_every_width_share_buffered_halves(cls, method, bits):
    text = f"{method}(i + 1); random(); {method}(-2**62, 2**62 + i); {method}(byte, 2**i); normal()"
    compare(f"np.random.{cls}(np.random.{bits}(1))", calls(text), "byte = np.int8(-3)")


def test_integers_with_an_endpoint():
    text = "integers(i, endpoint=True); integers(3, i + 4, endpoint=i < 9); integers(lo, hi, endpoint=True)"
    compare(MODERN, calls(text), "lo, hi = -2**63, 2**63 - 1")


@both
def test_choice(generator):
    setup = "a = np.arange(9, dtype='f4')[::-2]\nmixed = [1, 2.5, np.float64(4)]"
    compare(
        generator, calls("choice(i + 1); choice(a); choice([-1, i]); choice((0.5, 2)); choice(mixed)"), setup
    )


@both
@pytest.mark.parametrize("later", ["[1, 2]", "[1.5, 'a']", "[2**63, 1.5]", "[True, False]", "[]"])
def test_choice_from_a_list_whose_dtype_changes(generator, later):
    compare(generator, ["rng.choice(lists[i // 50])"], f"lists = [[1, 2.5], {later}]", fully_native=False)


@both
@pytest.mark.parametrize(
    "call",
    [
        "normal(0, -(i - 50.0))",
        "uniform(50, 100 - i)",
        "uniform(-1e308, 2e306 * i)",
        "exponential(50 - i)",
        "poisson(2.0 ** (i + 9))",
        "binomial(5, i / 50)",
        "hypergeometric(25, 25, i + 1)",
        "triangular(0, i, 50)",
        "choice(50 - i)",
    ],
)
def test_a_bad_parameter_draws_nothing(generator, call):
    compare(generator, ["rng.random()", f"rng.{call}"], fully_native=False)


@pytest.mark.parametrize(("generator", "call"), [(LEGACY, "randint(i, 50)"), (MODERN, "integers(i, 50)")])
def test_an_empty_range_draws_nothing(generator, call):
    compare(generator, calls(call), fully_native=False)


def test_host_calls_see_the_spare_normal():
    draws = ["rng.randn()", "rng.get_state()[2:]", "rng.seed(i) if i % 7 == 0 else rng.randn(i % 3).sum()"]
    compare(LEGACY, draws, fully_native=False)


def test_one_region_serves_any_generator():
    ours = assert_same_as_cpython(
        """
        import numpy as np
        def total(rng):
            s = 0.0
            for i in range(99):
                s += rng.normal()
            return s""",
        "total(np.random.default_rng(1))",
        "total(np.random.Generator(np.random.MT19937(2)))",
        fully_native=True,
    )
    assert len(ours.regions) == 1


def test_a_missing_sampler_is_reached_through_its_method(monkeypatch):
    def missing(name):
        raise random_streams.MissingSamplerError(name)

    monkeypatch.setattr(random_streams, "sampler_address", missing)
    random_streams.agrees.cache_clear()
    try:
        ours = compare(MODERN, calls("normal(); integers(5)"), fully_native=False)
    finally:
        random_streams.agrees.cache_clear()
    assert ours.host_ops == {f"{random_streams.MODERN}.integers"}


def test_a_draw_waits_for_a_thread_that_holds_the_lock():
    notebook, rng, held = Notebook(), np.random.default_rng(1), threading.Event()
    notebook.namespace["rng"] = rng
    notebook.run(
        """
        def draws(n):
            out = []
            for i in range(n):
                out.append(rng.random())
            return out"""
    )
    notebook.run("draws(50)")
    state = rng.bit_generator.state

    def rewind():
        with rng.bit_generator.lock:
            held.set()
            threading.Event().wait(0.2)
            rng.bit_generator.state = np.random.default_rng(1).bit_generator.state

    thread = threading.Thread(target=rewind)
    thread.start()
    held.wait()
    drawn = notebook.run("draws(50)")
    thread.join()
    assert drawn == np.random.default_rng(1).random(50).tolist()
    assert rng.bit_generator.state == state
