"""Generators whose steps are inlined into the loop that consumes them."""

import pytest

from support import Notebook, assert_same_as_cpython

GENERATORS = """
    import itertools, sys
    log = []
    def naturals(start=0, step=1):
        while True:
            yield start
            start += step
    def pairs(n):
        yield -1, -1
        for a in range(n):
            if a % 3 == 2:
                continue
            for b in range(a):
                if b > 3:
                    break
                yield a, b
            if a % 2:
                yield a, a
            elif a > 6:
                return
            else:
                log.append(a)
                yield 0, a
        yield n, n
    def halves(items):
        for x in items:
            yield x / 2
    def failing(n):
        for k in range(n, -1, -1):
            yield 1 // k
    def draining(items):
        while True:
            yield next(items)
    def chained(n):
        yield from range(3)
        for k in range(n):
            yield from halves([k, 2 * k])
    def scaled(items, by): return (x * by for x in items if x != 4)
    def first(items): return next(iter(items), None)
    def double(x): return 2 * x
    class Grid:
        def __init__(self, n):
            self.n = n
        def cells(self):
            for k in range(self.n):
                yield k * self.n
"""


def placed(*lines):
    """As a loop of its own, and inside another in a function."""
    flat, nested = "\n".join(lines), "\n        ".join(lines)
    function = f"def run():\n    s = 0\n    for i in range(9):\n        {nested}\n    return s"
    return f"s, i = 0, 9\n{flat}", "s, log", function, "run(), log"


@pytest.mark.parametrize(
    "lines",
    [
        ["for x in naturals(i):", "    s += x", "    if x > 30: break"],
        ["for n, x in enumerate(naturals(step=0.5), 3):", "    s += n * x", "    if n > 30: break"],
        ["for a, b in pairs(i):", "    s = s * 3 % 1001 + a - b"],
        ["for x in halves(naturals()):", "    s += x", "    if x > 20: break"],
        ["for x in Grid(i + 9).cells():", "    s += x", "else:", "    s += 1"],
        ["s += sum(x * x for x in halves([1, 2.5] * 9))"],
        ["g = naturals(i)", "for k in range(9):", "    s += next(g) * next(g, 1)"],
        ["for x in itertools.islice(naturals(i), 12):", "    s += x"],
        ["for x, y in zip(itertools.count(i), halves(range(12))):", "    s += x * y"],
        ["for x, y in zip(range(12), naturals(i)):", "    s += x * y"],
        ["for x in map(double, itertools.islice(naturals(), 12)):", "    s += x"],
        ["s += sum(x for x in filter(double, range(i + 9)))"],
        ["s += max(halves([1, 2.5] * 9))"],
        ["for x in (a * b + i for a in range(9) for b in range(a) if b != 2):", "    s += x"],
        ["for x in scaled(range(12), i):", "    s += x"],
        ["g = (x * x for x in range(i + 9))", "s += sum(g)"],
        ["s += sum(scaled(range(12), i))"],
    ],
)
def test_steps_are_inlined(lines, drafts):
    ours = assert_same_as_cpython(GENERATORS, *placed(*lines))
    assert "generator.item" in ours.native_ops
    assert ours.host_ops == set()


