"""Expressions that between them use every derivative rule, and seeded programs that compose them.

In an expression `s` and `t` are floats, `u`, `v` and `w` vectors, `A`, `B` and `Q` matrices and `T` has three
axes. Every element lies between 0.2 and 0.8.
"""

import random
import re
import sys

import numpy as np

SHAPES = {
    "s": (),
    "t": (),
    "u": (3,),
    "v": (3,),
    "w": (4,),
    "A": (3, 4),
    "B": (4, 3),
    "Q": (3, 3),
    "T": (2, 3, 4),
}
PRELUDE = """
import copy, math, operator, random
import numpy as np
import scipy.special as sp
I = np.array([2, 0, 2, 1])
def spd(Q): return Q @ np.swapaxes(Q, -1, -2) + np.diag(np.arange(1.0, 4.0))
"""
_SHARED = "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt fabs degrees radians"
_MATH = f"{_SHARED} asin acos atan asinh atanh erf erfc"
_NUMPY = f"""{_SHARED} arcsin arccos arctan arcsinh arctanh negative positive conjugate square reciprocal
deg2rad rad2deg nan_to_num real copy array asarray asanyarray ascontiguousarray"""
_PAIRS = """add subtract multiply divide power float_power remainder fmod arctan2 hypot logaddexp logaddexp2
maximum minimum fmax fmin copysign"""
_REDUCTIONS = "sum mean prod max min var std"


