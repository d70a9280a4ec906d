"""Elementary functions have stock's bits and warnings, whether glibc or an estimate computes them."""

import pytest

from support import Bytecode, assert_same_as_cpython

DATA = Bytecode("""
    import hashlib
    import numpy as np
    rng = np.random.default_rng(3)
    def digest(y):
        return hashlib.sha1(np.where(y == y, y, 7).tobytes()).hexdigest()
""")


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("exp", "rng.uniform(-700, 700, 400_003)"),
        ("exp", "rng.normal(size=400_001) * 10 ** rng.uniform(-20, 1, 400_001)"),
        ("log", "1 + rng.normal(size=400_002) * 10 ** rng.uniform(-16, -1.5, 400_002)"),
        ("log", "rng.integers(1, 2047 << 52, 400_000).view(float)"),
        ("sin", "rng.normal(size=400_001) * 10 ** rng.uniform(-9, 8, 400_001)"),
        ("cos", "rng.integers(-999, 999, 400_000) * np.pi / 2 + 10 ** rng.uniform(-12, 0, 400_000)"),
    ],
)
def test_ordinary_numbers(name, numbers):
    cell = f"for _ in range(4):\n y = np.{name}(x) * 1"
    ours = assert_same_as_cpython(
        DATA, Bytecode(f"x = {numbers}"), cell, Bytecode("digest(y)"), fully_native=True
    )
    assert f"numpy.{name}" in ours.native_ops


@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos"])
def test_edges_warn_as_numpy_does(name):
    edges = "0.0, -0.0, 1.0, -1.0, 5e-324, 709.7, 709.8, -745.0, -746.0, np.inf, -np.inf, np.nan"
    cell = f"""
        seen = []
        for edge in np.array([0.5, 0.5, 0.5, {edges}]):
            x[41] = edge
            seen.append(np.{name}(x) * 1)
    """
    show = Bytecode("digest(np.array(seen))")
    ours = assert_same_as_cpython(DATA, Bytecode("x = rng.uniform(1, 2, 70)"), cell, show)
    assert f"numpy.{name}" in ours.native_ops


@pytest.mark.parametrize("exponent", [3, -1.5, 7, -2, 2.5, -16, 0.5, -0.5, -1])
def test_constant_powers(exponent):
    data = (
        "x = rng.normal(size=30_001) * 10 ** rng.choice([0.0] * 30 + [-19, 7, 100], 30_001)\nx[:9] = range(9)"
    )
    cell = f"""
        with np.errstate(all="ignore"):
            for _ in range(3):
                whole = x ** {exponent} * 1
            each, plain = np.empty_like(x), np.empty_like(x)
            for i in range(1, len(x)):
                each[i] = x[i] ** {exponent}
            for i in range(1, len(x)):
                plain[i] = (abs(float(x[i])) % 1e9 + 1e-9) ** {exponent}
    """
    show = Bytecode("digest(whole), digest(each[1:]), digest(plain[1:])")
    assert assert_same_as_cpython(DATA, Bytecode(data), cell, show).host_ops == set()
