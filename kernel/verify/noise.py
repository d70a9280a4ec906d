"""Mask what differs between two runs on the stock kernel too."""

import re

_DURATION = r"(?:[\d.e+-]+ ?(?:[mnu\xb5\u03bc]?s|min|h|d)\b ?)+"
_SPREAD = rf"{_DURATION}(?:\xb1|\+-) {_DURATION}"


def _rules(*pairs: tuple[str, str]) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern, re.MULTILINE), replacement) for pattern, replacement in pairs]


_IN_TEXT = _rules(
    (r"(?<=\bat 0x)[0-9a-fA-F]{6,}", "..."),
    (r"(?<=ipykernel_)\d+(?=[/\\])", "<pid>"),
    (r"CPU times: (?:user|total:) .*", "CPU times: ..."),
    (r"Wall time: +\d.*", "Wall time: ..."),
    (r"^(  (?:User|System) +:) +[\d.]+ s\b.*", r"\1 ..."),
    (rf"(?<![\d.]){_SPREAD}per loop \(mean [^)]*\)", "... per loop"),
    # %time and %timeit print these only when a timing passes a threshold.
    (rf"^(?:Compiler time|Compiler |Parser   ): {_DURATION}\n", ""),
    (r"^The slowest run took [\d.]+ times longer than the fastest\..*\n", ""),
    # The clock and rate of a tqdm bar, and the padding that erases a longer one.
    (r"\[\d+(?::\d\d)+(?:<[\d:?]+)?, +[\d.?]+\w* ?\w*/\w+(.*\]) *$", r"[...\1"),
)
# Fresh identifiers and dates, which widgets, pandas and plotting libraries put in HTML, SVG and JSON.
_IN_MARKUP = _rules(
    (r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b", "<id>"),
    (r"\bT_[0-9a-f]{5}", "T_<id>"),
    (r"""(?<=[#"])(?:[hmp]|image|C[0-9a-f]+_[0-9a-f]+_)[0-9a-f]{10}\b""", "<id>"),
    (r"<dc:date>[^<]*", "<dc:date>"),
)
_ABOUT_TIME = re.compile(
    r"time|timing|elapsed|took|taken|duration|speed|faster|slower|\bsec(?:ond)?s?\b|\d ?[mnu\xb5\u03bc]?s\b",
    re.IGNORECASE,
)
# With the padding before it, which depends on its width. Splitting puts the numbers at odd places.
_NUMBER = re.compile(r"( *\d+(?:\.\d*)?(?:e[+-]?\d+)?)")


def mask_text(text: str) -> str:
    return _apply(_IN_TEXT, text)


def mask_markup(markup: str) -> str:
    return _apply(_IN_MARKUP, mask_text(markup))


def _apply(rules: list[tuple[re.Pattern[str], str]], text: str) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text


def mask_own_timings(
    stock: list[str], stock_again: list[str], ours: list[str]
) -> tuple[list[str], list[str], list[str]]:
    """Mask a notebook's own timings: numbers that stock does not repeat, in lines about time."""
    if len(stock) != len(stock_again):
        return stock, stock_again, ours
    masked = list(stock), list(stock_again), list(ours)
    for index, (line, again) in enumerate(zip(stock, stock_again, strict=True)):
        if line == again or not _ABOUT_TIME.search(line):
            continue
        pairs = zip(_NUMBER.split(line), _NUMBER.split(again), strict=False)
        varying = {place for place, (one, other) in enumerate(pairs) if one != other and place % 2}
        for lines in masked:
            if index < len(lines):
                parts = enumerate(_NUMBER.split(lines[index]))
                lines[index] = "".join("..." if place in varying else part for place, part in parts)
    return masked
