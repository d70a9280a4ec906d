"""`choice` with a size, weights or no replacement; `shuffle`; and `permutation`."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Effect
from ...ir.types import FLOAT64, INT, INT64, NONE, Array, Atom, Instance, Number, Type
from ...native import objects, random_layout
from ...native.builder import F64, I64, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.ndarrays import Parts, address_of, is_packed, known, new_array, plus, size_of, times, view
from ...native.values import Native
from ...reasons import NumPyErrors
from .. import library
from ..numbers import as_index
from ..random_integers import CHOICES
from ..random_streams import LEGACY, MODERN, NativeStream, is_legacy
from . import random_picks
from .constructors import fresh_type
from .options import known_extent, read_shape, shape_of
from .random_draws import DRAW_WORK, GENERATOR, fill_integers, fills_integers
from .vectors import is_real_sequence, read_vector, vector_type, workspace

#: Sizes above this are left to NumPy, so that no count of bytes overflows.
_LARGEST = 2**40
_POPULATION, _WEIGHTS, _WORK = range(3)


def _likely_element(node: Node) -> Number | None:
    """The dtype that NumPy made of a list, as the result showed it."""
    (seen, *others) = node.output.hint or (None,)
    element = None if others else getattr(seen, "element", seen)
    return element if isinstance(element, Number) and element.char else None


def _population_element(node: Node, population: Atom) -> Number | None:
    if isinstance(population, Number):
        return None if (population.kind, population.bits) == ("u", 64) else INT64
    vector = vector_type(node, node.inputs[1], likely=_likely_element(node))
    return None if vector is None else vector.element


def _read_population(e: Emit, operand: Native) -> tuple[Native | None, Reg]:
    """Its items, unless they are a range, and how many there are."""
    if isinstance(operand.atom, Number):
        items, length = None, as_index(e, operand)
    else:
        items = read_vector(e, e.node.inputs[1], likely=_likely_element(e.node), which=_POPULATION)
        length = items.shape[0]
    e.exit_if((length - 1).compare("uge", _LARGEST))
    return items, length


def _item(items: Native | None, position: Reg) -> Parts:
    return (
        (position,)
        if items is None
        else objects.load_number(address_of(items, [position]), items.atom.element)
    )


def _is_restated(cls: type, replace: bool, weighted: bool) -> bool:
    if weighted:
        return random_picks.picks_weighted_alike(cls, replace)
    return fills_integers(cls, INT64) if replace else random_picks.picks_distinct_alike(cls)


def _reads_objects(node: Node) -> bool:
    return any(is_real_sequence(node, node.inputs[n]) for n in (1, 4) if n < len(node.inputs))


def _choice_type(
    sized: bool,
    captures: bool,
    node: Node,
    generator: Instance,
    population: Atom,
    size: Atom,
    _: Atom,
    p: Atom,
) -> Type | None:
    replace, element = node.inputs[3].constant, _population_element(node, population)
    if (size is not NONE, _reads_objects(node)) != (sized, captures) or type(replace) is not bool:
        return None
    if element is None or (p is not NONE and vector_type(node, node.inputs[4], FLOAT64) is None):
        return None
    if not _is_restated(generator.cls, replace, p is not NONE):
        return None
    if sized:
        return fresh_type(node, element, shape_of(node, node.inputs[2]))
    return (INT if isinstance(population, Number) else element,)


@cache
def _gives_a_view(cls: type, rank: int, replace: bool, weighted: bool) -> bool:
    scratch = random_layout.scratch_generator(cls)
    return scratch.choice(2, (1,) * rank, replace, [0.5, 0.5] if weighted else None).base is not None


def _hides_base(node: Node) -> bool:
    generator, population, size, replace, p = node.inputs
    if not isinstance(population.type[0], Number):
        return False
    (owner,), rank = generator.type, len(shape_of(node, size) or ())
    assert isinstance(owner, Instance)
    return _gives_a_view(owner.cls, rank, replace.constant, p.type != (NONE,))


def read_weights(e: Emit, population: Reg, needed: Reg) -> Native:
    weights = read_vector(e, e.node.inputs[4], FLOAT64, which=_WEIGHTS)
    e.exit_if(weights.shape[0].ne(population))
    smallest = e.constant(F64, 1e-300 if e.numpy_errors is NumPyErrors.UNDERFLOW_MATTERS else 0)
    e.exit_if(
        random_picks.count_weighted(e, weights.value, weights.strides[0], population, smallest) < needed
    )
    return weights


def _work_words(e: Emit, cls: type, population: Reg, count: Reg, replace: bool, weighted: bool) -> Reg:
    if weighted:
        return times(population, 1 if replace else 2)
    if replace:
        return e.constant(I64, 0)
    if is_legacy(cls):
        return population
    if (few := known(count)) is not None and few <= types.MAX_TINY:
        return e.constant(I64, 4 * few + 2)
    return random_picks.needs_long_shuffle(population, count).select(
        population, random_picks.table_size(count)
    )


def _choose(e: Emit, generator: Native, a: Native, size: Native, replacing: Native, p: Native) -> Any:
    cls, replace, weighted = generator.atom.cls, replacing.constant, p.atom is not NONE
    items, population = _read_population(e, a)
    result = None if size.atom is NONE else new_array(e, read_shape(e, e.node.inputs[2]))
    count = e.constant(I64, 1) if result is None else size_of(result.shape)
    e.exit_if((count - 1).compare("uge", _LARGEST if replace else population))
    weights = read_weights(e, population, e.constant(I64, 1) if replace else count) if weighted else None
    # The positions come first, and after them what the method needs in order to find them.
    words = _work_words(e, cls, population, count, replace, weighted)
    positions = workspace(e, INT64, plus(count, words), _WORK).value
    stream, work = NativeStream(e, generator), positions.offset(count * WORD)
    e.settle_flags()
    if weights is not None:
        pick = random_picks.pick_weighted if replace else random_picks.pick_weighted_distinct
        pick(e, stream.bits, positions, count, population, work, weights.value, weights.strides[0])
    elif replace:
        out = view(e, positions, [count], [e.constant(I64, WORD)], types.array(INT64, [None]))
        fill_integers(e, stream, cls, out, e.constant(I64, 0), population - 1)
    elif is_legacy(cls):
        with e.count(population) as position:
            positions.store(position, position * WORD)
        _shuffle(e, stream, positions, population, e.constant(I64, WORD), e.constant(I64, WORD))
    else:
        random_picks.pick_distinct(e, stream.bits, positions, count, population, work)
    e.spend((count + words) * DRAW_WORK)
    if result is None:
        return _item(items, positions.load(I64))
    with e.count(count) as done:
        target = result.value.offset(done * result.atom.element.itemsize)
        objects.store_number(target, _item(items, positions.load(I64, done * WORD)))
    return result


def _shuffle(e: Emit, stream: NativeStream, data: Reg, count: Reg, stride: Reg, itemsize: Reg) -> None:
    random_picks.shuffle(e, stream.bits, data, count, stride, itemsize)
    e.spend(count * (itemsize + DRAW_WORK))


def _shuffled_type(node: Node, generator: Instance, items: Atom) -> Type | None:
    plain = not isinstance(items, Array) or (items.writeable and (items.rank == 1 or not items.transposed))
    return (NONE,) if plain and random_picks.shuffles_alike(generator.cls) else None


def _shuffle_array(e: Emit, generator: Native, array: Native) -> None:
    row = e.constant(I64, array.atom.element.itemsize)
    if array.atom.rank > 1:
        row = times(size_of(array.shape[1:]), row)
        e.exit_if(~is_packed(array) | row.eq(0))
    _shuffle(e, NativeStream(e, generator), array.value, array.shape[0], array.strides[0], row)


def _shuffle_list(e: Emit, generator: Native, items: Native) -> None:
    word, stream = e.constant(I64, WORD), NativeStream(e, generator)
    _shuffle(e, stream, objects.list_item(items.ref, 0), objects.size_of(items.ref), word, word)


def _permutation_type(captures: bool, node: Node, generator: Instance, population: Atom) -> Type | None:
    if _reads_objects(node) != captures or not random_picks.shuffles_alike(generator.cls):
        return None
    vector = vector_type(node, node.inputs[1], likely=_likely_element(node))
    length = known_extent(node.inputs[1]) if vector is None else vector.shape[0]
    return fresh_type(node, _population_element(node, population), [length])


def _permutation(e: Emit, generator: Native, x: Native) -> Native:
    items, length = _read_population(e, x)
    stream, result = NativeStream(e, generator), new_array(e, [length])
    with e.count(result.shape[0]) as position:
        objects.store_number(address_of(result, [position]), _item(items, position))
    _shuffle(e, stream, result.value, result.shape[0], result.strides[0], result.strides[0])
    return result


_DRAWING: dict[str, Any] = {"effect": Effect.WRITES, "whole_array": True}
_ITEMS = "index|array|list|tuple"
for _owner, _choice in zip((LEGACY, MODERN), CHOICES, strict=True):
    _shuffling = library.function(f"{_owner}.shuffle", "self, /, x")
    _permuting = library.function(f"{_owner}.permutation", "self, /, x")
    _shuffling.overload(f"{GENERATOR}, array -> None", rule=_shuffled_type, cost=900, **_DRAWING)(
        _shuffle_array
    )
    _shuffling.overload(
        f"{GENERATOR}, list -> None", rule=_shuffled_type, captures=True, cost=900, **_DRAWING
    )(_shuffle_list)
    for _captures in (False, True):
        _permuting.overload(
            f"{GENERATOR}, {_ITEMS} -> array",
            rule=partial(_permutation_type, _captures),
            allocates=True,
            captures=_captures,
            cost=2000,
            **_DRAWING,
        )(_permutation)
        for _sized in (False, True):
            _choice.overload(
                f"{GENERATOR}, {_ITEMS}, any, bool, None|array|list|tuple -> {'array' if _sized else 'item'}",
                rule=partial(_choice_type, _sized, _captures),
                allocates=_sized,
                captures=_captures,
                hides_base=_hides_base,
                cost=10000,
                **_DRAWING,
            )(_choose)
