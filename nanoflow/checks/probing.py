"""Call and differentiate code of unknown habits and unknown precision.

A bug gives the same residual at nearby points and at any step, while rounding, truncation and
kinks give erratic ones. So every probe is tried once for each step.
"""

import numpy as np

from ..arrays import Array, Data
from .report import Miss, require

STEPS = np.geomspace(0.02, 1e-7, 14).tolist()  # no one step suits float32 and float64 alike


def black_box(f: Data, name: str, *forms: list[int]) -> Data:
    """Wrap f so that it works on copies, and fails the check unless it returns one of `forms`.

    A form lists the outputs: 2 for points (n, d), and 1 for values (n,). They come back in float64
    with the last digit shaken: unshaken, all steps too small for f to notice would agree.
    """
    rng = np.random.default_rng(0)

    def shaken(y: Array) -> Array:
        last_digit = 2e-16 if (np.abs(y - y.astype(np.float32)) > 0).any() else 1e-7
        return y * (1 + last_digit * rng.uniform(-1, 1, y.shape))

    def call(*args: Data) -> Data:
        out = f(*(a.copy() if isinstance(a, np.ndarray) else a for a in args))
        parts = out if isinstance(out, tuple | list) else [out]
        parts = [shaken(np.asarray(y, float)) for y in parts if y is not None]
        shape = next(a.shape for a in args if not callable(a))
        got, wanted = [y.shape for y in parts], [[shape[:k] for k in form] for form in forms]
        require(got in wanted, f"{name} returns the wrong shape: {got}, not {wanted[0]}.")
        return parts if len(forms[0]) > 1 else parts[0]

    return call


def draw(n: int, dim: int, rng: np.random.Generator) -> Array:
    """Rows of N(0, I). Every third is stretched until its largest coordinate is 1 to 6."""
    if not (isinstance(dim, int | np.integer) and 1 <= dim <= 128):
        raise ValueError(f"dim is {dim!r}: check a copy of your code with 1 to 128 coordinates")
    z = rng.standard_normal((n + (n == dim), dim))  # n ≠ d, so that a wrong axis shows
    z[::3] *= (np.linspace(1, 6, len(z[::3])) / np.abs(z[::3]).max(axis=1))[:, None]
    return rng.permutation(z)


def settle(residuals: Array, known_doubt: Data = 0, run: int = 5) -> Miss:
    """Sum up residuals of shape (steps, n, ...), in units where 1 is a gross error.

    The error is that of the kindest step, and the doubt is the spread of the steadiest run of
    steps. Where even that run is unsteady, nothing is known.
    """
    r = np.atleast_3d(residuals)
    doubt = 3 * np.fmin.reduce([np.ptp(r[k : k + run], 0).max(1) for k in range(len(r) - run + 1)])
    return np.fmin.reduce(abs(r).max(axis=2)), np.where(doubt < 0.3, doubt + known_doubt, np.inf)


def common_factor(claim: Array, truth: Array) -> float:
    """The typical claim / truth; NaN, which repairs nothing, if that would read as "1 times"."""
    factor = np.ma.median(np.ma.masked_invalid(claim / truth))
    return np.nan if factor is np.ma.masked or f"{factor:.3g}" == "1" else factor


def require_pure(f: Data, x: Array, if_random: str, if_mixed: str) -> None:
    """Rows of f(x) must stay as they are when f is called again, and when other rows change."""
    kept, y = np.arange(len(x)) % 3 != 0, np.column_stack(f(x))
    for again, mistake in [(x, if_random), (np.where(kept[:, None], x, x[1]), if_mixed)]:
        change = np.abs(np.column_stack(f(again)) - y) / (1 + np.abs(y))
        require(not np.any(change[kept] > 1e-3), mistake)
