"""Runs Python in a fresh process, as a user's script."""

import ast
import os
import subprocess
import sys
import textwrap


def run_script(folder, source, *arguments, mode="auto", name="script.py"):
    """The literal that it prints on its last line."""
    (folder / name).write_text(textwrap.dedent(source).lstrip("\n"))
    done = subprocess.run(
        [sys.executable, name, *map(str, arguments)],
        cwd=folder,
        env={**os.environ, "CELLGRAPH_MODE": mode},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return ast.literal_eval(done.stdout.splitlines()[-1])
