"""Propagates types and constants from the parameters, and chooses each node's native forms.

It is optimistic: a loop starts from the types that enter it and widens until they hold, and an arm
that the types rule out is never visited, so it need not be well typed.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

from ..ir import op as ops
from ..ir import types
from ..ir.graph import VARIES, Block, Graph, Node, Value
from ..ir.op import Effect, Form
from ..ir.types import ANY, Array, Atom, Instance, Number, Type
from ..ops import frame, generic, iteration, library, stars
from ..ops.refinement import REFINE
from ..ops.singletons import class_of
from ..reasons import NumPyErrors, Reason
from .link import as_library_call
from .sequence_operands import is_numpys

MAX_COMBINATIONS = 16
TOO_MANY_TYPES = "its result has too many types"
_MAX_FOLDED_EXPONENT, _MAX_FOLDED_BITS = 320, 2048
_ARITHMETIC = frozenset({*generic.PLAIN, *generic.PLAIN.values(), generic.NEG})
_MOVES_DATA = (generic.GETITEM, generic.GETATTR, iteration.AT, frame.BOUND, generic.TUPLE, generic.UNPACK)


class Reached(NamedTuple):
    """The jumps that control can get to, and the type and constant that they give each merge."""

    jumps: set[Node]
    merges: dict[Value, tuple[Type, Any]]


class Folds:
    """The types that nodes were folded for. A later pass may bare a value of a wider type."""

    def __init__(self) -> None:
        #: Lowered nodes that were folded too soon, and so never are again.
        self.hasty: set[Node] = set()
        self.relied_on: list[tuple[Node, Value, Type]] = []

    def allows(self, node: Node) -> bool:
        return node.origin is None or node.origin.node not in self.hasty

    def note(self, node: Node) -> None:
        if node.origin is not None:
            self.relied_on += [(node.origin.node, x, x.type) for x in node.inputs if x.constant is VARIES]

    def have_held(self) -> bool:
        """If not, the graph is wrong and must be made again."""
        broken = {node for node, x, type_ in self.relied_on if types.join(type_, x.current.type) != type_}
        self.hasty |= broken
        self.relied_on.clear()
        return not broken


def propagate(
    graph: Graph, numpy_errors: NumPyErrors, folds: Folds, earlier: Reached | None = None
) -> Reached:
    """`earlier` is what the last propagation over this graph gave."""
    while True:
        for node in graph.body.walk():
            for block in node.blocks:
                for param in block.params:
                    param.type = types.NEVER
        propagation = _Propagation(numpy_errors, folds)
        propagation.block(graph.body)
        if earlier is None or not _close_new_paths(graph, propagation.reached, earlier):
            break
    reached = propagation.reached
    graph.body.rewrite(propagation.simplify)
    return reached


def _close_new_paths(graph: Graph, now: Reached, earlier: Reached) -> bool:
    """Tests may have been folded because a path ended in an exit. If so, it must still end in one."""
    widened = any(
        types.join(type_, value.type) != type_ or (constant is not VARIES and value.constant is not constant)
        for value, (type_, constant) in earlier.merges.items()
        if value in now.merges
    )
    opened = {
        jump for jump in now.jumps - earlier.jumps if not earlier.merges.keys().isdisjoint(jump.receivers)
    }
    if not widened or not opened:
        return False

    def leave(node: Node) -> list[Node] | None:
        if node not in opened:
            return None
        return [node.derive(ops.EXIT, (), 0, reason=Reason.UNSEEN.name, **node.attrs)]

    graph.body.rewrite(leave)
    return True


def has_generic_form(node: Node) -> bool:
    named = (
        node.op.syntax is not None or bool(node.op.parameters) or node.op in (frame.OPAQUE, generic.UNPACK)
    )
    return named and "_counts" not in node.attrs


def _same_constant(values: list[Value]) -> Any:
    first = values[0].constant
    return first if all(value.constant is first for value in values) else VARIES


class _Propagation:
    def __init__(self, numpy_errors: NumPyErrors, folds: Folds) -> None:
        self._numpy_errors, self._folds = numpy_errors, folds
        self._arrivals: dict[tuple[Node, bool], list[Node]] = {}
        self._visited: set[Node] = set()

    @property
    def reached(self) -> Reached:
        jumps = {jump for arriving in self._arrivals.values() for jump in arriving}
        return Reached(jumps, {value: (value.type, value.constant) for j in jumps for value in j.receivers})

    def block(self, block: Block) -> None:
        position = 0
        while position < len(block.nodes):
            node = block.nodes[position]
            if node.op is generic.CALL and (resolved := self._method_call(node)):
                block.nodes[position : position + 1] = resolved
                continue
            self._visited.add(node)
            if not self._node(node):
                break
            position += 1

    def _node(self, node: Node) -> bool:
        """Type the node's results. Returns whether control can pass it."""
        if node.op is ops.CONST:
            node.output.type = (types.atom_of(node.output.constant),)
        elif node.op in ops.TERMINATORS:
            if node.target is not None:
                self._arrivals[node.target, node.op is ops.CONTINUE].append(node)
            return False
        elif node.blocks:
            return self._structured(node)
        elif node.op not in (ops.SET_PLACE, ops.PLACE_READ, frame.VIRTUAL):
            return self._operation(node)
        return True

    def _structured(self, node: Node) -> bool:
        self._arrivals[node, False] = []
        if node.op is ops.LOOP:
            self._loop(node)
        else:
            known = node.inputs[0].constant if node.op is ops.IF else VARIES
            for block in node.blocks if known is VARIES else [node.blocks[0 if known else 1]]:
                self.block(block)
        jumps = self._arrivals[node, False]
        for position, result in enumerate(node.outputs):
            arriving = [jump.inputs[position] for jump in jumps]
            result.type = types.union(*(value.type for value in arriving))
            result.constant = _same_constant(arriving) if arriving else VARIES
        return bool(jumps)

    def _loop(self, node: Node) -> None:
        body, sources, first = node.blocks[0], [node], True
        while True:
            before = [param.type for param in body.params]
            for source in sources:
                for param, value in zip(body.params, source.inputs, strict=True):
                    param.type = types.join(param.type, value.type)
            if not first and before == [param.type for param in body.params]:
                return
            self._arrivals[node, False], self._arrivals[node, True] = [], []
            self.block(body)
            sources, first = self._arrivals[node, True], False

    def _method_call(self, call: Node) -> list[Node] | None:
        if (lookup := call.inputs[0].made_by(generic.GETATTR)) is None:
            return None
        receiver = lookup.inputs[0]
        atom = receiver.type[0] if len(receiver.type) == 1 else None
        cls = class_of(atom) if isinstance(atom, Instance | Number | Array) else None
        takes_one = len(call.inputs) == 2 and not call.attrs["keywords"]
        if cls in (list, dict) and lookup.attrs["name"] == "__getitem__" and takes_one:
            call.op, call.inputs, call.attrs = (
                generic.GETITEM,
                [receiver, call.inputs[1]],
                {"as_tuple": False},
            )
            return [call]
        if cls is set and stars.is_union_of_all(call):
            call.op, call.inputs, call.attrs = stars.UNION_OF_ALL, [receiver, call.inputs[1]], {}
            return [call]
        op = cls and library.method(cls, lookup.attrs["name"])
        return as_library_call(call, op, [receiver, *call.inputs[1:]]) if op else None

    def _operation(self, node: Node) -> bool:
        node.attrs.pop("_exit", None)
        if (constant := _with_big_integers(node)) is not VARIES:
            node.forms, node.host = {}, ""
            node.output.constant, node.output.type = constant, (types.atom_of(constant),)
            return True
        node.forms, node.host = self._choose(node)
        if node.forms:
            for position, result in enumerate(node.outputs):
                result.type = types.union(*(form.results[position] for form in node.forms.values()))
                result.constant = VARIES
            may_fold = self._folds.allows(node) or all(x.constant is not VARIES for x in node.inputs)
            if len(node.outputs) == 1 and may_fold and (constant := _folded(node)) is not VARIES:
                node.output.constant, node.output.type = constant, (types.atom_of(constant),)
            return True
        assert node.origin is not None
        profile = node.origin.context.profile
        if node.op in (generic.RAISE, generic.FAIL_ASSERT) or not has_generic_form(node):
            node.attrs["_exit"] = Reason.RAISES
        elif profile is not None and not profile.counts.get(node.origin.node):
            node.attrs["_exit"] = Reason.UNSEEN
        for result in node.outputs:
            result.type, result.constant = (node.op is not iteration.STEP and result.hint) or (ANY,), VARIES
        return "_exit" not in node.attrs

    def _choose(self, node: Node) -> tuple[dict[tuple[Atom, ...], Form], str]:
        """The node's native forms, or else why it has none."""
        assert node.origin is not None
        profile, operands = node.origin.context.profile, [value.type for value in node.inputs]
        optional = has_generic_form(node) or "_counts" in node.attrs
        if "_detour" in node.attrs:
            return {}, node.attrs["_detour"]
        if "_array_at" in node.attrs and not all(
            is_numpys(node, a) for a in operands[node.attrs["_array_at"]]
        ):
            return {}, _why_not(node)
        tested = "_tested" in node.attrs and all(isinstance(a, Number) for a in itertools.chain(*operands))
        if profile and optional and not tested and (failure := profile.generic.get(node.origin.node)):
            return {}, failure
        if node.op is frame.LOAD_CELL and profile is not None and not node.output.hint:
            return {}, Reason.UNSEEN.value
        if node.op.ignores_types:
            operands = [(ANY,)] * len(operands)
        if not node.op.overloads or math.prod(map(len, operands)) > MAX_COMBINATIONS:
            return {}, _why_not(node)
        forms = {}
        for atoms in itertools.product(*operands):
            if (form := node.op.select(node, atoms)) is not None:
                forms[atoms] = form
            elif {types.NONE, types.UNBOUND, types.DONE}.isdisjoint(atoms) and node.op is not REFINE:
                return {}, _why_not(node)
        if not _can_merge(list(forms.values())):
            return {}, TOO_MANY_TYPES
        results = [atom for form in forms.values() for type_ in form.results for atom in type_]
        if (
            optional
            and any(types.BIGINT in value.hint for value in node.outputs)
            and {types.INT} == set(results)
        ):
            return {}, Reason.OVERFLOW.value
        if self._numpy_errors is NumPyErrors.UNDERFLOW_MATTERS and node.op not in _MOVES_DATA and optional:
            involved = [getattr(atom, "element", atom) for atom in (*results, *itertools.chain(*operands))]
            if any(isinstance(atom, Number) and atom.char and atom.kind in "fc" for atom in involved):
                return {}, "NumPy is set to report underflow, to call back, or to use other buffers"
        return forms, "" if forms else _why_not(node)

    def simplify(self, node: Node) -> list[Node] | None:
        """Replace what is known with a constant, and what changes nothing with its operand."""
        if node not in self._visited or len(node.outputs) != 1:
            return None
        if not node.forms and _with_big_integers(node) is VARIES:
            return None
        if node.output.constant is not VARIES:
            constant = node.derive_constant(node.output.constant)
            if "_resumable" in node.attrs:
                constant.attrs["_resumable"] = node.attrs["_resumable"]
            self._folds.note(node)
            node.forward(constant.output)
            return [constant]
        operand: Type = node.inputs[0].type if node.inputs else ()
        surely_bound = node.op is frame.BOUND and types.UNBOUND not in operand and ANY not in operand
        changes_nothing = surely_bound or (node.op is generic.TRUTH and operand == (types.BOOL,))
        if changes_nothing and self._folds.allows(node):
            if not surely_bound:
                self._folds.note(node)
            node.forward(node.inputs[0])
            return [node.derive(ops.PLACE_READ, (), 0)] if "_place" in node.attrs else []
        return None


