"""The rules that every graph obeys, at every stage."""

from __future__ import annotations

from .graph import Block, Graph, Node, Value
from .op import BREAK, CONTINUE, IF, LOOP, RETURN, SCOPE, TERMINATORS, YIELD
from .text import to_text

_BLOCK_COUNTS = {IF: 2, LOOP: 1, SCOPE: 1}
_TARGETS = {YIELD: IF, CONTINUE: LOOP, BREAK: LOOP, RETURN: SCOPE}


class InvalidGraphError(Exception):
    pass


def verify(graph: Graph) -> None:
    defined: set[Value] = set()

    def require(holds: bool, node: Node | None, rule: str) -> None:
        if not holds:
            raise InvalidGraphError(f"{rule}\n{to_text(graph, marked=node)}")

    def define(values: list[Value], node: Node | None, visible: set[Value]) -> None:
        require(defined.isdisjoint(values), node, "a value is defined twice")
        require(all(value.node is node for value in values), node, "a value names the wrong definition")
        defined.update(values)
        visible.update(values)

    def check_jump(node: Node, enclosing: list[Node]) -> None:
        kind = _TARGETS.get(node.op)
        innermost = next((outer for outer in reversed(enclosing) if outer.op is kind), None)
        require(node.target is innermost, node, "a jump must target the innermost node of its kind")
        if node.op is YIELD:
            require(enclosing[-1:] == [node.target], node, "a yield must end an arm")
        if node.target is not None:
            require(len(node.inputs) == len(node.receivers), node, "a jump passes the wrong number of values")
        else:
            require(node.op not in (BREAK, CONTINUE), node, "a jump stands outside any loop")

    def check(block: Block, outer: set[Value], enclosing: list[Node]) -> None:
        owner = enclosing[-1] if enclosing else None
        visible = set(outer)
        define(block.params, owner, visible)
        require(bool(block.nodes), owner, "a block is empty")
        for node in block.nodes:
            require(visible.issuperset(node.inputs), node, "an operand is not in scope")
            require(visible.issuperset(node.locals), node, "a variable's value is not in scope")
            ends = node is block.nodes[-1]
            require((node.op in TERMINATORS) == ends, node, "a block has one terminator, at its end")
            require(len(node.blocks) == _BLOCK_COUNTS.get(node.op, 0), node, "wrong number of blocks")
            if node.op is LOOP:
                matched = len(node.inputs) == len(node.blocks[0].params)
                require(matched, node, "a loop needs one operand for each parameter")
            elif node.blocks:
                require(not any(b.params for b in node.blocks), node, "only a loop's block has parameters")
            require(node.op is not IF or len(node.inputs) == 1, node, "an if has one operand")
            if ends:
                check_jump(node, enclosing)
            for inner in node.blocks:
                check(inner, visible, [*enclosing, node])
            define(node.outputs, node, visible)

    check(graph.body, set(), [])
