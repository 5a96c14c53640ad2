"""Every check of a formula's input, and its row blocks. A snippet leaves them out.

A guard is called as guard(value, name, x), where x is the formula's first guarded argument.
It returns the value in the form that the formula expects, or raises a ValueError.
"""

from collections.abc import Callable
from functools import wraps
from inspect import signature, unwrap
from numbers import Integral
from types import FunctionType
from typing import Any

import autograd.numpy as np
from autograd.tracer import getval

from .arrays import Array, Flow, Time

PART = 8000  # data points: few enough to stay in the cache, and enough to repay the calls


def guarded[F](run: Callable | None = None, *helpers: Any, **guards: Callable) -> Callable[[F], F]:
    """Pass each named argument through its guard.

    `run`, such as `in_blocks`, makes the call. It gets the formula, `helpers` and the arguments.
    """

    def decorate(f: Any) -> Any:
        names = signature(f).parameters
        required = {name for name, p in names.items() if p.default is p.empty}

        @wraps(f)
        def formula(*args: Any, **named: Any) -> Any:
            given = dict(zip(names, args, strict=False)) | named
            if len(given) < len(args) + len(named) or not required <= given.keys():
                return f(*args, **named)  # Python's own TypeError says what is wrong
            # A NumPy scalar would turn float32 into float64, where a Python number does not.
            given = {k: v.item() if isinstance(v, np.generic) else v for k, v in given.items()}
            for name in filter(given.__contains__, guards):
                given[name] = guards[name](given[name], name, given.get(next(iter(guards))))
            return run(f, *helpers, **given) if run else f(**given)

        return formula

    return decorate


def in_blocks(f: Callable[..., Array], x: Array, t: Array, data: Array, **others: Any) -> Array:
    """Compare a few rows of x at a time with all the data, so that memory stays bounded."""
    N, d = data.shape
    x = x.astype(np.result_type(x.dtype, data.dtype), copy=False)
    data = np.ravel(data.T).astype(x.dtype, copy=False).reshape(d, N).T  # columns centre quicker
    t = time_column(t, x[:1] if np.size(t) == 1 else x)  # one time stays one row: fewer products
    inside = np.abs(t - 0.5) <= 0.5 + 1e-12  # a loop of t += h may overshoot by a rounding error
    if not inside.all():
        raise ValueError(f"t of row {np.argmin(inside)} is outside [0, 1]: 0 is noise, 1 is data")
    rows = max(2**18 // N, min(2 * d, 8 * 10**6 // N), 1)  # to repay a pass over data
    slices = [slice(i, i + rows) for i in range(0, max(len(x), 1), rows)]
    blocks = [f(x[k], t[k] if len(t) > 1 else t, data, **others) for k in slices]
    return np.concatenate(blocks) if len(blocks) > 1 else blocks[0]  # joining would copy it


def in_parts(f: Any, weights: Any, log_p: Any, x: Array, t: Array, data: Array, **std: Any) -> Any:
    """Like `in_blocks`, for the exact field f, but split large data too.

    The field of a mixture is the mean of its parts' fields, each weighted by its mass, N p_t(x).
    """

    def density_and_field(x: Array, t: Array, part: Array) -> Array:
        """Both formulas call `weights`, which is nearly all their work: let them share one call."""
        w, formulas = unwrap(weights)(x, t, part, **std), [unwrap(log_p), unwrap(f)]
        scope = unwrap(f).__globals__ | {weights.__name__: lambda *_: w}
        both = [FunctionType(g.__code__, scope, argdefs=g.__defaults__) for g in formulas]
        return np.column_stack([g(x, t, part, **std) for g in both])

    if len(data) <= PART:
        return in_blocks(f, x, t, data, **std)
    mean, log_total = 0, np.full((len(x), 1), -np.inf, x.dtype)
    for part in np.split(data, range(PART, len(data), PART)):
        log_density, u = np.hsplit(in_blocks(density_and_field, x, t, part), [1])
        log_mass = np.nan_to_num(log_density) + float(np.log(len(part)))  # t = 1 may overflow
        log_total = np.logaddexp(log_total, log_mass)
        mean = mean + np.exp(log_mass - log_total) * (u - mean)
    return mean


def in_float64(f: Callable[..., Any], x: Array, t: Time, **others: Any) -> Any:
    """Take finite differences in float64, and answer in the dtype of x."""
    out = f(x=x.astype(float), t=float_or_times(t, "t", x.astype(float)), **others)
    return tuple(a.astype(x.dtype) for a in out) if is_pair(out) else out.astype(x.dtype)


def on_points(f: Callable[..., Flow], **named: Any) -> Any:
    """Build a flow whose two maps check their points."""
    return tuple(lambda x, g=g: g(as_points(x)) for g in f(**named))


def one_column_each(f: Callable[..., Array], z1: Array, z2: Array, mask: Array) -> Array:
    """Merge only blocks that have a column for each entry of the mask."""
    copied = np.count_nonzero(booleans(mask, "mask", np.zeros((0, len(mask)))))
    if (z1.shape[1], z2.shape) != (copied, (len(z1), len(mask) - copied)):
        raise ValueError(f"z2 is {z2.shape}: the conditioner must return one column per False")
    return f(z1, z2, mask)


# Guards of arrays and numbers


def floats(x: Any, *_: Any) -> Array:
    """An array of floats, since the gradients of integers would be truncated."""
    x = x if hasattr(x, "dtype") else np.array(x)
    return x if x.dtype.kind == "f" else x.astype(float)


def as_points(x: Any, *_: Any) -> Array:
    """Return x as an (n, d) array of floats."""
    x = floats(x)
    if x.ndim != 2:
        remedy = "use x.reshape(1, -1) for one point, or x.reshape(-1, 1) for 1-D points"
        raise ValueError(f"points must have shape (n, d), not {x.shape}: {remedy}")
    return x


def time_column(t: Time, x: Array) -> Array:
    """Return t as an (n, 1) column, so that it scales the rows of x and never its columns."""
    if np.shape(t) not in [(), (len(x),), (len(x), 1)]:
        raise ValueError(f"t has shape {np.shape(t)}: give one float, or {len(x)} times, one a row")
    return np.reshape(t, (-1, 1)).astype(x.dtype) + np.zeros((len(x), 1), x.dtype)


def times(t: Time, name: str, x: Array) -> Time:
    return time_column(t, x)


def float_or_times(t: Time, name: str, x: Array) -> Time:
    return time_column(t, x) if np.ndim(t) else t


def paired(x1: Any, name: str, x0: Array) -> Array:
    if np.shape(x1) != x0.shape:
        raise ValueError(f"x0 is {x0.shape} and x1 is {np.shape(x1)}: give one x0 for each x1")
    return floats(x1)


def require_finite(x: Any, name: str, *_: Any) -> Array:
    x = as_points(x)
    if not np.isfinite(x).all():
        i, j = np.argwhere(~np.isfinite(x))[0]
        raise ValueError(f"{name} has NaN or infinity in row {i}, column {j}: drop or fill it")
    return x


def dataset(data: Any, name: str, x: Array) -> Array:
    data = require_finite(data, name)
    if len(data) == 0 or x.shape[1] != data.shape[1]:
        raise ValueError(f"x is {x.shape} and data is {data.shape}: give (n, d) and (N, d), N > 0")
    return data


def require_count(count: Any, name: str, *_: Any) -> int:
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"{name} is {count!r}: give a positive integer")
    return int(count)


