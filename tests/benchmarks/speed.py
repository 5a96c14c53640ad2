"""The same work in nanoflow and in PyTorch, then the features that have no peer."""

import subprocess
import sys
import tracemalloc
from functools import partial

import autograd.numpy as np
import peers
import torch
from peers import tensor
from timing import best_time, best_torch_time, duration, header, row, timed, verdict

import nanoflow as nf
from nanoflow import datasets
from nanoflow.models.flat import cast

rng = np.random.default_rng(0)
DATA = {2: datasets.moons.sample(20_000, rng), 64: datasets.digits() + rng.random((1797, 64))}


def race(work, ours, theirs, target=None, per=1):
    """Print one row. `theirs` maps names to peers, and the fastest one counts."""
    mine = best_time(ours) / per
    peer, name = min((best_torch_time(f) / per, name) for name, f in theirs.items())
    outcome = verdict(f"{target}×", peer / mine >= target) if target else ""
    row(work, duration(mine), f"{duration(peer)} ({name})", f"{peer / mine:.2f}×", outcome)


def flow_matching(d, sample_sizes, query_sizes):
    model = nf.fit_flow_matching(DATA[d], 0, 300, verbose=False)
    single, double = peers.PortedField(model), peers.PortedField(model).double()
    x, y = DATA[d][:5], tensor(model.whiten(DATA[d][:5]), torch.float64)
    same = peers.ode_log_prob(double, y, 32) - model.whitening.log_det
    assert np.allclose(same, model.log_prob(x, steps=32), atol=0.02), "not the same network"
    for n in sample_sizes:
        meta = {"Meta": lambda n=n: peers.ode_sample(single, torch.randn(n, d), 25)}
        race(f"Flow matching `sample`, {n:,} × {d}", partial(model.sample, n, steps=25), meta, 2)
    for n in query_sizes:
        ours, y = partial(model.log_prob, DATA[d][:n], steps=8), model.whiten(DATA[d][:n])
        meta = {"Meta": partial(peers.ode_log_prob, double, tensor(y, torch.float64), 8)}
        race(f"Flow matching `log_prob`, {n:,} × {d}", ours, meta, 1)


def couplings(d, sizes):
    model = nf.fit_realnvp(DATA[d], 0, 25, 0, verbose=False)
    single, double = (peers.tanh_realnvps(d, 14, [24, 24]) for _ in range(2))
    for module, _, _ in double.values():
        module.double()
    for n in sizes:
        x = rng.choice(DATA[d], n)
        y = tensor(model.whiten(x), torch.float64)
        with torch.no_grad():
            theirs = {name: partial(sample, n) for name, (_, _, sample) in single.items()}
            race(f"RealNVP `sample`, {n:,} × {d}", partial(model.sample, n), theirs, 1)
            theirs = {name: partial(log_prob, y) for name, (_, log_prob, _) in double.items()}
            race(f"RealNVP `log_prob`, {n:,} × {d}", partial(model.log_prob, x), theirs, 1)


