"""Makes the objects that an archive describes. It trusts nothing in it, and runs none of its code.

An object is made when it is first referred to. One that can change is made empty and filled later, which
allows cycles and keeps the recursion shallow.
"""

from __future__ import annotations

import ast
import builtins
import dataclasses
import importlib
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from tokenize import TokenError
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ...compiler.frontend.scope import Function
from ...compiler.parsing import parse
from ...compiler.protocols import member
from .. import detached
from ..codegen import quietly
from ..errors import ArchiveError
from ..gradients.functions import Gradient
from ..jitted import Jitted
from ..session import Session
from ..user_ops import Overload, Schema, UserOp
from . import arrays, guards, vocabulary
from .admission import Admission, Refusal, check_syntax
from .records import DATACLASS_OPTIONS, FIELD_OPTIONS, INLINE, key_size

MAX_NESTING, MAX_CODE_BYTES, MAX_CLASSES, MAX_FIELDS, MAX_KEY_PARTS = 100, 1 << 20, 500, 10_000, 10_000_000

_MAX_BASES, _LEAST_CODE, _MAX_RANGE_BITS = 16, 256, 128
#: An op is compiled from text that is about this many times as long as its schemas.
_OP_EXPANSION = 10
_NONE = type(None)
_FAULTS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    RecursionError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)
_ALLOWANCES = {
    "bytes of code": MAX_CODE_BYTES,
    "classes": MAX_CLASSES,
    "fields and members": MAX_FIELDS,
    "parts of keys and signatures": MAX_KEY_PARTS,
}


def _a(thing: Any, *classes: type) -> Any:
    if type(thing) not in classes:
        raise TypeError(f"it has a {type(thing).__name__} where a {classes[0].__name__} belongs")
    return thing


def _all(things: Any, *classes: type) -> list[Any]:
    return [_a(thing, *classes) for thing in _a(things, list)]


def _name(name: Any) -> str:
    if not vocabulary.is_plain_name(name):
        raise ValueError(f"the name {str(name)[:60]!r} is not admitted")
    return name


