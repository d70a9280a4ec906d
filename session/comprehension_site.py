"""What an instrumented comprehension talks to. A long one runs as its function of loops."""

from __future__ import annotations

import ast
import sys
import time
from functools import partial
from itertools import combinations, combinations_with_replacement, permutations, product
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any, cast

from ..compiler.frontend.comprehensions import Comprehension, calls_in, has_inner_loops, is_plainly_iterable
from ..compiler.ir.types import UNBOUND_VALUE
from ..compiler.ops import recipes
from . import frames
from .foresight import array_class
from .generator_errors import as_cpython_raises
from .machines import convert_variables, reaches_generator
from .sites import Cells, LoopSite, closure_of, is_at_home
from .stand_ins import CHANNEL

if TYPE_CHECKING:
    from .definition import Definition, WrittenDefinition

#: Simple items that take about twice as long as writing the function does.
_ITEMS = 20_000
#: What an item is taken to cost, in simple ones, if it calls the user's code or NumPy, or has loops.
_CALL_WEIGHT, _NESTED_WEIGHT = 100, 10_000
_SHORT_RUNS = 20
#: These are taken to be long until a run proves short.
_OF_UNKNOWN_LENGTH = (product, combinations, combinations_with_replacement, permutations)
#: A run that is quicker than this is mostly the cost of starting it here.
_LEAST_SECONDS = 250e-6


def _length_of(holder: list[Any]) -> int:
    thing = holder[0]
    if not is_plainly_iterable(thing):
        return 0
    if type(thing) is enumerate or type(thing) is zip:
        del thing
        recipe = recipes.recipe_of(holder, owners=3)
        return recipes.items_left(recipe, 0) if recipe else 0
    if type(thing) in _OF_UNKNOWN_LENGTH:
        return _ITEMS
    try:
        return len(thing)
    except (TypeError, OverflowError):
        return 0


def _may_be_numpys(callee: ast.expr) -> bool:
    """Going by its name, as in `np.exp` or `row.sum`."""
    names = vars(sys.modules["numpy"]) if array_class() else {}
    return isinstance(callee, ast.Attribute) and callee.attr in names and not hasattr(str, callee.attr)


class ComprehensionSite:
    """It passes operands and results on the channel, so that the frame needs no variables for them."""

    channel = CHANNEL

    def __init__(self, definition: Definition, comprehension: Comprehension) -> None:
        self._definition, self._comprehension, self._session = definition, comprehension, definition.session
        is_given_function = comprehension.adapter or comprehension.only_builtins
        calls = is_given_function or any(
            definition.call_site(call) or _may_be_numpys(call.func) for call in calls_in(comprehension)
        )
        weight = _NESTED_WEIGHT if has_inner_loops(comprehension) else _CALL_WEIGHT if calls else 1
        self.least = _ITEMS // weight if self._session.mode == "auto" else 0
        #: The items of all its runs, and the fewest with which one of many runs counts as long.
        self._items, self._shortest = 0, 2 * self.least // _SHORT_RUNS
        self.wake()

    @property
    def is_surely_short(self) -> bool:
        """Such a one is not instrumented, which spares its statement a second compilation."""
        match self._comprehension.inner.generators[0].iter:
            case ast.Call(ast.Name("range"), [ast.Constant(int(length))]):
                return length < self.least
            case ast.List(items) | ast.Tuple(items):
                return len(items) < self.least
        return False

    def wake(self) -> None:
        self.on, self._credit = True, _SHORT_RUNS

    def ran(self, cells: Cells, *operands: Any) -> bool:
        """If not, it leaves the operands to be taken in their order."""
        if self._is_long(operands) and self._can_run(frame := sys._getframe(1)):
            passed = self._comprehension.passed(operands)
            del operands
            length = _length_of(passed[:1])
            if reaches_generator(passed[0], self._session.module):
                if isinstance(named := self._comprehension.inner.generators[0].iter, ast.Name):
                    convert_variables(frame, self._definition.scope, [named.id], passed, self._session.module)
                passed[0] = recipes.Handed(passed[:1])
            started = time.perf_counter()
            CHANNEL.stack.append(self._run(frame, cells, passed))
            if time.perf_counter() - started < _LEAST_SECONDS and self._session.mode == "auto":
                self.least = self._shortest = max(self.least, 2 * length)
                self._note_short_run()
            elif length < self.least and self._was_refused():
                self._shortest = self.least
            return True
        self._note_short_run()
        CHANNEL.stack += operands[::-1]
        return False

    def _was_refused(self) -> bool:
        """Whether its loops have all been left in bytecode, so that starting it here gains nothing."""
        written = cast("WrittenDefinition", self._session.module.find(self._comprehension))
        return all(site.off for site in list(written.sites.values()) if isinstance(site, LoopSite))

    def _note_short_run(self) -> None:
        self._credit -= 1
        if self._credit <= 0:
            self.on = False
            self._session.sleepers.add(self)

    def _is_long(self, operands: tuple[Any, ...]) -> bool:
        found = self._comprehension
        if not found.suits(operands):
            return False
        # A builtin under `map`, or as a key, is quicker as it is, unless the loop is compiled.
        if (found.adapter or found.only_builtins) and type(found.passed(operands)[1]) is not FunctionType:
            return False
        position = -2 if found.option else -1
        if reaches_generator(operands[position], self._session.module):
            return True
        length = _length_of([operands[position]])
        self._items += length
        return length >= self.least or (length >= self._shortest and self._items >= 2 * self.least)

    def _can_run(self, frame: FrameType) -> bool:
        at_home = is_at_home(frame, self._definition.scope)
        return at_home and self._session.is_active and not frames.is_near_recursion_limit()

    def _run(self, frame: FrameType, cells: Cells, passed: list[Any]) -> list[Any]:
        """Its result, its error, and the line that the frame is to be at."""
        comprehension, outer, session = self._comprehension, self._definition.scope, self._session
        scope, line, depth = comprehension.scope, 0, len(CHANNEL.stack)
        known = dict(zip(outer.plain, frames.read_variables(frame, outer.plain), strict=True))
        known |= dict(zip(outer.cells, closure_of(cells, outer), strict=True))
        given = dict(zip(scope.given, [*passed, *map(known.get, comprehension.captured)], strict=True))
        definition = cast("WrittenDefinition", session.module.find(comprehension))
        function = definition.whole([given[name] for name in scope.free])
        CHANNEL.stack.append(tuple(given.get(name, UNBOUND_VALUE) for name in scope.plain))
        del known, given, passed[:]
        session.loops_watched += 1
        base = frames.base_below(frame if scope.is_replica else sys._getframe(1))
        base = base._replace(depth=base.depth + scope.consumer_frames)
        try:
            return [frames.call_above(base, function), None, 0]
        except BaseException as error:
            del CHANNEL.stack[depth:]
            frames.remove_own_frames(error)
            if scope.is_replica and (entry := error.__traceback__) is not None:
                line = entry.tb_lineno
                frames.set_traceback(error, entry.tb_next)
            return [None, as_cpython_raises(error), line]

    def failed_at(self, line: int) -> bool:
        return bool(CHANNEL.stack[-1][2] == line)

    @property
    def result(self) -> Any:
        """A builtin that gives it or raises, and so adds no frame."""
        result, error, _ = CHANNEL.stack.pop()
        return [result].pop if error is None else partial(frames.reraise, error)
