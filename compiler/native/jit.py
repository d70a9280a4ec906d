"""Links a module into this process, with the shared modules that it needs."""

from __future__ import annotations

import ctypes
import importlib
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from . import disk_cache, runtime
from .builder import Module
from .code_generator import SUPERSEDED, CodeGenerator
from .collector import postpone_full_collection
from .drafters import Drafters
from .layout import UnsupportedError
from .libraries import Library, Linkers
from .llvm_lock import LOCK, hold_across_forks, off_the_main_thread

#: Raise it when the same text should give other code.
_RECIPE = 1
_FAST_CALL = 0x80


class Loaded(NamedTuple):
    #: A builtin function, which keeps its own code mapped.
    function: Callable[..., Any]
    is_draft: bool


class _Order(NamedTuple):
    """A module to be compiled, and where its object code is to go."""

    made: dict[str, bytes]
    name: str
    module: Module
    is_draft: bool


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def is_loaded() -> bool:
    return _engine.cache_info().currsize > 0


class _Engine:
    def __init__(self) -> None:
        import llvmlite.binding as llvm

        hold_across_forks(llvm.ffi.lib._lock._lock)
        self.generator, self._drafters = CodeGenerator(llvm), Drafters(partial(CodeGenerator, llvm))
        self._circumstances = (*self.generator.circumstances, _RECIPE, sys.version)
        self._linkers = Linkers(llvm, self.generator.machine)
        #: Never dropped: a module keeps its objects alive, and a library its code.
        self._modules: dict[Callable[[], Module], Module] = {}
        self._libraries: dict[tuple[Module, bool], Library] = {}
        self._is_drafted: dict[Module, bool] = {}
        #: Object code that waits to be linked, or that a draft and its successor share.
        self._images: weakref.WeakKeyDictionary[Module, dict[str, bytes]] = weakref.WeakKeyDictionary()

    def exports_of(self, build: Callable[[], Module], for_draft: bool) -> dict[str, int]:
        module, draft = key = self._shared(build, for_draft)
        if key not in self._libraries:
            library = self.link(module, module.exports, draft, ctypes.c_bool())
            self._libraries.setdefault(key, library)  # While it stood aside, another may have been first.
        return {name: self._libraries[key][name] for name in module.exports}

    def _shared(self, build: Callable[[], Module], for_draft: bool) -> tuple[Module, bool]:
        """The module, and whether it is to be linked as a draft."""
        module = self._modules.get(build) or self._modules.setdefault(build, build())
        if not for_draft or not module.effort or (module, False) in self._libraries:
            return module, False
        if module not in self._is_drafted:
            self._is_drafted[module] = not self.has_polished(module)
        return module, self._is_drafted[module]

    def _key(self, module: Module, draft: bool) -> str:
        """The text has all that the graph, Python's layouts and NumPy's gave it, and no address."""
        return disk_cache.key_of(
            *self._circumstances, draft, module.effort, module.can_be_stopped, module.text(draft)
        )

    def has_polished(self, module: Module) -> bool:
        made = self._images.setdefault(module, {})
        if "whole" not in made and (image := disk_cache.read(self._key(module, False))) is not None:
            made["whole"] = image
        return "whole" in made

    def _unmade(self, module: Module, parts: dict[str, Module]) -> Iterator[_Order]:
        made = self._images.setdefault(module, {})
        for name, part in parts.items():
            if name not in made:
                yield _Order(made, name, part, name == "draft")

    def _make(self, order: _Order, generator: CodeGenerator, may_stand_aside: bool = False) -> None:
        if (image := disk_cache.read(key := self._key(order.module, order.is_draft))) is None:
            disk_cache.write(key, image := generator.image(order.module, order.is_draft, may_stand_aside))
        order.made[order.name] = image

    def make_draft(self, module: Module) -> None:
        """Its parts and the shared modules that it lacks are made side by side."""

        def orders() -> Iterator[_Order]:
            wanted = [(module, True)]
            for part, draft in wanted:
                yield from self._unmade(part, _parts_of(part, draft))
                needed = (self._shared(build, draft) for build in _needs_of(part, draft))
                wanted += [key for key in needed if key not in self._libraries and key not in wanted]

        self._drafters.share((partial(self._make, order) for order in orders()), self.generator)

    def link(self, module: Module, exports: list[str], draft: bool, superseded: ctypes.c_bool) -> Library:
        imports = module.imports | {SUPERSEDED: ctypes.addressof(superseded)}
        for build in _needs_of(module, draft):
            imports |= self.exports_of(build, draft)
        parts = _parts_of(module, draft)
        # Another thread may link the same module while this one stands aside.
        while order := next(self._unmade(module, parts), None):
            self._make(order, self.generator, may_stand_aside=not draft)
        made = self._images[module]
        images = [made[name] if name in ("kernels", "lanes") else made.pop(name) for name in parts]
        return self._linkers.link(images, imports, exports)


