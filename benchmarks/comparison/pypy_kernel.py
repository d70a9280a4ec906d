"""Runs under PyPy, which has no ipykernel: reads a cell a line, and answers with its time and output."""

import ast
import contextlib
import io
import json
import sys
import time

namespace = {"__name__": "__main__"}
for request in sys.stdin:
    shown = io.StringIO()
    start = time.perf_counter()
    *body, last = ast.parse(json.loads(request)).body
    with contextlib.redirect_stdout(shown):
        exec(compile(ast.Module(body, []), "<cell>", "exec"), namespace)
        mode = "single" if isinstance(last, ast.Expr) else "exec"
        tree = ast.Interactive([last]) if mode == "single" else ast.Module([last], [])
        exec(compile(tree, "<cell>", mode), namespace)
    print(json.dumps([time.perf_counter() - start, shown.getvalue().splitlines()]), flush=True)
