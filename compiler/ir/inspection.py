"""A hook through which tests see every graph that is made."""

from __future__ import annotations

from collections.abc import Callable

from .graph import Graph

#: Each is called with every lowered graph and every finished optimised one.
inspectors: list[Callable[[Graph], None]] = []
#: Each is called after every pass.
pass_inspectors: list[Callable[[Graph], None]] = []


def inspect(graph: Graph) -> None:
    for inspector in inspectors:
        inspector(graph)
