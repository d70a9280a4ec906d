"""The structs of dicts, sets, deques, strings and iterators, checked at first use."""

from __future__ import annotations

import ctypes
import sys
from collections import defaultdict, deque
from functools import cache
from typing import Any

from . import layout
from .layout import WORD, word_at

TYPE_HASH, TYPE_COMPARE, TYPE_MRO = 120, 200, 344

DICT_USED, DICT_VERSION, DICT_KEYS = 16, 24, 32
#: From 3.12, these bits of a dict's version say who watches it.
DICT_WATCHERS = 0xFF if sys.version_info >= (3, 12) else 0
#: Far from CPython's own next versions, clear of the watchers' bits, and slow to come round.
DICT_VERSION_STEP = 2**40 + 2**12
#: A dict's keys object. The first three are bytes, and the entries follow the indices.
KEYS_LOG_SIZE, KEYS_LOG_INDEX_BYTES, KEYS_KIND, KEYS_ENTRY_COUNT, KEYS_INDICES = 8, 9, 10, 24, 32
#: An entry is (hash, key, value) in the first kind of table, and (key, value) in the second.
ANY_KEYS, STRING_KEYS = 0, 1
EMPTY_INDEX = -1
#: A set's entry is (key, hash). A probe also looks at this many entries after each that it lands on.
SET_FILL, SET_USED, SET_MASK, SET_TABLE, SET_RUN = 16, 24, 32, 40, 9
#: A new set has its table inside it.
SET_OWN_TABLE, SET_OWN_ENTRIES = 64, 8
#: Where `pop` starts to look.
SET_FINGER = 56
PERTURBATION_SHIFT = 5

STRING_LENGTH, STRING_HASH, STRING_STATE = 16, 24, 32
#: With both these bits of its state, a string has one byte for each character, straight after its header.
STRING_IS_ASCII, ASCII_DATA = 0x60, sys.getsizeof("") - 1
VIEWED = 16
RANGE_START, RANGE_STEP, RANGE_LENGTH = 16, 32, 40
DEFAULT_FACTORY = dict.__basicsize__
DEQUE_LEFT, DEQUE_RIGHT, DEQUE_LEFT_INDEX, DEQUE_RIGHT_INDEX, DEQUE_STATE, DEQUE_LIMIT = range(24, 72, WORD)
#: A deque's block is a link, then its items.
BLOCK_ITEMS = WORD

#: In an iterator over a sequence.
CURSOR, SEQUENCE = 16, 24
#: In an iterator over a dict or a set.
TABLE, TABLE_USED, TABLE_POSITION, DICT_PAIR, DICT_LEFT, SET_LEFT = 16, 24, 32, 40, 48, 40
QUEUE, QUEUE_STATE = 32, 40
#: In `enumerate` and `zip`: the iterator or the tuple of them, and the tuple that each step may reuse.
INNER, REUSED, ZIP_STRICT = 24, 32, 40

INT_MODULUS = 2**61 - 1
#: The primes of a tuple's hash, and what stands for a hash of -1.
TUPLE_SEED, TUPLE_SPREAD, TUPLE_MIX = 2870177450012600261, 14029467366897019727, 11400714785074694791
TUPLE_ROTATION, TUPLE_SALT, TUPLE_INSTEAD = 31, TUPLE_SEED ^ 3527539, 1546275796
_BITS = 2**64 - 1


def _field(thing: Any, offset: int) -> int:
    return word_at(id(thing) + offset)


def _tuple_hash(items: tuple[Any, ...]) -> int:
    mixed = TUPLE_SEED
    for item in items:
        mixed = mixed + hash(item) * TUPLE_SPREAD & _BITS
        mixed = (mixed << TUPLE_ROTATION | mixed >> 64 - TUPLE_ROTATION) * TUPLE_MIX & _BITS
    return mixed + (len(items) ^ TUPLE_SALT) & _BITS


def _dict_has(table: dict[Any, Any], key: Any, kind: int) -> bool:
    """Whether probing as native code does leads to the key's value."""
    keys = _field(table, DICT_KEYS)
    log_size, log_bytes, found_kind = ctypes.string_at(keys + KEYS_LOG_SIZE, 3)
    if found_kind != kind or not 3 <= log_size <= log_bytes <= log_size + 1 < 12:
        return False
    width, words = 1 << log_bytes - log_size, 3 if kind == ANY_KEYS else 2
    slot = perturbation = hash(key) & _BITS
    for _ in range(64):
        slot %= 1 << log_size
        raw = ctypes.string_at(keys + KEYS_INDICES + slot * width, width)
        if not 0 <= (index := int.from_bytes(raw, "little", signed=True)) < len(table):
            break
        end = keys + KEYS_INDICES + (1 << log_bytes) + (index + 1) * words * WORD
        if word_at(end - 2 * WORD) == id(key):
            return word_at(end - WORD) == id(table[key])
        perturbation >>= PERTURBATION_SHIFT
        slot = slot * 5 + perturbation + 1
    return False


