"""Functions from the user's own files are compiled, but only from source that is really theirs."""

import importlib
import sys
import textwrap
import tokenize
import types

import pytest

from support import Notebook, assert_same_as_cpython

MODEL = '''
from __future__ import annotations
import functools
import math

RATE = 0.5  # é
calls = 0

def step(x):
    return math.sqrt(x) * RATE

def run(n: Missing) -> float:
    """A loop of its own."""
    total = 0.0
    for i in range(n):
        total += step(i)
    return total

def count():
    global calls
    calls += 1

def fail(i):
    return (math
            .log(40 - i))

def logged(function):
    @functools.wraps(function)
    def wrapper(n):
        return function(n)
    return wrapper

class Base:
    def size(self):
        return 2

class Walker(Base):
    __hidden = 3

    @logged
    def halve(n):
        while n > 1:
            n //= 2
        return n

    def size(self):
        return super().size() + self.__hidden

    def walk(self, n):
        position = 0
        for _ in range(n):
            position += 1
        return position + self.size()

double, triple = lambda x: 2 * x, lambda x: 3 * x
scalers = [lambda x, k=k: k * x for k in range(2)]
'''


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes `user_model.py`, which cells can import."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source):
        data = source if type(source) is bytes else textwrap.dedent(source).encode()
        (tmp_path / "user_model.py").write_bytes(data)
        importlib.invalidate_caches()

    yield write
    sys.modules.pop("user_model", None)


def inlined(notebook):
    return {body.graph.scope.qualname for region in notebook.regions for body in region.program.inlined}


@pytest.mark.parametrize(
    "data",
    [
        MODEL.encode(),
        MODEL.encode("utf-8-sig"),
        MODEL.replace("\n", "\r\n").encode(),
        MODEL.replace("\n", "\r").encode(),
        MODEL.replace("    ", "\t").replace("\ndef count", "\n\f\ndef count").rstrip().encode(),
        ("# coding: cp1252" + MODEL.replace("total", "t\u00f6tal")).encode("cp1252"),
    ],
    ids=["plain", "bom", "crlf", "cr", "tabs", "cp1252"],
)
def test_a_loop_in_a_file_compiles_with_its_own_globals(write, data):
    write(data)
    notebook = assert_same_as_cpython(
        "import user_model; RATE = step = None; user_model.RATE = 0.5",
        "user_model.run(300)",
        "user_model.RATE = 0.25; user_model.run(300)",
    )
    assert (inlined(notebook), notebook.host_ops) == ({"step"}, set())


def test_every_kind_of_function_is_found(write):
    write(MODEL)
    model, module = importlib.import_module("user_model"), Notebook().session.module
    members = (
        *vars(model).values(),
        *vars(model.Walker).values(),
        model.Walker.halve.__wrapped__,
        *model.scalers,
    )
    functions = [thing for thing in members if type(thing) is types.FunctionType]
    assert [function for function in functions if module.body_of(function) is None] == []
    assert module.body_of(textwrap.dedent) is module.body_of(pytest.approx) is None
    assert module.body_of(type(module).find) is None


@pytest.mark.parametrize("call", ["Walker().walk(200)", "Walker.halve(2**60)"])
def test_methods_and_decorated_functions_compile(write, call):
    write(MODEL)
    assert_same_as_cpython("from user_model import Walker", call)


def test_inlined_stores_and_errors_are_the_modules_own(write):
    write(MODEL)
    notebook = assert_same_as_cpython(
        "import user_model as m; m.calls = calls = seen = 0",
        "for i in range(50): m.count(); seen += m.calls; calls += 2; m.fail(i)",
        "m.calls, calls, seen",
    )
    assert inlined(notebook) == {"count", "fail"}


def test_an_edit_counts_only_once_it_is_reloaded(write):
    write("def f(x):\n    return x + 1\n")
    notebook, loop = Notebook(), "s = 0\nfor i in range(100): s += m.f(i)\ns"
    notebook.run("import importlib, user_model as m")
    write("def f(x):\n    return x + 2\n")
    assert (notebook.run(loop), inlined(notebook)) == (5050, set())
    notebook.run("old = m.f; importlib.reload(m)")
    assert (notebook.run(loop), inlined(notebook)) == (5150, {"f"})
    write("def f(x):\n    return x + 2.0\n")
    assert repr(notebook.run(loop)) == "5150"
    assert repr(notebook.run(f"importlib.reload(m)\n{loop}")) == "5150.0"


@pytest.mark.parametrize("edit", [b"def run(:", b"\xff\xfe", b"\0", b"", b"# coding: hex\n"])
def test_a_file_that_has_been_spoilt_is_left_alone(write, edit):
    write(MODEL)
    notebook = Notebook()
    notebook.run("from user_model import Walker")
    write(edit)
    assert (notebook.run("Walker().walk(100)"), notebook.regions) == (105, [])


def test_cold_code_reads_only_what_may_run_long(write, monkeypatch):
    write(MODEL + "def main(walker):\n    return walker.walk(3)\n")
    opened, stock = [], tokenize.open
    monkeypatch.setattr(tokenize, "open", lambda path: opened.append(path) or stock(path))
    notebook = Notebook("auto")
    notebook.run("import user_model as m\nm.step(4), m.double(2), m.Walker().size()")
    assert opened == []
    notebook.run("m.main(m.Walker())")
    assert len(opened) == 2
