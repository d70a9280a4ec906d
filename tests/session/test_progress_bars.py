"""A loop over a tqdm bar is native, and leaves the bar as stock Python would."""

import pytest

from cellgraph.session import progress
from support import Notebook, assert_same_as_cpython

BARS = """
    import sys, numpy as np, tqdm.asyncio, tqdm.std
    tqdm.std.tqdm.monitor_interval = 0
    class Screen:
        def write(self, text):
            if text.strip(): print("bar", text.strip())
    options = dict(file=Screen(), mininterval=1000, bar_format="{desc} {n}/{total}")
    def bar(items, cls=tqdm.std.tqdm, **more):
        return cls(items, **options | more)
"""


@pytest.fixture(autouse=True)
def no_monitor_afterwards():
    std = pytest.importorskip("tqdm.std")
    interval = std.tqdm.monitor_interval
    yield
    std.tqdm.monitor_interval = interval


@pytest.mark.parametrize(
    "head",
    [
        "i in tqdm.trange(3, 900, 3, **options)",
        "i in bar(list(range(300)), initial=7)",
        "i in bar(np.arange(300), tqdm.asyncio.tqdm)",
        "i, x in enumerate(bar(np.ones(300)), 2)",
        "i, (x, y) in bar(enumerate(zip(range(300), (1.5,) * 400)), tqdm.asyncio.tqdm, total=300)",
        "i in bar(range(300), disable=True)",
    ],
)
def test_the_last_state_is_stocks_however_the_loop_ends(head):
    source = f"""
        def f(stop):
            s = 0
            for {head}:
                s += i
                if i == stop: break
                if i == -stop: return s
                s += 1 // (i - stop - 1000)
            else:
                print("completed")
            print("after", s, i)
    """
    notebook = assert_same_as_cpython(BARS, source, "f(5000)", "f(210)", "f(-210)", "f(-790)", "f(3)")
    assert "progress.mark" in notebook.native_ops or "disable" in head
    assert not notebook.host_ops


def test_a_named_bar_closes_before_a_failed_crossing_is_handled():
    notebook = assert_same_as_cpython(
        BARS,
        """
        shown = bar(range(300))
        try:
            for i in shown:
                shown.set_description(f"{i}", refresh=i % 100 == 0)
                sorted([i, 1] if i < 250 else [i, None])
        except TypeError:
            print("caught", shown.n, shown.disable)
        """,
    )
    assert "progress.mark" in notebook.native_ops


@pytest.mark.parametrize("mode", ["eager", "interpret"])
@pytest.mark.parametrize(
    "loop",
    [
        "for i in bar(range(40), mininterval=0, miniters=1): s += i",
        "for i in bar([]): pass\nfor i in bar([5]): s += i\nfor i in range(9): pass",
        "for i, j in zip(range(30), bar(range(40))): s += i * j",
        "for i in bar(range(4)):\n for j in bar(range(50), leave=False): s += i * j",
        "a = list(range(90))\nfor i in bar(a): s += a.pop()",
        "a = iter(range(90))\nfor i in bar(a): s += next(a)",
        "a = bar(range(90))\nfor i in a:\n if i == 50: break\nfor i in a: s += i",
    ],
)
def test_unusual_bars(loop, mode):
    assert_same_as_cpython(BARS, f"s = 0\n{loop}\ns", mode=mode)


def test_the_notebook_bar_turns_red_on_a_break():
    notebook = assert_same_as_cpython(
        BARS,
        """
        import tqdm.notebook
        for stop in (100, 1000):
            shown = tqdm.notebook.tqdm(range(300), mininterval=1000, display=False)
            for i in shown:
                if i == stop: break
            widget = shown.container.children[1]
            print(shown.n, widget.value, widget.bar_style)
        """,
    )
    assert "progress.mark" in notebook.native_ops


def test_the_bar_moves_while_native_code_runs(capsys):
    notebook = Notebook()
    notebook.run(BARS)
    notebook.namespace["safepoint"] = progress.catch_up
    notebook.run(
        """
        shown, now = bar(range(300), miniters=1), 0
        shown._time, shown.start_t, shown.last_print_t = lambda: now, 0, 0
        for i in shown:
            now = i // 100 * 1000
            safepoint()
        """
    )
    counts = [int(line.split()[-1].split("/")[0]) for line in capsys.readouterr().out.splitlines()]
    assert [count // 10 for count in counts] == [0, 10, 20, 30]
    assert "progress.mark" in notebook.native_ops
