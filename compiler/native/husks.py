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
        self._kinds = [] if graph.is_call else list(dict.fromkeys(map(_kind_of, numeric)))[:_MAX_KINDS]
        self.slots = range(first_slot, first_slot + _KEPT * len(self._kinds))

    def _stack(self, activation: Reg, kind: int) -> list[Reg]:
        return [activation.offset(runtime.SLOTS + n * WORD) for n in self.slots[kind * _KEPT :][:_KEPT]]

    def take(self, e: Emit) -> Reg | None:
        """A husk for the instance that this node makes, or null. None if it never has one."""
        if not e.node.attrs.get("_reusable") or _kind_of(e.node) not in self._kinds:
            return None
        top, below = self._stack(e.activation, self._kinds.index(_kind_of(e.node)))
        husk = top.load(PTR)
        top.store(below.load(PTR))
        below.store(e.null)
        return husk

    def keep(self, e: Emit, ref: Reg) -> Reg:
        """Whether it has taken over this last reference to an object."""
        if "husks.keep" not in e.module.declarations:
            e.module.declarations["husks.keep"] = ""
            self._write_keep(
                Builder(e.module, "husks.keep", f"internal {BIT}", [PTR] * (2 + len(self._kinds)))
            )
        return e.call("husks.keep", BIT, ref, e.activation, *(e.natives[kind[0]].ref for kind in self._kinds))

    def _write_keep(self, b: Builder) -> None:
        ref, activation, *classes = b.arguments
        for position, (cls, (_, *storages)) in enumerate(zip(classes, self._kinds, strict=True)):
            (top, below), other = self._stack(activation, position), b.label()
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
