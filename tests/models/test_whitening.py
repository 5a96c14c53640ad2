import numpy as np
import pytest
from numpy.testing import assert_allclose

import nanoflow as nf
from nanoflow.models import recipe
from nanoflow.models.table import Table, filled_in, geometry, originals
from nanoflow.models.whitening import fenced, long_tailed_whitening, refitted

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(500, 3))
TABLES = {
    "Gaussian": Z @ RNG.normal(size=(3, 3)),
    "log-normal": np.exp(Z) * [1, -5, 1] + [0, 0, 100],
    "Student": Z @ RNG.normal(size=(3, 3)) / np.sqrt(RNG.chisquare(2, (500, 1))),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_whitening_is_a_flow_that_bends_only_long_tails_and_ends_at_covariance_i(name):
    (to_data, to_noise), _ = long_tailed_whitening(TABLES[name])
    y, log_det = to_noise(TABLES[name])
    assert_allclose(np.cov(y.T, bias=True), np.eye(3), atol=1e-9)
    assert (np.ptp(log_det) < 1e-9) == (name == "Gaussian") and np.abs(y).max() < 5
    assert_allclose(np.column_stack(to_data(y)), np.c_[TABLES[name], -log_det], atol=1e-8)
    J = nf.numerical_jacobian(lambda y: to_data(y)[0], y)
    assert_allclose(np.linalg.slogdet(J)[1], -log_det, atol=1e-5)


def test_the_radial_bend_spares_the_bulk_when_only_a_few_rows_are_far():
    rng = np.random.default_rng(3)
    x = rng.normal(0, rng.choice([1, 5], (2000, 1), p=[0.98, 0.02]), (2000, 16))
    (to_data, _), _ = long_tailed_whitening(x)
    new = to_data(rng.normal(size=(5000, 16)))[0]
    assert np.median(np.abs(new)) == pytest.approx(np.median(np.abs(x)), rel=0.1)
    assert np.quantile(np.abs(new), 0.98) < 1.25 * np.quantile(np.abs(x), 0.98)


def test_copies_share_a_number_and_rows_that_agree_by_chance_do_not():
    assert len(set(originals(np.vstack([Z, Z, Z[:9]]), RNG))) == 500
    assert len(set(originals(RNG.integers(5, size=(300, 2)), RNG))) == 300


def test_the_start_is_less_at_home_on_the_held_out_rows_than_on_the_training_rows():
    """If it had seen both alike, the mean of |y|^2 on either would be d, up to chance."""
    tables = [Table(rng.normal(size=(100, 10)), 0.2, rng) for rng in RNG.spawn(20)]
    assert np.mean([np.mean(table.held_out**2) for table in tables]) > 1.08


def test_a_whitening_can_be_refitted_to_fewer_rows_than_columns():
    flow = refitted(long_tailed_whitening(Z)[0], Z[:2])
    assert nf.check_bijection(*flow, 3) and flow[1](Z)[0].std() < 1.5


def test_filling_in_makes_new_rows_and_keeps_each_clusters_own_shape():
    rng, stds = np.random.default_rng(0), np.array([[0.01] * 4, [2, 2, 2, 0.02]])
    parts = [rng.normal(centre, std, (300, 4)) for centre, std in zip([-9, 9], stds, strict=True)]
    y = filled_in(np.vstack(parts), np.eye(4))
    assert len(np.unique(y, axis=0)) > 10 * 600
    for part, new in zip(parts, [y[y.sum(axis=1) < 0], y[y.sum(axis=1) > 0]], strict=True):
        assert_allclose(new.std(axis=0), part.std(axis=0), rtol=0.16)
        assert np.all(np.abs(new.mean(axis=0) - part.mean(axis=0)) < part.std(axis=0) / 10)


def test_a_long_table_is_not_filled_in_however_few_of_its_rows_are_distinct():
    table = Table(np.tile(Z, (10, 1)), 0.2, np.random.default_rng(0))
    assert len(table.rows) + len(table.held_out) == 5000


def test_thin_directions_get_more_light_only_with_both_heavy_tails_and_many_rows():
    root, rng = np.diag([2, 1e-9]), np.random.default_rng(0)
    gaussian, laplace = rng.normal(size=(10**6, 2)), rng.laplace(0, 0.5**0.5, (10**6, 2))
    outliers = gaussian * rng.choice([1, 50], (10**6, 1), p=[0.999, 0.001])
    excess = np.log(np.log2(10) / (1.645 / 0.6745))  # by the quantiles of |y|, 90% over 50%
    for y, detail, more in [
        (gaussian, 2, 0),
        (outliers, 2, 0),
        (laplace, 1, 0),
        (laplace, np.e, excess),
    ]:
        assert_allclose(geometry(root, y, detail), np.diag([1, recipe.RIDGE + more]), atol=0.02)
    assert_allclose(geometry(root, laplace, 100), np.eye(2))


def test_at_most_25_numbers_are_tuned():
    assert len([name for name in vars(recipe) if name.isupper()]) <= 25


def test_a_bend_never_throws_samples_far_beyond_bounded_data():
    rng = np.random.default_rng(1)
    x = np.c_[
        rng.beta(0.5, 3, 2000), rng.random(2000) * (rng.random(2000) < 0.3) + rng.random(2000) / 50
    ]
    (to_data, _), _ = long_tailed_whitening(x)
    assert (
        np.abs(np.quantile(to_data(rng.normal(size=(5000, 2)))[0], [0.01, 0.99], axis=0)).max()
        < 1.5
    )


def test_the_fence_is_a_flow_that_pulls_strays_in_and_leaves_the_range_of_the_data_alone():
    rng = np.random.default_rng(2)
    x, samples = rng.random((900, 2)), rng.normal(0.5, [0.1, 3], (2000, 2))
    to_data, to_noise = fenced(nf.stack([]), x, samples)
    assert_allclose(np.column_stack(to_noise(x)), np.c_[x, np.zeros(900)], atol=1e-12)
    pulled, log_det = to_data(samples)
    assert np.ptp(samples[:, 1]) > 15 and np.ptp(pulled[:, 1]) < 1.2
    assert_allclose(np.column_stack(to_noise(pulled)), np.c_[samples, -log_det], atol=1e-9)
    J = nf.numerical_jacobian(lambda y: to_data(y)[0], samples)
    assert_allclose(np.linalg.slogdet(J)[1], log_det, atol=1e-5)


@pytest.mark.parametrize("draw", [RNG.normal, RNG.exponential, RNG.lognormal, RNG.uniform])
def test_a_model_that_is_right_gets_no_fence(draw):
    _, to_noise = fenced(nf.stack([]), draw(size=(900, 3)), draw(size=(2000, 3)))
    far = np.array([[-1e3] * 3, [1e3] * 3])
    assert_allclose(to_noise(far)[0], far)
