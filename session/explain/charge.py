"""What a cell's time is put down to, and how samples and measurements share it out."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

from ...compiler.ir.graph import Node
from .passages import Passage
from .wording import Cause

#: Samples that cover this much of a cell are taken to stand for all of it.
_COVERAGE = 0.6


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


class Sample(NamedTuple):
    charge: Charge | None
    is_managed: bool
    seconds: float


def apportion(
    samples: list[Sample], regions: float, compiling: float, in_all: float | None
) -> tuple[dict[Charge, float], float, float]:
    """The seconds of each charge, those of native code itself, and the rest of the session's own.

    The time in `regions` and in `compiling` was measured, so samples only share out what those leave open.
    """
    sampled = sum(sample.seconds for sample in samples)
    scale = in_all / sampled if in_all and sampled > _COVERAGE * in_all else 1.0
    charged, room = defaultdict[Charge, float](float), (in_all or math.inf) - compiling

    def grant(chosen: list[Sample], limit: float) -> float:
        wanted = scale * sum(sample.seconds for sample in chosen)
        granted = max(min(wanted, limit), 0.0)
        for charge, _, seconds in chosen:
            assert charge is not None
            charged[charge._replace(is_inside=False)] += granted * scale * seconds / wanted
        return granted

    certain = [
        (sample.charge.is_inside, sample) for sample in samples if sample.charge and not sample.is_managed
    ]
    room -= grant([sample for is_inside, sample in certain if not is_inside], room - regions)
    room -= (inside := grant([sample for is_inside, sample in certain if is_inside], room))
    # The interpreter waits for the host too, and then the regions have that much more of their own.
    native = max(regions - inside, min(regions, room) if in_all else 0.0, 0.0)
    managed = scale * sum(sample.seconds for sample in samples if sample.is_managed) - native - compiling
    managed -= grant([s for s in samples if s.charge and s.is_managed], min(managed, room - native))
    return charged, native, max(managed, 0.0)
