"""What one element of an array is, as a graph of terms. Axes are matched from the last, as in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ...ir.types import Number
from ...ops.inner_loops import Signature
from ..builder import Reg
from ..ndarrays import Parts, known, times
from ..values import Native

#: `formula(e, *operands)` is written against an `Emit`, or against the `Lanewise` that stands in for one.
Formula = Callable[..., Parts]


@dataclass(eq=False)
class Term:
    element: Number
    #: Where its elements are, once a kernel has stored them.
    stored: Load | None = field(default=None, init=False)

    @property
    def current(self) -> Term:
        return self.stored or self


@dataclass(eq=False)
class Scalar(Term):
    parts: Parts


class Axis(NamedTuple):
    #: None where the array is repeated along the axis.
    stride: Reg | None = None
    #: Whether the stride should turn out to be the element's size.
    expects_unit: bool = False
    #: For a rolled axis, the position at which the array's first element appears.
    shift: Reg | None = None


@dataclass(eq=False)
class Load(Term):
    data: Reg
    axes: tuple[Axis, ...]
    #: The array itself, unless its axes have been rearranged.
    array: Native | None = None

    @classmethod
    def of(cls, array: Native) -> Load:
        atom, long = array.atom, [n for n, extent in enumerate(array.shape) if known(extent) != 1]
        fastest = long[0 if atom.transposed else -1] if long and atom.packed else None
        axes = (Axis(stride, n == fastest) if n in long else Axis() for n, stride in enumerate(array.strides))
        return cls(atom.element, array.value, tuple(axes), array)

    def padded(self, rank: int) -> tuple[Axis, ...]:
        return (Axis(),) * (rank - len(self.axes)) + self.axes


@dataclass(eq=False)
class Computed(Term):
    operands: tuple[Term, ...]


@dataclass(eq=False)
class Apply(Computed):
    formula: Formula
    #: Whether it can raise a floating-point flag, and whether it can refuse an operand.
    can_flag: bool = False
    can_refuse: bool = False
    #: How many of its first operands would make it an infinity or a NaN by being one.
    spreading: int = 0


@dataclass(eq=False)
class Call(Computed):
    """One of NumPy's own inner loops."""

    signature: Signature
    #: For a power, its second operand if that is a constant.
    exponent: Any = None


@dataclass(eq=False)
class Imitation(Apply):
    """What such a loop gives on a buffer. On some strides the loop takes a route that rounds otherwise."""

    signature: Signature = field(kw_only=True)


@dataclass(eq=False)
class Masked(Computed):
    """An output that changes only where a mask holds. Elsewhere its value raises no flag and refuses nothing.

    The operands are the mask, the value, and a boolean `Scalar` that says whether to store at all.
    """


def walk(roots: Iterable[Term]) -> list[Term]:
    """Each term once, operands first."""
    found: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in found:
            for operand in operands_of(term):
                visit(operand)
            found[term] = None

    for root in roots:
        visit(root.current)
    return list(found)


def operands_of(term: Term) -> Iterator[Term]:
    return (operand.current for operand in term.operands) if isinstance(term, Computed) else iter(())


def can_fail(root: Term) -> bool:
    can_flag = any(isinstance(x, Call) or (isinstance(x, Apply) and x.can_flag) for x in walk([root]))
    return can_flag or can_refuse(root)


def can_refuse(root: Term) -> bool:
    return any(isinstance(term, Apply) and term.can_refuse for term in walk([root]))


def shows_flags(root: Term) -> bool:
    """Whether any flag that it raises leaves an infinity or a NaN among its elements."""
    return all(
        isinstance(term, Apply)
        and term.element.kind == "f"
        and not term.can_refuse
        and not any(isinstance(operand.current, Computed) for operand in term.operands[term.spreading :])
        for term in walk([root])
        if isinstance(term, Computed)
    )


class Expression(NamedTuple):
    term: Term
    shape: tuple[Reg, ...]

    def permuted(self, order: Sequence[int | None]) -> Expression:
        """With these of its axes, and a new one of extent 1 for each None."""

        def permute(load: Load) -> Load:
            axes = load.padded(len(self.shape))
            return Load(load.element, load.data, tuple(Axis() if n is None else axes[n] for n in order))

        one = self.shape[0].builder.constant(self.shape[0].type, 1)
        shape = tuple(one if n is None else self.shape[n] for n in order)
        return self if list(order) == list(range(len(self.shape))) else Expression(self._map(permute), shape)

    def at(self, positions: dict[int, int]) -> Expression:
        """Without some axes, each of which is fixed at a position."""

        def fix(load: Load) -> Load:
            axes, data = load.padded(len(self.shape)), load.data
            for n, position in positions.items():
                data = moved(data, axes[n], position, self.shape[n])
            return Load(load.element, data, tuple(a for n, a in enumerate(axes) if n not in positions))

        return Expression(self._map(fix), tuple(x for n, x in enumerate(self.shape) if n not in positions))

    def _map(self, change: Callable[[Load], Load]) -> Term:
        new: dict[Term, Term] = {}
        for term in walk([self.term]):
            if isinstance(term, Computed):
                new[term] = replace(term, operands=tuple(new[operand] for operand in operands_of(term)))
            else:
                new[term] = change(term) if isinstance(term, Load) else term
        return new[self.term.current]


def moved(data: Reg, axis: Axis, position: int, extent: Reg) -> Reg:
    """The address of a position along an axis."""
    if axis.stride is None or (axis.shift is None and not position):
        return data
    if axis.shift is None:
        return data.offset(times(axis.stride, position))
    behind = -axis.shift + position
    return data.offset((behind < 0).select(behind + extent, behind) * axis.stride)
