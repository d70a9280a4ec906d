"""Replaces a call of a function in `ops/ndarray/paraphrases.py` with the nodes of its paraphrase."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from functools import cache, partial, partialmethod
from itertools import count
from typing import Any

from ..ir import types
from ..ir.graph import VARIES, Graph, Node, Value
from ..ir.op import OPS, Op
from ..ir.types import Array, Atom, Number, Tuple
from ..ops import arrays, generic, instances, library, signatures
from ..ops.ndarray.paraphrases import FITTERS, PARAPHRASES, UnsuitedCallError, Vocabulary
from ..ops.probes import scrambled
from ..reasons import Reason
from .link import Links
from .propagate import Folds

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "matmul", "and")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_TRIALS = 6
_EXTENTS = (23, 150, 40)
_USUAL_ELEMENTS, _MOST_ELEMENTS = 7000, 50_000


def paraphrase_calls(graph: Graph, links: Links, folds: Folds) -> bool:
    """Returns whether it changed the graph, which must then be typed again."""

    def replace(call: Node) -> list[Node] | None:
        if call.op not in PARAPHRASES or call.origin is None or any(len(v.type) != 1 for v in call.inputs):
            return None
        if call.origin.node in links.vetoed or call.origin.must_stay_generic or not folds.allows(call):
            return None
        if "_detour" in call.attrs:
            return None
        tracing = _Tracing(call)
        try:
            operands = [tracing.operand(value) for value in call.inputs]
            result = tracing.value_of(PARAPHRASES[call.op](tracing, *operands))
        except UnsuitedCallError:
            return None
        if not _agrees(call.op, tuple(map(_kind_of, call.inputs))):
            return None
        share = call.attrs.get("_share", 1) / sum("_paraphrases" in node.attrs for node in tracing.nodes)
        for node in tracing.nodes[1:]:
            node.attrs |= {"_resumable": False, "_share": share}
        folds.note(call)
        call.forward(result)
        return tracing.nodes

    return graph.body.rewrite(replace)


class _Symbol:
    """Stands for a value of the graph. What is done with it becomes nodes."""

    __array_ufunc__ = None

    def __init__(self, tracing: _Tracing, value: Value) -> None:
        self._tracing, self.value = tracing, value
        if isinstance(atom := value.type[0], Array):
            self.ndim, self.shape = atom.rank, atom.shape
        if char := getattr(getattr(atom, "element", atom), "char", ""):
            self.dtype = sys.modules["numpy"].dtype(char)

    def __getattr__(self, name: str) -> _Symbol:
        if name not in ("T", "real", "imag"):
            raise AttributeError(name)
        return self._tracing.apply(generic.GETATTR, self, name=name)

    def __getitem__(self, key: Any) -> _Symbol:
        is_tuple = type(key) is tuple
        return self._tracing.apply(generic.GETITEM, self, *(key if is_tuple else [key]), as_tuple=is_tuple)

    def __bool__(self) -> bool:
        raise UnsuitedCallError

    def operate(self, op: Op, is_reflected: bool, other: Any) -> _Symbol:
        return self._tracing.apply(op, *((other, self) if is_reflected else (self, other)))


for _name in (*_ARITHMETIC, *_COMPARISONS):
    for _prefix in ("", "r"):
        _method = partialmethod(_Symbol.operate, OPS[f"py.{_name}"], bool(_prefix))
        setattr(_Symbol, f"__{_prefix}{_name}__", _method)


class _Tracing(Vocabulary):
    def __init__(self, call: Node) -> None:
        # An exit repeats the whole call, so a checkpoint may come only before the first.
        self._call, self.nodes = call, [call.derive_constant(None)]
        self.nodes[0].attrs["_resumable"] = call.attrs.get("_resumable", True)

    def operand(self, value: Value) -> Any:
        return _Symbol(self, value) if value.constant is VARIES else value.constant

    def value_of(self, thing: Any) -> Value:
        if type(thing) is _Symbol:
            return thing.value
        if type(thing) is slice:
            return self.apply(generic.SLICE, thing.start, thing.stop, thing.step).value
        if type(thing) is tuple:
            return self.apply(generic.TUPLE, *thing).value
        self.nodes.append(self._call.derive_constant(thing))
        return self.nodes[-1].output

    def apply(self, op: Op, *operands: Any, **attrs: Any) -> _Symbol:
        assert self._call.origin is not None
        attrs |= {"_counts": self._call.origin.node, "_paraphrases": True}
        node = self._call.derive(op, list(map(self.value_of, operands)), **attrs)
        atoms = tuple(types.ANY if op.ignores_types else value.type[0] for value in node.inputs)
        if (form := op.select(node, atoms)) is None or any(len(type_) != 1 for type_ in form.results):
            raise UnsuitedCallError
        node.forms, node.outputs = {atoms: form}, node.outputs[: len(form.results)]
        for value, type_ in zip(node.outputs, form.results, strict=True):
            value.type = type_
        self.nodes.append(node)
        return _Symbol(self, (node.outputs or node.inputs)[0])

    def __getattr__(self, name: str) -> Callable[..., _Symbol]:
        return partial(self._call_library, OPS[f"numpy.{name}"])

    def _call_library(self, op: Op, *operands: Any) -> _Symbol:
        arranged = signatures.arrange(op, operands, ())
        assert arranged is not None
        return self.apply(op, *(x.key if isinstance(x, signatures.Default) else x for x in arranged))

    def atom_of(self, thing: Any) -> Atom:
        return thing.value.type[0] if type(thing) is _Symbol else types.atom_of(thing)

    def require(self, condition: Any) -> None:
        self.apply(instances.REQUIRE, self.apply(generic.TRUTH, condition), _reason=Reason.UNUSUAL)

    def extent(self, array: Any, axis: int) -> Any:
        return self.apply(arrays.EXTENT, array, axis=axis)

    def length_of_tuple(self, thing: Any) -> int:
        atom = self.atom_of(thing)
        return len(atom.items) if isinstance(atom, Tuple) else 0

    def truncated(self, number: Any) -> Any:
        return self.apply(OPS["int"], number)


def _kind_of(value: Value) -> Any:
    """Its atom; or a tuple with a constant and its spelling, or with the kinds of a display's items."""
    if value.constant is not VARIES:
        return "constant", repr(value.constant), value.constant
    if display := value.made_by(generic.LIST) or value.made_by(generic.TUPLE):
        return "display", *map(_kind_of, display.inputs)
    atom = value.type[0]
    return ("display", *(item[0] for item in atom.items)) if isinstance(atom, Tuple) else atom


