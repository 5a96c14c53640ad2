# %% [markdown]
# # 12 · From the loop to the fit
#
# `fit_flow_matching` minimises the same loss as the dozen lines of tutorial 06, and ends far nearer
# the truth. The difference is a recipe. We add its ingredients one at a time, and measure each.
# None needs nanoflow, so your PyTorch homework can use them too.

# %%
from functools import partial

import autograd.numpy as np
import matplotlib.pyplot as plt
from autograd import grad

import nanoflow as nf
from nanoflow import datasets, plots

ring, ring_test = datasets.ring.sample(10_000, 0), datasets.ring.sample(1000, 1)
penguins = datasets.penguins()
birds, birds_test = penguins[np.arange(len(penguins)) % 5 > 0], penguins[::5]
STEPS = 1000

# %% [markdown]
# ## The dozen-line loop, in three parts
#
# A field, a way to draw batches, and a loop. `measure` puts any three together and reports two
# numbers: the KL on the ring, where lower is better, and the nats gained over the best Gaussian on
# the penguins, where higher is better.


# %%
def plain_field(d, rng):
    def field(params, x, t):
        return nf.mlp(params, np.hstack([x, nf.time_column(t, x)]))

    return field, nf.init_mlp(rng, [d + 1, 48, 48, 48, d], last_scale=0)


def plain_batch(data, n, rng):
    return rng.normal(size=(n, data.shape[1])), rng.choice(data, n), rng.random(n)


def plain_loop(loss_on, params, draw, data, rng):
    state = (0, 0, 0)
    for _ in range(STEPS):
        gradient = grad(loss_on)(params, draw(data, 256, rng))
        params, state = nf.adam_step(params, gradient, state, lr=0.01)
    return params


def log_prob(make_field, draw, loop, whiten, data, x):
    rng, log_det = np.random.default_rng(0), 0
    if whiten:
        gaussian = nf.fit_gaussian(data)
        data, (x, log_det) = gaussian.whiten(data), gaussian.to_noise(x)
    field, params = make_field(data.shape[1], rng)
    params = loop(lambda p, batch: nf.cfm_loss(partial(field, p), *batch), params, draw, data, rng)
    return nf.ode_log_prob(partial(field, params), x, steps=20) + log_det


def report(log_prob):
    kl = np.mean(datasets.ring.log_prob(ring_test) - log_prob(ring, ring_test))
    gain = np.mean(log_prob(birds, birds_test) - nf.fit_gaussian(birds).log_prob(birds_test))
    print(f"KL on the ring {kl:.2f}; nats over the Gaussian on the penguins {gain:.2f}")
    return kl, gain


def measure(make_field, draw, loop, whiten=True):
    return report(partial(log_prob, make_field, draw, loop, whiten))


plain = measure(plain_field, plain_batch, plain_loop, whiten=False)
assert plain[1] < -10

# %% [markdown]
# On the penguins the plain loop is hopeless. Their masses are near 4,000 grams, and their bills
# near 40 millimetres. A network starts at the scale of 1.
#
# ## 1. Whiten the data
#
# Move the data to mean 0 and covariance $I$. That is an affine flow, so its log-det is added to
# $\log p$. The network now learns only what a Gaussian cannot.

# %%
whitened = measure(plain_field, plain_batch, plain_loop)
assert whitened[1] > plain[1] + 10

# %% [markdown]
# ## 2. Start as a Gaussian, and add waves
#
# The field that carries $\mathcal N(0, I)$ to itself is known, so the network need only correct it.
# And an MLP learns smooth shapes long before sharp ones, so we hand it sharp ones: sines of
# $(x, t)$ with fixed random frequencies.
#
# $$u_\theta(x, t) = \frac{2t - 1}{(1 - t)^2 + t^2}\, x +
# \text{MLP}\big(x, t, \sin(\omega \cdot (x, t) + \varphi)\big)$$


# %%
def wave_field(d, rng):
    omega, phi = rng.normal(0, [[2]] * d + [[6]], (d + 1, 64)), rng.uniform(0, 2 * np.pi, 64)

    def field(params, x, t):
        inputs = np.hstack([x, nf.time_column(t, x)])
        features = np.hstack([inputs, 0.3 * np.sin(inputs @ omega + phi)])
        return (2 * t - 1) / ((1 - t) ** 2 + t**2) * x + nf.mlp(params, features)

    return field, nf.init_mlp(rng, [d + 65, 48, 48, 48, d], scale=2, last_scale=0)


waves = measure(wave_field, plain_batch, plain_loop)
assert waves[0] < whitened[0]

# %% [markdown]
# ## 3. Let the weights settle
#
# The target $x_1 - x_0$ is mostly noise, so at a constant learning rate the weights never stop
# jittering. `nf.train` warms the rate up, lowers it to 0, clips each gradient, and returns a
# running mean of the weights.


# %%
def settling_loop(loss_on, params, draw, data, rng, held_out=None):
    def loss(params, rng):
        return loss_on(params, draw(data, 256, rng))

    return nf.train(loss, params, STEPS, 0.03, rng, held_out, verbose=False)[0]


settled = measure(wave_field, plain_batch, settling_loop)
assert settled[0] < waves[0] / 1.5

# %% [markdown]
# ## 4. Draw more late times
#
# The detail appears late, so draw more times near $t = 1$. That moves the network's effort, and
# leaves the best field as it was.


# %%
def late_batch(data, n, rng):
    x0, x1, s = plain_batch(data, n, rng)
    return x0, x1, 1 - s**1.5


