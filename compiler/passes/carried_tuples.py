"""Passes a tuple or a named tuple of numbers round a loop as its items, as in `state = step(state)`.

The tuple that enters the loop is still read where it lies, so no guard is added and it keeps its identity.
"""

from __future__ import annotations

from ..ir import types
from ..ir.graph import VARIES, Graph, Node, Value
from ..ir.op import IF, LOOP
from ..ir.types import Number
from ..ops import callees, frame, generic
from ..ops.instances import AS_TUPLE, FIELD, IS_OF_CLASS, MAKE
from .carrying import Carrier, may_carry

#: These give their operand, after a check or with another type.
_ALIASES = (frame.BOUND, AS_TUPLE)


def carry_tuples_as_items(graph: Graph) -> None:
    made = [node for node in graph.body.walk() if _is_real_tuple(node)]
    if made and may_carry(graph):
        for node in made:
            carrier = _Tuple(graph, node)
            if any(merge.made_by(LOOP) for merge in carrier.merges):
                carrier.carry()


def _items(node: Node) -> list[Value]:
    return node.inputs[1:] if node.op is MAKE else node.inputs


def _is_real_tuple(node: Node) -> bool:
    if node.op is not generic.TUPLE and not (node.op is MAKE and node.attrs.get("as_tuple")):
        return False
    are_numbers = all(isinstance(atom, Number) for item in _items(node) for atom in item.type)
    return node.build is None and node.overload is not None and are_numbers


class _Tuple(Carrier):
    def can_do_without_object(self, user: Node, merge: Value) -> bool:
        if user.op in _ALIASES:
            onward = self.users.get(user.output, ())
            return all(not x.flows and self.can_do_without_object(x, user.output) for x in onward)
        is_described = user.op is callees.BIND and user.build is not None
        return self.passes_on(user) or is_described or self._answers(user, merge) is not None

    def _answers(self, reader: Node, whole: Value) -> list[Value] | None:
        """The reader's results, if what it reads is the new tuple."""
        items, found = _items(self.node), list[Value]()
        if not reader.forms or not reader.outputs or whole in reader.inputs[1:]:
            return None
        if reader.op is IS_OF_CLASS:
            is_same = self.node.op is MAKE and reader.inputs[1] is self.node.inputs[0]
            return reader.derive_constant(True).outputs if is_same else None
        if reader.op is FIELD and self.node.op is MAKE:
            stored = zip(items, self.node.attrs["_storages"], strict=True)
            found = [item for item, storage in stored if storage == reader.attrs["_storage"]]
        elif reader.op is generic.UNPACK and "starred" not in reader.attrs:
            found = items
        elif reader.op is generic.GETITEM and not reader.attrs["as_tuple"]:
            index = reader.inputs[1].constant
            found = [items[index]] if type(index) is int and -len(items) <= index < len(items) else []
        fits = (
            types.join(x.type, item.type) == x.type for x, item in zip(reader.outputs, found, strict=True)
        )
        return found if len(found) == len(reader.outputs) and all(fits) else None

    def redirect_users(self, spread: dict[Value, list[Value]]) -> None:
        choices: dict[Node, list[Node]] = {}

        def redirect(value: Value, merge: Value, checks: list[Node]) -> None:
            """`checks` are the aliases that lead from the merge to the value."""
            for user in self.users.get(value, ()):
                if user.op in _ALIASES:
                    choices[user] = self._choice(user, [], checks, *spread[merge])
                    redirect(user.output, merge, [*checks, user])
                    user.forward(merge)
                elif (answers := self._answers(user, value)) is not None:
                    choices[user] = self._choice(user, answers, checks, *spread[merge])

        for merge in self.merges:
            redirect(merge, merge, [])
        self.graph.body.rewrite(choices.get)
        self.parts = [part.current for part in self.parts]

    def _choice(
        self,
        reader: Node,
        answers: list[Value],
        checks: list[Node],
        other: Value,
        is_new: Value,
        *parts: Value,
    ) -> list[Node]:
        """An `if` that takes the answers from the parts, or else reads the other object."""
        steps = list[Node]()
        for step in (*checks, reader):
            steps.append(
                step.derive(step.op, [other, *step.inputs[1:]], 0, **step.attrs | {"_resumable": False})
            )
            steps[-1].forms = step.forms
            other, *_ = [steps[-1].add_output(type_=result.type) for result in step.outputs]
        carried, constants = dict(zip(self.parts, parts, strict=True)), list[Node]()
        for answer in answers:
            if answer.constant is not VARIES:
                # The display's own constant may not be in scope here.
                constants.append(reader.derive_constant(answer.constant))
                constants[-1].attrs["_resumable"], carried[answer] = False, constants[-1].output
        branch = reader.derive(IF, [is_new], 0, _resumable=reader.attrs.get("_resumable", True))
        branch.add_arm(constants, [carried.get(answer, answer) for answer in answers])
        branch.add_arm(steps, steps[-1].outputs[: len(answers)])
        if answers:
            reader.forward(*(branch.add_output(type_=result.type) for result in reader.outputs))
        return [branch]