@pytest.mark.parametrize("mode", ["eager", "interpret"])
@pytest.mark.parametrize(
    "lines",
    [
        ["g = pairs(9)", "for a, b in g:", "    log.append((a, b, next(g, None)))"],
        ["g = pairs(9)", "for n, p in enumerate(g):", "    if n == i: break", "log.append((p, list(g)))"],
        ["g = naturals()", "for x in g:", "    s += x", "    if x == i + 3: g.close()"],
        [
            "g = naturals()",
            "for x in g:",
            "    if x > 9: break",
            "log.append((repr(g)[:27], type(g), next(g)))",
        ],
        ["for x in (pairs(3) if i % 4 else halves([1, 2])):", "    log.append(x)"],
        ["for x in (naturals() if i < 7 else [5, 50]):", "    s += x", "    if x > 9: break"],
        ["log.append(list(itertools.islice(naturals(i), 3)))"],
        ["for x in naturals(1, 2**59):", "    s += x", "    if x > 2**65: break"],
        ["for x in failing(20 if i > 7 else -1):", "    s += x"],
        ["for x in draining(iter(range(20 if i > 7 else 99))):", "    if x > 30: break"],
        ["try:", "    for x in draining(iter(range(i))): s += x", "except RuntimeError as e: log.append(e)"],
        ["try: s += [sum(map(lambda x: 1 // (x - i), range(7))) for _ in 'ab'][0]", "except: s += 1"],
        ["g = chained(4)", "for x in g:", "    log.append((x, next(g, None) if x % 3 else 0))"],
        ["for x in chained(i):", "    s += x / (x - 14)"],
        ["g = halves(range(9 - i))", "for k in range(7): s += next(g)"],
        ["g = (x / (i - x - 1) for x in range(i // 8 * 9))", "for x in g: log.append(x)"],
        ["g = scaled(range(20), i)", "for x in g: log.append((x, next(g, 0), repr(g)[:44], g.__name__))"],
        [
            "xs = [1, 2]",
            "g = (x + i + s for x in xs)",
            "xs.append(3); xs = None; s += 1",
            "log.append(list(g))",
        ],
        ["g = scaled([1] if i < 8 else 5, 2)", "log.append('made')", "for x in g: s += x"],
        ["for x in (next(it) for it in [iter(range(9 - i))] for _ in 'ab'): s += x"],
        ["log.append(first(x for x in range(9) if x > i))", "log.extend(-x for x in range(i))"],
        ["g = scaled(scaled(naturals(), 2), 3)", "for x in g:", "    if x > 9: break", "log.append(next(g))"],
        ["import numpy", "for x in scaled(numpy.array([1] if i < 8 else 5), 2): s += x"],
        ["g = failing(i + 3)", "for x in itertools.takewhile(double, g): s += x"],
        ["for x in map(lambda x: 1 / (x - 14), naturals(i)):", "    if x > 0 or x == -1 / 6: break"],
        [
            "for x in itertools.islice(naturals(), 9 if i < 7 else None if i < 8 else -1):",
            "    if x > 9: break",
        ],
        ["zip = lambda *parts: [type(parts[0])]", "for x in zip(map(double, [1])): log.append(x)"],
        ["for x in halves([1] * 12 + [None] * (i > 7)):", "    s += x"],
    ],
)
def test_a_machine_is_still_a_generator(lines, mode, drafts):
    assert_same_as_cpython(GENERATORS, *placed(*lines), mode=mode)


@pytest.mark.parametrize(
    "line",
    [
        "s += sum(map(lambda x: x * i, range(9))) + len(list(filter(is_odd, range(i + 9))))",
        "log.append(list(map(stopping, range(i + 9))) + list(filter(stopping, range(i + 9))))",
        "s += max(map(inverse, range(9 - 2 * i, 20)))",
        "s += sum(failing(20 if i > 7 else -1))",
        "log.append(list(draining(iter(range(20 if i > 7 else 99)))))",
        "log.append(list(filter(None, range(9))) + list(map(str, range(9))))",
    ],
)
def test_a_consumer_of_map_filter_or_a_generator(line, drafts):
    helpers = """
        def is_odd(x): return x % 2
        def inverse(x): return 1 / (x + 7)
        def stopping(x):
            if x > 12: raise StopIteration
            return x
    """
    ours = assert_same_as_cpython(GENERATORS, helpers, *placed(line))
    assert "is_odd" not in line or ours.host_ops == set()


def test_one_that_only_its_loop_uses_is_never_made():
    source = "def first_above(n):\n    for x in naturals():\n        if x > n: return x"
    ours = assert_same_as_cpython(GENERATORS, source, *placed("s += first_above(i)"))
    nodes = [node for region in ours.regions for node in region.program.graph.body.walk()]
    assert {node.build is not None for node in nodes if node.op.name == "generator.new"} == {True}


