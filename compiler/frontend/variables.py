"""Chooses the Python variable that holds each value of a printed graph.

Values of one user variable share its name again wherever their lifetimes allow.
"""

from __future__ import annotations

import itertools
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from ..ir.graph import Graph, Node, Value
from ..ir.liveness import Live, Liveness
from ..ir.op import CONST, LOOP

#: The printed text has a meaning of its own for these.
FORBIDDEN = frozenset({"ir", "__debug__"})


def is_identifier(name: object) -> bool:
    """Whether the parser would read `name` back as itself."""
    return (
        type(name) is str
        and name.isidentifier()
        and not keyword.iskeyword(name)
        and unicodedata.is_normalized("NFKC", name)
    )


def as_identifier(name: str) -> str:
    if is_identifier(name):
        return name
    name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    return name + "_" if keyword.iskeyword(name) else name if name.isidentifier() else "_" + name


class _TextualLiveness(Liveness):
    """The code after an endless loop never runs, but it is printed and must find its variables."""

    def _needed_by(self, loop: Node) -> Live:
        return super()._needed_by(loop) | self.after[loop].difference(loop.outputs)


class Variables:
    def __init__(self, graph: Graph, global_names: Iterable[str]) -> None:
        self._names: dict[Value, str] = {}
        self._forbidden = {*FORBIDDEN, *global_names}
        #: What the enclosing loops and scopes read from outside, and so must not assign.
        self.reserved: frozenset[str] = frozenset()
        self._temporaries = itertools.count(1)
        self._becomes: dict[Value, Value] = {}
        #: How often each value is read, not counting block parameters and results that nothing needs.
        self.uses: Counter[Value] = Counter()
        self._count_uses(graph)
        self.liveness = _TextualLiveness(graph, self._read_by)

    def _count_uses(self, graph: Graph) -> None:
        sources: dict[Value, list[Value]] = {}
        for node in graph.body.walk():
            if not (pairs := node.flows):
                self.uses.update(node.inputs)
            for source, receiver in pairs:
                sources.setdefault(receiver, []).append(source)
        pending = [value for value in sources if value in self.uses]
        while pending:
            receiver = pending.pop()
            for source in sources.pop(receiver, ()):
                self.uses[source] += 1
                self._becomes[source] = receiver
                pending.append(source)

    def moves(self, node: Node) -> list[tuple[Value, Value]]:
        return [(source, receiver) for source, receiver in node.flows if receiver in self.uses]

    def _read_by(self, node: Node) -> list[Value]:
        flows = node.op is LOOP or node.target is not None
        operands = [source for source, _ in self.moves(node)] if flows else node.inputs
        return [value for value in operands if not value.made_by(CONST)]

    def __getitem__(self, value: Value) -> str:
        return self._names[value]

    def holding(self, values: Iterable[Value]) -> set[str]:
        return {self._names[value] for value in values if value in self._names}

    def define(self, values: Iterable[Value], live: Iterable[Value]) -> list[str]:
        """Distinct variables for `values` that overwrite nothing in `live`."""
        taken, chosen = self.holding(live) | self.reserved, []
        for value in values:
            name = self._names.get(self._becomes.get(value, value))
            if name is None or name in taken:
                name = self._unused(as_identifier(value.name) if value.name else "", taken)
            self._names[value] = name
            taken.add(name)
            chosen.append(name)
        return chosen

    def function_name(self, name: str) -> str:
        """A name that no variable has or will have."""
        name = self._unused(as_identifier(name), set(self._names.values()))
        self._forbidden.add(name)
        return name

    def _unused(self, stem: str, taken: set[str]) -> str:
        name, numbers = stem, itertools.count(1) if stem else self._temporaries
        while not name or name in taken or name in self._forbidden:
            name = f"{stem}_{next(numbers)}"
        return name
