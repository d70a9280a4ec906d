"""Runs LLVM on a module and links the result into this process."""

from __future__ import annotations

import ctypes
import itertools
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from . import runtime
from .builder import Module

_FAST_CALL = 0x80
_lock = threading.RLock()
_library_numbers = itertools.count()
if hasattr(os, "register_at_fork"):
    # A child must not inherit LLVM in the middle of another thread's compilation.
    _reset = _lock._at_fork_reinit  # type: ignore[attr-defined]
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_reset)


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

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self.llvm = llvm
        target = llvm.Target.from_default_triple()
        host = {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}
        self.machine = target.create_target_machine(**host, opt=2, reloc="pic", codemodel="small")
        self.jit = llvm.create_lljit_compiler(self.machine, use_jit_link=sys.platform == "linux")
        self._shared = runtime.build()
        parsed = self.parse(self._shared)
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(parsed, llvm.create_pass_builder(self.machine, llvm.create_pipeline_tuning_options(1)))
        quick = target.create_target_machine(**host, opt=0, reloc="pic", codemodel="small")
        names = [f"cellgraph.{name}" for name in runtime.SIGNATURES]
        self._library = self.link(quick.emit_object(parsed), self._shared.imports, names)
        self.routines = {name: self._library[name] for name in names}

    def parse(self, module: Module) -> Any:
        parsed = self.llvm.parse_assembly(module.text())
        parsed.triple, parsed.data_layout = self.machine.triple, str(self.machine.target_data)
        parsed.verify()
        return parsed

    def optimise(self, module: Module) -> Any:
        parsed, options = self.parse(module), self.llvm.create_pipeline_tuning_options(speed_level=2)
        # Packing straight-line scalar code costs a tenth of the compile time and lengthens its chains.
        options.loop_vectorization, options.slp_vectorization = True, False
        builder = self.llvm.create_pass_builder(self.machine, options)
        builder.getModulePassManager().run(parsed, builder)
        return parsed

    def link(self, image: bytes, imports: dict[str, int], exports: list[str]) -> Any:
        library = self.llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
        for name, address in imports.items():
            library.import_symbol(name, address)
        for name in exports:
            library.export_symbol(name)
        return library.link(self.jit, f"cellgraph{next(_library_numbers)}")


_engine = cache(_Engine)


def load(module: Module) -> Callable[..., Any]:
    """The module's region as a builtin function, which keeps its own code mapped."""
    with _lock:
        engine = _engine()
        image = engine.machine.emit_object(engine.optimise(module))
        library = engine.link(image, module.imports | engine.routines, ["region"])
    definition = _MethodDefinition(b"region", library["region"], _FAST_CALL, None)
    function: Callable[..., Any] = _new_builtin(
        ctypes.addressof(definition), (definition, library, module.objects), None
    )
    return function


def listing(module: Module, assembly: bool) -> str:
    """The optimised module as LLVM's text or the machine's."""
    with _lock:
        engine = _engine()
        optimised = engine.optimise(module)
        return str(engine.machine.emit_assembly(optimised) if assembly else optimised)
