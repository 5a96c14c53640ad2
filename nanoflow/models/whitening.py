"""The flows between a table and its networks, which have closed forms and are never trained."""

from functools import partial

import numpy as np

from ..arrays import Array, Data, Flow, Pair
from ..formulas.change_of_variables import stack
from . import recipe, speed


def move(before: Array | float, A: Array, after: Array | float, log_det: float, x: Array) -> Pair:
    return (x - before) @ A.astype(x.dtype, copy=False) + after, np.full(len(x), log_det, x.dtype)


def affine(A: Array, b: Array | float = 0) -> Flow:
    """x = z A + b."""
    log_det, inverse = np.linalg.slogdet(A.astype(float))[1], np.linalg.inv(A.astype(float))
    return partial(move, 0, A, b, log_det), partial(move, b, inverse, 0, -log_det)


def whitening(x: Array) -> tuple[Flow, Array]:
    """The affine flow from mean 0 and covariance I to x, and the root of x's correlation matrix.

    The columns are standardised first, so their units and origins do not reach the network.
    QR's small triangle has the table's own s and V, and spares a U as large as the table.
    """
    mean, std = x.mean(axis=0), x.std(axis=0)
    _, s, V = np.linalg.svd(np.linalg.qr((x - mean) / (std * np.sqrt(len(x))), mode="r"))
    root = V.T * s @ V
    return affine(root * std, mean), root


def draw_in(m: Array | float, s: Array | float, x: Array) -> Pair:
    """y = s asinh((x − m) / s):  linear within s of m, and logarithmic beyond."""
    return s * np.arcsinh((x - m) / s), -np.log(np.hypot(1, (x - m) / s)).sum(axis=-1)


def let_out(m: Array | float, s: Array | float, y: Array) -> Pair:
    return m + s * np.sinh(y / s), np.log(np.cosh(y / s)).sum(axis=-1)


def radially(bend: Data, s: float, x: Array) -> Pair:
    """Bend each point's radius, and keep its direction. The sphere's area gives d − 1 factors."""
    r = np.linalg.norm(x, axis=1, keepdims=True) + np.finfo(float).eps
    radius, log_det = bend(0, s, r)
    return x * (radius / r), log_det + (x.shape[1] - 1) * np.log(radius / r)[:, 0]


def column_tail(x: Array, price: float) -> tuple[float, float]:
    """The (m, s) of the asinh under which a column is likeliest as a Gaussian.

    Coming back, sinh throws points far out. So a bend is allowed only if it leaves that Gaussian's
    1% and 99% quantiles nearer the column's than they were.
    """
    x = np.sort(x)[np.linspace(0, len(x) - 1, min(len(x), recipe.MANY_ROWS), dtype=int)]
    low, left, middle, right, high = np.quantile(x, np.linspace(0, 1, 5))
    grid = [(m, s * (right - left)) for m in (low, middle, high) for s in np.logspace(-3, 1, 9)]
    m, s = np.transpose([(middle, 1e30 * (high - low)), *grid])[..., None, None]  # first, no bend
    y, log_det = draw_in(m, s, x[:, None])
    mean, std = y.mean(axis=1, keepdims=True), y.std(axis=1, keepdims=True)
    ends, _ = let_out(m, s, mean + std * [[-2.326], [2.326]])  # a Gaussian's 1% and 99%
    miss = np.abs(ends[..., 0] - np.quantile(x, [0.01, 0.99])).max(axis=1)
    nll = np.log(std.ravel()) - log_det.mean(axis=1)
    best = np.argmin(np.where(miss < miss[0], nll + price, nll[0]))
    return m.flat[best], s.flat[best]


def long_tailed_whitening(x: Array) -> tuple[Flow, Array]:
    """Like `whitening`, but it draws in long tails, of single columns or else of whole rows.

    Every candidate ends at covariance I, so the one with the largest log-det is the likeliest.
    Rows bend from a third of their median radius, which is small only if the tails are long.
    The two bends are never combined: the sinh of a sinh would throw samples far out.
    """
    price = len(x) ** -0.5  # a bend must gain more than the sampling error of a mean NLL
    m, s = np.transpose([column_tail(column, price) for column in x.T])
    by_column: list[Flow] = [(partial(let_out, m, s), partial(draw_in, m, s))]
    white, root = whitening(x)
    r = np.median(np.linalg.norm(speed.apply(white[1], x)[0], axis=1)) / 3
    by_row: list[Flow] = [(partial(radially, let_out, r), partial(radially, draw_in, r)), white]
    candidates = [(white, root, 0.0)]
    for bend in [by_column, by_row]:
        after, bent_root = whitening(speed.apply(stack(bend)[1], x)[0])
        candidates.append((stack([after, *bend]), bent_root if bend is by_column else root, price))
    return max(candidates, key=lambda c: speed.apply(c[0][1], x)[1].mean() - c[2])[:2]


def refitted(flow: Flow, x: Array) -> Flow:
    """A whitening, adjusted to the rows x alone. 2d made-up white rows keep it from collapsing."""
    white = np.sqrt(x.shape[1]) * np.eye(x.shape[1])
    return stack([whitening(np.vstack([speed.apply(flow[1], x)[0], white, -white]))[0], flow])


def stretch(edges: Array, slopes: Array, x: Array) -> Pair:
    """y = x between each column's two edges. Beyond either, y rises with that edge's slope."""
    inside, slope = np.clip(x, *edges), np.select([x < edges[0], x > edges[1]], [*slopes], 1)
    return inside + slope * (x - inside), np.log(slope).sum(axis=1)


def fenced(flow: Flow, x: Array, samples: Array) -> Flow:
    """Follow a flow with one that squeezes the space beyond x's range, if samples reach too far.

    The likelihood hardly minds a few strays, and sinh magnifies them. They are pulled in to a true
    tail's length, the span of the last √n values. But only where they overshoot by half the range:
    a squeeze would break a tight link between columns, and a model that is so far off has none.
    """
    shares = (x, 0), (x, len(x) ** -0.5), (samples, 1 / len(x) + 1 / len(samples))
    edges, inner, reach = (np.quantile(a, [share, 1 - share], axis=0) for a, share in shares)
    gross = (reach - edges) * [[-1], [1]] > np.ptp(x, axis=0) / 2
    slopes = np.where(gross, (reach - edges) / (edges - inner), 1).clip(1)
    return stack([flow, (partial(stretch, edges, 1 / slopes), partial(stretch, edges, slopes))])
