"""Indexing, views and NumPy's own functions: their errors at the user's line, and what they leave behind."""

import gc
import sys
import tracemalloc

import numpy
from array_checks import listed

from cellgraph.session.hot_spot import HotSpot
from support import Notebook, assert_same_as_cpython

FAILING = listed("""a[keys + i] | a[keys + i] = 1 | a[keys, keys + i] | a[[0, i + 44]]
a[mask[: 50 - i // 6]] | a[mask[: 50 - i // 6]] = 0 | a[mask] = a[: 25 + i // 6] + 1
a.reshape(50 + i // 6, -1) | np.split(a[: 50 - i // 6], 2) | x, y = a[: 2 + i // 6] | np.repeat(keys, 5 - i)
a[0, : 2 + i // 6] = [i, 2]""")


def test_errors_read_as_numpys_and_leave_the_same_state():
    setup = "import numpy as np\na, keys, mask = np.ones((50, 50)), np.arange(45), np.arange(50) % 2 > 0"
    cells = [f"def step(i):\n {line}\nfor i in range(9):\n step(i)" for line in FAILING]
    ours = assert_same_as_cpython(setup, *(part for cell in cells for part in (cell, "i, a.sum()")))
    assert (ours.host_ops, ours["i"]) == (set(), 6)


def test_a_mean_of_nothing_warns_whatever_the_error_state():
    source = """
        import numpy as np
        np.seterr(all="ignore")
        a = np.ones((40, 20))
        for i in range(45):
            means = np.nanmean(a, axis=0)
            a[i % 40, 3] = np.nan
        np.seterr(all="warn", under="ignore") and means"""
    assert_same_as_cpython(source)


def test_a_view_in_a_tuple_lets_go_of_its_base_on_time():
    source = """
        import numpy as np, weakref
        def run(bases):
            while bases:
                pair = np.split(bases.pop(), 2)
                pair = None
                log.append(len(bases))
        log, bases = [], [np.zeros(40) for _ in range(20)]
        watchers = [weakref.ref(base, lambda _: log.append("freed")) for base in bases[::7]]
        run(bases)
        log"""
    assert_same_as_cpython(source)


MAKERS = listed("""a[mask] | a[:, keys] | a[keys, keys] | np.nonzero(a) | np.flatnonzero(mask) | a.reshape(-1)
a.T[1:] | np.split(a, 2) | np.sort(a) | np.unique(a, True, True, True) | np.meshgrid(keys, keys)
np.tile(keys, 2) | np.searchsorted(keys, 0.5 * i) | np.nanmean(a, axis=0) | np.append(a, i)""")


def test_nothing_leaks_when_a_region_finishes_or_exits(monkeypatch):
    # A further region would hold dtypes of its own.
    monkeypatch.setattr(HotSpot, "review", lambda *_: True)
    notebook, a = Notebook(), numpy.arange(1600.0).reshape(40, 40)
    operands = {"a": a, "mask": a > 9, "keys": numpy.arange(40)}
    notebook.namespace |= operands | {"np": numpy}
    body = "".join(f"\n  out.append({maker})" for maker in MAKERS)
    notebook.run(f"def run(n, out):\n for i in range(n):{body}\n  a[-1, -1] = np.nan if i == 30 else 0")
    watched = [*operands.values(), a.dtype, operands["keys"].dtype]

    def measure():
        notebook.run("run(40, [])")
        gc.collect()
        arrays = tracemalloc.DomainFilter(True, numpy.lib.tracemalloc_domain)
        return list(map(sys.getrefcount, watched)), len(
            tracemalloc.take_snapshot().filter_traces([arrays]).traces
        )

    tracemalloc.start()
    try:
        measure()
        assert measure() == measure()
    finally:
        tracemalloc.stop()
    assert {"numpy.unique", "numpy.meshgrid", "numpy.nonzero", "numpy.sort"} <= notebook.native_ops


def test_a_temporary_has_the_same_values_on_the_stack_and_past_its_room_there():
    source = """
        import numpy as np
        x, keys = np.sin(np.arange(900.0)), np.arange(900) * 7 % 900
        out, m = np.zeros(900), np.cos(np.arange(2700.0)).reshape(-1, 3)
        for n in [0, 1, 2, 40, 170, 171, 511, 512, 513, 899] * 3:
            out[n] += x[:n] @ x[keys[:n]] + (m[keys[:n]] @ m[0] * x[:n]).sum() + 1 / (n - 899.5)
        out.tobytes()"""
    ours = assert_same_as_cpython(source)
    ran = [node for region in ours.regions if region.entries for node in region.program.graph.body.walk()]
    assert any("_is_transient" in node.attrs for node in ran)
