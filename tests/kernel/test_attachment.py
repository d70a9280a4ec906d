"""Starting, configuring, loading and unloading."""

import os
import subprocess
import sys

import pytest

LOOP = "s = 0\nfor i in range(100):\n    s += i\ns"
FUNCTION = "def tally(n):\n    s = 0\n    for i in range(n): s += i\n    return s"
NOTHING = {"mode": "off", "unsupported": "", "errors": [], "spots": []}
NAMES = "sorted({*globals(), *dir(__builtins__)})"


def test_starting_imports_nothing_heavy(start):
    kernel = start(mode="")
    assert kernel.report()["mode"] == "auto"
    kernel.run(LOOP)
    modules = kernel.evaluate("list(__import__('sys').modules)")
    assert not {"llvmlite", "numpy", "cellgraph.session.views"}.intersection(modules)


@pytest.mark.parametrize(("mode", "is_started"), [("auto", True), ("off", False)])
def test_naming_a_gradient_starts_llvm(start, mode, is_started):
    kernel = start(mode=mode)
    kernel.run("from cellgraph import grad\nfrom cellgraph.session.background import BACKGROUND")
    kernel.run("BACKGROUND.wait()")
    assert kernel.evaluate("'llvmlite.binding' in __import__('sys').modules") == is_started


def test_the_namespace_gains_only_what_it_gains_on_stock(kernel, stock):
    def names(kernel):
        kernel.run("%reset -f")
        native = kernel.run(f"{FUNCTION}\n{LOOP}\n%timeit -n1 -r1 tally(100)").native
        return native > 0, [name for name in kernel.evaluate(NAMES) if not name[-1].isdigit()]

    assert names(kernel) == (True, names(stock)[1])


def test_a_bad_mode_in_the_environment_is_reported_once(start):
    kernel = start(mode="fast")
    ran = kernel.run(LOOP)
    assert ran.result == "4950"
    assert "CELLGRAPH_MODE='fast' is not one of auto, eager, interpret, off; using auto" in ran.stderr
    assert (kernel.run(LOOP).stderr, kernel.report()["mode"]) == ("", "auto")


@pytest.mark.parametrize(
    ("mode", "native", "interpreted"),
    [("eager", True, True), ("interpret", False, True), ("off", False, False)],
)
def test_config_sets_the_mode(kernel, mode, native, interpreted):
    kernel.run(f"%config CellGraph.mode = {mode!r}")
    before, ran = kernel.counter("interpreted_nodes"), kernel.run(LOOP)
    assert (ran.native > 0, kernel.counter("interpreted_nodes") > before) == (native, interpreted)
    assert (ran.result, kernel.run("%config CellGraph.mode").result) == ("4950", repr(mode))


def test_config_refuses_an_unknown_mode(kernel):
    assert "'interpret'" in kernel.run("%config CellGraph.mode = 'fast'").stderr
    assert kernel.report()["mode"] == "eager"


def test_the_extension_changes_nothing_in_our_kernel(kernel):
    kernel.run(FUNCTION)
    for magic in ("load_ext", "reload_ext", "unload_ext"):
        ran = kernel.run(f"%{magic} cellgraph")
        assert (ran.stdout, ran.stderr) == ("", "")
        assert kernel.run("tally(100)").native


def test_the_extension_in_a_stock_kernel(stock):
    hooks = (
        "(type(get_ipython().compile).__name__, len(get_ipython().events.callbacks['pre_execute']),"
        " [c for c in map(repr, get_ipython().configurables) if 'CellGraph' in c])"
    )
    before = stock.evaluate(hooks)
    assert (stock.run(LOOP).native, stock.report()) == (0, NOTHING)

    stock.run("%load_ext cellgraph")
    number = stock.run(FUNCTION).reply["execution_count"]
    assert stock.run("tally(100)").native
    stock.run("%reload_ext cellgraph")
    assert stock.run("tally(100)").native
    assert "as compiled" in stock.run("%graph tally").shown
    assert ("tally", f"cell {number}") in [(spot["name"], spot["cell"]) for spot in stock.report()["spots"]]

    stock.run("%unload_ext cellgraph")
    ran = stock.run("tally(100)")
    assert (ran.result, ran.native, stock.report()) == ("4950", 0, NOTHING)
    assert "not found" in stock.run("%graph tally", ok=False).stderr
    assert stock.evaluate(hooks) == before


def test_the_extension_in_terminal_ipython(tmp_path):
    typed = [
        "%load_ext cellgraph",
        "import cellgraph; entries = lambda: cellgraph.counters()['native_entries']",
        "s = 0",
        "for i in range(100): s += i\n",
        "%graph",
        "print('loaded', s, entries())",
        "%unload_ext cellgraph",
        "for i in range(100): s += i\n",
        "print('unloaded', s, entries())",
    ]
    printed = subprocess.run(
        [sys.executable, "-m", "IPython", "--simple-prompt", "--no-banner", "--no-confirm-exit"],
        input="\n".join(typed) + "\n",
        env={**os.environ, "IPYTHONDIR": str(tmp_path), "CELLGRAPH_MODE": "eager"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    assert "# cell 4: the loop at line 1, as compiled" in printed
    assert " loaded 4950 1\n" in printed
    assert "unloaded 9900 1\n" in printed
