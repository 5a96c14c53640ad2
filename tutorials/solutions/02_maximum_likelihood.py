"""Answers to tutorial 02. Paste each function over its stub."""

import autograd.numpy as np

import nanoflow as nf


def generate(z, s, gamma):
    return np.column_stack([z[:, 0], np.exp(s) * z[:, 1] + gamma]), s


def homework_loss(z, log_det):
    return -np.mean(nf.normal_log_prob(z) + log_det)  # to_noise's log-det is added
