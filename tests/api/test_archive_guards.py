"""Archives that `save` did not write. All are made here, and aim only at this test's own folder."""

import io
import json
import os
import random
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import cellgraph
from archived import behaviour, forged, members_of, sealed, with_code
from cellgraph.session.archives import container, vocabulary
from support import Notebook

WHOLE = (Path(__file__).parent / "fixtures" / "version1.cellgraph").read_bytes()
ROUNDS = 10 if os.environ.get("CELLGRAPH_TEST_EXHAUSTIVE") else 1
CLASS = {"kind": "class", "name": "A", "bases": [], "special": {}, "members": {}}


def library(name):
    return {"kind": "library", "name": name}


def refused(file, message):
    with pytest.raises(cellgraph.ArchiveError, match=message):
        cellgraph.load(file)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import os", "an import"),
        ("class A: pass", "class statement"),
        ("match x:\n  case int(real=y): pass", "Match"),
        *[
            (f"return {name}", "not admitted")
            for name in ("open", "eval", "getattr", "type", "vars", "super()")
        ],
        *[(f"return np.{path}", "not admitted") for path in ("load", "save", "lib", "memmap", "frombuffer")],
        ("return np.random.mtrand", "not admitted"),
        ("return np.ndarray((1,), 'O', x)", "numpy.ndarray is not admitted"),
        ("return isinstance(x, [np.ndarray])", "numpy.ndarray is not admitted"),
        ("isinstance = max\n return isinstance(x, np.ndarray)", "numpy.ndarray is not admitted"),
        ("return str(b'', 'idna')", "str is not admitted"),
        ("return [np][0].load", "module np as a value"),
        ("return (lambda m=np.linalg: m)()", "as a value"),
        ("np.sin = x", "assigns np.sin"),
        ("global np\n np = x", "assigns the global np"),
        ("global print\n del print", "deletes the global"),
        ("global print\n try: pass\n except Exception as print: pass", "deletes the global"),
        ("global open\n if x: open = 1\n return open", "no value yet"),
        ("return (lambda np: np.tofile), np.pi", "both a module and a variable"),
        ("return __builtins__", "not admitted"),
        ("return __own__", "not admitted"),
        ("return (lambda __own__: x.tofile)", "not admitted"),
        ("return x.__class__", "not admitted"),
        ("return x._\uff3fclass__", "not admitted"),
        ("return f'{x.__dict__}'", "not admitted"),
        ("return x.__name__", "not admitted"),
        ("x.__class__.__name__ = 'A'", "not admitted"),
        ("return type(open).__name__", "open is not admitted"),
        ("return x.__class__.__base__.__name__", "not admitted"),
        ("return x.mro()", "not admitted"),
        ("x.__init__ = 1", "not admitted"),
        ("return '{0.__class__}'.format(x)", "may not name an attribute"),
        ("return '{0:{0.real}}'.format(x)", "may not name an attribute"),
        ("return " + "-" * 200 + "x", "nested more than 100"),
    ],
)
def test_code_that_could_reach_outside_does_not_load(body, message):
    refused(with_code(f"def f(x):\n {body}", print=1), f"f.py, line \\d: .*{message}")


@pytest.mark.parametrize(
    "body",
    [
        "np.ones(2).tofile(path)",
        "np.ones(2).dump(path)",
        "np.ones(2).ctypes",
        "np.ones(2).shape = 2",
        "np.finfo(float).eps = 0",
        "np.finfo.cache = 0",
        "np.sum._implementation",
        "np.random.default_rng(1).bit_generator",
        "(i for i in ()).gi_frame",
        "('{0.real}' + path).format(1)",
        "np.array([np.ones(1)], 'O').item(0).tofile(path)",
        "super(np.float64, np.float64(1)).tofile(path)",
        "super(__class__, np.float64(1)).tofile(path)",
        "space.__init__(**{'__array_interface__': 0})",
        "self = np.ones(1)\n self.tofile(path)",
        "(lambda self: self.tofile(path))(np.ones(1))",
        "[self.tofile(path) for self in [np.ones(1)]]",
        "del np.ones(1).base",
    ],
)
def test_code_cannot_use_other_attributes_of_a_librarys_object(tmp_path, body):
    more = [{"kind": "SimpleNamespace", "attributes": {}}, {"kind": "cell", "items": [{"ref": 4}]}]
    file = with_code(
        f"def f(self, path):\n {body}",
        [*more, library("numpy.float64")],
        {"__class__": {"ref": 3}},
        space={"ref": 2},
    )
    f = cellgraph.load(file)
    with pytest.raises(cellgraph.ArchiveError, match="archived code may"):
        f(f.__wrapped__.__globals__["space"], str(tmp_path / "written"))
    assert not os.listdir(tmp_path)


def test_updating_parameters_reads_no_attribute_of_a_librarys_object():
    text = "def f():\n return cg.update_parameters({'eps': 0.0}, np.finfo(float), max)"
    with pytest.raises(ValueError, match="the gradients have nothing"):
        cellgraph.load(with_code(text, cg={"module": "cellgraph"}))()


