"""Dicts, sets, lists, deques and strings in loops: results, order, errors, hooks and reference counts."""

from container_trials import IMPORTS, assert_trials

from cellgraph.compiler.native import container_layout
from cellgraph.compiler.ops import generic
from support import assert_same_as_cpython


def test_the_layouts_are_known():
    assert container_layout.is_known()


def test_dicts_with_every_kind_of_key():
    ours = assert_same_as_cpython(
        IMPORTS,
        """
        Point = namedtuple("Point", "x y")
        marker, cells = object(), np.arange(40) % 7

        def fill(table, n):
            total = 0
            for i in range(n):
                x, y, name = i * 7 % 11 - 5, cells[i % 40], "k" + str(i % 5)
                table[x, y] = table.get((x, y), 0) + i
                table[name, (x, 0.5)] = table.setdefault(y, 300) + len(table)
                table[i % 3 / 2] = table[None] = table[marker] = table[x > 0] = table[i << 52] = i
                table["total"] += table.pop(i * 64 - 640, 1) + ((y, x) in table) + (name not in table)
                table[i * 64] = x
                if i % 3 == 0: del table[x, y]
            for key in table: total += 1
            for key, value in table.items(): total += value
            for value in table.copy().values(): total += value
            return total
        table = {"total": 0, Point(2, 1): 1000, 3.0: 7}
        """,
        "fill(table, 400), len(table), sys.getrefcount(marker)",
        "[(key, value) for key, value in table.items() if key is not marker]",
    )
    assert ours.host_ops == set()


def test_counters_defaults_displays_and_sets():
    ours = assert_same_as_cpython(
        IMPORTS,
        """
        def tally(words, counts, groups, sums):
            seen, rows = set(), []
            for i, word in enumerate(words):
                counts[word] += 1
                groups[len(word), word[0]].append(i)
                sums[word[-1]] += counts.get("ab", 0) / 2
                row = {"word": word, i: {i % 4, len(word), 8}}
                row.update({"word": word.upper(), "n": len(counts)})
                if word in {"ab", "c"} or i % 5 not in seen: rows.append(row)
                seen |= row[i] - {i % 3}
                seen.discard(i % 7)
                seen.update(range(i % 3))
                rows.append((seen & row[i], seen ^ row[i], row[i] <= seen, sorted(seen), set(word) == {word}))
            for word in counts: rows.append(counts[word + "?"])
            return rows, counts, groups, sums, tracked(rows)
        def tracked(rows): return [gc.is_tracked(row) for row in rows if type(row) is dict]
        arguments = "ab c abc ab bc c c".split() * 9, Counter(), defaultdict(list), defaultdict(float)
        """,
        "tally(*arguments)",
    )
    assert ours.host_ops_in("tally") <= {"opaque"}


def test_hooks_errors_and_finalizers_of_dicts(monkeypatch):
    assert_trials(
        monkeypatch,
        [
            *(
                "r = a[b]",
                "a[b] = 1.5",
                "a[b] = []",
                "del a[b]",
                "r = b in a",
                "r = a.get(b)",
                "r = a.pop(b)",
            ),
            *("a.setdefault(b, 2)", "r = a.get((b, 1))", "a.update({b: 0})", "a.clear()", "r = a.copy()"),
        ],
        "{5: 1, (5, 1): 2}, 5",
        "{}, 5",
        "{Loud(5): 1, Loud((5, 1)): 2, (Loud(5), 1): 3}, 5",
        "{5: Noisy(), 6: 1}, 5",
        "{5: [Noisy()] * 2}, 5",
        "{5.0: 1, (np.int64(5), True): 2}, 5",
    )


def test_hooks_errors_and_finalizers_of_lists(monkeypatch):
    assert_trials(
        monkeypatch,
        [
            *("r = b in a", "r = a.count(b)", "a.remove(b)", "del a[0]", "del a[:2]", "a[::2] = [b, b]"),
            *("a[1:] = (b,)", "a.clear()", "a.sort()", "r = a == [b, 2, 1]", "r = a < [b, 3]", "r = max(a)"),
            *("r = sum(a)", "r = all(a)", "heapq.heappush(a, b)", "heapq.heappop(a)", "r = len(set(a))"),
        ],
        "[3, 2, 1], 3",
        "[], 3",
        "[Loud(3), 2, Loud(1)], 3",
        "[Token(), 3, Token()], 3",
        "[2, 'a', 3, 1], 3",
        "[np.ones(2), 3], 3",
        "[2**62, 2**62, 3], 3",
        "[np.int64(2**62), np.int64(2**62), 3.0], 3",
    )


def test_slices_agree_for_all_bounds():
    assert_same_as_cpython(
        """
        def cut(items, row, text):
            out = []
            for n in range(11 * 11 * 4):
                i, j, k = n % 11 - 5, n // 11 % 11 - 5, (-3, -1, 1, 2)[n // 121]
                a, b, c = items[:], list(items), items + items
                a[i:j] = row[:k]
                del b[i:j:k]
                c[i::k] = [n] * len(c[i::k])
                first, *middle, last = items[::k] * 2
                out.append((a, b, c, items[i:j:k], row[i:], row[:j:k], text[i:j], text[i::k]))
                out.append((first, middle, last))
            return out
        """,
        "cut([1, 2, 3, 4], (5, 6, 7), 'abé€')",
        fully_native=True,
    )


