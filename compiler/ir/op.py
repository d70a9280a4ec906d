"""What an op is, and the ops that give a graph its structure."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from . import types
from .types import Array, Atom, Instance, Number, Tuple, Type

if TYPE_CHECKING:
    from .graph import Node, Value

Emit = TypeVar("Emit", bound=Callable[..., Any])
#: `rule(node, *atoms)` gives the result's type, a list of them for several results, or None to decline.
Rule = Callable[..., "Type | list[Type] | None"]


class Effect(enum.IntEnum):
    """What running a node may do. Each level includes those below it."""

    NONE = 0
    EXITS = 1  # Raise or warn; natively, leave the region before anything has happened.
    READS = 2  # Depend on mutable memory.
    WRITES = 3  # Change memory or advance a stream, but run no Python code.
    ANYTHING = 4


class Build(NamedTuple):
    """How to make an object on demand: `function(*arguments)`, or a tuple if there is no function.

    An argument is a graph value, another `Build`, or a plain object.
    """

    function: Callable[..., Any] | None
    arguments: Sequence[Any]


def on_stack() -> None:
    """As a `Build`'s function: the value is a tiny array whose elements lie on the stack."""


def with_fields() -> None:
    """As a `Build`'s function: a new instance, from its class, some names, and a value for each."""


def fused() -> None:
    """As a `Build`'s function: the kernels that use the value compute it, and no exit needs it."""


#: The `weight` of an op whose term is a call of NumPy's own loop. All others weigh less.
CALL_WEIGHT = 16
#: The words of a schema's parameter list.
PATTERNS: dict[str, Callable[[Atom], bool]] = {
    "any": lambda atom: True,
    "None": lambda atom: atom is types.NONE,
    "bool": lambda atom: atom is types.BOOL,
    "int": lambda atom: atom in (types.BOOL, types.INT),
    "float": lambda atom: atom is types.FLOAT,
    "complex": lambda atom: atom is types.COMPLEX,
    "numpy": lambda atom: isinstance(atom, Number) and bool(atom.char),
    "number": lambda atom: isinstance(atom, Number),
    "index": lambda atom: isinstance(atom, Number) and atom.kind in "iu",
    "array": lambda atom: isinstance(atom, Array),
    "list": lambda atom: atom is types.LIST,
    "tuple": lambda atom: isinstance(atom, Instance) and atom.cls is tuple,
    "sized_tuple": lambda atom: isinstance(atom, Tuple),
    "instance": lambda atom: isinstance(atom, Instance),
    "unknown": lambda atom: atom is types.ANY,
}
_RESULTS = {atom.name: atom for atom in (types.BOOL, types.INT, types.FLOAT, types.COMPLEX, types.NONE)}
_RESULTS |= {"Any": types.ANY, "list": types.LIST, **types.NUMPY_NUMBERS}


@lru_cache(maxsize=8192)
def _matches(pattern: str, atom: Atom) -> bool:
    return any(PATTERNS[word](atom) if word in PATTERNS else word == atom.name for word in pattern.split("|"))


@dataclass(eq=False)
class Overload:
    """One typed form of an op: which operands it takes, what it gives, and its native code."""

    schema: str
    emit: Callable[..., Any]
    rule: Rule | None = None
    effect: Effect = Effect.EXITS
    #: Operand tuples, as source text, on which the tests compare the native form with the reference.
    samples: str = ""
    #: The result is an object, or a number that is one, read from the heap or taken from the operands.
    borrows: bool = False
    #: The operands' objects are stored or compared, so they must really exist.
    captures: bool = False
    #: The result is a new object, made this way, and only if something needs it.
    rebuild: Callable[[Node], Build] | None = None
    #: Cheap and free of traps, so it may run on a path that is not taken.
    speculable: bool = False
    #: The result's value, where the operands' types alone decide it; otherwise None.
    decide: Callable[..., Any] | None = None
    #: Must hold whenever a region that uses this form is entered.
    assumes: Callable[[], bool] | None = None
    #: Watch rows that keep `assumes` true, for the checks after crossings and at safepoints.
    watches: Callable[[], Sequence[tuple[Any, Any, Any]]] = tuple
    #: Roughly what CPython spends on it, in nanoseconds.
    cost: int = 20
    #: It works on whole arrays, so its code may rely on their shapes.
    whole_array: bool = False
    #: The result is a new array from `ndarrays.new_array`. A tiny one that nothing needs stays on the stack.
    allocates: bool = False
    #: Whether NumPy gives that new array as a view of one that nobody else has, which shows in its flags.
    hides_base: Callable[[Node], bool] = lambda node: False
    #: It takes its array operands as terms, so that it can share a kernel with the ops that made them.
    fuses: bool = False
    #: The operand that it stores into, which must lie in memory even so.
    stores_into: int | None = None
    #: If the result can be a term too: the work for each element, in additions. Otherwise None.
    weight: Callable[[Node], int | None] = lambda node: None
    #: Each element of that term comes from the operands' elements at the same position.
    is_pointwise: bool = False
    #: For a subscript that chooses single elements by a mask: that operand.
    mask: Callable[[Node], Value | None] = lambda node: None
    #: The result is this operand's own object.
    returns: int | None = None
    #: Though it captures the rest, it reads these operands item by item where they are tuples or slices.
    looks_up: tuple[int, ...] = ()
    #: The same for a key that it may store, and then builds itself if nothing else could have it.
    stores_key: int | None = None
    #: Even a result that is a number has a slot, for a reference taken out of a container or a temporary.
    hands_over: bool = False
    #: Its time grows with its operands, so it spends fuel and its loop must be able to poll after it.
    lengthy: bool = False
    #: The result is a set that starts empty, so a dead one can serve.
    starts_set: bool = False

    def __post_init__(self) -> None:
        parameters, self._result = (part.strip() for part in self.schema.split("->"))
        self.whole_array |= self.allocates or self.fuses
        self._patterns = [word.strip() for word in parameters.split(",") if word.strip()]

    def result_types(self, node: Node, atoms: tuple[Atom, ...]) -> list[Type] | None:
        patterns = self._patterns
        if patterns and patterns[-1].startswith("*"):
            patterns = patterns[:-1] + [patterns[-1][1:]] * (len(atoms) - len(patterns) + 1)
        if len(patterns) != len(atoms) or not all(map(_matches, patterns, atoms)):
            return None
        if self.rule is None:
            return [(_RESULTS[self._result],)] if self._result else []
        result = self.rule(node, *atoms)
        return result if result is None or isinstance(result, list) else [result]


