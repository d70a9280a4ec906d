"""Runs one call under a tape of its own, and sweeps back over that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...compiler.gradients.parts import Part
from ..session import Session
from . import backward, memory, taped_builtins  # noqa: F401
from .shadows import Shadows
from .structure import Structure, Twin
from .tape import RECORDING, Tape, recording
from .taped import link


class TapedCall:
    def __init__(
        self,
        session: Session,
        function: Any,
        arguments: Sequence[Any],
        keywords: dict[str, Any],
        structures: dict[int, Structure],
    ) -> None:
        """`structures` has the arguments to differentiate by, by position."""
        self._tape = tape = Tape(session)
        self._name = getattr(function, "__qualname__", type(function).__name__)
        originals = [leaf for structure in structures.values() for leaf in structure.leaves]
        self._parameters = [link(backward.fresh)(leaf.thing) for leaf in originals]
        arrays = [
            pair for pair in zip(originals, self._parameters, strict=True) if type(pair[1]) is np.ndarray
        ]
        before = [leaf.thing.tobytes() for leaf, _ in arrays]
        for leaf, parameter in arrays:
            tape.originals.setdefault(id(memory.root_of(leaf.thing)), []).append(leaf.thing)
            parameter.flags.writeable = leaf.thing.flags.writeable
        for parameter in self._parameters:
            tape.hold(parameter)
        remaining = iter(self._parameters)
        twins = {n: Twin(whole, [next(remaining) for _ in whole.leaves]) for n, whole in structures.items()}
        given = [twins[n].whole if n in twins else argument for n, argument in enumerate(arguments)]
        try:
            with recording((*RECORDING.tapes, tape)):
                self.result = link(function)(*given, **keywords)
        finally:
            self._hand_on(list(twins.values()), arrays, before)
        if tape.refusal is not None:
            raise tape.refusal

    def _hand_on(self, twins: list[Twin], arrays: list[tuple[Part, Any]], before: list[bytes]) -> None:
        """What the function did to its copies happens to the arguments."""
        shared = [part for twin in twins if (part := twin.outdated())]
        shared += [leaf for (leaf, _), old in zip(arrays, before, strict=True) if leaf.thing.tobytes() != old]
        for (leaf, parameter), old in zip(arrays, before, strict=True):
            if parameter.tobytes() != old:
                others = [
                    *self._tape.used_originals,
                    *(other.thing for other, _ in arrays if other is not leaf),
                ]
                shared += [leaf] * any(np.shares_memory(leaf.thing, other) for other in others)
                link(backward.overwrite)(leaf.thing, parameter)
        for twin in twins:
            twin.hand_on()
        if shared:
            what = f"its argument's {shared[0].name}" if shared[0].name else "its argument"
            reason = f"changes {what}, which it also reaches by another name; pass a copy"
            self._tape.refuse(self._name, reason)

    def check_result(self) -> None:
        """Raise the reason why it is no real number, if the tape knows it."""
        if (error := self._tape.loss_of(self.result)) is not None:
            raise error

    def pull(self, results: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        """The gradient for each parameter. A seed of None stands for zero."""
        seeds = [
            seed if self._tape.has(result) else None for result, seed in zip(results, seeds, strict=True)
        ]
        shadows = Shadows()
        link(backward.sweep)(self._tape.entries, shadows, results, seeds)
        return [link(backward.gradient_of)(shadows, parameter) for parameter in self._parameters]
