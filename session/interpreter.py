"""The session interpreter. Its node-by-node evaluation of a lowered graph defines what the IR means."""

from __future__ import annotations

import cmath
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import length_hint
from types import CellType, FunctionType
from typing import Any

from ..compiler import protocols
from ..compiler.frontend.comprehensions import Comprehension
from ..compiler.ir import op as ops
from ..compiler.ir import types
from ..compiler.ir.context import Manner, Profile
from ..compiler.ir.graph import Node, Value
from ..compiler.ir.op import Build
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.ops import frame as frame_ops
from ..compiler.ops import generators, generic, iteration, protection, recipes, stars
from ..compiler.ops.frame import Ending
from ..compiler.passes import recursion
from ..compiler.passes.inline import MAX_DEPTH
from . import crossing, dispatch, frames, lazy_calls, profiling, progress, routes, unwinding, updates
from .counters import COUNTERS
from .definition import Definition
from .foresight import foreseen_profile
from .outcomes import Frame, HostError, Outcome, host_failure
from .plans import Edge, LinkedBody, Plan
from .shortcuts import DECLINED
from .stand_ins import CHANNEL, Role

#: Iterations of an inner loop that are interpreted before the rest of it is left to bytecode.
_INNER_ITERATIONS = 6
#: Calls and loops are left to bytecode after so many nodes that a profile had, or so many in all.
_PATIENCE, _MAX_STEPS = 3000, 20_000
#: Frames of a recursion that are followed. This must be within the headroom that native code leaves.
_DEEPEST = 32
_SECONDS_PER_NODE = 15e-9
_SIZED: list[Any] = [set(), {}, {0: 0}.values(), {0: 0}.items(), "", deque()]
_SIZED_ITERATORS = [type(iter(sample)) for sample in _SIZED]


