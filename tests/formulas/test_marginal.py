import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from autograd import elementwise_grad
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from strategies import points, tables

import nanoflow as nf
from nanoflow import guards
from nanoflow.formulas import marginal
from nanoflow.formulas.marginal import squared_distances

EXACT = [nf.marginal_weights, nf.marginal_velocity, nf.marginal_log_prob]
blurs = st.sampled_from([0, 0.3, 1.7])


@given(tables(4, 3), points(3), st.lists(st.floats(0, 0.7), min_size=4, max_size=4), blurs, blurs)
def test_against_bayes_rule_one_component_at_a_time(x, data, t, s, sigma):
    for i in range(4):
        v = (1 - t[i]) ** 2 + t[i] ** 2 * s**2 + sigma**2
        r = x[i] - t[i] * data
        p = np.prod(np.exp(-(r**2) / (2 * v)) / np.sqrt(2 * np.pi * v), axis=1)
        mean_x1, mean_x0 = data + t[i] * s**2 / v * r, (1 - t[i]) / v * r
        expected = p / p.sum(), p @ (mean_x1 - mean_x0) / p.sum(), np.log(p.mean())
        for formula, answer in zip(EXACT, expected, strict=True):
            assert_allclose(formula(x, t, data, s, sigma)[i], answer, rtol=1e-9, atol=1e-12)


@given(tables(4, 3), points(3), st.floats(0, 1))
def test_squared_distances_are_those_of_each_pair(x, data, t):
    pairs = np.sum((x[:, None] - t * data) ** 2, axis=2)
    assert_allclose(squared_distances(x, np.full((4, 1), t), data), pairs, atol=1e-10)


def test_one_data_point():
    def field(x, t):
        return nf.marginal_velocity(x, t, [[3]])

    assert_allclose(nf.integrate(field, [[-1]], t1=0.5), 1)
    assert_allclose(field([[1]], 0.5), 4)


def test_two_data_points():
    def field(x, t):
        return nf.marginal_velocity(x, t, [[-1], [1]])

    assert_allclose(field([[0.5]], 0.5), 0.523188, atol=1e-6)
    assert field([[0]], 0.99) == 0
    assert_allclose(nf.euler_step(field, np.array([[-7.0], [0.3]]), 0, 1), 0, atol=1e-12)


@pytest.mark.parametrize("t", [1, 1 - 2e-16, 1 + 3e-16])
def test_the_velocity_at_the_end_is_x(t):
    x = np.array([[1.0], [0.3]])
    assert_allclose(nf.marginal_velocity(x, t, [[-1], [1]]), x)


@pytest.mark.parametrize("formula", EXACT)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("t", [0, 0.5, 1 - 1e-9, 1])
def test_finite_far_away_and_at_the_end(formula, dtype, t):
    x, data = np.array([[1e6, -1e6], [0, 1]], dtype), np.array([[0, 1], [2, 3]], dtype)
    assert np.isfinite(formula(x, t, data)).all()


@pytest.mark.parametrize("formula", EXACT)
def test_accurate_far_from_the_origin(formula):
    x, data = np.random.default_rng(0).normal(size=(2, 20, 3))
    far = np.array([1e8, -1e8, 0])
    shift = far if formula is nf.marginal_velocity else 0
    moved = formula(x + 0.75 * far, 0.75, data + far)
    assert_allclose(moved - shift, formula(x, 0.75, data), atol=1e-5)


@pytest.mark.parametrize("formula", EXACT)
def test_many_blocks_give_what_single_rows_give(formula):
    rng = np.random.default_rng(0)
    x, t, data = rng.normal(size=(70, 2)), rng.random(70), rng.normal(size=(70_000, 2))
    rows = [formula(x[i : i + 1], t[i], data)[0] for i in range(70)]
    assert_allclose(formula(x, t, data), rows, atol=1e-11)


