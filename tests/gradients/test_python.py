"""Gradients through Python's control flow, containers and objects, and through memory that is shared."""

import numpy as np
import pytest
from gradient_checks import assert_gradient, graphs_only, tape_only

from support import Notebook

SHARED = """
import collections, contextlib, dataclasses, functools, itertools, math, time
import numpy as np
from cellgraph import stop_gradient
data, scratch, stash, table = np.linspace(0.1, 0.9, 5), np.zeros(5), None, {}
Pair = collections.namedtuple("Pair", "left right")

@dataclasses.dataclass
class Body:
    position: float
    speed: float = 0.0
    @property
    def energy(self): return 0.5 * self.speed ** 2 + math.cos(self.position)
    def kick(self, dt): self.speed += dt * math.sin(self.position)

class Vec:
    def __init__(self, x, y): self.x, self.y = x, y
    def __add__(self, other): return Vec(self.x + other.x, self.y + other.y)
    def __rmul__(self, k): return Vec(k * self.x, k * self.y)
    def __neg__(self): return Vec(-self.x, -self.y)
    def __abs__(self): return math.hypot(self.x, self.y)
    def __getitem__(self, n): return (self.x * 1.5, self.y * 2.5)[n]

class Scaled(Vec):
    def __init__(self, x, y): super().__init__(2 * x, y)
    def __call__(self, z): return self.x * z

def rates(y, k, out):
    out[0], out[1] = y[1], -k * np.sin(y[0])

def scaler(k): return lambda z: k * z
def power(x, n): return 1.0 if n == 0 else x * power(x, n - 1)
def halve(x): return x if x < 0.1 else np.sin(halve(x / 2)) + x
def squares(xs):
    for x in xs: yield x * x
"""


def bodies(text):
    return dict(part.split("\n", 1) for part in text.split("\n# ")[1:])


