"""The passes that need no types, as one cell sees them."""

from golden import assert_calls_agree, assert_ir, nodes, round_one


def check(cells, expected, calls):
    assert_ir(round_one(*cells), expected)
    assert_calls_agree(*cells, calls=calls)


def test_helper_of_the_same_cell_is_inlined_and_one_of_another_stays_a_call():
    earlier = "def far(x): return x + 1"
    source = """
        def near(x, by):
            return x * by
        def f(x):
            return far(near(by=2, x=x))"""
    expected = """
        func @f(%x):
          %0 = global.load name='far'
          %1 = global.load name='near'
          # near, inlined from cell 2
          %2 = py.mul %x, 2
          # back in f
          %3 = py.call @far, %2
          return %3"""
    check([earlier, source], expected, ["1", "None"])


def test_tuple_from_several_returns_is_never_built():
    source = """
        def ordered(a, b):
            if a is None:
                return b, a
            return a, b
        def f(a, b):
            first, second = ordered(a, b)
            return first"""
    expected = """
        func @f(%a, %b):
          %0 = global.load name='ordered'
          %first, %second = scope:
            # ordered, inlined from cell 1
            %1 = py.is %a, None
            if %1:
              return %b, %a
            return %a, %b
          # back in f
          return %first"""
    check([source], expected, ["None, 1", "2, 1"])


def test_unpacking_the_wrong_length_stays_because_it_raises():
    source = "def f(x):\n if x: a, b = x, x, x"
    assert len(nodes(round_one(source), "py.unpack")) == 1
    assert_calls_agree(source, calls=["0", "1"])


def test_unused_division_stays_because_it_can_raise():
    source = """
        def f(n):
            [n, n is None]
            1 // n
            return n"""
    expected = """
        func @f(%n):
          %0 = py.floordiv 1, %n
          return %n"""
    check([source], expected, ["3", "0", "'text'"])


def test_recursive_call_stays_a_call():
    source = "def f(n): return n and f(n - 1)"
    assert [call.attrs["callee"] for call in nodes(round_one(source), "py.call")] == ["f"]
    assert_calls_agree(source, calls=["3"])


def test_call_that_does_not_fit_the_signature_stays_a_call():
    source = "def g(x): return x\ndef f(x): return x and g(x, x)"
    assert len(nodes(round_one(source), "py.call")) == 1
    assert_calls_agree(source, calls=["0", "3"])
