"""What the session has compiled, and why not more, as plain data. `cellgraph.report` documents the shape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..compiler.ir.context import Body, Context
from ..compiler.ir.graph import Origin

if TYPE_CHECKING:
    from ..compiler.passes.pipeline import Program
    from .hot_spot import HotSpot
    from .region import Region
    from .session import Session

Facts = dict[str, Any]


def describe(session: Session | None) -> Facts:
    if session is None:
        return {"mode": "off", "unsupported": "", "errors": [], "spots": []}
    return {
        "mode": session.mode,
        "unsupported": session.unsupported,
        "errors": [dict(error) for error in list(session.errors)],
        "spots": [_spot(spot) for spot in examined(session)],
    }


def examined(session: Session) -> list[HotSpot]:
    """In the order of the notebook. The length puts cell 9 before cell 10."""
    return sorted(
        session.examined,
        key=lambda spot: (len(spot.definition.cell), spot.definition.cell, spot.line, spot.kind),
    )


def contexts_of(program: Program) -> list[Context]:
    """Its own frame and those of its inlined calls."""
    direct = dict.fromkeys(node.origin.context for node in program.graph.body.walk() if node.origin)
    return list(direct | dict.fromkeys(call.context for context in direct for call in context.callers()))


def _spot(spot: HotSpot) -> Facts:
    definition, regions = spot.definition, spot.regions
    loaded = any(region.function is not None for region in regions)
    return {
        "name": definition.qualname,
        "cell": definition.cell,
        "line": definition.scope.first_line if spot.kind == "function" else spot.line,
        "kind": spot.kind,
        "state": "native" if loaded else "compiling" if regions else "bytecode",
        "verdict": spot.verdict,
        "regions": [_region(region, region not in regions) for region in (*regions, *spot.retired[::-1])],
    }


def _region(region: Region, retired: bool) -> Facts:
    program = region.program
    host = [_at(node.origin, node.host) for node in program.graph.body.walk() if node.host and node.origin]
    exits = Counter[tuple[Any, ...]]()
    for left, count in list(region.exits.items()):
        if left.reason.is_early:
            exits[_at(left.origin, left.reason.value)] += count
    return {
        "retired": retired,
        "entries": region.entries,
        "seconds": region.seconds,
        "compile_seconds": region.compile_seconds,
        "inlined": _functions(program.inlined),
        "referred": _functions(program.referred),
        "host": [_line(*where) for where in dict.fromkeys(host)],
        "exits": [_line(*where) | {"count": count} for where, count in exits.most_common()],
    }


def _functions(bodies: Iterable[Body]) -> list[Facts]:
    scopes = dict.fromkeys(body.graph.scope for body in bodies)
    return [{"name": scope.qualname, "cell": scope.cell(), "line": scope.first_line} for scope in scopes]


def _at(origin: Origin, reason: str) -> tuple[str, str, int, str]:
    scope = origin.context.body.graph.scope
    return scope.qualname, scope.cell(), origin.node.range.line, reason


def _line(name: str, cell: str, line: int, reason: str) -> Facts:
    return {"name": name, "cell": cell, "line": line, "reason": reason}
