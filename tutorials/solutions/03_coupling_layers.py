"""Answers to tutorial 03. Paste each function over its stub."""

import autograd.numpy as np


def additive(H):
    def to_data(z):
        return np.hstack([z[:, :2], z[:, 2:] + H(z[:, :2])]), np.zeros(len(z))

    def to_noise(x):
        return np.hstack([x[:, :2], x[:, 2:] - H(x[:, :2])]), np.zeros(len(x))

    return to_data, to_noise


def affine(conditioner):
    def to_data(z):
        s, gamma = conditioner(z[:, :2])
        x2 = np.exp(s) * z[:, 2:] + gamma
        return np.hstack([z[:, :2], x2]), s.sum(axis=1)  # a sum, not a mean

    def to_noise(x):
        s, gamma = conditioner(x[:, :2])
        z2 = (x[:, 2:] - gamma) / np.exp(s)  # the shift came last, so it is undone first
        return np.hstack([x[:, :2], z2]), -s.sum(axis=1)

    return to_data, to_noise