#: Bodies of `f(k, x)`, for a float and a vector of five. The transformation takes all of these.
ON_GRAPHS = bodies("""
# branches
y = k * x[0] if x[0] > 9 else k / x[1]
if y > 0 and k < 5:
    y = y * y
return y

# while with break and continue
s, n = (k, 0)
while s < 50:
    n += 1
    if n % 3 == 0:
        continue
    s = s * 1.3 + x[n % 5]
    if n > 11:
        break
return s

# return from nested loops
s = 0
for i in range(50):
    for j in range(i):
        s += k * x[j % 5] * np.cos(s)
        if i * j > 20:
            return s * s
return s

# loop with else
for v in x:
    k = k * v + 1
    if k > 99:
        break
else:
    k = k * k
return k

# variable first set in a loop
for i in range(7):
    y = k * x[i % 5] * i
return y * y

# zero that becomes an array
s = 0
for i in range(9):
    s = s + np.sin(i * k * x)
return s @ x

# zip, enumerate, reversed
for i, (a, b) in enumerate(zip(x, reversed(x)), 1):
    k += i * a * b * b
return k

# unpacking
a, b, *rest = x
c, d = rest[1:]
return k * a * b + c / d

# rows of a matrix
for a, b in np.outer(x, [k, 1.0]):
    k = k * 0.5 + a * b
return k

# append
xs = [k]
for i in range(12):
    xs.append(xs[-1] * x[i % 5] + xs[i // 2])
return np.array(xs) @ np.arange(13.0)

# append arrays
ys, y = ([], x)
for _ in range(8):
    y = np.sin(y * k)
    ys.append(y)
return np.sum(np.stack(ys) ** 2) + ys[2][1]

# append under a branch
ys = []
for v in x:
    if v > 0.4:
        ys.append(v * k)
return sum(ys) * len(ys) + np.mean(ys) + max(ys)

# stores to a list
ys = [0.0] * 5
for i in range(14):
    ys[i % 5] = ys[i % 5 - 1] * k + x[i % 5]
return sum(ys)

# comprehensions
return sum((v * k for v in x if v > 0.3)) * max([k * v for v in x]) + sum([k ** n for n in range(9)])

# dict and named tuple
d = {'p': Pair(k, x)}
d['q'] = d['p'].right * d['p'].left
return sum([v[1].sum() for v in d.values()])

# closures
return scaler(k)(x).sum() * (lambda z, w=x[0]: z * w * k)(k)

# inner function with nonlocal
total = 0.0
def add(v):
    nonlocal total
    total = total * k + v
for v in x:
    add(v)
return total

# methods and properties
b = Body(k, x[0])
for v in x:
    b.kick(v)
    b.position += v * b.speed
return b.energy

# operators of a class
p = Vec(k, 1.0)
for v in x:
    p = p + v * -Vec(p.y, p.x)
return abs(p) + p[1] + Scaled(k, k)(x[0])

# recursion on an integer
return power(k, 5) * x[0]

# element stores
y = np.zeros(9)
y[0] = k
for i in range(1, 9):
    y[i] = y[i - 1] ** 2 * x[i % 5] + k
return y.sum()

# overwriting what was read
y = x * k
z = y * y
y[1:] = 7.0
y *= z
return y @ y

# a constant that is overwritten
c, s = (np.ones(5), 0.0)
for i in range(7):
    s += k * (c @ x)
    c[i % 5] += i
return s

# overlapping slices
y = x * k
for _ in range(6):
    y[1:] += y[:-1] * y[1:] * 0.1
return y.sum()

# stores through views
m = np.outer(x, x)
row, column = (m[1], m.T[2])
row *= k
column[1:][0] *= row[0]
return (m * m).sum()

# two names
y = x * 1.0
z = y
z[0] = k * y[1]
y += z
return z @ z

# swapped buffers
old, new = (x * 1.0, np.zeros(5))
for _ in range(7):
    new[1:-1] = old[1:-1] + k * old[2:] * old[:-2]
    old, new = (new, old)
return old @ new

# a fresh copy each step
u = x
for _ in range(7):
    v = u.copy()
    v[1:] += k * u[:-1] ** 2 * 0.1
    u = v
return u.sum()

# a stencil
u = np.sin(np.outer(np.arange(12.0), np.resize(x, 40)))
for _ in range(5):
    u[1:-1, 1:-1] += 0.1 * k * (u[2:, 1:-1] + 3 * u[:-2, 1:-1] - u[1:-1, 2:] / k - 4 * u[1:-1, 1:-1])
return np.mean(u * u)

# a lopsided stencil with weights
u, w = np.sin(np.outer(x, np.arange(20.0))).flatten(), np.linspace(0, 1, 97)
for _ in range(5):
    u[2:-1] = 0.3 * (u[3:] + k * u[:-3] + 2 * u[1:-2]) + w * u[2:-1] ** 2 * 0.1
return np.mean(u * u)

# a helper with an output
y, d = (x[:2].copy(), np.empty(2))
for _ in range(9):
    rates(y, k, d)
    y += 0.1 * d
return y @ y

# repeated indices
i = np.array([0, 3, 0, 0])
y = x * k
y[i] = x[:4] ** 2
y[i] += x[i]
np.add.at(y, i, k * x[1:])
return y @ y

# masks
y = x * k
y[x > 0.5] = k
y[y < 0.3] *= 2
return y @ x + np.sum(x[x > 0.4] ** 2) + x[x < 0.6].mean()

# slices of changing length
for i in range(1, 6):
    k = k * 0.3 + x[:i] @ x[5 - i:] + (x[:i] * x[:1]).sum()
return k

# out=
y = np.empty(5)
np.multiply(x, k, out=y)
np.sin(y, y)
y[:2].fill(k)
np.copyto(y[3:], x[:2])
return y @ y

# a store to the argument
x[0] = k * x[1]
x *= x
return x.sum()

# a global buffer
scratch[:] = k * x
scratch[0] *= scratch[1]
return scratch @ data

# a global variable
global stash
stash = k * x
return (lambda: stash @ stash)()

# a singular point in an arm not taken
s = 0.0
for i in range(5):
    for j in range(5):
        d = np.sqrt((x[i] - x[j]) ** 2 * k)
        if d > 0:
            s += 1 / d
return s

# rows that are appended as tuples
rows, y = [], x[:2]
for i in range(30):
    y = y * k
    rows.append((0.1 * i, y[0], y[1]))
t, a, b = np.array(rows).T
return (t * a) @ b + rows[-1][1] + sum([r[2] for r in rows[3:]])

# a Kalman filter
mean, spread, total = np.zeros(2), np.eye(2), 0.0
for seen in np.outer(data, [1.0, 2.0]):
    spread = spread + np.diag(k * x[:2])
    wider, gap = spread + np.eye(2), seen - mean
    gain = np.linalg.solve(wider, spread).T
    total += np.log(np.linalg.det(wider)) + gap @ np.linalg.solve(wider, gap)
    mean, spread = mean + gain @ gap, (np.eye(2) - gain) @ spread
return total

# bodies that skip themselves
bodies = [Body(v) for v in x[:3]]
for _ in range(7):
    for one in bodies:
        for other in bodies:
            if one is not other:
                one.kick(k * (other.position - one.position))
        one.position += 0.1 * one.speed
return sum(body.energy for body in bodies)

# lists that are joined
a = [k] + list(x)
a += [k * k]
a.extend((x[0], 1.0))
b = tuple(a[::2]) + (k,) * 2
return math.prod(b) + min(a) * max(k, x[1], 0.1) * a.copy()[-3]

# questions about values
assert len(x) == 5, f"{len(x)} is too many"
y = k if isinstance(k, float) and not isinstance(x, list) and 3 in (2, 3) else 0
if any(v > 0.8 for v in x) and not all([v > 0.3 for v in x]) and callable(power):
    y = y * x[1]
return y * getattr(Body(k), "position") * (x.dtype == float)

# the clock
started = time.perf_counter()
return k * x[0] * (time.perf_counter() >= started and time.time() > 0)

# single precision on the way
return float(k) * np.sum(x * data.astype(np.float32))
""")
#: The tape takes these.
ON_TAPE = bodies("""
# recursion on a float
return halve(k + x[0])

# generators
return sum(squares(x * k)) + sum(map(scaler(k), x)) + functools.reduce(lambda a, b: a * b, x)

# itertools
return sum((a * b for a, b in itertools.combinations(x, 2))) + list(itertools.accumulate(x * k))[2]

# try and with
try:
    with contextlib.suppress(KeyError):
        k = k * k
        {}[0]
    1 / 0
except ZeroDivisionError:
    return k * x[0]

# star arguments
return math.hypot(*x) * Body(**{'position': k}).energy * functools.partial(power, k)(2)

# sorting
return sorted(x * k)[1] * min(x, key=lambda v: -v) * sorted([Pair(v, k) for v in x])[0].left

# queues and tables
q = collections.deque(x)
q.append(k)
table['a'] = q.pop() * q.popleft()
return table.get('a') * k

# two names that a loop makes one
a, b = (x * k, np.ones(5))
for _ in range(6):
    b[1:] = np.sin(a[:-1])
    a = b
return a @ x

# a store through reshape
m = np.outer(x, x)
m.reshape(-1)[::6] *= k
m.ravel()[1] = k
return (m * m).sum()

# an alias chosen by a branch
a, b = (x * k, x * x)
c = a if x[0] > 0 else b
c[0] = k * k
return a @ b

# a list of one changing array
y, ys = (x * 1.0, [])
for _ in range(6):
    ys.append(y)
    y *= k
return np.sum(ys)

# broadcast and sliding views
y = x * 1.0
b = np.broadcast_to(y, (3, 5))
y[0] = k
return (b * b).sum() + b[1, 2]

# a constant shuffled later
i = np.arange(5)
y = x[i] * data * k
np.random.default_rng(0).shuffle(i)
return y @ x[i]

# sorting in place
y = -x * k
y.sort()
m = np.outer(x, x)
np.fill_diagonal(m, k)
return y @ m @ data

# match
match Pair(k, x):
    case Pair(a, b) if a > 0:
        return a * b[0]

# replace and copy
return dataclasses.replace(Body(k), speed=x[0] * k).energy

# a library call off the path
note = f'{k:.2f} {np.median(x * k)}'
return k * x[np.argsort(x)[1]] * bool(note)

# a library call on constants
return k * np.median(data) * x @ np.fft.fft(data).real
""")


