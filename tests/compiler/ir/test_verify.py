import pytest

from cellgraph.compiler.ir.graph import Block, Value
from cellgraph.compiler.ir.op import BREAK, YIELD
from cellgraph.compiler.ir.verify import InvalidGraphError, verify
from golden import lowered, nodes

SOURCE = """
    def f(n):
        while n:
            if n is None:
                n = -n
            while True:
                break
        return ~n"""


def first(graph, op_name):
    return nodes(graph, op_name)[0]


def use_a_value_of_an_inner_block(graph):
    first(graph, "py.invert").inputs = first(graph, "py.neg").outputs


def use_a_value_before_its_definition(graph):
    first(graph, "py.neg").inputs = first(graph, "py.neg").outputs


def snapshot_a_value_of_an_inner_block(graph):
    first(graph, "py.invert").locals = (first(graph, "py.neg").output,)


def repeat_a_node(graph):
    graph.body.nodes.insert(-1, first(graph, "py.invert"))


def disown_a_result(graph):
    first(graph, "py.neg").output.node = None


def break_out_of_two_loops(graph):
    nodes(graph, "break")[-1].target = first(graph, "loop")


def break_outside_a_loop(graph):
    first(graph, "return").op = BREAK


def yield_outside_an_arm(graph):
    first(graph, "return").op = YIELD


def drop_a_jump_argument(graph):
    first(graph, "continue").inputs.pop()


def drop_a_terminator(graph):
    graph.body.nodes.pop()


def empty_an_arm(graph):
    first(graph, "if").blocks[0] = Block()


def drop_an_arm(graph):
    first(graph, "if").blocks.pop()


def add_a_loop_parameter(graph):
    first(graph, "loop").blocks[0].params.append(Value(first(graph, "loop")))


def drop_a_condition(graph):
    first(graph, "if").inputs.clear()


def give_an_arm_a_parameter(graph):
    first(graph, "if").blocks[0].params.append(Value(first(graph, "if")))


@pytest.mark.parametrize(
    ("damage", "rule"),
    [
        (use_a_value_of_an_inner_block, "an operand is not in scope"),
        (use_a_value_before_its_definition, "an operand is not in scope"),
        (snapshot_a_value_of_an_inner_block, "a variable's value is not in scope"),
        (repeat_a_node, "a value is defined twice"),
        (disown_a_result, "a value names the wrong definition"),
        (break_out_of_two_loops, "a jump must target the innermost node of its kind"),
        (break_outside_a_loop, "a jump stands outside any loop"),
        (yield_outside_an_arm, "a yield must end an arm"),
        (drop_a_jump_argument, "a jump passes the wrong number of values"),
        (drop_a_terminator, "a block has one terminator, at its end"),
        (empty_an_arm, "a block is empty"),
        (drop_an_arm, "wrong number of blocks"),
        (add_a_loop_parameter, "a loop needs one operand for each parameter"),
        (drop_a_condition, "an if has one operand"),
        (give_an_arm_a_parameter, "only a loop's block has parameters"),
    ],
)
def test_broken_rule_is_named_and_its_node_marked(damage, rule):
    graph = lowered(SOURCE)
    verify(graph)
    damage(graph)
    with pytest.raises(InvalidGraphError) as caught:
        verify(graph)
    assert str(caught.value).startswith(f"{rule}\nfunc @f(%n):")
    assert "<-- here" in str(caught.value)
