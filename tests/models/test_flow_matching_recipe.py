"""The recipe's batches and clock may change the effort, and never the answer."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nanoflow as nf
from nanoflow.models.flow_matching import draw_batch, slowed

TWO = np.float32([[-1], [2]])


@pytest.mark.parametrize("size", [4, 500, 1100])
def test_a_batchs_target_is_the_exact_field_on_average(size):
    rng = np.random.default_rng(0)
    batches = [draw_batch(TWO, size, rng) for _ in range(6000 // size)]
    x0, x1, t = map(np.vstack, zip(*batches, strict=True))
    x, target = nf.linear_path(x0, x1, t)
    probes = np.hstack([np.ones_like(x), np.sin(2 * x), t, np.sin(2 * x) * t])
    exact = nf.marginal_velocity(x.astype(float), t, TWO)
    assert np.abs(np.mean((target - exact) * probes, axis=0)).max() < 0.04
    assert np.abs(np.mean((target - (1 - t) * exact) * probes, axis=0)).max() > 0.2


def test_a_batchs_target_is_far_less_noisy_than_that_of_its_pairs():
    rng, ring = np.random.default_rng(0), nf.datasets.ring
    y, exact = (
        ring.sample(5000, rng),
        partial(nf.marginal_velocity, data=ring.centres, data_std=0.1),
    )
    x0, x1, t = draw_batch(np.float32(y), 500, rng)
    plain = nf.cfm_loss(exact, rng.normal(size=x0.shape), y[:500], t)
    assert nf.cfm_loss(exact, x0, x1, t) < plain / 4


def test_the_slowed_clock_ends_at_the_same_point():
    end = nf.integrate(partial(slowed, lambda x, t: 2 * t * x), [[1.0]])
    assert_allclose(end, np.e, rtol=1e-6)
