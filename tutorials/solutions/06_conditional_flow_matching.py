"""Answers to tutorial 06. Paste each function over its stub."""

import autograd.numpy as np


def gaussian_floor(s):
    return np.pi * s / 2  # with w = s t / (1 − t), the integral is s ∫ dw / (1 + w²) from 0 to ∞


def homework_loss(field, x0, x1, t):
    x_t = (1 - t) * x0 + t * x1
    error = field(x_t, t) - (x1 - x0)  # x1 − x_t is the way left to go, not the velocity
    return np.mean(np.sum(error**2, axis=1))  # sum over coordinates, average over points
