"""What each ingredient of the recipe buys: edit it out of the source, and fit again.

Run it with OPENBLAS_NUM_THREADS=1, since two fits run at a time.
Name ingredients as arguments to run only those.
"""

import inspect
import sys
import textwrap
import time
from multiprocessing import Pool

import numpy as np
from printing import duration, header, row
from quality import SEEDS, score
from tables import TABLES, TOYS, ratings

import nanoflow as nf
from nanoflow.models import coupling, flow_matching, speed, table, training, whitening

FM, NVP, train = nf.fit_flow_matching, nf.fit_realnvp, training.train
NAMES = {FM: "flow matching", NVP: "RealNVP", nf.fit_nice: "NICE"}
prepare, tails = table.Table.__init__, whitening.long_tailed_whitening
descend, geometry = training.descend, table.geometry
blurred = coupling.blurred_batches
velocity, batch = flow_matching.learned_velocity, flow_matching.draw_batch

# The ingredient, a fit and a table on which it should matter, and the edit that removes it.
ABLATIONS = [
    ("asinh on columns", FM, "log-normal", tails, "[by_column, by_row]", "[by_row]"),
    ("asinh on rows", FM, "Student's t", tails, "[by_column, by_row]", "[by_column]"),
    ("the data's geometry", FM, "two clusters", geometry, "ridge = min", "ridge = max"),
    ("a ridge by the tails", NVP, "patches of a photograph", geometry, "max(tails, 1)", "1"),
    ("copies on one side", FM, "penguins, resampled", prepare, "gaps.all()", "False"),
    ("a start blind to the held-out rows", FM, "two small clusters", prepare, "x[~held_out]", "x"),
    ("filling in", NVP, "unequal widths", prepare, "len(x) <= recipe.DRAWS", "False"),
    ("blur of repeated values", FM, "ratings", prepare, "recipe.VALUE_BLUR", "1e-9"),
    ("settings by detail", FM, "spiral", prepare, "1 / (max(d, 2) + 4)", "0.07"),
    ("keeping the best weights", NVP, "two clusters", train, "if not held_out or", "if True or"),
    ("stopping early", FM, "Gaussian, each row twice", train, "recipe.PATIENCE", "1"),
    ("ties go to later weights", FM, "breast cancer", train, "recipe.TIE", "1e-6"),
    ("warm-up", NVP, "spiral", descend, "recipe.WARM_UP", "1e-9"),
    ("a falling rate", FM, "spiral", descend, "1 - (step - 1) / end", "1"),
    ("clipping", NVP, "spiral", descend, "max(length, 1)", "1"),
    ("averaged weights", FM, "wine", descend, "min(every, (1 + step) / 2)", "1"),
    ("starting as a Gaussian", FM, "two clusters", velocity, "(2 * t - 1)", "0"),
    ("a learned scale of x", FM, "unequal widths", velocity, "recipe.PULL", "0"),
    ("waves", FM, "spiral", velocity, "recipe.WAVE_HEIGHT", "0"),
    ("x scaled by its share", FM, "ring", velocity, "t / v**0.5 * x", "x"),
    ("the batch's exact field", FM, "ring", batch, "u = np", "return x0, x1, t; u = np"),
    ("the slowed clock", FM, "ring", flow_matching.slowed, "return", "return field(x, s);"),
    ("training times near 1", FM, "spiral", batch, "size) ** 2", "size)"),
    ("a fading blur", NVP, "two clusters", blurred, "(first, last", "(1e-9, 1e-9"),
    ("NICE's extra layers and blur", nf.fit_nice, "ring", NVP, "recipe.NICE", "1"),
    ("turning the axes", NVP, "spiral", coupling.fixed_matrices, "np.pi / 4", "0"),
    ("the fence", NVP, "digits", whitening.fenced, "where(gross", "where(False"),
    ("`bump`, not tanh", NVP, "spiral", coupling.bump, "a / (1 + np.square(a))", "np.tanh(a)"),
    ("float32", FM, "ring", speed.cast, "astype(dtype", "astype(float"),
    ("flat views", NVP, "iris", train, "speed.unflattener(params)", "flatten(params)[1]"),
]


def run(job):
    """The median score (and the worst) and CPU time of a fit and its scoring, after any edit."""
    fit, name, *edit = job
    if edit:
        f, old, new = inspect.unwrap(edit[0]), *edit[1:]
        assert old in inspect.getsource(f), f"{old} is no longer in {f.__name__}"
        exec(textwrap.dedent(inspect.getsource(f)).replace(old, new), f.__globals__, edited := {})
        f.__code__ = inspect.unwrap(edited[f.__name__]).__code__
    results = []
    for seed in SEEDS:
        (data, test), start = (TABLES | {"ratings": ratings})[name](seed), time.process_time()
        try:
            result = score(fit(data, seed, verbose=False), name, data, test)
        except ValueError:  # it diverged
            result = np.inf if name in TOYS else -np.inf
        results.append((result, time.process_time() - start))
    (middle, seconds), scores = np.median(results, axis=0), [result for result, _ in results]
    if name in TOYS:
        return f"KL {middle:.3f} ({max(scores):.3f}), {duration(seconds)}"
    return f"{middle:.2f} ({min(scores):.2f}), {duration(seconds)}"


if __name__ == "__main__":
    header("Ingredient", "Fit", "Data", "With", "Without")
    chosen = [ablation for ablation in ABLATIONS if ablation[0] in sys.argv] or ABLATIONS
    with Pool(2, maxtasksperchild=1) as pool:  # a fresh process forgets the last edit
        cases = list(dict.fromkeys(ablation[1:3] for ablation in chosen))
        whole = dict(zip(cases, pool.map(run, cases, 1), strict=True))
        results = pool.imap(run, [ablation[1:] for ablation in chosen])
        for (label, fit, name, *_), without in zip(chosen, results, strict=True):
            row(label, NAMES[fit], name, whole[fit, name], without)
