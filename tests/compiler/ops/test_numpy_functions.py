"""The rest of NumPy that notebooks call in loops: sorts, searches, grids, sums that skip NaNs."""

import numpy
import pytest
from array_checks import assert_all_native, check_over, listed, run
from array_strategies import laid_out, operand_rows

from op_harness import compare, random_cases
from support import Bytecode, assert_same_as_cpython

NUMPY = numpy.lib.NumpyVersion(numpy.__version__)

ON_MATRICES = listed("""numpy.sort(a) | a.sort(axis=0); a | a.argsort() | numpy.repeat(a, 2, axis=0)
numpy.searchsorted(numpy.sort(a[0]), b) | numpy.bincount(a[0].astype(int)) | numpy.tile(a[0], 3)
numpy.interp(a, numpy.sort(b[0]), b[1]) | numpy.convolve(a[0, :3], b[0]) | numpy.append(a, b)
numpy.array_equal(a, b) | numpy.unique(a // 1) | numpy.unique(a // 1, True, True, True)
numpy.outer(a[0], b[:, 0]) + 1 | numpy.meshgrid(a[0], b[:, 0]) | numpy.nanmean(a) | numpy.nansum(a, 1)
numpy.nanmean(numpy.where(a > 2.8, nan, a), axis=0) | numpy.linalg.norm(a - b, axis=1)
a[0, :2] = [b[0, 0], 2]; a | a[1:3, :2] = (1, b[1, 1]); a | numpy.vstack([a, b[0]])
numpy.append(a, [b[0, 0], 1]) | numpy.max([a[0, 0], 2]) | numpy.std((a[0, 0], 2, 3))
numpy.isclose(a, b, 0.3) | numpy.allclose(a, a + 1e-9 * b) | numpy.allclose(a, b[0], atol=0.5, rtol=0)
numpy.linalg.norm(a[0] - b[0], numpy.inf) | numpy.linalg.norm(a[:, 0], ord=1) | numpy.trace(a)
numpy.fill_diagonal(a, 0); a | numpy.array(a) | numpy.asarray(a, f32) | numpy.sum(numpy.sum(a))
(a + 1j * b) ** 2 | numpy.roll(a[0], 3) | numpy.isclose(a[0, 0], 1) | numpy.median(a[1:, ::2])""")
ON_ANYTHING = listed("""numpy.vstack((a[0], b, a)) | numpy.column_stack([a, b[:, 0]])
numpy.hstack([a, b[0]]) | numpy.append(a, [b, 2]) | numpy.sum([b, 2, b]) | numpy.argmin((b, 1.5))
numpy.mean([b, b]) | numpy.prod([b]) | numpy.sort(a, 0, 'stable') | a.sort(); a | a[::-1].sort(); a
numpy.argsort(a, None) | a.argsort(0, kind='stable') | a.searchsorted(b, 'right')
numpy.searchsorted(a, 2) | a.repeat(3) | numpy.repeat(a, b) | numpy.bincount(a) | numpy.bincount(a, b, 12)
numpy.interp(b, a, a) | numpy.tile(a, 1) | numpy.interp(1.5, a, b, 0, 9) | numpy.correlate(a, b, 'same')
numpy.convolve(a, b, 'valid') | a.take(0) | numpy.append(a, 2) | numpy.append(a, b)
numpy.array_equal(a, a.copy()) | numpy.unique(a) | numpy.tile(a, 2) | numpy.unique(a, return_counts=True)
numpy.unique(a, return_inverse=True) | numpy.unique(a, True) | numpy.outer(a, b)
numpy.outer(a, [1, 2.5]) | numpy.outer(a, a).sum(axis=0) | numpy.meshgrid(a)
numpy.meshgrid(a, b, indexing='ij') | numpy.meshgrid(a[:3], b, a[:5]) | numpy.nansum(a)
numpy.nanmean(a, -1) | numpy.nanmean(a * b, 0, keepdims=True) | numpy.nanmean(a, (0, 1))
numpy.nanmean(a + nan, 0) | numpy.nansum(a, axis=0) * 2 | numpy.linalg.norm(a, axis=0)
numpy.linalg.norm(a, 1, -1) | a / numpy.linalg.norm(a, axis=-1, keepdims=True) | a[:2] = [1, 2.5]; a
a[..., :2] = [b, 300]; a | a[0] = [b]; a | a[:2, :2] = [[1, b], (nan, 4)]; a | a[-1] = [a[0, 0], b, -1]; a
a[::-1][:2] = b, True; a | numpy.isclose(a, b) | numpy.allclose(a, a) | numpy.allclose(b, a, inf)
numpy.isclose(a * 1.0, 2, atol=1) | numpy.linalg.norm(a, -numpy.inf, 0) | numpy.linalg.norm(a, numpy.inf)
numpy.linalg.norm(a, 1, keepdims=True) | a.trace() | numpy.fill_diagonal(a, 2); a | numpy.array(a, int)
numpy.array(a.T) | numpy.asanyarray(a, complex) | a **= 2; a""")


