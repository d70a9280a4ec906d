import os
import subprocess
import sys

import nbformat
import pytest

from support import Notebook


@pytest.fixture
def command(tmp_path):
    """Run `python -m cellgraph` with Jupyter's and IPython's folders inside the test's own."""

    def run(*args, **env):
        folders = {"JUPYTER_DATA_DIR": str(tmp_path / "jupyter"), "IPYTHONDIR": str(tmp_path / "ipython")}
        return subprocess.run(
            [sys.executable, "-m", "cellgraph", *map(str, args)],
            cwd=tmp_path,
            env={**os.environ, **folders, **env},
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


@pytest.fixture
def notebook(tmp_path):
    """Write a notebook, in a folder of its own, from source texts or ready-made cells."""

    def write(*cells, **metadata):
        cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        path = tmp_path / "my work" / "notebook.ipynb"
        path.parent.mkdir(exist_ok=True)
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path)
        return path

    return write


@pytest.fixture
def host(monkeypatch):
    """An `eager` session that takes the functions which are loaded or unpickled in this process."""
    host = Notebook()
    monkeypatch.setattr(host.session, "has_shell", True)
    return host
