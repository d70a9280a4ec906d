"""HTML for notebooks. It has no script, and takes its light or dark from the text colour around it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from importlib import resources
from typing import TYPE_CHECKING, Any, ClassVar

from pygments import lexers, token
from pygments.lexer import RegexLexer

if TYPE_CHECKING:
    from .drawing import Drawing

#: The first that contains a token gives its class.
_CLASSES = (
    (token.Generic.Error, "w"),
    (token.Comment, "c"),
    (token.Keyword.Type, "t"),
    (token.Keyword, "k"),
    (token.Operator.Word, "k"),
    (token.String, "s"),
    (token.Number, "n"),
    (token.Name.Function, "f"),
    (token.Name.Class, "f"),
    (token.Name.Builtin, "t"),
)


class _GraphLexer(RegexLexer):
    tokens: ClassVar = {
        "root": [
            (r"# host:.*", token.Generic.Error),
            (r"#.*|\b(checkpoint line \d+|recheck)", token.Comment),
            (r"""b?'(\\.|[^'\\\n])*'|b?"(\\.|[^"\\\n])*\"""", token.String),
            (r"%[\w.]+", token.Name),
            (r"@[^\s(,]+", token.Name.Function),
            (r"(?<=: )(\w+(\[[^=%\n]*\])?( \| )?)+", token.Keyword.Type),
            (
                r"(func|native region|loop|scope|if|unless|else|yield|continue|break|return|exit|pass"
                r"|finish|unreachable|fused|tiny|virtual)\b(?![.=])",
                token.Keyword,
            ),
            (r"-?\d[\d.]*(e[-+]?\d+)?j?|(True|False|None)\b", token.Number),
            (r"[\w.]+|\s+|.", token.Text),
        ]
    }


@dataclass(frozen=True, repr=False)
class Shown:
    """One thing in each form that a front end might want."""

    text: str
    html: str
    svg: str = ""

    def __repr__(self) -> str:
        return self.text

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        forms = {"text/plain": self.text, "text/html": self.html, "image/svg+xml": self.svg}
        return {kind: form for kind, form in forms.items() if form}


def page(body: str) -> str:
    style = " ".join(resources.files(__package__).joinpath("style.css").read_text("utf-8").split())
    # The last two classes keep MathJax from reading `$...$` in the user's code.
    return f'<div class="cellgraph tex2jax_ignore mathjax_ignore"><style>{style}</style>{body}</div>'


def highlighted(code: str, stage: str = "python") -> list[str]:
    """HTML for each line."""
    language = {"python": "python", "llvm": "llvm", "asm": "gas"}.get(stage)
    lexer = lexers.get_lexer_by_name(language) if language else _GraphLexer()
    lines = [""]
    for _, kind, text in lexer.get_tokens_unprocessed(code + "\n"):
        name = next((name for family, name in _CLASSES if kind in family), "")
        for position, part in enumerate(map(escape, text.split("\n"))):
            lines += [""] * bool(position)
            lines[-1] += f'<span class="cg-{name}">{part}</span>' if name and part else part
    return lines[:-1]


def listing(title: str, lines: list[str]) -> str:
    """`lines` are HTML already."""
    return f'<div class="cg-title">{escape(title)}</div><pre>{chr(10).join(lines)}</pre>'


def badge(kind: str, text: str) -> str:
    return f'<span class="cg-badge cg-{kind}">{escape(text)}</span>'


def picture(text: str, drawing: Drawing, legend: Mapping[str, str]) -> Shown:
    """`text` is for terminals."""
    key = " ".join(badge(kind, words) for kind, words in legend.items() if f'cg-{kind}"' in drawing.svg)
    note = f' <span class="cg-dim">{escape(drawing.note)}</span>' if drawing.note else ""
    # It shrinks to fit the page for as long as it stays legible, and then scrolls.
    points = int(drawing.svg.split('width="', 1)[1].partition("pt")[0])
    frame = f'<div style="min-width:{0.7 * points:.0f}pt">{drawing.svg}</div>'
    return Shown(text, page(f'<p>{key}{note}</p><div class="cg-scroll">{frame}</div>'), drawing.svg)
