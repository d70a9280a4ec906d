"""Dissolves the iterators of `for` loops into a counter and indexing.

The iterator and the `range`, `enumerate`, `zip`, `reversed`, `product` and `np.ndindex` under it are safe
to drop because no name and no other node can see them. At an exit they are rebuilt from their recipe.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from operator import is_
from typing import Any

from ..ir import types
from ..ir.context import Place
from ..ir.graph import Block, Node, Value
from ..ir.op import Build, Op
from ..ir.types import Tuple, Type
from ..ops import frame, generators, generic, ndindex, recipes
from ..ops import iteration as ops
from .arms import Arm, NoWay
from .examples import example_of
from .link import Links

COUNTABLE = {ops.RANGE: range, ops.ENUMERATE: enumerate, ops.ZIP: zip, ops.REVERSED: reversed}
#: By name, since its op is loaded with the containers.
_PRODUCT = "itertools.product"


class _Writer:
    """Makes the nodes that go before, or in place of, one node."""

    def __init__(self, at: Node, key: Node) -> None:
        self._at, self._key = at, key
        self.nodes: list[Node] = []

    def __call__(self, op: Op, *operands: Value | int, hint: Type = (), **attrs: Any) -> Value:
        node = self._at.derive(op, map(self.value, operands), _counts=self._key, **attrs)
        node.output.hint = hint
        self.nodes.append(node)
        return node.output

    def value(self, operand: Value | int) -> Value:
        if isinstance(operand, Value):
            return operand
        self.nodes.append(self._at.derive_constant(operand))
        return self.nodes[-1].output


@dataclass
class _Counted:
    recipe: Build
    #: `length(write, position)` and `item(write, position, hint)` write the nodes of one iteration.
    length: Callable[[_Writer, Value], Value]
    item: Callable[[_Writer, Value, Type], Value]


def _part(hint: Type, position: int, count: int) -> Type:
    tuples = (atom for atom in hint if isinstance(atom, Tuple) and len(atom.items) == count)
    return types.union(*(atom.items[position] for atom in tuples))


def _range(start: Value, step: Value | int, length: Value) -> _Counted:
    return _Counted(
        Build(None, ["range", start, step, length]),
        lambda write, position: length,
        lambda write, position, hint: write(ops.RANGE_AT, start, step, position),
    )


def _sequence(items: Value) -> _Counted:
    return _Counted(
        Build(None, ["sequence", items]),
        lambda write, position: write(ops.LENGTH, items),
        lambda write, position, hint: write(ops.AT, items, position, hint=hint),
    )


def _reversed(items: Value, length: Value) -> _Counted:
    def item(write: _Writer, position: Value, hint: Type) -> Value:
        return write(
            ops.AT, items, write(ops.RANGE_AT, write(ops.RANGE_AT, length, -1, 1), -1, position), hint=hint
        )

    return _Counted(
        Build(None, ["reversed", items, length]),
        lambda write, position: write(ops.REMAINING, write(ops.LENGTH, items), length, position),
        item,
    )


def _enumerate(start: Value, inner: _Counted) -> _Counted:
    def item(write: _Writer, position: Value, hint: Type) -> Value:
        return write(
            generic.TUPLE, write(generic.ADD, start, position), inner.item(write, position, _part(hint, 1, 2))
        )

    return _Counted(Build(None, ["enumerate", start, inner.recipe]), inner.length, item)


def _metered(meter: Value, address: Value, inner: _Counted) -> _Counted:
    def length(write: _Writer, position: Value) -> Value:
        write(ops.MARK, address, position, 1)
        return inner.length(write, position)

    def item(write: _Writer, position: Value, hint: Type) -> Value:
        write(ops.MARK, address, position, 2)
        return inner.item(write, position, hint)

    return _Counted(Build(None, ["metered", meter, address, inner.recipe]), length, item)


def _zip(inners: list[_Counted]) -> _Counted:
    def length(write: _Writer, position: Value) -> Value:
        shortest, *others = (inner.length(write, position) for inner in inners)
        for other in others:
            shortest = write(ops.SHORTER, shortest, other)
        return shortest

    def item(write: _Writer, position: Value, hint: Type) -> Value:
        parts = [inner.item(write, position, _part(hint, n, len(inners))) for n, inner in enumerate(inners)]
        return write(generic.TUPLE, *parts)

    return _Counted(Build(None, ["zip", *(inner.recipe for inner in inners)]), length, item)


def _size(write: _Writer, spans: list[_Counted]) -> Value:
    return reduce(partial(write, generic.MUL), (span.recipe.arguments[-1] for span in spans))


def _product(spans: list[_Counted]) -> _Counted:
    """Of ranges. The position's digits, with their lengths as bases, are the positions in them."""
    lengths = [span.recipe.arguments[-1] for span in spans]

    def item(write: _Writer, position: Value, hint: Type) -> Value:
        digits = []
        for length in lengths[:0:-1]:
            digits.append(write(generic.MOD, position, length))
            position = write(generic.FLOORDIV, position, length)
        pairs = zip(spans, [position, *reversed(digits)], strict=True)
        return write(generic.TUPLE, *(span.item(write, digit, ()) for span, digit in pairs))

    return _Counted(
        Build(None, ["product", *(span.recipe for span in spans)]),
        lambda write, position: _size(write, spans),
        item,
    )