def _set_has(members: set[Any], key: Any) -> bool:
    mask, slot = _field(members, SET_MASK), hash(key) & _BITS
    perturbation = slot
    for _ in range(64 if len(members) < mask < 8 * len(members) else 0):
        slot &= mask
        for near in range(slot, slot + 1 + SET_RUN * (slot + SET_RUN <= mask)):
            entry = _field(members, SET_TABLE) + near * 2 * WORD
            if word_at(entry) in (0, id(key)):
                return word_at(entry) != 0 and word_at(entry + WORD) == hash(key) & _BITS
        perturbation >>= PERTURBATION_SHIFT
        slot = slot * 5 + perturbation + 1
    return False


def _sets_grow_at_three_fifths() -> bool:
    members = set[int]()
    for member in range(80):
        mask = _field(members, SET_MASK)
        members.add(member)
        if (_field(members, SET_MASK) == mask) != (len(members) * 5 < mask * 3):
            return False
    return True


def _tables_agree() -> bool:
    numbers, names = {n << 12: str(n) for n in range(-45, 45)}, {str(n): n for n in range(9)}
    members = set(numbers)
    return (
        (_field(numbers, DICT_USED), _field(members, SET_USED)) == (len(numbers), len(members))
        and word_at(_field(numbers, DICT_KEYS) + KEYS_ENTRY_COUNT) == len(numbers)
        and _field(names.items(), VIEWED) == id(names)
        and not _field(numbers, DICT_VERSION) & DICT_WATCHERS
        and all(_dict_has(numbers, key, ANY_KEYS) and _set_has(members, key) for key in numbers)
        and all(_dict_has(names, key, STRING_KEYS) for key in names)
        and all(_field(key, STRING_HASH) == hash(key) & _BITS for key in names)
        and _tuple_hash((3, -1, "a")) == hash((3, -1, "a")) & _BITS
        and sys.hash_info.modulus == INT_MODULUS
        and (few := {3, 5}).pop() + 1 == _field(few, SET_FINGER)
        and [_field(few, at) for at in (SET_FILL, SET_MASK, SET_TABLE)]
        == [2, SET_OWN_ENTRIES - 1, id(few) + SET_OWN_TABLE]
        and _sets_grow_at_three_fifths()
    )


def _iterators_agree() -> bool:
    table, queue, row = {1: 2, 3: 4, 5: 6}, deque([7, 8, 9], 5), (1, 2, 3)
    items, members = list(row), set(row)
    pairs, picks, waiting = iter(table.items()), iter(members), iter(queue)
    counted, zipped = enumerate(pairs), zip(picks, strict=True)
    walkers: list[tuple[Any, Any]] = [(iter(items), items), (iter(row), row), (iter("abc"), "abc")]
    walkers += [(reversed(items), items), (reversed(row), row)]
    first, single = next(counted), next(zipped)
    for walker, _ in walkers:
        next(walker)
    return (
        all((_field(w, CURSOR), _field(w, SEQUENCE)) == (1, id(sequence)) for w, sequence in walkers)
        and [_field(pairs, at) for at in range(TABLE, DICT_LEFT + 1, WORD)]
        == [id(table), 3, 1, id(first[1]), 2]
        and [_field(picks, at) for at in (TABLE, TABLE_USED, SET_LEFT)] == [id(members), 3, 2]
        and (_field(waiting, QUEUE), _field(waiting, QUEUE_STATE)) == (id(queue), _field(queue, DEQUE_STATE))
        and (_field(counted, INNER), _field(counted, REUSED)) == (id(pairs), id(first))
        and (_field(zipped, REUSED), _field(zipped, ZIP_STRICT) & 0xFF) == (id(single), 1)
        and word_at(_field(zipped, INNER) + layout.TUPLE_ITEMS) == id(picks)
    )


def _others_agree() -> bool:
    queue, span = deque([int, float, str], 5), range(3, 40, 7)
    if _field(queue, DEQUE_LIMIT) != 5:
        return False
    ends = ((DEQUE_LEFT, DEQUE_LEFT_INDEX), (DEQUE_RIGHT, DEQUE_RIGHT_INDEX))
    return (
        [word_at(_field(queue, block) + BLOCK_ITEMS + _field(queue, index) * WORD) for block, index in ends]
        == [id(int), id(str)]
        and [_field(span, at) for at in (RANGE_START, RANGE_STEP, RANGE_LENGTH)] == list(map(id, (3, 7, 6)))
        and _field(defaultdict(list), DEFAULT_FACTORY) == id(list)
        and (_field("\u03c0ab", STRING_LENGTH), _field(queue, layout.SIZE)) == (3, 3)
        and [_field(text, STRING_STATE) & STRING_IS_ASCII == STRING_IS_ASCII for text in ("ab", "a\xe9")]
        == [True, False]
        and ctypes.string_at(id("text") + ASCII_DATA, 4) == b"text"
        and _field(tuple, TYPE_HASH) == layout.type_slot(tuple, 59)
        and _field(tuple, TYPE_COMPARE) == layout.type_slot(tuple, 67)
        and _field(tuple, TYPE_MRO) == id(tuple.__mro__)
    )


@cache
def is_known() -> bool:
    """Where it is not, the ops on these containers stay on the host."""
    return layout.is_supported_build() and _tables_agree() and _iterators_agree() and _others_agree()
