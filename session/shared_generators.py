"""Turns a running generator that several names share into a machine, by giving all of them the new one."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, FrameType, FunctionType, GeneratorType
from typing import TYPE_CHECKING, Any

from ..compiler.native import layout
from ..compiler.passes.link import contents_of
from . import frames, machines

if TYPE_CHECKING:
    from .module import SessionModule

#: Where a reference lies, what it refers to, and how to change that.
_Holder = tuple[Any, Any, Callable[[Any], Any]]


def convert(address: int, variables: list[Any], frame: FrameType, module: SessionModule) -> bool:
    """`variables` were taken from `frame`. Nothing changes unless every reference to the generator is found.

    Lists and instances are not searched. They tend to hold many generators, which one loop steps in turn.
    """
    if module.takes_addresses:
        return False
    setters, holder = dict[Any, Callable[[Any], Any]](), list[Any]()
    for where, thing, setter in _holders(variables, frame):
        if id(thing) == address and type(thing) is GeneratorType:
            setters[where], holder[:] = setter, [thing]
    thing = None
    if not holder or frames.may_be_lent(holder[0], frame):
        return False
    if not (made := machines.replacement(holder, len(setters), False, module)):
        return False
    for setter in setters.values():
        setter(made)
    return True


def _holders(variables: list[Any], innermost: FrameType) -> Iterator[_Holder]:
    namespace = innermost.f_globals
    things = [*variables, *namespace.values()]
    for position, thing in enumerate(variables):
        yield position, thing, partial(variables.__setitem__, position)
    for name, thing in list(namespace.items()):
        yield name, thing, partial(namespace.__setitem__, name)
    frame: FrameType | None = innermost
    while frame is not None:
        code = frame.f_code
        # Reading the variables empties the dict that `locals` gave.
        is_private = code.co_flags & inspect.CO_OPTIMIZED and not {"locals", "vars"} & set(code.co_names)
        if is_private and frame.f_globals is namespace:
            names = [name for name in code.co_varnames if name not in code.co_cellvars]
            for name, thing in zip(names, frames.read_variables(frame, names), strict=True):
                yield (id(frame), name), thing, partial(_set_variable, frame, name)
        frame = frame.f_back
    for function in [thing for thing in things if type(thing) is FunctionType]:
        things += function.__closure__ or ()
        for position, thing in enumerate(defaults := function.__defaults__ or ()):
            yield (id(defaults), position), thing, partial(_set_default, defaults, position)
    for cell in (thing for thing in things if type(thing) is CellType):
        yield (id(cell),), contents_of(cell), partial(setattr, cell, "cell_contents")


def _set_variable(frame: FrameType, name: str, thing: Any) -> None:
    frames.write_variables(frame, {name: thing})


def _set_default(defaults: tuple[Any, ...], position: int, thing: Any) -> None:
    """In place, since a function's instrumented copies share the tuple."""
    old = defaults[position]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    ctypes.c_size_t.from_address(id(defaults) + layout.TUPLE_ITEMS + position * layout.WORD).value = id(thing)
    ctypes.pythonapi.Py_DecRef(ctypes.py_object(old))
