"""A tuple or a named tuple as the state of a loop."""

import pytest

from cellgraph.compiler.ops import generic, instances
from support import assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

SETUP = "import numpy as np\nfrom collections import namedtuple\nS = namedtuple('S', 'x v')"
STEPS = {
    "(s[0] + s[-1], s[1] - 1 / d)": "(1.0, 0.0)",
    "(s[1], s[0] + 1 // d)": "(1, 2.5)",
    "(2.5, np.float32(s[0] / d))": "(1.0, np.float32(2))",
    "S(s.x + s[1], s.v - 1 / d)": "S(1.0, 0.0)",
    "s._replace(v=s.v - s.x / d)": "S(1.0, 0.0)",
}


def looping(step, body="s = step(s, stop - i)"):
    return f"""
def step(s, d):
    a, b = s
    return {step}
def run(s, n, stop=-1):
    for i in range(n):
        {body}
    return s
"""


def tuples_made(notebook):
    nodes = [node for region in notebook.regions for node in region.program.graph.body.walk()]
    return [node for node in nodes if node.op in (generic.TUPLE, instances.MAKE) and node.build is None]


@pytest.mark.parametrize(("step", "start"), STEPS.items())
def test_no_tuple_is_made_for_a_step(step, start):
    ours = assert_same_as_cpython(SETUP, looping(step), f"run({start}, 40)", fully_native=True)
    assert not tuples_made(ours)


@pytest.mark.parametrize(("step", "start"), STEPS.items())
def test_an_error_finds_the_state_whole(step, start):
    guarded = f"""
    try:
        run({start}, 40, 30)
    except ZeroDivisionError as error:
        outer = error.__traceback__.tb_next
        states = [at.tb_frame.f_locals["s"] for at in (outer, outer.tb_next)]
    states, states[0] is states[1]
    """
    assert_same_as_cpython(SETUP, looping(step), guarded)


@pytest.mark.parametrize(
    "body", ["s = step(s, 1) if i == stop else s", "t = s; s = step(s, 1) if i < stop else t"]
)
def test_a_state_that_is_not_replaced_keeps_its_identity(body):
    runs = "first = S(1.0, 2.0)\n[run(first, 30, stop) is first for stop in (3, -1, 20, -1)]"
    assert_same_as_cpython(SETUP, looping("S(b, a)", body), runs)


@pytest.mark.parametrize(
    "change",
    [
        "S._make = classmethod(lambda cls, items: cls(*map(abs, items)))",
        "S._replace = lambda s, v: S(v, v)",
        "S.__iter__ = lambda s: iter((3.0, 4.0))",
        "start = tuple.__new__(S, (1.0,))",
        "start = type('T', (S,), {'__slots__': ()})(1.0, 2.0)",
    ],
)
def test_replace_follows_the_class(change):
    loop = looping("s", "s = s._replace(v=i - 50.0)")
    assert_same_as_cpython(SETUP, loop, "start = S(1.0, 0.0)\nrun(start, 30)", change, "run(start, 30)")


def test_replace_refuses_another_name():
    assert_same_as_cpython(SETUP, looping("s._replace(w=1) if d < -20 else S(b, a)"), "run(S(1, 2), 30)")
