from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

def flatten(value: Any) -> tuple[NDArray[Any], Callable[[NDArray[Any]], Any]]: ...
