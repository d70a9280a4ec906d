"""`grad` and its kin."""

from __future__ import annotations

import copy
import gc
import inspect
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...compiler.fronts import Front
from ...compiler.gradients.adjoints import ONE
from ...compiler.gradients.parts import is_parameter
from .. import frames
from ..session import Session
from . import backward, sources, specialised
from .entries import Transformation
from .specialised import Seen, Version, Versions, Writer
from .structure import Structure
from .tape import RECORDING, SelfTaping
from .taped import link
from .taping import TapedCall
from .world import MAKERS, SessionWorld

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


MAKERS += grad, value_and_grad, jacobian, hessian


class Gradient(SelfTaping, Front):
    """`Gradient(kind, primal, argnums)` is what the public function named `kind` gives for those two.

    It is a front for the version that took its latest call, so that its callers inline that.
    """

    def __init__(self, kind: str, primal: Any, argnums: Argnums) -> None:
        if not callable(primal):
            raise TypeError(f"{kind} takes a function, not {type(primal).__name__!r}: write {kind}(f)(x)")
        self.primal, self.transformation = primal, Transformation.of(kind, argnums)
        self.kind, self.argnums = self.transformation
        self.__name__ = self.__qualname__ = f"{kind}({getattr(primal, '__name__', type(primal).__name__)})"
        self._differentiated = Gradient("grad", primal, argnums) if kind == "hessian" else primal
        self._latest: Version | None = None
        self.function = self.__call__

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.primal).replace(return_annotation=inspect.Signature.empty)

    def __reduce__(self) -> tuple[Any, ...]:
        return Gradient, (self.kind, self.primal, self.argnums)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            if not RECORDING.tapes:
                version, inputs = self._versions.find(
                    (self._differentiated, arguments, keywords), partial(self._write, arguments, keywords)
                )
                if version is not self._latest:
                    self._latest = version
                    self.function = (
                        version.bind(self._differentiated, self.__call__) if version else self.__call__
                    )
                if version is not None:
                    return version.gradient(*inputs)
            structures = self._structures(arguments)
            call = TapedCall(self.session, self._differentiated, arguments, keywords, structures)
            return self._answer(call, list(structures.values()))
        except BaseException as error:
            frames.remove_own_frames(error)
            raise

    def shown(self, call: tuple[Any, Any] | None) -> tuple[Version | None, Any]:
        """For `%graph`: the version for some arguments and keywords, with its inputs; or else the latest."""
        if call is None:
            return self._latest or next(iter(self._versions.versions), None), None
        for version in self._versions.versions:
            if (inputs := version.check(self._differentiated, *call)) is not None:
                return version, inputs
        version = self._write(*call, copy.deepcopy(self._versions.seen))
        return version, version.check(self._differentiated, *call)

    @cached_property
    def _versions(self) -> Versions:
        return specialised.versions_of(self.session, self)

    def _write(self, arguments: tuple[Any, ...], keywords: dict[str, Any], seen: Seen) -> Version:
        world = SessionWorld(self.session, self._structures(arguments))
        writer = Writer(world, self.transformation, self._differentiated, arguments, keywords)
        # A collection could let another thread in, and Python 3.11 fails if two are inside `ast.parse`.
        collecting = gc.isenabled()
        try:
            gc.disable()
            return writer.version(self.__name__, seen)
        finally:
            if collecting:
                gc.enable()

    @property
    def session(self) -> Session:
        return self.primal.session if isinstance(self.primal, Gradient) else sources.session_of(self.primal)

    def _structures(self, arguments: tuple[Any, ...]) -> dict[int, Structure]:
        structures, count = {}, len(arguments)
        for position in self.transformation.positions:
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

    def _answer(self, call: TapedCall, structures: list[Structure]) -> Any:
        result, parameters = call.result, [leaf.thing for whole in structures for leaf in whole.leaves]
        call.check_result()

        def arranged(leaves: list[Any]) -> Any:
            remaining = iter(leaves)
            wholes = tuple(whole.around([next(remaining) for _ in whole.leaves]) for whole in structures)
            return wholes if self.transformation.has_several else wholes[0]

        if self.transformation.is_jacobian:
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


def _blocks(call: TapedCall, results: list[Any], position: int, parameters: list[Any]) -> list[Any]:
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
