"""Looks at the stack from another thread, to find hot functions in bytecode and to see where time goes."""

from __future__ import annotations

import _thread
import dis
import inspect
import math
import os
import time
import weakref
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..compiler.native.own_threads import start_own_thread
from ..compiler.passes.link import contents_of
from . import redirection, stacks, verdicts
from .activation import active_spots
from .glimpses import Glimpse, glimpse
from .solvers import names_a_plain_caller
from .user_files import has_loop, is_users_file

if TYPE_CHECKING:
    from .hot_spot import HotSpot
    from .session import Session

#: The pause between two looks is a share of the cell's time so far, within these bounds.
_LEAST_SECONDS, _MOST_SECONDS, _SHARE = 0.008, 0.1, 1 / 16
_MAX_FRAMES = 80
#: A function with no loop and fewer operators than this could not repay its entry.
_LEAST_OPERATORS = 6
_OPERATORS = frozenset(
    code
    for name, code in dis.opmap.items()
    if name in ("BINARY_OP", "BINARY_SUBSCR", "STORE_SUBSCR", "COMPARE_OP")
)
#: A solver in Python spends about as long on each call of its function as this many operators take.
_OPERATORS_PER_SOLVER_STEP = 200
#: A notebook's loop is given time to get a region of its own, which would have its callees inside.
_SHARE_UNDER_NOTEBOOK = 0.4


class _Cell(NamedTuple):
    session: weakref.ref[Session]
    thread: int
    started: float
    active: list[HotSpot]


class _Sighting(NamedTuple):
    function: Any
    is_reachable: bool
    from_notebook: bool


def _operators(function: FunctionType, session: Session, seen: set[int]) -> float:
    """A count over the function and those that it names, made without lowering. A loop makes it infinite."""
    code = function.__code__
    if id(code) in seen:
        return 0
    seen.add(id(code))
    inner = (const for const in code.co_consts if type(const) is CodeType)
    if has_loop(code) or names_a_plain_caller(code) or any(map(has_loop, inner)):
        return math.inf
    named = [
        *map(function.__globals__.get, code.co_names),
        *map(contents_of, function.__closure__ or ()),
    ]
    callees = (
        thing for thing in named if type(thing) is FunctionType and session.module.definition_of(thing)
    )
    own = sum(map(_OPERATORS.__contains__, code.co_code[::2]))
    by_method = _LEAST_OPERATORS / 2 * len(session.module.function_names.intersection(code.co_names))
    return own + by_method + sum(_operators(callee, session, seen) for callee in callees)


def _may_gain(innermost: Glimpse, session: Session) -> bool:
    """Native code would leave the time of any library but NumPy and `random` as it is."""
    name = innermost.f_globals.get("__name__")
    is_known = type(name) is str and name.partition(".")[0] in ("numpy", "random")
    is_users = is_users_file(innermost.f_code.co_filename, innermost.f_globals)
    return is_known or is_users or innermost.f_globals is session.namespace


def _is_top_level(code: CodeType) -> bool:
    """A comprehension's frame is not, and its time belongs to the function around it."""
    return not code.co_flags & inspect.CO_OPTIMIZED


def _sightings(frame: Glimpse | None, session: Session) -> list[_Sighting]:
    """The frames that run a definition's own code and not a copy, outermost first."""
    found, module = list[_Sighting](), session.module
    if frame is None or not _may_gain(frame, session):
        return found
    for depth in range(_MAX_FRAMES):
        # What started the cell may be a file of the user's.
        if frame is None or (frame.f_globals is session.namespace and _is_top_level(frame.f_code)):
            break
        caller, function = frame.f_back, frame.function
        if type(function) is FunctionType and (module.definition_of(function) or module.is_unread(function)):
            from_notebook = caller is not None and caller.f_globals is session.namespace
            has_sites = from_notebook and not module.definition_of(caller.f_code)  # type: ignore[union-attr]
            is_cut_off = depth >= _MAX_FRAMES // 2 and from_notebook
            reachable = redirection.REACHES_BYTECODE or has_sites or is_cut_off or frame.is_called_from_c
            found.append(_Sighting(function, reachable, from_notebook))
        frame = caller
    return found[::-1]


