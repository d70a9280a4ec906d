"""What has no derivative raises, wherever its result has travelled."""

import numpy as np
import pytest

import cellgraph
from support import Notebook

SHARED = """
import cmath, dataclasses, functools, io, json, math, operator, pickle, queue
import numpy as np, pandas as pd, scipy.integrate, scipy.interpolate
from cellgraph import stop_gradient
stash, grid, memo = None, np.linspace(0.0, 1.0, 3), {}
@functools.lru_cache
def cached(v): return v * v
@np.vectorize
def reads_stash(v): return stash * v
def started():
    while True: yield stash * 2
running = started()
def remembered(v):
    if v not in memo: memo[v] = v * v
    return memo[v]
remembered(0.5)
@functools.cache
def primed(v): return v * v
@functools.cache
def primed_pair(v): return {"both": np.array([v, v * v])}
@dataclasses.dataclass(frozen=True)
class Decay:
    k: float
    @functools.cache
    def rate(self): return self.k * self.k
primed(0.5), primed_pair(0.5), Decay(0.5).rate()
class Holder:
    def __array__(self, *_, **__): return self.value * 2
"""
#: The last line of `f(k, x)` has the op that is named.
REFUSED = {
    "return np.median(x)": "numpy.median",
    "return math.gamma(k)": "math.gamma",
    "return np.linalg.svd(np.outer(x, x))[1][0]": "numpy.linalg.svd",
    "return np.linalg.norm(np.outer(x, x), 2)": "numpy.linalg.norm",
    "return np.sum(x, where=x > 0)": "numpy.sum",
    "return np.abs(np.fft.fft(x)).sum()": "fft",
    "return abs(k * 1j + 1)": "py.mul",
    "return (x * 1j).imag.sum()": "py.mul",
    "return cmath.exp(k).real": "cmath.exp",
    "return float(pd.Series(x).mean())": "Series",
    "return np.ma.array(x).sum() * 1.0": "array",
    "return scipy.integrate.quad(lambda t: k * t, 0, 1)[0]": "quad",
    "return float(scipy.interpolate.CubicSpline(grid, x)(0.3))": "CubicSpline",
    "global stash; stash = k; return reads_stash(grid).sum()": "reads_stash",
    "global stash; stash = k; return next(running)": "started",
    "return cached(k)": "cached",
    "return k + primed(k)": "primed",
    "return k + primed_pair(k)['both'].sum()": "primed_pair",
    "return k + Decay(k).rate()": "rate",
    "return k + Decay.rate(Decay(k))": "rate",
    "return k + memo.setdefault(k, k * k)": "py.getitem",
    "return k + dict(memo).pop(k)": "py.getitem",
    "return k + dict.get(memo, k)": "py.getitem",
    "return k + operator.itemgetter(k)(memo)": "itemgetter",
    "n, d = float.as_integer_ratio(k); return n / d": "as_integer_ratio",
    "y = np.ones(3); z = np.from_dlpack(y); y[0] = k; return k + z[0]": "py.setitem",
    "y = np.ones(3); b = np.broadcast(y, y); y[0] = k; return k + next(b)[0]": "broadcast",
    "y = np.ones(1); v = next(np.nditer(y, (), ['readwrite'])); y[0] = k; v[()] = 2; return y[0]": "setitem",
    "return k + memo.get(k)": "get",
    "y = x * 1; v = next(np.nditer(y, op_flags=['readwrite'])); v[...] = v * v; return y.sum()": "py.setitem",
    "y = np.ones(3); v = next(np.nditer(y, op_flags=['readwrite'])); v *= k; return y.sum()": "py.setitem",
    "y = np.ones(3); each = np.nditer(y); y[0] = k; return k + next(each)": "setitem",
    "n, d = k.as_integer_ratio(); return n / d": "as_integer_ratio",
    "n, d = np.sin(k).as_integer_ratio(); return n / d": "as_integer_ratio",
    "n, d = np.float32.as_integer_ratio(np.float32(k)); return n / d": "as_integer_ratio",
    "return remembered(k)": "py.getitem",
    "q = queue.Queue(); q.put(np.median(x)); return q.get()": "numpy.median",
    "y = x * k; np.random.default_rng(0).shuffle(y); return y[0]": "shuffle",
    "y = np.zeros(3); np.put(y, 0, k); return y.sum()": "numpy.put",
    "y = np.zeros(3); y.flat[0] = k; return y.sum()": "py.setitem",
    "return x.flat[1]": "ndarray.flat",
    "y = np.array([1, 2]); y[0] = k; return y.sum() * 1.0": "py.setitem",
    "return float(f'{k}')": "py.format",
    "return float(str(k))": "str",
    "return json.loads(json.dumps([k]))[0]": "dumps",
    "return pickle.loads(pickle.dumps(x))[0]": "dumps",
    "return np.frombuffer(x.tobytes())[0]": "tobytes",
    "return (np.array([k, k], object) * 2).sum()": "numpy.array",
    "h = Holder(); h.value = x; return np.sum(h)": "numpy.sum",
    "return eval('k * 2')": "eval",
}


