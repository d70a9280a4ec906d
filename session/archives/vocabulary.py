"""The library that archived code may name. Names may be added, but never taken away.

A name belongs here only if, whatever it is given, it opens no file, imports nothing by name, looks up no
attribute by name, and hands out nothing but data. So `type`, `getattr`, `str.format`, `np.ndarray`,
`np.load`, `.view`, `.base` and `.resize` are absent. So is `copy.deepcopy`: its memo would leak an
instance's dictionary.
"""

from __future__ import annotations

import importlib
import keyword
import unicodedata
from functools import cache
from typing import Any

_DRAWS = """beta binomial chisquare choice dirichlet exponential gamma geometric gumbel hypergeometric
laplace logistic lognormal multinomial multivariate_normal negative_binomial noncentral_chisquare normal
pareto permutation poisson power rand randint randn random random_sample rayleigh shuffle standard_cauchy
standard_exponential standard_gamma standard_normal standard_t triangular uniform vonmises wald weibull zipf
seed"""
_PYTHON_DRAWS = """betavariate choice choices expovariate gammavariate gauss getrandbits lognormvariate
normalvariate paretovariate randint random randrange sample seed shuffle triangular uniform
vonmisesvariate weibullvariate"""
_ELEMENTARY = "acos acosh asin asinh atan atanh cos cosh e exp inf isclose isfinite isinf isnan log log10 nan"

_NAMES = {
    "builtins": """abs all any bin bool callable chr complex dict divmod enumerate filter float format
    frozenset hex int isinstance iter len list map max min next ord pow print range repr reversed round set
    slice sorted sum tuple zip NotImplemented ArithmeticError AssertionError Exception FloatingPointError
    IndexError KeyError LookupError NotImplementedError OverflowError RuntimeError StopIteration TypeError
    ValueError ZeroDivisionError""",
    "math": f"""{_ELEMENTARY} atan2 cbrt ceil comb copysign degrees dist erf erfc exp2 expm1 fabs factorial
    floor fma fmod frexp fsum gamma gcd hypot isqrt lcm ldexp lgamma log1p log2 modf nextafter perm pi pow
    prod radians remainder sin sinh sqrt tan tanh tau trunc ulp""",
    "cmath": f"{_ELEMENTARY} phase pi polar rect sin sinh sqrt tan tanh tau",
    "random": f"{_PYTHON_DRAWS} Random",
    "itertools": """accumulate chain combinations combinations_with_replacement compress count cycle
    dropwhile filterfalse groupby islice pairwise permutations product repeat starmap takewhile
    zip_longest""",
    "functools": "partial reduce",
    "operator": """abs add and_ eq floordiv ge getitem gt iadd ifloordiv imatmul imod imul ipow isub
    itemgetter itruediv le lt matmul mod mul ne neg not_ or_ pow sub truediv xor""",
    "collections": "Counter OrderedDict defaultdict deque",
    "heapq": "heapify heappop heappush heappushpop heapreplace nlargest nsmallest",
    "bisect": "bisect bisect_left bisect_right insort",
    "time": "monotonic perf_counter process_time time",
    "cellgraph": """fork grad hessian jacobian named_parameters stop_gradient update_parameters value_and_grad
    wait""",
    "numpy": """abs absolute acos acosh add all allclose amax amin angle any append apply_along_axis
    arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin argpartition argsort
    argwhere around array array_equal array_split asanyarray asarray ascontiguousarray asfortranarray asin
    asinh astype atan atan2 atanh atleast_1d atleast_2d atleast_3d average bartlett bincount bitwise_and
    bitwise_count bitwise_or bitwise_xor blackman block bool bool_ broadcast_arrays broadcast_shapes
    broadcast_to cbrt ceil choose clip column_stack complex128 complex64 compress concat concatenate conj
    conjugate convolve copy copysign copyto corrcoef correlate cos cosh count_nonzero cov cross cumprod
    cumsum cumulative_prod cumulative_sum deg2rad degrees delete diag diag_indices diag_indices_from
    diagflat diagonal diff digitize divide divmod dot double dsplit dstack dtype e ediff1d einsum empty
    empty_like equal errstate euler_gamma exp exp2 expand_dims expm1 extract eye fabs fill_diagonal finfo
    flatnonzero flip fliplr flipud float16 float32 float64 float_power floating floor floor_divide fmax
    fmin fmod frexp fromfunction fromiter full full_like gcd geomspace gradient greater greater_equal
    hamming hanning heaviside histogram histogram2d histogram_bin_edges histogramdd hsplit hstack hypot i0
    identity iinfo imag indices inf inner insert int16 int32 int64 int8 int_ integer interp intersect1d
    intp invert isclose iscomplex iscomplexobj isfinite isin isinf isnan isneginf isposinf isreal
    isrealobj isscalar issubdtype iterable ix_ kaiser kron lcm ldexp left_shift less less_equal lexsort
    linspace log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor
    logspace matmul matrix_transpose max maximum mean median meshgrid mgrid min minimum mod modf moveaxis
    multiply nan nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin
    nanpercentile nanprod nanquantile nanstd nansum nanvar ndenumerate ndim ndindex negative newaxis
    nextafter nonzero not_equal number ogrid ones ones_like outer packbits pad partition percentile
    permute_dims pi piecewise place poly polyadd polyder polydiv polyfit polyint polysub polyval positive
    pow power prod ptp put put_along_axis putmask quantile rad2deg radians ravel ravel_multi_index real
    real_if_close reciprocal remainder repeat reshape result_type right_shift rint roll roots rot90 round
    s_ searchsorted select setdiff1d setxor1d shape sign signbit sin sinc single sinh size sort spacing
    split sqrt square squeeze stack std subtract sum swapaxes take take_along_axis tan tanh tensordot tile
    trace transpose trapezoid tri tril tril_indices tril_indices_from trim_zeros triu triu_indices
    triu_indices_from true_divide trunc uint16 uint32 uint64 uint8 union1d unique unpackbits unravel_index
    unwrap vander var vdot vecdot vsplit vstack where zeros zeros_like""",
    "numpy.linalg": """LinAlgError cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq
    matmul matrix_norm matrix_power matrix_rank multi_dot norm outer pinv qr slogdet solve svd svdvals
    tensordot trace vecdot vector_norm""",
    "numpy.fft": """fft fft2 fftfreq fftn fftshift ifft ifft2 ifftn ifftshift irfft irfft2 irfftn rfft rfft2
    rfftfreq rfftn""",
    "numpy.random": f"{_DRAWS} RandomState default_rng",
}
LIBRARY = {module: tuple(names.split()) for module, names in _NAMES.items()}
#: These classes may be the second argument of `isinstance`, which does not hand them on.
ONLY_TO_TEST = frozenset({"builtins.str", "numpy.ndarray"})

