"""`Counter`, keyed searches, factories, combinatorics and the rarer methods of containers."""

import pytest
from container_trials import IMPORTS, assert_trials

from support import Bytecode, assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")


def gathered(*expressions, setup=""):
    lines = "".join(f"\n        out.append({expression})" for expression in expressions)
    return (
        f"{setup}\ndef run(out):\n    for i in range(2, 12):{lines}\n    return out\nrandom.seed(3)\nrun([])"
    )


def test_counters_are_made_updated_and_ranked_natively():
    source = gathered(
        "Counter(word[:i]).most_common(2)",
        "(Counter(), Counter({'a': i}), Counter((len(c), i // n) for n, c in zip((5, 6), word)))",
        "(seen.update([i % 3, 'k']), seen.total(), sorted(Counter(range(i))), dict(seen))",
        "(seen.most_common(), max(seen, key=seen.get))",
        setup="word, seen = 'mississippi', Counter()",
    )
    assert_same_as_cpython(IMPORTS, source, fully_native=True)


def test_keys_of_min_max_and_sorted_are_inlined():
    source = gathered(
        "(max(table, key=table.get), min(table.items(), key=lambda pair: abs(pair[1] - i)))",
        "(sorted(range(i), key=lambda n: n % 3, reverse=True), sorted(table, key=len))",
        "(min(table, key=nothing), max(range(2), key=row.__getitem__))",
        "list(zip(table, range(i)))",
        setup="table, nothing, row = {'bb': 9.0, 'a': 2.0, 'cc': 9.0}, None, [1, 2]",
    )
    assert_same_as_cpython(IMPORTS, source, fully_native=True)


@pytest.mark.parametrize("mode", ["eager", "interpret"])
def test_errors_under_keys_and_counters_have_cpythons_frames(mode):
    source = """
        def stop(x): raise StopIteration
        def grow(x): return items.append(0) if x == 1 and len(items) < 9 else 0
        def run(which, bad, key):
            for i in range(9):
                xs = bad if i == 8 else [1, 2]
                if which == 0: r = Counter(6 // x for x in xs)
                elif which == 1: r = Counter(x for x in xs)
                elif which == 2: r = sorted(xs, key=lambda x: x or 1 // x)
                else: r = max(xs, key=key)
            return r
        items = [1]
    """
    calls = [
        "0, [0], 0",
        "1, [[]], 0",
        "2, [1, 0], 0",
        "2, [1, 'a'], 0",
        "3, [], abs",
        "3, [1], stop",
        "3, 5, abs",
    ]
    others = ["sorted(items, key=lambda x: grow(x) or 0)", "max = lambda xs, key: 'mine'\nrun(3, [1], abs)"]
    assert_same_as_cpython(IMPORTS, source, *(f"run({call})" for call in calls), *others, mode=mode)


def test_only_a_missing_key_crosses_to_a_factory():
    source = """
        made = []
        table = defaultdict(lambda: made.append(len(table)) or np.zeros(2))
        for i in range(200): table[i // 50, 0][i % 2] += i
        made, dict(table)
    """
    ours = assert_same_as_cpython(IMPORTS, source)
    assert "dict.present" in ours.native_ops
    assert sum(region.early_exits for region in ours.regions) == 0


def test_combinatorics_and_picks_from_a_deque():
    source = gathered(
        "[a * b for a, b in itertools.combinations(range(i), 2)]",
        "[p for p in itertools.product('ab', (i, 0.5), repeat=2)][i]",
        "[p[0] for p in itertools.permutations(queue)]",
        "(random.choice(queue), random.sample(queue, 2))",
        "{frozenset((i, 1)): 1}.get(frozenset((1.0, 5)), 0)",
        setup="import itertools\nqueue = deque([1, 2, 3])",
    )
    assert_same_as_cpython(IMPORTS, source, fully_native=True)


def test_hooks_errors_and_finalizers_of_sets(monkeypatch):
    statements = ["r = a.pop()", "a.clear()", "a -= b", "a &= b", "r = a.isdisjoint(b)", "r = any(a)"]
    unusual = ["set(), {5}", "{Noisy()}, {6}", "{Loud(5), 1}, {5}", "{5.0, 'a'}, {5, 'b'}"]
    assert_trials(monkeypatch, statements, "{5, 6}, {5}", *unusual)


def test_hooks_errors_and_finalizers_of_deques(monkeypatch):
    statements = ["a[0] = b", "a.clear()", "a.remove(b)", "r = a.count(b)", "a.extend([b, b])"]
    unusual = ["deque(), 3", "deque([Token(), 3], 2), 3", "deque([Loud(3)]), 3"]
    assert_trials(monkeypatch, statements, "deque([1, 3], 3), 3", *unusual)


def test_hooks_and_errors_of_counters(monkeypatch):
    statements = ["a.update(b)", "r = Counter(b)", "r = a.most_common(1)", "r = a.total()", "del a[b[0]]"]
    statements += ["a.update(a.values())"]
    unusual = ["Counter({Loud(1): 2}), [1]", "Counter({1: 0.5, 2: 'a'}), [2]", "Counter(), [1, []]"]
    assert_trials(
        monkeypatch, statements, "Counter({1: 1}), [1, 2]", "Counter({1: 7}), [Loud(1), 1]", *unusual
    )


def test_a_record_that_is_only_read_is_built_only_for_an_exit():
    source = """
        def measure(i): return {"speed": 0.5 * i, "path": [i], "speed2": i}
        def score(i):
            row = alias = measure(i)
            row["path"].append(1)
            share = row["speed"] / (i - 40) + len(alias["path"])
            return share + row["speed2"]
        def run(n):
            total = 0.0
            for i in range(n): total += score(i)
            return total
    """
    ours = assert_same_as_cpython(source, "run(30)", fully_native=True)
    displays = [
        n for region in ours.regions for n in region.program.graph.body.walk() if n.op.name == "py.dict"
    ]
    assert displays
    assert all(node.build for node in displays)
    inspected = """
        try: run(50)
        except ZeroDivisionError as error: seen = error.__traceback__.tb_next.tb_next.tb_frame.f_locals
        seen["row"], seen["row"] is seen["alias"]
    """
    assert_same_as_cpython(source, inspected)


def test_a_symmetric_difference_compares_the_larger_sets_members_with_each_other():
    setup = """
        class Key:
            def __hash__(self): return 1000
            def __eq__(self, other):
                global calls
                calls += 1
                return self is other
        calls, seen = 0, []
        big, small = {Key() for _ in range(8)}, {1}
        """
    loop = "for i in range(4):\n    odd = big ^ small\n    calls += 1\n    seen.append(calls)"
    assert_same_as_cpython(Bytecode(setup), loop, "seen")


@pytest.mark.parametrize("store", ["table[key] = 1", "table.setdefault(key, 1)"])
def test_a_numpy_string_may_compact_the_dict_that_is_being_iterated(store):
    assert_same_as_cpython(
        Bytecode("import numpy as np"),
        f"""
        def names(table, key):
            seen = []
            for name in table:
                {store}
                seen.append(name)
            return seen
        for i in range(6):
            table = dict.fromkeys('abcdef', 0)
            if i > 3:
                del table['a'], table['b']
            print(names(table, np.str_('f')))
        """,
    )
