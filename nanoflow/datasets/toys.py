"""Distributions whose density is known exactly, so that a model's KL can be measured."""

import numpy as np

from ..arrays import Array, Rng
from ..formulas.marginal import marginal_log_prob
from ..guards import require_count, require_finite


class Mixture:
    """An equal mixture of the Gaussians N(centre, std² I).

    Its true field is `marginal_velocity(x, t, toy.centres, toy.std)`.

    >>> ring.sample(5, rng=0).shape, ring.centres.shape, ring.std
    ((5, 2), (8, 2), 0.1)
    """

    def __init__(self, centres: Array, std: float) -> None:
        self.centres, self.std = centres, std

    def sample(self, n: int, rng: Rng = None) -> Array:
        rng = np.random.default_rng(rng)
        return rng.normal(rng.choice(self.centres, require_count(n, "n")), self.std)

    def log_prob(self, x: Array) -> Array:
        return marginal_log_prob(x, 1.0, self.centres, self.std)


class Checkerboard:
    """Uniform on the eight dark unit squares of a 4 × 4 board that covers [−2, 2]²."""

    def sample(self, n: int, rng: Rng = None) -> Array:
        rng = np.random.default_rng(rng)
        column = rng.integers(4, size=require_count(n, "n"))
        row = 2 * rng.integers(2, size=n) + column % 2
        return np.column_stack([column, row]) - 2 + rng.random((n, 2))

    def log_prob(self, x: Array) -> Array:
        if (x := require_finite(x, "x")).shape[1] != 2:
            raise ValueError(f"x has {x.shape[1]} columns: give points of shape (n, 2)")
        dark = np.floor(x).sum(axis=1) % 2 == 0
        return np.where(dark & np.all((x >= -2) & (x < 2), axis=1), -np.log(8), -np.inf)


def circle(angle: Array) -> Array:
    return np.column_stack([np.cos(angle), np.sin(angle)])


arc = circle(np.pi * (np.arange(0.5, 200) / 200))
moons = Mixture(np.vstack([arc, [1, 0.5] - arc]), std=0.05)

ring = Mixture(2 * circle(np.arange(8) * np.pi / 4), std=0.1)

turn = 3 * np.pi * np.sqrt(np.arange(0.5, 400) / 400)
arm = turn[:, None] * circle(turn) * [-1, 1] / 3
spiral = Mixture(np.vstack([arm, -arm]), std=0.1)

checkerboard = Checkerboard()
