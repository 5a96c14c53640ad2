"""Flow matching: a learned field, fitted by the CFM loss and followed by RK4."""

import time
from functools import partial
from itertools import count, pairwise

import autograd.numpy as np
from autograd.tracer import isbox

from ..arrays import Array, Data, Field, Flow, Function, Pair, Params, Rng, Time, Tree
from ..formulas import change_of_variables, flow_matching, marginal, ode
from ..formulas.mlp import init_mlp, mlp
from ..guards import time_column
from . import recipe, speed, training
from .model import Model
from .table import Table


def fit_flow_matching(data: Data, rng: Rng = None, steps: int = recipe.FIELD_STEPS,
                      validation: float = recipe.HELD_OUT, *, hidden: list[int] | None = None,
                      batch_size: int | None = None, lr: float | None = None,
                      verbose: bool = True) -> FlowMatchingModel:  # fmt: skip
    """Fit a field to (n, d) data: an array, a list of rows, a DataFrame, or one flat column.

    steps: the most training steps; the fit stops sooner once the held-out loss stops falling.
    validation: the share of rows held out (at most 2,000 rows). With 0, nothing stops overfitting.
    hidden, batch_size, lr: the hidden widths, such as [64, 64], and Adam's settings.
    Whatever is None is chosen from n and d, by the numbers in recipe.py.

    >>> from nanoflow import datasets
    >>> model = fit_flow_matching(datasets.penguins(), rng=0, steps=100, verbose=False)
    >>> model.sample(3, rng=0).shape
    (3, 4)
    """
    rng = np.random.default_rng(rng)
    table = Table(data, validation, rng)
    d, sharpness = table.dim, recipe.SHARPNESS * table.detail
    hidden, batch_size, lr = table.settings(hidden, batch_size, lr, depth=recipe.DEPTH, more=1)

    # A column of `waves` holds random frequencies for x and for t, then a phase.
    scales = [sharpness * np.sqrt(2 / d)] * d + [2 * np.pi, np.pi]
    waves = rng.normal(0, scales, (recipe.WAVES, d + 2)).T
    params = init_mlp(rng, [sum(waves.shape), *hidden, d + 1], 2, 0)  # 2, as swish's slope is ½
    params, fixed = speed.cast([params, (table.geometry, waves)], np.float32)

    def loss(params: Params, rng: np.random.Generator, batch: Tree = None) -> float:
        x0, x1, t = batch or draw_batch(table.rows, batch_size, rng)
        return flow_matching.cfm_loss(partial(learned_velocity, params, fixed), x0, x1, t)

    one_batch = draw_batch(table.held_out, recipe.DRAWS, rng) if validation else None
    held_out = partial(loss, rng=rng, batch=one_batch) if validation else None
    params, history = training.train(loss, params, steps, lr, rng, held_out, table.luck, verbose)
    field, y = partial(learned_velocity, params, fixed), rng.choice(table.rows, recipe.BATCH)
    return table.model(FlowMatchingModel, params, history, fixed, enough_steps(field, y))


def learned_velocity(params: Params, fixed: Pair, x: Array, t: Time) -> Array:
    """The field that carries N(0, I) to itself, plus a network's correction, which starts at 0.

    The network works in the data's own geometry. Besides (x, t) it sees sine waves of them,
    without which an MLP is slow to learn fine detail. It sees x scaled by the data's share
    of x_t, so that the waves are calm early on, when the true field is smooth.
    It gives a shift and a scale for x, since near one cluster the true field is just those two.
    x is about √d long, so s is divided by that, or its steps would drown the shift's.
    """
    (geometry, waves), d, ones = fixed, x.shape[1], np.ones((len(x), 1), x.dtype)
    v = (1 - t) ** 2 + t**2  # the variance of x_t
    inputs = np.concatenate([t / v**0.5 * x @ geometry, t * ones, ones], axis=1)
    features = np.concatenate([inputs, recipe.WAVE_HEIGHT * np.sin(inputs @ waves)], axis=1)
    shift, s = np.split(mlp(params, features), [d], axis=1)
    return ((2 * t - 1) / v + recipe.PULL * t**2 * np.tanh(s / d**0.5)) * x + shift @ geometry


