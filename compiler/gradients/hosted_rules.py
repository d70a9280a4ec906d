"""The derivatives of library functions that have no op, because only the host runs them."""

from __future__ import annotations

import string

from ..ops import derivatives
from ..ops.derivatives import Adjoints, Argument, NoRule, moved, rule, summed_to, transposed

derivatives.flat(
    """argwhere argpartition digitize tri triu_indices tril_indices indices isscalar iscomplexobj isrealobj
    result_type finfo imag fix isin shares_memory may_share_memory linalg.matrix_rank nanargmax nanargmin""",
    "numpy",
)
derivatives.flat("determinant_sign rounding_error labels last_stores", "adjoint")
rule("numpy.ndarray.__copy__", "self")(lambda g, *_: g.text)
rule("numpy.ndarray.__deepcopy__", "self, memo")(lambda g, *_: g.text)
rule("numpy.ndarray.conj numpy.ndarray.conjugate", may_alias=True)(lambda g, *_: g.text)
rule("adjoint.exact_sum", "items")(lambda g, out, items: f"np.full({items.dims}, {g})")
rule("adjoint.eigenvalues numpy.linalg.eigvalsh", "a")(lambda g, out, a: f"adjoint.by_eigenvalues({g}, {a})")
rule("adjoint.eigenvectors", "a")(lambda g, out, a: f"adjoint.by_eigenvectors({g}, {a}, {out})")
rule("adjoint.log_determinant", "a")(
    lambda g, out, a: f"{g}[..., None, None] * np.linalg.inv({transposed(a)})"
)
rule("numpy.broadcast_to", "array, shape", may_alias=True)(
    lambda g, out, a, _: summed_to(g.text, out.shape, a)
)
rule("numpy.moveaxis", "a, source, destination", may_alias=True)(
    lambda g, out, a, source, destination: f"np.moveaxis({g}, {destination}, {source})"
)
derivatives.elementwise("numpy.nan_to_num", "g * np.isfinite(x)", parameters="x")


def _picking(name: str, parameters: str, may_alias: bool = False) -> None:
    @rule(f"numpy.{name}", parameters, may_alias=may_alias)
    def write(g: Argument, out: Argument, a: Argument, *options: Argument) -> Adjoints:
        return moved(g, a, f"np.{name}({', '.join(['{}', *map(format, options)])})")


_picking("tril", "m, k=0")
_picking("triu", "m, k=0")
_picking("delete", "arr, obj, axis=None")
_picking("take_along_axis", "arr, indices, axis=-1")
_picking("resize", "a, new_shape")
_picking("rot90", "m, k=1, axes=(0, 1)", may_alias=True)
_picking("lib.stride_tricks.sliding_window_view", "x, window_shape, axis=None", may_alias=True)


@rule("numpy.pad", "array, pad_width, mode='constant', *, constant_values=0")
def _pad_term(
    g: Argument, out: Argument, a: Argument, width: Argument, mode: Argument, _: Argument
) -> Adjoints:
    if mode.value not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise NoRule(f"with mode={mode.value!r}")
    return moved(g, a, f"np.pad({{}}, {width}, {mode})")


@rule("numpy.tensordot", "a, b, axes=2", arrays=2)
def _tensordot_terms(g: Argument, out: Argument, a: Argument, b: Argument, axes: Argument) -> Adjoints:
    count = axes.value
    pairs = (range(a.ndim - count, a.ndim), range(count)) if isinstance(count, int) else count
    left, right = ([side] if isinstance(side, int) else list(side) for side in pairs)
    return derivatives.contracted(g, a, b, left, right)


@rule("numpy.einsum", "subscripts, /, *operands, optimize=False", arrays=99)
def _einsum_terms(
    g: Argument, out: Argument, subscripts: Argument, _: Argument, *operands: Argument
) -> Adjoints:
    if not isinstance(subscripts.constant, str):
        raise NoRule("without a string of subscripts")
    given, arrow, result = subscripts.value.replace(" ", "").partition("->")
    spare = [letter for letter in string.ascii_letters if letter not in given]
    if not arrow:
        result = "..." * ("..." in given) + "".join(
            sorted(c for c in given if c.isalpha() and given.count(c) == 1)
        )
    batch = "".join(spare.pop() for _ in range(out.ndim - len(result.replace("...", ""))))

    def spelled(word: str, rank: int) -> str:
        return word.replace("...", batch[len(batch) - rank + len(word) - 3 :])

    words = [spelled(word, a.ndim) for word, a in zip(given.split(","), operands, strict=True)]
    result = spelled(result, out.ndim)

    def term(position: int, own: Argument) -> str:
        factors = [(result, g.text), *((words[n], a.text) for n, a in enumerate(operands) if n != position)]
        letters, unused = "", iter(spare)
        for axis, letter in enumerate(words[position]):
            if letter in letters:
                factors.append((letter + (letter := next(unused)), f"np.eye({own.extent(axis)})"))
            elif letter not in result:
                factors.append((letter, f"np.ones({own.extent(axis)})"))
            letters += letter
        inputs, values = zip(*factors, strict=True)
        product = (
            f"np.einsum('{','.join(inputs)}->{letters}', {', '.join(values)}, optimize={len(factors) > 2})"
        )
        return f"adjoint.summed_to({product}, {own.dims})"

    return None, None, *map(term, range(len(operands)), operands)


def _special(name: str, *terms: str | None) -> None:
    derivatives.elementwise(f"scipy.special.{name}", *terms, parameters=", ".join("xy"[: len(terms)]))


_special("expit", "g * out * (1 - out)")
_special("log_expit", "-g * np.expm1(out)")
_special("logit", "g / (x * (1 - x))")
_special("erf", "g * 2 / math.sqrt(math.pi) * np.exp(-x * x)")
_special("erfc", "-g * 2 / math.sqrt(math.pi) * np.exp(-x * x)")
_special("ndtr", "g / math.sqrt(math.tau) * np.exp(-0.5 * x * x)")
_special("xlogy", "g * np.log(y)", "g * x / (y + ((x == 0) & (y == 0)))")


@rule("scipy.special.logsumexp", "a, axis=None, *, keepdims=False")
def _logsumexp_term(g: Argument, out: Argument, a: Argument, axis: Argument, _: Argument) -> Adjoints:
    return f"{derivatives.with_axes(g, a, axis)} * np.exp({a} - {derivatives.with_axes(out, a, axis)})"


@rule("scipy.special.softmax", "x, axis=None")
def _softmax_term(g: Argument, out: Argument, x: Argument, axis: Argument) -> Adjoints:
    return f"{out} * ({g} - np.sum({g} * {out}, axis={axis}, keepdims=True))"


@rule("scipy.special.log_softmax", "x, axis=None")
def _log_softmax_term(g: Argument, out: Argument, x: Argument, axis: Argument) -> Adjoints:
    return f"{g} - np.exp({out}) * np.sum({g}, axis={axis}, keepdims=True)"