def test_its_variables_die_when_it_ends():
    source = """
        class Noisy:
            def __del__(self): log.append("gone")
        def holding(n):
            held = Noisy()
            for k in range(n):
                yield k
    """
    lines = ["g = holding(8)", "for x in g: log.append(x)", "log.append('end')", "for x in holding(9):"]
    assert_same_as_cpython(GENERATORS, source, *placed(*lines, "    if x == 7: break", "log.append('left')"))


def test_a_running_generator_is_taken_over_in_mid_loop():
    source = "def walk(n):\n    for a in range(n):\n        for b in (1, 2):\n            yield a * b"
    ours = assert_same_as_cpython(source, "s = 0\nfor x in walk(3_000_000):\n    s += x % 7\ns", mode="auto")
    assert "generator.function" in ours.native_ops


def test_loops_between_yields_get_regions_of_their_own():
    source = """
        def states():
            x = 0.3
            try:
                while True:
                    for _ in range(50):
                        x = 3.9 * x * (1 - x)
                    yield x
            finally:
                print("closed")
        g = states()
        next(g), next(g), g.close()
    """
    assert_same_as_cpython(source, fully_native=True)


def test_the_host_meets_one_generator_through_its_methods(drafts):
    source = """
        def inner():
            try: yield 1
            except KeyError: yield 2
        def outer():
            yield from inner()
            yield 3
        def use():
            made = outer()
            return made.send(None), made.throw(KeyError), made.send(None), made.close()
    """
    assert_same_as_cpython(source, "seen = []\nfor i in range(40): seen.append(use())\nset(seen)")


def test_a_generator_has_the_names_of_its_function(drafts):
    source = """
        def steps(n):
            for k in range(n):
                for _ in range(2): pass
                yield k
        steps.__name__, steps.__qualname__ = "renamed", "Renamed.too"
        names, s = set(), 0
        for i in range(40):
            made = steps(30)
            for k in made: s += k
            names.add((made.__name__, made.__qualname__))
        names
    """
    assert_same_as_cpython(source)


@pytest.mark.parametrize(
    "cells",
    [
        ["g = (k % 7 * 0.5 for k in range(3_000_000))", "sum(g), next(g, 'over')"],
        ["s = 0\nfor x in (k % 7 for k in range(3_000_000) if k):\n    s += x\ns"],
        ["def scaled(n, by): return (k % 7 * by for k in range(n))", "max(scaled(3_000_000, 3))"],
    ],
)
def test_a_generator_expression_that_bytecode_made_is_taken_over(cells):
    assert "generator.function" in assert_same_as_cpython(*cells, mode="auto").native_ops


@pytest.mark.parametrize("mode", ["eager", "interpret"])
@pytest.mark.parametrize(
    "made", ["halves(Count())", "scaled(Count(), 2)", "passing(Count())", "halves(Box())"]
)
def test_the_users_iterator_is_started_once(made, mode, drafts):
    source = """
        class Bare:
            n = 0
            def __next__(self):
                self.n += 1
                if self.n > 9: raise StopIteration
                return self.n
        class Count(Bare):
            def __iter__(self):
                log.append("started")
                return self
        class Box:
            def __iter__(self): return Bare()
        def passing(items): yield from items
    """
    assert_same_as_cpython(GENERATORS, source, *placed(f"for x in {made}: s += x"), mode=mode)


def test_a_later_cell_can_send_to_a_generator_that_native_code_stepped(drafts):
    source = """
        def count(k=0):
            while True:
                k += 1
                yield k
        old, made, s = count(), [], 0
        for i in range(60):
            made.append(count(i))
            s += next(old) + next(made[-1])
    """
    assert_same_as_cpython(source, "old.send(5), [new.send(5) for new in made], s")


