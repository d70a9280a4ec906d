from cellgraph.compiler.ir.liveness import Liveness
from golden import lowered, nodes


def operands(node):
    return node.inputs


def names(values):
    return sorted(value.name or "temporary" for value in values)


def test_temporary_dies_at_its_last_use_but_a_variable_lives_on():
    graph = lowered("def f(a):\n b = -(a + a)\n return ~b")
    (negate,) = nodes(graph, "py.neg")
    assert names(Liveness(graph).after[negate]) == ["a", "b"]
    assert names(Liveness(graph, operands).before[negate]) == ["temporary"]
    assert names(Liveness(graph, operands).after[negate]) == ["b"]


def test_rebinding_a_variable_ends_its_old_value():
    graph = lowered("def f(a):\n a = -a\n return a")
    (negate,) = nodes(graph, "py.neg")
    assert Liveness(graph).after[negate] == {negate.output}


def test_value_from_outside_lives_through_the_whole_loop():
    graph = lowered("def f(n, limit, later, unused):\n while n < limit:\n  n = -n\n return later")
    (negate,) = nodes(graph, "py.neg")
    assert names(Liveness(graph, operands).after[negate]) == ["later", "limit", "n"]


def test_arm_that_returns_needs_nothing_from_below():
    graph = lowered("def f(a, b):\n if a:\n  return -a\n return b")
    liveness = Liveness(graph, operands)
    assert names(liveness.before[nodes(graph, "if")[0]]) == ["a", "b", "temporary"]
    assert names(liveness.before[nodes(graph, "py.neg")[0]]) == ["a"]


def test_inner_loop_keeps_what_the_outer_one_reads_next_time():
    graph = lowered("def f(a, b):\n while a:\n  while b:\n   ~b")
    assert names(Liveness(graph, operands).after[nodes(graph, "py.invert")[0]]) == ["a", "b"]
