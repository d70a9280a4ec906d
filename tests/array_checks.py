"""Compares expressions on arrays with NumPy, down to their results' flags and bases."""

from unittest import mock

import numpy
from array_strategies import examples, some_of
from hypothesis import given

import op_harness

_fingerprint = op_harness.fingerprint


def listed(text):
    return text.replace("\n", " | ").split(" | ")


def _with_ownership(value):
    if not isinstance(value, numpy.ndarray):
        return _fingerprint(value)
    base = None if value.base is None else (value.base.shape, value.base.strides)
    return _fingerprint(value), value.flags.num, base


def run(expressions, rows):
    with mock.patch.object(op_harness, "fingerprint", _with_ownership):
        return op_harness.compare([(expression, row) for expression in expressions for row in rows])


def check_over(expressions, operands, count=4):
    """Some of the expressions on each of `count` draws from a strategy. A fair share must run natively."""
    ran = []

    @examples(count)
    @given(some_of(expressions, 8), operands)
    def check(chosen, rows):
        ran.extend(run(chosen, rows))

    check()
    quiet = [case for case in ran if case.quiet]
    native = sum(case.native and bool(case.overloads) for case in quiet)
    assert native > len(quiet) / 4, (native, len(quiet))


def assert_all_native(expressions, row):
    """Each runs twice, since the first run may be the one in which the interpreter changes over."""
    native = {case.expression for case in run(expressions, [row, row]) if case.native and case.overloads}
    assert set(expressions) - native == set(), set(expressions) - native