def test_a_guard_holds_for_a_receiver_and_in_a_native_loop(tmp_path, host):
    with pytest.raises(cellgraph.ArchiveError):
        cellgraph.load(with_code("def f(self, path):\n self.tofile(path)"))(np.ones(1), tmp_path / "written")
    text = "def f(n):\n s = 0\n for x in [own] * n + [np.ones(1)]:\n  s += x.nbytes + x.base\n return s"
    instance = {"kind": "instance", "of": {"ref": 2}, "attributes": {"nbytes": 1, "base": 2}}
    f, before = cellgraph.load(with_code(text, [CLASS, instance], own={"ref": 3})), cellgraph.counters()
    with pytest.raises(cellgraph.ArchiveError, match="ndarray"):
        f(300)
    assert cellgraph.counters()["native_entries"] > before["native_entries"]
    assert not os.listdir(tmp_path)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


ARRAY = {"kind": "array", "file": "a.npy", "writeable": True}
VIEW = {
    "kind": "view",
    "of": {"ref": 1},
    "dtype": "<f8",
    "offset": 0,
    "shape": [2],
    "strides": [8],
    "writeable": True,
}
INSTANCE = {"kind": "instance", "of": {"ref": 1}, "attributes": {}}
FIELD = {"name": "a=print()", "init": True, "repr": True, "hash": None, "compare": True, "kw_only": False}


def chain(count, *references):
    """Tuples that each hold the next."""
    tuples = [{"kind": "tuple", "items": [{"ref": n + 2}] * len(references)} for n in range(count)]
    return [*tuples, {"kind": "tuple", "items": []}]


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        *[([library(name)], "not admitted") for name in ("os.system", "builtins.open", "numpy.ndarray")],
        ([{"kind": "namespace", "globals": {"m": {"module": "os"}}}], "module 'os' is not admitted"),
        ([{"kind": "namespace", "globals": {"__builtins__": 1}}], "not admitted"),
        ([{"kind": "namespace", "globals": {}}], "no kind of value"),
        ([{"kind": "list", "items": [{"module": "numpy"}]}], "malformed in object 0"),
        ([{**CLASS, "special": {"__del__": None}}], "not admitted"),
        ([{**CLASS, "members": {"__array_interface__": 1}}], "not admitted"),
        ([{**CLASS, "special": {"__call__": {"ref": 1}}}, library("numpy.ones")], "library's function"),
        ([{**CLASS, "bases": [{"ref": 1}]}, library("numpy.float64")], "library's base"),
        ([{**CLASS, "named_tuple": {"fields": ["a=print()"], "defaults": []}}], "not admitted"),
        ([{**CLASS, "dataclass": {"fields": [FIELD]}}], "not admitted"),
        ([{**INSTANCE, "attributes": {"__array_interface__": 1}}, CLASS], "not admitted"),
        ([INSTANCE, library("numpy.finfo")], "not one of the archive's own"),
        ([{"kind": "set", "items": [{"ref": 2}]}, CLASS, INSTANCE], "a key may be"),
        ([{"kind": "set", "items": [{"ref": 1}]}, *chain(60, 1, 2)], "more than 1,000 parts"),
        (
            [{"kind": "list", "items": [{"ref": n} for n in range(300, 0, -1)]}, *chain(299, 1)],
            "more than 100 deep",
        ),
        ([{"kind": "tuple", "items": [{"ref": 0}]}], "contains itself"),
        ([{"kind": "range", "items": [0, 2**200, 3]}], "128 bits"),
        ([{"kind": "tuple", "items": [{"ref": -1}]}], "no object -1"),
        ([{"kind": "set", "items": [n * (2**61 - 1) for n in range(5000)]}], "parts of keys"),
        ([{"kind": "list", "items": [{"ref": n + 1} for n in range(501)]}, *[CLASS] * 501], "500 classes"),
        ([{**VIEW, "shape": [3]}, ARRAY], "outside its array"),
        ([{**VIEW, "strides": [-8]}, ARRAY], "outside its array"),
        ([{**VIEW, "dtype": "|O"}, ARRAY], "not admitted"),
        (
            [{"kind": "numpy.RandomState", "words": [1] * 624, "position": 10**6, "spare": None}],
            "out of range",
        ),
    ],
)
def test_records_that_could_do_harm_do_not_load(objects, message):
    refused(forged(objects, {"a.npy": npy(np.ones(2))}), message)


def test_arrays_hold_no_objects_and_no_more_than_their_data():
    refused(forged([ARRAY], {"a.npy": npy(np.array([None]))}), "dtype '|O' is not admitted")
    claim = npy(np.ones(1)).replace(b"(1,), }" + b" " * 13, b"(10000000000000,), }")
    refused(forged([ARRAY], {"a.npy": claim}), "does not fit its data")


