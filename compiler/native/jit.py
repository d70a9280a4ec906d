"""Runs LLVM on a module and links the result into this process."""

from __future__ import annotations

import ctypes
import importlib
import os
import sys
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from . import disk_cache, runtime
from .builder import Module
from .layout import UnsupportedError
from .libraries import Library, Linkers
from .llvm_lock import LOCK, hold_across_forks, off_the_main_thread

#: A byte that tells code to leave at its loop's head. Where no one will ask, it is a constant zero.
SUPERSEDED = "superseded"
#: For tests: LLVM's name for a CPU that has fewer instructions than this one.
OTHER_CPU = os.environ.get("CELLGRAPH_TEST_CPU", "")
#: Raise it when the same text should give other code.
_RECIPE = 1
_FAST_CALL = 0x80
#: In characters. Past this the peepholes would take a third of a draft's time, to spare a tenth of its code.
_LARGE_DRAFT = 150_000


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
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self.llvm = llvm
        target = llvm.Target.from_default_triple()
        self.cpu = OTHER_CPU or llvm.get_host_cpu_name()
        host = {"cpu": self.cpu, "features": "" if OTHER_CPU else llvm.get_host_cpu_features().flatten()}
        self._circumstances = (*host.values(), target.triple, llvm.llvm_version_info, _RECIPE, sys.version)
        self.machine = target.create_target_machine(**host, opt=2, reloc="pic", codemodel="small")
        self._quick_machine = target.create_target_machine(**host, opt=0, reloc="pic", codemodel="small")
        self._linkers = Linkers(llvm, self.machine)
        #: Never dropped: a module keeps its objects alive, and a library its code.
        self._modules: dict[Callable[[], Module], Module] = {}
        self._libraries: dict[tuple[Module, bool], Library] = {}
        #: Object code that is at hand: what a draft and its successor share, or what the cache just gave.
        self._part_images: weakref.WeakKeyDictionary[Module, dict[str, bytes]] = weakref.WeakKeyDictionary()
        self.give_way: Callable[[], Any] = bool
        self._routines: dict[str, int] = {}
        self._routines = self.exports_of(_runtime_module, False)

    def exports_of(self, build: Callable[[], Module], for_draft: bool) -> dict[str, int]:
        module = self._modules.get(build) or self._modules.setdefault(build, build())
        key = module, for_draft and module.effort > 0 and (module, False) not in self._libraries
        if key not in self._libraries and key[1] and self.has_polished(module):
            key = module, False
        if key not in self._libraries:
            library = self.link(module, module.exports, key[1], ctypes.c_bool())
            self._libraries.setdefault(key, library)  # A draft to which it gave way may have been first.
        return {name: self._libraries[key][name] for name in module.exports}

    def optimise(self, module: Module, draft: bool = False) -> Any:
        kind = "external global i8" if draft or module.can_be_stopped else "internal constant i8 0"
        text = f"{module.text(draft)}\n@{SUPERSEDED} = {kind}"
        parsed = self.llvm.parse_assembly(text)
        parsed.triple, parsed.data_layout = self.machine.triple, str(self.machine.target_data)
        parsed.verify()
        options = self.llvm.create_pipeline_tuning_options(speed_level=2)
        # Packing straight-line scalar code costs a tenth of the compile time and lengthens its chains.
        options.loop_vectorization, options.slp_vectorization = True, False
        builder = self.llvm.create_pass_builder(self.machine, options)
        effort = min(module.effort, 1) if draft else module.effort
        if effort >= 2:
            passes = builder.getModulePassManager()
        else:
            passes = self.llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
        if effort == 1:
            if not draft or len(text) < _LARGE_DRAFT:
                passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
        passes.run(parsed, builder)
        # llvmlite's own `close` reaches a base class that frees nothing, and a pipeline holds some 170 kB.
        self.llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()
        return parsed

    def _image(self, module: Module, draft: bool) -> bytes:
        machine = self.machine if module.effort and not draft else self._quick_machine
        if (image := disk_cache.read(key := self._key(module, draft))) is None:
            self.give_way()
            optimised = self.optimise(module, draft)
            self.give_way()
            disk_cache.write(key, image := machine.emit_object(optimised))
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
        images = [made.pop("polished", None) or self._image(module, draft and module.drafts)]
        for name, part in (("kernels", module.kernels()), ("lanes", is_refined and module.refined())):
            if part:
                images.append(made.get(name) or made.setdefault(name, self._image(part, False)))
        return self._linkers.link(images, imports, exports)


def _runtime_module() -> Module:
    module = runtime.build()
    module.effort, module.exports = 0, [f"cellgraph.{name}" for name in runtime.SIGNATURES]
    return module


@cache
def _engine() -> _Engine:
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


def target() -> str:
    with LOCK:
        return f"{_engine().cpu} ({_engine().machine.triple})"


@off_the_main_thread
def load(
    module: Module,
    draft: bool = False,
    superseded: ctypes.c_bool | None = None,
    give_way: Callable[[], Any] = bool,
) -> Loaded:
    """The module's region.

    A *draft* is several times slower, but made in an eighth of the time. The cache may make one needless.
    `give_way` is called between LLVM's steps, and may load other modules.
    """
    superseded = ctypes.c_bool() if superseded is None else superseded
    with LOCK:
        engine = _engine()
        outer, engine.give_way = engine.give_way, give_way
        try:
            draft = draft and not engine.has_polished(module)
            library = engine.link(module, ["region"], draft, superseded)
        finally:
            engine.give_way = outer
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
        engine = _engine()
        parts = [engine.optimise(part) for part in (module, module.kernels(), module.refined()) if part]
        return "\n".join(str(engine.machine.emit_assembly(part) if assembly else part) for part in parts)
