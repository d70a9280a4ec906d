"""Writes a program for the runtime, and the stores that feed it."""

from __future__ import annotations

import operator
import struct
import sys
from collections.abc import Callable
from typing import Any

from ..ir.graph import VARIES, Value
from ..ir.op import Build
from ..ir.types import ANY, Array, Number
from . import objects, runtime
from .builder import F64, I32, I64, Builder, Reg
from .layout import BYTES_DATA, WORD
from .ownership import is_made_once
from .runtime import Step
from .values import Native

#: The steps before `TUPLE` each push one item.
_STACK_CHANGE = {Step.PUBLISH: -1, Step.SEND: -1, Step.RECALL: 1} | dict.fromkeys(list(Step)[: Step.TUPLE], 1)


def number_words(number: Number, parts: tuple[Reg, ...]) -> tuple[Reg, Reg]:
    """A number's bits as they lie in its object."""
    words = [
        part.cast("bitcast", I64 if part.type == F64 else I32) if part.is_float else part for part in parts
    ]
    words = [word.resize(I64) for word in words]
    if number.kind == "c" and number.bits == 64:
        words = [words[0] | words[1].op("shl", 32)]
    return words[0], words[-1]


def either_words(value: Native) -> tuple[Reg, Reg, Reg, Reg]:
    """The value's object, or else null and the class and bits from which to make one."""
    b = value.ref.builder
    ref = value.ref
    made: tuple[Reg, ...] | None = None
    for atom in value.type:
        if not isinstance(atom, Number):
            continue
        if atom.kind == "b":
            ref = value.holds(atom).select(objects.bool_object(atom, value.payloads[atom][0]), ref)
            continue
        words = (b.object(atom.cls), *number_words(atom, value.payloads[atom]))
        made = words if made is None else tuple(map(value.holds(atom).select, words, made))
    cls, low, high = made or (b.null, b.constant(I64, 0), b.constant(I64, 0))
    return ref, cls, low, high


class Spill:
    def __init__(
        self,
        b: Builder,
        words: Reg,
        native: Callable[[Value], Native],
        inputs: dict[Value, int],
        homes: dict[Value, int],
    ) -> None:
        self._b, self._words, self._native = b, words, native
        #: The parameters that stay in the list of inputs, by position.
        self._inputs = inputs
        #: For each value that has no object yet, the slot that keeps one, so that all who share it agree.
        self._homes, self._made = homes, set[Value]()
        self._program: list[int] = []
        self._depth = self._deepest = self.word_count = 0
        #: Values whose slots give up their references, once each.
        self.stolen: dict[Value, int] = {}

    def step(self, step: Step, operand: int = 0, *words: Reg) -> None:
        self._program += (step, operand)
        self._depth += _STACK_CHANGE.get(step, {Step.TUPLE: 1 - operand, Step.CALL: -operand}.get(step, 0))
        self._deepest = max(self._deepest, self._depth)
        for word in words:
            self._words.store(word, self.word_count * WORD)
            self.word_count += 1

    def push(self, thing: Any) -> None:
        if isinstance(thing, Build):
            if thing.function is not None:
                self.push(thing.function)
            for argument in thing.arguments:
                self.push(argument)
            self.step(Step.TUPLE if thing.function is None else Step.CALL, len(thing.arguments))
        elif isinstance(thing, Native):
            self._push_native(thing)
        elif not isinstance(thing, Value):
            self.step(Step.CONSTANT, self._b.module.position_of(thing))
        elif (value := thing.current).constant is not VARIES:
            self.step(Step.CONSTANT, self._b.module.position_of(value.constant))
        elif value in self._made:
            self.step(Step.RECALL, self._homes[value])
        elif value in self._homes and value.node is not None and is_made_once(value.node):
            self.push(value.node.build)
            self._keep(value)
        elif value in self._homes:
            (self._push_tiny if value.type != (ANY,) else self._push_instance)(value)
        elif value.node is not None and value.node.build is not None:
            self.push(value.node.build)
        elif value in self.stolen:
            self.step(Step.STEAL, self.stolen.pop(value))
        elif value in self._inputs:
            self.step(Step.INPUT, self._inputs[value])
        else:
            self._push_native(self._native(value))

    def _keep(self, value: Value) -> None:
        """The top item is its object for the rest of this program."""
        self._made.add(value)
        self.step(Step.KEEP, self._homes[value])

    def _push_instance(self, value: Value) -> None:
        assert value.node is not None
        assert value.node.build is not None
        cls, names, *fields = value.node.build.arguments
        self.push(operator.getitem)
        self.push(Build(object.__new__, [cls]))
        self._keep(value)
        for name, field in zip(names, fields, strict=True):
            self.push(Build(object.__setattr__, [value, name, field]))
        # Of the object and the results of the stores, only the first is wanted.
        self.step(Step.TUPLE, 1 + len(names))
        self.push(0)
        self.step(Step.CALL, 2)

    def _push_tiny(self, value: Value) -> None:
        array, numpy = self._native(value), sys.modules["numpy"]
        element = array.atom.element

        def nested(offset: int, axis: int) -> Any:
            if axis == array.atom.rank:
                return Native(
                    (element,),
                    {element: objects.load_number(array.value.offset(offset), element)},
                    self._b.null,
                )
            stride = int(array.strides[axis].name)
            return Build(None, [nested(offset + n * stride, axis + 1) for n in range(array.atom.shape[axis])])

        core = sys.modules["numpy._core._multiarray_umath"]
        maker = core.asfortranarray if array.atom.transposed else core.array
        made = Build(maker, [nested(0, 0), numpy.dtype(element.char)])
        self.push(Build(numpy.ndarray.view, [made]) if value.node and value.node.hides_base else made)
        self._keep(value)

    def _push_native(self, value: Native) -> None:
        numbers = [atom for atom in value.type if isinstance(atom, Number) and atom.kind != "b"]
        if not numbers:
            self.step(Step.OBJECT, 0, either_words(value)[0])
        elif len(numbers) == 1 and numbers[0].bits <= 64:
            ref, _, bits, _ = either_words(value)
            step, words = (Step.NUMBER, [bits]) if ref.name == "null" else (Step.OPTIONAL, [ref, bits])
            self.step(step, self._b.module.position_of(numbers[0].cls), *words)
        else:
            self.step(Step.EITHER, 0, *either_words(value))

    def check_array(self, value: Native) -> None:
        for atom in value.type:
            if isinstance(atom, Array):
                ref = value.holds(atom).select(value.ref, self._b.null)
                kind = self._b.constant(I64, objects.expected_array_kind(atom))
                view = value.narrowed(atom)
                self.step(Step.ARRAY, atom.rank, ref, kind, view.value, *view.shape, *view.strides)

    @property
    def program(self) -> tuple[Reg, Reg]:
        """What the runtime is given: the steps, and the words that they read."""
        # The region may go on, and run this or another program that fills the same slots.
        releases = [
            word for slot in sorted(map(self._homes.__getitem__, self._made)) for word in (Step.RELEASE, slot)
        ]
        program = [self._deepest + 1, *self._program, *releases, Step.END, 0]
        return self._b.object(struct.pack(f"{len(program)}q", *program)).offset(BYTES_DATA), self._words

    def call(self, routine: str, activation: Reg) -> Reg:
        return runtime.call(routine, activation, *self.program)
