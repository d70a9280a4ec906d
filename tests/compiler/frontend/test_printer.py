import ast
import math

import pytest

from cellgraph.compiler.frontend.printed import lower_printed
from cellgraph.compiler.frontend.printer import print_graph, to_python
from cellgraph.compiler.frontend.round_trip import check_round_trip
from golden import assert_text, define, lowered, nodes, round_one, round_two


def test_ordinary_code_prints_as_itself():
    source = """
        def f(a, n):
            global total
            while True:
                if n < 0:
                    break
                elif not a[n]:
                    raise ValueError(f"{n!r} of {a.size:>4}")
                total += (a[n:] - 1) * (-n) ** 2
                n -= 1
            return sorted(a, key=hash)"""
    assert_text(to_python(lowered(source)), source)


def test_body_with_several_returns_is_a_nested_function():
    source = """
        def sign(x):
            if x < 0:
                return -1
            return 1
        def f(x):
            return sign(x) * 2"""
    expected = """
        def f(x):
            sign
            def sign_1():
                if x < 0:
                    return -1
                return 1
            _1 = sign_1()
            return _1 * 2"""
    assert_text(to_python(round_one(source)), expected)


def test_ops_without_syntax_are_calls_on_ir():
    source = """
        from math import sin
        def f(x):
            return sin(x) * -2"""
    expected = """
        def f(x, sin):
            ir.checkpoint(x)
            ir.checkpoint(x, ir.math.sin(x) * ir.const(-2))
            ir.exit(reason='FINISHED')"""
    assert_text(to_python(round_two(source, arguments=[1.0]).graph), expected)


def test_values_that_swap_are_copied_at_once():
    source = """
        def f(a, b):
            while a:
                t = a
                a = b
                b = t
            return a - b"""
    assert "a, b = b, a" in to_python(lowered(source))
    assert define(to_python(lowered(source)))["f"](3, 0) == -3


def test_code_after_an_endless_loop_keeps_its_variables():
    source = """
        def f(rows):
            for row in rows:
                for item in row:
                    pass
                while True:
                    pass"""
    graph = lowered(source)
    assert "position_1 = 0" in to_python(graph)
    check_round_trip(graph)


@pytest.mark.parametrize(
    "expression",
    [
        "a - (b - c)", "a - b - c", "(a ** b) ** c", "a ** b ** c", "-a ** -b", "(-a) ** b", "(a < b) < c",
        "(not a) + b", "not a is b", "(a | b) & c", "(1).real", "(a + b).c(d)[e]", "a[b:, ::c]", "a[b,]",
        "(a,)", "[a, ()]", "f'{a}b'",
    ],
)  # fmt: skip
def test_parentheses_keep_the_meaning(expression):
    printed = ast.parse(to_python(lowered(f"def f(a, b):\n    return {expression}")))
    assert ast.dump(printed.body[0].body[0].value) == ast.dump(ast.parse(expression, mode="eval").body)


@pytest.mark.parametrize(
    "source",
    [
        "def f(ir): return ir.py.add(ir, 1)",
        "def f(x): return ir.const(x), ir.known_bool(x)",
        "def f(x):\n global ir\n ir = x",
        "def f(x, x_1, _1):\n y = x\n x = x + 1\n return x, y, x_1, _1, x_2, _2, (x or y)",
        "def f(x): return f'{x}\\n{{\"}}', '\\'\"\\\\\\0\\ud800', b'\\xff', f''",
        "def f(x):\n with x:\n  '''a\n\"\"\"\n)#'''",
        "def f(x):\n x()\n [a] = x\n a, b = x, a\n return x[(a, b)], 1e999, 1e999j, ...",
        "def g(x):\n if x: return g\n return f\ndef f(g_1): return g(g_1), g(g(g_1))",
        "def g(i, j): return i, j\ndef f(a): return a[g(1, 2)]",
        "f = lambda \u03c0, match: (lambda: \u03c0)() + match",
    ],
)
def test_names_and_text_of_the_user_stay_data(source):
    for graph in (lowered(source), round_one(source)):
        check_round_trip(graph)
        assert compile(to_python(graph), "<printed>", "exec")


class Unprintable:
    def __repr__(self):
        raise AssertionError("the printer ran the user's code")


@pytest.mark.parametrize(
    "constant",
    [math.nan, -math.inf, -0.0, -1, complex(-0.0, math.nan), 2j, (1, ("a",)), slice(1, None), 7**9000],
    ids=lambda constant: type(constant).__name__,
)
def test_constant_with_no_token_reads_back(constant):
    graph = lowered("def f(): return 0")
    nodes(graph, "const")[0].attrs["value"] = constant
    found = lower_printed(to_python(graph)).body.nodes[-1].inputs[0].constant
    assert type(found) is type(constant)
    assert found == constant if type(found) is int else repr(found) == repr(constant)


def test_constant_with_no_literal_is_held_beside_the_text():
    graph, constant = lowered("def f(): return 0"), Unprintable()
    nodes(graph, "const")[0].attrs["value"] = constant
    text, held = print_graph(graph)
    assert text == "def f():\n    return ir.const(held(0, 'Unprintable'))"
    assert lower_printed(text, held).body.nodes[-1].inputs[0].constant is constant
