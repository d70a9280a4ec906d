"""The failure that the command line reports in one message, with no traceback."""


class CannotVerify(Exception):
    """No comparison is possible: the file is no Python notebook, or a kernel does not start."""
