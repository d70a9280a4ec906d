"""`cellgraph.jit`: a way into a session for a function whose caller no session has instrumented."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from functools import partial, update_wrapper
from types import FunctionType, MethodType
from typing import Any

from ..compiler.fronts import Front, behind
from ..compiler.ir.context import Profile
from ..compiler.ir.types import atom_of
from ..compiler.passes.pipeline import round_two
from . import frames, scripts, strictness
from .call_region import Resumption
from .counters import COUNTERS
from .definition import Definition
from .dispatch import bind_arguments
from .errors import CompileError
from .outcomes import Frame, HostError
from .redirection import REDIRECTED
from .session import Session

#: One call is timed in about this much running time, and at least one in so many.
_SECONDS_PER_LOOK, _MAX_UNWATCHED = 1e-3, 1000


def jit(function: Any = None, /, *, strict: bool = False) -> Any:
    """Give a function, and all that it calls, the kernel's compiler and contract in any Python process.

    Use it as `@jit`, `@jit(strict=True)` or `jit(f)`. With `strict`, anything in a loop that must stay on
    the host raises `CompileError`.
    """
    if function is None:
        return partial(jit, strict=strict)
    if type(function) is MethodType:
        return MethodType(jit(function.__func__, strict=strict), function.__self__)
    if type(function) in (staticmethod, classmethod):
        return type(function)(jit(function.__func__, strict=strict))
    gradients = sys.modules.get(f"{__package__}.gradients.functions")
    if gradients and type(function) is gradients.Gradient:
        return gradients.Gradient(function.kind, jit(function.primal, strict=strict), function.argnums)
    if type(function) is not FunctionType and not isinstance(function, Jitted):
        raise TypeError(
            f"jit takes a Python function or method, not {type(function).__name__!r}; "
            "wrap the call in a function of your own"
        )
    return Jitted(behind(function), strict)


class Jitted(Front):
    def __init__(self, function: FunctionType, strict: bool = False, session: Session | None = None) -> None:
        update_wrapper(self, function)
        self.function = function
        self._start(strict, session)

    def _start(self, strict: bool, session: Session | None = None) -> None:
        self.strict, self._session = strict, session
        self._unwatched, self._stands_for = 0, 1
        #: Whether the session had nothing to watch in it at the last look.
        self._is_plain = False
        #: The codes and argument types for which a strict function has passed.
        self._passed: set[Any] = set()

    def __repr__(self) -> str:
        return f"<jit function {vars(self)['__qualname__']}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from . import shipping

        return shipping.reduce(self)

    def __copy__(self) -> Jitted:
        return self

    def __deepcopy__(self, _: Any) -> Jitted:
        return self

    @property
    def __call__(self) -> Callable[..., Any]:
        """Being a property, it leaves no frame between the caller and the function."""
        self._unwatched -= 1
        if self._unwatched < 0 or self._session is None:
            return self._watched_call
        if self._is_plain or id(self.function) in REDIRECTED:
            return self.function  # Python calls this result through its slot.
        return self._session.link(self.function)

    def _watched_call(self, /, *arguments: Any, **keywords: Any) -> Any:
        function = self.function
        session = self._session = self._session or scripts.session_for(function)
        is_outermost = isinstance(session, scripts.ScriptSession) and session.begin_call()
        try:
            if not session.is_active or frames.is_near_recursion_limit():
                return function(*arguments, **keywords)
            base = frames.base_below(sys._getframe())
            run = self._strictly if self.strict else self._timed
            return run(session, base, arguments, keywords)
        except BaseException as error:
            frames.remove_outer_own_frames(error)
            raise
        finally:
            if is_outermost:
                session.end_call()  # type: ignore[attr-defined]

    def _timed(self, session: Session, base: frames.Base, arguments: Any, keywords: Any) -> Any:
        """The sampler sees neither short calls nor other threads, so their time is counted here."""
        function = self.function
        session.expects_arrays |= "numpy" in sys.modules
        if (spot := session.call_spot(function)) is not None:
            spot.offer(function)
            if not spot.off and (session.mode == "eager" or spot.is_due):
                spot.arm()
        linked = session.link(function)
        callee = partial(linked, *arguments, **keywords)
        self._is_plain = linked is function and id(function) not in REDIRECTED
        started, entries = time.perf_counter(), COUNTERS["native_entries"]
        result = frames.call_above(base, callee)
        seconds = time.perf_counter() - started
        # A long call whose loops are native already has no more to gain.
        is_served = seconds > _SECONDS_PER_LOOK and COUNTERS["native_entries"] > entries
        if spot is not None and not spot.is_armed and not is_served:
            spot.seconds += seconds * self._stands_for
            session.ledger.observed += seconds * self._stands_for
        self._unwatched = 0 if self.strict else min(int(_SECONDS_PER_LOOK / (seconds or 1)), _MAX_UNWATCHED)
        self._stands_for = self._unwatched + 1
        return result

    def _strictly(self, session: Session, base: frames.Base, arguments: Any, keywords: Any) -> Any:
        function, code = self.function, self.function.__code__
        if (definition := session.module.find(function)) is None:
            cell, reason = session.describe_cell(code.co_filename), "its source cannot be found"
            raise CompileError(code.co_qualname, cell, code.co_firstlineno, reason)
        if definition.obstacle:
            raise strictness.refusal(definition.scope, code.co_firstlineno, definition.obstacle)
        operands = [*arguments, *keywords.values()]
        kind = code, tuple(keywords), *(atom_of(operand, 0) for operand in operands)
        token = strictness.IS_STRICT.set(True)
        try:
            if (
                kind not in self._passed
                and (bound := bind_arguments(definition.body, [function, *operands], tuple(keywords)))
                is not None
            ):
                result = _examined(definition, bound, base)
                self._passed.add(kind)
                return result
            return self._timed(session, base, arguments, keywords)
        finally:
            strictness.IS_STRICT.reset(token)


def _examined(definition: Definition, arguments: list[Any], base: frames.Base) -> Any:
    """Run a call under a profile, and check the graph that it gives, however cheap its loops were."""
    session, body, profile = definition.session, definition.body, Profile()
    frame = Frame.at_start(body, arguments, profile)
    try:
        result = Resumption(session.body_to_interpret, None).finish([[frame]], base)
    except HostError as failure:
        return frames.reraise(failure.error)
    strictness.check(round_two(body, session.live(arguments, definition.scope), profile, whole_call=True))
    return result
