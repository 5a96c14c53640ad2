# %% [markdown]
# # 07 · One idea, two models
#
# A coupling flow moves noise to data in a few large steps, and flow matching in infinitely many
# small ones. Both are one-to-one maps, so both get their density from the same change of variables.
# This lesson joins the two tracks, and then puts both models to work on real data.

# %%
import io

import autograd.numpy as np
import matplotlib.pyplot as plt

import nanoflow as nf
from nanoflow import datasets, plots

rng = np.random.default_rng(0)

# %% [markdown]
# ## A sum of log-dets becomes an integral
#
# Treat one Euler step, $x \mapsto x + h\,u(x, t)$, as a layer. Its Jacobian is $I + h J_u$. To
# first order in $h$ only the diagonal counts, so
#
# $$\log \det (I + h J_u) = h \operatorname{tr} J_u + O(h^2) = h \operatorname{div} u + O(h^2).$$
#
# The log-dets of the layers add, and as $h \to 0$ their sum becomes
#
# $$\log |\det J_G| = \int_0^1 \operatorname{div} u\big(x(t), t\big)\, dt.$$
#
# We try this on the true field of a mixture of three Gaussians.

# %%
centres = np.array([[-2.0, 0.0], [2.0, 1.0], [0.0, -2.0]])


def u(x, t):
    return nf.marginal_velocity(x, t, centres, data_std=0.5)


def sum_of_log_dets(x, layers):
    total, h = 0, 1 / layers
    for t in h * np.arange(layers):
        J = nf.autograd_jacobian(lambda x, t=t: x + h * u(x, t), x)
        total = total + np.linalg.slogdet(J)[1]
        x = x + h * u(x, t)
    return total


z, times = np.array([[1.0, 0.6]]), np.linspace(0, 1, 201)
way = nf.trajectory(u, z, steps=200)[:, 0]
integral = np.trapezoid(nf.divergence(u, way, times), times)
counts = [4, 8, 16, 32, 64, 128, 256]
sums = [sum_of_log_dets(z, layers)[0] for layers in counts]

_, ax = plt.subplots(figsize=(5.5, 3.2), layout="constrained")
ax.semilogx(counts, sums, "o-", base=2, label="sum of log-dets")
ax.axhline(integral, color="black", linestyle=":", label=r"$\int \mathrm{div}\,u\ dt$")
ax.set(xlabel="Euler layers", ylabel="log-det")
ax.legend()
plt.show()
gaps = np.abs(sums - integral)
assert np.allclose(gaps[-3:-1] / gaps[-2:], 2, rtol=0.1)  # twice the layers, half the gap

# %% [markdown]
# `nf.ode_flow` does that integral along with the motion, and returns a `(to_data, to_noise)` pair
# just as a coupling does. So the same check marks both, the same function gives both a density, and
# they can even be stacked together.

# %%
ode = nf.ode_flow(u, steps=50)
coupling = nf.affine_coupling([True, False], lambda z1: (np.sin(z1), z1**2))
for name, flow in {"ODE": ode, "coupling": coupling, "both": nf.stack([ode, coupling])}.items():
    report = nf.check_bijection(*flow, dim=2)
    print(name, "passes" if report else report)
    assert report

x = rng.normal(size=(3, 2))
by_flow, exact = nf.flow_log_prob(ode[1], x), nf.marginal_log_prob(x, 1, centres, data_std=0.5)
print("log p by the flow", by_flow.round(4), "and in closed form", exact.round(4))
assert np.allclose(by_flow, exact, atol=1e-3)

# %% [markdown]
# | | Coupling flow | Flow matching |
# |---|---|---|
# | The network | sits inside a special layer | is any network |
# | Training | maximum likelihood | regression on $x_1 - x_0$ |
# | A sample | one pass | four passes for each RK4 step |
# | A density | one pass | the same steps, with $d$ more passes for each divergence |
#
# ## Both families on the penguins
#
# Here are four measurements of 342 Antarctic penguins (Gorman, Horst and Hill; CC0). Real data have
# no known entropy, so we keep every fifth bird as a test, and compare with the best Gaussian.

