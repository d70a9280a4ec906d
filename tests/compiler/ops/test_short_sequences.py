"""Tuples and lists that are made of the items of short arrays and tuples."""

import pytest

from support import Bytecode, assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

SETUP = Bytecode("import numpy as np\ngrid, cube = np.arange(9.0).reshape(3, 3), np.zeros((3, 3, 2))")
WALK = """
def walk(places, seen):
    out = []
    for place in places:
        at = tuple(place)
        grid[at] += 1
        cube[at + (1,)] += grid[at]
        seen[at] = cube[at].sum()
        out.append(at)
    return out[-1], seen
"""


@pytest.mark.parametrize("kind", ["np.array", "list"])
def test_they_index_arrays_natively(kind):
    run = f"walk([{kind}([i % 3, -(i % 2)]) for i in range(20)], {{}}), grid, cube"
    ours = assert_same_as_cpython(SETUP, WALK, run)
    assert "py.setitem" in ours.native_ops
    assert not ours.host_ops_in("loop") | ours.host_ops_in("walk")


@pytest.mark.parametrize("usual", ["np.array([1, 2])", "[1, 2]"])
def test_another_kind_of_place_does_as_in_cpython(usual):
    places = ["np.array([1])", "[1]", "[0, 1, 1]", "[1, 3]", "np.array([1.0, 2])", "[True, 1]", "[]", "7"]
    runs = [f"walk([{usual}] * 9 + [{place}], {{}})" for place in places]
    assert_same_as_cpython(SETUP, WALK, *runs, "grid, cube")


def test_a_sum_of_tuples_keeps_its_items_and_may_grow():
    loop = """
    pair, path, out = (1e300, 2), (0,), []
    for i in range(20):
        both, path = pair + (i, 0.5), path + (i,)
        out.append((both, both[0] is pair[0], pair + () is pair))
    out, path
    """
    assert_same_as_cpython(loop)


def test_a_star_takes_the_rest_of_a_short_array():
    run = """
    def run(vectors):
        out = []
        for v in vectors:
            first, *rest = v
            *front, last = v
            a, *middle, b = v
            rest.append(first)
            out.append((rest, front[1] * last, a, middle, b))
        return out[-2:]
    """
    usual = Bytecode("vectors = [np.arange(4.0) + i for i in range(12)]")
    assert_same_as_cpython(SETUP, run, usual, "run(vectors)", fully_native=True)
    assert_same_as_cpython(SETUP, run, usual, *(f"run(vectors + [np.arange({n}.0)])" for n in (1, 2, 5)))
