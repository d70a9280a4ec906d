"""Every overload's samples, in native code against CPython."""

from cellgraph.compiler.ir.op import OPS
from cellgraph.compiler.ops import generic, iteration, load_container_ops
from cellgraph.session import tiering
from op_harness import EXHAUSTIVE, NAMES, compare, missed, spelling

# An int's power that is a float, a real's that is complex, and a shift past the word's end.
LEFT_TO_PYTHON = [("a ** b", (2, -1)), ("a ** b", (-8.0, 1 / 3)), ("a << b", (0, 64))]


def test_every_sample_agrees_with_cpython_and_every_overload_runs_natively(both_efforts, request):
    load_container_ops()
    cases, overloads = [], {}
    is_thinned = request.config.getoption("--sample") and "eager" not in tiering.DRAFTING_MODES
    for op in list(OPS.values())[:: 4 if is_thinned else 1]:
        # An in-place operator shares the plain one's overloads, and random draws have their own tests.
        if op in generic.PLAIN or op is iteration.LENGTH or "random" in op.name:
            continue
        module = op.name.partition(".")[0]
        if module == "math" and not hasattr(NAMES[module], op.name.partition(".")[2]):
            continue
        for overload in filter(lambda overload: overload.samples, op.overloads):
            # Most of the containers' work is in routines that the other tests run polished.
            is_for_draft = ".containers." in overload.emit.__module__
            if is_for_draft != ("eager" in tiering.DRAFTING_MODES) and not EXHAUSTIVE:
                continue
            overloads[overload] = f"{op}: {overload.schema}"
            rows = eval(f"[{overload.samples}]", dict(NAMES))
            cases += [(spelling(op, len(operands)), operands) for operands in rows]
    ran = compare(cases)
    used = set().union(*(case.overloads for case in ran if case.native))
    assert [name for overload, name in overloads.items() if overload not in used] == []
    assert [case for case in missed(ran) if case not in LEFT_TO_PYTHON] == []
