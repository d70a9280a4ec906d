"""The session interpreter. Its node-by-node evaluation of a lowered graph defines what the IR means."""

from __future__ import annotations

import builtins
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CellType, FunctionType
from typing import Any

from ..compiler.ir import op as ops
from ..compiler.ir import types
from ..compiler.ir.context import Profile
from ..compiler.ir.graph import Node, Value
from ..compiler.ir.op import Build
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.ops import frame as frame_ops
from ..compiler.ops import generic, iteration, library
from ..compiler.ops.frame import Ending
from ..compiler.passes.inline import MAX_DEPTH
from ..compiler.passes.link import contents_of
from . import crossing, frames, shortcuts
from .counters import COUNTERS
from .module import LinkedBody
from .stand_ins import CHANNEL, Role, operands_of

#: Iterations of an inner loop that are interpreted before the rest of it is left to bytecode.
_INNER_ITERATIONS = 6
#: Nodes in one run after which calls and loops are left to bytecode.
_PATIENCE = 3000
_SECONDS_PER_NODE = 15e-9


@dataclass
class Frame:
    body: LinkedBody
    node: Node
    values: dict[Value, Any]
    profile: Profile | None


@dataclass
class Outcome:
    """How the outermost graph stopped. `CONTINUE` means that it is back at the head of its loop."""

    ending: Ending
    #: The frame's variables; at the loop's head, all the arguments with which to enter it again.
    arguments: list[Any]
    result: Any = None


class HostError(Exception):
    """Carries an exception that has passed through stand-ins, and the variables that it left."""

    def __init__(self, error: BaseException, variables: list[Any] | None) -> None:
        self.error, self.variables = error, variables


def _make(function: Any, arguments: Sequence[Any]) -> Any:
    made = [_make(*item) if type(item) is Build else item for item in arguments]
    return tuple(made) if function is None else function(*made)


def host_failure(error: BaseException, body: LinkedBody, depths: tuple[int, int]) -> HostError:
    """Clean up after a stand-in raised, given the lengths of the channel's lists beforehand."""
    scope, (stack, records) = body.graph.scope, depths
    variables = frames.variables_at_failure(error, scope)
    if variables is None and scope.function is not None and len(CHANNEL.stack) > stack:
        variables = list(CHANNEL.stack[-1])
    del CHANNEL.stack[stack:], CHANNEL.records[records:]
    frames.remove_own_frames(error)
    return HostError(error, variables)


