"""The `cellgraph` command. Each subcommand imports what it needs, so that `--help` is quick."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

__all__ = ["main"]

_VERIFY = """\
Run a notebook on the stock kernel and then on cellgraph, and compare each cell's output and time.

Both runs use this interpreter and the notebook's folder, so whatever the cells
do to files happens twice. The notebook itself is not changed. Timings printed
by magics, object addresses and temporary cell file names are masked. Lines with
%graph or %explain are left out, as are cells tagged skip-verify or skip-execution.

exit status:
  0  every cell is the same
  1  a cell differs, or cellgraph died or ran out of time
  2  no comparison: the file is no notebook, or stock did not get through it"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A cell can print more than a console can encode.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return args.run(args)
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cellgraph", description="A Jupyter kernel that runs Python and NumPy notebooks as native code."
    )
    parser.add_argument("--version", action="version", version=f"cellgraph {version('cellgraph')}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    install = commands.add_parser(
        "install",
        help="register the kernel with Jupyter",
        description="Write a kernelspec that starts cellgraph in this interpreter, system-wide by default.",
    )
    where = install.add_mutually_exclusive_group()
    where.add_argument("--user", action="store_true", help="for the current user")
    where.add_argument(
        "--sys-prefix", action="store_const", const=sys.prefix, dest="prefix", help="in this environment"
    )
    where.add_argument("--prefix", help="under PREFIX/share/jupyter, for a Jupyter in that environment")
    install.set_defaults(run=_install)

    verify = commands.add_parser(
        "verify",
        help="compare a notebook's output and speed with the stock kernel's",
        description=_VERIFY,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    verify.add_argument("notebook", type=Path, metavar="NOTEBOOK", help="an .ipynb file")
    verify.add_argument(
        "--timeout", type=_seconds, default=600, metavar="SECONDS", help="limit for one cell (default: 600)"
    )
    verify.set_defaults(run=_verify)
    return parser


def _seconds(text: str) -> float:
    try:
        if (seconds := float(text)) > 0:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, not {text!r}")


def _install(args: argparse.Namespace) -> int:
    from cellgraph.kernel.kernelspec import install

    try:
        folder = install(user=args.user, prefix=args.prefix)
    except OSError as error:
        advice = "" if args.user or args.prefix else "; try --user or --sys-prefix"
        return _fail(f"cannot write the kernelspec: {error}{advice}")
    print(f"Installed the cellgraph kernelspec in {folder}")
    return 0


def _verify(args: argparse.Namespace) -> int:
    from cellgraph.kernel.verify.compare import compare_notebook
    from cellgraph.kernel.verify.errors import CannotVerify
    from cellgraph.kernel.verify.report import exit_status, format_report

    try:
        comparisons = compare_notebook(args.notebook, args.timeout)
    except CannotVerify as error:
        return _fail(str(error))
    print(format_report(comparisons))
    return exit_status(comparisons)


def _fail(message: str) -> int:
    print(f"cellgraph: {message}", file=sys.stderr)
    return 2
