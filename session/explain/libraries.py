"""Tells time inside a library from time in the user's own code.

A sample lands where CPython next lets another thread in: after a call, or at the end of an iteration. So a
brief call gets the time of the operators before it, and is charged to its loop instead.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from ...compiler.frontend.comprehensions import OUTSIDE
from ...compiler.passes.link import UNKNOWN
from ...compiler.passes.pipeline import Program
from ..report import contexts_of
from ..stacks import Stop
from .charge import Charge
from .habits import measured_seconds
from .passages import Passage, Passages, origin_of, quote
from .wording import Cause

#: No call in an iteration this short can be told from the code around it.
_BRIEF_ITERATION_SECONDS = 100e-6
_BRIEF_LIBRARIES = frozenset({"math", "cmath", "operator", "random"})
_BRIEF_CALLEES = "abs add append float get int isinstance len max min pop range round".split()  # noqa: SIM905
_OPERATORS = ("BINARY_", "COMPARE_OP", "CONTAINS_OP", "STORE_SUBSCR", "STORE_SLICE", "UNARY_")
_LIBRARY_ADVICE = "cellgraph does not compile libraries. Fewer calls, or calls on less data, are what helps."
_ADVICE_IN_LOOPS = {
    "pandas": "Take the columns out first, as with `df[name].to_numpy()`. A loop over arrays can be native.",
    "numpy.matrixlib": "Only plain arrays are native. Use `np.array` and `@` in place of `np.matrix`.",
    "numpy.ma": "Only plain arrays are native. Keep the mask in an array of its own.",
    "scipy.stats": "Most of `scipy.stats` takes whole arrays, so one call may do for the loop.",
    "copy": "Copy only what changes, as with `[row[:] for row in rows]`. That can be native.",
    "fractions": "Floats, and integers within 64 bits, are native.",
    "decimal": "Floats, and integers within 64 bits, are native.",
}
_BLAS_OPS = ("matmul", "dot", "inner")
_PRIVATE = {"_strptime": "datetime"}
_POOLS = frozenset({"concurrent", "multiprocessing"})
_WAITING = frozenset({"sleep", "input", "wait", "acquire", "select"})


def borrowed_routines(program: Program, passages: Passages) -> Iterator[tuple[Charge, float]]:
    """The products that native code leaves to BLAS, each with its share of the profiled iteration."""
    profiles = [context.profile for context in contexts_of(program) if context.profile]
    in_all = sum(sum(profile.seconds.values()) for profile in profiles)
    for node in program.graph.body.walk():
        if node.host or not node.is_bulky or not any(word in node.op.name for word in _BLAS_OPS):
            continue
        context, lowered = origin_of(node)
        runs = context.profile.counts.get(lowered, 0) if context.profile else 0
        if runs and measured_seconds(node) > runs * _BRIEF_ITERATION_SECONDS:
            passage = passages.of_node(node)
            text = f"{passage.quote(lowered.range)} ran inside BLAS, which native code calls too"
            charge = Charge("library", passage, lowered.range.line, Cause(text, _LIBRARY_ADVICE), True)
            yield charge, measured_seconds(node) / in_all


def in_library(passage: Passage, stop: Stop, module: str, function: str) -> Charge:
    package, source, advice = module.partition(".")[0], passage.quote(stop.at), _LIBRARY_ADVICE
    if passage.loops_around(stop.at) or isinstance(passage.at(stop.at), ast.For):
        advice = _ADVICE_IN_LOOPS.get(".".join(module.split(".")[:2]), _ADVICE_IN_LOOPS.get(package, advice))
    text = f"{source} ran inside the library {_PRIVATE.get(package, package.lstrip('_'))}"
    if package in ("importlib", "_frozen_importlib"):
        text, advice = f"{source} was importing", ""
    elif module.endswith("displayhook"):
        text, advice = f"the result of {source} was being displayed", ""
    elif module == "ipykernel.iostream":
        text, advice = f"{source} was sending output to the notebook", "Print less often."
    elif package == "IPython":
        text, advice = f"{source} ran inside IPython", ""
    elif package in _POOLS or function == "Thread.join":
        text, advice = f"{source} was waiting for other threads or processes, which are not sampled", ""
    elif function.rpartition(".")[2] in _WAITING:
        text, advice = f"{source} was waiting", ""
    return Charge("library", passage, stop.at.line, Cause(text, advice))


def in_compiled_library(frames: list[tuple[Passage, Stop]]) -> Charge | None:
    """For a stack with no library's frame on it."""
    passage, stop = frames[0]
    tree = passage.at(stop.at)
    # CPython stops at no operator by itself, bar a comparison that jumps, so this one had let go of the GIL.
    is_test = isinstance(tree, ast.Compare) and _is_tested(tree, passage.around(stop.at))
    if stop.instruction.startswith(_OPERATORS) and not is_test:
        text = f"{quote(tree)} ran inside a library's own compiled code"
        return Charge("library", passage, stop.at.line, Cause(text, _LIBRARY_ADVICE))
    if "CALL" not in stop.instruction or not isinstance(tree, ast.Call):
        return None
    callee, name = passage.value_of(tree.func), getattr(tree.func, "attr", getattr(tree.func, "id", ""))
    if passage.definition and passage.definition.session.module.definition_of(callee):
        return None
    module = _library_of(passage, tree.func, callee)
    sites = (passage.site_of(loop) for passage, stop in frames for loop in passage.loops_around(stop.at))
    iteration = next(
        (site.seconds_per_iteration for site in sites if site and site.seconds_per_iteration), None
    )
    repeats = len(frames) > 1 or bool(passage.loops_around(stop.at))
    if name == "sorted" and (stop.at.column, stop.at.end_column) == OUTSIDE:
        iteration, repeats = None, False  # It sorts what a compiled comprehension has gathered.
    if (iteration or 1) < _BRIEF_ITERATION_SECONDS or (
        repeats and (module in _BRIEF_LIBRARIES or name in _BRIEF_CALLEES)
    ):
        return None
    if name in _WAITING or module not in ("", "builtins"):
        return in_library(passage, stop, module, name)
    inside = "Python's own built-in code" if module else "compiled code that is not cellgraph's"
    return Charge(
        "library", passage, stop.at.line, Cause(f"{quote(tree)} ran inside {inside}", _LIBRARY_ADVICE)
    )


def _is_tested(comparison: ast.Compare, around: list[Any]) -> bool:
    filters = (test for node in around for loop in getattr(node, "generators", ()) for test in loop.ifs)
    tests = [*filters, *(node.test for node in around if isinstance(node, ast.If | ast.While))]
    return any(comparison in (test, *getattr(test, "values", ())) for test in tests)


def _library_of(passage: Passage, path: ast.expr, callee: Any) -> str:
    owner = passage.value_of(path.value) if isinstance(path, ast.Attribute) else UNKNOWN
    if type(owner) is ModuleType:
        return owner.__name__
    if type(callee) in (BuiltinFunctionType, FunctionType, MethodType, type):
        return callee.__module__ or ""
    return next((type(thing).__module__ for thing in (callee, owner) if thing is not UNKNOWN), "")