def _generator(generator: Value, given: Value) -> _Counted:
    return _Counted(
        Build(None, ["generator", generator]),
        lambda write, position: given,
        lambda write, position, hint: write(generators.YIELDED, given, hint=hint),
    )


def _is_nameless(value: Value) -> bool:
    """Whether no variable of the user's holds it. A comprehension's own start with a dot."""
    return value.name[:1] in ("", ".")


def _is_ndindex(call: Node, links: Links) -> bool:
    if call.op is not generic.CALL or call.attrs["keywords"] or call.inputs[0] not in links.sources:
        return False
    return ndindex.is_intact(links.object_of(call.inputs[0]))


def is_countable(value: Value, links: Links) -> bool:
    """Whether it is made by a call that surely gives an iterable, and that a loop may do without."""
    call = value.node
    return call is not None and (call.op in COUNTABLE or call.op.name == _PRODUCT or _is_ndindex(call, links))


def stepped_generator(source: Value, links: Links) -> Value | None:
    """What a loop's iterator steps, should that be a generator, alone or under one `enumerate`."""
    if made := source.made_by(ops.ITER):
        items = made.inputs[0].current
        counting = items.made_by(ops.ENUMERATE)
        return counting.inputs[0].current if counting and _is_nameless(items) else items
    if type(recipe := links.object_of(source)) is not recipes.Parked or not recipes.generator_in(recipe):
        return None
    place = links.sources[source]
    place = links.place("item", place, 2, "items") if recipe[0] == "enumerate" else place
    return links.place("item", place, 1, "items").value


def count_loops(block: Block, links: Links) -> None:
    _Dissolver(block, links).run()


