"""Loops over `np.ndindex` and over products of ranges."""

from itertools import product

import pytest

from cellgraph.compiler.ops import iteration, recipes
from support import assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

SETUP = """
import numpy as np
from itertools import product
grid, shape = np.arange(12.0).reshape(2, 3, 2), (3, 2)
"""


def looping(source, step="out.append(index)"):
    return f"""
def run(sizes):
    out = []
    for n in sizes:
        for index in {source}:
            {step}
    return out
"""


@pytest.mark.parametrize(
    "source",
    [
        "np.ndindex(n, 2)",
        "np.ndindex(n)",
        "np.ndindex((2, n))",
        "np.ndindex(shape)",
        "np.ndindex(grid.shape)",
        "np.ndindex(*grid.shape)",
        "enumerate(np.ndindex(n, np.int64(2)))",
        "[i - j for i, j in np.ndindex(n, 2)]",
        "[i - j for i, j in product(range(n), range(2))]",
        "product(range(n), range(5, 0, -2))",
        "product(range(1, n), repeat=3)",
    ],
)
def test_it_is_counted(source):
    ours = assert_same_as_cpython(SETUP, looping(source), "run([3, 2, 0, 1, 4] * 3)")
    outermost = [x.program.graph for x in ours.regions if x.program.graph.loop.range.line == 3]
    assert outermost
    assert not any(x.host or x.op is iteration.STEP for graph in outermost for x in graph.body.walk())


@pytest.mark.parametrize("source", ["np.ndindex(n, 3)", "product(range(n), range(9, 0, -4))"])
def test_it_goes_on_after_an_exit(source):
    step = "out.append((index, (index[0] + 1) ** 30 + index[1]))"
    assert_same_as_cpython(SETUP, looping(source, step), "run([2] * 8 + [6, 2])")


@pytest.mark.parametrize("lengths", [(4,), (3, 1), (1, 3), (2, 3, 4), (3, 1, 2), (2, 0, 3)])
def test_the_iterator_can_start_at_any_position(lengths):
    recipe = ("product", *(("range", 7, -2, length) for length in lengths))
    items = list(product(*(range(7, 7 - 2 * length, -2) for length in lengths)))
    for position in range(len(items) + 2):
        assert list(recipes.iterator_at(recipe, position)) == items[position:]


@pytest.mark.parametrize("size", ["-1", "True", "2.0", "(2, 1)", "[2]", "()", "np.uint64(2)"])
def test_another_size_gives_what_numpy_gives(size):
    assert_same_as_cpython(SETUP, looping("np.ndindex(n)"), f"run([2] * 9 + [{size}])")


def test_an_outermost_loop_starts_where_its_iterator_stands():
    advanced = "def advanced():\n    indices = np.ndindex(5, 6)\n    next(indices)\n    return indices"
    loops = [
        f"out = []\nfor i, j in {x}:\n    out.append(i * 9 + j)\nout"
        for x in ("np.ndindex(5, 6)", "advanced()")
    ]
    assert_same_as_cpython(SETUP, advanced, *loops)


def test_a_patched_method_is_honoured():
    patched = """
    own, np.ndindex.__init__ = np.ndindex.__init__, lambda self, n: own(self, n, 1)
    try:
        out = run([2] * 9)
    finally:
        np.ndindex.__init__ = own
    out
    """
    assert_same_as_cpython(SETUP, looping("np.ndindex(n)"), "run([2] * 9)", patched)
