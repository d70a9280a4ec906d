"""Finds the derivative of a library callable, and asks it for its terms."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Sequence
from functools import cache
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..ir.op import OPS, Op
from ..ops import generic, library, load_array_ops, signatures
from ..ops.derivatives import DERIVATIVES, Argument, Derivative
from . import adjoints, hosted_rules  # noqa: F401

load_array_ops()

#: The globals of a rule's terms.
RULE_GLOBALS = {"np": np, "math": math, "adjoint": adjoints}
#: By the function of `operator` that each stands for.
OPERATORS: dict[Any, Op] = {op.reference: op for op in (*generic.BY_SYNTAX.values(), *generic.PLAIN)}
#: Their first operand is a sequence of arrays.
JOINING = frozenset(f"numpy.{name}" for name in ("concatenate", "stack", "vstack", "hstack", "column_stack"))
#: Other names of the same function.
_SAME = {
    "numpy.linalg.matmul": "numpy.matmul",
    "numpy.linalg.outer": "numpy.outer",
    "numpy.ndarray.is_integer": "float.is_integer",
}


def name_of(callee: Any) -> tuple[str, tuple[Any, ...]]:
    """What the tables call a library callable, or nothing; and its receiver, if it is a bound method."""
    cls = type(callee)
    if cls in (BuiltinFunctionType, MethodType) and type(receiver := callee.__self__) is not ModuleType:
        name = getattr(callee, "__name__", "")
        if type(receiver) is np.ufunc:
            return f"{name_of(receiver)[0]}.{name}", ()
        if type(receiver) is type:
            return _qualified(receiver, name), ()
        owner = next((base for base in type(receiver).__mro__ if name in vars(base)), None)
        return (_qualified(owner, name) if owner else ""), (receiver,)
    if cls is MethodDescriptorType:
        return _qualified(callee.__objclass__, callee.__name__), ()
    if found := library.true_name(callee):
        name = ".".join(found).removeprefix("builtins.")
        return _SAME.get(name) or name, ()
    if cls is FunctionType and callee.__globals__ is vars(adjoints):
        return f"adjoint.{callee.__name__}", ()
    home = callee.__globals__.get("__name__", "") if cls is FunctionType else ""
    if cls is np.ufunc or home.startswith("scipy."):
        special, name = vars(sys.modules.get("scipy.special", sys)), getattr(callee, "__name__", "")
        return (f"scipy.special.{name}" if special.get(name) is callee else ""), ()
    return "", ()


def _qualified(cls: type, name: str) -> str:
    owner = "numpy.ndarray" if issubclass(cls, np.generic) else f"{cls.__module__}.{cls.__qualname__}"
    found = f"{owner}.{name}".removeprefix("builtins.")
    return _SAME.get(found) or found


@cache
def _signature(derivative: Derivative) -> Any:
    """Whatever has the list of parameters."""
    return derivative if derivative.parameters else OPS[derivative.name]


def arrange(derivative: Derivative, operands: Sequence[Any], keywords: Sequence[str]) -> list[Any] | None:
    """As `signatures.arrange`."""
    signature = _signature(derivative)
    return signatures.arrange(signature, operands, keywords) if signature.parameters else list(operands)


def is_immaterial(callee: Any, keyword: str, value: Any) -> bool:
    """Whether a keyword says only how the result is stored, so that the rule need not hear of it."""
    if callee is np.array or type(callee) is np.ufunc:
        return keyword in ("dtype", "order", "subok", "casting", "copy")
    return (keyword == "out" and value is None) or (keyword == "copy" and callee is not np.nan_to_num)


def terms_of(derivative: Derivative, g: Argument, out: Argument, operands: Sequence[Any]) -> list[Any]:
    """One term for each operand. It may raise `NoRule`."""
    assert derivative.write is not None
    written = derivative.write(g, out, *operands)
    terms = list(written) if type(written) is tuple else [written]
    return (terms + [None] * len(operands))[: len(operands)]


def accepts(function: FunctionType, count: int, keywords: Sequence[str]) -> bool:
    """Whether a definition takes `count` operands, of which the last have these keywords."""
    try:
        _parameters(function).bind(*range(count - len(keywords)), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


_parameters = cache(inspect.signature)


def rule_for(name: str) -> Derivative | None:
    return DERIVATIVES.get(name)
