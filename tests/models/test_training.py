import autograd.numpy as np
import pytest
from autograd import grad
from autograd.misc import flatten

import nanoflow as nf
from nanoflow.models.speed import unflattener


def bowl(params, rng):
    return np.sum((params["a"][0] - 1) ** 2) + (params["b"] + 0.5) ** 2


def start():
    return {"b": 0.0, "a": [np.zeros((2, 3))]}


def test_train_finds_the_minimum_and_leaves_the_start_alone(capsys):
    params = start()
    fitted, history = nf.train(bowl, params, 1000, verbose=False)
    assert np.allclose(fitted["a"][0], 1, atol=1e-3) and np.isclose(fitted["b"], -0.5, atol=1e-3)
    assert not params["a"][0].any()
    assert list(history) == ["step", "loss", "seconds"] and history["step"][-1] == 1000
    assert capsys.readouterr() == ("", "")


def test_flat_views_have_the_gradient_that_autograd_finds_on_the_nested_params():
    def loss(p):
        return np.sum(np.sin(nf.mlp(p["net"], np.ones((3, 2)))) * p["gain"]) + np.sum(
            p["net"][0][0]
        )

    params = {"net": nf.init_mlp(0, [2, 4, 2]), "gain": np.array([2.0, 3.0])}
    flat = grad(lambda theta: loss(unflattener(params)(theta)))(flatten(params)[0])
    assert np.allclose(flat, flatten(grad(loss)(params))[0])


def test_it_stops_soon_after_the_held_out_loss_turns_and_keeps_the_best_weights():
    params, history = nf.train(bowl, start(), 2000, 1e-3, held_out=lambda p: (p["b"] + 0.2) ** 2)
    assert params["b"] == pytest.approx(-0.2, abs=0.04) and history["step"][-1] < 1200


def test_one_lucky_score_does_not_beat_later_weights_that_are_about_as_good():
    scores, seen = [10, 5, 0, 0.1, 0.1, 2], []

    def held_out(params):
        seen.append(params["b"])
        return scores[len(seen) - 1]

    params, _ = nf.train(bowl, start(), 125, 1e-3, held_out=held_out, verbose=False)
    assert seen.index(params["b"]) == 4


def test_the_initial_weights_are_kept_when_nothing_is_better(capsys):
    params, _ = nf.train(bowl, start(), 1000, held_out=lambda p: p["b"] ** 2)
    assert params["b"] == 0 and "nothing beyond the starting" in capsys.readouterr().out


@pytest.mark.parametrize("steps", [1, 130, 5000])
def test_progress_is_a_few_plain_lines(steps, capsys):
    ever_better = iter(range(0, -1000, -1))  # so that the run goes to its last step
    nf.train(bowl, start(), steps, held_out=lambda p: next(ever_better))
    lines = capsys.readouterr().out.splitlines()
    assert 2 <= len(lines) <= 7 and f"step {steps:5}" in lines[-1]
    assert all("loss" in line and "held out" in line and line.endswith(" s") for line in lines)


def test_ctrl_c_is_not_swallowed():
    calls = []

    def interrupted(params, rng):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return bowl(params, rng)

    with pytest.raises(KeyboardInterrupt):
        nf.train(interrupted, start())
    assert len(calls) == 5


def test_a_loss_that_turns_nan_names_the_step():
    with pytest.raises(ValueError, match=r"by step \d+: lower the learning rate"):
        nf.train(lambda theta, rng: np.sum(np.log(theta)), np.ones(1), lr=0.1)


@pytest.mark.parametrize("target", [20, -30])
def test_without_steps_it_goes_on_while_the_loss_falls(target):
    theta, history = nf.train(lambda theta, rng: (theta[0] - target) ** 2, np.zeros(1))
    assert theta == pytest.approx(target, abs=1e-3) and (np.diff(history["step"]) > 0).all()


@pytest.mark.parametrize("centre, most", [(5, 20_000), (40, 100_000)])
def test_without_steps_a_noisy_likelihood_reaches_its_maximum_and_stops(centre, most):
    def nll(p, rng):
        return np.mean((rng.normal(centre, 2, 256) - p[0]) ** 2) / np.exp(2 * p[1]) / 2 + p[1]

    (mean, log_std), history = nf.train(nll, np.zeros(2), rng=0)
    assert np.allclose([mean, np.exp(log_std)], [centre, 2], atol=0.03)
    assert history["step"][-1] < most


def test_a_gradient_that_is_nan_where_the_loss_is_not_is_told_apart():
    with pytest.raises(ValueError, match="loss is finite and its gradient is not"):
        nf.train(lambda p, rng: np.linalg.norm(p) ** 2, np.zeros(2))


@pytest.mark.parametrize("start, dtype", [(np.zeros(2, "float32"), "float32"), ([0, 0], float)])
def test_a_numpy_learning_rate_keeps_float32_and_integers_become_floats(start, dtype):
    lr = np.logspace(-2, -1, 2)[1]
    theta, _ = nf.train(lambda p, rng: np.sum((p - 0.5) ** 2), np.array(start), 200, lr)
    assert theta.dtype == dtype and np.allclose(theta, 0.5, atol=0.01)


def test_a_huge_first_gradient_does_not_slow_the_steps_after_it():
    def nll(p, rng):
        return np.mean((rng.normal(50, 2, 256) - p[0]) ** 2) / np.exp(2 * p[1]) / 2 + p[1]

    (mean, log_std), _ = nf.train(nll, np.zeros(2), 2000, 0.1, rng=0)
    assert np.allclose([mean, np.exp(log_std)], [50, 2], atol=0.05)
