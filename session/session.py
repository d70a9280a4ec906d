"""A session: one namespace, the code that has been compiled for it, and the mode."""

from __future__ import annotations

import ast
import builtins
import sys
import time
import traceback
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import decode_source
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, cast

from ..compiler.frontend.comprehensions import Comprehension
from ..compiler.frontend.scope import Loop, Scope, in_frame, loops_over_set_display, needs_real_frame
from ..compiler.native import collector, container_layout, functools_layout, jit, layout, pool
from ..compiler.native.teams import privacy
from ..compiler.native.thread_limits import THREAD
from ..compiler.ops import array_ops_are_awaited, awaited_modules
from ..compiler.passes.link import Live
from ..compiler.passes.pipeline import Program
from . import file_source, frames, limits, progress, redirection, switching, verdicts
from .background import BACKGROUND
from .brief_statements import is_brief
from .call_site import CallSite, is_under_way
from .call_spot import CallSpot
from .callee_guess import may_call_users
from .codegen import Splicer, may_hold_work
from .comprehension_site import ComprehensionSite
from .counters import COUNTERS
from .definition import Definition
from .error_state import numpy_errors_now, warnings_are_inert
from .foresight import MAKERS, array_class, may_meet_arrays
from .guard import Guard
from .handovers import Handovers
from .hot_spot import HotSpot
from .instrument import Instrumenter
from .journal import Journal
from .ledger import Ledger
from .module import TELLING_NAMES, SessionModule
from .plans import LinkedBody
from .redirection import REDIRECTED
from .sampler import SAMPLER
from .sites import LoopSite
from .stretch_marks import StretchMarker, is_worth_marking
from .tiering import NEGLIGIBLE_SECONDS, least_elements

if TYPE_CHECKING:
    from .gradients.specialised import Versions

_MONITORING = getattr(sys, "monitoring", None)
_DEFINITIONS = frozenset((ast.FunctionDef, ast.ClassDef))
SESSIONS: weakref.WeakSet[Session] = weakref.WeakSet()


def is_being_traced() -> bool:
    if sys.gettrace() is not None or sys.getprofile() is not None:
        return True
    return _MONITORING is not None and any(map(_MONITORING.get_tool, range(6)))


