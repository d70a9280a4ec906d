"""A store that overlaps what it reads gives NumPy's result, however the overlap came about."""

import pytest
from array_cells import assert_same_arrays, pairs

STORES = [
    "a[1:] = a[:-1] * 0.5 + a[1:]",
    "a[:-1] += a[1:] * 0.25",
    "a[::-1] = a * 0.5 + 1",
    "a[:, 1:] -= 0.5 * a[:, :-1]",
    "a += 0.1 * a.T",
    "a *= 1 / (1 + a[0] * a[0])",
    "np.add(a[1:] * 0.5, a[:-1], out=a[1:])",
    "np.multiply(a[:-2], 0.5, out=a[2:])",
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
