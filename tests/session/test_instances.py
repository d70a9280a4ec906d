"""Enums, frozen and reused instances, named tuples, and arms that the profile missed."""

import pytest

from support import assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

KINDS = """
    import enum, gc, sys, weakref
    from dataclasses import dataclass
    from typing import NamedTuple
    class State(enum.Enum):
        WELL, ILL = 1, 2
    class Level(enum.IntEnum):
        LOW = 1
    class Span(NamedTuple):
        low: float
        high: float = 9.0
    @dataclass(frozen=True)
    class Point:
        x: float
        y: int = 0
    class Agent:
        made = 0
        def __init__(self):
            self.state, self.number = State.WELL, Agent.made
            Agent.made += 1
    def run(n, patch=None):
        s, first = 0.0, Agent()
        cells = [first, None, 0, Span(1.0), "a", float("nan"), Level.LOW]
        for i in range(n):
            a, span = Agent(), Span(0.5 * i)
            a.state = State.ILL if i % 2 else a.state
            s += a.state.value + len(a.state.name) + (a.state == State.ILL) + (a != first) + a.number
            s += (Point(0.5 * i) == Point(1.0, 0)) + len(span) + max(span) + (span < Span(2.0, 1.0))
            for x in span: s += x
            for cell in cells: s += (cell == 1) + 2 * (cell != cell) + (4 if cell else 0)
            if patch and i == 9: exec(patch)
        return s, Agent.made
"""


def test_enums_frozen_classes_and_class_variables_are_native():
    ours = assert_same_as_cpython(KINDS.replace("if patch and i == 9: exec(patch)", ""), "run(20)")
    assert ours.host_ops == set()
    assert {"class.store", "py.ne"} <= ours.native_ops


def test_patches_of_those_take_effect_at_once():
    patches = [
        "State.ILL._value_ = 7",
        "Agent.made = 0.5",
        "Span.__new__.__defaults__ = (20.0,)",
        "Agent.__eq__ = lambda self, other: True",
        "Agent.__bool__ = lambda self: False",
        "Span.__iter__ = lambda self: iter([3])",
        "Point.x = property(lambda self: 1.0, lambda self, x: None)",
    ]
    assert_same_as_cpython(
        KINDS.replace("exec(patch)", "apply(patch)"),
        "def apply(p): exec(p)",
        *(f"run(12, {patch!r})" for patch in patches),
    )


MOVING = """
    import gc, weakref
    class Vec:
        {slots}
        def __init__(self, x, y): self.x, self.y = x, y
        def __add__(self, other): return Vec(self.x + other.x, self.y + other.y)
    class Ball:
        def __init__(self): self.pos, self.vel = Vec(0.0, 300), Vec(0.5, 1)
    def meddle(i, ball):
        if i == 5: kept.extend([ball.pos, ball.vel.x, ball.vel.y])
        if i == 10: kept.append(weakref.ref(ball.pos, lambda _: print("gone at", len(kept))))
        if i == 15 and not hasattr(Vec, "__slots__"): ball.pos.note = "stale"
        if i == 20: ball.pos.y = type("Loud", (int,), {{"__del__": lambda _: print("dropped")}})(3)
        if i == 25: print(sum(type(thing) is Vec for thing in gc.get_objects()))
        if i == 30: Vec.__del__ = lambda self: print("finalized", self.x)
        kept.append(hasattr(ball.pos, "note"))
    def run(ball, meddler):
        total = Vec(0.0, 0)
        for i in range(32):
            for _ in range(4):
                ball.pos, ball.vel = ball.pos + ball.vel, ball.vel + Vec(0.25, 700)
                total = total + ball.pos
            if meddler: meddler[0](i, ball)
        return total.x, total.y, ball.pos.x, ball.vel.y
    kept = []
"""


@pytest.mark.parametrize("slots", ["", "__slots__ = 'x', 'y', '__weakref__'"])
def test_no_one_sees_that_a_dead_instance_is_reused(slots):
    ours = assert_same_as_cpython(
        MOVING.format(slots=slots),
        "run(Ball(), ())",
        "import functools\nrun(Ball(), [functools.lru_cache(0)(meddle)])",
        "del Vec.__del__\nkept[5].x, kept[5].y, kept[6:8], kept.count(True)",
    )
    assert any("husks.keep" in region.module.text() for region in ours.regions)


def test_an_arm_that_has_not_run_is_compiled_for_the_objects_at_hand():
    source = """
        class Cell:
            def __init__(self, n): self.age, self.links, self.stock = n, [0.5, 1.5], {"food": 2.0, "id": n}
            def feed(self): self.stock["food"] += self.links[-1]
        def run(grid):
            for step in range(60):
                if step < 50: continue
                for i, row in enumerate(grid):
                    for cell in row:
                        cell.feed()
                        cell.age += grid[i][0].stock["id"]
            return grid[1][1].age, grid[1][1].stock
        run([[Cell(1), Cell(2)], [Cell(3), Cell(4)]])
    """
    assert_same_as_cpython(source, fully_native=True)


def test_an_attribute_that_comes_too_late_for_the_shared_keys_is_native():
    source = """
        class Agent:
            def __init__(self): self.kind = 1
        crowd = [*map(operator.call, [Agent] * 60)]
        crowd[0].first = crowd[0].second = crowd[0].third = 0
        def run():
            for one in crowd:
                one.score = 0
                for k in range(3): one.score += k * one.kind
    """
    ending = "[vars(one) for one in crowd[:2] + crowd[-2:]]"
    assert_same_as_cpython("import operator", source, "run()", "run()", ending, fully_native=True)


@pytest.mark.parametrize(
    "meddling",
    [
        "pass",
        "globals().update({f'n{k}': k for k in range(99)})",
        "[globals().pop(f'early{k}') for k in range(40)]; globals().update(vars(__import__('math')))",
        "globals()[7] = 'a key that is no name'",
        "globals()['item'] = globals().pop('item')",
    ],
)
def test_a_global_is_rebound_wherever_its_entry_has_moved(meddling):
    assert_same_as_cpython(
        "globals().update({f'early{k}': k for k in range(40)})\nitems, seen = [[k] for k in range(30)], []",
        f"def look(i):\n    if i == 9: {meddling}\n    seen.append(eval('item'))",
        "for i in range(20):\n    for item in items[: i + 2]:\n        item[0] += 1\n    eval('look(i)')",
        "seen, item, [name for name in globals() if name not in ('__builtins__', '__warningregistry__')]",
    )


def test_a_method_is_hidden_by_a_key_that_is_only_equal_to_its_name():
    assert_same_as_cpython(
        """
        class Agent:
            def act(self): return 1
        def total(agents):
            s = 0
            for agent in agents:
                s += agent.act()
            return s
        agents = [Agent() for _ in range(20)]
        for n, agent in enumerate(agents):
            agent.__dict__ = {"gone": 0} | {f"k{k}": k for k in range(n)}
            del agent.gone
        """,
        "total(agents)",
        "vars(agents[9])[''.join(['a', 'ct'])] = lambda: 100\ntotal(agents)",
        "del agents[9].act\nvars(agents[19])[''.join(['a', 'ct'])] = lambda: 1000\ntotal(agents)",
    )