def widths(sizes: Any, name: str, *_: Any) -> list[int]:
    if np.ndim(sizes) != 1:
        raise ValueError(f"{name} is {sizes!r}: give a list of widths, such as [64, 64]")
    return [require_count(size, f"a width in {name}") for size in sizes]


def two_or_more(dim: int, name: str, *_: Any) -> int:
    if require_count(dim, name) < 2:
        raise ValueError("a coupling needs at least 2 columns: for 1, use fit_flow_matching")
    return dim


def booleans(mask: Any, name: str, z: Array) -> Array:
    mask = np.asarray(mask)
    if mask.shape != z.shape[1:] or not set(mask.tolist()) <= {0, 1}:
        raise ValueError(f"the mask is {mask}: give {z.shape[1]} booleans, one a column")
    return mask


# Guards of a reader's functions


def is_pair(out: Any) -> bool:
    return isinstance(getval(out), tuple | list) and len(out) == 2


def returning(wanted: str, ok: Callable[..., bool]) -> Callable:
    """A guard that hands a function copies, and requires ok(shape of its answer, *arguments)."""

    def guard(f: Callable[..., Any], name: str, *_: Any) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            out = f(*(a.copy("K") if isinstance(a, np.ndarray) else a for a in args))
            shape = [np.shape(a) for a in out] if is_pair(out) else np.shape(out)
            if not ok(shape, *args):
                raise ValueError(f"{name} returned shape {shape}: it must return {wanted}")
            if getattr(out, "dtype", None) == "O":  # plain NumPy has hidden the traced values
                raise ValueError(f"autograd cannot follow {name}: import autograd.numpy as np")
            return out

        return call

    return guard


velocity = returning("one velocity a point, in the shape of x", lambda s, x, t: s == np.shape(x))
next_x = returning("the new x alone", lambda s, field, x, t, h: s == x.shape)
two_like_x = returning("(x_t, velocity), each (n, d)", lambda s, x0, x1, t: s == [x0.shape] * 2)
one_a_row = returning("one number a point, (n,)", lambda s, x, *t: s in [(len(x),), (len(x), 1)])
flat = returning("one number a point, (n,)", lambda s, x: s == (len(x),))
with_log_det = returning("points (n, d) and log_det (n,)", lambda s, x: s == [x.shape, (len(x),)])
s_and_gamma = returning("a pair, (s, gamma)", lambda s, z1: isinstance(s, list))
one_array = returning("one array, (n, d2)", lambda s, z1: isinstance(s, tuple))
ONE_TABLE = "(n, d_out). A flow returns a pair, (points, log_det): pass lambda z: to_data(z)[0]"
rows = returning(ONE_TABLE, lambda s, x: len(s) == 2 and s[0] == len(x))


def each_with_log_det(maps: Any, name: str, x: Array) -> Any:
    return [with_log_det(f, "a layer", x) for f in maps]