@pytest.fixture(scope="module")
def notebook():
    notebook = Notebook("auto")
    notebook.run(SHARED)
    return notebook


def define(notebook, body):
    notebook.run("\n    ".join(["def f(k, x):", *body.splitlines()]))
    return notebook["f"]


ARGUMENTS = 0.7, np.array([0.31, 0.83, 0.57, 0.22, 0.68])


@pytest.mark.parametrize("name", ON_GRAPHS)
def test_both_ways_agree_with_finite_differences(notebook, name):
    function = define(notebook, ON_GRAPHS[name])
    with graphs_only():
        assert_gradient(function, *ARGUMENTS)
    with tape_only():
        assert_gradient(function, *ARGUMENTS, second_order=True)


@pytest.mark.parametrize("name", ["a stencil", "a lopsided stencil with weights"])
def test_a_stencils_adjoint_is_gathered_in_one_pass(notebook, name):
    define(notebook, ON_GRAPHS[name])
    notebook.run("from cellgraph import grad")
    assert "padded" in notebook.graph("grad(f)(0.7, data)", "python")


#: Bodies of `f(k, x)` that would have another value if flattening took an object for something simpler.
EASILY_MISTAKEN = bodies("""
# an attribute of a library's object
return k * x[0] * (2 if x.dtype.names is None and slice(3).start is None else 3)

# the name of a class
return k * x[0] * (2 if type(Vec(k, k)).__name__ == "Vec" else 3)

# an attribute of a metaclass
return k * x[0] * (2 if Scaled.__base__ is Vec else 3)

# a class method through super
return k * x[0] * Grandchild().inherited()

# a value that changes during a loop over items
d, s = {"a": x[0], "b": x[1]}, 0.0
for key, value in d.items():
    s, d["b"] = s + value, value * k
return s

# a view of a dict that grows
d = {"a": x[0]}
values, d["b"] = d.values(), k
return sum(values) * len(values)

# where with out
out = np.full(5, 7.0)
np.floor(data * 9, out=out, where=data > 0.4)
return k * out @ x

# a list of an array's integers
return k * x[0] * (2 if isinstance(np.arange(3).tolist()[1], int) else 3)

# a search for a tuple
return k * x[0] * (2 if (k, 1) in [(x[0], 1), (k, 1)] else 3)

# the text of a named tuple
return k * x[0] * len(f"{[Pair(1, 2)]}")

# a named tuple after a percent sign
return k * x[0] * len("%s" % (Pair(1, 2),))
""")
FAMILY = """
class Parent:
    scale = 2.0
    @classmethod
    def unit(cls): return cls.scale
class Child(Parent):
    def inherited(self): return super().unit()
class Grandchild(Child):
    scale = 5.0
"""


@pytest.mark.parametrize("name", EASILY_MISTAKEN)
def test_objects_keep_their_meaning(name):
    notebook = Notebook("interpret")
    notebook.run(SHARED + FAMILY)
    assert_gradient(define(notebook, EASILY_MISTAKEN[name]), *ARGUMENTS)


@pytest.mark.parametrize("name", ON_TAPE)
def test_the_tape_agrees_with_finite_differences(notebook, name):
    assert_gradient(define(notebook, ON_TAPE[name]), *ARGUMENTS, second_order=True)
