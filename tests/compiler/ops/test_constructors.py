"""Making arrays: from displays, lists and other arrays, filled with one value, and as ranges."""

import ast
from unittest import mock

import numpy as np
import pytest

from cellgraph.session.hot_spot import HotSpot
from op_harness import assert_native, compare
from support import assert_same_as_cpython


def each(text, *rows):
    return [(line.strip(), row) for line in text.replace("\n", "|").split("|") for row in rows]


def loop(body, setup="", count=40, **options):
    """Run `body` in a function's loop. It appends to `out`."""
    lines = "".join(f"\n        {line.strip()}" for line in body.strip().splitlines())
    source = f"def f():\n    out = []; {setup}\n    for i in range({count}):{lines}\n    return out"
    return assert_same_as_cpython("import numpy as np", source, "f()", **options)


DISPLAYS = """numpy.array([a, b]) | numpy.asarray((a, b, 1)) | numpy.array([[a, 0], (True, b)])
numpy.array([a, b], dtype=float) | numpy.array([a, b], f32) | numpy.array([a, b], "int16")
numpy.array([a, b], bool) | numpy.array([a, 1j]) | numpy.array([a, b] , complex)[1]"""


@pytest.mark.parametrize(
    "rows",
    [
        [(1, 2.5), (2**53 + 1, 1e300), (-1, np.nan), (70000, -0.0)],
        [(np.uint8(3), np.float32(0.1)), (np.uint8(0), np.float32(np.inf))],
        [(np.uint64(3), True), (np.uint64(2**64 - 1), False)],
    ],
)
def test_displays_of_numbers(rows):
    assert_native(each(DISPLAYS, *rows))


def test_constant_long_and_stacked_displays():
    text = f"""numpy.array(((1, 2), (3, 4.5))) | numpy.array([{"b, " * 20}]) | numpy.array([a[0], a[1]])
    numpy.array([a.T, a.T], dtype=f32) | numpy.array([numpy.array([b, 1]), a[:, 0]])"""
    assert_native(each(text, (np.arange(6).reshape(2, 3), 0.5)))


def test_displays_that_numpy_rejects_or_keeps_as_objects():
    text = "numpy.array([[a], [a, b]]) | numpy.array([]) | numpy.array([a, None]) | numpy.array([1j], float)"
    compare(each(text + "| numpy.array([a, 2**63]) | numpy.array([a, 'x'])", (1, 2.5)))


def test_a_tiny_array_is_never_allocated():
    body = """x, y, w = np.array([i, 0.5, i * 0.1])
    z = np.zeros(3)
    z[i % 3] = np.eye(2)[1, i % 2]
    out.append(w + z[1])
    z = None"""
    (region,) = loop(body, fully_native=True).regions
    assert "cellgraph.allocate" not in region.module.declarations
    assert "PyList_New" not in region.module.imports


def test_an_exit_rebuilds_a_stack_array_once_for_all_its_names():
    body = """v = np.array([i, 1.5]); same = v; row = v[:1]
    v[1] = 2.0 ** (40 * i) if i < 25 else 1 // (i - 30 or 1)
    big = i ** 15
    same[0] = -1
    out.append((v[0], v[1], row[0], big))
    v = same = row = None"""
    assert "numpy.array" in loop(body).native_ops


def test_a_dtype_that_depends_on_what_unions_hold():
    ours = loop("out.append(np.array([x, 0]))\nx = i if i % 13 == 12 else 0.5 * i", "x = 0.0")
    assert "numpy.array" in ours.native_ops


def test_a_list_that_was_changed_is_not_read_from_its_display():
    assert_same_as_cpython(
        """
        import numpy as np
        def changed(items):
            items[0] = 7.0
            return np.array(items)
        out = []""",
        """
        for i in range(30):
            pair = ([i, 1.0], [2.0, 3.0])
            pair[0][1] = 9.0
            items = [i, 2.0]
            items[1] = 5.0
            shapes = (([1, 2],),)
            shapes[0][0][1] = 3
            out.append((changed([i, 0.5]), np.array(pair), np.array(items), np.zeros(shapes[0][0])))""",
        "out",
    )


