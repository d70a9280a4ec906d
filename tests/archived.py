"""A notebook that uses every kind of record, and ways to make an archive that `save` would not."""

import io
import json
import zipfile

from cellgraph.session.archives import container

#: api/fixtures/version1.cellgraph is `everything` from these cells. Never write that file again.
CELLS = [
    """
    import abc, collections, dataclasses, functools, math, random, types, typing
    import numpy as np
    from math import sqrt
    import cellgraph
    GAIN, calls = 0.5, 0
    Point = collections.namedtuple("Point", "x y", defaults=[7])
    class Span(typing.NamedTuple):
        low: float
        high: float
        def width(self): return self.high - self.low
    @dataclasses.dataclass(frozen=True, order=True)
    class Settings:
        steps: int = 40
        tags: list = dataclasses.field(default_factory=list)
    class Diverged(ValueError):
        pass
    """,
    """
    class Layer(abc.ABC):
        made = 0
        def __init__(self, size): self.size = size
        @abc.abstractmethod
        def apply(self, x): ...
        @property
        def double(self): return 2 * self.size
        @staticmethod
        def half(x): return x / 2
        @classmethod
        def named(cls): return cls.made
    class Scale(Layer):
        __slots__ = ("data",)
        def __init__(self, data):
            super().__init__(len(data))
            self.data, self.__shift = data, 0.25
        def apply(self, x: float) -> float:
            total: float = self.__shift
            for i in range(self.size):
                total += self.data[i] * x
            return total
        def __call__(self, x): return self.half(self.apply(x))
        def __mul__(self, k): return Scale(self.data * k)
    def counter(start):
        def bump():
            nonlocal start
            start += 1
        return bump, lambda: start
    """,
    """
    def orbit(x, settings=Settings(), *, rate=-1.5):
        '''Docs.'''
        global calls
        calls += 1
        for _ in range(settings.steps):
            x = GAIN * sqrt(x * x + 1) + layer(x) / rate
        if not math.isfinite(x):
            raise Diverged("at {:.1f}".format(x))
        return x
    def cube(x): return layer.apply(x) * x * x
    flat = np.arange(8.0) / 8
    layer = Scale(flat[1:6:2])
    frozen = np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3))
    frozen.flags.writeable = False
    loop = [1]
    loop.append(loop)
    data = {
        "plain": [None, True, -0.0, 2**80, -math.inf, 1 - 2j, "\\udc80\\u00e9"],
        "others": [b"\\0", range(1, 9, 2), slice(2), np.dtype("f4"), np.float64],
        "nested": {(1, "a"): [Point(1.0), Point(2.0, 3)], Span(0.0, 1.5): ({1, 2}, frozenset({3}))},
        "kinds": [
            collections.deque([1], 3), collections.Counter("aab"), collections.OrderedDict(a=1),
            collections.defaultdict(list, a=[1.0]), types.SimpleNamespace(k=1), Settings(3, ["t"]),
        ],
        "numpy": [np.float32(0.1), np.uint8(3), np.True_, np.complex64(1j), frozen],
        "arrays": [np.zeros((0, 2)), np.array(1.5), np.array(["ab", "c"]), np.eye(3)[::-1, 1]],
    }
    everything = {
        "data": data, "loop": loop, "flat": flat, "layer": layer, "orbit": cellgraph.jit(orbit),
        "counter": counter(4), "slope": cellgraph.value_and_grad(cube), "method": layer.apply,
        "partial": functools.partial(orbit, rate=4.0), "library": [np.abs, math.sqrt, max],
        "generators": [np.random.default_rng(1), np.random.RandomState(2), random.Random(3)],
    }
    """,
]


def behaviour(everything):
    """What can be seen of it, as text. It changes the object."""
    layer, (bump, read), data = everything["layer"], everything["counter"], everything["data"]
    seen = [data, everything["orbit"](0.5), everything["partial"](0.5), everything["slope"](0.5)]
    everything["flat"][3] = 2.0
    bump()
    seen += [everything["method"](1.0), (layer * 2)(1.0), layer.double, layer.named(), read()]
    seen += [everything["loop"][1] is everything["loop"], [*data["nested"]][1].width()]
    seen += [(x.flags.writeable, x.strides) for x in (data["numpy"][-1], data["arrays"][-1], layer.data)]
    seen += [f(x) for f, x in zip(everything["library"], (-2, 4, [1, 2]), strict=True)]
    return ascii(seen + [generator.random() for generator in everything["generators"]])


def members_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name != container.CHECKSUMS}


def sealed(members):
    return io.BytesIO(container.zipped(members | {container.CHECKSUMS: container.checksums(members)}))


def forged(objects, members=(), **entries):
    manifest = {"format": container.FORMAT, "version": 1, "root": {"ref": 0}, "objects": objects, **entries}
    return sealed({container.MANIFEST: json.dumps(manifest).encode(), **dict(members)})


def with_code(text, more=(), closure=(), **names):
    """One function. The objects in `more` are numbered from 2."""
    function = {
        "name": "f",
        "file": "f.py",
        "namespace": {"ref": 1},
        "closure": dict(closure),
        "defaults": {},
    }
    namespace = {"kind": "namespace", "globals": {"np": {"module": "numpy"}, **names}}
    return forged([{"kind": "function", **function}, namespace, *more], {"f.py": text.encode()})
