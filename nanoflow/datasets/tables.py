"""Real data, shipped as CSV files beside this module."""

from pathlib import Path

import numpy as np

from ..arrays import Array

PENGUIN_COLUMNS = ("bill length (mm)", "bill depth (mm)", "flipper length (mm)", "body mass (g)")


def read(name: str, cols: int | range, dtype: type) -> Array:
    return np.loadtxt(Path(__file__).parent / name, dtype, delimiter=",", skiprows=1, usecols=cols)


def penguins() -> Array:
    """The Palmer penguins (Gorman, Horst and Hill; CC0): 342 rows of the four `PENGUIN_COLUMNS`.

    >>> penguins()[0].tolist(), str(penguin_labels()[0])
    ([39.1, 18.7, 181.0, 3750.0], 'Adelie')
    """
    return read("penguins.csv", range(4), float)


def penguin_labels() -> Array:
    """The species of each row of `penguins()`: "Adelie", "Chinstrap" or "Gentoo"."""
    return read("penguins.csv", 4, str)


def digits() -> Array:
    """Handwritten digits (Alpaydin and Kaynak; CC BY 4.0): 1,797 rows of 8 × 8 levels, 0 to 16.

    Whole numbers have no density. Before a fit, dequantise: `x + rng.random(x.shape)`.
    """
    return read("digits.csv", range(64), float)


def digit_labels() -> Array:
    """The digit, 0 to 9, that each row of `digits()` shows."""
    return read("digits.csv", 64, int)
