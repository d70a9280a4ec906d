"""A gradient is an ordinary function: compiled, inlined, shown, differentiated again and kept up to date."""

import ast
import collections
import contextlib
import gc
import inspect
import linecache
import random
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
import scipy.optimize
from gradient_checks import flat, graphs_only, tape_only

import cellgraph
from cellgraph.session import module
from cellgraph.session.counters import COUNTERS
from cellgraph.session.explain.explanation import explain_cell
from cellgraph.session.gradients import specialised
from cellgraph.session.views.requests import CannotShow
from support import Notebook

IMPORTS = "import dataclasses, math, random\nimport numpy as np\nimport cellgraph\nfrom cellgraph import *"
DECAY = """
def loss(k, steps):
    y = np.ones(2)
    for _ in range(steps):
        y[0] -= 1e-3 * k * y[0]
        y[1] += 1e-3 * rate(y[0])
    return y[1]
"""
both_ways = pytest.mark.parametrize("way", [graphs_only, tape_only])
pytestmark = pytest.mark.usefixtures("drafts")


def define(*cells, mode="auto"):
    notebook = Notebook(mode)
    for cell in (IMPORTS, *cells):
        notebook.run(cell)
    return notebook


def inlined(notebook):
    return {
        body.graph.name for region in notebook.regions if region.entries for body in region.program.inlined
    }


def test_both_sweeps_run_natively_and_give_what_bytecode_gives():
    cells = "def rate(y): return y * y", DECAY
    ours, stock = define(*cells, mode="eager"), define(*cells, mode="off")
    call = "value_and_grad(loss)(0.5, 3000)"
    assert ours.run(call) == stock.run(call)
    ran = {region.program.graph.name for region in ours.regions if region.entries}
    assert {"forward", "backward"} <= inlined(ours) | {name.partition(":")[0] for name in ran}
    assert ours.host_ops_in("forward") == ours.host_ops_in("backward") == set()


def test_a_loop_inlines_a_gradient_and_follows_a_redefinition():
    cells = "def cost(e): return e * e", "slope = grad(lambda w, n: cost(w - n % 3))"
    descent = "w = 0.0\nfor n in range(300):\n    w -= 0.01 * slope(w, n)\nw"
    ours, stock, results = define(*cells, mode="eager"), define(*cells, mode="off"), []
    for cell in (descent, "def cost(e): return math.cosh(e)", descent):
        results.append(ours.run(cell, reuse=True))
        assert results[-1] == stock.run(cell)
    assert results[0] != results[2]
    assert {"forward", "backward"} <= inlined(ours)


def test_an_inlined_gradient_follows_a_rebinding_in_mid_loop():
    notebook = define("def square(x): return x * x\ndef f(x): return helper(x)\ng = grad(f)", mode="eager")
    loop = """
        total = 0.0
        for n in range(200):
            helper = square if n < 150 else abs
            total += g(3.0)
        total"""
    assert notebook.run(loop) == 150 * 6 + 50
    assert "backward" in inlined(notebook)


@both_ways
def test_a_gradient_follows_helpers_methods_and_globals(way):
    notebook = define(
        "class Spring:\n    def energy(self, x): return x**2\nspring, k = Spring(), 3",
        "def scale(x): return k * x",
        "g = grad(lambda x: scale(spring.energy(x)))",
    )
    changes = {
        "pass": 12,
        "def scale(x): return -k * x": -12,
        "k = 0.5": -2,
        "Spring.energy = lambda self, x: x**3": -6,
        "spring.energy = math.log": -0.25,
        "scale.__code__ = (lambda x: 4 * x).__code__": 2,
    }
    with way():
        assert [notebook.run(f"{change}\ng(2.0)") for change in changes] == list(changes.values())


