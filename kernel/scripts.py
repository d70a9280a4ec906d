"""Hands the scripts of `%run` to the session."""

from __future__ import annotations

import threading
from types import CodeType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from ..session.session import Session


class Scripts(threading.local):
    """`safe_execfile` can be told to use the shell's compiler, which is hooked already.

    So it still does the running, and the frames and the error handling are IPython's own.
    """

    def __init__(self, shell: InteractiveShell, session: Session) -> None:
        self._shell, self._session = shell, session
        #: The globals of the script that is about to be compiled.
        self.namespace: dict[str, Any] | None = None

    def attach(self) -> None:
        vars(self._shell)["safe_execfile"] = self._execute

    def detach(self) -> None:
        vars(self._shell).pop("safe_execfile", None)

    def _execute(self, fname: Any, *where: Any, **options: Any) -> None:
        is_usual = bool(where) and where[0] is where[-1] and not options.get("shell_futures")
        if is_usual and self._session.is_active:
            self.namespace, options["shell_futures"] = where[0], True
        try:
            type(self._shell).safe_execfile(self._shell, fname, *where, **options)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        finally:
            self.namespace = None

    def prepare(self, code: CodeType, source: bytes) -> CodeType:
        namespace, self.namespace = self.namespace, None
        assert namespace is not None
        return self._session.prepare_script(code, source, namespace)
