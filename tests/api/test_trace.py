import copy
import io
import pickle
import random
import re
import textwrap
import warnings

import numpy as np
import pytest

import cellgraph

PRELUDE = """
import collections, copy, dataclasses, functools, math, operator, random
import cellgraph, numpy as np
from math import sqrt
from numpy.linalg import norm
W = np.arange(9.0).reshape(3, 3) / 9
class Point(collections.namedtuple("Point", "a b")): jittered = lambda self: sqrt(self.a) + random.random()
"""


def sourceless(source):
    exec(PRELUDE + textwrap.dedent(source), namespace := {})
    return namespace["f"]


def seen(thing):
    if isinstance(thing, np.ndarray):
        return thing.dtype, thing.shape, thing.tobytes()
    if isinstance(thing, list | tuple):
        return type(thing), [seen(part) for part in thing]
    if isinstance(thing, dict) or hasattr(thing, "__dict__"):
        return type(thing), seen([*(thing if isinstance(thing, dict) else vars(thing)).items()])
    return type(thing), repr(thing)


def outcome(f, arguments):
    np.random.seed(1)
    random.seed(1)
    arguments = copy.deepcopy(arguments)
    return seen([f(*arguments), f(*arguments), np.random.rand(), random.random()]), seen(arguments)


def vector_and_number(seed):
    rng = np.random.default_rng(seed)
    return rng.random(3), float(rng.random())


#: Each is the body of `f(x, s)`.
BODIES = [
    "return np.array([x[1], -x[0], math.sin(s)]) * sqrt(s) / norm(x), (-2) ** s.is_integer(), -1.5**s",
    "out = np.zeros(x.shape)\nfor i in range(len(x)): out[i] += float(x[i]) ** 2 + max(s, x[i])\nreturn out",
    "a, b, c = x\nreturn sum(v * s for v in (a, b, c)), sorted([a, b, s]), min(x), abs(a), divmod(b, s)",
    "u, d, v = np.linalg.svd(np.outer(x, x) + W)\nreturn u * d @ v, np.linalg.eigh(W + W.T).eigenvalues",
    "x = np.asarray(x, dtype=float)\nx[x > 0.5] = s\nx[[0, 0]] += 1\nreturn np.where(x > s, x, -np.inf)",
    "v = x[::-1]\nv[:2] *= s\nnp.add.at(x, [0, 0], s)\nnp.clip(x, 0, 1, x)\nx.sort()\nreturn v.tolist()",
    "y = x\nx += 1\nt = s\ns += 1\nnp.multiply(y, s, y)\nreturn x, y, s, t",
    "m = W.copy()\nm.flat[::4] = x\nm.T[0] -= 1\nnp.fill_diagonal(m, s)\nreturn m[None, ..., x.argmax()]",
    "return x + np.random.rand(3) + random.gauss(0, s) + np.random.default_rng(3).normal(s, size=2)[0]",
    "np.random.shuffle(x)\nreturn np.random.RandomState(2).rand() + x",
    "y = x.astype(np.float32)\ny += x\nreturn y * np.float64(2), np.ones(1, y.dtype), np.finfo(float).eps**s",
    "with np.errstate(divide='ignore'):\n    y = np.log(x * 0)\nreturn {'y': y, 'z': 1j * s - 0.0, 1: None}",
    "assert isinstance(s, float) and type(s) is float and type(1.0) is float and x.dtype == float\n"
    "assert not hasattr(s, 'shape') and not np.isscalar(x) and isinstance(x, np.ndarray)\nreturn s",
    "def terms():\n    for k in range(3): yield x**k\nreturn functools.reduce(operator.add, terms())",
    "match s:\n    case float(): return eval('np.cos(x) * math.exp(s)')",
    "import math as m\nfrom numpy import zeros\nclass A:\n    k = m.tan(s)\nreturn zeros(2) + A.k",
    "print(x, f'{s:.1f}', '%f %d' % (s, s))\nreturn copy.deepcopy(x), int(s * 9), round(s, 2), np.r_[x, s]",
    "y = np.asarray(x)\nif y is x: y = y.copy()\nz = y\ny += s\nreturn y, z is y",
    "return np.polynomial.Polynomial(x)(s), np.polynomial.Polynomial.fit([0, 1, 2], x, 1).coef",
    "point = Point(s, x[0])\nreturn point.jittered(), point._replace(a=1), x[:2] * point",
    "return cellgraph.grad(np.sum)(x * x), np.add.reduce(x), math.fsum(map(math.cos, x))",
]


