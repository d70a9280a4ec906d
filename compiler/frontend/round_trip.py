"""Checks that a graph, printed as Python and lowered again, comes back the same."""

from __future__ import annotations

import difflib
from typing import Any

from ..ir.graph import Block, Graph, Node, Value
from ..ir.literals import write_literal
from ..ir.op import CONST, LOOP
from .printed import lower_printed
from .printer import print_graph
from .spelling import attributes


class RoundTripError(Exception):
    pass


def check_round_trip(graph: Graph) -> None:
    text, held = print_graph(graph)
    before, after = canonical_form(graph), canonical_form(lower_printed(text, held))
    if before != after:
        difference = "\n".join(difflib.unified_diff(before, after, "graph", "read back", lineterm=""))
        raise RoundTripError(f"{graph.name} changed on its way through Python\n{difference}\n\n{text}")


def canonical_form(graph: Graph) -> list[str]:
    """The ops, attributes, constants, dataflow and blocks of a graph, as lines to compare.

    A constant counts by its value at each use. Block parameters and results are numbered by first use,
    so their order does not count, and neither do those that only frame snapshots name.
    """
    return _Canonical(graph).lines


def _literal(thing: Any) -> str:
    return write_literal(thing, lambda held: f"object {id(held)}")


class _Canonical:
    def __init__(self, graph: Graph) -> None:
        self.lines = [f"{len(graph.params)} parameters"]
        self._names = {value: f"parameter{position}" for position, value in enumerate(graph.params)}
        self._numbers: dict[Node, int] = {}
        #: For each block parameter and result, the nodes that pass it a value, with that value.
        self._arrivals: dict[Value, list[tuple[Node, Value]]] = {}
        self._merges: list[Value] = []
        self._block(graph.body, "")
        # Naming what arrives may add to the list.
        for merge in self._merges:
            owner = merge.node
            assert owner is not None
            role = "result" if merge in owner.outputs else "parameter"
            arrivals = [
                f"{self._name(v)} from {self._numbers[by]}" for by, v in self._arrivals.get(merge, ())
            ]
            self.lines.append(
                f"{self._names[merge]}: {role} of {self._numbers[owner]}, {', '.join(arrivals)}"
            )

    def _name(self, value: Value) -> str:
        if constant := value.made_by(CONST):
            return f"const {_literal(constant.attrs['value'])}"
        if value not in self._names:
            self._names[value] = f"merge{len(self._merges)}"
            self._merges.append(value)
        return self._names[value]

    def _block(self, block: Block, indent: str) -> None:
        for node in block.nodes:
            if node.op is CONST:
                continue
            number = self._numbers[node] = len(self._numbers)
            words = [f"{key}={_literal(value)}" for key, value in sorted(attributes(node).items())]
            if node.target is not None or node.op is LOOP:
                for value, receiver in node.flows:
                    self._arrivals.setdefault(receiver, []).append((node, value))
            else:
                words += map(self._name, node.inputs)
            if node.target is not None:
                words.append(f"to {self._numbers[node.target]}")
            if not node.blocks:
                words.append(f"gives {len(node.outputs)}")
                self._names.update((value, f"%{number}.{n}") for n, value in enumerate(node.outputs))
            self.lines.append(f"{indent}{number}: {node.op.name} {', '.join(words)}")
            for inner in node.blocks:
                self.lines.append(f"{indent}block")
                self._block(inner, indent + "  ")
