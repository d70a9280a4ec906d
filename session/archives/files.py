"""The public functions, on paths and buffers."""

from __future__ import annotations

import io
import os
from types import MethodType
from typing import IO, Any

from .. import scripts
from ..errors import ArchiveError
from ..jitted import jit
from . import container, guards
from .reader import Reader
from .writer import Writer

File = str | bytes | os.PathLike[Any] | IO[bytes]


def _is_path(file: Any, method: str) -> bool:
    if isinstance(file, str | bytes | os.PathLike):
        return True
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"an archive needs a path or a binary file, not {type(file).__name__!r}")
    return False


def save(obj: Any, file: File) -> None:
    """Write a function, a gradient function or a model to a path or a binary file, with all that it reaches.

    Raises `ArchiveError`, naming the cell and line, for what an archive cannot hold. A failure of any kind
    leaves an old file at the path as it was.
    """
    is_path = _is_path(file, "write")
    try:
        data = Writer().write(obj)
    except RecursionError:
        raise ArchiveError("cannot save the object: its code is nested too deeply") from None
    try:
        Reader(*container.unpack(io.BytesIO(data)), None).read()
    except ArchiveError as error:
        raise ArchiveError(f"cannot save the object, since it would not load: {error}") from None
    if is_path:
        container.replace_file(os.fsdecode(file), data)  # type: ignore[arg-type]
    else:
        file.write(data)  # type: ignore[union-attr]


def load(file: File) -> Any:
    """The object that `save` wrote. Its functions and methods are compiled as under `jit`.

    None of the archive's code runs until it is called, and then it can only compute. Raises `ArchiveError`
    for an archive that is truncated, altered, too large or from a newer version of the format.
    """
    if isinstance(file, bytes) and file.startswith(b"PK\3\4"):
        raise TypeError("load takes a path or a binary file; wrap an archive's bytes in io.BytesIO")
    if _is_path(file, "read"):
        with open(file, "rb") as opened:  # type: ignore[arg-type]
            contents = container.unpack(opened)
    else:
        contents = container.unpack(file)  # type: ignore[arg-type]
    found = Reader(*contents, scripts.current_session()).read()
    return jit(found) if guards.is_archived(found.__func__ if type(found) is MethodType else found) else found
