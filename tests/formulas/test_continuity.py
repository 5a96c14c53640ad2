import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nanoflow as nf

seeds, dims, times = st.integers(0, 2**32), st.integers(1, 4), st.floats(0, 0.95)


def relative_residual(log_prob, field, x, t):
    gain, outflow = nf.continuity_rates(log_prob, field, x, t, h=1e-7)
    return np.abs(gain + outflow).max() / (np.abs(gain) + np.abs(outflow)).max()


@given(seeds, dims, st.integers(1, 12), times, st.sampled_from([0, 0.2]), st.sampled_from([0, 0.3]))
def test_the_exact_marginal_satisfies_continuity_and_a_perturbed_field_does_not(
    seed, d, count, t, s, sigma
):
    rng = np.random.default_rng(seed)
    data = rng.normal(0, 2, (count, d))
    x, _ = nf.linear_path(rng.normal(size=(20, d)), rng.choice(data, 20), t)

    def log_prob(x, t):
        return nf.marginal_log_prob(x, t, data, s, sigma)

    def field(x, t):
        return nf.marginal_velocity(x, t, data, s, sigma)

    assert relative_residual(log_prob, field, x, t) < 1e-5
    assert relative_residual(log_prob, lambda x, t: 1.1 * field(x, t), x, t) > 1e-2
    assert relative_residual(log_prob, lambda x, t: field(x, t) + 0.3, x, t) > 1e-3


@given(seeds, dims, times, st.floats(0.05, 2))
def test_the_conditional_path_satisfies_continuity(seed, d, t, sigma):
    rng = np.random.default_rng(seed)
    x0, x1 = np.repeat(rng.normal(size=(2, 1, d)), 20, axis=1)
    x, u_c = nf.linear_path(x0, x1, t, sigma, rng)

    def log_prob(x, t):
        return nf.normal_log_prob((x - nf.linear_path(x0, x1, t)[0]) / sigma) - d * np.log(sigma)

    assert relative_residual(log_prob, lambda x, t: u_c, x, t) < 1e-5
    assert relative_residual(log_prob, lambda x, t: -u_c, x, t) > 0.5


@given(seeds, dims, times)
def test_the_dirac_path_satisfies_continuity_in_weak_form(seed, d, t):
    # Against a test function φ = sin(k·x):  d/dt ∫ φ p_t = ∫ ∇φ · u p_t,  where p_t = δ at x_t.
    x0, x1, k = np.random.default_rng(seed).normal(size=(3, 5, d))
    after, before = (np.sin(nf.linear_path(x0, x1, t + h)[0] @ k.T) for h in (1e-6, -1e-6))
    x_t, u_c = nf.linear_path(x0, x1, t)
    flux = np.cos(x_t @ k.T) * (u_c @ k.T)
    assert_allclose((after - before) / 2e-6, flux, atol=1e-6)
    assert not np.allclose((after - before) / 2e-6, 1.1 * flux, atol=1e-6)


@pytest.mark.parametrize("t", [0, 0.4, 1, np.array([0.1, 0.7]), np.array([[0.1], [0.7]])])
def test_the_residual_of_a_wrong_field_in_closed_form(t):
    # p = N(3t (1, 1), I) and u = t x:  ∂ₜp / p = 3 Σ r,  div(p u) / p = t (2 − x·r),  r = x − 3t.
    def log_prob(x, t):
        assert np.all((0 <= t) & (t <= 1))
        return nf.normal_log_prob(x - 3 * t)

    x, column = np.array([[0.5, 1.0], [2.0, 1.5]]), np.reshape(t, (-1, 1))
    r = x - 3 * column
    expected = np.exp(log_prob(x, column)) * np.sum(3 * r + column * (1 - x * r), axis=1)
    assert_allclose(nf.continuity_residual(log_prob, lambda x, t: t * x, x, t), expected, rtol=1e-4)


def test_every_difference_uses_the_step_h():
    # A central difference of a cube is off by exactly h²: at x = 0 and t = ½ the terms are
    # ∂ₜ log p = ¾ + h², and u ∂ₓ log p + ∂ₓu = 2 h² + h².
    def log_prob(x, t):
        return np.sum(x**3 + t**3, axis=1)

    def field(x, t):
        return 2 + x**3

    assert_allclose(nf.continuity_rates(log_prob, field, [[0]], 0.5, 0.1), [[0.76], [0.03]])
    assert_allclose(nf.continuity_rates(log_prob, field, [[0]], 0.5), [[0.75], [0]], atol=1e-8)
    assert_allclose(nf.continuity_residual(log_prob, field, [[0]], 0.5, 0.1), np.exp(0.125) * 0.79)


@pytest.mark.parametrize("formula", [nf.continuity_rates, nf.continuity_residual])
@pytest.mark.parametrize("t, shape", [(0.5, ()), ([0.2, 0.5], (2, 1))])
def test_a_readers_functions_get_a_float_or_a_column(formula, t, shape):
    shapes = set()
    formula(lambda x, t: shapes.add(np.shape(t)) or x[:, 0], lambda x, t: x, np.eye(2), t)
    assert shapes == {shape}


@pytest.mark.parametrize("t, slope", [(0, 0.25), (0.25, 0.5), (0.75, 1.5), (1, 1.75), (2, 3.75)])
def test_time_differences_are_central_except_where_they_would_leave_0_to_1(t, slope):
    rate, _ = nf.continuity_rates(lambda x, t: x[:, 0] + t**2, lambda x, t: x, [[0]], t, h=0.25)
    assert_allclose(rate, slope)
