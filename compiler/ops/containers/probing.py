"""Searches the tables of dicts and sets as CPython does, but gives up where that would run Python code.

So once a search has an answer, CPython's own function for that key is safe to call.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import cache

from ...native import container_layout as tables
from ...native import objects, searches
from ...native.builder import BYTE, I32, I64, PTR, Builder, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.routines import Routines
from . import plain
from .forms import is_any
from .keys import INTEGER, OBJECT, Key, Shape, registers_of, shape_of, words_of
from .plain import UNSURE, give, give_if

#: A search gives this, `UNSURE`, or the address of a dict's value or of a set's key.
_MISSING = 0
#: It is given the table, and somewhere to note the free entry at which it stops and the key's hash.
Search = Callable[[Builder, Reg, Reg, Shape, list[Reg]], None]


def _hash(b: Builder, shape: Shape, words: Iterator[Reg]) -> Reg:
    if shape == INTEGER:
        return plain.int_hash(next(words))
    if shape == OBJECT:
        ref, found = next(words), b.variable(I64, UNSURE)
        with b.when(is_any(ref, str)):
            found.store(ref.load(I64, tables.STRING_HASH))
        with b.when(found.load(I64).eq(UNSURE)):
            found.store(plain.hash_of(b, ref, b.constant(I64, 0)))
            give_if(found.load(I64).eq(UNSURE), UNSURE)
        return found.load(I64)
    mixed = b.constant(I64, tables.TUPLE_SEED)
    for part in shape:
        mixed = plain.mix(mixed, _hash(b, part, words))
    return plain.finish(mixed, b.constant(I64, len(shape)))


def _match(stored: Reg, shape: Shape, words: Iterator[Reg], differs: str) -> None:
    """Compare with a stored key that has the same hash."""
    b = stored.builder
    if isinstance(shape, tuple):
        with b.when(~is_any(stored, tuple), rarely=True):
            give_if(plain.kind_of(b, stored).ne(plain.Kind.TUPLE), UNSURE)
        give_if(objects.size_of(stored).ne(len(shape)), UNSURE)
        for position, part in enumerate(shape):
            _match(objects.tuple_item(stored, position).load(PTR), part, words, differs)
        return
    word, same = next(words), b.label()
    if shape == INTEGER:
        b.branch(plain.small_int(stored, other := b.label()).eq(word), same, differs)
        b.start(other)
        verdict = plain.equals_int(b, stored, word)
    else:
        b.jump_if(stored.eq(word), same)
        verdict = plain.equal(b, stored, word, b.constant(I64, 0))
    give_if(verdict.eq(UNSURE), UNSURE)
    b.jump_if(verdict.eq(0), differs)
    b.start(same)


def _advance(slot: Reg, perturbation: Reg, position: Reg) -> None:
    perturbation.store(perturbation.load(I64).op("lshr", tables.PERTURBATION_SHIFT))
    slot.store(position * 5 + perturbation.load(I64) + 1)


def _search_dict(b: Builder, table: Reg, _: Reg, shape: Shape, words: list[Reg]) -> None:
    wanted = _hash(b, shape, iter(words))
    give_if(table.load(I64, tables.DICT_USED).eq(0), _MISSING)
    keys = table.load(PTR, tables.DICT_KEYS)
    fields = tables.KEYS_LOG_SIZE, tables.KEYS_LOG_INDEX_BYTES, tables.KEYS_KIND
    log_size, log_bytes, kind = (keys.load(BYTE, field).resize(I64) for field in fields)
    log_width, indices, one = log_bytes - log_size, keys.offset(tables.KEYS_INDICES), b.constant(I64, 1)
    give_if(log_width > 2, UNSURE)
    entries, mask = indices.offset(one.op("shl", log_bytes)), one.op("shl", log_size) - 1
    unused_bits = -b.constant(I64, 8).op("shl", log_width) + 64

    def probe(size: int, hash_at: Callable[[Reg, Reg], Reg]) -> None:
        slot, perturbation = b.variable(I64, wanted), b.variable(I64, wanted)
        b.start(head := b.label())
        position, onward = slot.load(I64) & mask, b.label()
        raw = indices.load(I32, position.op("shl", log_width), align=1).resize(I64)
        index = raw.op("shl", unused_bits).op("ashr", unused_bits)
        give_if(index.eq(tables.EMPTY_INDEX), _MISSING)
        b.jump_if(index < 0, onward)
        entry = entries.offset(index * size)
        stored = entry.load(PTR, size - 2 * WORD)
        b.jump_if(hash_at(entry, stored).ne(wanted), onward)
        _match(stored, shape, iter(words), onward)
        give(b, entry.offset(size - WORD).cast("ptrtoint", I64))
        b.start(onward)
        _advance(slot, perturbation, position)
        b.jump(head)

    with b.when(kind.eq(tables.ANY_KEYS)):
        probe(3 * WORD, lambda entry, stored: entry.load(I64))
    # What is left over is the dictionary of an instance, whose values lie elsewhere.
    give_if(kind.ne(tables.STRING_KEYS), UNSURE)
    if shape == OBJECT:
        probe(2 * WORD, lambda entry, stored: stored.load(I64, tables.STRING_HASH))
    give(b, _MISSING)


def _search_set(b: Builder, members: Reg, vacancy: Reg, shape: Shape, words: list[Reg]) -> None:
    wanted = _hash(b, shape, iter(words))
    mask, entries = members.load(I64, tables.SET_MASK), members.load(PTR, tables.SET_TABLE)
    slot, perturbation = b.variable(I64, wanted), b.variable(I64, wanted)
    b.start(head := b.label())
    position = slot.load(I64) & mask
    with b.count((position + tables.SET_RUN <= mask).select(tables.SET_RUN + 1, 1)) as step:
        entry, onward = entries.offset((position + step) * (2 * WORD)), b.label()
        with b.when(entry.load(PTR).eq(0)):
            vacancy.store(entry)
            vacancy.store(wanted, WORD)
            give(b, _MISSING)
        b.jump_if(entry.load(I64, WORD).ne(wanted), onward)
        _match(entry.load(PTR), shape, iter(words), onward)
        give(b, entry.cast("ptrtoint", I64))
        b.start(onward)
    _advance(slot, perturbation, position)
    b.jump(head)


def _spelt(shape: Shape) -> str:
    return shape if isinstance(shape, str) else f"L{''.join(map(_spelt, shape))}R"


@cache
def _routine(search: Search, shape: Shape) -> Callable[..., Reg]:
    """One routine for each shape of key, so that the key's parts arrive in registers."""
    parameters = (I64 if letter == INTEGER else PTR for letter in _spelt(shape) if letter.islower())

    @Routines(f"{search.__name__}.{_spelt(shape)}").define(PTR, PTR, *parameters, result=I64)
    def find(b: Builder, table: Reg, vacancy: Reg, *words: Reg) -> None:
        search(b, table, vacancy, shape, list(words))

    return find


