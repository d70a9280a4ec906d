"""A store through a mask runs in place, and the elements that it passes over can neither warn nor change."""

import pytest
from array_cells import assert_same_arrays, pairs

from support import Bytecode

LOOP = """
def run(a, b, m):
    for i in range(4):
        {}
        m ^= flips
    return a
"""
DATA = """
def fresh(dtype):
    made = rng.integers(-3, 4, shape) * 1.1 + 1j * rng.normal(size=shape)
    made = (made if dtype[0] == 'c' else made.real).astype(dtype)
    return {layout}
a, b = map(fresh, {dtypes})
m = rng.random(shape) < np.linspace(-0.3, 1.3, a.size).reshape(shape)
flips = rng.random(shape) < 0.02
"""
LAYOUTS = {
    "line": ("203,", "made"),
    "grid": ("13, 37", "made"),
    "columns": ("13, 37", "np.asfortranarray(made)"),
    "gaps": ("203,", "made.repeat(2)[::2]"),
    "backwards": ("13, 37", "made[::-1, ::-1]"),
    "threaded": ("300, 401", "made"),
}
#: Each statement, and the dtypes of `a` and `b`.
IN_PLACE = [
    ("a[m] = i", "f8", "f8"),
    ("a[a < 0] = 0", "f4", "f4"),
    ("a[(b > 0) & m] = 2.7", "i2", "f8"),
    ("a[m] += 1", "i8", "i8"),
    ("a[m] *= b[m] - 0.5", "f8", "f4"),
    ("a[m] = a[m] ** 2 / 9 + b[m]", "c16", "c16"),
    ("a[m] -= 1j * b[m]", "c8", "f4"),
    ("a[b != 0] = 1 / b[b != 0]", "f8", "f8"),
    ("a[b > 0] += np.sqrt(b[b > 0])", "f4", "f4"),
    ("a[m] = np.where(b[m] > 0, a[m], -b[m])", "f8", "f8"),
    ("a[m] = b[m] * 3", "i4", "f8"),
    ("m[m] = abs(b[m]) < 3; a[m] = b[m]", "u1", "i1"),
    ("a[m] = b[m] - b[m].sum()", "f8", "f8"),
    ("a[m] = ~a[m]", "b1", "f8"),
    ("a[m] = b[::-1][m]", "f8", "f8"),
]
#: These read what they overwrite at another place, use NumPy's own loops, or let the selection be seen.
GATHERED = [
    "a[m] = a[::-1][m]",
    "a[1:][m[1:]] = a[:-1][m[1:]] + 1",
    "a[m] = np.exp(b[m])",
    "a[m] = b[np.roll(m, 3)]",
    "a[m] = b[m][::-1]",
    "t = u = a[m]; t += 1; b[m] = u",
]


def check(statement, dtypes=("f8", "f8"), layout="line", run="run(a, b, m)", **options):
    """Gives whether each store through a mask was in place."""
    shape, view = LAYOUTS[layout]
    cells = f"shape = {shape}", Bytecode(DATA.format(layout=view, dtypes=dtypes)), LOOP.format(statement)
    ours = assert_same_arrays(*cells, f"_ = {run}", "show(a, b, m)", **options)
    nodes = [node for region in ours.regions if region.entries for node in region.program.graph.walk_all()]
    stores = (node for node in nodes if not node.outputs and node.overload and node.overload.mask(node))
    return {"_is_masked" in node.attrs for node in stores}


@pytest.mark.parametrize(("case", "layout"), pairs(IN_PLACE, LAYOUTS))
def test_a_store_runs_in_place_with_no_exit(case, layout):
    assert check(case[0], case[1:], layout, fully_native=True) == {True}


@pytest.mark.parametrize("statement", GATHERED)
def test_what_needs_the_selection_still_gathers_it(statement):
    assert check(statement) == {False}


def test_a_mask_from_the_targets_neighbours_is_computed_before_the_store():
    assert check("a[1:][a[:-1] > 0] = 1; a[:-1][np.roll(a, 2)[1:] < 0] = -1", fully_native=True) == {True}


def test_a_column_is_updated_under_a_mask_of_the_rows():
    statement = "a[a[:, 0] > 0, 0] *= -0.5; a[m[:, 2], 1] += b[m[:, 2], 3]"
    assert check(statement, layout="grid", fully_native=True) == {True}


def test_a_mask_that_is_also_indexed_exists():
    assert check("big = b > 1; a[big] = big[big] * 2.0", fully_native=True) == {True}


@pytest.mark.parametrize("policy", ["warn", "raise", "ignore"])
@pytest.mark.parametrize(
    ("statement", "dtypes"),
    [
        ("a[m] = a[m] / (b[m] + (i < 2) * 0.3)", ("f8", "f8")),
        ("a[m] = b[m] * 10.0 ** (13 * i)", ("f4", "f8")),
        ("a[m] = b[m] * 10.0 ** (4 * i)", ("i4", "f8")),
        ("a[1 / (b + (i < 2) * 0.3) > 0] += 1", ("f8", "f8")),
    ],
)
def test_a_late_fault_is_numpys_own(statement, dtypes, policy):
    cells = "shape = 203,", Bytecode(DATA.format(layout="made", dtypes=dtypes)), LOOP.format(statement)
    before = f"old = np.seterr(all={policy!r}, under='ignore')"
    assert_same_arrays(*cells, before, "_ = run(a, b, m)", "np.seterr(**old); show(a, b, m)")


@pytest.mark.parametrize("other", ["a", "a[::-1]"])
def test_another_name_for_the_target_is_found_as_it_runs(other):
    assert True in check("a[m] = b[m] + a[m] / 4", run=f"run(a, {other}, m)")


def test_a_mask_of_the_wrong_length_raises():
    assert True in check("a[m[: 203 - i // 3]] = 0")


def test_a_mask_that_lies_in_its_target_is_read_as_the_stores_go():
    loop = "for i in range(4):\n    M[:] = True\n    M[np.broadcast_to(M[0], M.shape)] = False"
    assert_same_arrays("M = np.ones((21, 21), bool)", loop, Bytecode("show(M)"))
