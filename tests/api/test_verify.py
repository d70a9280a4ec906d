import json
import re

import pytest
from nbformat import v3
from nbformat.v4 import new_code_cell, new_markdown_cell

from cellgraph.cli import main

OURS = "ours = type(get_ipython().kernel).__module__.startswith('cellgraph')"


def verdicts(result):
    return re.findall(r"^ +\d+  (same|different|unrepeatable|skipped|not run) ", result.stdout, re.MULTILINE)


def test_what_varies_between_any_two_runs_is_no_difference(command, notebook):
    cells = [
        "%time sum(range(1000))",
        "%timeit -n 2 -r 2 -o sum(range(1000))",
        "object()",
        "import warnings; warnings.warn('careful')",
        "print(set('abcdefghijklmnop'))",
        "import time, tqdm\nfor _ in tqdm.tqdm(range(30)): time.sleep(0.005)",
        "import ipywidgets; ipywidgets.IntSlider()",
        "import matplotlib.pyplot as plt; plt.plot([1, 2])",
        "%config InlineBackend.figure_formats = ['svg']\nplt.imshow([[1, 2]]); plt.scatter([0], [0], s=[9])",
    ]
    result = command("verify", notebook(*cells))
    assert (result.returncode, verdicts(result)) == (0, ["same"] * len(cells)), result.stdout
    assert "raises" not in result.stdout


def test_it_runs_in_the_notebooks_folder_and_leaves_the_file_alone(command, notebook, tmp_path):
    path = notebook(
        new_markdown_cell("# Title"),
        "import kernel; print(kernel.NAME, file=open('log', 'a'), flush=True)",
        "",
        "1 / 0",
        "%graph",
        "%%graph\nx = 1",
        "x\n%explain",
        new_code_cell("import os; os.getpid()", metadata={"tags": ["skip-verify"]}),
    )
    path.with_name("kernel.py").write_text("NAME = 'mine'")
    for name in ("python3", "cellgraph"):
        broken = tmp_path / "jupyter" / "kernels" / name
        broken.mkdir(parents=True)
        (broken / "kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": name}))
    before = path.read_bytes()

    result = command("verify", path.relative_to(tmp_path), JUPYTER_PREFER_ENV_PATH="0")

    assert (result.returncode, verdicts(result)) == (
        0,
        ["same", "same", "skipped", "same", "same", "skipped"],
    )
    assert re.search(r"^ +1  same +[\d.]+ s +[\d.]+ s +[\d.]+x  import kernel", result.stdout, re.MULTILINE)
    assert re.findall(r"cell \d raises \w+", result.stdout) == ["cell 2 raises ZeroDivisionError"]
    assert "0/4" in result.stderr
    assert path.with_name("log").read_text() == "mine\nmine\n"
    assert path.read_bytes() == before


def test_each_kind_of_difference_is_found_and_shown(command, notebook):
    path = notebook(
        OURS,
        "print('\u03c0', ours)",
        "0.1 + 0.2 if ours else 0.3",
        "raise ValueError(ours)",
        "if ours:\n    raise KeyError\nraise KeyError",
        "display({'text/plain': 'figure', 'image/png': 'AAAA' if ours else 'BBBB'}, raw=True)",
        "print('x' * 5000, ours)",
        "print('a', end='' if ours else '\\n')",
        "for i in range(5000): print(i, ours)",
    )
    result = command("verify", path, PYTHONIOENCODING="ascii")
    assert (result.returncode, verdicts(result)) == (1, ["same"] + ["different"] * 8)
    assert "  - stdout: \\u03c0 False\n  + stdout: \\u03c0 True\n" in result.stdout
    assert "+ result: 0.30000000000000004\n" in result.stdout
    assert "+ error: ValueError: True\n" in result.stdout
    assert "+ traceback: Cell In[5], line 2\n" in result.stdout
    assert "xxx True\n" in result.stdout
    assert len(result.stdout) < 4000


RANDOM_CELLS = [
    "import random, numpy as np; random.random(), np.random.rand()",
    "np.random.default_rng().random(), np.random.RandomState().rand(), random.Random().random()",
    "random.seed(); np.random.seed(); random.random(), np.random.rand()",
]


def test_a_seed_reaches_every_generator_and_leaves_the_notebooks_own_seeds_alone(command, notebook):
    checks = [
        "assert np.random.default_rng().random() != np.random.default_rng().random()",
        "random.seed(1); assert random.random() == 0.13436424411240122",
        "assert get_ipython().execution_count in (6, 7) and len(In) == 7 and 'entropy' not in globals()",
        "s = 0.0\nfor _ in range(99): s += np.random.normal() + np.random.default_rng().random()\ns",
    ]
    result = command("verify", notebook(*RANDOM_CELLS, *checks), "--seed=3", "--json", CELLGRAPH_MODE="eager")
    facts = json.loads(result.stdout)
    (found,) = facts["notebooks"]
    assert [(cell["result"], cell["raises"]) for cell in found["cells"]] == [("same", None)] * 7
    assert (result.returncode, facts["status"], facts["seed"], found["result"]) == (0, 0, 3, "same")
    assert found["speedup"] == found["stock_seconds"] / found["cellgraph_seconds"]
    assert "native" in [spot["state"] for spot in found["report"]["spots"]]


