"""`%` and `//` on arrays are computed in vectors, and exactly."""

import numpy as np
import pytest
from array_cells import assert_same_arrays

from support import Bytecode

LOOP = "def run(a, b):\n    for _ in range(3):\n        c = a {} b\n    return c"
#: Whole multiples and their neighbours, where a rounded quotient is most often on the wrong side.
NEAR_MULTIPLES = """
b = (rng.normal(size=size) * 10.0 ** rng.integers(-9, 9, size)).astype(dtype)
a = b * (rng.integers(-9, 10, size) * rng.choice([1, 1000, most // 10], size)).astype(dtype)
a = np.nextafter(a, a * rng.choice([0, 1, 2], size).astype(dtype))
a[::7], a[3::50], b[4::50] = rng.uniform(-3, 3, size)[::7] * b[::7], np.nan, np.nan
"""


def check(operator, data, size, dtype, **options):
    setup = Bytecode(f"size, dtype = {size}, np.dtype({dtype!r})\n{data}")
    ours = assert_same_arrays(setup, LOOP.format(operator), "c = run(a, b)", "show(c)", **options)
    assert not any(name.startswith("ufunc.") for region in ours.regions for name in region.module.imports)


@pytest.mark.parametrize("size", [9, 5003])
@pytest.mark.parametrize(("dtype", "most"), [("d", 2**49), ("f", 2**20)])
@pytest.mark.parametrize("operator", ["%", "//"])
def test_floats_near_a_multiple(operator, dtype, most, size):
    check(operator, f"most = {most}{NEAR_MULTIPLES}", size, dtype, fully_native=True)


@pytest.mark.parametrize("size", [9, 5003])
@pytest.mark.parametrize("dtype", ["i8", "i4", "i1"])
def test_integers_of_every_size(dtype, size):
    least, bits = np.iinfo(dtype).min, np.iinfo(dtype).bits
    data = f"""
a, b = rng.integers({least}, {-least - 1}, (2, size), dtype) >> rng.integers(0, {bits}, (2, size), dtype)
a[size // 2 :] >>= {bits // 5}
b[b == 0] = 3
a[:3], b[:4] = {least}, [-1, {least}, 1, {least}]"""
    check("%", data, size, dtype, fully_native=True)


@pytest.mark.parametrize("policy", ["warn", "ignore"])
@pytest.mark.parametrize("operator", ["%", "//"])
@pytest.mark.parametrize(
    "pair", ["1.0, 0", "0.0, 0", "np.inf, 2", "-1.0, np.inf", "1e300, 3", "1e300, 1e-300", "2.0**52 + 1, 0.3"]
)
def test_what_is_refused_is_left_to_numpy(pair, operator, policy):
    assert_same_arrays(
        Bytecode("a, b = rng.normal(size=(2, 50))"),
        LOOP.format(operator),
        f"run(a, b); a[40], b[40] = {pair}",
        f"with np.errstate(all={policy!r}, under='ignore'):\n    c = run(a, b)",
        "show(c)",
    )


def test_an_integer_divisor_of_zero_warns():
    data = Bytecode("a, b = rng.integers(1, 9, (2, 50))")
    assert_same_arrays(data, LOOP.format("%"), "run(a, b); b[7] = 0; c = run(a, b)", "show(c)")
