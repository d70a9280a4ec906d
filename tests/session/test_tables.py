"""Searches that are shared between nodes, members that are put in place, and sets that are reused."""

import pytest

from cellgraph.compiler.ops.containers import probing
from support import Bytecode, assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

TABLES = """
    from collections import Counter, defaultdict
    from operator import methodcaller
    class Clears:
        def __init__(self, table): self.table = table
        def __del__(self): self.table.clear()
    def run(n, make):
        d, other, seen = make(), make(), []
        for i in range(n):
            k = (i * 7 % 23, "a")
            {}
        return list(d.items()), list(other.items()), seen
"""


def _tables(*lines):
    return TABLES.format("\n            ".join(lines))


@pytest.mark.parametrize(
    ("lines", "make"),
    [
        (["d[k] = d.get(k, 0) + 1"], "dict"),
        (["d[k] += i"], "lambda: defaultdict(int)"),
        (["d[k] += i"], "Counter"),
        (["if k in d: d[k] += 1", "else: d[k] = 1"], "dict"),
        (["d[k] = 0 if d.get(k) is None else d.get(k) + 1"], "dict"),
    ],
)
def test_an_update_reuses_its_first_search(lines, make, monkeypatch):
    reused, again = [], probing.find_value_again

    def watched(e, table, key):
        reused.append(bool(e.searches.latest))
        return again(e, table, key)

    monkeypatch.setattr("cellgraph.compiler.ops.containers.dicts.find_value_again", watched)
    ours = assert_same_as_cpython(_tables(*lines), f"run(60, {make})")
    assert "py.setitem" in ours.native_ops
    assert reused[:2] == [False, True]


@pytest.mark.parametrize(
    "between",
    [
        "other[k] = d.get(k, 0) + other.get(k, 0) + 1",
        "d[k] = i",
        "d.pop(k, None)",
        "d[i, 'grows'] = i",
        "if i % 3: d.clear()",
        "for j in range(i % 3): d[j, i] = j",
        "methodcaller('clear')(d)",
        "Clears(d)",
        "d, other = other, d",
        "d = make()",
        "d = {k: i} if i % 2 else {0: 0}",
    ],
)
@pytest.mark.parametrize("make", ["dict", "lambda: defaultdict(int)"])
def test_a_search_is_repeated_after_anything_that_could_change_its_answer(between, make):
    lines = (
        "before = d.get(k, -1)",
        between,
        "after = d.get(k, -2)",
        "d[k] = i",
        "seen.append((before, after))",
    )
    ours = assert_same_as_cpython(_tables(*lines), f"run(60, {make})")
    assert "py.setitem" in ours.native_ops


def test_a_search_is_repeated_after_a_death():
    lines = (
        "d[k] = i",
        "held = Clears(d)",
        "first = d.get(k, -1)",
        "held = None",
        "seen.append((first, d.get(k, -2)))",
    )
    assert "dict.get" in assert_same_as_cpython(_tables(*lines), "run(60, dict)").native_ops


def test_a_default_that_is_made_is_found_by_the_next_search():
    lines = "first = d[k]", "seen.append((first, k in d, d.get(k)))", "d[k] = first + 1"
    ours = assert_same_as_cpython(_tables(*lines), "run(60, lambda: defaultdict(int))")
    assert ours.host_ops_in("run") == set()


def test_members_lie_where_cpython_puts_them():
    source = """
        import sys
        import numpy as np
        def run(items):
            s, orders = set(), []
            for i, item in enumerate(items):
                s.add(item)
                s.add((i * 1024 % 8191, -1))
                if i % 50 == 49: s.discard(items[i - 3])
                orders.append(list(s))
            return orders, sys.getsizeof(s), [item in s for item in items]
        rows = [(i << 9, -i, i / 2, str(i), np.int64(i * 8), 2**61 + i, (i, None)) for i in range(40)]
        items = [item for row in rows for item in row]
    """
    assert "set.add" in assert_same_as_cpython(source, "run(items)").native_ops


def test_a_reused_set_is_as_new_and_its_members_die_on_time():
    source = """
        import sys, weakref
        log = []
        class Loud:
            def __del__(self): log.append("died")
        def run(n, word):
            kept, refs = [], []
            for i in range(n):
                s = {i * 8, word, i + 0.5}
                log.append((list(s), len({c for c in word[: i % 7]})))
                if i % 5 == 0: log.append(s.pop())
                if i % 7 == 0: s.update(range(20))
                if i % 9 == 0: s.add(Loud())
                if i % 11 == 0: refs.append(weakref.ref(s, lambda _: log.append("unset")))
                if i % 13 == 3: kept.append(s)
                if i % 4 == 0: log.append(sys.getsizeof(s))
            return [len(s) for s in kept], [ref() is None for ref in refs]
        word = "".join(["abc", "abd"])
        before = sys.getrefcount(word)
    """
    ours = assert_same_as_cpython(source, "run(80, word), log", "log.clear(); sys.getrefcount(word) - before")
    assert {"py.set", "set.add"} <= ours.native_ops


def test_a_name_is_found_in_dicts_of_any_layout():
    setup = """
        class Holder:
            def __init__(self):
                self.other, self.mass = 1.0, 9.5
        shrunk = {"gone": 0.0, "mass": 4.5, "also": 1.0}
        del shrunk["gone"], shrunk["mass"]
        shrunk["mass"] = 5.5
        records = [{"mass": 1.5}, {"a": 0.0, "b": 0.0, "mass": 2.5}, {1: 2.0, "mass": 3.5}]
        records += [shrunk, {"a": 1.0}, {}]
        records += [{"".join(["ma", "ss"]): 6.5}, dict.fromkeys(map(str, range(300)), 0.0) | {"mass": 7.5}]
        records = [record for record in records for _ in range(3)] * 3 + [vars(Holder())]
    """
    cell = "seen = []\nfor record in records:\n seen.append(record.get('mass', -1.0))\nseen"
    assert "dict.get" in assert_same_as_cpython(Bytecode(setup), cell).native_ops
