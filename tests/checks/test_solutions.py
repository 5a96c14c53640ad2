"""Homework as students write it: right ones must pass, and wrong ones get their diagnosis."""

import math
import re
from statistics import NormalDist

import autograd.numpy as anp
import numpy as np
import pytest

import nanoflow as nf

# ---------------------------------------------------------------- bijections


def coupling(log_det=lambda s: s.sum(axis=1), back=lambda s: -s.sum(axis=1), undo=None, size=1):
    """A 4-D affine coupling with replaceable parts."""

    def nets(a):
        return size * np.sin(2 * a + 1), size * a**2

    def to_data(z):
        s, shift = nets(z[:, :2])
        return np.hstack([z[:, :2], z[:, 2:] * np.exp(s) + shift]), log_det(s)

    def to_noise(x):
        s, shift = nets(x[:, :2])
        z2 = undo(x[:, 2:], s, shift) if undo else (x[:, 2:] - shift) * np.exp(-s)
        return np.hstack([x[:, :2], z2]), back(s)

    return to_data, to_noise


def in_place(sign):
    def apply(x):
        s = np.tanh(x[:, 0])
        x[:, 1:] *= np.exp(sign * s)[:, None]
        return x, sign * s * (x.shape[1] - 1)

    return apply


def in_float32(f):
    return lambda *args: tuple(np.float32(y) for y in f(*map(np.float32, args)))


def relu_stack(dtype, depth=4):
    """The shape of a wrapped PyTorch model: kinks, and a network in a precision of its own."""

    def layer(k, mask):
        params = [(W.astype(dtype), b.astype(dtype)) for W, b in nf.init_mlp(k, [2, 32, 32, 4])]

        def conditioner(z1):
            out = nf.mlp(params, z1.astype(dtype), lambda a: np.maximum(a, 0))
            return np.tanh(out[:, :2]), out[:, 2:]

        return nf.affine_coupling(mask, conditioner)

    return nf.stack([layer(k, mask) for k, mask in enumerate(nf.alternating_masks(4, depth))])


def ill_conditioned(depth=12, size=5):
    def conditioner(z1):
        return size * np.sin(z1 + 1), np.cos(3 * z1)

    return nf.stack([nf.affine_coupling(m, conditioner) for m in nf.alternating_masks(4, depth)])


def negated(f):
    return lambda x: (f(x)[0], -f(x)[1])


def elementwise(f, f_inverse, slope):
    return (
        lambda z: (f(z), np.log(slope(z)).sum(1)),
        lambda x: (f_inverse(x), -np.log(slope(f_inverse(x))).sum(1)),
    )


def linear(A, shift=0.0, log_det=None):
    log_det = np.linalg.slogdet(A)[1] if log_det is None else log_det
    return (
        lambda z: (z @ A + shift, np.full(len(z), log_det)),
        lambda x: ((x - shift) @ np.linalg.inv(A), np.full(len(x), -log_det)),
    )


def batch_norm(z):
    return (z - z.mean(axis=0)) / z.std(axis=0), np.full(len(z), -np.log(z.std(axis=0)).sum())


def bijection(flow, dim=4, z=None):
    return lambda rng: nf.check_bijection(*flow, dim, rng, z=z)


def points_alone(f):
    return lambda x: f(x)[0]


def with_log_det(f, value):
    return lambda x: (f(x)[0], np.full(len(x), value))


def only_within(bound, f):
    return lambda x: np.where(np.abs(x) > bound, np.nan, f(x))


def leaky_conditioner(sign):
    def apply(x):
        s = np.tanh(x.sum(axis=1))
        return x * np.exp(sign * s[:, None] * [0, 0, 1, 1]), 2 * sign * s

    return apply


def bent(at, slope):
    """The identity, but with another slope below `at`."""
    return elementwise(
        lambda z: np.where(z > at, z, at + slope * (z - at)),
        lambda x: np.where(x > at, x, at + (x - at) / slope),
        lambda z: np.where(z > at, 1, slope),
    )


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def doubling(f=lambda z: 2 * z, f_inverse=lambda x: x / 2):
    return elementwise(f, f_inverse, lambda z: np.full_like(z, 2))


A = np.random.default_rng(0).normal(size=(4, 4))
LEAKY = elementwise(
    lambda z: np.where(z > 0, z, z / 5),
    lambda x: np.where(x > 0, x, 5 * x),
    lambda z: np.where(z > 0, 1, 0.2),
)

