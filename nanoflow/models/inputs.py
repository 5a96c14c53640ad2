"""Turn what a reader has into a table of floats, or say what is wrong with it."""

from numbers import Number

import numpy as np
from autograd.tracer import isbox

from ..arrays import Array, Data
from ..guards import require_finite

MAX_DIM = 1024
NUMBERS = "give numbers, so drop text and missing values, and convert dates to seconds"


def column_names(data: Data) -> list[str]:
    """A DataFrame's column names; none for anything else."""
    return [name for name in getattr(data, "columns", []) if isinstance(name, str)]


def column(data: Data, j: int) -> str:
    return f"column {j} ({data.columns[j]!r})" if column_names(data) else f"column {j}"


def as_table(data: Data, name: str, flat_shape: tuple[int, int] = (-1, 1)) -> Array:
    """Return finite float64 rows. A flat input takes `flat_shape`: a column, or one row."""
    if isbox(data):
        raise ValueError("autograd cannot differentiate a fitted model: use numerical_jacobian")
    x: Data = np.ma.asarray(data)
    if x.ndim == 0 and x.dtype.kind not in "biuf":
        raise ValueError(f"{name} is a {type(data).__name__}: give points, as from moons.sample(n)")
    if x.ndim > 2:
        raise ValueError(f"{name} is {x.shape}: flatten each point with x.reshape(len(x), -1)")
    shape = x.shape if x.ndim == 2 else flat_shape
    if x.dtype.kind not in "biuf":
        for (i, j), value in np.ndenumerate(np.asarray(data, object).reshape(shape)):
            if x.dtype.kind in "mMc" or not isinstance(value, Number | np.bool_):
                raise ValueError(f"{name} has {value!r} in row {i}, {column(data, j)}: {NUMBERS}")
    return require_finite(np.array(x.astype(float).filled(np.nan), order="C").reshape(shape), name)


def training_table(data: Data) -> Array:
    """Return the data as (n, d), after refusing what has no density to learn."""
    x = as_table(data, "data")
    n, d = x.shape
    if not n > d > 0:
        hint = "if it is transposed, pass data.T" if 0 < n < d else "give more rows than columns"
        raise ValueError(f"data has too few rows ({n}) for its {d} columns: {hint}")
    if d > MAX_DIM:
        raise ValueError(f"data has {d} columns and the limit is {MAX_DIM}: reduce them, as by PCA")
    size, std = np.abs(x).max(axis=0), x.std(axis=0)
    for j in np.flatnonzero(np.ptp(x, axis=0) <= 1e-15 * size).tolist():
        raise ValueError(f"{column(data, j)} is constant: drop it, or dequantise whole numbers")
    # R's diagonal is the share of each column's spread that the columns before it do not explain.
    own_share = np.abs(np.diag(np.linalg.qr((x - x.mean(axis=0)) / std, mode="r"))) / np.sqrt(n)
    # The values tell their precision, whatever holds them: float32 leaves the last 29 bits at 0.
    last_digit = np.where((x.view(np.int64) % 2**29).any(axis=0), 1e-16, 1e-7) * size / std
    rounding = np.clip(10 * np.maximum.accumulate(last_digit), 1e-9, 1e-3)
    for j in np.flatnonzero(own_share < rounding).tolist():
        raise ValueError(f"{column(data, j)} is a sum of multiples of earlier columns: drop it")
    return x
