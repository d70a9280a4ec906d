"""Turns an object, and all that it reaches, into the records and members of an archive."""

from __future__ import annotations

import abc
import ast
import copy
import dataclasses
import re
import typing
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from functools import cached_property, partial
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from ...compiler.frontend.scope import Function
from ...compiler.ir.types import UNBOUND_VALUE
from ...compiler.native import functools_layout
from ...compiler.parsing import parse
from ...compiler.passes.link import contents_of
from .. import detached, scripts
from ..errors import ArchiveError
from ..gradients.functions import Gradient
from ..jitted import Jitted
from ..user_ops import UserOp
from . import arrays, container, guards, vocabulary
from .admission import Admission, Refusal
from .records import DATACLASS_OPTIONS, FIELD_OPTIONS, is_inline, key_size

Record = dict[str, Any]
_SEQUENCES = (list, tuple, set, frozenset)
_MAPPINGS = (dict, OrderedDict, Counter, defaultdict)
#: These bases give a class no behaviour that its instances need.
_MARKERS = (object, tuple, abc.ABC, typing.Generic, guards.Archived)
_USUAL_HOLDERS = (np.ndarray, np.random.Generator, np.random.RandomState, str, set)
_MAX_PATH = 200


class Writer:
    def __init__(self) -> None:
        self._records: list[Record] = []
        self._members: dict[str, bytes] = {}
        self._files: dict[str, str] = {}
        #: By address, with the object to keep that valid.
        self._positions: dict[int, tuple[int, Any]] = {}
        self._pending: deque[tuple[Record, Any, str]] = deque()
        self._arrays: list[arrays.Array] = []
        #: How the object that is being written was reached.
        self._where = ""
        #: The methods that only the user's own objects may answer, and the names that those objects have.
        self._methods, self._own_names = dict[str, str](), set[str]()

    def write(self, root: Any) -> bytes:
        reference = self._value(root, "the object")
        while self._pending:
            record, thing, self._where = self._pending.popleft()
            record.update(self._record(thing))
        self._check_methods()
        for group in arrays.sharing_memory(self._arrays):
            self._write_arrays(group)
        return container.pack({"root": reference, "objects": self._records}, self._members)

    def _check_methods(self) -> None:
        """A call that its guard is all but sure to refuse is better refused now."""
        for method, where in self._methods.items():
            owner = next((cls for cls in _USUAL_HOLDERS if hasattr(cls, method)), None)
            if owner and method not in self._own_names:
                self._where = where
                self._refuse(
                    f"{owner.__name__}.{method} is not admitted in an archive; "
                    "if it is a method of your own class, save that class too"
                )

    def _refuse(self, reason: str) -> NoReturn:
        raise ArchiveError(f"cannot save {self._where}: {reason}")

    def _reserve(self, thing: Any, key: int) -> Record:
        self._positions[key] = len(self._records), thing
        self._records.append({})
        return self._records[-1]

    def _value(self, thing: Any, where: str) -> Any:
        if is_inline(thing):
            return thing
        if id(thing) not in self._positions:
            self._pending.append((self._reserve(thing, id(thing)), thing, where))
        return {"ref": self._positions[id(thing)][0]}

    def _part(self, thing: Any, step: str) -> Any:
        where = self._where if len(self._where) > _MAX_PATH else f"{step} of {self._where}"
        if type(thing) is ModuleType:
            self._where = where
            self._refuse("a module can be saved only as a global")
        return self._value(thing, where)

    def _items(self, things: Iterable[Any]) -> list[Any]:
        return [x if is_inline(x) else self._part(x, f"item {n}") for n, x in enumerate(things)]

    def _keys(self, keys: Iterable[Any]) -> list[Any]:
        try:
            for key in keys:
                key_size(key)
        except ValueError as error:
            self._refuse(str(error))
        return self._items(keys)

    def _named(self, things: dict[str, Any], role: str) -> Record:
        for name in things:
            if not vocabulary.is_plain_name(name):
                self._refuse(f"its {role} {name!r} has no ordinary name")
        self._own_names.update(things)
        return {name: self._part(thing, f"the {role} {name}") for name, thing in things.items()}

    def _record(self, thing: Any) -> Record:
        cls = type(thing)
        if found := self._data(thing):
            return found
        if path := vocabulary.path_of(thing):
            return {"kind": "library", "name": path}
        if cls in _SEQUENCES:
            listed = self._keys if cls in (set, frozenset) else self._items
            return {"kind": cls.__name__, "items": listed(thing)}
        if cls in _MAPPINGS:
            more = {"factory": self._part(thing.default_factory, "the factory")} if cls is defaultdict else {}
            return {
                "kind": cls.__name__,
                "keys": self._keys(thing),
                "values": self._items(thing.values()),
                **more,
            }
        if cls is FunctionType:
            return self._function(thing)
        if issubclass(cls, type):
            return self._class(thing)
        if found := self._callable(thing) or arrays.generator_record(thing):
            return found
        if cls is SimpleNamespace:
            return {"kind": "SimpleNamespace", "attributes": self._named(vars(thing), "attribute")}
        if not guards.is_users_class(cls) or issubclass(cls, BaseException):
            name = getattr(thing, "__name__", "") if callable(thing) else ""
            what = f"{name}, a" if name else "a"
            self._refuse(f"it is {what} {cls.__module__}.{cls.__qualname__}, which an archive cannot hold")
        return self._instance(thing)

    def _data(self, thing: Any) -> Record | None:
        cls = type(thing)
        if cls is int or cls is float or cls is bytes:
            return {"kind": cls.__name__, "hex": hex(thing) if cls is int else thing.hex()}
        if cls is complex:
            return {"kind": "complex", "items": self._items([thing.real, thing.imag])}
        if cls is range or cls is slice:
            return {"kind": cls.__name__, "items": self._items([thing.start, thing.stop, thing.step])}
        if cls is deque:
            return {"kind": "deque", "items": self._items(thing), "maxlen": thing.maxlen}
        if cls is CellType:
            contents = contents_of(thing)
            return {
                "kind": "cell",
                "items": [] if contents is UNBOUND_VALUE else [self._value(contents, self._where)],
            }
        if cls is not np.ndarray and not issubclass(cls, np.dtype) and cls not in np.sctypeDict.values():
            return None
        if not arrays.is_plain(dtype := thing if issubclass(cls, np.dtype) else thing.dtype):
            self._refuse(f"its dtype is {dtype}, and an archive holds only numbers and text")
        if cls is np.ndarray:
            self._arrays.append(thing)
            return {"kind": "array", "writeable": thing.flags.writeable}
        if dtype is thing:
            return {"kind": "dtype", "dtype": dtype.str}
        return {"kind": "scalar", "dtype": dtype.str, "value": self._part(thing.item(), "the value")}

    def _callable(self, thing: Any) -> Record | None:
        cls = type(thing)
        if issubclass(cls, Jitted):
            return {
                "kind": "jit",
                "function": self._value(thing.function, self._where),
                "strict": thing.strict,
            }
        if cls is MethodType and (type(thing.__func__) is FunctionType or isinstance(thing.__func__, Jitted)):
            function = self._value(thing.__func__, self._where)
            return {"kind": "method", "function": function, "receiver": self._part(thing.__self__, "self")}
        if cls is staticmethod or cls is classmethod:
            return {"kind": cls.__name__, "function": self._value(thing.__func__, self._where)}
        if cls is property:
            return {"kind": "property", "items": self._items([thing.fget, thing.fset, thing.fdel])}
        if cls is cached_property:
            return {"kind": "cached_property", "function": self._value(thing.func, self._where)}
        if functools_layout.is_cache(thing):
            return {
                "kind": "cache",
                "function": self._value(thing.__wrapped__, self._where),
                **thing.cache_parameters(),
            }
        if cls is partial:
            keywords = self._named(thing.keywords, "keyword")
            return {"kind": "partial", "items": self._items([thing.func, *thing.args]), "keywords": keywords}
        if cls is UserOp:
            parts = [(str(x.schema), x.reference, x.derivative) for x in thing.overloads]
            return {"kind": "op", "overloads": [self._items(overload) for overload in parts]}
        if cls is Gradient:
            function = self._part(thing.primal, "the function")
            return {"kind": "gradient", "of": function, "name": thing.kind, "argnums": thing.argnums}
        return None

    def _write_arrays(self, group: list[arrays.Array]) -> None:
        low, high = arrays.span_of(group)
        container.check_size(high - low)
        wholes = (x for x in group if arrays.is_packed(x) and (x.nbytes == high - low or not x.size))
        if (base := next(wholes, None)) is None:
            base = arrays.gathered(group)
            self._reserve(base, id(base)).update(kind="array", writeable=True)
        position = self._positions[id(base)][0]
        self._members[name := f"arrays/{position}.npy"] = arrays.to_npy(base)
        self._records[position]["file"] = name
        for array in (array for array in group if array is not base):
            geometry = {"offset": array.ctypes.data - low, "shape": array.shape, "strides": array.strides}
            record = self._records[self._positions[id(array)][0]]
            record.update(kind="view", of={"ref": position}, dtype=array.dtype.str, **geometry)

    def _instance(self, thing: Any) -> Record:
        cls = type(thing)
        self._check_class(cls)
        attributes = dict(getattr(thing, "__dict__", {}))
        for name, slot in (member for base in cls.__mro__ for member in vars(base).items()):
            if type(slot) is MemberDescriptorType and hasattr(thing, name):
                attributes[name] = slot.__get__(thing)
        owner = self._part(cls, "the class")
        if not issubclass(cls, tuple):
            return {"kind": "instance", "of": owner, "attributes": self._named(attributes, "attribute")}
        if attributes:
            self._refuse("it is a named tuple with attributes of its own")
        return {"kind": "named tuple", "of": owner, "items": self._items(tuple.__iter__(thing))}

    def _check_class(self, cls: Any) -> None:
        if not guards.is_users_class(cls):
            self._refuse(f"it is the library's class {cls.__module__}.{cls.__qualname__}")
        if type(cls) not in (type, abc.ABCMeta) or (tuple in cls.__bases__ and "_fields" not in vars(cls)):
            self._refuse(f"the class {cls.__qualname__} has a metaclass, or is a tuple with no field names")

    def _class(self, cls: Any) -> Record:
        self._check_class(cls)
        self._where, members = f"the class {cls.__qualname__}", dict(vars(cls))
        bases = [base for base in cls.__bases__ if base not in _MARKERS]
        for base in bases:
            if not guards.is_users_class(base) and not (
                issubclass(base, Exception) and vocabulary.path_of(base)
            ):
                self._refuse(f"its base {base.__module__}.{base.__qualname__} is a library's")
        record = {"kind": "class", "name": cls.__qualname__, "bases": self._items(bases)}
        fields: Iterable[str] = ()
        if tuple in cls.__bases__:
            defaults = self._items(cls.__new__.__defaults__ or ())
            record["named_tuple"] = {"fields": cls._fields, "defaults": defaults}
            fields = (*cls._fields, "_fields", "_field_defaults")
        elif "__dataclass_fields__" in members:
            record["dataclass"] = self._dataclass(cls)
            fields = [field["name"] for field in record["dataclass"]["fields"]]
        self._own_names.update(fields)
        members = {
            name: member
            for name, member in members.items()
            if name not in fields and not _is_incidental(name, member, cls)
        }
        special = {name: members.pop(name) for name in list(members) if vocabulary.is_special(name)}
        if odd := special.keys() - vocabulary.SPECIAL_METHODS:
            self._refuse(f"its {min(odd)}{_place_of(special[min(odd)])} is not admitted in an archive")
        record["special"] = {name: self._part(member, name) for name, member in special.items()}
        return record | {"members": self._named(members, "member")}

    def _dataclass(self, cls: Any) -> Record:
        inherited = [
            field for base in cls.__mro__[1:] for field in vars(base).get("__dataclass_fields__", {}).values()
        ]
        fields = []
        for field in cls.__dataclass_fields__.values():
            if field._field_type is dataclasses._FIELD_INITVAR:  # type: ignore[attr-defined]
                self._refuse(f"its field {field.name} is an InitVar")
            if field in dataclasses.fields(cls) and field not in inherited:
                given = {
                    name: getattr(field, name) for name in ("default", "default_factory", *FIELD_OPTIONS)
                }
                options = {name: x for name, x in given.items() if x is not dataclasses.MISSING}
                fields.append({"name": field.name, **self._named(options, f"field {field.name}'s")})
        return {
            "fields": fields,
            **{name: getattr(cls.__dataclass_params__, name) for name in DATACLASS_OPTIONS},
        }

    def _function(self, function: FunctionType) -> Record:
        name, code = function.__qualname__, function.__code__
        definition = scripts.session_for(function).module.find(function) if _is_users(function) else None
        if definition is None or definition.scope.function is None:
            self._refuse(
                f"the function {function.__module__}.{name} is a library's, or its source cannot be found"
            )
        if own := [key for key in vars(function) if not vocabulary.is_special(key)]:
            self._refuse(f"the function {name}{_place_of(function)} has the attribute {own[0]}")
        tree = _without_annotations(detached.stripped(definition.scope.function))
        guards.remove(tree)
        self._admit(function, tree, definition.cell)
        self._where = f"{name}{_place_of(function)}"
        defaults = self._defaults(function, tree)
        text = ast.unparse(tree) + "\n"
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")[:60]
        file = self._files.setdefault(text, f"code/{len(self._files)}_{stem}.py")
        self._members[file] = text.encode()
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        return {
            "kind": "function",
            "name": name,
            "file": file,
            "namespace": self._namespace(function.__globals__),
            "closure": {key: self._part(cell, f"the variable {key}") for key, cell in cells},
            "defaults": defaults,
        }

    def _admit(self, function: FunctionType, tree: Function, cell: str) -> None:
        """Check its code, and save the globals that this names."""
        name = function.__qualname__
        try:
            admission = Admission(copy.deepcopy(tree), function.__code__.co_freevars, function.__globals__)
        except Refusal as refusal:
            self._where = f"{name} ({cell}, line {refusal.line})"
            self._refuse(refusal.reason)
        for method, line in admission.guarded_calls.items():
            self._methods.setdefault(method, f"{name} ({cell}, line {line})")
        nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
        self._own_names.update(node.attr for node in nodes if isinstance(node.ctx, ast.Store))
        for (_, key), (namespace, line) in admission.needs.items():
            self._global(namespace, key, f"the global {key}, which {name} uses ({cell}, line {line})")

    def _defaults(self, function: FunctionType, tree: Function) -> Record:
        """Plain ones are written into the text. The others are `...` there, and are given back."""
        arguments, others = tree.args, {}

        def spelt(argument: ast.arg, value: Any) -> ast.expr:
            if not is_inline(value):
                others[argument.arg] = self._part(value, f"the default {argument.arg}")
            return parse(repr(value) if is_inline(value) else "...", mode="eval").body

        positional, named = [*arguments.posonlyargs, *arguments.args][::-1], function.__kwdefaults__ or {}
        arguments.defaults = list(map(spelt, positional, (function.__defaults__ or ())[::-1]))[::-1]
        arguments.kw_defaults = [
            spelt(x, named[x.arg]) if x.arg in named else None for x in arguments.kwonlyargs
        ]
        return others

    def _namespace(self, namespace: dict[str, Any]) -> Any:
        # The dictionary itself may be a value too.
        if (key := -id(namespace)) not in self._positions:
            self._reserve(namespace, key).update(kind="namespace", globals={})
        return {"ref": self._positions[key][0]}

    def _global(self, namespace: dict[str, Any], name: str, where: str) -> None:
        entries, thing = self._records[self._namespace(namespace)["ref"]]["globals"], namespace[name]
        if type(thing) is not ModuleType:
            entries[name] = self._value(thing, where)
        elif thing.__name__ in vocabulary.LIBRARY:
            entries[name] = {"module": thing.__name__}
        else:
            entries[name] = self._namespace(vars(thing))


