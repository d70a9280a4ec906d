"""The source of the methods that `@dataclass` generates, written again from their code.

The wording differs between Python versions, so these are only guesses. One counts if it compiles to the
method's own code, which also settles the lines and columns that tracebacks show.
"""

from __future__ import annotations

import ast
import dis
import itertools
from collections.abc import Iterator
from types import CodeType

from ..compiler.parsing import parse
from .codegen import defines

_MAKER = "__create_fn__"
_COMPARISONS = {"__eq__": "==", "__lt__": "<", "__le__": "<=", "__gt__": ">", "__ge__": ">="}


def is_generated(code: CodeType) -> bool:
    return code.co_filename == "<string>" and code.co_qualname == f"{_MAKER}.<locals>.{code.co_name}"


def tree_of(code: CodeType) -> ast.Module | None:
    """A module that defines the generated method `code`."""
    names, count = code.co_varnames, code.co_argcount
    keywords = names[count : count + code.co_kwonlyargcount]
    parameters = ",".join([*names[:count], *(("*", *keywords) if keywords else ())])
    head = f"def {_MAKER}({','.join(code.co_freevars)}):" + "\n" * (code.co_firstlineno - 1)
    for lines in _bodies(code):
        try:
            tree = parse("\n  ".join([f"{head} def {code.co_name}({parameters}):", *lines]))
        except SyntaxError:
            continue
        if defines(tree, code):
            return tree
    return None


def _bodies(code: CodeType) -> Iterator[list[str]]:
    fields = [name for name in code.co_names if name not in ("__class__", "NotImplemented")]

    def as_tuple(owner: str, names: list[str]) -> str:
        return f"({''.join(f'{owner}.{name},' for name in names)})"

    if code.co_name == "__init__" and code.co_argcount:
        located = (step for step in dis.get_instructions(code) if step.positions and step.positions.lineno)
        lines = itertools.groupby(located, lambda step: step.positions and step.positions.lineno)
        yield [_line_of_init(code, list(steps)) for line, steps in lines if line != code.co_firstlineno]
    elif code.co_name == "__hash__":
        yield [f"return hash({as_tuple('self', fields[1:])})"]
    elif sign := _COMPARISONS.get(code.co_name):
        test, refusal = "if other.__class__ is self.__class__:", "return NotImplemented"
        yield [test, f" return {as_tuple('self', fields)}{sign}{as_tuple('other', fields)}", refusal]
        by_field = " and ".join(f"self.{name}==other.{name}" for name in fields) or "True"
        yield ["if self is other:", " return True", test, f" return {by_field}", refusal]


def _line_of_init(code: CodeType, steps: list[dis.Instruction]) -> str:
    def operands(*kinds: str) -> list[str]:
        found = (step.argval for step in steps if step.opname.startswith(kinds))
        return [
            name for one in found for name in (one if type(one) is tuple else (one,)) if type(name) is str
        ]

    receiver, shared = code.co_varnames[0], operands("LOAD_DEREF")
    given = [name for name in operands("LOAD_FAST") if name != receiver]
    methods = operands("LOAD_ATTR", "LOAD_METHOD")
    if methods == ["__post_init__"]:
        return f"{receiver}.__post_init__({','.join(given)})"
    # A frozen class goes round its own `__setattr__`, and names the field in a string.
    base = shared.pop(0) if methods and shared else ""
    field = next(iter(operands("LOAD_CONST" if base else "STORE_ATTR")), "")
    if len(shared) == 2:
        value = f"{shared[1]}() if {field} is {shared[0]} else {field}"
    elif shared:
        calls = sum(step.opname == "CALL" for step in steps)
        value = shared[0] + "()" * (calls > bool(base))
    else:
        value = field
    if base:
        return f"{base}.__setattr__({receiver},{field!r},{value})"
    return f"{receiver}.{field}={value}" if field else "pass"