class Reader:
    """With no session, it only checks that the archive would load."""

    def __init__(self, manifest: dict[str, Any], members: dict[str, bytes], session: Session | None) -> None:
        self._manifest, self._members, self._session = manifest, members, session
        self._made: dict[int, Any] = {}
        #: For each object, how deeply the objects that it could not be made without are nested.
        self._heights: dict[int, int] = {}
        self._making: list[int] = []
        self._pending: deque[tuple[int, Callable[[], Any]]] = deque()
        self._read_only: list[arrays.Array] = []
        self._codes: dict[Any, tuple[CodeType, ast.arguments]] = {}
        self._spent = Counter[str]()
        self._position: int | None = None

    def read(self) -> Any:
        try:
            return self._read(**self._manifest)
        except _FAULTS as error:
            where = "" if self._position is None else f" in object {self._position}"
            raise ArchiveError(
                f"the archive is malformed{where}: {str(error)[:300] or type(error).__name__}"
            ) from None

    def _read(self, root: Any, objects: Any) -> Any:
        self._records = _all(objects, dict)
        self._open_namespaces()
        found = self._value(root)
        while self._pending:
            self._position, fill = self._pending.popleft()
            fill()
        for array in self._read_only:
            array.flags.writeable = False
        return found

    def _spend(self, what: str, amount: int) -> None:
        self._spent[what] += amount
        if self._spent[what] > _ALLOWANCES[what]:
            raise ArchiveError(f"an archive may not have more than {_ALLOWANCES[what]:,} {what}")

    def _later(self, fill: Callable[[], Any]) -> None:
        self._pending.append((self._position or 0, fill))

    def _open_namespaces(self) -> None:
        """Code is checked against the names that exist, and against which of them are modules."""
        found = {n: record for n, record in enumerate(self._records) if record.get("kind") == "namespace"}
        self._spend("classes", len(found))
        self._namespaces = {position: ModuleType(guards.HOME) for position in found}
        for self._position, record in found.items():
            namespace, values = vars(self._namespaces[self._position]), {}
            namespace["__builtins__"] = builtins
            namespace.update({guards.OF_OBJECT: guards.own(), guards.OF_CLASS: guards.own_class})
            for name, value in _a(record["globals"], dict).items():
                namespace[_name(name)] = module = self._module(value)
                if module is None:
                    values[name] = value
            self._later(partial(self._fill_names, namespace, values))

    def _module(self, value: Any) -> ModuleType | None:
        if type(value) is dict and "module" in value:
            if value["module"] not in vocabulary.LIBRARY:
                raise ValueError(f"the module {value['module'][:60]!r} is not admitted")
            return importlib.import_module(value["module"])
        return self._namespaces.get(value.get("ref")) if type(value) is dict else None  # type: ignore[arg-type]

    def _fill_names(self, target: dict[str, Any], values: Any) -> None:
        target.update({_name(name): self._value(value) for name, value in _a(values, dict).items()})

    def _value(self, value: Any) -> Any:
        if type(value) in INLINE:
            return value
        if type(found := self._object(value)) is CellType:
            raise TypeError("a cell is not a value")
        return found

    def _values(self, values: Any) -> list[Any]:
        return list(map(self._value, _a(values, list)))

    def _object(self, reference: Any) -> Any:
        position = _a(_a(reference, dict)["ref"], int)
        if not 0 <= position < len(self._records):
            raise IndexError(f"there is no object {position}")
        if position not in self._made:
            if position in self._making:
                raise ValueError("it contains itself")
            self._check_height(len(self._making))
            outer, self._position, record = self._position, position, dict(self._records[position])
            if (make := _MAKERS.get(kind := record.pop("kind"))) is None:
                raise ValueError(f"{str(kind)[:60]!r} is no kind of value")
            self._making.append(position)
            self._made[position] = make(self, **record)
            self._making.pop()
            self._position = outer
        if self._making:
            height = max(self._heights.get(self._making[-1], 0), self._heights.get(position, 0) + 1)
            self._heights[self._making[-1]] = self._check_height(height)
        return self._made[position]

    def _check_height(self, height: int) -> int:
        if height > MAX_NESTING:
            raise ArchiveError(f"tuples, classes and wrappers may not be nested more than {MAX_NESTING} deep")
        return height

    def _keys(self, values: Any) -> list[Any]:
        keys = self._values(values)
        for key in keys:
            self._spend("parts of keys and signatures", key_size(key))
        # Keys that collide take quadratic time.
        self._spend("parts of keys and signatures", sum(n * n - n for n in Counter(map(hash, keys)).values()))
        return keys

    def _filled(self, thing: Any, fill: Callable[[Any], Any]) -> Any:
        self._later(partial(fill, thing))
        return thing

    def _mapping(self, keys: Any, values: Any, *, empty: Any) -> Any:
        def fill(mapping: Any) -> None:
            for key, value in zip(self._keys(keys), self._values(values), strict=True):
                mapping[key] = value

        return self._filled(empty, fill)

    def _deque(self, items: Any, maxlen: Any) -> Any:
        def fill(queue: Any) -> None:
            queue.extend(self._values(items))
            if deque in map(type, queue):  # Freeing a long chain of them would overflow the C stack.
                raise TypeError("a deque may not be an item of a deque")

        return self._filled(deque(maxlen=_a(maxlen, int, _NONE)), fill)

    def _cell(self, items: Any) -> Any:
        def fill(cell: CellType) -> None:
            for value in self._values(items):
                cell.cell_contents = value

        return self._filled(CellType(), fill)

    def _with_attributes(self, thing: Any, attributes: Any) -> Any:
        def fill(_: Any) -> None:
            self._fill_names(values := dict[str, Any](), attributes)
            for name, value in values.items():
                # An ordinary store gives the layout that native code reads, but it would run a property.
                if type(member(type(thing), name)) is property:
                    vars(thing)[name] = value
                else:
                    object.__setattr__(thing, name, value)

        return self._filled(thing, fill)

    def _own_class(self, reference: Any, is_tuple: bool) -> Any:
        cls = _a(self._value(reference), type)
        if not issubclass(cls, guards.Archived) or issubclass(cls, tuple) != is_tuple:
            raise TypeError("an instance's class is not one of the archive's own, or is of the wrong kind")
        return cls

    def _named_tuple(self, of: Any, items: Any) -> Any:
        cls = self._own_class(of, is_tuple=True)
        if len(_a(items, list)) != len(vars(next(b for b in cls.__mro__ if tuple in b.__bases__))["_fields"]):
            raise ValueError("a named tuple has the wrong number of items")
        return tuple.__new__(cls, self._values(items))

    def _array(self, array: arrays.Array, writeable: Any) -> arrays.Array:
        self._read_only += [array] * (not _a(writeable, bool))
        return array

    def _view(self, of: Any, dtype: Any, offset: Any, shape: Any, strides: Any, writeable: Any) -> Any:
        base = _a(self._value(of), np.ndarray)
        if self._records[of["ref"]]["kind"] != "array":
            raise TypeError("a view must be of a stored array")
        geometry = _a(offset, int), _all(shape, int), _all(strides, int)
        return self._array(arrays.view_of(base, arrays.dtype_from(dtype), *geometry), writeable)

    def _scalar(self, dtype: Any, value: Any) -> Any:
        number = arrays.dtype_from(dtype)
        plain = {"b": bool, "i": int, "u": int, "f": float, "c": complex, "U": str}[number.kind]
        with np.errstate(all="raise", under="ignore"):
            return number.type(_a(self._value(value), plain))

    def _plain_function(self, reference: Any) -> Any:
        function = _a(self._value(reference), FunctionType, Jitted)
        if self._records[reference["ref"]]["kind"] == "library":
            raise TypeError("a library's function stands where one of the archive's own belongs")
        return function

    def _gradient(self, of: Any, name: Any, argnums: Any) -> Any:
        if name not in ("grad", "value_and_grad", "jacobian", "hessian"):
            raise ValueError("it is no kind of gradient")
        return Gradient(name, self._value(of), argnums)

    def _op(self, overloads: Any) -> UserOp:
        """It joins no other op of its name."""
        made = []
        for text, reference, derivative in map(self._values, _a(overloads, list)):
            self._spend("bytes of code", _OP_EXPANSION * max(len(_a(text, str)), _LEAST_CODE))
            made.append(Overload(Schema.read(text), reference, derivative, None))
        return UserOp(made)

    def _function(self, name: Any, file: Any, namespace: Any, closure: Any, defaults: Any) -> Any:
        home, free = vars(self._namespaces[namespace["ref"]]), tuple(_a(closure, dict))
        if (key := (_a(file, str), _a(name, str), id(home), free)) not in self._codes:
            self._codes[key] = self._compile(file, name, home, free)
        code, signature = self._codes[key]
        cells = tuple(_a(self._object(closure[variable]), CellType) for variable in code.co_freevars)
        function = FunctionType(code, home, name.rpartition(".")[2], None, cells)

        def default(argument: ast.arg, written: ast.expr) -> Any:
            if argument.arg in _a(defaults, dict):
                return self._value(defaults[argument.arg])
            return _a(ast.literal_eval(written), *INLINE)

        def fill(_: Any) -> None:
            positional = [*signature.posonlyargs, *signature.args]
            self._spend("parts of keys and signatures", 10 * (len(positional) + len(signature.kwonlyargs)))
            function.__defaults__ = (
                tuple(map(default, positional[::-1], signature.defaults[::-1]))[::-1] or None
            )
            named = zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
            function.__kwdefaults__ = {x.arg: default(x, written) for x, written in named if written} or None

        return self._filled(function, fill)

    def _compile(
        self, file: str, qualname: str, namespace: dict[str, Any], free: tuple[str, ...]
    ) -> tuple[CodeType, ast.arguments]:
        self._spend("bytes of code", max(len(data := self._members[file]) + sum(map(len, free)), _LEAST_CODE))
        if not (file + qualname).isprintable() or len(file + qualname) > 400:
            raise ValueError("a function's name is not printable, or is too long")
        text = data.decode()
        filename = detached.remembered(text, f"archive {file}")
        with quietly():
            (statement,) = parse(text, "<archive>").body
        function: Function = _a(getattr(statement, "value", statement), ast.FunctionDef, ast.Lambda)
        if getattr(function, "decorator_list", None) or not isinstance(statement, ast.FunctionDef | ast.Expr):
            raise ValueError(f"{file} is not one plain function")
        try:
            variables = [name if name == "__class__" else _name(name) for name in free]
            check_syntax(function)
            code, tree = Admission(detached.stripped(function), variables, namespace).compile(
                filename, qualname
            )
        except Refusal as refusal:
            raise ArchiveError(f"{file}, line {refusal.line}: {refusal.reason}") from None
        if self._session is not None:
            self._session.module.add_guests(code, tree, namespace, file)
        return code, function.args

    def _class(
        self,
        name: Any,
        bases: Any,
        special: Any,
        members: Any,
        named_tuple: Any = None,
        dataclass: Any = None,
    ) -> Any:
        self._spend("classes", 1)
        parents = _all(self._values(_a(bases, list)[: _MAX_BASES + 1]), type)
        if len(parents) > _MAX_BASES or not all(
            issubclass(base, guards.Archived | Exception) for base in parents
        ):
            raise TypeError("a class has a library's base, or too many")
        short = _name(_a(name, str).rpartition(".")[2])
        if named_tuple is not None:
            parents.insert(0, self._tuple_base(short, **named_tuple))
        # With no docstring, `dataclass` would write one from the `repr` of each default.
        body: dict[str, Any] = {
            "__module__": guards.HOME,
            "__qualname__": name,
            "__doc__": "From an archive.",
        }
        body |= {"__slots__": ()} if any(issubclass(base, tuple) for base in parents) else {}
        for key, value in _a(special, dict).items():
            if key not in vocabulary.SPECIAL_METHODS:
                raise ValueError(f"the special method {key[:60]!r} is not admitted")
            body[key] = value and self._plain_function(value)
            body[key] = self._entered(body[key]) if key == "__call__" else body[key]
        is_marked = any(issubclass(base, guards.Archived) for base in parents)
        cls = type(short, (*parents, *[guards.Archived] * (not is_marked)), body)
        if dataclass is not None:
            self._make_dataclass(cls, **dataclass)

        def fill(_: Any) -> None:
            self._spend("fields and members", len(_a(members, dict)))
            for key, value in members.items():
                setattr(cls, _name(key), found := self._entered(self._value(value)))
                if type(found) is cached_property:
                    found.__set_name__(cls, key)

        return self._filled(cls, fill)

    def _entered(self, thing: Any) -> Any:
        """A caller that no session has instrumented must still reach native code."""
        return Jitted(thing) if guards.is_archived(thing) else thing

    def _tuple_base(self, name: str, fields: Any, defaults: Any) -> type:
        self._spend("fields and members", len(_a(fields, list)))
        return namedtuple(name, list(map(_name, fields)), defaults=self._values(defaults), module=guards.HOME)

    def _make_dataclass(self, cls: Any, fields: Any, **options: Any) -> None:
        inherited = (vars(base).get("__dataclass_fields__", ()) for base in cls.__mro__)
        self._spend("fields and members", len(_all(fields, dict)) + sum(map(len, inherited)))
        cls.__annotations__ = {_name(field["name"]): object for field in fields}
        for field in fields:
            given = {key: self._value(field[key]) for key in ("default", "default_factory") if key in field}
            flags = {key: _a(field[key], bool, _NONE) for key in FIELD_OPTIONS}
            setattr(cls, field["name"], dataclasses.field(**given, **flags))
        dataclasses.dataclass(cls, **{key: _a(options[key], bool) for key in DATACLASS_OPTIONS})


