"""The same work in nanoflow and in PyTorch, then the features that have no peer."""

import subprocess
import sys
import tracemalloc
from functools import partial

import autograd.numpy as np
import ports
import recipes
import torch
from flow_matching.solver import ODESolver
from printing import duration, header, row
from recipes import tensor
from timing import best_time, best_torch_time, timed

import nanoflow as nf
from nanoflow import datasets
from nanoflow.models.speed import cast

rng = np.random.default_rng(0)
DATA = {2: datasets.moons.sample(20_000, rng), 64: datasets.digits() + rng.random((1797, 64))}


def race(work, ours, theirs, per=1, turns=1):
    """Print one row. `theirs` maps names to peers, and the fastest one counts."""
    mine, peers = np.inf, []
    for _ in range(turns):
        mine = min(mine, best_time(ours) / per)
        peers += [(best_torch_time(f) / per, name) for name, f in theirs.items()]
    peer, name = min(peers)
    row(work, duration(mine), f"{duration(peer)} ({name})", f"{peer / mine:.2f}×")


def flow_matching(d, sample_sizes, query_sizes):
    model = nf.fit_flow_matching(DATA[d], 0, 300, verbose=False)
    single = ports.slowed(ports.WaveField(model.params, *model.fixed))
    double = ports.slowed(ports.WaveField(model.params, *model.fixed).double())
    x, y = DATA[d][:5], tensor(model.whiten(DATA[d][:5]), torch.float64)
    same = recipes.ode_log_prob(double, y, 32) + model.whitening[1](x)[1]
    assert np.allclose(same, model.log_prob(x, steps=32), atol=0.02), "not the same network"
    for n in sample_sizes:
        meta = {"Meta": lambda n=n: ODESolver(single).sample(torch.randn(n, d), 1 / 25, "rk4")}
        race(f"Flow matching `sample`, {n:,} × {d}", partial(model.sample, n, steps=25), meta)
    for n in query_sizes:
        ours, y = partial(model.log_prob, DATA[d][:n], steps=8), model.whiten(DATA[d][:n])
        meta = {"Meta": partial(recipes.ode_log_prob, double, tensor(y, torch.float64), 8)}
        race(f"Flow matching `log_prob`, {n:,} × {d}", ours, meta)


def couplings(d, sizes):
    model = nf.fit_realnvp(DATA[d], 0, 25, 0, layers=14, hidden=[48], verbose=False)
    single, double = (recipes.realnvps(d, 14, [48], ports.Bump) for _ in range(2))
    for module, _, _ in double.values():
        module.double()
    for n in sizes:
        x = rng.choice(DATA[d], n)
        y = tensor(model.whiten(x), torch.float64)
        with torch.no_grad():
            theirs = {name: partial(sample, n) for name, (_, _, sample) in single.items()}
            race(f"RealNVP `sample`, {n:,} × {d}", partial(model.sample, n), theirs)
            theirs = {name: partial(log_prob, y) for name, (_, log_prob, _) in double.items()}
            race(f"RealNVP `log_prob`, {n:,} × {d}", partial(model.log_prob, x), theirs)


