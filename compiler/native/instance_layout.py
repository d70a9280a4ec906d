"""Where CPython keeps the attributes of an instance, checked at first use.

Most instances have no dictionary. Their values lie in an array, in the order of keys that the class
holds for all of them. Those keys only grow, so a name keeps its position for the life of the class.
"""

from __future__ import annotations

import ctypes
import gc
import sys
from functools import cache
from types import MemberDescriptorType, MethodType
from typing import Any, NamedTuple

from . import container_layout as tables
from . import layout
from .builder import BYTE, I64, PTR, Reg
from .layout import WORD, UnknownLayoutError, require, word_at

#: Before the object. In 3.12 one word holds either; an odd one is the address of the values, less one.
DICTIONARY, VALUES = -24, -32
SHARES_A_WORD, VALUES_FOLLOW = sys.version_info[:2] == (3, 12), sys.version_info >= (3, 13)
#: From 3.13 the values follow the object, after these bytes. Their order of insertion follows them.
CAPACITY, COUNT, VALID, INLINE_VALUES = 16, 17, 19, 24
#: Before that, the count lies before the values, and the order goes down from it.
COUNT_BEFORE = -2
#: The shared keys are a dict's keys object.
KEY_COUNT, KEY_BYTES, _KEYS_LEFT = tables.KEYS_ENTRY_COUNT, 2 * WORD, 16
TYPE_GET_ATTRIBUTE, TYPE_DICTIONARY, TYPE_NEW = 144, 264, 312
METHOD_FUNCTION = 16
#: The ops on instances rely on these too, so they are checked here as well.
STRING_HASH, TYPE_MRO, METHOD_RECEIVER = tables.STRING_HASH, tables.TYPE_MRO, layout.METHOD_RECEIVER
FUNCTION_GLOBALS, FUNCTION_BUILTINS = layout.FUNCTION_GLOBALS, layout.FUNCTION_BUILTINS
FUNCTION_CLOSURE = layout.FUNCTION_CLOSURE
_MANAGED_DICTIONARY, _HAS_INLINE_VALUES = 1 << 4, 1 << 2
_MEMBER_DEFINITION, _MEMBER_KIND, _MEMBER_OFFSET, _MEMBER_FLAGS, _OBJECT_OR_ERROR = 40, 8, 16, 24, 16


class Storage(NamedTuple):
    """Where the instances of one class keep one name."""

    #: Of a slot or a tuple's item; with `in_dictionary`, of the dictionary. Zero if there is none.
    offset: int = 0
    in_dictionary: bool = False
    has_values: bool = False
    #: Its position among the shared keys, if it has one yet.
    position: int | None = None
    #: How many shared keys there were, and where the first is from the start of their table.
    known_keys: int = 0
    first_key: int = 0
    #: Whether the keys have no room for it, so that an instance gets a dictionary to hold it.
    overflows: bool = False

    @property
    def may_hold(self) -> bool:
        """Whether any instance is known to have had it, or could have unnoticed."""
        return self.position is not None or self.overflows if self.has_values else bool(self.offset)

    def address(self, ref: Reg, values: Reg) -> Reg:
        """Of a slot, an item, or one of the values."""
        return ref.offset(self.offset) if self.position is None else values.offset(self.position * WORD)


def values_of(ref: Reg) -> tuple[Reg, Reg]:
    """The address of an instance's values, and whether it keeps its attributes there."""
    if VALUES_FOLLOW:
        in_use = ref.load(PTR, DICTIONARY).eq(0) & ref.load(BYTE, VALID).ne(0)
        return ref.offset(INLINE_VALUES), in_use
    if SHARES_A_WORD:
        word = ref.load(PTR, DICTIONARY)
        return word.offset(1), (word.cast("ptrtoint", I64) & 1).ne(0)
    values = ref.load(PTR, VALUES)
    return values, values.ne(0)


def counter_of(ref: Reg, values: Reg) -> Reg:
    """The address of the byte that counts an instance's values."""
    return ref.offset(COUNT) if VALUES_FOLLOW else values.offset(COUNT_BEFORE)


def is_all_of(cls: type, storages: list[Storage]) -> bool:
    """Whether an instance can hold nothing beside these, or none that its count of values would not show."""
    words = (cls.__basicsize__ - object.__basicsize__) // WORD - (cls.__weakrefoffset__ > 0)
    if storages and all(storage.has_values for storage in storages):
        return words == 0
    return not cls.__dictoffset__ and not cls.__itemsize__ and words == len(storages) > 0


def _byte_at(address: int) -> int:
    return ctypes.c_uint8.from_address(address).value