def training_step(d, size, steps=100):
    y = nf.fit_gaussian(DATA[d]).whiten(DATA[d]).astype(np.float32)
    masks, rows = nf.alternating_masks(d, 8), tensor(y)

    def cfm(params, rng):
        x0, x1 = rng.standard_normal((size, d), np.float32), y[rng.integers(len(y), size=size)]
        return nf.cfm_loss(
            lambda x, t: nf.mlp(params, np.concatenate([x, t], 1)), x0, x1, rng.random(size)
        )

    def nll(params, rng):
        layers = list(map(nf.affine_coupling, masks, map(nf.mlp_conditioner, params)))
        return nf.nll_loss(nf.stack(layers)[1], y[rng.integers(len(y), size=size)])

    def ours(loss, params):
        return partial(nf.train, loss, cast(params, np.float32), steps, 1e-4, verbose=False)

    def theirs(module, log_prob, _):
        return partial(
            peers.optimise, module, lambda _: -log_prob(peers.batch(rows, size)).mean(), steps, 1e-4
        )

    plain = {"torch": partial(peers.plain_flow_matching, y, steps, torch.nn.SiLU, size=size)}
    params = nf.init_mlp(0, [d + 1, 64, 64, 64, d])
    race(f"CFM training step, {size:,} × {d}", ours(cfm, params), plain, 1, steps)
    params = [nf.init_mlp(k, [d // 2, 64, 64, d], last_scale=0.1) for k in range(8)]
    flows = {name: theirs(*flow) for name, flow in peers.tanh_realnvps(d, 8, [64, 64]).items()}
    race(f"RealNVP training step, {size:,} × {d}", ours(nll, params), flows, 1, steps)


def exact_field(n, count, d, t, everything=False):
    x, data = rng.normal(size=(n, d)), rng.normal(size=(count, d))
    X, C = tensor(x, torch.float64), tensor(data, torch.float64)
    jobs = {nf.marginal_velocity: lambda: (peers.marginal(X, t, C).softmax(1) @ C - X) / (1 - t)}
    assert np.allclose(nf.marginal_velocity(x, t, data), jobs[nf.marginal_velocity]().numpy())
    if everything:
        jobs[nf.marginal_weights] = lambda: peers.marginal(X, t, C).softmax(1)
        jobs[nf.marginal_log_prob] = lambda: peers.marginal(X, t, C).logsumexp(1)
    for f, job in jobs.items():
        work = f"`{f.__name__}`, {n:,} × {count:,} × {d}, t = {t}"
        race(work, partial(f, x, t, data), {"torch": job}, 2 if f is nf.marginal_velocity else None)


def jacobians(n, d):
    params, x = nf.init_mlp(0, [d, 64, 64, d]), rng.normal(size=(n, d))
    net = peers.network([d, 64, 64, d], torch.nn.SiLU, params).double().requires_grad_(False)
    job = partial(torch.func.vmap(torch.func.jacrev(net)), tensor(x, torch.float64))
    ours = partial(nf.autograd_jacobian, partial(nf.mlp, params), x)
    race(f"`autograd_jacobian`, {n:,} × {d}", ours, {"torch": job})


def without_a_peer():
    header("Work", "Time")
    x, small = DATA[2], nf.fit_realnvp(DATA[2], 0, 50, verbose=False)
    log_p = partial(nf.marginal_log_prob, data=x[:1000], data_std=0.1)
    u = partial(nf.marginal_velocity, data=x[:1000], data_std=0.1)
    wide = nf.fit_realnvp(DATA[64], 0, 50, verbose=False)
    for work, f in {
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
    header("Time and peak memory", "n = 10,000", "100,000", "1,000,000")
    tables = [datasets.moons.sample(10**k, 0) for k in (4, 5, 6)]
    for fit, options in [(nf.fit_flow_matching, {"steps": 2}), (nf.fit_realnvp, {})]:
        models, cells = zip(*(cost(fit, x, 0, verbose=False) for x in tables), strict=True)
        row(f"`{fit.__name__}`", *cells)
        row("its `sample`", *(cost(models[0].sample, len(x), **options)[1] for x in tables))
        row("its `log_prob`", *(cost(models[0].log_prob, x, **options)[1] for x in tables))
    row(
        "`marginal_velocity`, 10,000 queries",
        *(cost(nf.marginal_velocity, tables[0], 0.5, x)[1] for x in tables),
    )


def races():
    header("Work (points × dimensions)", "nanoflow", "Best peer", "Speed-up", "Target")
    flow_matching(2, [100, 1_000, 10_000, 50_000], [100, 5_000])
    flow_matching(64, [100, 10_000], [100])
    couplings(2, [100, 50_000])
    couplings(64, [100, 10_000])
    for d, size in [(2, 256), (2, 2048), (64, 256)]:
        training_step(d, size)
    for d, t in [(2, 0.1), (2, 0.95), (64, 0.1), (64, 0.95)]:
        exact_field(2000, 20_000, d, t, everything=(d, t) == (2, 0.1))
    exact_field(100, 300, 2, 0.5)
    jacobians(1000, 2)
    jacobians(100, 64)
    python = partial(subprocess.run, check=True)
    ours, theirs = ([sys.executable, "-c", f"import {name}"] for name in ["nanoflow", "zuko"])
    race("Import", partial(python, ours), {"zuko": partial(python, theirs)})


if __name__ == "__main__":
    races()
    without_a_peer()
    scaling()
