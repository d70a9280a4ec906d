"""The session module: every function whose source is known, for as long as it can still be called."""

from __future__ import annotations

import ast
import builtins
import dis
import gc
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from functools import partial
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, cast

from ..compiler.frontend.comprehensions import Comprehension
from ..compiler.frontend.recognition import generator_at
from ..compiler.frontend.scope import Scope, in_frame, statements_of
from ..compiler.ir.graph import SourceRange
from . import dataclass_source, detached, file_source, lazy_calls
from .codegen import descendants, is_function_code
from .definition import Definition, GeneratorExpression, WrittenDefinition
from .plans import LinkedBody
from .user_files import UserFiles, is_users_function

if TYPE_CHECKING:
    from .session import Session

#: Statements that are remembered, with their native code, in case their cell is run again.
REMEMBERED_STATEMENTS = 256
#: The same for the namespaces of sweeps and archives. Each that is needed after all makes room for one more.
REMEMBERED_GUESTS = 16
_BEYOND_NEXT = frozenset(
    ("send", "throw", "gi_frame", "gi_running", "gi_yieldfrom", "getgeneratorstate", "getgeneratorlocals")
)
#: Code with none of these has nothing for `note_names`.
TELLING_NAMES = _BEYOND_NEXT | {"id"}


def _is_renamed(function: FunctionType) -> bool:
    code = function.__code__
    return (function.__name__, function.__qualname__) != (code.co_name, code.co_qualname)


