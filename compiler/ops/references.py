"""How a form gives an object as its result, and stores one in place of another."""

from __future__ import annotations

import sys

from ..ir import types
from ..ir.graph import VARIES
from ..native import layout, objects
from ..native.builder import I32, PTR, Reg
from ..native.emit import Emit
from ..native.values import Native

_FIRST_UNSHARED = 257 if sys.version_info < (3, 15) else 1025


def as_result(e: Emit, ref: Reg) -> Native:
    """For an object that is known to have the result's class, so that no guard is needed."""
    return Native(e.results[0], {e.result: ()}, ref)


def owned(e: Emit, ref: Reg) -> Native:
    """The same for a new reference, which the node's slot takes over."""
    return as_result(e, e.own(ref))


def _exit_if_finalizer_could_run(e: Emit, old: Reg) -> None:
    """Before overwriting a reference."""
    with e.when(old.ne(0)), e.when(objects.is_last_reference(old)):
        e.exit_if(~e.frees_quietly(old))


def store_by_name(e: Emit, dictionary: Reg, name: Reg, old: Reg, value: Native) -> None:
    """`old` is what the dictionary has under that name now, or null."""
    _exit_if_finalizer_could_run(e, old)
    ref = e.box(value)
    status = e.call("PyDict_SetItem", I32, dictionary, name, ref)
    objects.decref(ref)
    e.allocated(status.eq(0).select(dictionary, e.null))


def _reuse_int(e: Emit, old: Reg, value: Native, done: str) -> None:
    """An int of one digit that no one else has can take another, except those that CPython shares."""
    fits = value.ref.eq(0) & (value.value - _FIRST_UNSHARED).compare("ult", 2**30 - _FIRST_UNSHARED)
    with (
        e.when(fits & old.ne(0)),
        e.when(objects.is_last_reference(old) & objects.class_of(old).eq(e.object(int))),
    ):
        e.jump_if(objects.size_of(old).ne(8 if layout.INT_HAS_TAG else 1), other := e.label())
        old.store(value.value.resize(I32), layout.INT_DIGITS)
        e.jump(done)
        e.start(other)


def overwrite(e: Emit, address: Reg, value: Native, is_quiet: bool = False) -> None:
    """`is_quiet` says that the old value is known to die without running Python code."""
    old, done = address.load(PTR), e.label()
    if value.type == (types.FLOAT,) and value.ref.name == "null" and value.constant is VARIES:
        # A float that no one else has can take the new bits.
        with (
            e.when(old.ne(0)),
            e.when(objects.is_last_reference(old) & objects.class_of(old).eq(e.object(float))),
        ):
            old.store(value.value, layout.PAYLOAD)
            e.jump(done)
    if value.type == (types.INT,) and value.constant is VARIES:
        _reuse_int(e, old, value, done)
    if e.may_recycle(value.type) and all(map(types.is_object, value.type)):
        kept, other = e.label(), e.label()
        e.jump_if(old.eq(0) | old.eq(value.ref), other)
        e.jump_if_recycled(old, value.type, kept)
        e.jump(other)
        e.start(kept)
        address.store(objects.incref(value.ref))
        e.jump(done)
        e.start(other)
    if not is_quiet:
        _exit_if_finalizer_could_run(e, old)
    address.store(e.box(value))
    with e.when(old.ne(0)):
        objects.decref(old)
    e.start(done)
