"""A store that overlaps what it reads gives NumPy's result, however the overlap came about."""

import pytest
from array_cells import assert_same_arrays, pairs

from support import assert_same_as_cpython

STORES = [
    "a[1:] = a[:-1] * 0.5 + a[1:]",
    "a[:-1] += a[1:] * 0.25",
    "a[::-1] = a * 0.5 + 1",
    "a[:, 1:] -= 0.5 * a[:, :-1]",
    "a += 0.1 * a.T",
    "a *= 1 / (1 + a[0] * a[0])",
    "np.add(a[1:] * 0.5, a[:-1], out=a[1:])",
    "np.multiply(a[:-2], 0.5, out=a[2:])",
    "a -= 0.1 * np.outer(a[:, 1], a[2]) + a[::-1, :1] * 0.01",
    "a[1:, 1:] = np.minimum(a[1:, 1:], a[1:, 2:3] + a[2:3, 1:] - 1)",
    "a[1:, 1:] -= np.outer(a[1:, 1], a[2, 1:]) / 9",
    "old = a * 2; a[1:] = 0.5; a += old",
    "a[:], b[:] = b * 0.5 + 1, a - b",
]


@pytest.mark.parametrize(("store", "size"), pairs(STORES, [600, 40, 3]))
def test_a_store_may_overlap_its_operands(store, size):
    assert_same_arrays(
        f"a, b = rng.random(({size}, {size})), rng.random(({size}, {size}))",
        f"for _ in range(7):\n    {store}",
        "show(a, b)",
    )


UPDATES = [
    "x[:] = y * 0.5 + z",
    "x += y * 0.5; z -= 0.25 * x",
    "t = y * z; np.subtract(y, 0.5, out=x); z[:] = t * 0.1",
]


@pytest.mark.parametrize(("store", "size"), pairs(UPDATES, [3, 300_000, 2_000]))
def test_code_compiled_for_separate_arrays_sees_that_they_now_overlap(store, size):
    views = [
        "m[:n], m[n : 2 * n], m[2 * n :]",
        "m[:n], m[:n], m[:n]",
        "m[1 : n + 1], m[:n], m[2 : n + 2]",
        "m[:n], m[n - 1 : 2 * n - 1], m[1 : n + 1]",
        "m[:n], m[:n][::-1], m[: 2 * n : 2]",
        "m[: 2 * n : 2], m[1 : 2 * n : 2], m[n : 2 * n]",
    ]
    assert_same_arrays(
        f"n = {size}\ndef update(x, y, z):\n    for _ in range(6):\n        {store}",
        *(f"m = rng.random(3 * n)\nupdate({three})\nshow(m)" for three in views),
    )


def test_interleaved_views_may_or_may_not_share_elements():
    views = [
        "m[:, 3], m[:, 4]",
        "m[1:, 3], m[:-1, 3]",
        "m[::-1, 3], m[:, 3]",
        "m[::-1, 3], m[::-1, 0]",
        "m.ravel()[1::2], m.ravel()[::2]",
        "m.ravel()[2::2], m.ravel()[:-2:2]",
        "m[:, :20], m[:, 20:]",
        "m[:, 19:39], m[:, :20]",
        "m[1:, :20], m[:-1, 20:]",
        "m[1:, :21], m[:-1, 19:]",
    ]
    assert_same_arrays(
        "def update(x, y):\n    for _ in range(6):\n        x += y * 0.5",
        *(f"m = rng.random((50, 40))\nupdate({two})\nshow(m)" for two in views),
    )


@pytest.mark.parametrize(
    ("view", "dtype"),
    [("m[1:-1, 1:-2]", "d"), ("m[:, ::3]", "f"), ("m.T", "D"), ("m[7, :45]", "f"), ("m[:, 5]", "d")],
)
def test_a_store_that_fails_leaves_its_target_as_it_was(view, dtype):
    assert_same_arrays(
        f"m = rng.random((300, 301)).astype('{dtype}')\nx = {view}\ny = x * 0 + 0.5",
        "big = np.finfo(m.dtype).max",
        """
        with np.errstate(over='raise'):
            for i in range(9):
                y.flat[-3] = big if i == 7 else 0.25
                x[...] = x - (y + y)
        """,
        "show(m); i",
    )


