"""Attributes, methods, operators and construction of the user's classes, against CPython."""

import gc
import weakref

import pytest

from support import Notebook, assert_same_as_cpython

VEC = """
    class Vec:
        def __init__(self, x, y=0.0):
            self.x, self.y = x, y
        def __add__(self, other):
            if not isinstance(other, Vec):
                return NotImplemented
            return Vec(self.x + other.x, self.y + other.y)
        def __mul__(self, k):
            return Vec(self.x * k, self.y * k)
        __rmul__ = __mul__
        def __neg__(self):
            return Vec(-self.x, y=-self.y)
        def __abs__(self):
            return (self.x**2 + self.y**2) ** 0.5
        def __lt__(self, other):
            return self.x < other.x
        @property
        def total(self):
            return self.x + self.y
        @total.setter
        def total(self, value):
            self.x = value - self.y
        @classmethod
        def diagonal(cls, size):
            return cls(size, size)
        @staticmethod
        def half(x):
            return x / 2
        def __repr__(self):
            return f"Vec({vars(self)})"
"""
SHAPES = """
    class Shape:
        sides = 0
        def __init__(self, size):
            self.size = size
        def area(self, scale=1.0):
            return scale * self.size
        def __call__(self, x):
            return self.area() + x + self.sides
    class Square(Shape):
        sides = 4
        def __init__(self, size):
            super().__init__(size * 2)
            self.turned = False
        def area(self, scale=2.0):
            return super().area(scale) * self.size
    class Slim:
        __slots__ = ("size", "spare")
        sides = 1
        def __init__(self, size):
            self.size = size
        def area(self):
            return 0.5 * self.size
        __call__ = Shape.__call__
    shapes = [Shape(1.0), Square(2.0), Slim(3.0)] * 2
"""


def looped(*lines, start="s = 0.0", shown="s", count=40):
    """The loop at the top level, and again in a function."""
    body = "".join(f"\n    {line}" for line in lines)
    loop = f"{start}\nfor i in range({count}):{body}"
    inside = loop.replace("\n", "\n    ")
    return f"{loop}\n{shown}", f"def run():\n    {inside}\n    return {shown}\nrun()"


@pytest.mark.parametrize(
    "line",
    [
        "s += (v + Vec(i, 1.0) * 0.5).total",
        "s += abs(2 * -v) + (v < Vec(0.1 * i))",
        "s += Vec.diagonal(1.0 * i).y + v.diagonal(s / 9).x + v.half(s) + Vec.half(1.0)",
        "v.total = s / 2; s += v.x + 1; v.y += 1",
        "s += Vec.__abs__(v)",
    ],
)
def test_temporary_objects_dissolve(line):
    ours = assert_same_as_cpython(VEC, *looped(line, start="s, v = 0.0, Vec(1.0, 2.0)"), fully_native=True)
    nodes = [node for region in ours.regions for node in region.program.graph.body.walk()]
    assert all(node.build for node in nodes if node.op.name == "object.make")


def test_objects_that_escape_are_real():
    cells = looped(
        "v = v + Vec(0.5, 1.0)", "kept.append(-v)", start="v, kept = Vec(0.0), []", shown="v, kept, kept[3].x"
    )
    assert_same_as_cpython(VEC, *cells, fully_native=True)


@pytest.mark.parametrize(
    "use", ["shapes[k].area()", "shapes[k](i)", "shapes[k].size * shapes[k].sides", "Square(0.5 * i).area(3)"]
)
def test_a_call_site_sees_several_classes(use):
    cells = looped("for k in range(6):", f"    s += {use}", "    shapes[k].size += 1")
    assert_same_as_cpython(SHAPES, *cells, fully_native=True)


@pytest.mark.parametrize(
    "patch",
    [
        "Shape.area = lambda self, scale=5: -scale",
        "shapes[1].area = lambda: 100.0",
        "vars(shapes[1])['area'] = lambda: 100.0",
        "shapes[1].sides = 9",
        "Square.sides = 0.5",
        "del Square.area",
        "del shapes[0].size",
        "del shapes[2].size",
        "Shape.size = property(lambda self: 7)",
        "Shape.__getattribute__ = lambda self, name: lambda *_: 3",
        "Shape.__setattr__ = lambda self, name, value: None",
        "Shape.area.__defaults__ = (9.0,)",
        "Shape.area.__code__ = (lambda self, scale: 4).__code__",
        "shapes[0].__class__ = Square",
        "shapes[0].__dict__ = {'size': 50.0}",
        "Square.__bases__ = (type('Other', (Shape,), {'area': lambda self, k: 11}),)",
        "Square.__init__ = lambda self, size: setattr(self, 'size', 1)",
        "Square.__init__ = lambda self, size: 1",
        "Square.__new__ = lambda cls, size: shapes[0]",
        "Square.__del__ = lambda self: shapes.reverse()",
        "Square.__abstractmethods__ = frozenset('f')",
        "shapes[2] = 'text'",
    ],
)
def test_a_patch_takes_effect_at_once(patch, drafts):
    lines = ["for shape in shapes:", "    s += shape.area() + shape.sides", "    shape.size += 1"]
    loop, _ = looped(*lines, "s += Square(1.0).size", "if i == 20: patch()", count=24)
    assert_same_as_cpython(SHAPES, f"def patch():\n    exec({patch!r})", loop, "i, s", loop, "i, s")