@both_ways
@pytest.mark.parametrize("kind", ["grad", "jacobian"])
def test_side_effects_and_draws_happen_once(way, kind, capsys):
    notebook = define("""
        rng, log, calls = np.random.default_rng(5), [], 0
        def f(x):
            global calls
            calls += 1
            total = 0.0
            for n in range(6):
                total += x * rng.normal() + x * random.random()
                log.append(n)
            print("once")
            return total""")
    rng, stream = np.random.default_rng(5), random.Random(2)
    with way():
        found = notebook.run(f"random.seed(2)\n{kind}(f)(1.0)")
    assert found == pytest.approx(sum(rng.normal() + stream.random() for _ in range(6)))
    assert notebook.run("rng.random(), random.random()") == (rng.random(), stream.random())
    assert (notebook["calls"], notebook["log"], capsys.readouterr().out) == (1, [*range(6)], "once\n")


@both_ways
def test_a_hessian_draws_once(way):
    notebook = define("rng = np.random.default_rng(5)\ndef f(x): return rng.normal() * x @ x")
    rng = np.random.default_rng(5)
    with way():
        np.testing.assert_allclose(notebook.run("hessian(f)(np.ones(3))"), 2 * rng.normal() * np.eye(3))
    assert notebook["rng"].random() == rng.random()


@both_ways
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("grad(grad(grad(lambda x: x**5)))(2.0)", 240),
        ("hessian(lambda v: v[0] ** 2 * v[1])(np.array([3.0, 5.0]))", [10, 6, 6, 0]),
        ("hessian(lambda x, y: x * x * y, (0, 1))(3.0, 5.0)", [10, 6, 6, 0]),
        ("hessian(lambda p: p['x'] ** 2 * p['y'])({'x': 3.0, 'y': 5.0})", [10, 6, 6, 0]),
        ("grad(lambda x: jacobian(lambda v: v * v * x)(np.array([1.0, x])).sum())(3.0)", 14),
        # The inner derivative is by `y` alone, though that has the value of `x`.
        ("grad(lambda x: x * grad(lambda y: x + y)(x))(3.0)", 1),
        ("grad(lambda x: sum(value_and_grad(lambda a, y: a * y**3, argnums=1)(2, x)))(1.0)", 18),
        ("grad(lambda x: x * grad(lambda y: y * stop_gradient(y))(x))(3.0)", 3),
        # Each of ten steps multiplies by one less twice the rate.
        ("grad(descended)(0.25)", -20 * 0.5**9),
    ],
)
def test_a_gradient_can_be_differentiated(way, call, expected):
    notebook = define("""
        slope = grad(lambda w: w * w)
        def descended(rate):
            w = 1.0
            for _ in range(10):
                w = w - rate * slope(w)
            return w""")
    with way():
        np.testing.assert_allclose(flat(notebook.run(call)), expected)


def test_an_inner_gradient_by_a_model_that_holds_its_own_method():
    notebook = define("""
        class Model:
            def __init__(self, w): self.w, self.call = w, self.cube
            def cube(self): return self.w**3""")
    assert notebook.run("grad(lambda w: grad(lambda m: m.call())(Model(w)).w)(2.0)") == 12


@both_ways
def test_an_array_of_integers_may_be_a_shape(way):
    notebook = define(
        "dims = np.array([2, 3])\ndef f(x): return np.mean(np.ones(dims) * x) * len(np.zeros(dims))"
    )
    with way():
        assert notebook.run("grad(f)(1.0)") == pytest.approx(2)


def test_scipy_minimizes_with_it():
    f = define("def f(x): return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)")["f"]
    with graphs_only():
        fit = scipy.optimize.minimize(
            cellgraph.value_and_grad(f),
            np.zeros(4),
            jac=True,
            hess=cellgraph.hessian(f),
            method="trust-exact",
        )
    np.testing.assert_allclose(fit.x, 1, atol=1e-4)