@given(tables(4, 3), tables(7, 3), st.floats(0, 0.99), blurs, blurs)
def test_the_parts_of_the_data_give_the_field_of_the_whole(x, data, t, s, sigma):
    with patch.object(guards, "PART", 3):  # parts of 3, 3 and 1
        in_parts = nf.marginal_velocity(x, t, data, s, sigma)
    assert_allclose(in_parts, nf.marginal_velocity(x, t, data, s, sigma), atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_data_with_two_values_have_a_closed_form(dtype):
    # 5,000 points at -1 and 15,000 at 1: the posterior's odds are 3 exp(2 t x / (1 - t)^2).
    data, x = np.repeat([[-1], [1]], [5000, 15_000], axis=0), np.linspace(-1, 1, 9)[:, None]

    def m(x):
        return np.tanh(2 * x + np.log(3) / 2)

    def field(x):
        return nf.marginal_velocity(x, 0.5, data.astype(dtype))

    assert field(x.astype(dtype)).dtype == dtype
    assert_allclose(field(x.astype(dtype)), 2 * (m(x) - x), atol=1e-4)
    assert_allclose(elementwise_grad(field)(x), 4 * (1 - m(x) ** 2) - 2, atol=1e-9)


def test_large_data_give_x_at_the_end_even_where_their_density_overflows():
    x, data = np.float32([[3e8]]), np.linspace(-1e9, 1e9, 20_000, dtype=np.float32)[:, None]
    with np.errstate(all="ignore"):
        assert nf.marginal_velocity(x, 1, data) == x


def test_each_distance_is_worked_out_once():
    with patch.object(marginal, "squared_distances", wraps=squared_distances) as spy:
        nf.marginal_velocity(np.zeros((50, 1)), 0.5, np.ones((20_000, 1)))
    assert sum(len(call.args[0]) * len(call.args[2]) for call in spy.mock_calls) == 50 * 20_000


@pytest.mark.parametrize("n, d, limit", [(1000, 2, 30e6), (200, 64, 50e6)])
def test_memory_stays_bounded(n, d, limit):
    rng = np.random.default_rng(0)
    x, data = rng.normal(size=(n, d)), rng.normal(size=(100_000, d))  # all pairs: 0.8 MB a row
    tracemalloc.start()
    nf.marginal_velocity(x, 0.5, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit


@pytest.mark.parametrize("scale, shift", [(1, 0), (1e-3, 0), (1e4, 0), (1, 1e6)])
def test_marginal_flow_lands_on_training_points(scale, shift):
    rng = np.random.default_rng(0)
    data = scale * rng.normal(size=(30, 2)) + shift
    ends = nf.marginal_flow(rng.normal(size=(200, 2)), data)
    assert np.abs(ends[:, None] - data).max(axis=2).min(axis=1).max() < 1e-6


@pytest.mark.parametrize("scale", [1e-4, 1, 1e5])
def test_marginal_flow_gives_each_point_its_quantile(scale):
    # In 1-D the flow is monotone, so the thirds of N(0, 1), cut at ±0.4307, go to the three points.
    data = scale * np.array([[-1.0], [0.2], [3.0]])
    ends = nf.marginal_flow([[-0.435], [-0.425], [0.425], [0.435]], data)
    assert_allclose(ends, data[[0, 1, 1, 2]], rtol=1e-10)


def test_plain_integration_ends_within_a_step_of_a_training_point():
    data = np.array([[-1.0], [2.0]])
    for steps in [20, 200]:
        ends = nf.integrate(lambda x, t: nf.marginal_velocity(x, t, data), [[-1], [1]], steps=steps)
        assert np.abs(ends - data).max() < 1 / steps


def test_a_narrow_gaussian_has_a_positive_log_density_and_mass_one():
    def log_prob(x):
        return nf.marginal_log_prob(x, 1, [[0, 0]], 0.01)

    assert_allclose(log_prob([[0, 0]]), 7.3725, atol=1e-4)
    assert_allclose(np.mean(np.exp(log_prob(nf.plots.grid((-0.1, 0.1), 50)))) * 0.2**2, 1)


@pytest.mark.parametrize("formula", EXACT)
@pytest.mark.parametrize(
    "x, t, data, message",
    [
        ([[0], [0]], [0.5, 1.001], [[1]], r"row 1 is outside \[0, 1\]"),
        ([[0]], -0.001, [[1]], "outside"),
        ([[0]], np.nan, [[1]], "outside"),
        ([[0]], 0.5, [[1, 2]], r"give \(n, d\) and \(N, d\)"),
        ([[0, 0]], 0.5, [[1]], r"give \(n, d\) and \(N, d\)"),
        ([[0]], 0.5, np.zeros((0, 1)), "N > 0"),
        ([[np.nan]], 0.5, [[1]], "x has NaN"),
        ([[0]], 0.5, [[np.inf]], "data has NaN or infinity"),
    ],
)
def test_bad_queries(formula, x, t, data, message):
    with pytest.raises(ValueError, match=message):
        formula(x, t, data)


@pytest.mark.parametrize("formula", EXACT)
def test_the_defaults_are_no_blur_and_the_wider_dtype_wins(formula):
    x, data = np.array([[0.5]]), np.array([[-1.0], [2.0]])
    for mixed in [formula(np.float32(x), 0.3, data), formula(x, 0.3, np.float32(data))]:
        assert_allclose(mixed, formula(x, 0.3, data, data_std=0, sigma=0), rtol=1e-14)


def test_marginal_flow_takes_the_steps_that_it_is_given():
    # The flow is monotone, so 0.5 belongs to the last third; one step is too coarse to see that.
    data = [[-1], [0.2], [3]]
    assert nf.marginal_flow([[0.5]], data) == 3 != nf.marginal_flow([[0.5]], data, steps=1)
    with pytest.raises(ValueError, match="steps is 0"):
        nf.marginal_flow([[0.1]], [[-1], [1]], steps=0)
