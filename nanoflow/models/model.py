"""What every fitted model shares: one interface, in the data's own units."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..arrays import Array, Data, Flow, Function, Pair, Rng, Tree
from ..formulas.change_of_variables import flow_log_prob, stack
from ..guards import require_count
from . import inputs, speed, whitening

MAX_NUMBERS = 50_000_000  # in one sample


@dataclass(eq=False, repr=False)
class Model:
    """A flow from N(0, I) to the data: a learned flow, then the undoing of the whitening.

    This base class learns nothing more, so it is the best Gaussian.
    `steps` is the number of RK4 steps of a flow matching model. The others are exact without it.
    """

    whitening: Flow
    dim: int
    columns: list[str]
    params: Tree = None
    history: dict = field(default_factory=lambda: {"step": np.zeros(0), "loss": np.zeros(0)})
    fixed: Tree = None  # what the learned flow needs besides `params`
    steps: int = 1
    untrained: bool = False

    def __repr__(self) -> str:
        note = ": it found nothing beyond its start, a Gaussian on the whitened data"
        return f"<{type(self).__name__} of {self.dim}-D data{note if self.untrained else ''}>"

    def whiten(self, x: Data) -> Array:
        """x in the coordinates that training sees."""
        return self.whitening[1](self._query(x))[0]

    def to_data(self, z: Data, steps: int | None = None) -> Pair:
        """G(z), shape (n, d), and log|det J_G|, shape (n,)."""
        return speed.apply(self._flow(steps, z := self._query(z))[0], z)

    def to_noise(self, x: Data, steps: int | None = None) -> Pair:
        """G⁻¹(x), shape (n, d), and log|det J_G⁻¹|, shape (n,)."""
        return speed.apply(self._flow(steps, x := self._query(x))[1], x)

    def log_prob(self, x: Data, steps: int | None = None) -> Array:
        """log p(x) in nats, shape (n,)."""
        x = self._query(x)
        log_p = speed.in_blocks(partial(flow_log_prob, self._flow(steps, x)[1]), x)
        return np.where(np.isnan(log_p), -np.inf, log_p)  # x is finite, so NaN is an overflow

    def sample(self, n: int, rng: Rng = None, steps: int | None = None) -> Array:
        """Draw n new points, shape (n, d)."""
        if require_count(n, "n") * self.dim > MAX_NUMBERS:
            raise ValueError(f"n is {n}: draw at most {MAX_NUMBERS // self.dim:,} points at a time")
        z = np.random.default_rng(rng).standard_normal((n, self.dim)).astype(np.float32)
        move = self._sampler(self._steps(steps), n)
        return speed.in_blocks(lambda z: self.whitening[0](move(z).astype(float))[0], z)

    def _learned(self, dtype: type, steps: int, n: int) -> Flow:
        """The flow from the noise to the whitened data, for n points."""
        return stack([])

    def _sampler(self, steps: int, n: int) -> Function:
        """That flow's points alone, in float32."""
        return lambda z: self._learned(np.float32, steps, n)[0](z)[0]

    def _steps(self, steps: int | None) -> int:
        return self.steps if steps is None else require_count(steps, "steps")

    def _flow(self, steps: int | None, x: Array) -> Flow:
        return stack([self._learned(float, self._steps(steps), len(x)), self.whitening])

    def _query(self, x: Data) -> Array:
        points, d = inputs.as_table(x, "the query", (-1, 1) if self.dim == 1 else (1, -1)), self.dim
        if (width := points.shape[1]) != d:
            raise ValueError(f"the query has {width} columns and the model has {d}: give (n, {d})")
        names = inputs.column_names(x.to_frame().T if d > 1 and hasattr(x, "to_frame") else x)
        if names and self.columns and names != self.columns:
            raise ValueError(f"the query has {names}: select {self.columns}, in that order")
        return points


def fit_gaussian(data: Data) -> Model:
    """The maximum-likelihood Gaussian: the baseline to beat.

    >>> fit_gaussian([-1, 1]).log_prob(0).round(4)
    array([-0.9189])
    """
    x = inputs.training_table(data)
    return Model(whitening.whitening(x)[0], x.shape[1], inputs.column_names(data))
