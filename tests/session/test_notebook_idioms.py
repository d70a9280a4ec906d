"""Idioms that held real notebooks back. Each must give CPython's results and stay in native code."""

import pytest

from cellgraph.compiler.reasons import Reason
from support import assert_same_as_cpython

SETUP = """
    import warnings
    import numpy as np
    np.random.seed(4)
    rng = np.random.default_rng(4)
    def occupation(x):
        return x / (np.exp(x) + 1)
"""


@pytest.mark.parametrize("action", ["always", "default", "ignore", "error"])
def test_an_op_that_often_warns_crosses_only_when_it_does(action):
    loop = f"""
        warnings.simplefilter("{action}")
        total = np.float64(0)
        for k in range(60):
            x = np.float64(k % 10 * 100)
            total += occupation(x) + occupation(x + 50) + 1 / (1 + np.float64(1) / (k % 7))
        """
    arrays = "for k in range(9):\n    total += occupation(np.arange(50.0) * k * 2).sum()\ntotal"
    if action == "error":
        loop = loop.replace('warnings.simplefilter("error")', "").replace(
            "            x = ", '            if k == 45: warnings.simplefilter("error")\n            x = '
        )
    ours = assert_same_as_cpython(SETUP, loop, "k, total", arrays)
    detours = [
        region
        for region in ours.regions
        if sum("_detour" in node.attrs for node in region.program.graph.body.walk()) == 3
    ]
    assert detours
    assert Reason.WARNING not in [left.reason for region in detours for left in region.exits]


def test_choices_from_strings_and_ranges_serve_as_keys():
    ours = assert_same_as_cpython(
        SETUP,
        """
        moves, odds, seen, drawn = ["left", "r\xe9ght", ""], [0.2, 0.5, 0.3], {}, []
        seen = {(move, k): 0 for move in moves for k in range(-9, 10)} | dict.fromkeys(moves, 0)
        for i in range(200):
            move, other = np.random.choice(moves), rng.choice(("left", ""), p=(0.5, 0.5))
            step = np.random.choice(range(9, -9, -2)) * (np.random.choice(moves, p=odds) == "left")
            key = (move, rng.choice(range(3), p=odds))
            seen[move] += move != other
            seen[key] += step
            drawn.append(key)
        seen, drawn, np.random.random(), rng.random()
        """,
    )
    assert not ours.host_ops


def test_choices_that_numpy_converts_or_refuses_are_left_to_it():
    odd = ["['a', 'b\\0']", "['a', 1]", "[]", "range(0)", "range(2**63 - 1, 2**63 + 1)"]
    cells = [
        f"""
        out = []
        for items in [{"range(3)" if "range" in last else "['a', 'b']"}] * 6 + [{last}] * 9:
            out.append(np.random.choice(items))
        """
        for last in odd
    ]
    assert_same_as_cpython(SETUP, *(part for cell in cells for part in (cell, "out, np.random.random()")))


def test_keys_of_numpy_integers_and_bools_meet_those_of_python():
    assert_same_as_cpython(
        SETUP,
        """
        values = [0, 1, -1, -2, 2**61 - 1, 2**61, -2**63, 2**40]
        kinds = [*values, *map(np.int64, values), True, False, 1.0, np.int32(1), "1", np.str_("1")]
        keys, counts = [(a, b) for a in kinds for b in kinds[::7]] + kinds, {}
        for key in keys + keys:
            counts[key] = counts.get(key, 0) + 1
        counts
        """,
    )


def test_sizes_and_bounds_may_be_python_or_numpy_integers_by_turns():
    ours = assert_same_as_cpython(
        SETUP,
        """
        def spread(a, n):
            out = []
            for _ in range(12):
                a[:n] += np.roll(np.random.random(n), n) + np.ones((n, 2)).sum() + a[n]
                n = 40 if len(out) % 2 else (np.random.random(n) < 0.5).sum() + 40
                out.append(n)
            return out, a
        spread(np.zeros(200), 50)
        """,
    )
    assert not ours.host_ops


def test_a_bound_that_starts_as_infinity_is_counted_to():
    loop = """
        def steps(last):
            out, end = [], np.inf
            for t in range(30):
                end = last if t > 8 else np.inf
                for i in range(min(t % 5 + 1, end)):
                    out.append(bool(out[-1:]) + i)
            return out
        steps(3)
        """
    assert not assert_same_as_cpython(SETUP, loop).host_ops
    assert_same_as_cpython(SETUP, loop, "steps(3.5)")


def test_legacy_gamma_draws_and_long_uniform_ones_follow_numpys_stream():
    """Lengths and single words between them leave the twister at every kind of position."""
    loop = """
        shapes, out = [0.0, 1e-3, 0.3, 0.999, 1.0, 1.001, 2.5, 1e9, np.inf], []
        for i in range(630):
            shape = shapes[i % 9]
            out.append((source.gamma(shape, 1.5), source.chisquare(shape + 0.1), source.randint(9)))
            out.append((source.rand(40 + i), source.uniform(-3, 0.1, (37, 2))))
        hash(b"".join(np.nan_to_num(x).tobytes() for row in out for x in row)), source.random()
        """
    other = "source = np.random.RandomState(np.random.PCG64(1))"
    ours = assert_same_as_cpython(SETUP, "source = np.random.RandomState(7)", loop, other, loop)
    assert any("fill_units" in region.module.text() and region.entries for region in ours.regions)


