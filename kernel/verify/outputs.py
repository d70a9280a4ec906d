"""Turn a cell's output messages into lines of text that can be compared."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

from cellgraph.kernel.verify.noise import mask_markup, mask_text

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# A frame's heading, as IPython writes it and, for exception groups, as Python does.
_FRAME = re.compile(r"^[ |]*(Cell In ?\[.*|File \S.*:\d+\b.*|File \".*\", line \d+.*)$", re.MULTILINE)
_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\]")


@dataclass
class _Streams:
    """A stretch of printing. Each stream is flushed on its own timer, so their order is chance."""

    chunks: dict[str, list[str]] = field(default_factory=dict)

    def lines(self) -> list[str]:
        return [
            line
            for name, chunks in sorted(self.chunks.items())
            for line in _labelled(name, mask_text(_overwrite("".join(chunks))))
        ]


@dataclass
class _Display:
    label: str
    data: dict[str, Any]
    display_id: str | None

    def lines(self) -> list[str]:
        lines = []
        for mime, value in sorted(self.data.items()):
            text = value if isinstance(value, str) else json.dumps(value, indent=1, sort_keys=True)
            if mime == "text/plain":
                lines += _labelled(self.label, mask_text(text))
            elif mime.startswith("image/") and mime != "image/svg+xml":
                lines.append(f"{mime}: sha256 {hashlib.sha256(text.encode()).hexdigest()[:16]}")
            else:
                lines += _labelled(mime, mask_markup(text))
        return lines


@dataclass
class _Error:
    name: str
    value: str
    traceback: list[str]

    def lines(self) -> list[str]:
        headings = _FRAME.findall(_COLOUR.sub("", "\n".join(self.traceback)))
        frames = [f"traceback: {mask_text(frame)}" for frame in headings if not _INSTALLED.search(frame)]
        if self.name == "RecursionError":  # Where it strikes depends on the depth of the kernel's own stack.
            frames = frames[:1]
        return frames + _labelled("error", mask_text(f"{self.name}: {self.value}"))


class Outputs:
    """What a front end would show under one cell, given the messages added so far."""

    def __init__(self) -> None:
        self.error_name: str | None = None
        self._shown: list[_Streams | _Display | _Error] = []
        self._clear_pending = False

    def add(self, kind: str, content: dict[str, Any]) -> None:
        display_id = (content.get("transient") or {}).get("display_id")
        match kind:
            case "stream":
                self._streams().chunks.setdefault(content["name"], []).append(content["text"])
            case "execute_result":
                self._show(_Display("result", content["data"], display_id))
            case "display_data":
                self._show(_Display("display", content["data"], display_id))
            case "update_display_data":
                self._update(display_id, content["data"])
            case "error":
                self.error_name = content["ename"]
                self._show(_Error(content["ename"], content["evalue"], content["traceback"]))
            case "clear_output" if content.get("wait"):
                self._clear_pending = True
            case "clear_output":
                self._shown.clear()

    def lines(self) -> list[str]:
        return [line for output in self._shown for line in output.lines()]

    def _show(self, output: _Streams | _Display | _Error) -> None:
        if self._clear_pending:
            self._shown.clear()
            self._clear_pending = False
        self._shown.append(output)

    def _streams(self) -> _Streams:
        if self._shown and not self._clear_pending and isinstance(last := self._shown[-1], _Streams):
            return last
        self._show(streams := _Streams())
        return streams

    def _update(self, display_id: str | None, data: dict[str, Any]) -> None:
        targets = [out for out in self._shown if isinstance(out, _Display) and out.display_id == display_id]
        for target in targets:
            target.data = data
        if not targets:  # It is shown under an earlier cell, but this cell computed it.
            self._shown.append(_Display("update", data, display_id))


def _overwrite(text: str) -> str:
    """Keep the last state of each line that is redrawn, since progress bars redraw by the clock."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def _labelled(label: str, text: str) -> list[str]:
    lines = [f"{label}: {line}" for line in text.removesuffix("\n").split("\n")]
    if label in ("stdout", "stderr") and not text.endswith("\n"):
        lines[-1] += " (no newline)"
    return lines