def test_searches_and_queues_keep_order_and_reference_counts():
    ours = assert_same_as_cpython(
        IMPORTS,
        """
        def explore(goal, label, big):
            queue, recent, heap, stack, out = deque([(0, 0)]), deque([], 3), [], [], []
            seen = {(0, 0), goal}
            while queue:
                x, y = queue.popleft()
                for dx, dy in ((0, 1), (1, 0), (x % 2, -1)):
                    step = (x + dx, y + dy)
                    if (0, 0) <= step < (7, 0) and step[1] in range(6) and step not in seen:
                        seen.add(step)
                        queue.append(step)
                        heapq.heappush(heap, (x * y % 5 / 2, step, label))
                recent.appendleft(label)
                recent.rotate(x)
                stack.insert(x, big)
                stack += [big, big]
                out.append(((x, y) == goal, x in (y, 3, y + 1), stack.pop(), stack.pop(0)))
                out.append((recent[-1] is label, len(recent), stack.pop()))
                stack.append(big)
                if x % 2 and heap: out.append(heapq.heappop(heap)[:2])
            return out, [entry[:2] for entry in heap], out[1][2] is big
        label, big = object(), float("2.5")
        """,
        "explore((3, 3), label, big), sys.getrefcount(label), sys.getrefcount(big)",
    )
    assert ours.host_ops <= {"opaque"}


def test_sums_and_sorts_have_pythons_bits():
    assert_same_as_cpython(
        IMPORTS,
        """
        def summarise(rows):
            out = []
            for row in rows:
                pairs = sorted(list(zip(row, "abcdefg")), reverse=True)
                out.append((sum(row), sum(row, 0.5), min(row), max(pairs), sorted(row), any(row)))
            return out
        floats = (np.random.default_rng(1).normal(size=(20, 7)) * 10.0 ** np.arange(-9, 12, 3))
        """,
        "summarise(floats.tolist() + [[-0.0], [1e308, 1e308], [1e16, 1.0, -1e16], [1, 0.1, True]])",
        "summarise(list(map(list, floats)) + [[np.float64(1e308)] * 2, [0.1, np.float64(0.2)]])",
        "summarise(list(floats > 0)), summarise([[3, -2**40], [True, 2], [2**70]] * 4)",
    )


def test_random_picks_leave_the_same_stream():
    ours = assert_same_as_cpython(
        IMPORTS,
        """
        def pick(deck, weights):
            out = []
            for n in range(1, 60):
                random.shuffle(deck)
                out.append((random.sample(deck, n % 9), random.sample(range(3, n * 9, 2), n), deck[0]))
                out.append((random.choices("aéc", k=n % 3), random.choices(deck[:3], weights, k=2)))
                out.append((random.choice("xyz"), random.choice(range(n)), random.choice([n, -n])))
                out.append(random.choices([1, 2, 3], weights=[n, 0.5, 0])[0])
            return out
        random.seed(3)
        """,
        "pick(list(range(30)), np.array([0.2, 0.0, 0.7])), random.random()",
        "pick(list(range(7)), np.ones(3))",
        "random.random()",
        "pick(list(range(30)), np.zeros(3))",
        "random.random()",
    )
    assert ours.host_ops == set()


def test_patches_of_counter_take_effect_at_once():
    assert_same_as_cpython(
        IMPORTS,
        """
        def count(counts, patch):
            total = 0
            for i in range(60):
                if i % 20 == 19: patch(counts, i)
                total += counts[i] + counts.get(i, 1)
            return total

        class Other(Counter):
            def __missing__(self, key): return 1000
        def patch(counts, i):
            try:
                if i == 39: Counter.__missing__ = lambda self, key: key if type(key) is int else 0
            finally: pass
        original = Counter.__missing__
        """,
        "try: print(count(Counter(), patch))\nfinally: Counter.__missing__ = original",
        "count(Counter(), lambda counts, i: i == 39 and setattr(counts, 'get', max))",
        "count(Counter(), lambda counts, i: i == 39 and setattr(counts, '__class__', Other))",
        "count(Other(), lambda counts, i: 0)",
    )


def test_the_namespace_as_a_dict_agrees_with_the_globals():
    assert_same_as_cpython(
        "names, step, total, seen = globals(), 1, 0, []",
        """
        for i in range(200):
            total += step
            names["step"] = i
            seen.append(names["total"])
        """,
        "total, seen",
    )


def test_displays_that_are_only_read_are_never_built():
    ours = assert_same_as_cpython(
        """
        def spread(a, b, names):
            corners = [a, b * 2, a - b]
            total = corners[0] + corners[-1] * len(corners)
            p, q, r = corners
            for corner in corners:
                total += corner + min([p, q, r])
            for x, y in [(a + 1, b), (a, -b)]: total += x * y
            for name in (names[0], names[1]): last = name
            return total + names[(a, b) < (3, 3)].count(last)

        def run(names, table, scale):
            total = 0
            for i in range(50): total += spread(i * scale, 2, names) + table.get((i, (i, "a")), 0)
            return total
        """,
        "run(['ab', 'b'], {(3, (3, 'a')): 100}, 1)",
        fully_native=True,
    )
    nodes = list(ours.regions[0].program.graph.body.walk())
    assert [node for node in nodes if node.op in (generic.LIST, generic.TUPLE) and not node.build] == []
