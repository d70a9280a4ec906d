import json
import subprocess
import sys

from cellgraph.compiler.reasons import Reason
from cellgraph.session import hot_spot
from cellgraph.session.report import describe
from support import Notebook


def test_a_loop_with_all_that_a_region_can_hold():
    notebook = Notebook()
    notebook.run("import os\ndef square(x):\n    return x * x")
    notebook.run("def key(x):\n    return -x")
    notebook.run("""
        def run(n):
            s = 0
            for i in range(n):
                s += square(i)
                sorted((1, 2), key=key)
                if i == 90:
                    os.getcwd()
            return s
    """)
    notebook.run("run(100)")
    report = describe(notebook.session)
    assert json.loads(json.dumps(report)) == report
    assert (report["mode"], report["unsupported"], report["errors"]) == ("eager", "", [])

    (spot,) = (spot for spot in report["spots"] if spot["name"] == "run")
    (region,) = spot.pop("regions")
    where = {"name": "run", "cell": "cell 3"}
    assert spot == where | {"line": 3, "kind": "loop", "state": "native", "verdict": ""}
    assert (region["retired"], region["entries"]) == (False, 2)
    assert region["seconds"] > 0 < region["compile_seconds"]
    assert region["inlined"] == [{"name": "square", "cell": "cell 1", "line": 2}]
    assert region["referred"] == [{"name": "key", "cell": "cell 2", "line": 1}]
    assert {(line["name"], line["line"], bool(line["reason"])) for line in region["host"]} == {
        ("run", 5, True)
    }
    assert region["exits"] == [where | {"line": 7, "reason": Reason.UNSEEN.value, "count": 1}]


def test_a_function_that_is_partitioned_on_its_own():
    notebook = Notebook()
    notebook.run("def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)")
    notebook.run("for i in range(6): fib(i)")
    notebook.run("fib(5)")
    found = [(s["name"], s["line"], s["kind"], s["state"]) for s in describe(notebook.session)["spots"]]
    assert found == [("fib", 1, "function", "native"), ("<module>", 1, "loop", "native")]


def test_a_region_that_kept_exiting_is_retired():
    notebook = Notebook()
    notebook.run("import os\nfor i in range(200):\n    if i > 100: os.getcwd()")
    (spot,) = describe(notebook.session)["spots"]
    assert [(region["retired"], len(region["exits"])) for region in spot["regions"]] == [
        (False, 0),
        (True, 1),
    ]


def test_a_compiler_error_and_its_verdict(monkeypatch):
    def broken(*_):
        raise ValueError("broken on purpose")

    monkeypatch.setattr(hot_spot, "round_two", broken)
    notebook = Notebook("auto")
    notebook.run("import time\nfor i in range(250): time.sleep(0.002)")
    report = describe(notebook.session)
    ((error,), (spot,)) = report["errors"], report["spots"]
    assert (error["cell"], error["line"]) == ("cell 1", 2)
    assert "broken on purpose" in error["traceback"]
    assert (spot["state"], spot["regions"]) == ("bytecode", [])
    assert "the compiler failed" in spot["verdict"]


def test_outside_ipython_it_is_empty(tmp_path):
    script = "import cellgraph, json, sys; print(json.dumps([cellgraph.report(), 'IPython' in sys.modules]))"
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(printed.stdout) == [
        {"mode": "off", "unsupported": "", "errors": [], "spots": []},
        False,
    ]
