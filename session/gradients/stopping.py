"""`cellgraph.stop_gradient`"""

from __future__ import annotations

from typing import Any

import numpy as np

from . import memory, recorder
from .structure import Structure, Twin
from .tape import RECORDING


def stop_gradient(x: Any) -> Any:
    """`x` itself, as a constant: no gradient flows back through the result.

    `x` may be anything that a gradient can be taken by. An array's result shares its memory.
    """
    if not RECORDING.tapes:
        return x
    structure = Structure(x)
    things = [leaf.thing for leaf in structure.leaves]
    if not recorder.affected(things):
        return x
    cut = [memory.detached(thing) if type(thing) is np.ndarray else thing * 1.0 for thing in things]
    return Twin(structure, cut).whole
