# %% [markdown]
# # 11 · Richer layers
#
# A layer is any pair `(to_data, to_noise)` in which each returns points and a log-det. We write
# three well-known ones. For each: check it with random weights, far from the identity, where a
# mistake cannot hide; then stack it with the library's couplings, and train.

# %%
import autograd.numpy as np
import matplotlib.pyplot as plt

import nanoflow as nf
from nanoflow import datasets, plots

ring = datasets.ring
data, fresh = ring.sample(20_000, rng=0), ring.sample(4000, rng=1)
even, odd = nf.alternating_masks(2, 2)

# %% [markdown]
# ## An LU linear layer
#
# A learned matrix mixes the coordinates, so the couplings no longer depend on our choice of axes.
# To keep its determinant cheap, we store it as two triangles: $L$ has ones on its diagonal, and $U$
# has $e^s$. Training runs `to_noise`, so that gets the fast direction:
#
# $$z = x\,L\,U, \qquad \log|\det J_{G^{-1}}| = \sum_i s_i.$$
#
# One square array `A` holds $L$ below its diagonal, $s$ on it, and $U$ above it.


# %%
def lu_linear(A):
    s = np.diag(A)
    W = (np.tril(A, -1) + np.eye(len(A))) @ (np.triu(A, 1) + np.diag(np.exp(s)))

    def to_data(z):
        return z @ np.linalg.inv(W), -np.sum(s) * np.ones(len(z))

    def to_noise(x):
        return x @ W, np.sum(s) * np.ones(len(x))

    return to_data, to_noise


rng = np.random.default_rng(2)
assert nf.check_bijection(*lu_linear(rng.normal(size=(5, 5))), dim=5)

# %% [markdown]
# ## A masked autoregressive layer
#
# A coupling moves half of the coordinates. This layer moves each by a function of all those before
# it:
#
# $$z_i = \big(x_i - \gamma_i(x_{<i})\big)\, e^{-s_i(x_{<i})}.$$
#
# One MLP computes every $s_i$ and $\gamma_i$, if we cut the connections that look ahead. Each
# hidden unit gets a rank $r$: it may see the inputs up to $r$, and feed the outputs after $r$. The
# density then takes one pass, but a sample takes $d$, since each pass fixes one more coordinate.


# %%
def autoregressive(params):
    (W1, b1), (W2, b2) = params
    d, width = W1.shape
    index, rank = np.arange(d), np.arange(width) % (d - 1)
    sees = index[:, None] <= rank
    feeds = rank[:, None] < np.tile(index, 2)  # the outputs are d values of s, then d of γ
    conditioner = nf.mlp_conditioner([(W1 * sees, b1), (W2 * feeds, b2)])

    def to_data(z):
        x = z
        for _ in range(d):
            s, gamma = conditioner(x)
            x = np.exp(s) * z + gamma
        return x, np.sum(s, axis=1)

    def to_noise(x):
        s, gamma = conditioner(x)
        return (x - gamma) * np.exp(-s), -np.sum(s, axis=1)

    return to_data, to_noise


rng = np.random.default_rng(3)
layers = {
    "coupling": nf.affine_coupling(
        np.arange(5) < 2, nf.mlp_conditioner(nf.init_mlp(rng, [2, 9, 6]))
    ),
    "autoregressive": autoregressive(nf.init_mlp(rng, [5, 32, 10], scale=2)),
    "LU": lu_linear(rng.normal(size=(5, 5)) / 2),
}
_, axes = plt.subplots(1, 3, figsize=(10, 3.3), layout="constrained")
for ax, (name, (G, G_inverse)) in zip(axes, layers.items(), strict=True):
    plots.jacobian(nf.autograd_jacobian(lambda z, G=G: G(z)[0], rng.normal(size=(1, 5)))[0], ax)
    ax.set_title(name)
    assert nf.check_bijection(G, G_inverse, dim=5)
plt.show()

# %% [markdown]
# ## A monotone spline coupling
#
# An affine coupling can only shift and stretch $x_2$, so one layer cannot split a bump in two. Let
# the map from $x_2$ to $z_2$ be any increasing curve instead. We choose its slopes $g_k > 0$ at
# evenly spaced knots, and join them by straight lines. Integrating gives a quadratic spline:
#
# $$g(x) = g_0 + \sum_k (g_{k+1} - g_k)\, r_k(x), \qquad z_2 = \gamma + \int_0^{x_2} g, \qquad
# \log|\det J_{G^{-1}}| = \sum \log g(x_2),$$
#
# where the ramp $r_k$ climbs from 0 at knot $k$ to 1 at the next.

# %%
knots, gap = np.linspace(-3, 3, 17, retstep=True)


def ramps(x):  # each r_k(x), and its integral from the far left
    u = (x[..., None] - knots[:-1]) / gap
    r = np.clip(u, 0, 1)
    return r, gap * r * (u - r / 2)


def spline(raw, x):  # raw (n, d2, 18) holds γ and the 17 log-slopes; x (n, d2) -> z, dz/dx
    gamma, g = raw[..., 0], np.exp(3 * np.tanh(raw[..., 1:] / 3))  # log-slopes stay within ±3
    rise = g[..., 1:] - g[..., :-1]
    (r, area), (_, area_to_0) = ramps(x), ramps(np.zeros(1))
    z = gamma + g[..., 0] * x + np.sum(rise * (area - area_to_0), axis=2)
    return z, g[..., 0] + np.sum(rise * r, axis=2)


