"""Pictures to reuse. Each draws on the Axes `ax`, or on a new figure, and returns what it drew.

`bounds` is [(low, high), (low, high)], or one (low, high) for both axes. Extra keywords go to
matplotlib, and win over ours. The colours are Okabe and Ito's, safe for the colour-blind.
"""

from typing import Any

import numpy as np

from .arrays import Array, Data, Field, Function

BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#999999"


def labelled(ax: Any, x: str = "coordinate 1", y: str = "coordinate 2") -> Any:
    """Return `ax`, or new axes, with these labels unless it has its own."""
    if ax is None:
        import matplotlib.pyplot as plt  # at the first picture, not at `import nanoflow`

        _, ax = plt.subplots(layout="constrained")
    ax.set(xlabel=ax.get_xlabel() or x, ylabel=ax.get_ylabel() or y)
    return ax


def shaped(x: Data, wanted: str, ndim: int, widths: tuple[int, ...] = ()) -> Array:
    x = np.asarray(x)
    if x.ndim != ndim or (widths and x.shape[-1] not in widths):
        raise ValueError(f"cannot draw shape {x.shape}: give {wanted}")
    return x


def box(bounds: Data) -> Array:
    if np.shape(bounds) not in [(2,), (2, 2)]:
        raise ValueError(f"bounds are {bounds!r}: give (low, high), or one such pair for each axis")
    return np.broadcast_to(bounds, (2, 2))


def grid(bounds: Data, n: int) -> Array:
    """The centres of n × n cells, as (n², 2) points; the first coordinate runs fastest."""
    axes = [np.linspace(a, b, 2 * n + 1)[1::2] for a, b in box(bounds)]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)


def samples(x: Data, ax: Any = None, **style: Any) -> Any:
    """Scatter (n, 2) points."""
    x = shaped(x, "(n, 2), such as x[:, :2]", ndim=2, widths=(2,))
    style.setdefault("s", np.clip(1000 / (len(x) + 1), 0.3, 12))
    if style.get("c") is None:
        style.setdefault("color", BLUE)
    return labelled(ax).scatter(x[:, 0], x[:, 1], **style)


def density(log_prob: Function, bounds: Data = (-3, 3), ax: Any = None,
            n: int = 100, **style: Any) -> Any:  # fmt: skip
    """Shade exp(log_prob) on an n × n grid: the darker, the denser."""
    p = np.exp(log_prob(grid(bounds, n))).reshape(n, n)
    place: dict[str, Any] = {"origin": "lower", "extent": box(bounds).ravel(), "aspect": "auto"}
    look = {"cmap": "Blues", "vmin": None if style.get("norm") else 0, "interpolation": "bilinear"}
    return labelled(ax).imshow(p, **{**place, **look, **style})


def field(field: Field, t: float, bounds: Data = (-3, 3), ax: Any = None,
          n: int = 15, **style: Any) -> Any:  # fmt: skip
    """Draw field(x, t) as n × n arrows."""
    x, u = grid(bounds, n), field(grid(bounds, n), t)
    return labelled(ax).quiver(*x.T, *u.T, **{"angles": "xy", **style})


def trajectories(xs: Data, ax: Any = None, **style: Any) -> list[Any]:
    """Draw a (steps + 1, n, d) trajectory from grey circles to orange dots; in 1-D, against t."""
    xs = shaped(xs, "(steps + 1, n, 2), such as xs[..., :2]", ndim=3, widths=(1, 2))
    if xs.shape[2] == 1:
        ax = labelled(ax, "$t$", "$x$")
        xs = np.dstack([np.linspace(0, np.ones(xs.shape[1]), len(xs)), xs])
    ax = labelled(ax)
    for line in (lines := ax.plot(xs[..., 0], xs[..., 1], color=BLUE, linewidth=0.6, alpha=0.6)):
        line.set(**style)
    samples(xs[0], ax, s=9, facecolors="none", edgecolors=GREY, linewidths=0.7, label="start")
    samples(xs[-1], ax, s=4, color=ORANGE, zorder=3, label="end")
    return lines


