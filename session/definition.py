"""One function or top-level statement: its scope, its graph, its instrumented copies and its sites."""

from __future__ import annotations

import ast
import inspect
import math
import weakref
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from ..compiler.frontend.comprehensions import Comprehension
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
from ..compiler.native import generator_layout
from . import limits, verdicts
from .codegen import Splicer, bare_parameters, is_function_code, may_hold_work
from .handovers import fresh_function_names
from .instrument import Instrumenter
from .journal import TIMEIT_FILE
from .machines import LinkedMachine, is_light_recursion, may_read_unbound
from .plans import LinkedBody
from .stand_ins import StandIn, whole_function
from .user_files import has_loop

if TYPE_CHECKING:
    from .call_spot import CallSpot
    from .session import Session

#: Past this a function with no loop could not be lowered, and a copy would cost a thousand of its calls.
_MAX_STRAIGHT_BYTES = 64_000
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Definition:
    """One `def` or lambda, or one top-level statement. All but its existence is worked out on demand."""

    _hands_over = False

    #: How many cells have defined a function of its name, up to its own. Zero if no cell defined it.
    version = 0
    #: `calls`, if anything has asked for that.
    known_calls: CallSpot | None = None
    #: Its own part of the session's count.
    loops_watched = 0
    #: A generator takes its names from its function, but a new machine from its code.
    is_renamed = False
    #: A stretch does all of its work, on arrays so large that the interpreter had better call it.
    is_fused_whole = False
    #: A whole file under `%run`, whose calls are looked at before its imports have run.
    is_script = False

    def __init__(
        self,
        session: Session,
        code: CodeType,
        statement: ast.mod,
        namespace: dict[str, Any] | None = None,
        cell: str = "",
    ) -> None:
        self.session, self.statement = session, statement
        #: Its globals.
        self.namespace = session.namespace if namespace is None else namespace
        self.code = weakref.ref(code)
        self.qualname, self.filename = code.co_qualname, code.co_filename
        #: The cell that last ran it. The file name cannot tell later: all `%time` cells share one.
        self.cell = cell or session.describe_cell(self.filename)
        self.is_function = is_function_code(code)
        self.sites: dict[Any, Any] = {}
        self.copies: dict[bool, CodeType | None] = {}
        #: For a statement, by how it was compiled: its latest copy, which may serve when its cell runs again.
        self.instrumented: dict[tuple[str, int], tuple[Instrumenter, CodeType]] = {}

    @property
    def is_timeit(self) -> bool:
        """Whether it is the function that `%timeit` wraps its statement in."""
        return (self.filename, self.qualname) == (TIMEIT_FILE, "inner")

    @cached_property
    def may_hold_work(self) -> bool:
        return (code := self.code()) is not None and may_hold_work(code)

    @cached_property
    def is_long_and_straight(self) -> bool:
        code = self.code()
        return code is not None and len(code.co_code) > _MAX_STRAIGHT_BYTES and not has_loop(code)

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
            return verdicts.SUSPENDS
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
        if code is None or function is None or not self._is_generator:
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
        self.copies, self.instrumented, self.sites, self.known_calls = {}, {}, {}, None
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
        self.sites, self.copies = {}, {}
        self.is_function = self.may_hold_work = True
        self.is_long_and_straight = False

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


class GeneratorExpression(WrittenDefinition):
    """It has no graph but those of its machine."""

    _is_generator = True

    def __init__(self, session: Session, scope: Scope) -> None:
        super().__init__(session, scope)
        self.obstacle = verdicts.SUSPENDS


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
