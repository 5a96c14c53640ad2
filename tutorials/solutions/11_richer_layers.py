"""Answers to tutorial 11. Paste each function over its stub."""

import autograd.numpy as np


def leaky_relu(a):
    def to_data(z):
        return np.where(z > 0, z, a * z), np.log(a) * np.sum(z <= 0, axis=1)

    def to_noise(x):
        return np.where(x > 0, x, x / a), -np.log(a) * np.sum(x <= 0, axis=1)

    return to_data, to_noise


def triangular_shift(A):
    def shift(x):
        return np.tanh(x @ np.triu(A, 1))  # without the diagonal, no coordinate sees itself

    def to_data(z):
        x = z
        for _ in range(len(A)):
            x = z + shift(x)
        return x, np.zeros(len(z))

    def to_noise(x):
        return x - shift(x), np.zeros(len(x))

    return to_data, to_noise
