import json
import re
import subprocess
import sys
from importlib.metadata import version

import pytest

from cellgraph.cli import main


def test_version_in_a_folder_with_files_named_like_the_standard_library(command, tmp_path):
    (tmp_path / "argparse.py").write_text("raise SystemExit('shadowed')")
    assert command("--version").stdout == f"cellgraph {version('cellgraph')}\n"


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, cellgraph, cellgraph.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"IPython", "ipykernel", "jupyter_client", "nbformat", "llvmlite", "numpy"} & set(loaded)


def test_install_for_the_user_names_this_interpreter(command, tmp_path):
    result = command("install", "--user")
    folder = tmp_path / "jupyter" / "kernels" / "cellgraph"
    spec = json.loads((folder / "kernel.json").read_text())
    assert (result.returncode, spec["argv"][0], spec["metadata"]["debugger"]) == (0, sys.executable, True)
    assert str(folder) in result.stdout


@pytest.mark.parametrize("option", ["--prefix={}", "--sys-prefix"])
def test_install_under_a_prefix_can_be_repeated_and_is_open_to_other_users(option, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert [main(["install", option.format(tmp_path)]) for _ in range(2)] == [0, 0]
    folder = tmp_path / "share" / "jupyter" / "kernels" / "cellgraph"
    assert (folder / "kernel.json").is_file()
    assert folder.stat().st_mode == folder.parent.stat().st_mode


def test_install_reports_a_place_it_cannot_write(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["install", "--prefix", str(tmp_path / "file")]) == 2
    assert "cannot write the kernelspec" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ([], "required"),
        (["install", "--user", "--sys-prefix"], "not allowed with"),
        (["verify", "a.ipynb", "--timeout", "0"], "positive number"),
        (["verify", "a.ipynb", "--timeout", "nan"], "positive number"),
        (["verify", "a.ipynb", "--timeout", "soon"], "positive number"),
        (["verify", "--seed", "a.ipynb", "b.ipynb"], "whole number"),
        (["verify", "a.ipynb", "--seed", str(2**32)], "whole number"),
        (["verify", "--html", "a.ipynb", "b.ipynb"], "an .html file"),
        (["verify", "a.ipynb", "--html", "missing/a.html"], "no folder missing"),
    ],
)
def test_usage_errors(args, complaint, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(args)
    assert complaint in capsys.readouterr().err


def test_doctor_runs_every_self_check(command):
    result = command("doctor")
    checks = dict(re.findall(r"(?m)^(\S.*?)  +(ok|off: .*)$", result.stdout))
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "Notebooks get native code.")
    assert checks["a trial loop"] == checks["NumPy's ufuncs"] == "ok"
    assert [name for name, state in checks.items() if state != "ok"] == [
        "callbacks from Python libraries"
    ] * (sys.version_info < (3, 12))


def test_doctor_names_what_is_off(command, tmp_path):
    (tmp_path / "broken" / "llvmlite").mkdir(parents=True)
    (tmp_path / "broken" / "llvmlite" / "__init__.py").write_text("raise OSError('no such library')")
    result = command("doctor", PYTHONPATH=str(tmp_path / "broken"))
    assert result.returncode == 1
    assert result.stdout.endswith("Notebooks get no native code: LLVM could not start: no such library.\n")


def test_doctor_reports_a_mode_that_compiles_nothing(monkeypatch, capsys):
    monkeypatch.setenv("CELLGRAPH_MODE", "off")
    assert main(["doctor"]) == 1
    assert capsys.readouterr().out.endswith("CELLGRAPH_MODE is off.\n")