def test_any_operands_give_what_numpy_gives():
    check_over(ON_MATRICES + ON_ANYTHING, operand_rows(2))


def test_ordinary_arrays_stay_in_native_code():
    rng = numpy.random.default_rng(1)
    assert_all_native(ON_MATRICES, tuple(laid_out(rng, "d", (30, 20), "C") for _ in range(2)))


UFUNC_METHODS = listed("""numpy.add.reduce(a) | numpy.multiply.reduce(a - b, -1)
numpy.maximum.reduce(a, None)
numpy.logical_and.reduce(a > b, axis=0, keepdims=True) | numpy.subtract.reduce(a) | numpy.add.accumulate(a)
numpy.maximum.accumulate(a * 0, axis=-1) | numpy.minimum.accumulate(a - b) | numpy.hypot.accumulate(a)
numpy.hypot.outer(a[0], b[0]) | numpy.add.outer(a[:2], b[:3])
numpy.add.at(a[0], arange(9) % 4 - 2, 2); a | numpy.subtract.at(a[:, 0], arange(len(b)) // 2, b[:, 0]); a
numpy.multiply.at(a[0], arange(5) % 2, a[-1, 0]); a""")
BORDERS = listed("""numpy.pad(a, 1) | numpy.pad(a, (2, 0), constant_values=7) | numpy.pad(a, 2, 'wrap')
numpy.pad(a, ((0, 1), (3, 2)), mode='edge') | numpy.pad(a, [2, 1], 'reflect')
numpy.pad(a[0], 3, 'symmetric')
numpy.pad(a, len(a) // 9, constant_values=-0.5) | numpy.pad(a[:, 0], (0, len(b) - 1), 'reflect')
numpy.triu(a) | numpy.tril(a, -1) | numpy.triu(a[1:, 1:], k=len(b) - 12) * 2 | numpy.copyto(a, b[0] * 2); a
numpy.r_[0, a[0], 2.5] | numpy.r_[a, b] | numpy.c_[a[:, 0], b, b[:, 1] > 1] | numpy.c_[a[0], b[0]]
numpy.r_[a[0, 0], 1, True] | numpy.c_[a[0, 0], 2] | numpy.r_[a[0].astype(f32), 0.1, 300]
numpy.ndarray(a.shape, dtype=f32).shape""")
WITHOUT_KERNELS = listed("""a[1:-1, 1:-1].sum() | numpy.mean(a[1:, 2:]) | a.sum(0, dtype=f32)
(a[:, None] * b).sum(axis=(0, 2)) | numpy.max(a[:, None] - b, (0, 2), keepdims=True)
(a[:, None] + b)[:, 1:, 1:].mean(axis=(1, 2)) | numpy.any(a[:, None] > b, axis=(0, 2))
(a[:, None] * b) @ b.T | numpy.dot(a[:, None] * b, b[0]) | numpy.einsum('ij,ij->i', a, b)
numpy.einsum('ij,kj', a, b) | numpy.einsum('ij->', a) | (a[1:, 1:] * 1j).prod()""")


