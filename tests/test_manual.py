"""The examples and links of the manual. A `text` block is the output of the `python` block before it."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import cellgraph
from cellgraph.cli import _parser
from cellgraph.kernel.verify.runner import OURS, start_kernel

TESTS = Path(__file__).parent
DOCS = TESTS.parent / "docs"
NOTEBOOK_PAGES = [
    "ir",
    "start",
    "contract",
    "faster",
    "manual",
    "seeing",
    "custom-ops",
    "tracing",
    "gradients",
]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
PLAIN = re.compile("stdout|stderr|result|display|error")


def page(name):
    return (DOCS / f"{name}.md").read_text(encoding="utf-8")


def test_the_notebook_examples_show_what_the_pages_say(tmp_path):
    with start_kernel(OURS, tmp_path) as kernel:
        for name in NOTEBOOK_PAGES:
            examples = EXAMPLE.findall(page(name))
            assert examples, name
            for source, expected in examples:
                shown = [
                    line.partition(": ")[2] for line in kernel.run(source, 120).lines if PLAIN.match(line)
                ]
                assert shown == expected.splitlines(), source
        assert kernel.report()["errors"] == []


def test_the_op_and_the_pass_work_as_shown():
    program = "\n".join(source for source, _ in EXAMPLE.findall(page("extending")))
    assert program.count("\nassert ") == 2
    subprocess.run([sys.executable, "-c", program], cwd=TESTS, check=True, timeout=120)


def test_the_commands_parse():
    found = re.findall(
        r"(?:^|`)cellgraph ((?:verify |install)[^`\n]*)", page("start") + page("verify"), re.MULTILINE
    )
    assert len(found) > 6
    for command in found:
        _parser().parse_args(shlex.split(command))


def test_every_public_name_and_counter_is_mentioned():
    names = [name for name in (*cellgraph.__all__, *cellgraph.counters()) if "ipython" not in name]
    pages = "".join(page(path.stem) for path in DOCS.glob("*.md"))
    assert [name for name in names if not re.search(rf"(`|cellgraph\.){name}\b", pages)] == []


@pytest.mark.parametrize("name", [*NOTEBOOK_PAGES, "verify", "extending"])
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(r"\]\(([\w-]+)\.md(?:#([\w-]+))?\)", page(name)):
        headings = re.findall(r"^#+ (.*)", page(target), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)]
