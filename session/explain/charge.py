"""What some of a cell's time is put down to."""

from __future__ import annotations

from typing import NamedTuple

from ...compiler.ir.graph import Node
from .passages import Passage
from .wording import Cause


class Charge(NamedTuple):
    #: "library", or "host" for the user's own code in bytecode.
    kind: str
    passage: Passage
    line: int
    cause: Cause
    #: Whether the session was waiting for it, so that it is part of a region's measured time.
    is_inside: bool = False
    obstacles: tuple[tuple[Node, Cause], ...] = ()
    #: For the user's own code, the part of the cause that says why.
    verdict: str = ""