def _sample(session: Session, cell: _Cell, seconds: float, elapsed: float) -> None:
    frame, journal = glimpse(cell.thread), session.journal
    stack = stacks.summarise(frame, session.namespace, cell.active, len(journal.run.statements))
    sightings = _sightings(frame, session)
    del frame
    journal.note_sample(stack, elapsed)
    if stack.module and stack.stops:
        _credit_callback(stack.stops[0], session, seconds)
    codes = [id(sighting.function.__code__) for sighting in sightings]
    cycle = [sighting for sighting, code in zip(sightings, codes, strict=True) if codes.count(code) > 1]
    for depth, sighting in enumerate(sightings):
        is_recursive = any(member.function is sighting.function for member in cycle)
        if is_recursive:
            # The partners of a mutual recursion are inlined, and the calls that remain should be the fewest.
            root = max(cycle, key=lambda member: has_loop(member.function.__code__))
            sighting = root._replace(is_reachable=cycle[0].is_reachable, from_notebook=False)
        # What it was seen to call counts too, since a name may not tell which method that is.
        seen = set[int]()
        operators = sum(_operators(inner.function, session, seen) for inner in sightings[depth:])
        if (is_recursive or operators >= _LEAST_OPERATORS) and _credit(sighting, session, seconds, operators):
            return


def _credit_callback(stop: stacks.Stop, session: Session, seconds: float) -> None:
    """Of the time in a solver, the function that it was handed gets the share that its size suggests."""
    function = session.handovers.handed_at((stop.filename, stop.at.end_line))
    if function is not None and (operators := _operators(function, session, set())) >= _LEAST_OPERATORS:
        share = min(operators / _OPERATORS_PER_SOLVER_STEP, 1)
        _credit(_Sighting(function, True, False), session, share * seconds, operators)


def _credit(sighting: _Sighting, session: Session, seconds: float, operators: float) -> bool:
    """Returns whether the time is accounted for, so that the functions further in get none of it."""
    if (spot := session.call_spot(sighting.function)) is None or spot.off:
        return False
    if spot.is_armed:
        if spot.offer(sighting.function) and sighting.is_reachable:
            session.handovers.listen()
        if not sighting.is_reachable and spot.profile is None and not (spot.regions or spot.verdict):
            _report_out_of_reach(spot)
        return not spot.is_open
    session.ledger.observed += seconds
    spot.seconds += seconds * (_SHARE_UNDER_NOTEBOOK if sighting.from_notebook else 1)
    if spot.is_due and not sighting.is_reachable:
        _report_out_of_reach(spot)
        return False
    if spot.is_due:
        spot.has_loops = operators == math.inf
        spot.offer(sighting.function)
        spot.arm()
    return True


def _report_out_of_reach(spot: HotSpot) -> None:
    spot.verdict = verdicts.OUT_OF_REACH
    spot.session.examined.add(spot)


class Sampler:
    """Its thread lives only while cells run, and `threading` does not list it."""

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._cell: _Cell | None = None
        self._running = _thread.allocate_lock()

    def start(self, session: Session) -> None:
        self._cell = _Cell(weakref.ref(session), _thread.get_ident(), time.perf_counter(), active_spots())
        if self._running.acquire(blocking=False):
            try:
                start_own_thread(self._work)
            except RuntimeError:
                self._running.release()

    def stop(self) -> None:
        self._cell = None

    def _work(self) -> None:
        looked, used = 0.0, time.process_time()
        while True:
            while (cell := self._cell) is not None:
                # A cell may have begun, and even have held the GIL for long, while this thread waited.
                since = max(looked, cell.started)
                pause = min(max((since - cell.started) * _SHARE, _LEAST_SECONDS), _MOST_SECONDS)
                if (early := since + pause - time.perf_counter()) > 0:
                    time.sleep(early)
                    continue
                # Time spent waiting is none that compiling could save.
                elapsed = time.perf_counter() - since
                if not _look(cell, min(time.process_time() - used, 2 * pause, elapsed), elapsed):
                    self._cell = None if self._cell is cell else self._cell
                looked, used = time.perf_counter(), time.process_time()
            self._running.release()
            if self._cell is None or not self._running.acquire(blocking=False):
                return


def _look(cell: _Cell, seconds: float, elapsed: float) -> bool:
    """Returns whether to go on."""
    if (session := cell.session()) is None or session.mode != "auto":
        return False
    try:
        _sample(session, cell, seconds, elapsed)
    except Exception as error:
        session.record_failure(error, "", 0)
        return False
    return True


SAMPLER = Sampler()
