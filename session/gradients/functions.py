"""`grad` and its kin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from ...compiler.gradients.adjoints import ONE
from ...compiler.gradients.parts import is_parameter
from .. import frames
from . import backward, sources, specialised
from .entries import TAPE
from .specialised import Versions, Writer
from .structure import Structure
from .tape import RECORDING, SelfTaping
from .taped import link
from .taping import TapedCall
from .world import SessionWorld

Argnums = int | Sequence[int]


def grad(f: Callable[..., Any], argnums: Argnums = 0) -> Gradient:
    """The function that gives the gradient of `f`, whose result is one float, by its argument at `argnums`.

    That argument is a float, a float array, or any nesting of tuples, lists, dicts and objects, and its
    gradient has the same structure. A tuple of positions gives a tuple of gradients.
    """
    return Gradient("grad", f, argnums)


def value_and_grad(f: Callable[..., Any], argnums: Argnums = 0) -> Gradient:
    """As `grad`, but the function gives the pair of `f`'s result and its gradient. `f` runs once."""
    return Gradient("value_and_grad", f, argnums)


def jacobian(f: Callable[..., Any], argnums: Argnums = 0) -> Gradient:
    """As `grad`, for any result. The block for arrays `y` and `x` has the shape `y.shape + x.shape`.

    In the structure of the result, each float or array is replaced by the structure of the argument.
    """
    return Gradient("jacobian", f, argnums)


def hessian(f: Callable[..., Any], argnums: Argnums = 0) -> Gradient:
    """The Jacobian of the gradient of `f`."""
    return Gradient("hessian", f, argnums)


class Gradient(SelfTaping):
    """`Gradient(kind, primal, argnums)` is what the public function named `kind` gives for those two."""

    def __init__(self, kind: str, primal: Any, argnums: Argnums) -> None:
        if not callable(primal):
            raise TypeError(f"{kind} takes a function, not {type(primal).__name__!r}: write {kind}(f)(x)")
        several = isinstance(argnums, list | tuple | range)
        positions: Any = tuple(argnums) if several else (argnums,)  # type: ignore[arg-type]
        if not positions or not all(
            isinstance(n, int | np.integer) and type(n) is not bool for n in positions
        ):
            raise TypeError(
                f"argnums must be the position of an argument, or a tuple of them, not {argnums!r}"
            )
        self._positions: tuple[int, ...] = tuple(map(int, positions))
        self.kind, self.primal, self.argnums = (
            kind,
            primal,
            self._positions if several else self._positions[0],
        )
        self.__name__ = self.__qualname__ = f"{kind}({getattr(primal, '__name__', type(primal).__name__)})"
        self._differentiated = Gradient("grad", primal, argnums) if kind == "hessian" else primal
        self._versions: dict[Any, Versions] = {}

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Gradient, (self.kind, self.primal, self.argnums)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            if not RECORDING.tapes:
                operands = (self._differentiated, *arguments, *keywords.values())
                versions = self.versions(len(arguments), tuple(keywords))
                answer = versions.call(operands, lambda: self.writer(arguments, keywords))
                if answer is not TAPE:
                    return answer
            structures = self._structures(arguments)
            call = TapedCall(self._session(), self._differentiated, arguments, keywords, structures)
            return self._answer(call, list(structures.values()))
        except BaseException as error:
            frames.remove_own_frames(error)
            raise

    @property
    def identity(self) -> Any:
        return self.kind, self.argnums, specialised.identity_of(self.primal)

    def versions(self, count: int, keywords: tuple[str, ...]) -> Versions:
        if (found := self._versions.get((count, keywords))) is None:
            found = specialised.versions_of(self._session(), (self.identity, count, keywords), self.__name__)
            self._versions[count, keywords] = found
        return found

    def writer(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Writer:
        home = SessionWorld(self._session(), self._structures(arguments))
        operands = (self._differentiated, *arguments, *keywords.values())
        return Writer(home, self.kind, isinstance(self.argnums, tuple), operands, tuple(keywords))

    def _session(self) -> Any:
        return (
            self.primal._session() if isinstance(self.primal, Gradient) else sources.session_of(self.primal)
        )

    def _structures(self, arguments: tuple[Any, ...]) -> dict[int, Structure]:
        structures, count = {}, len(arguments)
        for position in self._positions:
            if not -count <= position < count:
                raise TypeError(
                    f"{self.__name__} differentiates by the argument at position {position}, but was given "
                    f"{count} by position; pass that one without its keyword, or change argnums"
                )
            if position % count in structures:
                raise TypeError(f"argnums names the argument at position {position % count} twice")
            structures[position % count] = structure = Structure(arguments[position])
            if not structure.leaves:
                raise TypeError(
                    f"{self.__name__} cannot differentiate by {_advice(arguments[position], position)}"
                )
        return structures

    def _answer(self, call: Any, structures: list[Structure]) -> Any:
        result, parameters = call.result, [leaf.thing for whole in structures for leaf in whole.leaves]
        call.check([result])

        def arranged(leaves: list[Any]) -> Any:
            remaining = iter(leaves)
            wholes = tuple(whole.around([next(remaining) for _ in whole.leaves]) for whole in structures)
            return wholes if isinstance(self.argnums, tuple) else wholes[0]

        if self.kind in ("jacobian", "hessian"):
            outputs = Structure(result)
            if not outputs.leaves:
                raise TypeError(f"{self.__name__} needs a result with floats in it, not {_described(result)}")
            results = [leaf.thing for leaf in outputs.leaves]
            return outputs.around(
                [arranged(_blocks(call, results, n, parameters)) for n in range(len(results))]
            )
        if not _is_scalar(result):
            raise TypeError(
                f"{self.__name__} needs a result that is one real number, not {_described(result)}; "
                "reduce it with sum or mean, pick one item, or use cellgraph.jacobian"
            )
        gradient = arranged(list(map(link(backward.like), parameters, call.pull([result], [ONE]))))
        return gradient if self.kind == "grad" else (result, gradient)


def _blocks(call: Any, results: list[Any], position: int, parameters: list[Any]) -> list[Any]:
    """One sweep for each element of one result."""
    result, rows = results[position], []
    for index in np.ndindex(np.shape(result)):
        seed = np.zeros(np.shape(result))
        seed[index] = 1.0
        rows.append(call.pull(results, [seed[()] if n == position else None for n in range(len(results))]))
    return [link(backward.stacked)([row[n] for row in rows], result, x) for n, x in enumerate(parameters)]


def _is_scalar(thing: Any) -> bool:
    return (is_parameter(thing) and not np.ndim(thing)) or (
        isinstance(thing, int | np.integer) and type(thing) is not bool
    )


def _described(thing: Any) -> str:
    if type(thing) is np.ndarray:
        return f"an array of {thing.dtype} with shape {thing.shape}"
    return "None" if thing is None else f"a value of type {type(thing).__name__}"


def _advice(thing: Any, position: int) -> str:
    start = f"the argument at position {position}, "
    if isinstance(thing, int | np.integer):
        return start + f"which is the integer {thing}; write {float(thing)}, or choose another with argnums"
    if type(thing) is np.ndarray:
        return start + f"which is an array of {thing.dtype}; convert it with .astype(float)"
    if isinstance(thing, list | tuple | dict):
        return start + f"a {type(thing).__name__} with no float or float array in it; write 1.0 for 1"
    return start + f"{_described(thing)}, which holds no float or float array; choose another with argnums"
