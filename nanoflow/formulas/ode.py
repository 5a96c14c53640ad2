"""Solve  dx/dt = u(x, t):  follow a field forward or backward in time."""

from itertools import pairwise

import autograd.numpy as np

from ..arrays import Array, Field, Step
from ..guards import as_points, float_or_times, floats, guarded, next_x, require_count, velocity


@guarded(x=floats, field=velocity, t=float_or_times, h=float_or_times)
def euler_step(field: Field, x: Array, t: float, h: float) -> Array:
    """x(t + h) = x + h u(x, t), along the tangent

    The error of a whole run shrinks like h. Shapes: x (n, d) -> (n, d).
    """
    return x + h * field(x, t)


@guarded(x=floats, field=velocity, t=float_or_times, h=float_or_times)
def rk4_step(field: Field, x: Array, t: float, h: float) -> Array:
    """x(t + h) = x + h (k1 + 2 k2 + 2 k3 + k4) / 6, a weighted mean of four slopes

    The error of a whole run shrinks like h⁴. Shapes: x (n, d) -> (n, d).
    """
    k1 = field(x, t)
    k2 = field(x + h / 2 * k1, t + h / 2)
    k3 = field(x + h / 2 * k2, t + h / 2)
    k4 = field(x + h * k3, t + h)
    return x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def time_grid(t0: float, t1: float, steps: int) -> list[float]:
    """Evenly spaced times, from t0 to t1"""
    return [(t0 * (steps - k) + t1 * k) / steps for k in range(steps + 1)]


@guarded(x=as_points, field=velocity, steps=require_count, step=next_x)
def integrate(field: Field, x: Array, t0: float = 0, t1: float = 1, steps: int = 50,
              step: Step = rk4_step) -> Array:  # fmt: skip
    """x(t1) = x(t0) + the integral of u(x(t), t) dt

    With t1 < t0, time runs backward. Shapes: x (n, d) -> (n, d).

    >>> integrate(lambda x, t: x, [[1.0]]).round(5)  # dx/dt = x ends at e
    array([[2.71828]])
    """
    for t, t_next in pairwise(time_grid(t0, t1, steps)):
        x = step(field, x, t, t_next - t)
    return x


@guarded(x=as_points, field=velocity, steps=require_count, step=next_x)
def trajectory(field: Field, x: Array, t0: float = 0, t1: float = 1, steps: int = 50,
               step: Step = rk4_step) -> Array:  # fmt: skip
    """x(t) at every step from t0 to t1: (steps + 1, n, d)"""
    xs = [x]
    for t, t_next in pairwise(time_grid(t0, t1, steps)):
        xs.append(step(field, xs[-1], t, t_next - t))
    return np.stack(xs)
