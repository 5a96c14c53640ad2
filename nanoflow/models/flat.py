"""Nested parameters as views of one flat vector.

autograd's own `unflatten`, or tracing the nested lists, costs more than a small network's whole
gradient. Here each array is one traced operation, and its gradient lands in the flat vector.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from autograd.extend import SparseObject, defvjp, primitive, vspace

from ..arrays import Array


@primitive
def view(theta: Array, where: slice, shape: tuple[int, ...]) -> Array:
    return theta[where].reshape(shape)


def view_vjp(
    _: Array, theta: Array, where: slice, shape: tuple[int, ...]
) -> Callable[[Array], Any]:
    def add_in_place(g: Array, total: Array) -> Array:
        total[where] += g.ravel()
        return total

    return lambda g: SparseObject(vspace(theta), lambda total: add_in_place(g, total))


defvjp(view, view_vjp)


def unflattener(params: Any) -> Callable[[Array], Any]:
    """Return the inverse of `autograd.misc.flatten` for values laid out like `params`."""
    end = 0

    def plan(part: Any) -> Callable[[Array], Any]:
        nonlocal end
        if isinstance(part, dict):
            named = {key: plan(part[key]) for key in sorted(part)}
            return lambda theta: {key: f(theta) for key, f in named.items()}
        if isinstance(part, list | tuple):
            parts = [plan(item) for item in part]
            return lambda theta: type(part)([f(theta) for f in parts])
        where, shape = slice(end, end + np.size(part)), np.shape(part)
        end = where.stop
        return lambda theta: view(theta, where, shape)

    return plan(params)


def cast(params: Any, dtype: type) -> Any:
    """A copy of nested lists and tuples of arrays in another precision."""
    if isinstance(params, np.ndarray):
        return params.astype(dtype, order="C")
    return type(params)([cast(part, dtype) for part in params])