@both_ways
def test_a_gradient_has_the_structure_of_its_argument(way):
    notebook = define("""
        @dataclasses.dataclass
        class Layer:
            w: np.ndarray
            b: float
            name: str = "dense"
        class Net:
            def __init__(self):
                self.layers, self.extra = [Layer(np.ones(2), 1.0)], {"gain": (3.0, 7), "unused": np.ones(1)}
            @grad
            def slope(self, x):
                return self.extra["gain"][0] * (self.layers[0].w @ x + self.layers[0].b)
        net = Net()""")
    with way():
        net, gradient = notebook["net"], notebook.run("net.slope(np.array([1.0, 2.0]))")
    assert (type(gradient), type(gradient.layers[0])) == (notebook["Net"], notebook["Layer"])
    assert (gradient.layers[0].name, gradient.extra["gain"]) == (None, (4.0, None))
    names = ["layers[0].w", "layers[0].b", "extra['gain'][0]", "extra['unused']"]
    assert [name for name, _ in cellgraph.named_parameters(net)] == names
    assert cellgraph.update_parameters(net, gradient, lambda p, g: p - g) is net
    assert (flat(net).tolist(), net.extra["gain"][1]) == ([-2, -5, -2, -1, 1], 7)


@pytest.mark.parametrize(
    ("gradient", "rule", "complaint"),
    [
        ({"a": 1.0}, min, r"nothing for \['b'\]"),
        ({"a": 1.0, "b": np.ones(3)}, min, r"has shape \(3,\), not of shape \(2,\)"),
        ({"a": 1.0, "b": np.ones(2)}, lambda p, g: None, "must return"),
    ],
)
def test_a_bad_update_changes_nothing(gradient, rule, complaint):
    model = {"a": 5.0, "b": np.zeros(2)}
    with pytest.raises((TypeError, ValueError), match=complaint):
        cellgraph.update_parameters(model, gradient, rule)
    assert flat(model).tolist() == [5, 0, 0]


def test_graph_shows_the_sweeps_and_runs_nothing():
    notebook = define(
        "def rate(y):\n    print('ran')\n    return y * y", DECAY, "g = grad(loss)", mode="eager"
    )
    with pytest.raises(CannotShow, match="has not been called yet"):
        notebook.graph("g")
    with pytest.raises(CannotShow, match=r"the integer 1; write 1\.0"):
        notebook.graph("g(1, 50)")
    assert (
        notebook.observe("print(cellgraph.graph(g, 0.5, 50))")[0] == "# gradient, from grad(loss): a preview"
    )
    assert "# backward, inlined from grad(loss)" in notebook.graph("grad(loss)(0.5, steps=50)")
    assert notebook.regions == []
    notebook.run("def rate(y): return y * y\ng(0.5, 500)")
    assert "as compiled" in notebook.graph("g")


def test_graph_says_why_a_call_is_left_to_the_tape():
    notebook = define("def f(x):\n    return sorted([x, 1.0])[0]")
    with pytest.raises(CannotShow, match=r"runs on a tape, because it calls sorted \(cell 2, line 2\)"):
        notebook.graph("grad(f)(0.5)")


def test_an_error_in_the_function_keeps_its_type_and_names_the_line():
    notebook = define("def f(x, n):\n    y = 2 * x\n    return math.log(y)")
    with pytest.raises(ValueError, match="math domain error|expected a positive") as caught:  # noqa: RUF043
        notebook.run("grad(f)(-1.0, 0)")
    assert str(caught.traceback[-1].statement).endswith("# cell 2, line 3")


def test_memory_grows_linearly_with_the_steps():
    notebook = define("def rate(y): return y * y", DECAY, "g = grad(loss)", mode="off")

    def peak(steps):
        notebook.run(f"g(0.5, {steps})")
        with contextlib.ExitStack() as stack:
            tracemalloc.start()
            stack.callback(tracemalloc.stop)
            notebook.run(f"g(0.5, {steps})")
            return tracemalloc.get_traced_memory()[1]

    one, two, four = map(peak, (3000, 6000, 12000))
    assert four - two == pytest.approx(2 * (two - one), rel=0.2)
    assert four < 12000 * 32


@pytest.mark.parametrize("cls", [dict, collections.OrderedDict])
def test_a_dict_that_is_an_argument_gets_the_functions_removals_and_order(cls):
    def f(d):
        d["b"] = d.pop("b")
        return d.pop("a") * d["b"] if "a" in d else d["b"]

    d = cls(a=1.0, b=2.0, c=3.0)
    for _ in range(2):
        cellgraph.grad(f)(d)
        assert list(d) == ["c", "b"]
        d["c"] = d.pop("c")


