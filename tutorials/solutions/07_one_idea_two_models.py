"""Answers to tutorial 07. Paste each function over its stub."""

import autograd.numpy as np

import nanoflow as nf


def linear_log_det(A):
    return np.trace(A)  # the flow is the matrix exponential, and det exp(A) = exp(tr A)


def homework_log_prob(field, x, steps=200):
    log_det, h = 0, 1 / steps
    for t in 1 - h * np.arange(steps):
        log_det = log_det - h * nf.divergence(field, x, t)  # time runs backward, so dt = −h
        x = x - h * field(x, t)
    return nf.normal_log_prob(x) + log_det
