"""The sweeps that have been written for a function, each for the types and shapes of some call."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ...compiler.fronts import behind
from ...compiler.gradients.abstract import Abstract, NeedsUnrolling, Restart
from ...compiler.gradients.flat import Flat, Kind, Step, Unsupported
from ...compiler.gradients.flatten import Flattener
from ...compiler.gradients.lines import listed
from ...compiler.gradients.reverse import reverse
from .. import verdicts
from ..jitted import Jitted
from ..session import Session
from . import entries, sources, trees
from .entries import Transformation
from .tape import SelfTaping
from .world import SessionWorld

#: The versions that one function keeps, and those that it may be given in one cell.
_MAX_VERSIONS, _MAX_PER_CELL = 8, 24
_MAX_FUNCTIONS = 64
_MAX_RESTARTS = 40
_MOST_KEPT_ELEMENTS = 2**21
_lock = threading.RLock()

#: What `Versions.seen` holds: the values that calls have had, by where they were read.
Seen = dict[Any, set[Any]]


class Version:
    """`check(function, arguments, keywords)` gives the inputs of `gradient`, or None if they do not fit."""

    def __init__(
        self, session: Session, name: str, text: str, constants: dict[str, Any], refusal: str = ""
    ) -> None:
        #: Why the calls that it takes are left to the tape; empty if they are not.
        self.refusal = refusal
        #: The tables that earlier calls have finished with.
        self.spare: list[Any] = []
        # The sweeps' globals, which have this list, may outlast the version by many cells.
        weakref.finalize(self, self.spare.clear)
        self.text, self.functions = sources.define(session, name, text, constants | {"SPARE": self.spare})
        self.check = self.functions.pop("check")
        if not refusal:
            self.bind = self.functions.pop("bind")
            self.gradient = Jitted(self.functions["gradient"], session=session)


class Versions:
    """For one function and one transformation."""

    def __init__(self, session: Session) -> None:
        self.session = session
        #: Newest first.
        self.versions: list[Version] = []
        self.seen: Seen = {}
        self._made = 0

    def wake(self) -> None:
        """A new cell has begun."""
        self._made = 0
        for version in self.versions:
            version.spare.clear()

    def find(self, call: tuple[Any, ...], write: Callable[[Seen], Version]) -> tuple[Version | None, Any]:
        """The version that takes `call`, and its inputs. None leaves the call to the tape."""
        self.session.sleepers.add(self)
        for version in self.versions:
            if (inputs := version.check(*call)) is not None:
                return None if version.refusal else version, inputs
        if self._made >= _MAX_PER_CELL:
            return None, None
        with _lock:
            self._made += 1
            version = write(self.seen)
            self.versions = [version, *self.versions[: _MAX_VERSIONS - 1]]
        inputs = version.check(*call)
        return None if version.refusal or inputs is None else version, inputs


def identity_of(function: Any) -> Any:
    """What the functions have in common that differ only in their closures or receivers."""
    if type(function) is MethodType:
        return identity_of(function.__func__), type(function.__self__)
    if isinstance(function, SelfTaping):
        return function.transformation, identity_of(function.primal)
    function = behind(function)
    return id(function.__code__) if type(function) is FunctionType else type(function)


def versions_of(session: Session, gradient: SelfTaping) -> Versions:
    key, known = identity_of(gradient), session.sweeps
    with _lock:
        if key not in known:
            known[key] = Versions(session)
            if len(known) > _MAX_FUNCTIONS:
                known.popitem(last=False)
        known.move_to_end(key)
        return known[key]


class Writer:
    """Transforms one call."""

    def __init__(
        self,
        world: SessionWorld,
        transformation: Transformation,
        function: Any,
        arguments: Sequence[Any],
        keywords: dict[str, Any],
    ) -> None:
        self._world, self._transformation = world, transformation
        self._function, self._arguments, self._keywords = function, arguments, keywords

    def version(self, name: str, seen: Seen | None) -> Version:
        real_lists: dict[Any, Kind | None] = {}
        session, refusal = self._world.session, "its lists keep changing their types"
        for _ in range(_MAX_RESTARTS):
            flattener = Flattener(self._world, seen, real_lists)
            try:
                try:
                    return Version(session, name, self._text(flattener), flattener.flat.constants)
                except NeedsUnrolling as error:
                    raise flattener.make_real(error.lists) from None
            except Restart:
                continue
            except Unsupported as error:
                refusal = f"{error} ({flattener.where})" if flattener.where else str(error)
            except Exception as error:
                refusal = verdicts.TOO_DEEP if _is_too_deep(error) else self._failed(error)
            break
        if flattener.inputs.is_widened:
            return self.version(name, None)
        text = entries.check(flattener.inputs, ["return ()"])
        return Version(session, name, text, flattener.flat.constants, refusal)

    def _failed(self, error: Exception) -> str:
        session = self._world.session
        session.record_failure(error, "a gradient", 0)
        if session.mode in ("eager", "interpret"):
            raise error
        return f"{verdicts.FAILED}: {error!r}"

    def _flatten(self, flattener: Flattener) -> Abstract:
        inputs, arguments = flattener.inputs, []
        inputs.refuse_if(f"len(arguments) != {len(self._arguments)}")
        inputs.refuse_if(f"tuple(keywords) != {inputs.named(tuple(self._keywords))}")
        function = inputs.read("function", self._function, "primal")
        for position, real in enumerate(self._arguments):
            place = f"arguments[{position}]", real, self._parameter_name(position)
            if (whole := self._world.structures.get(position)) is None:
                arguments.append(inputs.read(*place))
            else:
                arguments.append(inputs.read(*place, position, whole.root))
                trees.read_whole(flattener, arguments[-1], set())
        keywords = {
            key: inputs.read(f"keywords[{inputs.named(key)}]", real, key)
            for key, real in self._keywords.items()
        }
        result = flattener.call(function, arguments, keywords)
        if not flattener.jumps:
            raise Unsupported("it always raises")
        flattener.where = ""
        return result

    def _parameter_name(self, position: int) -> str:
        function = self._function
        code = getattr(function, "__code__", None) if type(function) in (FunctionType, MethodType) else None
        names = code.co_varnames[type(function) is MethodType : code.co_argcount] if code else ()
        return names[position] if position < len(names) else "argument"

    def _text(self, flattener: Flattener) -> str:
        result, flat, inputs = self._flatten(flattener), flattener.flat, flattener.inputs
        kind, outputs = self._transformation.kind, list[Abstract]()

        def blocks(output: Abstract) -> str:
            outputs.append(output)
            names = {var: entries.block(len(outputs) - 1, n) for n, var in enumerate(flat.parameters)}
            wholes = [
                entries.around(inputs, whole.root, lambda part: names[inputs.leaves[part]])
                for whole in self._world.structures.values()
            ]
            return f"({listed(wholes)})" if self._transformation.has_several else wholes[0]

        if self._transformation.is_jacobian:
            answer = entries.around_result(flattener, result, blocks)
        else:
            answer = f"{entries.result(0)}, " * (kind == "value_and_grad") + blocks(entries.scalar(result))
        if not outputs:
            raise Unsupported("its result has no floats")
        flat.results = list(map(flattener.text, outputs))
        sweeps = reverse(flat)
        inputs.keep_apart(sweeps.written_inputs)
        _keep_pages(flat)
        given = listed(names := [*sweeps.tables, *(var.name for var in flat.inputs)])
        empty = f"({listed(sweeps.empty_tables)})"
        tables = [f"{listed(sweeps.tables)} = SPARE.pop() if SPARE else {empty}"] * bool(sweeps.tables)
        lines = entries.swept(inputs, flat, sweeps, outputs)
        lines += [f"SPARE.append(({listed(sweeps.tables)}))"] * bool(sweeps.tables)
        return "\n\n".join(
            [
                sweeps.text,
                entries.function_text("gradient", names, [*lines, f"return {answer}"]),
                entries.check(inputs, [*tables, f"return ({given})"]),
                entries.BIND.format(inputs=given),
            ]
        )


def _is_too_deep(error: Exception) -> bool:
    is_syntax = isinstance(error, SyntaxError) and "too many" in str(error)
    return is_syntax or isinstance(error, RecursionError | MemoryError)


def _keep_pages(flat: Flat) -> None:
    """Once glibc has freed a block of some size, it holds on to twice as much free memory.

    Otherwise every call would return its saved arrays to the system, and spend half its time in page faults.
    """
    made = (step.out for step in flat.body.walk() if isinstance(step, Step) and step.out and step.terms)
    elements = sum(math.prod(extent or 0 for extent in var.kind.shape) for var in made if var.kind.is_array)
    np.empty(min(elements, _MOST_KEPT_ELEMENTS))
