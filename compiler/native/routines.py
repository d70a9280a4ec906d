"""Defines the native routines that regions share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from .builder import PTR, Builder, Module, Reg


def module_of(
    name: str, result: str, parameters: Sequence[str], write: Callable[[Builder], None], traits: str = ""
) -> Module:
    """A shared module whose one export has the body that `write` gives it."""
    module = Module(effort=1)
    module.exports = [name]
    module.define(name, result, parameters, lambda b, *_: write(b), traits)
    return module


def routine(*parameters: str, result: str = "void") -> Callable[[Callable[..., None]], Callable[..., Reg]]:
    """Turn the writer of a routine's body into a call of it. It is compiled once, when first needed."""

    def define(write: Callable[..., None]) -> Callable[..., Reg]:
        name = f"cellgraph.{write.__name__}"
        build = partial(module_of, name, result, parameters, lambda b: write(b, *b.arguments))
        return lambda b, *arguments: b.call_shared(build, name, result, *arguments)

    return define


class Routines:
    """Routines that may call one another, and so share a module. Each writer ends its own function."""

    def __init__(self, name: str) -> None:
        self._prefix = f"cellgraph.{name}."
        self._writers: dict[str, tuple[Callable[..., None], str, tuple[str, ...]]] = {}

    def _build(self) -> Module:
        module = Module(effort=1, drafts=True)
        module.exports = list(self._writers)
        module.declarations = dict.fromkeys(self._writers, "")
        for name, (write, result, parameters) in self._writers.items():
            module.define(name, result, parameters, write)
        return module

    def address(self, b: Builder, name: str) -> Reg:
        """One routine as a pointer, for another of them to hand to C."""
        return Reg(b, PTR, f"@{self._prefix}{name}")

    def define(self, *parameters: str, result: str) -> Callable[[Callable[..., None]], Callable[..., Reg]]:
        def register(write: Callable[..., None]) -> Callable[..., Reg]:
            name = self._prefix + write.__name__
            self._writers[name] = write, result, parameters

            def call(b: Builder, *arguments: Reg) -> Reg:
                if name in b.module.exports:
                    return b.call(name, result, *arguments)
                return b.call_shared(self._build, name, result, *arguments)

            return call

        return register
