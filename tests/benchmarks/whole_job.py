"""Time the jobs of jobs.py. Name toys or fits as arguments to run only those."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from printing import duration, header, row
from tables import TOYS

from nanoflow import datasets

FAMILIES = [
    ("fit_flow_matching", "ported_flow_matching", "tuned"),
    ("fit_realnvp", "ported_realnvp", "normflows"),
]
MULTIPLES = [2.5, 3.5, 5, 7, 10, 14, 20]  # of nanoflow's time, that a peer may be given
DIVERGED = 10  # nats of KL, far worse than a Gaussian


def run(job, toy, seed=0, steps=0, threads=1):
    """The job's KL and its time. Every job is scored on the same points."""
    data, test = toy.sample(20_000, 100 + seed), toy.sample(2000, 200)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder) / "data.npz", data, test)
        command = [sys.executable, Path(__file__).with_name("jobs.py"), job, file]
        start = time.perf_counter()
        out = subprocess.check_output([*command, str(seed), str(steps), str(threads)])
        seconds = time.perf_counter() - start
    return np.nan_to_num(toy.log_prob(test).mean() - float(out), nan=np.inf), seconds


def pace(peer, steps=400):
    """The peer's quicker number of threads, its fixed time, and its time for a step."""
    seconds, threads = min((run(peer, datasets.moons, 0, steps, k)[1], k) for k in (1, 2))
    longer = run(peer, datasets.moons, 0, 6 * steps, threads)[1]
    return threads, (6 * seconds - longer) / 5, (longer - seconds) / (5 * steps)


def bracket(peer, toy, kl, ours, threads, fixed, each):
    """The peer's longest run that misses the KL, and its shortest that reaches it, by bisection."""
    multiples, multiple, found = MULTIPLES, MULTIPLES[-1], {False: None, True: None}
    while multiples:
        result = run(peer, toy, 0, max(round((multiple * ours - fixed) / each), 1), threads)
        found[reached := bool(result[0] <= kl)] = result
        multiples = [m for m in multiples if (m < multiple if reached else m > multiple)]
        multiple = multiples and multiples[len(multiples) // 2]
    return found[False], found[True]


def cell(result):
    if not result:
        return ""
    kl, seconds = result
    return f"{f'KL {kl:.3f}' if kl < DIVERGED else 'diverged'}, {duration(seconds)}"


def speed_up(ours, behind, good):
    if not good and behind[0] >= DIVERGED:
        return "no figure"
    ratios = " to ".join(f"{result[1] / ours:.1f}×" for result in (behind, good) if result)
    return ratios if behind and good else f"{'over' if behind else 'under'} {ratios}"


if __name__ == "__main__":
    peers, ports = (
        ["Peer, still behind", "Peer, as good", "Speed-up"],
        ["Ours in torch", "Speed-up"],
    )
    header("Toy", "Fit", "nanoflow", *peers, *ports)
    for fit, port, peer in [family for family in FAMILIES if family[0] in sys.argv] or FAMILIES:
        peer_pace = pace(peer)
        port_threads = min((1, 2), key=lambda k: run(port, datasets.moons, threads=k)[1])
        for name in [name for name in TOYS if name in sys.argv] or TOYS:
            toy = getattr(datasets, name)
            kl, ours = np.median([run(fit, toy, seed) for seed in range(3)], axis=0)
            ported = run(port, toy, threads=port_threads)
            behind, good = bracket(peer, toy, kl, ours, *peer_pace)
            ratios = speed_up(ours, behind, good)
            cells = cell((kl, ours)), cell(behind), cell(good), ratios, cell(ported)
            row(name, f"`{fit}`", *cells, f"{ported[1] / ours:.1f}×")
