"""The live namespace is the only authority, between cells and in the middle of a loop."""

import gc
import weakref

import pytest

import cellgraph
from cellgraph.session import module
from support import Notebook, assert_same_as_cpython

HELPER = "RATE = 2\ndef helper(x, bias=1, *, power=1):\n    return abs(x * RATE + bias) ** power"
CALLER = """
def total(n, event=None):
    s = 0
    for i in range(n):
        s += helper(i)
        if event:
            event(i)
    return s
"""
CHANGES = [
    "globals().update(helper=lambda x: -x)",
    "globals().update(RATE=0.5)",
    "globals().update(abs=lambda x: 7)",
    "globals().pop('RATE')",
    "setattr(helper, '__defaults__', (100,))",
    "setattr(helper, '__code__', (lambda x, bias=0, *, power=0: 5).__code__)",
    "helper.__kwdefaults__.update(power=2)",
]


def compilations():
    return cellgraph.counters()["regions_compiled"]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_cells_takes_effect(change):
    assert_same_as_cpython(HELPER, CALLER, "total(30)", f"_ = {change}", "total(30)")


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_mid_loop_takes_effect(change):
    assert_same_as_cpython(HELPER, CALLER, f"total(30, lambda i: print(end='') or i == 20 and {change})")


def test_a_helper_from_an_earlier_cell_is_inlined():
    notebook = assert_same_as_cpython(HELPER, CALLER, "total(30)", fully_native=True)
    assert [body.graph.name for body in notebook.regions[0].program.inlined] == ["helper"]


def test_running_again_with_another_constant_compiles_nothing():
    notebook = Notebook()
    for cell in (HELPER, CALLER, "total(30)"):
        notebook.run(cell)
    before = compilations()
    assert notebook.run("RATE = 3\ntotal(40)") == sum(i * 3 + 1 for i in range(40))
    assert (compilations(), notebook.regions[0].entries) == (before, 2)


def test_editing_a_helper_compiles_again_only_what_had_inlined_it():
    notebook, other = (
        Notebook(),
        "def other(n):\n    s = 0\n    for i in range(n):\n        s += i\n    return s",
    )
    for cell in (HELPER, CALLER, other, "total(30), other(30)", "def helper(x):\n    return -x"):
        notebook.run(cell)
    before = compilations()
    assert (notebook.run("other(30)"), compilations()) == (435, before)
    assert (notebook.run("total(30)"), compilations()) == (-435, before + 1)


def test_a_function_argument_gets_a_region_of_its_own():
    notebook = assert_same_as_cpython(
        "def apply(f, n):\n    s = 0.0\n    for i in range(n):\n        s += f(i)\n    return s",
        "import math\ndef scaled(k):\n    return lambda x: k * x",
        "apply(scaled(2), 30), apply(scaled(3), 30), apply(math.sqrt, 30), apply(abs, 30)",
        fully_native=True,
    )
    assert len(notebook.regions) == 3


def test_closures_that_share_a_cell_see_each_other():
    assert_same_as_cpython(
        """
        def counter():
            count = 0
            def bump():
                nonlocal count
                count += 1
            return bump, lambda: count
        def run(bump, read):
            s = 0
            for i in range(30):
                bump()
                s += read()
            return s
        """,
        "one, two = counter(), counter()\nrun(*one), run(one[0], two[1]), run(*one), one[1](), two[1]()",
        fully_native=True,
    )


def test_a_function_that_the_host_calls_is_partitioned_on_its_own_and_an_inlined_one_is_not():
    notebook = assert_same_as_cpython(
        "from itertools import starmap\ndef leaf(n):\n    return n + 1",
        "def paths(n):\n    return 1 if n < 2 else paths(n - 1) + paths(n - 2)",
        "for i in range(12):\n    print(leaf(i), *starmap(paths, [(i % 6,)]))",
    )
    ran = {region.program.graph.name for region in notebook.regions if region.entries}
    assert ran == {"<module>:1", "paths"}


def test_a_function_handed_to_a_library_is_still_referred_to():
    notebook = assert_same_as_cpython(
        "def weight(x):\n    return -x", "for i in range(9):\n    print(sorted([i, 3], key=weight))"
    )
    assert [body.graph.name for region in notebook.regions for body in region.program.referred] == ["weight"]


def test_functions_keep_their_code_and_so_do_those_that_a_copy_defines():
    assert_same_as_cpython("""
        def make():
            for i in range(9):
                def inner(): pass
                f = lambda: i
            return inner, f
        constants = make.__code__.co_consts
        [(f.__qualname__, any(f.__code__ is c for c in constants)) for f in make()]
        """)


def test_a_global_may_have_any_name():
    assert_same_as_cpython("""
        inner = outer = ir = _0 = 2
        def run():
            for i in range(9):
                print([inner, outer, ir, _0][i % 4])
        run()
        """)


def test_methods_keep_private_names_and_super():
    assert_same_as_cpython("""
        class Base:
            def size(self):
                return 2
        class Box(Base):
            __weight = 3
            def total(self):
                __s = 0
                for i in range(9):
                    __s += self.__weight * super().size()
                return __s
        Box().total()
        """)


def test_regions_hold_no_user_objects():
    notebook = Notebook()
    notebook.run("import numpy as np\ntable = np.arange(9.0)\ndef pick(i):\n    return table[i]")
    notebook.run("def run(f):\n    for i in range(9):\n        s = f(i)\nrun(pick)")
    assert notebook.regions[0].entries
    watched = [weakref.ref(notebook[name]) for name in ("table", "pick")]
    notebook.run("del table, pick")
    gc.collect()
    assert [ref() for ref in watched] == [None, None]


def test_old_versions_and_their_regions_are_freed(monkeypatch, drafts):
    monkeypatch.setattr(module, "REMEMBERED_STATEMENTS", 2)
    notebook, regions = Notebook(), weakref.WeakSet()
    for version in range(8):
        notebook.run(f"def f():\n    for i in range(9): id([x + {version} for x in range(i)])")
        notebook.run("f()")
        regions.update(notebook.regions)
        gc.collect()
    assert len(regions) > 0
    assert {region.program.graph.scope.filename for region in regions} <= {"<cell 13>", "<cell 15>"}
