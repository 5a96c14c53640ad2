"""One interface for all three fits, on data as readers bring it."""

import itertools
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from autograd import grad
from numpy.testing import assert_allclose

import nanoflow as nf
from nanoflow import datasets
from nanoflow.models.coupling import fixed_matrices

FITS = [nf.fit_flow_matching, nf.fit_realnvp, nf.fit_nice]
MOONS = datasets.moons.sample(300, 0)
NOISE = np.random.default_rng(0).normal(size=(100, 3))


@pytest.fixture(params=FITS, scope="module")
def fit(request):
    return partial(request.param, rng=0, steps=50, verbose=False)


@pytest.fixture(scope="module")
def model(fit):
    return fit(MOONS, validation=0)


def test_the_model_is_a_flow_whose_samples_and_density_come_from_it(model):
    assert nf.check_bijection(model.to_data, model.to_noise, 2)
    z = np.random.default_rng(1).normal(size=(1100, 2))
    x, log_det = model.to_data(z)
    assert x.dtype == log_det.dtype == np.float64
    assert_allclose(model.sample(1100, rng=1), x, atol=1e-4)
    assert_allclose(model.log_prob(x[:50]), (nf.normal_log_prob(z) - log_det)[:50], atol=2e-3)
    assert_allclose(np.cov(model.whiten(MOONS).T, bias=True), np.eye(2), atol=1e-12)


def test_a_seed_repeats_and_training_runs_in_float32(fit, model):
    frozen = MOONS.copy()
    frozen.flags.writeable = False
    again = pickle.loads(pickle.dumps(fit(frozen, validation=0)))
    assert np.array_equal(again.sample(5, 0), model.sample(5, 0))
    assert not np.array_equal(model.sample(5), model.sample(5))
    assert model.history["loss"].dtype == np.float32


@pytest.mark.parametrize("scale, shift", [(10, 0), ([1e-9, 1e9], 0), ([0.05, 20], [-5, 5])])
def test_units_and_origins_change_the_nll_by_exactly_their_log_det(fit, model, scale, shift):
    other = fit(MOONS * scale + shift, validation=0)
    log_det = np.sum(np.log(scale) + np.zeros(2))
    assert_allclose(
        other.log_prob(MOONS * scale + shift), model.log_prob(MOONS) - log_det, atol=1e-6
    )


def test_timestamps(fit):
    seconds = np.round(1000 * MOONS)
    early, late = fit(seconds), fit(seconds + 1e9)
    assert late.log_prob(seconds + 1e9).mean() == pytest.approx(
        early.log_prob(seconds).mean(), abs=0.01
    )


def test_lists_integers_float32_and_data_frames_give_one_answer(fit):
    whole = np.round(100 * MOONS).astype(int)
    forms = [whole.tolist(), whole, np.float32(whole), pd.DataFrame(whole, columns=["a", "b"])]
    answers = [fit(x, steps=10).log_prob(x) for x in forms]
    assert all(np.array_equal(answer, answers[0]) for answer in answers)


@pytest.mark.parametrize("d", [3, 5])
def test_odd_dimensions_keep_their_columns_in_order(fit, d):
    means = np.linspace(-5, 5, d)
    model = fit(np.random.default_rng(0).normal(means, 1, (300, d)), validation=0)
    x = model.sample(2000, 0)
    assert_allclose(x.mean(axis=0), means, atol=0.4)
    assert_allclose(model.to_data(model.to_noise(x[:9])[0])[0], x[:9], atol=1e-3)


def test_one_query_point_none_and_distant_ones(model):
    assert model.log_prob(MOONS[0]) == pytest.approx(model.log_prob(MOONS[:2])[:1])
    assert model.log_prob(np.zeros((0, 2))).shape == (0,)
    assert (model.log_prob([[1e3, 0], [-1e9, 1e9], [0, 1e200], [1e308, -1e308]]) < -100).all()


def test_one_dimensional_data():
    x = np.random.default_rng(0).normal(np.tile([-3, 3], 250), 0.5)
    model = nf.fit_flow_matching(x, 0, 300, verbose=False)
    assert model.sample(4).shape == (4, 1) and model.log_prob(x).shape == (500,)
    assert model.log_prob(3) > model.log_prob(0) + 2
    for fit in FITS[1:]:
        with pytest.raises(ValueError, match="needs at least 2.*fit_flow_matching"):
            fit(x)


def spoiled(value, dtype=float):
    x = NOISE.astype(dtype)
    x[7, 2] = value
    return x


F32 = np.float32(NOISE + 10)
BAD_DATA = {
    "NaN or infinity in row 7, column 2: drop": spoiled(np.nan),
    "infinity in row 7, column 2": spoiled(-np.inf),
    "'tall' in row 7, column 2.*drop text": spoiled("tall", object).tolist(),
    "'1.5' in row 7": spoiled("1.5", object),
    "None in row 7": spoiled(None, object),
    r"row 0, column 1 \('kind'\)": pd.DataFrame({"x": NOISE[:, 0], "kind": "Gentoo"}),
    "dates to seconds": np.arange(100).astype("datetime64[ns]"),
    "column 3 is constant.*drop it": np.c_[NOISE, np.full(100, 0.1)],
    "column 3 is a sum.*drop it": np.c_[NOISE, NOISE[:, 0] + 3 * NOISE[:, 2] + 7],
    "column 3 is a sum of": np.float32(np.c_[NOISE, NOISE.sum(axis=1)] + 100),
    r"too few rows \(3\) for its 3 columns": NOISE[:3],
    r"too few rows \(0\)": [],
    "too few rows.*validation=0": NOISE[:10],
    r"transposed, pass data\.T": NOISE.T,
    "flatten each point": np.zeros((50, 8, 8)),
    r"is a Mixture.*moons\.sample": datasets.moons,
    "NaN or infinity in row 7": np.ma.masked_equal(spoiled(-999), -999),
    "column 2 is a sum": pd.DataFrame(
        {0: F32[:, 0], 1: F32[:, 1], 2: F32[:, 0] + F32[:, 1]}, dtype="Float32"
    ),
    "is a sum of multiples": pd.DataFrame(
        np.c_[F32[:, :2], F32[:, 0] + F32[:, 1]], columns=[1, 2, 3]
    ).reset_index(),
    "limit is 1024": np.zeros((1100, 1025)),
}


