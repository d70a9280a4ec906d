"""Runs expressions on many operands in native code and on CPython, and compares all that shows.

Compiling is the slow part, so one loop serves many expressions: each case names the one that it wants.
"""

import bisect
import cmath
import copy
import itertools
import math
import os
import random
import sys
import warnings
from collections import Counter, defaultdict, deque
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy

from cellgraph.compiler.ir import inspection, types
from cellgraph.compiler.ir.op import EXIT
from cellgraph.compiler.native import jit
from cellgraph.compiler.passes import inline
from cellgraph.session import tiering
from cellgraph.session.hot_spot import HotSpot
from support import Notebook

CLASSES = {name: atom.cls for name, atom in types.NUMPY_NUMBERS.items()}
NAMES = {"math": math, "cmath": cmath, "numpy": numpy, "inf": math.inf, "nan": math.nan, **CLASSES}
NAMES |= {"arange": numpy.arange, "Counter": Counter, "defaultdict": defaultdict, "deque": deque}
NAMES |= {"_bisect": sys.modules[bisect.bisect.__module__]}
NUMBERS = [bool, int, float, complex, *CLASSES.values()]
#: Set this to try every combination of classes, which takes minutes.
EXHAUSTIVE = bool(os.environ.get("CELLGRAPH_TEST_EXHAUSTIVE"))
#: Each expression nests the loop's body one level deeper.
_EXPRESSIONS_PER_LOOP = 24
_WARM_UP = 6


class Ran(NamedTuple):
    expression: str
    operands: tuple
    #: Whether it gave a result without raising or warning.
    quiet: bool
    result: object
    #: The overloads on its line; none if any of the line was left to the host.
    overloads: set
    native: bool


def spelling(op, arity):
    names = list("abcde"[:arity])
    if not op.parameters:
        node = SimpleNamespace(attrs={"as_tuple": False, "conversion": ""})
        return op.source(node, names)
    if op.parameters.startswith("self"):
        return f"a.{op.name.rpartition('.')[2]}({', '.join(names[1:])})"
    return f"{op.name}({', '.join(names)})"


def fingerprint(value):
    """Type and bits, except those of a NaN."""
    if isinstance(value, numpy.ndarray):
        return value.dtype.str, value.shape, value.strides, repr(value.tolist())
    if isinstance(value, tuple | list):
        return type(value), [fingerprint(item) for item in value]
    if type(value) is int:
        return int, hex(value)
    return type(value), repr(value.item() if isinstance(value, numpy.generic) else value)


def _source(expressions, arity):
    """The variables have the same types at every entry to the loop, so it is compiled once."""
    operands = ", ".join("abcde"[:arity])
    lines = [f"def run(cases, out, which, {operands}, q=0, m=0):", f" for which, {operands} in cases:"]
    for number, expression in enumerate(expressions):
        *statements, value = expression.split("; ")
        body = "; ".join([*statements, f"out.append({value})"])
        lines.append(f"  {'elif' if number else 'if'} which == {number}: {body}")
    return "\n".join([*lines, "  else: out.append(None)"])


def _observe(notebook, cases, out):
    """Each case's result or error, and its warnings."""
    warned = defaultdict(list)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda text, kind, _, line, *__: warned[len(out)].append((repr(text), line))
        while len(out) < len(cases):
            try:
                notebook.namespace["entry"](cases[len(out) :], out, *cases[0])
            except Exception as error:
                if notebook.session.errors:
                    raise
                out.append(error.with_traceback(None))
    return [(result, warned[position]) for position, result in enumerate(out)]


def _run_loop(expressions, cases, check_each_op, names, differences):
    first = cases[0][1:]
    cases = [(-1, *first)] * _WARM_UP + cases
    out, native, load = [], set(), jit.load

    def watched(*arguments):
        loaded = load(*arguments)

        def region(*arguments):
            start = len(out)
            try:
                return loaded.function(*arguments)
            finally:
                native.update(range(start, len(out)))

        return loaded._replace(function=region)

    stock, ours = Notebook("off"), Notebook("eager")
    with mock.patch.object(tiering, "Lessons", partial(tiering.Lessons, sees_infinities=check_each_op)):
        for notebook in (stock, ours):
            notebook.namespace |= NAMES | {name: _fresh(value) for name, value in names.items()}
            notebook.run(_source(expressions, len(first)))
            notebook.namespace["entry"] = notebook.session.link(notebook["run"])
    expected = _observe(stock, [tuple(map(_fresh, case)) for case in cases], [])
    with (
        mock.patch.object(jit, "load", watched),
        # The first case's items say nothing of the others'.
        mock.patch.object(inline, "hint_from_examples"),
        mock.patch.object(inspection, "pass_inspectors", []),
        # A region that keeps exiting would be widened, and the later cases would miss the native form.
        mock.patch.object(HotSpot, "review", return_value=True),
    ):
        observed = _observe(ours, [tuple(map(_fresh, case)) for case in cases], out)
    overloads = _overloads_by_line(ours)
    for position in range(_WARM_UP, len(cases)):
        (which, *operands), (result, warned) = cases[position], expected[position]
        got, got_warned = observed[position]
        same = (fingerprint(got), got_warned) == (fingerprint(result), warned)
        if not same:
            differences.append(
                f"{expressions[which]} on {operands}: {observed[position]} != {expected[position]}"
            )
        quiet = not warned and not isinstance(result, Exception)
        yield Ran(
            expressions[which], tuple(operands), quiet, result, overloads[which + 3], position in native
        )


