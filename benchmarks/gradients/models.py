"""Five models. Each is written three times: as a NumPy user would, for autograd, and for JAX.

A text defines `loss(p)`. autograd forbids stores to arrays. JAX does too, and wants its loops as `lax.scan`.
`steps` sets the length of each.
"""

from typing import NamedTuple


class Model(NamedTuple):
    steps: int
    setup: str
    numpy: str
    autograd: str
    jax: str
    #: Where the direct translation suits XLA badly, one that suits it better.
    tuned_jax: str = ""


_RECURRENCE = """
def loss(p):
    gain, drive = p
    x, total = 0.1, 0.0
    for t in range(steps):
        x = 0.9 * x + gain * np.sin(x) + drive * forcing[t]
        total += (x - observed[t]) ** 2
    return total / steps
"""
_MLP = """
def loss(p):
    h = X
    for W, b in p[:-1]:
        h = np.tanh(h @ W + b)
    z = h @ p[-1][0] + p[-1][1]
    z = z - z.max(axis=1, keepdims=True)
    return -np.mean(np.sum(Y * (z - np.log(np.exp(z).sum(axis=1, keepdims=True))), axis=1))
"""
_CELL = """
def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def cell(p, x, h, c):
    z = x @ p["input"] + h @ p["hidden"] + p["bias"]
    i, f, g, o = z[:, :H], z[:, H : 2 * H], z[:, 2 * H : 3 * H], z[:, 3 * H :]
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c
"""
_LSTM = f"""{_CELL}
def loss(p):
    h, c, total = np.zeros((16, H)), np.zeros((16, H)), 0.0
    for x, y in zip(xs, ys):
        h, c = cell(p, x, h, c)
        total += np.mean((h - y) ** 2)
    return total / steps
"""
_RATES = """
def rates(y, p):
    return np.array([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

def advanced(y, p):
    return y + dt * rates(y + 0.5 * dt * rates(y, p), p)
"""
_HEAT = """
def advanced(u, p):
    inner = u[1:-1, 1:-1]
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return np.pad(inner + p[0] * (around - 4 * inner), 1, mode="constant")
"""

MODELS = {
    "scalar recurrence": Model(
        200_000,
        "forcing, observed = rng.normal(size=(2, steps))\np = (0.05, 0.3)",
        _RECURRENCE,
        _RECURRENCE,
        """
def loss(p):
    def step(x, given):
        x = 0.9 * x + p[0] * np.sin(x) + p[1] * given[0]
        return x, (x - given[1]) ** 2
    return lax.scan(step, 0.1, (forcing, observed))[1].sum() / steps
""",
    ),
    "in-place ODE": Model(
        100_000,
        "observed, dt = 1 + rng.random((steps, 2)), 1e-4\np = np.array([1.1, 0.4, 0.1, 0.4])",
        """
def rates(y, p, out):
    out[0] = p[0] * y[0] - p[1] * y[0] * y[1]
    out[1] = p[2] * y[0] * y[1] - p[3] * y[1]

def loss(p):
    y, k, total = np.array([2.0, 1.0]), np.empty(2), 0.0
    for t in range(steps):
        rates(y, p, k)
        rates(y + 0.5 * dt * k, p, k)
        y += dt * k
        total += np.sum((y - observed[t]) ** 2)
    return total / steps
""",
        f"""{_RATES}
def loss(p):
    y, total = np.array([2.0, 1.0]), 0.0
    for t in range(steps):
        y = advanced(y, p)
        total += np.sum((y - observed[t]) ** 2)
    return total / steps
""",
        f"""{_RATES}
def loss(p):
    def step(y, seen):
        y = advanced(y, p)
        return y, np.sum((y - seen) ** 2)
    return lax.scan(step, np.array([2.0, 1.0]), observed)[1].sum() / steps
""",
        """
def rates(a, b, p):
    return p[0] * a - p[1] * a * b, p[2] * a * b - p[3] * b

def loss(p):
    p = tuple(p)
    def step(y, seen):
        (a, b), (k, l) = y, rates(*y, p)
        k, l = rates(a + 0.5 * dt * k, b + 0.5 * dt * l, p)
        a, b = a + dt * k, b + dt * l
        return (a, b), (a - seen[0]) ** 2 + (b - seen[1]) ** 2
    return lax.scan(step, (2.0, 1.0), tuple(observed.T))[1].sum() / steps
""",
    ),
    "stencil": Model(
        200,
        "target = np.pad(rng.random((126, 126)), 1)\np = (0.2, np.pad(rng.random((126, 126)), 1))",
        """
def loss(p):
    u = np.zeros((128, 128))
    u[1:-1, 1:-1] = p[1][1:-1, 1:-1]
    for _ in range(steps):
        u[1:-1, 1:-1] += p[0] * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return np.sum((u - target) ** 2)
""",
        f"""{_HEAT}
def loss(p):
    u = np.pad(p[1][1:-1, 1:-1], 1, mode="constant")
    for _ in range(steps):
        u = advanced(u, p)
    return np.sum((u - target) ** 2)
""",
        f"""{_HEAT}
def loss(p):
    start = np.pad(p[1][1:-1, 1:-1], 1)
    return np.sum((lax.scan(lambda u, _: (advanced(u, p), None), start, length=steps)[0] - target) ** 2)
""",
    ),
    "MLP": Model(
        256,
        """X, Y = rng.normal(size=(steps, 64)), np.eye(10)[rng.integers(10, size=steps)]
p = [(rng.normal(size=(m, n)) / m**0.5, np.zeros(n)) for m, n in [(64, 128), (128, 128), (128, 10)]]""",
        _MLP,
        _MLP,
        _MLP,
    ),
    "LSTM": Model(
        100,
        """H = 64
xs, ys = rng.normal(size=(steps, 16, 32)), rng.normal(size=(steps, 16, H))
p = dict(input=rng.normal(size=(32, 256)) / 6, hidden=rng.normal(size=(H, 256)) / 8, bias=np.zeros(256))""",
        _LSTM,
        _LSTM,
        f"""{_CELL}
def loss(p):
    def step(state, given):
        h, c = cell(p, given[0], *state)
        return (h, c), np.mean((h - given[1]) ** 2)
    return lax.scan(step, (np.zeros((16, H)), np.zeros((16, H))), (xs, ys))[1].sum() / steps
""",
    ),
}
