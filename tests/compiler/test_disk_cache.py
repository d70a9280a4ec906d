import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cellgraph.cli import main
from cellgraph.compiler.native import disk_cache
from cellgraph.compiler.native.code_generator import CodeGenerator
from support import Notebook, assert_same_as_cpython

CELL = "s = 0.5\nfor i in range(99): s = s * {} + i\ns"
KEY = disk_cache.key_of("it")
RESTARTED = """
import sys
from cellgraph.session.counters import COUNTERS
from support import Notebook
from cellgraph.compiler.native.code_generator import CodeGenerator
if sys.argv[1] == "again":
    CodeGenerator.image = None
print(Notebook().run('''
import numpy as np
def step(u, seen, k):
    u[1:-1] += 0.1 * (u[:-2] + u[2:])
    seen[k % 3] = seen.get(k % 3, 0) + np.sin(u[5])
u, seen = np.arange(5000.0), {}
for k in range(40): step(u, seen, k)
u.sum(), seen
'''), COUNTERS["native_entries"] > 0)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "_chosen", str(tmp_path))
    return tmp_path / "objects"


@pytest.fixture
def compiled(monkeypatch):
    modules, image = [], CodeGenerator.image
    monkeypatch.setattr(CodeGenerator, "image", lambda *given: modules.append(given[1]) or image(*given))
    return modules


def test_a_new_process_gives_the_same_without_llvms_passes(tmp_path):
    env = os.environ | {"CELLGRAPH_CACHE_DIR": tmp_path, "PYTHONPATH": Path(__file__).parents[1]}
    first, again = (
        subprocess.check_output([sys.executable, "-P", "-c", RESTARTED, run], env=env, text=True)
        for run in ("first", "again")
    )
    assert again == first
    assert first.endswith("True\n")


def test_other_constants_are_other_entries(compiled):
    counts = []
    for factor in (0.5, 0.5, 0.25):
        compiled.clear()
        assert_same_as_cpython(CELL.format(factor))
        counts.append(len(compiled))
    assert counts[1:] == [0, 1]


def test_polished_code_makes_a_draft_needless(drafts):
    first, second = Notebook(), Notebook()
    first.run(CELL.format(2.5))
    assert first.regions[0].is_draft
    first.regions[0].polish()
    assert second.run(CELL.format(2.5)) == first["s"]
    assert not second.regions[0].is_draft


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(path.read_bytes()[:99] + b"\xcc" + path.read_bytes()[100:]),
        lambda path: path.write_bytes(b""),
        lambda path: path.chmod(0o666),
    ],
    ids=["cut", "altered", "empty", "open to others"],
)
def test_a_doubtful_entry_is_compiled_again(damage, compiled):
    assert_same_as_cpython(CELL.format(0.75))
    for path, _ in disk_cache.entries():
        damage(path)
    compiled.clear()
    for _ in range(2):
        assert_same_as_cpython(CELL.format(0.75))
    assert len(compiled) == 1


def test_an_entry_under_another_name_is_not_taken(folder):
    disk_cache.write(KEY, b"code")
    other = KEY[:2] + "0" * 62
    (folder / KEY[:2] / KEY).rename(folder / KEY[:2] / other)
    assert disk_cache.read(other) is None


def test_a_folder_that_cannot_be_made_costs_only_compiling(folder):
    folder.touch()
    assert_same_as_cpython(CELL.format(1.5))
    assert disk_cache.entries() == []


def test_what_was_used_longest_ago_is_dropped(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 256 * 3200)
    keys = [f"ab{n:062}" for n in range(4)]
    for age, key in enumerate(keys[:3]):
        disk_cache.write(key, bytes(1000))
        os.utime(folder / "ab" / key, (age, age))
    disk_cache.read(keys[0])
    disk_cache.write(keys[3], bytes(1000))
    assert [disk_cache.read(key) is not None for key in keys] == [True, False, True, True]
    assert folder.stat().st_mode & 0o777 == 0o700


def test_readers_see_whole_entries_while_others_write():
    def use(n):
        disk_cache.write(KEY, bytes([n]) * 50_000)
        return len(set(disk_cache.read(KEY)))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(use, range(100))) == {1}


def test_the_command_counts_and_clears_only_its_own_files(folder, capsys):
    disk_cache.write(KEY, bytes(2**19))
    (notes := folder / KEY[:2] / "notes.txt").touch()
    assert [main(["cache", action]) for action in ("info", "clear", "info")] == [0, 0, 0]
    assert [line.removeprefix(f"{folder}: ") for line in capsys.readouterr().out.splitlines()] == [
        "1 entry, 0.5 MB, at most 256 MB",
        "1 entry, 0.5 MB, removed",
        "0 entries, 0.0 MB, at most 256 MB",
    ]
    assert notes.exists()


def test_info_says_when_the_folder_cannot_be_written(folder, capsys):
    folder.parent.mkdir(exist_ok=True)
    folder.write_text("a file in its place")
    assert main(["cache", "info"]) == 0
    assert "cannot be written" in capsys.readouterr().out


def test_a_write_that_fails_or_cannot_fit_leaves_all_as_it_was(folder, monkeypatch):
    disk_cache.write(KEY, b"code")
    disk_cache.write(KEY[:-1] + "0", bytes(disk_cache.MAX_BYTES // 256))
    monkeypatch.setattr(os, "replace", lambda *_: os.close(-1))
    disk_cache.write(KEY[:-1] + "1", b"more")
    assert [path.name for path, _ in disk_cache.entries()] == [KEY]


def test_clearing_goes_on_past_an_entry_that_cannot_be_removed(folder, capsys):
    for shard in ("00", "ff"):
        disk_cache.write(shard + KEY[2:], b"code")
        (folder / shard / (shard * 32)).mkdir()
    assert main(["cache", "clear"]) == 2
    assert "cannot clear 2 of the cache's 4 entries" in capsys.readouterr().err
    assert all(path.is_dir() for path, _ in disk_cache.entries())
