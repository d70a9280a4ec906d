"""What the classes of numbers offer: NumPy's constructors, a few methods, and `isinstance`."""

from __future__ import annotations

import ctypes

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect
from ..ir.types import Atom, Number, Tuple, Type
from ..native import objects
from ..native.builder import BIT, F64, I32, PTR, Reg
from ..native.emit import Emit
from ..native.values import Native
from . import derivatives, library
from .numbers import as_index, converted
from .singletons import class_of

ISINSTANCE = library.function("isinstance", "object, classes, /")
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_PYTHON = {"b": types.BOOL, "i": types.INT, "u": types.INT, "f": types.FLOAT, "c": types.COMPLEX}
_CLASS = types.instance(type)


def _name_of(atom: Number) -> str:
    if not atom.char:
        return atom.name
    return "numpy.bool" if atom.kind == "b" else f"numpy.{_KINDS[atom.kind]}{atom.bits}"


def _constructor(target: Number) -> None:
    def rule(node: Node, source: Number) -> Type | None:
        return (target,) if source.kind != "c" or target.kind == "c" else None

    samples = "(3,), (300,), (-1,), (2**53 + 1,), (2.7,), (-0.5,), (1e40,), (nan,)"

    @library.function(_name_of(target), "value, /").overload(
        "number -> numpy", rule=rule, samples=samples, cost=150
    )
    def emit(e: Emit, number: Native) -> tuple[Reg, ...]:
        return converted(e, number, target)


def _item(atom: Number) -> None:
    @library.function(f"{_name_of(atom)}.item", "self, /").overload(
        f"{atom} -> {_PYTHON[atom.kind]}", samples=f"({atom}(1),),", cost=300
    )
    def emit(e: Emit, number: Native) -> tuple[Reg, ...]:
        if atom.kind in "iu":
            return (as_index(e, number),)
        return number.parts if atom.kind == "b" else tuple(part.resize(F64) for part in number.parts)


def _conjugate(atom: Number, name: str) -> None:
    value = "1 - 2j" if atom.kind == "c" else "3"

    @library.function(f"{_name_of(atom)}.{name}", "self, /").overload(
        f"{atom} -> {atom}", effect=Effect.NONE, samples=f"({atom}({value}),),", cost=400 if atom.char else 30
    )
    def emit(e: Emit, number: Native) -> tuple[Reg, ...]:
        return (number.value, *(-part for part in number.parts[1:]))


for _atom in (types.INT, types.FLOAT, types.COMPLEX):
    _conjugate(_atom, "conjugate")
for _atom in types.NUMPY_NUMBERS.values():
    _constructor(_atom)
    _item(_atom)
    if _atom.kind in "fc":
        _conjugate(_atom, "conjugate")
        _conjugate(_atom, "conj")


@library.function("numpy.float64.is_integer", "self, /").overload("f64 -> bool", effect=Effect.NONE)
@library.function("float.is_integer", "self, /").overload(
    "float -> bool", effect=Effect.NONE, samples="(2.0,), (2.5,), (inf,), (nan,), (1e300,)"
)
def _is_integer(e: Emit, number: Native) -> Reg:
    return (e.intrinsic("floor", number.value) - number.value).eq(0)


_INTEGERS = "(5,), (0,), (-256,), (-2**63,)"


@library.function("int.bit_length", "self, /").overload("int -> int", effect=Effect.NONE, samples=_INTEGERS)
def _bit_length(e: Emit, number: Native) -> Reg:
    return -e.intrinsic("ctlz", abs(number.value), e.constant(BIT, False)) + 64


@library.function("int.bit_count", "self, /").overload("int -> int", effect=Effect.NONE, samples=_INTEGERS)
def _bit_count(e: Emit, number: Native) -> Reg:
    return e.intrinsic("ctpop", abs(number.value))


def plain_classes(node: Node, thing: Atom, classes: Atom) -> Type | None:
    """A class whose own class is `type` has no `__instancecheck__` to run."""
    items = classes.items if isinstance(classes, Tuple) else ((classes,),)
    return (types.BOOL,) if all(item == (_CLASS,) for item in items) else None


def classes_in(e: Emit, classes: Native) -> list[Reg]:
    """For an operand that `plain_classes` has admitted."""
    if not isinstance(classes.atom, Tuple):
        return [classes.ref]
    items = (objects.tuple_item(classes.ref, n).load(PTR) for n in range(len(classes.atom.items)))
    return [e.unbox(item, (_CLASS,)).ref for item in items]


# Other objects may claim another `__class__`.
@ISINSTANCE.overload(
    "number|None|array|list|tuple|str|dict|set|bigint, type|sized_tuple -> bool",
    rule=plain_classes,
    decide=lambda node, thing, _: node.attrs["_fact"].verdict(thing) if "_fact" in node.attrs else None,
    captures=True,
    samples="(1, int), (True, int), (1, float), (f64(1), float), (f32(1), (int, float)), ('a', (int, str))",
    cost=40,
)
def _isinstance(e: Emit, thing: Native, classes: Native) -> Reg:
    refs = classes_in(e, classes)
    address = ctypes.cast(ctypes.pythonapi.PyType_IsSubtype, ctypes.c_void_p).value or 0
    own, found = e.object(class_of(thing.atom)), e.constant(BIT, False)
    for ref in refs:
        # The bases of a builtin class never change, so LLVM may hoist the call.
        found |= e.call("is_subtype", I32, own, ref, address=address, traits="willreturn memory(none)").ne(0)
    return found


derivatives.elementwise("numpy.float32 numpy.float64 numpy.float32.item numpy.float64.item", "g")
derivatives.flat("float.is_integer numpy.float64.is_integer numpy.bool numpy.int32 numpy.int64")
