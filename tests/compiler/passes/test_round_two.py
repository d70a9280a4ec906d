"""The passes that work from live values, and the two halves of round 2."""

import pytest

from cellgraph.compiler.ir.types import show
from golden import assert_calls_agree, assert_ir, nodes, op_names, round_two


def check(source, arguments, expected, calls):
    assert_ir(round_two(source, arguments=arguments).graph, expected)
    assert_calls_agree(source, calls=calls)


def test_arm_that_the_types_rule_out_is_dropped_however_ill_typed():
    source = """
        def f(x, scale):
            if scale is not None:
                x = x * scale + "text"
            return x * (2 + 3)"""
    expected = """
        native region @f(%x: float, %scale: None):
          checkpoint line 2
          %0: float = py.mul %x, 5
          checkpoint line 4
          exit reason='FINISHED'"""
    check(source, [1.0, None], expected, ["1.0, None", "1.0, 2"])


def test_branch_on_a_constant_argument_is_folded():
    source = """
        def g(x, twice):
            return x + x if twice else x - x
        def f(x):
            return g(x, True)"""
    names = op_names(round_two(source, arguments=[1]).graph)
    assert [name for name in names if name in ("if", "py.add", "py.sub")] == ["py.add"]
    assert_calls_agree(source, calls=["1", "'a'"])


def test_loop_over_a_range_counts():
    source = """
        def f(n):
            for i in range(n):
                pass"""
    expected = """
        native region @f(%n: int):
          checkpoint line 1
          %0: int = index %n
          %1: int = range.length 0, %0, 1
          %2 = virtual range %n
          %3 = virtual iterator %2
          %i: int | unbound = loop(%i.1: int | unbound = unbound, %position: int = 0):
            checkpoint line 2
            %4: bool = before %position, %1
            unless %4:
              break %i.1
            %i.2: int = range.at 0, 1, %position
            %5: int = range.at 1, 1, %position
            continue %i.2, %5
          checkpoint line 2
          checkpoint line 2
          exit reason='FINISHED'"""
    check(source, [3], expected, ["3", "0", "1.5"])


def test_variable_that_changes_type_in_a_loop_has_both():
    source = "def f(n):\n s = 0\n while s < n: s += 0.5\n return s"
    (loop,) = nodes(round_two(source, arguments=[3]).graph, "loop")
    assert [show(value.type) for value in loop.outputs] == ["float | int"]
    assert_calls_agree(source, calls=["3", "0"])


@pytest.mark.parametrize("iterable", ["a", "enumerate(a, 1)", "zip(a, range(9))", "reversed(a)"])
def test_loop_over_a_sequence_needs_no_iterator(iterable):
    source = f"def f(a):\n for x in {iterable}: pass\n return x"
    names = set(op_names(round_two(source, arguments=[[1, 2]]).graph))
    assert names & {"iter", "step", "sequence.at"} == {"sequence.at"}
    assert_calls_agree(source, calls=["[1, 2]", "[]", "{1}"])


def test_iterator_with_a_name_stays_real():
    source = "def f(a):\n pairs = enumerate(a)\n for x in pairs: break\n return list(pairs)"
    assert "step" in op_names(round_two(source, arguments=[[1, 2]]).graph)
    assert_calls_agree(source, calls=["[1, 2]"])


def test_globals_become_parameters_and_values():
    source = """
        total, dt = 0.0, 0.5
        def f():
            global total
            total += dt
            return total * 2"""
    expected = """
        native region @f(%total: float, %dt: float):
          checkpoint line 4
          %total.1: float = py.iadd %total, %dt
          place.set %total, %total.1, name='total'
          %0: float = py.mul %total.1, 2
          checkpoint line 5
          exit reason='FINISHED'"""
    check(source, [], expected, [""])


def test_numbers_are_computed_once_but_memory_is_read_again():
    source = """
        def f(a, i):
            before = a[i + 1]
            a[0] = 5
            return before, a[i + 1]"""
    names = op_names(round_two(source, arguments=[[1, 2], 0]).graph)
    assert (names.count("py.add"), names.count("py.getitem")) == (1, 2)
    assert_calls_agree(source, calls=["[1, 2], -1", "[1, 2], 1"])


