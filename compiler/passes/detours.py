"""Gives an op that NumPy has warned about a detour to the host, for the operands that it warns about.

`1 / (np.exp(x) + 1)` overflows by design. Only NumPy may issue or suppress that warning, and one crossing
for it costs far less than an exit.
"""

from __future__ import annotations

from ..ir.graph import Graph, Node
from ..ir.op import IF
from ..ops.warning_tests import WOULD_WARN
from ..reasons import Reason


def add_detours(graph: Graph) -> bool:
    """Returns whether there were any."""

    def detour(node: Node) -> list[Node] | None:
        if node.origin is None or node.origin.node not in node.origin.context.body.warned:
            return None
        if not node.op.overloads or (node.op is not node.origin.node.op and not node.op.parameters):
            return None
        test = node.derive(WOULD_WARN, node.inputs, **node.attrs, _asked=node.op)
        branch = node.derive(IF, test.outputs)
        for marks in ({"_detour": Reason.WARNING.value}, {"_tested": True}):
            copy = node.derive(node.op, node.inputs, **node.attrs, **marks)
            copy.output.hint = node.output.hint
            branch.add_arm([copy], copy.outputs)
        node.forward(branch.output)
        return [test, branch]

    return graph.body.rewrite(detour)