@pytest.mark.parametrize(
    "other", ["1.5", "None", "Right()", "Sub(1.0)", "np.float64(2)", "np.ones(2)", "[1]", "Fraction(1, 2)"]
)
@pytest.mark.parametrize("mode", ["eager", "interpret"])
def test_operators_decline_and_reflect(other, mode, drafts):
    setup = """
        import numpy as np
        from fractions import Fraction
        class Right:
            def __radd__(self, other): return "right"
            def __gt__(self, other): return "mirrored"
        class Sub(Vec):
            def __radd__(self, other): return "subclass first"
        class Shy:
            def __iadd__(self, other): print("iadd"); return NotImplemented
            def __add__(self, other): print("add"); return NotImplemented
            __mul__ = __rsub__ = __lt__ = __eq__ = __add__
    """
    cells = [f"others = [Vec(1.0)] * 6 + [{other}]\nfor o in others:\n    r = Vec(2.0) + o\nr"]
    for use in ("r += o", "r = r * o", "r = r < o", "r = r == o", "r = r == r", "r = 1 - r"):
        cells.append(f"for o in [{other}]:\n    r = Shy()\n    {use}\nr")
    assert_same_as_cpython(VEC, setup, *cells, mode=mode)


@pytest.mark.parametrize("odd", ["2", "-1", "None", "True", "2**70", "[]"])
def test_truth_length_and_items(odd, drafts):
    source = """
        class Box:
            def __init__(self): self.items, self.flag, self.size = [1.0, 2.0], True, 2
            def __bool__(self): return self.flag
            def __len__(self): return self.size
            def __contains__(self, x): return self.flag
            def __getitem__(self, at): return self.items[at[0] - at[1]]
            def __setitem__(self, at, value): self.items[at] = value
    """
    uses = ["s += 1 if box else 2", "s += len(box)", "s += i in box", "box[i % 2] = s; s += box[i, i]"]
    change = f"if i == 8: box.flag = box.size = {odd}"
    cells = [looped(use, change, start="s, box = 0.0, Box()", count=12)[1] for use in uses]
    assert_same_as_cpython(source, *cells)


def test_an_exit_rebuilds_a_dissolved_object_once():
    source = """
        def shifted(v, w, i):
            log.append(i)
            return (v is w, v.x << i, v)
        def run():
            for i in range(70):
                v = Vec(1, 2)
                log.append(v.y)
                s = v.x << i
                w = v
                log.append(w.y // (69 - i))
        log = []
        try:
            run()
        except ZeroDivisionError as error:
            frame = error.__traceback__.tb_next.tb_frame.f_locals
            print(frame["v"] is frame["w"], frame["v"], frame["s"], len(log))
    """
    assert_same_as_cpython(VEC, source)


def test_errors_show_every_frame():
    cells = (
        looped("s += (Vec(1.0) * (1 if i < 30 else None)).x"),
        looped("s += Vec(0 if i < 30 else 'a').total"),
    )
    assert_same_as_cpython(VEC, *cells[0], *cells[1])


def test_attributes_keep_their_order_and_objects_their_lifetime():
    source = """
        class Late:
            def __init__(self, flip):
                if flip:
                    self.b = 1
                self.a = 2
                self.b = 3
        class Noisy:
            def __init__(self, n): self.n = n
            def __del__(self): log.append(self.n)
        log, holder = [], Late(0)
    """
    cells = looped("log.append(Late(i % 2))", "holder.a = Noisy(i)", "log.append(Noisy(-i).n)", count=9)
    assert_same_as_cpython(source, *cells, "[getattr(x, '__dict__', x) for x in log]")


