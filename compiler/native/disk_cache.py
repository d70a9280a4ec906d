"""Object code on disk, so that a new process skips LLVM. Any fault here costs only a compilation.

An entry is a file named by its key, with a checksum and then the code. A key's first byte names its folder,
and each folder is bounded on its own, so that no write has to list the whole cache.
"""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

MAX_BYTES = 256 << 20
_SHARDS = 256
_SHARD, _ENTRY = re.compile(r"[0-9a-f]{2}"), re.compile(r"[0-9a-f]{64}(\.\w+\.part)?")
_CHECKSUM_BYTES = 32
_chosen = ""


def set_folder(path: str | None) -> None:
    """With none, it is `CELLGRAPH_CACHE_DIR` or the platform's. A later `chdir` does not move it."""
    global _chosen
    path = path or os.environ.get("CELLGRAPH_CACHE_DIR")
    _chosen = os.path.abspath(os.path.expanduser(path)) if path else platformdirs.user_cache_dir("cellgraph")


def folder() -> Path:
    if not _chosen:
        set_folder(None)
    return Path(_chosen, "objects")


def key_of(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()


def _is_private(status: os.stat_result) -> bool:
    """What is read from the cache is run, so no one else may have been able to write it."""
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _checksum(key: str, image: bytes) -> bytes:
    return hashlib.sha256(key.encode() + image).digest()


def read(key: str) -> bytes | None:
    with suppress(OSError), open(folder() / key[:2] / key, "rb") as file:
        checksum, image = file.read(_CHECKSUM_BYTES), file.read(MAX_BYTES // _SHARDS)
        if _is_private(os.fstat(file.fileno())) and checksum == _checksum(key, image):
            with suppress(OSError):
                os.utime(file.fileno())
            return image
    return None


def write(key: str, image: bytes) -> None:
    if _CHECKSUM_BYTES + len(image) > MAX_BYTES // _SHARDS:
        return  # It would push out all of its neighbours, and then itself.
    shard = folder() / key[:2]
    with suppress(OSError):
        folder().mkdir(0o700, parents=True, exist_ok=True)
        shard.mkdir(0o700, exist_ok=True)
        handle, partial = tempfile.mkstemp(".part", f"{key}.", shard)
        with suppress(OSError):
            with open(handle, "wb") as file:
                file.write(_checksum(key, image) + image)
            os.replace(partial, shard / key)
        Path(partial).unlink(missing_ok=True)
        _trim(shard)


def _entries_in(shard: Path) -> list[tuple[Path, os.stat_result]]:
    found = []
    for name in filter(_ENTRY.fullmatch, os.listdir(shard)):
        with suppress(FileNotFoundError):  # Another kernel has dropped it.
            found.append((shard / name, (shard / name).stat()))
    return found


def _trim(shard: Path) -> None:
    room = MAX_BYTES // _SHARDS
    for path, status in sorted(_entries_in(shard), key=lambda entry: -entry[1].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)


def entries() -> list[tuple[Path, os.stat_result]]:
    """Only files that are named as its own, whatever else the folder holds."""
    shards = filter(_SHARD.fullmatch, os.listdir(folder()) if folder().is_dir() else ())
    return [entry for shard in shards for entry in _entries_in(folder() / shard)]


def is_writable() -> bool:
    nearest = next(path for path in (folder(), *folder().parents) if os.path.lexists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
