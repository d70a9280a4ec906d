"""Stand-ins: tiny functions that do one node's work in a frame that looks like the user's.

A stand-in has the user's file, name, position, globals and locals. So warnings, tracebacks and code
that inspects its caller need no help. Inlined callers get stand-ins too, which only call the next.
Operands come through a per-thread channel, so that they are not among the locals and have no
reference but the one on the stack.
"""

from __future__ import annotations

import ast
import builtins
import operator
import threading
from dataclasses import dataclass, replace
from types import CodeType, FunctionType
from typing import Any, Literal

from ..compiler.frontend.scope import Scope, all_arguments, in_frame
from ..compiler.frontend.spelling import attributes
from ..compiler.ir.graph import Node, SourceRange, Value
from ..compiler.ir.op import LOOP
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.ops import frame, generic, iteration, matching, protection, stars
from ..compiler.ops.frame import Ending
from .codegen import Splicer, expression, placed_at, spelled, statements
from .instrument import Instrumenter, Sites, changed

#: `op` does the node's work, `caller` calls the next stand-in, and `throw` raises its operand.
Role = Literal["op", "caller", "throw"]
_SHADOW = "cellgraph_shadow_"


class Channel(threading.local):
    def __init__(self) -> None:
        self.stack: list[Any] = []
        #: A stand-in with several results leaves them here, as a list.
        self.records: list[list[Any]] = []


CHANNEL = Channel()


class _Helpers:
    """What `ir.` means in an op's syntax. Those that run the user's code are builtins, which add no frame."""

    DONE, UNBOUND = iteration.DONE, UNBOUND_VALUE
    iter, next, slice, join = builtins.iter, builtins.next, builtins.slice, "".join
    special_method, is_sequence = protection.special_method, matching.is_sequence


for _op in generic.IN_PLACE.values():
    setattr(_Helpers, _op.name.removeprefix("py."), getattr(operator, _op.name.removeprefix("py.")))


@dataclass
class StandIn:
    code: CodeType
    #: None if it needs the frame's cells, and so must be made for each call.
    function: FunctionType | None
    defaults: tuple[None, ...] | None
    #: Where its closure's cells are among the frame's variables.
    cells: list[int]
    has_record: bool


def operands_of(node: Node) -> list[Value]:
    """The operands that the node's own stand-in takes. It finds the others among its variables."""
    if comprehension := node.attrs.get("_comprehension"):
        return node.inputs[: len(comprehension.operands)]
    if node.op in (frame.OPAQUE, frame.LOAD_CELL):
        return []
    return node.inputs[:1] if node.op in (frame.STORE_CELL, iteration.STEP) else node.inputs


class StandIns(dict[tuple[Node, Role], StandIn]):
    """The stand-ins of one graph, made on demand."""

    def __init__(self, sites: Sites, linker: object) -> None:
        """`linker.link(callee)` gives the function that a call should really run."""
        self._sites, self._linker = sites, linker
        #: Most stand-ins differ from another only in position, and moving one is far cheaper than compiling.
        self._by_source: dict[Any, StandIn] = {}

    def __missing__(self, key: tuple[Node, Role]) -> StandIn:
        node, role = key
        if role == "op" and node.op in (frame.OPAQUE, LOOP, protection.HANDLE):
            found = _Writer(self._sites, node, self._linker).write(role)
        else:
            attrs = (
                (node.op, len(node.inputs), len(node.outputs), *attributes(node).items())
                if role == "op"
                else role
            )
            if attrs not in self._by_source:
                self._by_source[attrs] = _Writer(self._sites, node, self._linker).write(role)
            found = replace(self._by_source[attrs], code=placed_at(self._by_source[attrs].code, node.range))
        if not found.cells:
            found.function = FunctionType(found.code, self._sites.scope.namespace, None, found.defaults)
        self[key] = found
        return found


def whole_function(sites: Sites) -> StandIn:
    """An instrumented function that takes its variables as a stand-in does."""
    function = sites.scope.function
    assert function is not None
    return _Writer(sites, Node(frame.OPAQUE, (), SourceRange.of(function), 0), None).write_whole()


def whole_generator(sites: Sites, statements: list[ast.stmt]) -> CodeType:
    """Its variables are all cells, so it takes none."""
    return _Writer(sites, Node(frame.OPAQUE, (), SourceRange.of(statements[0]), 0), None).write_generator(
        statements
    )


