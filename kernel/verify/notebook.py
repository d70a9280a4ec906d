"""Read the cells that both kernels will run."""

import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import nbformat

from cellgraph.kernel.verify.errors import CannotVerify

_SKIP_TAGS = frozenset({"skip-verify", "skip-execution"})
# Stock lacks these magics. They only describe a run, so both kernels do without them.
_OWN_MAGIC = re.compile(r"^%%?(?:graph|explain)\b.*$", re.MULTILINE)


@dataclass(frozen=True)
class Cell:
    number: int  # The prompt number that it gets from "Run All".
    title: str
    source: str  # Empty if the cell is skipped.


def find_notebooks(paths: list[Path]) -> list[Path]:
    """Each file, and the notebooks under each folder, once."""
    found: dict[str, Path] = {}
    for path in paths:
        notebooks = list(_under(path)) if os.path.isdir(path) else [path]
        if not notebooks:
            raise CannotVerify(f"there is no .ipynb file under {path}")
        for notebook in notebooks:
            found.setdefault(os.path.realpath(notebook), notebook)
    return list(found.values())


def _under(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise CannotVerify(f"cannot read {error.filename}: {error.strerror}")

    # Hidden names are Jupyter's checkpoints, environments and macOS's `._` files.
    for folder, folders, files in os.walk(root, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "site-packages")
        for name in sorted(files):
            if name.lower().endswith(".ipynb") and not name.startswith("."):
                yield Path(folder, name)


def read_cells(path: Path) -> list[Cell]:
    try:
        # Jupyter opens notebooks that only bend the schema, so nbformat's remarks on them are noise.
        with warnings.catch_warnings(action="ignore"):
            notebook = nbformat.reads(path.read_bytes(), as_version=4)
        language = str(notebook.metadata.get("kernelspec", {}).get("language") or "python")
        code = [cell for cell in notebook.cells if _has_code(cell)]
        cells = [_to_cell(number, cell) for number, cell in enumerate(code, 1)]
    except OSError as error:
        raise CannotVerify(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # JSON of another shape fails inside nbformat with any type of error.
        cause = str(error.__cause__ or error).partition("\n")[0] or "a field has the wrong type"
        raise CannotVerify(f"{path} is not a Jupyter notebook (.ipynb JSON): {cause}") from error
    if not language.lower().startswith("python"):
        raise CannotVerify(f"{path} is not a Python notebook: its language is {language}")
    return cells


def _has_code(cell: nbformat.NotebookNode) -> bool:
    # Passing over a cell of unknown type would report success for code that never ran.
    if cell.cell_type not in ("code", "markdown", "raw"):
        raise ValueError(f"a cell's type is {cell.cell_type!r}, not 'code', 'markdown' or 'raw'")
    return cell.cell_type == "code" and bool(cell.source.strip())


def _to_cell(number: int, cell: nbformat.NotebookNode) -> Cell:
    source = _OWN_MAGIC.sub("", cell.source)
    skipped = not source.strip() or not _SKIP_TAGS.isdisjoint(cell.metadata.get("tags") or ())
    return Cell(number, cell.source.strip().splitlines()[0], "" if skipped else source)
