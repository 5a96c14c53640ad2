"""How good a model each recipe gives, and how soon. Every figure is the median of three seeds."""

from functools import partial

import numpy as np
import peers
import torch
from timing import best_torch_time, duration, header, row, timed, verdict

import nanoflow as nf
from nanoflow import datasets

SEEDS = (0, 1, 2)
TOYS = ["moons", "ring", "spiral"]


def ours(fit, **options):
    return lambda data: fit(data, torch.initial_seed(), verbose=False, **options).log_prob


def score(recipe, name):
    """The median KL, the worst KL, and the median time to fit."""
    toy, kls, times = getattr(datasets, name), [], []
    for seed in SEEDS:
        torch.manual_seed(seed)
        data, fresh = toy.sample(20_000, 100 + seed), toy.sample(5_000, 200 + seed)
        log_prob, seconds = timed(recipe, data)
        kls.append(np.nan_to_num(np.mean(toy.log_prob(fresh) - log_prob(fresh)), nan=np.inf))
        times.append(seconds)
    return np.median(kls), max(kls), np.median(times)


def toys():
    header("Recipe", "Time", *(f"KL on {name} (worst)" for name in TOYS))
    scores = {}
    for label, recipe in {
        "`fit_flow_matching`": ours(nf.fit_flow_matching),
        "that recipe in PyTorch": peers.ported_flow_matching,
        "Meta's recipe": peers.meta_recipe,
        "tuned PyTorch recipe": peers.tuned_recipe,
        "`fit_realnvp`": ours(nf.fit_realnvp),
        "that recipe in normflows": peers.ported_realnvp,
        "normflows' recipe": peers.normflows_recipe,
        "`fit_nice`": ours(nf.fit_nice),
    }.items():
        if "`" not in label:
            best_torch_time(partial(recipe, datasets.moons.sample(20_000, 0), steps=100))
        scores[label] = kl, worst, seconds = np.array([score(recipe, name) for name in TOYS]).T
        row(label, duration(np.median(seconds)), *map("{:.3f} ({:.3f})".format, kl, worst))

    header("Default fit", "KL, and the worst seed within twice it", "Speed-up", "Target")
    for label, peer, goal in [
        ("`fit_flow_matching`", "Meta's recipe", np.array([0.04, 0.04, 0.10])),
        ("`fit_realnvp`", "normflows' recipe", np.array([0.04, 0.20, 0.25])),
    ]:
        kl, worst, seconds = scores[label]
        good = verdict(" / ".join(map(str, goal)), all(kl <= goal) and all(worst <= 2 * goal))
        ratio = np.median(scores[peer][2]) / np.median(seconds)
        row(label, good, f"{ratio:.2f}× {peer}", verdict("3×", ratio >= 3))
    return scores


def time_to_quality(scores):
    header("Time to the KL of", "Toy", "Steps", "KL", "Time", "Speed-up", "Target")
    for i, name in enumerate(TOYS):
        rivals = {"Meta's recipe": 10, "tuned PyTorch recipe": 2}
        for steps in [100, 150, 200, 300, 400, 600, 800, 1100]:
            kl, _, seconds = score(ours(nf.fit_flow_matching, steps=steps), name)
            for peer in [peer for peer in rivals if kl <= scores[peer][0, i]]:
                ratio, target = scores[peer][2, i] / seconds, rivals.pop(peer)
                outcome = verdict(f"{target}×", ratio >= target)
                row(peer, name, steps, f"{kl:.3f}", duration(seconds), f"{ratio:.1f}×", outcome)
            if not rivals:
                break
        for peer in rivals:
            row(peer, name, "never", "", "", "", "**missed**")


def tables():
    header("Table", "Fit", "Nats better than the Gaussian (worst)", "Time", "Target")
    digits = datasets.digits() + np.random.default_rng(0).random((1797, 64))
    for name, table, goals in [
        ("penguins", datasets.penguins(), [0.7, 0.4, None]),
        ("digits", digits, [12, 4, None]),
    ]:
        data, test = np.delete(table, np.s_[::5], axis=0), table[::5]
        baseline = nf.fit_gaussian(data).log_prob(test).mean()
        for fit, goal in zip(
            [nf.fit_flow_matching, nf.fit_realnvp, nf.fit_nice], goals, strict=True
        ):
            models, times = zip(*(timed(fit, data, s, verbose=False) for s in SEEDS), strict=True)
            gains = [model.log_prob(test).mean() - baseline for model in models]
            outcome = verdict(goal, np.median(gains) >= goal) if goal else ""
            gain = f"{np.median(gains):.2f} ({min(gains):.2f})"
            row(name, f"`{fit.__name__}`", gain, duration(np.median(times)), outcome)


if __name__ == "__main__":
    time_to_quality(toys())
    tables()
