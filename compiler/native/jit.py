"""Links a module into this process, with the shared modules that it needs."""

from __future__ import annotations

import ctypes
import importlib
import sys
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from . import disk_cache, runtime
from .builder import Module
from .code_generator import SUPERSEDED, CodeGenerator
from .collector import postpone_full_collection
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
        self.generator = CodeGenerator(llvm)
        self._circumstances = (*self.generator.circumstances, _RECIPE, sys.version)
        self._linkers = Linkers(llvm, self.generator.machine)
        #: Never dropped: a module keeps its objects alive, and a library its code.
        self._modules: dict[Callable[[], Module], Module] = {}
        self._libraries: dict[tuple[Module, bool], Library] = {}
        #: Object code that is at hand: what a draft and its successor share, or what the cache just gave.
        self._part_images: weakref.WeakKeyDictionary[Module, dict[str, bytes]] = weakref.WeakKeyDictionary()
        self._routines: dict[str, int] = {}
        self._routines = self.exports_of(_runtime_module, False)

    def exports_of(self, build: Callable[[], Module], for_draft: bool) -> dict[str, int]:
        module = self._modules.get(build) or self._modules.setdefault(build, build())
        key = module, for_draft and module.effort > 0 and (module, False) not in self._libraries
        if key not in self._libraries and key[1] and self.has_polished(module):
            key = module, False
        if key not in self._libraries:
            library = self.link(module, module.exports, key[1], ctypes.c_bool())
            self._libraries.setdefault(key, library)  # While it stood aside, another may have been first.
        return {name: self._libraries[key][name] for name in module.exports}

    def _image(self, module: Module, draft: bool, is_for_draft: bool) -> bytes:
        if (image := disk_cache.read(key := self._key(module, draft))) is None:
            disk_cache.write(key, image := self.generator.image(module, draft, not is_for_draft))
        return image

    def _key(self, module: Module, draft: bool) -> str:
        """The text has all that the graph, Python's layouts and NumPy's gave it, and no address."""
        return disk_cache.key_of(
            *self._circumstances, draft, module.effort, module.can_be_stopped, module.text(draft)
        )

    def has_polished(self, module: Module) -> bool:
        if (image := disk_cache.read(self._key(module, False))) is not None:
            self._part_images.setdefault(module, {})["polished"] = image
        return image is not None

    def link(self, module: Module, exports: list[str], draft: bool, superseded: ctypes.c_bool) -> Library:
        imports = module.imports | self._routines
        is_refined = not (draft and module.drafts) or module.refines_drafts
        for build in module.needs + module.refinement_needs * is_refined:
            imports |= self.exports_of(build, draft)
        imports[SUPERSEDED] = ctypes.addressof(superseded)
        made = self._part_images.setdefault(module, {})
        images = [made.pop("polished", None) or self._image(module, draft and module.drafts, draft)]
        for name, part in (("kernels", module.kernels()), ("lanes", is_refined and module.refined())):
            if part:
                images.append(made.get(name) or made.setdefault(name, self._image(part, False, draft)))
        return self._linkers.link(images, imports, exports)


def _runtime_module() -> Module:
    module = runtime.build()
    module.effort, module.exports = 0, [f"cellgraph.{name}" for name in runtime.SIGNATURES]
    return module


@cache
def _engine() -> _Engine:
    postpone_full_collection()
    try:
        return _Engine()
    except (ImportError, OSError, RuntimeError) as error:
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
        _engine()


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
        draft = draft and not engine.has_polished(module)
        library = engine.link(module, ["region"], draft, superseded)
    definition = _MethodDefinition(b"region", library["region"], _FAST_CALL, None)
    function: Callable[..., Any] = _new_builtin(
        ctypes.addressof(definition), (definition, library, module.objects, superseded), None
    )
    return Loaded(function, draft)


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