@pytest.mark.parametrize("message", BAD_DATA)
def test_bad_data(fit, message):
    with pytest.raises(ValueError, match=message):
        fit(BAD_DATA[message])


@pytest.mark.parametrize(
    "option",
    [
        {"steps": 0},
        {"validation": 1},
        {"validation": -0.1},
        {"batch_size": 0},
        {"lr": 0},
        {"hidden": 64},
    ],
)
def test_bad_options(fit, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} is"):
        fit(MOONS, **option)


def test_bad_queries(fit, model):
    for method in [model.log_prob, model.to_data, model.to_noise, model.whiten]:
        with pytest.raises(ValueError, match=r"3 columns and the model has 2: give \(n, 2\)"):
            method(NOISE)
        with pytest.raises(ValueError, match="row 0, column 1"):
            method([[0, np.nan]])
    with pytest.raises(ValueError, match="n is 0"):
        model.sample(0)
    frame = pd.DataFrame(MOONS, columns=["a", "b"])
    named = fit(frame, steps=1)
    for query in [frame[["b", "a"]], frame.iloc[0][["b", "a"]]]:
        with pytest.raises(ValueError, match="in that order"):
            named.log_prob(query)
    assert named.log_prob(frame.iloc[0]) == named.log_prob(MOONS[0])
    with pytest.raises(ValueError, match="at most 25,000,000 points"):
        model.sample(10**8)
    with pytest.raises(ValueError, match="autograd cannot differentiate"):
        grad(lambda x: model.log_prob(x)[0])(MOONS[:1])


def test_an_unknown_argument_is_named_with_the_fit_that_was_called(fit):
    with pytest.raises(TypeError, match=f"{fit.func.__name__}.*'y'"):
        fit(MOONS, y=MOONS)
    with pytest.raises(ValueError, match="steps is 'a'"):
        nf.fit_gaussian(MOONS).sample(1, steps="a")


def test_a_slow_query_reports_its_progress(capsys, monkeypatch):
    model = nf.fit_flow_matching(MOONS, 0, 1, verbose=False)
    model.log_prob(MOONS)
    assert not capsys.readouterr().out
    monkeypatch.setattr("time.perf_counter", partial(next, itertools.count(0, 11)))
    model.log_prob(MOONS, steps=10)
    assert capsys.readouterr().out.count("% done") == 8


@pytest.mark.parametrize("validation", [0, 0.2])
def test_a_huge_learning_rate_names_the_step_and_the_remedy(fit, validation):
    with pytest.raises(ValueError, match=r"step \d+: lower the learning rate"):
        fit(MOONS, lr=1e3, validation=validation)


def test_784_dimensions(fit):
    model = fit(np.random.default_rng(0).normal(size=(900, 784)), steps=2)
    assert np.isfinite(model.sample(2)).all()


def test_memory_is_a_small_multiple_of_the_table(fit):
    data = datasets.ring.sample(200_000, 0)
    tracemalloc.start()
    fit(data, steps=2).sample(len(data) // 4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * data.nbytes


def test_the_best_gaussian_in_closed_form():
    x = datasets.penguins()
    entropy = np.linalg.slogdet(2 * np.pi * np.e * np.cov(x.T, bias=True))[1] / 2
    assert -nf.fit_gaussian(x).log_prob(x).mean() == pytest.approx(entropy)


@pytest.mark.parametrize("d", [2, 3, 4, 5])
def test_a_turn_of_the_axes_keeps_every_length(d):
    _, (turn, _), _ = fixed_matrices(np.eye(d), layers=8)
    axes, log_det = turn(np.eye(d))
    assert_allclose(np.c_[axes @ axes.T, log_det], np.eye(d, d + 1), atol=1e-12)
    assert axes[0, 0] < 0.99


def test_nice_is_additive_so_its_log_det_is_one_number():
    model = nf.fit_nice(MOONS, 0, 50, 0, layers=3, verbose=False)
    log_det = model.to_data(MOONS)[1]
    assert np.ptp(log_det) < 1e-12 and abs(log_det[0] - model.whitening[0](MOONS)[1][0]) > 0.01
    assert_allclose(nf.stack(model.layers)[0](MOONS)[0], model.whiten(model.to_data(MOONS)[0]))


@pytest.mark.parametrize("fit", [nf.fit_realnvp, nf.fit_nice])
@pytest.mark.parametrize("d, layers", [(2, 1), (2, 4), (3, 7), (4, 8)])
def test_before_training_the_turns_of_the_axes_cancel(fit, d, layers):
    rng = np.random.default_rng(d)
    x = rng.normal(size=(50, d)) @ rng.normal(size=(d, d))
    model = fit(x, 0, steps=1, lr=1e-12, layers=layers, verbose=False)
    assert_allclose(np.column_stack(nf.stack(model.layers)[0](x)), np.c_[x, 0 * x[:, 0]], atol=1e-5)
