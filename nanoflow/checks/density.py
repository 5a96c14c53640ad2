"""Check that a density in one or two dimensions has total mass 1."""

import numpy as np

from ..arrays import Array, Data, Function
from .probing import black_box
from .report import Marker, Miss, Repairs, Report, check


@check
def check_density(log_prob: Function, bounds: Data, tolerance: float = 0.01) -> Report:
    """Check that exp(log_prob) integrates to 1 within `bounds`, and if not, whether they are why.

    `bounds` is (low, high) in 1-D, or [(low, high), (low, high)] in 2-D.
    `log_prob` takes (n, d) points and returns (n,). NaN counts as no mass.

    >>> print(check_density(lambda x: -x[:, 0] ** 2 / 2, (-6, 6)).mistake)
    The total mass is 2.507, not 1: is a constant or log-det wrong, or p NaN?
    """
    box = np.atleast_2d(np.asarray(bounds, dtype=float))
    if box.shape not in [(1, 2), (2, 2)] or not all(0 < b - a < np.inf for a, b in box):
        raise ValueError(f"bounds are {bounds!r}: give a finite (low, high) for 1 or 2 axes")
    log_p = black_box(lambda x: np.squeeze(log_prob(x)), "log_prob", [1])
    mass, miss = total_mass(log_p, box)

    def repairs() -> Repairs:
        yield "log_prob is p itself: take its log.", total_mass(lambda x: np.log(log_p(x)), box)[1]
        for wider in [box + k * np.diff(box) * [-1, 1] for k in (2, 20, 500) if mass < 1]:
            yield f"The bounds cut off all but {mass:.3f} of the mass.", total_mass(log_p, wider)[1]

    otherwise = f"The total mass is {mass:.4g}, not 1: is a constant or log-det wrong, or p NaN?"
    marker = Marker(tolerance, "The grid cannot resolve it: fit the bounds to the density.", {})
    return marker.compare("the mass with 1", miss, otherwise, repairs())


def total_mass(log_prob: Function, box: Array) -> tuple[float, Miss]:
    """The mass, and how it misses 1, by two grids that have no inner line in common."""
    (coarse, _), (mass, slack) = (simpson(log_prob, box, cells) for cells in (41**2, 55**2))
    doubt = 3 * (abs(mass - coarse) + slack) if mass else np.inf
    return mass, (np.max([abs(mass - 1), abs(mass - coarse), slack / 2]), doubt)


def simpson(log_prob: Function, box: Array, count: int) -> tuple[float, float]:
    """Simpson's rule on `count` cells, each halved while it may hide an edge or a peak.

    Also returns its slack: the gap to the midpoint rule, and many times the mass of the cells that
    never settled, where a spike may hold far more than it shows.
    """
    dim, side = len(box), round(count ** (1 / len(box)))
    box = box + np.diff(box) * [1e-10, -1e-10]  # on the very edge, log_prob may be 0/0
    nodes = np.array([[0.5] * dim, *np.ndindex((2,) * dim)])  # a cell's centre, then its corners
    cells, mass = np.array([*np.ndindex((side,) * dim)]), np.zeros(2)
    for level in range(20):
        width = np.diff(box).ravel() / (side * 2**level)
        x = box[:, 0] + (cells[:, None] + nodes).reshape(-1, dim) * width
        log_mass = np.fmax(log_prob(x), -np.inf).reshape(len(cells), -1) + np.log(width).sum()
        centre, rim = np.exp(log_mass[:, 0]), np.exp(log_mass[:, 1:]).mean(axis=1)
        # A peak may hide where log p changes much. Look into the highest of such cells, but only
        # a few times where p drops to 0: that may be a true edge.
        top, rise = log_mass.max(axis=1), np.ptp(log_mass, axis=1) / 2
        peak = (rise > 2) & (top + rise > -7) & (top >= np.sort(top)[-1000:][0])
        halve = peak & (np.isfinite(rise) | (level < 4)) | (np.abs(centre - rim) > 2e-5)
        mass += centre[~halve].sum(), rim[~halve].sum()
        if not 0 < halve.sum() < 20_000:
            break
        cells = (2 * cells[halve, None] + nodes[1:]).reshape(-1, dim)
    return mass @ [2 / 3, 1 / 3] + centre @ halve, np.ptp(mass) / 3 + 20 * (centre + rim) @ halve
