"""Generators that call themselves, whose steps are subroutines of the loop that consumes them."""

import sys

import pytest

from cellgraph.compiler.native import forcing
from cellgraph.compiler.reasons import Reason
from support import Notebook, assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

GENERATORS = """
    import itertools, traceback
    def queens(n, row=0, columns=()):
        if row == n:
            yield columns
            return
        for c in range(n):
            if all(c != x and abs(c - x) != row - i for i, x in enumerate(columns)):
                yield from queens(n, row + 1, columns + (c,))
    def orders(xs):
        if len(xs) <= 1:
            yield xs
        else:
            for i in range(len(xs)):
                for rest in orders(xs[:i] + xs[i + 1 :]):
                    yield [xs[i]] + rest
    def splits(xs, total):
        if not xs:
            yield ()
        else:
            yield from (
                (pair, *rest)
                for pair in itertools.combinations(xs, 2)
                if pair[0] == xs[0] and sum(pair) % total
                for rest in splits([x for x in xs if x not in pair], total)
            )
    def leaves(depth, start):
        if depth == 0:
            yield leaf(start)
        else:
            yield from leaves(depth - 1, 2 * start)
            yield from leaves(depth - 1, 2 * start + 1)
    def leaf(n):
        return n * 0.5
    """


def stepping_regions(notebook):
    return [region for region in notebook.regions if region.has_recursive_generator and region.entries]


def assert_agrees(*cells, **options):
    notebook = assert_same_as_cpython(GENERATORS, *cells, **options)
    assert stepping_regions(notebook)
    return notebook


@pytest.mark.parametrize(
    "cell",
    [
        "[columns for columns in queens(7)]",
        "seen = []\nfor order in orders([1, 2, 3, 4, 5]):\n    seen.append(order)\nseen",
        "list(splits(list(range(8)), 5))",
        "[sum(x for x in leaves(3, k)) for k in range(12)]",
    ],
)
def test_it_gives_what_cpython_gives(cell):
    assert_agrees(cell)


@pytest.mark.parametrize(
    ("call", "period"), [("orders([1, 2, 3, 4, 5])", 211), ("splits(list(range(8)), 5)", 61)]
)
def test_any_guard_may_fail(call, period):
    with forcing.failing_every(period):
        notebook = assert_agrees(f"[item for item in {call}]")
    assert Reason.FORCED in {left.reason for region in stepping_regions(notebook) for left in region.exits}


def test_python_carries_on_where_native_code_stopped():
    assert_agrees(
        "items = leaves(7, 0)\nfor x in items:\n    if x > 20:\n        break",
        "next(items), next(items), list(itertools.islice(items, 9))",
        "for x in items:\n    if x > 50:\n        break\nx, next(items)",
        "items.close()\nlist(items)",
    )


@pytest.mark.parametrize(
    "failure", ["1 // (n - 40)", "n if n < 40 else next(iter(()))", "n if n < 40 else late"]
)
def test_an_error_has_every_generators_frame_and_ends_them_all(failure):
    cell = f"""
        def leaf(n):
            return {failure}
        items, total = leaves(6, 0), 0
        try:
            for x in items:
                total += x
        except Exception as error:
            for part in filter(None, (error, error.__cause__)):
                print(repr(part), [(f.name, f.lineno) for f in traceback.extract_tb(part.__traceback__)])
        total, next(items, "over")
        """
    assert_agrees(cell)


def test_a_redefinition_in_mid_run_reaches_only_new_generators():
    assert_agrees(
        """
        seen, old = [], leaves
        for x in leaves(7, 0):
            seen.append(x)
            if x == 20:
                def leaves(depth, start):
                    yield -depth
        seen
        """,
        "leaves, leaf = old, str\n[x for x in leaves(5, 0)]",
    )


def test_a_running_generator_keeps_the_cells_that_closures_share():
    assert_agrees(
        """
        def counted(depth):
            count = 0
            readers.append(lambda: count)
            if depth:
                for _ in range(3):
                    for x in counted(depth - 1):
                        count += 1
                        yield x + count
            else:
                yield 0
        readers = []
        items = counted(4)
        next(items), next(items)
        """,
        "[x for x in items], [read() for read in readers]",
    )


def test_the_recursion_limit_is_met():
    notebook = assert_agrees(
        f"""
        def chain(n):
            if n:
                yield from chain(n - 1)
            yield n
        for n in [*range(4, 14), {sys.getrecursionlimit()}]:
            try:
                print(sum(x for x in chain(n)))
            except RecursionError as error:
                frames = traceback.extract_tb(error.__traceback__)
                print({{(f.name, f.lineno) for f in frames[2:]}}, len(frames) > n - 100)
        """
    )
    assert Reason.DEEP in {left.reason for region in notebook.regions for left in region.exits}


def test_a_search_is_taken_over_in_mid_run_and_a_light_recursion_is_left_alone():
    notebook = Notebook("auto")
    notebook.run(GENERATORS)
    assert notebook.run("sum(1 for _ in orders(list(range(8))))") == 40320
    assert not stepping_regions(notebook)
    assert notebook.run("sum(1 for _ in queens(11))") == 2680
    assert stepping_regions(notebook)


def test_a_deep_chain_of_generators_reaches_as_far_as_on_cpython():
    assert_same_as_cpython(
        "def down(n):\n    if n:\n        yield from down(n - 1)\n    yield n", "sum(down(600))"
    )