class Session:
    def __init__(self, namespace: dict[str, Any], mode: str = "auto") -> None:
        self.namespace, self.mode = namespace, mode
        #: Whether a shell gives it its cells. It then serves `jit` functions too.
        self.has_shell = False
        #: Turns a file name into the words that the user knows it by.
        self.describe_cell: Callable[[str], str] = str
        #: Whether a debugger wants the code to run as it was written.
        self.is_debugging: Callable[[], bool] = bool
        self.module, self.ledger, self.guard = SessionModule(self), Ledger(), Guard()
        self.journal = Journal()
        #: The sites that have been switched off, or have used some allowance, until the next cell.
        self.sleepers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.examined: weakref.WeakSet[HotSpot] = weakref.WeakSet()
        self.errors: deque[dict[str, Any]] = deque(maxlen=50)
        self.loops_watched, self.handovers = 0, Handovers(self)
        #: The versions of the gradients that were taken most lately, oldest first.
        self.sweeps: OrderedDict[Any, Versions] = OrderedDict()
        #: By its address, the code that gradients have looked into and that `module` does not have.
        self.differentiated: dict[int, tuple[weakref.ref[CodeType], Definition | None]] = {}
        #: Whether this cell may meet large arrays. Until it may, nothing is spent on marking stretches.
        self.expects_arrays = False
        #: Why nothing is compiled on this Python; empty if it can be.
        self.unsupported = ""
        try:
            layout.check_frames()
        except layout.UnknownLayoutError as error:
            self.unsupported = str(error)
        SESSIONS.add(self)

    @property
    def is_active(self) -> bool:
        return not self.hindrance

    @property
    def hindrance(self) -> str:
        """Why it is not active; empty if it is."""
        if self.mode == "off":
            return "the mode was off"
        if self.unsupported:
            return f"nothing is compiled on this Python: {self.unsupported}"
        if is_being_traced() or self.is_debugging():
            return "a debugger, profiler or tracer was active"
        if THREAD.has_small_stack:
            return "its thread had a stack of under 512 kB"
        found = self.namespace.get("__builtins__", builtins)
        if found is not builtins and found is not vars(builtins):
            return "the notebook had replaced `__builtins__`"
        return ""

    def safepoint(self) -> bool:
        """Running this lets signal handlers and other threads in. Returns whether native code must stop."""
        progress.catch_up()
        return not self.is_active

    def begin_cell(self) -> None:
        BACKGROUND.drop_idle_jobs()
        switching.restore()
        pool.refresh()
        self.module.files.begin_cell()
        self.module.release_dead()
        self.handovers.begin_cell()
        self.ledger.begin_cell()
        self.expects_arrays = False
        for site in redirection.members(self.sleepers):
            site.wake()
        self.sleepers.clear()
        self.journal.begin_cell(redirection.members(self.examined), self.hindrance)
        if self.mode == "auto" and not self.unsupported:
            SAMPLER.start(self)

    def end_cell(self) -> None:
        """The user is reading the result, so this is the time to polish the drafts."""
        SAMPLER.stop()
        self.journal.end_cell()
        collector.collect_if_overdue()
        redirection.polish()
        names = awaited_modules() if self.mode == "auto" else []
        if names and (self.module.function_names or array_ops_are_awaited()):
            # They would be a fifth of the wait for the first region.
            BACKGROUND.submit(partial(_prepare, _load_ahead, names), urgent=False)
        regions = [(spot, region) for spot in redirection.members(self.examined) for region in spot.regions]
        if any(region.teams for _, region in regions):
            privacy.count_bystanders()
        for spot, region in regions:
            if region.is_draft and region.seconds > NEGLIGIBLE_SECONDS:
                spot.polish(region, urgent=False)
            spot.order_team(region, urgent=False)

    def prepare(self, code: CodeType, tree: ast.mod, mode: str, flags: int = 0) -> CodeType:
        """The code to run in place of `code`, which CPython compiled from `tree`."""
        if self.unsupported or type(self.namespace) is not dict:
            self.journal.note_statement(code.co_filename, tree)
            return code
        module, names = self.module, code.co_names
        if not TELLING_NAMES.isdisjoint(names):
            module.note_names(code)
        if self.mode == "auto" and is_brief(tree, code, self.namespace, module.function_names):
            self.journal.note_statement(code.co_filename, tree, None, True)
            if not self.expects_arrays and not MAKERS.isdisjoint(names):
                self.expects_arrays = array_class() is not None
            return code
        only_defines = type(tree) is ast.Module and _DEFINITIONS.issuperset(map(type, tree.body))
        has_stretches = not only_defines and self._has_stretches(code, tree)
        if not (only_defines or has_stretches or may_hold_work(code)):
            self.journal.note_statement(code.co_filename, tree)
            return code
        code, statement = module.add_statement(code, tree)
        self.journal.note_statement(code.co_filename, tree, statement)
        return code if only_defines else self._instrumented(code, statement, mode, flags, has_stretches)

    def prepare_script(self, code: CodeType, source: bytes, namespace: dict[str, Any]) -> CodeType:
        """The same for a whole file, which is to run with the globals `namespace`."""
        if type(namespace) is not dict or not may_hold_work(code):
            return code
        try:
            tree = file_source.script_tree(decode_source(source), code.co_filename)
        except (SyntaxError, ValueError, RecursionError):
            return code  # CPython lets some faults of encoding pass in a comment.
        has_stretches = self._has_stretches(code, tree)
        code, statement = self.module.add_statement(code, tree, namespace)
        self.journal.note_statement(code.co_filename, tree, statement)
        return self._instrumented(code, statement, "exec", 0, has_stretches)

    def _instrumented(
        self, code: CodeType, statement: Definition, mode: str, flags: int, has_stretches: bool
    ) -> CodeType:
        if not self.is_active:
            self.journal.run.hindrance = self.hindrance
            return code
        splicer = Splicer()
        try:
            known = None if has_stretches else statement.instrumented.get((mode, flags))
            if known and known[0].would_do_the_same:
                return known[1]
            # In `single` mode the statements of a loop display their values, which graphs do not model.
            instrumenter = Instrumenter(statement, splicer, loops=mode == "exec")
            rewritten = instrumenter.rewrite(statement.statement)
            if has_stretches:
                code = StretchMarker(statement, instrumenter, splicer).top_level(rewritten, mode, flags)
            elif rewritten is not statement.statement:
                code = splicer.compile(rewritten, statement.scope, mode, flags)
            statement.copies[has_stretches] = code
            if not has_stretches:
                statement.instrumented[mode, flags] = instrumenter, code
            return code
        except (SyntaxError, RecursionError):
            return code  # The rewritten code went past one of CPython's limits on nesting.
        except Exception as error:
            self.compiler_failed(error, statement, code.co_firstlineno)
            return code

    def _has_stretches(self, code: CodeType, tree: ast.mod) -> bool:
        if self.mode not in ("auto", "eager") or not may_meet_arrays(
            code, self.namespace, least_elements(self.mode)
        ):
            return False
        self.expects_arrays = True
        try:
            return is_worth_marking(self, tree)
        except RecursionError:
            return False
        except Exception as error:
            self.compiler_failed(error, Definition(self, code, tree), code.co_firstlineno)
            return False

    def with_stretches(
        self, definition: Definition, instrumenter: Instrumenter, splicer: Splicer, body: list[ast.stmt]
    ) -> list[ast.stmt]:
        return StretchMarker(definition, instrumenter, splicer).function(body)

    def link(self, callee: Any) -> Any:
        """The function to call in place of `callee`: a way to native code, or its instrumented copy."""
        function = callee.__func__ if type(callee) is MethodType else callee
        if type(function) is not FunctionType:
            if self.mode == "eager" and functools_layout.is_cache(callee):
                self._arm(callee)
            return callee
        if id(function) in REDIRECTED:
            return redirection.through_slot(callee)
        definition = self.module.definition_of(function) or self._read_if_promising(function)
        # Near the limit only the user's own code runs, so that it is what meets the limit.
        if definition is None or frames.is_near_recursion_limit():
            return callee
        if self.mode == "eager" and is_under_way(function) and (spot := self.call_spot(function)):
            spot.arm()
        if (spot := definition.known_calls) is not None and spot.is_armed:
            spot.offer(function)
            if id(function) in REDIRECTED:
                return redirection.through_slot(callee)
        copy = self.copy_to_call(function, definition)
        return (
            callee if copy is function else copy if function is callee else MethodType(copy, callee.__self__)
        )

    def link_starred(self, callee: Any) -> Any:
        """Errors in spreading stars name the callee, and such a call goes through its slot anyway."""
        linked = self.link(callee)
        return callee if type(linked) is partial else linked

    def copy_to_call(self, function: FunctionType, definition: Definition) -> FunctionType:
        """The function with its instrumented code, or itself if there is nothing in it to watch."""
        if not self.is_active or (code := self.copy_of(definition)) is None:
            return function
        copy = FunctionType(
            code, definition.namespace, function.__name__, function.__defaults__, function.__closure__
        )
        copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
        return copy

    def _read_if_promising(self, function: FunctionType) -> Definition | None:
        if frames.is_near_recursion_limit() or not self.module.is_unread(function) or not self.is_active:
            return None
        files, started = self.module.files, time.perf_counter()
        if self.mode == "auto" and not files.is_worth_reading(function):
            return None
        if definition := self.module.find(function):
            self.copy_of(definition)
        files.spent += time.perf_counter() - started
        return definition

    def copy_of(self, definition: Definition) -> CodeType | None:
        try:
            return definition.copy(self.expects_arrays)
        except RecursionError:
            return None
        except Exception as error:
            definition.copies = dict.fromkeys((False, True))
            self.compiler_failed(error, definition, definition.scope.first_line)
            return None

    def live(self, arguments: list[Any], scope: Scope | None = None) -> Live:
        """For a graph of `scope`, which is a cell's unless it is given."""
        namespace = self.namespace if scope is None else scope.namespace
        return Live(
            namespace,
            arguments,
            self.module.body_of,
            numpy_errors=numpy_errors_now(),
            warnings_are_inert=warnings_are_inert,
        )

    def body_to_interpret(self, function: Any) -> LinkedBody | None:
        try:
            return self.module.body_of(function) if self.is_active else None
        except RecursionError:
            return None

    def lowers(self, spot: HotSpot) -> bool:
        try:
            if not spot.is_too_long:
                return True
            spot.sleep(limits.TOO_LONG)
        except RecursionError:
            spot.sleep(verdicts.TOO_DEEP)
        except Exception as error:
            spot.fail(error)
        return False

    def compiler_failed(self, error: Exception, definition: Definition, line: int) -> None:
        """Record a bug in the compiler. Only `auto` mode hides it."""
        if isinstance(error, layout.UnsupportedError):
            self.unsupported = str(error)
            return
        if not frames.is_own_fault(error):
            raise error
        self.record_failure(error, definition.cell, line)
        if self.mode != "auto":
            raise error

    def record_failure(self, error: Exception, cell: str, line: int) -> None:
        COUNTERS["compiler_errors"] += 1
        details = "".join(traceback.format_exception(error))
        self.errors.append({"cell": cell, "line": line, "traceback": details})

    def call_spot(self, function: Any) -> CallSpot | None:
        """What decides about the whole calls of a function, if a graph can run it."""
        definition = self.module.find(function)
        return (
            None
            if definition is None
            or not definition.is_function
            or definition.is_long_and_straight
            or definition.obstacle
            else definition.calls
        )

    def note_uses(self, program: Program) -> None:
        """What is still referred to is partitioned on its own; in `auto` mode, once it proves hot."""
        for body in program.inlined:
            if (spot := cast("LinkedBody", body).definition.known_calls) is not None:
                spot.seconds = 0.0
        for body in program.referred if self.mode == "eager" else ():
            cast("LinkedBody", body).definition.calls.arm()

    def _arm_arguments(self, scope: Scope, call: ast.Call) -> None:
        """`eager` mode does not wait for a function that is handed to a library to prove hot."""
        for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
            if isinstance(argument, ast.Name):
                self._arm(scope.namespace.get(argument.id))
        if isinstance(call.func, ast.Name) and functools_layout.is_cache(scope.namespace.get(call.func.id)):
            self._arm(scope.namespace[call.func.id])

    def _arm(self, callee: Any) -> None:
        function = functools_layout.function_of(callee) if functools_layout.is_cache(callee) else callee
        if type(function) is FunctionType and (spot := self.call_spot(function)):
            spot.offer(function)
            spot.arm()

    def new_call_spot(self, definition: Definition) -> CallSpot:
        return CallSpot(definition)

    def new_loop_site(self, definition: Definition, tree: Loop) -> LoopSite | None:
        in_function = definition.scope.function is not None
        if needs_real_frame([tree], in_function) or _is_timeit_loop(definition, tree):
            return None
        if loops_over_set_display(tree):
            return None
        inside = list(in_frame(tree.body))
        calls = (definition.call_site(node) for node in inside if isinstance(node, ast.Call))
        return LoopSite(
            definition,
            tree,
            not any(isinstance(node, ast.For | ast.While | ast.comprehension) for node in inside)
            and not any(calls),
        )

    def new_comprehension_site(self, outer: Definition, found: Comprehension) -> ComprehensionSite | None:
        site = ComprehensionSite(outer, found)
        return None if site.is_surely_short else site

    def new_call_site(self, caller: Definition, tree: ast.Call) -> CallSite | None:
        if self.mode == "eager":
            self._arm_arguments(caller.scope, tree)
        has_stars = any(isinstance(arg, ast.Starred) for arg in tree.args) or any(
            not k.arg for k in tree.keywords
        )
        return CallSite(caller, has_stars) if may_call_users(caller, tree) else None


def start_llvm_ahead() -> None:
    """For a notebook that has said that it will need native code."""
    if not jit.is_loaded() and any(s.has_shell and s.mode == "auto" for s in list(SESSIONS)):
        BACKGROUND.submit(partial(_prepare, jit.start))


def _load_ahead(names: list[str]) -> None:
    jit.import_ahead(names)
    container_layout.is_known()  # Its probes would be a third of a first try at compiling.


def _prepare(step: Callable[..., None], *arguments: Any) -> None:
    with suppress(Exception):  # The first compilation will meet it again, and record it.
        step(*arguments)


def _is_timeit_loop(definition: Definition, tree: Loop) -> bool:
    """`%timeit` must really repeat the statement, so its own loop is never compiled."""
    return definition.is_timeit and ast.unparse(getattr(tree, "iter", tree)) == "_it"
