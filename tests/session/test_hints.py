"""Annotations and type comments shape previews, and promise nothing."""

import pytest

from cellgraph import type_of
from cellgraph.session.hints import hinted_arguments
from support import Notebook, assert_same_as_cpython


@pytest.mark.parametrize(
    ("head", "hinted"),
    [
        ("def f(a: float, b, *c: int):", {"a": "float"}),
        ("def f(a: 'Optional[int]', b: None | np.float32):", {"a": "int", "b": "f32"}),
        ("def f(a: NDArray[np.int64], b: np.ndarray):", {"a": "array[i64, 2]", "b": "array[f64, 1]"}),
        (
            "def f(a: 'array[u8, 3]', b: List[tuple[int, str]]):",
            {"a": "array[u8, 3]", "b": "list[tuple[int, str]]"},
        ),
        ("def f(self, a, b):  # type: (int, dict[str, bool]) -> None", {"a": "int", "b": "dict[str, bool]"}),
        ("def f(a,  # type: complex\n b):", {"a": "complex"}),
        ("def f(a: len([]), b: 'not a type', c: set[list[int]]):  # type: nonsense", {}),
    ],
)
def test_hints_are_read_from_the_syntax(head, hinted):
    notebook = Notebook()
    notebook.run("import numpy as np")
    notebook.namespace |= dict.fromkeys(("NDArray", "List"), list)
    notebook.run(f"{head}\n    return a[0, 1]")
    found = hinted_arguments(notebook["f"], notebook.session.module.scope_of(notebook["f"]).function)
    assert {name: str(type_of(example)) for name, example in found.items()} == hinted


def test_a_preview_follows_the_hints_and_a_run_does_not():
    notebook = assert_same_as_cpython(
        """
        def f(x: float, n: int):
            for _ in range(n):
                x = x * 3
            return x
        def g(x: float, n: int):
            return x * n
        """,
        "f(1, 30)",
    )
    preview = notebook.graph("g")
    assert "taking the annotations of x, n as hints" in preview
    assert preview.splitlines()[1:] == notebook.graph("g(0.5, 7)").splitlines()[1:]
