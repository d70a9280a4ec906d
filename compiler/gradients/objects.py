"""Flattens attributes, operators and calls, by the classes that the operands are known to have."""

from __future__ import annotations

import builtins
import operator
import random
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
    NONE,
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
    is_none,
)
from .containers import Containers, is_array, is_list
from .definitions import DEFINITIONS
from .flat import BOOL, TEXT, Kind, Role, Unsupported, Var
from .inference import kind_of, variables_in
from .inlined import INLINED, extended
from .inputs import STREAM_MAKERS, STREAMS

Keywords = dict[str, Abstract]
#: Methods of a random generator that change an operand, or give one of its items.
_NO_DRAWS = frozenset({"shuffle", "permuted", "choices", "sample", "spawn", "seed", "setstate", "set_state"})
_PURE = frozenset({"numpy.median", "numpy.percentile", "numpy.quantile", "numpy.logspace", "numpy.geomspace"})
_TUPLE_FIELD = type(vars(type(np.linalg.slogdet(np.eye(1))))["sign"])


class Objects(Containers):
    #: The globals of the function that is being flattened.
    namespace: dict[str, Any] = {}  # noqa: RUF012

    def inline(self, function: Function, arguments: list[Abstract], keywords: Keywords) -> Abstract:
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
            if is_own(self.namespace) or is_own(vars(holder.value)):
                return constant(getattr(holder.value, name))
            getattr(holder.value, name, None)  # Some are imported at their first use.
            return (
                self.load_global(vars(holder.value), name)
                if name in vars(holder.value)
                else self._lacks(name)
            )
        if isinstance(holder, Const) and type(holder.value) is np.ufunc and name == "at":
            return Const(holder.value.at)
        if isinstance(holder, Const) and isinstance(holder.value, type):
            found = self.inputs.member(holder.value, name)
            return (
                found.args[0]
                if isinstance(found, partial)
                else found
                if _is_abstract(found)
                else Const(found)
            )
        if isinstance(holder, Super):
            bases = holder.receiver.cls.__mro__
            base = next((b for b in bases[bases.index(holder.cls) + 1 :] if name in vars(b)), object)
            for skipped in bases[bases.index(holder.cls) + 1 : bases.index(base)]:
                self.inputs.refuse_if(f"{self.inputs.named(name)} in vars({self.inputs.named(skipped)})")
            return self._from_class(holder.receiver, self.inputs.member(base, name), name)
        if self.is_numeric(holder):
            return self._of_array(holder, name)
        if not self._is_instance(holder):
            return Builtin(name, holder)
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
        if not isinstance(item, Var):
            return (
                self._folded(operator.contains, [self.sequence(holder), self.sequence(item)])
                if self.known(holder) is not None
                else NONE
            )
        return self.add(Role.COMPUTE, f"{item} in {self.text(self.sequence(holder))}", BOOL)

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
        operands = list(map(self.sequence, operands))
        if not any(var for operand in operands for var in variables_in(operand)):
            return self._folded(plain.reference, operands)  # type: ignore[arg-type]
        if plain is generic.MOD and kind_of(left) == TEXT:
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

    def call(self, callee: Abstract, arguments: list[Abstract], keywords: Keywords) -> Abstract:
        if isinstance(callee, Function):
            return self.inline(callee, arguments, keywords)
        if isinstance(callee, Method):
            return self.call(callee.function, [callee.receiver, *arguments], keywords)
        arguments = list(map(self.usable, arguments))
        if isinstance(callee, Builtin):
            return self._method(callee.name, callee.receiver, arguments, keywords)
        if isinstance(callee, Const):
            return self._known_callee(callee.value, arguments, keywords)
        if isinstance(callee, Thing) and callee.cls is partial and callee.path:
            parts = (
                self.inputs.read(f"{callee.path}.{name}", getattr(callee.real, name), name, callee.argument)
                for name in ("func", "args", "keywords")
            )
            function, first, named = parts
            return self.call(
                function,
                [*first.items, *arguments],
                {k: self.held(named, k) for k in self.keys(named)} | keywords,
            )
        if method := self.special(callee, "__call__"):
            return self.call(method, arguments, keywords)
        raise Unsupported("it calls something that graphs cannot see into")

    def _known_callee(self, callee: Any, arguments: list[Abstract], keywords: Keywords) -> Abstract:
        if (intrinsic := self.world.intrinsic(callee)) is not None:
            return intrinsic(self, arguments, keywords)
        if callee is object.__init__:
            return NONE
        if isinstance(callee, type) and (self.world.is_plain_class(callee) or hasattr(callee, "_fields")):
            return self._construct(callee, arguments, keywords)
        if any(callee is maker for maker in STREAM_MAKERS) and not keywords:
            kind = Kind.of(callee(0))
            return self.add(
                Role.EFFECT, f"{self.inputs.named(callee)}{self.text(Items(tuple(arguments)))}", kind
            )
        if isinstance(callee, type) and issubclass(callee, BaseException) and not keywords:
            text = f"{self.inputs.named(callee)}{self.text(self.sequence(Items(tuple(arguments))))}"
            return self.add(Role.COMPUTE, text, Kind(frozenset({callee})))
        name = rules.name_of(callee)[0]
        op = rules.OPERATORS.get(callee) if name.startswith("_operator.") else None
        if op is not None and op not in generic.GIVES_BOOL and not keywords:
            return self.operator(op, arguments)
        builtin: Any = getattr(self, f"_call_{name.replace('.', '_')}", None)
        count = 1 + len(arguments) + len(keywords)
        fits = builtin is not None and rules.accepts(builtin.__func__, count, tuple(keywords))
        if fits and (result := builtin(*arguments, **keywords)) is not None:
            return result
        return self._library(name, callee, arguments, keywords)

    def _library(self, name: str, callee: Any, arguments: list[Abstract], keywords: Keywords) -> Abstract:
        if (definition := DEFINITIONS.get(name) or INLINED.get(name)) is not None:
            return self.call(self.accessor(definition), arguments, keywords)
        if name.startswith("adjoint.") and not rules.rule_for(name):
            return self.call(self.accessor(callee), arguments, keywords)
        if rules.rule_for(name) or name in _PURE or name.startswith("math.") or type(callee) is np.ufunc:
            return self.apply(name, callee, arguments, keywords)
        raise Unsupported(f"it calls {name or getattr(callee, '__name__', 'something')}")

    def _construct(self, cls: Any, arguments: list[Abstract], keywords: Keywords) -> Abstract:
        if issubclass(cls, tuple):
            is_generated = cls.__new__.__code__.co_filename == "<string>" and cls.__init__ is object.__init__
            fields = {
                name: constant(value)
                for name, value in cls._field_defaults.items()
                if type(value) in (int, float)
            }
            given = dict(zip(cls._fields, arguments, strict=False)) | keywords
            if (
                not is_generated
                or len(given) != len(arguments) + len(keywords)
                or (fields | given).keys() != set(cls._fields)
            ):
                raise Unsupported("it makes an unusual named tuple")
            return Items(tuple((fields | given)[name] for name in cls._fields), cls)
        if cls is SimpleNamespace and not arguments:
            return self.make(cls, keywords)
        if not protocols.is_ordinary_to_make(cls) or self.inputs.member(cls, "__del__") is not UNBOUND:
            raise Unsupported(f"it makes a {cls.__name__}")
        thing = self.make(cls, {})
        if initialiser := self.special(thing, "__init__"):
            self.call(initialiser, arguments, keywords)
        elif arguments or keywords:
            raise Unsupported(f"it makes a {cls.__name__}")
        return thing

    def _method(
        self, name: str, receiver: Abstract, arguments: list[Abstract], keywords: Keywords
    ) -> Abstract:
        if self.is_numeric(receiver):
            return self._library(f"numpy.ndarray.{name}", name, [receiver, *arguments], keywords)
        (cls, *_) = self.classes_of(receiver)
        if (
            cls in STREAMS
            and name not in _NO_DRAWS
            and "out" not in keywords
            and (cls, name) != (random.Random, "choice")
        ):
            owner = "random.Random" if cls is random.Random else f"{cls.__module__}.{cls.__qualname__}"
            return self.apply(f"{owner}.{name}", name, [receiver, *arguments], keywords)
        if cls in STREAMS and name == "seed" and not keywords:
            return self.add(Role.EFFECT, f"{receiver}.seed{self.text(Items(tuple(arguments)))}") or NONE
        match cls.__name__, name, arguments, len(keywords):
            case "list", "append", [item], 0:
                return self.append(receiver, item)
            case "list", "extend", [items], 0 if items is not receiver:
                return self.call(self.accessor(extended), [receiver, items], {})
            case "list", "copy", [], 0:
                return self.item(receiver, constant(slice(None)))
            case "dict", "keys" | "values" | "items", [], 0:
                pairs = [Items((Const(key), self.held(receiver, key))) for key in self.keys(receiver)]
                return self.series(
                    Items(tuple(p if name == "items" else p.items[name == "values"] for p in pairs))
                )
            case "dict", "get", [key, *default], 0:
                found = self.held(receiver, self.key(key))
                if isinstance(found, Var) and found.kind.optional:
                    raise Unsupported("a key may be missing")
                return found if found is not UNBOUND else [*default, NONE][0]
            case "str", _, _, 0 if isinstance(receiver, Const) and name in (
                "startswith",
                "endswith",
                "lower",
            ):
                return self._folded(getattr(receiver.value, name), list(map(self.sequence, arguments)))
        raise Unsupported(f"it calls {cls.__name__}.{name}")


def is_own(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).startswith(f"{__package__}.")


def _is_abstract(thing: Any) -> bool:
    return isinstance(thing, Const | Var | Items | Thing | Function | Method | Builtin)
