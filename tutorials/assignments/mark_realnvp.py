"""Marks the RealNVP assignment, one test for each part. README.md has the command."""

from functools import partial
from pathlib import Path

import autograd.numpy as np
from autograd import grad
from marking import DATA, TEST, compare, curves, mark_adam, mark_kl, require
from matplotlib.figure import Figure

import nanoflow as nf

HANDOUT = Path(__file__).with_name("realnvp.py")
LIBRARIES = ["numpy", "matplotlib", "nanoflow.datasets"]


def example(depth=3):
    """Points, and layers far from the identity, with blocks that are interleaved and unequal."""
    rng, masks = np.random.default_rng(0), nf.alternating_masks(5, depth)
    networks = [nf.init_mlp(rng, [int(mask.sum()), 6, 2 * int((~mask).sum())]) for mask in masks]
    return [(*first, *last) for first, last in networks], masks, rng.normal(size=(9, 5))


def conditioner(layer, kept):
    out = nf.mlp([(layer[0], layer[1]), (layer[2], layer[3])], kept, np.tanh)
    a, gamma = np.split(out, 2, axis=1)
    return np.tanh(a), gamma


def flow(layers, masks):
    conditioners = [partial(conditioner, layers[k]) for k in range(len(masks))]
    return nf.stack(list(map(nf.affine_coupling, masks, conditioners, strict=True)))


def nll(layers, masks, x):
    return nf.nll_loss(flow(layers, masks)[1], x)


def mark_flow(right, yours, x, hint):
    for asked, given in zip(right, yours, strict=True):
        handed = x.copy()
        compare(asked(x), given(handed), hint, partial(nf.check_bijection, *yours, dim=5))
        require(np.array_equal(handed, x), "The function changes its input: work on a copy.")


def test_1_gaussian(work):
    tables = [DATA[:10], 3 * example()[2] + 1]
    right = np.array([-nf.fit_gaussian(x).log_prob(x).mean() for x in tables])
    yours = [work.gaussian_nll(x.copy()) for x in tables]
    compare(right, yours, "Use the full covariance, divided by n, and keep every constant.")


def test_2_conditioner(work):
    (layer,), (mask,), x = example(1)
    hint = "s comes first, and only s passes through a second tanh."
    compare(conditioner(layer, x[:, mask]), work.conditioner(layer, x[:, mask]), hint)


def test_3_layer(work):
    (layer,), (mask,), x = example(1)
    yours = partial(work.layer_to_data, layer, mask), partial(work.layer_to_noise, layer, mask)
    hint = "This is not the layer asked for: toward the data, it is exp(s) * z + gamma."
    mark_flow(flow([layer], [mask]), yours, x, hint)


def test_4_stack(work):
    layers, masks, x = example()
    yours = partial(work.to_data, layers, masks), partial(work.to_noise, layers, masks)
    hint = "This is not the stack asked for: toward the data, layers[0] comes first."
    mark_flow(flow(layers, masks), yours, x, hint)


def test_5_likelihood(work):
    right = np.array([nll(*example(depth)) for depth in [1, 2, 3]])
    yours = [work.nll(*example(depth)) for depth in [1, 2, 3]]
    compare(right, yours, "log p(x) adds to_noise's log-det to log N(z; 0, I), with its constant.")


def test_6_conditioner_backward(work):
    (layer,), (mask,), x = example(1)
    d_s, d_gamma = np.random.default_rng(1).normal(size=(2, 9, 2))

    def loss(kept, layer):  # one whose gradients in s and gamma are d_s and d_gamma
        s, gamma = conditioner(layer, kept)
        return np.sum(d_s * s + d_gamma * gamma)

    right = grad(loss, (0, 1))(x[:, mask], layer)
    yours = work.conditioner_backward(layer, x[:, mask], d_s, d_gamma)
    compare(right, yours, "autograd disagrees. There are two tanh, and weights sum over the rows.")


def test_7_layer_backward(work):
    (layer,), (mask,), x = example(1)
    d_z = np.random.default_rng(1).normal(size=x.shape)

    def loss(x, layer, d_log_det):
        z, log_det = flow([layer], [mask])[1](x)
        return np.sum(d_z * z) + np.sum(d_log_det * log_det)

    for d_log_det, hint in [
        (
            np.zeros(9),
            "autograd disagrees. The kept columns are copied, and also feed s and gamma.",
        ),
        (np.linspace(-1, 2, 9), "The route through z is right, but not that through the log-det."),
    ]:
        right = grad(loss, (0, 1))(x, layer, d_log_det)
        compare(right, work.layer_backward(layer, mask, x.copy(), d_z.copy(), d_log_det), hint)


def test_8_gradient(work):
    hint = "autograd disagrees. The loss is a mean, and each layer needs the input that it had."
    compare(grad(nll)(*example()), work.nll_gradient(*example()), hint)


def test_9_adam(work):
    mark_adam(work.adam_step)


def test_10_training(work):
    masks = nf.alternating_masks(2, 8)
    layers = work.train(DATA.copy(), masks, np.random.default_rng(0))
    require(len(layers) == len(masks), "Return one layer for each mask.")
    log_p = nf.flow_log_prob(flow(layers, masks)[1], TEST)
    mark_kl(log_p, lambda: "If the earlier parts pass, train longer or change the learning rate.")


def test_11_experiment(work):
    flows, test, ax = [example(depth)[:2] for depth in [1, 2, 5]], example()[2], Figure().subplots()
    work.experiment(flows, test.copy(), ax)
    (depths, scores), (_, level) = curves(ax)
    compare(np.array([1, 2, 5]), depths, "The horizontal axis counts layers.")
    compare(np.array([nll(*one, test) for one in flows]), scores, "Draw each flow's NLL on test.")
    best = -nf.fit_gaussian(test).log_prob(test).mean()
    compare(np.full(len(level), best), level, "The second line is at gaussian_nll(test).")
