"""Runs cells in this process, with CPython as the oracle."""

import ast
import contextlib
import io
import linecache
import re
import textwrap
import traceback
import warnings

from cellgraph.session.counters import COUNTERS
from cellgraph.session.session import Session
from cellgraph.session.views import stages

ADDRESS = re.compile(r"0x[0-9a-f]{6,}")


class Bytecode(str):
    """A cell that only sets up or shows results, and so is kept from the session."""


class Notebook:
    """A namespace and a session. Cells are compiled one statement at a time, as IPython does."""

    def __init__(self, mode="eager"):
        self.namespace = {"__name__": "__main__"}
        self.session = Session(self.namespace, mode)
        self.session.describe_cell = lambda filename: filename.strip("<>")
        self.cells, self._filenames = 0, {}

    def __getitem__(self, name):
        return self.namespace[name]

    def run(self, source, reuse=False):
        """Run a cell and return the value of its last expression.

        With `reuse`, a source that has run before keeps its file name, as it does in a kernel.
        """
        is_watched = self.session.mode != "off" and type(source) is not Bytecode
        source = textwrap.dedent(source).strip("\n") + "\n"
        self.cells += 1
        filename = f"<cell {self.cells}>"
        filename = self._filenames.setdefault(source, filename) if reuse else filename
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        self.session.begin_cell()
        statements, result = ast.parse(source).body, None
        for statement in statements:
            shown = statement is statements[-1] and isinstance(statement, ast.Expr)
            tree = ast.Expression(statement.value) if shown else ast.Module([statement], [])
            mode = "eval" if shown else "exec"
            code = compile(tree, filename, mode, dont_inherit=True)
            if is_watched:
                code = self.session.prepare(code, tree, mode)
            result = eval(code, self.namespace)
        return result

    def observe(self, source, reuse=False):
        """All that a user could see of a cell: prints, warnings, and its result or traceback."""
        printed = io.StringIO()
        with contextlib.redirect_stdout(printed), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                ending = repr(self.run(source, reuse))
            except BaseException as error:
                frames = traceback.extract_tb(error.__traceback__)[2:]
                ending = f"{error!r} at {[(frame.filename, frame.name, frame.lineno) for frame in frames]}"
        warned = [f"{w.filename}:{w.lineno} {w.category.__name__} {w.message}" for w in caught]
        return [ADDRESS.sub("0x", line) for line in (*printed.getvalue().splitlines(), *warned, ending)]

    def graph(self, text, stage="round2"):
        """What `%graph` shows for a name or a call."""
        return stages.text_of(
            stages.function_sections(self.session, *stages.find_call(self.session, text), stage)
        )

    @property
    def regions(self):
        return [region for spot in self.session.examined for region in (*spot.regions, *spot.retired)]

    @property
    def native_ops(self):
        """The names of the ops that have native forms in the regions that ran."""
        nodes = [
            node for region in self.regions if region.entries for node in region.program.graph.walk_all()
        ]
        return {node.op.name for node in nodes if node.forms}

    @property
    def host_ops(self):
        return self.host_ops_in("")

    def host_ops_in(self, function):
        """Those of the regions whose names start so."""
        graphs = [region.program.graph for region in self.regions]
        nodes = [node for graph in graphs if graph.name.startswith(function) for node in graph.body.walk()]
        return {node.op.name for node in nodes if node.host}


def assert_same_as_cpython(*cells, mode="eager", fully_native=False):
    """Run the cells twice and compare. Also checks that the mode's own tier really ran.

    `fully_native` further requires that no region crossed to the host or exited early.
    """
    stock, ours, before = Notebook("off"), Notebook(mode), dict(COUNTERS)
    expected = [stock.observe(cell) for cell in cells]
    observed = [ours.observe(cell) for cell in cells]
    assert observed == expected
    counted = {name: COUNTERS[name] - before[name] for name in COUNTERS}
    assert counted["compiler_errors"] == 0
    assert counted["interpreted_nodes" if mode == "interpret" else "native_entries"] > 0
    if fully_native:
        assert (ours.host_ops, counted["native_exits"]) == (set(), 0)
    return ours