@pytest.mark.parametrize("body", BODIES, ids=range(len(BODIES)))
def test_a_trace_gives_the_functions_bits_and_effects_for_other_data(body):
    f, other = sourceless("def f(x, s):\n" + textwrap.indent(body, "    ")), vector_and_number(1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert outcome(cellgraph.trace(f, *vector_and_number(0)), other) == outcome(f, other)
        pure = cellgraph.trace(f, *vector_and_number(0), out_of_place=True)
        once = outcome(lambda x, s: f(x.copy(), s), other)
        assert outcome(pure, other) == once


def test_values_are_named_after_their_variables_and_in_place_ops_stay_or_are_rewritten():
    f = sourceless(
        """
        def layer(x):
            hidden = np.tanh(x @ W + 1)
            return hidden
        def f(x, np):
            for _ in range(2):
                x = layer(x)
            np *= x
            np[1:] += 1
            return np
        """
    )
    start = "def f(x, np):\n    x = np_1.tanh(x @ W + 1)\n    x = np_1.tanh(x @ W + 1)\n"
    traced = cellgraph.trace(f, np.ones(3), np.ones(3))
    assert str(traced) == start + "    np *= x\n    np[1:] += 1\n    return np"
    assert re.search(r"%x\.\d: array.* = .*tanh", str(cellgraph.graph(traced, np.ones(3), np.ones(3))))
    assert str(cellgraph.trace(f, np.ones(3), np.ones(3), out_of_place=True)) == start + (
        "    np = (np * x).astype(np.dtype)\n    t = np[1:] + 1\n    np = np.copy('K')\n"
        "    np[1:] = t\n    return np"
    )


def test_seeded_writes_through_views_are_rewritten_exactly():
    rng = random.Random(1)
    views = ["{}", "{}[::-1]", "{}.T", "np.asarray({})", "np.split({}, 1)[0]", "{}.copy()", "{} * 2"]
    writes = [
        *("{} += {}", "{}[0] = {}[1]", "{}[:, 1] *= {}[0]", "np.add({1}, 1, out={0})", "{}.sort(); {}"),
        *("{}[0][1] -= {}[1, 0]", "np.copyto({}, {})", "{}[[1, 1]] += {}", "np.sum({1}, 0, out={0}[0])"),
    ]
    for _ in range(60):
        lines = []
        for _ in range(12):
            a, b = rng.choices("abc", k=2)
            lines.append(
                rng.choice([f"{a} = {rng.choice(views).format(b)}", rng.choice(writes).format(a, b)])
            )
        f = sourceless("def f(a, b, c):\n    " + "\n    ".join([*lines, "return a, b, c"]))
        example, other = (list(np.random.default_rng(seed).random((3, 2, 2))) for seed in (1, 2))
        assert outcome(cellgraph.trace(f, *example), other) == outcome(f, other), lines
        pure = cellgraph.trace(f, *example, out_of_place=True)
        assert outcome(pure, other) == outcome(lambda *given, f=f: f(*copy.deepcopy(given)), other), lines
        assert not any(f"{symbol}=" in str(pure) for symbol in "+-*")


@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("if x.sum() > 1: x = -x", "branch"),
        ("x = 1 if bool(x[0] > 0.5) is True else 2", "branch"),
        ("while x[0] < 4: x = x * 2", "branch"),
        ("for _ in range(int(x[0])): x = x * x", "count or index"),
        ("x = sum(v for v in x[x > 0.5])", "length"),
        ("y = np.zeros(2); y[:] = x; x = 1 if y[0] > 0.5 else 2", "branch"),
        ("x = [1, 2][(x[0] > 0.5).item()]", "count or index"),
    ],
)
def test_a_decision_by_the_data_is_warned_of_and_checked(line, what):
    f = sourceless(f"def f(x):\n    {line}\n    return x")
    with pytest.warns(RuntimeWarning, match=f"the data decides a {what}") as caught:
        traced = cellgraph.trace(f, np.ones(2))
    assert [(warning.filename, warning.lineno) for warning in caught] == [("<string>", 9)]
    assert seen(traced(np.full(2, 1.25))) == seen(f(np.full(2, 1.25)))
    with pytest.raises(ValueError, match=rf"f was traced for another {what} \(.*, line 9\)"):
        traced(np.full(2, 0.25))


def test_an_error_that_the_run_caught_is_a_branch():
    f = sourceless(
        """
        def f(a):
            try: return np.linalg.inv(a)
            except np.linalg.LinAlgError: return a + 1
        """
    )
    with pytest.warns(RuntimeWarning, match="decides a branch"):
        traced = cellgraph.trace(f, np.zeros((1, 1)))
    assert traced(np.zeros((1, 1))) == 1
    with pytest.raises(ValueError, match="another branch"):
        traced(np.ones((1, 1)))


def test_shapes_stay_free_unless_they_steer_and_other_arguments_are_checked():
    f = sourceless(
        "def f(x, way, k=2): return (x.sum() / len(x) if way == 'mean' else sum(v for v in x)) * k"
    )
    mean, total = (cellgraph.trace(f, np.ones(2), way) for way in ("mean", None))
    assert (mean(np.arange(5.0), "mean"), total(np.arange(2.0), None)) == (4, 2)
    with pytest.raises(ValueError, match="another value in way"):
        mean(np.ones(2), "sum")
    with pytest.raises(ValueError, match="another length"):
        total(np.ones(3), None)


