"""cellgraph: a Jupyter kernel that runs ordinary Python and NumPy as native code, with the same results.

The names here are the public interface. The subpackages are internal.
"""

# Nothing is imported at the top: `python -m cellgraph.kernel` runs this file while the user's folder
# is still first on the path.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = ["counters", "load_ipython_extension", "unload_ipython_extension"]


def counters() -> dict[str, int]:
    """Totals for this process."""
    from .session.counters import COUNTERS

    return dict(COUNTERS)


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """`%load_ext cellgraph`"""
    from .kernel.attachment import load

    load(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    """`%unload_ext cellgraph`"""
    from .kernel.attachment import unload

    unload(shell)