def _shape_of_example(kind: Array, trial: int) -> list[int]:
    usual = min(_EXTENTS[trial % len(_EXTENTS)] // kind.rank + 3, int(_USUAL_ELEMENTS ** (1 / kind.rank)))
    shape = [extent or usual for extent in kind.shape]
    if math.prod(shape) > _MOST_ELEMENTS:
        raise UnsuitedCallError
    return shape


def _example(kind: Any, trial: int, seeds: count[int]) -> Any:
    if type(kind) is tuple:
        return kind[2] if kind[0] == "constant" else tuple(_example(item, trial, seeds) for item in kind[1:])
    if not isinstance(kind, Array | Number):
        raise UnsuitedCallError
    shape = _shape_of_example(kind, trial) if isinstance(kind, Array) else []
    element = kind.element if isinstance(kind, Array) else kind
    size, start = math.prod(shape), next(seeds) * 31
    real, imaginary = scrambled(start + 2 * size)[start:].reshape(2, size) / 2**29
    numbers = {"f": real, "c": real + 1j * imaginary}.get(element.kind, abs(real) * 60 + 1)
    if isinstance(kind, Number):
        return kind.cls(abs(numbers[0]) if kind.kind == "f" else numbers[0])
    return numbers.reshape(shape).astype(element.char, order="F" if kind.transposed else "C")


def _appearance(result: Any) -> Any:
    if type(result) is tuple:
        return list(map(_appearance, result))
    layout = operator.attrgetter("dtype", "shape", "strides", "flags.num")(result)
    return type(result), layout, result.base is None, result.tobytes()


@cache
def _agrees(op: Op, kinds: tuple[Any, ...]) -> bool:
    numpy, seeds = sys.modules["numpy"], count()
    function, names = (
        operator.attrgetter(op.name.removeprefix("numpy."))(numpy),
        signatures.parameter_names(op),
    )
    by_position = len(names) - op.parameters.count("*, ")
    if library.identify(function) is not op:
        return False
    try:
        with numpy.errstate(all="ignore"):
            for trial in range(_TRIALS):
                operands = FITTERS[op](*(_example(kind, trial, seeds) for kind in kinds))
                ours = PARAPHRASES[op](Vocabulary(), *operands)
                named = dict(zip(names[by_position:], operands[by_position:], strict=True))
                if _appearance(ours) != _appearance(function(*operands[:by_position], **named)):
                    return False
    except (UnsuitedCallError, ArithmeticError, ValueError, TypeError, IndexError, MemoryError):
        return False
    return True