@pytest.fixture(scope="module")
def notebook():
    notebook = Notebook("auto")
    notebook.run(SHARED)
    return notebook


@pytest.mark.parametrize("line", REFUSED)
def test_the_error_names_the_op_the_cell_and_the_line(notebook, line):
    notebook.run(f"def f(k, x):\n    pass\n    {line}")
    with pytest.raises(cellgraph.NotDifferentiableError) as caught:
        cellgraph.grad(notebook["f"], (0, 1))(0.5, np.array([0.3, 0.9, 0.4]))
    error = caught.value
    place = ("cell 1", 14) if "remembered" in line else (f"cell {notebook.cells}", 3)
    assert (REFUSED[line] in error.op, error.cell, error.line) == (True, *place), error
    assert str(error).startswith(f"{error.op} ({error.cell}, line {error.line}) ")


def test_an_op_off_the_path_or_behind_stop_gradient_is_no_error(notebook):
    notebook.run("""
        def f(x):
            unused, y = np.median(x), np.zeros(3)
            y[:] = np.median(x)
            y[:] = x
            if np.median(x) < 0: return math.gamma(x[0])
            return y.sum() * np.median(stop_gradient(x)) + stop_gradient(np.median(x))""")
    assert cellgraph.grad(notebook["f"])(np.array([1.0, 2.0, 4.0])).tolist() == [2.0] * 3


def test_a_cache_that_no_parameter_reaches_is_no_error(notebook):
    notebook.run("def f(k): return k * primed(0.5) + {'a': 2.0}.get('a', k) * k + primed(stop_gradient(k))")
    assert cellgraph.grad(notebook["f"])(0.5) == 2.25


def test_a_view_through_a_buffer_is_followed(notebook):
    notebook.run("def f(k):\n    y = np.ones(2); z = np.asarray(memoryview(y)); y[0] = k; return z[0] * z[0]")
    assert cellgraph.grad(notebook["f"])(3.0) == 6.0


def test_a_store_into_borrowed_memory_that_nothing_else_reads_is_followed(notebook):
    notebook.run("def f(k):\n    y = np.frombuffer(bytearray(16)); y += 2; y *= k; return y.sum()")
    assert cellgraph.grad(notebook["f"])(3.0) == 4.0


def test_the_function_cannot_catch_a_refusal(notebook):
    notebook.run("def f(k):\n    try: return eval('k')\n    except Exception: return 0.0")
    with pytest.raises(cellgraph.NotDifferentiableError, match="eval"):
        cellgraph.grad(notebook["f"])(1.0)


def test_a_function_without_source_is_refused(notebook):
    notebook.run("exec(compile('def lost(x): return x * x', '<gone>', 'exec'))\ndef f(x): return lost(x)")
    with pytest.raises(cellgraph.NotDifferentiableError, match=r"lost .* its source cannot be found"):
        cellgraph.grad(notebook["f"])(1.0)


@pytest.mark.parametrize("body", ["x[0] = 5.0; return x[0] * grid[0]", "grid[0] += 1; return x @ x"])
def test_an_argument_that_is_changed_and_also_a_global_is_refused(notebook, body):
    notebook.run(f"grid = np.ones(3)\ndef f(x): {body}")
    with pytest.raises(cellgraph.NotDifferentiableError, match="another name; pass a copy"):
        cellgraph.grad(notebook["f"])(notebook["grid"])


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: cellgraph.grad(abs)(3), "the integer 3; write 3.0"),
        (lambda: cellgraph.grad(np.sum)(np.arange(3)), r"convert it with \.astype\(float\)"),
        (lambda: cellgraph.grad(sum)([1, 2]), "write 1.0 for 1"),
        (lambda: cellgraph.grad(len)("text"), "type str, which holds no float"),
        (lambda: cellgraph.grad(abs)(1j), "is complex"),
        (lambda: cellgraph.grad(np.sum)({"w": np.ma.ones(2)}), r"\['w'\] is a MaskedArray"),
        (lambda: cellgraph.grad(np.sin)(np.ones(3)), r"shape \(3,\); reduce it .* cellgraph.jacobian"),
        (lambda: cellgraph.grad(lambda x: None)(1.0), "one real number, not None"),
        (lambda: cellgraph.grad(lambda x: (x, x))(1.0), "type tuple"),
        (lambda: cellgraph.jacobian(lambda x: 3)(1.0), "a result with floats"),
        (lambda: cellgraph.grad(lambda x: x)(x=1.0), "without its keyword"),
        (lambda: cellgraph.grad(max, (0, -2))(1.0, 2.0), "twice"),
        (lambda: cellgraph.grad(abs, "x"), "argnums must be"),
        (lambda: cellgraph.grad(2.0), r"write grad\(f\)\(x\)"),
    ],
)
def test_a_mistake_in_the_call_says_what_to_do(call, advice):
    with pytest.raises(TypeError, match=advice):
        call()
