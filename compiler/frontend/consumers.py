"""What `sum`, `min`, `sorted` and their kin do with each item, as source for a comprehension's function."""

from __future__ import annotations

import ast
import collections
import math
import sys
from typing import Any

from ..ir.types import DONE_VALUE
from ..ops.builtin_functions import in_turn
from ..ops.generators import resumable
from . import means

#: A constant that stands for `Helpers`.
HELPERS = "\0helpers"


class Helpers:
    """Builtins that the user cannot rebind."""

    bool, complex, float, int, issubclass, type = bool, complex, float, int, issubclass, type
    abs, dict, min, max, set, sorted, tuple = abs, dict, min, max, set, sorted, tuple
    StopIteration, Counter, in_turn = StopIteration, collections.Counter, staticmethod(in_turn)
    iter, DONE, Moved = iter, DONE_VALUE, type("Moved", (BaseException,), {})
    fsum, isinstance, list, next, sum = math.fsum, isinstance, list, next, sum
    resumable = staticmethod(resumable)
    len, condense, plain_mean = len, staticmethod(means.condense), staticmethod(means.plain_mean)
    #: Set when the notebook is first seen to use it, since importing it takes a while.
    mean: Any = None
    index, count = sys.modules["_operator"].index, vars(collections)["_count_elements"]


# In these, `_1` is what has been gathered, `_2` the item, and `H` the helpers.
_SETTLE = "if _4 == 1 and _3 and _3 - _3 == 0: _1 = _1 + _3"
_IS_WORD = "-0x7FFFFFFFFFFFFFFF - 1 <= {} <= 0x7FFFFFFFFFFFFFFF"
#: From 3.12 `sum` adds small ints (phase 0), then floats with a correction in `_3` (1), then anything (2).
_COMPENSATED_SUM = (
    "_1 = _4 = 0; _3 = 0.0",
    f"""
if _4 == 1 and H.type(_2) is H.float:
    _5 = _1 + _2
    _3 = _3 + ((_1 - _5) + _2 if H.abs(_1) >= H.abs(_2) else (_2 - _5) + _1)
    _1 = _5
elif H.type(_2) is H.int or H.type(_2) is H.bool:
    if _4 == 1 and not {_IS_WORD.format("_2")}:
        {_SETTLE}
        _4 = 2
    _1 = _1 + _2
    if _4 == 0 and not ({_IS_WORD.format("_1")} and {_IS_WORD.format("_2")}): _4 = 2
elif _4 == 1 and H.issubclass(H.type(_2), H.int) and {_IS_WORD.format("H.index(_2)")}:
    _1 = _1 + H.index(_2)
else:
    {_SETTLE}
    _1 = _1 + _2
    _4 = 1 if _4 == 0 and H.type(_1) is H.float else 2""",
    f"{_SETTLE}\nreturn _1",
)

#: From 3.14 ints are corrected for too, and a complex total (phase 3) is `_1` and `_i`, with `_3` and `_8`.
#: Until then `_i` is None, so that types alone show a gradient that it need not look at that phase.
_CORRECTED = (
    "_5 = {0} + _6; {1} = {1} + (({0} - _5) + _6 if H.abs({0}) >= H.abs(_6) else (_6 - _5) + {0}); {0} = _5"
)
_ADD_REAL = _CORRECTED.format("_1", "_3")
_SETTLE_BOTH = """if _4 == 1 or _4 == 3:
        if _3 and _3 - _3 == 0: _1 = _1 + _3
        if _i is not None: _1 = H.complex(_1, _i + _8 if _8 and _8 - _8 == 0 else _i)"""
_BEGIN_COMPLEX = (
    "if _4 != 2 and H.type(_1) is H.complex and H.isinstance(_1, H.complex):"
    " _4 = 3; _i = _1.imag; _1 = _1.real; _3 = _8 = 0.0"
)
_COMPLEX_SUM = (
    "_1 = _4 = 0; _3 = _8 = 0.0; _i = None",
    f"""
if _4 == 1 and H.type(_2) is H.float:
    _6 = _2; {_ADD_REAL}
elif _4 == 0 and H.type(_1) is H.int and H.type(_2) is H.bool:
    _1 = _1 + _2
    if not {_IS_WORD.format("_1")}: _4 = 2
elif _4 == 0 and H.type(_1) is H.int and H.type(_2) is H.int:
    _1 = _1 + _2
    if not ({_IS_WORD.format("_1")} and {_IS_WORD.format("_2")}): _4 = 2
elif _4 == 2:
    _1 = _1 + _2
elif _i is not None and H.type(_2) is H.complex:
    _6 = _2.real; {_ADD_REAL}
    _6 = _2.imag; {_CORRECTED.format("_i", "_8")}
elif _4 != 0 and H.issubclass(H.type(_2), H.int):
    _6 = H.float(_2 if H.type(_2) is H.int else H.index(_2)); {_ADD_REAL}
elif _i is not None and H.issubclass(H.type(_2), H.float):
    _6 = _2 if H.type(_2) is H.float else H.float.__float__(_2); {_ADD_REAL}
else:
    {_SETTLE_BOTH}
    _1 = _1 + _2
    if _i is not None: _4 = 2; _i = None
    elif _4 == 0 and H.type(_1) is H.float: _4 = 1
    el{_BEGIN_COMPLEX}
    else: _4 = 2""",
    f"{_SETTLE_BOTH}\nreturn _1",
)