def _is_refined(module: Module, draft: bool) -> bool:
    return not (draft and module.drafts) or module.refines_drafts


def _parts_of(module: Module, draft: bool) -> dict[str, Module]:
    own = "draft" if draft and module.drafts else "whole"
    parts = {
        own: module,
        "kernels": module.kernels(),
        "lanes": _is_refined(module, draft) and module.refined(),
    }
    return {name: part for name, part in parts.items() if part}


def _needs_of(module: Module, draft: bool) -> list[Callable[[], Module]]:
    is_runtime = module.exports == runtime.EXPORTS
    return (
        [runtime.build] * (not is_runtime)
        + module.needs
        + module.refinement_needs * _is_refined(module, draft)
    )


@cache
def _engine() -> _Engine:
    postpone_full_collection()
    try:
        return _Engine()
    except (AttributeError, ImportError, OSError, RuntimeError) as error:
        if isinstance(error, RecursionError):
            raise
        raise UnsupportedError(f"LLVM could not start: {error}") from error


def import_ahead(names: list[str]) -> None:
    """Under the lock, so that no child is forked with a module half imported."""
    with LOCK:
        for name in [*names, "llvmlite.ir"]:
            importlib.import_module(name)


def start() -> None:
    with LOCK:
        _engine().exports_of(runtime.build, False)


def target() -> str:
    with LOCK:
        generator = _engine().generator
        return f"{generator.cpu} ({generator.machine.triple})"


@off_the_main_thread
def load(module: Module, draft: bool = False, superseded: ctypes.c_bool | None = None) -> Loaded:
    """The module's region.

    A *draft* is several times slower, but made in an eighth of the time. The cache may make one needless.
    Other threads can load drafts while a module is optimised in full.
    """
    superseded = ctypes.c_bool() if superseded is None else superseded
    with LOCK:
        engine = _engine()
        if draft := draft and not engine.has_polished(module):
            engine.make_draft(module)
        library = engine.link(module, ["region"], draft, superseded)
    definition = _MethodDefinition(b"region", library["region"], _FAST_CALL, None)
    function: Callable[..., Any] = _new_builtin(
        ctypes.addressof(definition), (definition, library, module.objects, superseded), None
    )
    return Loaded(function, draft)


@off_the_main_thread
def load_exports(module: Module) -> Library:
    with LOCK:
        return _engine().link(module, module.exports, False, ctypes.c_bool())


@off_the_main_thread
def shared_address(build: Callable[[], Module], name: str, draft: bool) -> int:
    """An export of a shared module, which stays mapped for good."""
    with LOCK:
        return _engine().exports_of(build, draft)[name]


def listing(module: Module, assembly: bool) -> str:
    """The optimised module as LLVM's text or the machine's."""
    with LOCK:
        parts = filter(None, (module, module.kernels(), module.refined()))
        return "\n".join(_engine().generator.listing(part, assembly) for part in parts)