@pytest.mark.parametrize(
    "expressions", [UFUNC_METHODS, BORDERS, WITHOUT_KERNELS], ids=["methods", "borders", "without kernels"]
)
def test_what_scientific_kernels_call_stays_native(expressions):
    rng = numpy.random.default_rng(1)
    assert_all_native(expressions, tuple(laid_out(rng, "d", (13, 11), "C") for _ in range(2)))


def test_what_scientific_kernels_call_takes_any_operands():
    check_over(UFUNC_METHODS + BORDERS + WITHOUT_KERNELS, operand_rows(2))


def test_a_warning_comes_once_and_the_error_state_is_kept():
    a, state = numpy.ones((13, 11)), numpy.geterr()
    expressions = ["a[1:, 1:].sum()", "a[None] @ a.T", "numpy.add.at(a[0], arange(9) % 4, a[1, :9]); a"]
    ran = run(expressions, [(a,), (a * 7e307,), (a,)])
    assert [(case.quiet, case.native) for case in ran] == [(True, True), (False, False), (True, True)] * 3
    assert numpy.geterr() == state


def test_a_summed_axis_of_one_element_may_come_last():
    assert_all_native(["a.sum(axis=(0, 2))"], (numpy.random.default_rng(1).random((40, 30, 1)),))


def test_a_histogram_puts_numbers_on_its_edges_where_numpy_does():
    expressions = listed("""numpy.histogram(a) | numpy.histogram(a[::-2], b) | numpy.histogram(a, b, (0, 0.7))
numpy.histogram(a, bins=b, range=[a[1], 3], weights=a * 0.3) | numpy.histogram(a, 7, (a[0], a[0] + 1e-15))""")
    grid, rng = numpy.linspace(-0.7, 2.1, 281), numpy.random.default_rng(1)
    assert_all_native(expressions[:4], (grid, 70))
    odd = [numpy.r_[grid, x] for x in (numpy.nan, numpy.inf, 1e300)] + [grid * 0, grid - 2.1, grid * 5e-324]
    run(expressions, [(a, b) for a in (rng.normal(size=999), *odd) for b in (1, 28, 0)])


def test_a_sum_follows_the_size_of_numpys_buffer():
    a = numpy.random.default_rng(1).random((90, 70))
    with numpy.errstate():
        numpy.setbufsize(256)
        ran = run(["a[1:, 1:].sum()", "a.sum()", "a.ravel()[::2].sum()"], [(a,)])
    assert [bool(case.overloads) for case in ran] == [False] * 3


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("window", ["a[1, i:i + 5, j:j + 5]", "a[:2, i:i + 3, j:j + 4]"])
def test_the_spread_of_a_small_window_is_summed_in_numpys_order(window, dtype):
    source = f"""
    import numpy as np
    a = (np.random.default_rng(2).normal(size=(3, 120, 120)) * 1e3).astype("{dtype}")
    out = np.zeros((3, 115, 115))
    for i in range(115):
        for j in range(115):
            w = {window}
            out[0, i, j], out[1, i, j], out[2, i, j] = w.std(), w.mean(), w.var()
    """
    assert_same_as_cpython(source, mode="auto", fully_native=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("measure", "largest"), [("sum", 150), ("mean", 150), ("std", 64)])
def test_a_window_of_any_size_is_summed_in_numpys_order(measure, largest, dtype):
    source = f"""
    import numpy as np
    a, out = (np.random.default_rng(3).normal(size=(150, 150)) * 1e3).astype("{dtype}"), []
    for i in range(600):
        out.append(a[: {largest} - i % {largest}, : 128 - i * 7 % 128].{measure}())
    out
    """
    ours = assert_same_as_cpython(source, fully_native=True)
    assert f"numpy.ndarray.{measure}" in ours.native_ops


