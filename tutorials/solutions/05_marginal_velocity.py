"""Answers to tutorial 05. Paste each function over its stub."""

import autograd.numpy as np


def two_point_velocity(x, t):
    mean = np.tanh(t * x / (1 - t) ** 2)  # λ₊ − λ₋, where λ± ∝ exp(± t x / (1 − t)²)
    return (mean - x) / (1 - t)


def borrowed_path(x0, x1, t):
    return (1 - t) * x0 + t * x1, x1 - x0  # many diffusion papers put the data at t = 0
