"""Reuses the instances and the small sets that a region lets die, as in `self.pos = self.pos + step`.

A *husk* is a dead instance that holds only numbers and strings, or a dead set that has been emptied. The
next one of its kind takes its memory, and often its floats. All husks are freed before any Python code
runs, so nothing can see one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..ir import types
from ..ir.graph import Graph, Node
from ..ir.types import Number, Type
from . import container_layout as tables
from . import instance_layout as fields
from . import layout, objects, runtime
from .builder import BIT, BYTE, I64, PTR, Builder, Reg
from .layout import WORD

if TYPE_CHECKING:
    from .emit import Emit

#: Of each kind, so that `a.pos, a.vel = p, v` finds two.
_KEPT = 2
_MAX_KINDS = 4


def _kind_of(make: Node) -> tuple[Any, ...]:
    return make.inputs[0].current, *make.attrs["_storages"]


class Husks:
    def __init__(self, graph: Graph, first_slot: int) -> None:
        makes = (node for node in graph.body.walk() if node.attrs.get("_reusable") and node.build is None)
        numeric = (m for m in makes if all(isinstance(a, Number) for v in m.inputs[1:] for a in v.type))
        # A whole call has none to keep from one return to the next.
        self.kinds = [] if graph.is_call else list(dict.fromkeys(map(_kind_of, numeric)))[:_MAX_KINDS]
        forms = (form for node in graph.body.walk() for form in node.forms.values())
        self._has_sets = not graph.is_call and any(form.overload.starts_set for form in forms)
        self.slots = range(first_slot, first_slot + _KEPT * (len(self.kinds) + self._has_sets))

    def may_keep(self, type_: Type) -> bool:
        return bool(self.kinds) if type_ == (types.ANY,) else self._has_sets and types.instance(set) in type_

    def _stack(self, activation: Reg, kind: int) -> list[Reg]:
        return [activation.offset(runtime.SLOTS + n * WORD) for n in self.slots[kind * _KEPT :][:_KEPT]]

    def take(self, e: Emit) -> Reg | None:
        """A husk for the instance that this node makes, or null. None if it never has one."""
        if not e.node.attrs.get("_reusable") or _kind_of(e.node) not in self.kinds:
            return None
        kind = self.kinds.index(_kind_of(e.node))
        e.husk_classes.store(e.natives[e.node.inputs[0]].ref, kind * WORD)
        return self._pop(e, kind)

    def take_set(self, e: Emit) -> Reg | None:
        """The same for an empty set."""
        return self._pop(e, len(self.kinds)) if self._has_sets else None

    def _pop(self, e: Emit, kind: int) -> Reg:
        top, below = self._stack(e.activation, kind)
        husk = top.load(PTR)
        top.store(below.load(PTR))
        below.store(e.null)
        return husk

    def keep(self, ref: Reg, activation: Reg, classes: Reg) -> Reg:
        """Whether it has taken over this last reference to an object."""
        if (b := ref.builder.module.local("husks.keep", BIT, PTR, PTR, PTR)) is not None:
            self._write_keep(b, *b.arguments)
        return ref.builder.call("husks.keep", BIT, ref, activation, classes)

    def _write_keep(self, b: Builder, ref: Reg, activation: Reg, classes: Reg) -> None:
        for position, (_, *storages) in enumerate(self.kinds):
            (top, below), other = self._stack(activation, position), b.label()
            cls = classes.load(PTR, position * WORD)
            b.jump_if(objects.class_of(ref).ne(cls) | below.load(PTR).ne(0), other)
            values = values_if_plain(ref, cls, storages, other)
            for storage in storages:
                b.jump_if((held := storage.address(ref, values).load(PTR)).eq(0), other)
                b.jump_if(~objects.dies_quietly(held), other)
            _push(ref, top, below)
            b.start(other)
        if self._has_sets:
            (top, below), other = self._stack(activation, len(self.kinds)), b.label()
            b.jump_if(objects.class_of(ref).ne(b.object(set)) | below.load(PTR).ne(0), other)
            _empty_set(ref, other)
            _push(ref, top, below)
            b.start(other)
        b.end("ret i1 false")
        b.close()


def _push(husk: Reg, top: Reg, below: Reg) -> None:
    below.store(top.load(PTR))
    top.store(husk)
    husk.builder.end("ret i1 true")


def _empty_set(members: Reg, otherwise: str) -> None:
    """Make it as new, if it never grew and each member either lives on or dies quietly."""
    b, table = members.builder, members.offset(tables.SET_OWN_TABLE)
    b.jump_if(members.load(PTR, tables.SET_TABLE).ne(table), otherwise)
    b.jump_if(members.load(PTR, set.__weakrefoffset__).ne(0), otherwise)
    b.jump_if(members.load(I64, tables.SET_FILL).ne(members.load(I64, tables.SET_USED)), otherwise)
    with objects.each_member(b, members) as member, b.when(objects.is_last_reference(member)):
        b.jump_if(~objects.dies_quietly(member), otherwise)
    with objects.each_member(b, members) as member:
        objects.decref(member)
    b.fill_bytes(table, b.constant(BYTE, 0), b.constant(I64, tables.SET_OWN_ENTRIES * 2 * WORD))
    for field in (tables.SET_FILL, tables.SET_USED, tables.SET_FINGER):
        members.store(b.constant(I64, 0), field)


def values_if_plain(ref: Reg, cls: Reg, storages: list[fields.Storage], otherwise: str) -> Reg:
    """Where an instance has its values, if it has no more than these and no one would see it die."""
    b, watchers = ref.builder, cls.load(I64, layout.TYPE_WEAK_REFERENCES)
    b.jump_if(watchers.ne(0) & ref.load(PTR, watchers).ne(0), otherwise, rarely=True)
    # Host code may just have given the class a finalizer.
    b.jump_if(cls.load(PTR, layout.TYPE_FINALIZE).ne(0), otherwise, rarely=True)
    if not storages[0].has_values:
        return ref
    values, in_use = fields.values_of(ref)
    b.jump_if(~in_use, otherwise, rarely=True)
    b.jump_if(fields.counter_of(ref, values).load(BYTE).ne(len(storages)), otherwise, rarely=True)
    return values
