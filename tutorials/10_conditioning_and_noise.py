# %% [markdown]
# # 10 · Conditioning and noise
#
# Two steps toward the image generators in use today: asking for a particular kind of sample, and
# the link from flows to diffusion. A field or a conditioner is only a Python function, so it can
# carry a label with it, and the formulas need no change.

# %%
from functools import partial

import autograd.numpy as np
import matplotlib.pyplot as plt
from autograd import grad, make_vjp

import nanoflow as nf
from nanoflow import datasets, plots

# %% [markdown]
# ## Class-conditional flow matching
#
# Give the network the digit's label $y$ as ten more inputs, all 0 but one. For a fifth of each
# batch we blank the label, so one network learns both $u(x, t \mid y)$ and $u(x, t)$.

# %%
rng = np.random.default_rng(0)
pixels, labels = datasets.digits(), datasets.digit_labels()
images = (pixels + rng.random(pixels.shape)) / 8.5 - 1  # dequantised, and scaled to [−1, 1]


def network(params, y, x, t):
    return nf.mlp(params, np.hstack([x, nf.time_column(t, x), y]))


def loss(params, rng):
    rows = rng.integers(len(images), size=128)
    y = np.eye(10)[labels[rows]] * (rng.random((128, 1)) > 0.2)
    x0, t = rng.normal(size=(128, 64)), rng.random(128)
    return nf.cfm_loss(partial(network, params, y), x0, images[rows], t)


start = nf.init_mlp(rng, [75, 192, 192, 64], last_scale=0)
params, _ = nf.train(loss, start, steps=4000, lr=0.004, rng=rng, verbose=False)

# %% [markdown]
# ## Classifier-free guidance
#
# The difference between the two fields points toward the class. Guidance exaggerates it:
#
# $$u_w = u(x, t) + w\,\big(u(x, t \mid y) - u(x, t)\big).$$
#
# With $w = 0$ the label is ignored, and $w = 1$ is the plain conditional model. We call a sample
# right if the nearest real image has the label that we asked for.

# %%
wanted = np.tile(np.arange(10), 40)
y, noise = np.eye(10)[wanted], np.random.default_rng(1).normal(size=(400, 64))


def guided(w, x, t):
    plain = network(params, 0 * y, x, t)
    return plain + w * (network(params, y, x, t) - plain)


right = {}
_, axes = plt.subplots(3, 1, figsize=(6, 6.4), layout="constrained")
for ax, w in zip(axes, [0, 1, 2], strict=True):
    x = nf.integrate(partial(guided, w), noise, steps=10)
    nearest = [np.linalg.norm(images - sample, axis=1).argmin() for sample in x]
    right[w] = np.mean(labels[nearest] == wanted)
    plots.images(8.5 * (x[:30] + 1), ax)
    ax.set_title(f"w = {w}: {right[w]:.0%} show the digit asked for", fontsize=10)
plt.show()
assert right[0] < 0.2 and 0.8 < right[1] < right[2]

# %% [markdown]
# With $w > 1$ the digits are easier to recognise, but they no longer follow the data's
# distribution.
#
# ## One column of a table, given another
#
# The condition need not be a label. With the same `network`, we model a penguin's bill depth given
# its flipper length. That is regression with a whole distribution for an answer. Both columns are
# standardised.

# %%
birds = datasets.penguins()[:, [2, 1]]
length, depth = np.hsplit((birds - birds.mean(axis=0)) / birds.std(axis=0), 2)


def table_loss(weights, rng):
    rows, x0, t = rng.integers(342, size=128), rng.normal(size=(128, 1)), rng.random(128)
    return nf.cfm_loss(partial(network, weights, length[rows]), x0, depth[rows], t)


rng = np.random.default_rng(2)
weights, _ = nf.train(table_loss, nf.init_mlp(rng, [3, 32, 32, 1]), 1000, rng=rng, verbose=False)
asked = np.linspace(-1.8, 2.1, 2000)[:, None]
drawn = nf.integrate(partial(network, weights, asked), rng.normal(size=(2000, 1)), steps=10)

_, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
ax.set(xlabel="flipper length, standardised", ylabel="bill depth, standardised")
plots.samples(np.hstack([asked, drawn]), ax, label="one draw at each length")
plots.samples(np.hstack([length, depth]), ax, color=plots.ORANGE, label="real")
ax.legend()
plt.show()
short, between, long = (drawn[abs(asked - at) < 0.2] for at in (-0.8, 0.5, 1.3))
assert short.mean() > 0 > long.mean() and between.std() > 1.5 * max(short.std(), long.std())

# %% [markdown]
# Short flippers go with deep bills, and long ones with shallow bills. In between, a bird may be of
# either kind, and the model's answer spreads over both.
#
# ## A conditional coupling flow
#
# Here the label goes to each conditioner, beside $z_1$. We tell the flow which of the two moons a
# point is on. A fair coin is worth $\log 2$ nats, so the NLL can fall that far below the entropy of
# the unlabelled moons.

# %%
moons = datasets.moons


def labelled_moons(n, rng):
    rows = rng.integers(400, size=n)  # the first 200 centres are the upper moon
    return rng.normal(moons.centres[rows], moons.std), np.eye(2)[rows // 200]


def conditional_flow(weights, y):
    def layer(mask, w):
        return nf.affine_coupling(mask, lambda z1: nf.mlp_conditioner(w)(np.hstack([z1, y])))

    return nf.stack(list(map(layer, nf.alternating_masks(2, 6), weights, strict=True)))


def conditional_nll(weights, rng, n=256):
    x, y = labelled_moons(n, rng)
    return nf.nll_loss(conditional_flow(weights, y)[1], x)


rng = np.random.default_rng(3)
start = [nf.init_mlp(rng, [3, 24, 24, 2], last_scale=0) for _ in range(6)]
weights, _ = nf.train(conditional_nll, start, steps=800, rng=rng, verbose=False)
nll, entropy = conditional_nll(weights, rng, 5000), -moons.log_prob(moons.sample(5000, rng)).mean()
print(f"NLL given the label {nll:.2f}; entropy {entropy:.2f}; less log 2 {entropy - np.log(2):.2f}")
assert abs(nll - (entropy - np.log(2))) < 0.15

_, ax = plt.subplots(figsize=(5, 3), layout="constrained")
for k, style in enumerate([{"color": plots.BLUE}, {"color": plots.ORANGE, "marker": "^"}]):
    to_data, _ = conditional_flow(weights, np.eye(2)[[k] * 600])
    plots.samples(to_data(rng.normal(size=(600, 2)))[0], ax, label=f"y = {k}", **style)
ax.legend()
plt.show()

# %% [markdown]
# ## The score, from the velocity
#
# Diffusion models learn the *score* $\nabla \log p_t$. With a Gaussian source and the linear path,
# the score is $-\mathbb E[x_0 \mid x_t] / (1 - t)$. And $x_0 = x_t - t\,(x_1 - x_0)$, so
#
# $$\nabla \log p_t(x) = \frac{t\, u^\star(x, t) - x}{1 - t}.$$
#
# A velocity model is therefore a score model too. The ring's exact field lets us test that against
# the gradient of its exact log-density.

# %%
ring = datasets.ring
u = partial(nf.marginal_velocity, data=ring.centres, data_std=ring.std)


def score(x, t):
    return (t * u(x, t) - x) / (1 - t)


x = np.random.default_rng(4).normal(size=(100, 2))
exact = grad(lambda x: np.sum(nf.marginal_log_prob(x, 0.7, ring.centres, ring.std)))(x)
print(f"largest difference: {np.abs(score(x, 0.7) - exact).max():.0e}")
assert np.allclose(score(x, 0.7), exact)

# %% [markdown]
# ## A noisy sampler with the same marginals
#
# Random kicks spread a density, and climbing the score gathers it. In the right proportion the two
# cancel, so for any $\varepsilon(t) \ge 0$ this stochastic equation (SDE) has the ODE's $p_t$:
#
# $$dx = \big(u + \varepsilon\, \nabla \log p_t\big)\, dt + \sqrt{2 \varepsilon}\; dW.$$
#
# Over a step $h$, $dW$ is $\sqrt h$ times standard noise. We take $\varepsilon = 1 - t$, and write
# the step with the signature of `euler_step`, so that `nf.trajectory` can run it.


# %%
rng = np.random.default_rng(5)


def sde_step(field, x, t, h):
    epsilon, velocity = 1 - t, field(x, t)
    drift = velocity + (t * velocity - x)  # the second term is ε times the score
    return x + h * drift + np.sqrt(2 * epsilon * h) * rng.normal(size=x.shape)


x0 = rng.normal(size=(4000, 2))
ways = {"ODE": nf.trajectory(u, x0, steps=400, step=nf.euler_step)}
ways["SDE"] = nf.trajectory(u, x0, steps=400, step=sde_step)

_, axes = plt.subplots(1, 2, figsize=(8, 3.8), sharex=True, sharey=True, layout="constrained")
for ax, (name, way) in zip(axes, ways.items(), strict=True):
    plots.samples(way[-1], ax, color=plots.GREY)
    plots.trajectories(way[:, :8], ax, alpha=1)
    ax.set_title(name)
plt.show()

for t in [0.25, 0.5, 0.75, 1]:
    direct, _ = nf.linear_path(x0, ring.sample(4000, rng), t)
    clouds = [direct, *(way[int(400 * t)] for way in ways.values())]
    means = [nf.marginal_log_prob(x, t, ring.centres, ring.std).mean() for x in clouds]
    print("t = {:4}: mean log p_t of true points {:.2f}, ODE {:.2f}, SDE {:.2f}".format(t, *means))
    assert np.ptp(means) < 0.1

# %% [markdown]
# ## Hutchinson's estimate of the divergence
#
# The exact divergence takes $d$ backward passes, which is too many for large images. But for random
# signs $v$, $\mathbb E[v^\top J v] = \operatorname{tr} J$, and $v^\top J$ takes one pass.
# (`make_vjp` returns the function $v \mapsto v^\top J$.) We try it on the digits' field.

# %%
rng = np.random.default_rng(6)
field, x = partial(network, params, y[:20]), noise[:20]
exact = nf.divergence(field, x, 0.5)
vjp, _ = make_vjp(field)(x, 0.5)
estimates = np.array([np.sum(vjp(v) * v, axis=1) for v in rng.choice([-1.0, 1.0], (256, 20, 64))])

errors = {n: np.sqrt(np.mean((estimates[:n].mean(axis=0) - exact) ** 2)) for n in [1, 16, 256]}
print(f"exact divergence: {exact.mean():.1f} on average, from 64 passes")
for n, error in errors.items():
    print(f"{n:3} random passes: typical error {error:.2f}")
assert errors[1] < 0.2 * abs(exact.mean()) and errors[256] < errors[1] / 8

# %% [markdown]
# One pass is already within a fifth of the answer, and the error falls like $1 / \sqrt n$.
#
# ## Exercises
#
# **1.** A velocity model is also a denoiser. Write $\mathbb E[x_1 \mid x_t = x]$ in terms of the
# velocity at $(x, t)$.


# %%
def denoise(x, t, velocity):
    return x


# %% tags=["check"]
x = np.random.default_rng(7).normal(size=(5, 2))
guess = denoise(x, 0.6, nf.marginal_velocity(x, 0.6, ring.centres))
posterior_mean = nf.marginal_weights(x, 0.6, ring.centres) @ ring.centres
print(nf.check_answer(guess, posterior_mean, "How much time is left at that velocity?"))

# %% [markdown]
# **2.** This SDE step makes samples that are too tightly packed. Repair it. `kick` is standard
# noise.


# %%
def homework_step(x, drift, epsilon, h, kick):
    return x + h * drift + np.sqrt(2 * epsilon) * h * kick


# %% tags=["check"]
x, rng = np.ones(100_000), np.random.default_rng(8)
for _ in range(50):  # with a drift of 2 and ε = 3, by t = 1 the mean is 3 and the variance 6
    x = homework_step(x, 2, 3, 1 / 50, rng.normal(size=len(x)))
hint = "Independent kicks add their variances, not their sizes."
print(nf.check_answer([x.mean(), x.var()], [3, 6], hint, tolerance=0.02))
