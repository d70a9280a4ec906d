"""Reshapes, transposes, flips, diagonals, splits and unpacked rows against NumPy."""

import numpy
import pytest
from array_checks import assert_all_native, check_over, listed
from array_strategies import laid_out, operand_rows

from support import Bytecode, assert_same_as_cpython

VIEWS = listed("""a.reshape(-1) | a.reshape(len(a), -1, 1) | numpy.reshape(a, (-1, 2))
a.reshape(a.shape) | a.ravel() | a.flatten() | a.T.ravel() | a.T.reshape(-1) | a.T | numpy.transpose(a)
a.transpose(1, 0) * 2 | a.swapaxes(0, -1) | a[None].squeeze() | numpy.expand_dims(a, 1) | numpy.flip(a)
numpy.fliplr(a) | a.diagonal(1) | a.real | (a * 1j).imag | numpy.split(a, 2)
numpy.array_split(a, 3, axis=-1)[1] | numpy.hsplit(a, 2) | a.reshape(-1)[0] = 9; a""")
ODD_VIEWS = listed("""a.reshape(1, -1) | a.reshape([-1, 1]) | a.reshape(-1, -1) | a.reshape(7)
a.reshape(0, -1) | a.reshape(a.shape[::-1]) | a.reshape(a.size, 1, 1).T | numpy.ravel(a) | a.ravel('F')
a.ravel('K') | a.flatten('F') | a[::2].reshape(-1, 1) | a[:1].reshape(-1) | a.transpose()
a.transpose((0, 2, 1)) | numpy.transpose(a, [1, 0, 2]) + 1 | numpy.swapaxes(a, 0, 1).sum(axis=0)
a.squeeze() | a.squeeze() is a | numpy.squeeze(a, 0) | a.squeeze(-1) | numpy.expand_dims(a, 0)
numpy.expand_dims(a, -1) | numpy.flipud(a) | numpy.flip(a, -1) + a | numpy.flip(a, (0, 1))
numpy.diagonal(a) | a.diagonal(-2) | a.diagonal(0, -1, 0) | a.diagonal(50) | a.imag | numpy.real(a) is a
numpy.imag(a) | a.real[...] = 1; a | numpy.vsplit(a, 2) | numpy.split(a, 1) | numpy.split(a, 3, 1)
numpy.array_split(a, 7) | q, m = numpy.split(a, 2); q - m | q, m = a; q - m | q, m = a[:2]; (m, q)
q, m = a.T[:2]; q += 1; a | a.ravel()[:] = 1; a | a[1:][::-1] | a[0] | a[..., None]
a.reshape(-1, 2).sum(axis=1) | a.flatten()[::2] | bool(a[:1])""")


def test_any_operands_give_what_numpy_gives():
    check_over(VIEWS + ODD_VIEWS, operand_rows(1))


@pytest.mark.parametrize("shape", [(4, 4), (40, 22)], ids=["tiny", "large"])
def test_ordinary_arrays_stay_in_native_code(shape):
    assert_all_native(VIEWS, (laid_out(numpy.random.default_rng(1), "d", shape, "C"),))


def test_a_state_that_is_split_and_unpacked_is_fully_native():
    source = """
        import numpy as np
        def derivative(state):
            q, p = np.split(state, 2)
            x, y = q.reshape(2, -1)
            return np.concatenate([p, -x * y, -y])
        def run(state):
            for _ in range(50):
                state = state + 0.01 * derivative(state)
            return state
        run(np.arange(8.0)).tolist(), run(np.arange(80.0) / 80).tolist()"""
    assert_same_as_cpython(source, fully_native=True)


@pytest.mark.parametrize("shape", [(4, 4), (40, 22)], ids=["tiny", "large"])
def test_views_that_had_no_object_are_rebuilt_at_an_exit(shape):
    views = [view for view in VIEWS if ";" not in view and "split" not in view]
    names = ", ".join(f"v{n}" for n in range(len(views)))
    source = f"""
        import numpy
        def run(start):
            for i in range(9):
                a = start + i
                {names} = {", ".join(views)}
                (left, right), (top, second) = numpy.hsplit(a, 2), a[:2]
            return a, [{names}, left, right, top, second]
        a, views = run(numpy.arange({shape[0] * shape[1]}.0).reshape{shape})"""
    shown = Bytecode("[(v.tolist(), v.strides, v.flags.num, v.base is a, v is a) for v in views]")
    assert_same_as_cpython(source, shown, fully_native=True)
