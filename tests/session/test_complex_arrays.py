"""Products, quotients and moduli of complex arrays are computed inline, with NumPy's bits and warnings."""

import itertools
import warnings

import numpy as np
import pytest
from array_cells import assert_same_arrays, pairs

from cellgraph.compiler.ir import types
from cellgraph.compiler.ops import inner_loops
from cellgraph.compiler.ops.ndarray import complex_formulas, formulas
from support import Notebook

EXPRESSIONS = ["a * b", "a / b", "abs(a)"]


def calls_numpys_loops(notebook):
    return any(name.startswith("ufunc.") for region in notebook.regions for name in region.module.imports)


@pytest.mark.parametrize("size", [4, 61, 40_000])
@pytest.mark.parametrize("dtype", "DF")
def test_ordinary_numbers_need_none_of_numpys_loops(dtype, size):
    # Earlier releases have a loop for squares that can be borrowed.
    square = "b**2" if np.lib.NumpyVersion(np.__version__) >= "2.4.0" else "(b * b)"
    ours = assert_same_arrays(
        f"a, b = (rng.normal(size=(2, {size})) + 1j * rng.normal(size=(2, {size}))).astype({dtype!r})",
        "def run(a, b):\n    for i in range(4):\n"
        f"        a = a * b / (1 + abs(a)) + (0.3 - 1j) * {square} / b\n"
        "        a *= b\n        a /= 1.7\n    return a",
        "c = run(a, b)",
        "show(c)",
        fully_native=True,
    )
    assert not calls_numpys_loops(ours)


def outcome(notebook, cell):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = notebook.run(cell, reuse=True)
    return repr(result.tolist()), [str(warning.message) for warning in caught]


@pytest.mark.parametrize("policy", ["warn", "ignore"])
@pytest.mark.parametrize("size", [2, 40])
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_edge_cases_give_numpys_values_and_warnings(expression, size, policy, monkeypatch):
    # Otherwise the first few warnings would send the op to the host.
    monkeypatch.setattr("cellgraph.session.hot_spot.HotSpot.review", lambda *_: None)
    parts = (0.0, -0.0, -1.5, 1e-310, 1.7e308, np.inf, np.nan)
    edges = list(itertools.starmap(complex, itertools.product(parts, parts)))
    cases = list(itertools.product(edges, edges))[:: 50 if expression == "abs(a)" else 11]
    notebooks = Notebook("off"), Notebook()
    for notebook in notebooks:
        notebook.run(f"def run(a, b):\n    for _ in range(3):\n        c = {expression}\n    return c")
    with np.errstate(all=policy, under="ignore"):
        for pair in [(1 + 2j, 3 - 1j), *cases]:
            for notebook in notebooks:
                notebook.namespace["a"], notebook.namespace["b"] = (
                    np.array([0.5j] * (size - 1) + [x]) for x in pair
                )
            theirs, ours = (outcome(notebook, "run(a, b)") for notebook in notebooks)
            assert ours == theirs, pair
    assert sum(region.entries for region in notebooks[1].regions) >= len(cases)
    assert not calls_numpys_loops(notebooks[1])


def test_a_formula_that_rounds_otherwise_than_numpy_is_not_used(monkeypatch):
    signature = formulas.resolve("divide", *[types.BY_CHAR["D"]] * 2)
    assert complex_formulas.imitation(signature) is not None
    monkeypatch.setattr(inner_loops, "ufunc", lambda name: lambda a, b: a * b.conj() / abs(b) ** 2)
    assert complex_formulas.imitation.__wrapped__(signature) is None


#: Each product, and whether it can be told if NumPy would swap its factors.
PRODUCTS = {
    "(0.3 - 1.7j) * (a + b)": True,
    "a[0] * (a + b)": True,
    "a * (a + b)": True,
    "a.real * (a + b)": True,
    "(a - b) * (a + b)": True,
    "(a - b) * b": True,
    "b * np.conj(a)": True,
    "b * updated(a)": True,
    "b[:, None] * (a + b)[:, None]": True,
    "b[None, :] * (a + b)": True,
    "b * kept(a)": False,
    "b * viewed(a)": False,
    "b * (t := a + b)": True,
    "b * pair(a)[0]": True,
    "b * (p := pair(a))[0]": False,
}
HELPERS = """
store = [None]
def updated(a):
    out = a + 1
    out[1:] -= a[:-1]
    return out
def kept(a):
    store[0] = out = a + 1
    return out
def viewed(a):
    global view
    out = a + 1
    view = out[1:]
    return out
def pair(a):
    return a + 1, a - 1
"""


@pytest.mark.parametrize(("product", "dtype"), pairs(PRODUCTS, "DDF"))
def test_factors_are_swapped_where_numpy_would_reuse_the_right_one(product, dtype):
    least = 256 * 1024 // np.dtype(dtype).itemsize
    assert_same_arrays(
        HELPERS,
        f"a, b = (rng.normal(size=(2, {least})) + 1j * rng.normal(size=(2, {least}))).astype({dtype!r})",
        f"def run(a, b):\n    for i in range(4):\n        c = {product}\n    return c",
        "c = run(a[1:], b[1:]); d = run(a, b)",
        "show(c.view(c.real.dtype), d.view(c.real.dtype))",
        fully_native=PRODUCTS[product],
    )


def test_a_selection_is_swapped_by_its_own_length():
    assert_same_arrays(
        "a = rng.normal(size=40_000) + 1j * rng.normal(size=40_000)",
        "def run(a, m):\n    for i in range(4):\n        a[m] = (0.3 - 1.7j) * (a[m] + 1)",
        "run(a, a.real > 1); run(a, a.real > -99)",
        "show(a.view(float))",
    )


@pytest.mark.parametrize("dtype", "DF")
def test_means(dtype):
    assert_same_arrays(
        f"a = (rng.normal(size=(37, 51)) + 1j * rng.normal(size=(37, 51))).astype({dtype!r})",
        "def run(a):\n    for i in range(3):\n"
        "        means = a.mean(), a.mean(0), a.mean(1), np.mean(a[i, :3] * a[0, 0])\n    return means",
        "means = run(a)",
        "show(*means)",
        fully_native=True,
    )


@pytest.mark.parametrize(("dtype", "part"), [("c16", 1e308), ("c8", 3e38)])
def test_a_huge_scalar_warns_though_no_product_overflows(dtype, part):
    data = f"z, s = np.full(41, 1e-3, {dtype!r}), complex({part}, {part})"
    assert_same_arrays(data, "for i in range(4):\n    c = z * s", "show(c)")