def _find(e: Emit, search: Search, table: Reg, vacancy: Reg, key: Key) -> Reg:
    with words_of(e, key) as words:
        found = _routine(search, shape_of(key))(e, table, vacancy, *words)
    e.exit_if(found.eq(UNSURE))
    return found.cast("inttoptr", PTR)


def find_value(e: Emit, table: Reg, key: Key) -> Reg:
    """The address of the key's value in a dict, or null. The stored key is in the word before."""
    if key.whole is None or type(key.whole.constant) is not str:
        return _find(e, _search_dict, table, e.null, key)
    # Dicts that serve as records have a name at the same entry, so that is looked at first.
    hint, keys = e.variable_from_start(1, zeroed=1), table.load(PTR, tables.DICT_KEYS)
    entries, offset = objects.dict_entries(keys), hint.load(I64)
    found, search, done = e.variable(PTR, entries.offset(offset + WORD)), e.label(), e.label()
    is_there = offset.compare("ult", keys.load(I64, tables.KEYS_ENTRY_COUNT) * (2 * WORD))
    e.jump_if(~(is_there & keys.load(BYTE, tables.KEYS_KIND).eq(tables.STRING_KEYS)), search, rarely=True)
    e.branch(
        entries.load(PTR, offset).ne(e.object(sys.intern(key.whole.constant))), search, done, rarely=True
    )
    e.start(search)
    found.store(address := _find(e, _search_dict, table, e.null, key))
    hint.store(address.cast("ptrtoint", I64) - entries.cast("ptrtoint", I64) - WORD & -2 * WORD)
    e.start(done)
    return found.load(PTR)


def find_value_again(e: Emit, table: Reg, key: Key) -> Reg:
    """The same, for a form's own operands, which an earlier node may have searched for."""
    if (earlier := e.searches.latest.get(registers_of(key))) is None:
        address = find_value(e, table, key)
    else:
        known = e.variable(PTR, earlier.address)
        with e.when(table.ne(earlier.table)):
            known.store(find_value(e, table, key))
        address = known.load(PTR)
    # A kernel that is put off would let other threads run before the next search.
    if e.backlog is None:
        e.searches.latest[registers_of(key)] = searches.Search(table, address)
    return address


def keep_if_found(e: Emit, key: Key) -> None:
    """For a form that writes only if the key that it has just searched for is missing."""
    if (search := e.searches.latest.get(registers_of(key))) is not None:
        table = search.address.ne(0).select(search.table, e.null)
        e.searches.latest[registers_of(key)] = searches.Search(table, search.address, e.node)


def find_member(e: Emit, members: Reg, key: Key) -> Reg:
    """The address of the stored key in a set, or null."""
    return _find(e, _search_set, members, e.workspace("vacancy", 2), key)


def vacancy_of(e: Emit) -> tuple[Reg, Reg]:
    """After `find_member` has given null: the free entry at which it stopped, and the key's hash."""
    noted = e.workspace("vacancy", 2)
    return noted.load(PTR), noted.load(I64, WORD)
