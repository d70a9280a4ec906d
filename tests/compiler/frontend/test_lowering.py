"""What each construct lowers to. The interpreter then runs that graph against CPython."""

import pytest

from golden import assert_calls_agree, assert_ir, lowered, nodes


def check(source, expected, calls):
    assert_ir(lowered(source), expected)
    assert_calls_agree(source, calls=calls, mode="interpret")


def test_assignment_evaluates_its_value_before_its_targets():
    source = """
        def f(box, key):
            a, box[key] = box.pop(), -key
            return a, box"""
    expected = """
        func @f(%box, %key):
          %0 = py.getattr %box, name='pop'
          %1 = py.call %0
          %2 = py.neg %key
          %3 = py.tuple %1, %2
          %a, %4 = py.unpack %3
          py.setitem %4, %box, %key
          %5 = py.tuple %a, %box
          return %5"""
    check(source, expected, ["[1, 2], 0", "[1], 0", "None, 0"])


def test_augmented_assignment_evaluates_its_target_once():
    source = """
        def f(rows):
            rows.pop()[0] += 1"""
    expected = """
        func @f(%rows):
          %0 = py.getattr %rows, name='pop'
          %1 = py.call %0
          %2 = py.getitem %1, 0
          %3 = py.iadd %2, 1
          py.setitem %3, %1, 0
          return None"""
    check(source, expected, ["[[1]]", "[(1,)]"])


def test_if_gives_the_variables_that_an_arm_rebinds():
    source = """
        def f(x, y):
            if x:
                y = 1
            return y"""
    expected = """
        func @f(%x, %y):
          %0 = py.truth %x
          %y.1 = if %0:
            yield 1
          else:
            yield %y
          return %y.1"""
    check(source, expected, ["0, 5", "[0], 5"])


def test_or_gives_an_operand_and_a_chain_evaluates_its_middle_once():
    source = """
        def f(a, b):
            return a or 0 < -b < 9"""
    expected = """
        func @f(%a, %b):
          %0 = py.truth %a
          %1 = if %0:
            yield %a
          else:
            %2 = py.neg %b
            %3 = py.lt 0, %2
            %4 = py.truth %3
            %5 = if %4:
              %6 = py.lt %2, 9
              yield %6
            else:
              yield %3
            yield %5
          return %1"""
    check(source, expected, ["2, None", "0, -3", "0, 3", "0, None"])


def test_variable_that_one_arm_binds_is_checked_where_it_is_read():
    source = """
        def f(x):
            if x is None:
                y = 1
            return y"""
    expected = """
        func @f(%x):
          %0 = py.is %x, None
          %y = if %0:
            yield 1
          else:
            yield unbound
          %1 = bound %y, name='y'
          return %1"""
    check(source, expected, ["None", "0"])


def test_while_carries_what_it_assigns():
    source = """
        def f(n, step):
            while n > 0:
                n -= step
            return n"""
    expected = """
        func @f(%n, %step):
          %n.1 = loop(%n.2 = %n):
            %0 = py.gt %n.2, 0
            %1 = py.truth %0
            unless %1:
              break %n.2
            %n.3 = py.isub %n.2, %step
            continue %n.3
          return %n.1"""
    check(source, expected, ["7, 2", "0, None", "1, None"])


def test_else_of_a_for_runs_unless_it_breaks():
    source = """
        def f(items):
            for x in items:
                if x is None:
                    break
            else:
                return 0
            return 1"""
    expected = """
        func @f(%items):
          %0 = iter %items
          %x, %completed = loop(%x.1 = unbound, %position = 0):
            %1 = step %0, %position
            %2 = more %1
            unless %2:
              break %x.1, True
            %x.2, %3 = item %1, %position
            %4 = py.is %x.2, None
            if %4:
              break %x.2, False
            continue %x.2, %3
          if %completed:
            return 0
          return 1"""
    check(source, expected, ["[]", "[1, None]", "5"])


def test_assert_and_raise_end_their_block():
    source = """
        def f(x):
            assert x, "empty"
            raise x from None"""
    expected = """
        func @f(%x):
          %0 = py.truth %x
          unless %0:
            py.fail_assert 'empty'
            unreachable
          py.raise %x, None
          unreachable"""
    check(source, expected, ["0", "KeyError", "1"])


def test_call_with_keywords_and_f_string():
    source = """
        def f(x):
            return sorted(f"{x!r:>4}.", reverse=True)"""
    expected = """
        func @f(%x):
          %0 = global.load name='sorted'
          %1 = py.join '>4'
          %2 = py.format %x, %1, conversion='r'
          %3 = py.join %2, '.'
          %4 = py.call %0, %3, True, keywords=('reverse',)
          return %4"""
    check(source, expected, ["'a'", "1.5"])


def test_globals_stay_loads_and_stores():
    source = """
        def f():
            global count
            count = count + 1"""
    expected = """
        func @f():
          %0 = global.load name='count'
          %count = py.add %0, 1
          global.store %count, name='count'
          return None"""
    assert_ir(lowered(source), expected)
    assert assert_calls_agree(source, "f()", "count = 0", calls=[""], mode="interpret")["count"] == 40


def test_lambda_shares_a_variable_through_a_cell():
    source = """
        def f(k):
            g = lambda x=2: x * k
            k = 3
            return g()"""
    expected = """
        func @f(%k):
          %0 = cell.new %k
          %g = function 2, %0, source='lambda x=2: x * k', defaults=1
          cell.store 3, %0, name='k'
          %1 = py.call %g
          return %1"""
    check(source, expected, ["1"])


def test_unmodelled_statement_is_one_node_that_says_how_it_ended():
    source = """
        def f(x):
            match x:
                case int(0): x = None
                case _: return 1 / x
            return x"""
    expected = """
        func @f(%x):
          %0, %1, %x.1 = opaque %x, source='match x: ...'
          %2 = ended_by %1, ending=3
          if %2:
            return %0
          return %x.1"""
    check(source, expected, ["2", "0", "''"])


def test_try_is_lowered_both_whole_and_without_its_handlers():
    source = """
        def f(x):
            try:
                x = 1 / x
            except ZeroDivisionError:
                x = None
            return x"""
    expected = """
        func @f(%x):
          %0 = handlers.are_hot
          %x.1 = if %0:
            %1, %x.2 = opaque %x, source='try: ...'
            yield %x.2
          else:
            %x.3 = py.truediv 1, %x
            yield %x.3
          return %x.1"""
    check(source, expected, ["2", "0", "''"])


@pytest.mark.parametrize(
    "statement",
    ["[x for x in a]", "{**a}", "print(1, *a, len(a))", "del a.b", "import os", "{1, 2, 3}", "class C: pass"],
)
def test_opaque_node_holds_its_whole_source(statement):
    source = f"def f(a):\n    {statement}\n    return a"
    (node,) = nodes(lowered(source), "opaque")
    assert "".join(node.attrs["_text"].split()) == "".join(statement.split())
    assert_calls_agree(source, calls=["[1, 2]", "None"], mode="interpret")
