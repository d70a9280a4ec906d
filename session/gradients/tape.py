"""A record of what one call did with the values that depend on its parameters.

Values are known by identity and arrays by their memory. So they may pass through any variable, attribute or
container, and a view needs no entry.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import NotDifferentiableError
from ..session import Session
from .memory import is_borrowed, root_of

NO_RULE = "has no derivative"
_LIBRARIES = (__name__.partition(".")[0], "numpy", "copy", "dataclasses", "contextlib")


def _owner_of(thing: Any) -> Any:
    return root_of(thing) if isinstance(thing, np.ndarray) else thing


class Tape:
    def __init__(self, session: Session) -> None:
        self.session = session
        #: Each is a function of `backward`, and what it is given after the sweep.
        self.entries: list[tuple[Any, ...]] = []
        #: The numbers, the arrays that own memory and the other objects that depend on the parameters.
        self.held: dict[int, Any] = {}
        #: Those of them whose derivatives are lost, with the error that says where.
        self.lost: dict[int, NotDifferentiableError] = {}
        #: The arrays that the parameters were copied from, by the address of their owner, and those used.
        self.originals: dict[int, list[Any]] = {}
        self.used_originals: list[Any] = []
        #: An error that the function may not catch.
        self.refusal: NotDifferentiableError | None = None
        #: The owners that have been stored into.
        self._stored: dict[int, Any] = {}
        #: Those of them whose memory is borrowed. Only these can overlap an array that owns its own.
        self._stored_borrowed: dict[int, Any] = {}
        self._snapshots: dict[int, Any] = {}

    def has(self, thing: Any) -> bool:
        if not isinstance(thing, np.ndarray):
            return id(thing) in self.held
        address = id(root := root_of(thing))
        if suspects := self._stored if is_borrowed(root) else self._stored_borrowed:
            self._refuse_aliases(root, suspects)
        if address in self.originals:
            self._note_use(thing, self.originals[address])
        return address in self.held

    def note_store(self, array: Any) -> None:
        root = root_of(array)
        self._stored[id(root)] = root
        if is_borrowed(root):
            self._stored_borrowed[id(root)] = root

    def _refuse_aliases(self, root: Any, stored: dict[int, Any]) -> None:
        """A store is followed only through the arrays that name the same owner."""
        if any(other is not root and np.may_share_memory(root, other) for other in stored.values()):
            reason = "has no derivative where its memory is also reached another way, as through np.nditer"
            self.refuse("py.setitem", reason)

    def _note_use(self, array: Any, originals: list[Any]) -> None:
        used = [original for original in originals if np.may_share_memory(array, original)]
        self.used_originals += used
        originals[:] = [original for original in originals if not any(original is other for other in used)]

    def hold(self, thing: Any) -> None:
        thing = _owner_of(thing)
        self.held[id(thing)] = thing

    def lose(self, thing: Any, error: NotDifferentiableError) -> None:
        self.hold(thing)
        self.lost.setdefault(id(_owner_of(thing)), error)

    def loss_of(self, thing: Any) -> NotDifferentiableError | None:
        return self.lost.get(id(_owner_of(thing))) if self.lost else None

    def add(self, pull: Callable[..., None], result: Any, *details: Any) -> None:
        self.hold(result)
        self.entries.append((pull, result, *details))

    def snapshot(self, array: Any) -> Any:
        """Anything may overwrite an array later. One that a loop reads again and again is kept once."""
        earlier = self._snapshots.get(id(array))
        is_alike = earlier is not None and (earlier.shape, earlier.dtype) == (array.shape, array.dtype)
        if earlier is None or not is_alike or earlier.tobytes() != array.tobytes():
            earlier = self._snapshots[id(array)] = array.copy("K")
        return earlier

    def refuse(self, op: str, reason: str = NO_RULE) -> None:
        """The gradient will fail when the call has ended. An earlier refusal stands."""
        self.refusal = self.refusal or self.blame(op, reason)

    def blame(self, op: str, reason: str = NO_RULE) -> NotDifferentiableError:
        """The error for the user's line that is running."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
            frame = frame.f_back
        cell = self.session.describe_cell(frame.f_code.co_filename)
        return NotDifferentiableError(op, cell, frame.f_lineno, reason)


class SelfTaping:
    """A gradient function. It sees to the tapes itself."""

    primal: Any
    transformation: Any


class _Recording(threading.local):
    #: Outermost first. There are several while a gradient is itself differentiated.
    tapes: tuple[Tape, ...] = ()


RECORDING = _Recording()


def tapes_with(things: Collection[Any]) -> list[Tape]:
    """Those that hold any of them. Each is asked about all, since asking notes uses and aliases."""
    return [tape for tape in RECORDING.tapes if any([tape.has(x) for x in things])]  # noqa: C419


@contextmanager
def recording(tapes: tuple[Tape, ...]) -> Iterator[None]:
    outer, RECORDING.tapes = RECORDING.tapes, tapes
    try:
        yield
    finally:
        RECORDING.tapes = outer
