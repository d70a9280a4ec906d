"""An update in place keeps no backup, and still warns, raises and logs as NumPy's does."""

import tracemalloc

import numpy as np
import pytest
from array_cells import assert_same_arrays

from cellgraph.compiler.reasons import Reason
from support import Notebook

LOOP = """
def halved(x):
    return x * 0.5

def step(u, v, i):
    {}

def run(old, change):
    global u, i
    u, v = np.linspace(1, 2, n, dtype=dtype), np.linspace(2, 3, n, dtype=dtype)
    for i in range(9):
        if i == 7:
            u[[5, -1]], v[[5, -1]] = old, change
        step(u, v, i)
        u[0] = 1
"""
#: Each pair is the two elements that meet in the last iteration but one.
FAULTS = [
    "[big, inf], [big, -inf]",
    "[big, inf], [-big, inf]",
    "[1, 0], [0, 0]",
    "[big, inf], [1 / big, 0]",
    "[np.nan, inf], [1, 1]",
    "signalling, signalling",
]
SETUP = """
class Log:
    def write(self, text):
        show(u), print(text)
big, inf = np.finfo(dtype).max, np.inf
signalling = (np.array([inf, inf], dtype).view(f'i{np.dtype(dtype).itemsize}') + 1).view(dtype)
"""
POLICIES = {
    "warn": "np.errstate()",
    "raise": "np.errstate(divide='raise', over='raise', invalid='raise')",
    "log": "np.errstate(all='log', under='ignore', call=Log())",
}
SHAPES = {"short": (50, "d"), "long": (3000, "f"), "threaded": (200_000, "d")}


def check(statement, policy, shape):
    """Gives whether native code left an update that it had already stored."""
    calls = ["run(1, 2)", *(f"run({fault})" for fault in FAULTS)]
    reasons = set()
    # A fault that keeps coming sends the update to the host, so each few get a session of their own.
    for chosen in (calls[:3], calls[:1] + calls[3:5], calls[:1] + calls[5:]):
        cells = [x for call in chosen for x in (f"with {POLICIES[policy]}:\n    {call}", "show(u); i")]
        ours = assert_same_arrays(
            "n, dtype = {}, {!r}".format(*SHAPES[shape]), SETUP, LOOP.format(statement), *cells
        )
        reasons |= {left.reason for region in ours.regions for left in region.exits}
    return Reason.UPDATED in reasons


@pytest.mark.parametrize(
    ("statement", "policy", "shape"),
    [
        ("u += v", "raise", "short"),
        ("u[1:] -= v[1:]", "log", "long"),
        ("u *= v", "warn", "threaded"),
        ("u /= v", "log", "short"),
        ("u += u[5] * v", "warn", "short"),
    ],
)
def test_a_plain_update_is_stored_before_it_reports(statement, policy, shape, drafts):
    assert check(statement, policy, shape)


@pytest.mark.parametrize(
    "statement", ["u -= halved(v) * 4", "t = v + 1\n    u[2:] /= 2 * v[2:] - t[2:] + 1\n    v[0] = 2"]
)
def test_a_right_side_that_fuses_gives_its_own_warnings(statement, drafts):
    assert check(statement, "warn", "long")


@pytest.mark.parametrize(
    ("statement", "policy"),
    [("u += v * 2", "raise"), ("u += u[5:6] * v", "warn"), ("u *= v + u", "warn"), ("u += u[::-1]", "log")],
)
def test_an_update_keeps_its_backup_where_the_old_values_are_needed(statement, policy, drafts):
    assert not check(statement, policy, "short")


def test_a_callback_is_given_the_flag_of_an_ignored_underflow():
    assert_same_arrays(
        "def scale(u, v):\n    for i in range(9):\n"
        "        u[:2] = v[:2] = (1e308, 1e-200) if i == 7 else (1.0, 1.0)\n        u *= v",
        "u = np.ones(600)\nscale(u, u.copy())",
        "with np.errstate(over='call', call=print):\n    scale(u, u.copy())",
    )


def test_a_signalling_nan_is_reported_where_the_right_side_is_widened():
    assert_same_arrays(
        "def push(u, s):\n    for i in range(9):\n        u += s",
        "u, s = np.ones(600), np.ones(600, 'f')\npush(u, s)\ns.view('i4')[5] = 0x7F800001",
        "with np.errstate(invalid='raise'):\n    push(u, s)",
        "u[:2]",
    )


def test_another_name_for_the_target_is_found_at_run_time():
    assert_same_arrays(
        "def push(u, v):\n    for i in range(9):\n        u[7] = 1e308 if i == 7 else 1\n        u += v * 2",
        "m = rng.random((2, 900))\npush(m[0], m[1])",
        "push(m[0], m[0]); show(m)",
        "push(m[1, 1:], m[1, :-1]); show(m)",
    )


@pytest.mark.parametrize("statement", ["u += v", "u /= u.max()", "u[1:] -= 0.5 * (v[1:] - v[:-1])"])
def test_an_update_takes_no_memory(statement):
    notebook, u = Notebook(), np.ones(1 << 18)
    notebook.namespace.update(u=u, v=u.copy())
    notebook.run(f"def relax(u, v):\n    for i in range(5):\n        {statement}\nrelax(u, v)")
    tracemalloc.start()
    notebook.run("relax(u, v)")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < u.nbytes / 4, sum(region.entries for region in notebook.regions)) == (True, 2)


@pytest.mark.parametrize("store", ["w *= i", "w[1:] = i", "np.copyto(w, a)", "np.add(a, i, out=w)"])
def test_a_store_into_a_new_array_that_is_never_read_still_has_somewhere_to_go(store):
    helper = f"a = np.linspace(-2, 3, 700)\ndef helper(i):\n    w = a * 1e307\n    {store}\n    return i"
    assert_same_arrays(helper, "for i in range(16):\n    e = helper(i)")
