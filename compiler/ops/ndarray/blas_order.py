"""Finds how BLAS rounds a tiny product of doubles, so that the same sum can be written inline.

Each element of the product is a tree of additions and fused multiply-adds, which differs with the
shapes, the layouts and the processor. Chosen operands reveal the tree, and random ones then test it.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from ...native.builder import Reg
from .. import inner_loops
from ..probes import scrambled

#: The longest sum. With 30-bit operands its exact value fits an int64.
MAX_TERMS = 8
_TRIALS = 48
#: Elements from one trial's operand to the next. It is odd, so that the trials differ in alignment.
_SLOT = 41
_HUGE, _MINUTE, _NUDGE = 2.0**200, 2.0**-600, 2.0**-30


class Sum(NamedTuple):
    """`left + right`. If it is fused, `right` is a single product and is not rounded first."""

    left: Tree
    right: Tree
    fused: bool


#: A number stands for the rounded product at that position.
Tree = Sum | int


class Order(NamedTuple):
    tree: Tree
    #: Where +0.0 is added, if anywhere. Only the sign of a zero shows it.
    zero_first: bool
    zero_last: bool

    def write(self, xs: Sequence[Reg], ys: Sequence[Reg]) -> Reg:
        b = xs[0].builder

        def value(tree: Tree) -> Reg:
            if isinstance(tree, int):
                zero = b.constant(xs[0].type, 0)
                return (
                    b.intrinsic("fma", xs[tree], ys[tree], zero) if self.zero_first else xs[tree] * ys[tree]
                )
            if tree.fused and isinstance(tree.right, int):
                return b.intrinsic("fma", xs[tree.right], ys[tree.right], value(tree.left))
            return value(tree.left) + value(tree.right)

        return value(self.tree) + 0.0 if self.zero_last else value(self.tree)


class _Product:
    """`np.matmul` on a stack of operands of one shape and layout. It calls BLAS once for each."""

    def __init__(self, shape: tuple[int, int, int], transposed: tuple[bool, bool]) -> None:
        self.rows, self.terms, self.columns = shape
        self._transposed = transposed

    def __call__(self, left: Any, right: Any, shift: int = 0) -> Any:
        shapes = (self.rows, self.terms), (self.terms, self.columns)
        operands = map(_placed, (left, right), shapes, self._transposed, (0, shift))
        return inner_loops.ufunc("matmul")(*operands).reshape(len(left), -1)

    def of_terms(self, pairs: Sequence[dict[int, tuple[float, float]]], rest: tuple[float, float]) -> Any:
        """For each element of the result, what it is in each trial. A trial gives some terms' factors."""
        factors = sys.modules["numpy"].array(
            [[trial.get(n, rest) for n in range(self.terms)] for trial in pairs]
        )
        return self(factors[:, None, :, 0], factors[:, :, None, 1]).T


def _placed(values: Any, shape: tuple[int, int], transposed: bool, shift: int) -> Any:
    slots = sys.modules["numpy"].empty((len(values), _SLOT))[:, shift : shift + shape[0] * shape[1]]
    placed = slots.reshape(-1, *shape[::-1]).swapaxes(1, 2) if transposed else slots.reshape(-1, *shape)
    placed[...] = values
    return placed


@cache
def find(shape: tuple[int, int, int], transposed: tuple[bool, bool]) -> list[Order] | None:
    """For each element of a product of (rows, terms, columns), in C order. None if any is not understood."""
    product = _Product(shape, transposed)
    with sys.modules["numpy"].errstate(all="ignore"):
        trees = _trees(product)
        if not all(_predicts(product, trees, shift) for shift in (0, 1)):
            return None
        return _with_zeros(product, trees)


def _trees(product: _Product) -> list[Tree]:
    terms = list(range(product.terms))
    pairs = list(itertools.permutations(terms, 2))
    if not pairs:
        return [0] * (product.rows * product.columns)
    # Two huge terms that cancel swallow every 1 that is added before they meet.
    survivors = product.of_terms([{i: (_HUGE, 1), j: (-_HUGE, 1)} for i, j in pairs], (1, 1))
    # The rounding error of one product remains only if it is fused with a sum that has the other.
    nudged, rounded = (1 + _NUDGE, 1 + _NUDGE), (-1 - 2 * _NUDGE, 1)
    errors = product.of_terms([{i: nudged, j: rounded} for i, j in pairs], (0, 0))

    @cache
    def tree(left_over: tuple[float, ...], error: tuple[float, ...]) -> Tree:
        outside, fused = (dict(zip(pairs, row, strict=True)) for row in (left_over, error))
        return _join(terms, lambda i, j: product.terms - outside[i, j], lambda i, j: bool(fused[i, j]))

    return list(map(tree, map(tuple, survivors.tolist()), map(tuple, errors.tolist())))


def _join(terms: list[int], meet: Callable[[int, int], float], fuses: Callable[[int, int], bool]) -> Tree:
    """`meet` gives the number of terms in the smallest sum that has both."""
    first, *others = terms
    if not others:
        return first
    far = [term for term in others if meet(first, term) >= len(terms)] or others
    near = [term for term in terms if term not in far]
    for one, rest in ((near, far), (far, near)):
        if len(one) == 1 and fuses(one[0], rest[0]):
            return Sum(_join(rest, meet, fuses), one[0], True)
    return Sum(_join(near, meet, fuses), _join(far, meet, fuses), False)


@cache
def _random_operands() -> Any:
    return scrambled(4 * _TRIALS * _SLOT).reshape(2, 2, _TRIALS, _SLOT)


def _predicts(product: _Product, trees: list[Tree], shift: int) -> bool:
    """Integers stand in for the doubles, because they can hold a product before it is rounded."""
    left, right = _random_operands()[shift]
    left = left[:, : product.rows * product.terms].reshape(_TRIALS, product.rows, -1)
    right = right[:, : product.terms * product.columns].reshape(_TRIALS, product.terms, -1)
    exact = [(left[:, :, n, None] * right[:, None, n]).reshape(_TRIALS, -1) for n in range(product.terms)]

    def value(tree: Tree, rounds: bool = True) -> Any:
        whole = exact[tree] if isinstance(tree, int) else value(tree.left) + value(tree.right, not tree.fused)
        return whole.astype("d").astype("i8") if rounds else whole

    theirs = product(left, right, shift)
    agreed = {tree: (value(tree) == theirs).all(axis=0) for tree in set(trees)}
    return all(agreed[tree][position] for position, tree in enumerate(trees))


def _with_zeros(product: _Product, trees: list[Tree]) -> list[Order] | None:
    """A product that underflows is -0.0 even when fused with +0.0, so it tells a first zero from a last."""
    underflows = (-_MINUTE, _MINUTE)
    trials = [
        dict.fromkeys(range(product.terms), underflows),
        {},
        *({n: underflows} for n in range(product.terms)),
    ]
    orders = []
    signs = sys.modules["numpy"].signbit(product.of_terms(trials, (-0.0, 1))).tolist()
    for tree, (ever_negative, keeps_sign, *each_negative) in zip(trees, signs, strict=True):
        if ever_negative and not (all(each_negative) and (keeps_sign or _is_one_chain(tree))):
            return None
        orders.append(Order(tree, zero_first=ever_negative and not keeps_sign, zero_last=not ever_negative))
    return orders


def _is_one_chain(tree: Tree) -> bool:
    return isinstance(tree, int) or (tree.fused and _is_one_chain(tree.left))