def test_named_tuples_dataclasses_and_namespaces():
    source = """
        from collections import namedtuple
        from dataclasses import dataclass
        from types import SimpleNamespace
        from typing import NamedTuple
        Point = namedtuple("Point", "x y")
        class State(NamedTuple):
            t: float
            at: Point
            def later(self, dt): return State(at=Point(self.at.x + dt, self.at[1]), t=self.t + dt)
        @dataclass(slots=True)
        class Mass:
            m: float
            g: float = 9.81
        options = SimpleNamespace(dt=0.5, steps=0)
    """
    lines = ["s = s.later(options.dt * Mass(2.0).g)", "x, y = s.at", "options.steps += 1"]
    cells = looped(*lines, start="s = State(0.0, Point(0.0, 1.0))", shown="s, x, y, options")
    assert_same_as_cpython(source, *cells, fully_native=True)


def test_functions_and_methods_held_in_containers_are_inlined():
    source = """
        def counter(step):
            count = 0
            def bump(by=2):
                nonlocal count
                count += step * by
                return count
            return bump
        first = counter(1)
        calls = [first, counter(10), shapes[1].area, lambda: 3]
    """
    cells = looped("for call in calls:", "    s += call()", "s += first()")
    assert_same_as_cpython(SHAPES, source, *cells, fully_native=True)


def test_a_linked_list_is_walked_natively():
    source = """
        class Link:
            def __init__(self, value, rest): self.value, self.rest = value, rest
    """
    lines = ["head = link = Link(i, head)", "while link:", "    s += link.value", "    link = link.rest"]
    ours = assert_same_as_cpython(source, looped(*lines, start="s, head = 0, None")[1])
    assert ours.host_ops == set()


def test_a_constant_flag_folds_its_dead_arm_until_it_changes():
    source = """
        class Layer:
            training, bias = False, None
            def __init__(self): self.training = False
            def __call__(self, x):
                if self.training:
                    x = x / 4
                return x if self.bias is None else x + self.bias.missing
        layer = Layer()
    """
    loop = looped("s += layer(i)")[1]
    assert "py.truediv" not in assert_same_as_cpython(source, loop, fully_native=True).native_ops
    assert_same_as_cpython(source, loop, "layer.training = True\nrun()", "layer.bias = 1\nrun()")


def test_compiling_for_one_class_runs_no_property_of_another():
    source = """
        class Plain:
            def __init__(self): self.level = 1
        class Counting:
            @property
            def level(self): reads.append(1); return 2
        def poll(thing):
            for i in range(20): s = thing.level
        reads = []
    """
    assert_same_as_cpython(source, "poll(Plain()), poll(Counting()), len(reads)")


def test_regions_do_not_keep_a_class_alive():
    notebook = Notebook()
    notebook.run(VEC)
    notebook.run(looped("s += abs(Vec(1.0 * i))")[1])
    assert notebook.regions[0].entries
    weak = weakref.ref(notebook.namespace.pop("Vec"))
    gc.collect()
    assert weak() is None
    notebook.run(VEC)
    assert notebook.run("run()") == 780


def test_classes_that_share_a_list_are_compiled_before_the_profile_meets_them():
    source = """
        import operator
        class Walker:
            def __init__(self): self.x, self.tired = 0, False
            def step(self): self.x += 1
            def rest(self): self.tired = True
        class Runner(Walker):
            def step(self):
                super().step()
                self.x += 2
        crowd = [*map(operator.call, ([Walker] * 49 + [Runner]) * 4)]
        def run():
            for day in range(30):
                for one in crowd: one.step()
                for one in crowd:
                    if one.x > 60: one.rest()
    """

    assert_same_as_cpython(source, "run()", "crowd[49].x, crowd[49].tired, crowd[0].x", fully_native=True)


@pytest.mark.parametrize("use", ["for k in keys:\n    total += Box(k).get()", "total = add_up(30)"])
def test_a_class_cell_that_is_run_again_and_again_stays_native(use):
    definitions = """
        class Box:
            def __init__(self, k):
                self.k = k
            def get(self):
                return self.k
        def add_up(n):
            return add_up(n - 1) + Box(n).get() if n else 0
    """
    notebook, versions = Notebook(), []
    for _ in range(6):
        notebook.run(definitions, reuse=True)
        versions.append(notebook["Box"])  # As when the collector has not yet run.
        notebook.run("total, keys = 0, range(31)")
        notebook.run(use, reuse=True)
        assert notebook["total"] == 465
    newest = next(spot.regions[0] for spot in notebook.session.examined if spot.regions)
    assert [place.key() for place in newest.program.graph.places if place.kind == "class"] == versions[-1:]
    assert newest.entries
    assert not notebook.host_ops