class _Dissolver:
    def __init__(self, block: Block, links: Links) -> None:
        self._block, self._links = block, links
        #: The lowered `step` of the loop that is being counted.
        self._key: Node
        #: For a step whose generator was inlined: what that gave, and the generator.
        self._stepped: list[Value] = []
        self._users = block.users()
        self._replacements: dict[Node, list[Node]] = {}

    def run(self) -> None:
        entry: list[Node] = []
        for step in [node for node in self._block.walk() if node.op in (ops.STEP, generators.STEPPED)]:
            assert step.origin is not None
            source, self._key = step.inputs[0], step.origin.node
            self._stepped = [value.current for value in step.inputs[2:]]
            if self._key in self._links.vetoed:
                continue
            if made := source.made_by(ops.ITER):
                counted = self._parse(made.inputs[0], made)
                self._make_virtual(made, Build(recipes.Parked, [counted.recipe]))
            elif type(recipe := self._links.object_of(source)) is recipes.Parked and (
                self._stepped or not recipes.generator_in(recipe)
            ):
                place = self._links.sources[source]
                place.expected = recipes.shape_of(recipe)
                counted = self._from_entry(place)
                entry.append(parked := Node(frame.VIRTUAL, (), step.range))
                parked.build = Build(recipes.Parked, [counted.recipe])
                step.origin.context.values[self._key.inputs[0]] = parked.output
            else:
                continue
            self._count(step, counted)
        self._block.nodes[:0] = entry
        self._block.rewrite(self._replacements.get)
        # The new nodes may name the items of outer loops, which have been replaced.
        self._block.rewrite()

    def _from_entry(self, place: Place) -> _Counted:
        recipe = self._links.objects[place]
        names = {
            "range": ("start", "step", "length"),
            "enumerate": ("start", "items"),
            "reversed": ("items", "length"),
            "metered": ("bar", "progress", "items"),
        }
        labels = names.get(recipe[0], ["items"] * (len(recipe) - 1))
        parts = [self._links.place("item", place, n, label) for n, label in enumerate(labels, 1)]
        match recipe[0]:
            case "range":
                return _range(parts[0].value, 1 if recipe[2] == 1 else parts[1].value, parts[2].value)
            case "enumerate":
                return _enumerate(parts[0].value, self._from_entry(parts[1]))
            case "generator":
                return _generator(parts[0].value, self._stepped[0])
            case "metered":
                return _metered(parts[0].value, parts[1].value, self._from_entry(parts[2]))
            case "zip":
                return _zip(list(map(self._from_entry, parts)))
            case "product":
                return _product(list(map(self._from_entry, parts)))
            case "reversed":
                return _reversed(parts[0].value, parts[1].value)
        return _sequence(parts[0].value)

    def _private_call(self, value: Value) -> Node | None:
        if (call := value.node) is None or call.op not in COUNTABLE:
            return None
        fits = 1 <= len(call.inputs) <= (3 if call.op is ops.RANGE else types.MAX_TUPLE)
        return call if fits and self._is_private(value) else None

    def _is_private(self, value: Value) -> bool:
        return _is_nameless(value) and len(self._users[value]) == 1

    def _before(self, node: Node) -> _Writer:
        writer = _Writer(node, self._key)
        writer.nodes = self._replacements.setdefault(node, [])
        return writer

    def _make_virtual(self, node: Node, build: Build) -> None:
        node.op, node.build, node.attrs = frame.VIRTUAL, build, {}
        self._replacements.setdefault(node, []).append(node)

    def _parse(self, value: Value, consumer: Node) -> _Counted:
        if value in self._stepped[1:]:
            self._before(consumer)(generators.CHECKED, value)
            return _generator(value, self._stepped[0])
        if (
            value.node
            and self._is_private(value)
            and (grid := self._ndindex(value.node) or self._product(value.node))
        ):
            return grid
        if (call := self._private_call(value)) is None:
            # This fails where the consumer would have, should the value be no sequence.
            self._before(consumer)(ops.LENGTH, value)
            return _sequence(value)
        write, operands, builtin = self._before(call), call.inputs, COUNTABLE[call.op]
        if call.op is ops.RANGE:
            bounds: list[Any] = [write(ops.INDEX, operand) for operand in operands]
            start, stop, step = map(write.value, (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3])
            counted = _range(start, step, write(ops.RANGE_LENGTH, start, stop, step))
        elif call.op is ops.ENUMERATE:
            counted = _enumerate(write(ops.INDEX, operands[1]), self._parse(operands[0], call))
        elif call.op is ops.ZIP:
            counted = _zip([self._parse(operand, call) for operand in operands])
        elif (inner := self._private_call(operands[0])) and inner.op is ops.RANGE:
            _, start, step, length = self._parse(operands[0], call).recipe.arguments
            last = write(generic.ADD, start, write(generic.MUL, step, write(generic.SUB, length, 1)))
            counted = _range(last, write(generic.NEG, step), length)
        else:
            counted = _reversed(operands[0], write(ops.LENGTH, operands[0]))
        self._make_virtual(call, Build(builtin, operands))
        return counted

    def _product(self, call: Node) -> _Counted | None:
        if call.op.name != _PRODUCT:
            return None
        times, *sources = call.inputs
        ranges = [made for made in map(self._private_call, sources) if made and made.op is ops.RANGE]
        if type(times.constant) is not int or ranges != [source.node for source in sources]:
            return None
        if not 1 <= len(sources) * times.constant <= types.MAX_TUPLE:
            return None
        counted = self._grid(call, [self._parse(source, call) for source in sources] * times.constant)
        self._make_virtual(call, Build(product, sources * times.constant))
        return counted

    def _ndindex(self, call: Node) -> _Counted | None:
        if not _is_ndindex(call, self._links) or not 1 <= len(call.inputs) - 1 <= types.MAX_TUPLE:
            return None
        (callee, *operands), cls = call.inputs, self._links.object_of(call.inputs[0])
        try:
            for name in ndindex.METHODS:
                Arm(call, self._links).rely(cls, name, partial(ndindex.is_own_method, name))
        except NoWay:
            return None
        self._links.expect(self._links.sources[callee], partial(is_, cls))
        write, shape = self._before(call), operands[0]
        seen = shape.hint[0] if shape.hint else types.atom_of(example_of(shape, self._links))
        if len(operands) == 1 and isinstance(seen, Tuple) and seen.items:
            write(ops.RANK, shape, len(seen.items))
            operands = [write(generic.GETITEM, shape, n, as_tuple=False) for n in range(len(seen.items))]
        extents = [write(ops.EXTENT, extent) for extent in operands]
        counted = self._grid(call, [_range(write.value(0), 1, extent) for extent in extents])
        # Nothing but the loop could tell this from NumPy's, and making it runs no Python code.
        self._make_virtual(call, Build(product, [Build(range, [extent]) for extent in extents]))
        return counted

    def _grid(self, call: Node, spans: list[_Counted]) -> _Counted:
        """Leaves at the call if there are too many items to count."""
        write = self._before(call)
        write(ops.RANGE_LENGTH, 0, _size(write, spans), 1)
        return _product(spans)

    def _count(self, step: Node, counted: _Counted) -> None:
        position = step.inputs[1]
        self._replacements[step] = []
        for node in self._users[step.output]:
            write = self._before(node)
            if node.op is ops.MORE and self._stepped:
                node.forward(write(ops.MORE, self._stepped[0]))
            elif node.op is ops.MORE:
                node.forward(write(ops.BEFORE, position, counted.length(write, position)))
            else:
                node.forward(
                    counted.item(write, position, node.output.hint), write(ops.RANGE_AT, 1, 1, position)
                )
            for part in write.nodes:
                # The interpreter would need the step, so these exit to the loop's head.
                part.attrs["_resumable"] = False
        if self._stepped:
            # After a generator's step there is no going back, and the interpreter is given its item.
            step.forward(self._stepped[0])
            for node in self._users[step.output]:
                self._replacements[node][0].attrs["_resumable"] = True
