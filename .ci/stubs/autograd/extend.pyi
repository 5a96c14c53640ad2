from typing import Any

SparseObject: Any
defvjp: Any
primitive: Any
vspace: Any
