import inspect
import linecache
import pickle

import pytest

import cellgraph
from scripts import run_script
from support import Notebook

SCRIPT = """
    import math, sys, traceback, warnings
    import cellgraph

    def force(x):
        return -math.sin(x) * K

    def swing(x, steps):
        v = 0.0
        for _ in range(steps):
            v += force(x) * 1e-3
            x += v * 1e-3
        return x

    def fails(n):
        warnings.warn("careful", stacklevel=2)
        for i in range(n):
            x = 1.0 / (n - 1 - i)

    def tiny(x):
        for _ in range(20):
            x = 3.7 * x * (1 - x)
        return x

    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    def observe(wrap):
        global K, fib
        K, fast, seen = 1.0, wrap(swing), []
        seen.append(fast(1.0, steps=1_500_000))
        K = 2.0
        seen.append(fast(1.0, 100_000))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                wrap(fails)(3_000_000)
            except ZeroDivisionError as error:
                seen.append([(f.name, f.lineno) for f in traceback.extract_tb(error.__traceback__)])
        fib = wrap(fib)
        return [*seen, caught[0].lineno, fib(18)]

    def states():
        return {(spot["name"], spot["kind"]): spot["state"] for spot in cellgraph.report()["spots"]}

    plain, ours = observe(lambda f: f), observe(cellgraph.jit)
    quick, expected = cellgraph.jit(tiny), tiny(0.3)
    for _ in range(2000):
        assert {quick(0.3) for _ in range(1000)} == {expected}
        if states().get(("tiny", "function")) == "native":
            break
    loaded = [name for name in ("IPython", "ipykernel", "traitlets", "zmq") if name in sys.modules]
    print((plain, ours, states(), loaded, cellgraph.counters()))
"""


def test_a_script_gets_the_same_results_natively_without_ipython(tmp_path):
    plain, ours, states, loaded, counters = run_script(tmp_path, SCRIPT)
    assert ours == plain
    assert states["swing", "loop"] == states["tiny", "function"] == "native"
    assert (loaded, counters["compiler_errors"]) == ([], 0)
    assert counters["native_entries"] > 0


def test_it_passes_for_the_function():
    def area(r, k=2):
        """Docs."""

    fast = cellgraph.jit(area)
    assert (fast.__name__, fast.__doc__, fast.__wrapped__) == ("area", "Docs.", area)
    assert inspect.signature(fast) == inspect.signature(area)
    assert cellgraph.jit(fast).__wrapped__ is area
    assert cellgraph.type_of(fast) == cellgraph.type_of(area)
    with pytest.raises(TypeError, match="not 'builtin_function_or_method'"):
        cellgraph.jit(len)


def test_a_compiled_loop_inlines_jit_functions_and_methods():
    notebook = Notebook()
    notebook.run(
        """
        import cellgraph
        @cellgraph.jit
        def half(x): return x / 2
        class Spring:
            def __init__(self): self.k = 3.0
            @cellgraph.jit
            def pull(self, x): return self.k * x
            @cellgraph.jit
            def __call__(self, x): return x + self.k
        spring = Spring()
        """
    )
    loop = "s = 0.0\nfor i in range(50): s += half(i) + spring.pull(i) + spring(i)\ns"
    assert notebook.run(loop) == sum(i / 2 + 3.0 * i + i + 3.0 for i in range(50))
    assert (notebook.host_ops, notebook.regions[0].early_exits) == (set(), 0)
    assert {body.graph.name for body in notebook.regions[0].program.inlined} == {
        "half",
        "Spring.pull",
        "Spring.__call__",
    }
    notebook.run("half = cellgraph.jit(lambda x: 0)\nSpring.pull = cellgraph.jit(lambda self, x: 1)")
    assert notebook.run(loop) == sum(1 + i + 3.0 for i in range(50))


def test_source_that_only_a_shell_remembers_is_compiled(monkeypatch):
    source, name = "def total(n):\n    return sum([i * i for i in range(n)])\n", "<ipython-input-7>"
    monkeypatch.setitem(linecache.cache, name, (0, None, source.splitlines(keepends=True), name))
    namespace = {"__name__": "typed_in"}
    exec(compile(source, name, "exec"), namespace)
    assert cellgraph.jit(namespace["total"], strict=True)(30) == 8555


STRICT = """
    import cellgraph, fractions
    def helper(x):
        return fractions.Fraction(x)
    @cellgraph.jit(strict=True)
    def run(n, start):
        label = repr(fractions.Fraction(n))
        s = 0
        for i in range(n):
            s += i
            if i >= start:
                helper(i)
        return s
"""


@pytest.mark.parametrize("mode", ["auto", "eager"])
def test_strict_names_what_a_loop_leaves_to_the_host(mode):
    notebook = Notebook(mode)
    notebook.run(STRICT)
    for _ in range(2):
        with pytest.raises(cellgraph.CompileError) as raised:
            notebook["run"](4, 0)
        error = pickle.loads(pickle.dumps(raised.value))
        assert (error.function, error.cell, error.line) == ("helper", "cell 1", 3)
        assert str(error) == f"helper (cell 1, line 3) must stay on the host: {error.reason}"


def test_strict_allows_the_host_outside_loops_and_checks_a_branch_that_comes_later():
    notebook = Notebook("auto")
    notebook.run(STRICT)
    assert notebook["run"](100, 100) == 4950
    with pytest.raises(cellgraph.CompileError, match="line 3"):
        notebook["run"](10**7, 1000)
    assert notebook["run"].__wrapped__(5, 0) == 10


def test_strict_refuses_what_no_graph_can_run():
    notebook = Notebook()
    notebook.run("def peeks(n):\n    for i in range(n): locals()")
    with pytest.raises(cellgraph.CompileError, match=r"cell 1, line 1.*locals"):
        cellgraph.jit(notebook["peeks"], strict=True)(3)
    bare = eval("lambda: 1", {})
    assert cellgraph.jit(bare)() == 1
    with pytest.raises(cellgraph.CompileError, match="source cannot be found"):
        cellgraph.jit(bare, strict=True)()