def draw_batch(y: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Draw noise x₀, data x₁ and times t, in two ways that leave the best field as it is.

    The times are even on the solver's `slowed` clock, so they crowd toward 1, where the detail is.
    And each pair is replaced by its mean given x_t and the batch's rows, so that x₁ − x₀ is their
    exact field, which is far less noisy.
    """
    x0, x1 = rng.standard_normal((size, y.shape[1]), np.float32), rng.choice(y, size)
    t = time_column(1 - ((np.arange(size) + rng.random()) / size) ** 2, x0)
    x_t, _ = flow_matching.linear_path(x0, x1, t)
    blur = float(np.finfo(np.float32).eps) ** 0.5  # nearer rows cannot be told apart
    groups = np.array_split(np.arange(size), range(recipe.BATCH, size, recipe.BATCH))
    u = np.vstack([marginal.marginal_velocity(x_t[k], t[k], x1[k], blur) for k in groups])
    return x_t - t * u, x_t + (1 - t) * u, t


def slowed(field: Field, x: Array, s: Time) -> Array:
    """dx/ds, on a clock t = 1 − (1 − s)², so that even steps crowd toward t = 1."""
    return 2 * (1 - s) * field(x, 1 - (1 - s) ** 2)


@np.errstate(all="ignore")
def enough_steps(field: Field, y: Array) -> int:
    """The fewest RK4 steps that carry the rows y to the noise about as well as many more do."""
    ladder = [round(2 ** (k / 2)) for k in range(4, 17)]  # 4, 6, 8, 11, …, 256
    ends = (ode.integrate(partial(slowed, field), y, 1, 0, steps) for steps in ladder)
    gaps = (np.linalg.norm(coarse - fine, axis=1).mean() for coarse, fine in pairwise(ends))
    return ladder[next((k for k, gap in enumerate(gaps) if gap < recipe.ODE_TOLERANCE), -1)]


class FlowMatchingModel(Model):
    """A fitted field. Its methods take `steps` RK4 steps: by default `.steps`, set by the fit."""

    def whitened_velocity(self, x: Array, t: Time) -> Array:
        """The learned field. It approximates `marginal_velocity(x, t, model.whiten(data))`."""
        x = x if isbox(x) else self._query(x)  # autograd may be tracing x, as for a divergence
        return learned_velocity(self.params, self.fixed, x, time_column(t, x))

    def trajectory(self, z: Data, steps: int | None = None) -> Array:
        """The way from noise z to the data, in its units, at even times: (steps + 1, n, d)."""
        steps = 2 * self._steps(steps)  # without the slowed clock, it takes twice as many
        ys = ode.trajectory(self._field(float, steps, 1), self._query(z), steps=steps)[::2]
        return np.stack([self.whitening[0](y)[0] for y in ys])

    def _learned(self, dtype: type, steps: int, n: int) -> Flow:
        return change_of_variables.ode_flow(partial(slowed, self._field(dtype, steps, n)), steps)

    def _sampler(self, steps: int, n: int) -> Function:
        field = partial(slowed, self._field(np.float32, steps, n))
        return partial(ode.integrate, field, steps=steps)

    def _field(self, dtype: type, steps: int, n: int) -> Field:
        """The field for n points. Once a job has taken 10 s, it reports each tenth of its calls."""
        params, fixed = speed.cast([self.params, self.fixed], dtype)
        start, done, calls = time.perf_counter(), count(1), 4 * steps * np.ceil(n / speed.BLOCK)

        def field(x: Array, t: Time) -> Array:
            if (k := next(done)) % (calls // 10 + 1) == 0 and time.perf_counter() > start + 10:
                print(f"following the field: {k / calls:.0%} done", flush=True)
            return learned_velocity(params, fixed, x, t)

        return field