class Form(NamedTuple):
    overload: Overload
    results: list[Type]


#: Every op, by name.
OPS: dict[str, Op] = {}


class Op:
    """An operation: its schema, its reference behaviour, and its typed overloads.

    `syntax` is the generic form, as Python with `{0}`, `{1}`... for operands in the order that CPython
    evaluates them. The generic form may do anything, unless `effect` says otherwise.
    """

    def __init__(
        self,
        name: str,
        reference: Callable[..., Any] | None = None,
        syntax: str | Callable[[Node, list[str]], str] | None = None,
        effect: Effect = Effect.ANYTHING,
        parameters: str = "",
    ) -> None:
        if name in OPS:
            raise ValueError(f"op {name} is defined twice")
        self.name, self.reference, self.syntax, self.effect = name, reference, syntax, effect
        #: For a library callable, its parameter list as in a `def`; defaults are literals.
        self.parameters = parameters
        self.overloads: list[Overload] = []
        #: It only stores its operands, so one form serves for all their types.
        self.ignores_types = False
        #: Given a node with typed operands, the nodes that give its results piece by piece, or None.
        self.expand: Callable[[Node], list[Node] | None] = lambda node: None
        OPS[name] = self

    def __repr__(self) -> str:
        return self.name

    def overload(self, schema: str, **traits: Any) -> Callable[[Emit], Emit]:
        """Add a native form, as in `"int, int -> int"`. `a|b` is either, and `*a` any number."""

        def register(emit: Emit) -> Emit:
            self.overloads.append(Overload(schema, emit, **traits))
            return emit

        return register

    def select(self, node: Node, atoms: tuple[Atom, ...]) -> Form | None:
        for overload in self.overloads:
            if (results := overload.result_types(node, atoms)) is not None:
                return Form(overload, results)
        return None

    def source(self, node: Node, operands: list[str]) -> str:
        assert self.syntax is not None, f"{self.name} has no generic form"
        if isinstance(self.syntax, str):
            return self.syntax.format(*operands, **node.attrs)
        return self.syntax(node, operands)


CONST = Op("const", effect=Effect.NONE)
#: Two blocks. The operand is a bool, so choosing an arm runs no `__bool__`.
IF = Op("if", effect=Effect.NONE)
#: One block, whose parameters start as the operands.
LOOP = Op("loop", effect=Effect.NONE)
#: An inlined body that returns from more than one place.
SCOPE = Op("scope", effect=Effect.NONE)

YIELD = Op("yield", effect=Effect.NONE)
CONTINUE = Op("continue", effect=Effect.NONE)
BREAK = Op("break", effect=Effect.NONE)
#: Leaves its target scope, or the function if it has no target.
RETURN = Op("return", effect=Effect.NONE)
#: Ends the graph of a single loop. The operand says whether the loop ran to its end.
FINISH = Op("finish", effect=Effect.NONE)
UNREACHABLE = Op("unreachable", effect=Effect.NONE)
#: Hands control to the interpreter at the latest checkpoint.
EXIT = Op("exit", effect=Effect.NONE)
TERMINATORS = frozenset({YIELD, CONTINUE, BREAK, RETURN, FINISH, UNREACHABLE, EXIT})

#: Its operands are everything that the interpreter needs to carry on from here.
CHECKPOINT = Op("checkpoint", effect=Effect.EXITS)
#: Where a place was read. A finalizer could change the place, so a checkpoint may have to come before.
PLACE_READ = Op("place.read", effect=Effect.NONE)
#: After a crossing: leaves the region if the host changed anything that the region assumes.
RECHECK = Op("recheck", effect=Effect.READS)
#: After a crossing: leaves the region unless the operand has the expected type.
NARROW = Op("narrow", effect=Effect.EXITS)
#: Where an array's last variable lets go of it: leaves the region if anything could notice its death.
FORGET = Op("array.forget", effect=Effect.EXITS)
#: Gives a promoted global or cell (old value, new value) its new value.
SET_PLACE = Op("place.set", effect=Effect.EXITS)
