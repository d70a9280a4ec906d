"""Sessions that strain a compiler, each by its size. `python tests/oversized.py` times them."""

import time

from support import Notebook


def _lines(template, count):
    return "".join(template.format(k=k, name=k % 200) + "\n" for k in range(count))


def _calling(function, times):
    return f"s = 0\nfor i in range({times}): s += {function}(i)\ns"


def long_cell(lines):
    return ["x = 0.5\n" + _lines("x = abs(x * 0.5) + {k}", lines) + "x"]


def long_loop(lines, times=3000):
    return [f"x = 0.5\nfor i in range({times}):\n" + _lines(" x = x * 0.5 + {k}", lines) + "x"]


def long_function(lines, times=3000):
    return [
        "def f(x):\n" + _lines(" if x > {k}: x = v{name} = x / 2", lines) + " return x",
        _calling("f", times),
    ]


def long_expression(terms, times=30_000):
    return [f"for i in range({times}): s = " + " + ".join(f"i * {k}.5" for k in range(terms)), "s"]


def deep_nesting(depth, times=300_000):
    tests = "".join(" " * (k + 1) + f"if i > {k}:\n" for k in range(depth))
    return [f"s = 0\nfor i in range({times}):\n{tests}{' ' * (depth + 1)}s += 1\ns"]


def call_chain(cells, times=30_000):
    links = (f"def f{k + 1}(x): return f{k}(x) + 1" for k in range(cells))
    return ["def f0(x): return x", *links, _calling(f"f{cells}", times)]


def inlining_tree(levels, times=300_000):
    """Inlined whole it would have two to the power `levels` leaves, of which each call reaches one."""
    forks = (f"def f{k + 1}(x): return f{k}(x // 2) if x % 2 else f{k}(x // 2) + 1" for k in range(levels))
    return ["def f0(x): return x", *forks, _calling(f"f{levels}", times)]


SIZES = {
    long_cell: 5000,
    long_loop: 5000,
    long_function: 5000,
    long_expression: 500,
    deep_nesting: 96,
    call_chain: 200,
    inlining_tree: 40,
}


def _seconds(cells, mode):
    notebook, started = Notebook(mode), time.process_time()
    for cell in cells:
        notebook.run(cell)
    return time.process_time() - started


if __name__ == "__main__":
    _seconds(deep_nesting(1), "eager")
    print("| CPU seconds, CPython / cellgraph | full size | a quarter | half | full |\n|---|--:|--:|--:|--:|")
    for write, size in SIZES.items():
        times = ([_seconds(write(size // part), mode) for mode in ("off", "auto")] for part in (4, 2, 1))
        print(f"| {write.__name__} | {size} |", *(f"{stock:.2f} / {ours:.2f} |" for stock, ours in times))
