"""Turns a module's text into object code. Each has an LLVM context of its own, so two can be in hand."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .builder import Module
from .llvm_lock import standing_aside
from .processor import OTHER_CPU

#: A byte that tells code to leave at its loop's head. Where no one will ask, it is a constant zero.
SUPERSEDED = "superseded"
#: In characters. Past this the peepholes would take a third of a draft's time, to spare a tenth of its code.
_LARGE_DRAFT = 150_000


class CodeGenerator:
    """Its callers hold `LOCK`."""

    def __init__(self, llvm: Any) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._llvm, target = llvm, llvm.Target.from_default_triple()
        self.cpu = OTHER_CPU or llvm.get_host_cpu_name()
        host = {"cpu": self.cpu, "features": "" if OTHER_CPU else llvm.get_host_cpu_features().flatten()}
        #: What decides the code, apart from the module.
        self.circumstances = (*host.values(), target.triple, llvm.llvm_version_info)
        # A machine keeps caches that no lock guards, so the thread that stands aside has its own.
        self.machine, self._aside_machine, self._quick_machine = (
            target.create_target_machine(**host, opt=level, reloc="pic", codemodel="small")
            for level in (2, 2, 0)
        )

    def image(self, module: Module, draft: bool, may_stand_aside: bool) -> bytes:
        is_quick = draft or not module.effort
        with standing_aside(may_stand_aside and not is_quick) as is_aside:
            machine = self._aside_machine if is_aside else self.machine
            with self._optimised(module, draft, machine) as parsed:
                return self._emit(parsed, self._quick_machine if is_quick else machine)

    def listing(self, module: Module, assembly: bool) -> str:
        with self._optimised(module, False, self.machine) as parsed:
            return str(self.machine.emit_assembly(parsed) if assembly else parsed)

    @contextmanager
    def _optimised(self, module: Module, draft: bool, machine: Any) -> Iterator[Any]:
        kind = "external global i8" if draft or module.can_be_stopped else "internal constant i8 0"
        text = f"{module.text(draft)}\n@{SUPERSEDED} = {kind}"
        with self._llvm.create_context() as context, self._llvm.parse_assembly(text, context) as parsed:
            parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
            parsed.verify()
            effort = min(module.effort, 1) if draft else module.effort
            self._run_passes(parsed, machine, effort, not draft or len(text) < _LARGE_DRAFT)
            yield parsed

    def _run_passes(self, parsed: Any, machine: Any, effort: int, with_peepholes: bool) -> None:
        options = self._llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization, options.slp_vectorization = True, effort > 2
        builder = self._llvm.create_pass_builder(machine, options)
        if effort >= 2:
            passes = builder.getModulePassManager()
        else:
            passes = self._llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
        if effort == 1:
            if with_peepholes:
                passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
        self._unlocked("RunNewModulePassManager")(passes, parsed, builder)
        # llvmlite's own `close` reaches a base class that frees nothing, and a pipeline holds some 170 kB.
        self._llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()

    def _emit(self, parsed: Any, machine: Any) -> bytes:
        with self._llvm.ffi.OutputString() as complaint:
            if not (buffer := self._unlocked("TargetMachineEmitToMemory")(machine, parsed, True, complaint)):
                raise RuntimeError(str(complaint))
        image = ctypes.string_at(*(self._unlocked(f"GetBuffer{end}")(buffer) for end in ("Start", "Size")))
        self._unlocked("DisposeMemoryBuffer")(buffer)
        return image

    def _unlocked(self, name: str) -> Any:
        """One of llvmlite's functions, without the one lock that it takes around every call."""
        return getattr(self._llvm.ffi.lib, f"LLVMPY_{name}")._cfn