class Interpreter:
    def __init__(
        self,
        stack: list[Frame],
        base: frames.Base,
        body_of: Callable[[Any], LinkedBody | None],
        exhaustive: bool,
    ) -> None:
        """Stand-ins are called from the frame `base`. Unless `exhaustive`, long work goes to bytecode."""
        self._stack, self._base, self._body_of, self._exhaustive = stack, base, body_of, exhaustive
        self.steps = 0
        #: The step at which a profile last gained a node.
        self._discovery = 0
        self._iterations: dict[Node, int] = {}
        self._outcome: Outcome | None = None
        for frame in stack:
            profiling.note_unseen(frame)

    def run(self) -> Outcome:
        """Run to the outermost graph's end or its loop's head. The user's errors come as `HostError`."""
        try:
            while True:
                with suppress(unwinding.Unwound):
                    return self._run()
        finally:
            COUNTERS["interpreted_nodes"] += self.steps

    def _run(self) -> Outcome:
        stack, depths = self._stack, (len(CHANNEL.stack), len(CHANNEL.records))
        try:
            while self._outcome is None:
                frame = stack[-1]
                plan = self._take_shortcuts(frame)
                _RULES.get(frame.node.op, Interpreter._generic)(self, frame, plan)
        except (HostError, unwinding.Unwound):
            raise
        except BaseException as error:
            if frames.is_own_fault(error):
                COUNTERS["compiler_errors"] += 1
                raise
            interruption = error
        else:
            return self._outcome
        # It may have come on the way to a stand-in, or back from one.
        del CHANNEL.stack[depths[0] :], CHANNEL.records[depths[1] :]
        return self._throw(interruption)

    def throw(self, error: BaseException) -> Outcome:
        """Raise `error` at the current node, as if a signal had come there, and run on if it is handled."""
        with suppress(unwinding.Unwound):
            self._throw(error)
        return self.run()

    def _throw(self, error: BaseException) -> Any:
        frames.keep_users_frames(error, self._stack[0].body.graph.scope.namespace)
        while len(self._stack[-1].node.locals) < len(self._stack[-1].body.graph.scope.variables):
            # The frame is not complete yet, so the error is its caller's.
            if len(self._stack) == 1:
                raise HostError(error, None)
            self._stack.pop()
        # CPython takes a signal at a loop's jump back, never between two operators.
        self._stack[-1].node = self._stack[-1].body.at_loop_line(self._stack[-1].node)
        return self._host("throw", [error])

    def _take_shortcuts(self, frame: Frame) -> Plan:
        """Perform nodes until one has no shortcut for its operands, and give that one's plan."""
        plans, values, profile = frame.body.plans, frame.values, frame.profile
        while self._exhaustive and profile is None:
            if (plan := plans[frame.node]).route is None:
                plan.visits += 1
                if plan.visits < routes.VISITS:
                    break
                plan.route = routes.route_from(frame.node, plans)
            if (stopped := plan.route(self, frame, values)) is not None:
                return stopped
        while True:
            plan = plans[frame.node]
            self.steps += 1
            if profile is not None:
                profile.counts[frame.node] = count = profile.counts.get(frame.node, 0) + 1
                if count == 1:
                    self._discovery = self.steps
                if frame.node.op in protocols.DISPATCHING:
                    profiling.note_receiver(frame, profile)
            if (shortcut := plan.shortcut) is not None:
                values[plan.result] = shortcut(values)
                if values[plan.result] is DECLINED:
                    return plan
                if profile is not None:
                    profiling.note_types(frame)
                edge = plan.edges[0]
            elif frame.node.op is ops.IF:
                edge = plan.edges[0 if values[plan.operands[0]] else 1]
            else:
                return plan
            frame.node = edge.following
            for value in edge.dead:
                del values[value]

    def _go(self, frame: Frame, edge: Edge, results: list[Any]) -> None:
        values = frame.values
        if results:
            position = 0
            for value in edge.defined:
                values[value] = results[position]
                position += 1  # noqa: SIM113 - Several times quicker than `zip` or `enumerate` for so few.
            results.clear()
            if frame.profile is not None:
                profiling.note_types(frame)
        frame.node = edge.following
        for value in edge.dead:
            values.pop(value, None)

    def _take(self, frame: Frame, plan: Plan) -> list[Any]:
        """The operands, with the temporaries among them given up."""
        operands = [*map(frame.values.__getitem__, plan.operands)]
        for value in plan.consumed:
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
        node, profile, started = self._stack[-1].node, self._stack[-1].profile, time.perf_counter()
        try:
            return frames.call_above(self._base, channel.pop())
        except BaseException as error:
            is_covered = unwinding.unwind(error, self._stack, depths)
            failure = unwinding.Unwound() if is_covered else host_failure(error, self._stack[0].body, depths)
        finally:
            if profile is not None:
                profile.seconds[node] = profile.seconds.get(node, 0.0) + time.perf_counter() - started
        try:
            raise failure
        finally:
            del failure

    def _generic(self, frame: Frame, plan: Plan) -> None:
        if frame.update is not None and frame.update[0] is frame.node:
            self._report_update(frame, plan, frame.update[1])
            return
        if self._enter(frame, plan):
            return
        operands = self._take(frame, plan)
        may_warn = frame.profile is not None and _are_finite(operands[frame.node.op is generic.CALL :])
        results = [self._host("op", operands)]
        if may_warn and types.atom_of(results[0], 0) in types.BY_CHAR.values() and not _are_finite(results):
            frame.body.warned.add(frame.node)
        self._go(frame, plan.edges[0], results)

    def _report_update(self, frame: Frame, plan: Plan, faults: int) -> None:
        frame.update, results = None, self._take(frame, plan)[:1]
        self._host("op", updates.witnesses(frame.node.op, faults, results[0]))
        self._go(frame, plan.edges[0], results)

    def _comprehend(self, frame: Frame, plan: Plan, found: Comprehension) -> bool:
        values = frame.values
        if not found.suits([values[operand] for operand in plan.operands]):
            if frame.profile is not None:
                frame.profile.unsuited.add(frame.node)
            return False
        if not self._is_patient or (body := self._body_of(found)) is None:
            return False
        variables = dict(zip(found.outer.variables, frame.node.locals, strict=True))
        captured = [values[variables[name]] for name in found.captured]
        self._push(frame, body, [*found.passed(self._take(frame, plan)), *captured], Manner.CALL)
        return True

    def _opaque(self, frame: Frame, plan: Plan) -> None:
        if (found := frame.node.attrs.get("_comprehension")) and self._comprehend(frame, plan, found):
            return
        results = [self._host("op", self._take(frame, plan), plan.rebound)]
        if frame.body.stand_ins[frame.node, "op"].has_record:
            results += CHANNEL.records.pop()
        frame.node = frame.node.attrs.get("_whole", frame.node)
        self._go(frame, plan.edges[0], results)

    def _manager_method(self, frame: Frame, plan: Plan) -> None:
        results = [self._host("op", self._take(frame, plan))]
        if not protection.is_worth_opening(results[0]):
            frame.body.graph.scope.whole.add(frame.node.attrs["_statement"])
        self._go(frame, plan.edges[0], results)

    def _unpack(self, frame: Frame, plan: Plan) -> None:
        operands, node = self._take(frame, plan), frame.node
        if (
            type(operands[0]) is tuple
            and len(operands[0]) == len(node.outputs)
            and "starred" not in node.attrs
        ):
            return self._go(frame, plan.edges[0], list(operands.pop()))
        self._host("op", operands)
        return self._go(frame, plan.edges[0], CHANNEL.records.pop())

    def _unbound(self, frame: Frame, plan: Plan) -> None:
        name = frame.node.attrs["name"]
        if name in frame.body.graph.scope.free:
            return self._generic(frame, plan)
        message = f"cannot access local variable '{name}' where it is not associated with a value"
        return self._host("throw", [UnboundLocalError(message)])

    def _new_cell(self, frame: Frame, plan: Plan) -> None:
        results = self._take(frame, plan)
        results[0] = CellType() if results[0] is UNBOUND_VALUE else CellType(results[0])
        self._go(frame, plan.edges[0], results)

    def _function(self, frame: Frame, plan: Plan) -> None:
        self._go(
            frame, plan.edges[0], [_make(*frame_ops.function_recipe(frame.node, self._take(frame, plan)))]
        )

    def _iter(self, frame: Frame, plan: Plan) -> None:
        operands = self._take(frame, plan)
        recipe = progress.recipe_of(operands)
        self._go(frame, plan.edges[0], [recipes.Parked(recipe) if recipe else self._host("op", operands)])

    def _step(self, frame: Frame, plan: Plan) -> None:
        source = frame.values[plan.operands[0]]
        generator = recipes.generator_in(source) if type(source) is recipes.Parked else None
        function = generators.machine_function(generator) if self._is_patient else None
        if function and (body := self._body_of(function.__code__)):
            recursive = self._follows_recursion(frame, body, Manner.IMPLICIT)
            if recursive or not self._is_under_way(body):
                generators.mark_started(generator)
                cells = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
                arguments = [cells[name] for name in body.graph.scope.free]
                return self._push(frame, body, arguments, Manner.IMPLICIT, recursive)
        profiling.note_ordinary(frame, generator or source)
        return self._go(frame, plan.edges[0], [self._host("op", [generator or source])])

    def _is_under_way(self, body: LinkedBody) -> bool:
        under_way = self._inlined().count(body.definition)
        return under_way > 0 and under_way >= body.graph.scope.most_at_once

    def _inlined(self) -> list[Definition]:
        """What runs in the frames that one native function would stand for."""
        definitions = []
        for outer in reversed(self._stack):
            definitions.append(outer.body.definition)
            if outer.profile is not None and outer.profile.is_of_subroutine:
                break
        return definitions

    def _follows_recursion(self, frame: Frame, body: LinkedBody, manner: Manner) -> bool:
        """Only for the profile of a subroutine. A region's own function has a profile of its own."""
        if frame.profile is None or not recursion.passes_result_on(frame.node, manner):
            return False
        if body in frame.profile.family:
            return body.has_loops or self._is_under_way(body)
        return body.definition is not self._stack[0].body.definition and self._is_under_way(body)

    def _adopt_first_level(self, body: LinkedBody) -> None:
        """The call that is under way will be the subroutine's too, and so is what it has shown."""
        profile = next((outer.profile for outer in reversed(self._stack) if outer.body is body), None)
        if profile is not None and body.has_loops and body not in profile.family:
            profile.family[body], profile.is_of_subroutine = profile, True

    def _new_generator(self, frame: Frame, plan: Plan) -> None:
        self._go(frame, plan.edges[0], [_make(*generators.recipe(frame.node, self._take(frame, plan)))])

    def _item(self, frame: Frame, plan: Plan) -> None:
        results, step = self._take(frame, plan), frame.node.inputs[0].node
        source = frame.values[step.inputs[0]] if step else None
        if type(source) is recipes.Parked and source[0] == "enumerate" and recipes.generator_in(source):
            results[0] = (source[1] + results[1], results[0])
        results[1] += 1
        self._go(frame, plan.edges[0], results)

    def _jump(self, frame: Frame, plan: Plan) -> None:
        self._go(frame, plan.edges[0], list(map(frame.values.__getitem__, plan.operands)))

    def _repeat(self, frame: Frame, plan: Plan) -> None:
        """Enter a loop, or go back to its head."""
        loop, entering = frame.node.target or frame.node, frame.node.target is None
        self._jump(frame, plan)
        if self._exhaustive:
            return
        if loop is not frame.body.graph.loop:
            self._iterations[loop] = done = 0 if entering else self._iterations.get(loop, 0) + 1
            if done >= _INNER_ITERATIONS or self._is_weary:
                self._hand_over(frame, loop)
        elif not entering:
            self._outcome = frame.at_head()

    def _hand_over(self, frame: Frame, loop: Node) -> None:
        """Run the rest of an inner loop as bytecode, where it can get a region of its own."""
        head, body, cursor, started = frame.node, loop.blocks[0], frame.cursor, time.perf_counter()
        is_counted = cursor and type(cursor[0]) is recipes.Parked and not recipes.generator_in(cursor[0])
        is_sized = cursor and any(type(cursor[0]) is cls for cls in _SIZED_ITERATORS)
        left = recipes.items_left(*cursor) if is_counted else length_hint(cursor[0]) if is_sized else math.inf
        frame.node = frame.body.at_head(loop)
        returned = [self._host("op", cursor, body.params)]
        ending, *results = CHANNEL.records.pop()
        if frame.profile is not None:
            at_most = (time.perf_counter() - started) / (_SECONDS_PER_NODE * len(body.nodes))
            frame.profile.skipped[loop] = frame.profile.skipped.get(loop, 0) + min(left, at_most)
        if ending == Ending.RETURN:
            frame.values.update(zip(body.params, results, strict=False))
            results.clear()
            return self._leave(frame, returned)
        results.append(ending == Ending.NORMAL)
        return self._go(
            frame, frame.body.plans.edge(head, frame.body.successors[loop], loop.outputs), results
        )

    @property
    def _is_weary(self) -> bool:
        return self.steps > min(self._discovery + _PATIENCE, _MAX_STEPS)

    @property
    def _is_patient(self) -> bool:
        depth = len(self._stack)
        has_room = depth <= MAX_DEPTH or (depth <= _DEEPEST and len(self._inlined()) <= MAX_DEPTH)
        return has_room and (self._exhaustive or not self._is_weary)

    def _enter(self, frame: Frame, plan: Plan) -> bool:
        """Start a frame for the user's function that the node would run, if there is one with a graph."""
        node = frame.node
        if node.op not in protocols.DISPATCHING:
            return False
        operands = [*map(frame.values.__getitem__, plan.operands)]
        if stars.has_stars(keywords := node.attrs.get("keywords", ())):
            if (spread := profiling.note_spread(frame, stars.spread(operands, keywords))) is None:
                return False
            operands, keywords, _ = spread
        if not self._is_patient:
            return False
        if node.op is generic.CALL and not keywords and type(operands[0]) is not FunctionType:
            if operands[0] is next and len(operands) > 1:
                profiling.note_ordinary(frame, operands[1])
            consumers = node.attrs.get("_consumers")
            callees = consumers and [frame.values[value] for value in consumers]
            operands[0] = lazy_calls.restatement(operands, callees) or operands[0]
        target = dispatch.target_of(node, operands, keywords)
        if not target or (body := self._body_of(target.function)) is None:
            return False
        recursive = self._follows_recursion(frame, body, target.manner)
        arguments = dispatch.bind_arguments(
            body, [target.function, *target.arguments], target.keywords, collects=True
        )
        if arguments is None or (target.manner is Manner.INITIALISER and not body.can_initialise):
            return False
        if not recursive and self._is_under_way(body):
            return False
        if target.manner is Manner.CALL and body.definition.is_fused_whole and not self._exhaustive:
            # Node by node it would make every temporary, and its stretch needed no profile either.
            if frame.profile is not None:
                frame.profile.callees.setdefault((node, body), foreseen_profile(body, arguments))
            return False
        if target.manner is Manner.CALL:
            self._take(frame, plan)
        elif target.manner is Manner.INITIALISER:
            arguments[0] = object.__new__(arguments[0])
        self._push(frame, body, arguments, target.manner, recursive)
        return True

    def _push(
        self, frame: Frame, body: LinkedBody, arguments: list[Any], manner: Manner, recursive: bool = False
    ) -> None:
        values = dict(zip(body.graph.params, arguments, strict=True))
        if recursive:
            self._adopt_first_level(body)
        profile = frame.profile and (Profile.subroutine if recursive else Profile.callee)(
            frame.profile, frame.node, body
        )
        if profile is not None:
            profiling.note_entry(profile, body, values)
        self._stack.append(Frame(body, body.graph.body.nodes[0], values, profile, manner))

    def _return(self, frame: Frame, plan: Plan) -> None:
        self._leave(frame, self._take(frame, plan))

    def _finish(self, frame: Frame, plan: Plan) -> None:
        ending = Ending.NORMAL if frame.values[plan.operands[0]] else Ending.BREAK
        self._outcome = Outcome(ending, [frame.values[value] for value in frame.node.locals])

    def _leave(self, frame: Frame, results: list[Any]) -> None:
        if len(self._stack) == 1:
            self._outcome = Outcome(Ending.RETURN, [frame.values[v] for v in frame.node.locals], results[0])
            return
        self._stack.pop()
        if frame.manner is Manner.INITIALISER:
            results[0] = frame.values[frame.body.graph.params[0]]
        for value in frame.body.clearing_order(frame.node):
            frame.values.pop(value, None)
        frame.values.clear()
        caller = self._stack[-1]
        if not dispatch.is_final(frame.manner, results[0]):
            self._follow_up(caller, frame.manner, results)
        self._go(caller, caller.body.plans[caller.node].edges[0], results)

    def _follow_up(self, frame: Frame, manner: Manner, results: list[Any]) -> None:
        if frame.profile is not None:
            frame.profile.generic[frame.node] = "its method gave a result that Python had to act on"
        operands = [frame.values[value] for value in frame.node.inputs]
        for sequel in dispatch.sequels(frame.node, operands, manner, results.pop()):
            results[:] = [self._host("caller", [sequel])]
            if results[0] is not NotImplemented:
                break


