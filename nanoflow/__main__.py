"""Fit flow matching, RealNVP and NICE to one data set; print their held-out NLL and draw them."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from . import datasets, fit_flow_matching, fit_gaussian, fit_nice, fit_realnvp, plots

TOYS = ["moons", "ring", "spiral", "checkerboard"]
FITS: dict = {"flow matching": fit_flow_matching, "RealNVP": fit_realnvp, "NICE": fit_nice}
FORMATS = [".png", ".pdf", ".svg"]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("nanoflow", description=__doc__)
    parser.add_argument("data", nargs="?", default="moons", choices=[*TOYS, "penguins", "digits"])
    parser.add_argument("--seed", type=int, default=0, help="of the data and the fits; default: 0")
    parser.add_argument("--output", type=Path, help="the picture; default: nanoflow-DATA.png")
    args = parser.parse_args(argv)
    name, file = args.data, args.output or Path(f"nanoflow-{args.data}.png")
    if file.suffix.lower() not in FORMATS or file.is_dir() or not file.parent.is_dir():
        parser.error(f"--output {file}: name a .png, .pdf or .svg file in an existing folder")

    rng, source = np.random.default_rng(args.seed % 2**128), getattr(datasets, name)
    table = source.sample(20_000, rng) if name in TOYS else source()
    if name == "digits":
        table += rng.random(table.shape)  # whole numbers have no density
    data, test = np.delete(table, np.s_[::5], axis=0), table[::5]

    models = {"best Gaussian": fit_gaussian(data)}
    for label, fit in FITS.items():
        print(f"\nFitting {label} to {len(data):,} points of {name}")
        models[label] = fit(data, rng)

    print(f"\nNLL of {len(test):,} held-out points, in nats (lower is better)")
    if name in TOYS:
        print(f"  true entropy  {-source.log_prob(test).mean():9.3f}")
    panels = {f"the data: {name}": data[:3000]}
    for label, model in models.items():
        print(f"  {label:14}{(nll := -model.log_prob(test).mean()):9.3f}")
        panels[f"{label}: NLL {nll:.2f}"] = model.sample(len(data[:3000]), rng)

    figure = Figure((15, 3.4), layout="constrained")
    for ax, title in zip(figure.subplots(1, 5, sharex=True, sharey=True), panels, strict=True):
        ax.set_title(title)
        if name == "digits":
            plots.images(panels[title][:36], ax, columns=6)
        else:
            labels = datasets.PENGUIN_COLUMNS[:2] if name == "penguins" else ()
            plots.samples(panels[title][:, :2], plots.labelled(ax, *labels))
    figure.savefig(file, dpi=110)
    print(f"\nWrote {file}")


if __name__ == "__main__":
    main()