#: Adds `_5` to a variable, and leaves in `_5` exactly what was lost in rounding.
_TWO_SUM = "_4 = {0} + _5; _8 = _4 - {0}; _5 = ({0} - (_4 - _8)) + (_5 - _8); {0} = _4"
#: `fsum` converts each item, and overflows, as it goes. The exact sum is that of three floats and a list.
_EXACT_SUM = (
    "_1 = []; _3 = []; _a = _b = _c = 0.0; _huge = False",
    f"""
_5 = _2 if H.type(_2) is H.float else H.fsum((_2,))
if -1e280 < _5 < 1e280 and not _huge:
    {"; ".join(map(_TWO_SUM.format, ("_a", "_b", "_c")))}
    if _5: _1.append(_5)
elif _5 - _5 == 0.0:
    _huge = True
    _1.append(_5)
    H.fsum([_c, _b, _a] + _1)
else:
    _3.append(_5)
    _1 = []; _a = _b = _c = 0.0""",
    "return H.fsum(_3 or [_c, _b, _a] + _1)",
)


def _extreme(name: str, beats: str) -> tuple[str, str, str]:
    step = f"if not _3: _1 = _2; _3 = True\nelif _2 {beats} _1: _1 = _2"
    return "_1 = None; _3 = False", step, f"if not _3: H.{name}(())\nreturn _1"


def gathering(last: str) -> tuple[str, str, str]:
    return "_1 = []", "_1.append(_2)", f"return {last}"


#: For each consumer: its start, its step and its end.
STEPS: dict[Any, tuple[str, str, str]] = {
    any: ("pass", "if _2: return True", "return False"),
    all: ("pass", "if not _2: return False", "return True"),
    min: _extreme("min", "<"),
    max: _extreme("max", ">"),
    list: gathering("_1"),
    tuple: gathering("H.tuple(_1)"),
    sorted: gathering("H.sorted(_1)"),
    set: ("_1 = H.set()", "_1.add(_2)", "return _1"),
    dict: ("_1 = {}", "_1[_2[0]] = _2[1]", "return _1"),
    next: ("pass", "return _2", "return H.next(H.iter(()))"),
    math.prod: ("_1 = 1", "_1 = _1 * _2", "return _1"),
    math.fsum: _EXACT_SUM,
    collections.Counter: ("_9 = {}", "H.count(_9, (_2,))", "return H.Counter(_9)"),
}
#: Only a `Counter`'s function has this variable.
COUNTS = ".9"
_KEY = "_2 if _7 is None else _7(_2)"


def _extreme_by_key(name: str, beats: str) -> tuple[str, str, str]:
    step = f"_5 = {_KEY}\nif not _3 or _5 {beats} _4: _1 = _2; _4 = _5; _3 = True\n_5 = None"
    return "_1 = _4 = None; _3 = False", step, f"return _1 if _3 else H.{name}(())"


#: The same, given `key=_7`. `sorted` has all its items before it asks for a key.
BY_KEY: dict[Any, tuple[str, str, str]] = {
    min: _extreme_by_key("min", "<"),
    max: _extreme_by_key("max", ">"),
    sorted: (
        *gathering("")[:2],
        f"_3 = []\nfor _2 in _1: _3.append({_KEY})\nreturn H.sorted(_1, key=H.in_turn(_3), reverse={{}})",
    ),
}
if sys.version_info < (3, 14):
    STEPS[sum] = _COMPENSATED_SUM if sys.version_info >= (3, 12) else ("_1 = 0", "_1 = _1 + _2", "return _1")
elif sys.version_info < (3, 15):
    STEPS[sum] = _COMPLEX_SUM
#: The same, given a second operand `_7`: a start, or a default.
GIVEN_ONE: dict[Any, tuple[str, str, str]] = {
    next: ("pass", "return _2", "return _7"),
    **{known: ("_1 = _7; _3 = False", STEPS[known][1], "return _1") for known in (min, max)},
}
#: The builtin refuses to start from text.
_STARTED_SUM = f"""
_1 = _7; _3 = 0.0
_4 = 1 if H.type(_7) is H.float else 0 if H.type(_7) is H.int and {_IS_WORD.format("_7")} else 2
if _4 == 2 and H.type(_7) is not H.list: H.sum((), _7)"""
if STEPS.get(sum) is _COMPLEX_SUM:
    _STARTED_SUM += f"\n_8 = 0.0; _i = None\nif H.type(_7) is H.complex: _4 = 0\n{_BEGIN_COMPLEX}"
if sum in STEPS:
    GIVEN_ONE[sum] = (_STARTED_SUM, *STEPS[sum][1:])
#: What these do with an item `_6` and their function `_7`. Its `StopIteration` looks like their end.
ADAPTERS = {
    map: "try: _6 = _7(_6)\nexcept H.StopIteration: break",
    filter: "try:\n if not _7(_6): continue\nexcept H.StopIteration: break",
}
DISPLAYS = {
    ast.ListComp: STEPS[list],
    ast.SetComp: STEPS[set],
    ast.DictComp: ("_1 = {}", "_1[_3] = _2", "return _1"),
}


def levels_of(consumer: Any) -> int:
    """What it takes from the recursion limit. Before 3.12 some calls in C count too."""
    in_python = 2 * (consumer is not None and consumer in (Helpers.mean, collections.Counter))
    return in_python + (sys.version_info < (3, 12) and consumer in (min, max, any, all, collections.Counter))
