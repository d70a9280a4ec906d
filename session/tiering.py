"""When compiling repays, and what to do about a region that keeps exiting."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..compiler.ir.context import Context, Profile
from ..compiler.ir.graph import Block, Node, Origin
from ..compiler.ir.op import CONST, IF, LOOP
from ..compiler.ir.types import Array
from ..compiler.native import jit, pool
from ..compiler.ops import callees, frame, generators
from ..compiler.ops.self_calls import SELF_CALL
from ..compiler.passes.pipeline import Program
from ..compiler.passes.recursion import self_calls
from ..compiler.reasons import Reason

if TYPE_CHECKING:
    from ..compiler.native.emit import Exit

#: The modes in which a region starts as a draft.
DRAFTING_MODES = {"auto"}
#: Entering and leaving a region. A loop that takes less than this in all stays in bytecode.
ENTRY_SECONDS = 80e-6
#: A native run that is shorter than this would gain a fair share by being entered more cheaply.
SHORT_RUN_SECONDS = 3 * ENTRY_SECONDS
#: A place whose future is unknown is looked at once it has taken this long.
HOT_SECONDS = 0.05
#: A run's remaining time is not forecast from less than this, which may be all start-up.
SAMPLE_SECONDS = 0.002
#: The compilations of one loop in one cell. After these it stays in bytecode.
MAX_COMPILATIONS = 6
#: The regions that one loop keeps, for different types or callees.
MAX_REGIONS = 8
#: A loop that would gain less of its time than this is not looked at a third time.
LEAST_SHARE = 0.1
#: A region around native loops compiles them again, and in full at once, so its gain counts for less.
AROUND_NATIVE_SHARE = 0.25
#: One such iteration is profile enough, since a second would cost as much as compiling.
LONG_ITERATION_SECONDS = 0.002
#: A recursive generator whose items come quicker than this may lose more on its machines than it gains.
BRIEF_ITEM_SECONDS = 15e-6
#: An innermost loop whose iterations take longer than this is taken to work on whole arrays.
BULKY_SECONDS = 5e-6
#: Kernels and their drivers cost more than their nodes suggest, and gain less than scalar code does.
BULKY_MARGIN = 3.0
#: A draft that has run for less than this in all is not worth polishing.
NEGLIGIBLE_SECONDS = 0.001
#: A loop that has wanted its team for this long gets it without waiting until the kernel is idle.
TEAM_PATIENCE = 0.15
#: The least share of its region's time for which a loop must have wanted it.
TEAM_SHARE = 0.15

_LLVM_START_SECONDS = 0.07
_SECONDS_PER_COMPILED_NODE = 0.2e-3
_USUAL_NODES = 60
#: A first round 2 also probes libraries, so it is believed only up to a point.
_DRAFT_PER_ROUND_TWO, _SLOWEST_MACHINE = 3, 4
#: About half of what polishing takes. That runs on another thread, but holds up any other compilation.
_PATIENCE_PER_NODE = 0.3e-3
#: About a tenth of what a draft costs. Under so many nodes, a second try is as cheap a way to learn.
_EXPLORING_PER_NODE, _LEAST_EXPLORED_NODES = 0.1e-3, 150
_KERNEL_BOUND_SECONDS = 300e-6
#: Hundreds of times what bytecode takes for a node that works on scalars.
_SLOW_NODE_SECONDS = 20e-6
_CALL_NANOSECONDS = 50
_OPERAND_NANOSECONDS = 8
#: The most that a function which NumPy writes in Python is taken to spend outside its loops.
_PARAPHRASED_NANOSECONDS = 80_000
#: What a real machine, with its cells and its function, costs beyond an ordinary generator.
_MACHINE_NANOSECONDS = 1200
_ON_MACHINES = (frame.NEW_CELL, frame.STORE_CELL, callees.CLOSURE_CELL, generators.FUNCTION_OF, SELF_CALL)
_QUICK_ENTRY_NANOSECONDS, _PLACE_NANOSECONDS = 300, 25
_LEAST_RECURSIVE_NANOSECONDS = 20
_JUDGED_ENTRIES, _SHORT_CALL_SECONDS = 1000, 10e-6
#: What a recursion saves for each unit of fuel that it burns.
_FUEL_NANOSECONDS = 2
_NEARLY_ALL = 0.9
#: How often a detour is taken. When it is, its warning or factory costs as much as the crossing.
_DETOUR_SHARE = 0.05
_UNDERESTIMATE = 3
#: Broadcasting can make much of little, so this is far below the size at which fusion repays.
_LEAST_ELEMENTS = 512
#: NumPy's time for an element in one operation: while its arrays fit in the cache, and past that.
_CACHED_ELEMENTS, _CACHED_ELEMENT_SECONDS, _ELEMENT_SECONDS = 32_768, 0.5e-9, 1.5e-9
#: Of an operation's time in NumPy: what goes if its result is never stored, and what threads can share.
_FUSED_SHARE, _THREADED_SHARE = 0.8, 0.5
#: A time measured around a stand-in says nothing about the operation until it is well above this.
_STAND_IN_SECONDS = 5e-6


def compile_seconds(program: Program | None = None) -> float:
    size = _USUAL_NODES if program is None else sum(1 for _ in program.graph.walk_all())
    return 0.01 + size * _SECONDS_PER_COMPILED_NODE + _LLVM_START_SECONDS * (not jit.is_loaded())


def _is_untried(arm: Block, profile: Profile) -> bool:
    """A mere jump, such as the end of a loop, has nothing to show."""
    return not profile.has_run(arm.nodes[0]) and any(n.op is not CONST and not n.target for n in arm.nodes)


def exploring_seconds(profile: Profile) -> float:
    """How long the interpreter may go on in the hope of seeing a branch go its other way."""
    parts = [profile, *profile.family.values()]
    for part in parts:
        parts += [callee for callee in part.callees.copy().values() if callee not in parts]
    nodes = [(node, part) for part in parts for node in part.counts.copy()]
    arms = ((arm, part) for node, part in nodes if node.op is IF for arm in node.blocks)
    if len(nodes) < _LEAST_EXPLORED_NODES or not any(_is_untried(*pair) for pair in arms):
        return 0.0
    return len(nodes) * _EXPLORING_PER_NODE


def waits_for_host(profile: Profile, seconds_per_iteration: float) -> bool:
    """Whether a loop's time goes in a few slow operations, and not on arrays or in the user's functions."""
    if profile.callees or seconds_per_iteration < len(profile.counts) * _SLOW_NODE_SECONDS:
        return False
    return not any(isinstance(atom, Array) for seen in list(profile.types.values()) for atom in seen)


def region_price(program: Program, round_two_seconds: float) -> float:
    """What is still to pay after round 2. Its time shows how fast this machine is just now."""
    forecast = compile_seconds(program)
    return min(max(forecast, _DRAFT_PER_ROUND_TWO * round_two_seconds), _SLOWEST_MACHINE * forecast)


def waiting_margin(program: Program) -> float:
    """How many times over a run must repay its price before it stops to wait for LLVM."""
    return BULKY_MARGIN if any(node.is_bulky for node in program.graph.walk_all()) else 1.2


def draft_patience(program: Program, seconds_per_iteration: float) -> float:
    """How long a draft may run before it is polished without waiting for the kernel to be idle."""
    nodes = list(program.graph.walk_all())
    loops = [node.blocks[0] for node in nodes if node.op is LOOP]
    if all(any(node.is_bulky for node in loop.walk()) for loop in loops) and (
        not loops or seconds_per_iteration > _KERNEL_BOUND_SECONDS
    ):
        return math.inf  # Its time goes in kernels, and those want the other CPUs.
    return len(nodes) * _PATIENCE_PER_NODE


def least_elements(mode: str) -> int:
    """Statements that read no array of this size are not looked at."""
    return _LEAST_ELEMENTS if mode == "auto" else 0


def pass_seconds(elements: int) -> float:
    """NumPy's time for one operation on whole arrays."""
    return elements * (_ELEMENT_SECONDS if elements > _CACHED_ELEMENTS else _CACHED_ELEMENT_SECONDS)


