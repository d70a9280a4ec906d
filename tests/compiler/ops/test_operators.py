"""The operators and builtins on every kind of number, with seeded operands."""

import math
import random
from fractions import Fraction

import numpy
import pytest

from op_harness import CLASSES, assert_native, compare, missed, random_cases, signatures

BINARY = [
    f"a {symbol} b"
    for symbol in ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<", "<=", "==", "!=", ">", ">="]
]
BINARY += ["divmod(a, b)", "q, m = divmod(a, b); (q, m)", "min(a, b)", "max(a, b)", "complex(a, b)"]
#: CPython would need all of memory for these on two big ints.
GROWING = ["a ** b", "pow(a, b)", "a << b", "a >> b"]
UNARY = ["-a", "+a", "~a", "not a", "abs(a)", "int(a)", "float(a)", "complex(a)", "bool(a)", "round(a)"]
UNARY += ["round(a, 2)", "round(a, 0)", "a.real", "a.imag", "a.conjugate()", "a.item()", "a in (0, 2.5, 3)"]
UNARY += ["f'{a} {a!r:>9}'", "f'{a:.3f}'", "str(a)", "isinstance(a, (int, float))", "a.is_integer()"]
CONSTANTS = [f"a ** {exponent}" for exponent in (0, 1, 2, 3, 4, 5, -1, -2, 2.0, 0.5, -0.5, 1.5, 100, 101)]
CONSTANTS += ["2 ** (a % 70)", "a // 4", "a % 8", "a // -4", "a % 7", "a / 2", "a * 1j", "1j * a", "a + 300"]


def is_affordable(case):
    expression, (left, right) = case
    return expression not in GROWING or not {type(left), type(right)} <= {bool, int} or right < 400


def test_binary_operators_on_pairs_of_classes():
    pairs = signatures(
        (int, float), (numpy.int16, numpy.uint8), (numpy.float32, int), (numpy.complex64, float)
    )
    ran = compare(filter(is_affordable, random_cases(BINARY + GROWING, pairs, 24)))
    assert [case for case in missed(ran) if case[0] in ("a + b", "a / b", "a < b")] == []


def test_unary_operators_and_conversions():
    ran = compare(random_cases(UNARY, signatures((float,), (numpy.float64,), (numpy.uint64,)), 30))
    assert missed(ran) == []


def test_constant_operands():
    ran = compare(random_cases(CONSTANTS, signatures((int,), (complex,), (numpy.float64,)), 24))
    assert len({case.expression for case in ran if case.native}) == len(CONSTANTS)


def test_numpy_constructors():
    ran = compare(random_cases([f"{name}(a)" for name in CLASSES], signatures((float,), (numpy.int64,)), 24))
    assert {case.expression for case in ran if case.native} == {f"{name}(a)" for name in CLASSES}


def near_halfway(count):
    """Floats whose exact square lies almost midway between two floats, where `pow` may round either way."""
    rng = random.Random(2)
    while count:
        x = rng.uniform(1, 2) * 2.0 ** rng.randint(-120, 120)
        if abs(Fraction(x) ** 2 - Fraction(x * x)) > 0.47 * math.ulp(x * x):
            count -= 1
            yield x


@pytest.mark.parametrize("cls", [float, numpy.float64])
def test_squares_round_as_pow_does(cls):
    values = list(near_halfway(1500))
    assert_native((expression, (cls(x),)) for expression in ("a ** 2", "math.pow(a, 2)") for x in values)


def test_modular_powers():
    assert_native(random_cases(["pow(a, b, c)"], [(int, int, int)], 600))


#: An infinity or a NaN in these may vanish, or reach the result by way of later ops.
CHAINS = ["a * b + c", "1 / (a * b)", "(a + b) ** 0", "(a * b) ** 2 - c", "a * b < c", "min(c, a / b)"]
CHAINS += ["numpy.sqrt(a - b) * c", "numpy.exp(-(a * b))", "c % (a * b)", "f32(a * b)", "math.atan(a * b)"]
CHAINS += ["numpy.maximum(a * b, c)", "a * b; c", "str(a * b)", "divmod(c, a * b)", "(a / b) / c"]


@pytest.mark.parametrize(("setting", "check_each_op"), [("warn", False), ("raise", True), ("ignore", False)])
def test_error_states(setting, check_each_op):
    floats = random_cases(CHAINS, [(numpy.float64,) * 3], 150)
    integers = random_cases(["a * b + c", "a // b", "-a", "numpy.remainder(a, b)"], [(numpy.int8,) * 3], 60)
    with numpy.errstate(all=setting, under="ignore"):
        assert_native([*floats, *integers], check_each_op=check_each_op)


def test_underflow_is_reported_when_asked_for():
    tiny = numpy.float64(1e-300)
    expressions = ["a * a", "a / 1e300", "a ** 2", "numpy.square(a)", "f32(a)", "numpy.exp(-1e3)"]
    with numpy.errstate(under="warn"):
        ran = compare((expression, (tiny,)) for expression in expressions)
    assert not any(case.native for case in ran)
