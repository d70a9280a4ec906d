"""`cellgraph.op`. An op's schemas are written out as one Python function, which graphs inline and fold."""

from __future__ import annotations

import ast
import builtins
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple, NoReturn

from ..compiler.fronts import Front
from ..compiler.ir.value_types import type_of
from ..compiler.ops import derivatives
from ..compiler.ops.user_ops import Foreign, c_call, fits, pattern_of
from ..compiler.parsing import parse
from . import detached, frames

MAX_PARAMETERS = 32
_EXAMPLE = "name(x: float, k: int = 2) -> float"


class Parameter(NamedTuple):
    name: str
    type: str
    #: None if it has none.
    default: bool | int | float | None

    @property
    def is_differentiable(self) -> bool:
        return self.type == "float" or self.type.startswith("array")


class Schema(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    result: str

    def __str__(self) -> str:
        spelt = (
            f"{x.name}: {x.type}" + f" = {x.default!r}" * (x.default is not None) for x in self.parameters
        )
        return f"{self.name}({', '.join(spelt)}) -> {self.result}"

    @classmethod
    def read(cls, text: str) -> Schema:
        try:
            (tree,) = parse(f"def {text.strip()}: pass").body
            if not isinstance(tree, ast.FunctionDef) or len(tree.body) > 1 or tree.returns is None:
                raise ValueError("it has no result")
            if tree.name.startswith("_"):
                raise ValueError("its name must start with a letter")
            return cls(tree.name, tuple(_parameters(tree.args)), _type(tree.returns))
        except (SyntaxError, ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, SyntaxError) else error
            raise ValueError(f"the schema {text[:200]!r} is not like {_EXAMPLE!r}: {cause}") from None


def _type(tree: ast.expr | None) -> str:
    if not isinstance(tree, ast.Name | ast.Subscript):
        raise ValueError("each parameter and the result need a type")
    pattern_of(text := ast.unparse(tree))
    return text


def _parameters(arguments: ast.arguments) -> Iterator[Parameter]:
    names = [argument.arg for argument in arguments.args]
    if arguments.posonlyargs or arguments.kwonlyargs or arguments.vararg or arguments.kwarg:
        raise ValueError("it may not have / or *")
    if len(names) > MAX_PARAMETERS:
        raise ValueError(f"it has more than {MAX_PARAMETERS} parameters")
    if len(set(names)) < len(names) or any(name.startswith("_") for name in names):
        raise ValueError("its parameters need different names that start with a letter")
    defaults = [None] * (len(names) - len(arguments.defaults)) + arguments.defaults
    for argument, written in zip(arguments.args, defaults, strict=True):
        type_ = _type(argument.annotation)
        default: Any = written and ast.literal_eval(written)
        if written and not (
            type(default) in (bool, int, float) and fits(default, f"~{type_}") and abs(default) < math.inf
        ):
            raise ValueError(f"the default of {argument.arg} is not a finite {type_}")
        yield Parameter(argument.arg, type_, default)


class Overload(NamedTuple):
    schema: Schema
    reference: Callable[..., Any]
    derivative: Callable[..., Any] | None
    foreign: Foreign | None


def op(
    schema: str, *, derivative: Callable[..., Any] | None = None, c_function: Any = None
) -> Callable[[Callable[..., Any]], UserOp]:
    """Register an op from its Python reference: `@op("name(x: float, k: int = 2) -> float")`.

    Using a name again adds an overload, or replaces the one with the same types.
    `derivative(g, result, x, k)` gives the gradient by each float or array parameter, from that by the
    result. `c_function` is a `ctypes` function with the reference's results, which native code calls.
    """
    if not isinstance(schema, str):
        raise TypeError(f"op takes a schema, as in @op({_EXAMPLE!r})")
    read = Schema.read(schema)

    def register(reference: Callable[..., Any]) -> UserOp:
        if not callable(reference) or not (derivative is None or callable(derivative)):
            raise TypeError("an op's reference and derivative must be callable")
        foreign, home = None, getattr(reference, "__globals__", None)
        if c_function is not None:
            scalars = [
                pattern_of(type_).scalar for type_ in (*(x.type for x in read.parameters), read.result)
            ]
            foreign = Foreign(read.name, c_function, reference, scalars)
        new = Overload(read, reference, derivative, foreign)
        if (known := _REGISTERED.get(key := (id(home), read.name))) is None:
            known = _REGISTERED[key] = UserOp([new])
        else:
            known.define([new, *(old for old in known.overloads if _goes_with(old.schema, read))])
        return known

    return register


def _goes_with(old: Schema, new: Schema) -> bool:
    """Whether both can be overloads. A keyword must mean one position."""
    positions = {parameter.name: position for position, parameter in enumerate(new.parameters)}
    agree = all(positions.get(parameter.name, n) == n for n, parameter in enumerate(old.parameters))
    return agree and [x.type for x in old.parameters] != [x.type for x in new.parameters]


class UserOp(Front):
    def __init__(self, overloads: Sequence[Overload]) -> None:
        self.define(overloads)

    def define(self, overloads: Sequence[Overload]) -> None:
        """The newest comes first."""
        self.overloads, schemas = tuple(overloads), tuple(overload.schema for overload in overloads)
        self.__name__ = self.__qualname__ = schemas[0].name
        self.__doc__ = "\n".join([*map(str, schemas), "", overloads[0].reference.__doc__ or ""]).strip()
        self._positions = {x.name: n for schema in schemas for n, x in enumerate(schema.parameters)}
        values: dict[str, Any] = {"_schemas": schemas}
        for n, overload in enumerate(overloads):
            values |= {f"_reference{n}": overload.reference, f"_derivative{n}": overload.derivative}
        forms = tuple(
            (x.schema, x.derivative is not None, x.foreign.key if x.foreign else None) for x in overloads
        )
        self.function, terms = (
            _instance(_compiled(text, tuple(values)), values) for text in (_caller(forms), _terms(forms))
        )
        self.function.__defaults__ = terms.__defaults__ = (None,) * len(_names(schemas))
        pullback = _compiled(_PULLBACK, ("_terms",))
        derivatives.set_pullback(self, _instance(pullback, {"_terms": terms}))

    def __repr__(self) -> str:
        return f"<op {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """The address of a C function means nothing elsewhere. A reference may refer to its own op."""
        return object.__new__, (UserOp,), [overload._replace(foreign=None) for overload in self.overloads]

    def __setstate__(self, overloads: list[Overload]) -> None:
        self.define(overloads)

    def __deepcopy__(self, _: Any) -> UserOp:
        return self

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        given = [*arguments, *[None] * (self.function.__code__.co_argcount - len(arguments))]
        try:
            is_placed = all(self._positions.get(name, -1) >= len(arguments) for name in keywords)
            if not is_placed or len(given) > self.function.__code__.co_argcount:
                _refuse([overload.schema for overload in self.overloads], *arguments, **keywords)
            for name, value in keywords.items():
                given[self._positions[name]] = value
            return self.function(*given)
        except BaseException as error:
            frames.remove_own_frames(error)
            raise


#: By the address of their references' globals, and by name.
_REGISTERED: weakref.WeakValueDictionary[tuple[int, str], UserOp] = weakref.WeakValueDictionary()


def _refuse(schemas: Sequence[Schema], /, *arguments: Any, **keywords: Any) -> NoReturn:
    while arguments and arguments[-1] is None:
        arguments = arguments[:-1]
    given = [*map(str, map(type_of, arguments)), *(f"{name}={type_of(x)}" for name, x in keywords.items())]
    listed = "".join(f"\n  {schema}" for schema in schemas[::-1])
    raise TypeError(f"{schemas[0].name}({', '.join(given)}) fits none of its schemas:{listed}")


def _wrong_result(schema: Schema, result: Any) -> NoReturn:
    raise TypeError(f"the reference of {schema} gave {type_of(result)}")


#: A schema, whether it has a derivative, and the key of its C function.
Form = tuple[Schema, bool, str | None]
_PULLBACK = """
def pullback(g, result, /, *arguments, **keywords):
    return _terms(g, result, *arguments, **keywords)[: _len(arguments)]
"""


def _names(schemas: Sequence[Schema]) -> list[str]:
    longest = range(max(len(schema.parameters) for schema in schemas))
    return [next(s.parameters[n].name for s in schemas if n < len(s.parameters)) for n in longest]


def _cases(forms: Sequence[Form]) -> Iterator[tuple[int, str, list[str]]]:
    """For each overload a test and its arguments: as they are, then converted. None is an absent one."""
    names = _names([schema for schema, _, _ in forms])
    for mark in ("", "~"):
        for n, (schema, _, _) in enumerate(forms):
            tests, arguments = [f"{name} is None" for name in names[len(schema.parameters) :]], []
            for name, (_, type_, default) in zip(names, schema.parameters, strict=False):
                test = f"_fits({name}, {mark + type_!r})"
                tests.append(test if default is None else f"({name} is None or {test})")
                arguments.append(
                    _as(type_, name if default is None else f"{default!r} if {name} is None else {name}")
                )
            yield n, " and ".join(tests) or "True", arguments


def _as(type_: str, value: str) -> str:
    return value if type_.startswith("array") else f"_{type_}({value})"


def _caller(forms: Sequence[Form]) -> str:
    names = ", ".join(_names([schema for schema, _, _ in forms]))
    lines = [f"def {forms[0][0].name}({names}):"]
    for n, test, arguments in _cases(forms):
        schema, _, key = forms[n]
        call = f"_c_call({key!r}, " if key else f"_reference{n}("
        lines += [
            f"    if {test}:",
            f"        _result = {call}{', '.join(arguments)})",
            f"        if not _fits(_result, {'~' + schema.result!r}):",
            f"            _wrong_result(_schemas[{n}], _result)",
            f"        return {_as(schema.result, '_result')}",
        ]
    return "\n".join([*lines, f"    _refuse(_schemas, {names})\n"])


def _terms(forms: Sequence[Form]) -> str:
    """It gives the gradient for each position, or None."""
    names = _names([schema for schema, _, _ in forms])
    lines = [f"def terms(_g, _result, {', '.join(names)}):"]
    for n, test, arguments in _cases(forms):
        schema, has_derivative, _ = forms[n]
        found = [
            f"_term{k}" * (has_derivative and x.is_differentiable) for k, x in enumerate(schema.parameters)
        ]
        lines.append(f"    if {test}:")
        if any(found):
            targets = ", ".join(filter(None, found))
            lines.append(f"        {targets} = _derivative{n}(_g, _result, {', '.join(arguments)})")
        padded = [term or "None" for term in found] + ["None"] * (len(names) - len(found))
        lines.append(f"        return ({''.join(term + ', ' for term in padded)})")
    return "\n".join(lines) + "\n"


#: No parameter can hide these.
_NAMESPACE = {
    "__name__": "cellgraph_op",
    "__builtins__": builtins,
    **{
        f"_{thing.__name__.lstrip('_')}": thing
        for thing in (bool, int, float, complex, len, fits, c_call, _refuse, _wrong_result)
    },
}


@lru_cache(maxsize=256)
def _compiled(text: str, free: tuple[str, ...]) -> CodeType:
    """Copies of an op, as a worker gets with each task, share their code and so their regions."""
    return detached.compile_offered(text, "op", "@op", free)


def _instance(code: CodeType, values: dict[str, Any]) -> FunctionType:
    return FunctionType(code, _NAMESPACE, closure=tuple(CellType(values[name]) for name in code.co_freevars))
