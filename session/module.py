"""The session module: every function whose source is known, for as long as it can still be called."""

from __future__ import annotations

import ast
import builtins
import dis
import gc
import inspect
import math
import os
import threading
import weakref
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from functools import cached_property
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, cast

from ..compiler.frontend.comprehensions import Comprehension, generator_at
from ..compiler.frontend.generators import Machine, UnsuitableError
from ..compiler.frontend.lower import lower_function
from ..compiler.frontend.scope import (
    Function,
    Loop,
    Scope,
    as_compiled,
    in_frame,
    is_code_of,
    needs_real_frame,
    scope_of,
    statements_of,
)
from ..compiler.ir.graph import SourceRange
from ..compiler.native import generator_layout
from . import dataclass_source, detached, file_source, lazy_calls, limits
from .codegen import Splicer, descendants, is_function_code, may_hold_work
from .handovers import fresh_function_names
from .instrument import Instrumenter
from .machines import LinkedMachine, is_light_recursion, may_read_unbound
from .plans import LinkedBody
from .stand_ins import StandIn, whole_function
from .user_files import UserFiles, has_loop, is_users_function

if TYPE_CHECKING:
    from .call_spot import CallSpot
    from .session import Session

#: Statements that are remembered, with their native code, in case their cell is run again.
REMEMBERED_STATEMENTS = 256
#: Past this a function with no loop could not be lowered, and a copy would cost a thousand of its calls.
_MAX_STRAIGHT_BYTES = 64_000
_BEYOND_NEXT = frozenset(
    ("send", "throw", "gi_frame", "gi_running", "gi_yieldfrom", "getgeneratorstate", "getgeneratorlocals")
)
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Definition:
    """One `def` or lambda, or one top-level statement. All but its existence is worked out on demand."""

    _hands_over = False

    #: Its own part of the session's count.
    loops_watched = 0
    #: A generator takes its names from its function, but a new machine from its code.
    is_renamed = False

    def __init__(
        self, session: Session, code: CodeType, statement: ast.mod, namespace: dict[str, Any] | None = None
    ) -> None:
        self.session, self.statement = session, statement
        #: Its globals.
        self.namespace = session.namespace if namespace is None else namespace
        self.code = weakref.ref(code)
        self.qualname, self.filename = code.co_qualname, code.co_filename
        #: The cell that last ran it. The file name cannot tell later: all `%time` cells share one.
        self.cell = session.describe_cell(self.filename)
        self.is_function = is_function_code(code)
        self.may_hold_work = may_hold_work(code)
        self.is_long_and_straight = len(code.co_code) > _MAX_STRAIGHT_BYTES and not has_loop(code)
        #: How many cells have defined a function of its name, up to its own. Zero if no cell defined it.
        self.version = 0
        self.sites: dict[Any, Any] = {}
        self.copies: dict[bool, CodeType | None] = {}
        #: The function that `%timeit` wraps its statement in.
        self.is_timeit = (self.filename, self.qualname) == ("<magic-timeit>", "inner")
        #: `calls`, if anything has asked for that.
        self.known_calls: CallSpot | None = None
        #: A stretch does all of its work, on arrays so large that the interpreter had better call it.
        self.is_fused_whole = False
        #: A whole file under `%run`, whose calls are looked at before its imports have run.
        self.is_script = False

    @cached_property
    def scope(self) -> Scope:
        code = self.code()
        assert code is not None
        found = list(_functions_matching(code, self.statement, "")) if self.is_function else []
        function = found[0] if len(found) == 1 else None
        return scope_of(code, function, namespace=self.namespace, cell=lambda: self.cell)

    @cached_property
    def obstacle(self) -> str:
        """Why calls to it are left to CPython; empty if they are not."""
        code = self.code()
        if self.scope.function is None or code is None:
            return "its source cannot be told from that of another lambda"
        if code.co_flags & _SUSPENDS:
            return "it is a generator or coroutine"
        if limits.has_too_many_variables(code):
            return limits.TOO_MANY_VARIABLES
        known = {*code.co_varnames, *code.co_cellvars}
        if any(name not in known for name in self.scope.plain if name.startswith("__")):
            return "it binds a private name other than by assignment"
        return needs_real_frame(statements_of(self.scope.function), in_function=True)

    @cached_property
    def is_too_long(self) -> bool:
        """Its loops may still be compiled, but its calls are not followed."""
        return limits.is_surely_too_long(statements_of(self.scope.function) if self.scope.function else ())

    @cached_property
    def body(self) -> LinkedBody:
        return LinkedBody(lower_function(self.scope), self)

    @property
    def _is_generator(self) -> bool:
        return (code := self.code()) is not None and code.co_flags & _SUSPENDS == inspect.CO_GENERATOR

    @cached_property
    def machine(self) -> LinkedMachine | None:
        """For a generator function whose steps a loop can inline."""
        if not self._is_generator or not generator_layout.offsets():
            return None
        if self.scope.function is None or any(name.startswith("__") for name in self.scope.plain):
            return None
        if ((code := self.code()) and limits.has_too_many_variables(code)) or self.is_too_long:
            return None
        try:
            machine = Machine(self.scope)
            if may_read_unbound(self.scope):
                return None
            step = WrittenDefinition(self.session, machine.step)
            # Only an expression's maker has work for a stand-in, which needs its own scope.
            maker = WrittenDefinition(self.session, machine.maker) if self.code() is None else step
            linked = LinkedMachine(machine, step, maker)
        except (UnsuitableError, SyntaxError):
            return None
        self.session.module.steps[id(machine.code)] = linked.step
        return linked

    @property
    def has_machines(self) -> bool:
        if self.is_renamed or self.session.module.drives_generators or self.machine is None:
            return False
        return self.session.mode != "auto" or not self.is_light_recursion

    @cached_property
    def is_light_recursion(self) -> bool:
        return self._is_generator and is_light_recursion(self.scope)

    @property
    def calls(self) -> CallSpot:
        self.known_calls = self.known_calls or self.session.new_call_spot(self)
        return self.known_calls

    def copy(self, with_stretches: bool) -> CodeType | None:
        """The instrumented code, if there is anything in it to watch."""
        try:
            return self.copies[with_stretches]
        except KeyError:
            pass
        return self.copies.setdefault(with_stretches, self._instrumented(with_stretches))

    def _instrumented(self, with_stretches: bool) -> CodeType | None:
        if not self.may_hold_work or self.is_long_and_straight:
            return None
        scope, splicer = self.scope, Splicer()
        if scope.function is None or (self.obstacle and not self._has_loops_between_yields()):
            return None
        original = statements_of(scope.function)
        instrumenter = Instrumenter(self, splicer)
        body = instrumenter.rewrite(original)
        if with_stretches and not self.obstacle:
            body = self.session.with_stretches(self, instrumenter, splicer, body)
        if body is original:
            return None
        try:
            return splicer.compile_function(scope, bare_parameters(scope.function.args), body, scope.free)
        except SyntaxError:
            return None  # The added guards went past CPython's limit on nested blocks.

    def _has_loops_between_yields(self) -> bool:
        code, function = self.code(), self.scope.function
        if code is None or function is None or code.co_flags & _SUSPENDS != inspect.CO_GENERATOR:
            return False
        if limits.has_too_many_variables(code):
            return False
        nodes = list(in_frame(statements_of(function)))
        if any(name.startswith("__") for name in self.scope.plain) or any(
            needs_real_frame([node], in_function=True) for node in nodes if isinstance(node, ast.Name)
        ):
            return False
        return any(self.loop_site(node) for node in nodes if isinstance(node, Loop))

    def release(self) -> None:
        """Cut the cycles that pass through the constants of code objects, which the collector cannot see.

        A copy that is still running makes again whatever it needs.
        """
        made, sites = vars(self), [*self.sites.values(), self.known_calls]
        self.copies, self.sites, self.known_calls = {}, {}, None
        for site in filter(None, sites):
            if hasattr(site, "release"):
                site.release()
        written = (
            [found.definition for found in self.scope.comprehensions.values() if found]
            if "scope" in made
            else []
        )
        written += [made["machine"].step] if made.get("machine") else []
        for name in ("body", "machine", "_whole"):
            made.pop(name, None)
        for definition in filter(None, written):
            definition.release()

    def expect_arrays(self) -> None:
        """A caller makes arrays for it. Only a copy can see their sizes, even if it has no loop or call."""
        if not self.may_hold_work:
            self.may_hold_work = True
            self.copies.clear()

    def loop_site(self, tree: Loop) -> Any:
        if tree not in self.sites:
            self.sites[tree] = self.session.new_loop_site(self, tree)
        return self.sites[tree]

    @cached_property
    def _fresh_function_names(self) -> set[str]:
        return fresh_function_names(self)

    @property
    def is_idle(self) -> bool:
        """Whether its copy would tell the session nothing more in this cell."""
        return not self._hands_over and not any(site.on for site in list(self.sites.values()) if site)

    @property
    def handovers(self) -> object:
        self._hands_over = True
        return self.session.handovers

    def is_new_function(self, value: ast.expr | None) -> bool:
        is_named = isinstance(value, ast.Name) and value.id in self._fresh_function_names
        return is_named or isinstance(value, ast.Lambda)

    def call_site(self, tree: ast.Call) -> Any:
        if self.sites.get(tree) is None:
            self.sites[tree] = self.session.new_call_site(self, tree)
        return self.sites[tree]

    def comprehension_site(self, comprehension: Comprehension) -> Any:
        if comprehension not in self.sites:
            self.sites[comprehension] = self.session.new_comprehension_site(self, comprehension)
        return self.sites[comprehension]


