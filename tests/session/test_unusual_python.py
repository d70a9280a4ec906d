"""Legal code that the instrumented copy, or a graph, could easily get subtly wrong."""

import pytest

from support import Notebook, assert_same_as_cpython

NOTEBOOKS = {
    "nested lambdas": """
        same = lambda f: f
        make = lambda a: same(lambda b: (lambda c: c + 1)(b))
        curry = lambda a: lambda b: lambda c: a + b * c
        for i in range(9):
            print(make(0)(i), curry(1)(i)(i))
        """,
    "the order of a set display": """
        def run():
            for _ in range(9):
                for x in {1, 2, 4, 8, 16, 32, 64}:
                    print(x)
        run()
        """,
    "the order of a set display under an adapter": """
        same = lambda x: x
        for _ in range(9):
            print(list(map(same, {8, 16, 24, 1, 9, 33, 65, 129, 40})))
            print(list(filter(same, {8, 16, 24, 1, 9, 33, 65, 129, 40})))
        """,
    "a choice as a condition": """
        class Flag(int):
            def __bool__(self):
                print("asked")
                return self > 0
        yes, no = Flag(1), Flag(0)
        for i in range(9):
            if (no and yes) if i % 2 else (yes or no):
                print(i)
        """,
    "private names": """
        class A:
            def helper(self):
                def __inner():
                    return 1
                return __inner()
            def run(self):
                global __last
                for i in range(9):
                    __last = i + self.helper()
        A().run(), _A__last
        """,
    "an exception that refuses attributes": """
        import dataclasses
        @dataclasses.dataclass(frozen=True)
        class Stop(Exception):
            code: int
        try:
            for i in range(30):
                if i == 20:
                    raise Stop(i)
        except Stop as stop:
            print(stop.code)
        """,
    "other builtins": """
        for i in range(9):
            pass
        __builtins__ = {"range": range, "abs": lambda x: 7}
        def run():
            s = 0
            for i in range(9):
                s += abs(i)
            return s
        run()
        """,
    "the order of new globals": """
        for i in range(30):
            if i > 20:
                late = i
            if i > 10:
                early = i
        [name for name in globals() if name in ("early", "late")]
        """,
    "a row stored from a tuple": """
        import numpy as np
        path = np.zeros((3, 20)).T
        for i in range(21):
            path[i] = i, i / 7, path[i - 1, 1]
            path[i - 1] = (1, 2, 3)
        """,
}


@pytest.mark.parametrize("source", NOTEBOOKS.values(), ids=NOTEBOOKS)
@pytest.mark.parametrize("mode", ["eager", "interpret"])
def test_it_runs_as_on_cpython(source, mode):
    assert_same_as_cpython(source, "globals().get('path')", mode=mode)


def test_a_loop_that_recurses_is_left_to_bytecode():
    notebook = Notebook("auto")
    notebook.run("""
        def queens(n, placed):
            count = 0
            for column in range(n):
                free = True
                for row in range(len(placed)):
                    free = free and abs(placed[row] - column) not in (0, len(placed) - row)
                if free:
                    count += 1 if len(placed) + 1 == n else queens(n, placed + [column])
            return count
        """)
    assert notebook.run("queens(10, [])") == 724
    assert sum(region.entries for region in notebook.regions) < 100
