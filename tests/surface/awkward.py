"""Awkward calls of each SciPy function that we have a version of, drawn from a seed.

A maker takes a `Draw`, and gives `call(function, *arguments, **options)`. Every float array among
the arguments is traced.
"""

import numpy as np
from scipy import integrate, interpolate, linalg, ndimage, optimize, signal, sparse, special, stats
from scipy.sparse.linalg import spsolve
from scipy.spatial import distance, distance_matrix
from surface import manual

from glassgrad.core.dispatch import FUNCTIONS
from glassgrad.surface.scipy.stats import SUPPORTED

inf, nan = np.inf, np.nan
NUMBERS = [0, 0, 1, 1, -1, 2, -2, 3, 0.5, -0.5, 0.1, 1e-9, 1 - 1e-9, 7.3, -7.3, 40, inf, -inf, nan]


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.n = self.size()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def size(self):
        return self.pick(0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5)

    def usually(self, usual, *others):
        return self.pick(*others) if self.rng.random() < 0.12 else usual

    def shape(self, ndim):
        return tuple(self.size() for _ in range(self.usually(ndim, abs(ndim - 1), ndim + 1)))

    def filled(self, *shape):
        x = np.array(self.rng.normal(size=shape))
        kind = self.pick("plain", "plain", "plain", "whole", "level", "positive", "rows", "spoilt")
        x = x * self.usually(1, 1e-170, 1e170, 1e-30, 1e30)
        if kind == "whole":
            x = np.rint(x)
        elif kind == "level":
            x = np.full(shape, self.pick(0.1, 0.0, 1.0, -1e9 / 3))
        elif kind == "positive":
            x = np.abs(x)
        elif kind == "rows" and x.size and x.ndim > 1:
            x[:] = x[0]
        elif kind == "spoilt" and x.size:
            x.flat[self.rng.integers(x.size)] = self.pick(nan, inf, -inf)
        return np.asarray(x)

    def array(self, ndim):
        return self.filled(*self.shape(ndim))

    def vector(self):
        return self.filled(*self.usually((self.n,), self.shape(1), self.shape(2)))

    def sides(self):
        return self.pick(self.vector(), self.filled(self.n, self.size()))

    def square(self):
        n, kind = self.n, self.pick("any", "definite", "definite", "ill", "singular")
        x = self.rng.normal(size=(n, n))
        if kind == "any":
            return self.filled(*self.usually((n, n), self.shape(2), (2, n, n)))
        if kind == "definite":
            return x @ x.T + np.eye(n)
        return np.diag(np.r_[np.ones(n), 1e-18 * (kind == "ill")][1:]) + np.triu(x, 1) / 9

    def numbers(self, *shape):
        return self.rng.choice(NUMBERS, shape)

    def axis(self):
        return self.usually(self.pick(0, -1), None, 1, 2)

    def flag(self):
        return self.pick(True, False)


def call(function, *args, **options):
    return function, args, options


MAKERS = {}


def each(module, names, arguments):
    for name in names.split():
        function = getattr(module, name)
        MAKERS[f"{module.__name__}.{name}"] = lambda d, f=function: arguments(d, f)


each(
    integrate,
    "trapezoid cumulative_trapezoid simpson",
    lambda d, f: d.pick(
        call(f, d.vector(), x=d.vector()), call(f, d.array(2), dx=0.5, axis=d.pick(0, 1, 2))
    ),
)
each(optimize, "rosen", lambda d, f: call(f, d.array(1)))


