"""The PyTorch side: the peers' recipes, and nanoflow's own networks and recipes ported to torch."""

import normflows
import numpy as np
import torch
import zuko
from flow_matching.solver import ODESolver
from torch import nn

import nanoflow as nf


def tensor(x, dtype=torch.float32):
    return torch.tensor(np.asarray(x), dtype=dtype)


def network(sizes, activation, params=None):
    """An MLP; with `params`, one that starts from nanoflow's weights."""
    layers = []
    for k, (m, n) in enumerate(zip(sizes, sizes[1:], strict=False)):
        layers += [nn.Linear(m, n), activation()]
        if params:
            # swish(a) = SiLU(2a), so doubling a hidden layer lets torch use its fused SiLU.
            gain = 2 if activation is nn.SiLU and k < len(params) - 1 else 1
            layers[-2].weight.data = tensor(gain * params[k][0].T).contiguous()
            layers[-2].bias.data = tensor(gain * params[k][1])
    return nn.Sequential(*layers[:-1])


def sizes_of(params):
    return [len(params[0][0]), *(len(b) for _, b in params)]


class PlainField(nn.Module):
    def __init__(self, d, activation, hidden=(64, 64, 64)):
        super().__init__()
        self.net = network([d + 1, *hidden, d], activation)

    def forward(self, x, t):
        return self.net(torch.cat([x, t.expand(len(x), 1)], 1))


class PortedField(nn.Module):
    """The field of a nanoflow model, weights and all."""

    def __init__(self, model):
        super().__init__()
        self.net = network(sizes_of(model.params), nn.SiLU, model.params)
        self.register_buffer("waves", tensor(model.waves))

    def forward(self, x, t):
        inputs = torch.cat([x, t.expand(len(x), 1), x.new_ones(len(x), 1)], 1)
        waves = 0.25 * (inputs @ self.waves).sin()
        return (2 * t - 1) / ((1 - t) ** 2 + t**2) * x + self.net(torch.cat([inputs, waves], 1))


def ode_sample(field, z, steps):
    return ODESolver(field).sample(z, step_size=1 / steps, method="rk4")


def ode_log_prob(field, x, steps):
    def source(z):
        return -(z.square().sum(1) + z.shape[1] * np.log(2 * np.pi)) / 2

    solver = ODESolver(field)
    return solver.compute_likelihood(x, source, 1 / steps, "rk4", exact_divergence=True)[1].numpy()


def optimise(module, loss, steps, lr, schedule=None, clip=False, beta2=0.999):
    optimiser = torch.optim.Adam(module.parameters(), lr, (0.9, beta2))
    for k in range(steps):
        optimiser.param_groups[0]["lr"] = lr * (schedule(k / steps) if schedule else 1)
        optimiser.zero_grad()
        loss(k / steps).backward()
        if clip:
            nn.utils.clip_grad_norm_(module.parameters(), 1)
        optimiser.step()


def batch(data, size, blur=0):
    rows = data[torch.randint(len(data), (size,))]
    return rows + blur * torch.randn_like(rows) if blur else rows


def cfm_loss(field, x0, x1, t):
    return (field((1 - t) * x0 + t * x1, t) - (x1 - x0)).square().sum(1).mean()


def plain_flow_matching(data, steps, activation, schedule=None, size=256, hidden=(64, 64, 64)):
    field, x = PlainField(data.shape[1], activation, hidden), tensor(data)

    def loss(_):
        return cfm_loss(field, torch.randn(size, x.shape[1]), batch(x, size), torch.rand(size, 1))

    optimise(field, loss, steps, 1e-2, schedule)
    return lambda x: ode_log_prob(field, tensor(x), 32)


def meta_recipe(data, steps=10_000):
    return plain_flow_matching(data, steps, nn.ELU)


def tuned_recipe(data, steps=5_000):
    return plain_flow_matching(data, steps, nn.SiLU, lambda f: (1 + np.cos(np.pi * f)) / 2)


def normflows_realnvp(d, conditioners):
    blocks = []
    for conditioner in conditioners:
        blocks += [
            normflows.flows.AffineCouplingBlock(conditioner),
            normflows.flows.Permute(d, "swap"),
        ]
    return normflows.NormalizingFlow(normflows.distributions.DiagGaussian(d, False), blocks)


def tanh_realnvps(d, layers, hidden):
    """The same stack in both libraries, as (module, log_prob, sample)."""
    nets = [network([d // 2, *hidden, d], nn.Tanh) for _ in range(layers)]
    for net in nets:
        net[-1].weight.data *= 0.1  # normflows does not bound the log-scale
    a = normflows_realnvp(d, nets)
    b = zuko.flows.RealNVP(d, transforms=layers, hidden_features=hidden, activation=nn.Tanh)
    return {
        "normflows": (a, a.log_prob, a.sample),
        "zuko": (b, lambda x: b().log_prob(x), lambda n: b().sample((n,))),
    }


def normflows_recipe(data, steps=4_000):
    flow = normflows_realnvp(
        2, [normflows.nets.MLP([1, 64, 64, 2], init_zeros=True) for _ in range(8)]
    )
    x = tensor(data)
    optimise(flow, lambda _: flow.forward_kld(batch(x, 512)), steps, 5e-4)
    return lambda x: flow.log_prob(tensor(x)).detach().numpy()


def ramp(f):
    return min((f + 0.001) / 0.05, (1 - f) ** 1.5)


def ported_flow_matching(data, steps=1100):
    """nanoflow's default recipe for a 2-D toy, without its held-out checks and weight averaging."""
    start = nf.fit_flow_matching(data, torch.initial_seed(), 1, 0, lr=1e-12, verbose=False)
    field, y = PortedField(start), tensor(start.whiten(data))

    def loss(_):
        t = 1 - ((torch.arange(640) + torch.rand(1))[:, None] / 640) ** 1.5
        x0, x1 = torch.randn(640, 2), batch(y, 640, 0.01)
        return cfm_loss(field, torch.cat([x0, -x0]), x1.repeat(2, 1), t.repeat(2, 1))

    optimise(field, loss, steps, 0.013, ramp, True, 0.9)
    return lambda x: ode_log_prob(field, tensor(start.whiten(x)), 32) - start.whitening.log_det


class BoundedScale(nn.Module):
    def forward(self, out):
        return torch.cat([out[:, 1:], out[:, :1].tanh()], 1)  # normflows wants (shift, scale)


def ported_realnvp(data, steps=700):
    """Likewise for RealNVP, on normflows' layers."""
    start = nf.fit_realnvp(data, torch.initial_seed(), 1, 0, lr=1e-12, verbose=False)
    nets = [nn.Sequential(network(sizes_of(p), nn.Tanh, p), BoundedScale()) for p in start.params]
    flow, y = normflows_realnvp(2, nets), tensor(start.whiten(data))

    def loss(f):
        return flow.forward_kld(batch(y, 512, max(0.3 - 3 * f, 0.01)))

    optimise(flow, loss, steps, 0.0146, ramp, True, 0.9)
    return lambda x: (
        flow.log_prob(tensor(start.whiten(x))).detach().numpy() - start.whitening.log_det
    )


def marginal(x, t, data):
    """The logits of the exact posterior; softmax gives the weights."""
    return -torch.cdist(x, t * data).square() / (2 * (1 - t) ** 2)
