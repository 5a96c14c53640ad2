"""Check a conditional path: its ends, and its velocity."""

import numpy as np

from ..arrays import Array, Data, Path, Rng
from ..formulas.jacobian import numerical_jacobian
from .probing import STEPS, black_box, common_factor, draw, require_pure, settle
from .report import Marker, Miss, Report, check, require

WRONG_AXIS = "t is broadcast along the wrong axis: use t.reshape(-1, 1), one time for each row."
SWAPPED = "The ends are swapped: t = 0 is the noise x0, and t = 1 is the data x1."
SLOPE = "The velocity is not the path's derivative:"


@check
def check_path(path: Path, dim: int, rng: Rng = 0, tolerance: float = 1e-3) -> Report:
    """Check that `path(x0, x1, t) -> (x_t, velocity)` runs from x₀ to x₁, at velocity dx_t/dt.

    t is an (n, 1) column, as in `cfm_loss`. A path that adds noise is checked with σ = 0.
    It may end at x₁ + σ_min x₀ with σ_min up to 0.1, and start with up to 0.03 x₁.

    >>> check_path(lambda x0, x1, t: (t * x0 + (1 - t) * x1, x1 - x0), dim=2).mistake
    'The ends are swapped: t = 0 is the noise x0, and t = 1 is the data x1.'
    """
    rng, path = np.random.default_rng(rng), black_box(path, "The path", [2, 2])
    x0, x1 = draw(max(90, dim), dim, rng), draw(max(90, dim), dim, rng)
    t = 0.5 - 0.499 * np.cos(np.linspace(0, np.pi, len(x0)))[:, None]  # crowded toward both ends

    def fits(t: Array) -> bool:
        try:
            return bool(path(x0[: len(t)], x1[: len(t)], t))
        except Exception:  # NumPy, PyTorch and `assert` each refuse a shape in their own way
            return False

    flat = not fits(t) and fits(t.ravel())
    require(flat or fits(t) or not fits(t[:dim]), WRONG_AXIS)  # it works only when n = d

    def at(t: Array) -> Data:
        return path(x0, x1, t.ravel() if flat else t)

    require(np.isfinite(at(t)).all(), "The path is NaN or infinite: look for a 0/0 or a bad root.")
    require_pure(at, t, "The path is random, so it has no slope: set its noise to 0.", WRONG_AXIS)
    pace, velocity = 2 * np.minimum(t, 1 - t), at(t)[1]  # no step may pass an end
    Js = [numerical_jacobian(lambda s: at(t + s * pace)[0], 0 * t, h) for h in STEPS]
    slopes = np.squeeze(Js, axis=3) / pace

    def slip(velocity: Array) -> Miss:
        return settle((velocity - slopes) / (1 + np.abs(np.median(slopes, axis=0))))

    def gap(x: Array, end: Array, other: Array, most: float) -> Array:
        """How far x is from `end`, if up to `most` of the other end may be left in it."""
        left = np.clip(np.median((x - end) / other), 0, most) * other
        return np.max(np.abs(x - end - left) / (1 + np.abs(x0) + np.abs(x1)), axis=1)

    def ends(first: Array, last: Array) -> Miss:
        return np.maximum(gap(first, x0, x1, 0.03), gap(last, x1, x0, np.inf)), 0

    (first, u0), (last, u1) = at(0 * t), at(0 * t + 1)
    other = " Under the other convention, with t = 1 as noise, the path is right."
    swapped = SWAPPED + other if np.median(slip(velocity)[0]) <= tolerance else SWAPPED
    repairs = [(swapped, ends(last, first)), ("The outputs are in the wrong order.", ends(u0, u1))]
    end = "end at x1" if gap(first, x0, x1, 0.03).max() <= tolerance else "start at x0"
    marker = Marker(tolerance, "Try float64, no noise, and no 0/0 at an end.", {"x0": x0, "x1": x1})
    marker.compare("the ends with x0, x1", ends(first, last), f"The path does not {end}.", repairs)

    marker.probes["t"], factor = t, common_factor(velocity, slopes)
    repairs = [(f"{SLOPE} it is {factor:.3g} times dx_t/dt.", slip(velocity / factor))]
    otherwise = f"{SLOPE} differentiate x_t with respect to t, term by term."
    marker.compare("the velocity with dx_t/dt", slip(velocity), otherwise, repairs)
    note = "It needs a flat t, but cfm_loss gives a column: use t.reshape(-1, 1). " if flat else ""
    sigma_min = np.median((last - x1) / x0)
    kept = f"It keeps sigma_min = {sigma_min:.2g} of x0 at t = 1."
    require(sigma_min < 0.1 + tolerance, f"The path does not end at x1. {kept}")
    return Report(note=note + kept if sigma_min > tolerance else note)
