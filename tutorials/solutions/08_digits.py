"""Answers to tutorial 08. Paste each function over its stub."""

import autograd.numpy as np


def bits_per_dim(scaled_nll, d, levels):
    return (scaled_nll + d * np.log(levels)) / (d * np.log(2))  # add back the scaling's log-det


def quantise(x):
    return np.clip(np.floor(x), 0, 16)  # level k owns [k, k + 1)
