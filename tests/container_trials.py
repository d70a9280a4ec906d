"""Runs statements on ordinary containers and then on unusual ones, against CPython."""

from cellgraph.session.hot_spot import HotSpot
from support import assert_same_as_cpython

IMPORTS = """
    import gc, heapq, random, sys
    from collections import Counter, defaultdict, deque, namedtuple
    import numpy as np
"""
#: Each statement runs on ordinary operands, then on the unusual ones, in one loop that is not recompiled.
TRIALS = """
    class Loud:
        def __init__(self, code): self.code = code
        def __hash__(self): return hash(self.code)
        def __repr__(self): return f"Loud({self.code!r})"
        def __eq__(self, other):
            print("eq", sys._getframe(1).f_lineno)
            return self.code == other
        def __lt__(self, other):
            print("lt", sys._getframe(1).f_lineno)
            return False
    class Noisy:
        def __repr__(self): return "noisy"
        def __hash__(self): return 5
        def __del__(self): print("dropped", sys._getframe(1).f_lineno, len(out))
    class Token:
        def __repr__(self): return "token"
        def __del__(self): print("dropped", sys._getframe(1).f_lineno, len(out))

    def attempt(cases):
        global out
        out = []
        while len(out) < len(cases):
            try: run(cases[len(out):], out, *cases[0])
            except Exception as error: out.append(repr(error))
        return out, cases
"""


def assert_trials(monkeypatch, statements, usual, *unusual):
    """`usual` and each of `unusual` is source for the operands a and b. A statement sets r."""
    monkeypatch.setattr(HotSpot, "review", lambda *_, **__: True)
    arms = "".join(f"\n  {'el' * bool(n)}if which == {n}: {text}" for n, text in enumerate(statements))
    every = f"for n in range({len(statements)})"
    ours = assert_same_as_cpython(
        IMPORTS,
        TRIALS,
        "def run(cases, out, which, a, b, r=None):"
        f"\n for which, a, b in cases:{arms}\n  out.append(r); r = None",
        f"attempt([(n, {usual}) for _ in range(3) {every}])",
        *(f"attempt([(-1, {usual})] + [(n, {operands}) {every}])" for operands in unusual),
    )
    assert ours.host_ops_in("run") <= {"opaque"}
