"""Resolves names by their live bindings, and records what that assumed as the graph's places."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import CellType, FunctionType, ModuleType
from typing import Any

from .. import protocols
from ..fronts import FUNCTION_OFFSET, is_front
from ..ir.context import Body, Pinned, Place, Satisfying, is_plain_option
from ..ir.graph import Node, Value, is_written_in
from ..ir.op import PLACE_READ, Op
from ..ir.types import IMMUTABLE_CLASS, UNBOUND_VALUE, Type
from ..native import instance_layout, layout
from ..ops import frame, generic, library, signatures, ufuncs
from ..reasons import NumPyErrors

#: The value of an argument that is not known, because the graph is only being shown.
UNKNOWN: Any = object()
#: These arguments choose a result's type, so a region is made for the values that they have.
OPTIONS = frozenset({"axis", "axes", "keepdims", "dtype", "order", "ord", "copy", "endpoint", "replace"})
_UFUNC_METHODS = ("outer", "reduce", "accumulate", "at")


@dataclass
class Live:
    """What round 2 has in hand."""

    #: The globals of the outermost frame. Only these are kept in registers while the graph assigns them.
    namespace: dict[str, Any]
    #: The values of the lowered graph's parameters.
    arguments: Sequence[Any]
    #: The lowered body of a function or code object, if the session has one that a graph can run.
    body_of: Callable[[Any], Body | None]
    #: Names that host code keeps rebinding, which are looked up at each use.
    volatile: set[str] = field(default_factory=set)
    #: Whether what a function did under other regions, or an attribute held elsewhere, is expected here.
    pools_profiles: bool = field(default=False, kw_only=True)
    numpy_errors: NumPyErrors = NumPyErrors.CHECK_RESULTS
    #: Tells whether NumPy's warnings can neither raise nor call back.
    warnings_are_inert: Callable[[], bool] = field(default=bool, kw_only=True)
    #: For each earlier region of the same code, the types of its parameters by name.
    earlier: Sequence[dict[str, Type]] = ()


def read(place: Place, parent: Any, live: Live, watch: list[Any]) -> Any:
    """The place's value now. Appends to `watch` the rows that hold for as long as that is so."""
    kind, key = place.kind, place.key
    if kind == "argument":
        return live.arguments[key]
    if kind in ("global", "attribute"):
        holder = place.namespace if kind == "global" else vars(parent)
        watch += (holder, key, holder.get(key, UNBOUND_VALUE))
        if watch[-1] is UNBOUND_VALUE and kind == "global" and not place.rebound:
            watch += (vars(builtins), key, vars(builtins).get(key, UNBOUND_VALUE))
        return watch[-1]
    if kind == "class":
        cls = key()
        watch += (cls, instance_layout.TYPE_MRO, protocols.bases_of(cls)) if cls is not None else ()
        return cls
    if kind == "member":
        return _member(parent, key[0], key[1], watch)
    if kind == "part":
        watch += (parent, FUNCTION_OFFSET, parent.function) if is_front(parent) else ()
        return getattr(parent, key)
    if kind == "contents":
        watch += (parent, layout.CELL_CONTENTS, contents_of(parent))
        return watch[-1]
    if kind == "default" and isinstance(key, int):
        defaults = parent.__defaults__ or ()
        watch += (parent, layout.FUNCTION_DEFAULTS, defaults or UNBOUND_VALUE)
        return defaults[key] if -key <= len(defaults) else UNBOUND_VALUE
    if kind == "default":
        if (named := parent.__kwdefaults__) is None:
            return UNBOUND_VALUE
        watch += (parent, layout.FUNCTION_KEYWORD_DEFAULTS, named, named, key, named.get(key, UNBOUND_VALUE))
        return watch[-1]
    if kind == "receiver":
        return parent.__self__
    return parent.__closure__[key] if kind == "closure" else parent[key]


def namespace_of(node: Node) -> dict[str, Any]:
    assert node.origin is not None
    return node.origin.context.body.graph.scope.namespace


def _member(cls: type, name: str, skipped: int, watch: list[Any]) -> Any:
    for base in protocols.bases_of(cls)[skipped:]:
        members = protocols.own_dictionary(base)
        found = members.get(name, UNBOUND_VALUE)
        watch += () if base.__flags__ & IMMUTABLE_CLASS else (members, name, found)
        if found is not UNBOUND_VALUE:
            break
    return found


def contents_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND_VALUE


