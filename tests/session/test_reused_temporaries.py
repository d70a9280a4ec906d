"""NumPy writes over a large temporary, which shows in a complex product's last bit and in a sum's layout."""

import pytest
from array_cells import assert_same_arrays

from support import Bytecode

DATA = """
z = rng.normal(size=16384) + 1j * rng.normal(size=16384)
phase, grid = np.exp(1j * z.real), rng.normal(size=(200, 200))

def transformed(z):
    found = np.fft.fft(z)
    return found

def advance(z):
    global phase
    phase = z + 1
    return z - 3j
"""
#: Long enough for the region to have exited, and to be made again with the operator on the host.
LOOP = """
def run(z, out):
    for i in range(14):
        w = z * (i + 1.5)
        {}
        out.append(c)
    return out
"""
STATEMENTS = [
    "c = phase * np.fft.fft(w)",
    "c = np.fft.ifft(phase * np.fft.fft(w))",
    "c = (0.6 + 0.8j) * np.fft.fftshift(w)",
    "c = phase * transformed(w)",
    "c = phase * (np.fft.fft(w) if i % 2 else np.fft.ifft(w))",
    "c = phase * (kept := np.fft.fft(w)); out.append(kept)",
    "c = (phase if i % 2 else 0.6j + 2) * np.fft.fft(w)",
    "c = phase * advance(w)",
    "v = w + 1; c = v * ((v := w + 2) - 3j)",
    "c = w + 0; m = w.real > -9 * (i % 2); c[m] = (0.6 + 0.8j) * c[m]",
    "c = grid + np.asfortranarray(grid * i)",
    "c = 0.6 + 0.8j; c *= w + 1",
    "c = np.complex128(0.6 + 0.8j); c *= w + 1",
    "box = [0.6 + 0.8j]; box[0] *= np.fft.fft(w); c = box[0]",
    "try: c = phase[: None if i % 5 else 9] * np.fft.fft(w)\n        except ValueError: c = w",
]


@pytest.mark.parametrize("statement", STATEMENTS)
def test_an_operand_is_reused_just_where_numpy_would_reuse_it(statement):
    assert_same_arrays(DATA, LOOP.format(statement), "out = run(z, [])", Bytecode("show(*out)"))
