"""Modules that are compiled once, when the first region that calls them is linked."""

import gc
import threading
import weakref

import pytest

from cellgraph.compiler.native import drafters, jit, runtime
from cellgraph.compiler.native.builder import I64, PTR, Builder, Module
from cellgraph.compiler.native.code_generator import CodeGenerator


def exporting(name, result, effort, write):
    module = Module(effort)
    b = Builder(module, name, result, [I64])
    b.end(f"ret {write(b, *b.arguments)}")
    b.close()
    module.exports.append(name)
    return module


def calling(build, name, number):
    module = Module()
    b = Builder(module, "region", PTR, [PTR, PTR, I64])
    b.end(f"ret {b.call_shared(build, name, PTR, b.constant(I64, number))}")
    b.close()
    return module


@pytest.mark.parametrize("effort", [0, 1, 2])
def test_needs_are_built_late_once_and_transitively(effort):
    built = []

    def triangle(b, limit):
        total = b.variable(I64, 0)
        with b.count(limit) as index:
            total.store(total.load(I64) + index)
        return total.load(I64)

    def boxed(b, limit):
        total = b.call_shared(inner, "triangle", I64, limit)
        return runtime.call("box", b.object(int), total, total)

    def inner():
        built.append("inner")
        return exporting("triangle", I64, effort, triangle)

    def outer():
        built.append("outer")
        return exporting("boxed", PTR, effort, boxed)

    modules = [calling(outer, "boxed", limit) for limit in (5, 100)]
    assert built == []
    assert [jit.load(module).function() for module in modules] == [10, 4950]
    assert built == ["outer", "inner"]


def test_a_shared_module_keeps_its_objects_alive():
    references = []

    def fetch(b, _):
        thing = {"kept"}
        references.append(weakref.ref(thing))
        b.call("Py_IncRef", "void", b.object(thing))
        return b.object(thing)

    jit.load(calling(lambda: exporting("fetch", PTR, 0, fetch), "fetch", 0)).function()
    gc.collect()
    assert references[0]() == {"kept"}


def test_a_drafts_modules_are_shared_among_threads_and_their_errors_reach_the_caller(monkeypatch):
    threads, image, meeting = set(), CodeGenerator.image, threading.Barrier(2)

    def noted(generator, module, *options):
        threads.add(threading.get_ident())
        meeting.wait(60)
        return image(generator, module, *options)

    def needing(write):
        return calling(lambda: exporting("boxed", PTR, 1, write), "boxed", 7)

    jit.start()
    monkeypatch.setattr(drafters, "usable_cpus", lambda: {0, 1})
    monkeypatch.setattr(gc, "isenabled", bool)
    monkeypatch.setattr(CodeGenerator, "image", noted)
    assert jit.load(needing(lambda b, n: runtime.call("box", b.object(int), n, n)), True).function() == 7
    assert len(threads) == 2
    with pytest.raises(RuntimeError, match="undefined value"):
        jit.load(needing(lambda b, n: "ptr %missing"), True)
