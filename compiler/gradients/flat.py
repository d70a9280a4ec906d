"""The flat graph: one call on numbers and arrays, with its helpers, objects and jumps dissolved.

It has only steps, two-armed branches, and loops that end at the bottom, so it can be read backwards. A step
is an expression in Python over the graph's variables.
"""

from __future__ import annotations

import enum
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from ..ir.types import Shape, common_shape

#: A variable's name is a stem and a number. No other word of a step looks like one.
NAME = re.compile(r"\b([A-Za-z]\w*?__\d+)(_shape)?\b")
#: In a term, the adjoint that it is computed from.
G = "g__0"
STREAMS = (np.random.Generator, np.random.RandomState, random.Random)
_NUMBERS = (int, float, complex, np.number, np.bool_)


def substitute(text: str, meanings: dict[str, str]) -> str:
    """`text` with other expressions for some of its names."""
    return NAME.sub(lambda found: meanings.get(found[0], found[0]), text)


def stem_of(name: str) -> str:
    return name.rpartition("__")[0]


class Unsupported(Exception):
    """The call cannot be flattened, and is left to the tape. The message says why."""


@dataclass(frozen=True)
class Kind:
    #: The classes that the value may have.
    classes: frozenset[type]
    dtype: Any = None
    #: A list or tuple has the shape of the array that holds its adjoint.
    shape: Shape = ()
    #: For a tuple, each item. For a list, any item; nothing while it is known only as empty.
    items: tuple[Kind, ...] = ()
    #: It may be None instead.
    optional: bool = False

    @classmethod
    def of(cls, thing: Any) -> Kind:
        if type(thing) is np.ndarray:
            return cls(frozenset({np.ndarray}), thing.dtype, thing.shape)
        return tuple_of(tuple(map(cls.of, thing))) if type(thing) is tuple else cls(frozenset({type(thing)}))

    @property
    def is_array(self) -> bool:
        return bool(self.shape) and np.ndarray in self.classes

    @property
    def is_number(self) -> bool:
        """An array of no axes counts as one."""
        return not self.shape and all(c is np.ndarray or issubclass(c, _NUMBERS) for c in self.classes)

    @property
    def is_numeric(self) -> bool:
        return self.is_number or self.is_array

    @property
    def is_list(self) -> bool:
        return list in self.classes

    @property
    def letters(self) -> set[str]:
        """The kinds of the numbers in it, as NumPy spells them."""
        if not self.is_numeric:
            return {letter for item in self.items for letter in item.letters}
        return {(self.dtype if c is np.ndarray else np.dtype(c)).kind for c in self.classes}

    @property
    def is_inexact(self) -> bool:
        return not self.letters.isdisjoint("fc")

    @property
    def is_whole(self) -> bool:
        return self.is_number and self.letters <= set("iu")


def tuple_of(items: tuple[Kind, ...]) -> Kind:
    shapes = {item.shape for item in items}
    return Kind(
        frozenset({tuple}), None, (len(items), *(shapes.pop() if len(shapes) == 1 else [None])), items
    )


def list_of(item: Kind | None) -> Kind:
    return Kind(frozenset({list}), None, (None, *(item.shape if item else ())), (item,) if item else ())


INT, BOOL, TEXT = Kind.of(0), Kind.of(True), Kind.of("")


def join(one: Kind, other: Kind) -> Kind | None:
    optional = one.optional or other.optional
    if one.is_number and other.is_number:
        dtype = one.dtype if other.dtype is None else other.dtype
        fits = one.dtype is None or one.dtype == dtype
        return Kind(one.classes | other.classes, dtype, optional=optional) if fits else None
    if one.classes != other.classes or str(one.dtype) != str(other.dtype):
        return None
    if one.is_list and not (one.items and other.items):
        return replace(one if one.items else other, optional=optional)
    items = [kind for pair in zip(one.items, other.items, strict=False) if (kind := join(*pair))]
    if len(one.shape) != len(other.shape) or not len(items) == len(one.items) == len(other.items):
        return None
    return Kind(one.classes, one.dtype, common_shape(one.shape, other.shape), tuple(items), optional)


def join_all(kinds: Sequence[Kind | None]) -> Kind | None:
    """None if there are none, or if no one kind covers them."""
    return reduce(lambda one, other: one and other and join(one, other), kinds) if kinds else None


@dataclass(eq=False)
class Var:
    name: str
    kind: Kind
    block: Block
    #: None for an input, a loop's parameter or counter, and the result of a branch or loop.
    step: Step | None = None

    def __format__(self, _: str) -> str:
        return self.name