CDF = np.vectorize(lambda x: NormalDist().cdf(x))
PPF = np.vectorize(lambda u: NormalDist().inv_cdf(u) if 0 < u < 1 else np.nan)
UNIFORM = np.random.default_rng(0).random((100, 4))
BOUNDED = {
    "exponential": elementwise(
        lambda u: -np.log(1 - u), lambda x: 1 - np.exp(-x), lambda u: 1 / (1 - u)
    ),
    "logit": elementwise(lambda u: np.log(u / (1 - u)), sigmoid, lambda u: 1 / (u * (1 - u))),
    "quantile": elementwise(PPF, CDF, lambda u: np.sqrt(2 * np.pi) * np.exp(PPF(u) ** 2 / 2)),
}
TANH = elementwise(
    lambda z: np.tanh(2 * z), lambda x: np.arctanh(x) / 2, lambda z: 2 / np.cosh(2 * z) ** 2
)
STEEP = elementwise(
    lambda z: np.exp(20 * z), lambda x: np.log(x) / 20, lambda z: 20 * np.exp(20 * z)
)

# ---------------------------------------------------------------- densities and fields


def gaussian_path(mean=(3.0, -1.0), std=0.5, start=0.0):
    """log p_t and u from N(start, I) to N(mean, std² I), in 2-D."""
    mean, std = np.array(mean), np.array(std)

    def var(t):
        return (1 - t) ** 2 + (t * std) ** 2 + np.zeros(2)

    def log_prob(x, t):
        x -= (1 - t) * start + t * mean  # overwrites its argument
        return -0.5 * np.sum(x**2 / var(t) + np.log(2 * math.pi * var(t)), axis=1)

    def field(x, t):
        return mean - start + (t * std**2 - (1 - t)) / var(t) * (x - (1 - t) * start - t * mean)

    return log_prob, field


LOG_P, U = gaussian_path()
FAR_LOG_P, FAR_U = gaussian_path((5003, 4999), 0.01, start=5000)
CENTRES = np.array([[-4.0, 0.0], [4.0, 1.0], [0.0, 5.0]])


def mixture_log_prob(x, t):
    return nf.marginal_log_prob(x, t, CENTRES)


def mixture_field(x, t):
    return nf.marginal_velocity(x, t, CENTRES)


def kernels(x, t):
    return np.exp(-np.sum((x[:, None] - t * CENTRES) ** 2, axis=2) / (2 * (1 - t) ** 2))


def naive_log_prob(x, t):
    return np.log(kernels(x, t).mean(axis=1) / (2 * np.pi * (1 - t) ** 2))


def naive_field(x, t):
    return (kernels(x, t) @ CENTRES / kernels(x, t).sum(axis=1, keepdims=True) - x) / (1 - t)


def swirl(x, t):
    return (x - t * np.array([3, -1]))[:, ::-1] * [-7, 7]


def box_log_prob(x, t):
    return np.where((np.abs(x) < 1 + t).all(axis=1), -2 * np.log(2 + 2 * t), -np.inf)


def single(f):
    return lambda x, t: np.float32(f(np.float32(x), np.float32(t)))


def continuity(log_prob, field, dim=2):
    return lambda rng: nf.check_continuity(log_prob, field, dim, rng)


def drifting(speeds):
    """N(3t, I), with a constant field that should be 3 in every coordinate."""
    return continuity(lambda x, t: normal(x, 3 * t), lambda x, t: speeds + 0 * x, len(speeds))


def normal(x, mean=0.0, std=1.0):
    return -0.5 * np.sum(((x - mean) / std) ** 2 + np.log(2 * np.pi * std**2), axis=1)


def density(log_prob, bounds):
    return lambda rng: nf.check_density(log_prob, bounds)


def chi_squared(x):
    return np.sum(-x / 2 - np.log(2 * np.pi * x) / 2, axis=1)


def arcsine(x):
    return -np.sum(np.log(np.pi * np.sqrt(x * (1 - x))), axis=1)


def nan_far_away(x):
    return np.where(np.abs(x).max(axis=1) > 5, np.nan, normal(x))


SQUARE = [(-6, 6), (-6, 6)]

# ---------------------------------------------------------------- paths and solvers


def path(f, dim=3):
    return lambda rng: nf.check_path(f, dim, rng)


def cosine(x0, x1, t, rate=np.pi / 2):
    c, s = np.cos(np.pi / 2 * t), np.sin(np.pi / 2 * t)
    return c * x0 + s * x1, rate * (c * x1 - s * x0)


