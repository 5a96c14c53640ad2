"""Check that a field carries a density."""

import numpy as np

from ..arrays import Array, Field, LogProb, Pair, Rng, Time
from ..formulas.continuity import continuity_rates
from .probing import STEPS, black_box, common_factor, draw, settle
from .report import Marker, Miss, Repairs, Report, check, require

TIMES = (0.001, 0.1, 0.28, 0.47, 0.66, 0.9, 0.999)


@check
def check_continuity(log_prob: LogProb, field: Field, dim: int, rng: Rng = 0,
                     tolerance: float = 1e-3) -> Report:  # fmt: skip
    """Check  ∂ₜp + div(p u) = 0,  relative to the size of its terms, in p_t's bulk and tails.

    `log_prob(x, t)` returns (n,) and `field(x, t)` returns (n, dim); t is a float.
    A trained network meets no such equation exactly: mark it with `check_field`.

    >>> def log_prob(x, t):  # N(3t, 1)
    ...     return -(x[:, 0] - 3 * t) ** 2 / 2 - np.log(2 * np.pi) / 2
    >>> print(check_continuity(log_prob, lambda x, t: np.full_like(x, 6), dim=1).mistake)
    The field is 2 times a right one.
    """
    rng = np.random.default_rng(rng)
    log_prob, field = black_box(log_prob, "log_prob", [1]), black_box(field, "The field", [2])
    x, probes = draw(60, dim, rng), []
    require(log_prob(1e9 * x, 0.5).any(), "log_prob is 0 far away, so it is p itself: take logs.")
    for t in TIMES:
        probes.append((x := walk(log_prob, t, x, rng), t))
        require(np.isfinite(field(x, t))[log_prob(x, t) > -np.inf].all(), f"u is NaN at t = {t}.")
    gain, outflow = rates(log_prob, field, probes)

    def repairs() -> Repairs:
        total = outflow.sum(axis=3, keepdims=True)
        factor, by_time = common_factor(total, -gain), np.median(total / -gain, 2, keepdims=True)
        backward = rates(log_prob, lambda x, t: field(x, 1 - t), probes)[1]
        yield "The field has a flipped sign, as if time were reversed.", miss(gain, -outflow)
        yield "The field has time reversed: its t is the density's 1 - t.", miss(gain, backward)
        yield "The field has time reversed, and its sign with it.", miss(gain, -backward)
        yield f"The field is {factor:.3g} times a right one.", miss(gain, outflow / factor)
        yield "The field has a wrong factor that depends on t.", miss(gain, outflow / by_time)
        growth = np.median(gain + total, axis=2, keepdims=True)
        yield "log_prob lacks a normalising term that depends on t.", miss(gain - growth, outflow)
        for k, e in enumerate(np.eye(dim)):
            rest = 1 - e * common_factor(gain + total, outflow[..., [k]])
            yield f"The field is wrong in coordinate {k}.", miss(gain, outflow * rest)

    where = {"t": np.repeat(TIMES, len(x))[:, None], "x": np.vstack([x for x, _ in probes])}
    marker = Marker(tolerance, "Try float64, and compute log_prob in log space.", where)
    otherwise = "The field does not carry this density. (Mark a trained network with check_field.)"
    return marker.compare("dp/dt with -div(p u)", miss(gain, outflow), otherwise, repairs())


def miss(gain: Array, outflow: Array) -> Miss:
    """The sum of the terms, relative to their size there and at that time's other probes."""
    terms = np.concatenate([gain, outflow], axis=3)
    size = np.median(np.nan_to_num(np.linalg.norm(terms, axis=3)), axis=0)
    size += np.median(size, axis=1, keepdims=True) + 0.01
    return settle((terms.sum(axis=3) / size).reshape(len(STEPS), -1))


def rates(log_prob: LogProb, field: Field, probes: list[tuple[Array, float]]) -> Pair:
    """∂ₜp / p, and each axis's share of div(p u) / p. Shapes: (steps, times, n, 1 and dim)."""

    def axes(x: Array, t: float, h: float) -> Array:
        """Move one copy of x along each axis, in units of the probes' spread."""
        xs, e = np.tile(x, (x.shape[1], 1)), np.diag(x.std(axis=0) + 1e-12).repeat(len(x), axis=0)

        def u(y: Array, t: Time) -> Array:
            return (field(xs + y * e, t)[e > 0] / e[e > 0])[:, None]

        terms = continuity_rates(lambda y, t: log_prob(xs + y * e, t), u, 0 * xs[:, :1], t, h)
        return np.reshape(terms, (2, -1, len(x))).mT

    gain, outflow = np.moveaxis(np.array([[axes(x, t, h) for x, t in probes] for h in STEPS]), 2, 0)
    return gain[..., :1], outflow


def walk(log_prob: LogProb, t: float, near: Array, rng: np.random.Generator) -> Array:
    """Find the mass of p_t by Metropolis walks, whose strides grow with each success.

    Every third walker is a scout. It roams wherever p is within e⁻¹⁸ of the usual: out to 6 σ.
    """
    n, dim = near.shape
    starts = np.vstack([near[::2], rng.normal(0, 10 ** rng.uniform(-1, 4, (900, 1)), (900, dim))])
    x = np.resize(starts[np.isfinite(log_prob(starts, t))], near.shape)
    log_p, stride, scouts = log_prob(x, t), np.ones((n, 1)), np.arange(n) % 3 == 0
    require(not np.isnan(log_p).any(), f"log_prob is NaN at t = {t}: where p is 0, return -inf.")
    for k in range(200 + 20 * dim):
        # Every other move is toward another walker or past it, which follows narrow valleys.
        toward = (rng.permutation(x) - x) * rng.uniform(-0.5, 1.5, (n, 1))
        log_q = log_prob(y := x + (toward if k % 2 else stride * rng.standard_normal(x.shape)), t)
        accept = (log_q > log_p + np.log(rng.random(n))) | scouts & (log_q > np.median(log_p) - 18)
        x[accept], log_p[accept] = y[accept], log_q[accept]
        stride *= 1 if k % 2 else np.where(accept, 2, 0.6)[:, None]
    return np.resize(x[log_p >= np.max(log_p) - 30 - 2 * dim], x.shape)  # without the stranded
