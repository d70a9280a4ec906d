"""Rebinds a global straight in its dict's entry, as `for ball in balls:` does at the top level."""

from __future__ import annotations

import sys

from . import container_layout as tables
from . import objects
from .builder import BIT, BYTE, I32, I64, PTR, Builder, Reg
from .layout import WORD
from .routines import Routines

_ENTRY_BYTES = 2 * WORD


def store(row: Reg, ref: Reg) -> Reg:
    """Give the place of a watch row a new object. False, with an error set, if memory ran out."""
    return _store(row.builder, row, ref, row.builder.variable_from_start(1, zeroed=1))


@Routines("globals").define(PTR, PTR, PTR, result=BIT)
def _store(b: Builder, row: Reg, ref: Reg, hint: Reg) -> None:
    """`hint` counts the entries up to the name's own. It is 0 until that has been looked for."""
    namespace, name, old = (row.load(PTR, n * WORD) for n in range(3))
    slow, stored = b.label(), b.label()
    if tables.is_known():
        entry, version = _entry(namespace, name, hint, slow), namespace.load(I64, tables.DICT_VERSION)
        b.jump_if((version & tables.DICT_WATCHERS).ne(0) | entry.load(PTR, WORD).ne(old), slow)
        entry.store(objects.incref(ref), WORD)
        objects.decref(old)
        if sys.version_info < (3, 14):
            namespace.store(version + tables.DICT_VERSION_STEP, tables.DICT_VERSION)
        b.jump(stored)
    b.start(slow)
    with b.when(b.call("PyDict_SetItem", I32, namespace, name, ref).ne(0), rarely=True):
        b.end("ret i1 false")
    b.start(stored)
    row.store(objects.incref(ref), 2 * WORD)
    objects.decref(old)
    b.end("ret i1 true")


def _entry(namespace: Reg, name: Reg, hint: Reg, missing: str) -> Reg:
    b, keys = namespace.builder, namespace.load(PTR, tables.DICT_KEYS)
    b.jump_if(keys.load(BYTE, tables.KEYS_KIND).ne(tables.STRING_KEYS), missing)
    entries, count = objects.dict_entries(keys), keys.load(I64, tables.KEYS_ENTRY_COUNT)
    with b.when(hint.load(I64).eq(0), rarely=True):
        # A name that is new is about to get the next entry.
        hint.store(count + 1)
        with b.count(count) as n, b.when(entries.load(PTR, n * _ENTRY_BYTES).eq(name)):
            hint.store(n + 1)
    b.jump_if(hint.load(I64) > count, missing)
    entry = entries.offset((hint.load(I64) - 1) * _ENTRY_BYTES)
    b.jump_if(entry.load(PTR).ne(name), missing)
    return entry
