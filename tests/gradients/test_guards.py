"""Sweeps are used only for calls like the one that they were written for."""

import numpy as np
import pytest
from gradient_checks import flat, graphs_only, tape_only

from support import Notebook

SETUP = """
import collections, functools, math, types
import numpy as np
from cellgraph import value_and_grad
x, k, n, name = np.array([0.3, 0.5, 0.9]), 0.7, 2, "a"
class Base:
    scale = 2.0
    def act(self, v): return self.scale * v
    @property
    def shift(self): return 1.5
    @classmethod
    def unit(cls): return cls.scale
    @staticmethod
    def curve(v): return np.sin(v)
class Child(Base):
    def act(self, v): return super().act(v) ** 2
class Slotted:
    __slots__ = ("w", "on")
    def __init__(self, w, on): self.w, self.on = w, on
def power(v, e=2, *, c=1.0): return c * v**e
def scaler(c): return lambda v: c * v
thing, helper, options, data = Child(), scaler(2.0), {"a": 1.0}, [0.5] * 40
"""
#: The body of `f(x)`, and changes that each give it another gradient.
CHANGES = {
    "return np.sum(x**2) * len(x)": [
        *(f"x = np.linspace(0.1, 1, {size})" for size in (4, 5, 6, 1)),
        "x = np.full((2, 2), 0.5)",
        "x = np.ones(2, np.float32)",
    ],
    "return np.sum(x[:, None] * x[:n] * data[0])": [
        f"x, n = np.arange(1.0, {m + 2}), {m}" for m in (3, 4, 5, 1)
    ],
    "s = 1.0\nfor i in range(n): s = s * x[i % 3] + i\nreturn s": [f"n = {n}" for n in (3, 7, 9, 0, 12)],
    "return x.sum() * n**-1": ["n = 3", "n = 4", "n = 5", "n = 0.3", "n = np.int64(2) * 1.0"],
    "return x[0] if name == 'a' else x[1] * len(name)": ["name = 'bb'", "name = 'a'"],
    "return x[0] if n is None else x[1] * n": ["n = None", "n = True"],
    "return x[n].sum()": [
        "n = slice(2)",
        "n = np.array([0, 0])",
        "n = x > 0.4",
        "n = x > 0.6",
        "n = [1, 2, 2]",
    ],
    "return power(x[0])": ["power.__defaults__ = (3,)", "power.__kwdefaults__['c'] = 5.0"],
    "return helper(x[0])": [
        "helper = scaler(3.0)",
        "helper.__closure__[0].cell_contents = 4",
        "helper = functools.partial(power, e=3)",
        "helper.keywords['c'] = 2.0",
        "helper = thing.act",
        "helper = Base().act",
        "helper = np.tanh",
    ],
    "return thing.act(x[0]) * thing.shift * thing.unit() * thing.curve(x[1])": [
        "thing.scale = 3.0",
        "del thing.scale",
        "Child.scale = 4.0",
        "Base.act = lambda self, v: v",
        "Child.shift = property(lambda self: 2.5)",
        "Child.curve = staticmethod(np.cos)",
        "Base.unit = classmethod(lambda cls: 9)",
        "thing.__class__ = Base",
    ],
    "return sum(v * x[0] for v in options.values()) * options.get('b', 3) * ('c' not in options)": [
        "options['a'] = 2.0",
        "options['b'] = 5.0",
        "options['c'] = 1.0",
    ],
    "return sum((v - x[0]) ** 2 for v in data)": [
        "data[3] = 2.0",
        "data.append(1.0)",
        "data = [1] * 50",
        "del data[2:]",
    ],
    "return abs(x[0]) * math.pi": ["abs = math.sin", "math = types.SimpleNamespace(pi=3)", "del abs"],
    "return x[0].w * (x[1].w if x[0].on else 3)": [
        "x = [Slotted(2.0, True), Slotted(5.0, True)]",
        "x[0].on = False",
        "x[0].on = True; x[1] = x[0]",
        "x[1] = Slotted(4.0, False)",
    ],
    "return x['a'] ** 2": [
        "x = {'a': 2.0}",
        "x['b'] = 1.0",
        "x['b'] = [np.ones(2), None]",
        "x['b'][1] = 1.0",
    ],
}


@pytest.mark.parametrize("body", CHANGES)
def test_the_sweeps_agree_with_the_tape_after_each_change(body):
    notebook, seen = Notebook("auto"), []
    notebook.run(SETUP)
    notebook.run("\n    ".join(["def f(x):", *body.splitlines()]) + "\ng = value_and_grad(f)")
    for change in ["pass"] * (not CHANGES[body][0].startswith(("x = [", "x = {"))) + CHANGES[body]:
        notebook.run(change)
        with tape_only():
            expected = flat(notebook.run("g(x)"))
        with graphs_only():
            np.testing.assert_allclose(flat(notebook.run("g(x)")), expected, rtol=1e-12, err_msg=change)
        assert seen[-1:] != [expected.tolist()], change
        seen.append(expected.tolist())


def test_sweeps_that_store_are_not_used_for_arrays_that_have_become_one():
    notebook = Notebook("auto")
    notebook.run(SETUP + "def f(k, a, b):\n    a[0] = k * k\n    return k * b[0]\ng = value_and_grad(f)")
    assert notebook.run("g(2.0, x, np.ones(3)), g(2.0, x, x), g(2.0, x, x[:])") == ((2, 1), (8, 12), (8, 12))
