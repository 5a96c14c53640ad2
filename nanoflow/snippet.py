"""Hand out the library's own source, ready to paste where nanoflow is not installed."""

import ast
import inspect
from typing import Any

from .guards import as_points, floats, time_column

LIBRARIES = {"autograd": "autograd.numpy as np", "numpy": "numpy as np", "torch": "torch"}
FROM = dict(partial="functools", pairwise="itertools", flatten="autograd.misc", make_vjp="autograd")


def snippet(*functions: Any, library: str = "autograd") -> str:
    """The source of some formulas and their helpers, without guards, annotations and examples.

    `library` is "autograd", "numpy" or "torch".

    >>> from nanoflow import normal_log_prob
    >>> print(snippet(normal_log_prob, library="torch"))  # doctest: +ELLIPSIS
    import math
    import torch
    ...
        return -(torch.sum(torch.square(z), axis=1) + z.shape[1] * math.log(2 * math.pi)) / 2
    <BLANKLINE>
    """
    if library not in LIBRARIES:
        raise ValueError(f"library is {library!r}: give one of {list(LIBRARIES)}")
    if not functions or not all(map(is_formula, functions)):
        raise ValueError("name formulas, such as nanoflow.rk4_step: all else needs the package")
    modules = {"np": LIBRARIES[library], "torch": "torch", "math": "math", "numpy": "numpy"}
    imports, blocks = set[str](), {}

    def add(f: Any) -> None:  # depth first, so that helpers precede their callers
        f = inspect.unwrap(f)
        text = in_torch(bare_source(f)) if library == "torch" else bare_source(f)
        names = [n.id for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Name)]
        imports.update(f"import {modules[name]}" for name in names if name in modules)
        imports.update(f"from {FROM[name]} import {name}" for name in names if name in FROM)
        for name in names:
            if is_formula(f.__globals__.get(name)) and name not in blocks:
                add(f.__globals__[name])
        blocks[f.__name__] = text
        if library != "autograd" and "autograd" in str(imports):
            raise ValueError(f"{f.__name__} needs autograd itself: use library='autograd'")

    for function in functions:
        add(function)
    head = "\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line)))
    return "\n\n\n".join([head, *blocks.values()]).lstrip() + "\n"


def is_formula(f: Any) -> bool:
    home = f.__module__ if inspect.isfunction(f) else ""
    return home.startswith("nanoflow.formulas.") or f in (as_points, floats, time_column)


def bare_source(f: Any) -> str:
    """f's source, where each `def` keeps one line for its signature and one for its docstring."""
    lines = inspect.getsource(f).splitlines()
    nodes = [n for n in ast.walk(ast.parse("\n".join(lines))) if isinstance(n, ast.FunctionDef)]
    for node in sorted(nodes, key=lambda n: -n.lineno):  # the last first, so line numbers hold
        for argument in ast.walk(node.args):
            argument.annotation = None  # type: ignore[attr-defined]
        indent, doc, first = " " * node.col_offset, ast.get_docstring(node), node.body[0]
        head = [f"{indent}def {node.name}({ast.unparse(node.args)}):"]
        head += [f'{indent}    """{doc.splitlines()[0]}"""'] if doc else []
        start = node.lineno - 1 - len(node.decorator_list)
        lines[start : first.end_lineno if doc else first.lineno - 1] = head
    return "\n".join(lines).replace('"""\n\n', '"""\n')


def in_torch(text: str) -> str:
    """Rename NumPy's words to torch's. Only a tensor has a shape, so a float t becomes one."""
    if text.startswith(("def init_mlp", "def as_points", "def time_column")):
        raise ValueError(f"{text[4 : text.index('(')]} makes NumPy arrays: use library='numpy'")
    points = "x0" if "x0, x1" in text else "x"
    text = text.replace("np.reshape(t,", f"np.reshape(t * {points}.new_ones(1),")
    text = text.replace("np.random", "numpy.random").replace("np.array(", "np.as_tensor(")
    return text.replace("np.", "torch.")
