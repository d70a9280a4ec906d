"""Loops whose backward sweeps are rearranged, against the tape, which rearranges nothing."""

import numpy as np
import pytest
from gradient_checks import flat, graphs_only, tape_only

from golden import define

RECURRENT = """
import numpy as np
from cellgraph import grad

rng = np.random.default_rng(0)
W, xs = rng.normal(size=(40, 40)) / 8, rng.normal(size=(300, 40))

def loss(given):
    W, h, total, t = given * 1, {start}, 0.0, 0
    {head}:
        {statement}
        total += np.sum(h * h * xs[t, 0])
        t += 1
    return total
"""
VECTOR, ROWS, COLUMNS = "xs[0] * 1", "xs[:5] * 1", "xs[:5].T * 1"
STENCIL = """
import numpy as np
from cellgraph import grad

start = np.random.default_rng(0).normal(size=(24, 24))

def loss(start, k):
    u = start.copy()
    for t in range(5):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] - 3 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += {change}
    return np.sum(u * u * start)
"""
SHORT = """
def loss(p):
    y, z = p * 2, p * p
    for t in range(9):
        {statement}
    return y @ z
"""


def backward_of(notebook, call, tolerance=1e-9):
    """Its text, once it has given what the tape gives."""
    with graphs_only():
        found = flat(notebook.run(call))
        again = flat(notebook.run(call))
    with tape_only():
        expected = flat(notebook.run(call))
    np.testing.assert_allclose(
        found, expected, rtol=tolerance, atol=tolerance * 1e-3 * np.abs(expected).max()
    )
    np.testing.assert_array_equal(found, again)
    return notebook.graph(call, "python").split("\n\n")[1]


@pytest.mark.parametrize(
    ("start", "head", "statement", "is_batched"),
    [
        (VECTOR, "for _ in range(131)", "h = np.tanh(W @ h + xs[t])", True),
        (VECTOR, "while t < 131", "h = np.tanh(h @ W + W.T @ xs[t])", True),
        (VECTOR, "while t < 1", "h = np.tanh(W @ np.tanh(W @ h))", True),
        (VECTOR, "for _ in range(9)", "h[:] = np.tanh(W @ h)", True),
        (VECTOR, "for _ in range(3)", "for k in range(4 + t): h = np.tanh(W @ h)", True),
        (ROWS, "for _ in range(29)", "h = np.tanh(h @ W + xs[t])", True),
        (ROWS, "for _ in range(29)", "h = np.tanh(h @ W.T) + W @ xs[t]", True),
        (VECTOR, "for _ in range(290)", "h = np.tanh(W @ h if xs[t, 1] > 0 else h @ W) + xs[t]", True),
        (ROWS, "while t < 60", "h = np.tanh(h @ W) if xs[t, 1] > 0 else np.sin(h + xs[t])", True),
        ("xs[:90] * 1", "for _ in range(9)", "h = np.tanh(h @ W)", False),
        (COLUMNS, "while t < 27", "h = np.tanh(W @ h)", True),
        (VECTOR, "for _ in range(9)", "h = np.tanh(W @ h); W[t] *= h", False),
        (VECTOR, "for _ in range(9)", "h = np.tanh((W * t) @ h) + xs[t]", False),
    ],
)
def test_a_weight_that_a_loop_multiplies_by(start, head, statement, is_batched):
    notebook = define(RECURRENT.format(start=start, head=head, statement=statement))
    assert ("stack" in backward_of(notebook, "grad(loss)(W)")) == is_batched


@pytest.mark.parametrize(
    "change", ["k * around", "around * k * (t + 1)", "k * around * start[1:-1, 1:-1]", "k * np.sin(around)"]
)
def test_a_stencil_is_gathered_whatever_scales_it(change):
    assert "padded" in backward_of(define(STENCIL.format(change=change)), "grad(loss, (0, 1))(start, 0.1)")


@pytest.mark.parametrize("step", ["np.sin(x)", "math.cos(x) if t % 3 else math.sin(k)", "np.sin(np.cos(x))"])
def test_a_recurrence_takes_its_slopes_on_the_way_forward(step):
    notebook = define(
        "import math\nimport numpy as np\nfrom cellgraph import grad",
        f"def loss(x, k):\n    for t in range(50):\n        x = x + k * ({step})\n    return x",
    )
    backward = backward_of(notebook, "grad(loss, (0, 1))(0.3, 0.05)")
    assert "cos" not in backward
    assert "sin" not in backward


@pytest.mark.parametrize(
    ("statement", "is_split"),
    [
        ("y[0] = y[1] * p[0]; y[-1] += np.sin(y[0])", True),
        ("y[1] = y @ p * 0.3; y += 0.1 * y * p", True),
        ("y[0] *= p[2]; y = np.tanh(y) if t % 2 else y * p", True),
        ("y[0] = np.sqrt(y[1] * y[1]); z[1] = y[2] * p[1]; y, z = z * 1, y * 1", True),
        ("y[0] = y[1] * p[0]\n        for k in range(t): y[2] += 0.1 * y[0] * y[1]", True),
        ("y[0] = y[1] * p[t % 3]; y[t % 3] *= 0.9", False),
        ("y[0] = y[1] * 0.9; y[1:] = 0.1 * p[1:] * y[0]", False),
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_short_vectors_that_a_loop_stores_to(statement, is_split, dtype):
    notebook = define(
        f"import numpy as np\nfrom cellgraph import grad\np = np.array([0.7, -0.4, 1.1], np.{dtype})",
        SHORT.format(statement=statement),
    )
    backward = backward_of(notebook, "grad(loss)(p)", 1e-9 if dtype == "float64" else 1e-5)
    assert ("np.array([d_" in backward) == is_split
