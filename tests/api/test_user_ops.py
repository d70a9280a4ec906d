import ctypes
import io
import math
import pickle

import numpy as np
import pytest

import cellgraph
from support import Notebook, assert_same_as_cpython

OPS = """
    import cellgraph, ctypes, ctypes.util, math, numpy as np
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    @cellgraph.op("power(x: float, k: int = 2) -> float", derivative=lambda g, y, x, k: g * k * x ** (k - 1))
    def power(x, k):
        return x**k
    @cellgraph.op("power(v: array[f64, 1]) -> float", derivative=lambda g, y, v: 2 * g * v)
    def power(v):
        return np.sum(v * v)
    @cellgraph.op("power(n: int, k: int) -> int")
    def power(n, k):
        return n**k
"""


def with_ops(*cells):
    notebook = Notebook()
    for cell in (OPS, *cells):
        notebook.run(cell)
    return notebook


def test_a_call_takes_the_overload_that_fits_and_otherwise_lists_the_schemas():
    power = with_ops()["power"]
    results = [power(1.5), power(3), power(3, 2), power(np.float32(2), k=3), power(v=np.ones(4))]
    assert list(map(repr, results)) == ["2.25", "9.0", "9", "8.0", "4.0"]
    schemas = """
  power(x: float, k: int = 2) -> float
  power(v: array[f64, 1]) -> float
  power(n: int, k: int) -> int"""
    for arguments, keywords, shown in [
        (("a",), {}, "str"),
        ((1.0, 2.5), {}, "float, float"),
        ((np.ones((2, 2)),), {}, "array[f64, 2]"),
        ((1, 2, 3), {}, "int, int, int"),
        ((1.0,), {"x": 1}, "float, x=int"),
        ((), {}, ""),
    ]:
        with pytest.raises(TypeError) as raised:
            power(*arguments, **keywords)
        assert str(raised.value) == f"power({shown}) fits none of its schemas:{schemas}"
        assert "_refuse" not in [entry.name for entry in raised.traceback]


def test_a_loop_inlines_the_reference_and_follows_a_redefinition():
    loop = "s, v = 0.0, np.ones(3)\nfor i in range(40): s += power(v[0] + i) + power(i, k=3) + power(v)\ns"
    again = "@cellgraph.op('power(x: float, k: int = 3) -> float')\ndef power(x, k): return x + k"
    notebook = assert_same_as_cpython(OPS, loop, again, loop, fully_native=True)
    assert notebook["s"] == sum(1 + i + 3 + i**3 + 3 for i in range(40))
    assert len(notebook["power"].overloads) == 3
    assert "py.add" in notebook.graph("power(2.0)")


def test_native_code_calls_the_c_function_and_leaves_errors_to_the_reference():
    notebook = with_ops(
        """
        libm.ldexp.argtypes, libm.ldexp.restype = (ctypes.c_double, ctypes.c_int), ctypes.c_double
        calls = []
        @cellgraph.op("shift(x: float, k: int = 1) -> float", c_function=libm.ldexp)
        def shift(x, k):
            calls.append(x)
            return math.ldexp(x, k)
        log = cellgraph.op("log(x: float) -> float", c_function=libm.log)(math.log)
        def total(n, k):
            s = 0.0
            for i in range(n):
                s += shift(i, k) + log(90 - i)
            return s
        """
    )
    assert notebook.run("total(90, 2)") == sum_in_order(4.0 * i + math.log(90 - i) for i in range(90))
    assert len(notebook["calls"]) < 10
    assert ("cellgraph.c_call" in notebook.native_ops, notebook.host_ops) == (True, set())
    assert notebook.run("total(5, -2**32)") == sum_in_order(math.log(90 - i) for i in range(5))
    with pytest.raises(ValueError, match=r"domain|positive"):
        notebook.run("total(91, 2)")


def sum_in_order(terms):
    total = 0.0
    for term in terms:
        total += term
    return total


def test_a_c_function_that_disagrees_is_not_used():
    notebook = with_ops("wrong = cellgraph.op('wrong(x: float) -> float', c_function=libm.cos)(math.sin)")
    with pytest.warns(RuntimeWarning, match=r"wrong\(0.0\) is 1.0 in C but 0.0 by its reference"):
        found = notebook.run("out = []\nfor i in range(30): out.append(wrong(i))\nout")
    assert found == [math.sin(i) for i in range(30)]
    assert notebook.regions


def test_gradients_use_the_derivative_and_refuse_without_one():
    notebook = with_ops(
        """
        def f(x): return power(x, 3) + power(x) + power(x * np.ones(2))
        def looped(x):
            for _ in range(30): x = power(x, k=1) * 1.0
            return power(x)
        @cellgraph.op("area(w: float, n: int, h: float) -> float", derivative=lambda g, *_: (g * 7, g * 9))
        def area(w, n, h): return w * n * h
        bare = cellgraph.op("bare(x: float) -> float")(lambda x: x)
        """
    )
    assert cellgraph.grad(notebook["f"])(2.0) == 12 + 4 + 8
    assert cellgraph.grad(cellgraph.grad(notebook["f"]))(2.0) == 12 + 2 + 4
    assert cellgraph.grad(notebook["looped"])(2.0) == 4
    assert cellgraph.grad(notebook["area"], (0, 2))(1.0, 2, 3.0) == (7, 9)
    with pytest.raises(cellgraph.NotDifferentiableError, match="bare"):
        cellgraph.grad(notebook["bare"])(2.0)


def test_an_op_is_saved_and_pickled_with_its_reference_and_derivative(host):
    notebook = with_ops(
        """
        @cellgraph.op("root(x: float) -> float", c_function=libm.sqrt, derivative=lambda g, y, x: g / (2 * y))
        def root(x): return math.sqrt(x) if x >= 0 else -root(-x)
        def f(x): return power(x, 3) + root(x)
        """
    )
    cellgraph.save(notebook["f"], file := io.BytesIO())
    file.seek(0)
    for f in (cellgraph.load(file), pickle.loads(pickle.dumps(cellgraph.jit(notebook["f"])))):
        assert (f(-4.0), cellgraph.grad(f)(4.0)) == (-66, 48.25)


@pytest.mark.parametrize(
    "schema",
    [
        *(
            "f",
            "f(x) -> float",
            "f(x: float)",
            "f(x: str) -> float",
            "f(*x: int) -> int",
            "f(_x: int) -> int",
        ),
        *("f(x: int = 1.5) -> int", "f(x: int = len('')) -> int", "f(x: array[f65]) -> int"),
        *(
            "f(x: int) -> int: pass\ndef g() -> int",
            "f(x: array['f64']) -> int",
            "f(x: float = 1e999) -> int",
        ),
    ],
)
def test_a_bad_schema_is_refused_with_an_example(schema):
    with pytest.raises(ValueError, match="is not like 'name"):
        cellgraph.op(schema)


def test_a_result_or_a_c_function_that_does_not_fit_the_schema_is_refused():
    with pytest.raises(TypeError, match=r"the reference of text\(\) -> float gave str"):
        cellgraph.op("text() -> float")(lambda: "1")()
    of_int = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int)(float)
    for schema, function, message in [
        ("f(x: float) -> float", of_int, "c_int where the schema has float"),
        ("f(x: int, y: int) -> float", of_int, "1 arguments, and the schema 2"),
        ("f(x: array) -> float", of_int, "only bool, int and float"),
        ("f(x: int) -> float", float, "a ctypes function"),
    ]:
        with pytest.raises(TypeError, match=message):
            cellgraph.op(schema, c_function=function)(float)
