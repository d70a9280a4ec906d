"""The library that archived code may name. Names may be added, but never taken away.

A name belongs here only if, whatever it is given, it opens no file, imports nothing by name, looks up no
attribute by name, and hands out nothing but data. So `type`, `getattr`, `str.format`, `np.ndarray`,
`np.load`, `.view`, `.base` and `.resize` are absent. So is `copy.deepcopy`: its memo would leak an
instance's dictionary.
"""

from __future__ import annotations

import importlib
from functools import cache
from typing import Any

_DRAWS = """beta binomial chisquare choice dirichlet exponential gamma geometric gumbel hypergeometric
laplace logistic lognormal multinomial multivariate_normal negative_binomial noncentral_chisquare normal
pareto permutation poisson power rand randint randn random random_sample rayleigh shuffle standard_cauchy
standard_exponential standard_gamma standard_normal standard_t triangular uniform vonmises wald weibull zipf
seed"""
_PYTHON_DRAWS = """betavariate choice choices expovariate gammavariate gauss getrandbits lognormvariate
normalvariate randint random randrange sample seed shuffle triangular uniform"""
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
    "itertools": """accumulate chain combinations combinations_with_replacement count cycle islice pairwise
    permutations product repeat starmap takewhile zip_longest""",
    "functools": "partial reduce",
    "operator": "add eq floordiv ge gt itemgetter le lt matmul mod mul ne neg pow sub truediv",
    "collections": "Counter OrderedDict defaultdict deque",
    "heapq": "heapify heappop heappush heappushpop heapreplace nlargest nsmallest",
    "bisect": "bisect bisect_left bisect_right insort",
    "cellgraph": "grad hessian jacobian stop_gradient value_and_grad",
    "numpy": """absolute abs add all allclose amax amin angle any append arange arccos arccosh arcsin
    arcsinh arctan arctan2 arctanh argmax argmin argpartition argsort argwhere around array array_equal
    array_split asanyarray asarray ascontiguousarray atleast_1d atleast_2d average bincount bitwise_and
    bitwise_count bitwise_or bitwise_xor block bool bool_ broadcast_to cbrt ceil clip column_stack
    complex128 complex64 concatenate conjugate conj convolve copy copysign copyto corrcoef correlate cos
    cosh count_nonzero cov cross cumprod cumsum deg2rad degrees delete diag diagonal diff digitize divide
    dot dstack dtype e einsum empty empty_like equal errstate exp exp2 expand_dims expm1 eye fabs
    fill_diagonal finfo flatnonzero flip fliplr flipud float16 float32 float64 float_power floating floor
    floor_divide fmax fmin fmod full full_like gcd gradient greater greater_equal heaviside histogram hsplit
    hstack hypot identity iinfo imag indices inf inner insert int16 int32 int64 int8 integer interp intp
    invert isclose isfinite isin isinf isnan isscalar ix_ kron lcm left_shift less less_equal linspace log
    log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor logspace matmul max maximum
    mean median meshgrid min minimum mod moveaxis multiply nan nan_to_num nanmax nanmean nanmin nansum ndim
    ndindex negative newaxis nonzero not_equal number ones ones_like outer pad partition percentile pi
    polyfit polyval power prod ptp quantile rad2deg radians ravel real reciprocal remainder repeat reshape
    right_shift rint roll rot90 round searchsorted select shape sign sin sinc sinh size sort split sqrt
    square squeeze stack std subtract sum swapaxes take take_along_axis tan tanh tensordot tile trace
    transpose trapezoid tril triu true_divide trunc uint16 uint32 uint64 uint8 unique unravel_index var vdot
    vsplit vstack where zeros zeros_like""",
    "numpy.linalg": """LinAlgError cholesky det eig eigh eigvals eigvalsh inv lstsq matrix_power matrix_rank
    multi_dot norm pinv qr slogdet solve svd""",
    "numpy.fft": """fft fft2 fftfreq fftn fftshift ifft ifft2 ifftn ifftshift irfft irfft2 irfftn rfft rfft2
    rfftfreq rfftn""",
    "numpy.random": f"{_DRAWS} RandomState default_rng",
}
LIBRARY = {module: tuple(names.split()) for module, names in _NAMES.items()}
#: These classes may be the second argument of `isinstance`, which does not hand them on.
ONLY_TO_TEST = frozenset({"builtins.str", "numpy.ndarray"})

_ATTRIBUTES = f"""{_DRAWS} {_PYTHON_DRAWS} integers permuted T accumulate add all any append appendleft
argmax argmin argsort astype at bit_count bit_length clear clip conj conjugate copy count cumprod cumsum
diagonal difference discard dot dtype eigenvalues eigenvectors endswith eps extend extendleft fill flat
flatten from_iterable fromkeys get imag index insert intersection is_integer issubset issuperset item items
itemsize join keys lower mT max mean min most_common nbytes ndim nonzero outer pop popitem popleft prod
ravel real reduce remove repeat replace reshape reverse rotate round searchsorted setdefault shape size sort
split squeeze start startswith std step stop strip sum swapaxes take tiny tolist trace transpose union
update upper values var"""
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
            if (thing := getattr(importlib.import_module(module), name, None)) is not None:
                found.setdefault(id(thing), (f"{module}.{name}", thing))
    return found


def path_of(thing: Any) -> str | None:
    return _paths().get(id(thing), (None,))[0]
