"""What generated sessions are made of."""
# ruff: noqa: E501 - The templates read best as rows.

PRELUDE = """
import bisect, cmath, functools, heapq, itertools, math, random
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass
import numpy as np

class Noisy:
    def __init__(self, name): self.name = name
    def __repr__(self): return f"Noisy({self.name})"
    def __del__(self):
        log.append(("drop", self.name))
        globals()["drops"] += 1

class Manager:
    def __init__(self, swallows): self.swallows = swallows
    def __enter__(self): return len(log)
    def __exit__(self, kind, error, traceback):
        log.append(kind)
        return self.swallows

class Vec:
    gain = 2
    def __init__(self, x, y=1.5): self.x, self.y = x, y
    def __repr__(self): return f"Vec({self.x}, {self.y})"
    def __add__(self, other): return Vec(self.x + other.x, self.y + other.y)
    def __mul__(self, k): return Vec(self.x * k % 50, self.y)
    __rmul__ = __mul__
    def __neg__(self): return Vec(-self.x, self.y)
    def __lt__(self, other): return self.x < other.x
    def __call__(self, k): return self.y + k
    def __getitem__(self, k): return (self.x, self.y)[k]
    def dot(self, other): return self.x * other.x % 100 + self.y
    def push(self, k): self.x += k
    @property
    def size(self): return abs(self.x) + self.gain
    @size.setter
    def size(self, value): self.x = value

class Spin(Vec):
    def __init__(self, x):
        super().__init__(x, 0.25)
        self.turns = 0
    def dot(self, other):
        self.turns += 1
        return super().dot(other) - 1

@dataclass
class Body:
    x: float
    y: float = 0.5

class Slotted:
    __slots__ = ("x", "y")
    def __init__(self, x): self.x = self.y = x

Pair = namedtuple("Pair", "x y")

def poke(value):
    globals()["g"] = value
    return 1

CHANGES = {9: "g = 40", 10: "twice = abs", 11: "line = line[::-1]", 12: "Vec.gain = 0.5", 13: "len(items) < 9 and items.append(2.5)"}
def meddle(i):
    exec(CHANGES.get(i, ""), globals())
    return 1

def counter(start):
    def step(by):
        nonlocal start
        start += 1
        return start + by
    return step

def logged(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs): return f(*args, **kwargs) + 1
    return wrapper

def blend(x, y=2, *rest, scale=1): return (x + y + len(rest)) * scale
def twice(x): return x + x
def filled(array, value):
    array[:] = value
    return array
def depth(n, x): return x if n <= 0 else depth(n - 1, x + 1) - depth(n - 3, 0.5)
def walk(n):
    yield n
    if n > 0:
        yield from walk(n - 2)
        for x in walk(n - 3): yield x / 2
@functools.cache
def cached(n): return n if n < 2 else cached(n - 1) + cached(n - 2)

random.seed(1); np.random.seed(2)
rng = np.random.default_rng(3)
log, g, h, drops = [], 3, 0.5, 0
items, pairs, rows = [3, 1, 4, 1, 5], [(1, 2.5), (3, 4.5), (5, 6.5)], [[1, 2, 3], [0.5, 1.5, 2.5]]
table, tally, groups, seen, queue, heap = {1: 2.5, "a": 3}, Counter(), defaultdict(list), {1, 2}, deque([1, 2], 9), [4]
line, ints, grid, cube = np.arange(6.0), np.arange(6) % 4, np.arange(36.0).reshape(6, 6) / 7, np.ones((2, 6, 3))
field, small = np.linspace(-2, 3, 700), np.array([[2.0, 1, 0], [0.5, 3, 1], [0, 1, 4]])
crowd, tick, options = [Vec(1), Spin(2), Vec(0.5)], counter(5), {"scale": 2}
"""

#: How a frame starts the variables that it uses.
START = {
    "a": "0", "b": "1", "c": "0.5", "d": "2", "o": "None", "p": "None", "z": "1j", "s": "'ab'", "xs": "[1, 2.5]",
    "u": "line * 2", "v": "np.ones(3)", "m": "grid + 1", "w": "field", "e": "Vec(2)", "f": "twice",
}  # fmt: skip

