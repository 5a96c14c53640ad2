"""NICE and RealNVP: stacks of coupling layers, fitted by maximum likelihood."""

from functools import partial

import autograd.numpy as np

from ..arrays import Array, Data, Flow, Rng, Tree
from ..formulas import coupling
from ..formulas.change_of_variables import nll_loss, stack
from ..formulas.mlp import init_mlp, mlp
from ..guards import require_count
from . import recipe, speed, training, whitening
from .model import Model
from .table import Table


def fit_realnvp(data: Data, rng: Rng = None, steps: int = recipe.COUPLING_STEPS,
                validation: float = recipe.HELD_OUT, *, hidden: list[int] | None = None,
                batch_size: int | None = None, lr: float | None = None, layers: int | None = None,
                additive: bool = False, verbose: bool = True) -> CouplingModel:  # fmt: skip
    """Fit affine couplings with alternating masks to (n, d) data, d ≥ 2.

    It takes the arguments of `fit_flow_matching`, and the number of `layers`.
    With `additive`, β = 1 and the model is NICE. The loss is the NLL in the data's own units.
    """
    rng = np.random.default_rng(rng)
    table = Table(data, validation, rng)
    more, extra = table.detail**0.5, recipe.NICE if additive else 1
    hidden, batch_size, lr = table.settings(hidden, batch_size, lr, depth=1, more=more)
    layers = round(recipe.LAYERS * more * extra) if layers is None else layers
    masks = coupling.alternating_masks(table.dim, layers)

    # Zero last layers make every coupling the identity, so the fit starts as a Gaussian.
    sizes = [[m.sum(), *hidden, (~m).sum() * (1 if additive else 2)] for m in masks]
    nets = [init_mlp(rng, widths, recipe.SHARPNESS * table.detail, 0) for widths in sizes]
    params = speed.cast([np.zeros(table.dim), *nets] if additive else nets, np.float32)
    build = partial(flows, masks, fixed_matrices(table.geometry, len(params)), additive)
    batches = blurred_batches(table, batch_size, require_count(steps, "steps"), extra, rng)

    def loss(params: Tree, rng: Rng = None, y: Array | None = None) -> float:
        return nll_loss(stack(build(params))[1], next(batches) if y is None else y) - table.log_det

    held_out = partial(loss, y=table.held_out) if validation else None
    fit = training.train(loss, params, steps, lr, rng, held_out, recipe.LUCK * table.luck, verbose)
    return table.model(CouplingModel, *fit, build)


def fit_nice(data: Data, rng: Rng = None, steps: int = recipe.COUPLING_STEPS,
             validation: float = recipe.HELD_OUT, *, hidden: list[int] | None = None,
             batch_size: int | None = None, lr: float | None = None, layers: int | None = None,
             verbose: bool = True) -> CouplingModel:  # fmt: skip
    """Like `fit_realnvp`, but with additive couplings (β = 1) and one diagonal scaling."""
    return fit_realnvp(**locals(), additive=True)


def blurred_batches(table: Table, size: int, steps: int, extra: float, rng: Data) -> Data:
    """Yield rows under a fading blur, round in the data's own geometry, and still of variance 1.

    Mass shifts between clusters only while they overlap, so it starts at `extra` × Scott's width.
    """
    widths, axes = np.linalg.eigh(table.geometry)
    first, last = extra / table.detail, recipe.LAST_BLUR * table.dim**0.5 / table.n
    for b in np.geomspace(first, last, steps + 1, dtype=np.float32):
        y, noise = rng.choice(table.rows, size), rng.standard_normal((size, table.dim), np.float32)
        yield (y @ axes * widths + b * noise) / np.hypot(widths, b) @ axes.T


def bump(a: Array) -> Array:
    """An activation that fades far from 0, so that a layer does little where there are no data."""
    return a / (1 + np.square(a))


def fixed_matrices(geometry: Array, layers: int) -> list[Flow]:
    """A step into the data's geometry, a turn of the axes, and a step back.

    A coupling moves points only along the axes, so after every two couplings the axes turn.
    They turn in d / 2 planes, by half a circle in all, and by at most 45° at a time.
    The first step undoes every turn in advance, so that the fit still starts as a Gaussian.
    """
    d, a = len(geometry), min(np.pi / (layers / 2 * len(geometry) / 2), np.pi / 4)
    turn = np.kron(np.eye(d), [[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]])[:d, :d]
    turn /= np.linalg.norm(turn, axis=0)  # an odd last column has no partner, and stays
    first = geometry @ np.linalg.matrix_power(turn, -((layers - 1) // 2))
    return [whitening.affine(first), whitening.affine(turn), whitening.affine(geometry)[::-1]]


def flows(masks: list[Array], matrices: list[Flow], additive: bool, params: Tree) -> list[Flow]:
    """NICE's scaling and additive couplings, or RealNVP's affine ones, among the fixed matrices."""
    layers = [coupling.diagonal_scaling(params[0])] if additive else []
    for mask, net in zip(masks, params[-len(masks) :], strict=True):
        if additive:
            layers.append(coupling.additive_coupling(mask, partial(mlp, net, activation=bump)))
        else:
            layers.append(coupling.affine_coupling(mask, coupling.mlp_conditioner(net, bump)))
    for k in range(len(layers) - 2, 0, -2):
        layers.insert(k, matrices[1])
    return [matrices[0], *layers, matrices[2]]


class CouplingModel(Model):
    """A fitted NICE or RealNVP."""

    @property
    def layers(self) -> list[Flow]:
        """The flows from the noise to the whitened data. Some are fixed matrices."""
        return self.fixed(speed.cast(self.params, float))

    def _learned(self, dtype: type, steps: int, n: int) -> Flow:
        return stack(self.fixed(speed.cast(self.params, dtype)))