def test_repeated_differences():
    a = numpy.random.default_rng(4).normal(size=(20, 30))
    differences = ["numpy.diff(a[0, :b], 2)", "numpy.diff(a[:b], 3, 0)", "numpy.diff(a[:, :b] > 0, n=4)"]
    assert_all_native(differences, (a, 19))
    huge = numpy.sign(a) * 1e308
    run(differences, [(x, count) for x in (a, huge) for count in (19, 4, 3, 2, 1, 0)])


def test_the_first_case_that_holds_is_selected():
    a = numpy.random.default_rng(5).normal(size=(20, 30))
    cases = listed("""numpy.select([a < 0, a < b], [-a, a * a]) | numpy.select((a.T < b, a.T < 1), (1, 2), -1)
numpy.select([a[0] < b], [3], default=a) | numpy.select([a[:3, 0] > b], [b])""")
    assert_all_native(cases, (a, 0.5))
    run([*cases, "numpy.select([a < 0], [a, b])", "numpy.select([a], [b])"], [(a[:0], 0.5), (a, numpy.nan)])


ON_NUMBERS = listed("""numpy.clip(a, b, c) | numpy.clip(a, 0, 1) | numpy.clip(a, None, b) | numpy.round(a)
numpy.clip(a, b, None) | numpy.round(a, 3) | numpy.around(a, -2)""")


@pytest.mark.parametrize("classes", [(float, int, float), (numpy.float32, float, float), (int, int, int)])
def test_single_numbers_are_clipped_and_rounded_as_arrays_are(classes):
    ran = compare(random_cases(ON_NUMBERS, [classes], 60))
    assert sum(case.native for case in ran) > len(ran) / 3


def test_an_upper_bound_past_the_dtype_is_ignored_as_numpy_ignores_it():
    rows = [(numpy.arange(3, dtype="i1"), 300.0, 127), (numpy.int8(2), 300.0, 127)]
    ran = run(["numpy.clip(a, b, c)", "numpy.clip(a, b, 127)", "numpy.clip(a, b, 126)"], rows)
    ignored = (300 if NUMPY >= "2.1.0" else 127, False)
    assert [(numpy.max(case.result), case.native) for case in ran] == [ignored, ignored, (126, True)] * 2


def test_lists_are_reduced_and_serve_as_indices():
    source = """
        import numpy as np
        def run(samples, chosen, a):
            for i in range(30):
                samples.append(samples[0] * i)
                chosen.append(i * 7 % 40 - 20)
                a[chosen] += np.mean(samples)
                spread = np.std(samples, ddof=1)
                out.append((np.sum(samples), spread, np.argmax(samples), a[:, chosen].sum(1)))
        out = []
        run([0.1, 2], [0], np.ones((40, 40)))
        run([3], [1], np.ones((40, 40)))
        """
    ours = assert_same_as_cpython(source, Bytecode("[(*numbers, row.tolist()) for *numbers, row in out]"))
    assert {"numpy.mean", "numpy.sum", "numpy.std", "numpy.argmax"} <= ours.native_ops
    assert ours.host_ops <= {"numpy.sum"}


#: The functions, methods and attributes that a survey of public notebooks found most often in loops.
COMMON = listed("""np.array([i, 2.5]) | np.exp(m) | np.zeros(n) | np.sqrt(m) | np.sin(m) | np.sum(m)
np.cos(m) | np.linspace(0, i, n) | np.mean(m, axis=0) | np.abs(m) | np.dot(m, v) | np.ones((n, n))
np.arange(n) | np.empty(n).shape | np.where(m > 1, m, 0) | np.where(v > 1) | np.log(m)
np.empty_like(m).shape | np.max(m) | np.eye(n) | np.full(n, i) | np.nonzero(m > 1) | np.linalg.inv(m)
np.linalg.norm(v) | np.transpose(m) | np.asarray(m) | np.meshgrid(v, v) | np.copy(m) | np.diag(v)
np.diff(v) | np.vstack([v, v]) | np.argmax(v) | np.concatenate([v, v]) | np.zeros_like(m) | np.cumsum(v)
np.nanmean(m) | np.outer(v, v) | np.maximum(v, 1) | np.round(m, 2) | np.unique(v // 1, return_counts=True)
m.copy() | m.mean() | m.reshape(-1) | m.sum(axis=None) | m.max(1) | v.sort() | m.std() | m.dot(v)
m.min() | m.astype(int) | m.shape | m.T | m.real | m.size | (m * 1j).imag | np.random.randint(0, 9, n)
np.random.random(n) | np.random.rand(n) | np.random.choice(v) | np.random.normal(size=n)
np.random.uniform(0, 1, n) | np.random.randn(n) | np.random.permutation(n)""")


