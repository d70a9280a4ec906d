"""`%run` and `%autoreload`."""

import textwrap

SCRIPT = '''
    """A script."""
    from __future__ import annotations
    import sys

    def term(i: Missing):
        return 1 / (LIMIT - i)

    LIMIT, total = int(sys.argv[1]), 0.0
    for i in range(300):
        total += term(i)
    print(__name__, __doc__, total, 1 is 1)
'''


def test_scripts_are_compiled_and_fail_as_in_stock(kernel, stock, tmp_path):
    script, broken = tmp_path / "script.py", tmp_path / "broken.py"
    script.write_bytes(textwrap.dedent(SCRIPT).replace("\n", "\r\n").encode("utf-8-sig"))
    broken.write_text("x = (\n")
    for line in (f"{script} 1000", f"-i {script} 1000", f"{script} 200", f"-i {script} 200", str(broken)):
        cell = f"%run {line}\nprint(total, i, term(1))"
        ours, theirs = kernel.run(cell), stock.run(cell)
        assert (ours.stdout, ours.stderr, ours.tracebacks) == (
            theirs.stdout,
            theirs.stderr,
            theirs.tracebacks,
        )
        assert ours.native > 0 or line == str(broken)
    # The script's future does not stick to the shell.
    kernel.run("def f(x: Missing): pass\nf.__annotations__", ok=False)


def test_autoreload_is_followed(start, tmp_path):
    def write(step):
        (tmp_path / "edited.py").write_text(
            "import math\n"
            f"def f(x):\n    return math.floor(x) + {step}\n"
            "class C:\n    def run(self, n):\n        s = 0\n"
            f"        for i in range(n):  # A comment.\n            s += f(i) * {step}\n        return s\n"
        )

    write(1)
    kernel = start()
    kernel.run("%load_ext autoreload\n%autoreload 2\nfrom edited import C\nc = C()")
    for step in (1, 20, 300):
        write(step)
        outputs = kernel.run("c.run(100)")
        assert (outputs.result, outputs.native > 0) == (str((4950 + 100 * step) * step), True)
