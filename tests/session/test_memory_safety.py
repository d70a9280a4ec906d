"""Programs that pull memory from under native code. They run in a child that poisons what it frees."""

import os
import subprocess
import sys
from pathlib import Path

from cellgraph.session import tiering
from support import assert_same_as_cpython

PRELUDE = """
    import collections, gc, sys, numpy as np
    def unseen(function):
        "It runs on the host, where the compiler cannot see what it does."
        return eval("lambda f: lambda *a: f(*a)")(function)
    def late(action):
        return unseen(lambda i: i == 25 and action())
    class Trigger:
        def __init__(self, action): self.action = action
        def __del__(self): self.action()
"""
PROGRAMS = {
    "an array resized": """
        a, s = np.arange(50_000.0), 0.0
        meddle = late(lambda: globals()["a"].resize(3, refcheck=False))
        for i in range(40): s += a[i * 1000]; meddle(i); s += a[i]
    """,
    "an array grown, in a function": """
        def run(a, s=0.0):
            meddle = late(lambda: a.resize(900_000, refcheck=False))
            for i in range(40): a[i] += i; meddle(i); a[1:] += 1; s += a.sum()
            return s
        s = run(np.arange(50.0))
    """,
    "an array given another state": """
        a, s = np.ones((40, 40)), 0.0
        meddle = late(lambda: a.__setstate__((1, (2,), np.dtype("i1"), False, b"ab")))
        for i in range(40): meddle(i); s += a[i, i]
    """,
    "an array freed under a view of it": """
        a, s = np.ones((40, 5000)), 0.0
        meddle = late(lambda: globals().pop("a") is None)
        for i in range(40): row = a[i]; meddle(i); s += row[-1] + np.zeros((40, 5000))[0, 0]
    """,
    "a buffer that loses its array": """
        words, s = bytearray(800), 0
        a = np.frombuffer(words)
        meddle = late(words.clear)
        for i in range(40): a[i] = i; meddle(i); s += a[i]
    """,
    "a list emptied by a callback": """
        items, s = [[float(i)] for i in range(40)], 0.0
        meddle = late(items.clear)
        for i, item in enumerate(items): meddle(i); s += item[0] + items[i][0]
    """,
    "a list emptied by a comparison": """
        class Key:
            def __eq__(self, other): return i == 25 and items.clear()
        items, s = [Key() for _ in range(9)], 0
        for i in range(40): s += (3 in items) + items.count(3) + len(items); items[-1]
    """,
    "a list emptied by a finalizer": """
        items, s = [0.5] * 40, 0.0
        items[25] = Trigger(items.clear)
        for i in range(40): items[i] = 1.5; s += items[i]
    """,
    "a list emptied by its sort key": """
        items, s = [3, 1, 2], 0
        for i in range(40): items.sort(key=lambda x: (i == 25 and items.append(1), x)[1]); s += items[0]
    """,
    "a dict emptied by a hash": """
        class Key:
            def __hash__(self): return 1
            def __eq__(self, other): return i == 25 and table.clear()
        i = s = 0
        table = {Key(): [1.5]}
        for i in range(40): s += len(table.get(Key(), "")) + len(table); table[i + 2] = [i]
    """,
    "a dict rebuilt under its iterator": """
        table, s = {k: [k] for k in range(40)}, 0
        meddle = late(lambda: table.clear() or table.update(dict.fromkeys(range(40), [7])))
        for k, v in table.items(): meddle(k); s += v[0]
    """,
    "a deque and a set emptied": """
        queue, members, s = collections.deque(range(400)), set(range(400)), 0
        meddle = late(lambda: queue.clear() or members.clear())
        for i, k in zip(queue, members): meddle(i); s += queue[0] + (k in members)
    """,
    "an instance whose dict and class are replaced": """
        class Point:
            def __init__(self): self.x = [0.5]
        p, s = Point(), 0.0
        meddle = late(lambda: (setattr(p, "__dict__", {"y": 1}), setattr(p, "__class__", type("Q", (), {}))))
        for i in range(40): held = p.x; meddle(i); s += held[0] + p.x[0]
    """,
    "code dropped while it runs": """
        def helper(i): meddle(i); return [i * 0.5]
        def run(s=0.0):
            for i in range(40): s += helper(i)[0]
            return s
        def drop():
            global run, helper
            run.__code__ = helper.__code__ = (lambda i: [1]).__code__
            del run
            helper = lambda i: [2]
            gc.collect()
        meddle = late(drop)
        s = run()
    """,
    "a namespace cleared": """
        def run(s=0.0):
            for i in range(40): meddle(i); s += scale[0]
        scale, meddle = [1.5], late(globals().clear)
        run()
    """,
    "a generator closed and freed": """
        def steps():
            for k in range(99): yield [k]
        source, s = steps(), 0
        meddle = late(lambda: globals().pop("source").close())
        for item in source: meddle(item[0]); s += item[0]
    """,
    "a random generator reseeded and freed": """
        rng, s = np.random.default_rng(1), 0.0
        meddle = late(lambda: rng.__init__(np.random.MT19937(2)) or gc.collect())
        for i in range(40): s += rng.random(); meddle(i); s += rng.normal()
    """,
    "a deep recursion": """
        def down(n): return n and down(n - 1) + 1
        s = [down(9) for _ in range(9)], down(10**6)
    """,
    "a deep nest freed at once": """
        nest = None
        for i in range(200_000): nest = [nest] if i % 99_999 else None
        s = len(nest)
    """,
    "an array too large to allocate": """
        s = 0.0
        for i in range(40): s += (np.zeros(9 if i < 25 else 2**55) + 1)[0]
    """,
    "a broadcast too large to allocate": """
        one, s = np.ones(1), 0.0
        wide = [np.broadcast_to(one, (n,)) for n in [50] * 25 + [2**28]]
        for a in wide: kept = a[:, None] * a[None, :]; s += kept[0, 0]
    """,
    "a list and a string too large to allocate": """
        s = 0
        for i in range(40):
            n = 2 if i < 25 else 2**58
            try: s += len([0.0] * n)
            except MemoryError: s += len("ab" * n)
    """,
}


def test_none_crashes_or_differs():
    settings = {"PYTHONMALLOC": "debug", "MALLOC_PERTURB_": "219", "PYTHONPATH": Path(__file__).parents[1]}
    command = [sys.executable, "-X", "faulthandler", "-P", __file__]
    child = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=300)
    assert (child.returncode, child.stdout.splitlines()) == (0, list(PROGRAMS)), child.stderr[-3000:]


if __name__ == "__main__":
    tiering.DRAFTING_MODES = {"eager"}
    for name in sys.argv[1:] or PROGRAMS:
        assert_same_as_cpython(PRELUDE, PROGRAMS[name], "globals().get('s')")
        print(name, flush=True)
