"""Start the kernel: `python -m cellgraph.kernel -f CONNECTION_FILE`.

Python puts the working folder first on `sys.path`, where a user's `random.py` would shadow what the
kernel imports. So it comes off before any import, and IPython puts it back where stock has it.

With `-m`, Python has already looked for `cellgraph` itself in that folder. The kernelspec therefore
uses `-c`, drops the folder and then calls `main`. `-P` would not do: it is visible in `sys.flags`,
passes to child processes, and stops IPython from putting the folder back.
"""

import sys


def _prepared() -> tuple[type, type]:
    from importlib.util import find_spec

    from cellgraph.kernel.start_up import collection_paused

    with collection_paused():
        from ipykernel.kernelapp import IPKernelApp

        from cellgraph.kernel.kernel import CellGraphKernel

    # argparse prints this name, and libraries read it to tell that they run in a notebook.
    stock_launcher = find_spec("ipykernel_launcher")
    if stock_launcher and stock_launcher.origin:
        sys.argv[0] = stock_launcher.origin
    return IPKernelApp, CellGraphKernel


def main() -> None:
    app, kernel = _prepared()
    # Stock starts under `runpy`. As deep a stack makes a recursion meet its limit at the same call.
    exec("app.launch_instance(kernel_class=kernel)", {"app": app, "kernel": kernel})


if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]
    _app, _kernel = _prepared()
    _app.launch_instance(kernel_class=_kernel)  # type: ignore[attr-defined]
