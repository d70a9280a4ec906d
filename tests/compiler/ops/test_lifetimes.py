"""Which deaths stay in native code, and that every finalizer still runs when CPython runs it."""

import pytest

from cellgraph.session.counters import COUNTERS
from support import Bytecode, Notebook, assert_same_as_cpython

SETUP = """
    import collections, functools, sys, weakref
    import numpy as np

    class Plain:
        def __init__(self, item): self.item = item
        def method(self): pass
    class Slotted:
        __slots__ = ("item", "__weakref__")
        def __init__(self, item): self.item = item
    class Listed(list): pass
    class Noisy:
        def __del__(self): print("dropped at", step)
    Pair = collections.namedtuple("Pair", "a b")

    def with_dict(x):
        made = Plain(x)
        vars(made)
        return made

    def twice(x):
        shared = [x]
        return [shared, (shared, shared)]

    WRAPPERS = [
        lambda x: [1.5, x], lambda x: (x, "a"), lambda x: {"k": x}, lambda x: {x: 1}, lambda x: {x},
        lambda x: frozenset([x]), lambda x: collections.deque([x]), lambda x: lambda: x,
        lambda x: Plain(x).method,
        lambda x: [x].append, lambda x: iter([x]), lambda x: enumerate(zip(reversed([x]), range(9))),
        lambda x: iter({1: x}.items()), Plain, Slotted, with_dict, twice, lambda x: Listed([x]),
        lambda x: Pair(x, range(3)), lambda x: collections.Counter([x]), lambda x: functools.partial(len, x),
        lambda x: collections.defaultdict(list, k=x), lambda x: [np.ones(4)[1:], b"ab", x],
        lambda x: [[x] for _ in range(300)],
    ]

    def clear(slots):
        global step
        for step in range(len(slots)):
            slots[step] = None
"""


def test_containers_of_plain_objects_die_without_an_exit():
    notebook = Notebook()
    notebook.run(SETUP)
    notebook.run("kept = Noisy(); count = sys.getrefcount(kept)")
    notebook.run(Bytecode("slots = [wrap(x) for wrap in WRAPPERS * 2 for x in (Plain(1), kept)]"))
    before = dict(COUNTERS)
    notebook.run("clear(slots)")
    assert COUNTERS["native_entries"] > before["native_entries"]
    assert (COUNTERS["native_exits"], notebook.host_ops) == (before["native_exits"], set())
    assert notebook.run("sys.getrefcount(kept) - count") == 0


def test_a_finalizer_or_a_weak_reference_at_any_depth_is_seen(monkeypatch):
    monkeypatch.setattr("cellgraph.session.hot_spot.HotSpot.review", lambda *_, **__: True)
    assert_same_as_cpython(
        SETUP,
        """
        def watched(thing):
            weakref.finalize(thing, lambda: print("watched at", step))
            return thing

        def chain(x):
            for _ in range(100): x = [x]
            return x

        slots = [0] * 20 + [wrap(Noisy()) for wrap in (*WRAPPERS, chain)]
        slots += [[watched(x)] for x in (Plain(1), Slotted(1), {1}, collections.deque(), lambda: 0)]
        slots += [[watched(np.ones(2))], [watched(np.ones(3))[1:]], [np.array([Noisy()])]]
        """,
        "clear(slots)",
    )


@pytest.mark.parametrize(
    "body",
    [
        "a = Loud(1); b = Loud(2); a = Loud(3)",
        "a = Loud(1); b = Loud(2); a, b = b, a",
        "a = Loud(1); b = Loud(2); c = a",
        "a = Loud(1); given = Loud(2)",
        "a = None; b = Loud(1)\nif n % 2: a = Loud(2); return\nc = Loud(3)",
    ],
)
def test_an_inlined_call_frees_its_variables_in_their_order(body):
    body = body.replace("\n", "\n" + 12 * " ")
    assert_same_as_cpython(f"""
        class Loud:
            def __init__(self, name):
                self.name = name
            def __del__(self):
                print(self.name)
        def use(n, given):
            {body}
        for n in range(12):
            use(n, Loud(0))
            print("returned")
    """)


@pytest.mark.parametrize(
    ("before", "rebinding"),
    [
        ("held = [Loud(n)] if n % 3 else None", "held = None"),
        ("held = (Loud(n), 1) if n % 3 else 1.5", "held = None"),
        ("held = other = Loud(n)", "held = other = None"),
    ],
)
def test_a_statement_that_is_left_to_python_frees_what_it_rebinds_at_once(before, rebinding):
    notebook = assert_same_as_cpython(f"""
        class Loud:
            def __init__(self, name):
                self.name = name
            def __del__(self):
                print("dropped", self.name)
        def run():
            for n in range(30):
                {before}
                try:
                    {rebinding}
                    print("rebound")
                except* ValueError:
                    pass
        run()
    """)
    assert "opaque" in notebook.host_ops