class WrittenDefinition(Definition):
    """A function that the front end wrote for a comprehension or a generator. It has no code object."""

    def __init__(self, session: Session, scope: Scope) -> None:
        assert scope.function is not None
        self.scope, self.session, self.namespace = scope, session, scope.namespace
        self.statement, self.code = ast.Module(statements_of(scope.function), []), lambda: None  # type: ignore[assignment]
        self.qualname, self.filename, self.obstacle = scope.qualname, scope.filename, ""
        self.version, self.sites, self.copies, self.known_calls = 0, {}, {}, None
        self.is_function = self.may_hold_work = True
        self.is_timeit = self.is_script = self.is_fused_whole = self.is_long_and_straight = False

    @property
    def cell(self) -> str:  # type: ignore[override]
        return self.scope.cell()

    @cached_property
    def _whole(self) -> StandIn:
        return whole_function(self)

    def whole(self, cells: list[Any]) -> FunctionType:
        """It takes its plain variables from the channel."""
        whole, first = self._whole, len(self.scope.plain)
        closure = tuple(cells[position - first] for position in whole.cells)
        return FunctionType(whole.code, self.namespace, None, whole.defaults, closure)


def _is_renamed(function: FunctionType) -> bool:
    code = function.__code__
    return (function.__name__, function.__qualname__) != (code.co_name, code.co_qualname)


