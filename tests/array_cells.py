"""For comparing cells of array code with CPython, where `repr` would hide most of an array."""

import functools
import hashlib
import itertools

import numpy

from op_harness import EXHAUSTIVE
from support import assert_same_as_cpython

PRELUDE = """
import warnings
import numpy as np
from array_cells import show
rng = np.random.default_rng(0)
"""


def _show(*values):
    """Print the class, layout and bits of each value. All NaNs count as one."""
    for value in values:
        array = numpy.asarray(value)
        if array.dtype.char in "fd":
            bits = numpy.where(numpy.isnan(array), numpy.nan, array).tobytes()
        else:
            bits = repr(array.tolist()).encode()
        print(type(value).__name__, array.dtype, array.shape, array.strides, hashlib.sha1(bits).hexdigest())


# A plain function would be compiled, and count as native code that ran.
show = functools.partial(_show)


def assert_same_arrays(*cells, **options):
    """Also requires that a region which works on whole arrays ran."""
    ours = assert_same_as_cpython(PRELUDE, *cells, **options)
    ran = [region.program.graph for region in ours.regions if region.entries]
    assert any(node.is_whole_array for graph in ran for node in graph.body.walk())
    return ours


def pairs(many, few):
    """Each of `many` with one of `few`, in rotation. With all of them if asked for, which takes minutes."""
    return list(itertools.product(many, few) if EXHAUSTIVE else zip(many, itertools.cycle(few)))
