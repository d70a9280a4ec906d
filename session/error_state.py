"""What a floating-point error in NumPy would do just now, by its settings and those of `warnings`."""

from __future__ import annotations

import sys
import warnings
from typing import Any, NamedTuple

from ..compiler.reasons import USUAL_BUFFER, NumPyErrors

_REMEMBERED_STATES = 8


class _Policy(NamedTuple):
    errors: NumPyErrors
    only_warns: bool


#: By NumPy's state, of which it makes a new one for each change of its settings.
_policies: dict[object, _Policy] = {}


def error_state_variable() -> Any:
    core = sys.modules.get("numpy._core._multiarray_umath")
    return core and core._extobj_contextvar


def _classify(numpy: Any, settings: dict[str, str]) -> NumPyErrors:
    if numpy.getbufsize() != USUAL_BUFFER:
        return NumPyErrors.UNDERFLOW_MATTERS
    # A callback is given every flag that was raised, also one that is set to be ignored.
    if settings["under"] != "ignore" or "call" in settings.values():
        return NumPyErrors.UNDERFLOW_MATTERS
    return NumPyErrors.IGNORED if set(settings.values()) == {"ignore"} else NumPyErrors.CHECK_RESULTS


def _policy_now() -> _Policy | None:
    """None until the user has imported NumPy."""
    if not (variable := error_state_variable()):
        return None
    if (policy := _policies.get(state := variable.get())) is None:
        settings = (numpy := sys.modules["numpy"]).geterr()
        policy = _Policy(_classify(numpy, settings), set(settings.values()) <= {"ignore", "warn"})
        if len(_policies) >= _REMEMBERED_STATES:
            _policies.clear()
        # A state would keep the user's callback or log alive.
        if numpy.geterrcall() is None:
            _policies[state] = policy
    return policy


def numpy_errors_now() -> NumPyErrors:
    return policy.errors if (policy := _policy_now()) else NumPyErrors.CHECK_RESULTS


def warnings_are_inert() -> bool:
    """Whether a floating-point error in NumPy can neither raise nor call the user's code."""
    if not (policy := _policy_now()) or not policy.only_warns:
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