def training_step(d, size, steps=50):
    y = nf.fit_gaussian(DATA[d]).whiten(DATA[d]).astype(np.float32)
    masks, rows = nf.alternating_masks(d, 8), tensor(y)

    def cfm(params, rng):
        x0, x1 = rng.standard_normal((size, d), np.float32), y[rng.integers(len(y), size=size)]
        return nf.cfm_loss(
            lambda x, t: nf.mlp(params, np.concatenate([x, t], 1)), x0, x1, rng.random(size)
        )

    def nll(params, rng):
        layers = list(map(nf.affine_coupling, masks, map(nf.mlp_conditioner, params), strict=True))
        return nf.nll_loss(nf.stack(layers)[1], y[rng.integers(len(y), size=size)])

    def ours(loss, params):
        return partial(nf.train, loss, cast(params, np.float32), steps, 1e-4, verbose=False)

    def theirs(module, log_prob, _):
        return partial(
            recipes.optimise,
            module,
            lambda _: -log_prob(recipes.batch(rows, size)).mean(),
            steps,
            1e-4,
        )

    plain = {"torch": partial(recipes.plain_flow_matching, y, steps, size=size)}
    params = nf.init_mlp(0, [d + 1, 64, 64, 64, d])
    race(f"CFM training step, {size:,} × {d}", ours(cfm, params), plain, steps)
    params = [nf.init_mlp(k, [d // 2, 64, 64, d], last_scale=0.1) for k in range(8)]
    flows = {name: theirs(*flow) for name, flow in recipes.realnvps(d, 8, [64, 64]).items()}
    race(f"RealNVP training step, {size:,} × {d}", ours(nll, params), flows, steps)


def exact_field(n, count, d, t, everything=False):
    x, data = rng.normal(size=(n, d)), rng.normal(size=(count, d))
    X, C = tensor(x, torch.float64), tensor(data, torch.float64)
    jobs = {nf.marginal_velocity: lambda: (recipes.marginal(X, t, C).softmax(1) @ C - X) / (1 - t)}
    assert np.allclose(nf.marginal_velocity(x, t, data), jobs[nf.marginal_velocity]().numpy())
    if everything:
        jobs[nf.marginal_weights] = lambda: recipes.marginal(X, t, C).softmax(1)
        jobs[nf.marginal_log_prob] = lambda: recipes.marginal(X, t, C).logsumexp(1)
    for f, job in jobs.items():
        work = f"`{f.__name__}`, {n:,} × {count:,} × {d}, t = {t}"
        race(work, partial(f, x, t, data), {"torch": job}, turns=2)  # these drift the most


def jacobians(n, d):
    params, x = nf.init_mlp(0, [d, 64, 64, d]), rng.normal(size=(n, d))
    net = recipes.network([d, 64, 64, d], torch.nn.SiLU, params).double().requires_grad_(False)
    job = partial(torch.func.vmap(torch.func.jacrev(net)), tensor(x, torch.float64))
    ours = partial(nf.autograd_jacobian, partial(nf.mlp, params), x)
    race(f"`autograd_jacobian`, {n:,} × {d}", ours, {"torch": job})


def without_a_peer():
    header("Work", "Time")
    x, small = DATA[2], nf.fit_realnvp(DATA[2], 0, 50, verbose=False)
    log_p = partial(nf.marginal_log_prob, data=x[:1000], data_std=0.1)
    u = partial(nf.marginal_velocity, data=x[:1000], data_std=0.1)
    wide = nf.fit_realnvp(DATA[64], 0, 50, verbose=False)
    quiet_fit = partial(nf.fit_realnvp, rng=0, verbose=False)
    for work, f in {
        "`fit_realnvp`, the penguins": partial(quiet_fit, datasets.penguins()),
        "`fit_realnvp`, the digits": partial(quiet_fit, DATA[64]),
        "`check_bijection`, a fitted RealNVP, d = 2": partial(
            nf.check_bijection, small.to_data, small.to_noise, 2
        ),
        "`check_bijection`, a fitted RealNVP, d = 64": partial(
            nf.check_bijection, wide.to_data, wide.to_noise, 64
        ),
        "`check_continuity`, 1,000 data points": partial(nf.check_continuity, log_p, u, 2),
        "`check_density`, a fitted RealNVP": partial(
            nf.check_density, small.log_prob, [(-4, 5)] * 2
        ),
        "`check_field`, 20,000 data points": partial(nf.check_field, u, x),
        "`check_path`": partial(nf.check_path, nf.linear_path, 2),
        "`check_solver`": partial(nf.check_solver, nf.rk4_step, 4),
        "`continuity_residual`, 1,000 × 1,000": partial(
            nf.continuity_residual, log_p, u, x[:1000], 0.5
        ),
        "`marginal_flow`, 1,000 × 1,000": partial(nf.marginal_flow, x[-1000:], x[:1000]),
        "`snippet(ode_log_prob)`": partial(nf.snippet, nf.ode_log_prob),
        "`datasets.digits()`": datasets.digits,
    }.items():
        row(work, duration(best_time(f)))


def cost(f, *args, **kwargs):
    """Time one run; then trace another, since tracing slows it."""
    result, seconds = timed(f, *args, **kwargs)
    tracemalloc.start()
    f(*args, **kwargs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, f"{duration(seconds)}, {peak / 1e6:.0f} MB"


def scaling():
    header("Time and peak memory", "n = 10,000", "n = 1,000,000")
    tables = [datasets.moons.sample(n, 0) for n in (10**4, 10**6)]
    for fit, options in [(nf.fit_flow_matching, {"steps": 2}), (nf.fit_realnvp, {})]:
        models, cells = zip(*(cost(fit, x, 0, 50, verbose=False) for x in tables), strict=True)
        row(f"`{fit.__name__}`, 50 steps", *cells)
        row("n / 10 samples", *(cost(models[0].sample, len(x) // 10, **options)[1] for x in tables))
        row("n / 10 queries", *(cost(models[0].log_prob, x[::10], **options)[1] for x in tables))
    cells = [cost(nf.marginal_velocity, tables[0][:1000], 0.5, x[::10])[1] for x in tables]
    row("`marginal_velocity`, 1,000 × n / 10", *cells)


def default_realnvp():
    header("Fit to 20,000 moons", "Time", "KL")
    test = datasets.moons.sample(3000, 1)
    entropy = -datasets.moons.log_prob(test).mean()
    best_torch_time(partial(recipes.normflows_recipe, DATA[2], 50))
    ours, theirs = [], []
    for seed in range(3):  # in turns, so that a drift slows both
        model, seconds = timed(nf.fit_realnvp, DATA[2], seed, verbose=False)
        ours.append((seconds, -model.log_prob(test).mean() - entropy))
        torch.manual_seed(seed)
        flow, seconds = timed(recipes.normflows_recipe, DATA[2])
        theirs.append((seconds, -flow.log_prob(tensor(test)).mean().item() - entropy))
    for name, runs in [("`fit_realnvp`", ours), ("normflows' recipe, 4,000 steps", theirs)]:
        seconds, kl = np.median(runs, axis=0)
        row(name, duration(seconds), f"{kl:.3f}")


def races():
    header("Work (points × dimensions)", "nanoflow", "Best peer", "Speed-up")
    flow_matching(2, [100, 1_000, 10_000, 50_000], [100, 5_000])
    flow_matching(64, [100, 10_000], [100])
    couplings(2, [100, 50_000])
    couplings(64, [100, 10_000])
    for d, size in [(2, 256), (2, 2048), (64, 256)]:
        training_step(d, size)
    for d, t in [(2, 0.1), (2, 0.95), (64, 0.1), (64, 0.95)]:
        exact_field(2000, 20_000, d, t, everything=(d, t) == (2, 0.1))
    for n, count, d in [(500, 100_000, 2), (500, 100_000, 64), (200, 200_000, 64)]:
        exact_field(n, count, d, 0.5)
    exact_field(100, 300, 2, 0.5)
    jacobians(1000, 2)
    jacobians(100, 64)
    python = partial(subprocess.run, check=True)
    ours, theirs = ([sys.executable, "-c", f"import {name}"] for name in ["nanoflow", "zuko"])
    race("Import", partial(python, ours), {"zuko": partial(python, theirs)})


if __name__ == "__main__":
    default_realnvp()
    races()
    without_a_peer()
    scaling()
