"""The generated page of the manual."""

import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def test_the_page_of_native_ops_matches_the_registry(tmp_path):
    fresh = tmp_path / "ops.md"
    subprocess.run([sys.executable, DOCS / "write_ops.py", fresh], check=True)
    saved = (DOCS / "ops.md").read_text(encoding="utf-8")
    assert saved == fresh.read_text(encoding="utf-8"), "docs/ops.md is stale: run `make docs`"
