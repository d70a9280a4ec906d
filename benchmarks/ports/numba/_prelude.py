# Runs before every Numba port.
import contextlib
import random as _python_random

from numba import _helperlib, njit, prange

@contextlib.contextmanager
def shared_stream(module):
    """Lend the state of `random` or `np.random` to Numba's generator, so that a port's answer can be checked."""
    if module is _python_random:
        pointer, (*words, index) = _helperlib.rnd_get_py_state_ptr(), module.getstate()[1]
    else:
        pointer, (words, index) = _helperlib.rnd_get_np_state_ptr(), module.get_state()[1:3]
    _helperlib.rnd_set_state(pointer, (index, list(map(int, words))))
    yield
    index, words = _helperlib.rnd_get_state(pointer)
    if module is _python_random:
        module.setstate((3, (*words, index), None))
    else:
        module.set_state(("MT19937", words, index))
