"""Flattens a call: evaluates its lowered graphs on what is known now, and keeps the numeric work as steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import CellType, FunctionType
from typing import Any

from ..ir import op as ops
from ..ir.graph import Graph, Node, Value
from ..ops import frame, generic, iteration, signatures
from . import rules
from .abstract import (
    MISSING,
    UNBOUND,
    Abstract,
    Const,
    Function,
    Items,
    NeedsUnrolling,
    Series,
    Thing,
    constant,
)
from .building import BREAKING, CONTINUING, NORMAL, RETURNING
from .builtin_calls import BuiltinCalls
from .flat import BOOL, TEXT, Role, Unsupported, Var
from .objects import Keywords, is_own

_MAX_DEPTH = 24
#: A loop is unrolled if it is this short, or if it is no longer than the second and cannot stay a loop.
_ALWAYS_UNROLLED, _MAX_UNROLLED = 4, 64
#: A list may grow in a loop of this length and stay dissolved.
_MAX_UNROLLED_FOR_LISTS = 8
_MAX_NODES = 150_000


@dataclass(eq=False)
class Frame:
    graph: Graph
    #: The site of the call that led here.
    caller: Any
    values: dict[Value, Abstract] = field(default_factory=dict)
    #: For each loop that is under way, what gives its next item; None where it has ended.
    steps: dict[Value, Callable[[], Abstract] | None] = field(default_factory=dict)


class Flattener(BuiltinCalls):
    def __init__(self, *details: Any) -> None:
        super().__init__(*details)
        self._frames: list[Frame] = []
        self._nodes = 0
        self._read: dict[Graph, set[Value]] = {}

    def inline(self, function: Function, arguments: list[Abstract], keywords: Keywords) -> Abstract:
        given = [*arguments, *keywords.values()]
        binding = signatures.bind(
            function.graph.scope.function.args, len(given), tuple(keywords), collects=True
        )
        values = []
        for source in binding or ():
            if isinstance(source, signatures.Default):
                values.append(function.default(source.key))
            elif isinstance(source, dict):
                values.append(self.make(dict, {key: given[position] for key, position in source.items()}))
            else:
                values.append(
                    given[source] if isinstance(source, int) else Items(tuple(given[n] for n in source))
                )
        if binding is None or any(value is None for value in values):
            raise Unsupported("a call does not fit its function")
        return self._enter(function.graph, [*values, *function.cells()])

    def _enter(self, graph: Graph, values: list[Abstract]) -> Abstract:
        if len(self._frames) > _MAX_DEPTH:
            raise Unsupported("it recurses on values that only the running program knows")
        if graph not in self._read:
            self._read[graph] = graph.body.read_values()
        site, where, stem = self.site, self.where, self.stem
        self._frames.append(current := Frame(graph, site, dict(zip(graph.params, values, strict=True))))
        try:
            self._run(current, graph.body.nodes, 0)
        finally:
            self._frames.pop()
        self.site, self.where, self.stem = site, where, stem
        if self.jumps:
            self.jump(NORMAL)
        return self.heap.pop((current, None), MISSING)

    def _run(self, current: Frame, nodes: list[Node], start: int) -> None:
        for position in range(start, len(nodes)):
            node, rest = nodes[position], partial(self._run, current, nodes, position + 1)
            self._note(current, node)
            if node.op is ops.IF and self._if(current, node, rest):
                return None
            if node.op is ops.LOOP:
                self._loop(current, node)
            elif node.op in ops.TERMINATORS:
                return self._leave(current, node)
            elif not node.blocks:
                results = self._node(current, node, [current.values[value] for value in node.inputs])
                current.values.update(zip(node.outputs, results, strict=False))
            if node.blocks:
                self._take(current, node, node.outputs)
            if self.jumps != {NORMAL}:
                return self.when(NORMAL, rest)
        return None

    def _note(self, current: Frame, node: Node) -> None:
        self._nodes += 1
        if self._nodes > _MAX_NODES:
            raise Unsupported("it is too long")
        self.namespace = current.graph.scope.namespace
        self.site, self.stem = (node, current.caller), node.outputs[0].name if node.outputs else ""
        if not is_own(current.graph.scope.namespace):
            self.where = f"{current.graph.scope.cell()}, line {node.range.line}"

    def _take(self, current: Frame, node: Node, receivers: list[Value]) -> None:
        for position, receiver in enumerate(receivers):
            current.values[receiver] = self.heap.pop((current, (node, position)), MISSING)

    def _hand(self, current: Frame, node: Node, values: list[Value], receivers: list[Value]) -> None:
        for position, (value, receiver) in enumerate(zip(values, receivers, strict=True)):
            if receiver in self._read[current.graph]:
                self.heap[current, (node, position)] = current.values[value]

    def _leave(self, current: Frame, node: Node) -> None:
        if node.target is not None:
            self._hand(current, node.target, node.inputs, node.receivers)
            self.jump({ops.YIELD: NORMAL, ops.CONTINUE: CONTINUING, ops.BREAK: BREAKING}[node.op])
        elif node.op is ops.RETURN:
            self.heap[current, None] = current.values[node.inputs[0]]
            self.jump(RETURNING)
        else:
            self.jump(None)

    def _if(self, current: Frame, node: Node, rest: Callable[[], None]) -> bool:
        """Returns whether the rest of the block is done too, inside the one arm that leads to it."""
        test = self.usable(current.values[node.inputs[0]])
        arms: list[Callable[[], None]] = [
            partial(self._run, current, block.nodes, 0) for block in node.blocks
        ]
        if isinstance(test, Const):
            arms[not test.value]()
            return False
        leads_on = [block.nodes[-1].op is ops.YIELD for block in node.blocks]
        if sum(leads_on) == 1:
            arm = arms[position := leads_on.index(True)]

            def continued() -> None:
                arm()
                self._take(current, node, node.outputs)
                self.when(NORMAL, rest)

            arms[position] = continued
        self.branch(test, *arms)
        return sum(leads_on) == 1

    def _loop(self, current: Frame, node: Node) -> None:
        source, body = node.attrs["_source"], node.blocks[0]
        series: Series | None = current.values[source] if source else None
        self._hand(current, node, node.inputs, body.params)
        self.jump(CONTINUING)

        def round_with(item: Callable[[], Abstract] | None) -> None:
            self._take(current, node, body.params)
            current.steps[source] = item
            self._run(current, body.nodes, 0)

        def once(first: int, counter: Var) -> None:
            position = self.integer(generic.ADD, counter, Const(first))
            round_with(None if series is None else partial(series.item, position))

        def looped(first: int) -> None:
            def whole() -> None:
                self.jump(CONTINUING)
                self.repeat(series, first, partial(once, first))

            if first:
                unrolled(first)
            self.when(CONTINUING, whole)

        def unrolled(count: int) -> None:
            assert series is not None
            for position in range(count):
                self.when(CONTINUING, partial(round_with, partial(series.item, Const(position))))

        count = series.length.value if series and isinstance(series.length, Const) else None
        if count is None or series is None:
            looped(0)
        elif count <= (_MAX_UNROLLED if series.is_mixed else _ALWAYS_UNROLLED):
            unrolled(count)
        else:
            self._first_that_works(count, partial(looped, 0), partial(looped, 1), partial(unrolled, count))
        if series is not None:
            # An iterator that is made of several stops with the shortest.
            lists = [
                x for x in series.lists if isinstance(x, Thing) and self.jumps and not series.is_iterator
            ]
            if any(len(self.items_of(held).items) != count for held in lists):
                raise Unsupported("a list changes its length while a loop goes through it")
            self.when(CONTINUING, partial(round_with, None))
        self.when(BREAKING, lambda: None)

    def _first_that_works(self, count: int, *ways: Callable[[], Any]) -> None:
        """As a loop; with one round before the loop, for a variable that starts as 0 or None; or unrolled."""
        state, length = (self.heap, self.jumps, self.frozen), len(self.block.steps)
        for way in ways if count <= _MAX_UNROLLED else ways[:-1]:
            self.heap, self.jumps, self.frozen = dict(state[0]), state[1], state[2]
            try:
                way()
                return
            except Unsupported as error:
                failure = error
                is_long = count > _MAX_UNROLLED_FOR_LISTS
                if isinstance(error, NeedsUnrolling) and is_long and self._can_be_real(error.lists):
                    raise self.make_real(error.lists) from None
            del self.block.steps[length:]
        raise failure

    def _can_be_real(self, lists: list[tuple[Thing, Items]]) -> bool:
        try:
            return all(self.item_kind(item) for _, held in lists for item in held.items)
        except Unsupported:
            return False

    def _node(self, current: Frame, node: Node, operands: list[Abstract]) -> list[Abstract]:
        op, attrs = node.op, node.attrs
        if op is ops.CONST:
            return [constant(attrs["value"])]
        if op is iteration.STEP:
            return [current.steps[node.inputs[0]]]
        if op is iteration.MORE:
            return [Const(operands[0] is not None)]
        if op is iteration.ITEM:
            return [operands[0](), Const(0)]
        if op is frame.OPAQUE:
            return [self._comprehension(current, node, operands)]
        if op not in (generic.TUPLE, generic.CALL, frame.NEW_CELL, frame.STORE_CELL):
            operands = list(map(self.usable, operands))
        if op is generic.UNPACK:
            return self._unpack(operands[0], len(node.outputs), attrs.get("starred"))
        if op in (generic.GETITEM, generic.SETITEM):
            return [self._subscripted(node, operands)]
        return [self._value(current, node, operands)]

    def _value(self, current: Frame, node: Node, operands: list[Abstract]) -> Abstract:
        op, name, namespace = node.op, node.attrs.get("name", ""), current.graph.scope.namespace
        match op:
            case generic.CALL:
                return self.call(
                    self.usable(operands[0]), *self._arguments(operands[1:], node.attrs["keywords"])
                )
            case generic.GETATTR:
                return self.attribute(operands[0], name)
            case generic.SETATTR:
                return self.set_attribute(operands[1], name, operands[0])
            case frame.LOAD_GLOBAL:
                return self.load_global(namespace, name)
            case frame.STORE_GLOBAL:
                return self.hold(
                    self.inputs.namespace(namespace), name, operands[0], f"[{self.inputs.named(name)}]"
                )
            case frame.NEW_CELL:
                return self.make(CellType, {"cell_contents": operands[0]})
            case frame.STORE_CELL:
                return self.hold(operands[1], "cell_contents", operands[0], ".cell_contents")
            case frame.LOAD_CELL | frame.BOUND:
                return self._bound(
                    operands[0] if op is frame.BOUND else self.held(operands[0], "cell_contents"), name
                )
            case frame.FUNCTION:
                return self._function(node, operands)
            case generic.TUPLE | generic.SLICE:
                return Items(tuple(operands), tuple if op is generic.TUPLE else slice)
            case generic.LIST:
                return self.new_list(operands)
            case generic.DICT:
                return self.make(dict, dict(zip(map(self.key, operands[::2]), operands[1::2], strict=True)))
            case iteration.ITER:
                return self.iterable(operands[0])
            case generic.TRUTH:
                return self.truth(operands[0])
            case generic.NOT:
                return self._negated(operands[0])
            case generic.IS | generic.IS_NOT | generic.IN | generic.NOT_IN:
                answer = (self.identical if op in (generic.IS, generic.IS_NOT) else self.contains)(*operands)
                return answer if op in (generic.IS, generic.IN) else self._negated(answer)
            case generic.FORMAT | generic.JOIN:
                return self._formatted(node, operands)
            case generic.RAISE | generic.FAIL_ASSERT if operands or op is generic.FAIL_ASSERT:
                return self.add(Role.EFFECT, op.source(node, list(map(self.text, operands))))
            case _ if op in rules.OPERATORS.values():
                return self.operator(op, operands)
        raise Unsupported(
            "it has a try or with statement" if op.name.startswith("handlers") else f"it has a {op.name}"
        )

    def _negated(self, test: Abstract) -> Abstract:
        return Const(not test.value) if isinstance(test, Const) else self.cheap(f"not {test}", BOOL)

    def _bound(self, value: Abstract, name: str) -> Abstract:
        if value is UNBOUND:
            self.add(Role.EFFECT, f"raise UnboundLocalError({self.inputs.named(f'{name} has no value')})")
            self.jump(None)
        return value

    def _function(self, node: Node, operands: list[Abstract]) -> Function:
        code, count = node.attrs["_code"], node.attrs["defaults"]
        example = FunctionType(
            code, node.attrs["_namespace"], closure=tuple(CellType() for _ in code.co_freevars)
        )
        if (graph := self.world.graph_of(example)) is None:
            raise Unsupported(f"{code.co_name} has no graph")
        defaults = dict(enumerate(operands[:count], -count))
        return Function(graph, defaults.get, lambda: operands[count:])

    def _arguments(self, operands: list[Abstract], marks: tuple[str, ...]) -> tuple[list[Abstract], Keywords]:
        first = len(operands) - len(marks)
        arguments, keywords = operands[:first], list[tuple[str, Abstract]]()
        for mark, operand in zip(marks, operands[first:], strict=True):
            if mark in (generic.ITEMS, generic.UNNAMED):
                arguments += self.spread(self.iterable(operand)) if mark == generic.ITEMS else [operand]
            elif mark != generic.NAMED:
                keywords.append((mark, operand))
            elif isinstance(operand, Thing) and operand.cls is dict:
                keywords += [(key, self.held(operand, key)) for key in self.keys(operand)]
            else:
                raise Unsupported("it spreads an unusual mapping")
        if len(dict(keywords)) < len(keywords) or not all(str(key).isidentifier() for key, _ in keywords):
            raise Unsupported("a call has unusual keywords")
        return arguments, dict(keywords)

    def _unpack(self, whole: Abstract, count: int, starred: int | None) -> list[Abstract]:
        if starred is None:
            return self.spread(self.iterable(whole), count)
        items = self.spread(self.iterable(whole))
        if (stop := len(items) - count + starred) < starred - 1:
            raise Unsupported("there is too little to unpack")
        return [*items[: starred - 1], self.new_list(items[starred - 1 : stop]), *items[stop:]]

    def _subscripted(self, node: Node, operands: list[Abstract]) -> Abstract:
        stored = operands[: node.op is generic.SETITEM]
        holder, *indices = operands[len(stored) :]
        index = Items(tuple(indices)) if node.attrs["as_tuple"] else indices[0]
        if method := self.special(holder, "__setitem__" if stored else "__getitem__"):
            return self.call(method, [index, *stored], {})
        return self.set_item(holder, index, *stored) if stored else self.item(holder, index)

    def _formatted(self, node: Node, operands: list[Abstract]) -> Abstract:
        operands = list(map(self.shown, operands))
        convert: Any = {"s": str, "r": repr, "a": ascii}.get(node.attrs.get("conversion", ""))
        if all(isinstance(operand, Const) for operand in operands) and not convert:
            return self._folded(
                format if node.op is generic.FORMAT else lambda *parts: "".join(parts), operands
            )
        texts = list(map(self.text, operands))
        if node.op is generic.JOIN:
            return self.add(Role.COMPUTE, " + ".join(texts), TEXT)
        texts[0] = f"{convert.__name__}({texts[0]})" if convert else texts[0]
        return self.add(Role.COMPUTE, f"format({', '.join(texts)})", TEXT)

    def _comprehension(self, current: Frame, node: Node, operands: list[Abstract]) -> Abstract:
        if (found := node.attrs.get("_comprehension")) is None or found.is_lazy:
            raise Unsupported(f"graphs do not model {type(node.attrs['_tree']).__name__}")
        for expected, operand in zip(found.expected, operands, strict=False):
            if not isinstance(operand, Const) or operand.value is not expected:
                raise Unsupported("a builtin has been rebound")
        variables = dict(zip(found.outer.variables, node.locals, strict=True))
        captured = [current.values.get(variables[name], UNBOUND) for name in found.captured]
        return self._enter(
            self.world.lowered(found.scope), [*found.passed(operands[: len(found.operands)]), *captured]
        )
