import itertools

import numpy as np
import pytest

from cellgraph.compiler.ir.types import ANY, NEVER, UNBOUND_VALUE, atom_of, covering, join, show, union


def type_of(*things):
    return union(*((atom_of(thing),) for thing in things))


class Subclass(float):
    pass


@pytest.mark.parametrize(
    ("thing", "name"),
    [
        (True, "bool"),
        (2**63 - 1, "int"),
        (-(2**63), "int"),
        (2**63, "bigint"),
        (1.0, "float"),
        (np.float64(1), "f64"),
        (Subclass(1), "Any"),
        (None, "None"),
        (UNBOUND_VALUE, "unbound"),
        ((1, (2.0, "a")), "tuple[int, tuple[float, str]]"),
        (np.zeros((2, 2), np.int32), "array[i32, (2, 2)]"),
        (np.zeros((99, 3), np.int32), "array[i32, (?, 3)]"),
        (np.zeros((99, 50)).T, "array[f64, 2, transposed]"),
        (np.zeros(40)[::2], "array[f64, 1, strided]"),
        (np.frombuffer(bytes(800)), "array[f64, 1, readonly]"),
        (np.zeros(2, np.dtype(float).newbyteorder()), "ndarray"),
        (np.ma.zeros(2), "Any"),
    ],
    ids=lambda value: value if type(value) is str else "",
)
def test_value_has_one_accurate_type(thing, name):
    assert atom_of(thing).name == name


def test_classifying_a_value_runs_none_of_its_code():
    class Wary:
        def __getattribute__(self, name):
            raise AssertionError(name)

    assert atom_of(Wary()) is ANY


@pytest.mark.parametrize(
    ("things", "name"),
    [
        ((), "never"),
        ((None, 1, 2), "int | None"),
        ((2**70, 1), "int | bigint"),
        ((np.zeros(4), np.zeros(4)[::2]), "array[f64, 1, strided]"),
        (((1, 2), (1.0, 2)), "tuple[float | int, int]"),
        (((1,), (1, 2)), "tuple"),
        ((1, 1.0, 1j, None, "a"), "Any"),
        ((1, Subclass(1)), "Any"),
    ],
)
def test_join_is_the_least_type_that_covers_both(things, name):
    assert show(type_of(*things)) == name


def test_join_does_not_depend_on_order_and_covers_each_side():
    samples = [1, 1.0, None, (1, 2), (1.0, 2), (1,), np.zeros(4), np.zeros(4)[::2], Subclass(1)]
    for a, b, c in itertools.product(map(type_of, samples), repeat=3):
        joined = join(join(a, b), c)
        assert joined == join(a, join(c, b))
        assert join(joined, a) == joined == join(joined, NEVER)
        assert covering(a[0], joined) in joined
