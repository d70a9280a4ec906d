"""`functools.partial`, decorators that use `wraps`, and caches, in hot loops and in recursions."""

from collections import Counter

import pytest

from cellgraph.compiler.reasons import Reason
from cellgraph.session import tiering
from support import Bytecode, assert_same_as_cpython

HELPERS = """
    import math
    from fractions import Fraction
    from functools import cache, lru_cache, partial, wraps
    import numpy as np
    log = []
    def force(k, x, damping=0.5, *, v=1): return -k * x - damping * v
    def names(*args, **kwargs): return args, list(kwargs.items())
    class Spring:
        k = 3
        def pull(self, x, y=0): return self.k * x + y
    class Noisy:
        def __del__(self): log.append("gone")
    def drop(first, thing):
        del thing
        log.append("dropped")
    def counted(f):
        @wraps(f)
        def wrapper(*args, **kwargs):
            wrapper.calls += 1
            return f(*args, **kwargs)
        wrapper.calls = 0
        return wrapper
    stiff, draw, tally = partial(force, 2.0, v=3), partial(np.random.normal, 0.0), counted(counted(force))
    several = [partial(force, 1), partial(force, 2.5, damping=0), partial(Spring().pull, y=2), lambda x: x]
    named, root = partial(names, 1, b=2, a=3), partial(math.pow, 2)
    np.random.seed(1)
    @cache
    def square(x): log.append(x); return x * x
    @lru_cache(maxsize=3)
    def recent(*key): log.append(key); return [len(log)]
    @lru_cache(typed=True)
    def exact(x): return type(x)
    def infos(): return square.cache_info(), recent.cache_info(), exact.cache_info()
    keys = [1, 1.0, True, "a", (1,), None, 2**70, np.int64(1), (1, 2), 1, Fraction(1), -1, -2, math.nan]
"""


def cells(*lines, count=12):
    body = "\n        ".join(lines)
    return (
        HELPERS,
        f"def run():\n    s = 0\n    for i in range({count}):\n        {body}\n    return s",
        "run()",
        "log, infos(), tally.calls, tally.__wrapped__.calls",
    )


def test_partials_and_decorators_are_inlined(drafts):
    lines = [
        "s += stiff(i) + stiff(i, v=0.5) + stiff(x=i, damping=2) + root(i) + draw(2.0)",
        "for f in several: s += f(i)",
        "s += partial(force, i, v=s)(0.5) / 9 + tally(1.5, i, v=2)",
    ]
    assert assert_same_as_cpython(*cells(*lines)).host_ops == set()


def test_hits_are_native_and_counted(drafts):
    notebook = assert_same_as_cpython(
        *cells("s += square(i % 4) + square(0.5) + recent(i % 2, 'a')[0] + recent()[0]", count=200)
    )
    assert {"cache.find", "cache.hit"} <= notebook.native_ops
    assert notebook["square"].cache_info().hits == 395


@pytest.mark.parametrize(
    "lines",
    [
        ["log.append(named(i, a=i, c=4))", "if i == 8: named.keywords['b'] = named.keywords.pop('b')"],
        ["s += stiff(i)", "if i == 6: stiff.keywords['v'] = 0.25", "if i == 9: stiff.keywords['k'] = 1"],
        ["s += stiff(i) + root(i)", "if i == 7: root.__setstate__((max, (8,), None, None))"],
        ["s += stiff(i if i < 9 else None)"],
        ["partial(drop, i)(Noisy())", "s += tally(1, i)", "if i == 9: del tally.calls"],
        ["s += tally(1, i, v=1 if i < 9 else 'x', damping=i)", "if i == 5: force.__kwdefaults__ = None"],
        [
            "s += several[i % 3](i)",
            "if i == 8: force.__kwdefaults__['v'] = 2.5",
            "if i == 20: force.__kwdefaults__.clear()",
        ],
        ["log.append(counted(names)(i, b=i, a=[i]))"],
        ["log.append(recent(i * i % 5, i % 2))", "if i == 30: recent.cache_clear()"],
        [
            "key = keys[i % len(keys)]",
            "log.append((recent(key), recent(key), exact(key), recent(*[key, 1])))",
        ],
        ["s += square(i % 3) + square(x=i % 2) + square(float(i % 2)) + square(i % 3 if i < 35 else [])"],
    ],
)
def test_wrappers_that_change_and_errors(lines, drafts):
    assert_same_as_cpython(*cells(*lines, count=40))


