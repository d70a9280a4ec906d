"""Reuses the instances that a region lets die, as in `self.pos = self.pos + step`.

A *husk* is a dead instance that holds only numbers and strings. The next one of its kind takes its memory,
and often its floats. All husks are freed before any Python code runs, so nothing can see one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..ir.graph import Graph, Node
from ..ir.types import Number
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
        self.slots = range(first_slot, first_slot + _KEPT * len(self.kinds))

    def _stack(self, activation: Reg, kind: int) -> list[Reg]:
        return [activation.offset(runtime.SLOTS + n * WORD) for n in self.slots[kind * _KEPT :][:_KEPT]]

    def take(self, e: Emit) -> Reg | None:
        """A husk for the instance that this node makes, or null. None if it never has one."""
        if not e.node.attrs.get("_reusable") or _kind_of(e.node) not in self.kinds:
            return None
        kind = self.kinds.index(_kind_of(e.node))
        e.husk_classes.store(e.natives[e.node.inputs[0]].ref, kind * WORD)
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
            for flaw in _flaws(ref, cls, storages):
                b.jump_if(flaw, other)
            below.store(top.load(PTR))
            top.store(ref)
            b.end("ret i1 true")
            b.start(other)
        b.end("ret i1 false")
        b.close()


def _flaws(ref: Reg, cls: Reg, storages: list[fields.Storage]) -> Iterator[Reg]:
    """Each may be computed only if none before it holds."""
    watchers = cls.load(I64, layout.TYPE_WEAK_REFERENCES)
    yield watchers.ne(0) & ref.load(PTR, watchers).ne(0)
    # Host code may just have given the class a finalizer.
    yield cls.load(PTR, layout.TYPE_FINALIZE).ne(0)
    values = ref
    if storages[0].has_values:
        values, in_use = fields.values_of(ref)
        yield ~in_use
        yield fields.counter_of(ref, values).load(BYTE).ne(len(storages))
    for storage in storages:
        held = storage.address(ref, values).load(PTR)
        yield held.eq(0)
        yield ~objects.dies_quietly(held)
