"""A view that a loop only names is made at an exit, and is then the one that CPython would have had."""

import signal
import threading

import pytest

from cellgraph.compiler.native import runtime
from support import Bytecode, Notebook, assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

DATA = Bytecode("""
    import weakref
    import numpy as np
    a = np.arange(600.0).reshape(200, 3)
    class Box:
        pass
    box, s, q, kept = Box(), 0.0, None, []
    box.a = a
    def show(*views):
        print([v if np.ndim(v) == 0 else (v.tolist(), v.strides, v.base is a.base) for v in views])
""")


def real_views(notebook):
    nodes = [
        node for region in notebook.regions if region.entries for node in region.program.graph.walk_all()
    ]
    assert nodes
    made = (node for node in nodes if node.op.name != "py.tuple" and not node.build)
    return [node.op.name for node in made if any(form.overload.rebuild for form in node.forms.values())]


def in_function(loop):
    body = (
        f"s, p, q = 0.0, None, None\ntry:\n {loop.replace(chr(10), chr(10) + ' ')}\nfinally:\n show(s, p, q)"
    )
    return "def go():\n " + body.replace("\n", "\n ") + "\ngo()"


LOOPS = [
    "for p in a:\n s += p[0] * p[1]",
    "for p in a:\n s += p[0] + 1 // (int(p[0]) - 450)",
    "for i in range(200):\n s += 1 // (i - 150)\n p = a[i, ::-1]\n s += p[1]",
    "for i in range(200):\n if i % 7 == 1:\n  p = a[i : i + 2, 1:]\n  s += p[0, 0]",
    "for i in range(200):\n p = a[i]\n s += p[0]\n if i % 9 == 1:\n  p = a[:, i % 3]\n  s += p[4]",
    "for i in range(200):\n for j in range(i % 3):\n  p = a[i - j]\n  s += p[2]",
]


@pytest.mark.parametrize("loop", LOOPS[:4])
def test_no_view_is_made_for_a_global(loop):
    assert real_views(assert_same_as_cpython(DATA, loop, "show(s, p)")) == []


@pytest.mark.parametrize("loop", [*LOOPS[:4], LOOPS[5], "for i in range(200):\n p = box.a[i]\n s += p[0]"])
def test_no_view_is_made_for_a_local(loop):
    assert real_views(assert_same_as_cpython(DATA, in_function(loop))) == []


def test_a_variable_may_be_given_views_in_two_places():
    assert len(real_views(assert_same_as_cpython(DATA, in_function(LOOPS[4])))) <= 1


@pytest.mark.parametrize("keep", ["q = p", "kept.append(p); q = kept[-1]", "if p[0] % 2:\n  q = p"])
def test_a_view_with_two_holders_stays_one_object(keep):
    assert len(real_views(assert_same_as_cpython(DATA, f"for p in a:\n {keep}", "print(p is q)"))) > 0


def test_the_array_dies_with_its_last_view():
    cell = """
        def go():
            for i in range(300):
                if i < 200:
                    p = box.a[i]
                if i == 100:
                    box.a = a
                kept.append(alive() is None)
        box.a = a.copy()
        alive = weakref.ref(box.a)
        go()
        print(kept.index(True))
    """
    assert any(region.entries for region in assert_same_as_cpython(DATA, cell).regions)


@pytest.mark.parametrize("start", ["None", "[owner]"])
def test_a_safepoint_keeps_neither_the_view_nor_what_it_replaces(start, monkeypatch):
    monkeypatch.setattr(runtime.SAFEPOINT_PAUSE, "value", 0.0)
    cells = (
        f"owner = a.copy()\nalive, rows, p = weakref.ref(owner), owner[1:], {start}\ndel owner",
        "for i in range(500_000):\n if i % 50 == 9:\n  p = rows[i % 199]\n s += i",
        "del p, rows\nalive() is None",
    )
    assert real_views(assert_same_as_cpython(DATA, *cells)) == []


def test_an_interrupt_finds_the_latest_row():
    notebook = Notebook()
    notebook.run(DATA)
    threading.Timer(0.5, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        notebook.run("for i in range(10**15):\n p = a[i % 200]\n s = p[0]")
    assert real_views(notebook) == []
    assert notebook["p"][0] == notebook["s"] == notebook["i"] % 200 * 3