MODEL = """
    @dataclasses.dataclass
    class Layer:
        w: np.ndarray
        gain: float = 2.0
        def __call__(self, x): return np.array([math.tanh(v) for v in x @ self.w]) * self.gain
    class Net(Layer):
        def __call__(self, x): return super().__call__(x) + self.shift
        @property
        def shift(self): return sqrt(self.gain)
    def f(nets, options, x):
        for net in nets:
            x = net(x)
        nets[0].gain *= options["decay"]
        options["last"] = Layer(W, x[0])
        nets.reverse()
        return x.sum(), nets
"""


def test_objects_and_containers_are_arguments_part_by_part_and_get_their_changes():
    f = sourceless(MODEL)
    net = f.__globals__["Net"]

    def arguments(k):
        return [net(np.eye(3) * k, k), net(np.ones((3, 3)), k + 1)], {"decay": k / 4}, np.ones(3) * k

    traced, ours, theirs = cellgraph.trace(f, *arguments(1.0)), arguments(2.0), arguments(2.0)
    assert seen([traced(*ours), ours]) == seen([f(*theirs), theirs])
    with pytest.raises(ValueError, match="another list of keys in options"):
        traced(*ours)
    slope = cellgraph.grad(cellgraph.trace(lambda model, x: model(x).sum(), net(np.eye(3)), np.zeros(3)))
    assert slope(net(np.eye(3), 4.0), np.zeros(3)).gain == 3 / 4


def test_a_trace_of_a_model_with_no_source_compiles_differentiates_saves_and_pickles(host):
    model = sourceless(MODEL).__globals__["Net"](np.eye(3) + 0.1)
    x, traced = np.array([0.1, 0.2, 0.3]), cellgraph.trace(model, np.ones(3))
    model.w *= 2
    host.namespace.update(traced=traced, y=x)
    expected = x
    for _ in range(30):
        expected = model(expected)
    assert seen(host.run("for _ in range(30): y = traced(y)\ny")) == seen(expected)
    assert ("math.tanh" in host.native_ops, host.host_ops) == (True, set())
    cellgraph.save(traced, file := io.BytesIO())
    file.seek(0)
    slopes = 2 * model.w.T / np.cosh(x @ model.w)[:, None] ** 2
    for copied in (traced, cellgraph.load(file), pickle.loads(pickle.dumps(traced))):
        before = cellgraph.counters()["native_entries"]
        assert [seen(copied(x)) for _ in range(20)] == [seen(model(x))] * 20
        assert cellgraph.counters()["native_entries"] > before
        np.testing.assert_allclose(cellgraph.jacobian(copied)(x), slopes)


def test_outside_arrays_and_generators_stay_live_and_other_changes_are_warned_of():
    f = sourceless(
        """
        rng, log, calls, total = np.random.default_rng(1), [], 0, np.zeros(1)
        def f(x):
            global calls, total
            calls += 1
            total += x
            log.append(x)
            return rng.random()
        """
    )
    with pytest.warns(RuntimeWarning, match="f changes calls, log, which its trace does not"):
        traced = cellgraph.trace(f, 1.0)
    assert [traced(2.0), traced(4.0)] == np.random.default_rng(1).random(3)[1:].tolist()
    assert (f.__globals__["total"], f.__globals__["log"]) == (7, [])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("try: return __import__('struct').pack('d', x[0])\n    except Exception: return 0", "as a float"),
        ("return np.apply_along_axis(lambda v: v * x, 0, x)", "hands <lambda>"),
        ("return f'{x[0]}'", "made from the data"),
        ("return float(str(x[0]))", "made from the data"),
        ("random.shuffle([x[0], x[1]])", "change a list"),
        ("return {x.ndim}", "cannot rebuild a set"),
        ("x.shape = (1, 2)", "assigns the attribute shape"),
        ("while True: x = -x", "past 500 steps"),
    ],
)
def test_what_a_trace_cannot_follow_is_refused(monkeypatch, line, reason):
    monkeypatch.setattr("cellgraph.session.tracing.recording.MAX_STEPS", 500)
    with pytest.raises(TypeError, match=f"cannot trace f.*{reason}"):
        cellgraph.trace(sourceless(f"def f(x):\n    {line}"), np.ones(2))


def test_the_functions_own_error_comes_with_its_own_frames():
    with pytest.raises(IndexError, match="out of bounds") as raised:
        cellgraph.trace(sourceless("def f(x): return x[5]"), np.ones(2))
    assert [entry.name for entry in raised.traceback[1:]] == ["f"]
    with pytest.raises(TypeError, match="not 'int'"):
        cellgraph.trace(3)


def test_a_trace_that_is_too_long_to_compile_is_not_copied_either(host):
    f = sourceless("def f(x):\n    for _ in range(1200): x = np.sin(x) + np.cos(x)\n    return x")
    traced = cellgraph.trace(f, np.ones(2))
    assert seen(traced(np.zeros(2))) == seen(f(np.zeros(2)))
    definition = host.session.module.find(traced.function)
    assert (any(definition.copies.values()), definition.known_calls) == (False, None)
