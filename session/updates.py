"""Has NumPy report the errors of an update, such as `u += v`, that native code has already stored.

NumPy too stores first and reports afterwards. So the same operator, on a few numbers that make the same
errors, warns, raises or calls back just as it would have.
"""

from __future__ import annotations

import math
import sys
from typing import Any

from ..compiler.ir.op import Op
from ..compiler.native.fusion.job import Fault
from ..compiler.ops import generic


def witnesses(op: Op, faults: int, target: Any) -> list[Any]:
    """The operands."""
    numpy, plain = sys.modules["numpy"], generic.PLAIN[op]
    most, inf = numpy.finfo(target.dtype).max, math.inf
    overflow, invalid = {
        generic.ADD: ((most, most), (inf, -inf)),
        generic.SUB: ((most, -most), (inf, inf)),
        generic.MUL: ((most, most), (inf, 0)),
        generic.TRUEDIV: ((most, 0.5), (0, 0)),
    }[plain]
    causes = {Fault.OVERFLOW: overflow, Fault.INVALID: invalid, Fault.DIVISION: (1, 0)}
    return [numpy.array([causes[fault][side] for fault in Fault(faults)], target.dtype) for side in range(2)]
