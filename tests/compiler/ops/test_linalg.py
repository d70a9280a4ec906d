"""Matrix products and `np.linalg`, whose bits depend on which of BLAS's routines is called, and how."""

import os
import platform
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy
import pytest

from cellgraph.compiler.ir import types
from cellgraph.compiler.ops import inner_loops
from cellgraph.compiler.ops.ndarray import blas_loops, blas_order
from op_harness import compare
from support import assert_same_as_cpython

PRODUCTS = ["a @ b", "numpy.dot(a, b)"]
LAYOUTS = {
    "C": lambda make, shape: make(shape),
    "F": lambda make, shape: make(shape[::-1]).T,
    "block": lambda make, shape: make([n + 2 for n in shape])[tuple(slice(1, n + 1) for n in shape)],
    "stepped": lambda make, shape: make([2 * n for n in shape])[(slice(None, None, 2),) * len(shape)],
    "reversed": lambda make, shape: make(shape)[::-1],
}
#: Factors for the elements: none, then zeros of both signs, underflow, overflow and invalid operations.
SCALES = [[1], [1], [1], [0.0, -0.0, 1], [1e-170, -0.0], [1e200, 1], [numpy.inf, 0, 1], [numpy.nan, 1]]


def operand(rng, shape, char="d", layout="C", scales=(1,)):
    def make(whole):
        if char not in "fdFD":
            return rng.integers(-9, 9, whole).astype(char)
        numbers = rng.normal(size=whole) + (1j * rng.normal(size=whole) if char in "FD" else 0)
        with numpy.errstate(all="ignore"):
            return (numbers * rng.choice(scales, whole)).astype(char)

    return LAYOUTS[layout](make, shape)


def assert_native(expressions, shapes, chars="dd", layouts=("C", "C"), **options):
    """Each pair of shapes with each kind of number. Ordinary operands must not leave native code."""
    rng, cases, ordinary = numpy.random.default_rng(0), [], set()
    for pair in shapes:
        for scales in SCALES:
            operands = tuple(operand(rng, *each, scales) for each in zip(pair, chars, layouts, strict=True))
            cases += [(expression, operands) for expression in expressions]
            ordinary |= {id(operands[0])} if scales == [1] else set()
    ran = [case for case in compare(cases, **options) if id(case.operands[0]) in ordinary]
    assert {case.expression for case in ran if case.quiet} == set(expressions)
    assert [case[:2] for case in ran if case.quiet and not (case.native and case.overloads)] == []


@pytest.mark.parametrize(
    ("left", "right", "layouts"),
    [
        ((3,), (3,), "CC"),
        ((4, 4), (4,), "CC"),
        ((4,), (4, 3), "CF"),
        ((2, 4), (4, 3), "FC"),
        ((3, 3), (3, 3), "CF"),
        ((2, 5), (5, 1), "CC"),
        ((3, 1), (1, 2), "CC"),
        ((1,), (1,), "CC"),
    ],
)
def test_tiny_products_round_as_blas_does(left, right, layouts):
    assert_native([*PRODUCTS, "numpy.linalg.norm(a)"], [(left, right)], layouts=layouts)


@pytest.mark.parametrize(
    ("chars", "layouts"),
    [
        ("dd", ("block", "F")),
        ("ff", ("stepped", "reversed")),
        ("DD", ("F", "block")),
        ("ld", ("C", "stepped")),
        ("b?", ("reversed", "C")),
    ],
)
def test_products_of_any_size_and_layout(chars, layouts):
    expressions = [*PRODUCTS, "a.T @ a", "a.dot(b[:, 0])", "a[1] @ b", "numpy.inner(a[0], b[:, 1])"]
    shapes = [((17, 40), (40, 23)), ((60, 50), (50, 30)), ((17, 18), (19, 20))]
    assert_native([*expressions, "numpy.linalg.norm(b)"], shapes, chars, layouts)


def test_data_that_has_infinities_stays_native_until_numpy_would_warn():
    rows = [numpy.array(row) for row in ([1.0, 2, 3], [numpy.inf, 1, 2], [0.0, 1, 2], [1e308, 1e308, 1e308])]
    ran = compare([(text, (row, rows[0])) for text in PRODUCTS for row in rows], check_each_op=True)
    assert [case.native for case in ran] == [True, True, True, False] * 2


def test_slices_of_every_length_from_none():
    notebook = assert_same_as_cpython(
        """
        import numpy as np
        A = np.random.default_rng(1).normal(size=(24, 24))
        A[3, 0], A[0, 5] = 0.0, -1.0
        def f(A, out):
            for k in range(24):
                out.append(A[3, :k] @ A[:k, 5])
                out.append(np.dot(A[3, :k], A[:k, 5]))
                out.append(np.dot(A[3, :k], A[7, k:0:-1]))
                out.append(np.dot(A[k:, :k], A[:k, 5]))
                out.append(A[k:, :k] @ A[:k, k:])
                out.append(np.linalg.norm(A[:k, 2]))
            return [(x.tobytes(), x.shape, x.strides) for x in out]
        """,
        "hash(repr(f(A, [])))",
    )
    assert {"py.matmul", "numpy.dot", "numpy.linalg.norm"} <= notebook.native_ops


@pytest.mark.parametrize(("side", "chars", "layouts"), [(3, "dd", "CF"), (20, "Dl", ("stepped", "C"))])
def test_factorisations(side, chars, layouts):
    calls = ["inv(a)", "det(a)", "solve(a, b)", "solve(a, b[:, 0])"]
    expressions = [f"numpy.linalg.{call}" for call in calls]
    assert_native(expressions, [((side, side), (side, 2))], chars, layouts)


