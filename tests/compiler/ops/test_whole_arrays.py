"""Elementwise ops, stores, reductions and joins against NumPy, over dtypes, shapes, strides and values."""

import numpy
import pytest
from array_strategies import examples, laid_out, operand_rows, some_of
from hypothesis import given

from cellgraph.compiler.ops import ufuncs
from op_harness import compare


def listed(text):
    return text.replace("\n", " | ").split(" | ")


OPERATORS = [
    f"a {symbol} b"
    for symbol in [
        "+",
        "-",
        "*",
        "/",
        "//",
        "%",
        "**",
        "&",
        "|",
        "^",
        "<<",
        ">>",
        "<",
        "<=",
        ">",
        ">=",
        "==",
        "!=",
    ]
]
OPERATORS += ["b - a", "b / a", "b ** a", "b * a", "b > a", "-a", "+a", "~a", "abs(a)"]
OPERATORS += [f"a ** {exponent}" for exponent in ["2", "2.0", "0.5", "-1", "-1.0", "1", "0", "3", "1.5"]]
UFUNCS = [f"{op.name}({'a, b'[: 3 * arity - 2]})" for op, arity in ufuncs.ARITIES.items()]
CHAINS = """a * b + c | (a - b) * (a + c) / 3 | numpy.where(a > b, a, c) | numpy.where(a > 1, b / a, 0)
numpy.exp(-a * a) * b + numpy.log(a) * c | numpy.sin(numpy.cos(a + b) * 2) + numpy.sqrt(a)
numpy.clip(a, b, c) | numpy.clip(a * 2, 1, 3) | a.clip(None, b) | a.clip(min=2) | numpy.maximum(a - 1, 0)
numpy.round(a) | a.round(2) | numpy.round(a * 100, -1) | a.conj() | a.copy() | numpy.copy(a) | (a + b).copy()
a.astype(int) | a.astype(f32) | (a * b).astype(u8) | a.astype(bool) | a.astype(complex) | a.astype('int32')
numpy.roll(a, 1) | numpy.roll(a, -2, axis=0) + a | numpy.roll(a, 1, -1) - numpy.roll(a, -1, -1) * b
numpy.roll(a, (1, 5), (0, 1)) | numpy.exp(numpy.roll(a, 7, 0)) | numpy.diff(a) | numpy.diff(a, axis=0) * 2
a + a.T | a[..., None] * a[..., None, :] | a[1:] - a[:-1] | q = a * b; m = q + c; (q, m, m * q)
numpy.concatenate([a, b]) | numpy.concatenate((a, a * 2), axis=-1) | numpy.stack([a, a + b], axis=1)
numpy.vstack((a, a)) | numpy.hstack([a, a[::2]]) | numpy.column_stack((a, a))"""
STORES = """a += b; a | a -= b * c; a | a *= a; a | a /= b; a | a **= 2; a | a //= b; a | a ^= b; a
a **= b; a
a[...] = b; a | a[:] = b * c; a | a[1:] = a[:-1]; a | a[:-1] += a[1:]; a | a[::-1] = a; a | a[0] = c; a
a[1:] *= 2; a | a[..., 1:] = a[..., :-1] + 1; a | a[::2] = a[: (len(a) + 1) // 2]; a | a[..., 0] = 2.5; a
a += a[0]; a | a += a.T; a | a.fill(2); a | a[:] = numpy.roll(a, 1, 0); a | a[:] = a > b; a
numpy.add(a, b, out=a); a | numpy.exp(a, out=a) is a | numpy.multiply(a, c, a); a
numpy.sin(a[1:], out=a[:-1]); a | q = a * b; q += c; q *= q; q | q = a.copy(); q[0] = 1; q + a"""
FOLDS = [
    f"{operand}.{name}({axis})"
    for name in [
        "sum",
        "prod",
        "mean",
        "var",
        "std",
        "min",
        "max",
        "argmin",
        "argmax",
        "any",
        "all",
        "cumsum",
        "cumprod",
    ]
    for operand in ("a", "(a - b)")
    for axis in ("", "axis=0", "axis=-1", "1")
]
FOLDS += listed("""numpy.sum(a * b, axis=(0, 1)) | a.sum(axis=(-2, -1)) | a.sum(axis=(0, 2))
numpy.std(a, ddof=1) | a / a.sum(axis=-1, keepdims=True) | a - a.mean(0, keepdims=True)
numpy.max(a, keepdims=True) | numpy.sqrt((a * a).sum(axis=-1)).max() | (a > b).mean()
numpy.sum(numpy.exp(-a)) | numpy.roll(a, 1, 0).sum() | numpy.argmin(a, axis=0, keepdims=True)
q = a + b; (q.sum(), q) | numpy.var(a, 0, ddof=1)""")


