"""Let the checks, plots and solvers call PyTorch code."""

from typing import Any

import numpy as np
from autograd.tracer import isbox


def from_torch(f: Any) -> Any:
    """Wrap a PyTorch function or module, so that it takes and returns NumPy arrays.

    f gets float32 tensors, with no gradient. A float time becomes a tensor of shape (), and a
    function, such as the field that a solver's step is given, one that works on tensors.
    """
    import torch

    def to_tensor(a: Any) -> Any:
        if isbox(a):
            raise ValueError("autograd cannot follow PyTorch code: use numerical_jacobian instead")
        if callable(a):
            return lambda *args: to_tensor(a(*map(to_array, args)))
        return torch.from_numpy(np.array(a, np.float32))

    def to_array(a: Any) -> Any:
        if isinstance(a, tuple | list):
            return tuple(map(to_array, a))
        return a.numpy(force=True) if torch.is_tensor(a) else a

    return torch.no_grad()(lambda *args: to_array(f(*map(to_tensor, args))))
