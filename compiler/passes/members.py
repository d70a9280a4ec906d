"""What a class's members make of one node: an attribute, an operator or a construction.

Each method here writes the nodes for an operand whose class has been tested. What it relies on of that
class becomes places, so patching the class takes effect at once.
"""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from operator import is_
from types import FunctionType
from typing import TYPE_CHECKING, Any

from .. import protocols
from ..fronts import behind, is_front
from ..ir.context import Manner, Place
from ..ir.graph import Node, Value
from ..ir.op import Op
from ..ir.types import UNBOUND_VALUE, Number, atom_of, union
from ..native import instance_layout, layout
from ..native.instance_layout import Storage
from ..ops import builtin_functions, callees, generic, instances
from ..ops.scalar_classes import ISINSTANCE
from ..protocols import member
from .arms import Arm, NoWay
from .conditions import classes_named
from .examples import attribute_of, example_of
from .link import UNKNOWN
from .named_tuples import FIELD_DESCRIPTOR, fields_of_new, fields_of_replace, is_make_for

if TYPE_CHECKING:
    from .inline import Inliner

_ASKING = {builtin_functions.LEN: protocols.BUILTINS[len], builtin_functions.ABS: protocols.BUILTINS[abs]}
_OWN_CLASS = vars(object)["__class__"]
_ENUM_PARTS = {name: vars(enum.Enum)[name] for name in ("name", "value")}


def asks_a_class(op: Op) -> bool:
    return op in protocols.DISPATCHING or op in _ASKING or op is ISINSTANCE


def _lacks(*names: str) -> Callable[[Any], bool]:
    return lambda found: all(member(type(found), name) is UNBOUND_VALUE for name in names)


def _is_present(found: Any) -> bool:
    return found is not UNBOUND_VALUE


def _is_own_class(found: Any) -> bool:
    return found is _OWN_CLASS


_IS_PLAIN, _YIELDS_TO_INSTANCE = _lacks("__get__", "__set__", "__delete__"), _lacks("__set__", "__delete__")


