"""cellgraph: a Jupyter kernel that runs ordinary Python and NumPy as native code, with the same results.

The names here are the public interface. The subpackages are internal.
"""

# Nothing is imported at the top: `python -m cellgraph.kernel` runs this file while the user's folder
# is still first on the path.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable
    from typing import Any

    from IPython.core.interactiveshell import InteractiveShell

    from .session.archives.files import load, save
    from .session.errors import ArchiveError, CompileError, NotDifferentiableError
    from .session.gradients.functions import grad, hessian, jacobian, value_and_grad
    from .session.gradients.stopping import stop_gradient
    from .session.gradients.structure import named_parameters, update_parameters
    from .session.jitted import jit
    from .session.tasks import fork, wait
    from .session.tracing.functions import trace
    from .session.user_ops import op
    from .session.views.standalone import Graph

__all__ = [
    "ArchiveError",
    "CompileError",
    "NotDifferentiableError",
    "counters",
    "fork",
    "grad",
    "graph",
    "hessian",
    "jacobian",
    "jit",
    "load",
    "load_ipython_extension",
    "named_parameters",
    "op",
    "report",
    "save",
    "stop_gradient",
    "trace",
    "type_of",
    "unload_ipython_extension",
    "update_parameters",
    "value_and_grad",
    "wait",
]

#: The public names that are defined further down, by module. Each is imported when it is first used.
_ELSEWHERE = {
    "ArchiveError": "session.errors",
    "CompileError": "session.errors",
    **dict.fromkeys(("load", "save"), "session.archives.files"),
    "NotDifferentiableError": "session.errors",
    **dict.fromkeys(("grad", "hessian", "jacobian", "value_and_grad"), "session.gradients.functions"),
    **dict.fromkeys(("named_parameters", "update_parameters"), "session.gradients.structure"),
    "stop_gradient": "session.gradients.stopping",
    "fork": "session.tasks",
    "jit": "session.jitted",
    "op": "session.user_ops",
    "trace": "session.tracing.functions",
    "wait": "session.tasks",
}


def __getattr__(name: str) -> "Any":
    from importlib import import_module

    if name not in _ELSEWHERE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = globals().setdefault(name, getattr(import_module(f"{__name__}.{_ELSEWHERE[name]}"), name))
    if _ELSEWHERE[name] == "session.gradients.functions":
        import_module(f"{__name__}.session.session").start_llvm_ahead()
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *_ELSEWHERE})


def counters() -> dict[str, int]:
    """Totals for this process."""
    from .session.counters import COUNTERS

    return dict(COUNTERS)


def report() -> "dict[str, Any]":
    """What the compiler has done in this session, as data that `json.dumps` accepts.

    Later versions may add keys. The wording of reasons and verdicts may change.

    mode         "auto", "eager", "interpret" or "off"; "off" where cellgraph is not loaded
    unsupported  why nothing can be compiled on this Python, or ""
    errors       the latest bugs in the compiler, each with `cell`, `line` and `traceback`
    spots        each loop, function or run of statements that was costly enough to examine:
      name, cell, line   the function ("<module>" at a cell's top level), and where the code is
      kind               "loop", "function", or "statements" for array work outside loops
      state              "native", "compiling" or "bytecode"
      verdict            why it was last left in bytecode, or ""
      regions            its pieces of native code, newest first:
        retired                            whether it was dropped because it kept exiting
        entries, seconds, compile_seconds  how often and how long it ran, and what it cost to make
        inlined, referred                  the functions inside it, and those that it still calls or
                                           passes on, each with `name`, `cell` and `line`
        host                               the lines that it leaves to CPython, also with a `reason`
        exits                              where it stopped early, also with a `reason` and a `count`
    """
    from .session.report import describe

    return describe(_current_session())


def _current_session() -> "Any":
    import sys

    # These are imported wherever there is a session. Importing the first elsewhere would bring in IPython.
    attachment = sys.modules.get(f"{__name__}.kernel.attachment")
    scripts = sys.modules.get(f"{__name__}.session.scripts")
    return (attachment and attachment.current_session()) or (scripts and scripts.existing_session())


def graph(f: "Callable[..., Any] | str", /, *args: "Any") -> "Graph":
    """The graph of a function, which is not called.

    `graph(f)` is what `%graph f` shows, and `graph(f, x, 3)` what `%graph f(x, 3)` shows. `str()` of the
    result is that text, `.python()` gives the same graph as Python, and a notebook displays it highlighted.

    `f` may be source text. With no arguments that gives its lowered graph, and runs none of it. With
    arguments it gives the graph of the text's last function; only the imports, the definitions and the
    assignments of literals are run, in a namespace of their own.

    Raises `ValueError` if there is no graph or the arguments do not fit, and `SyntaxError` for bad text.
    """
    from .session.views.standalone import graph_of

    return graph_of(_current_session(), f, args)


def type_of(value: object) -> "Hashable":
    """The type of `value`, with everything that its containers hold. None of the value's own code runs.

    The result can be printed, compared with another and hashed. `str()` of it reads:

    int, float, str, None, function    any object: its class's name
    f64, i32, u8, b8, c128             NumPy's numbers
    array[f64, 2]                      an array's elements and rank
    list[float], dict[str, int]        also sets, deques and subclasses, each under its own name
    tuple[int, float], Point[int, int] tuples and named tuples; `tuple[int, ...]` past 16 items
    list[Optional[int]]                items of one type, and None
    list[Any]                          empty or mixed; also what contains itself, or lies over 32 deep
    Future[float]                      from `fork`; `Future[Any]` until it has a result
    type[Point]                        a class
    """
    from .compiler.ir import value_types

    return value_types.type_of(value)


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """`%load_ext cellgraph`"""
    from .kernel.attachment import load

    load(shell).complain()


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    """`%unload_ext cellgraph`"""
    from .kernel.attachment import unload

    unload(shell)
