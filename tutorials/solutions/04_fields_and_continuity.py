"""Answers to tutorial 04. Paste each function over its stub."""


def spreading(x, t):
    return 2 * t * x  # σ = exp(t²), so σ'/σ = 2t


def midpoint_step(field, x, t, h):
    middle = x + h / 2 * field(x, t)
    return x + h * field(middle, t + h / 2)  # the middle point belongs to the middle time
