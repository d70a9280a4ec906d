import re

import pytest

SETUP = """
    import numpy as np
    a = np.arange(40.0)
    def bump(x):
        return x * x / (1 + x)
    """


@pytest.mark.parametrize(
    "cell",
    [
        "bump(a) - a",
        "bump(a) + a;",
        "%time bump(a) * a",
        "%%time\nb = bump(a) + 1\nb * b - a",
        "c = (a * 2 + 1\n     + a[1:])",
        "%time bump(a) + a[1:]",
    ],
)
def test_a_cell_of_array_statements_shows_what_stock_shows(kernel, stock, cell):
    def shown(kernel):
        kernel.run(SETUP)
        ran = kernel.run(cell, ok="[1:]" not in cell)
        own = "".join(ran.tracebacks).replace(ran.reply.get("evalue", "\0"), "")
        return ran.native, ran.result, re.findall(r"^Cell In\[\d+\], (line \d+)|^File (<timed.*)", own, re.M)

    (native, *ours), (_, *expected) = shown(kernel), shown(stock)
    assert ours == expected
    assert native


def test_timeit_enters_the_region_at_each_repeat(kernel):
    kernel.run(SETUP)
    assert kernel.run("%timeit -n 5 -r 2 bump(a) - 2 * a").native == 10


def test_a_stretch_is_shown_and_is_reused_when_its_cell_runs_again(kernel):
    kernel.run(SETUP)
    kernel.run("d = bump(a) * 3")
    compiled = kernel.counter("regions_compiled")
    assert kernel.run("d = bump(a) * 3").native == 1
    assert kernel.counter("regions_compiled") == compiled
    assert "the statements from line 1, as compiled" in kernel.run("%graph").shown