def test_unknown_call_is_one_crossing_between_checkpoints():
    source = """
        def f(x):
            print(x + 1)
            return x * 2"""
    expected = """
        native region @f(%x: int, %print: builtin_function_or_method):
          checkpoint line 2
          %0: int = py.add %x, 1
          checkpoint line 2
          %1 = py.call %print, %0  # host: the callee is not inlined
          checkpoint line 3
          recheck
          %2: int = py.mul %x, 2
          checkpoint line 3
          exit reason='FINISHED'"""
    check(source, [1], expected, ["1", "None"])


def test_raise_becomes_an_exit():
    source = "def f(x):\n if x < 0: raise x\n return x"
    graph = round_two(source, arguments=[1]).graph
    assert [node.attrs["reason"] for node in nodes(graph, "exit")] == ["RAISES", "FINISHED"]
    assert_calls_agree(source, calls=["1", "-1"])


def test_checkpoint_follows_a_store_so_that_an_exit_does_not_repeat_it():
    source = """
        def f(a, n):
            a.append(n)
            return 1 // n"""
    names = op_names(round_two(source, arguments=[[], 1]).graph)
    assert "checkpoint" in names[names.index("list.append") : names.index("py.floordiv")]
    notebook = assert_calls_agree(source, "log = []", calls=["log, 1", "log, 50 - len(log)"])
    assert notebook["log"][-3:] == [2, 1, 0]


def test_checkpoint_in_an_inlined_body_holds_both_frames():
    source = """
        def g(a):
            a.append(1)
            return len(a) + 1
        def f(a):
            return g(a) * 2"""
    checkpoints = nodes(round_two(source, arguments=[[]]).graph, "checkpoint")
    stacks = [[state.origin.context.body.graph.name for state in c.attrs["_frames"]] for c in checkpoints]
    assert ["f", "g"] in stacks
    assert_calls_agree(source, calls=["[]", "()"])


@pytest.mark.parametrize(("use", "virtual"), [("pair[0]", True), ("a.append(pair)", False)])
def test_tuple_is_built_only_if_it_escapes(use, virtual):
    source = f"def f(a, x):\n pair = x, x\n {use}\n a.append(x)\n return a"
    (made,) = nodes(round_two(source, arguments=[[], 1]).graph, "py.tuple")
    assert (made.build is not None) == virtual
    assert show(made.output.type) == "tuple[int, int]"
    assert_calls_agree(source, calls=["[], 1", "None, 1"])


HELPERS = """
    def square(x):
        return x * x
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)"""


@pytest.mark.parametrize(
    ("expression", "inlined", "referred"),
    [
        ("square(x)", ["square"], []),
        ("sorted([x], key=square)", [], ["square"]),
        ("sorted([square(x)], key=square)", ["square"], ["square"]),
        ("fib(x)", ["fib"], ["fib"]),
        ("(lambda g: g(x))(square)", ["f.<locals>.<lambda>", "square"], []),
        ("[x].sort(key=lambda v: -v)", [], ["f.<locals>.<lambda>"]),
    ],
)
def test_function_of_an_earlier_cell_is_inlined_or_still_referred_to(expression, inlined, referred):
    source = f"def f(x): return {expression}"
    program = round_two(HELPERS, source, arguments=[5])
    assert [body.graph.name for body in program.inlined] == inlined
    assert [body.graph.name for body in program.referred] == referred
    assert_calls_agree(HELPERS, source, calls=["5"])


def test_alias_links_to_the_old_body_after_a_redefinition():
    cells = [HELPERS, "old = square", "def square(x): return -x", "def f(x): return old(x) + square(x)"]
    expected = """
        native region @f(%x: int):
          checkpoint line 1
          # square, inlined from cell 1
          %0: int = py.mul %x, %x
          # square, inlined from cell 3
          %1: int = py.neg %x
          # back in f
          %2: int = py.add %0, %1
          checkpoint line 1
          exit reason='FINISHED'"""
    assert_ir(round_two(*cells, arguments=[3]).graph, expected)
    assert_calls_agree(*cells, calls=["3"])