RECURSIONS = """
    from functools import cache
    @cache
    def paths(a, b):
        return 1 if a == 0 or b == 0 else paths(a - 1, b) + paths(a, b - 1)
    @cache
    def down(n):
        return 100 // floor if n == 0 else down(n - 1) + 1
    def distance(first, second):
        @cache
        def go(i, j):
            if i == 0 or j == 0:
                return i + j
            return min(go(i - 1, j) + 1, go(i, j - 1) + 1, go(i - 1, j - 1) + (first[i - 1] != second[j - 1]))
        return go(len(first), len(second)), go.cache_info()
    floor = 1
    def start(f, *arguments):
        f.cache_clear()
        try:
            return [*map(f, *zip(arguments))], f.cache_info()
        except (ZeroDivisionError, RecursionError) as error:
            return type(error), f.cache_info()
"""


def test_a_recursion_fills_its_own_cache_natively():
    notebook = assert_same_as_cpython(
        RECURSIONS,
        "start(paths, 3, 3), start(paths, 20, 20), start(paths, 45, 45)",
        "start(down, 5), start(down, 200), down(100), down(201), down.cache_info()",
        "floor = 0\nstart(down, 200)",
        "floor = 1\nstart(down, 400), start(down, 20_000)",
        "distance('kitten' * 5, 'sitting' * 5), distance('abc' * 9, 'ca' * 9)",
    )
    assert "cache.remember" in notebook.native_ops
    assert sum(region.entries for region in notebook.regions) < 600


AVERAGED = """
    from functools import cache
    from statistics import mean
    trap = None
    @cache
    def depth(n):
        return 0 if n < 2 else mean(1 + max(depth(k), depth(n - 1 - k)) / (n != trap) for k in range(n))
"""


@pytest.mark.usefixtures("drafts")
def test_a_recursion_that_rarely_misses_its_cache_may_have_crossings():
    notebook = assert_same_as_cpython(
        AVERAGED,
        Bytecode("[depth(n) for n in range(60)]"),
        "[depth(n) for n in range(60, 200, 20)], depth.cache_info()",
        "trap = 190\ndepth(220)",
        "trap = None\ndepth(220), depth.cache_info()",
        "depth(450), depth.cache_info()",
        "depth(5000)",
        "depth.cache_info()",
    )
    region = notebook.session.call_spot(notebook["depth"].__wrapped__).regions[0]
    assert region.entries > 50
    assert region.crosses
    assert not region.is_recursive


@pytest.mark.usefixtures("drafts")
@pytest.mark.parametrize(("too_deep", "is_widened"), [(0, True), (1, True), (100, False)])
def test_a_stray_exit_does_not_keep_a_call_from_being_widened(too_deep, is_widened, monkeypatch):
    notebook = assert_same_as_cpython(AVERAGED, "[depth(n) for n in range(100)]")
    spot = notebook.session.call_spot(notebook["depth"].__wrapped__)
    region = spot.regions[0]
    left = region._exits[0]
    region.exits = +Counter(
        {left._replace(reason=Reason.UNSEEN): 170, left._replace(reason=Reason.DEEP): too_deep}
    )
    region.entries, region.seconds = 170, 0.1
    spot.regions, spot.retired = [], [region]
    # After exits the profile has only the ends of calls, and can make the host's part look like all of it.
    monkeypatch.setattr(tiering, "call_repays", lambda *_: False)
    assert (spot._lack_of_gain(region.program, region.profile) == "") is is_widened