def test_a_comprehension_over_an_enumerated_generator_steps_it_natively():
    ours = assert_same_as_cpython(
        "def states(n):\n    for k in range(n):\n        yield 7 // (40 - k)",
        "[(t, x) for t, x in enumerate(states(30), 2) if t % 3]",
        "kept = states(30)\n[t for t, x in enumerate(kept) if 1 // (t - 9)]",
        "next(kept), [t for t, x in enumerate(states(50))]",
    )
    assert "py.floordiv" in ours.native_ops


def test_builtin_iterators_are_consumed_natively():
    ours = assert_same_as_cpython(
        """
        route, out = list(range(9)), []
        for i in range(1, 9):
            route = route[:i] + list(reversed(route[i:]))
            out.append((route, list(zip(route, route[1:])), max(enumerate(route)), sum(reversed(route))))
        out
        """,
        "for i in range(9):\n    list(zip(route, route[: 16 - i], strict=True))",
    )
    assert "list" not in ours.host_ops


def test_a_product_of_two_large_complex_temporaries_is_native():
    ours = assert_same_as_cpython(
        SETUP,
        """
        r = rng.random(20_000) + 1j * rng.random(20_000)
        z = r / 3
        for _ in range(5):
            z = r * z * (1 - z)
        hash(z.tobytes())
        """,
        fully_native=True,
    )
    assert "py.mul" in ours.native_ops
    # Here NumPy does swap the operands.
    named = "def f(z):\n    for _ in range(5):\n        t = r * z\n        z = t * (1 - z)\n    return z"
    assert_same_as_cpython(SETUP, "r = rng.random(20_000) * (0.9 + 0.3j)", named, "hash(f(r).tobytes())")


@pytest.mark.parametrize("size", [3, 70])
def test_outer_sums_and_products_fuse_even_with_their_own_target(size, drafts):
    ours = assert_same_as_cpython(
        f"import numpy as np\na = np.random.default_rng(1).random(({size}, {size}))\nk = np.arange({size})",
        """
        for i in range(30):
            a[:] = np.minimum(a, np.add.outer(a[:, i % 3], a[i % 3, ::-1]))
            a -= 1e-3 * np.outer(a[1] + 1, a[:, 2])
            gaps = np.subtract.outer(k, a[0] * 2)
            a += np.less.outer(k, k) * gaps * 1e-3
        a.tobytes(), gaps.strides, gaps.dtype
        """,
        fully_native=True,
    )
    assert {"numpy.ufunc.outer", "numpy.outer"} <= ours.native_ops


GROWING = """
    def grow(start, pieces, keeps_every):
        text, kept = start * 4090, []
        for i in range(60):
            before = text if i % keeps_every == keeps_every - 1 else ""
            text += pieces[i % len(pieces)]
            kept.append((len(before), before[-3:], hash(text) == hash(text[:-1] + text[-1]) if i > 50 else 0))
        return len(text), text[4085:], kept, text.isascii()
    """


@pytest.mark.parametrize("start", ["a", "\xe9", "\u03c0"])
def test_a_long_string_grows_in_place(start, drafts):
    ours = assert_same_as_cpython(GROWING, f"grow({start!r}, ['x', '', 'yz'], 99)")
    assert "py.iadd" in ours.native_ops - ours.host_ops
    assert not any(left.origin.node.op.name == "py.iadd" for region in ours.regions for left in region.exits)


@pytest.mark.parametrize("arguments", ["['x', 'yz'], 9", "['x'] * 20 + ['\\u03c0'], 99"])
def test_one_that_is_shared_or_must_widen_is_copied(arguments, drafts):
    doubling = (
        "def double(s):\n    for i in range(16):\n        s += s\n    return len(s), s[-5:]\ndouble('ab')"
    )
    assert_same_as_cpython(GROWING, f"grow('a', {arguments})", doubling)


def test_a_table_with_a_factory_may_be_made_inside_the_loop():
    notebook = assert_same_as_cpython(
        """
        from collections import defaultdict
        def learn(runs):
            total = 0.0
            for run in range(runs):
                values = defaultdict(lambda: 0.5)
                for step in range(5):
                    values[step % 2] += 0.1 * run
                total += values[0]
            return total
        """,
        "learn(30)",
    )
    assert not any(region.early_exits for region in notebook.regions)


@pytest.mark.parametrize(("text", "is_folded"), [("inf", True), (" -0.0", True), ("nan", False)])
def test_a_float_that_is_spelt_out_is_parsed_once(text, is_folded):
    loop = (
        f"for i in range(9):\n    pair = [float({text!r}), float({text!r})]\n    found = pair[0] in pair[1:]"
    )
    assert ("float" not in assert_same_as_cpython(loop, "pair, found").native_ops) == is_folded


def test_an_int_outside_a_dtype_is_in_no_array_of_it():
    assert_same_as_cpython(
        "import numpy as np\na, found = np.arange(256, dtype=np.uint8), 0",
        "for i in range(250, 260):\n    found = 2 * found + (i in a) + (255 - i in a)\nfound",
    )