def _pass_saved(node: Node) -> float:
    """The share of a whole-array operation's time in NumPy that its native form saves."""
    if "_is_masked" in node.attrs or node.is_fused:
        return _FUSED_SHARE
    if node.overload is None or not node.overload.fuses:
        return 0.0
    return _THREADED_SHARE * (1 - 1 / pool.threads())


def passes_saved(program: Program) -> float:
    return sum(map(_pass_saved, program.graph.body.walk()))


def stretch_price(program: Program | None = None) -> float:
    """What statements must gain to be compiled. LLVM's start serves all later regions too."""
    return compile_seconds(program) - 0.75 * _LLVM_START_SECONDS * (not jit.is_loaded())


def foreseen_stretch_price(size: int) -> float:
    """The same before round 2, for statements with so many expressions."""
    return stretch_price() + max(size - _USUAL_NODES, 0) * _SECONDS_PER_COMPILED_NODE


def _crossing_nanoseconds(program: Program, context: Context) -> int:
    frames = [context, *(call.context for call in context.callers())]
    variables = sum(len(level.body.graph.scope.variables) for level in frames)
    graph = program.graph
    return 200 + 150 * len(frames) + 25 * variables + 15 * len(graph.places) + 70 * len(graph.written)


def has_recursive_generator(program: Program) -> bool:
    return any(generators.STATE in called.scope.free for called in program.graph.subroutines.values())


def _only_runs_machine(node: Node, context: Context) -> bool:
    """An ordinary generator has no such work, so doing it natively saves nothing."""
    names = [node.attrs.get("name", ""), *(value.name for value in node.inputs[:2])]
    is_bookkeeping = node.op in _ON_MACHINES or any(name.startswith(generators.DOT) for name in names)
    return is_bookkeeping and generators.STATE in context.body.graph.scope.free


