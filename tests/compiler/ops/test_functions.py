"""`math`, `cmath` and the ufuncs on scalars, with seeded operands."""

import math
import signal

import numpy
import pytest

from cellgraph.compiler.ir import types
from cellgraph.compiler.ir.op import OPS
from cellgraph.compiler.ops import inner_loops
from op_harness import assert_native, compare, missed, random_cases, signatures
from support import Notebook, assert_same_as_cpython

#: These take forever on big operands, and their samples cover them.
SLOW = ("math.factorial", "math.comb", "math.perm")
UFUNCS = {name: getattr(numpy, name[6:], None) for name in OPS if name.startswith("numpy.")}


def ufuncs(arity):
    names = [name for name, found in UFUNCS.items() if isinstance(found, numpy.ufunc) and found.nin == arity]
    return [f"{name}({', '.join('ab'[:arity])})" for name in names]


def of_module(prefix, arity):
    found = [op for name, op in OPS.items() if name.startswith(prefix) and name not in SLOW]
    takes = [
        op for op in found if op.parameters[0] == "*" or op.parameters.rstrip(", /").count(",") == arity - 1
    ]
    return [f"{op}({', '.join('ab'[:arity])})" for op in takes]


def test_math_of_one_number():
    cases = random_cases([*of_module("math.", 1), "math.log(a)"], signatures((numpy.float32,)), 60)
    assert missed(compare(cases)) == []


def test_math_of_two_numbers():
    assert (
        missed(compare(random_cases(of_module("math.", 2), signatures((float, float), (int, int)), 90))) == []
    )


def test_math_of_integers():
    expressions = ["math.isqrt(a)", "math.isqrt(a * a - 1)", "math.floor(a)", "math.log(a)", "math.sqrt(a)"]
    assert_native(random_cases(expressions, [(int,), (numpy.uint64,)], 150))


def test_cmath():
    assert missed(compare(random_cases(of_module("cmath.", 1), [(complex,)], 30))) == []


def test_unary_ufuncs():
    cases = random_cases(ufuncs(1), signatures((numpy.float32,), (numpy.complex128,)), 45)
    # NumPy's own answer to this depends on where its temporaries lie in memory.
    repeatable = (case for case in cases if case[0] != "numpy.square(a)" or not numpy.iscomplexobj(case[1]))
    assert missed(compare(repeatable)) == []


def test_binary_ufuncs():
    ran = compare(random_cases(ufuncs(2), signatures((numpy.uint8, numpy.int16), (float, numpy.float32)), 45))
    assert [case for case in missed(ran) if min(numpy.real(case[1])) > 0 and "power" not in case[0]] == []


def test_a_loop_that_disagrees_with_its_ufunc_is_not_borrowed():
    sine, cosine = (inner_loops.resolve(name, types.FLOAT) for name in ("sin", "cos"))
    assert inner_loops._agrees(inner_loops.find(sine), sine)
    assert not inner_loops._agrees(inner_loops.find(sine), cosine)


def test_a_print_of_an_f_string_is_one_crossing():
    notebook = assert_same_as_cpython("for i in range(20): print(f'{i} {i / 7:.3f} {str(i)!r:>{i}}')")
    assert notebook.host_ops == {"py.call"}


def test_an_unpacked_divmod_builds_no_tuple():
    cell = """
        total = 0
        for i in range(-20, 20):
            whole, rest = divmod(i, 7)
            total += whole * rest
        total"""
    notebook = assert_same_as_cpython(cell, fully_native=True)
    assert {"divmod.quotient", "divmod.remainder"} <= notebook.native_ops
    assert "py.unpack" not in notebook.native_ops


def test_an_alias_keeps_its_function_when_the_module_is_patched(monkeypatch):
    monkeypatch.setattr(math, "kept", math.gamma, raising=False)
    monkeypatch.setattr(math, "gamma", abs)
    assert_same_as_cpython("import math\nout = []\nfor i in range(1, 20): out.append(math.kept(i / 3))\nout")


def test_an_interrupt_that_lands_inside_a_c_call_is_not_lost():
    notebook = Notebook()
    notebook.run("def count(limit):\n for i in range(limit): size = len(str(i))")
    notebook.run("count(100)")
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(10):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            with pytest.raises(KeyboardInterrupt):
                notebook.run("count(30_000_000)")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert "str" in notebook.native_ops
