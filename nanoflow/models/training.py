"""The one training loop: Adam with a schedule, averaged weights and early stopping."""

import time
from collections.abc import Callable, Iterator

import numpy as np
from autograd import value_and_grad
from autograd.misc import flatten

from ..arrays import Array, Rng, Tree
from ..formulas.adam import adam_step
from ..guards import floats, require_count
from . import recipe, speed

DIVERGED = "training diverged by step {}: lower the learning rate lr from {:g}, and check the loss"
NO_GRADIENT = "at step {} the loss is finite and its gradient is not: avoid a root or a norm of 0"


@np.errstate(all="ignore")
def train(loss: Callable[[Tree, np.random.Generator], float], params: Tree,
          steps: int | None = None, lr: float = 1e-2, rng: Rng = None,
          held_out: Callable[[Tree], float] | None = None, min_gain: float = 0,
          verbose: bool = True) -> tuple[Tree, dict[str, Array]]:  # fmt: skip
    """Minimise `loss(params, rng)`, which draws its own batch; return the params and a history.

    `params` is an array, or nested lists, tuples and dicts of arrays. Floats keep their dtype.

    - Each gradient is clipped to length 1, and goes to Adam with its usual β₁ = 0.9 and β₂ = 0.999.
    - The learning rate rises to `lr` over the first 5% of the steps, and falls in a line to 0.
    - The result is a running mean of the weights, over about the last 25 steps.
    - With `held_out(params)`, that mean is scored every 25 steps, and the last one within 2% of
      the best gain is kept. The initial weights stand until beaten by `min_gain`. Training stops
      once 40% of the steps have brought none to keep.
    - Unless `steps` is given, it starts at 1,000, and doubles for as long as the loss falls.

    >>> theta, history = train(lambda theta, rng: (theta[0] - 9) ** 2, np.zeros(1), verbose=False)
    >>> theta.round(2)
    array([9.])
    """
    if not 0 < lr < np.inf:
        raise ValueError(f"lr is {lr}: give a positive learning rate, such as 0.01")
    rng, start = np.random.default_rng(rng), time.perf_counter()
    unflatten = speed.unflattener(params)
    kept, kept_step = floats(flatten(params)[0]), 0
    log: list[dict[str, Tree]] = []

    for step, end, value, theta in descend(lambda p: loss(unflatten(p), rng), kept, steps, lr):
        log.append({"step": step, "loss": value, "seconds": time.perf_counter() - start})
        if held_out:
            log[-1]["held_out"] = held_out(unflatten(theta))
        gains = [log[0]["held_out"] - row["held_out"] for row in log] if held_out else []
        if not held_out or gains[-1] > max(min_gain, (1 - recipe.TIE) * np.nanmax(gains)):
            kept, kept_step = theta, step
        bored = step - kept_step >= recipe.PATIENCE * end
        if verbose and (bored or step == end or step % (end / 4) < recipe.CHECK_EVERY):
            held = f"  held out {log[-1]['held_out']:8.3f}" if held_out else ""
            print(f"step {step:5}  loss {value:8.3f}{held} {log[-1]['seconds']:6.1f} s", flush=True)
        if bored:
            break

    if value > log[0]["loss"] + abs(log[0]["loss"]) + 10:  # finite, but ruined
        raise ValueError(DIVERGED.format(step, lr))
    if verbose and kept_step < step:
        found = f"better after step {kept_step}" if kept_step else "beyond the starting point"
        print(f"the held-out rows showed nothing {found}, so those weights are kept")
    return unflatten(kept), {key: np.array([row[key] for row in log]) for key in log[0]}


def descend(loss: Callable, theta: Array, steps: int | None, lr: float) -> Iterator[tuple]:
    """Run Adam. At each check yield the step, the planned end, the recent loss and the mean θ."""
    end, every = 1000 if steps is None else require_count(steps, "steps"), recipe.CHECK_EVERY
    step, state, mean, losses = 0, (0, 0, 0), theta, [loss(theta)]
    yield 0, end, losses[0], theta
    while (step := step + 1) <= end:
        value, g = value_and_grad(loss)(theta)
        losses.append(value)
        if not np.isfinite(value + (length := float(np.linalg.norm(g)))):
            cause = NO_GRADIENT if abs(value) <= 2 * abs(losses[0]) else DIVERGED
            raise ValueError(cause.format(step, lr))
        rate = lr * min(step / (recipe.WARM_UP * end), 1 - (step - 1) / end)
        theta, state = adam_step(theta, g / max(length, 1), state, rate)
        mean = mean + (theta - mean) / min(every, (1 + step) / 2)
        if step == end and steps is None and still_falling(losses):
            end *= 2
        if step % every == 0 or step == end:
            yield step, end, np.median(losses[-every:]), mean


def still_falling(losses: list[float]) -> np.bool:
    """Whether the last half of the steps gained more than noise, and more than a last digit."""
    if len(losses) > 250_000:
        raise ValueError("the loss keeps falling: has it a minimum? Raise lr, or give steps")
    before, now = np.mean(losses[: len(losses) // 2][-100:]), np.mean(losses[-100:])
    return before - now > np.std(losses[-100:]) / 3 + min(losses[0] - now, 1 + abs(now)) / 1000
