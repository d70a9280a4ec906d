"""Writes the page of native operations from the op registry, to ops.md or to the path given."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy

from cellgraph.compiler import ops
from cellgraph.compiler.ir import types
from cellgraph.compiler.ir.graph import Node, SourceRange, Value
from cellgraph.compiler.ir.op import OPS, Op, Overload
from cellgraph.compiler.ops import generic, signatures
from cellgraph.compiler.ops.ndarray.paraphrases import PARAPHRASES

INTRODUCTION = """\
# Native operations

<!-- Written by `make docs` from the op registry. Do not edit. -->

These stay in native code inside a compiled loop or array statement. Some, such as sorts and large matrix
products, call NumPy's own routine from there and are no faster themselves. Anything else still works: CPython
does that step. Functions are recognised by identity, so any alias of one counts.

The second column gives the kinds of the main operand, where Python or NumPy defines the operation on them.
An unusual argument or mix of types can still leave a call to CPython. `cellgraph.report()` then names the
line and the reason.

| word | means |
|---|---|
| integers | `bool`, `int` within 64 bits, NumPy's integers |
| reals | those, and `float`, `np.float32`, `np.float64` |
| numbers | those, and `complex`, `np.complex64`, `np.complex128` |
| arrays | a plain `np.ndarray` of such numbers, in the machine's byte order |
| fused | on arrays, it shares one pass over the data with the operations around it |
"""

#: From narrow to wide, with the words of a schema that each stands for.
NUMBER_KINDS = {
    "integers": {"bool", "int", "index", "b8", "i64"},
    "reals": {"float", "f32", "f64"},
    "numbers": {"complex", "c64", "c128", "number", "numpy"},
}
OTHER_KINDS = {"array": "arrays", "list": "lists", "tuple": "tuples", "str": "strings"}
OTHER_KINDS |= {"bytes": "bytes", "range": "ranges", "dict": "dicts", "set": "sets", "deque": "deques"}
OTHER_KINDS |= {"defaultdict": "`defaultdict`", "Counter": "`Counter`", "objects": "vectors of objects"}

#: Syntax whose generic form is not what a user writes, and which operand is the main one.
SYNTAX = {
    generic.TRUTH: ("if x", 0),
    generic.GETITEM: ("x[i]", 0),
    generic.SETITEM: ("x[i] = y", 1),
    generic.DELITEM: ("del x[i]", 0),
    generic.UNPACK: ("a, b = x", 0),
    generic.LISTED: ("[*x]", 0),
    generic.FORMAT: ('f"{x}"', 0),
    generic.IN: ("y in x", 1),
    generic.NOT_IN: ("y not in x", 1),
}
OPERATORS, METHODS = "Operators and syntax", "Methods and attributes"
#: By the owner of a callable: its section, and what comes before its name there.
OWNERS = {
    "": ("Built-in functions", ""),
    "math": ("`math`", ""),
    "cmath": ("`cmath`", ""),
    "numpy": ("NumPy's functions", ""),
    "numpy.linalg": ("NumPy's functions", "linalg."),
    "numpy.ndarray": (METHODS, ""),
    "numpy.ufunc": ("NumPy's functions", "ufunc."),
    "numpy.random.mtrand.RandomState": ("`np.random` and `RandomState`", ""),
    "numpy.random._generator.Generator": ("NumPy's `Generator`", ""),
    "_heapq": ("`heapq`", ""),
    "_bisect": ("`bisect`", ""),
    "random.Random": ("`random`", ""),
}
SECTIONS = [OPERATORS, *dict.fromkeys(section for section, _ in OWNERS.values())]

Entry = tuple[str, str, str]  # The section, what a user writes, and where it is native.


def words_of(overloads: list[Overload], position: int = 0) -> set[str]:
    patterns = (overload.schema.partition("->")[0].split(",") for overload in overloads)
    return {word.strip(" *") for pattern in patterns for word in pattern[position].split("|")}


def kinds(words: set[str], fused: bool = False) -> str:
    numbers = [kind for kind, members in NUMBER_KINDS.items() if members & words]
    found = numbers[-1:] + [kind for word, kind in OTHER_KINDS.items() if word in words]
    return (", ".join(found) or "any operand") + "; fused" * fused


def fuses(op: Op) -> bool:
    return any(overload.fuses for overload in op.overloads)


def kinds_of(op: Op, position: int = 0) -> str:
    return kinds(words_of(op.overloads, position), fuses(op))


def syntax() -> Iterator[Entry]:
    for node_class, op in generic.BY_SYNTAX.items():
        if op.overloads and op not in SYNTAX and isinstance(op.syntax, str):
            yield OPERATORS, op.syntax.format("x", "y"), kinds_of(op)
            if (in_place := generic.IN_PLACE.get(node_class)) and in_place.overloads:
                yield OPERATORS, op.syntax.format("x", "y").replace(" y", "= y"), kinds_of(in_place)
    for op, (written, position) in SYNTAX.items():
        yield OPERATORS, written, kinds_of(op, position)


def attributes() -> Iterator[Entry]:
    """One op serves every attribute, so its rules are asked about each name."""
    for kind, example in (("arrays", numpy.zeros((9, 9), complex)), ("numbers", 1j)):
        for name in dir(example):
            atom = types.atom_of(example)
            node = Node(generic.GETATTR, [Value(type=(atom,))], SourceRange(1, 0, 1, 0), name=name)
            form = generic.GETATTR.select(node, (atom,))
            if form and not form.overload.schema.endswith("method"):
                yield METHODS, f".{name}", kind


def callables() -> Iterator[Entry]:
    receivers, fused = defaultdict(set), set()
    for op in filter(lambda op: op.parameters, OPS.values()):
        owner, _, name = op.name.rpartition(".")
        if owner in ("cellgraph", "_collections"):  # Only generated code calls these.
            continue
        section, prefix = OWNERS.get(owner, (f"`{owner}`", ""))
        if op in PARAPHRASES:
            yield section, prefix + name, "arrays, mostly vectors of `float64`; fused"
        elif not op.overloads:
            if not owner:
                yield section, name, "what a `for` loop iterates over"
        elif "random" in owner:
            yield section, name, draws(op)
        elif owner == "numpy.ufunc":
            yield section, prefix + name, kinds_of(op, 1)
        elif op.parameters.startswith("self"):
            receivers[name] |= {"array"} if owner == "numpy.ndarray" else words_of(op.overloads)
            fused |= {name} if fuses(op) else set()
        else:
            # Starred operands come last in a schema, after the keywords.
            yield section, prefix + name, kinds_of(op, -1 if op.parameters.startswith("*") else 0)
    for name in ("r_", "c_"):  # They are forms of a subscript.
        yield OWNERS["numpy"][0], name, "numbers, arrays"
    for name, words in receivers.items():
        yield METHODS, f".{name}()", kinds(words, name in fused)


def draws(op: Op) -> str:
    if signatures.parameter_names(op)[1:2] in (["x"], ["population"]):  # It picks from a sequence.
        return kinds_of(op, 1)
    return "single draws" + ", arrays of draws" * any(overload.whole_array for overload in op.overloads)


def page() -> str:
    ops.load_container_ops()
    ops.load_array_ops()
    tables: dict[str, dict[str, list[str]]] = {section: defaultdict(list) for section in SECTIONS}
    for section, written, where in (*syntax(), *attributes(), *callables()):
        tables.setdefault(section, defaultdict(list))[where].append(written)
    lines = [INTRODUCTION]
    for section, rows in tables.items():
        lines += [f"## {section}", "", "| you write | native for |", "|---|---|"]
        for where, spellings in sorted(rows.items(), key=lambda row: (-len(row[1]), row[0])):
            ordered = spellings if section == OPERATORS else sorted(spellings)
            names = ", ".join(f"`{written}`" for written in ordered).replace("|", r"\|")
            lines.append(f"| {names} | {where} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("ops.md")
    target.write_text(page(), encoding="utf-8")