# %%
penguins = datasets.penguins()
fifth = np.arange(len(penguins)) % 5 == 0
train, test = penguins[~fifth], penguins[fifth]
models = {
    "best Gaussian": nf.fit_gaussian(train),
    "RealNVP": nf.fit_realnvp(train, rng, verbose=False),
    "flow matching": nf.fit_flow_matching(train, rng),
}
nll = {name: -model.log_prob(test).mean() for name, model in models.items()}

_, axes = plt.subplots(1, 4, figsize=(12, 3.2), sharex=True, sharey=True, layout="constrained")
for ax, name in zip(axes, ["real", *models], strict=True):
    x = penguins if name == "real" else models[name].sample(342, rng)
    ax.set(xlabel=datasets.PENGUIN_COLUMNS[0], ylabel=datasets.PENGUIN_COLUMNS[1])
    ax.set_title(name if name == "real" else f"{name}: NLL {nll[name]:.2f}")
    plots.samples(x[:, :2], ax, s=10)
    ax.set(xlim=(25, 65), ylim=(11, 24))
plt.show()
assert max(nll["RealNVP"], nll["flow matching"]) < nll["best Gaussian"] - 0.4

# %% [markdown]
# The real birds form clusters, their species. Neither flow draws them sharply, but both follow them
# well enough to beat the Gaussian. (The loss in the progress lines is the CFM loss, not an NLL.)
#
# With so few rows the flows soon start to memorise. The fit watches some of the training rows
# that it does not learn from, and keeps the weights that did best on those.

# %%
history = models["RealNVP"].history
_, ax = plt.subplots(figsize=(5.5, 3.2), layout="constrained")
plots.loss_history(history, ax=ax)
plt.show()
assert history["held_out"][-1] > history["held_out"].min()

# %% [markdown]
# ## Bring your own data
#
# Give a fit one point per row: an array, a list of rows, or a DataFrame of numbers. Do not rescale
# anything. The fit whitens the data (mean 0, covariance $I$), and answers in your units. Below, a
# string stands in for your file; `np.loadtxt` takes a file name just as well.

# %%
text = "\n".join(["length,depth,flipper,mass", *(",".join(map(str, row)) for row in train)])
mine = np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1)
model = nf.fit_flow_matching(mine, rng=0, verbose=False)

print("a new penguin:", model.sample(1, rng=0).round(1))
usual, odd = model.log_prob([[39, 18, 190, 3700], [39, 18, 230, 3700]])
print(f"log p of a usual bird: {usual:.1f}; of one with very long flippers: {odd:.1f}")
assert odd < usual - 10

# %% [markdown]
# A density has units. With the mass in kilograms, the same birds crowd into a thousandth of the
# volume, and the NLL drops by $\log 1000$. Compare NLLs only on the same data in the same units.

# %%
kg = np.array([1, 1, 1, 0.001])
in_kg = nf.fit_flow_matching(mine * kg, rng=0, verbose=False)
assert np.allclose(in_kg.log_prob(test * kg), model.log_prob(test) + np.log(1000))

# %% [markdown]
# Data that have no density are refused, with the reason.

# %%
try:
    nf.fit_realnvp(np.column_stack([mine, mine[:, 0] + mine[:, 1]]))
except ValueError as error:
    print(error)

# %% [markdown]
# ## Exercises
#
# **1.** The field $u(x) = Ax$ has the same divergence everywhere. What is the log-det of its flow
# from $t = 0$ to $1$?


# %%
def linear_log_det(A):
    return 0.0


# %% tags=["check"]
A = np.array([[0.5, 2.0], [-1.0, 0.25]])
J = nf.numerical_jacobian(lambda x: nf.integrate(lambda x, t: x @ A.T, x), np.ones((1, 2)))[0]
print(
    nf.check_answer(linear_log_det(A), np.linalg.slogdet(J)[1], "Which entries of A are in div u?")
)

# %% [markdown]
# **2.** This likelihood runs Euler's method backward from the data. Its density does not integrate
# to 1. Repair it.


# %%
def homework_log_prob(field, x, steps=200):
    log_det, h = 0, 1 / steps
    for t in 1 - h * np.arange(steps):
        log_det = log_det + h * nf.divergence(field, x, t)
        x = x - h * field(x, t)
    return nf.normal_log_prob(x) + log_det


# %% tags=["check"]
print(nf.check_density(lambda x: homework_log_prob(lambda x, t: t * np.tanh(x), x), (-9, 9)))