def test_the_tables_of_sweeps_that_have_been_dropped_are_freed():
    def f(x, act):
        for _ in range(100):
            x = act(x) * x
        return x

    gradient = cellgraph.grad(f)
    gradient(0.5, np.cos)
    [(table,)] = gradient.shown(None)[0].spare
    table = weakref.ref(table)
    for act in (np.sin, np.tan, np.sinh, np.log1p, np.tanh, np.arctan, np.arcsinh, np.square):
        gradient(0.25, act)
    gc.collect()
    assert table() is None


def test_the_kernel_does_not_import_gradients():
    program = """
import sys, cellgraph, cellgraph.kernel.kernel
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in ("%load_ext cellgraph", "def f(x): return x", "%graph f"):
    shell.run_cell(cell).raise_error()
assert not [name for name in sys.modules if ".gradients" in name]"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120, capture_output=True)


def test_a_gradient_has_its_functions_signature():
    assert str(inspect.signature(cellgraph.grad(lambda x, /, n=2: x))) == "(x, /, n=2)"


def test_explain_says_that_a_tape_took_the_time():
    notebook = define("def f(k):\n    return sum(sorted([k * n for n in range(4000)]))", "g = grad(f)")
    notebook.run("import time\nstart = time.perf_counter()\nwhile time.perf_counter() < start + 0.5: g(1.0)")
    notebook.session.end_cell()
    findings = explain_cell(notebook.session, "cell 4", notebook.session.journal.run).findings
    assert "taken on a tape" in findings[0].cause.text


def test_no_collection_interrupts_the_parsing_of_sweeps(monkeypatch):
    notebook, parse, collecting = define("def f(x): return np.sin(x) * x"), ast.parse, set()
    monkeypatch.setattr(ast, "parse", lambda *a, **k: collecting.add(gc.isenabled()) or parse(*a, **k))
    cellgraph.graph(cellgraph.grad(notebook["f"]), 1.0)
    assert False in collecting
    assert gc.isenabled()


@pytest.mark.parametrize("mode", ["auto", "eager"])
def test_the_sweeps_of_a_redefined_function_are_freed(mode, monkeypatch):
    monkeypatch.setattr(specialised, "_MAX_FUNCTIONS", 2)
    monkeypatch.setattr(module, "REMEMBERED_GUESTS", 2)
    notebook = define("def rate(y): return y * y", DECAY, "g = grad(loss)", "g(0.5, 30)", mode=mode)
    code = weakref.ref(notebook["g"].shown(None)[0].functions["forward"].__code__)
    filename = code().co_filename
    for n in range(4):
        notebook.run(f"def loss(k): return {n} * k * k\ng = grad(loss)\ng(0.5)")
    notebook.run("pass")
    gc.collect()
    gc.collect()  # The first cannot see through the constants of the code that it frees.
    assert code() is None
    assert filename not in linecache.cache


def test_sweeps_that_the_session_let_go_of_are_compiled_again_and_then_kept(monkeypatch):
    monkeypatch.setattr(module, "REMEMBERED_GUESTS", 0)
    notebook = define("def rate(y): return y * y", DECAY, "g = grad(loss)", mode="eager")
    expected, counts = notebook.run("g(0.5, 300)"), []
    for _ in range(2):
        before = dict(COUNTERS)
        assert notebook.run("g(0.5, 300), g(0.5, 300)") == (expected, expected)
        counts.append([COUNTERS[name] > before[name] for name in ("native_entries", "regions_compiled")])
    assert counts == [[True, True], [True, False]]


def test_a_session_that_took_a_gradient_is_freed():
    notebook = define("def f(x): return np.average(x * x)", "grad(f)(np.ones(2))", mode="off")
    session = weakref.ref(notebook.session)
    del notebook
    gc.collect()
    assert session() is None
