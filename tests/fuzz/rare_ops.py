"""Templates for the library functions and methods that notebooks use less often."""
# ruff: noqa: E501 - The templates read best as rows.


def _words(text):
    return [text.split(), []]


_DRAWS = """standard_normal() standard_exponential() standard_cauchy() standard_gamma(2.5) standard_t(4) laplace() gumbel(1,2) logistic() lognormal() exponential(2) rayleigh()
gamma(0.5,2) beta(2,3) chisquare(3) noncentral_chisquare(3,1) noncentral_f(3,4,1) vonmises(0,2) pareto(3) weibull(2) power(2) wald(1,2) triangular(0,1,3) geometric(0.3)
logseries(0.5) zipf(3) binomial(i,0.4) negative_binomial(3,0.5) hypergeometric(9,7,i)"""

#: More templates for the grammar's sorts, and the sorts that only these use.
SORTS = {
    "N": [[], [
        "math.$math1$($N$ / 50)", "math.$math1$($N$ / 50)", "math.$math2$($N$, i + 0.5)", "math.$counting$(i, $I$)", "math.factorial(i)", "math.isqrt(i)", "math.ldexp($N$, $I$)", "math.dist($P$, $P$)", "math.fsum($L$)",
        "cmath.phase($Z$)", "pow(i, $I$, 7)", "pow($N$, 2)", "(i * 99).$bits$()", "np.$ufunc1$($N$ / 50)", "np.$ufunc1$($N$ / 50)", "np.$ufunc2$($N$, $N$)", "np.$ufunc2$($N$, i + 1)", "np.$whole2$(i, $I$)", "np.$scalar$(i).item()", "(np.$scalar$(i * 9) * np.$scalar$(3))",
        "np.random.$draw$", "rng.$draw$", "random.normalvariate(0, 2)", "random.expovariate(2)", "random.getrandbits(9)", "random.choices($L$, k=2)[1]", "np.random.randn()", "np.random.random_sample()",
        "items.index(items[i % 5])", "(1, 2, 3).index(i % 3 + 1)", "bisect.$bisect$(sorted($L$), $N$)", "tally.total()", "len(seen.$setop$({$K$, 2}))", "len(seen & {$K$} | {i})", "$S$.$search$('b')", "len($S$.$split$('b'))",
        "sum(x * y for x, y in itertools.$pairs$(range(4), 2))", "sum(x - y for x, y in itertools.product($L$, $P$))", "min($L$, key=$F$)", "max(range(i + 1), key=lambda x: x * $N$ % 7)", "sum(walk($I$))", "max(walk($I$))",
        "np.$reduce2$($A$)", "np.$reduce2$($W$)", "np.inner($A$, $A$)", "np.vdot($W$, $W$)", "np.einsum('i,i', $A$, $A$)", "np.searchsorted(line, $N$)", "len(np.unique($A$))", "len(np.flatnonzero($A$ > 2))", "np.add.reduce($A$)", "np.ndim($M$)", "$A$.item($I$)",
        "np.ptp($A$)", "np.average($A$, weights=$A$)", "np.trapezoid($A$, $A$)", "np.polyval([1, $N$, 0.5], $N$)", "np.percentile($W$, i * 7)", "np.quantile($A$, 0.3)", "np.corrcoef($A$, $A$)[0, 1]", "np.cov($W$, $W$)[$B$, 1]", "np.median($A$)",
        "np.nanmax($A$)", "np.nanmin($M$)", "np.digitize($N$, line)", "np.unravel_index($M$.argmax(), (6, 6))[$B$]", "$M$[range(6), ints].sum()",
        "(+$N$)", "np.size($A$)", "np.shape($M$)[$B$]", "np.imag($Z$)", "np.ldexp($N$, $I$)", "np.bitwise_count(i)", "np.float64($N$).conj()", "$M$.trace()", "$A$.dot($A$)", "line.searchsorted($N$)", "np.histogram($A$, 3)[0][$B$]", "len($A$.nonzero()[0])",
        "random.randint(0, i)", "np.random.uniform(1, 9)", "np.random.poisson(2)", "rng.uniform()", "rng.choice($A$)", "$P$.count(1)", "queue.count(1)", "tally.get($K$, 0)", "sum(tally.values())", "len(dict(table))", "len(frozenset($L$))", "len(set($L$))",
        "len(set().union(*rows))", "len([*$X$, 1])", "sum(x for x, y in zip(itertools.count(), $L$))", "sum(itertools.islice($G$, 2))", "sum(len(y) for x, y in groups.items())", "Vec.gain", "e.__class__.gain", "any(map($F$, $L$))", "all($L$)",
    ]],
    "T": [[], [
        "math.$test$($N$)", "np.$test$($N$)", "math.isclose($N$, $N$)", "np.$compare$($N$, $N$)", "float($N$).is_integer()", "cmath.isfinite($Z$)", "np.isscalar($N$)", "$S$.$ask$()", "$S$.$affix$('a')", "seen.$subset$({1, 2, $K$})", "np.array_equal($A$, $A$)", "bool(np.isclose($A$, $N$).any())",
    ]],
    "Z": [[], ["cmath.$cmath$($Z$ / 9)", "cmath.rect($N$, i)", "$Z$.conjugate()", "np.complex64($Z$)", "np.complex128($Z$)"]],
    "S": [[], ["$S$.$recase$()", "($S$.$strip$('a') + 'b')", "$S$.$pad$(5)", "$S$.replace('a', 'cb')[:6]", "'{}{:>3}'.format(i, $S$)[:6]", "repr($I$)", "ascii($S$)[:6]"]],
    "A": [[], [
        "np.$ufunc1$($A$ / 50)", "np.$ufunc2$($A$, $A$)", "np.$ufunc2$($A$, $N$)", "(np.$compare$($A$, $N$) * 1)", "np.$whole2$(ints, $I$)", "np.$same$($A$)", "$A$.clip(0, 4)", "$A$.cumsum()", "$A$.round(1)", "$A$.take(ints)", "$U$.repeat(2)", "$A$.argsort(kind='stable')", "np.append($U$, $U$)", "np.arange(i, i + 6)", "np.copy($A$)", "np.diagonal($M$)", "np.invert(ints)", "(np.signbit($A$) + np.logical_not($A$) * 2)", "rng.permutation(6)", "np.take($W$, ints)", "$M$.ravel()[i : i + 6]", "$M$.flatten()[::6]", "$M$.diagonal()", "np.repeat($U$, 2)", "np.cumprod($A$ / 9)", "np.$like$($A$)",
        "np.gradient($A$)", "np.gradient($M$, $N$)[$B$][2]", "np.sinc($A$)", "np.nan_to_num($A$)", "np.kron($U$, $A$[:2])", "np.angle($A$ + 1j * $A$)", "np.polyval($U$, $A$ / 50)",
        "np.convolve($A$, $U$, 'same')", "np.correlate($A$, $U$, 'same')", "np.bincount(ints, $A$, 6)", "np.hstack([$U$, $U$])", "np.pad($U$, (1, 2))", "np.maximum.accumulate($A$)", "np.einsum('ij,j', $M$, $A$)", "np.matmul($A$, $M$)", "$M$.var(axis=$axis$)", "np.expand_dims($A$, 0).squeeze()", "np.full_like($A$, $N$)", "np.around($A$, 2)",
    ]],
    "U": [[], ["np.linalg.cholesky(small @ small.T)[i % 3]", "cube.sum(axis=(0, 1))", "np.linalg.eigvalsh(small)", "np.linalg.matrix_power(small / 9, 5)[$B$]", "(cube @ small)[$B$, $I$]"]],
    "M": [[], ["np.$reshape$($M$)", "$M$.swapaxes(0, 1)", "$M$.transpose()", "np.reshape($W$[:36], (6, 6))", "np.vstack([$A$] * 6)", "np.column_stack([$A$] * 6)", "np.identity(6)", "np.subtract.outer($A$, $A$)"]],
    "W": [[], ["np.$ufunc1$($W$ / 50)", "np.$ufunc2$($W$, $W$)", "np.flip($W$)", "np.cumsum($W$)"]],
    "math1": _words("tan asin acos sinh cosh asinh acosh atanh exp2 expm1 log2 log10 log1p cbrt erfc degrees radians ceil trunc gamma lgamma ulp"),
    "math2": _words("pow fmod copysign remainder nextafter"),
    "counting": _words("comb perm lcm"),
    "cmath": _words("tan asin acos sinh cosh asinh acosh atanh log10 sqrt sin cos tanh atan log"),
    "bits": _words("bit_length bit_count conjugate"),
    "ufunc1": _words("absolute arccos arccosh arcsin arcsinh arctanh cbrt ceil conjugate cosh deg2rad degrees exp2 expm1 fabs log log10 log1p log2 negative positive rad2deg radians reciprocal rint sinh spacing tan trunc real"),
    "ufunc2": _words("arctan2 copysign divide float_power floor_divide fmax fmin fmod heaviside hypot logaddexp logaddexp2 multiply nextafter power remainder subtract"),
    "whole2": _words("bitwise_and bitwise_or bitwise_xor gcd lcm left_shift right_shift"),
    "compare": _words("equal not_equal greater greater_equal less less_equal logical_and logical_or logical_xor"),
    "test": _words("isinf isfinite isnan"),
    "scalar": _words("int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"),
    "draw": _words(_DRAWS),
    "bisect": _words("bisect_left bisect_right"),
    "setop": _words("union intersection difference symmetric_difference"),
    "subset": _words("issubset issuperset isdisjoint"),
    "search": _words("rfind count index rindex"),
    "split": _words("split rsplit partition rpartition"),
    "ask": _words("isalpha isdigit isalnum isspace isupper islower isnumeric isdecimal"),
    "affix": _words("startswith endswith"),
    "recase": _words("lower title capitalize swapcase casefold"),
    "strip": _words("strip lstrip rstrip removeprefix removesuffix"),
    "pad": _words("ljust rjust center zfill"),
    "pairs": _words("combinations combinations_with_replacement permutations"),
    "reduce2": _words("var amin amax nansum nanmean prod argmax"),
    "same": _words("asarray asanyarray ascontiguousarray flip ravel squeeze"),
    "like": _words("zeros_like ones_like"),
    "reshape": _words("triu tril flipud fliplr transpose"),
    "augmented": _words("//= %= **= <<= >>= &= |= ^= /= *="),
}  # fmt: skip