@cache
def shared_keys_offset() -> int:
    probe = type("Probe", (), {"__qualname__": "a.Probe"})
    offsets = range(0, type.__basicsize__, WORD)
    found = [offset for offset in offsets if word_at(id(probe) + offset) == id(probe.__qualname__)]
    require("class", len(found) == 1)
    return found[0] + WORD


def storage_of(cls: type, name: str) -> Storage | None:
    """For a name that no descriptor governs. None if the layout is not one of those above."""
    if not cls.__flags__ & _MANAGED_DICTIONARY:
        return Storage(cls.__dictoffset__, cls.__dictoffset__ > 0) if cls.__dictoffset__ >= 0 else None
    keys = word_at(id(cls) + shared_keys_offset())
    if VALUES_FOLLOW and not cls.__flags__ & _HAS_INLINE_VALUES:
        return Storage(DICTIONARY, in_dictionary=True)
    if not keys or (VALUES_FOLLOW and cls.__basicsize__ != CAPACITY):
        return None
    count = word_at(keys + KEY_COUNT)
    first = tables.KEYS_INDICES + (1 << _byte_at(keys + tables.KEYS_LOG_INDEX_BYTES))
    names = [ctypes.py_object.from_address(keys + first + n * KEY_BYTES).value for n in range(count)]
    position = names.index(name) if name in names else None
    overflows = position is None and word_at(keys + _KEYS_LEFT) == 0
    return Storage(DICTIONARY, True, True, position, count, first, overflows)


def slot_of(descriptor: Any) -> Storage | None:
    """For a name in `__slots__`."""
    if type(descriptor) is not MemberDescriptorType:
        return None
    member = word_at(id(descriptor) + _MEMBER_DEFINITION)
    kind, flags = (ctypes.c_int.from_address(member + n).value for n in (_MEMBER_KIND, _MEMBER_FLAGS))
    return Storage(word_at(member + _MEMBER_OFFSET)) if (kind, flags) == (_OBJECT_OR_ERROR, 0) else None


def _check_values() -> None:
    probe, first, second = type("Probe", (), {}), object(), object()
    earlier, thing = probe(), probe()
    earlier.a = earlier.b = None
    thing.b, thing.a = second, first
    keys = word_at(id(probe) + shared_keys_offset())
    require("shared keys", keys != 0 and word_at(keys + KEY_COUNT) == 2)
    storage, address = storage_of(probe, "b"), id(thing)
    require("shared keys", storage is not None and storage.position == 1)
    if VALUES_FOLLOW:
        values = address + INLINE_VALUES
        order = values + _byte_at(address + CAPACITY) * WORD
        require("instance", _byte_at(address + VALID) == 1, _byte_at(address + COUNT) == 2)
        require("instance", word_at(address + DICTIONARY) == 0, ctypes.string_at(order, 2) == b"\1\0")
    else:
        values = word_at(address + DICTIONARY) + 1 if SHARES_A_WORD else word_at(address + VALUES)
        require("instance", values > WORD and ctypes.string_at(values + COUNT_BEFORE - 2, 3) == b"\0\1\2")
    require("instance", word_at(values) == id(first), word_at(values + WORD) == id(second))
    require("instance", id(vars(thing)) == word_at(address + DICTIONARY))
    require("class", word_at(id(probe) + TYPE_MRO) == id(probe.__mro__))
    require("class", word_at(id(probe) + TYPE_DICTIONARY) == id(gc.get_referents(vars(probe))[0]))


def _check_callables() -> None:
    slotted: Any = type("Slotted", (), {"__slots__": ("a", "b")})
    require("slot", slot_of(slotted.b) == Storage(3 * WORD))
    require("string", hash("b") == ctypes.c_ssize_t.from_address(id("b") + STRING_HASH).value)
    function: Any = lambda: slotted  # noqa: E731
    method = MethodType(function, slotted)
    require(
        "function",
        word_at(id(function) + FUNCTION_GLOBALS) == id(globals()),
        word_at(id(function) + FUNCTION_BUILTINS) == id(function.__builtins__),
        word_at(id(function) + FUNCTION_CLOSURE) == id(function.__closure__),
        word_at(id(method) + METHOD_FUNCTION) == id(function),
        word_at(id(method) + METHOD_RECEIVER) == id(slotted),
    )
    require(
        "type",
        word_at(id(object) + TYPE_NEW) == layout.type_slot(object, 65),
        word_at(id(object) + TYPE_GET_ATTRIBUTE) == layout.type_slot(object, 58),
    )


@cache
def is_known() -> bool:
    """If not, the attributes and methods of instances stay on the host."""
    try:
        _check_values()
        _check_callables()
    except UnknownLayoutError:
        return False
    return True