def line_in_place(x0, x1, t):
    x1 -= x0
    x0 += t * x1
    return x0, x1


def line_with(shape_t):
    return lambda x0, x1, t: (x0 + shape_t(t) * (x1 - x0), x1 - x0)


def line_toward(gap):
    """The line, with its velocity written as (x1 - x_t) / gap(t)."""
    return lambda x0, x1, t: (x0 + t * (x1 - x0), (1 - t) * (x1 - x0) / gap(t))


def lipman(sigma_min):
    return lambda a, b, t: ((1 - (1 - sigma_min) * t) * a + t * b, b - (1 - sigma_min) * a)


def line_for_flat_t(x0, x1, t):
    assert t.ndim == 1
    return x0 + t[:, None] * (x1 - x0), x1 - x0


def dormand_prince(f, x, t, h):
    rows = [
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
    ks = [f(x, t)]
    for row in rows:
        y = x + h * sum(a * k for a, k in zip(row, ks, strict=True))
        ks.append(f(y, t + sum(row) * h))
    return y


def implicit_euler(iterations):
    def step(f, x, t, h):
        y = x
        for _ in range(iterations):
            y = x + h * f(y, t + h)
        return y

    return step


def single_step(step):
    return lambda f, x, t, h: step(single(f), np.float32(x), t, h)


def runge_kutta(times=(0.5, 0.5, 1), weights=(1 / 6, 1 / 3, 1 / 3, 1 / 6), reach=(0.5, 0.5, 1)):
    def step(f, x, t, h):
        ks = [f(x, t)]
        for c, a in zip(times, reach, strict=True):
            ks.append(f(x + a * h * ks[-1], t + c * h))
        return x + h * sum(w * k for w, k in zip(weights, ks, strict=True))

    return step


def euler_in_place(f, x, t, h):
    x += h * f(x, t)
    return x


def backward_euler(f, x, t, h):
    y = x
    for _ in range(30):
        y = (y + x + h * f(y, t + h)) / 2
    return y


def solver(step, order):
    return lambda rng: nf.check_solver(step, order)


RIGHT = {
    "coupling": bijection(coupling()),
    "in-place coupling": bijection((in_place(1), in_place(-1))),
    "float32 coupling": bijection([in_float32(f) for f in coupling()]),
    "ReLU stack": bijection(relu_stack(np.float64)),
    "ReLU stack, float32 networks": bijection(relu_stack(np.float32)),
    "ReLU stack, all float32": bijection([in_float32(f) for f in relu_stack(np.float32, 8)]),
    "reflection": bijection(linear(np.diag([-2.0, 1, 1, 1]))),
    "odd units": bijection(linear(A * [1e-9, 1, 1e9, 1e3], np.array([0, 0, 0, 1e9]))),
    "leaky ReLU": bijection(LEAKY),
    "exponential": bijection(elementwise(np.exp, np.log, np.exp)),
    "Gaussian path": continuity(LOG_P, U),
    "exact marginal": continuity(mixture_log_prob, mixture_field),
    "plus a swirl": continuity(LOG_P, lambda x, t: U(x, t) + swirl(x, t)),
    "far and narrow": continuity(FAR_LOG_P, FAR_U),
    "fast": continuity(*gaussian_path((1e4, 0))),
    "uneven widths": continuity(*gaussian_path(std=(0.01, 100))),
    "float32 field": continuity(single(LOG_P), single(U)),
    "still": continuity(lambda x, t: normal(x), lambda x, t: np.zeros_like(x)),
    "float32 rotation": continuity(
        single(lambda x, t: normal(x)), single(lambda x, t: swirl(x, 0))
    ),
    "growing box": continuity(box_log_prob, lambda x, t: x / (1 + t)),
    "cosine path": path(cosine),
    "1-D path": path(cosine, dim=1),
    "in-place path": path(line_in_place),
    "float32 path": path(in_float32(cosine)),
    "path for a flat t": path(line_with(lambda t: t[:, None])),
    "sigma_min path": path(lambda a, b, t: ((1 - 0.999 * t) * a + t * b, b - 0.999 * a)),
    "wide sigma_min path": path(lambda a, b, t: ((1 - 0.98 * t) * a + t * b, b - 0.98 * a), 64),
    "root path": path(lambda a, b, t: (a + np.sqrt(t) * (b - a), (b - a) / (2 * np.sqrt(t)))),
    "in-place Euler": solver(euler_in_place, 1),
    "backward Euler": solver(backward_euler, 1),
    "midpoint": solver(runge_kutta([0.5], [0, 1], [0.5]), 2),
    "Heun": solver(runge_kutta([1], [0.5, 0.5], [1]), 2),
    "Heun's third order": solver(runge_kutta([1 / 3, 2 / 3], [1 / 4, 0, 3 / 4], [1 / 3, 2 / 3]), 3),
    "RK4": solver(runge_kutta(), 4),
    "float32 RK4": solver(single_step(runge_kutta()), 4),
    "1-D normal": density(normal, (-6, 6)),
    "spike": density(lambda x: normal(x, 1.2345, 0.001), SQUARE),
    "checkerboard": density(nf.datasets.checkerboard.log_prob, [(-2.9, 3.3), (-5, 4)]),
    "spiral": density(nf.datasets.spiral.log_prob, SQUARE),
    "exponential on its support": density(lambda x: -x[:, 0], [(0, 30)]),
    "log-normal": density(lambda x: normal(np.log(x)) - np.log(x[:, 0]), (0, 100)),
    "Beta(1/2, 1/2)": density(lambda x: -np.log(np.pi * np.sqrt(x * (1 - x))), (0, 1)),
    "Beta(2, 2)": density(lambda x: np.log(6 * x * (1 - x)), (0, 1)),
    "small checkerboard": density(nf.datasets.checkerboard.log_prob, [(-20, 20)] * 2),
    "two spikes": density(lambda x: nf.marginal_log_prob(x, 1, CENTRES[:2], 0.002), SQUARE),
    "NaN far away": density(nan_far_away, [(-9, 9)] * 2),
    "NaN off its support": density(lambda x: np.log(2 * x[:, 0]), (-1, 1)),
    "bent in the tail": bijection(bent(-3, 0.2)),
    "float32 tanh, saturated in the tails": bijection([in_float32(f) for f in TANH], 1),
    "float32 exp, overflowing in the tails": bijection([in_float32(f) for f in STEEP], 1),
    **{f"{name} with z=": bijection(flow, z=UNIFORM) for name, flow in BOUNDED.items()},
    "mixture that underflows": continuity(naive_log_prob, naive_field),
    "drift in 16-D": drifting(np.full(16, 3.0)),
    "velocity from x_t": path(line_toward(lambda t: 1 - t)),
    "implicit Euler by 2 iterations": solver(implicit_euler(2), 1),
    "implicit Euler by 3 iterations": solver(implicit_euler(3), 1),
    "Dormand-Prince": solver(dormand_prince, 5),
}

NOTED = {
    "near the identity": (bijection(coupling(size=1e-4)), "proves nothing"),
    "additive": (bijection(nf.additive_coupling([1, 1, 0, 0], np.sin)), "proves nothing"),
    "log-det is None": (bijection(coupling(lambda s: None)), "the other is missing"),
    "to_data alone": (bijection([points_alone(LEAKY[0]), LEAKY[1]]), "to_noise is right"),
    "to_noise alone": (bijection([LEAKY[0], points_alone(LEAKY[1])]), "to_data is right"),
    "sigma_min": (path(lipman(0.05)), "sigma_min = 0.05"),
    "asserts a flat t": (path(line_for_flat_t), "needs a flat t"),
}

DEEP = ill_conditioned()
UNDECIDED = {
    "ill-conditioned": (bijection(DEEP), "each layer alone"),
    "in float32": (bijection([in_float32(f) for f in ill_conditioned(4)]), "float64"),
    "identity for an inverse": (bijection([DEEP[0], lambda x: (x, 0 * x[:, 0])]), "each layer"),
    "log-det of 42": (bijection([with_log_det(f, 42.0) for f in DEEP]), "each layer alone"),
    "a layer short": (bijection([ill_conditioned(4)[0], ill_conditioned(3)[1]]), "each layer"),
    **{name: (bijection(flow), "left its domain") for name, flow in BOUNDED.items()},
    "float32 Dormand-Prince": (solver(single_step(dormand_prince), 5), "float64"),
    "Beta(1/2, 1/2) in 2-D": (density(arcsine, [(0, 1)] * 2), "grid"),
    "chi-squared in 2-D": (density(chi_squared, [(0, 30)] * 2), "grid"),
    "tiny checkerboard": (density(nf.datasets.checkerboard.log_prob, [(-90, 90)] * 2), "bounds"),
    "a needle": (density(lambda x: np.log(1e8 * (abs(x - 1) < 5e-5).all(1)), SQUARE), "bounds"),
}

WRONG = {
    "both signs": (bijection([negated(f) for f in coupling()]), "to_data has a flipped sign"),
    "inverse's sign": (bijection(coupling(back=lambda s: s.sum(1))), "to_noise has a flipped sign"),
    "float32 sign": (
        bijection([in_float32(negated(f)) for f in relu_stack(np.float32)]),
        "flipped",
    ),
    "ill-conditioned sign": (
        bijection([negated(f) for f in ill_conditioned(6, 2)]),
        "flipped sign",
    ),
    "det": (bijection(coupling(lambda s: np.exp(s).prod(1))), "determinant itself"),
    "signed det": (bijection(linear(np.diag([-2.0, 1, 1, 1]), log_det=-2.0)), "determinant itself"),
    "mean of s": (bijection(coupling(lambda s: s.mean(1))), "constant factor: it is 0.5 times"),
    "log10": (bijection(coupling(lambda s: s.sum(1) / np.log(10))), "factor: it is 0.434"),
    "forgot d": (bijection(linear(2 * np.eye(4), log_det=np.log(2))), "factor: it is 0.25"),
    "extra term": (bijection(coupling(lambda s: s.sum(1) + 1)), "off by the constant 1"),
    "no log-det": (bijection(coupling(lambda s: np.zeros(len(s)))), "to_data is missing"),
    "sum of scales": (bijection(coupling(lambda s: np.exp(s).sum(1))), "to_data is wrong"),
    "scalar sum": (bijection(coupling(np.sum)), "wrong shape: [(90, 4), ()]"),
    "axis 0": (bijection(coupling(lambda s: s.sum(0))), "wrong shape: [(90, 4), (2,)]"),
    "spread sum": (
        bijection(coupling(lambda s: np.full(len(s), s.sum()))),
        "summed over the batch",
    ),
    "keepdims": (bijection(coupling(lambda s: s.sum(1, keepdims=True))), "wrong shape"),
    "not summed": (bijection(coupling(lambda s: s)), "wrong shape"),
    "scalar zero": (bijection(coupling(lambda s: 0.0)), "wrong shape"),
    "half the points": (bijection([lambda z: (z[:, :2], z[:, 0])] * 2), "wrong shape"),
    "points only": (bijection([lambda z: z] * 2), "must return a pair"),
    "undone in order": (bijection(coupling(undo=lambda x, s, m: x / np.exp(s) - m)), "not invert"),
    "shift's sign": (bijection(coupling(undo=lambda x, s, m: (x + m) / np.exp(s))), "not invert"),
    "not one-to-one": (bijection(elementwise(np.square, np.sqrt, lambda z: abs(2 * z))), "invert"),
    "batch norm": (bijection([batch_norm] * 2), "rows affect each other"),
    "flipped rows": (bijection([lambda z: (z[::-1], np.zeros(len(z)))] * 2), "rows affect"),
    "log without abs": (bijection(coupling(lambda s: np.log(s).sum(1))), "NaN"),
    "p for log p": (continuity(lambda x, t: np.exp(LOG_P(x, t)), U), "p itself"),
    "p for log p, fixed": (density(lambda x: np.exp(normal(x)), SQUARE), "p itself"),
    "no rate": (density(lambda x: -2 * x[:, 0], (0, 20)), "mass is 0.5, not 1"),
    "uniform too low": (density(lambda x: np.full(len(x), np.log(0.25)), (1, 3)), "mass is 0.5,"),
    "velocity first": (path(lambda a, b, t: cosine(a, b, t)[::-1]), "wrong order"),
    "returns t too": (
        solver(lambda f, x, t, h: (x + h * f(x, t), t + h), 1),
        "wrong shape: [(4, 3), ()]",
    ),
    "minus u": (continuity(LOG_P, lambda x, t: -U(x, t)), "flipped sign"),
    "far minus u": (continuity(FAR_LOG_P, lambda x, t: -FAR_U(x, t)), "flipped sign"),
    "1 - t": (continuity(LOG_P, lambda x, t: U(x, 1 - t)), "time reversed"),
    "diffusion time": (continuity(LOG_P, lambda x, t: -U(x, 1 - t)), "time reversed"),
    "half u": (continuity(LOG_P, lambda x, t: U(x, t) / 2), "is 0.5 times"),
    "float32 1.1 u": (continuity(single(LOG_P), single(lambda x, t: 1.1 * U(x, t))), "is 1.1"),
    "no 1 / (1 - t)": (
        continuity(mixture_log_prob, lambda x, t: (1 - t) * mixture_field(x, t)),
        "factor that depends on t",
    ),
    "equal weights": (
        continuity(mixture_log_prob, lambda x, t: (CENTRES.mean(0) - x) / (1 - t)),
        "does not carry",
    ),
    "wrong in one mode": (
        continuity(mixture_log_prob, lambda x, t: mixture_field(x, t) + (x[:, :1] > 2)),
        "does not carry",
    ),
    "far drift": (continuity(FAR_LOG_P, lambda x, t: FAR_U(x, t) + [0.5, 0]), "does not carry"),
    "unnormalised": (
        continuity(lambda x, t: -np.sum(x**2, 1) / (2 * (1 + t) ** 2), lambda x, t: x / (1 + t)),
        "normalising",
    ),
    "flat field": (continuity(LOG_P, lambda x, t: U(x, t)[:, 0]), "wrong shape"),
    "NaN field": (continuity(LOG_P, lambda x, t: np.sqrt(U(x, t))), "NaN"),
    "NaN density": (continuity(lambda x, t: np.log(normal(x)), U), "NaN"),
    "swapped": (path(lambda x0, x1, t: cosine(x1, x0, t)), "ends are swapped"),
    "stops short": (path(line_with(lambda t: t / 2)), "does not end at x1"),
    "no decay": (path(lambda x0, x1, t: (x0 + t * x1, x1)), "does not end at x1"),
    "x0 - x1": (path(lambda a, b, t: (a + t * (b - a), a - b)), "derivative: it is -1 times"),
    "no chain rule": (path(lambda a, b, t: cosine(a, b, t, 1)), "derivative: it is 0.637 times"),
    "line's velocity": (path(lambda a, b, t: (cosine(a, b, t)[0], b - a)), "not the path's deriv"),
    "flat t": (path(line_with(np.ravel)), "wrong axis"),
    "1-D flat t": (path(line_with(np.ravel), dim=1), "wrong axis"),
    "row t": (path(line_with(lambda t: t.reshape(1, -1))), "wrong axis"),
    "first t": (path(line_with(lambda t: t[0])), "wrong axis"),
    "x_t only": (
        path(lambda a, b, t: a + t * (b - a)),
        "wrong shape: [(90, 3)], not [(90, 3), (90",
    ),
    "noisy": (path(lambda a, b, t: nf.linear_path(a, b, t, 0.1)), "random"),
    "frozen time": (solver(runge_kutta(times=(0, 0, 0)), 4), "wrong time"),
    "late k3": (solver(runge_kutta(times=(0.5, 1, 1)), 4), "wrong time"),
    "early k4": (solver(runge_kutta(times=(0.5, 0.5, 0.5)), 4), "wrong time"),
    "late Euler": (solver(lambda f, x, t, h: x + h * f(x, t + h), 1), "wrong time"),
    "equal weights RK4": (solver(runge_kutta(weights=[0.25] * 4), 4), "order is 2.0, not 4"),
    "short k4": (solver(runge_kutta(reach=(0.5, 0.5, 0.5)), 4), "order is 1.0, not 4"),
    "no h": (solver(lambda f, x, t, h: x + f(x, t), 1), "order is 0.0, not 1: check the factor h"),
    "minus h": (
        solver(lambda f, x, t, h: x - h * f(x, t), 1),
        "order is 0.0, not 1: check the factor h",
    ),
    "abs h": (solver(lambda f, x, t, h: x + abs(h) * f(x, t), 1), "negative h"),
    "no return": (solver(lambda f, x, t, h: None, 1), "wrong shape"),
    "no constant": (density(lambda x: -np.sum(x**2, 1) / 2, SQUARE), "mass is 6.283"),
    "extra log-det": (density(lambda x: normal(x) - np.log(2), (-6, 6)), "mass is 0.5"),
    "tight bounds": (density(normal, (-1, 1)), "cut off all but 0.683"),
    "elsewhere": (density(lambda x: normal(x, 20), SQUARE), "bounds cut off"),
    "clipped": (bijection(doubling(lambda z: 2 * z.clip(-2.5, 2.5))), "max |z| is from 2."),
    "clipped far out": (bijection(doubling(lambda z: 2 * z.clip(-5, 5)), 1), "not invert"),
    "inverse NaN beyond 3": (bijection(doubling(f_inverse=only_within(3, lambda x: x / 2))), "NaN"),
    "NaN beyond 4": (bijection(doubling(only_within(4, lambda z: 2 * z))), "NaN"),
    "log-det 0 in the tail": (
        bijection([with_log_det(f, 0.0) for f in bent(-1.5, 0.2)], 1),
        "is wrong. It is wrong on part of the space, where z is from -",
    ),
    "sign, one direction": (
        bijection([points_alone(LEAKY[0]), negated(LEAKY[1])]),
        "to_noise has a flipped",
    ),
    "sign, other is 0": (
        bijection([with_log_det(LEAKY[0], 0.0), negated(LEAKY[1])]),
        "to_noise has a flipped",
    ),
    "sign, with z=": (bijection([negated(f) for f in BOUNDED["logit"]], z=UNIFORM), "flipped"),
    "leak": (
        bijection([leaky_conditioner(1), leaky_conditioner(-1)]),
        "conditioner see what it moves",
    ),
    "field stops early": (continuity(LOG_P, lambda x, t: U(x, t) * (t < 0.91)), "t is from 0.999"),
    "field starts late": (continuity(LOG_P, lambda x, t: U(x, t) * (t > 0.03)), "t is from 0.001"),
    "field clipped": (continuity(LOG_P, lambda x, t: U(x.clip(-4, 7), t)), "part of the space"),
    "one coordinate": (drifting(3 + 0.06 * np.eye(16)[11]), "wrong in coordinate 11."),
    "one coordinate's sign": (continuity(LOG_P, lambda x, t: U(x, t) * [1, -1]), "coordinate 1."),
    "clamped 1 - t": (path(line_toward(lambda t: np.maximum(1 - t, 0.05))), "t is from 0.95"),
    "padded 1 - t": (path(line_toward(lambda t: 1 - t + 1e-4)), "t is from 0.9"),
    "ends at 0.97 x1": (path(lambda a, b, t: nf.linear_path(a, 0.97 * b, t)), "not end at x1"),
    "large sigma_min": (path(lipman(0.2)), "not end at x1. It keeps sigma_min = 0.2"),
    "other convention": (path(lambda a, b, t: nf.linear_path(b, a, t)), "the path is right"),
    "NaN where the mass is": (density(lambda x: normal(x) + 0 * np.log(x[:, 0]), (-6, 6)), "NaN"),
    "heavy tails": (density(lambda x: -np.log(np.pi * (1 + x**2)), (-5, 5)), "bounds cut off"),
    "summed density": (density(lambda x: normal(x).sum(), (-6, 6)), "wrong shape"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_solutions_pass(name):
    report = RIGHT[name](len(name))  # so that the seeds vary
    assert report.ok is True and report and "PASSED" in str(report), report


@pytest.mark.parametrize("name", WRONG)
def test_wrong_solutions_get_their_diagnosis(name):
    check, diagnosis = WRONG[name]
    report = check(len(name))
    assert report.ok is False and not report, report
    assert diagnosis in report.mistake and str(report).isascii(), report


@pytest.mark.parametrize("name", NOTED)
def test_a_weak_pass_says_so(name):
    check, note = NOTED[name]
    report = check(0)
    assert report and note in report.note, report


@pytest.mark.parametrize("name", UNDECIDED)
def test_what_cannot_be_decided_is_false_and_says_what_to_try(name):
    check, advice = UNDECIDED[name]
    report = check(0)
    assert report.verdict == "inconclusive" and advice in report.note, report
    assert not report and not report.ok and not report.mistake
    assert re.match(r"check_\w+: INCONCLUSIVE\n", str(report))


@pytest.mark.parametrize("at", [-1.5, -2.5])
def test_an_error_without_a_name_is_located(at):
    report = nf.check_bijection(*[with_log_det(f, 0.0) for f in bent(at, 0.2)], 3)
    low, high = re.search(r"where min z is from (\S+) to (\S+)\.", report.mistake).groups()
    assert float(low) < -5 and at - 0.5 < float(high) <= at and "sign" not in report.mistake


@pytest.mark.parametrize("pad", [1e-5, 1e-4, 1e-3])
def test_no_factor_of_1_is_named(pad):
    for report in [
        nf.check_path(line_toward(lambda t: 1 - t + pad), 2),
        nf.check_answer([1 + 4e-4, 2 + 8e-4], [1, 2], "Hint.", tolerance=pad / 10),
        nf.check_bijection(*linear(20 * np.eye(4), log_det=4 * np.log(20) * (1 + 1e-3 + pad)), 4),
    ]:
        assert report.verdict == "failed" and " 1 times" not in report.mistake, report


@pytest.mark.parametrize("dim", [0, 2.0, 784])
def test_a_bad_or_huge_dim_is_refused_at_once(dim):
    for check in [nf.check_bijection, nf.check_continuity]:
        with pytest.raises(ValueError, match="1 to 128"):
            check(None, None, dim)


@pytest.mark.parametrize("z", [UNIFORM[:, :3], UNIFORM[:1], UNIFORM * np.nan, UNIFORM[0]])
def test_bad_probes_are_refused(z):
    with pytest.raises(ValueError, match="shape"):
        nf.check_bijection(*LEAKY, 4, z=z)


def test_the_readers_probes_are_left_alone():
    z = UNIFORM.copy()
    assert nf.check_bijection(in_place(1), in_place(-1), 4, z=z)
    assert np.array_equal(z, UNIFORM)


@pytest.mark.parametrize("steps", [8, 50])
def test_the_flow_of_an_ode_passes_and_its_wrong_log_det_fails(steps):
    flow = nf.ode_flow(lambda x, t: 2 * anp.tanh(3 * t * x) - x, steps)
    assert nf.check_bijection(*flow, 1)
    assert "to_noise has a flipped" in nf.check_bijection(flow[0], negated(flow[1]), 1).mistake


def test_a_coarse_ode_between_two_modes_does_not_fail():
    modes = np.array([[-1.0], [1.0]])
    flow = nf.ode_flow(lambda x, t: nf.marginal_velocity(x, t, modes, 0.3), steps=4)
    assert nf.check_bijection(*flow, 1)


def test_a_failure_prints_its_diagnosis_and_then_the_failing_comparison_alone():
    report = nf.check_bijection(*coupling(back=lambda s: s.sum(1)), 4)
    title, diagnosis, *comparison = repr(report).splitlines()
    assert title == "check_bijection: FAILED" and diagnosis.strip() == report.mistake
    assert " ".join(" ".join(comparison).split()) == " ".join(report.comparison.split())
    assert re.search(r"finite differences: error .* > tolerance .* z = \[", report.comparison)
    assert max(map(len, str(report).splitlines())) <= 88
    assert str(nf.check_bijection(*coupling(), 4)) == "check_bijection: PASSED"


@pytest.mark.parametrize("bounds", [(1, -1), (0, np.inf), [(0, 1)] * 3, (0, 1, 2)])
def test_bad_bounds(bounds):
    with pytest.raises(ValueError, match="low, high"):
        nf.check_density(normal, bounds)


def test_check_answer():
    assert nf.check_answer([1.00001, 2], [1, 2], "Hint.")
    for answer, mistake in [
        ([2, 4], "2 times"),
        ([0, 0], "differ"),
        ([1, np.nan], "differ"),
        (1, "shape"),
    ]:
        report = nf.check_answer(answer, [1, 2], "Hint.")
        assert not report and mistake in report.mistake and report.mistake.endswith("Hint.")


@pytest.mark.parametrize(
    "answer, expected",
    [(5, -np.inf), (np.inf, -np.inf), (0, 5e-5), (2e-9, 1e-9), ([0, 1], [5e-5, 1]), (None, 3)],
)
def test_check_answer_is_relative(answer, expected):
    assert nf.check_answer(answer, expected, "Hint.").verdict == "failed"
    assert nf.check_answer(np.float32(expected), expected, "Hint.")


def test_check_answer_allows_rounding_near_0():
    assert nf.check_answer([1e-7, 1], [0, 1], "Hint.") and nf.check_answer(0, 1e-16, "Hint.")


@pytest.mark.parametrize("stub, expected", [(0, 7.25), (1, 7.25), ([1, 1], [7.25, 7.25])])
def test_check_answer_keeps_the_answer_from_a_stub(stub, expected):
    assert str(nf.check_answer(stub, expected, "Hint.")).splitlines() == [
        "check_answer: FAILED",
        "  The numbers differ. Hint.",
    ]


def test_a_step_that_swaps_the_fields_arguments_is_told_so():
    report = nf.check_solver(lambda f, x, t, h: x + h * f(t, x), 1)
    assert report.verdict == "failed" and "field(x, t), in that order" in report.mistake
