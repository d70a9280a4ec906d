"""What a floating-point error in NumPy would do just now, by its settings and those of `warnings`."""

from __future__ import annotations

import sys
import warnings
from functools import lru_cache
from typing import Any

from ..compiler.reasons import USUAL_BUFFER, NumPyErrors


def error_state_variable() -> Any:
    core = sys.modules.get("numpy._core._multiarray_umath")
    return core and core._extobj_contextvar


@lru_cache(maxsize=8)
def _classify_error_state(state: object) -> NumPyErrors:
    """`state` is only the key of the cache: NumPy makes a new one for each change of its settings."""
    numpy = sys.modules["numpy"]
    settings, sums_by_buffer = numpy.geterr(), numpy.lib.NumpyVersion(numpy.__version__) < "2.3.0"
    if sums_by_buffer and numpy.getbufsize() != USUAL_BUFFER:
        return NumPyErrors.UNDERFLOW_MATTERS
    # A callback is given every flag that was raised, also one that is set to be ignored.
    if settings["under"] != "ignore" or "call" in settings.values():
        return NumPyErrors.UNDERFLOW_MATTERS
    return NumPyErrors.IGNORED if set(settings.values()) == {"ignore"} else NumPyErrors.CHECK_RESULTS


def numpy_errors_now() -> NumPyErrors:
    variable = error_state_variable()
    return _classify_error_state(variable.get()) if variable else NumPyErrors.CHECK_RESULTS


@lru_cache(maxsize=8)
def _only_warns(state: object) -> bool:
    return set(sys.modules["numpy"].geterr().values()) <= {"ignore", "warn"}


def warnings_are_inert() -> bool:
    """Whether a floating-point error in NumPy can neither raise nor call the user's code."""
    if not (variable := error_state_variable()) or not _only_warns(variable.get()):
        return False
    module = vars(warnings)
    if any(
        module.get(name) is not module.get(f"_{name}_orig", False)
        for name in ("showwarning", "formatwarning")
    ):
        return False
    # A stream of the notebook's own could look at an array as the warning is written.
    if type(sys.stderr).__module__ == "__main__" or getattr(sys.stderr, "closed", False):
        return False
    filters = module["_get_filters"]() if "_get_filters" in module else module.get("filters")
    return (
        type(filters) is list
        and module.get("defaultaction") != "error"
        and all(
            type(rule) is tuple and len(rule) == 5 and (rule[0] != "error" or not _may_match(rule[2]))
            for rule in filters
        )
    )


def _may_match(category: Any) -> bool:
    return type(category) is not type or issubclass(RuntimeWarning, category)