def test_what_notebooks_commonly_call_needs_no_crossing():
    setup = """
        import pickle, numpy as np
        np.random.seed(0)
        n, out = 20, []
        m, v = np.random.rand(n, n) * 2, np.random.rand(n) * 3"""
    batches = [COMMON[start : start + 16] for start in range(0, len(COMMON), 16)]
    loops = ["for i in range(9):" + "".join(f"\n out.append({x})" for x in batch) for batch in batches]
    ours = assert_same_as_cpython(
        setup, *loops, Bytecode("[pickle.dumps(x) for x in out]"), fully_native=True
    )
    assert len([region for region in ours.regions if region.entries]) == len(loops)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1"])
def test_medians_of_windows_of_odd_and_even_sizes(dtype):
    assert_same_as_cpython(
        Bytecode(f"import numpy as np\na = (np.sin(np.arange(4000.0)) * 99 + 127).astype('{dtype}')"),
        Bytecode("a, found = a.reshape(40, 100), []"),
        "for i in range(40):\n    found.append(np.median(a[i // 2 : i + 1, : 1 + i * i % 97]))",
        "found",
        fully_native=True,
    )


@pytest.mark.parametrize(
    "numbers", ["-0.0, -0.0, 1, -1", "-0.0, 0.0, -0.0", "1, nan, 2, 3", "1e308, 1.7e308", "-inf, inf", ""]
)
def test_medians_of_unusual_numbers(numbers):
    assert_same_as_cpython(
        "from numpy import array, inf, median, nan",
        "def middle(a):\n    for _ in range(3):\n        m = median(a)\n    return m",
        f"middle(array([2.5, 1, 7] * 21)), middle(array([{numbers}] * 21, float))",
    )


@pytest.mark.parametrize(
    ("lists", "use"),
    [
        ("[1, 2], [0, 1]", "m[w]"),
        ("[1, 2], [0, 1]", "np.pad(m, w)"),
        ("[1, 2],", "np.zeros(*w)"),
        ("[1, 2],", "m[0].take(*w)"),
        ("[1, 0],", "m.transpose(*w)"),
    ],
)
def test_a_list_that_was_changed_through_its_tuple_is_read_as_it_is_now(lists, use):
    source = f"""
        import numpy as np
        def run(m):
            for _ in range(9):
                w = {lists}
                for items in w:
                    items[0], items[1] = items[1], items[0]
                result = {use}
            return result
        run(np.arange(60.0).reshape(6, 10)).tolist()"""
    assert_same_as_cpython(source)


def test_a_join_promotes_all_of_its_dtypes_at_once():
    row = tuple(numpy.ones(50, char) for char in "hHf")
    assert_all_native(["numpy.concatenate([a, b, c])", "numpy.vstack((a, b, c))"], row)


@pytest.mark.parametrize("count", [True, numpy.uint8(7), numpy.int8(7)], ids=repr)
def test_a_bool_or_a_narrow_integer_counts_as_it_does_in_numpy(count):
    expressions = listed("numpy.pad(a, b) | numpy.tile(a[0], b) | numpy.triu(a, b) | numpy.tril(a, b)")
    run(expressions, [(numpy.arange(180.0).reshape(3, 60), count)] * 2)