#: More statements for its themes.
THEMES = {
    "numbers": [
        "b = i; b $augmented$ 3", "$V$ = -$N$", "$V$ = ~i", "if o is not None: o = None", "$V$ = ($N$ and $N$) or $N$ + 1.5 * 10**20 / 10**21",
        "for $V$, $V$ in np.ndindex($B$ + 1, i % 3): $V$ += $N$", "for p in itertools.product(range(i % 4), range(5, $I$, -2)): $V$ += p[0] - p[1]",
        "p = $P$\nfor k in range(i % 5): p = (p[1], p[0] + $N$)",
    ],
    "objects": ["p = Pair($N$, 2)\nfor k in range(i % 5): p = p._replace(x=p.y + $N$)"],
    "containers": [
        "len(xs) < 9 and xs.insert($B$, $N$)", "len(xs) < 9 and xs.extend($P$)", "len(xs) > 5 and xs.remove(xs[2])", "len(heap) < 9 and bisect.insort(heap, $I$)", "queue.extend($P$)", "queue.extendleft($L$)", "queue.append(queue.popleft())",
        "len(table) > 3 and table.popitem()", "i == 9 and groups.clear()", "log.append(tally.most_common(2))", "seen.difference_update({$K$})", "seen.intersection_update({1, 2, $K$})", "log.append(list(table.keys()))",
        "table.update({$K$: $N$})", "log.append(table.copy())", "i == 9 and table.clear()", "seen.update($P$)", "len(seen) > 2 and seen.pop()", "1 in seen and seen.remove(1)", "log.append(len(seen.copy()))", "log.append(deque($L$, 3))", "log.append(queue.copy())", "tally.pop($K$, 0)", "log.append(defaultdict(list)[i])", "groups.pop($K$, 0)",
        "xs = $L$.copy(); xs.clear(); xs += $P$", "match $L$:\n    case [a, b]: pass\n    case [1, *p]: pass", "match $K$:\n    case 1 | 'a': a += 1\n    case (b, 1): pass",
    ],
    "arrays": [
        "np.copyto(line, $A$)", "np.fill_diagonal(grid, $N$)", "cube[$B$].fill($N$)", "np.add.at(line, ints, $A$)", "u = filled(np.empty(6), $A$)", "u = filled(np.empty_like(line), $N$)", "log.append(np.nonzero($M$ > 2))", "u = $A$.copy(); u.sort()", "rng.shuffle(line)", "m = $M$ / 99; m @= grid",
        "p = 0\nfor k in range(i % 4): p += $A$", "p = [1, 2, $N$]\nfor k in range(i % 4): p = p + $U$ / 9", "for p in np.ndindex(small.shape): $V$ += small[p]",
    ],
}  # fmt: skip
