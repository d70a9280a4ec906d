"""Systems of two or three equations give LAPACK's bits and errors, inline or not."""

import pytest

from support import Bytecode, assert_same_as_cpython

CALLS = ["np.linalg.inv(a[i])", "np.linalg.inv(a[i].T)", "np.linalg.solve(a[i], b[i])"]


def solved(side, numbers, call, **options):
    data = f"""
        import numpy as np
        rng, shape = np.random.default_rng(5), (3000, {side}, {side + 1})
        both = {numbers}
        a, b = both[..., :-1].copy(), both[..., -1].copy()
        with np.errstate(all="ignore"):
            a[~(abs(np.linalg.det(a)) > 1e-9)] = np.eye({side})
        out = np.zeros_like(b if "solve" in {call!r} else a)
    """
    cell = f"for i in range(3000):\n out[i] = {call}"
    return Bytecode(data), cell, Bytecode("np.where(out == out, out, 7).tobytes()")


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("side", [2, 3])
def test_ordinary_and_sparse_matrices(side, call):
    numbers = (
        "np.where(rng.random(shape) < 0.5, rng.normal(size=shape), rng.choice([0, -0.0, 1, -1, 2], shape))"
    )
    assert_same_as_cpython(*solved(side, numbers, call), fully_native=True)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("side", [2, 3])
def test_extreme_magnitudes(side, call):
    numbers = "rng.normal(size=shape) * 10.0 ** rng.choice([0, 0, 29, -29, 200, -200, -310], shape)"
    assert_same_as_cpython(*solved(side, numbers, call))


@pytest.mark.parametrize(
    "matrix", ["[[1, 2], [2, 4]]", "[[0, 1], [0, 1]]", "[[1, 2, 3], [2, 4, 6], [0, 0, 1]]"]
)
@pytest.mark.parametrize("call", CALLS[::2])
def test_a_singular_matrix_raises(matrix, call):
    data, *rest = solved(matrix.count("[") - 1, "rng.normal(size=shape)", call)
    assert_same_as_cpython(data, Bytecode(f"a[40] = {matrix}"), *rest)
