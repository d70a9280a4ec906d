"""The parameters inside an argument: finding them, naming them, and building the same shape around others."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CellType, FunctionType, MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from ...compiler.gradients.parts import Part, is_parameter, slot_names
from ...compiler.passes.link import contents_of
from .sources import is_users_class

_ABSENT = object()


def is_plain_class(cls: Any) -> bool:
    if cls is SimpleNamespace:
        return True
    return cls.__new__ is object.__new__ and (is_users_class(cls) or dataclasses.is_dataclass(cls))


def filled(cls: type, children: dict[str, Any]) -> Any:
    thing = _blank(cls)
    for key, child in children.items():
        set_child(thing, key, child)
    return thing


def parts_under(root: Part) -> Iterator[Part]:
    """Each container, once."""
    seen, pending = {root}, [root]
    for part in pending:  # It grows as this goes.
        yield part
        fresh = dict.fromkeys(x for x in (part.children or {}).values() if x.children and x not in seen)
        seen.update(fresh)
        pending += fresh


def children_of(thing: Any) -> dict[Any, Any] | None:
    """None for what is not looked into."""
    if isinstance(thing, list | tuple):
        return dict(enumerate(thing))
    if isinstance(thing, dict):
        return dict(thing)
    if not is_plain_class(type(thing)):
        return None
    slots = {name: getattr(thing, name, _ABSENT) for name in slot_names(type(thing))}
    return {name: value for name, value in slots.items() if value is not _ABSENT} | getattr(
        thing, "__dict__", {}
    )


def set_child(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, list | dict):
        holder[key] = value
    elif type(getattr(type(holder), key, None)) is MemberDescriptorType:
        object.__setattr__(holder, key, value)
    else:
        vars(holder)[key] = value


class Structure:
    """An argument taken apart. A list, dict or object that is met twice is one part."""

    def __init__(self, whole: Any) -> None:
        self.leaves: list[Part] = []
        self.containers: dict[int, Part] = {}
        self.root = self._take_apart(whole, None, None)
        # Through a cycle, a container may prove to hold parameters after it has been left.
        while len(self.containers) > 1 and (
            late := [part for part in parts_under(self.root) if _now_holds(part)]
        ):
            for part in late:
                part.holds_parameters = True

    def _take_apart(self, thing: Any, parent: Part | None, key: Any) -> Part:
        if id(thing) in self.containers:
            return self.containers[id(thing)]
        part = Part(thing, parent, key)
        if is_parameter(thing):
            part.holds_parameters, part.position = True, len(self.leaves)
            self.leaves.append(part)
        elif (
            isinstance(thing, complex | np.complexfloating | np.ndarray)
            and np.asarray(thing).dtype.kind in "fc"
        ):
            what = "complex" if np.iscomplexobj(thing) else f"a {type(thing).__name__}"
            raise TypeError(
                f"{part.name or 'it'} is {what}; only real floats and plain arrays of them have gradients"
            )
        elif (children := children_of(thing)) is not None:
            if not isinstance(thing, tuple):
                self.containers[id(thing)] = part
            part.children = {key: self._take_apart(child, part, key) for key, child in children.items()}
            part.holds_parameters = _now_holds(part)
        return part

    def around(self, leaves: Sequence[Any]) -> Any:
        """The same structure with these for its parameters, and None for all else."""
        return _rebuilt(self.root, leaves, lambda part: None, {})


def _now_holds(part: Part) -> bool:
    return not part.holds_parameters and any(
        child.holds_parameters for child in (part.children or {}).values()
    )


def _rebuilt(part: Part, leaves: Sequence[Any], other: Callable[[Part], Any], made: dict[int, Any]) -> Any:
    thing = part.thing
    if not part.holds_parameters:
        return other(part)
    if part.children is None:
        return leaves[part.position]
    if isinstance(thing, tuple):
        return tuple.__new__(
            type(thing), [_rebuilt(child, leaves, other, made) for child in part.children.values()]
        )
    if id(thing) not in made:
        made[id(thing)] = copy.copy(thing) if isinstance(thing, list | dict) else _blank(type(thing))
        for key, child in part.children.items():
            set_child(made[id(thing)], key, _rebuilt(child, leaves, other, made))
    return made[id(thing)]


def _blank(cls: Any) -> Any:
    return cls.__new__(cls)


class Twin:
    """A copy of an argument around other parameters, which hands on what a function does to it.

    So a global that is the same object as the argument stays a constant, as it would in a finite difference.
    """

    def __init__(self, structure: Structure, leaves: Sequence[Any]) -> None:
        self._structure, self._made = structure, dict[int, Any]()
        self.whole = _rebuilt(structure.root, leaves, lambda part: part.thing, self._made)
        self._originals = {id(new): part.thing for new, part in zip(leaves, structure.leaves, strict=True)}
        self._originals |= {
            id(twin): structure.containers[address].thing for address, twin in self._made.items()
        }
        #: So that no other object gets an address that `_originals` has.
        self._alive = list(leaves)
        for twin in self._made.values():
            for key, child in (children_of(twin) or {}).items():
                if (bound := self._rebound(child, frozenset())) is not child:
                    set_child(twin, key, bound)
                    self._originals[id(bound)] = child
        self._before = {address: children_of(twin) or {} for address, twin in self._made.items()}

    def _rebound(self, thing: Any, around: frozenset[int]) -> Any:
        """A method or closure that the argument holds must work on the copy."""
        if id(thing) in self._made or id(thing) in around or id(thing) in self._originals:
            return self._made.get(id(thing), thing)
        cls = type(thing)
        if cls is FunctionType:
            parts = [*map(contents_of, thing.__closure__ or ()), *(thing.__defaults__ or ())]
        elif cls is partial:
            parts = [thing.func, *thing.args, *thing.keywords.values()]
        else:
            parts = [thing.__self__] if cls is MethodType else list((children_of(thing) or {}).values())
        new = [self._rebound(part, around | {id(thing)}) for part in parts]
        if all(map(lambda one, other: one is other, parts, new)):
            return thing
        if cls is MethodType:
            return MethodType(thing.__func__, new[0])
        if cls is partial:
            count = 1 + len(thing.args)
            return partial(new[0], *new[1:count], **dict(zip(thing.keywords, new[count:], strict=True)))
        if cls is FunctionType:
            old = thing.__closure__ or ()
            cells = tuple(c if a is b else CellType(b) for c, a, b in zip(old, parts, new, strict=False))
            twin = FunctionType(thing.__code__, thing.__globals__, None, tuple(new[len(old) :]), cells)
            twin.__kwdefaults__ = thing.__kwdefaults__
            return twin
        if isinstance(thing, tuple):
            return tuple.__new__(cls, new)
        holder = copy.copy(thing)
        for key, child in zip(children_of(thing) or (), new, strict=True):
            set_child(holder, key, child)
        return holder

    def outdated(self) -> Part | None:
        """A container of the argument that has been changed by some other name."""
        for address in self._made:
            part = self._structure.containers[address]
            was = {key: child.thing for key, child in (part.children or {}).items()}
            if not _same_children(was, children_of(part.thing) or {}):
                return part
        return None

    def hand_on(self) -> None:
        for address, twin in self._made.items():
            before, now = self._before[address], children_of(twin) or {}
            if _same_children(before, now):
                continue
            part = self._structure.containers[address]
            original, kept = part.thing, part.children or {}
            now = {
                key: kept[key].thing
                if before.get(key, _ABSENT) is child
                else self._originals.get(id(child), child)
                for key, child in now.items()
            }
            if isinstance(original, list):
                original[:] = now.values()
                continue
            if isinstance(original, dict):
                original.clear()  # Its order may have changed too.
            else:
                for key in before.keys() - now.keys():
                    object.__delattr__(original, key)
            for key, child in now.items():
                set_child(original, key, child)


def _same_children(one: dict[Any, Any], other: dict[Any, Any]) -> bool:
    return list(one) == list(other) and all(other[key] is child for key, child in one.items())


def named_parameters(model: Any) -> list[tuple[str, Any]]:
    """Each float and float array in `model`, with its path: `("layers[0].weights", array(...))`."""
    return [(leaf.name, leaf.thing) for leaf in Structure(model).leaves]


def update_parameters(model: Any, gradients: Any, rule: Callable[[Any, Any], Any]) -> Any:
    """Set each parameter of `model` to `rule(parameter, gradient)`, and return the model.

    An array that the model holds twice is updated once, by the sum of its gradients. A tuple is replaced in
    whatever holds it. If `model` is itself a tuple, a float or an array, use the result.
    """
    structure = Structure(model)
    keys = [id(leaf.thing if type(leaf.thing) is np.ndarray else leaf) for leaf in structure.leaves]
    totals: dict[int, tuple[Any, Any]] = {}
    for key, leaf in zip(keys, structure.leaves, strict=True):
        gradient = _matching(leaf, gradients, leaf.name)
        if not is_parameter(gradient) or np.shape(gradient) != np.shape(leaf.thing):
            found = f"has shape {np.shape(gradient)}" if is_parameter(gradient) else f"is {gradient!r:.40}"
            raise ValueError(
                f"the gradient for {leaf.name or 'the model'} {found}, not of shape {np.shape(leaf.thing)}"
            )
        totals[key] = leaf.thing, totals[key][1] + gradient if key in totals else gradient
    updated = {key: rule(*pair) for key, pair in totals.items()}
    if any(value is None for value in updated.values()):
        raise TypeError("the rule gave None; it must return the parameter's new value")
    return _replaced(structure.root, [updated[key] for key in keys], set())


def _matching(part: Part, gradients: Any, wanted: str) -> Any:
    if part.parent is None:
        return gradients
    holder = _matching(part.parent, gradients, wanted)
    try:
        return getattr(holder, part.key) if is_plain_class(type(holder)) else holder[part.key]
    except (LookupError, AttributeError, TypeError):
        raise ValueError(f"the gradients have nothing for {wanted}") from None


def _replaced(part: Part, leaves: Sequence[Any], done: set[int]) -> Any:
    if not part.holds_parameters or id(part) in done:
        return part.thing
    if part.children is None:
        return leaves[part.position]
    if isinstance(part.thing, tuple):
        return tuple.__new__(
            type(part.thing), [_replaced(child, leaves, done) for child in part.children.values()]
        )
    done.add(id(part))
    for key, child in part.children.items():
        if (new := _replaced(child, leaves, done)) is not child.thing:
            set_child(part.thing, key, new)
    return part.thing
