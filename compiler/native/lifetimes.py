"""Finds out, without freeing anything, whether an object's death would run Python code.

It is a trial deletion. A member that is referred to elsewhere loses a reference and is not looked into,
unless that leaves it only one. Those references are given back at the end.
"""

from __future__ import annotations

import struct
from collections import OrderedDict, defaultdict, deque
from functools import partial
from itertools import combinations, combinations_with_replacement, count, permutations, product
from types import BuiltinFunctionType, CellType, FunctionType, GeneratorType, MethodType
from typing import Any

from . import container_layout, generator_layout, layout, objects
from .builder import BIT, BYTE, I32, I64, PTR, Builder, Reg
from .layout import WORD
from .routines import Routines

_MAX_DEPTH = 40
#: The record of one trial. Its log lists the objects that have lost a reference.
_ARRAY_CLASS, _DEPTH, _LOG, _LOGGED, _CAPACITY, _FIRST_LOG = (n * WORD for n in range(6))
_FIRST_CAPACITY = 64
_WRITES_BACK = 0x2000

_routines = Routines("lifetimes")


def _harmless_classes() -> list[type]:
    """These only let go of what `tp_traverse` shows, and of strings and numbers. Likeliest first."""
    mapping: dict[Any, Any] = {}
    iterables: list[Any] = [[], (), mapping, set(), deque(), "", b"", range(0), range(2**64)]
    return [
        *(object, dict, set, FunctionType, CellType, MethodType, BuiltinFunctionType, range, tuple, list),
        *(type(iter(iterable)) for iterable in iterables),
        *(enumerate, zip, reversed, type(reversed([])), type(iter(int, 0)), map, filter, slice, partial),
        type(iter(type("Indexed", (), {"__getitem__": id})())),
        *(product, combinations, combinations_with_replacement, permutations, count),
        *(type(mapping.items()), deque, defaultdict, OrderedDict, bytes, bytearray, int, float, complex, str),
    ]


def _destructor(cls: type) -> int:
    return layout.word_at(id(cls) + layout.TYPE_DESTROY)


def _noisy_if(condition: Reg) -> None:
    with condition.builder.when(condition):
        condition.builder.end("ret i32 1")


def _is_scalar(ref: Reg) -> Reg:
    cls, b = objects.class_of(ref), ref.builder
    return cls.eq(b.object(float)) | cls.eq(b.object(int)) | cls.eq(b.object(str))


@_routines.define(PTR, PTR, result=I32)
def _let_go(b: Builder, ref: Reg, trial: Reg) -> None:
    """Drop one reference. This is a visitor for `tp_traverse`: it gives 1 at the first noisy death."""
    # A class refers to itself, so only the collector frees it.
    with b.when(objects.dies_quietly(ref) | objects.class_of(ref).eq(b.object(type))):
        b.end("ret i32 0")
    with b.when(objects.is_last_reference(ref)):
        depth = trial.load(I64, _DEPTH)
        _noisy_if(depth >= _MAX_DEPTH)
        trial.store(depth + 1, _DEPTH)
        verdict = _destroy(b, ref, trial)
        trial.store(depth, _DEPTH)
        b.end(f"ret {verdict}")
    with b.when(ref.load(I64) >= 2**30):
        b.end("ret i32 0")
    logged, log = trial.load(I64, _LOGGED), trial.load(PTR, _LOG)
    with b.when(logged.eq(trial.load(I64, _CAPACITY)), rarely=True):
        larger = b.call("PyMem_Malloc", PTR, logged * (4 * WORD))
        _noisy_if(larger.eq(0))
        b.move_bytes(larger, log, logged * WORD)
        _free_log(trial)
        trial.store(larger, _LOG)
        trial.store(logged * 4, _CAPACITY)
    trial.load(PTR, _LOG).store(ref, logged * WORD)
    trial.store(logged + 1, _LOGGED)
    ref.store(ref.load(I64) - 1)
    b.end("ret i32 0")


def _free_log(trial: Reg) -> None:
    with trial.builder.when(trial.load(I64, _CAPACITY) > _FIRST_CAPACITY, rarely=True):
        trial.builder.call("PyMem_Free", "void", trial.load(PTR, _LOG))


def _destroy_array(b: Builder, ref: Reg, trial: Reg) -> None:
    holds_objects = objects.holds_objects(ref)
    warns = (ref.load(I32, layout.ARRAY_FLAGS) & _WRITES_BACK).ne(0)
    _noisy_if(ref.load(PTR, layout.ARRAY_WEAK_REFERENCES).ne(0) | holds_objects | warns)
    base = ref.load(PTR, layout.ARRAY_BASE)
    with b.when(base.eq(0)):
        b.end("ret i32 0")
    b.end(f"ret {_let_go(b, base, trial)}")