x = np.linspace(-4, 4, 400)[:, None]
z, slope = spline(np.random.default_rng(4).normal(size=(1, 1, 18)), x)
_, (left, right) = plt.subplots(1, 2, figsize=(9, 2.8), layout="constrained")
left.plot(x, slope)
left.set(xlabel="$x_2$", ylabel="slope $g$", title="positive random slopes")
right.plot(x, z)
right.set(xlabel="$x_2$", ylabel="$z_2$", title="their integral always rises")
plt.show()
assert np.all(np.diff(z[:, 0]) > 0)

# %% [markdown]
# Any increasing function can be inverted by bisection. `nf.split` and `nf.merge` handle the mask.


# %%
def spline_coupling(mask, params):
    def raw(x1):
        return np.reshape(nf.mlp(params, x1, np.tanh), (len(x1), -1, 18))

    def to_data(z):
        z1, z2 = nf.split(z, mask)
        curve, low, high = raw(z1), -1000, np.full_like(z2, 1000)
        for _ in range(60):
            x2 = (low + high) / 2
            too_low = spline(curve, x2)[0] < z2
            low, high = np.where(too_low, x2, low), np.where(too_low, high, x2)
        return nf.merge(z1, x2, mask), -np.sum(np.log(spline(curve, x2)[1]), axis=1)

    def to_noise(x):
        x1, x2 = nf.split(x, mask)
        z2, slope = spline(raw(x1), x2)
        return nf.merge(x1, z2, mask), np.sum(np.log(slope), axis=1)

    return to_data, to_noise


rng = np.random.default_rng(5)
assert nf.check_bijection(*spline_coupling([1, 0, 0], nf.init_mlp(rng, [1, 8, 36])), dim=3)

# %% [markdown]
# ## Stack them, and train
#
# Four small flows get the same data and the same number of steps. Each entry below holds a function
# from parameters to layers, and the parameters to start from.


# %%
rng = np.random.default_rng(6)


def nets(sizes, count):
    return [nf.init_mlp(rng, sizes, scale=2, last_scale=0) for _ in range(count)]


def couplings(params):
    conditioners = map(nf.mlp_conditioner, params)
    return list(map(nf.affine_coupling, [even, odd] * 2, conditioners, strict=True))


def with_lu(params):
    return [*couplings(params[0]), lu_linear(params[1])]


def with_autoregressive(params):
    return [autoregressive(params[0]), *couplings(params[1])]


def splines(params):
    return list(map(spline_coupling, [even, odd], params, strict=True))


four = nets([1, 24, 24, 2], 4)
flows = {
    "4 affine": (couplings, four),
    "4 affine + LU": (with_lu, [four, np.zeros((2, 2))]),
    "autoregressive + 4 affine": (with_autoregressive, [*nets([2, 24, 4], 1), four]),
    "2 splines": (splines, nets([1, 24, 24, 18], 2)),
}

kl, entropy = {}, -ring.log_prob(fresh).mean()
_, axes = plt.subplots(1, 4, figsize=(12, 3.4), sharex=True, sharey=True, layout="constrained")
for ax, (name, (build, start)) in zip(axes, flows.items(), strict=True):

    def loss(params, rng, build=build):
        return nf.nll_loss(nf.stack(build(params))[1], rng.choice(data, 256))

    params, history = nf.train(loss, start, steps=1000, rng=rng, verbose=False)
    to_data, to_noise = nf.stack(build(params))
    kl[name] = nf.nll_loss(to_noise, fresh) - entropy
    plots.samples(to_data(rng.normal(size=(2000, 2)))[0], ax)
    ax.set(title=f"{name}\nKL {kl[name]:.2f}", xlim=(-3, 3), ylim=(-3, 3))
    assert history["loss"][-1] < history["loss"][0] - 1
plt.show()
assert all(kl["2 splines"] < other / 2 for name, other in kl.items() if "affine" in name)

# %% [markdown]
# All four learn, but two splines beat every affine stack by a wide margin. The affine flows leave
# bridges between the clusters, which a spline can thin out in one layer. LU and autoregressive
# layers are made for many dimensions, and do not help here.
#
# ## Exercises
#
# **1.** Write a leaky ReLU layer: $x = z$ where $z > 0$, and $x = a z$ elsewhere.


# %%
def leaky_relu(a):
    def to_data(z):
        return np.where(z > 0, z, a * z), np.zeros(len(z))

    def to_noise(x):
        return x, np.zeros(len(x))

    return to_data, to_noise


# %% tags=["check"]
flow = leaky_relu(0.2)
report, (x, _) = nf.check_bijection(*flow, dim=3), flow[0](np.array([[-5.0, 2.0, -1.0]]))
print(report and nf.check_answer(x, [[-1, 2, -0.2]], "This is a flow, but not the one asked for."))

# %% [markdown]
# **2.** This small autoregressive layer shifts each coordinate by a function of those before it.
# It fails to invert. Which coordinates may each shift see? Repair it.


# %%
def triangular_shift(A):
    def shift(x):
        return np.tanh(x @ np.triu(A, 0))

    def to_data(z):
        x = z
        for _ in range(len(A)):
            x = z + shift(x)
        return x, np.zeros(len(z))

    def to_noise(x):
        return x - shift(x), np.zeros(len(x))

    return to_data, to_noise


# %% tags=["check"]
report = nf.check_bijection(*triangular_shift(np.random.default_rng(7).normal(size=(4, 4))), dim=4)
z, _ = triangular_shift(np.ones((4, 4)))[1](np.ones((1, 4)))
hint = "Each shift should see all the coordinates before it."
print(report and nf.check_answer(z[0], 1 - np.tanh([0, 1, 2, 3]), hint))