def test_a_folder_with_an_old_windows_notebook_that_stock_does_not_repeat(command, tmp_path):
    timed = "import time  # <script>\r\nprint('sum 3, took', time.perf_counter())"
    cells = [v3.new_heading_cell("caf\xe9"), *map(v3.new_code_cell, [timed, *RANDOM_CELLS])]
    old = v3.writes_json(v3.new_notebook(worksheets=[v3.new_worksheet(cells=cells)]))
    files = {"a/<old>.ipynb": old, "b.ipynb": "<b>", ".ipynb_checkpoints/c.ipynb": old, "notes.txt": ""}
    for name, text in files.items():
        (path := tmp_path / "all" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8-sig", newline="\r\n")

    result = command("verify", "all", "all/b.ipynb", "--html", "report.html")

    assert (result.returncode, verdicts(result)) == (2, ["same"] + ["unrepeatable"] * 3)
    assert result.stdout.endswith("2 notebooks: 1 unrepeatable, 1 not run\n")
    assert "--seed" in result.stdout
    assert "b.ipynb is not a Jupyter notebook" in result.stderr
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "all/a/&lt;old&gt;.ipynb" in page
    assert "<old>" not in page
    assert "<script" not in page
    assert page.count('class="bar ours" style="width') == 6  # The notebook, its four cells and their total.


def test_a_death_of_our_kernel_is_a_difference(command, notebook):
    result = command("verify", notebook(OURS, "import os\nif ours: os._exit(1)", "1"))
    assert (result.returncode, verdicts(result)) == (1, ["same", "different", "not run"])
    assert "cell 2: the cellgraph kernel died" in result.stdout


def test_a_cell_that_stock_never_finishes_cannot_be_compared(command, notebook):
    endless = "import time\nwhile True: print(flush=True); time.sleep(0.01)"
    result = command("verify", notebook("1", endless, "2"), "--timeout", 3)
    assert (result.returncode, verdicts(result)) == (2, ["same", "not run", "not run"])
    assert "cell 2: the stock kernel did not finish within 3 s" in result.stdout


def test_a_kernel_that_cannot_start_is_reported_with_its_last_words(command, notebook):
    path = notebook("1")
    path.with_name("ipykernel_launcher.py").write_text("raise SystemExit('out of order')")
    result = command("verify", path)
    assert result.returncode == 2
    assert re.search("the stock kernel did not start.*\nout of order", result.stderr)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "Expecting value: line 1 column 1"),
        (b"print(1)\n", "Expecting value: line 1 column 1"),
        (b'{"cells": [\n<<<<<<< HEAD', "line 2 column 1"),
        (b"\x89PNG\r\n", "can't decode"),
        (b"[1, 2]", "list"),
        (b'{"name": "package"}', "cells"),
        (b'{"nbformat": 4.0, "metadata": {}, "cells": []}', "wrong type"),
        (b'{"nbformat": 4, "metadata": {}, "cells": [{"cell_type": "Code", "metadata": {}}]}', "'Code'"),
        (b'{"nbformat": 99}', "Unsupported nbformat version 99"),
        (b'{"nbformat": 4, "metadata": {}, "cells": [{"cell_type": "code", "metadata": {}}]}', "source"),
    ],
)
def test_a_file_that_is_no_notebook_is_refused_with_the_cause(content, cause, tmp_path, capsys):
    path = tmp_path / "bad.ipynb"
    path.write_bytes(content)
    assert main(["verify", str(path)]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert f"{path} is not a Jupyter notebook" in message
    assert cause in message


@pytest.mark.parametrize(("name", "cause"), [("missing.ipynb", "No such file"), ("", "no .ipynb file under")])
def test_an_unreadable_path_is_refused_with_the_cause(name, cause, tmp_path, capsys):
    assert main(["verify", str(tmp_path / name)]) == 2
    assert cause in capsys.readouterr().err


def test_a_notebook_in_another_language_is_refused(notebook, capsys):
    path = notebook("x <- 1", kernelspec={"name": "ir", "display_name": "R", "language": "R"})
    assert main(["verify", str(path)]) == 2
    assert "its language is R" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_notebook_without_code_passes_however_it_was_saved(encoding, notebook, capsys):
    path = notebook(new_markdown_cell("caf\xe9"))
    path.write_text(path.read_text("utf-8"), encoding)
    assert main(["verify", str(path)]) == 0
    assert capsys.readouterr().out == "The notebook has no code to run.\n"