def warped_grid(f: Any, bounds: Data = (-2, 2), ax: Any = None, n: int = 13) -> list[Any]:
    """Draw where f sends n horizontal (blue) and n vertical (orange) lines.

    f returns points, or (points, log_det) like `to_data`.
    """
    ax, lines = labelled(ax), []
    for counts, color in [((200, n), BLUE), ((n, 200), ORANGE)]:
        z = np.dstack(np.meshgrid(*map(np.linspace, *box(bounds).T, counts, strict=True)))
        x = f(z.reshape(-1, 2))
        a, b = (x[0] if isinstance(x, tuple) else x).T.reshape(2, *z.shape[:2])
        lines += ax.plot(*((a.T, b.T) if color == BLUE else (a, b)), color=color, linewidth=0.8)
    return lines


def jacobian(J: Data, ax: Any = None) -> Any:
    """Show one Jacobian as a heat map: red above 0, blue below. Small ones get numbers."""
    J = shaped(J, "one point's Jacobian, such as J[0]", ndim=2)
    ax = labelled(ax, "input $j$", "output $i$")
    limit = np.abs(J).max() or 1
    image = ax.imshow(J, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.locator_params(integer=True)
    if max(J.shape) > 8:
        ax.figure.colorbar(image, ax=ax)
        return image
    for (i, j), value in np.ndenumerate(J):
        color = "white" if abs(value) > 0.6 * limit else "black"
        ax.text(j, i, f"{value:.2f}" if value else "0", ha="center", va="center", c=color, size=8)
    return image


def loss_history(history: Data, floor: float | None = None, ax: Any = None) -> list[Any]:
    """Draw a model's `.history`, or one loss per step, above the floor that no model can beat."""
    ax = labelled(ax, "step", "loss")
    if not isinstance(history, dict):
        history = {"step": np.arange(np.size(history)), "loss": np.asarray(history)}
    lines = ax.plot(history["step"], history["loss"], color=BLUE, label="training")
    if "held_out" in history:
        lines += ax.plot(history["step"], history["held_out"], "--", color=ORANGE, label="held out")
    if floor is not None:
        lines.append(ax.axhline(floor, color="black", linestyle=":", label="floor"))
    ax.legend()
    return lines


def images(x: Data, ax: Any = None, columns: int = 10) -> Any:
    """Tile (n, 64) rows as 8 × 8 digits, from 0 (white) to 17 (black)."""
    tiles = np.reshape(x, (-1, 8, 8)).astype(float)
    tiles = np.pad(tiles, [(0, -len(tiles) % columns), (1, 1), (1, 1)])
    sheet = np.block([list(row) for row in tiles.reshape(-1, columns, 10, 10)])
    ax = labelled(ax, "", "")
    ax.set(xticks=[], yticks=[])
    return ax.imshow(sheet, cmap="gray_r", vmin=0, vmax=17)


def animation(xs: Data, ax: Any = None, gif: Any = None) -> Any:
    """Animate a (steps + 1, n, 2) trajectory, and save it to the file `gif` if one is named.

    As the last line of a notebook's cell, it plays. In a script, keep it in a variable until
    `plt.show()`.
    """
    from matplotlib import animation, pyplot

    frames = shaped(xs, "(steps + 1, n, 2), such as xs[..., :2]", ndim=3, widths=(2,))
    ax = labelled(ax)
    ax.update_datalim(frames.reshape(-1, 2))  # leave room for every frame
    figure, dots, last = ax.figure.figure, samples(frames[0], ax), len(frames) - 1

    def draw(k: int) -> list[Any]:
        dots.set_offsets(frames[k])
        return [dots, ax.set_title(f"t = {k / max(last, 1):.2f}")]

    def player() -> str:
        pyplot.close(figure)  # or the notebook would show a still copy too
        return movie.to_jshtml()

    movie = animation.FuncAnimation(figure, draw, [*range(last), *[last] * 15], interval=60)
    movie._repr_html_ = player  # type: ignore[method-assign]
    if gif:
        movie.save(gif, writer="pillow")
    return movie
