"""Defines a native routine that regions share."""

from __future__ import annotations

from collections.abc import Callable

from .builder import Builder, Module, Reg


def routine(*parameters: str, result: str = "void") -> Callable[[Callable[..., None]], Callable[..., Reg]]:
    """Turn the writer of a routine's body into a call of it. It is compiled once, when first needed."""

    def define(write: Callable[..., None]) -> Callable[..., Reg]:
        name = f"cellgraph.{write.__name__}"

        def build() -> Module:
            module = Module(effort=1)
            module.exports = [name]
            b = Builder(module, name, result, parameters)
            write(b, *b.arguments)
            b.end("ret void")
            b.close()
            return module

        return lambda b, *arguments: b.call_shared(build, name, result, *arguments)

    return define
