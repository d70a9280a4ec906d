import numpy as np

from cellgraph.compiler.ir.text import to_text
from golden import lowered, nodes, round_two


def test_region_lists_only_its_own_signature_and_what_it_reads():
    source = "import math\nscale = 2\ndef f(x, unused): return math.sqrt(x) * scale"
    header = to_text(round_two(source, arguments=[1.0, None]).graph).splitlines()[0]
    assert header == "native region @f(%x: float, %unused, %scale: int):"


def test_empty_arms_take_no_lines():
    text = to_text(lowered("def f(a):\n if a is None: pass\n else: -a\n if a is a: pass"))
    assert [line.strip() for line in text.splitlines()[2:7]] == [
        "unless %0:",
        "%1 = py.neg %a",
        "%2 = py.is %a, %a",
        "if %2:",
        "pass",
    ]


def test_constant_with_no_literal_shows_no_address():
    graph = lowered("def f(): return 0")
    nodes(graph, "const")[0].attrs["value"] = object()
    assert to_text(graph) == "func @f():\n  return <object>"


def test_attribute_that_is_zero_is_shown():
    source = "def f(a): return a.shape[0] + 1"
    assert "axis=0" in to_text(round_two(source, arguments=[np.zeros(2)]).graph)
