"""The session module, as a table and as a picture of who calls whom."""

from __future__ import annotations

import dis
import gc
from collections.abc import Iterator
from html import escape
from types import FunctionType
from typing import Any, NamedTuple, cast

from ...compiler.passes.link import contents_of
from ..codegen import descendants
from ..definition import Definition
from ..plans import LinkedBody
from ..report import contexts_of, examined
from ..session import Session
from ..user_files import function_in
from . import markup
from .drawing import Box, Edge, Item, draw
from .markup import Shown
from .requests import named_functions

_HEADINGS = ("name", "version", "cell", "status", "native code")
_KINDS = {"yes": "native", "inlined": "inlined", "no": "plain"}
_NOTHING = "No cell has defined a function yet."


class _Entry(NamedTuple):
    definition: Definition
    functions: list[FunctionType]
    status: str
    native: str

    @property
    def row(self) -> tuple[str, ...]:
        definition = self.definition
        return definition.qualname, str(definition.version), definition.cell, self.status, self.native

    @property
    def kind(self) -> str:
        return _KINDS[self.native] if self.status == "current" else "stale"


def module_view(session: Session, picture: bool = False) -> Shown:
    """The functions that can still be called."""
    if not (entries := _entries(session)):
        return Shown(_NOTHING, markup.page(f"<p>{_NOTHING}</p>"))
    rows = [_HEADINGS, *(entry.row for entry in entries)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    text = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    if picture:
        legend = {"native": "has native code", "inlined": "inlined", "stale": "superseded"}
        return markup.picture(text, draw(*_call_graph(session, entries), "functions", "LR"), legend)
    html = "<tr>" + "".join(f"<th>{heading}</th>" for heading in _HEADINGS) + "</tr>"
    for entry in entries:
        name, version, cell, status, _ = map(escape, entry.row)
        status = status if entry.status == "current" else markup.badge("stale", entry.status)
        cells = [
            f"<code>{name}</code>",
            version,
            cell,
            status,
            markup.badge(_KINDS[entry.native], entry.native),
        ]
        html += "<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"
    return Shown(text, markup.page(f'<table class="cg-table">{html}</table>'))


def _entries(session: Session) -> list[_Entry]:
    gc.collect()  # A class that was redefined is a cycle, and would still hold its methods.
    named = list(named_functions(session))
    reachable = session.module.reachable(function for _, function in named)
    loaded = [(spot, r) for spot in examined(session) for r in spot.regions if r.function is not None]
    own = {spot.definition for spot, _ in loaded}
    inlined = {body.graph.scope for _, region in loaded for body in region.program.inlined}
    newest = {definition.qualname: definition for definition, _ in reachable}
    entries = []
    for definition, functions in reachable:
        status = "current"
        if not _is_current(definition, newest[definition.qualname]):
            names = [name for name, thing in named if thing in functions]
            status = "superseded, still held" + (f" as {', '.join(names)}" if names else "")
        native = "yes" if definition in own else "inlined" if definition.scope in inlined else "no"
        entries.append(_Entry(definition, functions, status, native))
    return entries


def _is_current(definition: Definition, newest: Definition) -> bool:
    """The namespace decides, since running an old cell again brings its version back."""
    if "<" in definition.qualname:
        return "<lambda>" in definition.qualname or definition is newest
    first, *attributes = definition.qualname.split(".")
    thing = definition.namespace.get(first)
    for attribute in attributes:
        thing = vars(thing).get(attribute) if isinstance(thing, type) else None
    if type(thing) is property:
        accessors = (thing.fget, thing.fset, thing.fdel)
        return definition in map(definition.session.module.definition_of, accessors)
    bound = definition.session.module.definition_of(thing)
    if bound is not None and bound.qualname == definition.qualname:
        return bound is definition
    return thing is not None and definition is newest  # A decorator's result has the name.


def _call_graph(session: Session, entries: list[_Entry]) -> tuple[Box, list[Edge]]:
    cells: dict[str, Box] = {}
    items: dict[Definition | None, Item] = {}
    for entry in entries:
        definition = entry.definition
        lines = [definition.qualname + (f" (version {definition.version})" * (definition.version > 1))]
        items[definition] = Item(lines + [entry.status] * (entry.status != "current"), entry.kind)
        cells.setdefault(definition.cell, Box(definition.cell, "cell")).parts.append(items[definition])
    kinds = {
        (entry.definition, session.module.definition_of(thing)): "flow"
        for entry in entries
        for function in entry.functions
        for thing in _named_by(function, entry.definition)
    }
    for region in (region for spot in examined(session) for region in spot.regions):
        for context in contexts_of(region.program):
            if context.caller is not None:
                caller, callee = (cast("LinkedBody", c.body) for c in (context.caller.context, context))
                kinds[caller.definition, callee.definition] = "inlined"
    edges = [Edge(items[a], items[b], kind) for (a, b), kind in kinds.items() if a in items and b in items]
    return Box("", "", list(cells.values())), edges


def _named_by(function: FunctionType, definition: Definition) -> Iterator[Any]:
    """Its globals, closure and defaults, and the members that it names of those classes and of its own."""
    codes, namespace = list(descendants([function.__code__])), definition.namespace
    loaded = (i.argval for code in codes for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL")
    things = [*map(namespace.get, loaded), *map(contents_of, function.__closure__ or ())]
    things += function.__defaults__ or ()
    attributes = [name for code in codes for name in code.co_names]
    owners = [(thing, ["__init__", *attributes]) for thing in things]
    owners.append((namespace.get(definition.qualname.rpartition(".")[0]), attributes))
    for owner, names in owners:
        if issubclass(type(owner), type):
            yield from map(function_in, map(vars(owner).get, names))
    yield from things