@pytest.mark.parametrize("dtype", "fdDb")
def test_each_element_is_updated_once_however_its_row_lies_in_the_cache(dtype):
    assert_same_arrays(
        f"m = (rng.random((5, 203)) * 9).astype('{dtype}')",
        """
        for start in range(17):
            for stop in (start + 19, start + 96, 203):
                m[:, start:stop] -= m[:, start:stop] - 1 + m[:, start:stop]
                m[1:, start:stop] += m[:-1, start:stop]
        """,
        "show(m)",
    )


@pytest.mark.parametrize("layout", ["(50, 40), (8, 8)", "(60,), (0,)", "(3, 3), (8, 8)", "(9, 8), (8, 16)"])
def test_a_target_may_overlap_itself(layout):
    assert_same_arrays(
        f"m = np.arange(100)\nv = np.lib.stride_tricks.as_strided(m, {layout})",
        "w = rng.integers(9, size=v.shape)",
        "for _ in range(6):\n    v += 1\n    show(m)\n    v[...] = w * 2\n    show(m)",
    )


def test_one_complex_number_in_place_rounds_as_numpys_does():
    assert_same_arrays(
        "w = np.exp(1j * rng.random(50)); z, one = w.copy(), w[:1].copy()",
        """
        for i in range(50):
            one *= w[i]
            z[: 1 + (i < 20)] *= w[i]
            z[i : i + 1] **= 2
        """,
        "show(z, one)",
    )


def test_a_tiny_store_into_one_of_two_types_is_read_back():
    assert_same_arrays(
        "a, b, c = np.ones((2, 4, 4), 'f4'), rng.random((4, 4)), rng.random((4, 4), 'f')",
        "for i in range(7):\n    a += b\n    b, c = c, b",
        "show(a)",
        fully_native=True,
    )


@pytest.mark.parametrize("growth", ["a.resize(len(a) + 1)", "grow()"])
def test_a_loop_holds_no_reference_that_would_stop_a_resize(growth):
    assert_same_arrays(
        "a = np.ones(50)\ndef grow():\n    a.resize(len(a) + 1)",
        f"for i in range(9):\n    {growth}\n    a[-1] = i",
        "for i in range(9):\n    a += 1",
        "show(a)",
    )


@pytest.mark.parametrize(
    "body",
    [
        "x[i + 1] = x[i] * 0.9 + 1",
        "x[i + 1] = x[i] * 0.9 + 1; twin[i + 1] = i",
        "twin[i] += 2; x[i + 1] = x[i] * 0.9 + 1",
        "x[3] += x[i] / 7; halves[7] = 1.5",
        "x[i + 1] = x[i] * 0.9 + 1; i % 9 or exec('x[:] = 2')",
        "x[i + 1] = x[i] * 0.9 + 1; twin[i : i + 2] = 3",
    ],
)
def test_an_element_kept_from_one_iteration_to_the_next_sees_other_stores(body):
    assert_same_as_cpython(
        "import numpy as np\nx = np.arange(60.0)\ntwin, halves = x[:], x.view('f4')",
        f"for i in range(59):\n    {body}\nx.tolist()",
    )


@pytest.mark.parametrize(
    "shift", ["w[:-1] = w[1:]", "w[2:] = w[:-2]", "w[:50] = w[50:]", "w[i:] = w[: 1 + i % 1]"]
)
def test_a_buffer_is_shifted_in_place(shift):
    assert_same_as_cpython(
        "import numpy as np\nw = np.arange(100.0)",
        f"for i in range(20):\n    {shift}\n    w[-1] = i\nw.tolist()",
    )


@pytest.mark.parametrize(
    "use",
    [
        "w = ([1],)\n        for p in w: p[0] = 3\n        return np.roll(m[0], *w)[0]",
        "p = Pair([1, 2], 0); p.a[0] = 3; return np.roll(m, p.a, (0, 1))[0, 0]",
        "w = ([1, 2],); return random.choice(*w), np.random.choice(*w), w",
        "h = [0]; h[0] = m[h[0].reverse() or 0, :2] = [1.0, 2.0]; return m[0, 0]",
    ],
)
def test_a_list_that_no_variable_holds_may_still_be_shared(use):
    source = f"""
    import collections, random
    import numpy as np
    Pair, m = collections.namedtuple("Pair", "a b"), np.arange(2500.0).reshape(50, 50)
    random.seed(0); np.random.seed(0)
    def use():
        {use}
    """
    assert_same_as_cpython(source, "out = []\nfor i in range(9):\n    out.append(use())\nout")
