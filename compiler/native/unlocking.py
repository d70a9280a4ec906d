"""Which parts of a region may run without the GIL, and where they take it back.

A *quiet* loop or recursion has no node that looks into a Python object, but for arrays, tuples and one
NumPy `Generator`, whose lock it takes instead. It lets go at a poll. All that it may still do to CPython is
to call it or to count a reference, and the builder reports both. So a form need know nothing of this.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..ir import op as ops
from ..ir import types
from ..ir.graph import VARIES, Block, Node, Value, ingredients
from . import gil, objects, random_layout
from .builder import BIT, I64, PTR, Builder, Reg
from .gil import Routine

#: The functions that only compute, by the start of their names.
WITHOUT_PYTHON = (
    *("llvm.", "libm.", "ufunc.", "kernel.", "lockstep."),
    *("cellgraph.kernel.", "cellgraph.pack.", "cellgraph.replicate"),
)
#: With those that need no GIL either, or see to it themselves.
_UNLOCKED = (
    *WITHOUT_PYTHON,
    "numpy.random_",
    "cellgraph.mersenne.",
    "foreign.unlocked.",
    "cellgraph.allocate",
    "cellgraph.recycle",
)
_CARRIERS = ops.TERMINATORS | {ops.CHECKPOINT, ops.CONST, ops.IF, ops.LOOP, ops.SCOPE, ops.RECHECK}


@dataclass
class _Quiet:
    nodes: set[Node]
    generator: Value | None = None
    #: An item of a tuple may have one reference and yet be shared.
    reads_tuples: bool = False


def _is_generator(atom: types.Atom) -> bool:
    return isinstance(atom, types.Instance) and (atom.cls.__module__, atom.cls.__name__) == (
        "numpy.random._generator",
        "Generator",
    )


def _as_quiet(block: Block, owner: Node | None, own: object = None) -> _Quiet | None:
    """It may call no subroutine but `own`."""
    quiet = _Quiet(set(block.walk()))
    for node in quiet.nodes:
        if node.host or node.op is ops.SET_PLACE or node.attrs.get("_body", own) is not own:
            return None
        if node.op in _CARRIERS or (node.op.ignores_types and node.build):
            continue
        for value in (*ingredients(node.inputs), *node.outputs):
            if value.constant is not VARIES or value.is_virtual:
                continue
            for atom in filter(types.is_object, value.type):
                is_fixed = owner is not None and value.node is not owner and value.node not in quiet.nodes
                if (
                    _is_generator(atom)
                    and is_fixed
                    and len(value.type) == 1
                    and quiet.generator in (None, value)
                ):
                    quiet.generator = value
                elif isinstance(atom, types.Tuple):
                    quiet.reads_tuples = True
                elif not isinstance(atom, types.Array):
                    return None
    return quiet


class Unlocking:
    def __init__(self, b: Builder) -> None:
        self._b = b
        self._record: Reg | None = None
        #: The quiet part that is being written, and its loop.
        self._quiet: _Quiet | None = None
        self._loop: Node | None = None

    def begin_loop(self, loop: Node) -> None:
        if self._quiet is None and (quiet := _as_quiet(loop.blocks[0], loop)):
            self._quiet, self._loop = quiet, loop
            self._record = self._record or self._b.variable_from_start(gil.RECORD_WORDS, zeroed=2)

    def end_loop(self, loop: Node) -> None:
        if loop is self._loop:
            self._quiet = self._loop = None

    def begin_recursion(self, body: Block, record: Reg, own: object) -> None:
        """All its calls share the record. Whoever makes the outermost must `hold` afterwards."""
        self._quiet, self._record = _as_quiet(body, None, own), record

    def begin_exits(self) -> None:
        self._quiet = None if self._record is None else _Quiet(set())

    @property
    def is_loose(self) -> Reg:
        """Whether the region has let go, and so has its generator's lock."""
        if self._quiet is None or self._record is None:
            return self._b.constant(BIT, False)
        return self._record.load(PTR, gil.THREAD).ne(0)

    def _if_loose(self, routine: Routine, *arguments: Reg) -> None:
        if self._quiet is not None and self._record is not None and self._b.reachable:
            call_if_loose(self._record, routine, *arguments)

    def before_node(self, node: Node) -> None:
        if self._quiet is None or self._loop is None or node.op not in ops.TERMINATORS or node.op is ops.EXIT:
            return
        if node.target not in self._quiet.nodes and (
            node.op is not ops.CONTINUE or node.target is not self._loop
        ):
            self._if_loose(Routine.HOLD)

    def before_call(self, callee: str) -> None:
        if (
            self._quiet is not None
            and not callee.startswith(_UNLOCKED)
            and callee.partition(".")[0] != "call"
        ):
            self._if_loose(Routine.HOLD)

    def before_counting(self, ref: Reg) -> None:
        if self._quiet is not None and self._quiet.reads_tuples:
            self._if_loose(Routine.HOLD)
        else:
            self._if_loose(Routine.COUNT, ref)

    def poll(self, safepoint: Callable[[], None], ref_of: Callable[[Value], Reg]) -> None:
        b, quiet, record = self._b, self._quiet, self._record
        if quiet is None or record is None:
            return safepoint()
        self._if_loose(Routine.POLL)
        done = b.label()
        b.jump_if(self.is_loose, done)
        self._quiet = None
        safepoint()
        let_go, lock = gil.address(b, Routine.LET_GO), b.null
        b.jump_if(let_go.eq(0), done)
        if quiet.generator is not None:
            where = random_layout.numpy_generator(quiet.generator.type[0].cls)  # type: ignore[attr-defined]
            lock = ref_of(quiet.generator).load(PTR, where.lock)
            b.jump_if(objects.class_of(lock).ne(b.object(where.lock_class)), done)
            b.jump_if(lock.load(I64, where.held).ne(0), done)
        b.call(let_go, "void", record, lock, objects.array_class(b))
        self._quiet = quiet
        return b.start(done)


def call_if_loose(record: Reg, routine: Routine, *arguments: Reg) -> None:
    b = record.builder
    loose, onward = b.label(), b.label()
    b.branch(record.load(PTR, gil.THREAD).ne(0), loose, onward, rarely=True)
    b.start(loose)
    b.call_unlocked(gil.address(b, routine), "void", record, *arguments)
    b.start(onward)
