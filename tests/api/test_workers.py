import copy
import pickle

import cloudpickle
import pytest

import cellgraph
from scripts import run_script
from support import Notebook

CELLS = [
    """
    import cellgraph, dataclasses, numpy as np, xml.dom.minidom
    from math import sin
    RATE, calls, trail, rng = 0.5, 0, np.zeros(3), np.random.default_rng(3)
    """,
    """
    @dataclasses.dataclass
    class State:
        x: float
    class Base:
        def push(self, x): return sin(x) * RATE
    class Model(Base):
        def __init__(self): self.__gain = 2.0
        def push(self, x): return super().push(x) * self.__gain
        def sum(self, xs): return sum(xs)
    def scaled(k): return lambda x, shift=0.125: k * x + shift
    model, halve = Model(), scaled(0.5)
    """,
    """
    def run(n, *, start=1.0):
        global calls
        calls += 1
        state = State(start)
        for i in range(n):
            state.x = halve(state.x) + model.push(state.x) + rng.random()
            trail[i % 3] += state.x
        return calls, model.sum(trail.tolist()), xml.dom.minidom.__name__
    """,
]


def made_in(notebook):
    for cell in CELLS:
        notebook.run(cell)
    return notebook["run"]


def test_each_copy_has_its_own_values_and_all_share_one_compilation(host):
    notebook = Notebook()
    parcel, plain = pickle.dumps(cellgraph.jit(made_in(notebook))), made_in(Notebook("off"))
    expected = [plain(50, start=2.0), plain(50)]
    compiled = []
    for _ in range(4):
        arrived = pickle.loads(pickle.dumps(pickle.loads(parcel)))
        assert [arrived(50, start=2.0), arrived(50)] == expected
        compiled.append(cellgraph.counters()["regions_compiled"])
    assert compiled[1] == compiled[-1]
    assert "Model.push" in {body.graph.name for region in host.regions for body in region.program.inlined}
    assert (notebook["calls"], arrived.__name__) == (0, "run")
    assert pickle.loads(pickle.dumps(arrived))(50) == plain(50)


def test_a_new_value_needs_no_new_code(host):
    notebook = Notebook()
    notebook.run(
        "def f(n): return n if n < 2 else f(n - 1) + K * f(n - 2)\nf = __import__('cellgraph').jit(f)"
    )
    compiled = []
    for k, expected in [(1, 55), (2, 341), (1, 55)]:
        notebook.run(f"K = {k}")
        assert cloudpickle.loads(cloudpickle.dumps(notebook["f"]))(10) == expected
        compiled.append(cellgraph.counters()["regions_compiled"])
    assert host.regions
    assert compiled[0] == compiled[-1]
    assert copy.deepcopy(notebook["f"]) is notebook["f"]


@pytest.mark.parametrize(
    "source",
    [
        "exec('def bump():\\n global n\\n n += 1')\ndef f():\n bump()\n return n",
        "def f():\n globals()['n'] += 1\n return n",
        "def bump():\n global max\n max = lambda: 2\ndef f():\n bump()\n return max()",
        "def f():\n n = 5\n def inner():\n  global n\n  n += 1\n  return n\n return inner()",
        "def f():\n class Local:\n  m = n + 1\n  def get(self): return n\n return Local.m",
        "import math\ndef bump():\n global math\n math = 2\ndef f():\n bump()\n return math",
    ],
)
def test_code_that_could_tell_a_cell_from_a_global_keeps_its_meaning(host, source):
    notebook = Notebook()
    notebook.run(f"n = 1\n{source}")
    assert pickle.loads(pickle.dumps(cellgraph.jit(notebook["f"])))() == 2


def test_a_gradient_and_a_method_travel_with_their_source(host):
    notebook = Notebook()
    notebook.run("class Cube:\n    def at(self, x): return K * x**3\nK = 2")
    gradient = cellgraph.jit(cellgraph.grad(notebook["Cube"]().at))
    assert cloudpickle.loads(cloudpickle.dumps(gradient))(2.0) == 24


CLUSTER = """
    import ctypes, functools, operator, os, threading, time
    import cellgraph, numpy as np
    import helpers

    STEPS = 3_000_000

    def step(x, r):
        return r * x * (1 - x)

    def orbit(r):
        x = 0.3
        for _ in range(STEPS):
            x = helpers.same(step(x, r))
        return x

    @cellgraph.jit
    def task(r):
        x = orbit(r)
        loops = [spot for spot in cellgraph.report()["spots"] if spot["kind"] == "loop"]
        regions = [region for spot in loops for region in spot["regions"] if region["entries"]]
        return x, os.getpid(), (len(regions), cellgraph.counters()["compiler_errors"])

    def spin(state):
        while not state[1]:
            state[0] += 1

    def lets_go(spin):
        state = np.zeros(2, int)
        thread = threading.Thread(target=spin, args=(state,))
        thread.start()
        read, sleep = functools.partial(state.item, 0), functools.partial(ctypes.PyDLL(None).usleep, 3000)
        for _ in range(2000):
            time.sleep(0.01)
            before, _, after = list(map(operator.call, [read, sleep, read]))
            if after > before:
                break
        state[1] = 1
        thread.join()
        return after > before

    if __name__ == "__main__":
        import joblib
        from distributed import Client, LocalCluster

        rates = [3.6 + n / 100 for n in range(8)]
        local = dict(host="127.0.0.1", dashboard_address=None, worker_dashboard_address=None)
        with LocalCluster(2, threads_per_worker=1, local_directory=".", **local) as cluster:
            with Client(cluster) as client:
                by_dask = client.gather(client.map(task, rates))
                released = client.submit(lets_go, cellgraph.jit(spin)).result()
        by_loky = joblib.Parallel(2, batch_size=1)(map(joblib.delayed(task), rates))
        print((orbit(rates[-1]), os.getpid(), released, by_dask, by_loky))
"""


def test_dask_and_loky_workers_compile_once_and_release_the_gil(tmp_path):
    (tmp_path / "helpers.py").write_text("def same(x):\n    return x\n")
    last, client, released, *runs = run_script(tmp_path, CLUSTER)
    assert released
    assert [x for x, *_ in runs[0]] == [x for x, *_ in runs[1]]
    for results in runs:
        assert results[-1][0] == last
        assert client not in {pid for _, pid, _ in results}
        assert {summary for *_, summary in results} == {(1, 0)}