class Interpreter:
    def __init__(
        self, stack: list[Frame], base: int, body_of: Callable[[Any], LinkedBody | None], exhaustive: bool
    ) -> None:
        """Stand-ins are called from the frame `base`. Unless `exhaustive`, long work goes to bytecode."""
        self._stack, self._base, self._body_of, self._exhaustive = stack, base, body_of, exhaustive
        self._steps = 0
        self._iterations: dict[Node, int] = {}
        self._outcome: Outcome | None = None

    def run(self) -> Outcome:
        """Run to the outermost graph's end or its loop's head. The user's errors come as `HostError`."""
        stack = self._stack
        try:
            while self._outcome is None:
                frame = stack[-1]
                node = frame.node
                self._steps += 1
                if frame.profile is not None:
                    frame.profile.counts[node] = frame.profile.counts.get(node, 0) + 1
                _RULES.get(node.op, Interpreter._generic)(self, frame, node)
        except HostError:
            raise
        except BaseException as error:
            if frames.is_own_fault(error):
                COUNTERS["compiler_errors"] += 1
                raise
            interruption = error
        else:
            return self._outcome
        finally:
            COUNTERS["interpreted_nodes"] += self._steps
        return self.throw(interruption)

    def throw(self, error: BaseException) -> Any:
        """Raise `error` at the current node, as if a signal had come there."""
        namespace = self._stack[0].body.graph.scope.namespace
        frames.keep_frames(error, lambda frame: frame.f_globals is namespace)
        while len(self._stack[-1].node.locals) < len(self._stack[-1].body.graph.scope.variables):
            self._stack.pop()
        return self._host("throw", [error])

    def _go(
        self,
        frame: Frame,
        node: Node,
        following: Node,
        defined: Sequence[Value] = (),
        results: Sequence[Any] = (),
    ) -> None:
        values = frame.values
        values.update(zip(defined, results, strict=False))
        if frame.profile is not None and node.op not in _UNPROFILED:
            seen = frame.profile.types
            for value in defined:
                seen[value] = types.join(seen.get(value, ()), (types.atom_of(values[value]),))
        if isinstance(results, list):
            results.clear()
        frame.node = following
        for value in frame.body.deaths(node, following, defined):
            values.pop(value, None)

    def _give(self, frame: Frame, node: Node, results: list[Any]) -> None:
        self._go(frame, node, frame.body.successors[node], node.outputs, results)

    def _take(self, frame: Frame, node: Node, inputs: Sequence[Value]) -> list[Any]:
        """The operands, with the temporaries among them given up."""
        operands = [frame.values[value] for value in inputs]
        for value in frame.body.consumed(node):
            del frame.values[value]
        return operands

    def _host(self, role: Role, operands: list[Any], surrendered: Sequence[Value] = ()) -> Any:
        levels = [(frame.body, frame.node, frame.values.get) for frame in self._stack]
        channel = CHANNEL.stack
        depths = len(channel), len(CHANNEL.records)
        channel += crossing.arrange(levels, role, operands, _plain_make)
        operands.clear()
        for value in surrendered:
            self._stack[-1].values.pop(value, None)
        try:
            return frames.call_above(self._base, channel.pop())
        except BaseException as error:
            failure = host_failure(error, self._stack[0].body, depths)
        try:
            raise failure
        finally:
            del failure

    def _generic(self, frame: Frame, node: Node) -> None:
        operands = self._take(frame, node, operands_of(node))
        # Where the shortcut fails, the stand-in fails in the same way, and from the right frame.
        self._give(
            frame, node, operands if shortcuts.perform(node, operands) else [self._host("op", operands)]
        )

    def _constant(self, frame: Frame, node: Node) -> None:
        self._give(frame, node, [node.attrs["value"]])

    def _opaque(self, frame: Frame, node: Node) -> None:
        results = [self._host("op", self._take(frame, node, operands_of(node)), frame.body.rebound(node))]
        if node.op is generic.UNPACK:
            results.clear()
        if frame.body.stand_in(node, "op").has_record:
            results += CHANNEL.records.pop()
        self._give(frame, node, results)

    def _ended_by(self, frame: Frame, node: Node) -> None:
        self._give(frame, node, [frame.values[node.inputs[0]] == node.attrs["ending"]])

    def _bound(self, frame: Frame, node: Node) -> None:
        value, name = frame.values[node.inputs[0]], node.attrs["name"]
        results = [contents_of(value) if node.op is frame_ops.LOAD_CELL else value]
        del value
        if results[0] is UNBOUND_VALUE and name in frame.body.graph.scope.free:
            self._host("op", [])
        elif results[0] is UNBOUND_VALUE:
            message = f"cannot access local variable '{name}' where it is not associated with a value"
            self._host("throw", [UnboundLocalError(message)])
        self._give(frame, node, results)

    def _load_global(self, frame: Frame, node: Node) -> None:
        name = node.attrs["name"]
        results = [frame.body.graph.scope.namespace.get(name, vars(builtins).get(name, UNBOUND_VALUE))]
        self._give(frame, node, [self._host("op", [])] if results[0] is UNBOUND_VALUE else results)

    def _store(self, frame: Frame, node: Node) -> None:
        operands, name = self._take(frame, node, node.inputs), node.attrs["name"]
        if node.op is frame_ops.STORE_CELL:
            operands[1].cell_contents = operands[0]
        else:
            frame.body.graph.scope.namespace[name] = operands[0]
        operands.clear()
        self._give(frame, node, operands)

    def _new_cell(self, frame: Frame, node: Node) -> None:
        contents = [value for value in self._take(frame, node, node.inputs) if value is not UNBOUND_VALUE]
        self._give(frame, node, [CellType(*contents)])

    def _function(self, frame: Frame, node: Node) -> None:
        self._give(
            frame, node, [_make(*frame_ops.function_recipe(node, self._take(frame, node, node.inputs)))]
        )

    def _iter(self, frame: Frame, node: Node) -> None:
        operands = self._take(frame, node, node.inputs)
        recipe = iteration.recipe_of(operands)
        self._give(frame, node, [iteration.Parked(recipe) if recipe else self._host("op", operands)])

    def _step(self, frame: Frame, node: Node) -> None:
        source, position = (frame.values[value] for value in node.inputs)
        if type(source) is iteration.Parked:
            self._give(frame, node, [next(source.iterator(position), iteration.DONE)])
        else:
            self._give(frame, node, [self._host("op", [source])])

    def _item(self, frame: Frame, node: Node) -> None:
        results = self._take(frame, node, node.inputs)
        results[1] += 1
        self._give(frame, node, results)

    def _if(self, frame: Frame, node: Node) -> None:
        self._go(frame, node, node.blocks[0 if frame.values[node.inputs[0]] else 1].nodes[0])

    def _jump(self, frame: Frame, node: Node) -> None:
        assert node.target is not None
        passed = [frame.values[value] for value in node.inputs]
        self._go(frame, node, frame.body.successors[node.target], node.receivers, passed)

    def _repeat(self, frame: Frame, node: Node) -> None:
        """Enter a loop, or go back to its head."""
        loop = node.target or node
        body = loop.blocks[0]
        self._go(frame, node, body.nodes[0], body.params, [frame.values[value] for value in node.inputs])
        if loop is frame.body.graph.loop:
            if node is not loop and not self._exhaustive:
                cursor = frame.node.inputs if frame.node.op is iteration.STEP else ()
                self._outcome = Outcome(
                    Ending.CONTINUE, [frame.values[value] for value in (*frame.node.locals, *cursor)]
                )
        elif not self._exhaustive:
            self._iterations[loop] = done = 0 if node is loop else self._iterations.get(loop, 0) + 1
            if done >= _INNER_ITERATIONS or self._steps > _PATIENCE:
                self._hand_over(frame, loop)

    def _hand_over(self, frame: Frame, loop: Node) -> None:
        """Run the rest of an inner loop as bytecode, where it can get a region of its own."""
        head, body, started = frame.node, loop.blocks[0], time.perf_counter()
        operands = [frame.values[value] for value in head.inputs] if head.op is iteration.STEP else []
        left = (
            iteration.items_left(operands[0], operands[1])
            if operands and type(operands[0]) is iteration.Parked
            else None
        )
        frame.node = frame.body.at_head(loop)
        returned = [self._host("op", operands, body.params)]
        ending, *results = CHANNEL.records.pop()
        if frame.profile is not None:
            at_most = (time.perf_counter() - started) / (_SECONDS_PER_NODE * len(body.nodes))
            frame.profile.skipped[loop] = frame.profile.skipped.get(loop, 0) + (
                at_most if left is None else min(left, at_most)
            )
        if ending == Ending.RETURN:
            return self._leave(frame, head.locals, returned, dict(zip(body.params, results, strict=False)))
        results.append(ending == Ending.NORMAL)
        return self._go(frame, head, frame.body.successors[loop], loop.outputs, results)

    def _call(self, frame: Frame, node: Node) -> None:
        operands = self._take(frame, node, node.inputs)
        patient = (self._exhaustive or self._steps < _PATIENCE) and len(self._stack) <= MAX_DEPTH
        body = self._body_of(operands[0]) if patient and type(operands[0]) is FunctionType else None
        if body is None or any(body.graph.scope is outer.body.graph.scope for outer in self._stack):
            return self._give(frame, node, [self._host("op", operands)])
        if (arguments := _bind(body, operands, node.attrs["keywords"])) is None:
            return self._give(frame, node, [self._host("op", operands)])
        values = dict(zip(body.graph.params, arguments, strict=True))
        profile = frame.profile and frame.profile.callee(node, body)
        return self._stack.append(Frame(body, body.graph.body.nodes[0], values, profile))

    def _return(self, frame: Frame, node: Node) -> None:
        if node.op is ops.FINISH:
            ending = Ending.NORMAL if frame.values[node.inputs[0]] else Ending.BREAK
            self._outcome = Outcome(ending, [frame.values[value] for value in node.locals])
        else:
            self._leave(frame, node.locals, [frame.values[node.inputs[0]]], {})

    def _leave(
        self, frame: Frame, variables: Sequence[Value], results: list[Any], newer: dict[Value, Any]
    ) -> None:
        frame.values |= newer
        newer.clear()
        if len(self._stack) == 1:
            self._outcome = Outcome(Ending.RETURN, [frame.values[value] for value in variables], results[0])
            return
        self._stack.pop()
        for value in variables:
            frame.values.pop(value, None)
        frame.values.clear()
        self._give(self._stack[-1], self._stack[-1].node, results)


