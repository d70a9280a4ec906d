"""Every overload on Python's numbers, in a loop that may run in lanes."""

import pytest

from cellgraph.compiler.ir.op import OPS
from cellgraph.compiler.native.lockstep import tally
from cellgraph.compiler.ops import generic
from op_harness import NAMES, spelling
from support import Bytecode, assert_same_as_cpython

PARTS = 8


def scalar_cases():
    """One sample for each op and each tuple of classes."""
    found = {}
    for op in OPS.values():
        if op in generic.PLAIN or "random" in op.name or op.name.startswith(("range", "_")):
            continue
        rows = (row for overload in op.overloads for row in eval(f"[{overload.samples}]", dict(NAMES)))
        for row in rows:
            if row and {*map(type, row)} <= {bool, int, float, complex}:
                found.setdefault((spelling(op, len(row)), *map(type, row)), row)
    return sorted(((key[0], row) for key, row in found.items()), key=str)


def loop_over(expression, row):
    """The operands are chosen in each iteration, so each lane has its own."""
    names = "abcde"[: len(row)]
    choices = "; ".join(f"{name} = {name}0 if j < 99 else {name}1" for name in names)
    setup = "; ".join(f"{name}0 = {name}1 = {value!r}" for name, value in zip(names, row, strict=True))
    return Bytecode(setup), f"for j in range(64):\n {choices}\n r = {expression}\n out[j] = r == r\nr"


@pytest.mark.parametrize("part", range(PARTS))
def test_lanes_either_agree_with_cpython_or_leave_the_loop_alone(part):
    setup = Bytecode("import cmath, math, numpy\nfrom math import inf, nan\nout = numpy.zeros(64)")
    cells = [cell for case in scalar_cases()[part::PARTS] for cell in loop_over(*case)]
    before = tally.ITERATIONS.value
    assert_same_as_cpython(setup, *cells)
    assert tally.ITERATIONS.value - before > len(cells) * 4
