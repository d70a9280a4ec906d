"""Flattens arithmetic, library calls, subscripts and stores."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..ir.graph import VARIES
from ..ir.op import Op
from ..ir.types import Shape
from ..ops import generic, signatures
from ..ops.derivatives import FLAT, Argument, Derivative, NoRule, summed_to
from . import inference, rules
from .abstract import KEYS, NONE, Abstract, Const, Items, Thing, constant, is_array, is_none, is_real_list
from .building import Builder
from .flat import INT, G, Kind, Role, Unsupported, Var
from .inference import kind_of, literal, variables_in

_CHEAP = frozenset({generic.ADD, generic.SUB, generic.MUL, generic.NEG, *generic.COMPARISONS})
_CHEAP_ON_INTEGERS = frozenset({generic.FLOORDIV, generic.MOD})
_MAX_FOLDED_BITS = 256


class Numerics(Builder):
    def sequence(self, value: Abstract) -> Abstract:
        """A list as it is now, as `Items` or as the variable that really holds it. Anything else as it is."""
        if isinstance(value, Thing) and value.cls is list:
            held = self.usable(self.held(value, KEYS))
            return Items(tuple(map(self.sequence, held.items)), list) if isinstance(held, Items) else held
        if isinstance(value, Items) and value.cls is not slice:
            return Items(tuple(map(self.sequence, value.items)), list if value.cls is list else tuple)
        return self.usable(value)

    def is_numeric(self, value: Abstract) -> bool:
        return (kind := kind_of(value)) is not None and kind.is_numeric

    def as_array(self, value: Abstract, dtype: Abstract = None) -> Abstract:
        """The array that a list or tuple stands for."""
        value, options = self.sequence(value), [] if dtype is None or is_none(dtype) else [dtype]
        if not is_real_list(value) and not isinstance(value, Items):
            return value
        text = f"np.array({', '.join(map(self.text, [value, *options]))})"
        if isinstance(value, Items):
            kind = inference.general("numpy.array", np.array, [value, *options], options)
            terms: list[Any] = [(leaf, f"{G}[{', '.join(map(str, at))}]") for at, leaf in _leaves(value, ())]
            return self.add(Role.COMPUTE, text, kind, terms=_real_only(terms, kind))
        if not value.kind.items or None in value.kind.shape[1:]:
            raise Unsupported("it makes an array of a list whose items it does not know")
        parts = [Var("", item, self.block) for item in value.kind.items[0].items or value.kind.items]
        dtype = inference.general("numpy.array", np.array, [Items(tuple(parts)), *options], options).dtype
        kind = Kind(frozenset({np.ndarray}), dtype, value.kind.shape)
        return self.add(Role.READ, text, kind, base=value, suffix=f"[:{self.cheap(f'len({value})')}]")

    def argument(self, value: Abstract, as_list: bool = False) -> Any:
        """As a rule sees it."""
        if as_list and isinstance(value, Items) and value.items and all(map(self.is_numeric, value.items)):
            return list(map(self.argument, value.items))
        known = VARIES if any(variables_in(value)) else literal(value)
        return Argument(self.text(value), value.kind.shape if isinstance(value, Var) else (), known)

    def _folded(self, call: Callable[..., Any], operands: Sequence[Abstract]) -> Abstract:
        if any(
            isinstance(x, Const) and type(x.value) is int and x.value.bit_length() > _MAX_FOLDED_BITS
            for x in operands
        ):
            raise Unsupported("it computes with long integers")
        try:
            with np.errstate(all="raise"):
                return constant(call(*map(literal, operands)))
        except (ArithmeticError, TypeError, ValueError) as error:
            raise Unsupported(f"it may raise {type(error).__name__}") from None

    def _with_terms(
        self,
        out: Var,
        rule: Derivative | None,
        operands: Sequence[Abstract] | None,
        given: Sequence[Abstract],
    ) -> Var:
        """Give a new step its terms. `operands` are in the rule's order, if they fit that."""
        assert out.step is not None
        if not out.kind.is_inexact or (rule is not None and rule.write is None):
            return out
        out.step.terms = [
            (var, None) for value in given for var in variables_in(value) if var.kind.is_inexact
        ]
        if rule is None or operands is None or not out.step.terms:
            return out
        described = [
            self.argument(x, as_list=rule.name in rules.JOINING and not n) for n, x in enumerate(operands)
        ]
        try:
            written = rules.terms_of(rule, Argument(G, out.kind.shape), self.argument(out), described)
        except NoRule:
            return out
        terms: list[tuple[Var, str | None]] = []
        for term, operand in zip(written, operands, strict=True):
            for text, part in (
                zip(term, operand.items, strict=True) if isinstance(term, list) else [(term, operand)]
            ):
                terms += [(var, text if var is part else None) for var in variables_in(part) if text != FLAT]
        out.step.terms = _real_only(terms, out.kind)
        return out

    def operate(self, op: Op, operands: list[Abstract]) -> Abstract:
        """An operator on numbers and arrays."""
        reference: Any = op.reference
        if all(isinstance(operand, Const) for operand in operands):
            return self._folded(reference, operands)
        if op is generic.MATMUL:
            kind = inference.general(op.name, reference, operands, ())
        else:
            kind = inference.elementwise(reference, operands)
        exponent = operands[-1]
        if op is generic.POW and int in kind.classes and isinstance(exponent, Var):
            kind = replace(kind, classes=kind.classes | {float})
        text = str(op.syntax).format(*map(self.text, operands))
        is_cheap = (
            op in _CHEAP
            or (op in _CHEAP_ON_INTEGERS and kind.is_whole and isinstance(exponent, Const))
            or (op is generic.TRUEDIV and kind.is_array)
        )
        out = self.add(Role.COMPUTE, text, kind, is_cheap=is_cheap)
        return self._with_terms(out, rules.rule_for(op.name), operands, operands)

    def apply(
        self, name: str, callee: Any, arguments: list[Abstract], keywords: dict[str, Abstract]
    ) -> Abstract:
        """A library function that changes nothing, or a draw. A string for `callee` names a method."""
        rule = rules.rule_for(name)
        if type(callee) is np.ufunc and len(arguments) > callee.nin:
            arguments, keywords = arguments[:-1], {**keywords, "out": arguments[-1]}
        if not is_none(target := keywords.get("out", NONE)):
            if "where" in keywords:
                raise Unsupported(f"{name} stores to only part of its out")
            rest = {key: value for key, value in keywords.items() if key != "out"}
            return self.overwrite(target, self.apply(name, callee, arguments, rest))
        given = list(map(self.sequence, [*arguments, *keywords.values()]))
        count, is_elementwise = len(arguments), type(callee) is np.ufunc and callee.signature is None
        is_elementwise |= name.startswith("math.") or (
            rule is not None and rule.is_elementwise and len(given) > (name == "numpy.where")
        )
        arrays = count if is_elementwise else 0 if name in _SHAPED else rule.arrays if rule else 1
        if name in rules.JOINING:
            given[0] = self._joined_parts(given[0])
        else:
            given[: min(arrays, count)] = map(self.as_array, given[: min(arrays, count)])

        def call(*values: Any) -> Any:
            function, first = (getattr(values[0], callee), 1) if isinstance(callee, str) else (callee, 0)
            return function(*values[first:count], **dict(zip(keywords, values[count:], strict=True)))

        if is_elementwise and all(isinstance(value, Const) for value in given) and name != "numpy.where":
            return self._folded(call, given)
        operands = (
            None if rule is None or rule.write is None else self._arranged(rule, callee, given, keywords)
        )
        if is_elementwise and not any(isinstance(value, Items) for value in given):
            kind = inference.elementwise(call, given)
        else:
            first_option = max(arrays, name in rules.JOINING, 2 * (name in _BINARY_FLAT))
            kind = inference.general(name, call, given, (operands or given)[first_option:])
        if not all(part.is_numeric for part in kind.items or [kind]):
            raise Unsupported(f"{name} gives neither a number nor an array")
        role = Role.EFFECT if inference.is_draw(name) else Role.COMPUTE
        text = self._spelled_call(callee, given[:count], dict(zip(keywords, given[count:], strict=True)))
        out = self.add(role, text, kind, shares=_may_be_viewed(name, rule, given, "copy" in keywords))
        return self.unpacked(self._with_terms(out, rule, operands, given))

    def _spelled_call(self, callee: Any, arguments: list[Abstract], keywords: dict[str, Abstract]) -> str:
        texts = [*map(self.text, arguments), *(f"{key}={self.text(x)}" for key, x in keywords.items())]
        head = f"{_atom(texts.pop(0))}.{callee}" if isinstance(callee, str) else self.inputs.named(callee)
        return f"{head}({', '.join(texts)})"

    def _arranged(
        self, rule: Derivative, callee: Any, given: list[Abstract], keywords: dict[str, Any]
    ) -> Any:
        count = len(given) - len(keywords)
        named = {
            key: value
            for key, value in zip(keywords, given[count:], strict=True)
            if not rules.is_immaterial(callee, key, value.value if isinstance(value, Const) else value)
        }
        arranged = rules.arrange(rule, [*given[:count], *named.values()], tuple(named))
        if arranged is None or any(
            isinstance(x, Items) and any(variables_in(x)) for x in arranged[: rule.arrays]
        ):
            raise Unsupported(f"{rule.name} has unusual arguments")
        return [constant(x.key) if isinstance(x, signatures.Default) else x for x in arranged]

    def _joined_parts(self, parts: Abstract) -> Items:
        if not isinstance(parts, Items):
            raise Unsupported("it joins a list whose length varies")
        return Items(tuple(map(self.as_array, parts.items)))

    def unpacked(self, var: Var) -> Abstract:
        """A real tuple is taken apart at once."""
        if tuple not in var.kind.classes:
            return var
        parts = [
            self.add(
                Role.READ,
                f"{var}[{n}]",
                kind,
                base=var,
                suffix=f"[{n}]",
                shares=[var] * kind.is_array,
                is_cheap=True,
            )
            for n, kind in enumerate(var.kind.items)
        ]
        return Items(tuple(parts))

    def extent(self, array: Var, axis: int) -> Abstract:
        known = array.kind.shape[axis]
        return Const(known) if known is not None else self.cheap(f"{array}.shape[{axis}]", INT)

    def _subscript(self, array: Var, index: Abstract) -> tuple[str, Shape, bool, bool]:
        """Its text and shape, whether it copies, and whether it may name an element twice."""
        is_tuple = isinstance(index, Items) and index.cls is tuple
        parts = [
            x if isinstance(x, Items) and x.cls is slice else self.as_array(x)
            for x in (index.items if is_tuple else [index])
        ]
        shape, is_fancy = inference.indexed(array.kind.shape, parts)
        repeats = any(isinstance(x, Var) and x.kind.is_array and x.kind.letters != {"b"} for x in parts)
        if not shape and any(isinstance(x, Const) and x.value is ... for x in parts):
            raise Unsupported("it makes a view with no axes")
        return f"[{', '.join(map(self.index_text, parts)) or '()'}]", shape, is_fancy, repeats

    def index_text(self, part: Abstract) -> str:
        if not isinstance(part, Items):
            return self.text(part).strip("()") if isinstance(part, Const) else self.text(part)
        return ":".join(
            "" if is_none(bound) else self.index_text(bound) for bound in part.items
        ).removesuffix(":")

    def element(self, array: Var, index: Abstract) -> Var:
        suffix, shape, is_fancy, repeats = self._subscript(array, index)
        kind = replace(array.kind, shape=shape) if shape else Kind(frozenset({array.kind.dtype.type}))
        role = Role.VIEW if shape and not is_fancy else Role.READ
        return self.add(
            role, f"{array}{suffix}", kind, base=array, suffix=suffix, repeats=repeats, is_cheap=not is_fancy
        )

    def _change(
        self,
        role: Role,
        text: str,
        array: Var,
        region: Shape,
        value: Abstract,
        sign: str = "",
        **details: Any,
    ) -> None:
        if not self.is_numeric(value):
            raise Unsupported("it stores an object in an array")
        terms: list[Any] = []
        for var in variables_in(value):
            is_deeper = len(var.kind.shape) > len(region)
            term = (
                f"adjoint.summed_to({G}, {self.argument(var).dims})"
                if is_deeper
                else summed_to(G, region, self.argument(var))
            )
            terms.append((var, sign + term))
        self.add(role, text, base=array, region=region, terms=_real_only(terms, array.kind), **details)

    def store(self, array: Var, index: Abstract, value: Abstract) -> None:
        suffix, region, _, repeats = self._subscript(array, index)
        made = value.step if isinstance(value, Var) else None
        if made is not None and (made.role, made.base, made.suffix) == (Role.VIEW, array, suffix):
            return  # An augmented assignment has changed the view already.
        value = self.as_array(value)
        self._change(
            Role.STORE,
            f"{array}{suffix} = {self.text(value)}",
            array,
            region,
            value,
            suffix=suffix,
            repeats=repeats,
        )

    def scatter(self, array: Abstract, index: Abstract, value: Abstract) -> None:
        suffix, region, _, _ = self._subscript(self._writable(array), index)
        text = f"np.add.at({array}, np.s_{suffix}, {self.text(value := self.as_array(value))})"
        self._change(Role.ADD, text, array, region, value, suffix=suffix)

    def _writable(self, array: Abstract) -> Var:
        if not is_array(array):
            raise Unsupported("it writes to something that is no array with axes")
        return array

    def overwrite(self, array: Abstract, value: Abstract) -> Var:
        """Store the result of an in-place operation."""
        kind = kind_of(value)
        if (
            kind is None
            or not kind.letters <= self._writable(array).kind.letters
            or len(kind.shape) > len(array.kind.shape)
        ):
            raise Unsupported("an in-place operation changes the type or the shape")
        self.store(array, Const(...), value)
        return array

    def update(self, op: Op, array: Var, value: Abstract) -> Var:
        """An augmented assignment to an array."""
        plain, value = generic.PLAIN[op], self.as_array(value)
        if plain not in (generic.ADD, generic.SUB):
            return self.overwrite(array, self.operate(plain, [array, value]))
        inference.elementwise(operator.iadd, [self._writable(array), value])
        sign = "-" * (plain is generic.SUB)
        self._change(
            Role.ADD, f"{array}[...] {sign or '+'}= {self.text(value)}", array, array.kind.shape, value, sign
        )
        return array


