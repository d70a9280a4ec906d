"""The part of a form's builder that forms on numbers need, in scalar code and in lanes alike."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Form, Op
from ..ir.types import Atom, Number, Type
from ..reasons import NumPyErrors, Reason
from . import objects
from .builder import BIT, Builder, Reg
from .values import Native


class FormWriter(Builder, ABC):
    """A native form is called as `form(emit, *operands)`, each operand a `Native` with one atom.

    It returns the result's payload (a register or a tuple of them), a `Native`, a list for several
    results, or nothing for None. It must make all its checks before its first effect.
    """

    #: The node being written, and the types of its results for these operands.
    node: Node
    results: Sequence[Type] = ()
    numpy_errors: NumPyErrors
    #: The results whose checks for infinities are put off, by name.
    _unchecked: dict[str, tuple[Reg, Node]]

    @abstractmethod
    def exit_if(self, condition: Reg, reason: Reason = Reason.UNUSUAL) -> None: ...

    @abstractmethod
    def _dispatch_unions(
        self, forms: dict[tuple[Atom, ...], Form], operands: Sequence[Native], results: list[Type]
    ) -> list[Native]: ...

    @property
    def result(self) -> Any:
        """The atom of the only result."""
        ((atom,),) = self.results
        return atom

    def position_in(self, index: Reg, length: Reg) -> Reg:
        """An index that may count from the end, within its bounds."""
        wrapped = (index < 0).select(index + length, index)
        self.exit_if(wrapped.compare("uge", length), Reason.BOUNDS)
        return wrapped

    def load_element(self, address: Reg, element: Number) -> tuple[Reg, ...]:
        return objects.load_number(address, element)

    def store_element(self, address: Reg, parts: tuple[Reg, ...]) -> None:
        objects.store_number(address, parts)

    def check_flags(self, result: Reg, *operands: Reg, spreads: Sequence[Reg] = ()) -> Reg:
        """Leave the region where NumPy would warn about this floating-point result.

        Every such result is an infinity or a NaN. `spreads` names the operands that would make it one
        too, so their own checks can wait for this one.
        """
        if self.numpy_errors is NumPyErrors.CHECK_RESULTS:
            for operand in spreads:
                self._unchecked.pop(operand.name, None)
            self._unchecked[result.name] = (result, self.node)
        elif self.numpy_errors is not NumPyErrors.IGNORED:
            with self.when(result.is_not_finite(), rarely=True):
                inherited = self.constant(BIT, 0)
                for operand in operands:
                    inherited |= result.is_nan().select(operand.is_nan(), operand.is_not_finite())
                self.exit_if(~inherited, Reason.WARNING)
        return result

    def make(self, atom: Atom, *parts: Reg) -> Native:
        ref = self.object(objects.SINGLETONS[atom]) if atom in objects.SINGLETONS else self.null
        return Native((atom,), {atom: parts}, ref)

    def apply(self, op: Op, *operands: Native) -> Native:
        """Use another op's native forms, which must exist for these operands."""
        combinations = itertools.product(*(operand.type for operand in operands))
        forms = {atoms: form for atoms in combinations if (form := op.select(self.node, atoms))}
        result = types.union(*(form.results[0] for form in forms.values()))
        return self.dispatch(forms, operands, [result])[0]

    def dispatch(
        self, forms: dict[tuple[Atom, ...], Form], operands: Sequence[Native], results: list[Type]
    ) -> list[Native]:
        """Write one form for each combination of atoms that the operands may hold."""
        if all(len(operand.type) == 1 for operand in operands):
            return self.write_form(forms[tuple(operand.atom for operand in operands)], operands)
        return self._dispatch_unions(forms, operands, results)

    def write_form(self, form: Form, operands: Sequence[Native]) -> list[Native]:
        outer, self.results = self.results, form.results
        given = form.overload.emit(self, *operands)
        self.results = outer
        values = []
        for type_, value in zip(form.results, given if isinstance(given, list) else [given], strict=False):
            parts = () if value is None else value if isinstance(value, tuple) else (value,)
            values.append(value if isinstance(value, Native) else self.make(type_[0], *parts))
        return values
