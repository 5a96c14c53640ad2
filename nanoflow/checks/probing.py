"""Call and differentiate code of unknown habits and unknown precision."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Array

# No one step suits float32 and float64, gentle and sharp functions alike, so all are tried.
STEPS = np.geomspace(0.05, 1e-8, 13).tolist()


def black_box(f: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap f so that it works on copies, and returns float64 arrays that it cannot change later."""

    def call(*args: Any) -> Any:
        out = f(*(a.copy() if isinstance(a, np.ndarray) else a for a in args))
        if isinstance(out, tuple | list):
            return tuple(np.asarray(part).astype(float) for part in out if part is not None)
        return np.asarray(out).astype(float)

    return call


def uncertainty(estimates: Array) -> Array:
    """How far each estimate, one per step in STEPS, may be off, judged by its two neighbours."""
    gaps = np.abs(np.diff(estimates, axis=0))
    spread = np.concatenate([gaps[:1], gaps]) + np.concatenate([gaps, gaps[-1:]])
    return np.nan_to_num(3 * spread, nan=np.inf, posinf=np.inf)


def most_certain(estimates: Array, doubt: Array) -> tuple[Array, Array]:
    """Pick each entry's best estimate, with its doubt.

    Steps too small for float32 code to notice can agree and all be wrong, often at exactly 0.
    """
    doubt = doubt + ((1e-7 / np.array(STEPS)) ** 4 * np.nan_to_num(np.abs(estimates).T)).T
    best = np.argmin(np.where(estimates == 0, np.inf, doubt), axis=0)[None]
    return np.take_along_axis(estimates, best, 0)[0], np.take_along_axis(doubt, best, 0)[0]


def distance(claim: Array, estimates: Array) -> Array:
    """The distance from a claim to the nearest estimate: one step that agrees is enough."""
    return np.min(np.nan_to_num(np.abs(claim - estimates), nan=np.inf), axis=0)


def crosstalk(f: Callable[[Array], Array], x: Array) -> Array:
    """How much each row of f(x) changes when only other rows of x change. Shape (n,)."""
    y = f(x)
    change = np.zeros(len(x))
    rows = np.arange(len(x))
    for kept in [rows % 3 == 0, rows % 3 != 0]:
        others_replaced = np.where(kept[:, None], x, np.roll(x, 1, axis=0))
        change[kept] = np.max(np.abs(f(others_replaced) - y) / (1 + np.abs(y)), axis=1)[kept]
    return change


def is_pair(out: Any) -> bool:
    return isinstance(out, tuple) and len(out) == 2