def run(expressions, rows):
    return compare([(expression, row) for expression in expressions for row in rows])


@pytest.mark.parametrize(
    ("expressions", "arity"),
    [(OPERATORS, 2), (UFUNCS, 2), (listed(CHAINS), 3), (listed(STORES), 3), (FOLDS, 2)],
    ids=["operators", "ufuncs", "chains", "stores", "folds"],
)
def test_any_operands_give_what_numpy_gives(expressions, arity):
    ran = []

    @examples(8)
    @given(some_of(expressions), operand_rows(arity))
    def check(chosen, rows):
        ran.extend(run(chosen, rows))

    check()
    quiet = [case for case in ran if case.quiet]
    assert sum(case.native and bool(case.overloads) for case in quiet) > len(quiet) / 3


@pytest.mark.parametrize("shape", [(3, 3), (45, 45)], ids=["tiny", "large"])
@pytest.mark.parametrize(
    "expressions", [listed(CHAINS), listed(STORES), FOLDS[1::3]], ids=["chains", "stores", "folds"]
)
def test_ordinary_arrays_stay_in_native_code(expressions, shape):
    rng = numpy.random.default_rng(1)
    row = tuple(laid_out(rng, "d", shape, "C") for _ in range(3))
    left = [
        case.expression
        for case in run(expressions, [row])
        if case.quiet and not (case.native and case.overloads)
    ]
    assert set(left) <= {"a.conj()", "numpy.roll(a, 1)", "numpy.sin(a[1:], out=a[:-1]); a"}


@pytest.mark.parametrize("char", "fd")
def test_sums_and_reversed_slices_of_any_length_stay_native(char):
    rng = numpy.random.default_rng(2)
    lengths = [37, 63, 64, 127, 128, 129, 255, 1000, 2049, 4100, 9001, 16_385, 600_001]
    rows = [(rng.normal(size=n).astype(char),) for n in lengths]
    expressions = ["a.sum()", "a[:7].sum()", "(a * a[::-1]).sum()", "a[::-1] > a", "a[1:][::-1].dot(a[1:])"]
    assert all(case.native and case.overloads for case in run([*expressions, "a -= a[::-1] / 3; a"], rows))


@pytest.mark.parametrize("char", "fd")
def test_the_first_extreme_or_nan_is_found_in_rows_of_any_length(char):
    rng, values = numpy.random.default_rng(2), [-numpy.inf, -2, -1, -0.0, 0.0, 0.0, 1, numpy.inf, -numpy.nan]
    picks = [values, values[:-1], values[3:-1], values[:5]]
    rows = [(rng.choice(some, (40, n)).astype(char),) for some in picks for n in (9, 16, 17, 70)]
    ran = run(["a.argmin(1)", "a.argmax(1)", "a[:, : len(a[0]) // 3].argmin(1)", "a.argmax()"], rows)
    assert sum(case.native and bool(case.overloads) for case in ran) > 0.9 * len(ran)


@pytest.mark.parametrize("char", "fDl")
def test_columns_are_folded_in_order(char):
    rng = numpy.random.default_rng(2)
    rows = [(laid_out(rng, char, shape, "C"),) for shape in [(5, 9, 16), (40, 33, 21), (17, 300, 67)]]
    expressions = ["a.sum(1)", "(a * 3).sum((0, 1))", "a[:, 1:, 1:].sum(0)", "(a[0, :, :1] - a[1]).sum(0)"]
    assert [c.expression for c in run([*expressions, "numpy.exp(a[0]).sum(0)"], rows) if not c.native] == []


def test_a_product_of_large_complex_temporaries_has_numpys_order():
    a, b = numpy.exp(1j * numpy.random.default_rng(3).random((2, 2, 17_000)))
    gathered, *_ = run(
        ["a[a != 0] * b[b != 0]", "(a[0] + 1) * (b + 1)", "a[:, ::-1] * b[b != 0][0]"], [(a, b)]
    )
    assert gathered.native


def test_complex_powers_keep_the_signs_of_zeros():
    zeros = numpy.array([complex(x, y) for x in (0.0, -0.0, 2.0) for y in (0.0, -0.0, 1.0)] * 9)
    assert run(["a ** 1", "a ** 2", "a ** 0.5"], [(zeros,), (zeros,)])
