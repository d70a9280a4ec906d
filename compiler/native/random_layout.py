"""The structs of random generators: a sibling of `layout`, checked at first use in the same way."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from typing import Any, NamedTuple

from .layout import WORD, require, word_at

#: In NumPy's `bitgen_t`, which is part of its public C API.
BITS_STATE, BITS_NEXT_DOUBLE, BITS_SIZE = 0, 24, 40
#: In a `RandomState`: the second normal of the last pair, and whether it is still unused.
HAS_SPARE_NORMAL, SPARE_NORMAL = 80, 88
#: In a `Generator`: what its binomial sampler worked out for the last parameters.
BINOMIAL_SETUP = 64


class NumPyGenerator(NamedTuple):
    """Where a `RandomState` or a `Generator` keeps its `bitgen_t` and its lock."""

    bits: int
    lock: int
    lock_class: type
    #: A word of the lock that is zero unless it is held.
    held: int


def scratch_generator(cls: type) -> Any:
    """A generator that nobody else sees. Each one gives the same stream."""
    return cls(sys.modules["numpy.random._pcg64"].PCG64(1))


def _words(thing: Any) -> list[int]:
    return [word_at(id(thing) + offset) for offset in range(0, type(thing).__basicsize__, WORD)]


def _double_at(address: int) -> float:
    return ctypes.c_double.from_address(address).value


def _held_word(lock: Any) -> int:
    """Locks differ between versions of both NumPy and CPython, so watch one being taken."""
    before = _words(lock)
    with lock:
        during = _words(lock)
    changes = enumerate(zip(before, during, _words(lock), strict=True))
    found = [position for position, (free, held, freed) in changes if held and not free and not freed]
    require("lock", bool(found))
    return found[0] * WORD


@cache
def numpy_generator(cls: type) -> NumPyGenerator:
    scratch, legacy = scratch_generator(cls), cls.__name__ == "RandomState"
    address, source, bits = id(scratch), scratch._bit_generator, 32 if legacy else 24
    own = ctypes.string_at(source.ctypes.bit_generator.value, BITS_SIZE)
    require(
        cls.__name__,
        ctypes.string_at(address + bits, BITS_SIZE) == own,
        word_at(address + bits + BITS_STATE) == source.ctypes.state_address,
        word_at(address + bits + BITS_NEXT_DOUBLE)
        == ctypes.cast(source.ctypes.next_double, ctypes.c_void_p).value,
        id(source.lock) in _words(scratch),
    )
    if legacy:
        flag = ctypes.c_int.from_address(address + HAS_SPARE_NORMAL)
        scratch.standard_normal()
        require(
            cls.__name__, flag.value == 1, _double_at(address + SPARE_NORMAL) == scratch.standard_normal()
        )
        require(cls.__name__, flag.value == 0, _double_at(address + SPARE_NORMAL) == 0)
    else:
        scratch.binomial(100, 0.375)
        require(cls.__name__, _double_at(address + BINOMIAL_SETUP + WORD) == 0.375)
    lock = _words(scratch).index(id(source.lock)) * WORD
    return NumPyGenerator(bits, lock, type(source.lock), _held_word(source.lock))
