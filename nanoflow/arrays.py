"""The shapes that every formula shares: points are (n, d), and t = 0 is noise, t = 1 is data."""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Data = Any  # what a reader has, before it is checked: an array, lists, a DataFrame, code
Pair = tuple[Array, Array]
Std = float  # a standard deviation
Time = float | Array  # one time for all points, or one each: (n,) or (n, 1)
Rng = int | np.random.Generator | None
Params = list[tuple[Array, Array]]  # one (W, b) a layer
Tree = Any  # an array, or nested lists and tuples of arrays
Function = Callable[[Array], Array]  # treats each row on its own
Field = Callable[[Array, Time], Array]  # u(x, t): (n, d) -> (n, d)
LogPi = Callable[[Array], Array]  # log π(z): (n, d) -> (n,)
LogProb = Callable[[Array, Time], Array]  # log p_t(x): (n, d) -> (n,)
Path = Callable[[Array, Array, Array], Pair]  # (x0, x1, t) -> (x_t, velocity)
Step = Callable[[Field, Array, float, float], Array]  # (field, x, t, h) -> x at time t + h
Conditioner = Callable[[Array], Pair]  # z₁ (n, d₁) -> s = log β, γ, each (n, d₂)
Map = Callable[[Array], Pair]  # (n, d) -> points (n, d), log|det J| (n,)
Flow = tuple[Map, Map]  # (to_data, to_noise), that is (G, G⁻¹)
