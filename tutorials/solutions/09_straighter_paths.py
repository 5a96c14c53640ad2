"""Answers to tutorial 09. Paste each function over its stub."""

import autograd.numpy as np


def slow_start_path(x0, x1, t):
    return (1 - t**2) * x0 + t**2 * x1, 2 * t * (x1 - x0)


def pair_on_a_line(x0, x1):
    # Nearest neighbours use some x1 many times and others never, which changes the target.
    rank = np.argsort(np.argsort(x0))
    return np.sort(x1)[rank]
