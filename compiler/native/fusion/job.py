"""The record through which a region, the drivers and a tile share one run of a kernel.

Its axes go from the innermost out, and there are at least two. The first operand is an output.
"""

from __future__ import annotations

import enum

from ...ir.types import MAX_RANK
from ..layout import WORD

#: `i64 tile(ptr job, ptr addresses, i64 rows, i64 columns)` does a block of the two innermost axes.
#: LIMIT is the most elements in a block. WEIGHT is the work for one element, or 0 if order matters.
TILE, LIMIT, WEIGHT, TRAITS, RANK, OPERAND_COUNT, ROLL_COUNT = range(0, 7 * WORD, WORD)
ROLLS, TASKS, SPLIT_AXIS = range(7 * WORD, 10 * WORD, WORD)
#: A word for whoever runs the job: the record of a fold, or the item size of a copy.
DETAIL = 10 * WORD
#: The number of elements, once the job has been prepared.
SIZE = DETAIL + WORD
EXTENTS = SIZE + WORD
#: The operands' records follow one another from here, and then come the numbers that the tile reads.
OPERANDS = EXTENTS + MAX_RANK * WORD
DATA, STRIDES, OPERAND_BYTES = 0, WORD, (1 + MAX_RANK) * WORD
NUMBER_BYTES = 2 * WORD
ROLL_OPERAND, ROLL_AXIS, ROLL_SHIFT, ROLL_BYTES = range(0, 4 * WORD, WORD)

#: A status holds the floating-point flags, and these: a formula refused its operands; an output was -0.0.
REFUSED, SAW_NEGATIVE_ZERO = 1 << 32, 1 << 33
#: An element of the first output was infinite or NaN.
SAW_NOT_FINITE = 1 << 35
#: An update has been stored in place. Its own faults lie so many bits up.
UPDATED, FAULT_SHIFT = 1 << 34, 36
#: Elements in a block that goes through buffers, which then stay in the first cache, and in any other.
BUFFERED_BLOCK, PLAIN_BLOCK = 512, 1 << 14
#: From this many elements, a row repays the extra vector that aligns its stores.
ALIGNED_ROW = 96


def number_offset(operands: int, number: int) -> int:
    return OPERANDS + operands * OPERAND_BYTES + number * NUMBER_BYTES


class Trait(enum.IntFlag):
    """What spares a job some reading of the floating-point flags."""

    #: No one will look at them.
    UNWATCHED = enum.auto()
    #: Doing it twice is the same as doing it once.
    REPEATABLE = enum.auto()
    #: It raises none without `SAW_NOT_FINITE`.
    CANDID = enum.auto()


class Fault(enum.IntFlag):
    """What NumPy reports of an operation."""

    OVERFLOW = enum.auto()
    INVALID = enum.auto()
    DIVISION = enum.auto()
