"""Large arrays give NumPy's bits at any size, on any number of threads, and with any of NumPy's CPU paths."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from array_cells import PRELUDE, assert_same_arrays
from numpy._core import _multiarray_umath as core

from cellgraph.compiler.native import pool
from cellgraph.session.counters import COUNTERS
from support import Notebook

# Magnitudes differ widely, so that any other order of summation gives other bits.
INPUTS = """
def noise(*shape):
    return rng.normal(size=shape) * 10.0 ** rng.integers(-4, 5, shape)

v, w, grid, cube = noise(700_001), noise(700_001), noise(701, 997), noise(61, 103, 107)
single = v.astype(np.float32)
"""
THREADED = {
    "sums": "return (v * w).sum(), np.mean(v - w), (v + w).std(), (single * 3).sum(), (v * w).argmax()",
    "axes": "return (grid * grid).sum(0), (grid - 1).mean(1), (cube * 2).sum(1), (cube + 1).min(2)",
    "gathers": """
    rows, picks = v[:700_000].reshape(-1, 4), np.arange(-150_000, 150_000, 2)
    return rows[rows[:, 0] > 1], v[w > 0], grid[grid > 0], rows[picks], v[picks], grid.T[grid[0] > 0]""",
    "stencils": """
    u = grid.copy()
    for _ in range(6):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        u = np.tanh(np.roll(u, 1, axis=0) - u) + u
    return (u,)""",
}


@pytest.fixture
def set_threads(monkeypatch):
    """As $CELLGRAPH_THREADS. Each cell reads it."""
    yield lambda count: monkeypatch.setenv("CELLGRAPH_THREADS", str(count))
    monkeypatch.undo()
    pool.refresh()


def thread_ids():
    return set(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("work", THREADED)
def test_any_number_of_threads_gives_numpys_bits(work, set_threads):
    stock, ours = Notebook("off"), Notebook("eager")
    for notebook in (stock, ours):
        notebook.run(PRELUDE + INPUTS)
        notebook.run(f"def work():\n    {THREADED[work].strip()}")
    expected = stock.observe("show(*work())")
    assert expected[-1] == "None"
    for count in (1, 2, 3, 5):
        set_threads(count)
        before, known = dict(COUNTERS), thread_ids()
        assert ours.observe("show(*work())") == expected
        assert COUNTERS["native_entries"] > before["native_entries"]
        assert (ours.host_ops, COUNTERS["native_exits"]) == (set(), before["native_exits"])
        assert count == 1 or thread_ids() - known


@pytest.mark.parametrize(
    "body",
    [
        "return np.sqrt(a * a + 1) - a.mean(axis=0)",
        "for _ in range(8):\n        a[1:] += 0.5 * (a[:-1] - a[1:])\n    return a",
    ],
    ids=["statements", "loop"],
)
def test_another_size_needs_no_new_code(body):
    shapes = [(90, 70), (91, 70), (90, 301), (1000, 33), (257, 511)]
    calls = [f"show(*(work(a) for a in [rng.random({shape})]))" for shape in shapes]
    ours = assert_same_arrays(f"def work(a):\n    {body}", *calls, fully_native=True)
    assert [region.entries for region in ours.regions] == [len(shapes)]


def widest_features():
    """NumPy's AVX-512 targets, or on a CPU without them, whichever it dispatches to."""
    used = [name for name in core.__cpu_dispatch__ if core.__cpu_features__[name]]
    return [name for name in used if name.startswith(("AVX512", "X86_V4"))] or used


@pytest.mark.skipif(not widest_features(), reason="NumPy has only its baseline for this CPU")
def test_array_ops_follow_numpy_without_its_widest_instructions():
    features = widest_features()
    tests = Path(__file__).parents[1] / "compiler" / "ops" / "test_whole_arrays.py"
    script = f"""
import sys, pytest
from numpy._core._multiarray_umath import __cpu_features__
assert not any(__cpu_features__[name] for name in {features})
sys.exit(pytest.main([{str(tests)!r}, "-q", "-p", "no:cacheprovider", "-k", "ufuncs"]))
"""
    environment = os.environ | {"NPY_DISABLE_CPU_FEATURES": " ".join(features)}
    ran = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_a_bad_index_late_in_a_long_gather_is_numpys_error():
    assert_same_arrays(
        "a, picks = rng.random(1000), rng.integers(1000, size=400_000)",
        "for i in range(8):\n    picks[-5] = 994 + i\n    chosen = a[picks]",
        "show(chosen); i",
    )
