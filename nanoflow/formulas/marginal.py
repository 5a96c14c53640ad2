"""The exact marginal of the linear path, from N(0, I) to the data points c₁ … c_N.

With `data_std` s > 0 each cᵢ is blurred to N(cᵢ, s² I), and the data are a Gaussian mixture.
`sigma` is the path's σ. A query costs O(N d). Shapes: x (n, d), data (N, d).
"""

from itertools import pairwise

import autograd.numpy as np

from ..arrays import Array, Std, Time
from ..guards import dataset, guarded, in_blocks, in_parts, require_count, require_finite
from .ode import rk4_step


def path_variance(t: Array, s: Std, sigma: Std) -> Array:
    """Given c, x_t is N(t c, v I), with v = (1 - t)^2 + t^2 s^2 + sigma^2; 1e-24 stands for 0"""
    return np.clip((1 - t) ** 2 + (t * s) ** 2 + sigma**2, 1e-24, np.inf)


def squared_distances(x: Array, t: Time, data: Array) -> Array:
    """|x - t c|^2 = |x|^2 + t^2 |c|^2 - 2 t x.c, about the data's mean so that no digit is lost"""
    x, c = x - t * (centre := np.mean(data, axis=0)), data - centre
    return np.sum(x**2, axis=1, keepdims=True) + t**2 * np.sum(c**2, axis=1) - 2 * t * x @ c.T


def softmax(a: Array) -> Array:
    """exp(a_i) / sum_j exp(a_j), along each row; shifted so as not to overflow or underflow"""
    w = np.exp(np.clip(a - np.amax(a, axis=1, keepdims=True), -80, np.inf))
    return w / np.sum(w, axis=1, keepdims=True)


@guarded(in_blocks, x=require_finite, data=dataset)
def marginal_weights(x: Array, t: Time, data: Array, data_std: Std = 0, sigma: Std = 0) -> Array:
    """lambda = softmax(-|x - t c|^2 / 2v), the posterior of the data points c

    >>> marginal_weights([[0.5]], 0.5, [[-1], [1]]).round(4)
    array([[0.1192, 0.8808]])
    """
    t = np.reshape(t, (-1, 1))
    return softmax(squared_distances(x, t, data) / (-2 * path_variance(t, data_std, sigma)))


@guarded(in_blocks, x=require_finite, data=dataset)
def marginal_log_prob(x: Array, t: Time, data: Array, data_std: Std = 0, sigma: Std = 0) -> Array:
    """log p_t(x), where p_t(x) = mean_i N(x; t c_i, v I) = N(x; t c_k, v I) / (N lambda_k)

    That is Bayes' rule, for any k; with the likeliest, nothing underflows. At t = 1 with s = 0
    there is no density: the result is finite, but only says whether x is a data point.

    >>> marginal_log_prob([[0, 0]], 1, [[0, 0]], data_std=0.01).round(4)
    array([7.3725])
    """
    t = np.reshape(t, (-1, 1))
    weights, v = marginal_weights(x, t, data, data_std, sigma), path_variance(t, data_std, sigma)
    k = np.argmax(weights, axis=1)
    log_normal = -np.sum((x - t * data[k]) ** 2 / v + np.log(2 * np.pi * v), axis=1) / 2
    return log_normal - np.log(len(data) * weights[np.arange(len(x)), k])


@guarded(in_parts, marginal_weights, marginal_log_prob, x=require_finite, data=dataset)
def marginal_velocity(x: Array, t: Time, data: Array, data_std: Std = 0, sigma: Std = 0) -> Array:
    """u* = E[x1 - x0 | x, t] = m + (t s^2 - (1 - t)) / v (x - t m), with m = sum_i lambda_i c_i

    For s = 0 this is (m − x) / (1 − t), which is 0/0 at t = 1. There x₁ = x, so u* = x − E[x₀] = x.
    Large data go through these lines a part at a time, and `in_parts` joins the answers.

    >>> marginal_velocity([[0.5]], 0.5, [[-1], [1]]).round(6)
    array([[0.523188]])
    """
    t = np.reshape(t, (-1, 1))
    m = marginal_weights(x, t, data, data_std, sigma) @ data
    v = path_variance(t, data_std, sigma)
    return np.where(v > 1e-24, m + (t * data_std**2 - (1 - t)) / v * (x - t * m), x)


@guarded(x0=require_finite, data=dataset, steps=require_count)
def marginal_flow(x0: Array, data: Array, steps: int = 100) -> Array:
    """x(1) under the exact empirical field: every x0 lands on a training point

    The field stiffens like 1 / (1 − t), so the RK4 steps are even in log(t / (1 − t)),
    from log(first) to log(10⁹).
    The last step is Euler's,  x + (1 − t) u* = m,  when a single weight is left.

    >>> marginal_flow([[-0.1], [0.1]], [[-2], [2]]).round(6)
    array([[-2.],
           [ 2.]])
    """
    x, c = np.array(x0, dtype=np.float64), np.array(data, dtype=np.float64)  # t comes very near 1
    first = 0.1 / (1 + np.amax(c - np.amin(c, axis=0)))  # wide data pull points apart early
    times = [0.0] + [first / (first + (first / 1e9) ** (k / steps)) for k in range(steps + 1)]
    for t, t_next in pairwise(times):
        x = rk4_step(lambda x, t: marginal_velocity(x, t, c), x, t, t_next - t)
    return np.array(marginal_weights(x, times[-1], c) @ c, dtype=(1.0 * x0).dtype)