class SessionModule:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._by_code: dict[int, Definition] = {}
        #: Code from outside the cells for which there is no source.
        self._refused: weakref.WeakValueDictionary[int, CodeType] = weakref.WeakValueDictionary()
        self._recent: OrderedDict[tuple[str, CodeType, int], tuple[CodeType, Definition]] = OrderedDict()
        #: By the address of their globals, oldest first: the definitions that keep their own code alive.
        self._guests: dict[int, list[Definition]] = {}
        self._returns = 0
        #: By the address of its code, the tree, cell and code of each guest that has been let go.
        self._departed: dict[int, tuple[ast.mod, str, Any]] = {}
        #: The definitions that can no longer be reached, until they are released.
        self._dead: list[Definition | None] = []
        #: Subshells run cells at once.
        self._lock = threading.RLock()
        self._versions: dict[str, int] = {}
        #: The names of all functions so far, by which a call of a method is guessed to be ours.
        self.function_names: set[str] = set()
        #: Whether any code so far names a way of telling a machine from a generator.
        self.drives_generators = False
        #: Whether any names `id`, and so could tell that a running generator was replaced.
        self.takes_addresses = False
        self.files = UserFiles()
        #: The step of each machine, by the address of the code that it keeps alive.
        self.steps: weakref.WeakValueDictionary[int, Definition] = weakref.WeakValueDictionary()

    def add_statement(
        self, code: CodeType, tree: ast.mod, script: dict[str, Any] | None = None
    ) -> tuple[CodeType, Definition]:
        """Register a compiled statement, or a script with its globals.

        If it has been seen before, that earlier code comes back.
        """
        key = code.co_filename, code, id(script)
        cell = (self._session.describe_cell if script is None else os.path.basename)(code.co_filename)
        with self._lock:
            if (known := self._recent.pop(key, None)) is None:
                known = code, Definition(self._session, code, tree, script, cell)
                known[1].is_script = script is not None
                self._add_versions(code, tree, script, cell)
            else:
                functions = map(self.definition_of, descendants(known[0].co_consts))
                for definition in filter(None, (known[1], *functions)):
                    definition.cell = cell
            self._recent[key] = known
            if len(self._recent) > REMEMBERED_STATEMENTS:
                self._dead.append(self._recent.popitem(last=False)[1][1])
        return known

    def _add_versions(self, code: CodeType, tree: ast.mod, script: dict[str, Any] | None, cell: str) -> None:
        for inner in code.co_consts:
            if type(inner) is CodeType:
                if is_function_code(inner):
                    self._versions[inner.co_qualname] = version = self._versions.get(inner.co_qualname, 0) + 1
                    self._add_function(inner, tree, script, cell).version = version
                self._add_versions(inner, tree, script, cell)

    def note_names(self, code: CodeType) -> None:
        self.drives_generators |= not _BEYOND_NEXT.isdisjoint(code.co_names)
        if "id" in code.co_names and not self.takes_addresses:
            loads = (
                step for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            )
            self.takes_addresses = any(load.argval == "id" for load in loads)

    def release_dead(self) -> None:
        with self._lock:
            while len(self._guests) > REMEMBERED_GUESTS + self._returns:
                for guest in self._guests.pop(next(iter(self._guests))):
                    self._let_go(guest)
            while self._dead:
                if (definition := self._dead.pop()) is not None:
                    definition.release()

    def _let_go(self, guest: Definition) -> None:
        if (code := guest.code()) is not None:
            address, table = id(code), self._departed
            table[address] = guest.statement, guest.cell, weakref.ref(code, partial(table.pop, address))
            self._dead.append(self._by_code.pop(address, None))

    def _add_function(
        self, code: CodeType, statement: ast.mod, namespace: dict[str, Any] | None, cell: str
    ) -> Definition:
        address, table, dead = id(code), self._by_code, self._dead
        definition = table[address] = Definition(self._session, code, statement, namespace, cell)
        # No bytecode runs as the code dies, since an interrupt there would leave its address in the table.
        burial = map(dead.append, map(table.pop, (address,), (None,)))
        definition.code = weakref.ref(code, partial(next, burial))
        self.function_names.add(code.co_name)
        if not TELLING_NAMES.isdisjoint(code.co_names):
            self.note_names(code)
        return definition

    def definition_of(self, thing: Any) -> Definition | None:
        """For a code object, or a function with the globals that its code is known by."""
        if type(thing) is not FunctionType:
            return self._by_code.get(id(thing)) if type(thing) is CodeType else None
        definition = self._by_code.get(id(thing.__code__))
        if definition is None or thing.__globals__ is not definition.namespace:
            return None
        return definition if cast("Any", thing).__builtins__ is vars(builtins) else None

    def find(self, thing: Any) -> Definition | None:
        """As `definition_of`, but it takes the trouble to look for source outside the cells."""
        if type(thing) is Comprehension:
            kind = GeneratorExpression if thing.is_lazy else WrittenDefinition
            thing.definition = thing.definition or kind(self._session, thing.scope)
            return cast("Definition", thing.definition)
        if type(thing) is FunctionType and thing.__code__.co_filename == lazy_calls.FILENAME:
            with self._lock:
                self.add_functions(*lazy_calls.library(), "Python's library")
        elif self.is_unread(thing):
            with self._lock:
                self._adopt(thing.__code__, thing.__globals__)
        return self.definition_of(thing)

    def is_unread(self, thing: Any) -> bool:
        """Whether it is a function from outside the cells whose source may yet be found."""
        if type(thing) is not FunctionType:
            return False
        code = thing.__code__
        if id(code) in detached.OFFERED or id(code) in self._departed:
            return id(code) not in self._by_code
        if id(code) in self._by_code or not (is_users_function(thing) or dataclass_source.is_generated(code)):
            return False
        return id(code) not in self._refused and type(thing.__globals__) is dict and is_function_code(code)

    def _adopt(self, code: CodeType, namespace: dict[str, Any]) -> None:
        if departed := self._departed.get(id(code)):
            self._returns += id(namespace) not in self._guests
            self.add_guests(code, departed[0], namespace, departed[1])
            return
        if written := detached.OFFERED.get(id(code)):
            self.add_functions(code, written[0], namespace, written[1])
            return
        is_generated = dataclass_source.is_generated(code)
        if (tree := (dataclass_source if is_generated else file_source).tree_of(code)) is None:
            self._refused[id(code)] = code
            return
        cell = "@dataclass" if is_generated else os.path.basename(code.co_filename)
        self.add_functions(code, tree, namespace, cell)

    def add_functions(
        self, code: CodeType, tree: ast.mod, namespace: dict[str, Any], cell: str
    ) -> list[Definition]:
        """Register a function that no cell defined, and those inside it."""
        new = (inner for inner in descendants([code]) if id(inner) not in self._by_code)
        return [self._add_function(inner, tree, namespace, cell) for inner in filter(is_function_code, new)]

    def add_guests(self, code: CodeType, tree: ast.mod, namespace: dict[str, Any], cell: str) -> None:
        """The same for a function that its own globals may hold, where those belong to no module.

        Its code would never die, so the oldest are let go, to be found again if they are still in use.
        """
        with self._lock:
            self._guests.setdefault(id(namespace), []).extend(self.add_functions(code, tree, namespace, cell))

    def scope_of(self, thing: Any) -> Scope | None:
        definition = self.find(thing)
        return None if definition is None or definition.obstacle else definition.scope

    def body_of(self, thing: Any) -> LinkedBody | None:
        """For a generator function that is the making of a machine, and for the machine's code its step."""
        definition = self.find(thing)
        if definition is None and type(thing) is CodeType:
            definition = self.steps.get(id(thing))
        if definition is None or not definition.obstacle:
            return definition.body if definition and not definition.is_too_long else None
        if type(thing) is FunctionType and _is_renamed(thing):
            definition.is_renamed = True
        return definition.machine.maker if definition.has_machines and definition.machine else None

    def generator_definition(self, generator: Any) -> Definition | None:
        """That of the function that made a real generator, itself or through its copy."""
        code, frame = generator.gi_code, generator.gi_frame
        copied = (d for d in list(self._by_code.values()) if any(copy is code for copy in d.copies.values()))
        if code.co_name == "<genexpr>":
            known = self._expression_definition(code)
        else:
            known = self._by_code.get(id(code)) or next(copied, None)
        return known if known and frame and frame.f_globals is known.namespace else None

    def _expression_definition(self, code: CodeType) -> Definition | None:
        for outer in (known for known in self.definitions() if known.filename == code.co_filename):
            owners = filter(None, (outer.code(), *outer.copies.values()))
            if not any(const is code for owner in owners for const in owner.co_consts):
                continue
            # It must become the same machine as those that the step of `outer` makes.
            scope = outer.machine.step.scope if outer.has_machines and outer.machine else outer.scope
            if (function := scope.function) is None and outer.is_function:
                return None
            spans = {(line, start, last, end) for line, last, start, end in code.co_positions()}
            # Of those whose whole spans its instructions have, it is the outermost.
            for node in in_frame(statements_of(function) if function else [outer.statement]):
                if type(node) is ast.GeneratorExp and SourceRange.of(node) in spans:
                    return self.find(generator_at(node, scope))
        return None

    def definitions(self) -> list[Definition]:
        """The functions and then the remembered statements, each oldest first."""
        return [*self._by_code.values(), *(statement for _, statement in list(self._recent.values()))]

    def reachable(self, named: Iterable[FunctionType] = ()) -> list[tuple[Definition, list[FunctionType]]]:
        """The cells' definitions that some function object still has, oldest first.

        After `gc.freeze()` no search finds a function, so the caller gives those that it knows of.
        """
        codes = [code for known in list(self._by_code.values()) if known.version and (code := known.code())]
        holders: dict[int, list[FunctionType]] = {id(code): [] for code in codes}
        for thing in {id(thing): thing for thing in (*named, *gc.get_referrers(*codes))}.values():
            if type(thing) is FunctionType and id(thing.__code__) in holders:
                holders[id(thing.__code__)].append(thing)
        return [(self._by_code[address], functions) for address, functions in holders.items() if functions]
