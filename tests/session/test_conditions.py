"""What `is None`, `isinstance`, `and`, `or` and `not` prove, and the branches that types decide."""

import pytest

from support import Notebook, assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

MIXED = """
    import numpy as np
    class Box:
        def __init__(self, size): self.size = size
    class Whole(int):
        def __add__(self, other): return 1000
    def total(items):
        s = 0.0
        for _ in range(5):
            for x in items:
                y = 0 if x is None or not isinstance(x, (int, float)) else x + 1
                s += y * 2
                if isinstance(x, str) and len(x) > 1: s += len(x + "!")
                if type(x) is tuple: s += x[0]
                if not isinstance(x, float): continue
                s += x / 2
        return s
"""


def test_each_arm_is_compiled_for_the_types_that_reach_it():
    ours = assert_same_as_cpython(MIXED, "total([1, 'ab', None, 2.5])", fully_native=True)
    assert "refine" in ours.native_ops


def test_a_value_of_any_type_is_narrowed_behind_a_guard():
    usual = "total([1, 'ab', Box(1), 2.5, True, None])"
    assert_same_as_cpython(MIXED, usual, fully_native=True)
    assert_same_as_cpython(MIXED, usual, "total([1, Whole(2), np.float32(1), 2**70, (3,), np.float64(3)])")


def test_a_default_takes_none_out_of_a_type():
    source = """
        def run(items):
            for x in items * 3:
                if x is None: x = 0.5
                root = x * 2
            return root
        run([None, 1.5])
    """
    (region,) = assert_same_as_cpython(source, fully_native=True).regions
    (product,) = (node for node in region.program.graph.body.walk() if node.op.name == "py.mul")
    assert [str(value.type) for value in product.inputs] == ["(float,)", "(int,)"]


SCALE = """
    import numpy as np
    class Vec:
        def __init__(self, x): self.x = x
    class Layer:
        def __init__(self): self.bias, self.training = None, False
    def scale(v, layer):
        if isinstance(v, str): return v.no_such_method()
        if layer.training: v = v // "dropout"
        if layer.bias is not None and layer.bias.any(): v = v @ layer.bias
        if isinstance(v, Vec): return v.x * 3
        if type(v) is list: return v + 1
        return v - 1 if not isinstance(v, (np.ndarray, float)) else v / 2
    layer = Layer()
    def run(v):
        for i in range(30): r = scale(v, layer)
        return r
"""


@pytest.mark.parametrize(("argument", "kept"), [("2.0", "py.truediv"), ("2", "py.sub"), ("Vec(2)", "py.mul")])
def test_the_graph_of_a_call_has_only_the_arm_that_its_types_choose(argument, kept):
    notebook = Notebook()
    notebook.run(SCALE)
    text = notebook.graph(f"scale({argument}, layer)")
    arithmetic = {
        "py.truediv",
        "py.sub",
        "py.mul",
        "py.floordiv",
        "py.matmul",
        "no_such_method",
        "if",
        "unless",
    }
    assert arithmetic & set(text.split()) == {kept}
    assert "host" not in text


def test_a_folded_test_follows_what_it_names():
    assert_same_as_cpython(
        SCALE,
        "run(2.0), run(Vec(2))",
        "float = int\nrun(2.0), run(2)",
        "old, Vec = Vec(2), float\nrun(2)",
        "run(old)",
        "Vec = type(old)\nlayer.training = True\nrun(old)",
        "layer.training, layer.bias = False, np.ones(1)\nrun(np.ones(1))",
        "isinstance = lambda thing, classes: False\nlayer.bias = None\nrun(2.0)",
    )


def test_a_test_is_not_folded_for_want_of_a_path_that_dissolving_opens():
    assert_same_as_cpython("""
        class Box:
            def __init__(self, size): self.size = size
        def run(unused):
            best, waited = None, 0
            for i in range(100):
                if best is None: waited += 1
                if i == 50: best = Box(i).size + 1
            return waited
        run(Box(0))
    """)


def test_a_test_that_a_guard_decided_is_made_again_once_the_guard_has_dissolved():
    source = """
        class Box:
            def __init__(self, x): self.x = x
        def run():
            floats = 0
            for i in range(40):
                floats += isinstance(Box(0.5 if i < 30 else i).x, float)
            return floats
    """
    assert_same_as_cpython(source, "run()")


@pytest.mark.parametrize(
    "expression",
    [
        "a and b or c",
        "(a or b) and c",
        "((a or b) or c) and (a and (b or c) or a)",
        "(b if c else a and b) or (a and b if c else b) or c",
        "(\n a and b) or c",
        "not (a and b) or (y := a and c) or b",
    ],
)
def test_truth_is_asked_as_often_as_cpython_asks(expression):
    source = f"""
class Loud:
    def __init__(self, name, truth): self.name, self.truth = name, truth
    def __bool__(self):
        asked.append(self.name)
        return self.truth
asked = []
for i in range(40):
    a, b, c = Loud("a", i & 1 > 0), Loud("b", i & 2 > 0), Loud("c", i & 4 > 0)
    asked.append(({expression}) is a)
asked"""
    assert_same_as_cpython(source)


def test_or_takes_none_out_of_an_inner_and():
    source = """
        def run(items):
            for x in items * 3:
                half = (x and x + 1 or 0.5) / 2
            return half
        run([None, 1.5])
    """
    (region,) = assert_same_as_cpython(source, fully_native=True).regions
    (quotient,) = (node for node in region.program.graph.body.walk() if node.op.name == "py.truediv")
    assert str(quotient.inputs[0].type) == "(float,)"
