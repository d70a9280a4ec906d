"""The layers of a neural network, against gradients that are worked out by formula."""

import numpy as np
import pytest
from gradient_checks import assert_gradient, graphs_only, tape_only

from golden import assert_text, define

IMPORTS = "import numpy as np\nfrom cellgraph import grad, stop_gradient, value_and_grad"
EMBEDDING = """
def renormalise(weight, indices, max_norm):
    for row in indices:
        norm = np.linalg.norm(weight[row])
        if norm > max_norm:
            weight[row] *= max_norm / norm

def embedding(weight, indices, max_norm=None):
    if max_norm is not None:
        renormalise(stop_gradient(weight), indices, max_norm)
    return weight[indices]

def embedding_bag(weight, indices, offsets, mode, max_norm=None):
    rows, bags = embedding(weight, indices, max_norm), np.zeros((len(offsets), weight.shape[1]))
    for n, start in enumerate(offsets):
        bag = rows[start : offsets[n + 1] if n + 1 < len(offsets) else len(indices)]
        if len(bag):
            bags[n] = {"sum": np.sum, "mean": np.mean, "max": np.max}[mode](bag, axis=0)
    return bags
"""
POOL = """
def max_pool(x, size, return_indices=False):
    pooled, indices = np.empty(len(x) // size), np.empty(len(x) // size, int)
    for n in range(len(pooled)):
        indices[n] = n * size + np.argmax(x[n * size : (n + 1) * size])
        pooled[n] = x[indices[n]]
    if return_indices:
        return pooled, indices
    return pooled
"""
LSTM = """
def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def lstm_cell(x, h, c, w_x, w_h, b):
    gates = w_x @ x + w_h @ h + b
    i, f, g, o = np.split(gates, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c
"""
INDICES, OFFSETS = np.array([1, 3, 1, 0, 1, 4]), np.array([0, 3, 3, 5])
both_ways = pytest.mark.parametrize("way", [graphs_only, tape_only])


def table():
    """Its rows before and after renormalisation to a length of 1.5. Row 2 is long, but never looked up."""
    weight = np.random.default_rng(0).normal(size=(5, 3)) * [[0.5], [9], [9], [9], [0.5]]
    scales = np.minimum(1, 1.5 / np.linalg.norm(weight, axis=1))
    assert (scales < 1).tolist() == [False, True, True, True, False]
    scales[2] = 1
    return weight, weight * scales[:, None]


@both_ways
@pytest.mark.parametrize("max_norm", [None, 1.5])
def test_an_embedding_sums_repeated_rows_and_is_renormalised_outside_the_gradient(way, max_norm):
    notebook = define(IMPORTS, EMBEDDING, "g = grad(lambda w, i, m: np.sum(embedding(w, i, m) ** 2))")
    weight, renormalised = table()
    expected = renormalised if max_norm else weight.copy()
    with way():
        gradient = notebook["g"](weight, INDICES, max_norm)
    np.testing.assert_allclose(weight, expected)
    np.testing.assert_allclose(gradient, 2 * expected * np.bincount(INDICES)[:, None])


@both_ways
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_an_embedding_bag_is_renormalised_outside_the_gradient(way, mode):
    notebook = define(IMPORTS, EMBEDDING, "g = grad(lambda w, s, *rest: np.sum(s * embedding_bag(w, *rest)))")
    (weight, renormalised), scores = table(), np.arange(1.0, 13.0).reshape(4, 3)
    expected = np.zeros((5, 3))
    for score, bag in zip(scores, np.split(INDICES, OFFSETS[1:]), strict=True):
        if mode == "max" and len(bag):
            expected[bag[renormalised[bag].argmax(axis=0)], range(3)] += score
        elif len(bag):
            np.add.at(expected, bag, score / (len(bag) if mode == "mean" else 1))
    with way():
        gradient = notebook["g"](weight, scores, INDICES, OFFSETS, mode, 1.5)
    np.testing.assert_allclose(weight, renormalised)
    np.testing.assert_allclose(gradient, expected)


@both_ways
def test_max_pooling_gives_indices_under_a_constant_flag(way):
    notebook = define(
        IMPORTS,
        POOL,
        """
        def plain(x): return np.sum(max_pool(x, 2) ** 2)
        def placed(x):
            pooled, indices = max_pool(x, 2, return_indices=True)
            return pooled @ indices""",
        "x = np.array([1.0, 2, 4, 3, 5, 6, 8, 7, 0, 9])",
    )
    with way():
        assert notebook.run("grad(plain)(x)").tolist() == [0, 4, 8, 0, 0, 12, 16, 0, 0, 18]
        assert notebook.run("grad(placed)(x)").tolist() == [0, 1, 2, 0, 0, 5, 6, 0, 0, 9]
    assert "return_indices" not in notebook.graph("grad(placed)(x)", "python")


def test_the_forward_and_backward_graphs_of_an_lstm_cell():
    notebook = define(
        IMPORTS,
        LSTM,
        "def loss(x, h, c, w_x, w_h, b):\n    h, c = lstm_cell(x, h, c, w_x, w_h, b)\n    return h @ c",
        "rng = np.random.default_rng(0)\ngiven = [rng.normal(size=s) for s in (3, 2, 2, (8, 3), (8, 2), 8)]",
    )
    with graphs_only():
        assert_gradient(notebook["loss"], *notebook["given"], second_order=True)
    forward, backward, _ = notebook.graph("grad(loss, range(6))(*given)", "python").split("\n\n")
    assert_text(forward, FORWARD)
    assert_text(backward, BACKWARD)


FORWARD = """
# forward, from grad(loss)
def forward(x, h, c, w_x, w_h, b):
    ary = np.asarray(w_x @ x + w_h @ h + b)
    t = np.exp(-ary[2:4])
    t_1 = 1 / (1 + t)
    t_2 = np.exp(-ary[0:2])
    t_3 = 1 / (1 + t_2)
    t_4 = np.tanh(ary[4:6])
    c_1 = t_1 * c + t_3 * t_4
    t_5 = np.exp(-ary[6:8])
    t_6 = 1 / (1 + t_5)
    t_7 = np.tanh(c_1)
    t_8 = t_6 * t_7
    _1 = (t_8 @ c_1, c_1, t_8, t_7, t_6, t_5, t_4, t_3, t_2, c, t_1, t, h, w_h, x, w_x)
    return _1
"""
BACKWARD = """
# backward, from grad(loss)
def backward(seed, c_1, t_8, t_7, t_6, t_5, t_4, t_3, t_2, c, t_1, t, h, w_h, x, w_x):
    d_t = seed * c_1
    d_c = seed * t_8 + d_t * t_6 * (1 - t_7 * t_7)
    d_ary = np.zeros((8,))
    _1 = ir.py.slice(6, 8, None)
    d_ary[_1] = ir.py.iadd(d_ary[_1], -(-(d_t * t_7) * t_6 * t_6 * t_5))
    _2 = ir.py.slice(4, 6, None)
    d_ary[_2] = ir.py.iadd(d_ary[_2], d_c * t_3 * (1 - t_4 * t_4))
    _3 = ir.py.slice(0, 2, None)
    d_ary[_3] = ir.py.iadd(d_ary[_3], -(-(d_c * t_4) * t_3 * t_3 * t_2))
    _4 = ir.py.slice(2, 4, None)
    d_ary[_4] = ir.py.iadd(d_ary[_4], -(-(d_c * c) * t_1 * t_1 * t))
    _5 = (d_ary @ w_x, d_ary @ w_h, d_c * t_1, d_ary[:, None] * x, d_ary[:, None] * h, d_ary.copy())
    return _5
"""