def _lines(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


RULES = {
    "operators": [
        *(
            f"{x} {sign} {y}"
            for sign in ("+", "-", "*", "/", "**", "%")
            for x, y in ("st", ("A", "u[:, None]"))
        ),
        *_lines("""
        -s; +u; abs(u - 0.5); s * w + A; A[:1] / T; s ** 2; u ** 3; u ** -0.5; 2 ** u; u ** 1 + u ** 0
        float(u[0]); (u - 1) ** np.array([2, 0, 3]); s // 0.3 + t; pow(s, t); divmod(s, t)[1]
        u * [s, 2.0, t]; max(s, t); min(u); sum(u); sum([s, t, s * t]); sum(A, w)
        np.float64(s) * u.item(1) * A.item(2, 1); np.float64(s).item()
        """),
    ],
    "math": [
        *(f"math.{name}(s)" for name in _MATH.split()),
        *(f"math.{name}(s, t)" for name in ("pow", "atan2", "fmod", "remainder", "copysign", "hypot", "log")),
        *_lines("math.acosh(1 + s); math.ldexp(s, 3); math.fsum(u); math.prod([s, t]); math.dist(u, v)"),
        *["math.fma(s, t, s)"] * (sys.version_info >= (3, 13)),
    ],
    "ufuncs": [
        *(f"np.{name}(u)" for name in _NUMPY.split()),
        *(f"np.{name}(A, w)" for name in _PAIRS.split()),
        *_lines("""
        np.arccosh(1 + u); np.abs(u - 0.5); np.ldexp(u, 2); np.heaviside(np.zeros(3), u)
        np.where(A > 0.5, w, s); np.clip(A, 0.4, 0.6); np.clip(A, w - 0.1, s); A.clip(t); A.clip(None, t)
        np.floor(3 * u) * v; u.conj()
        """),
    ],
    "reductions": [
        *(f"np.{name}(T, axis={axis})" for name in _REDUCTIONS.split() for axis in (None, 1, (0, -1))),
        *(f"A.{name}(-1, keepdims=True)" for name in _REDUCTIONS.split()),
        *_lines("""
        np.amax(u); np.amin(A, 0); A.var(0, ddof=1); np.cumsum(A); A.cumsum(1); np.cumprod(A); A.cumprod(0)
        np.prod(u * [1, 0, 1] + [0, 1, 0] * (v - v)); np.nansum(A + [0, np.nan, 0, 0], 1); np.nanmean(A, 0)
        np.sum([s, t]); np.ptp(A, 1)
        np.polyval(w, u); np.trace(A); T.trace(); np.diff(A); np.diff(w, 2)
        """),
    ],
    "products": _lines("""
        u @ v; A @ w; u @ A; A @ B; T @ B; T @ w; u @ T; Q @ T; np.matmul(A, B); np.dot(s, u); np.dot(A, B)
        np.dot(Q, T); u.dot(v); np.inner(u, v); np.inner(A, T); np.vdot(A, B); np.outer(u, w); np.outer(A, u)
        np.cross(u, v); np.cross(B, u); np.tensordot(T, B, 1); np.tensordot(T, A, ((2, 1), (1, 0)))
        np.einsum("ij,jk->ik", A, B); np.einsum("ii", Q); np.einsum("...j,j", T, w)
        np.einsum("ij,k,i->", A, u, v); np.convolve(w, u); np.convolve(u, w, "same")
        np.convolve(w, u[:2], "same"); np.convolve(w, u, "valid"); np.correlate(w, u)
        np.correlate(u, w, "full"); np.correlate(u[:2], w, "same"); np.correlate(w, u[:2], "same")
    """),
    "linalg": _lines("""
        np.linalg.norm(u); np.linalg.norm(A); np.linalg.norm(A, axis=1); np.linalg.norm(u - 0.5, 1)
        np.linalg.norm(A, 3, 0, True); np.linalg.norm(u, np.inf); np.linalg.inv(spd(Q)); np.linalg.det(Q)
        np.linalg.solve(spd(Q) + Q, u); np.linalg.solve(spd(Q), T); np.linalg.solve(spd(T), u)
        np.linalg.det(spd(T)); np.linalg.cholesky(spd(Q)); np.linalg.slogdet(spd(Q))[1]
        np.linalg.eigvalsh(spd(Q)); np.linalg.eigh(spd(Q))[0]; np.linalg.eigh(spd(Q))[1] ** 2
    """),
    "shapes": _lines("""
        A.T; A.reshape(2, -1); np.reshape(A.T, (6, 2)); A.ravel(); np.ravel(A.T); A.flatten("F")
        T.transpose(1, 2, 0); np.transpose(T); np.swapaxes(T, 0, 2); T.swapaxes(1, 2); np.squeeze(A[:1])
        A[:, :1].squeeze(1); A.copy(); np.expand_dims(u, 0); np.flip(A, 1); np.flipud(A); np.fliplr(A)
        np.roll(A, 1); np.roll(A, (1, -1), (0, 1)); np.diag(u, 1); np.diag(A, -1); np.diagonal(T, 0, 1, 2)
        Q.diagonal(); np.tile(u, (2, 2)); np.repeat(A, 2, 0); u.repeat([1, 0, 2]); np.take(A, I)
        A.take(I, 1); np.sort(A); np.tril(A); np.triu(A, 1); np.rot90(A); np.delete(w, 1); np.resize(u, 5)
        np.take_along_axis(A, I[:3, None], 1); np.moveaxis(T, 0, 2); np.broadcast_to(u, (2, 3)); np.pad(u, 2)
        np.pad(A, 1, "wrap"); np.lib.stride_tricks.sliding_window_view(w, 2); np.full(3, s)
        np.full_like(A, w); np.linspace(s, t, 5); np.linspace(u, v, 3, False); np.arange(s, s + 4.5 * t, t)
        u.astype(float); np.bincount(I, w); np.interp(u, np.linspace(0.1, 0.7, 4) + 0.1 * w, w * w)
    """),
    "indexing": _lines("""
        u[-1]; A[1, 2]; A[1]; A[::-1, 1:3]; A[..., None]; u[I]; A[I, I]; A[:, I]; A[A > 0.5]; T[1][I][:, 0]
        u[[0, 0]]; np.array([s, 1.0, t]); np.array([[s, t], u[:2]]); np.array([u, v])
        np.concatenate([u, w, u]); np.concatenate((A, Q), 1); np.stack([u, v], -1); np.vstack([u, Q])
        np.hstack([s, u]); np.hstack([A, Q]); np.column_stack([u, A]); np.append(u, s); np.split(w, 2)[1]
        np.array_split(A, 3, 1)[0]; np.hsplit(A, [1])[1]; np.vsplit(A, 3)[2]; np.array(A.tolist())
    """),
    "special": _lines("""
        sp.expit(u); sp.log_expit(u); sp.logit(u); sp.erf(u); sp.erfc(u); sp.ndtr(u); sp.xlogy(u, v)
        sp.logsumexp(A, 1); sp.softmax(A, 0); sp.log_softmax(A)
    """),
    "by their source": _lines("""
        np.average(A, 1, w); np.trapezoid(u, v); np.gradient(w); np.kron(Q, u)
        np.atleast_2d(u); np.meshgrid(u, w)[0]; np.dstack([u, v]); np.linalg.matrix_power(Q, 3)
        np.linalg.multi_dot([A, B, Q, u]); copy.deepcopy([u, s])[0]; copy.copy(u); operator.mul(s, u)
    """),
    "draws": [
        *(
            f"np.random.{maker}(1).{draw}"
            for maker in ("default_rng", "RandomState")
            for draw in ("normal(u, s)", "uniform(s, 1 + t, 3)", "exponential(s)", "lognormal(s, t)")
        ),
        *(f"random.Random(1).{name}(s, t)" for name in ("gauss", "normalvariate", "uniform")),
    ],
}


def parameters_of(expression):
    return list(dict.fromkeys(re.findall(r"""(?<![\w."'])[stuvwABQT](?![\w"])""", expression)))


def example(names, seed=0):
    rng = np.random.default_rng(seed)
    return tuple(rng.uniform(0.2, 0.8, SHAPES[name] or None) for name in names)


_SMOOTH = ("np.sin({})", "np.tanh({})", "np.exp(-{0} * {0})", "np.sqrt(1 + {0} ** 2)", "abs({} + 0.1)", "-{}")
_JOINS = ("{} + {}", "{} - 0.5 * {}", "{} * {}", "{} / (2 + np.cos({}))", "np.maximum({}, 1.1 * {} - 0.05)")
_AS_VECTOR = ("{}[::-1]", "np.roll({}, 1)", "Q @ {}", "{}[I[:3]]", "np.cumsum({})", "{}.copy()", "{} @ Q.T")
_AS_NUMBER = ("{}[1]", "{}.mean()", "np.linalg.norm({} + 3)", "{} @ u", "np.sum({}[1:])")


def random_program(seed, in_place=True):
    """The source of `f(s, u, Q)`. Without `in_place` it only rebinds names, as JAX demands."""
    rng = random.Random(seed)

    def expression(is_vector, depth=2):
        if depth == 0:
            return rng.choice("uxyz" if is_vector else "sab")
        inner = f"({expression(True, depth - 1)})"
        return rng.choice(
            [
                rng.choice(_SMOOTH).format(f"({expression(is_vector, depth - 1)})"),
                rng.choice(_JOINS).format(
                    f"({expression(is_vector, depth - 1)})",
                    f"({expression(is_vector and rng.random() < 0.6, 0)})",
                ),
                rng.choice(_AS_VECTOR if is_vector else _AS_NUMBER).format(inner),
            ]
        )

    def statements(depth, in_loop):
        lines = []
        for _ in range(rng.randint(2, 3)):
            number, vector, other = rng.choice("ab"), *rng.sample("xyz", 2)
            small, wide = f"np.tanh({expression(False)})", f"np.tanh({expression(True)})"
            simple = [f"{number} = {small}", f"{vector} = {wide}", f"{vector}, {other} = {other}, {vector}"]
            stores = [
                f"{vector}[{rng.choice(['0', '-1', '1:', '::2'] + ['i % 3'] * in_loop)}] = {small}",
                f"{vector} {rng.choice('+-*')}= {wide}",
                f"{vector}[1:] += 0.5 * {rng.choice([vector, other])}[:-1]",
                f"{vector}[I] = np.append({wide}, {number})",
                f"{vector}[1] *= {small}",
                rng.choice([f"{vector} = {other}", f"{vector} = {other}[::-1]", f"trail.append({number})"]),
            ]
            kind = rng.random()
            if depth and kind < 0.5:
                test = f"{expression(False, 1)} > {rng.uniform(0, 0.7):.3f}"
                head = f"if {test}:" if kind < 0.25 else f"for i in range({rng.choice([2, 5, 6])}):"
                body = statements(depth - 1, in_loop or kind >= 0.25)
                exits = ["break", "continue"] * (in_loop and kind < 0.25) + [f"return {small}"] * (
                    kind < 0.05
                )
                body += [rng.choice(exits)] if exits and rng.random() < 0.6 else []
                lines += [head, *(f"    {line}" for line in body)]
                lines += ["else:", *(f"    {line}" for line in statements(0, in_loop))] * (kind < 0.1)
            else:
                lines.append(rng.choice(simple + stores * in_place))
        return lines

    start = "a, b, x, y, z, trail = s, 0.5, u * 1.0, np.ones(3), Q[0] * s, [s]"
    end = "return a + 2 * b + x @ u + np.sum(y * z) + sum(trail)"
    return "\n    ".join(["def f(s, u, Q):", start, *statements(2, False), *statements(2, False), end])