class GeneratorExpression(WrittenDefinition):
    """It has no graph but those of its machine."""

    _is_generator = True

    def __init__(self, session: Session, scope: Scope) -> None:
        super().__init__(session, scope)
        self.obstacle = "it is a generator or coroutine"


def bare_parameters(arguments: ast.arguments) -> ast.arguments:
    """The parameters, without the defaults and annotations that the function object holds."""

    def bare(arg: Any) -> Any:
        return arg and ast.copy_location(ast.arg(arg.arg), arg)

    groups = [
        list(map(bare, group)) for group in (arguments.posonlyargs, arguments.args, arguments.kwonlyargs)
    ]
    return ast.arguments(
        groups[0],
        groups[1],
        bare(arguments.vararg),
        groups[2],
        [None] * len(groups[2]),
        bare(arguments.kwarg),
        [],
    )


def _may_hold(statement: ast.stmt, code: CodeType) -> bool:
    """A definition's lines say nothing, since it may have been made up to enclose another."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return True
    return statement.lineno <= code.co_firstlineno <= (statement.end_lineno or math.inf)


def _functions_matching(code: CodeType, tree: ast.AST, class_name: str) -> Iterator[Function]:
    """A lambda's code lies inside the lambdas around it too, so only the innermost match counts."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.stmt) and not _may_hold(node, code):
            continue
        inner = list(
            _functions_matching(code, node, node.name if isinstance(node, ast.ClassDef) else class_name)
        )
        if not inner and isinstance(node, Function) and is_code_of(code, node):
            yield as_compiled(node, class_name)
        yield from inner