def _fresh(operand):
    """A copy that a store can change, with the same strides."""
    if isinstance(operand, numpy.ndarray) and operand.base is not None:
        base = operand.base.copy(order="K")
        offset = operand.ctypes.data - operand.base.ctypes.data
        view = numpy.ndarray(operand.shape, operand.dtype, base, offset, operand.strides)
        view.flags.writeable = operand.flags.writeable
        return view
    return copy.copy(operand) if isinstance(operand, list | dict | set | deque | numpy.ndarray) else operand


def _overloads_by_line(notebook):
    found, on_host = defaultdict(set), set()
    for region in notebook.regions:
        for node in region.program.graph.body.walk():
            found[node.range.line].update(form.overload for form in node.forms.values())
            if node.host or node.op is EXIT:
                on_host.add(node.range.line)
    return defaultdict(set, {line: found[line] for line in found.keys() - on_host})


def compare(cases, check_each_op=False, names=None):
    """Run (expression, operands) pairs both ways, and say how each ran. Operands are named a, b, c...

    Statements may come before an expression, each followed by a semicolon.
    """
    groups = defaultdict(partial(defaultdict, list))
    for expression, operands in cases:
        groups[tuple(map(types.atom_of, operands))][expression].append(operands)
    ran, differences = [], []
    for group in groups.values():
        for start in range(0, len(group), _EXPRESSIONS_PER_LOOP):
            batch = list(group)[start : start + _EXPRESSIONS_PER_LOOP]
            work = [(n, *operands) for n, expression in enumerate(batch) for operands in group[expression]]
            ran += _run_loop(batch, work, check_each_op, names or {}, differences)
    assert not differences, "\n".join(differences[:: len(differences) // 40 + 1])
    return ran


def is_tame(value):
    if isinstance(value, tuple):
        return all(map(is_tame, value))
    return type(value) not in NUMBERS or all(abs(float(half)) < 100 for half in (value.real, value.imag))


def missed(ran):
    """The ordinary cases that have a native form but did not run in it."""
    ordinary = (case for case in ran if case.quiet and is_tame((*case.operands, case.result)))
    return [(case.expression, case.operands) for case in ordinary if case.overloads and not case.native]


def assert_native(cases, **options):
    """Compare, and require that each expression, on each set of types, ran natively at least once."""
    ran = compare(cases, **options)
    keys = [(case.expression, *(type(operand).__name__ for operand in case.operands)) for case in ran]
    assert ran
    assert set(keys) - {key for key, case in zip(keys, ran, strict=True) if case.native} == set()


def edges(cls):
    kind = numpy.dtype(cls).kind
    if kind == "b":
        return [cls(False), cls(True)]
    if kind in "iu":
        limits = numpy.iinfo(cls)
        marks = [0, 1, 2, -1, -2, 63, 64, 300, 2**24 + 1, 2**53 + 1, -(2**53) - 1, limits.min, limits.max]
        return [cls(mark) for mark in marks if limits.min <= mark <= limits.max]
    limits = numpy.finfo(cls)
    marks = [0.0, 1.0, 2.0, 0.5, 2.5, 2.0**63, float(limits.max), float(limits.smallest_subnormal), math.inf]
    reals = [*marks, *(-mark for mark in marks), math.nan]
    if kind == "f":
        return list(map(cls, reals))
    return [cls(complex(x, y)) for x in reals for y in (0.0, -0.0, 1.0, x, math.inf, math.nan)]


def draw(rng, cls, wild):
    """A small positive number, or if `wild`, perhaps an edge of the class or any of its numbers."""
    kind = numpy.dtype(cls).kind
    if kind == "b" or (wild and rng.random() < 0.6):
        return rng.choice(_EDGES[cls])
    if kind in "iu":
        limits = numpy.iinfo(cls)
        return cls(
            rng.randint(limits.min, limits.max) >> rng.randrange(limits.bits) if wild else rng.randint(1, 4)
        )
    x, y = (rng.uniform(-1, 1) * 10 ** rng.uniform(-9, 9) if wild else rng.uniform(0.1, 3) for _ in range(2))
    return cls(x if kind == "f" else complex(x, y))


_EDGES = {cls: edges(cls) for cls in NUMBERS}


def random_cases(expressions, signatures, count, seed=0):
    """For each expression and tuple of classes, `count` operand tuples, of which a third are tame."""
    rng = random.Random(seed)
    for classes in signatures:
        rows = [tuple(draw(rng, cls, wild=n % 3 > 0) for cls in classes) for n in range(count)]
        yield from ((expression, row) for expression in expressions for row in rows)


def signatures(*usual):
    """These tuples of classes, or if asked for, all of that length. Each takes a third of a second."""
    return list(itertools.product(NUMBERS, repeat=len(usual[0])) if EXHAUSTIVE else usual)