def _can_merge(forms: list[Form]) -> bool:
    """Whether the results of all the forms can be held, and owned, in one way."""
    if len(forms) < 2:
        return True
    for alternatives in zip(*(form.results for form in forms), strict=True):
        if types.union(*alternatives) == (ANY,) and set(alternatives) != {(ANY,)}:
            return False
    makers = [
        f for f in forms if not f.overload.borrows and any(map(types.is_object, itertools.chain(*f.results)))
    ]
    mixes_ownership = makers and any(form.overload.borrows for form in forms)
    return not mixes_ownership and len({form.overload.rebuild for form in forms}) == 1


def _why_not(node: Node) -> str:
    if node.op is frame.OPAQUE:
        return f"graphs do not model {type(node.attrs['_tree']).__name__}"
    if node.op is generic.CALL:
        return "the callee is not inlined"
    return f"no native form for ({', '.join(types.show(value.type) for value in node.inputs)})"


def _folded(node: Node) -> Any:
    constants = [value.constant for value in node.inputs]
    if node.op is frame.BOUND:
        return constants[0]
    if len(node.forms) == math.prod(len(value.type) for value in node.inputs):
        decided = {
            form.overload.decide and form.overload.decide(node, *atoms) for atoms, form in node.forms.items()
        }
        if len(decided) == 1 and None not in decided:
            return decided.pop()
    if node.op is generic.TUPLE and all(constant is not VARIES for constant in constants):
        return tuple(constants)
    if node.op is iteration.INDEX and type(constants[0]) is int:
        return constants[0]
    return VARIES if node.effect > Effect.EXITS or node.op.ignores_types else _computed(node)


def _with_big_integers(node: Node) -> Any:
    """The value of `10**30` or `-2 * 10**30`. No native form would hold, but folding needs none."""
    if node.op not in _ARITHMETIC or (result := _computed(node)) is VARIES:
        return VARIES
    numbers = [result, *(value.constant for value in node.inputs)]
    big = [number for number in numbers if types.atom_of(number) is types.BIGINT]
    return result if big and max(map(int.bit_length, big)) <= _MAX_FOLDED_BITS else VARIES


def _computed(node: Node) -> Any:
    """Its result, if its operands are constant numbers and it is quick to find."""
    constants = [value.constant for value in node.inputs]
    if node.op.reference is None or not all(type(x) in (bool, int, float, complex) for x in constants):
        return VARIES
    grows = generic.PLAIN.get(node.op, node.op) in (generic.POW, generic.LSHIFT)
    try:
        return VARIES if grows and abs(constants[1]) > _MAX_FOLDED_EXPONENT else node.op.reference(*constants)
    except (ArithmeticError, TypeError, ValueError):
        return VARIES
