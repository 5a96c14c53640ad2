"""Fitted models: input checks, whitening and one training loop around the formulas."""
