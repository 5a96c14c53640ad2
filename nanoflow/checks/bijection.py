"""Check a flow: its two directions, and their log-dets."""

import numpy as np

from ..arrays import Array, Data, Map, Rng
from ..formulas.jacobian import numerical_jacobian
from ..guards import as_points
from .probing import STEPS, black_box, common_factor, draw, require_pure, settle
from .report import Marker, Repairs, Report, check, require

CAUSES = "Undo the last step first. Are points clamped, or can a conditioner see what it moves?"
ADVICE = "Try each layer alone, in float64. If the flow is trained, are its two directions swapped?"
DOMAIN = "to_data is not finite: it overflows, or the probes left its domain (pass your own as z=)."
NAN = "NaN or infinity, with no overflow: look for a 0/0, or a log or root of a negative."
RANDOM = "is random: if it has dropout, call .eval() first."
MIXED = "lets rows affect each other: call .eval() on batch norm; is a term summed over the batch?"


@check
def check_bijection(to_data: Map, to_noise: Map, dim: int, rng: Rng = 0,
                    tolerance: float = 1e-3, z: Data = None) -> Report:  # fmt: skip
    """Check that two maps undo each other, and that each returns its own log|det J|.

    Each takes (n, dim) points and returns (points, log_det); one may return points alone.
    The probes are N(0, I) and its tails, out to 6. For a bounded source, give your own as `z`;
    up to 200 of them are used.

    >>> def to_data(z):
    ...     return 2 * z + 1, np.full(len(z), np.log(2))
    >>> def to_noise(x):
    ...     return (x - 1) / 2, np.full(len(x), np.log(2))
    >>> print(check_bijection(to_data, to_noise, dim=1).mistake)
    The log-det of to_noise has a flipped sign: each direction returns its own.
    """
    rng = np.random.default_rng(rng)
    probes, core = draw(90, dim, rng), 2 if z is None else np.inf
    z = probes if z is None else rng.permutation(as_points(z))[:200]
    if z.shape[1] != dim or len(z) < 2 or not np.isfinite(z).all():
        raise ValueError(f"z is {z.shape}: give two or more finite probes, of shape (n, {dim})")
    h = np.reshape(STEPS, (-1, 1, 1)) * z.std() / 2 * np.ones_like(z)
    # Each step gets its own nearby point, so that no kink lies in the way of them all.
    zs = np.clip(z + rng.uniform(-h, h), z.min(axis=0), z.max(axis=0))

    G = black_box(to_data, "to_data", [2, 1], [2])
    G_inverse = black_box(to_noise, "to_noise", [2, 1], [2])
    points, log_dets = [zs], {}
    for name, f in [("to_data", G), ("to_noise", G_inverse)]:
        require_pure(f, points[-1][0], f"{name} {RANDOM}", f"{name} {MIXED}")
        y, *log_det = f(np.vstack(points[-1]))
        points.append(y.reshape(zs.shape))
        if log_det:
            log_dets[name] = log_det[0].reshape(zs.shape[:2])
    require(log_dets, "At least one of the two maps must return a pair, (points, log_det).")
    if not np.isfinite(G(z.clip(-core, core))[0]).all():
        return Report("inconclusive", note=f"{DOMAIN} {ADVICE}")

    # Overflow announces itself: on the way out to it, the points grow huge or lose their digits.
    lost = ~np.isfinite(np.dstack([*points, *log_dets.values()])).all(axis=(0, 2))
    x = G(way := np.linspace(z.mean(axis=0), z[lost.argmax()], 200))[0]
    signs = np.nan_to_num([(G_inverse(x)[0] - way) / tolerance, x / 1e15], posinf=0, neginf=0)
    marker = Marker(tolerance, ADVICE, {"z": z})
    marker.compare("the outputs", (1.0 * lost, np.inf if np.abs(signs).max() > 1 else 0), NAN)

    # Slight but steady misses are the mark of an ODE solver, whose error gathers at a few points:
    # between two modes, or far from the data, it is thousands of times the usual one.
    trip, doubt = settle(np.arcsinh((points[2] - zs) / z.std()), run=len(STEPS))
    slight = np.quantile(np.where(doubt < trip, trip, 1), 0.25)
    doubt += min(100 * tolerance + 2e4 * slight, 1) if slight < tolerance else 0
    marker.compare("the round trip", (trip, doubt), f"to_noise does not invert to_data. {CAUSES}")

    marker.tolerance = np.clip(200 * np.median(np.nan_to_num(trip)), tolerance, 20 * tolerance)
    # All the steps are taken in one batch, by differentiating in units of h.
    J = numerical_jacobian(lambda v: G(np.vstack(zs) + v * np.vstack(h))[0], 0 * np.vstack(zs), 1)
    volume = np.linalg.slogdet(J)[1].reshape(zs.shape[:2]) - np.log(h).sum(axis=2)
    for name, claim in sorted(log_dets.items(), key=lambda item: not item[1].any()):  # zeros last
        truth, subject = volume if name == "to_data" else -volume, f"The log-det of {name}"
        miss = settle(claim - truth, doubt + 30 * trip)  # to_noise's belongs to where it lands
        fixes = repairs(subject, claim, truth, sum(log_dets.values()))
        last = marker.compare("with finite differences", miss, f"{subject} is wrong.", fixes)
    note = "A log-det near 0 proves nothing of its sign." if abs(claim).max() < 0.02 else last.note
    return Report(note=f"{subject} is right; the other is missing." if len(log_dets) < 2 else note)


def repairs(subject: str, claim: Array, truth: Array, both: Data) -> Repairs:
    """Undo each usual mistake in a log-det. `both` is the sum of the two directions' claims."""
    factor, offset = common_factor(claim, truth), np.ma.median(np.ma.masked_invalid(claim - truth))
    for mistake, repaired in [
        ("is missing: it is 0, while the other one is right", claim if claim.any() else -both),
        ("has a flipped sign: each direction returns its own", -claim),
        ("is the determinant itself: return the log of its absolute value", np.log(np.abs(claim))),
        (f"has a wrong constant factor: it is {factor:.3g} times the truth", claim / factor),
        (f"is off by the constant {offset:.3g}: a term is missing or extra", claim - offset),
    ]:
        yield f"{subject} {mistake}.", settle(repaired - truth)