def _plain_make(function: Any, arguments: Sequence[Any]) -> Any:
    return tuple(arguments) if function is None else function(*arguments)


def _bind(body: LinkedBody, operands: list[Any], keywords: Sequence[str]) -> list[Any] | None:
    """The arguments of a function's graph; None where CPython is to complain or to collect keywords."""
    function, *given = operands
    binding = library.bind(body.graph.scope.function.args, len(given), keywords)
    defaults: dict[Any, Any] = dict(enumerate(function.__defaults__ or (), -len(function.__defaults__ or ())))
    defaults |= function.__kwdefaults__ or {}
    if binding is None or any(
        isinstance(source, library.Default) and source.key not in defaults for source in binding
    ):
        return None
    arguments = [
        given[source]
        if isinstance(source, int)
        else tuple(given[n] for n in source)
        if isinstance(source, list)
        else defaults[source.key]
        for source in binding
    ]
    return [*arguments, *(function.__closure__ or ())]


_UNPROFILED = {ops.CONST, ops.LOOP, iteration.STEP, *ops.TERMINATORS}
_RULES: dict[ops.Op, Callable[[Interpreter, Frame, Node], None]] = {
    ops.CONST: Interpreter._constant,
    ops.IF: Interpreter._if,
    ops.LOOP: Interpreter._repeat,
    ops.CONTINUE: Interpreter._repeat,
    ops.YIELD: Interpreter._jump,
    ops.BREAK: Interpreter._jump,
    ops.RETURN: Interpreter._return,
    ops.FINISH: Interpreter._return,
    frame_ops.OPAQUE: Interpreter._opaque,
    frame_ops.ENDED_BY: Interpreter._ended_by,
    frame_ops.BOUND: Interpreter._bound,
    frame_ops.LOAD_CELL: Interpreter._bound,
    frame_ops.LOAD_GLOBAL: Interpreter._load_global,
    frame_ops.STORE_GLOBAL: Interpreter._store,
    frame_ops.STORE_CELL: Interpreter._store,
    frame_ops.NEW_CELL: Interpreter._new_cell,
    frame_ops.FUNCTION: Interpreter._function,
    generic.UNPACK: Interpreter._opaque,
    generic.CALL: Interpreter._call,
    iteration.ITER: Interpreter._iter,
    iteration.STEP: Interpreter._step,
    iteration.ITEM: Interpreter._item,
}
