import ast
import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from cellgraph.kernel.kernelspec import kernel_dict

CHECKOUT = Path(__file__).parents[2]
FOLDERS = {
    "api": "cellgraph",
    "kernel": "cellgraph/kernel",
    "session": "cellgraph/session",
    "compiler": "cellgraph/compiler",
}
STOCK = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
AS_MODULE = [sys.executable, "-m", "cellgraph.kernel", "-f", "{connection_file}"]
IS_OURS = "type(get_ipython().kernel).__name__ == 'CellGraphKernel'"
OWN_MODULES = "__import__('kernel').OWNER, __import__('session').OWNER"


@pytest.fixture
def folder(tmp_path):
    """A user's working folder, with modules named like ours and like the standard library's."""
    path = tmp_path / "work"
    path.mkdir()
    for name in ("kernel", "session", "compiler"):
        (path / f"{name}.py").write_text("OWNER = 'user'")
    for name in ("random", "zmq", "traitlets"):
        (path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    return path


def evaluate(argv, folder, expression, **env):
    """Start a kernel in `folder` and return the value of a literal-valued expression there."""
    specs = folder.parent / "kernels"
    (specs / "subject").mkdir(parents=True, exist_ok=True)
    (specs / "subject" / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "subject"}))
    manager = KernelManager(
        kernel_name="subject", kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(specs)])
    )
    manager.start_kernel(cwd=folder, env={**os.environ, "IPYTHONDIR": str(folder.parent / "ipython"), **env})
    client = manager.blocking_client()
    client.start_channels()
    try:
        client.wait_for_ready(timeout=120)
        reply = client.execute_interactive("import sys", user_expressions={"it": expression}, timeout=60)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    result = reply["content"]["user_expressions"]["it"]
    assert result["status"] == "ok", result
    return ast.literal_eval(result["data"]["text/plain"])


@pytest.mark.parametrize("env", [{}, {"PYTHONSAFEPATH": "1"}], ids=["plain", "safe-path"])
def test_the_notebook_sees_the_interpreter_as_on_stock(folder, env):
    state = (
        "sys.path, sys.argv[:2], tuple(sys.flags), (gc := __import__('gc')).isenabled(), gc.get_threshold()"
    )
    stock = evaluate(STOCK, folder, state, **env)
    for argv in (kernel_dict()["argv"], AS_MODULE):
        assert evaluate(argv, folder, f"{IS_OURS}, ({state})", **env) == (True, stock)


def test_nothing_in_the_working_folder_shadows_the_kernel(folder):
    (folder / "cellgraph").mkdir()
    for name in ("cellgraph/__init__.py", "typing.py", "pathlib.py"):
        (folder / name).write_text("raise SystemExit('shadowed')")
    assert evaluate(kernel_dict()["argv"], folder, f"{IS_OURS}, {OWN_MODULES}") == (True, "user", "user")


def build_wheel(scratch):
    # From a copy, because setuptools writes into the tree and packs what an earlier build left there.
    source = scratch / "source"
    for name in FOLDERS:
        shutil.copytree(CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", scratch, source]
    subprocess.run(build, cwd=scratch, check=True)
    (wheel,) = scratch.glob("*-py3-none-any.whl")
    return source, wheel


def test_the_wheel_is_complete_and_its_kernel_starts_outside_the_checkout(folder, tmp_path):
    source, wheel = build_wheel(tmp_path)
    expected = {
        f"{package}/{path.relative_to(source / name).as_posix()}"
        for name, package in FOLDERS.items()
        for path in (source / name).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("cellgraph/")} == expected

    prefix = tmp_path / "env"
    venv.create(prefix, symlinks=True)
    paths = sysconfig.get_paths("venv", vars={"base": prefix, "platbase": prefix})
    python = str(Path(paths["scripts"], "python"))
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel]
    subprocess.run(install, cwd=tmp_path, check=True)
    # This lends the dependencies. The .pth files among them, the editable install's too, are not read.
    Path(paths["purelib"], "dependencies.pth").write_text("\n".join(site.getsitepackages()))

    spec = json.loads((prefix / "share/jupyter/kernels/cellgraph/kernel.json").read_text())
    assert (spec["argv"][0], spec["metadata"]["debugger"]) == ("python", True)
    facts = f"{IS_OURS}, {OWN_MODULES}, sys.modules['cellgraph'].__path__"
    installed = [str(Path(paths["purelib"], "cellgraph"))]
    assert evaluate([python, *spec["argv"][1:]], folder, facts) == (True, "user", "user", installed)

    script = Path(paths["scripts"], "cellgraph")
    subprocess.run([script, "install", "--sys-prefix"], cwd=folder, check=True)
    assert (
        json.loads((prefix / "share/jupyter/kernels/cellgraph/kernel.json").read_text())["argv"][0] == python
    )


def test_a_recursion_has_as_much_room_as_on_stock(tmp_path):
    (folder := tmp_path / "work").mkdir()
    source = "def room():\n try: return room() + 1\n except RecursionError: return 0"
    expression = f"exec({source!r}, globals()) or room()"
    stock, *ours = (evaluate(argv, folder, expression) for argv in (STOCK, kernel_dict()["argv"], AS_MODULE))
    assert ours == [stock, stock]