class _Writer:
    def __init__(self, sites: Sites, node: Node, linker: object) -> None:
        self._sites, self._scope, self._node, self._at = sites, sites.scope, node, node.range
        self._splicer = Splicer()
        self._channel, self._helpers = self._splicer.token(CHANNEL), self._splicer.token(_Helpers)
        self._take, self._record = f"{self._channel}.stack.pop()", f"{self._channel}.records[-1]"
        self._linker = linker
        self._has_record = False

    def write(self, role: Role) -> StandIn:
        return self._compiled(self._work(role))

    def write_whole(self) -> StandIn:
        assert self._scope.function is not None
        return self._compiled(Instrumenter(self._sites, self._splicer).rewrite(self._scope.function.body))

    def write_generator(self, statements: list[ast.stmt]) -> CodeType:
        body = Instrumenter(self._sites, self._splicer, loops=False).rewrite(statements)
        return self._function(self._scope, body, takes_variables=False)

    def _compiled(self, work: ast.expr | list[ast.stmt]) -> StandIn:
        scope = self._scope
        if scope.function is not None:
            body: list[Any] = (
                [ast.copy_location(ast.Return(work), work)] if isinstance(work, ast.expr) else work
            )
            code = self._function(scope, body)
        elif isinstance(work, ast.expr):
            code = self._splicer.compile(ast.Expression(work), scope, "eval")
        else:
            code = self._splicer.compile(ast.Module(work, []), scope, "exec")
        defaults = (None,) * code.co_argcount or None
        cells = list(map(scope.variables.index, code.co_freevars))
        return StandIn(code, None, defaults, cells, self._has_record)

    def _function(self, scope: Scope, body: list[ast.stmt], takes_variables: bool = True) -> CodeType:
        """It keeps the parameters for tracebacks to show, but is called without arguments."""
        assert scope.function is not None
        signature, plain = scope.function.args, list(map(spelled, scope.plain))

        def parameter(arg: ast.arg | None) -> str:
            return "" if arg is None else _SHADOW * (arg.arg in scope.cells) + spelled(arg.arg)

        named = [parameter(arg) for arg in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)]
        named += [
            mark + parameter(arg) for mark, arg in (("*", signature.vararg), ("**", signature.kwarg)) if arg
        ]
        # No call comes before the variables are bound, so a signal cannot strand them.
        prologue = [
            f"[{', '.join(plain)}] = {self._channel}.stack[-1]",
            f"del {self._channel}.stack[-1]",
        ] * takes_variables
        prologue += [f"del {parameter(arg)}" for arg in all_arguments(signature) if arg.arg in scope.cells]
        prologue += [f"if {name} is {self._helpers}.UNBOUND: del {name}" for name in plain * takes_variables]
        arguments = expression(f"lambda {', '.join(named)}: 0", self._at).args
        code = self._splicer.compile_function(
            scope, arguments, self._parse("\n".join(prologue)) + body, scope.cells
        )
        return code.replace(co_varnames=tuple(name.removeprefix(_SHADOW) for name in code.co_varnames))

    def _parse(self, source: str) -> list[Any]:
        return statements(source, self._at)

    def _work(self, role: Role) -> ast.expr | list[ast.stmt]:
        node, take = self._node, self._take
        if role == "throw":
            return self._parse(f"raise {take}")
        if role == "caller":
            return self._parse(f"{take}()")[0].value
        if node.op is frame.OPAQUE:
            instrumenter = Instrumenter(self._sites, self._splicer)
            for operand in getattr(node.attrs.get("_comprehension"), "operands", ()):
                instrumenter.given[operand] = expression(take, SourceRange.of(operand))
            tree = instrumenter.rewrite(node.attrs["_tree"])
            return self._opaque(tree, node.attrs["_jumps"], node.attrs["_rebinds"])
        if node.op is protection.HANDLE:
            return self._opaque(self._clauses(), node.attrs["_jumps"], node.attrs["_rebinds"])
        if node.op is LOOP:
            return self._opaque(self._rest_of_loop(), True, node.attrs["_carried"])
        if node.op is generic.UNPACK:
            self._has_record = True
            count, starred = len(node.outputs), node.attrs.get("starred")
            targets = ", ".join("*" * (n + 1 == starred) + f"{self._record}[{n}]" for n in range(count))
            return self._parse(f"{self._channel}.records += [[None] * {count}]\n[{targets}] = {take}")
        return self._generic()

    def _generic(self) -> ast.expr | list[ast.stmt]:
        node = self._node
        source = node.op.source(node, [f"_{n}" for n in range(len(node.inputs))])
        (tree,) = self._parse(source)
        if node.op not in (frame.LOAD_GLOBAL, frame.LOAD_CELL):
            tree = _Operands(self._take, self._helpers, self._at).visit(tree)
        if node.op is generic.JOIN:
            tree.value.args = [ast.copy_location(ast.List(tree.value.args, ast.Load()), tree)]
        elif node.op is generic.CALL:
            link = "link_starred" if stars.has_stars(node.attrs["keywords"]) else "link"
            tree.value.func = expression(
                f"{self._splicer.token(self._linker)}.{link}({self._take})", self._at
            )
        return tree.value if node.outputs else [tree]

    def _clauses(self) -> Any:
        """The statement, with a body that only fails. A `with` is given a manager that has been entered."""
        tree, failing = self._node.attrs["_tree"], self._parse(f"{self._take}()")
        if isinstance(tree, ast.With):
            manager = expression(self._take, SourceRange.of(tree.items[0].context_expr))
            return changed(tree, items=[ast.withitem(manager, None)], body=failing)
        clauses = Instrumenter(self._sites, self._splicer).rewrite(changed(tree, body=[], orelse=[]))
        return changed(clauses, body=failing)

    def _rest_of_loop(self) -> ast.stmt:
        """The loop from its head, as bytecode. Running to its end counts as ending normally."""
        tree, instrumenter = self._node.attrs["_tree"], Instrumenter(self._sites, self._splicer)
        loop = type(tree)(
            **{name: instrumenter.rewrite(field, None) for name, field in ast.iter_fields(tree)}
        )
        ast.copy_location(loop, tree)
        site = self._splicer.token(self._sites.loop_site(tree))
        loop.orelse = self._parse(f"{self._record}[0] = {int(Ending.NORMAL)}; break") if tree.orelse else []
        iterable = expression(f"{site}.resume({self._take}, {self._take}, {instrumenter.cells})", self._at)
        rest = instrumenter.loop(loop, site, "with", iterable)
        wrapper: ast.If = self._parse("if 1: pass\nelse: pass")[0]
        wrapper.body = [rest, *self._parse("break")]
        return wrapper

    def _opaque(self, tree: Any, jumps: bool, rebinds: list[str]) -> ast.expr | list[ast.stmt]:
        if not jumps and not rebinds:
            return tree if isinstance(tree, ast.expr) else [tree]
        self._has_record, record = True, self._record
        body = [ast.copy_location(ast.Return(tree), tree) if isinstance(tree, ast.expr) else tree]
        if jumps:
            # A loop of one turn gives `break` and `continue` something to act on.
            once = self._parse(
                f"for () in ((),): {record}[0] = {int(Ending.NORMAL)}; break\n"
                f"else: {record}[0] = {int(Ending.CONTINUE)}\n"
                f"if {record}[0] == {int(Ending.RETURN)}: {record}[0] = {int(Ending.BREAK)}"
            )
            once[0].body[:0] = body
            body = once
        start, *saves = self._parse(
            f"{self._channel}.records += [{[int(Ending.RETURN)] * jumps}]"
            + "".join(
                f"\ntry: {record} += [{name}]\nexcept: {record} += [{self._helpers}.UNBOUND]"
                for name in map(spelled, rebinds)
            )
        )
        # A `finally` clause would move `f_lineno` from a line that fails, so only a `return` gets one.
        if not saves or not any(isinstance(node, ast.Return) for node in in_frame(body)):
            return [start, *body, *saves]
        (guard,) = self._parse("try: pass\nfinally: pass")
        guard.body, guard.finalbody = body, saves
        return [start, guard]


class _Operands(ast.NodeTransformer):
    """Fills in an op's syntax."""

    def __init__(self, take: str, helpers: str, at: SourceRange) -> None:
        self._take, self._helpers, self._at = take, helpers, at

    def visit_Name(self, node: ast.Name) -> Any:
        if isinstance(node.ctx, ast.Store):
            return node
        return expression(self._helpers if node.id == "ir" else self._take, self._at)
