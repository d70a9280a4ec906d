"""Collects the nodes that stand for one node, and records what they rely on of a class."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from ..ir.context import Place
from ..ir.graph import Node, Value
from ..ir.op import Op
from ..ir.types import UNBOUND_VALUE
from ..ops import instances
from .link import Links


class NoWay(Exception):
    """The node stays as it is for this class."""


def _is_a(kind: type) -> Callable[[Any], bool]:
    return lambda found: type(found) is kind


def _is_absent(found: Any) -> bool:
    return found is UNBOUND_VALUE


def _is_alive(cls: Any) -> bool:
    return cls is not None


class Arm:
    """The nodes that stand for one node, for one class or callee."""

    def __init__(self, node: Node, links: Links) -> None:
        self.node, self.links, self.nodes = node, links, list[Node]()

    def add(self, op: Op, *operands: Value, outputs: int = 1, **attrs: Any) -> Node:
        self.nodes.append(self.node.derive(op, operands, outputs, **attrs))
        return self.nodes[-1]

    def constant(self, value: Any) -> Value:
        self.nodes.append(self.node.derive_constant(value))
        return self.nodes[-1].output

    def require(self, op: Op, *operands: Value, **attrs: Any) -> None:
        """Leave the region unless `op` holds of the operands. The attributes are the guard's."""
        self.add(instances.REQUIRE, self.add(op, *operands).output, outputs=0, **attrs)

    def class_place(self, cls: type) -> Place:
        place = self.links.place("class", None, weakref.ref(cls), cls.__name__)
        self.links.expect(place, _is_alive)
        return place

    def rely(self, cls: type, name: str, test: Callable[[Any], bool] | None = None, skip: int = 0) -> Place:
        """The place of a member that passes a test, by default that it is the same kind of object."""
        if name in self.links.live.volatile:
            raise NoWay
        place = self.links.place("member", self.class_place(cls), (name, skip), f"{cls.__name__}.{name}")
        found = self.links.objects[place]
        if test is not None and not test(found):
            raise NoWay
        self.links.expect(place, test or _is_a(type(found)))
        return place

    def rely_on_absence(self, cls: type, *names: str) -> None:
        for name in names:
            self.rely(cls, name, _is_absent)