#: For each sort: its leaves, and then its other templates.
SORTS = {
    # Variables that hold numbers.
    "V": (["a", "b", "c", "d"], []),
    # Real numbers.
    "N": (
        ["$V$", "$V$", "$V$", "i", "i", "g", "h", "drops", "1", "2", "7", "-3", "0.5", "1e-3", "True"],
        [
            "($N$ + $N$)", "($N$ + $N$)", "($N$ - $N$)", "($N$ * $N$ % 1000)", "($N$ / (i - 11))", "($N$ // 3)", "($N$ % 2.5)",
            "(0 - $N$)", "($I$ ** 2)", "(abs($N$) ** 0.5)", "($N$ if $T$ else $N$)", "($N$ or $N$)", "min($N$, $N$)", "max($N$, $N$)",
            "abs($N$)", "int($N$)", "float($N$)", "round(float($N$))", "round($N$ + 0.0, 2)", "divmod($N$, 7)[$B$]", "$I$", "$I$", "($I$ << $I$)", "($I$ & 5 ^ i | 8)",
            "(2**62 * (i // 9) // 2**61)", "(1e308 * (i // 12) * 10 // 1e307)", "(lambda x: x + $V$)($N$)", "($N$, $N$)[1]", "$F$($N$)", "$F$($N$)",
            "math.$math$($N$ / 50)", "math.sqrt(abs($N$))", "math.log(14 - i)", "math.hypot(*$P$)", "math.atan2($N$, $N$)", "math.floor($N$)", "math.gcd(i, $I$)",
            "np.$ufunc$($N$ / 50)", "np.float32($N$)", "np.int8(i * 9)", "(np.uint8(200) + np.uint8(i * 5))", "np.maximum($N$, $N$)", "abs($Z$)", "$Z$.imag",
            "$L$[$B$]", "$L$[-1]", "items[i % 5]", "rows[$B$][i % 3]", "len($L$)", "$fold$($L$)", "$fold$($G$)", "$L$.count(1)", "$P$[$B$]",
            "$fold$(x + $N$ for x in $X$)", "sum(x * y % 9 for x in $L$ for y in range(3) if x > y)", "sum(map($F$, $L$))", "next($G$)",
            "table.get($K$, $N$)", "table.setdefault($K$, $N$)", "table.pop($K$, 0)", "tally[$K$]", "len(groups[$K$])", "sum(table.values())", "len(seen)", "queue[0]", "heap[0]",
            "len($S$)", "ord($S$[0])", "$S$.find('b')", "$O$.x", "$O$.y", "$E$.size", "$E$.dot($E$)", "$E$($N$)", "$E$[$B$]",
            "blend($N$, *$L$)", "blend(*$P$, **options)", "blend(y=$N$, x=$N$)", "depth($I$, $N$)", "cached(i)",
            "$A$[$I$]", "line[i // 2]", "$M$[$I$, -1]", "$M$[$I$][$I$]", "cube[$B$, $I$, 2]", "$M$.shape[0]", "$A$.$reduce$()", "np.$reduce$($M$)", "$W$.$reduce$()", "$W$[i * 7]",
            "np.dot($A$, $A$)", "($U$ @ $U$)", "np.linalg.norm($U$)", "np.linalg.det(small)", "np.trace($M$)", "len($A$[$A$ > 2])", "np.count_nonzero($A$)", "np.interp($N$, line, $A$)",
            "random.random()", "random.gauss(0, 1)", "random.choice($L$)", "random.uniform(1, $N$)", "np.random.rand()", "np.random.normal($N$)", "np.random.choice($A$)", "rng.random()", "rng.poisson(3)",
        ],
    ),
    # Indices below 6, and below 2.
    "I": (["0", "2", "5", "i % 6", "i % 6", "i % 3", "-1 % 6"], ["random.randrange(6)", "np.random.randint(6)", "rng.integers(6)", "ints[i % 6]", "int(abs($N$)) % 6", "$A$.argmax()"]),
    "B": (["0", "1", "i % 2"], ["int($T$)"]),
    "Z": (["z", "1j", "(0.5 - 2j)"], ["($Z$ * $Z$ / 9)", "($Z$ + $N$)", "complex($N$, 1)", "cmath.exp(1j * $N$)", "np.conj($Z$)", "($Z$ / (i - 13))"]),
    # Tests.
    "T": (
        ["i % 3 == 0", "i == 9", "i > 6", "i < 12", "o is None"],
        [
            "$N$ < $N$", "$N$ >= $N$", "$N$ == $N$", "bool($N$)", "not $N$", "0 < $N$ <= 5", "($T$ and $T$)", "($T$ or $T$)", "isinstance($N$, $class$)", "isinstance($O$, Spin)",
            "type($N$) is int", "$I$ in $L$", "$K$ in table", "$K$ not in seen", "$S$ < $S$", "$S$ == 'ab'", "'b' in $S$", "($I$, 1) < ($I$, $B$)", "$E$ < $E$",
            "any(x > $N$ for x in $X$)", "all(x < 9 for x in $L$)", "bool(($A$ > $N$).any())", "bool(np.all($M$ > 0))", "np.allclose($U$, $U$)", "math.isnan($N$)", "bool(queue)", "p is o",
        ],
    ),
    # Lists of at least two numbers.
    "L": (
        ["xs", "items", "rows[0]"],
        [
            "[$N$, $N$]", "[$N$, $N$, 3]", "($L$ + $L$)[:7]", "([$N$] * 3)", "$L$[::-1]", "$L$[:4]", "$L$.copy()", "sorted($L$)", "sorted($L$, key=$F$)", "list($P$)", "$A$.tolist()",
            "[x + $N$ for x in $L$]", "[$N$ for x in range(3)]", "([x for x in $X$ if $T$] + [0, 1])", "list(map($F$, $L$))", "(list($G$) + [0, 1])", "(list(filter($F$, $L$)) + [0, 1])",
            "[x - y for x, y in zip($L$, $L$)]", "random.sample($L$, 2)", "list({x % 3: x for x in range(i + 2)}.values())",
        ],
    ),
    "P": (["pairs[i % 3]", "(1, 2.5)"], ["($N$, $N$)", "Pair($N$, $N$)", "divmod(i, 3)", "tuple($L$[:2])", "$M$.shape"]),
    "K": (["1", "i % 4", "'a'", "(i % 2, 1)"], ["$S$", "int($I$)", "(int($I$), $S$)", "1.0", "True", "np.int64(1)"]),
    "S": (["s", "'ab'", "'abc'[i % 3]"], ["($S$ + $S$)[:6]", "f'{$I$}b'", "f'{i:3d}{$N$ + 0.0:.2f}'[:6]", "str(i)", "$S$.upper()", "$S$[::-1]", "'-'.join(x for x in $S$)[:6]", "chr(97 + i)", "('%d' % i)", "($S$ * 2)[1:7]"]),
    # Instances: with operators, and any.
    "E": (["e", "crowd[i % 3]", "crowd[0]"], ["Vec($N$)", "Vec(*$P$)", "Spin($N$)", "($E$ + $E$)", "($E$ * 3)", "(2 * $E$)", "(-$E$)", "min($E$, $E$)", "random.choice(crowd)"]),
    "O": (["$E$"], ["Body($N$)", "Body(y=$N$, x=1)", "Slotted($N$)", "Pair($N$, 2)"]),
    # Functions of one number.
    "F": (["f", "twice", "abs", "tick", "blend"], ["(lambda x: x - $N$)", "counter($N$)", "functools.partial(blend, $N$)", "functools.partial(blend, scale=2)", "logged(twice)", "$E$", "(twice if $T$ else abs)"]),
    # Iterables of numbers, and generators among them. The writer adds the session's own.
    "X": (["range(3)", "items", "line"], ["range(i + 1, 0, -2)", "tuple($L$)", "$P$", "$A$.copy()", "reversed(items)", "$G$", "map($F$, items)", "list(table.values())", "{1: 2, 3: 4}", "sorted(seen, key=str)[:0] + [1]"]),
    "G": (["(x + 1 for x in items)"], []),
    # Arrays: of 6, 3, 6 by 6 and 700 elements.
    "A": (
        ["u", "line", "ints", "grid[i % 6]"],
        [
            "($A$ $op$ $A$)", "($A$ $op$ $N$)", "($N$ $op$ $A$)", "($A$ / (line - i + 14))", "(0 - $A$)", "np.$ufunc$($A$ / 50)", "np.abs($A$)", "($A$ ** 2 % 90)", "np.where($A$ > $N$, $A$, $N$)", "np.clip($A$, -1, 9)",
            "np.minimum($A$, $A$)", "$A$[::-1]", "$M$[:, $I$]", "$M$.T[$I$]", "$W$[i : i + 12 : 2]", "$A$[ints]", "np.roll($A$, i)", "$A$.copy()", "$A$.astype($dtype$)", "$M$.$reduce$(axis=$axis$)",
            "($M$ @ $A$ / 99)", "np.cumsum($A$)", "np.sort($A$)", "np.argsort($A$, kind='stable')", "np.concatenate([$U$, $U$])", "np.zeros(6, $dtype$)", "np.full(6, $N$)", "np.ones_like($A$)", "np.linspace(0, $N$, 6)",
            "np.diag($M$)", "np.tile($U$, 2)", "np.diff($W$[:7])", "np.random.rand(6)", "rng.normal(size=6)", "np.random.permutation(6)", "np.round($A$, 1)", "(($A$ > 1) * $A$)", "np.array([$N$ for x in range(6)])",
        ],
    ),
    "U": (["v", "small[i % 3]", "cube[1, i % 6]"], ["np.array([$N$, $N$, 1.0])", "($U$ $op$ $U$)", "($U$ * 0.5)", "np.cross($U$, $U$)", "(small @ $U$ / 9)", "np.linalg.solve(small, $U$)", "$A$[1:4]", "$A$[::2]", "np.$ufunc$($U$ / 9)", "np.linalg.inv(small)[0]"]),
    "M": (
        ["m", "grid"],
        [
            "($M$ $op$ $M$)", "($M$ $op$ $A$)", "($A$[:, None] $op$ $A$)", "($M$ * 0.5)", "$M$.T", "$M$[::-1]", "np.outer($A$, line)", "($M$ @ grid / 99)", "np.roll($M$, 1, $axis$)", "$W$[:36].reshape(6, 6)",
            "np.eye(6)", "$M$.astype($dtype$)", "np.where($M$ > 2, $M$, 0)", "($M$ - $M$.mean(axis=$axis$, keepdims=True))", "$M$[ints]", "np.stack([$A$] * 6)", "np.$ufunc$($M$ / 50)", "np.meshgrid(line, $A$)[$axis$]",
        ],
    ),
    "W": (["w", "field"], ["($W$ $op$ $W$)", "($W$ $op$ $N$)", "np.$ufunc$($W$ / 50)", "np.roll($W$, -1)", "$W$[::-1]", "np.where($W$ > 0, $W$, 0.5)", "($W$ - $W$.mean())", "rng.random(700)", "$W$.astype(np.float32)", "np.sqrt($W$ + 2 - i // 12)"]),
    "op": (["+", "+", "-", "*"], []),
    "axis": (["0", "1"], []),
    "math": (["sin", "cos", "tanh", "atan", "erf", "fabs", "exp"], []),
    "ufunc": (["sin", "cos", "tanh", "arctan", "exp", "floor", "sign", "square"], []),
    "reduce": (["sum", "sum", "mean", "max", "min", "std", "argmin"], []),
    "fold": (["sum", "sum", "min", "max"], []),
    "dtype": (["float", "float", "np.float32", "int", "np.int32"], []),
    "class": (["int", "float", "(int, np.integer)", "np.floating"], []),
}  # fmt: skip