#: Their first operand is a shape or a number, and no array.
_SHAPED = frozenset(
    f"numpy.{name}" for name in ("zeros", "ones", "empty", "eye", "identity", "tri", "indices")
) | {"adjoint.labels", "adjoint.last_stores"}
#: Flat functions of two arrays.
_BINARY_FLAT = frozenset(
    f"numpy.{name}"
    for name in ("searchsorted", "ndarray.searchsorted", "isclose", "allclose", "array_equal", "digitize")
) | {"adjoint.rounding_error"}


def _may_be_viewed(name: str, rule: Derivative | None, given: list[Abstract], has_copy: bool) -> list[Var]:
    """The operands whose memory a call's result may share. `has_copy` says that it was given `copy=`."""
    if name != "numpy.einsum":
        given = given[:1] if has_copy or (rule is not None and rule.may_alias) else []
    return [var for value in given for var in variables_in(value) if var.kind.is_array]


def _atom(text: str) -> str:
    return f"({text})" if text[0].isdigit() else text


def _leaves(value: Abstract, at: tuple[int, ...]) -> Any:
    if isinstance(value, Items):
        for position, item in enumerate(value.items):
            yield from _leaves(item, (*at, position))
    elif isinstance(value, Var):
        yield at, value


def _real_only(terms: list[tuple[Var, str | None]], result: Kind) -> list[tuple[Var, str | None]]:
    """Integers have no adjoints, and no rule holds for complex numbers or for a store to integers."""
    is_real = result.is_inexact and result.letters <= set("fiub")
    return [
        (var, term if is_real and "c" not in var.kind.letters else None)
        for var, term in terms
        if var.kind.is_inexact
    ]
