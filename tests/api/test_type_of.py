import collections
import typing

import numpy as np
import pytest

from cellgraph import type_of

Point = collections.namedtuple("Point", "x y")


class Pair(typing.NamedTuple):
    first: str
    second: str


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (2**80, "int"),
        (None, "None"),
        ([1.0, 2.0], "list[float]"),
        ({"a": 1}, "dict[str, int]"),
        ((1, 2.0), "tuple[int, float]"),
        ((), "tuple[()]"),
        (tuple(range(17)), "tuple[int, ...]"),
        ([None, 1, None], "list[Optional[int]]"),
        ([None], "list[None]"),
        ([None, 1, "a"], "list[Any]"),
        ([], "list[Any]"),
        ({}, "dict[Any, Any]"),
        ([1, True], "list[Any]"),
        ([1.0, np.float64(1)], "list[Any]"),
        ([[], [1], None, [None]], "list[Optional[list[Optional[int]]]]"),
        ([[1], [1.0]], "list[list[Any]]"),
        ([(1, None), (None, "a")], "list[tuple[Optional[int], Optional[str]]]"),
        ([(1,), (1, 2)], "list[Any]"),
        ([(1,), ()], "list[Any]"),
        ([(1, 2), Point(1, 2)], "list[Any]"),
        ({(0, 1): {2.0}}, "dict[tuple[int, int], set[float]]"),
        (Point(1, 2.0), "Point[int, float]"),
        (Pair(1, 2), "Pair[int, int]"),
        (collections.deque([frozenset("a")]), "deque[frozenset[str]]"),
        (collections.Counter("aab"), "Counter[str, int]"),
        (collections.defaultdict(list, a=[1]), "defaultdict[str, list[int]]"),
        (np.zeros((2, 3)).T, "array[f64, 2]"),
        (np.array(True), "array[b8, 0]"),
        (np.zeros(1, ">i4"), "array[>i32, 1]"),
        (np.array(["ab"]), "array[str, 1]"),
        (np.array([None]), "array[object, 1]"),
        (np.ma.array([1.0]), "MaskedArray[f64, 1]"),
        ([np.zeros(2), np.zeros(90)], "list[array[f64, 1]]"),
        ([np.zeros(2), np.zeros((2, 2))], "list[Any]"),
        ((np.float16(1), np.uint8(1), np.complex64(1), np.str_("a")), "tuple[f16, u8, c64, str_]"),
        ([type_of, lambda: 0], "list[function]"),
        (Point, "type[Point]"),
        (range(3), "range"),
    ],
    ids=lambda given: given if type(given) is str else "",
)
def test_reads(value, text):
    assert str(type_of(value)) == text


def test_one_odd_item_in_a_long_list_counts():
    items = [0.0] * 100_000
    items[54_321] = None
    assert str(type_of(items)) == "list[Optional[float]]"


def test_cycles_depth_and_sharing_end():
    ring, chain, tree = {"self": None}, [], (1,)
    ring["self"] = [ring]
    for _ in range(2000):
        chain, tree = [chain], (tree, tree)
    assert str(type_of(ring)) == "dict[str, list[Any]]"
    assert str(type_of(chain)) == "list[" * 32 + "Any" + "]" * 32
    assert len(str(type_of(tree))) < 3000


def test_types_compare_by_class_and_contents():
    twin = collections.namedtuple("Point", "x y")
    values = ([1], [2, 3], [], [1, "a"], Point(1, 1), twin(1, 1))
    assert [list(map(type_of, values)).index(type_of(value)) for value in values] == [0, 0, 2, 2, 4, 5]
    assert len(set(map(type_of, values))) == 4


def test_no_code_of_the_values_runs():
    def fail(*_):
        raise AssertionError

    hooks = dict.fromkeys(("__getattribute__", "__iter__", "__len__", "__eq__", "__hash__", "__repr__"), fail)
    meta = type("Meta", (type,), hooks)
    items, thing = meta("Items", (list,), hooks), meta("Thing", (), hooks)
    found = [type_of([items([thing(), thing()]), items()]) for _ in range(2)]
    assert (str(found[0]), len(set(found))) == ("list[Items[Thing]]", 1)
