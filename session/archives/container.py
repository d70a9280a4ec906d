"""The ZIP file around an archive's members: its limits, its checksums, and writing it whole or not at all."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import re
import secrets
import shutil
import struct
import zipfile
from typing import IO, Any

import numpy as np

from ..errors import ArchiveError

FORMAT, VERSION = "cellgraph archive", 1
MANIFEST, CHECKSUMS = "manifest.json", "SHA256SUMS"
MAX_BYTES, MAX_MANIFEST_BYTES, MAX_MEMBERS = 2_000_000_000, 32 << 20, 50_000

_MAX_JSON_DEPTH, _MAX_ENTRY_BYTES = 10, 256
#: The record that ends a ZIP file, as far as the size of its directory and of its comment.
_END, _END_MARK, _ZIP64_MARK = struct.Struct("<4s8xL4xH"), b"PK\5\6", b"PK\6\7"
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)


def pack(manifest: dict[str, Any], members: dict[str, bytes]) -> bytes:
    """The same contents always give the same bytes."""
    objects = ",\n".join(json.dumps(record) for record in manifest["objects"])
    head = json.dumps({"format": FORMAT, "version": VERSION, "root": manifest["root"]})
    members = {MANIFEST: f'{head[:-1]}, "objects": [\n{objects}\n]}}\n'.encode(), **members}
    return zipped(members | {CHECKSUMS: checksums(members)})


def zipped(members: dict[str, bytes]) -> bytes:
    check_size(sum(len(data) + _MAX_ENTRY_BYTES for data in members.values()))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data)
    return buffer.getvalue()


def checksums(members: dict[str, bytes]) -> bytes:
    return "".join(
        f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members)
    ).encode()


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ArchiveError(f"an archive may not be larger than {MAX_BYTES:,} bytes")


def unpack(file: IO[bytes]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest and the other members, from the file's position to its end."""
    members = _members(_seekable(file))
    if MANIFEST not in members:
        raise ArchiveError(f"this ZIP file has no {MANIFEST}, so it is not a cellgraph archive")
    manifest = _parsed(members[MANIFEST])
    if type(manifest) is not dict or manifest.pop("format", None) != FORMAT:
        raise ArchiveError(f"its {MANIFEST} is not that of a cellgraph archive")
    if type(version := manifest.pop("version", None)) is not int or version < 1:
        raise ArchiveError("the archive has no valid version")
    if version > VERSION:
        raise ArchiveError(
            f"the archive has version {version}, and this cellgraph reads up to {VERSION}; upgrade it"
        )
    listed, found = members.pop(CHECKSUMS, b"").splitlines(), checksums(members).splitlines()
    if odd := set(listed) ^ set(found):
        name = min(odd).decode(errors="replace").rpartition("  ")[2][:80]
        raise ArchiveError(f"the archive has been altered: {name!r} does not agree with {CHECKSUMS}")
    del members[MANIFEST]
    return manifest, members


def _seekable(file: IO[bytes]) -> IO[bytes]:
    if hasattr(file, "seekable") and file.seekable():
        return file
    buffer = io.BytesIO()
    while chunk := file.read(1 << 20):
        buffer.write(chunk)
        check_size(buffer.tell())
    buffer.seek(0)
    return buffer


def _members(file: IO[bytes]) -> dict[str, bytes]:
    start = file.tell()
    check_size(size := file.seek(0, os.SEEK_END) - start)
    file.seek(start + max(size - _END.size - 20, 0))
    tail = file.read().rjust(_END.size + 20)
    # `zipfile` would read a directory of any size.
    mark, directory, comment = _END.unpack(tail[20:])
    if mark != _END_MARK or comment:
        raise ArchiveError(
            "this is not a cellgraph archive, or it is truncated: it does not end as a ZIP file"
        )
    if directory > MAX_MEMBERS * _MAX_ENTRY_BYTES or tail.startswith(_ZIP64_MARK):
        raise ArchiveError(f"an archive may not have more than {MAX_MEMBERS:,} members, or use ZIP64")
    try:
        with zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
            _check_entries(entries, size)
            return {entry.filename: archive.read(entry) for entry in entries}
    except (
        zipfile.BadZipFile,
        EOFError,
        NotImplementedError,
        OSError,
        RuntimeError,
        ValueError,
        struct.error,
    ) as error:
        raise ArchiveError(f"the archive is damaged: {str(error) or 'a member ends early'}") from None


def _check_entries(entries: list[zipfile.ZipInfo], size: int) -> None:
    if len(entries) > MAX_MEMBERS:
        raise ArchiveError(f"an archive may not have more than {MAX_MEMBERS:,} members")
    if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
        raise ArchiveError("a member is compressed, so this is not an archive as cellgraph.save wrote it")
    claimed = sum(max(entry.file_size, entry.compress_size) for entry in entries)
    if claimed > size or len({entry.filename for entry in entries}) < len(entries):
        raise ArchiveError("the archive is damaged: its members overlap, repeat or run past its end")


def _parsed(text: bytes) -> Any:
    if len(text) > MAX_MANIFEST_BYTES:
        raise ArchiveError(
            f"{MANIFEST} may not be larger than {MAX_MANIFEST_BYTES:,} bytes; use arrays for bulk"
        )
    # The parser recurses in C.
    marks = np.frombuffer(_STRING.sub(b"", text), np.uint8) | 0x20
    steps = (marks == ord("{")).view(np.int8) - (marks == ord("}")).view(np.int8)
    if np.cumsum(steps[steps != 0], dtype=np.int32).max(initial=0) > _MAX_JSON_DEPTH:
        raise ArchiveError(f"{MANIFEST} is nested more than {_MAX_JSON_DEPTH} deep")
    try:
        return json.loads(text.decode())
    except ValueError as error:
        raise ArchiveError(f"{MANIFEST} is not JSON: {error}") from None


def replace_file(path: str, data: bytes) -> None:
    """A link is followed, and an old file's permissions stay."""
    folder, name = os.path.split(target := os.path.realpath(path))
    temporary = os.path.join(folder, f".{name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.remove(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            raise OSError(error.errno, error.strerror, path) from None
        raise
