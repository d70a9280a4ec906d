"""Graphs of a function `f` at each stage, for tests that pin their text."""

import textwrap
from dataclasses import replace

from cellgraph.compiler.ir.text import to_text
from cellgraph.compiler.passes import pipeline
from cellgraph.compiler.passes.link import UNKNOWN
from support import Notebook, assert_same_as_cpython


def define(*cells):
    notebook = Notebook("auto")
    for cell in cells:
        notebook.run(cell)
    return notebook


def lowered(*cells):
    notebook = define(*cells)
    return notebook.session.module.body_of(notebook["f"]).graph


def round_one(*cells):
    """Only the functions of `f`'s own cell can be resolved."""
    notebook = define(*cells)
    module = notebook.session.module
    body = module.body_of(notebook["f"])

    def of_same_cell(thing):
        other = module.body_of(thing)
        return other if other and other.definition.cell == body.definition.cell else None

    live = notebook.session.live([UNKNOWN] * len(body.graph.params))
    return pipeline.round_one(body, replace(live, body_of=of_same_cell))


def round_two(*cells, arguments):
    """The program for a call with `arguments`. There is no profile, so every branch counts as seen."""
    notebook = define(*cells)
    session = notebook.session
    return pipeline.round_two(session.module.body_of(notebook["f"]), session.live(list(arguments)), None)


def nodes(graph, op_name):
    return [node for node in graph.body.walk() if node.op.name == op_name]


def op_names(graph):
    return [node.op.name for node in graph.body.walk()]


def assert_text(text, expected):
    assert text == textwrap.dedent(expected).strip("\n")


def assert_ir(graph, expected):
    assert_text(to_text(graph), expected)


def assert_calls_agree(*cells, calls, mode="eager"):
    """Call `f` with each of `calls`, an argument list as source, from a loop so that the tiers take it up."""
    loops = (f"for _ in range(40):\n    result = f({call})\nresult" for call in calls)
    return assert_same_as_cpython(*cells, *loops, mode=mode)
