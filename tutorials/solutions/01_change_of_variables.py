"""Answers to tutorial 01. Paste each function over its stub."""

import autograd.numpy as np

import nanoflow as nf


def lognormal_log_prob(x):
    z = np.log(x)
    return nf.normal_log_prob(z) - z[:, 0]  # dz/dx = 1/x


def linear_flow(A):
    log_det = np.log(np.abs(np.linalg.det(A)))  # the log of the absolute value

    def to_data(z):
        return z @ A.T, np.full(len(z), log_det)

    def to_noise(x):
        return x @ np.linalg.inv(A).T, np.full(len(x), -log_det)  # the inverse has the other sign

    return to_data, to_noise
