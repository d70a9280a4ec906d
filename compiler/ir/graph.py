"""Graphs: values, nodes and nested blocks, and the few ways to change them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from .op import CONST, CONTINUE, LOOP, SET_PLACE, TERMINATORS, YIELD, Build, Effect, Form, Op, Overload, fused
from .types import ANY, Array, Atom, Type, atom_of, is_object

if TYPE_CHECKING:
    from .context import Body, Context, Place

#: The `constant` of a value that has none.
VARIES: Any = object()


class SourceRange(NamedTuple):
    line: int
    column: int
    end_line: int
    end_column: int

    @classmethod
    def of(cls, node: Any) -> SourceRange:
        line, column = node.lineno, node.col_offset
        return cls(line, column, node.end_lineno or line, node.end_col_offset or column)


class Value:
    __slots__ = ("constant", "hint", "name", "node", "replacement", "type")

    def __init__(self, node: Node | None = None, name: str = "", type: Type = (ANY,)) -> None:
        #: The node that defines it; for a block parameter, the node that owns the block.
        self.node = node
        #: The variable that it was first bound to. One with none may still be shared, as a tuple's item is.
        self.name = name
        self.type = type
        self.constant = VARIES
        #: What the interpreter saw here.
        self.hint: Type = ()
        self.replacement: Value | None = None

    @property
    def current(self) -> Value:
        """What stands for this value now. Snapshots go on naming replaced values."""
        value = self
        while value.replacement is not None:
            value = value.replacement
        return value

    @property
    def is_virtual(self) -> bool:
        """Whether it is made only where the interpreter takes over."""
        return self.node is not None and self.node.build is not None

    def made_by(self, op: Op) -> Node | None:
        return self.node if self.node is not None and self.node.op is op else None


class Origin(NamedTuple):
    """The node of a lowered graph that an optimised node came from, in one inlined call."""

    context: Context
    node: Node

    @property
    def must_stay_generic(self) -> bool:
        """Whether a native form of it has been tried here, and did not hold."""
        return self.context.profile is not None and self.node in self.context.profile.generic


class Cover(NamedTuple):
    """The `try` or `with` whose clauses run if a node of a lowered graph fails."""

    #: The whole statement as an opaque node. The interpreter carries on from there.
    node: Node
    #: The statement's key in `Scope.whole`.
    statement: Any
    #: For a `with`, its bound `__exit__`.
    exit: tuple[Value, ...] = ()


class Node:
    __slots__ = (
        "attrs", "blocks", "build", "cover", "forms", "host", "inputs", "locals",
        "op", "origin", "outputs", "places", "range", "target",
    )  # fmt: skip

    def __init__(
        self, op: Op, inputs: Iterable[Value], at: SourceRange, outputs: int = 1, /, **attrs: Any
    ) -> None:
        self.op, self.inputs, self.range, self.attrs = op, list(inputs), at, attrs
        self.outputs = [Value(self) for _ in range(outputs)]
        self.blocks: list[Block] = []
        #: For a terminator, the node that it leaves or repeats.
        self.target: Node | None = None
        #: In a lowered graph: the frame's variables, in the order of `Scope.variables`, before it runs.
        self.locals: tuple[Value, ...] = ()
        self.cover: Cover | None = None
        self.origin: Origin | None = None
        #: The values of the promoted globals and cells that the region writes, before it runs.
        self.places: tuple[Value, ...] = ()
        #: The native form for each combination of operand atoms. A missing combination exits.
        self.forms: dict[tuple[Atom, ...], Form] = {}
        #: Why it runs on the host; empty if it does not.
        self.host = ""
        #: Set when the result is never allocated, except where the interpreter takes over.
        self.build: Build | None = None

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def effect(self) -> Effect:
        if self.forms and not self.host:
            return max(form.overload.effect for form in self.forms.values())
        return self.op.effect

    @property
    def receivers(self) -> list[Value]:
        """The values that a terminator's operands become."""
        if self.target is None:
            return []
        return self.target.blocks[0].params if self.op is CONTINUE else self.target.outputs

    @property
    def flows(self) -> list[tuple[Value, Value]]:
        """Each operand that a jump or a loop only hands on, with the value that it becomes."""
        if self.op is LOOP:
            return list(zip(self.inputs, self.blocks[0].params, strict=True))
        return list(zip(self.inputs, self.receivers, strict=True)) if self.target else []

    @property
    def overload(self) -> Overload | None:
        """Its native form, if its operands' types leave no choice."""
        sure = len(self.forms) == 1 and (self.op.ignores_types or all(len(v.type) == 1 for v in self.inputs))
        return next(iter(self.forms.values())).overload if sure else None

    @property
    def is_whole_array(self) -> bool:
        return any(form.overload.whole_array for form in self.forms.values())

    @property
    def is_fused(self) -> bool:
        """Whether its result is only computed by the kernels that use it."""
        return self.build is not None and self.build.function is fused

    @property
    def hides_base(self) -> bool:
        return any(form.overload.hides_base(self) for form in self.forms.values())

    @property
    def is_bulky(self) -> bool:
        """Whether it may take long, and let other threads run meanwhile."""
        if not self.is_whole_array:
            return False
        atoms = [atom for value in (*ingredients(self.inputs), *self.outputs) for atom in value.type]
        arrays = [atom for atom in atoms if isinstance(atom, Array)]
        return not all(atom.tiny_size for atom in arrays) or any(
            f.overload.captures for f in self.forms.values()
        )

    def derive(self, op: Op, inputs: Iterable[Value], outputs: int = 1, /, **attrs: Any) -> Node:
        """A new node that does part of this one's work."""
        node = Node(op, inputs, self.range, outputs, **attrs)
        node.origin, node.places = self.origin, self.places
        return node

    def derive_constant(self, constant: Any) -> Node:
        node = self.derive(CONST, (), value=constant)
        node.output.constant, node.output.type = constant, (atom_of(constant),)
        return node

    def add_output(self, name: str = "", type_: Type = (ANY,)) -> Value:
        self.outputs.append(Value(self, name, type_))
        return self.outputs[-1]

    def add_arm(self, nodes: Iterable[Node], results: Iterable[Value]) -> None:
        """For an `if` that one node has been split into."""
        # The interpreter could take over at the arm's end only by repeating that node.
        leave = self.derive(YIELD, results, 0, _resumable=False)
        leave.target = self
        self.blocks.append(Block([], [*nodes, leave]))

    def forward(self, *values: Value) -> None:
        """Make every use of this node's results a use of `values`."""
        for output, value in zip(self.outputs, values, strict=True):
            value.name = value.name or output.name
            output.replacement = value


