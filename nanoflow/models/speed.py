"""Tricks for speed alone. None changes a result, and none is part of the method."""

from itertools import count

import numpy as np

from ..arrays import Array, Function, Map, Pair, Tree

BLOCK = 2000  # rows: enough to repay the calls. A power of 2 would crowd the processor's cache

# Once it has freed one array this large, glibc reuses smaller ones instead of handing them back
# to the system and faulting them in again, which can take longer than the arithmetic.
np.empty(2**25 - 2**16, np.uint8)


@np.errstate(all="ignore")  # distant points may overflow
def in_blocks(f: Function, x: Array) -> Array:
    """f(x), a block of rows at a time."""
    return np.concatenate([f(block) for block in np.split(x, range(BLOCK, len(x), BLOCK))])


def apply(f: Map, x: Array) -> Pair:
    """Likewise for a map, which returns points and log-dets."""
    both = in_blocks(lambda x: np.column_stack(f(x)), x)
    return both[:, :-1], both[:, -1]


def each(f: Function, tree: Tree) -> Tree:
    """f of every array, in the order of `autograd.misc.flatten`."""
    if isinstance(tree, dict):
        return {key: each(f, tree[key]) for key in sorted(tree)}
    return type(tree)([each(f, a) for a in tree]) if isinstance(tree, list | tuple) else f(tree)


def cast(params: Tree, dtype: type) -> Tree:
    """A copy of nested arrays in another precision. float32 is up to twice as quick as float64."""
    return each(lambda a: a.astype(dtype, order="C"), params)


def unflattener(params: Tree) -> Tree:
    """The inverse of `autograd.misc.flatten`, whose own costs more than a small gradient."""
    numbers = count()
    places = each(lambda a: np.fromiter(numbers, int, np.size(a)).reshape(np.shape(a)), params)
    return lambda theta: each(lambda at: theta[at], places)
