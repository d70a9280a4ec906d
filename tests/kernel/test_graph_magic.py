import pytest

HELPER = "def force(x):\n    return -4.0 * x"
CALLER = """
    def orbit(x, n):
        for _ in range(n):
            x += 0.01 * force(x)
        return x
"""


@pytest.fixture
def helper_cell(kernel):
    number = kernel.run(HELPER).reply["execution_count"]
    kernel.run(CALLER)
    return f"cell {number}"


def test_a_call_to_another_cell_is_resolved_in_round_two(kernel, helper_cell):
    first = kernel.run("%graph --stage round1 orbit").shown
    assert "@force" in first
    assert "inlined" not in first
    second = kernel.run("%graph orbit").shown
    assert f"force, inlined from {helper_cell}" in second.partition("native region")[2]


@pytest.mark.parametrize(
    ("line", "sign"),
    [
        ("--stage lowered orbit", "global.load"),
        ("--stage=python orbit", "def orbit("),
        ("orbit(1.0, 3) --stage llvm", "fmul"),
        ("--stage asm orbit(1.0, n=3)", "region:"),
        ("orbit({'a  --b': 1.0}['a  --b'], 3)", "%x: float"),
    ],
)
def test_stages_and_calls(kernel, helper_cell, line, sign):
    shown = kernel.run(f"%graph {line}")
    assert sign in shown.shown
    assert not shown.native


def test_a_call_sees_the_locals_of_a_function(kernel, helper_cell):
    assert "%x: complex" in kernel.run("def look(z):\n    %graph force(z)\nlook(1j)").shown


@pytest.mark.parametrize(
    "source", ["orbit(1.0, 50)", "%time orbit(1.0, 50)", "%timeit -n2 -r1 orbit(1.0, 50)"]
)
def test_the_last_cell_is_shown_as_it_ran(kernel, helper_cell, source):
    assert kernel.run(source).native
    kernel.run("silently = 1", silent=True)
    shown = kernel.run("%graph").shown
    assert "the loop at line 2, as compiled" in shown
    assert f"force, inlined from {helper_cell}" in shown
    assert kernel.run("%graph").shown == shown
    assert "orbit" in kernel.run("%graph --stage lowered").shown or "timeit" in source


def test_the_cell_magic_runs_its_cell_once(kernel):
    kernel.run("s = 0")
    ran = kernel.run("%%graph\nfor i in range(100):\n    s += i\ns")
    assert ran.native
    assert ran.result == "4950"
    assert ran.shown.startswith(f"# cell {ran.reply['execution_count']}: the loop at line 1, as compiled")
    assert "def cube(x)" in kernel.run("%%graph --stage python\ndef cube(x): return x * x * x").shown
    assert kernel.evaluate("cube(2)") == 8


def test_the_cell_magic_fails_with_its_cell(kernel):
    ran = kernel.run("%%graph\n1 / 0", ok=False)
    assert (ran.reply["ename"], len(ran.tracebacks), ran.shown) == ("ZeroDivisionError", 1, "")


def test_list(kernel, helper_cell):
    rows = [row.split() for row in kernel.run("%graph --list").shown.splitlines()]
    assert ["force", *helper_cell.split(), "current"] in [[row[0], *row[2:5]] for row in rows]


@pytest.mark.parametrize(
    ("source", "choice"),
    [
        ("%graph nothing", "orbit"),
        ("%graph print", "orbit"),
        ("%graph orbit(", "orbit"),
        ("%graph orbit(1.0)", "'n'"),
        ("%graph --stage round3 orbit", "lowered, round1, round2, python, llvm, asm"),
        ("%graph --stage", "lowered"),
        ("%graph --colour", "--stage, --list"),
        ("%graph -x orbit", "--stage, --list"),
        ("%graph --list orbit", "takes no name"),
        ("%%graph orbit\nprint('ran')", "only --stage"),
        ("%%graph --stage round3\nprint('ran')", "lowered"),
    ],
)
def test_a_bad_request_gets_one_line(kernel, helper_cell, source, choice):
    ran = kernel.run(source, ok=False)
    (line,) = ran.stderr.splitlines()
    assert line.startswith("UsageError: ")
    assert choice in line
    assert (ran.shown, ran.tracebacks) == ("", [])


def test_cells_are_counted_for_a_client_that_keeps_no_history(kernel):
    number = kernel.run("pass").reply["execution_count"]
    for source in ("def near(x): return x + 1", "%%capture\npass", "def far(x): return near(x)"):
        kernel.run(source, store_history=False)
    shown = kernel.run("%graph far", store_history=False).shown
    assert shown.startswith(f"# far, from cell {number + 3}:")
    assert "@near" in kernel.run("%graph --stage round1 far", store_history=False).shown
