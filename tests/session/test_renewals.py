"""An instance takes its successor's numbers only where no one could tell."""

import pytest

from support import Bytecode, assert_same_as_cpython

CLASSES = """
    import weakref
    class Vec:
        {slots}
        def __init__(self, x, y):
            self.x, self.y = x, y
        def __add__(self, other):
            return Vec(self.x + other.x, self.y + other.y)
        def __repr__(self):
            return f"{{self.x}} {{self.y}} {{list(getattr(self, '__dict__', ()))}}"
    class Ball:
        def __init__(self):
            self.pos = Vec(0.5, 1.5)
    balls, step, kept = [Ball() for _ in range(30)], Vec(0.25, -1.0), []
"""
RUN = "for ball in balls:\n ball.pos = ball.pos + step"


@pytest.mark.parametrize("slots", ["", "__slots__ = ('x', 'y', '__weakref__')"])
@pytest.mark.parametrize(
    "sharing",
    [
        "pass",
        "kept.append(balls[20].pos)",
        "kept.append(balls[20].pos.y)",
        "balls[21].pos = balls[20].pos",
        "balls[20].pos.x = balls[20].pos.y = float(len(balls))",
        "kept.append(weakref.ref(balls[20].pos, lambda _: print('gone')))",
        "del balls[20].pos.x; balls[20].pos.x = float(len(balls))",
        "balls[20].pos.label = 'extra'",
        "Vec.__del__ = lambda self: kept.append(self.x)",
    ],
)
def test_whatever_is_shared_keeps_its_value(slots, sharing):
    show = Bytecode("print([ball.pos for ball in balls], kept)")
    ours = assert_same_as_cpython(CLASSES.format(slots=slots), RUN, Bytecode(sharing), RUN, show)
    nodes = [node for region in ours.regions if region.entries for node in region.program.graph.walk_all()]
    assert any("_renews" in node.attrs for node in nodes)