class SessionModule:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._by_code: dict[int, Definition] = {}
        #: Code from outside the cells for which there is no source.
        self._refused: weakref.WeakValueDictionary[int, CodeType] = weakref.WeakValueDictionary()
        self._recent: OrderedDict[tuple[str, CodeType, int], tuple[CodeType, Definition]] = OrderedDict()
        #: The definitions that can no longer be reached, until they are released.
        self._dead: list[Definition | None] = []
        #: Subshells run cells at once.
        self._lock = threading.RLock()
        self._versions: Counter[str] = Counter()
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
        with self._lock:
            if (known := self._recent.pop(key, None)) is None:
                known = code, Definition(self._session, code, tree, script)
                known[1].is_script = script is not None
                for inner in filter(is_function_code, descendants(code.co_consts)):
                    self._versions[inner.co_qualname] += 1
                    self._add_function(inner, tree, script).version = self._versions[inner.co_qualname]
            name = self._session.describe_cell if script is None else os.path.basename
            functions = map(self.definition_of, descendants(known[0].co_consts))
            for definition in filter(None, (known[1], *functions)):
                definition.cell = name(code.co_filename)
            self._recent[key] = known
            if len(self._recent) > REMEMBERED_STATEMENTS:
                self._dead.append(self._recent.popitem(last=False)[1][1])
        return known

    def note_names(self, code: CodeType) -> None:
        self.drives_generators |= not _BEYOND_NEXT.isdisjoint(code.co_names)
        if "id" in code.co_names and not self.takes_addresses:
            loads = (
                step for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            )
            self.takes_addresses = any(load.argval == "id" for load in loads)

    def release_dead(self) -> None:
        with self._lock:
            while self._dead:
                if (definition := self._dead.pop()) is not None:
                    definition.release()

    def _add_function(
        self, code: CodeType, statement: ast.mod, namespace: dict[str, Any] | None = None
    ) -> Definition:
        address, table, dead = id(code), self._by_code, self._dead
        definition = table[address] = Definition(self._session, code, statement, namespace)
        definition.code = weakref.ref(code, lambda _: dead.append(table.pop(address, None)))
        self.function_names.add(code.co_name)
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
            self._link_lazy_library()
        elif self.is_unread(thing):
            with self._lock:
                self._adopt(thing.__code__, thing.__globals__)
        return self.definition_of(thing)

    def _link_lazy_library(self) -> None:
        code, tree, namespace = lazy_calls.library()
        with self._lock:
            for inner in filter(is_function_code, descendants(code.co_consts)):
                if id(inner) not in self._by_code:
                    self._add_function(inner, tree, namespace).cell = "Python's library"

    def is_unread(self, thing: Any) -> bool:
        """Whether it is a function from outside the cells whose source may yet be found."""
        if type(thing) is not FunctionType:
            return False
        code = thing.__code__
        if id(code) in detached.OFFERED:
            return id(code) not in self._by_code
        if id(code) in self._by_code or not (is_users_function(thing) or dataclass_source.is_generated(code)):
            return False
        return id(code) not in self._refused and type(thing.__globals__) is dict and is_function_code(code)

    def _adopt(self, code: CodeType, namespace: dict[str, Any]) -> None:
        if written := detached.OFFERED.get(id(code)):
            self.add_functions(code, written[0], namespace, written[1])
            return
        is_generated = dataclass_source.is_generated(code)
        if (tree := (dataclass_source if is_generated else file_source).tree_of(code)) is None:
            self._refused[id(code)] = code
            return
        cell = "@dataclass" if is_generated else os.path.basename(code.co_filename)
        self.add_functions(code, tree, namespace, cell)

    def add_functions(self, code: CodeType, tree: ast.mod, namespace: dict[str, Any], cell: str) -> None:
        """Register a function that no cell defined, and those inside it."""
        for inner in filter(is_function_code, descendants([code])):
            if id(inner) not in self._by_code:
                self._add_function(inner, tree, namespace).cell = cell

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