class Role(enum.Enum):
    #: `out = text`. Each term takes the adjoint of `out` to an operand.
    COMPUTE = enum.auto()
    #: `out` is `base` + `suffix`, and shares its memory.
    VIEW = enum.auto()
    #: `out` has the values of `base` + `suffix`.
    READ = enum.auto()
    #: These overwrite or add to `base` + `suffix`. Each term takes the adjoint there to an operand.
    STORE = enum.auto()
    ADD = enum.auto()
    #: Anything else that can be noticed. A random draw is one with a result and terms.
    EFFECT = enum.auto()


@dataclass(eq=False)
class Step:
    role: Role
    text: str
    out: Var | None = None
    #: A term of None marks an operand by which there is no derivative.
    terms: list[tuple[Var, str | None]] = field(default_factory=list)
    base: Var | None = None
    suffix: str = ""
    #: The shape of `base` + `suffix`, for a store.
    region: Shape = ()
    #: The index may name an element twice.
    repeats: bool = False
    #: What the result, or the list that is stored to, may share memory with in ways that no suffix says.
    shares: list[Var] = field(default_factory=list)
    #: It costs less to do again than to save. It may also be dropped if nothing reads it.
    is_cheap: bool = False
    #: Its result is a second name for an array, which is meant to have no part in that one's adjoint.
    is_cut: bool = False
    #: The user's line.
    where: str = ""

    @property
    def writes(self) -> bool:
        return self.role in (Role.STORE, Role.ADD)

    @property
    def target(self) -> Var | None:
        """The variable whose adjoint its terms take to the operands."""
        return self.base if self.writes else self.out

    def rename(self, names: dict[str, str], variables: dict[str, Var]) -> None:
        """For numbers that others now stand for."""
        self.text, self.suffix = substitute(self.text, names), substitute(self.suffix, names)
        self.terms = [
            (variables[names.get(x.name, x.name)], term and substitute(term, names)) for x, term in self.terms
        ]


@dataclass(eq=False)
class Block:
    owner: Branch | Loop | None = None
    parent: Block | None = None
    steps: list[Step | Branch | Loop] = field(default_factory=list)

    def outwards(self) -> Iterator[Block]:
        block: Block | None = self
        while block is not None:
            yield block
            block = block.parent

    @property
    def loops(self) -> list[Loop]:
        """Those around it, innermost first."""
        return [block.owner for block in self.outwards() if isinstance(block.owner, Loop)]

    @property
    def is_inner(self) -> bool:
        """Whether it lies in the function of a gradient that is itself being differentiated."""
        return any(block.parent and not block.owner for block in self.outwards())

    def walk(self) -> Iterator[Step | Branch | Loop]:
        for step in self.steps:
            yield step
            for block in () if isinstance(step, Step) else step.blocks:
                yield from block.walk()


@dataclass(eq=False)
class Merge:
    """`out` takes the expression from the way that was taken: either arm, or a loop's start or body."""

    out: Var
    sources: tuple[str, str]
    #: What it is called inside a loop.
    param: Var | None = None

    def rename(self, names: dict[str, str]) -> None:
        self.sources = substitute(self.sources[0], names), substitute(self.sources[1], names)


@dataclass(eq=False)
class Branch:
    test: str
    blocks: list[Block] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)

    @property
    def controls(self) -> list[str]:
        return [self.test]

    def rename(self, names: dict[str, str]) -> None:
        self.test = substitute(self.test, names)
        for merge in self.merges:
            merge.rename(names)


@dataclass(eq=False)
class Loop:
    """It runs `count` times, or for ever if that is empty, unless `stop` holds at the end of the body."""

    count: str
    blocks: list[Block] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)
    counter: Any = None
    stop: str = ""
    #: The lists whose lengths `count` was taken from.
    measured: list[Var] = field(default_factory=list)

    @property
    def controls(self) -> list[str]:
        return [self.count, self.stop]

    def rename(self, names: dict[str, str]) -> None:
        self.count, self.stop = substitute(self.count, names), substitute(self.stop, names)
        for merge in self.merges:
            merge.rename(names)


@dataclass(eq=False)
class Flat:
    body: Block = field(default_factory=Block)
    variables: dict[str, Var] = field(default_factory=dict)
    inputs: list[Var] = field(default_factory=list)
    #: The inputs to differentiate by.
    parameters: list[Var] = field(default_factory=list)
    #: Expressions for the floats and arrays in the result.
    results: list[str] = field(default_factory=list)
    #: The other objects that steps name.
    constants: dict[str, Any] = field(default_factory=dict)

    def new(self, stem: str, kind: Kind, block: Block) -> Var:
        stem = re.sub(r"[\W_]+", "_", stem, flags=re.ASCII).strip("_0123456789") or "t"
        var = Var(f"{stem}__{len(self.variables) + 1}", kind, block)
        self.variables[var.name] = var
        return var

    def read_by(self, text: str) -> list[Var]:
        return [self.variables[name] for name, _ in NAME.findall(text) if name in self.variables]
