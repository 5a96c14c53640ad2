"""NICE and RealNVP: stacks of coupling layers, fitted by maximum likelihood."""

from functools import partial

import autograd.numpy as np

from ..arrays import Array, Data, Flow, Rng, Tree
from ..formulas import coupling
from ..formulas.change_of_variables import nll_loss, stack
from ..formulas.mlp import init_mlp, mlp
from ..guards import require_count
from . import recipe, speed, whitening
from .model import Model
from .table import Table
from .training import train


def fit_realnvp(
    data: Data, rng: Rng = None, steps: int = recipe.COUPLING_STEPS,
    validation: float = recipe.HELD_OUT, *, layers: int | None = None, additive: bool = False,
    hidden: list[int] | None = None, batch_size: int | None = None, lr: float | None = None,
    verbose: bool = True,
) -> "CouplingModel":  # fmt: skip
    """Fit affine couplings with alternating masks to (n, d) data, d ≥ 2.

    It takes the arguments of `fit_flow_matching`, and the number of `layers`.
    With `additive`, β = 1 and the model is NICE. The loss is the NLL in the data's own units.
    """
    rng = np.random.default_rng(rng)
    table = Table(data, validation, rng)
    d, sharpness, more = table.dim, recipe.SHARPNESS * table.detail, table.detail**0.5
    hidden, batch_size, lr = table.settings(hidden, batch_size, lr, depth=1, more=more**0.5)
    masks = coupling.alternating_masks(d, round(recipe.LAYERS * more) if layers is None else layers)

    # Zero last layers make every coupling the identity, so the fit starts as a Gaussian.
    outputs = 1 if additive else 2
    nets = [init_mlp(rng, [m.sum(), *hidden, outputs * (~m).sum()], sharpness, 0) for m in masks]
    params = speed.cast([np.zeros(d), *nets] if additive else nets, np.float32)
    build = partial(nice if additive else realnvp, masks, whitening.affine(table.geometry))
    batches = blurred_batches(table, batch_size, require_count(steps, "steps") + 1, rng)

    def loss(params: Tree, rng: Rng = None, y: Array | None = None) -> float:
        return nll_loss(stack(build(params))[1], next(batches) if y is None else y) - table.log_det

    held_out = partial(loss, y=table.held_out) if validation else None
    luck = recipe.LUCK * table.luck
    params, history = train(loss, params, steps, lr, rng, held_out, luck, verbose)
    return CouplingModel(table.whitening, d, table.columns, params, history, build)


def fit_nice(
    data: Data, rng: Rng = None, steps: int = recipe.COUPLING_STEPS,
    validation: float = recipe.HELD_OUT, *, layers: int | None = None,
    hidden: list[int] | None = None, batch_size: int | None = None, lr: float | None = None,
    verbose: bool = True,
) -> "CouplingModel":  # fmt: skip
    """Like `fit_realnvp`, but with additive couplings (β = 1) and one diagonal scaling."""
    return fit_realnvp(**locals(), additive=True)


def blurred_batches(table: Table, size: int, count: int, rng: np.random.Generator) -> Data:
    """Yield rows under a fading blur, round in the data's own geometry, and still of variance 1."""
    widths, axes = np.linalg.eigh(table.geometry)
    first, last = recipe.FIRST_BLUR / table.detail**0.5, recipe.LAST_BLUR / table.n
    for b in np.geomspace(first, last, count, dtype=np.float32):
        y, noise = rng.choice(table.rows, size), rng.standard_normal((size, table.dim), np.float32)
        yield (y @ axes * widths + b * noise) / np.hypot(widths, b) @ axes.T


def bump(a: Array) -> Array:
    """An activation that fades far from 0, so that a layer does little where there are no data."""
    return a / (1 + np.square(a))


def realnvp(masks: list[Array], geometry: Flow, params: Tree) -> list[Flow]:
    """A step into the data's geometry, the affine couplings, and a step back."""
    conditioners = [coupling.mlp_conditioner(net, bump) for net in params]
    return [geometry, *map(coupling.affine_coupling, masks, conditioners), geometry[::-1]]


def nice(masks: list[Array], geometry: Flow, params: Tree) -> list[Flow]:
    """Likewise, with one scaling and additive couplings."""
    shifts = [partial(mlp, net, activation=bump) for net in params[1:]]
    couplings = map(coupling.additive_coupling, masks, shifts)
    return [geometry, coupling.diagonal_scaling(params[0]), *couplings, geometry[::-1]]


class CouplingModel(Model):
    """A fitted NICE or RealNVP."""

    @property
    def layers(self) -> list[Flow]:
        """The flows from the noise to the whitened data. The first and last are fixed matrices."""
        return self.fixed(speed.cast(self.params, float))

    def _learned(self, dtype: type, steps: int, n: int) -> Flow:
        return stack(self.fixed(speed.cast(self.params, dtype)))
