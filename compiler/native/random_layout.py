"""The structs of random generators: a sibling of `layout`, checked at first use in the same way."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from typing import Any, NamedTuple

from .container_layout import DICT_KEYS
from .layout import SIZE, WORD, require, word_at

#: In NumPy's `bitgen_t`, which is part of its public C API.
BITS_STATE, BITS_NEXT_WORD, BITS_NEXT_DOUBLE, BITS_SIZE = 0, 8, 24, 40
#: In a `RandomState`: the second normal of the last pair, and whether it is still unused.
HAS_SPARE_NORMAL, SPARE_NORMAL = 80, 88
#: In a `Generator`: what its binomial sampler worked out for the last parameters.
BINOMIAL_SETUP = 64

#: In a `random.Random`: its attributes, the position of its next word, and its words.
TWISTER_DICTIONARY, TWISTER_POSITION, TWISTER_WORDS = -3 * WORD, 16, 20
TWISTER_WORD_COUNT = 624
#: In the state of NumPy's MT19937, after its words.
MERSENNE_POSITION = 4 * TWISTER_WORD_COUNT
#: The instances of a class share one table of keys, and each has only a row of values.
DICTIONARY_KEYS, DICTIONARY_VALUES = DICT_KEYS, 40
FIRST_VALUE = WORD if sys.version_info >= (3, 13) else 0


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
        word_at(address + bits + BITS_NEXT_WORD)
        == ctypes.cast(source.ctypes.next_uint64, ctypes.c_void_p).value,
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


@cache
def mersenne_next_double() -> int:
    """The address of the function by which a `bitgen_t` is known for NumPy's MT19937."""
    source = sys.modules["numpy.random._mt19937"].MT19937(1)
    source.random_raw(3)
    state, address = source.state["state"], source.ctypes.state_address
    words = list((ctypes.c_uint32 * (TWISTER_WORD_COUNT + 1)).from_address(address))
    require("MT19937", words == [*state["key"].tolist(), state["pos"]])
    return ctypes.cast(source.ctypes.next_double, ctypes.c_void_p).value or 0


def scratch_twister(cls: Any) -> Any:
    """Like `scratch_generator`. Only C code makes it, since Python methods may have been patched."""
    scratch = cls.__base__.__new__(cls)
    cls.__base__.seed(scratch, 1)
    object.__setattr__(scratch, "gauss_next", None)
    return scratch


@cache
def twister_keys(cls: Any) -> int:
    """The address of the keys that instances of `random.Random` share. The first is `gauss_next`."""
    scratch, other = scratch_twister(cls), scratch_twister(cls)
    cls.__base__.random(scratch)
    address, attributes = id(scratch), vars(scratch)
    attributes["gauss_next"] = 0.5
    *words, position = cls.__base__.getstate(scratch)
    require("Random", len(words) == TWISTER_WORD_COUNT, cls.__basicsize__ > 4 * len(words))
    require(
        "Random",
        word_at(address + TWISTER_DICTIONARY) == id(attributes),
        ctypes.c_int.from_address(address + TWISTER_POSITION).value == position,
        list((ctypes.c_uint32 * len(words)).from_address(address + TWISTER_WORDS)) == words,
    )
    keys, values = (word_at(id(attributes) + field) for field in (DICTIONARY_KEYS, DICTIONARY_VALUES))
    shared = word_at(id(vars(other)) + DICTIONARY_KEYS) == keys
    require("instance dictionary", shared, values != 0, word_at(id(attributes) + SIZE) == 1)
    require("instance dictionary", word_at(values + FIRST_VALUE) == id(attributes["gauss_next"]))
    return keys
