"""Flattens attributes and operators, by the classes that the operands are known to have."""

from __future__ import annotations

import builtins
import operator
from dataclasses import replace
from functools import partial, reduce
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .. import protocols
from ..ir.op import Op
from ..ops import generic
from . import rules
from .abstract import (
    UNBOUND,
    Abstract,
    Builtin,
    Const,
    Function,
    Items,
    Method,
    Series,
    Super,
    Thing,
    constant,
    is_array,
    is_list,
    is_none,
)
from .containers import Containers
from .flat import BOOL, TEXT, Role, Unsupported, Var
from .inference import kind_of, variables_in
from .inlined import extended

Keywords = dict[str, Abstract]
_TUPLE_FIELD = type(vars(type(np.linalg.slogdet(np.eye(1))))["sign"])


class Objects(Containers):
    #: The globals of the function that is being flattened.
    namespace: dict[str, Any] = {}  # noqa: RUF012

    def call(self, callee: Abstract, arguments: list[Abstract], keywords: Keywords) -> Abstract:
        raise NotImplementedError

    def classes_of(self, value: Abstract) -> frozenset[type]:
        if (kind := kind_of(value)) is not None:
            return kind.classes | ({type(None)} if kind.optional else set())
        if isinstance(value, Items | Thing):
            return frozenset({value.cls})
        if isinstance(value, Function):
            return frozenset({FunctionType})
        raise Unsupported("it asks for the class of something unusual")

    def _is_instance(self, value: Abstract) -> bool:
        """Whether it is of one of the user's classes."""
        if isinstance(value, Items):
            return hasattr(value.cls, "_fields")
        return isinstance(value, Thing) and self.world.is_plain_class(value.cls)

    def special(self, value: Abstract, name: str) -> Abstract:
        """The user's own special method, bound; otherwise None."""
        if not self._is_instance(value):
            return None
        found = self.inputs.member(value.cls, name)
        return found(value) if isinstance(found, partial) else None

    def load_global(self, namespace: dict[str, Any], name: str) -> Abstract:
        if is_own(namespace):
            found = namespace.get(name, vars(builtins).get(name))
            is_helper = (
                type(found) is FunctionType and is_own(found.__globals__) and not rules.name_of(found)[0]
            )
            return self.accessor(found) if is_helper else constant(found)
        found = self.held(self.inputs.namespace(namespace), name)
        found = self.held(self.inputs.namespace(vars(builtins)), name) if found is UNBOUND else found
        if found is UNBOUND:
            raise Unsupported(f"{name} has no value")
        return found

    def attribute(self, holder: Abstract, name: str) -> Abstract:
        if isinstance(holder, Const) and type(holder.value) is ModuleType:
            return self._of_module(holder.value, name)
        if isinstance(holder, Const) and type(holder.value) is np.ufunc and name == "at":
            return Const(holder.value.at)
        if isinstance(holder, Const) and isinstance(holder.value, type):
            return self._of_class(holder.value, name)
        if isinstance(holder, Super):
            return self._of_super(holder, name)
        if self.is_numeric(holder):
            return self._of_array(holder, name)
        if not self._is_instance(holder):
            is_method = any(callable(getattr(cls, name, None)) for cls in self.classes_of(holder))
            return Builtin(name, holder) if is_method else self._lacks(name)
        if self.special(holder, "__getattribute__"):
            raise Unsupported("a class has its own __getattribute__")
        found = self.inputs.member(holder.cls, name)
        if (
            isinstance(holder, Thing)
            and type(found) is not property
            and (own := self.held(holder, name)) is not UNBOUND
        ):
            if not _is_abstract(found) and not isinstance(found, partial | MemberDescriptorType):
                raise Unsupported("a class has a descriptor")
            return own
        return self._from_class(holder, found, name)

    def _of_module(self, module: ModuleType, name: str) -> Abstract:
        if is_own(self.namespace) or is_own(vars(module)):
            return constant(getattr(module, name))
        getattr(module, name, None)  # Some are imported at their first use.
        return self.load_global(vars(module), name) if name in vars(module) else self._lacks(name)

    def _of_class(self, cls: type, name: str) -> Abstract:
        if name in ("__name__", "__qualname__"):
            return self.inputs.read(f"{self.inputs.named(cls)}.{name}", getattr(cls, name), "name")
        if (found := self.inputs.member(cls, name)) is UNBOUND:
            return self._lacks(name)
        if isinstance(found, partial):
            return found.args[0]
        return found if _is_abstract(found) else Const(found)

    def _of_super(self, holder: Super, name: str) -> Abstract:
        cls = holder.receiver.cls
        bases = cls.__mro__[cls.__mro__.index(holder.cls) + 1 :]
        base = next((base for base in bases if name in vars(base)), object)
        for skipped in bases[: bases.index(base)]:
            self.inputs.refuse_if(f"{self.inputs.named(name)} in vars({self.inputs.named(skipped)})")
        found = self.inputs.member(base, name)
        if type(vars(base).get(name)) is classmethod and isinstance(found, Method):
            return Method(found.function, Const(cls))  # It was read from `base`, and so is bound to that.
        return self._from_class(holder.receiver, found, name)

    def _lacks(self, name: str) -> Abstract:
        raise Unsupported(f"the attribute {name} is missing or computed")

    def _from_class(self, holder: Abstract, found: Any, name: str) -> Abstract:
        if type(found) is property:
            return self.call(self.accessor(found.fget), [holder], {})
        if type(found) is _TUPLE_FIELD:
            return holder.items[holder.cls._fields.index(name)]
        if found is object.__init__:
            return Const(found)
        if isinstance(found, partial):
            return found(holder)
        return found if _is_abstract(found) and found is not UNBOUND else self._lacks(name)

    def accessor(self, function: Any) -> Abstract:
        """A function that the guards have pinned, or that is cellgraph's own."""
        if (
            type(function) is FunctionType
            and is_own(function.__globals__)
            and (graph := self.world.graph_of(function))
        ):
            defaults = dict[Any, Any](
                enumerate(function.__defaults__ or (), -len(function.__defaults__ or ()))
            )
            defaults |= function.__kwdefaults__ or {}
            return Function(graph, lambda key: constant(defaults[key]) if key in defaults else None, list)
        return self.inputs.read(self.inputs.named(function), function, "function")

    def _of_array(self, array: Abstract, name: str) -> Abstract:
        kind: Any = kind_of(array)
        is_numpy = all(cls.__module__ == "numpy" for cls in kind.classes)
        if name == "real" and "c" not in kind.letters:
            return array
        if name == "T" and is_numpy:
            if len(kind.shape) < 2:
                return array
            flipped = replace(kind, shape=kind.shape[::-1])
            return self.add(Role.VIEW, f"{array}.T", flipped, base=array, suffix=".T", is_cheap=True)
        if name in ("shape", "size", "ndim") and is_numpy:
            return self._measure(array, name)
        if name == "dtype" and is_array(array):
            return Const(kind.dtype)
        return (
            Builtin(name, array)
            if is_numpy and callable(getattr(np.ndarray, name, None))
            else self._lacks(name)
        )

    def _measure(self, array: Abstract, name: str) -> Abstract:
        if (kind := kind_of(array := self.as_array(array))) is None or not kind.is_numeric:
            raise Unsupported("it measures something unusual")
        if name == "ndim":
            return Const(len(kind.shape))
        extents = [self.extent(array, axis) for axis in range(len(kind.shape))]
        return (
            Items(tuple(extents))
            if name == "shape"
            else reduce(partial(self.integer, generic.MUL), extents, Const(1))
        )

    def set_attribute(self, holder: Abstract, name: str, value: Abstract) -> None:
        if (
            not isinstance(holder, Thing)
            or not self._is_instance(holder)
            or self.special(holder, "__setattr__")
        ):
            raise Unsupported("it sets an attribute of something unusual")
        if protocols.member(holder.cls, "__setattr__") not in (
            object.__setattr__,
            SimpleNamespace.__setattr__,
        ):
            raise Unsupported("a class has its own __setattr__")
        found = self.inputs.member(holder.cls, name)
        if type(found) is property and found.fset is not None:
            self.call(self.accessor(found.fset), [holder, value], {})
        elif _is_abstract(found) or isinstance(found, partial | MemberDescriptorType):
            if "__" in name[1:-2] or not (holder.cls.__dictoffset__ or type(found) is MemberDescriptorType):
                raise Unsupported("it sets an unusual attribute")
            self.hold(holder, name, value, f".{name}")
        else:
            raise Unsupported("a class has a descriptor")

    def truth(self, value: Abstract) -> Abstract:
        if isinstance(value, Const):
            return Const(bool(value.value))
        if isinstance(value, Var):
            is_bool = value.kind.letters == {"b"} and value.kind.is_number and not value.kind.optional
            return value if is_bool else self.add(Role.COMPUTE, f"bool({value})", BOOL)
        if method := self.special(value, "__bool__") or self.special(value, "__len__"):
            return self.truth(self.call(method, [], {}))
        if isinstance(value, Items) or (isinstance(value, Thing) and value.cls in (list, dict)):
            return self.truth(self.series(value).length)
        if isinstance(value, Function | Method) or self._is_instance(value):
            return Const(True)
        raise Unsupported("it tests something unusual")

    def identical(self, left: Abstract, right: Abstract) -> Abstract:
        if isinstance(left, Const) and isinstance(right, Const):
            return Const(left.value is right.value)
        other = left if isinstance(right, Const) else right
        if (is_none(left) or is_none(right)) and not isinstance(other, Var):
            return Const(False)
        if self.classes_of(left).isdisjoint(self.classes_of(right)):
            return Const(False)
        if isinstance(left, Thing) and isinstance(right, Thing):
            if (
                left in self.frozen
                or right in self.frozen
                or (left is not right and left.path and right.path)
            ):
                raise Unsupported("it asks whether two objects are one")
            return Const(left is right)
        return self.add(Role.COMPUTE, f"{self.text(left)} is {self.text(right)}", BOOL)

    def contains(self, item: Abstract, holder: Abstract) -> Abstract:
        if isinstance(holder, Thing) and holder.cls is dict:
            return Const(self.key(item) in self.keys(holder))
        item, holder = self.sequence(item), self.sequence(holder)
        if not any(variables_in(item)):
            return self._folded(operator.contains, [Const(self.known(holder)), item])
        return self.add(Role.COMPUTE, f"{self.text(item)} in {self.text(holder)}", BOOL)

    def shown(self, value: Abstract) -> Abstract:
        """As `sequence`, for what becomes text. That would show the class which a named tuple has lost."""
        held = self.items_of(value) if is_list(value) else value
        if isinstance(held, Thing) or self._is_instance(held):
            raise Unsupported("it prints or formats an object")
        for item in held.items if isinstance(held, Items) else ():
            self.shown(item)
        return self.sequence(value)

    def operator(self, op: Op, operands: list[Abstract]) -> Abstract:
        left, plain = operands[0], generic.PLAIN.get(op, op)
        if any(map(self._is_instance, operands)) and (result := self._by_methods(op, operands)) is not None:
            return result
        if plain is not op and isinstance(left, Var) and np.ndarray in left.kind.classes:
            return self.update(op, left, operands[1])
        if any(map(is_array, operands)):
            operands = list(map(self.as_array, operands))
        if all(map(self.is_numeric, operands)):
            return self.operate(plain, operands)
        if op is not plain and is_list(left):
            if plain is not generic.ADD or left is operands[1] or is_array(operands[1]):
                raise Unsupported("it changes a list in an unusual way")
            self.call(self.accessor(extended), operands, {})
            return left
        sequences = [x for x in operands if is_list(x) or isinstance(x, Items)]
        if plain is generic.MUL and len(sequences) == 1:
            return self.repeated(*(operands if sequences[0] is left else operands[::-1]))
        if plain is generic.ADD and len(sequences) == 2 and is_list(left) == is_list(operands[1]):
            items = [*self.spread(left), *self.spread(operands[1])]
            return self.new_list(items) if is_list(left) else Items(tuple(items))
        is_formatting = plain is generic.MOD and kind_of(left) == TEXT
        operands = list(map(self.shown if is_formatting else self.sequence, operands))
        if not any(var for operand in operands for var in variables_in(operand)):
            return self._folded(plain.reference, operands)  # type: ignore[arg-type]
        if is_formatting:
            return self.add(Role.COMPUTE, " % ".join(map(self.text, operands)), TEXT)
        if plain in (generic.EQ, generic.NE) and not any(
            var.kind.shape for x in operands for var in variables_in(x)
        ):
            return self.add(Role.COMPUTE, str(plain.syntax).format(*map(self.text, operands)), BOOL)
        raise Unsupported(f"{op.name} has unusual operands")

    def _by_methods(self, op: Op, operands: list[Abstract]) -> Abstract:
        if len(operands) == 1:
            method = self.special(operands[0], f"__{op.name.removeprefix('py.')}__")
            return method and self.call(method, [], {})
        left, right = operands
        if is_array(left) or (
            self._is_instance(left) and self._is_instance(right) and left.cls in right.cls.__mro__[1:]
        ):
            raise Unsupported("an operator's methods have an unusual order")
        for position, name in protocols.operator_methods(op):
            if method := self.special(operands[position], name):
                result = self.call(method, [operands[1 - position]], {})
                if not (isinstance(result, Const) and result.value is NotImplemented):
                    return result
        return None

    def iterable(self, value: Abstract) -> Series:
        if method := self.special(value, "__iter__"):
            return self.iterable(self.call(method, [], {}))
        return self.series(value)


def is_own(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).startswith(f"{__package__}.")


def _is_abstract(thing: Any) -> bool:
    return isinstance(thing, Const | Var | Items | Thing | Function | Method | Builtin)
