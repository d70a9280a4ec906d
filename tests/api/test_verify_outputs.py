import pytest

from cellgraph.kernel.verify.compare import Comparison
from cellgraph.kernel.verify.noise import mask_markup, mask_text
from cellgraph.kernel.verify.notebook import Cell
from cellgraph.kernel.verify.outputs import Outputs
from cellgraph.kernel.verify.runner import CellRun


def shown(*messages):
    outputs = Outputs()
    for kind, content in messages:
        outputs.add(kind, content)
    return outputs.lines()


def printed(text, name="stdout"):
    return "stream", {"name": name, "text": text}


def displayed(text, kind="display_data", display_id=None):
    return kind, {"data": {"text/plain": text}, "transient": {"display_id": display_id}}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Generator(PCG64) at 0x7F00AA11", "Generator(PCG64) at 0x7F00BB22"),
        ("Wall time: 1min 3s\nCompiler : 120 ms\n", "Wall time: 4 \u03bcs\n"),
        (
            "The slowest run took 5.10 times longer than the fastest. This could mean...\n"
            "1min 2s \xb1 1e+03 ns per loop (mean \xb1 std. dev. of 7 runs, 1 loop each)\n",
            "3.1 ms +- 2 us per loop (mean +- std. dev. of 7 runs, 1,000 loops each)\n",
        ),
        ("  User   :       0.10 s.", "  User   :      12.00 s."),
        ("9/9 [01:02<00:00,  6.90s/it, loss=3]  ", "9/9 [00:00<00:00, 9000.12it/s, loss=3]"),
    ],
)
def test_noise_is_masked(one, other):
    assert mask_text(one) == mask_text(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("0xdeadbeef", "0xdeadbeee"),
        ("flag at 0x10", "flag at 0x20"),
        ("period 2.0 s", "period 2.1 s"),
        ("7CPU times: user 1 ms", "8CPU times: user 1 ms"),
        ("9/9 [00:01<00:00, 9.0it/s, loss=3]", "9/9 [00:01<00:00, 9.0it/s, loss=4]"),
        ("a" * 32, "b" * 32),
    ],
)
def test_results_that_resemble_noise_are_kept(one, other):
    assert mask_text(one) != mask_text(other)


@pytest.mark.parametrize(
    ("stock", "stock_again", "ours", "verdict"),
    [
        ("E = 3, took 10.5 s", "E = 3, took  9.25 s", "E = 3, took 2e-05 s", "same"),
        ("E = 3, took 1.5 s", "E = 3, took 1.6 s", "E = 4, took 0.1 s", "different"),
        ("time 1.5|E = 3", "time 1.6|E = 3", "time 0.1|E = 4", "different"),
        ("time 1.5|E = 3", "time 1.6|E = 3", "time 0.1", "different"),
        ("time 1.5", "time 1.5", "time 1.6", "different"),
        ("E = 1", "E = 2", "E = 3", "unrepeatable"),
        ("time heads", "time tails", "time edge", "unrepeatable"),
        ("time 1", "time 2|more", "time 3", "unrepeatable"),
    ],
)
def test_a_second_stock_run_excuses_only_what_it_does_not_repeat(stock, stock_again, ours, verdict):
    runs = [CellRun(text.split("|"), 1.0) for text in (stock, ours, stock_again)]
    assert Comparison(Cell(1, "f()", "f()"), *runs).verdict == verdict


def test_markup_loses_its_fresh_identifiers_and_keeps_its_values():
    assert mask_markup('<td id="T_0a1b2_row0">3.5</td>') == '<td id="T_<id>_row0">3.5</td>'


def test_streams_are_joined_however_they_were_flushed_but_keep_their_place_among_displays():
    lines = shown(printed("w\n", "stderr"), printed("a"), printed("b\n"), displayed("1"), printed("c\r\n"))
    assert lines == ["stderr: w", "stdout: ab", "display: 1", "stdout: c"]


def test_only_the_last_state_of_a_redrawn_output_counts():
    wait = "clear_output", {"wait": True}
    assert shown(printed("1%\r50%\r100%\n")) == ["stdout: 100%"]
    assert shown(printed("a\n"), wait, printed("b\n"), wait) == ["stdout: b"]
    assert shown(printed("a\n"), ("clear_output", {"wait": False})) == []
    assert shown(displayed("1", display_id="x"), displayed("2", "update_display_data", "x")) == ["display: 2"]
    assert shown(displayed("2", "update_display_data", "earlier")) == ["update: 2"]


def test_a_traceback_is_reduced_to_its_frames_outside_installed_packages():
    traceback = [
        "\x1b[36mCell\x1b[39m In[2], line 3\n----> 3 f()",
        "File ~/env/site-packages/lib.py:10, in call(f)\n---> 10 f()",
        "File ~/my work/model.py:7, in f()",
        '  |   File "/tmp/ipykernel_12/34.py", line 1, in g',
    ]
    assert shown(("error", {"ename": "KeyError", "evalue": "1", "traceback": traceback})) == [
        "traceback: Cell In[2], line 3",
        "traceback: File ~/my work/model.py:7, in f()",
        'traceback: File "/tmp/ipykernel_<pid>/34.py", line 1, in g',
        "error: KeyError: 1",
    ]