def test_a_primed_coroutine_gets_what_is_sent_through_yield_from(drafts):
    source = """
        def doubler(x=0):
            while True: x = yield 2 * x
        def outer(): yield from doubler()
        s = 0
        for i in range(60):
            made = outer()
            next(made)
            s += made.send(i)
        s
    """
    assert_same_as_cpython(source)


def test_a_variable_with_no_value_gives_the_error_of_a_local(drafts):
    source = "def last(items):\n    for item in items: pass\n    yield item"
    assert_same_as_cpython(source, "s = 0\nfor i in range(30, -1, -1):\n    for x in last(range(i)): s += x")


SHARED = """
    stream = alias = naturals(1, 3)
    next(stream)
    def draw():
        return next(stream) % 7
    def make():
        held = stream
        return lambda: next(held)
    skip = make()
    def inning(events):
        for event in events:
            if event % 5 == 0:
                return event
    def play(count, events=stream):
        mine, total = events, 0
        for i in range(count):
            total += draw() + inning(events) + skip()
        return total, mine is events is stream is alias is play.__defaults__[0]
    """


def test_a_generator_that_several_names_share_is_taken_over(drafts):
    ours = assert_same_as_cpython(GENERATORS, SHARED, "play(30)", "next(alias), skip(), draw(), play(9)")
    assert ours.host_ops == set()
    assert "generator.function" in ours.native_ops


@pytest.mark.parametrize("holder", ["[stream]", "{stream: 0}", "map(abs, stream)", "weakref.ref(stream)"])
def test_one_with_a_reference_that_is_not_found_stays_as_it_is(holder, drafts):
    hold, use = f"import weakref\nheld = {holder}", "next(iter(held() if callable(held) else held))"
    ours = assert_same_as_cpython(GENERATORS, SHARED, hold, "play(30)", f"{use}, next(stream)")
    assert "generator.function" not in ours.native_ops


def test_a_shared_generator_fails_and_ends_as_cpythons(drafts):
    loop = "def take():\n    return next(items)\nfor i in range(40):\n    log.append(take())"
    assert_same_as_cpython(GENERATORS, "items = alias = failing(20)", loop, "log, list(alias)")
    assert_same_as_cpython(GENERATORS, "items = alias = halves(range(20))", loop, "log, list(alias)")


@pytest.mark.parametrize("alias", ["g", "iter(range(99))"])
def test_a_running_generator_keeps_its_id(alias):
    assert_same_as_cpython(
        "def numbers():\n    for n in range(200):\n        yield n",
        f"g = numbers(); alias = {alias}; names = {{id(g): 'noise'}}; next(g); t = 0",
        "for i in range(40):\n    t += next(g) + next(alias)\nnames.get(id(g)), t",
    )


@pytest.mark.parametrize("mode", ["eager", "interpret"])
def test_a_finally_clause_sees_the_variables_of_a_generator_that_returns(mode):
    source = """
        def once(n):
            yield n
            try:
                return
            finally:
                log.append(n)
        log = []
        for i in range(9):
            for x in once(i):
                log.append(x / 2)
        log"""
    assert_same_as_cpython(source, mode=mode)


def test_a_generator_that_waits_on_a_callers_stack_is_still_the_same_one():
    cells = (
        "def naturals():\n    k = 0\n    while True:\n        yield k\n        k += 1",
        "def consume(g):\n    s = 0\n    for i in range(3_000_000):\n        s += next(g)\n    return s",
        "def show(g, s):\n    return s, next(g, None)",
        "def main():\n    g = naturals()\n    return show(g, consume(g))",
        "def other():\n    g = naturals()\n    return [g, consume(g)][0] is g, next(g)",
        "main(), other()",
    )
    ours, stock = Notebook("auto"), Notebook("off")
    assert [ours.observe(cell) for cell in cells] == [stock.observe(cell) for cell in cells]
    assert ours.session.examined