def _is_users(function: FunctionType) -> bool:
    """An installed package's function is not copied into an archive, unless `jit` has been given it."""
    session = scripts.owner_of(function)
    home = function.__globals__.get("__name__")
    return (
        bool(session.module.definition_of(function))
        or session.module.is_unread(function)
        or home == "__main__"
    )


def _place_of(member: Any) -> str:
    function = getattr(member, "__func__", member)
    definition = type(function) is FunctionType and scripts.owner_of(function).module.find(function)
    return f" ({definition.cell}, line {function.__code__.co_firstlineno})" if definition else ""


def _is_incidental(name: str, member: Any, cls: type) -> bool:
    """Whether Python, `dataclass` or `namedtuple` put it in the class, or it only describes the class."""
    function = getattr(member, "__func__", member)
    if type(function) is FunctionType:
        code = (
            getattr(function, "__wrapped__", function).__code__ if name == "__repr__" else function.__code__
        )
        home = function.__globals__.get("__name__", "")
        is_generated = code.co_qualname.startswith("__create_fn__.") or home.startswith("namedtuple_")
        return is_generated or home in ("collections", "dataclasses") or name.startswith("__annotate")
    if name == "__hash__":
        options = vars(cls).get("__dataclass_params__")
        return member is None and ("__eq__" in vars(cls) or bool(options and options.eq))
    describes = (
        vocabulary.is_special(name) and not callable(member) and not isinstance(member, property | Jitted)
    )
    has_effect = name in vocabulary.SPECIAL_METHODS or name.startswith("__array") or name == "mro"
    return (describes and not has_effect) or name == "_abc_impl" or type(member) is MemberDescriptorType


def _without_annotations(function: Function) -> Function:
    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return _PlainAssignments().visit(function)


class _PlainAssignments(ast.NodeTransformer):
    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        node.annotation = ast.copy_location(ast.Constant(None), node)
        return ast.copy_location(ast.Assign([node.target], node.value), node) if node.value else node
