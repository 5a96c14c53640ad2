"""What the defaults reach. Speed is measured in tests/benchmarks, not here."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nanoflow as nf
from nanoflow import datasets

FITS = [nf.fit_flow_matching, nf.fit_realnvp, nf.fit_nice]


@cache
def moons_model(fit):
    return fit(datasets.moons.sample(20_000, 0), rng=0, verbose=False)


def gain_over_gaussian(fit, data, test, rng=0):
    model = fit(data, rng=rng, verbose=False)
    return np.mean(model.log_prob(test) - nf.fit_gaussian(data).log_prob(test)), model


@pytest.mark.parametrize("fit, kl", [(FITS[0], 0.04), (FITS[1], 0.04), (FITS[2], 0.25)])
def test_a_fitted_density_is_near_the_truth_integrates_to_one_and_matches_its_samples(fit, kl):
    model, x = moons_model(fit), datasets.moons.sample(3000, 1)
    assert np.mean(datasets.moons.log_prob(x) - model.log_prob(x)) < kl
    bounds = [(-1.5, 2.5), (-1, 1.5)]
    p = np.exp(model.log_prob(nf.plots.grid(bounds, 100))) * 10 / 100**2
    assert p.sum() == pytest.approx(1, abs=0.01)
    counts, _, _ = np.histogram2d(*model.sample(20_000, 0).T, 5, bounds)
    assert_allclose(counts.T / 20_000, p.reshape(5, 20, 5, 20).sum(axis=(1, 3)), atol=0.008)


def test_the_learned_field_is_the_marginal_field_of_the_whitened_data():
    model = moons_model(nf.fit_flow_matching)
    y, z = (
        model.whiten(datasets.moons.sample(5000, 2)),
        np.random.default_rng(0).normal(size=(300, 2)),
    )
    x, _ = nf.linear_path(z, y[:300], 0.6)
    exact = nf.marginal_velocity(x, 0.6, y)
    assert np.sum((model.whitened_velocity(x, 0.6) - exact) ** 2) < 0.03 * np.sum(exact**2)
    x = datasets.moons.sample(5000, 2)[:5]
    log_p = nf.ode_log_prob(model.whitened_velocity, y[:5], 200) + model.whitening[1](x)[1]
    assert_allclose(log_p, model.log_prob(x, steps=100), atol=1e-4)
    way = np.stack([model.whiten(x) for x in model.trajectory(z, steps=40)])
    assert_allclose(way, nf.trajectory(model.whitened_velocity, z, steps=200)[::5], atol=1e-3)


@pytest.mark.parametrize("kind", ["ring", "ratings", "yes or no", "skewed"])
def test_the_default_number_of_ode_steps_is_enough(kind):
    rng = np.random.default_rng(0)
    x = {
        "ring": datasets.ring.sample(5000, rng),
        "ratings": np.c_[rng.integers(1, 6, 5000), rng.normal(size=5000)],
        "yes or no": rng.integers(2, size=5000),
        "skewed": rng.lognormal(0, 1.5, (5000, 2)),
    }[kind]
    model = nf.fit_flow_matching(x[200:], rng, verbose=False)
    change = model.log_prob(x[:200]) - model.log_prob(x[:200], steps=2 * model.steps)
    assert abs(change.mean()) < 0.005


def test_realnvp_on_the_moons_of_the_keras_example():
    data, fresh = datasets.moons.sample(3000, 0), datasets.moons.sample(10_000, 1)
    mean, std = data.mean(axis=0), data.std(axis=0)
    model = nf.fit_realnvp(((data - mean) / std)[:2400], rng=0, verbose=False)
    assert -model.log_prob((fresh - mean) / std).mean() <= 1.22


@pytest.mark.parametrize("fit, penguins, digits", [(FITS[0], 0.7, 16), (FITS[1], 0.4, 10)])
def test_real_tables(fit, penguins, digits):
    dequantised = datasets.digits() + np.random.default_rng(0).random((1797, 64))
    for table, target in [(datasets.penguins(), penguins), (dequantised, digits)]:
        assert gain_over_gaussian(fit, np.delete(table, np.s_[::5], 0), table[::5])[0] > target


@pytest.mark.parametrize("fit", FITS[:2])
def test_columns_that_pile_up_at_one_end_throw_no_samples_far_past_the_other(fit):
    rng = np.random.default_rng(3)
    data = rng.random((1000, 12)) * np.where(rng.random((1000, 12)) < 0.15, 20, 1)
    new = fit(data, rng=0, verbose=False).sample(4000, 0)
    assert np.quantile(new, 0.99, axis=0).max() < 25 and np.mean(new.max(axis=1) > 40) < 0.01


@pytest.mark.parametrize("draw", ["uniform", "exponential", "lognormal"])
def test_a_column_that_nearly_sums_the_others_keeps_its_link_beyond_the_range_of_the_data(draw):
    rng = np.random.default_rng(4)
    x = getattr(rng, draw)(size=(5300, 3))
    x = np.c_[x, rng.normal(x.sum(axis=1), 1e-3)]
    assert gain_over_gaussian(nf.fit_realnvp, x[:300], x[300:])[0] > -0.5


def test_flow_matching_sees_the_shape_of_thin_directions_beside_a_wide_one():
    rng, widths = np.random.default_rng(6), np.array([0.2, 0.2, 3])
    x = rng.normal(0, 30, (2200, 1)) + rng.normal(0, rng.choice(widths, (2200, 1)), (2200, 6))
    # The truth knows the width in five directions, less the entropy of choosing it.
    best = 5 * np.log(np.mean(widths**2) ** 0.5 / widths).mean() - np.log(3 / 2 ** (2 / 3))
    assert gain_over_gaussian(nf.fit_flow_matching, x[:2000], x[2000:])[0] > best - 0.5


def test_nice_gives_each_mode_of_the_ring_its_share():
    model, x = nf.fit_nice(datasets.ring.sample(20_000, 1), 1), datasets.ring.sample(3000, 2)
    assert np.mean(datasets.ring.log_prob(x) - model.log_prob(x)) < 0.5
    shares = nf.marginal_weights(model.sample(4000, 0), 1, datasets.ring.centres).mean(axis=0)
    assert_allclose(shares, 1 / 8, atol=0.04)


def test_realnvp_unwinds_the_spiral():
    model, x = nf.fit_realnvp(datasets.spiral.sample(20_000, 0), 0), datasets.spiral.sample(3000, 1)
    assert np.mean(datasets.spiral.log_prob(x) - model.log_prob(x)) < 0.27


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("n, d", [(100, 2), (100, 64), (400, 16)])
def test_with_nothing_to_learn_a_fit_stops_early_and_matches_the_gaussian(fit, n, d):
    rng = np.random.default_rng(n + d)
    x = rng.normal(size=(n + 100, d)) @ rng.normal(size=(d, d))
    gain, model = gain_over_gaussian(fit, x[:n], x[n:])
    assert gain > -0.02 * d
    assert model.history["step"][-1] < (800 if fit is FITS[0] else 280)
    assert "nothing beyond its start" in repr(model)


@pytest.mark.parametrize("fit", FITS[:2])
def test_without_validation_a_handful_of_points_is_memorised(fit):
    data = datasets.moons.sample(6, 0)
    x = fit(data, rng=0, validation=0, verbose=False).sample(200, 0)
    assert np.median(np.linalg.norm(x[:, None] - data, axis=2).min(axis=1)) < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_a_few_points_of_a_thin_shape_leave_no_deep_holes(seed):
    data, test = datasets.spiral.sample(100, seed), datasets.spiral.sample(2000, 9)
    assert gain_over_gaussian(nf.fit_realnvp, data, test)[0] > -0.05


@pytest.mark.parametrize("seed, fit_seed", [(103, 1), (109, 7)])
def test_a_few_rows_with_long_tails_leave_room_for_larger_values(seed, fit_seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=(500, 2)) @ rng.normal(size=(2, 2))
    assert gain_over_gaussian(nf.fit_realnvp, x[:100], x[100:], fit_seed)[0] > 0


@pytest.mark.parametrize("fit", FITS[:2])
def test_copies_of_rows_are_not_memorised(fit):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(700, 8))
    assert gain_over_gaussian(fit, np.vstack([x[:200]] * 2), x[200:])[0] > -0.1
    birds = rng.permutation(datasets.penguins())
    gain, model = gain_over_gaussian(fit, rng.choice(birds[70:], 2000), birds[:70])
    assert gain > 0.3 and "nothing" not in repr(model)


@pytest.mark.parametrize("fit", FITS[:2])
def test_one_wild_entry_does_not_spoil_the_fit(fit):
    data, test = datasets.moons.sample(2000, 3), datasets.moons.sample(1000, 4)
    data[7, 1] = -9999
    model = fit(data, rng=0, verbose=False)
    assert -model.log_prob(test).mean() < 0.39 + 0.3
    assert np.mean(np.abs(model.sample(2000, 0)) > 2.3) < 0.02


@pytest.mark.parametrize("fit", FITS[:2])
def test_log_normal_data(fit):
    z = np.random.default_rng(5).normal(size=(4000, 2))
    x, true = np.exp(2 * z), nf.normal_log_prob(z) - np.sum(np.log(2) + 2 * z, axis=1)
    model = fit(x[:3000], rng=0, verbose=False)
    assert np.mean(true[3000:] - model.log_prob(x[3000:])) < 0.15
    assert np.mean(model.sample(2000, 0) < 0) < 0.03


@pytest.mark.parametrize("n, d", [(500, 16), (1000, 32)])
def test_flow_matching_finds_two_clusters_among_many_dimensions(n, d):
    rng = np.random.default_rng(7)
    truth = datasets.Mixture(rng.normal(0, 3, (2, d)), 1)
    model, test = nf.fit_flow_matching(truth.sample(n, rng), 0, verbose=False), truth.sample(150, 1)
    assert np.mean(truth.log_prob(test) - model.log_prob(test)) < 0.7


def test_a_few_outliers_do_not_hide_two_clusters():
    rng = np.random.default_rng(8)
    truth = datasets.Mixture(rng.normal(0, 3, (2, 16)), 1)
    data, test = truth.sample(800, rng), truth.sample(150, rng)
    data[:8] += rng.normal(0, 5, (8, 16))
    assert gain_over_gaussian(nf.fit_flow_matching, data, test)[0] > 1


@pytest.mark.parametrize("fit, most", [(nf.fit_flow_matching, 0.65), (nf.fit_realnvp, 1.3)])
def test_each_cluster_gets_its_own_width(fit, most):
    rng = np.random.default_rng(9)
    parts = [datasets.Mixture(rng.normal(0, 3, (1, 10)), std) for std in (0.2, 1, 2.5)]
    data, test = (np.vstack([part.sample(n, rng) for part in parts]) for n in (400, 150))
    truth = np.logaddexp.reduce([part.log_prob(test) for part in parts]) - np.log(3)
    assert np.mean(truth - fit(data, 0, verbose=False).log_prob(test)) < most


def test_narrow_clusters_keep_their_width_and_repeated_values_their_levels():
    rng = np.random.default_rng(2)
    x = np.c_[rng.normal(rng.choice([0, 150], 1500)), rng.integers(3, size=1500)]
    new = nf.fit_flow_matching(x, 0, verbose=False).sample(2000, 0)
    assert np.median(np.abs(new[:, 0] - 150 * (new[:, 0] > 75))) == pytest.approx(0.674, rel=0.3)
    assert np.median(np.abs(new[:, 1] - new[:, 1].round())) < 0.12


@pytest.mark.parametrize("n", [60, 150])
def test_realnvp_on_a_few_moons_makes_no_stray_samples(n):
    data = datasets.moons.sample(n, n)
    new = nf.fit_realnvp(data, 0, verbose=False).sample(5000, 0)
    assert_allclose(new.std(axis=0), data.std(axis=0), rtol=0.25)


def test_flow_matching_finds_two_clusters_in_64_dimensions():
    rng = np.random.default_rng(1)
    x = rng.normal(rng.choice(rng.normal(0, 3, (2, 64)), 5200))
    assert gain_over_gaussian(nf.fit_flow_matching, x[:5000], x[5000:5040], rng=1)[0] > 1
