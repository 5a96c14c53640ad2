"""The shapes that every formula shares: points are (n, d), and t = 0 is noise, t = 1 is data."""

from collections.abc import Callable
from typing import Any

import numpy as np

type Array = np.ndarray[Any, Any]
type Data = Any  # what a reader has, before it is checked: an array, lists, a DataFrame, code
type Pair = tuple[Array, Array]
type Std = float  # a standard deviation
type Time = float | Array  # one time for all points, or one each: (n,) or (n, 1)
type Rng = int | np.random.Generator | None
type Params = list[tuple[Array, Array]]  # one (W, b) a layer
type Tree = Any  # an array, or nested lists and tuples of arrays
type Function = Callable[[Array], Array]  # treats each row on its own
type Field = Callable[[Array, Time], Array]  # u(x, t): (n, d) -> (n, d)
type LogPi = Callable[[Array], Array]  # log π(z): (n, d) -> (n,)
type LogProb = Callable[[Array, Time], Array]  # log p_t(x): (n, d) -> (n,)
type Path = Callable[[Array, Array, Array], Pair]  # (x0, x1, t) -> (x_t, velocity)
type Step = Callable[[Field, Array, float, float], Array]  # (field, x, t, h) -> x(t + h)
type Conditioner = Callable[[Array], Pair]  # z₁ (n, d₁) -> s = log β, γ, each (n, d₂)
type Map = Callable[[Array], Pair]  # (n, d) -> points (n, d), log|det J| (n,)
type Flow = tuple[Map, Map]  # (to_data, to_noise), that is (G, G⁻¹)
