"""`python -m cellgraph`, the same as the `cellgraph` command."""

import sys

if __name__ == "__main__":
    # `-m` puts the working folder first, where a user's files would shadow what the command imports.
    if not sys.flags.safe_path:
        del sys.path[0]

    from cellgraph.cli import main

    sys.exit(main())