def test_arrays_of_one_value():
    text = """numpy.zeros((a, b), int) | numpy.ones([a, b], dtype=c64) | numpy.ones((a, b), "u1", "F")
    numpy.zeros(3, bool) | numpy.ones((2, 3), order="F") | numpy.empty((a, b)).shape | numpy.eye(2, 4)
    numpy.eye(4, k=-2, dtype=int) | numpy.eye(a, k=b - 3) | numpy.identity(a, f32) | numpy.ones(a * 999)"""
    assert_native(each(text, (2, 3), (50, 2), (0, 4), (-1, 1)))


def test_full_and_the_like_forms_keep_their_models_order():
    text = """numpy.full(a.shape, b, int) | numpy.full_like(a, b) | numpy.zeros_like(a, dtype=bool)
    numpy.ones_like(a[::-1, ::2], c64) | numpy.empty_like(a).shape | numpy.zeros(3, a.dtype)
    numpy.zeros(numpy.shape(a)) | (a.itemsize, a.nbytes, a.dtype) | numpy.diag(a, -1) | numpy.diag(a[0], 2)
    numpy.diag([1, b])"""
    grid = np.arange(60, dtype="f4").reshape(6, 10)
    assert_native(each(text, (grid, 2.5), (grid, 1e300), (grid.T, -0.5)))
    compare([("numpy.zeros_like(a)", (np.zeros((2, 3, 4)).transpose(1, 0, 2),))])


FLAT = """[1.5, 2], [np.float64(1), 2.0, 3.0], (1, 2), [], [1.5, None], [2**63, 0.5], [True, 0.5], [[0.5]],
[1e300, 1], [np.float32(1)] * 50, [0.5, 1j]"""
NESTED = """[[1, 2], (3, 4)], [[1, 2], [3]], [[1], 2], [[]], [[True, 5]], [[True]], [[1, 2.5]], [range(2)],
[np.arange(2), [1, 2]], [[1, 2], np.arange(4)[::2]], [np.ones(2)], [np.array(1)],
[np.arange(2), np.arange(3)]"""


@pytest.mark.parametrize("lists", [FLAT, NESTED], ids=["flat", "nested"])
@pytest.mark.parametrize("dtype", ["None", "np.float32"])
def test_real_lists_are_guarded(lists, dtype):
    lists = list(map(ast.unparse, ast.parse(f"[{lists}]", mode="eval").body.elts))
    with mock.patch.object(HotSpot, "review", return_value=True):
        ours = assert_same_as_cpython(
            f"""
            import numpy as np
            def convert(lists):
                out = []
                for items in lists:
                    out.append(np.array(items, {dtype}))
                return out""",
            f"convert([{lists[0]}, {lists[0]} * 30] * 9)",
            *(f"convert([{lists[0]}, {items}])" for items in lists),
        )
    assert "numpy.array" in ours.native_ops


def test_asarray_gives_the_same_object():
    body = "b = np.asarray(a); b[0] += 1; out.append((b is a, np.ascontiguousarray(a, float) is a))"
    loop(body, "a = np.zeros(3)", fully_native=True)
    loop(body, "import pickle; a = pickle.loads(pickle.dumps(np.zeros(3)))")


def test_ranges():
    text = """numpy.arange(a, b, c) | numpy.arange(b, dtype=float) | numpy.arange(b, step=c)
    numpy.linspace(a, b, 7) | numpy.linspace(b, c, 30, endpoint=False)"""
    rows = [(0.1, 9, 0.3), (-0.0, 2, 0.7), (1e16, 0, -1e15), (0.0, 0, 5e-324), (5.0, 3, 1.0), (0.0, 1, 0.0)]
    assert_native(each(text, *rows))


def test_linspace_does_not_own_its_data_on_the_heap_or_after_an_exit():
    loop("out.append(np.linspace(0, i, 3).flags.owndata)")
    loop("x = np.linspace(0, i, 3)\nif i == 30: out.append(x.flags.owndata)")