def curve(d, f):
    d.n += d.n == 1  # through one point, SciPy reads past its memory
    knots = d.usually(np.arange(d.n), np.arange(d.n)[::-1], np.arange(d.n) // 2)
    options = d.pick(
        {},
        {
            interpolate.CubicSpline: {"bc_type": "natural", "extrapolate": False},
            interpolate.interp1d: {"kind": d.pick("nearest", "linear"), "bounds_error": False},
            interpolate.make_interp_spline: {"k": 1},
        }[f],
    )
    return call(lambda y, at: f(knots, y, **options)(at), d.vector(), np.abs(d.array(1)))


each(interpolate, "CubicSpline interp1d make_interp_spline", curve)


def on_a_grid(d, f):
    axes = [np.arange(d.usually(4, 0, 2, 3))[:: d.usually(1, -1)] for _ in "xy"]
    values, points = d.filled(*[d.usually(len(x), 5) for x in axes]), np.abs(d.filled(d.n, 2))
    options = d.pick("linear", "nearest"), d.usually(False, True), d.pick(None, 2)
    if f is interpolate.interpn:
        return call(f, axes, values, points, *options)
    if f is interpolate.RectBivariateSpline:
        return call(lambda z, at: f(*axes, z, kx=2).ev(*at.T), values, points)
    return call(lambda z, at: f(axes, z, *options)(at), values, points)


each(interpolate, "RegularGridInterpolator interpn RectBivariateSpline", on_a_grid)

KINDS = (None, None, "gen", "sym", "pos", "diagonal", "upper triangular", "tridiagonal")
each(linalg, "fractional_matrix_power", lambda d, f: call(f, d.square(), 0.5))
each(linalg, "det eig eigvals expm logm sqrtm lu_factor", lambda d, f: call(f, d.square()))
each(linalg, "cholesky cho_factor eigh eigvalsh", lambda d, f: call(f, d.square(), lower=d.flag()))
each(linalg, "pinv qr svd svdvals", lambda d, f: call(f, d.pick(d.array(2), d.square())))
each(linalg, "inv", lambda d, f: call(f, d.square(), assume_a=d.pick(*KINDS[:-1])))
each(linalg, "solve", lambda d, f: call(f, d.square(), d.sides(), assume_a=d.pick(*KINDS)))
each(linalg, "lstsq", lambda d, f: call(f, d.filled(d.n, d.size()), d.sides()))
each(
    linalg,
    "norm",
    lambda d, f: call(
        f, d.array(d.pick(1, 2)), d.pick(None, 1, 2, -1, 3, inf, -inf, "fro"), d.pick(None, None, 0)
    ),
)
each(
    linalg,
    "solve_triangular",
    lambda d, f: call(f, d.square(), d.sides(), d.pick(0, 1), d.flag(), d.flag()),
)
each(linalg, "cho_solve", lambda d, f: call(f, (d.square(), d.flag()), d.sides()))
each(linalg, "lu_solve", lambda d, f: call(f, (d.square(), np.arange(d.n)), d.sides()))
each(
    linalg, "solve_banded", lambda d, f: call(f, (1, d.pick(1, 1, 0)), d.filled(3, d.n), d.sides())
)
each(
    linalg,
    "solve_toeplitz",
    lambda d, f: call(f, d.pick(d.vector(), (d.vector(), d.vector())), d.sides()),
)
each(linalg, "solve_sylvester", lambda d, f: call(f, d.filled(d.n, d.n), d.square(), d.square()))
each(
    linalg,
    "solve_continuous_lyapunov solve_discrete_lyapunov",
    lambda d, f: call(f, d.square(), d.square()),
)
each(linalg, "circulant", lambda d, f: call(f, d.array(1)))
each(linalg, "hankel toeplitz", lambda d, f: call(f, d.array(1), d.pick(None, d.array(1))))
each(linalg, "block_diag", lambda d, f: call(f, d.array(2), d.array(1)))
MAKERS["scipy.linalg.eigh of two"] = lambda d: call(linalg.eigvalsh, d.square(), d.square())
MAKERS["scipy.sparse.linalg.spsolve"] = lambda d: call(
    spsolve,
    sparse.csc_array(np.nan_to_num(np.resize(d.square(), (d.n, d.n)), posinf=0, neginf=0)),
    d.sides(),
)


def edges(d):
    mode = d.pick("reflect", "mirror", "nearest", "wrap", "constant")
    return {"mode": mode, "cval": d.usually(0.5, nan)}


def weights(d, ndim):
    """Plain ones, since SciPy leaves out a weight of 0 along with what it weighs."""
    return d.pick(d.array(ndim), np.rint(d.rng.normal(size=d.shape(ndim))).astype(int))


each(ndimage, "convolve correlate", lambda d, f: call(f, d.array(2), weights(d, 2), **edges(d)))
each(
    ndimage,
    "convolve1d correlate1d",
    lambda d, f: call(f, d.array(2), weights(d, 1), d.pick(0, -1), **edges(d)),
)
each(
    ndimage,
    "gaussian_filter gaussian_filter1d",
    lambda d, f: call(f, d.array(2), d.usually(d.pick(0.1, 0.7, 2), 0, -1), **edges(d)),
)
each(
    ndimage,
    "uniform_filter uniform_filter1d",
    lambda d, f: call(f, d.array(2), d.size(), **edges(d)),
)
each(ndimage, "laplace", lambda d, f: call(f, d.array(2), **edges(d)))


def places(d, *shape):
    """SciPy crashes on one that is huge or not finite."""
    return d.rng.normal(0, 3, shape).round(d.pick(0, 9))


each(ndimage, "map_coordinates", lambda d, f: call(f, d.array(2), places(d, 2, d.n), **edges(d)))
each(ndimage, "shift", lambda d, f: call(f, d.array(2), places(d, 2), order=d.size(), **edges(d)))
each(ndimage, "affine_transform", lambda d, f: call(f, d.array(2), places(d, 2, 2), **edges(d)))

MODES = ("full", "same", "valid", "valid")
each(
    signal,
    "convolve correlate fftconvolve oaconvolve",
    lambda d, f: call(f, d.array(ndim := d.pick(1, 2)), d.array(ndim), d.pick(*MODES)),
)
each(
    signal,
    "convolve2d correlate2d",
    lambda d, f: call(
        f,
        *[d.filled(d.size() or 1, d.size() or 1) for _ in "ab"],  # SciPy crashes on an empty one
        d.pick(*MODES),
        d.pick("fill", "wrap", "symm"),
    ),
)
each(signal, "lfilter", lambda d, f: call(f, d.array(1), d.array(1), d.array(d.pick(1, 2))))
each(signal, "lfilter_zi", lambda d, f: call(f, d.array(1), [d.usually(2, 0), 0.5]))
each(
    signal, "filtfilt", lambda d, f: call(f, d.vector(), [2, 0.5], d.array(2), padlen=d.pick(0, 1))
)
each(signal, "sosfilt", lambda d, f: call(f, [[1, 2, 3, 1, 0.5, 0.1]], d.array(2), d.pick(0, -1)))
each(signal, "sosfiltfilt", lambda d, f: call(f, [[1, 2, 3, 1, 0.5, 0]], d.filled(4 * d.n)))
each(
    signal, "savgol_filter", lambda d, f: call(f, d.array(2), d.size(), d.pick(0, 1), d.pick(0, 1))
)


def design(d, f):
    ripples = {signal.cheby1: [1], signal.cheby2: [30], signal.ellip: [1, 30]}.get(f, [])
    edges = np.sort(np.abs(d.filled(count := d.pick(1, 2)))) / 2
    return call(f, d.pick(1, 2), *ripples, edges, btype=d.usually(["high", "stop"][count - 1], "x"))


each(signal, "butter bessel cheby1 cheby2 ellip iirfilter", design)
each(signal, "hilbert", lambda d, f: call(f, d.array(2), d.pick(None, d.size()), d.pick(0, -1)))
each(signal, "detrend", lambda d, f: call(f, d.array(2), d.pick(0, -1), d.pick("linear", "c")))


def spectrum(d, f):
    signals = [
        d.filled(d.usually(12, 0, 3)) for _ in range(1 + (f in (signal.csd, signal.coherence)))
    ]
    options = {"window": d.pick("hamming", ("tukey", 0.3)), "nfft": d.usually(None, 3, 7, 16)}
    if f is signal.coherence:  # which is all rounding where there is no power
        signals = [d.rng.normal(size=x.shape) for x in signals]
    if f is not signal.periodogram:
        options |= {"nperseg": d.pick(4, 5), "noverlap": d.usually(None, 0, 3, 5)}
    return call(f, *signals, **options)


each(signal, "welch periodogram csd coherence", spectrum)
each(signal, "freqs", lambda d, f: call(f, d.vector(), d.vector(), d.vector()))
each(signal, "freqz", lambda d, f: call(f, d.vector(), [1, 0.5], d.pick(d.n, d.vector()), d.flag()))
each(
    signal,
    "sosfreqz freqz_sos" if hasattr(signal, "freqz_sos") else "sosfreqz",
    lambda d, f: call(f, np.c_[d.filled(d.n, 3), np.tile([d.usually(1, 2), 0.5, 0], (d.n, 1))], 4),
)

METRICS = "euclidean sqeuclidean cityblock chebyshev minkowski cosine correlation"


def metric(d):
    name = d.pick(*METRICS.split(), "seuclidean", "mahalanobis")
    extra = {"minkowski": {"p": d.pick(0.5, 1, 3, inf, 0)}, "seuclidean": {"V": d.vector()}}
    return {"metric": name} | (extra | {"mahalanobis": {"VI": d.square()}}).get(name, {})


def two_vectors(d):
    u = d.vector()
    return u, d.pick(d.vector(), d.vector(), u, -u, 3 * u)


each(distance, METRICS, lambda d, f: call(f, *two_vectors(d)))
each(distance, "seuclidean", lambda d, f: call(f, *two_vectors(d), d.vector()))
each(distance, "mahalanobis", lambda d, f: call(f, *two_vectors(d), d.square()))
each(distance, "pdist", lambda d, f: call(f, d.filled(d.size(), d.n), **metric(d)))
each(
    distance,
    "cdist",
    lambda d, f: call(
        f, x := d.filled(d.size(), d.n), d.pick(x, d.filled(2, d.n), d.array(2)), **metric(d)
    ),
)
each(
    distance,
    "squareform",
    lambda d, f: call(f, d.pick(d.array(1), np.zeros((d.n, d.n)), d.square())),
)
MAKERS["scipy.spatial.distance_matrix"] = lambda d: call(
    distance_matrix, d.filled(d.size(), d.n), d.filled(d.size(), d.n), d.pick(1, 2, 3, inf)
)

each(
    special,
    "softmax log_softmax",
    lambda d, f: call(f, d.pick(d.array(2), d.numbers(2, 2)), d.axis()),
)
each(
    special,
    "logsumexp",
    lambda d, f: call(
        f,
        d.pick(d.filled(2, d.n), d.numbers(2, d.n)),
        d.axis(),
        d.pick(None, None, d.filled(d.n), d.numbers(d.n)),
        d.flag(),
        d.flag(),
    ),
)
each(special, "factorial softplus", lambda d, f: call(f, d.numbers(9)))
each(special, "comb", lambda d, f: call(f, d.numbers(9), d.numbers(9)))
each(special, "polygamma", lambda d, f: call(f, d.size(), d.numbers(9)))
each(special, "zeta", lambda d, f: call(f, d.pick(0, 1, 2, 3), d.numbers(9)))
each(special, "multigammaln", lambda d, f: call(f, d.pick(d.numbers(1), 9 + d.array(1)), d.size()))


BESSEL = ("hankel1", "hankel2", "iv", "ive", "jv", "kn", "kv", "kve", "yn", "yv")


def of_a_ufunc(d, f, orders):
    whole = [d.rng.integers(0, 5, 40) for _ in range(orders)]
    numbers = [d.numbers(40) for _ in range(f.nin - orders)]
    if f is special.hyp1f1:  # which never returns from an infinity
        numbers = [np.clip(numbers[0], -99, 99)]
    return call(f, *whole, *numbers)


def add_ufuncs():
    manual.load_everything()
    for f in FUNCTIONS:
        if isinstance(f, np.ufunc) and getattr(special, f.__name__, None) is f:
            name = f.__name__
            has_order = name.startswith("eval_") or name in BESSEL
            orders = 2 if name == "hyp1f1" else int(has_order)
            MAKERS[f"scipy.special.{name}"] = lambda d, f=f, n=orders: of_a_ufunc(d, f, n)


add_ufuncs()


def of_a_distribution(d, family, method):
    count = len((family.shapes or "").replace(",", " ").split())
    usual = [0.3, 0.5, 1, 1, 2, 4]
    parameters = [
        np.where(d.rng.random(60) < 0.7, d.rng.choice(usual, 60), d.numbers(60))
        for _ in range(count + hasattr(family, "pdf"))
    ]
    parameters.insert(count, d.rng.choice([0.0, 0, 0, 1, 0.5], 60))
    point = [] if method in ("mean", "entropy") else [d.numbers(60)]
    return call(getattr(family, method), *point, *parameters)


def of_vectors(d, family, method):
    point = [] if method == "entropy" else [d.pick(d.vector(), d.filled(d.size(), d.n))]
    arguments = [*point, d.vector(), d.pick(d.square(), d.square(), d.vector(), d.filled())]
    return call(getattr(family, method), *arguments)


for _name, _methods in SUPPORTED.items():
    _family = getattr(stats, _name)
    _make = of_a_distribution if hasattr(_family, "shapes") else of_vectors
    for _method in _methods:
        MAKERS[f"scipy.stats.{_name}.{_method}"] = lambda d, k=_make, f=_family, m=_method: k(
            d, f, m
        )
