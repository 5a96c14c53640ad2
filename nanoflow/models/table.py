"""A reader's table, made ready for training."""

import numpy as np

from ..arrays import Array, Data, Tree
from ..formulas.marginal import squared_distances
from ..guards import require_count, widths
from . import inputs, recipe, speed, whitening


class Table:
    """Blur repeated values, hold out a share of the rows with their copies, whiten, and fill in."""

    def __init__(self, data: Data, validation: float, rng: np.random.Generator) -> None:
        if not 0 <= validation < 1:
            raise ValueError(f"validation is {validation}: give a share, from 0 to below 1")
        x, self.columns = inputs.training_table(data), inputs.column_names(data)
        gaps = np.array([spacing(column) for column in x.T])
        original = originals(x, rng) if gaps.all() else np.arange(len(x))
        n, d = int(original.max()) + 1, x.shape[1]
        held_out = rng.permutation(n)[original] < min(validation * n, recipe.DRAWS)
        if validation and (len(x) < 20 or held_out.all()):
            raise ValueError(f"too few rows ({n}) to hold some out: give 20, or pass validation=0")

        x += recipe.VALUE_BLUR * gaps * rng.normal(size=x.shape)
        # A start that had seen the held-out rows would look better on them than it is.
        self.gaussian, root = whitening.long_tailed_whitening(x)
        self.whitening = whitening.refitted(self.gaussian, x[~held_out])
        y, log_det = speed.apply(self.whitening[1], x)
        self.rows, self.held_out = speed.cast([y[~held_out], y[held_out]], np.float32)
        self.x, self.rng, self.dim, self.log_det = x, rng, d, float(log_det.mean())

        n, power = min(n, recipe.MANY_ROWS), 1 / (max(d, 2) + 4)
        self.n = n if validation else recipe.MANY_ROWS  # sharp, to memorise
        self.detail, self.lr = self.n**power, recipe.LR * n**power  # detail is 5 for a large toy
        self.geometry = geometry(root, y, n**power).astype(np.float32)
        if validation and len(x) <= recipe.DRAWS:
            self.rows = filled_in(self.rows, self.geometry)
        self.luck = 1 / max(len(self.held_out), 1)  # a gain of 1, summed over the held-out rows

    def settings(self, hidden: Data, batch_size: Data, lr: Data, depth: int, more: float) -> Tree:
        """The reader's widths, batch and rate, or the recipe's: `more` rows, and fewer units."""
        hidden = [round(recipe.WIDTH / more**0.5) + self.dim] * depth if hidden is None else hidden
        batch_size = round(recipe.BATCH * more) if batch_size is None else batch_size
        lr = self.lr if lr is None else lr
        return widths(hidden, "hidden"), require_count(batch_size, "batch_size"), lr

    def model(self, family: Data, params: Tree, *others: Tree) -> Data:
        """A model in the table's units, with a fence where its samples would go too far.

        If training found nothing, the Gaussian of all the rows is better than that of most.
        """
        untrained = not np.any(params[-1][-1][-1])  # the last bias starts at 0
        flow = self.gaussian if untrained else self.whitening
        fit = family(flow, self.dim, self.columns, params, *others, untrained=untrained)
        fit.whitening = whitening.fenced(flow, self.x, fit.sample(recipe.DRAWS, self.rng))
        return fit


def geometry(root: Array, y: Array, detail: float) -> Array:
    """The matrix through which the networks see the whitened rows y.

    Whitening hides the direction that parts clusters among d others, and the `root` of the
    correlations brings it back. That dims the thin directions, which are often mere noise. They
    get more light as far as the tails are heavier than a Gaussian's, and the rows can show detail.
    Quantiles measure the tails, since a few outliers would decide a moment.
    """
    tails = np.quantile(np.abs(y), 0.9) / np.median(np.abs(y)) / 2.44  # 1 for a Gaussian
    ridge = min(recipe.RIDGE + np.log(max(tails, 1)) * np.log(detail), 1)
    return (1 - ridge) * root / np.linalg.norm(root, 2) + ridge * np.eye(len(root))


def filled_in(y: Array, geometry: Array) -> Array:
    """Replace each row by a cloud in the shape of its neighbours, so that none is memorised.

    It takes √n neighbours, and a point for each, or fewer if that would pass MANY_ROWS in all.
    One blur for all would be too wide in a tight cluster, and too narrow in a loose one. The cloud
    adds 2c² of the neighbours' variance, and a pull of c² toward their mean takes that back.
    """
    c, count = recipe.JITTER, round(min(len(y) ** 0.5, recipe.MANY_ROWS / len(y)))
    seen = y @ geometry
    near = y[np.argsort(squared_distances(seen, 1, seen))[:, :count].T]
    return np.vstack(y + c * (near - np.roll(near, 1, axis=0)) + c**2 * (near.mean(axis=0) - y))


def spacing(column: Array) -> float:
    """The usual gap between the values of a column, if they repeat; else 0."""
    values = np.unique(column)
    return np.median(np.diff(values)) if len(values) < len(column) else 0.0


def originals(x: Array, rng: np.random.Generator) -> Array:
    """Number the rows, and give the copies of a row its number.

    Equal rows are not copies if they are mostly chance, as among ratings from 1 to 5:
    then they stay common when each column is shuffled on its own.
    """
    if len(np.unique(rng.permuted(x, axis=0), axis=0)) < len(x) / 2:
        return np.arange(len(x))
    return np.unique(x, axis=0, return_inverse=True)[1].ravel()
