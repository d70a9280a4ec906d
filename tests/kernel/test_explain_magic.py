"""`%explain`, the newer options of `%graph` and completion, in a real kernel."""

import re

import pytest

SPIN = "def spin(n):\n    s = 0\n    for i in range(n):\n        s += i\n    return s"
LOOP = "s = 0\nfor i in range(50):\n    s += i"


def marks(kernel, request="%explain"):
    """The number, the mark and the code of each listed line."""
    shown = kernel.run(request).shown
    return [
        (int(n), mark, code)
        for n, mark, code in re.findall(r"(?m)^ *(\d+) (\w*) .*?\| (.*?)(?:  #.*)?$", shown)
    ]


@pytest.mark.parametrize("head", ["", "%%time\n", "%%time\n\n", "%%timeit -n1 -r1\n"])
def test_lines_are_numbered_as_in_the_cell(kernel, head):
    assert kernel.run(head + LOOP).native
    first = head.count("\n") + 1
    expected = list(zip(range(first, first + 3), ("host", "native", "native"), LOOP.split("\n"), strict=True))
    assert [line for line in marks(kernel) if line[1]] == expected


@pytest.mark.parametrize(
    "line", ["%time spin(50)", "%timeit -n1 -r1 spin(50)", "%timeit -n1 -r1 spin(50)\n%graph"]
)
def test_a_magic_is_listed_as_it_was_typed(kernel, line):
    kernel.run(SPIN)
    kernel.run(f"x = 1\n{line}")
    found = marks(kernel)
    assert found[:2] == [(1, "host", "x = 1"), (2, "host", line.partition("\n")[0])]
    assert (4, "native", "        s += i") in found
    assert marks(kernel) == found


def test_a_cell_that_runs_many_others_keeps_few_of_their_trees(kernel):
    kernel.run(SPIN)
    kernel.run(
        """
        import ast, gc
        for n in range(1000):
            get_ipython().run_cell(f"x = +{n}")
        get_ipython().run_cell("y = spin(50)")
        kept = sum(type(thing) is ast.UnaryOp for thing in gc.get_objects())
        """
    )
    codes = [code for _, _, code in marks(kernel)]
    assert "y = spin(50)" in codes
    assert any(code.startswith("kept = ") for code in codes)
    assert kernel.run("%graph --stage lowered").shown
    assert int(kernel.run("kept").result) < 500


def test_a_profiler_is_named_as_the_cause(kernel):
    kernel.run(SPIN + "\n%config CellGraph.mode = 'auto'")
    kernel.run("%prun -q spin(2_000_000)")
    assert "ran in Python: nothing is compiled under `%prun`" in kernel.run("%explain").shown


def test_a_function_is_explained_by_name(kernel):
    kernel.run(SPIN + "\nspin(50)")
    assert [mark for _, mark, _ in marks(kernel, "%explain spin")] == ["", "host", "native", "native", "host"]


@pytest.mark.parametrize(
    ("source", "forms"),
    [
        ("%explain", set()),
        ("%graph --diff lowered round2 spin(3)", set()),
        ("%graph spin --diff=round1 round2", set()),
        ("%graph --list --svg", {"image/svg+xml"}),
        ("%%graph --svg\ny = spin(30)", {"image/svg+xml"}),
    ],
)
def test_each_view_has_text_and_html(kernel, source, forms):
    kernel.run(SPIN)
    ran = kernel.run(source)
    (display,) = ran.displays
    assert display.keys() == {"text/plain", "text/html", *forms}
    assert (ran.stdout, ran.stderr) == ("", "")


def test_the_function_gives_what_the_magic_shows(kernel):
    kernel.run(SPIN + "\nimport cellgraph")
    assert kernel.run("cellgraph.graph(spin, 3)").result == kernel.run("%graph spin(3)").shown


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("%explain nothing", "spin"),
        ("%explain len", "spin"),
        ("%explain spin(3)", "only the name"),
        ("%explain --svg", "only the name"),
        ("%graph --diff round1", "two stages"),
        ("%graph --diff round1 spin", "choose from lowered"),
        ("%graph --svg --diff round1 round2", "no other option"),
        ("%graph --svg --stage asm spin", "draws only"),
    ],
)
def test_a_bad_request_gets_one_line(kernel, source, hint):
    kernel.run(SPIN)
    (line,) = kernel.run(source, ok=False).stderr.splitlines()
    assert line.startswith("UsageError: ")
    assert hint in line


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("%explain spi", ["spin"]),
        ("%explain Spinner.t", ["Spinner.turn"]),
        ("x = 1\n%graph --svg spi", ["spin"]),
        ("%graph --s", ["--stage", "--svg"]),
        ("%graph --stage ro", ["round1", "round2"]),
        ("%graph --stage=l", ["llvm", "lowered"]),
        ("%graph --diff lowered ro", ["round1", "round2"]),
        ("%graph --diff lowered round2 spi", ["spin"]),
    ],
)
def test_completion(kernel, typed, completed):
    kernel.run(SPIN + "\nspider = 1\nclass Spinner:\n    def turn(self): pass")
    reply = kernel.client.complete(typed, reply=True, timeout=120)["content"]
    stem = re.sub(r"[\w.-]*$", "", typed)
    assert sorted(typed[: reply["cursor_start"]] + match for match in reply["matches"]) == [
        stem + w for w in completed
    ]