#: A session draws most of its statements and expressions from a few of these, so that regions stay native.
THEMES = {
    "numbers": [
        "$V$ = $N$", "$V$ = $N$", "$V$ += $N$", "$V$ -= $N$", "$V$, $V$ = $N$, $N$", "h = $N$", "g += 1", "z = $Z$", "$V$, $V$ = $P$",
        "log.append($N$)", "log.append((i, $V$))", "assert i != 13, $V$", "$V$ = (d := $N$) + 1",
        "$V$ = np.float64($N$) / (i - 11)", "log.append(g + $N$)",
    ],
    "host": ["print(i, $N$)", "$V$ = poke($N$)", "$V$ += meddle(i) + g", "$V$ += meddle(i) + twice($N$) + line[1] + crowd[0].size", "o = None", "o = Noisy(i)", "p = o", "o, p = p, o", "o = [$V$, o]", "p = (o, $V$)", "p = grid[i % 3]", "table['n'] = len([Noisy(i)])"],
    "containers": [
        "xs = $L$", "items[i % 5] = $N$", "$L$[$B$] += $N$", "len(xs) < 9 and xs.append($N$)", "len(xs) > 5 and xs.pop($B$)", "xs[:2] = $P$", "xs.sort()", "xs.reverse()", "rows[$B$][0] = $N$",
        "$V$, *xs = $L$ + [1]", "table[$K$] = $N$", "tally[$K$] += 1", "groups[$K$].append($N$)", "seen.add($K$)", "seen.discard($K$)", "queue.append($N$)", "queue.rotate(1)", "queue.appendleft(queue.pop())",
        "heapq.heappush(heap, $I$)", "len(heap) > 1 and heapq.heappop(heap)", "s = $S$", "random.shuffle(xs)", "log.append($L$)", "log.append({$K$: $S$ for x in 'ab'})", "tally.update(Counter($K$ for x in $L$))", "del table[$K$]; table[1] = 0",
    ],
    "objects": [
        "e = $E$", "$E$.x = $N$", "e.y += $N$", "$E$.push($N$)", "e.size = $N$", "crowd[i % 3] = $E$", "p = $O$", "log.append($O$.x)", "crowd.sort()", "f = $F$", "log.append($E$)", "e.gain = $I$",
        "def f(x, k=$N$): return x + k + $V$", "Vec.gain = i // 8", "p = $G$",
    ],
    "arrays": [
        "u = $A$", "v = $U$", "m = $M$", "w = $W$", "line[i % 6] = $N$", "grid[1, $I$] += 1", "$A$[$I$] = $N$", "u = u + 0.0; u $op$= $A$", "line[1:] = $A$[:-1]", "line[::-1] -= $A$ / 9", "grid[$I$] = $A$", "grid[:, $I$] *= 0.5",
        "grid[1:-1, 1:-1] = ($M$[2:, 1:-1] + grid[1:-1, :-2]) / 3", "line[$A$ > 3] = $N$", "line[ints] += $A$", "$V$, $V$, $V$ = $U$", "cube[$B$, $I$] = $U$", "field[1:] += $W$[:-1] / 50", "np.add($A$, 1, out=line)", "log.append($A$)",
        "np.random.shuffle(line)", "v = v + 0.0; v += $U$ / 9", "m = $M$; m[0, 0] = i",
        "field $op$= $W$", "field[9:] /= $W$[9:] * (i - 12)", "w = w * 1e307; w $op$= $N$", "w = field.copy(); field[1:] = w[:-1] * 1e25",
    ],
}  # fmt: skip
#: Marks of the templates that belong to a theme. Any other is common to all.
MARKS = {
    "containers": ("$L$", "$K$", "$S$", "$X$", "table", "seen", "queue", "heap", "rows", "items"),
    "objects": ("$E$", "$O$", "$F$", "$G$", "blend", "depth", "cached", "Pair"),
    "arrays": ("$A$", "$M$", "$U$", "$W$", "cube", "small", "line", "ints"),
}

