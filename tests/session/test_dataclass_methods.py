"""The methods that `@dataclass` generates have no source, and are linked all the same."""

import dataclasses
from dataclasses import InitVar, field

import pytest

from support import Notebook, assert_same_as_cpython


@pytest.mark.parametrize("options", ["", "slots", "frozen", "kw_only", "frozen slots order"])
def test_every_kind_of_field_is_written_again(options):
    @dataclasses.dataclass(unsafe_hash=True, **dict.fromkeys(options.split(), True))
    class Full:
        self: float
        scale: InitVar[int]
        items: list = field(default_factory=list)
        hidden: int = field(default=3, init=False)
        made: list = field(default_factory=list, init=False, compare=False)
        named: int = field(default=3, kw_only=True)

        def __post_init__(self, scale):
            pass

    @dataclasses.dataclass(unsafe_hash=True, **dict.fromkeys(options.split(), True))
    class Empty:
        pass

    module = Notebook().session.module
    for cls in (Full, Empty):
        for name in ("__init__", "__eq__", "__hash__", *["__lt__", "__ge__"] * ("order" in options)):
            assert module.body_of(vars(cls)[name]) is not None, name


def test_code_that_only_looks_generated_is_refused():
    namespace = {}
    exec("def __create_fn__():\n def __init__(self,x):\n  self.x=-x\n return __init__", namespace)
    assert Notebook().session.module.body_of(namespace["__create_fn__"]()) is None


def test_an_inlined_method_has_its_own_globals_and_traceback():
    notebook = assert_same_as_cpython(
        """
        from dataclasses import dataclass
        @dataclass
        class Point:
            x: int
            y: int = 2
            def __post_init__(self):
                1 / (self.x - 40)
        start, equal, point, NotImplemented = Point.__init__, Point.__eq__, Point(0), "shadowed"
        """,
        """
        for i in range(50):
            start(point, i)
            answer = equal(point, i)
        """,
        "point, answer",
    )
    inlined = {body.graph.scope.name for region in notebook.regions for body in region.program.inlined}
    assert {"__init__", "__eq__"} <= inlined
