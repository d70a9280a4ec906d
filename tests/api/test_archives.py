import gc
import importlib
import io
import os
import pickle
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import cellgraph
from archived import CELLS, behaviour, members_of
from cellgraph.session import module
from support import Notebook

FIXTURE = Path(__file__).parent / "fixtures" / "version1.cellgraph"


def run(*cells, mode="eager"):
    notebook = Notebook(mode)
    for cell in cells:
        notebook.run(cell)
    return notebook


def saved(thing):
    cellgraph.save(thing, buffer := io.BytesIO())
    return buffer.getvalue()


def reloaded(thing):
    return cellgraph.load(io.BytesIO(saved(thing)))


def test_everything_comes_back_with_its_types_and_behaviour_and_runs_natively(host):
    original = run(*CELLS, mode="auto")["everything"]
    first = saved(original)
    assert saved(original) == first
    copy = cellgraph.load(io.BytesIO(first))
    for name, values in original["data"].items():
        for old, new in zip(values, copy["data"][name], strict=True):
            assert str(cellgraph.type_of(new)) == str(cellgraph.type_of(old))
    again = reloaded(copy)
    expected = behaviour(original)
    assert behaviour(copy) == behaviour(again) == expected
    assert "Scale.apply" in {body.graph.name for region in host.regions for body in region.program.inlined}
    with pytest.raises(ValueError, match="at nan") as raised:
        copy["orbit"](np.nan)
    assert (raised.typename, str(raised.traceback[-1].statement).split()[0]) == ("Diverged", "raise")


def test_the_archive_of_version_one_still_opens():
    assert behaviour(cellgraph.load(FIXTURE)) == behaviour(run(*CELLS, mode="auto")["everything"])


def test_the_code_is_readable_python_with_its_defaults_and_arrays_are_npy():
    members = members_of(
        saved(run("import numpy as np\nw = np.ones(2)\ndef f(x, k=-2, u=w): return k * x @ u")["f"])
    )
    assert members["code/0_f.py"] == b"def f(x, k=-2, u=...):\n    return k * x @ u\n"
    (array,) = (data for name, data in members.items() if name.endswith(".npy"))
    assert np.load(io.BytesIO(array)).tolist() == [1, 1]


def test_guards_leave_a_models_loop_native_and_take_the_callers_own_objects(host):
    notebook = run(
        """
        class Body:
            def __init__(self): self.data, self.speed = 1.0, 0.0
        def fall(body, steps):
            for _ in range(steps):
                body.speed -= 1e-3 * body.data
                body.data += 1e-3 * body.speed
            return body.data
        def start(steps): return fall(Body(), steps)
        """
    )
    expected = notebook["start"](100)
    assert reloaded(notebook["start"])(100) == expected
    assert host.regions
    assert (host.host_ops, sum(region.early_exits for region in host.regions)) == (set(), 0)
    assert reloaded(notebook["fall"])(notebook["Body"](), 100) == expected
    assert pickle.loads(pickle.dumps(reloaded(notebook["start"])))(100) == expected


def test_a_loaded_model_differentiates():
    notebook = run(
        "class Line:\n    def __call__(self, x): return self.w * x * x", "line = Line()\nline.w = 3.0"
    )
    line = reloaded(notebook["line"])
    assert cellgraph.grad(line)(2.0) == 12
    assert cellgraph.grad(lambda model: model(2.0))(line).w == 4


def test_a_model_that_trains_itself_with_caches_and_tasks_goes_on_training():
    model = run(
        """
        import cellgraph, functools, numpy as np
        @functools.lru_cache(8)
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        class Model:
            def __init__(self): self.w = np.ones(2)
            def __repr__(self): return f"{type(self).__name__}({self.w.__class__.__name__})"
            @functools.cached_property
            def first(self): return self.w.tolist()
            def view(self): return self.w
            def fit(self):
                slope = cellgraph.fork(cellgraph.grad(lambda m: np.sum(m.view() ** 2) / fib(6)), self)
                return cellgraph.update_parameters(self, cellgraph.wait(slope), lambda p, g: p - g).w[0]
        model = Model()
        model.fit()
        """
    )["model"]
    copy = reloaded(model)
    assert (copy.fit(), repr(copy), copy.first is copy.first) == (0.75**2, "Model(ndarray)", True)
    assert model.w[0] == 0.75


