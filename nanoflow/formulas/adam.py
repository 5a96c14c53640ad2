"""Adam (Kingma and Ba, 2015), one update at a time."""

import autograd.numpy as np
from autograd.misc import flatten

from ..arrays import Tree
from ..guards import guarded


@guarded()
def adam_step(params: Tree, grads: Tree, state: Tree = (0, 0, 0), lr: float = 1e-3,
              beta1: float = 0.9, beta2: float = 0.999) -> tuple[Tree, Tree]:  # fmt: skip
    """theta <- theta - lr m_hat / (sqrt(v_hat) + eps); returns it, and the next call's state

    The state is (m, v, k): running means of g and g², after k updates.
    They start at 0, and the hats undo that bias.
    `params` is an array, or nested lists and tuples of arrays; `grads` has the same layout.

    >>> theta, state = adam_step(np.array([1.0, 1.0]), np.array([50.0, -0.5]), lr=0.1)
    >>> theta.round(6)
    array([0.9, 1.1])
    """
    theta, unflatten = flatten(params)
    g, _ = flatten(grads)
    m, v, k = state
    k = k + 1
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g**2
    m_hat, v_hat = m / (1 - beta1**k), v / (1 - beta2**k)
    return unflatten(theta - lr * m_hat / (np.sqrt(v_hat) + 1e-8)), (m, v, k)
