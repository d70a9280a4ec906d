"""A list or a tuple as an operand of NumPy's."""

import pytest

from support import assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

SETUP = "import numpy as np\na, small = np.arange(3.0), np.arange(3, dtype=np.int8)"
EXPRESSIONS = """
    np.multiply(a, xs), a * xs, xs - a, a + [i, 1, 2], (i, 0.5, 1) / (a + 1), xs == a, small + (i, 200, 3),
    np.where(flags, a, xs), np.exp(xs), np.abs([-i, 2]), np.logical_xor(flags, flags),
    [x / 2 for x in xs] == a[1], np.isscalar(i), np.isscalar(xs), np.isscalar(a), np.isscalar(a[0])
"""
RUN = f"""
def run(rows, flags=(1, 0, 1)):
    out, moved, xs = [], a.copy(), rows[0]
    for i, xs in enumerate(rows):
        moved += xs
        out.append(({EXPRESSIONS}))
    return out[0], out[-1], moved
"""


def test_it_is_converted_natively():
    assert_same_as_cpython(SETUP, RUN, "run([[1.5, 2, 3]] * 12)", fully_native=True)


@pytest.mark.parametrize(
    "row",
    ["[1, 2, 3]", "[True] * 3", "[1.5]", "[1.5, 2]", "[]", "[1j, 2, 3]", "[2**70, 1, 1.5]", "['a'] * 3", "2"],
)
def test_another_kind_of_row_gives_what_numpy_gives(row):
    assert_same_as_cpython(SETUP, RUN, f"run([[1.5, 2, 3]] * 9 + [{row}] * 5)")


def test_a_list_on_the_left_of_an_update_is_extended():
    assert_same_as_cpython(SETUP, "xs = [1.0] * 3\nfor i in range(9):\n    ys = xs[:]\n    ys += a\nys")


def test_what_was_folded_for_the_hosts_result_is_still_checked():
    loop = "sizes = []\nfor xs in rows:\n    sizes.append(len(np.exp(xs)))\nsizes"
    assert_same_as_cpython(SETUP, "rows = [[1.5] * 3] * 30 + [[1.5] * 2]", loop)


FUNCTIONS = """
def run(rows):
    out = []
    for i, xs in enumerate(rows):
        rates = [i, 0.5, 2]
        out.append((
            np.cumsum(xs), np.cumsum(rates), np.diff(xs), np.sort(xs), np.searchsorted(xs, 2.5),
            np.dot(xs, a), np.linalg.norm([i, 0.5]), np.cross(xs, xs), np.any([x > 2 for x in xs]),
        ))
    return out[0], out[-1]
"""


def test_functions_convert_it_too():
    assert_same_as_cpython(SETUP, FUNCTIONS, "run([[1.5, 2, 3]] * 12)", fully_native=True)
    rows = ["[1, 2, 3]", "[]", "[1.5, 2]", "[[1.5] * 3] * 3", "[1e308] * 3"]
    assert_same_as_cpython(SETUP, FUNCTIONS, *(f"run([[1.5, 2, 3]] * 9 + [{row}])" for row in rows))
