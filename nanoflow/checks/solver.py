"""Check one step of an ODE solver, on a nonlinear problem with a known answer."""

import numpy as np

from ..arrays import Array, Step, Time
from ..formulas.ode import integrate
from ..guards import require_count
from .probing import black_box
from .report import Marker, Report, check, require


def whirl(x: Array, t: Time) -> Array:
    """Turn (x, y) at the rate 3t² + r². The third coordinate is a clock, with dτ/dt = 1."""
    require(np.ndim(x) == 2, "The step must call field(x, t), in that order, with all rows of x.")
    x, y, _ = np.asarray(x).T
    rate = 3 * np.ravel(t) ** 2 + x**2 + y**2
    return np.column_stack([-rate * y, rate * x, np.ones_like(x)])


def whirl_by_clock(x: Array, t: Time) -> Array:
    """The same motion, but it reads the time from the clock, and ignores the t that it is told."""
    return whirl(x, np.asarray(x)[:, 2])


def exact(t: float) -> Array:
    """Where `whirl` has carried four points of the plane at time t."""
    w = np.array([1, 0.3 - 0.8j, -0.5 + 0.6j, 0.2 + 1.1j])
    w = w * np.exp(1j * (t**3 + np.abs(w) ** 2 * t))
    return np.column_stack([w.real, w.imag, np.full(len(w), t)])


@check
def check_solver(step: Step, order: int) -> Report:
    """Check that the error of a run of `step(field, x, t, h)` shrinks like h**order.

    >>> print(check_solver(lambda field, x, t, h: x + h * field(x, t), order=2).mistake)
    The observed order is 1.0, not 2: check the factor h, each stage's point, and the weights.
    """
    require_count(order, "order")
    step = black_box(step, "The step", [2])
    require(np.isfinite(step(whirl, exact(0), 0.0, 0.1)).all(), "The step returns NaN or infinity.")
    marker = Marker(0.4, "Rounding sets in before the order shows: try float64.", {})
    for t0, t1 in [(0, 1), (1, 0)]:
        observed, steps = observed_order(step, t0, t1)
        cause = "check the factor h, each stage's point, and the weights"
        if t0 > t1:
            cause = "the step works forward, but must also allow a negative h"
        elif observed > order:
            cause = "the method is better than claimed"
        # The order shows only as h goes to 0, so a run of few steps leaves much doubt.
        mistake = f"The observed order is {observed:.1f}, not {order}: {cause}."
        marker.compare("the orders", (abs(observed - order), 16 / steps), mistake)

        x, y = (integrate(u, exact(t0), t0, t1, steps, step) for u in (whirl, whirl_by_clock))
        miss = np.abs(x - y).max() / np.abs(y - exact(t1)).max(), 0  # against the step's own error
        marker.compare("t with a clock", miss, "A stage has the wrong time: x + ch k needs t + ch.")
    return Report()


def observed_order(step: Step, t0: float, t1: float) -> tuple[float, int]:
    """log₂ of the error's drop when the steps double, at the finest h that rounding allows."""

    def run(steps: int, shift: float = 0.0) -> Array:
        return integrate(whirl_by_clock, exact(t0) + shift, t0, t1, steps, step)

    rounding = np.abs(run(64, 1e-7) - 2 * run(64) + run(64, -1e-7)).max() + 1e-14
    errors = [np.abs(run(2**k) - exact(t1)).max() for k in range(9)]
    k = max([k for k in range(8) if not errors[k + 1] < 20 * rounding], default=0)
    return float(np.nan_to_num(np.log2(errors[k] / errors[k + 1]), neginf=0).clip(0)), 2**k