late = measure(wave_field, late_batch, settling_loop)
assert late[0] < whitened[0] / 2

# %% [markdown]
# ## 5. Average the noise out of the target
#
# Many pairs $(x_0, x_1)$ pass through one $x_t$, and the network must find the mean of their
# velocities. Tutorial 05 computes such means. So take the batch's own rows as the data, and regress
# on their exact field $u$. On average that is the same target, with far less noise. The pair
# $(x_t - t u,\; x_t + (1 - t) u)$ has that velocity and the same $x_t$, so the loss stays as it is.


# %%
def calm_batch(data, n, rng):
    x0, x1, t = late_batch(data, n, rng)
    t = nf.time_column(t, x0)
    x_t, _ = nf.linear_path(x0, x1, t)
    u = nf.marginal_velocity(x_t, t, x1)
    return x_t - t * u, x_t + (1 - t) * u, t


calm = measure(wave_field, calm_batch, settling_loop)
assert calm[0] < late[0] / 1.3 and calm[1] < whitened[1]

# %% [markdown]
# The ring has gained, and the penguins have lost: a network that can draw fine detail draws each
# bird.
#
# ## 6. Hold some rows out
#
# So keep a fifth of the rows from training, and keep the weights that do best on those. Score them
# on one fixed batch, so that two scores differ by the weights alone.


# %%
def watchful_loop(loss_on, params, draw, data, rng):
    held, data = np.split(rng.permutation(data), [len(data) // 5])
    held_out = partial(loss_on, batch=draw(held, 2000, rng))
    return settling_loop(loss_on, params, draw, data, rng, held_out)


watched = measure(wave_field, calm_batch, watchful_loop)
assert watched[1] > max(calm[1], 0.3)

# %% [markdown]
# ## 7. Size it to the data
#
# `fit_flow_matching` is all of the above, in float32. It also asks how much detail $n$ rows in $d$
# dimensions can show, about $n^{1/(d + 4)}$, and raises its frequencies and learning rate in
# proportion.

# %%
fitted = report(lambda data, x: nf.fit_flow_matching(data, rng=0, verbose=False).log_prob(x))
assert fitted[0] < plain[0] / 5 and fitted[1] > 0.6

names = [
    "the loop",
    "whiten",
    "waves",
    "settle",
    "late times",
    "calm target",
    "hold out",
    "the fit",
]
kl, gain = np.array([plain, whitened, waves, settled, late, calm, watched, fitted]).T
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3), sharey=True, layout="constrained")
left.barh(names, kl, color=plots.BLUE)
left.set(xlabel="KL on the ring (lower is better)", ylim=(7.5, -0.5))
right.barh(names, gain, color=plots.ORANGE)
right.axvline(0, color="black")
right.set(xlabel="nats over the Gaussian on the penguins", xlim=(-0.5, 1.2))
plt.show()

# %% [markdown]
# Each bar is one run, and another seed moves it a little. The plain loop's bar on the penguins
# goes on for thousands of nats.
#
# ## The rest is for untidy tables
#
# - Long tails pass through $\operatorname{asinh}$ first, or one wild entry would set the scale of
#   its whole column.
# - The network's input and output are partly un-whitened again, because whitening hides the one
#   direction that parts two clusters among $d$ others. Less so if the others have heavy tails.
# - The network gives one more number, which scales $x$. Near one cluster the true field is just a
#   scale and a shift, and each cluster has its own.
# - The copies of a row stay on one side of the split, or the held-out rows would reward memorising.
# - The whitening is refitted without the held-out rows. A Gaussian that has seen them is hard to
#   beat on them, and on a small table training would seem to find nothing.
# - In a small table, each row becomes a cloud in the shape of its neighbours: tight in a tight
#   cluster, and loose in a loose one. A network cannot memorise that.
# - Repeated values get a little blur, or the best density would be a spike (tutorial 08).
# - Couplings train under a blur that fades, since mass can shift between clusters only while they
#   overlap. The fewer the rows, the more of it stays, to fill the holes between them.
# - A coupling moves points only along the axes, so the axes turn a little after every two layers.
# - The likelihood hardly minds a few stray samples. Where they land far beyond a column's range,
#   one last flow squeezes the space out there.
#
# `nanoflow/models/recipe.py` names every number, and the benchmark page says what each ingredient
# buys.
#
# ## Exercises
#
# **1.** Write the map that draws in long tails, $y = s \operatorname{asinh}(x / s)$, with its
# log-det. `x` has shape `(n, d)`.


# %%
def draw_in(x, s):
    return s * np.arcsinh(x / s), np.zeros(len(x))


# %% tags=["check"]
def let_out(y):
    return 2 * np.sinh(y / 2), np.sum(np.log(np.cosh(y / 2)), axis=1)


print(nf.check_bijection(let_out, lambda x: draw_in(x, 2), dim=3))

# %% [markdown]
# **2.** Whitening is a flow too. Return the log-density of `x` in its own units, given the model's
# `log_prob` of the standardised points.


# %%
def in_own_units(log_prob, x, mean, std):
    return log_prob((x - mean) / std)


# %% tags=["check"]
mean, std = birds.mean(axis=0), birds.std(axis=0)
standard = nf.fit_gaussian((birds - mean) / std)
yours = in_own_units(standard.log_prob, birds_test, mean, std)
hint = "Dividing a column by its std changes volumes. By what factor, over all the columns?"
print(nf.check_answer(yours, nf.fit_gaussian(birds).log_prob(birds_test), hint))