LOOPS = [
    "for $V$ in range(3):", "for $V$ in $X$:", "for $V$ in $X$:", "for $V$ in $G$:", "for $V$, $V$ in enumerate($X$, 1):", "for $V$, $V$ in zip($X$, range(9)):",
    "for $V$, $V$ in pairs:", "for p in small:", "for $V$ in reversed(range(i)):", "for e in crowd[:]:", "for p, $V$ in list(table.items()):",
]  # fmt: skip
FAILURES = ["1 / (i - 9)", "line[6 * (i == 12)]", "math.prod([1, None][: 1 + (i == 10)])", "table[1 if i < 11 else 99]", "pass"]  # fmt: skip

#: What a cell between two runs may do.
DISTURBANCES = [
    "g = 2.5", "g = 2**70", "h = np.float32(0.25)", "h = 7", "del h", "items = [2.5, 1, True, 4, 9.0]", "items = rows[0] = xs = [5, 4, 3, 2, 1]", "pairs = [[1, 2], [3, 4], [5, 6]]",
    "line = line.astype(np.float32)", "line = grid[:, 2]", "line = np.arange(12.0)[::-2]", "line[3] = np.nan", "line[1] = np.inf", "line.flags.writeable = False", "line = np.ma.array(line)", "line = grid[0] = np.arange(6)",
    "grid = np.asfortranarray(grid)", "grid = grid.T", "grid = grid[:5]", "ints = ints.astype(np.uint8)", "field = np.linspace(0, 1, 700, dtype=np.float32)", "field[600] = 1e300", "small = small.astype(int)", "small[1] = small[0]",
    "np.seterr(all='raise')", "np.seterr(all='ignore')", "np.seterr(under='warn')", "rng = np.random.Generator(np.random.MT19937(4))", "random.seed(9); np.random.seed(9)",
    "def twice(x): return x * 2.5", "twice = math.fabs", "twice.__code__ = (lambda x: x - 1).__code__", "blend.__defaults__ = (0.5,)", "blend.__kwdefaults__['scale'] = 3", "blend = logged(blend)", "del twice",
    "def abs(x): return 1", "max = min", "def sum(xs): return len(list(xs))", "len = lambda x: 2", "range = lambda *a: [0, 1, 2, 9, 12]", "tick = counter(0.5)", "cached.cache_clear()", "options['y'] = 4",
    "Vec.dot = lambda self, other: 5", "Vec.gain = 0.5", "del Vec.__lt__", "Vec.x = property(lambda self: 3, lambda self, x: None)", "crowd[0].dot = lambda other: 7", "crowd[1].__class__ = Vec", "del crowd[2].y", "crowd[2] = Body(1)",
    "Vec.__getattr__ = lambda self, name: 1", "Spin.__add__ = lambda self, other: NotImplemented", "Body.__init__.__defaults__ = (4,)", "vars(crowd[0])",
    "table = defaultdict(int, table)", "table = Counter(table)", "seen = frozenset(seen)", "groups.default_factory = None", "queue = deque([3.5], 2)",
]  # fmt: skip
