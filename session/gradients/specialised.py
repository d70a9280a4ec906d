"""The sweeps that have been written for a function, each for the types and shapes of some call."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

from ...compiler.gradients import adjoints, rules
from ...compiler.gradients.abstract import Abstract, NeedsUnrolling, Restart
from ...compiler.gradients.flat import Kind, Unsupported
from ...compiler.gradients.flatten import Flattener
from ...compiler.gradients.lines import with_plain_names
from ...compiler.gradients.reverse import reverse
from ..session import Session
from . import entries, sources, world
from .entries import MISS, TAPE, listed
from .structure import Structure
from .tape import SelfTaping

#: The versions that one function keeps, and those that it may be given in one cell.
_MAX_VERSIONS, _MAX_PER_CELL = 8, 24
_MAX_FUNCTIONS = 64
_MAX_RESTARTS = 40
_serials = itertools.count(1)
_lock = threading.RLock()


class Version:
    def __init__(
        self, session: Session, name: str, text: str, constants: dict[str, Any], refusal: str = ""
    ) -> None:
        #: Why the calls that it takes are left to the tape; empty if they are not.
        self.refusal = refusal
        #: The tables that earlier calls have finished with.
        self._spare: list[Any] = []
        namespace = {**rules.RULE_GLOBALS, **constants, "MISS": MISS, "TAPE": TAPE, "SPARE": self._spare}
        namespace |= {"ZERO": adjoints.ZERO, "ONE": adjoints.ONE, "__name__": "<gradient>"}
        self.text = with_plain_names(text, [*namespace, "forward", "backward", "entry", "unit", "element"])
        tree = sources.compile_source(self.text, f"<{name} {next(_serials)}>", namespace)
        self.functions: dict[str, FunctionType] = {x.name: namespace[x.name] for x in tree.body}  # type: ignore[attr-defined]
        self.entry = self.functions["entry"]
        for function in () if refusal else self.functions.values():
            session.module.add_functions(function.__code__, tree, namespace, name)

    def wake(self) -> None:
        """A new cell has begun."""
        self._spare.clear()


class Versions:
    """For one function, one transformation and one way of passing the arguments."""

    def __init__(self, session: Session, name: str) -> None:
        self.session, self.name = session, name
        #: Newest first.
        self.versions: list[Version] = []
        self._seen: dict[Any, set[Any]] = {}
        self._made = 0

    def wake(self) -> None:
        self._made = 0
        for version in self.versions:
            version.wake()

    def call(self, operands: Sequence[Any], writer: Callable[[], Writer]) -> Any:
        """`operands` are the function and its arguments. It gives `TAPE` if no sweeps can take them."""
        session = self.session
        session.sleepers.add(self)
        for version in self.versions:
            if (answer := self._enter(version, operands)) is not MISS:
                return answer
        if self._made >= _MAX_PER_CELL:
            return TAPE
        answer = self._enter(self.add(writer()), operands)
        return TAPE if answer is MISS else answer

    def _enter(self, version: Version, operands: Sequence[Any]) -> Any:
        if version.refusal or not self.session.is_active:
            return version.entry(*operands)
        self.session.expects_arrays = True
        return self.session.link(version.entry)(*operands)

    def add(self, writer: Writer) -> Version:
        with _lock:
            self._made += 1
            version = writer.version(self.name, self._seen)
            self.versions = [version, *self.versions[: _MAX_VERSIONS - 1]]
        return version


_VERSIONS: weakref.WeakKeyDictionary[Session, OrderedDict[Any, Versions]] = weakref.WeakKeyDictionary()


def identity_of(function: Any) -> Any:
    """What the functions have in common that differ only in their closures or receivers."""
    if type(function) is MethodType:
        return identity_of(function.__func__), type(function.__self__)
    if type(function) is FunctionType:
        return id(function.__code__)
    return getattr(function, "identity", None) if isinstance(function, SelfTaping) else type(function)


def versions_of(session: Session, key: Any, name: str) -> Versions:
    with _lock:
        known = _VERSIONS.setdefault(session, OrderedDict())
        if key not in known:
            known[key] = Versions(session, name)
            if len(known) > _MAX_FUNCTIONS:
                known.popitem(last=False)
        known.move_to_end(key)
        return known[key]


class Writer:
    """Transforms one call. `operands` are the function and its arguments, those with `keywords` last."""

    def __init__(
        self,
        home: world.SessionWorld,
        kind: str,
        has_several: bool,
        operands: Sequence[Any],
        keywords: Sequence[str],
    ) -> None:
        self._world, self._kind, self._has_several = home, kind, has_several
        self._operands, self._keywords = operands, keywords
        self._names = ["function__00", *(f"argument__00{n + 1}" for n in range(len(operands) - 1))]

    def version(self, name: str, seen: dict[Any, set[Any]] | None) -> Version:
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
            except (RecursionError, SyntaxError, MemoryError) as error:
                if isinstance(error, SyntaxError) and "too many" not in str(error):
                    refusal = self._failed(error)
                else:
                    refusal = "it is nested too deeply"
            except Exception as error:
                refusal = self._failed(error)
            break
        if flattener.inputs.is_widened:
            return self.version(name, None)
        text = self._entry([*entries.guards(flattener.inputs), "return TAPE"])
        return Version(session, name, text, flattener.flat.constants, refusal)

    def _failed(self, error: Exception) -> str:
        session = self._world.session
        session.record_failure(error, "a gradient", 0)
        if session.mode in ("eager", "interpret"):
            raise error
        return f"the compiler failed: {error!r}"

    def _entry(self, lines: list[str]) -> str:
        return "\n    ".join([f"def entry({', '.join(self._names)}):", *lines]) + "\n"

    def _flatten(self, flattener: Flattener) -> Abstract:
        structures, values = self._world.structures, []
        for position, (name, real) in enumerate(zip(self._names, self._operands, strict=True), -1):
            whole: Structure | None = structures.get(position)
            stem = "function" if position < 0 else self._parameter_name(position)
            values.append(
                flattener.inputs.read(
                    name, real, stem, position if whole else None, whole.root if whole else None
                )
            )
            if whole is not None:
                entries.read_whole(flattener, values[-1], set())
        count = len(values) - len(self._keywords)
        result = flattener.call(
            values[0], values[1:count], dict(zip(self._keywords, values[count:], strict=True))
        )
        if not flattener.jumps:
            raise Unsupported("it always raises")
        flattener.where = ""
        return result

    def _parameter_name(self, position: int) -> str:
        function = self._operands[0]
        code = getattr(function, "__code__", None) if type(function) in (FunctionType, MethodType) else None
        names = code.co_varnames[type(function) is MethodType : code.co_argcount] if code else ()
        return names[position] if position < len(names) else "argument"

    def _text(self, flattener: Flattener) -> str:
        result, flat, inputs = self._flatten(flattener), flattener.flat, flattener.inputs
        is_jacobian = self._kind in ("jacobian", "hessian")
        outputs: list[Abstract] = [] if is_jacobian else [result]
        gradient = {var: f"gradient__00{n}" for n, var in enumerate(flat.parameters)}

        def arranged(text_of: Callable[[Any], str]) -> str:
            roots = (whole.root for whole in self._world.structures.values())
            wholes = [
                entries.around(inputs, root, lambda part: text_of(inputs.leaves[part])) for root in roots
            ]
            return f"({listed(wholes)})" if self._has_several else wholes[0]

        def blocks(output: Abstract) -> str:
            outputs.append(output)
            return arranged(lambda var: f"block_{len(outputs) - 1}_{flat.parameters.index(var)}")

        if is_jacobian:
            answer = entries.around_result(flattener, result, blocks)
        else:
            answer = arranged(lambda var: entries.like(inputs, var, gradient[var]))
        if not outputs or not (is_jacobian or entries.is_scalar(result)):
            raise Unsupported("its result has the wrong type")
        flat.results = list(map(flattener.text, outputs))
        sweeps = reverse(flat)
        inputs.keep_apart(sweeps.written_inputs)
        results = [f"result__00{n}" for n in range(len(outputs))]
        lines = entries.guards(inputs) + entries.forward_call(flattener, sweeps, results, reuses=True)
        if is_jacobian:
            lines += entries.jacobian_rows(flattener, sweeps, outputs, results)
        else:
            lines.append(f"({listed([*gradient.values()])}) = backward({listed(['ONE', *sweeps.passed])})")
        lines += [f"SPARE.append(({listed(sweeps.tables)}))"] * bool(sweeps.tables)
        lines.append(
            f"return {results[0]}, {answer}" if self._kind == "value_and_grad" else f"return {answer}"
        )
        return f"{sweeps.text}\n\n{self._entry(lines)}"
