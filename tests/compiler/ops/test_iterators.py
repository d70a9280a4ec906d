"""Loops over real iterators."""

import pytest

from support import assert_same_as_cpython

DRAIN = """
    import collections
    import numpy as np

    class Noisy:
        def __hash__(self): return 5
        def __del__(self): print("dropped after", seen)

    def drain(make):
        global seen
        seen = 0
        for item in make():
            seen += 1
        print("ended")
"""


def test_builtin_iterators_are_made_and_stepped_natively():
    assert_same_as_cpython(
        """
        import collections

        def walk(xs, row, table, queue, text):
            out, members = [], set()
            for n in range(12):
                span, cursor = range(n, 0, -2), iter(xs)
                for a, b in zip(cursor, cursor): out.append(a - b)
                for i, (key, c) in enumerate(zip(table, text), n): out.append((i, key, c))
                for x in reversed(span): members.add((x, n % 2))
                backwards = reversed(row)
                for x in backwards: out.append(type(x) is int)
                for x in queue: out.append(x + len(span) + len(members))
            return out, members
        arguments = [1, 5, 2, 9, 4], (1, 2.5), {"a": 1, "b": 2}, collections.deque([7, 8]), "xyz"
        """,
        "walk(*arguments)",
        fully_native=True,
    )


@pytest.mark.parametrize(
    "iterator",
    [
        "iter([Noisy(), *range(30)])",
        "reversed([*range(30), Noisy()])",
        "iter({**dict.fromkeys(range(30)), 3: Noisy()})",
        "enumerate(iter({Noisy(), *range(30)}))",
        "zip(*[iter([Noisy(), *range(60)])] * 2)",
        "enumerate(print(n) for n in range(30))",
        "zip(range(30), range(31), strict=True)",
    ],
)
def test_a_step_that_runs_python_code_is_left_to_the_host(iterator):
    assert_same_as_cpython(DRAIN, f"drain(lambda: {iterator})")


def test_a_container_that_changes_under_its_iterator_raises():
    assert_same_as_cpython(
        """
        import collections

        def change(container, how):
            for n, item in zip(counter, container):
                if n == 25: how(container)
            return n
        def swap(table):
            del table[0]
            table[99] = 1
        def attempt(container, how):
            global counter
            counter = iter(range(100))
            try: return change(container, how)
            except RuntimeError as error: return error, next(counter)
        """,
        "attempt(dict.fromkeys(range(30)), swap)",
        "attempt(dict.fromkeys(range(30)), dict.popitem)",
        "attempt(set(range(30)), set.pop)",
        "attempt(collections.deque(range(30)), collections.deque.pop)",
    )