def owner_of(value: Value) -> Value:
    """The array that a chain of views starts from."""
    while (node := value.current.node) and node.overload and node.overload.rebuild and node.inputs:
        value = node.inputs[0]
    return value.current


def is_written_in(user: Node, maker: Node) -> bool:
    """Whether the maker's result is spelt as an operand of `user`, so that nothing else has seen it."""
    assert user.origin is not None
    assert maker.origin is not None
    lowered = maker.origin.node
    return (
        maker.origin.context is user.origin.context
        and not any(value.name for value in lowered.outputs)
        and any(value.node is lowered for value in user.origin.node.inputs)
    )


def ingredients(things: Iterable[Any]) -> Iterator[Value]:
    """The values that these are, or would be made from."""
    for thing in things:
        if type(thing) is Value:
            value = thing if thing.replacement is None else thing.current
            yield value
            if value.node is not None and value.node.build is not None:
                yield from ingredients(value.node.build.arguments)
        elif type(thing) is Build:
            yield from ingredients(thing.arguments)


def may_be_object(value: Value) -> bool:
    return value.constant is VARIES and not value.is_virtual and any(map(is_object, value.type))


#: Given a node, returns the nodes that take its place, or None to keep it.
Rewriter = Callable[[Node], "Sequence[Node] | None"]


@dataclass(eq=False)
class Block:
    params: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    def with_inner_blocks(self) -> list[Block]:
        return [self, *(block for node in self.walk() for block in node.blocks)]

    def walk(self) -> Iterator[Node]:
        # Nested generators would pass each node up through every level.
        pending = [iter(self.nodes)]
        while pending:
            for node in pending[-1]:
                yield node
                if node.blocks:
                    pending += [iter(block.nodes) for block in reversed(node.blocks)]
                    break
            else:
                pending.pop()

    def rewrite(self, rewriter: Rewriter | None = None) -> bool:
        """Visit nodes in order, inner blocks first, with operands brought up to date.

        Whatever follows a new terminator is dropped. Returns whether the rewriter replaced any node.
        """
        kept, changed = list[Node](), False
        for node in self.nodes:
            node.inputs = [value if value.replacement is None else value.current for value in node.inputs]
            for block in node.blocks:
                changed |= block.rewrite(rewriter)
            if rewriter is None or (replacement := rewriter(node)) is None:
                kept.append(node)
            else:
                kept += replacement
                changed = True
            if kept and kept[-1].op in TERMINATORS:
                break
        self.nodes = kept
        return changed

    def users(self) -> dict[Value, list[Node]]:
        found: dict[Value, list[Node]] = {}
        for node in self.walk():
            for value in node.inputs:
                found.setdefault(value, []).append(node)
        return found

    def jumps(self) -> dict[Node, list[Node]]:
        """The terminators that leave each structured node, so not its `continue`s."""
        found: dict[Node, list[Node]] = {}
        for node in self.walk():
            if node.target is not None and node.op is not CONTINUE:
                found.setdefault(node.target, []).append(node)
        return found

    def read_values(self) -> set[Value]:
        """The values that some op reads, as against those that are only passed on or overwritten."""
        read: set[Value] = set()
        for node in self.walk():
            if node.op is not SET_PLACE and node.op is not LOOP and node.target is None:
                read.update(node.inputs)
        flows = list(self.flows())
        while grown := [source for source, target in flows if target in read and source not in read]:
            read.update(grown)
        return read

    def flows(self) -> Iterator[tuple[Value, Value]]:
        """Each (value, parameter or result) pair along which a value passes between blocks."""
        for node in self.walk():
            yield from node.flows


@dataclass(eq=False)
class Graph:
    """A function, a cell, or one loop of either."""

    #: The qualified name, as in `__qualname__`.
    name: str
    body: Block
    #: The `frontend.scope.Scope` of the frame that it runs in.
    scope: Any
    #: For the graph of one loop, that loop.
    loop: Node | None = None
    #: After linking: where each parameter is read from on entry.
    places: list[Place] = field(default_factory=list)
    #: The places that the graph assigns, in the order of `Node.places`.
    written: list[Place] = field(default_factory=list)
    #: Whether it is a whole call, which has no real frame and gives its result to its caller.
    is_call: bool = False
    #: The recursive functions that a region calls natively, by their lowered bodies. They share its places.
    subroutines: dict[Body, Graph] = field(default_factory=dict)

    @property
    def parts(self) -> list[Graph]:
        """Itself, and then its subroutines."""
        return [self, *self.subroutines.values()]

    def walk_all(self) -> Iterator[Node]:
        for part in self.parts:
            yield from part.body.walk()

    @property
    def params(self) -> list[Value]:
        return self.body.params