class MemberArm(Arm):
    def __init__(self, node: Node, inliner: Inliner) -> None:
        super().__init__(node, inliner.links)
        self.inliner = inliner
        #: For a method that is looked up: its function and receiver, which are yet to be bound.
        self.method: tuple[Value, Value] | None = None

    def call(self, function: Place, operands: Sequence[Value], manner: Manner) -> list[Value]:
        keywords = self.node.attrs.get("keywords", ())
        if (inlined := self.inliner.expand(self.node, function.value, operands, keywords, manner)) is None:
            raise NoWay
        self.nodes += inlined[0]
        return [inlined[1]][: len(self.node.outputs)]

    def call_member(self, cls: type, name: str, operands: Sequence[Value], manner: Manner) -> list[Value]:
        if self.links.live.body_of(behind(member(cls, name))) is None:
            raise NoWay
        return self.call(self.links.behind(self.rely(cls, name)), operands, manner)

    def _part(self, wrapper: Place, name: str) -> Place:
        if type(getattr(self.links.objects[wrapper], name)) is not FunctionType:
            raise NoWay
        return self.links.place("part", wrapper, name, wrapper.name)

    def on_instance(self, cls: type, position: int) -> list[Value]:
        node, op = self.node, self.node.op
        thing = node.inputs[position]
        if op is generic.GETATTR:
            return self._load(cls, thing)
        if op is generic.SETATTR:
            return self._store(cls, thing)
        if op is generic.CALL:
            return self.call_member(cls, "__call__", node.inputs, Manner.IMPLICIT)
        if op in protocols.BINARY:
            return self._operator(cls, position)
        if op is ISINSTANCE:
            return self._is_instance(cls)
        if op is builtin_functions.LEN and member(cls, "__len__") is vars(tuple)["__len__"]:
            return self._as_tuple(cls, "__len__")
        if op in _ASKING:
            return self.call_member(cls, _ASKING[op][0], [thing], _ASKING[op][1])
        inherited = "__iter__" if op is generic.UNPACK else "__getitem__" if op is generic.GETITEM else ""
        if op is generic.UNPACK or (inherited and member(cls, inherited) is vars(tuple)[inherited]):
            return self._as_tuple(cls, inherited)
        _, name, manner = protocols.SINGLE[op]
        indices = node.inputs[position + 1 :]
        indices = [self.add(generic.TUPLE, *indices).output] if node.attrs.get("as_tuple") else indices
        return self.call_member(cls, name, [thing, *indices, *node.inputs[:position]], manner)

    def _is_instance(self, cls: type) -> list[Value]:
        named, weak = classes_named(self.node), weakref.ref(cls)
        if not all(
            value in self.links.sources and type(self.links.object_of(value)) is type for value in named
        ):
            raise NoWay
        self.rely(cls, "__getattribute__", protocols.is_default_hook)
        self.rely(cls, "__class__", _is_own_class)
        verdicts = [_inherits(weak, self.links.object_of(value)) for value in named]
        for value, verdict in zip(named, verdicts, strict=True):
            self.links.expect(self.links.sources[value], partial(_inherits, weak, expected=verdict))
        return [self.constant(any(verdicts))]

    def _as_tuple(self, cls: type, method: str) -> list[Value]:
        if not issubclass(cls, tuple):
            raise NoWay
        self.rely(cls, method, lambda found: found is vars(tuple)[method])
        items, *others = self.node.inputs
        same = self.add(self.node.op, self.add(instances.AS_TUPLE, items).output, *others, outputs=0)
        same.attrs = dict(self.node.attrs)
        for result in self.node.outputs:
            same.add_output().hint = result.hint
        return same.outputs

    def _operator(self, cls: type, position: int) -> list[Value]:
        op, operands = self.node.op, self.node.inputs
        names = [name for n, name in protocols.operator_methods(op) if n == position]
        present = [name for name in names if member(cls, name) is not UNBOUND_VALUE]
        if not present or (position and not protocols.may_reflect(cls)):
            raise NoWay
        self.rely_on_absence(cls, *names[: names.index(present[0])])
        if position:
            self.add(callees.GOES_SECOND, operands[0], outputs=0)
        else:
            multiplies = generic.PLAIN.get(op, op) is generic.MUL
            self.add(
                callees.GOES_FIRST, operands[1], self.class_place(cls).value, outputs=0, multiplies=multiplies
            )
        return self.call_member(cls, present[0], operands[:: -1 if position else 1], Manner.OPERATOR)

    def _storage(self, cls: type, name: str) -> Storage:
        """Where the instance keeps it, given that no property does."""
        found, weak = member(cls, name), weakref.ref(cls)

        def described(descriptor: Any) -> Storage | None:
            owner: Any = weak()
            if type(descriptor) is FIELD_DESCRIPTOR and issubclass(owner, tuple):
                return _item_storage(descriptor.__reduce__()[1][0])
            slot = instance_layout.slot_of(descriptor)
            return slot if slot and descriptor.__objclass__ in protocols.bases_of(owner) else None

        if storage := described(found):
            self.rely(cls, name, lambda other: described(other) == storage)
        elif storage := instance_layout.storage_of(cls, name):
            self.rely(cls, name, _YIELDS_TO_INSTANCE)
        else:
            raise NoWay
        return storage

    def _load(self, cls: type, thing: Value) -> list[Value]:
        name = self.node.attrs["name"]
        found = member(cls, name)
        if names := fields_of_replace(found):
            self.method = self._replace_method(cls, names).value, thing
            return []
        self._check_sees_into(found)
        self.rely(cls, "__getattribute__", protocols.is_default_hook)
        if found is _OWN_CLASS:
            self.rely(cls, name, _is_own_class)
            return [self.class_place(cls).value]
        if name in _ENUM_PARTS and found is _ENUM_PARTS[name]:
            self.rely(cls, name, lambda other: other is _ENUM_PARTS[name])
            return [self._field(cls, [thing], self._storage(cls, f"_{name}_"), name=f"_{name}_")]
        if type(found) is property:
            self.rely_on_absence(cls, "__getattr__")
            return self.call(self._part(self.rely(cls, name), "fget"), [thing], Manner.IMPLICIT)
        storage = self._storage(cls, name)
        is_slot = storage.offset and not storage.in_dictionary
        if type(found) is FIELD_DESCRIPTOR:
            return [self._field(cls, [thing], storage, least_size=found.__reduce__()[1][0] + 1)]
        if is_slot or found is UNBOUND_VALUE:
            return [self._field(cls, [thing], storage)]
        if storage.has_values and storage.may_hold and _IS_PLAIN(found):
            return [self._field(cls, [thing, self.rely(cls, name, _IS_PLAIN).value], storage)]
        self.add(instances.NO_FIELD, thing, outputs=0, name=name, _storage=storage)
        return self.from_class(cls, thing)

    def _check_sees_into(self, found: Any) -> None:
        """A library's method is left as it is written, for the ops that know it."""
        function = found.__func__ if type(found) in (classmethod, staticmethod) else behind(found)
        is_foreign = type(function) is FunctionType and self.links.live.body_of(function) is None
        if is_foreign or (callable(found) and not _IS_PLAIN(found) and type(function) is not FunctionType):
            raise NoWay

    def _field(self, cls: type, operands: list[Value], storage: Storage, **attrs: Any) -> Value:
        name, hint = attrs.pop("name", self.node.attrs["name"]), self.node.output.hint
        if not storage.may_hold:
            raise NoWay
        result = self.add(instances.FIELD, *operands, name=name, _storage=storage, **attrs).output
        thing = example_of(operands[0], self.links)
        is_alike = type(thing) is cls or (
            any(type(thing) is other for other in self.links.kin.get(cls, ()))
            and member(type(thing), name) is member(cls, name)
        )
        if is_alike and (held := attribute_of(thing, name)) is not UNKNOWN:
            is_known = type(thing) is cls and self.links.guess(operands[0]) is thing
            (self.links.guesses if is_known else self.links.examples)[result] = held
            hint = hint or (atom_of(held),)
        elsewhere = self.links.field_types.get((weakref.ref(cls), name), ())
        if self.links.live.pools_profiles and all(isinstance(atom, Number) for atom in (*hint, *elsewhere)):
            hint = union(hint, elsewhere)
        result.hint = hint or elsewhere
        return result

    def from_class(self, cls: type, thing: Value | None, skip: int = 0) -> list[Value]:
        """The member, as its descriptor gives it to an instance, or to the class if there is none."""
        name = self.node.attrs["name"]
        found = next(
            (vars(b)[name] for b in protocols.bases_of(cls)[skip:] if name in vars(b)), UNBOUND_VALUE
        )
        self._check_sees_into(found)
        if type(found) is property and thing is not None:
            return self.call(self._part(self.rely(cls, name, None, skip), "fget"), [thing], Manner.IMPLICIT)
        if type(found) not in (FunctionType, classmethod, staticmethod) and not is_front(found):
            return [self.rely(cls, name, _is_plain_value, skip).value]
        place = self.rely(cls, name, None, skip)
        is_wrapped = type(found) in (classmethod, staticmethod)
        function = self._part(place, "__func__") if is_wrapped else self.links.behind(place)
        receiver = self.class_place(cls).value if type(found) is classmethod else thing
        if type(found) is staticmethod or receiver is None:
            return [function.value]
        self.method = function.value, receiver
        return []

    def _store(self, cls: type, thing: Value) -> list[Value]:
        name, value = self.node.attrs["name"], self.node.inputs[0]
        found = member(cls, name)
        self.rely(cls, "__setattr__", protocols.is_default_hook)
        if type(found) is property:
            return self.call(self._part(self.rely(cls, name), "fset"), [thing, value], Manner.IMPLICIT)
        self.set_field(cls, thing, name, value)
        return []

    def set_field(self, cls: type, thing: Value, name: str, value: Value) -> None:
        if type(member(cls, name)) is FIELD_DESCRIPTOR or not (storage := self._storage(cls, name)).may_hold:
            raise NoWay
        self.add(instances.SET_FIELD, value, thing, outputs=0, name=name, _storage=storage)

    def _class_variable(self, cls: type) -> list[Value]:
        """One that the graph assigns, such as a count of instances. It stays in the class."""
        node, name = self.node, self.node.attrs["name"]
        if type(cls) is not type or name.startswith("__"):
            raise NoWay
        if node.op is generic.SETATTR:
            self.links.assigned_members.add(name)
            self.add(instances.SET_CLASS_VARIABLE, *node.inputs, outputs=0, name=name)
            return []
        result = self.add(instances.CLASS_VARIABLE, *node.inputs, name=name).output
        result.hint = node.output.hint or (atom_of(member(cls, name)),)
        return [result]

    def on_class(self, cls: type) -> list[Value]:
        if self.node.op is not generic.CALL:
            name = self.node.attrs["name"]
            if member(type(cls), name) is not UNBOUND_VALUE:
                raise NoWay
            if self.node.op is generic.GETATTR and name not in self.links.live.volatile:
                return self.from_class(cls, None)
            if not protocols.is_python_number(protocols.own_dictionary(cls).get(name)):
                raise NoWay
            return self._class_variable(cls)
        if not protocols.is_ordinary_to_make(cls):
            raise NoWay
        place = self.class_place(cls)
        self.links.expect(place, protocols.is_ordinary_to_make)
        self.rely_on_absence(cls, "__del__")
        if issubclass(cls, tuple):
            return self._named_tuple(cls, place)
        self.rely(cls, "__new__", lambda found: found is object.__new__)
        made = self.add(instances.MAKE, place.value, names=(), _storages=[], _class=place.key).output
        self.call_member(cls, "__init__", [made, *self.node.inputs[1:]], Manner.INITIALISER)
        return [made]

    def _named_tuple(self, cls: type, place: Place) -> list[Value]:
        names = fields_of_new(member(cls, "__new__"))
        new = self.rely(cls, "__new__", lambda found: bool(names) and fields_of_new(found) == names)
        self.rely(cls, "__init__", lambda found: found is vars(object)["__init__"])
        given, keywords = self.node.inputs[1:], self.node.attrs["keywords"]
        order = [*names[: len(given) - len(keywords)], *keywords]
        for distance, name in enumerate(names, -len(names)):
            if name not in order:
                if -distance > len(member(cls, "__new__").__func__.__defaults__ or ()):
                    raise NoWay
                default = self.links.place("default", self._part(new, "__func__"), distance, name)
                self.links.expect(default, _is_present)
                order, given = [*order, name], [*given, default.value]
        if sorted(order) != sorted(names) or len(given) != len(names) or cls.__dictoffset__:
            raise NoWay
        return self._new_tuple(place, names, [given[order.index(name)] for name in names])

    def _new_tuple(self, cls: Place, names: tuple[str, ...], items: list[Value]) -> list[Value]:
        storages = [_item_storage(position) for position in range(len(names))]
        return self.add(
            instances.MAKE, cls.value, *items, names=names, as_tuple=True, _storages=storages
        ).outputs

    def _replace_method(self, cls: type, names: tuple[str, ...]) -> Place:
        """Relies on all that a named tuple's `_replace` asks of the class."""
        if cls.__dictoffset__ or not issubclass(cls, tuple):
            raise NoWay
        self.rely(cls, "__getattribute__", protocols.is_default_hook)
        self.rely(cls, "_make", partial(is_make_for, len(names)))
        for name in ("__iter__", "__len__"):
            self.rely(cls, name, partial(is_, vars(tuple)[name]))
        self.rely_on_absence(cls, "__del__")
        return self.rely(cls, self.node.attrs["name"], lambda found: fields_of_replace(found) == names)

    def replaced(self, method: Place, thing: Value) -> list[Value]:
        """A call of the `_replace` that `thing` has just given."""
        names, keywords = fields_of_replace(self.links.objects[method]), self.node.attrs["keywords"]
        if (
            method.parent is None
            or len(keywords) < len(self.node.inputs) - 1
            or not set(keywords) <= set(names)
        ):
            raise NoWay
        self.require(instances.IS_OF_CLASS, thing, method.parent.value)
        given, items = dict(zip(keywords, self.node.inputs[1:], strict=True)), []
        for position, name in enumerate(names):
            # Even an item that is replaced must be there.
            field = self.add(
                instances.FIELD, thing, name=name, _storage=_item_storage(position), least_size=len(names)
            )
            field.output.hint = (
                () if name in given else self.links.field_types.get((method.parent.key, name), ())
            )
            items.append(given.get(name, field.output))
        return self._new_tuple(method.parent, names, items)


def _item_storage(position: int) -> Storage:
    return Storage(layout.TUPLE_ITEMS + layout.WORD * position)


def _inherits(weak: Callable[[], Any], base: Any, expected: bool = True) -> bool:
    cls = weak()
    return cls is not None and type(base) is type and (base in protocols.bases_of(cls)) == expected


def _is_plain_value(found: Any) -> bool:
    return found is not UNBOUND_VALUE and _IS_PLAIN(found)