def test_singular_matrices_raise_whatever_numpy_ignores():
    notebook = assert_same_as_cpython(
        """
        import numpy as np
        def f(step, count):
            A, total = np.array([[90.0, 1.0], [1.0, 1.0]]), 0.0
            for _ in range(count):
                A[0, 0] -= 1
                total += step(A)[1, 0]
            return total
        def inverse(A): return np.linalg.inv(A)
        def root(A): return np.linalg.cholesky(A)
        """,
        "f(root, 80)",
        "f(root, 99)",
        "with np.errstate(all='ignore'): f(inverse, 99)",
    )
    assert {"numpy.linalg.inv", "numpy.linalg.cholesky"} <= notebook.native_ops


def test_a_matrix_times_its_own_transpose_under_another_name():
    assert_same_as_cpython(
        """
        import numpy as np
        A = np.random.default_rng(2).normal(size=(2, 8))
        def f(A, others, out):
            for B in others:
                out.append(A @ B)
            return [x.tolist() for x in out]
        """,
        "f(A, [A.copy().T] * 30 + [A.T], [])",
    )


def test_misaligned_operands_are_left_to_numpy():
    rng = numpy.random.default_rng(3)
    aligned, misaligned = rng.normal(size=80)[::2], numpy.zeros(641, "u1")[1:].view("d")[::2]
    misaligned[:] = aligned
    ran = compare([("a @ a", (aligned,)), ("a @ a", (misaligned,))])
    assert [case.native for case in ran] == [True, False]


def test_broadcast_operands():
    rows = numpy.random.default_rng(4).normal(size=(8, 3))
    stacks = [numpy.broadcast_to(row, (4, 3)) for row in rows]
    ran = compare(
        [(text, (stack, stack.T)) for text in [*PRODUCTS, "numpy.linalg.norm(a)"] for stack in stacks]
    )
    assert {case.expression for case in ran if case.native} == set(PRODUCTS)


def test_the_product_in_place_and_the_conjugating_one():
    assert_native(["a @= b; a", "numpy.vdot(b[0], b[:, 1])"], [((17, 20), (20, 20))], "DD")
    assert_native(["a @= a; a", "numpy.vdot(a, b)"], [((3, 3), (3, 3))])


def test_displays_as_operands():
    assert_same_as_cpython(
        """
        import numpy as np
        def f(v):
            x = total = 0.3
            for n in range(40):
                x = np.linalg.norm([x, n, 0.1]) / 7
                total += np.cross((0, 0, 1), v) @ [x, 1, n] + np.dot([1, 2], [n, n])
                total += np.linalg.solve([[x, 1], [0.5, -3]], (n, 1))[0]
            return total
        """,
        "f(np.array([0.1, 0.7, -0.3]))",
        fully_native=True,
    )


def test_cross_products():
    assert_native(
        ["numpy.cross(a, b)", "numpy.cross(a[1], b)", "numpy.cross(a, a[::-1])"], [((20, 3), (3,))], "df"
    )
    assert_same_as_cpython(
        """
        import numpy as np
        def f(r, v):
            for _ in range(40):
                r = np.cross(np.cross(r, v), v)
            return r, r.flags.owndata
        """,
        "f(np.array([1, 2, 3]), np.array([5, 7, -2]))",
        fully_native=True,
    )


def test_every_kernel_of_blas_has_an_order_or_is_called():
    """The orders differ between processors, and some depend on alignment."""
    if platform.machine() != "x86_64":
        pytest.skip("names kernels for x86-64")
    test = f"{__file__}::test_tiny_products_round_as_blas_does"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test, "-k", "left0 or left1"]
    environment = os.environ | {"OPENBLAS_CORETYPE": "Prescott"}
    done = subprocess.run(
        command, env=environment, cwd=Path(__file__).parents[3], capture_output=True, text=True
    )
    assert "2 passed" in done.stdout


def test_a_sum_that_is_no_tree_of_doubles_is_not_written_inline():
    def in_extended_precision(left, right):
        return (left.astype("g") @ right.astype("g")).astype("d")

    def plain(left, right):
        return left[:, :, :1] * right[:, :1] + (
            left[:, :, 1:2] * right[:, 1:2] + left[:, :, 2:] * right[:, 2:]
        )

    def find(matmul):
        with mock.patch.object(inner_loops, "ufunc", return_value=matmul):
            return blas_order.find.__wrapped__((1, 3, 1), (False, False))

    assert find(plain) == [blas_order.Order((0, (1, 2, False), False), zero_first=False, zero_last=False)]
    assert find(in_extended_precision) is None or numpy.dtype("g").itemsize == 8


def test_a_loop_that_disagrees_with_numpy_is_not_borrowed():
    f64, other = (
        types.NUMPY_NUMBERS["f64"],
        inner_loops.look_up(numpy.linalg._umath_linalg.cholesky_lo, "d->d"),
    )
    assert blas_loops.gufunc_loop("inv", f64) is not None
    with mock.patch.object(inner_loops, "look_up", return_value=other):
        assert blas_loops.gufunc_loop.__wrapped__("inv", f64) is None


@pytest.mark.parametrize("dtype", ["c16", "f8", "i8"])
def test_the_eigenvalues_of_a_hermitian_matrix(dtype):
    numbers = numpy.random.default_rng(5).normal(size=(2, 40, 40)) * 9
    grid = (numbers[0] + 1j * numbers[1] if dtype == "c16" else numbers[0]).astype(dtype)
    squares = [grid[:3, :3].copy(), grid, grid.T, grid[::2, ::2]]
    odd = [grid[:0, :0], grid[:3, :4], grid[0], grid * numpy.nan, grid[:2, :2] * numpy.inf]
    ran = compare([("numpy.linalg.eigvalsh(a)", (a,)) for a in squares * 2 + odd])
    assert sum(case.native and bool(case.overloads) for case in ran) >= len(squares) * 2
