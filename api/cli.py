"""The `cellgraph` command. Each subcommand imports what it needs, so that `--help` is quick."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

__all__ = ["main"]

_VERIFY = """\
Run notebooks on the stock kernel and then on cellgraph, and compare each cell's output and time.

Where a cell differs, stock runs again, to see whether it repeats itself. Each
run uses this interpreter and the notebook's folder, so whatever the cells do to
files happens two or three times. The notebook itself is not changed. Timings,
object addresses and temporary cell file names are masked. Lines with %graph or
%explain are left out, as are cells tagged skip-verify or skip-execution.

exit status:
  0  every cell is the same
  1  a cell differs, or cellgraph died or ran out of time
  2  no comparison: a file is no notebook, or stock did not get through it or
     did not repeat its own output"""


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
    verify.add_argument(
        "paths", type=Path, nargs="+", metavar="NOTEBOOK", help="an .ipynb file, or a folder to search"
    )
    verify.add_argument(
        "--seed", type=_seed, metavar="N", help="seed `random` and NumPy's generators before the first cell"
    )
    verify.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    verify.add_argument("--html", type=_page, metavar="FILE", help="also write a report with charts")
    verify.add_argument(
        "--timeout", type=_seconds, default=600, metavar="SECONDS", help="limit for one cell (default: 600)"
    )
    verify.set_defaults(run=_verify)

    doctor = commands.add_parser(
        "doctor",
        help="say what is compiled on this machine, and why not more",
        description="Run cellgraph's self-checks. The exit status is 1 if notebooks get no native code.",
    )
    doctor.set_defaults(run=_doctor)

    cache = commands.add_parser(
        "cache",
        help="show or empty the cache of native code",
        description="The cache is in $CELLGRAPH_CACHE_DIR, or else in the platform's cache folder.",
    )
    cache.add_argument("action", choices=("info", "clear"))
    cache.set_defaults(run=_cache)
    return parser


def _seconds(text: str) -> float:
    try:
        if (seconds := float(text)) > 0:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, not {text!r}")


def _seed(text: str) -> int:
    if text.isdecimal() and int(text) < 2**32:  # NumPy's limit.
        return int(text)
    raise argparse.ArgumentTypeError(f"expected a whole number from 0 to {2**32 - 1}, not {text!r}")


def _page(text: str) -> Path:
    """Checked before anything runs. The suffix keeps `--html *.ipynb` from overwriting a notebook."""
    path = Path(text)
    if path.suffix.lower() not in (".html", ".htm"):
        raise argparse.ArgumentTypeError(f"expected the name of an .html file to write, not {text!r}")
    if not os.path.isdir(path.parent):
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    return path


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
    from cellgraph.kernel.verify.compare import Settings, compare_notebook, exit_status
    from cellgraph.kernel.verify.errors import CannotVerify
    from cellgraph.kernel.verify.html_report import format_html
    from cellgraph.kernel.verify.json_report import format_json
    from cellgraph.kernel.verify.notebook import find_notebooks
    from cellgraph.kernel.verify.text_report import format_notebook, format_overview

    try:
        paths = find_notebooks(args.paths)
    except CannotVerify as error:
        return _fail(str(error))
    named = paths != args.paths[:1]
    outcomes = []
    for path in paths:
        outcomes.append(outcome := compare_notebook(path, Settings(args.timeout, args.seed)))
        if outcome.problem:
            _fail(outcome.problem)
        elif not args.json:
            text = format_notebook(outcome)
            print(f"{path}\n\n{text}\n" if named else text, flush=True)
    if args.json:
        print(format_json(outcomes, args.seed))
    elif len(outcomes) > 1:
        print(format_overview(outcomes))
    if args.html:
        try:
            args.html.write_text(format_html(outcomes, args.seed), "utf-8", "backslashreplace")
        except OSError as error:
            return _fail(f"cannot write {args.html}: {error.strerror}")
    return exit_status(outcomes)


def _doctor(_: argparse.Namespace) -> int:
    from cellgraph.kernel.doctor import examine

    text, is_native = examine()
    print(text)
    return 0 if is_native else 1


def _cache(args: argparse.Namespace) -> int:
    from cellgraph.compiler.native import disk_cache

    try:
        entries = disk_cache.entries()
    except OSError as error:
        return _fail(f"cannot read the cache: {error}")
    failures = []
    for path, _ in entries if args.action == "clear" else ():
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            failures.append(error)
    if failures:
        return _fail(f"cannot clear {len(failures)} of the cache's {len(entries)} entries: {failures[0]}")
    noun = "entry" if len(entries) == 1 else "entries"
    held = f"{len(entries)} {noun}, {sum(status.st_size for _, status in entries) / 2**20:.1f} MB"
    ending = "removed" if args.action == "clear" else f"at most {disk_cache.MAX_BYTES >> 20} MB"
    print(f"{disk_cache.folder()}: {held}, {ending}")
    if args.action == "info" and not disk_cache.is_writable():
        print("It cannot be written, so no more is kept.")
    return 0


def _fail(message: str) -> int:
    print(f"cellgraph: {message}", file=sys.stderr)
    return 2
