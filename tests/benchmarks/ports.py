"""nanoflow's recipes for a large 2-D toy, in plain PyTorch and float32.

They leave out the held-out checks, the averaged weights, the search for long tails and the fence,
and so do a little less work than the fits.
"""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from recipes import batch, network, normal_log_prob, optimise, tensor
from torch import nn

# The numbers alone: importing them through the package would add nanoflow's import to the port's.
recipe = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "nanoflow/models/recipe.py"))
DETAIL = 20_000 ** (1 / 6)
SHARPNESS, LR, ODE_STEPS = recipe.SHARPNESS * DETAIL, recipe.LR * DETAIL, 16


class Bump(nn.Module):
    def forward(self, a):
        return a / (1 + a.square())


class WaveField(nn.Module):
    """`learned_velocity`, weights and all."""

    def __init__(self, params, geometry, waves):
        super().__init__()
        self.net = network([len(params[0][0]), *(len(b) for _, b in params)], nn.SiLU, params)
        self.register_buffer("geometry", tensor(geometry))
        self.register_buffer("waves", tensor(waves))

    def forward(self, x, t):
        v, ones = (1 - t) ** 2 + t**2, x.new_ones(len(x), 1)
        inputs = torch.cat([t / v**0.5 * x @ self.geometry, t * ones, ones], 1)
        out = self.net(torch.cat([inputs, recipe.WAVE_HEIGHT * (inputs @ self.waves).sin()], 1))
        rate = (2 * t - 1) / v + recipe.PULL * t**2 * (out[:, -1:] / x.shape[1] ** 0.5).tanh()
        return rate * x + out[:, :-1] @ self.geometry


def slowed(field):
    return lambda x, t: 2 * (1 - t) * field(x, 1 - (1 - t) ** 2)


def weights(sizes, scale):
    stds = [scale / m**0.5 for m in sizes[:-2]] + [0]
    layers = zip(sizes, sizes[1:], stds, strict=False)
    return [(std * torch.randn(m, n).numpy(), std * torch.randn(n).numpy()) for m, n, std in layers]


def whiten(data, test):
    mean, std = data.mean(0), data.std(0)
    _, s, V = np.linalg.svd((data - mean) / std / np.sqrt(len(data)), full_matrices=False)
    y, y_test = (tensor((x - mean) / std @ (V.T / s @ V)) for x in (data, test))
    return y, y_test, -np.log(s * std).sum(), V.T * (0.9 * s / s[0] + 0.1) @ V


def schedule(done):
    return min((done + 0.001) / recipe.WARM_UP, 1 - done)


def rk4(f, x, t, h):
    for _ in range(ODE_STEPS):
        k1 = f(x, t)
        k2 = f(x + h / 2 * k1, t + h / 2)
        k3 = f(x + h / 2 * k2, t + h / 2)
        x, t = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + f(x + h * k3, t + h)), t + h
    return x


def flow_matching(data, test, samples):
    y, y_test, log_det, geometry = whiten(data, test)
    waves = torch.randn(4, recipe.WAVES) * tensor([[SHARPNESS], [SHARPNESS], [2 * np.pi], [np.pi]])
    params = weights([4 + recipe.WAVES, *[recipe.WIDTH + 2] * recipe.DEPTH, 3], 2)
    field, size = WaveField(params, geometry, waves), recipe.BATCH

    def loss(_):
        t = 1 - ((torch.arange(size) + torch.rand(1))[:, None] / size) ** 2
        c = batch(y, size)
        x, v = (1 - t) * torch.randn(size, 2) + t * c, (1 - t) ** 2 + 1.2e-7 * t**2
        m = ((t * x / v) @ c.T - t**2 / (2 * v) * c.square().sum(1)).softmax(1) @ c
        u = m + (1.2e-7 * t - (1 - t)) / v * (x - t * m)
        return (field(x, t) - u).square().sum(1).mean()

    def with_divergence(state, t):
        u = slowed(field)(x := state[:, :2].detach().requires_grad_(), t)
        rows = (torch.autograd.grad(u[:, i].sum(), x, retain_graph=True)[0][:, i] for i in (0, 1))
        return torch.column_stack([u.detach(), sum(rows)])

    optimise(field, loss, recipe.FIELD_STEPS, LR, schedule, clip=True)
    rk4(slowed(field.requires_grad_(False)), torch.randn(samples, 2), tensor(0), 1 / ODE_STEPS)
    end = rk4(with_divergence, nn.functional.pad(y_test, (0, 1)), tensor(1), -1 / ODE_STEPS)
    return (normal_log_prob(end[:, :2]) + end[:, 2]).numpy() + log_det


def realnvp(data, test, samples):
    y, y_test, log_det, geometry = whiten(data, test)
    G = tensor(geometry)
    widths, axes = torch.linalg.eigh(G)
    layers, size = round(recipe.LAYERS * DETAIL**0.5), round(recipe.BATCH * DETAIL**0.5)
    sizes = [1, round(recipe.WIDTH / DETAIL**0.25) + 2, 2]
    nets = nn.ModuleList(network(sizes, Bump, weights(sizes, SHARPNESS)) for _ in range(layers))
    cos, sin = np.cos(2 * np.pi / layers), np.sin(2 * np.pi / layers)
    turn = tensor([[cos, sin], [-sin, cos]])
    first = G @ turn.T.matrix_power(layers // 2 - 1)
    inverse, turns = first.inverse(), range(2, layers, 2)

    def conditioner(net, a):
        s, gamma = net(a).chunk(2, 1)
        return s.tanh(), gamma

    def log_prob(x):
        (a, b), total = (x @ G).chunk(2, 1), 0
        for k, net in enumerate(nets):
            if k in turns:
                a, b = (torch.cat([a, b], 1) @ turn.T).chunk(2, 1)
            s, gamma = conditioner(net, a)
            a, b, total = (b - gamma) / s.exp(), a, total - s[:, 0]
        return normal_log_prob(torch.cat([a, b], 1) @ inverse) + total

    def loss(done):
        blur = (1 / DETAIL) ** (1 - done) * (recipe.LAST_BLUR * 2**0.5 / 20_000) ** done
        x = batch(y, size) @ axes * widths + blur * torch.randn(size, 2)
        return -log_prob(x / (widths**2 + blur**2).sqrt() @ axes.T).mean()

    optimise(nets, loss, recipe.COUPLING_STEPS, LR, schedule, clip=True)
    with torch.no_grad():
        a, b = (torch.randn(samples, 2) @ first).chunk(2, 1)
        for k, net in enumerate(reversed(nets)):
            if k in turns:
                a, b = (torch.cat([a, b], 1) @ turn).chunk(2, 1)
            s, gamma = conditioner(net, b)
            a, b = b, a * s.exp() + gamma
        return log_prob(y_test).numpy() + log_det