class Links:
    """The places of one graph, while it is being built."""

    def __init__(self, live: Live, rebound: set[str]) -> None:
        self.live = live
        self.places: list[Place] = []
        self.objects: dict[Place, Any] = {}
        #: The values that are known to hold whatever some place held on entry.
        self.sources: dict[Value, Place] = {}
        #: Names that the graph assigns. What they hold now says nothing about a later use.
        self.rebound = rebound
        #: The lowered `step` nodes of loops whose parts turned out to have no native form.
        self.vetoed: set[Node] = set()
        #: What a value that is no place would hold if the graph ran now.
        self.guesses: dict[Value, Any] = {}
        #: Looser than those: an object like the one that the value will hold. See `examples.py`.
        self.examples: dict[Value, Any] = {}
        #: For each of the user's classes, those whose instances were found beside its own in a container.
        self.kin: dict[type, dict[type, None]] = {}
        #: For a function that is chosen by an object's class, the places that it may come from.
        self.options: dict[Value, list[Value]] = {}
        self.field_types: dict[tuple[Any, str], Type] = {}
        #: The variables of classes that the graph assigns, which therefore can be no places.
        self.assigned_members: set[str] = set()
        #: The function that the graph may call as itself.
        self.whole_call: Body | None = None
        #: The other recursive functions that it calls, each with its first call, and those that it may not.
        self.subroutines: dict[Body, Node] = {}
        self.unfit: set[Body] = set()
        self._by_key: dict[Any, Place] = {}

    def place(self, kind: str, parent: Place | None, key: Any, name: str, namespace: Any = None) -> Place:
        holder = self.objects[parent] if parent else namespace
        # Two ways to one cell must be one place, or a store would not reach the other's loads.
        identity = (kind, id(holder) if kind in ("global", "contents") else parent, key)
        if identity not in self._by_key:
            place = self._by_key[identity] = Place(kind, parent, key, name, Value(name=name))
            place.namespace, is_own = namespace, kind == "contents" or namespace is self.live.namespace
            place.rebound = is_own and name in self.rebound
            self.places.append(place)
            self.objects[place] = read(place, holder, self.live, [])
            place.is_new = kind == "global" and self.objects[place] is UNBOUND_VALUE
            self.sources[place.value] = place
        return self._by_key[identity]

    def object_of(self, value: Value) -> Any:
        return self.objects[self.sources[value]] if value in self.sources else _helper(value)

    def guess(self, value: Value) -> Any:
        """What it would hold if the graph ran now. Nothing may rely on that without a test."""
        return self.guesses[value] if value in self.guesses else self.object_of(value)

    def expect(self, place: Place, test: Callable[[Any], bool]) -> None:
        """Add to what a region asks of a place. One that must be a certain function needs no more."""
        earlier = place.expected
        if earlier is None or isinstance(earlier, Satisfying):
            place.expected = Satisfying(tuple(dict.fromkeys((*(earlier.tests if earlier else ()), test))))

    def pin(self, node: Node, position: int) -> Node:
        """Put a constant in place of an operand whose object the region relies on. Gives its node."""
        constant = node.derive_constant(self.object_of(node.inputs[position]))
        node.inputs[position] = constant.output
        return constant

    def link(self, node: Node) -> list[Node] | None:
        """Resolve one node. Loads and stores only learn their place here; promotion removes them."""
        if node.op in (frame.LOAD_GLOBAL, frame.STORE_GLOBAL):
            self._access(node, "global", None, node.attrs["name"])
        elif (
            node.op in (frame.LOAD_CELL, frame.STORE_CELL)
            and type(self.object_of(node.inputs[-1])) is CellType
        ):
            self._access(node, "contents", self.sources[node.inputs[-1]], None)
        elif node.op is frame.BOUND and node.inputs[0] in self.sources:
            self.sources[node.output] = self.sources[node.inputs[0]]
        elif node.op is generic.GETATTR and node.attrs["name"] in _UFUNC_METHODS:
            return self._module_attribute(node) or self._pin_ufunc(node)
        elif node.op is generic.GETATTR:
            return self._module_attribute(node)
        elif node.op is generic.GETITEM and library.joiner_name(self.object_of(node.inputs[0])):
            return self._pin_joiner(node)
        elif node.op is generic.CALL and is_front(self.object_of(node.inputs[0])):
            node.inputs[0] = self.behind(self.sources[node.inputs[0]]).value
        elif node.op is generic.CALL:
            return self._library_call(node)
        return None

    def behind(self, place: Place) -> Place:
        """The place of the function that a front stands for, or else the same place."""
        if not is_front(self.objects[place]):
            return place
        self.expect(place, is_front)
        return self.place("part", place, "function", place.name)

    def _access(self, node: Node, kind: str, parent: Place | None, key: Any) -> None:
        if node.attrs["name"] not in self.live.volatile:
            namespace = namespace_of(node) if kind == "global" else None
            place = node.attrs["_place"] = self.place(kind, parent, key, node.attrs["name"], namespace)
            if node.outputs and not place.rebound:
                self.sources[node.output] = place

    def _module_attribute(self, node: Node) -> list[Node] | None:
        module, name = self.object_of(node.inputs[0]), node.attrs["name"]
        if type(module) is not ModuleType or name not in vars(module) or name in self.live.volatile:
            return None
        if vars(module) is self.live.namespace or hasattr(ModuleType, name):
            return None
        parent = self.sources[node.inputs[0]]
        parent.expected = ModuleType
        node.forward(self.place("attribute", parent, name, f"{parent.name}.{name}").value)
        return [node.derive(PLACE_READ, (), 0)]

    def _pin_ufunc(self, node: Node) -> list[Node] | None:
        """Its method's form depends on which it is."""
        ufunc = self.object_of(node.inputs[0])
        op, place = library.identify(ufunc), self.sources.get(node.inputs[0])
        if op not in ufuncs.ARITIES or place is None or node.attrs["name"] in getattr(ufunc, "__dict__", ()):
            return None
        place.expected = op
        return [self.pin(node, 0), node]

    def _pin_joiner(self, node: Node) -> list[Node] | None:
        if (place := self.sources.get(node.inputs[0])) is None:
            return None
        place.expected = Pinned(self.objects[place])
        return [self.pin(node, 0), node]

    def _library_call(self, node: Node) -> list[Node] | None:
        callee, *operands = node.inputs
        thing = self.object_of(callee)
        if (op := library.identify(thing) or library.identify_bound(thing)) is None:
            pins = self._pin_options(node, node.attrs["keywords"]) if callee.made_by(generic.GETATTR) else []
            return [*pins, node] if pins else None
        if (place := self.sources.get(callee)) is None:
            return as_library_call(node, op, operands)
        place.expected = op
        if library.identify(thing) is None:
            if op.name.endswith(".choice") and operands:
                _freeze_list(node, operands[0])
            operands.insert(0, self.place("receiver", place, None, f"{place.name}.self").value)
        if (nodes := as_library_call(node, op, operands)) is None or not op.name.startswith("numpy."):
            return nodes
        names = signatures.parameter_names(op)[: len(node.inputs)]
        return self._pin_options(node, names if len(names) == len(node.inputs) else ()) + nodes

    def _pin_options(self, node: Node, last_names: Sequence[str]) -> list[Node]:
        """Make constants of the options and dtypes that come from places. Gives the new nodes."""
        pins = []
        for position, operand in enumerate(node.inputs):
            thing, from_end = self.object_of(operand), len(node.inputs) - position
            is_option = from_end <= len(last_names) and last_names[-from_end] in OPTIONS
            if operand in self.sources and (
                library.is_dtype(thing) or (is_option and is_plain_option(thing))
            ):
                self.sources[operand].expected = self.sources[operand].expected or Pinned(thing)
                pins.append(self.pin(node, position))
        return pins

    def function(self, value: Value) -> tuple[Body, Place] | None:
        thing = self.object_of(value)
        body = self.live.body_of(thing) if type(thing) is FunctionType else None
        return None if body is None else (body, self.sources[value])


def _helper(value: Value) -> Any:
    """A comprehension's own statements have builtins as constants."""
    return value.constant if callable(value.constant) else UNKNOWN


def _freeze_list(call: Node, operand: Value) -> None:
    """A list display that is only drawn from can be a tuple, which is often a constant."""
    if (display := operand.made_by(generic.LIST)) and display.inputs and is_written_in(call, display):
        display.op = generic.TUPLE


def as_library_call(call: Node, op: Op, operands: list[Value]) -> list[Node] | None:
    """Turn `call` into `op`, if its arguments fit. Its origin still says how the host would make it."""
    if (arranged := signatures.arrange(op, operands, call.attrs["keywords"])) is None:
        return None
    defaults = {id(x): call.derive_constant(x.key) for x in arranged if isinstance(x, signatures.Default)}
    call.op, call.attrs = op, {}
    call.inputs = [defaults[id(x)].output if id(x) in defaults else x for x in arranged]
    return [*defaults.values(), call]