def _numbers(cls: type, *classes: type) -> Callable[..., Any]:
    return lambda reader, items: cls(*_all(reader._values(items), *classes))


def _range(reader: Reader, items: Any) -> range:
    bounds = _all(reader._values(items), int)
    if any(bound.bit_length() > _MAX_RANGE_BITS for bound in bounds):  # Its length takes a long division.
        raise ValueError(f"a range's bounds may not have more than {_MAX_RANGE_BITS} bits")
    return range(*bounds)


def _twister(is_numpys: bool) -> Callable[..., Any]:
    return lambda _, words, position, spare: arrays.twister_from(
        is_numpys, _all(words, int), _a(position, int), _a(spare, float, _NONE)
    )


def _partial(reader: Reader, items: Any, keywords: Any) -> Any:
    reader._fill_names(named := dict[str, Any](), keywords)
    function, *arguments = reader._values(items)
    if type(function) is partial:  # Python would copy its arguments into each wrapper.
        raise TypeError("a partial is directly of a partial")
    return partial(function, *arguments, **named)


#: For each kind of record, what makes its object from the reader and its other entries.
_MAKERS: dict[str, Callable[..., Any]] = {
    "int": lambda _, hex: int(_a(hex, str), 16),
    "float": lambda _, hex: float.fromhex(hex),
    "bytes": lambda _, hex: bytes.fromhex(hex),
    "complex": _numbers(complex, float),
    "range": _range,
    "slice": _numbers(slice, int, _NONE),
    "tuple": lambda r, items: tuple(r._values(items)),
    "frozenset": lambda r, items: frozenset(r._keys(items)),
    "list": lambda r, items: r._filled([], lambda made: made.extend(r._values(items))),
    "set": lambda r, items: r._filled(set(), lambda made: made.update(r._keys(items))),
    "deque": Reader._deque,
    "dict": lambda r, **entries: r._mapping(**entries, empty={}),
    "OrderedDict": lambda r, **entries: r._mapping(**entries, empty=OrderedDict()),
    "Counter": lambda r, **entries: r._mapping(**entries, empty=Counter()),
    "defaultdict": lambda r, factory, **entries: r._mapping(**entries, empty=defaultdict(r._value(factory))),
    "SimpleNamespace": lambda r, attributes: r._with_attributes(SimpleNamespace(), attributes),
    "array": lambda r, file, writeable: r._array(arrays.from_npy(r._members.pop(file)), writeable),
    "view": Reader._view,
    "scalar": Reader._scalar,
    "dtype": lambda _, dtype: arrays.dtype_from(dtype),
    "random.Random": _twister(is_numpys=False),
    "numpy.RandomState": _twister(is_numpys=True),
    "numpy.PCG64": lambda _, state, increment, spare: arrays.pcg_from(
        state, increment, _a(spare, int, _NONE)
    ),
    "library": lambda _, name: vocabulary.look_up(name),
    "function": Reader._function,
    "cell": Reader._cell,
    "jit": lambda r, function, strict: Jitted(
        _a(r._plain_function(function), FunctionType), _a(strict, bool)
    ),
    "method": lambda r, function, receiver: MethodType(r._plain_function(function), r._value(receiver)),
    "partial": _partial,
    "gradient": Reader._gradient,
    "op": Reader._op,
    "class": Reader._class,
    "staticmethod": lambda r, function: staticmethod(_a(r._value(function), FunctionType, Jitted, np.ufunc)),
    "classmethod": lambda r, function: classmethod(r._plain_function(function)),
    "cache": lambda r, function, maxsize, typed: lru_cache(_a(maxsize, int, _NONE), _a(typed, bool))(
        r._plain_function(function)
    ),
    "cached_property": lambda r, function: cached_property(r._plain_function(function)),
    "property": lambda r, items: property(
        *(item and r._plain_function(item) for item in _all(items, dict, _NONE))
    ),
    "instance": lambda r, of, attributes: r._with_attributes(
        object.__new__(r._own_class(of, False)), attributes
    ),
    "named tuple": Reader._named_tuple,
}
