"""Answers to tutorial 10. Paste each function over its stub."""

import autograd.numpy as np


def denoise(x, t, velocity):
    return x + (1 - t) * velocity  # x1 = x_t + (1 − t) (x1 − x0), and u* is the mean of x1 − x0


def homework_step(x, drift, epsilon, h, kick):
    return x + h * drift + np.sqrt(2 * epsilon * h) * kick  # dW has variance h