_ATTRIBUTES = f"""{_DRAWS} {_PYTHON_DRAWS} Q R S T U Vh accumulate add all any append appendleft argmax
argmin argpartition argsort astype at bit_count bit_length capitalize center choose clear clip compress
conj conjugate copy count cumprod cumsum diagonal difference difference_update discard dot dtype
eigenvalues eigenvectors endswith eps extend extendleft fill find flat flatten from_iterable fromkeys get
imag index insert integers intersection intersection_update is_integer isalpha isdigit isdisjoint islower
issubset issuperset isupper item items itemsize join keys ljust logabsdet lower lstrip mT max mean min
most_common nbytes ndim nonzero outer partition permuted pop popitem popleft prod put ravel real reduce
remove removeprefix removesuffix repeat replace reshape reverse rjust rotate round rsplit rstrip
searchsorted setdefault shape sign size sort split splitlines squeeze start startswith std step stop strip
sum swapaxes symmetric_difference take tiny title tolist trace transpose union update upper values var
zfill"""
#: These may be read from anything. Any other attribute, and any store, must be on an object of the user's.
ATTRIBUTES = frozenset(_ATTRIBUTES.split())

_OPERATORS = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
_OTHER_METHODS = """abs bool call complex contains delitem eq float ge getitem gt hash index init int invert
iter le len lt ne neg next pos post_init repr reversed round setitem str"""
#: The special methods that a class may have. None of them runs when a class or an instance is made or freed.
SPECIAL_METHODS = frozenset(
    f"__{name}__"
    for name in (
        *_OTHER_METHODS.split(),
        *(prefix + name for name in _OPERATORS.split() for prefix in ("", "r", "i")),
    )
)


def is_special(name: str) -> bool:
    """Through `mro` a class would give up its bases."""
    return (name.startswith("__") and name.endswith("__")) or name == "mro"


def is_plain_name(name: Any) -> bool:
    is_word = type(name) is str and name.isidentifier() and not keyword.iskeyword(name)
    return is_word and unicodedata.is_normalized("NFKC", name) and not is_special(name)


def look_up(path: str) -> Any:
    """Raises `LookupError` for what is not admitted, or not in this version of its library."""
    module, _, name = path.rpartition(".")
    if name not in LIBRARY.get(module, ()):
        raise LookupError(f"{path.removeprefix('builtins.')} is not admitted in an archive")
    try:
        return getattr(importlib.import_module(module), name)
    except AttributeError:
        raise LookupError(f"this version of {module} has no {name}") from None


@cache
def _paths() -> dict[int, tuple[str, Any]]:
    found: dict[int, tuple[str, Any]] = {}
    for module, names in LIBRARY.items():
        for name in names:
            thing = getattr(importlib.import_module(module), name, None)
            # Of aliases, the one that it calls itself.
            if thing is not None and (id(thing) not in found or getattr(thing, "__name__", "") == name):
                found[id(thing)] = f"{module}.{name}", thing
    return found


def path_of(thing: Any) -> str | None:
    return _paths().get(id(thing), (None,))[0]