def _are_finite(things: list[Any]) -> bool:
    numbers = all(isinstance(types.atom_of(thing, 0), types.Number) for thing in things)
    return numbers and bool(things) and all(map(cmath.isfinite, things))


def _make(function: Any, arguments: Sequence[Any]) -> Any:
    return _plain_make(function, [_make(*item) if type(item) is Build else item for item in arguments])


def _plain_make(function: Any, arguments: Sequence[Any]) -> Any:
    return tuple(arguments) if function is None else function(*arguments)


#: What to do where there is no shortcut, or it declines. Any other op runs in a stand-in.
_RULES: dict[ops.Op, Callable[[Interpreter, Frame, Plan], None]] = {
    ops.LOOP: Interpreter._repeat,
    ops.CONTINUE: Interpreter._repeat,
    ops.YIELD: Interpreter._jump,
    ops.BREAK: Interpreter._jump,
    ops.RETURN: Interpreter._return,
    ops.FINISH: Interpreter._finish,
    frame_ops.OPAQUE: Interpreter._opaque,
    frame_ops.BOUND: Interpreter._unbound,
    frame_ops.LOAD_CELL: Interpreter._unbound,
    frame_ops.NEW_CELL: Interpreter._new_cell,
    frame_ops.FUNCTION: Interpreter._function,
    protection.HANDLE: Interpreter._opaque,
    protection.METHOD: Interpreter._manager_method,
    generic.UNPACK: Interpreter._unpack,
    iteration.ITER: Interpreter._iter,
    iteration.STEP: Interpreter._step,
    iteration.ITEM: Interpreter._item,
    generators.NEW: Interpreter._new_generator,
}