def test_a_module_of_the_users_goes_in_as_far_as_it_is_used(tmp_path, monkeypatch):
    source = "import math, os\nn = 0\ndef tick():\n global n\n n += math.floor(1.5)\ndef no(): os.sync()\n"
    (tmp_path / "ticking.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "ticking", importlib.import_module("ticking"))
    f = reloaded(run("import ticking\ndef f():\n    ticking.tick()\n    return ticking.n")["f"])
    assert (f(), f(), sys.modules["ticking"].n) == (1, 2, 0)


def test_a_view_does_not_take_its_neighbours_along():
    table = np.array([[1.0, 1234.5], [2.0, 1234.5], [3.0, 1234.5]])
    assert np.float64(1234.5).tobytes() not in saved([table[:, 0], table[1, :1]])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f():\n    x = 1\n    return open('a')", r"f \(cell 2, line 3\): open is not admitted"),
        (
            "def g():\n    return np.load('a')\ndef f(): g()",
            r"g \(cell 2, line 2\): numpy.load is not admitted",
        ),
        ("import os\ndef f():\n    os.sync()", r"cell 2, line 3\): os.sync is not admitted"),
        ("def f():\n    import math", r"cell 2, line 2\): an import"),
        ("def f(x):\n    x.tofile('a')", r"f \(cell 2, line 2\): ndarray.tofile is not admitted"),
        ("def f(): return missing", "the global missing is not defined"),
        (
            "lock = __import__('_thread').allocate_lock()\ndef f():\n    return lock",
            r"global lock, which f uses \(cell 2, line 3\)",
        ),
        (
            "class A: pass\nf = A()\nf.parts = [1, np.array([None])]",
            "item 1 of the attribute parts .*dtype is object",
        ),
        ("class A:\n    def __del__(self): pass\nf = A()", r"class A: its __del__ \(cell 2, line 2\)"),
        ("class A(dict): pass\nf = A()", "its base builtins.dict"),
        ("import enum\nf = enum.Enum('E', 'a', module='__main__').a", "metaclass"),
        ("class A: pass\nf = {A(): 1}", "a key may be"),
        ("f = eval('lambda: 1')", "source cannot be found"),
        ("import textwrap\nf = [textwrap.dedent]", "textwrap.dedent is a library's"),
        ("f = [np]", "a module can be saved only as a global"),
        ("f = np.random.Generator(np.random.Philox())", "Generator, which an archive cannot hold"),
        ("f = np.ma.ones(2)", "MaskedArray"),
        ("f = ()\nfor _ in range(200): f = (f,)", "nested more than 100 deep"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path, source, message):
    (path := tmp_path / "model").write_bytes(b"old")
    with pytest.raises(cellgraph.ArchiveError, match=message):
        cellgraph.save(run("import numpy as np", source, mode="auto")["f"], path)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"old", ["model"])


def test_a_failure_in_writing_leaves_the_old_file_and_success_keeps_its_mode(tmp_path, monkeypatch):
    (path := tmp_path / "my model é").write_bytes(b"old")
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space"):
            cellgraph.save([1], path)
    assert (path.read_bytes(), len(os.listdir(tmp_path))) == (b"old", 2)
    cellgraph.save([1], str(link))
    assert (cellgraph.load(path), path.stat().st_mode & 0o777, link.is_symlink()) == ([1], 0o600, True)
    with pytest.raises(FileNotFoundError, match="absent/model'"):
        cellgraph.save([1], tmp_path / "absent" / "model")


def test_a_pipe_serves_as_a_file_and_a_text_file_does_not():
    reading, writing = os.pipe()
    with open(writing, "wb") as file:
        cellgraph.save({"a": 1}, file)
    with open(reading, "rb") as file:
        assert cellgraph.load(file) == {"a": 1}
    with pytest.raises(TypeError, match="binary file, not 'StringIO'"):
        cellgraph.save(1, io.StringIO())
    with pytest.raises(TypeError, match="BytesIO"):
        cellgraph.load(saved(1))


def test_an_archive_that_has_been_dropped_is_freed(host, monkeypatch):
    monkeypatch.setattr(module, "REMEMBERED_GUESTS", 1)
    source = """
        import numpy as np
        table = np.arange(50.0)
        def item(i): return table[i]
        def total(): return sum([item(i) for i in range(50)])"""
    data, tables = saved(run(source, mode="off")["total"]), []
    for _ in range(3):
        host.namespace["total"] = cellgraph.load(io.BytesIO(data))
        tables.append(weakref.ref(host["total"].function.__globals__["table"]))
        assert host.run("total()") == 1225
    while gc.collect():  # What only a code object's constants hold is seen a collection later.
        pass
    assert [table() is None for table in tables] == [True, True, False]