def _balance(program: Program) -> tuple[float, float, float, float]:
    """Nanoseconds saved and spent on crossings, then seconds saved on arrays and left on the host."""
    saved = crossing = on_arrays = on_host = 0.0
    contexts, steps_recursively = set[Context](), has_recursive_generator(program)

    def add(block: Block, scale: float) -> None:
        nonlocal saved, crossing, on_arrays, on_host
        for node in block.nodes:
            if node.origin is None or (profile := node.origin.context.profile) is None:
                continue
            context, lowered = node.origin
            weight = scale * node.attrs.get("_share", 1)
            runs = profile.counts.get(lowered, 0) * weight
            if context not in contexts and context.caller is not None:
                contexts.add(context)
                saved += runs * _CALL_NANOSECONDS
            measured = max(profile.seconds.get(lowered, 0.0) * weight - runs * _STAND_IN_SECONDS, 0.0)
            if "_detour" in node.attrs:
                crossing += runs * _DETOUR_SHARE * _crossing_nanoseconds(program, context)
            elif node.host:
                crossing += runs * _crossing_nanoseconds(program, context)
                on_host += measured
            elif node.op is generators.NEW and node.build is None:
                crossing += runs * _MACHINE_NANOSECONDS
            elif steps_recursively and _only_runs_machine(node, context):
                pass
            elif "_paraphrases" in node.attrs:
                saved += min(1e9 * measured, runs * _PARAPHRASED_NANOSECONDS)
            elif node.forms:
                on_arrays += measured * _pass_saved(node)
                saved += runs * (_OPERAND_NANOSECONDS + max(f.overload.cost for f in node.forms.values()))
            inner = scale
            if node.op is LOOP and (iterations := profile.counts.get(lowered.blocks[0].nodes[0])):
                in_all = 1 if node is program.graph.loop else iterations + profile.skipped.get(lowered, 0)
                inner *= in_all / iterations
            for arm in node.blocks:
                add(arm, inner)

    for graph in (program.graph, *program.graph.subroutines.values()):
        add(graph.body, 1.0)
    return saved, crossing, on_arrays, on_host


def call_repays(program: Program, profile: Profile, first: Node) -> bool:
    """Whether the calls that were profiled would gain, natively, a fair share of their time."""
    saved, crossing, on_arrays, on_host = _balance(program)
    saved, calls = saved + 1e9 * on_arrays, profile.counts.get(first, 1)
    if self_calls(program.graph):
        return saved > _LEAST_RECURSIVE_NANOSECONDS * calls
    entering = calls * _entry_nanoseconds(program)
    return saved - 1.5 * (crossing + entering) > 2 * LEAST_SHARE * (saved + 1e9 * on_host)


def _entry_nanoseconds(program: Program) -> int:
    return _QUICK_ENTRY_NANOSECONDS + _PLACE_NANOSECONDS * len(program.graph.places)


def recursion_is_too_short(program: Program, entries: int, seconds: float, fuel: int) -> bool:
    """Whether entering costs more than these calls save. Fuel is only a good measure of short ones."""
    is_short = entries > _JUDGED_ENTRIES and seconds < entries * _SHORT_CALL_SECONDS
    return is_short and fuel * _FUEL_NANOSECONDS < entries * _entry_nanoseconds(program)


def share_saved(program: Program, seconds_per_iteration: float) -> float:
    """How much of a loop's time in bytecode its region should save, judging by the profile."""
    saved, crossing, on_arrays, on_host = _balance(program)
    iteration = max(seconds_per_iteration, 1e-9)
    # The figures are rough. A narrow margin counts for nothing, and with no crossing they are a floor.
    saved = saved * (1 if crossing else _UNDERESTIMATE) + 1e9 * on_arrays
    gain = 1e-9 * (saved - crossing) if saved > 1.5 * crossing else 0.0
    if iteration > LONG_ITERATION_SECONDS:
        # The host's part stays, unless the iteration that was profiled was the slower of the two.
        gain = min(gain, max(iteration - on_host, on_arrays))
    return min(gain / iteration, _NEARLY_ALL)


@dataclass
class Lessons:
    """What a loop's earlier regions have shown."""

    volatile: set[str] = field(default_factory=set)
    sees_infinities: bool = False

    def learn(self, exits: Counter[Exit], changed_names: set[str]) -> None:
        """Stop assuming what caused a fair share of the exits. The profile has the new types and paths."""
        exits = exits.copy()  # Another thread may be in the region.
        total = sum(count for left, count in exits.items() if left.reason.is_early)
        respread = set[Origin]()
        for (_, origin, reason), count in exits.items():
            context, node = origin
            if count * 5 < total or context.profile is None:
                continue
            if origin in respread or context.profile.adopt_new_spread(node):
                respread.add(origin)
                continue
            if reason is Reason.NOT_FINITE:
                self.sees_infinities = True
            elif reason is Reason.CHANGED:
                self.volatile |= changed_names
            elif (
                reason in (Reason.OVERFLOW, Reason.BOUNDS, Reason.WARNING, Reason.UPDATED, Reason.UNUSUAL)
                or (reason is Reason.TYPE and node in context.profile.converting)
                or (reason is Reason.DEEP and context.profile.is_of_subroutine)
            ):
                context.profile.generic[node] = reason.value