def _require_harmless(b: Builder, cls: Reg) -> None:
    """A class statement's own destructor ends by calling that of the nearest builtin base."""
    _noisy_if(cls.load(PTR, layout.TYPE_FINALIZE).ne(0) | cls.load(PTR, layout.TYPE_DELETE).ne(0))
    inherited = b.symbol("destructor.inherited", _destructor(type("Plain", (), {})))
    base = b.variable(PTR, cls)
    with b.repeat() as found:
        b.jump_if(base.load(PTR).load(PTR, layout.TYPE_DESTROY).ne(inherited), found)
        base.store(base.load(PTR).load(PTR, layout.TYPE_BASE))
    destructor, known = base.load(PTR).load(I64, layout.TYPE_DESTROY), b.label()
    harmless = dict.fromkeys(map(_destructor, _harmless_classes()))
    table = b.object(struct.pack(f"{len(harmless)}Q", *harmless)).offset(layout.BYTES_DATA)
    with b.count(b.constant(I64, len(harmless))) as position:
        b.jump_if(table.load(I64, position * WORD).eq(destructor), known)
    b.end("ret i32 1")
    b.start(known)


@_routines.define(PTR, PTR, result=I32)
def _destroy(b: Builder, ref: Reg, trial: Reg) -> None:
    cls = objects.class_of(ref)
    for sequence, address in ((tuple, objects.tuple_item), (list, objects.list_item)):
        with b.when(cls.eq(b.object(sequence))):
            with b.count(objects.size_of(ref)) as position:
                item = address(ref, position).load(PTR)
                with b.when(~_is_scalar(item)):
                    _noisy_if(_let_go(b, item, trial).ne(0))
            b.end("ret i32 0")
    if container_layout.is_known():
        with b.when(cls.eq(b.object(set))):
            _noisy_if(ref.load(PTR, set.__weakrefoffset__).ne(0))
            with objects.each_member(b, ref) as member, b.when(~_is_scalar(member)):
                _noisy_if(_let_go(b, member, trial).ne(0))
            b.end("ret i32 0")
    with b.when(cls.eq(trial.load(PTR, _ARRAY_CLASS))):
        _destroy_array(b, ref, trial)
    harmless = b.label()
    if at := generator_layout.offsets():
        # Closing a generator runs none of its code before it starts or after it ends.
        with b.when(cls.eq(b.object(GeneratorType))):
            state = ref.load(BYTE, at.state)
            b.jump_if((state <= at.new) | (state > 0), harmless)
    _require_harmless(b, cls)
    b.start(harmless)
    watchers = cls.load(I64, layout.TYPE_WEAK_REFERENCES)
    with b.when(watchers.ne(0)):
        _noisy_if(ref.load(PTR, watchers).ne(0))
    traverse = cls.load(PTR, layout.TYPE_TRAVERSE)
    with b.when(traverse.eq(0)):
        b.end("ret i32 0")
    b.end(f"ret {b.call(traverse, I32, ref, _routines.address(b, '_let_go'), trial)}")


def _begin(b: Builder, array_class: Reg) -> Reg:
    trial, zero = b.variable(I64, count=_FIRST_LOG // WORD + _FIRST_CAPACITY), b.constant(I64, 0)
    trial.store(array_class, _ARRAY_CLASS)
    trial.store(zero, _DEPTH)
    trial.store(trial.offset(_FIRST_LOG), _LOG)
    trial.store(zero, _LOGGED)
    trial.store(b.constant(I64, _FIRST_CAPACITY), _CAPACITY)
    return trial


def _conclude(b: Builder, trial: Reg, quiet: Reg) -> None:
    with b.count(trial.load(I64, _LOGGED)) as position:
        member = trial.load(PTR, _LOG).load(PTR, position * WORD)
        member.store(member.load(I64) + 1)
    _free_log(trial)
    b.end(f"ret {quiet}")


@_routines.define(PTR, PTR, result=BIT)
def frees_quietly(b: Builder, ref: Reg, array_class: Reg) -> None:
    """Whether the object's death would run no Python code, whatever its own count of references."""
    with b.when(objects.dies_quietly(ref)):
        b.end("ret i1 true")
    trial = _begin(b, array_class)
    _conclude(b, trial, _destroy(b, ref, trial).eq(0))


@_routines.define(PTR, I64, I64, PTR, result=BIT)
def drops_quietly(b: Builder, refs: Reg, count: Reg, step: Reg, array_class: Reg) -> None:
    """Whether giving up these references, which lie `step` words apart, would run no Python code."""
    trial = _begin(b, array_class)
    with b.count(count) as position:
        ref = refs.load(PTR, position * step * WORD)
        with b.when(~_is_scalar(ref)), b.when(_let_go(b, ref, trial).ne(0)):
            _conclude(b, trial, b.constant(BIT, False))
    _conclude(b, trial, b.constant(BIT, True))