def test_loading_runs_no_archived_code_and_unpickles_and_opens_nothing(monkeypatch):
    cellgraph.load(io.BytesIO(WHOLE))
    entered = []
    sys.setprofile(lambda frame, event, thing: entered.append(thing if event == "c_call" else frame.f_code))
    try:
        cellgraph.load(io.BytesIO(WHOLE))
    finally:
        sys.setprofile(None)
    files = {getattr(code, "co_filename", "") for code in entered}
    assert container.__file__ in files
    assert not [name for name in files if name.startswith("<archive") or "pickle" in name]
    assert open not in entered


def test_every_admitted_name_exists_and_none_is_a_module_or_a_class_of_classes():
    paths = [f"{module}.{name}" for module, names in vocabulary.LIBRARY.items() for name in names]
    too_new = {"math.fma": sys.version_info < (3, 13)}
    too_new |= {f"numpy.cumulative_{name}": np.__version__.startswith("2.0.") for name in ("sum", "prod")}
    found = [vocabulary.look_up(path) for path in paths if not too_new.get(path)]
    assert not [thing for thing in found if isinstance(thing, type(sys)) or thing is type]


def test_a_file_that_is_no_whole_archive_is_refused_with_the_cause(tmp_path):
    members = members_of(WHOLE)
    code = next(name for name in members if name.endswith(".py"))
    listed = {container.CHECKSUMS: container.checksums(members)}
    with zipfile.ZipFile(squeezed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(container.MANIFEST, bytes(10**7))
    with open(tmp_path / "large", "wb") as sparse:
        sparse.truncate(container.MAX_BYTES + 1)
    for file, message in [
        (io.BytesIO(), "not a cellgraph archive"),
        (io.BytesIO(WHOLE[:-1]), "truncated"),
        (io.BytesIO(WHOLE.replace(b"GAIN * sqrt", b"GAIN + sqrt")), "damaged: Bad CRC"),
        (io.BytesIO(container.zipped(members | listed | {code: b"lambda: 1"})), f"altered: '{code}'"),
        (io.BytesIO(container.zipped({"a.npy": b""})), "no manifest.json"),
        (io.BytesIO(squeezed.getvalue()), "compressed"),
        (forged([], version=2), "version 2, and this cellgraph reads up to 1"),
        (sealed({container.MANIFEST: b"[" * 10**6}), "nested more than 10 deep"),
        (sealed({container.MANIFEST: bytes(container.MAX_MANIFEST_BYTES + 1)}), "may not be larger"),
        (with_code("lambda: 1" + " " * 2**20), "bytes of code"),
        (tmp_path / "large", "may not be larger"),
    ]:
        refused(file, message)


def test_seeded_damage_loads_whole_or_is_refused():
    expected, rng, whole = behaviour(cellgraph.load(io.BytesIO(WHOLE))), random.Random(1), 0
    directory = WHOLE.index(b"PK\1\2")
    for _ in range(400 * ROUNDS):
        data, start = bytearray(WHOLE), rng.randrange(rng.choice([0, directory]), len(WHOLE))
        size = rng.choice([1, 1, 1, 4, 200])
        data[start : start + size] = rng.choice(
            [rng.randbytes(size), b"\xff" * size, b"", rng.randbytes(size + 1)]
        )
        try:
            loaded = cellgraph.load(io.BytesIO(data))
        except cellgraph.ArchiveError:
            continue
        whole += 1
        assert whole % 8 or behaviour(loaded) == expected
        assert members_of(bytes(data)) == members_of(WHOLE)
    assert 0 < whole < 200 * ROUNDS


def with_later_records():
    """The kinds that the fixture lacks."""
    notebook = Notebook("auto")
    notebook.run(
        """
        import cellgraph, functools
        @cellgraph.op("half(x: float, k: int = 2) -> float", derivative=lambda g, y, x, k: g / k)
        def half(x, k): return x / k
        class A:
            size = functools.cached_property(lambda self: 1)
            third = functools.cache(lambda self: half(1, 3))
        """
    )
    cellgraph.save(notebook["A"], file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("source", [lambda: WHOLE, with_later_records], ids=["fixture", "later records"])
def test_seeded_forgeries_with_good_checksums_load_or_are_refused(source):
    members, rng, refusals = members_of(source()), random.Random(2), 0
    for _ in range(80 * ROUNDS):
        manifest, changed = json.loads(members[container.MANIFEST]), dict(members)
        holder, key = manifest["objects"], rng.randrange(len(manifest["objects"]))
        while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85:
            holder = holder[key]
            key = rng.choice(list(holder)) if isinstance(holder, dict) else rng.randrange(len(holder))
        if rng.random() < 0.7:
            other = rng.randrange(len(manifest["objects"]))
            holder[key] = rng.choice([None, -1, 2**70, 1.5, "", "x", [], {}, [[]], other, {"ref": other}])
        else:
            name = rng.choice(sorted(members))
            start = rng.randrange(min(len(members[name]), 128))
            changed[name] = members[name][:start] + rng.randbytes(1) + members[name][start + 1 :]
        try:
            cellgraph.load(sealed(changed | {container.MANIFEST: json.dumps(manifest).encode()}))
        except cellgraph.ArchiveError:
            refusals += 1
    assert refusals > 40 * ROUNDS
