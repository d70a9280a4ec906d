"""Work that leaves a live kernel: for a file, and for other threads."""

import time

from scripts import run_script

MODEL = [
    """
    import numpy as np, cellgraph
    class Dense:
        def __init__(self, rng, inputs, outputs):
            self.w, self.b = rng.normal(size=(outputs, inputs)), np.zeros(outputs)
        def __call__(self, x):
            return np.tanh(self.w @ x + self.b)
    """,
    """
    class Net:
        def __init__(self, rng):
            self.first, self.second = Dense(rng, 2, 4), Dense(rng, 4, 2)
        def __call__(self, x):
            return self.second(self.first(x))
        def roll_out(self, x, steps):
            for _ in range(steps):
                x = x + DT * (self(x) - x[::-1] * SPIN)
            return x
    """,
    "DT, SPIN, net = 1e-3, np.array([1.0, -1.0]), Net(np.random.default_rng(0))",
    "def loss(net): return np.sum((net(SPIN) - 0.5) ** 2)",
    """
    before = loss(net)
    for _ in range(5):
        cellgraph.update_parameters(net, cellgraph.grad(loss)(net), lambda p, g: p - 0.1 * g)
    assert loss(net) < before
    """,
]
ELSEWHERE = """
    import sys, cellgraph, numpy as np
    net = cellgraph.load("net.cellgraph")
    end = net.roll_out(np.ones(2), 150_000)
    regions = [region for spot in cellgraph.report()["spots"] for region in spot["regions"]]
    jupyter = [name for name in sys.modules if name.startswith(("IPython", "ipykernel", "jupyter", "zmq"))]
    print((end.tobytes(), jupyter, [(r["entries"] > 0, r["host"]) for r in regions][:1]))
"""


def test_a_trained_model_gives_the_same_bits_natively_in_a_new_process(kernel, tmp_path):
    for cell in MODEL:
        kernel.run(cell)
    kernel.run(
        f"cellgraph.save(net, {str(tmp_path / 'net.cellgraph')!r})\nend = net.roll_out(np.ones(2), 150_000)"
    )
    assert run_script(tmp_path, ELSEWHERE) == (kernel.evaluate("end.tobytes()"), [], [(True, [])])


def test_interrupting_a_cell_stops_the_tasks_of_earlier_cells(kernel):
    kernel.run(
        "import cellgraph\ndef spin(x):\n    while x: x = x * 3 % 7\nspinning = cellgraph.fork(spin, 1)"
    )
    kernel.run("raise KeyboardInterrupt", ok=False)
    assert kernel.evaluate("spinning.cancelled() or type(spinning.exception(30)) is KeyboardInterrupt")


def test_interrupting_an_idle_kernel_stops_its_tasks(kernel, tmp_path):
    kernel.run(
        f"""
        import cellgraph, pathlib
        def spin(x):
            while x: x = x * 3 % 7
        spinning = cellgraph.fork(spin, 1)
        spinning.add_done_callback(lambda _: pathlib.Path({str(stopped := tmp_path / "stopped")!r}).touch())
        """
    )
    for _ in range(100):
        time.sleep(0.3)  # Asking the kernel would end its idleness.
        if stopped.exists():
            break
        kernel.manager.interrupt_kernel()
    assert kernel.evaluate("type(spinning.exception(0)).__name__") == "KeyboardInterrupt"
