"""Code that was compiled for plain arrays stays right when it is given anything else."""

import pytest
from array_cells import assert_same_arrays, pairs

from support import assert_same_as_cpython

CLASSES = """
import pandas as pd

class Plain(np.ndarray):
    pass

class Logged(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        print(ufunc.__name__, method)
        if "out" in options:
            options["out"] = tuple(map(np.asarray, options["out"]))
        result = getattr(ufunc, method)(*(np.asarray(x) for x in inputs), **options)
        return result.view(Logged) if isinstance(result, np.ndarray) else result

def unaligned(a):
    moved = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved

def read_only(a):
    a.flags.writeable = False
    return a

def field(a, dtype):
    records = np.zeros(a.shape, dtype)
    records["x"] = a
    return records["x"]
"""
WORK = """
def read(a, b):
    for i in range(6):
        c = np.abs(a * a - 2 * b) + a
        total = (c * b).sum() + np.mean(a, axis=0)
    return c, total

def write(a, b):
    for i in range(6):
        a *= b
        a[1:] += b[:-1] * 0.5
    return a

def once(a, b):
    return np.where(a > b, a * b - 1, b) + a * 2
"""
UNUSUAL = {
    "subclasses": ["a.view(Plain)", "a.view(Logged)", "a.view(np.matrix)", "np.ma.masked_less(a, 0.3)"],
    "pandas": ["pd.DataFrame(a)", "pd.Series(a[0])", "pd.Series(a[0], dtype='Float64')"],
    "dtypes": [
        "a.astype(np.float16)",
        "a.astype(np.longdouble)",
        "a.astype('>f8')",
        "a.astype(object)",
        "a.view([('x', 'f8')])",
        "(a * 9).astype('m8[s]')",
        "a.view(np.dtype(float, metadata={'unit': 'm'}))",
    ],
    "memory": [
        "unaligned(a)",
        "read_only(a)",
        "np.broadcast_to(a[0], a.shape)",
        "field(a, [('tag', 'u1'), ('x', 'f8')])",
        "field(a, [('tag', 'f8'), ('x', 'f8')])",
    ],
}


@pytest.mark.parametrize(("kind", "size"), pairs(UNUSUAL, [30, 3]))
def test_an_unusual_array_behaves_as_on_cpython(kind, size):
    cells = [CLASSES, WORK]
    for unusual in ["a", *UNUSUAL[kind], "a"]:
        cells += [
            f"a, b = rng.random(({size}, {size})), rng.random(({size}, {size}))\na = {unusual}",
            "show(*read(a, b))",
            "show(*read(b, a))",
            "c = once(a, b); show(c); c.dtype.metadata",
            "show(write(b, a))",
            "show(write(a, b))",
            "show(a, b, np.ma.getmask(a))",
        ]
    assert_same_arrays(*cells)


def test_a_vector_of_objects_is_read_natively():
    source = """
        import numpy as np
        class Agent:
            def __init__(self, wealth): self.wealth = wealth
        crowd = np.array([*map(Agent, range(40))])
        def total(agents):
            s = 0
            for n, one in enumerate(agents): s += one.wealth * agents[-1 - n].wealth + len(agents)
            return s
    """
    assert_same_as_cpython(source, "total(crowd), total(crowd[::-3])", fully_native=True)
    others = ["crowd.reshape(8, 5)", "np.array(['a'] * 9)", "np.append(crowd, None)", "crowd[:0]"]
    beyond = "for n in range(50): last = crowd[n].wealth"
    assert_same_as_cpython(source, "total(crowd)", *(f"total({other})" for other in others), beyond, "last")


@pytest.mark.parametrize("function", ["cbrt", "tan", "exp", "log1p"])
@pytest.mark.parametrize("view", ["x[i:i + 1][::-1]", "x[i::-50]"])
def test_one_element_with_a_negative_stride_is_rounded_as_numpy_rounds_it(function, view):
    setup = "import numpy as np\nx, out = np.random.default_rng(0).random(40) + 0.1, []"
    loop = f"for i in range(40):\n    out.append(np.{function}({view}))"
    assert_same_as_cpython(setup, loop, "np.array(out).tobytes()")
