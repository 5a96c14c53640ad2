import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nanoflow as nf
from nanoflow import plots

X = np.array([[0.0, 1.0], [2.0, 3.0], [4.0, 7.0]])
WAY = np.stack([X, X + 1, X + 3, X + 4])
PICTURES = {
    "samples": lambda ax: plots.samples(X, ax),
    "density": lambda ax: plots.density(nf.normal_log_prob, ax=ax),
    "field": lambda ax: plots.field(lambda x, t: t * x, 0.5, ax=ax),
    "trajectories": lambda ax: plots.trajectories(WAY, ax)[0],
    "1-D trajectories": lambda ax: plots.trajectories(WAY[..., :1], ax)[0],
    "warped_grid": lambda ax: plots.warped_grid(np.sin, ax=ax)[0],
    "jacobian": lambda ax: plots.jacobian(X, ax),
    "large jacobian": lambda ax: plots.jacobian(np.eye(20), ax),
    "loss_history": lambda ax: plots.loss_history([3, 2, 1], ax=ax)[0],
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("draw", PICTURES.values(), ids=PICTURES)
def test_a_picture_uses_its_axes_labels_them_and_leaves_the_settings_alone(draw):
    _, ax = plt.subplots()
    settings = dict(mpl.rcParams)
    assert draw(ax).axes is ax and ax.get_xlabel() and ax.get_ylabel()
    assert draw(None).axes is not ax
    assert dict(mpl.rcParams) == settings


def test_density_puts_the_mass_where_it_is():
    image = plots.density(lambda x: nf.normal_log_prob(x - [3.5, -0.5]), [(0, 4), (-2, 2)], n=4)
    assert np.unravel_index(image.get_array().argmax(), (4, 4)) == (1, 3)
    assert image.origin == "lower" and list(image.get_extent()) == [0, 4, -2, 2]


def test_arrows_lines_and_floor_hold_the_given_numbers():
    arrows = plots.field(lambda x, t: t * x * [1, -1], 0.5)
    assert_allclose([arrows.U, arrows.V], [arrows.X / 2, -arrows.Y / 2])
    assert_allclose(plots.trajectories(WAY)[1].get_xydata(), WAY[:, 1])
    lines = plots.warped_grid(nf.diagonal_scaling(np.log([2, 3]))[0], (0, 1), n=2)
    ends = [line.get_xydata()[[0, -1]].ravel() for line in lines]
    assert_allclose(ends, [[0, 0, 2, 0], [0, 3, 2, 3], [0, 0, 0, 3], [2, 0, 2, 3]])
    history = {"step": [0, 25], "loss": [3, 2], "held_out": [4, 3]}
    assert [line.get_ydata()[-1] for line in plots.loss_history(history, floor=1)] == [2, 3, 1]


def test_images_are_tiled_row_by_row():
    sheet = plots.images(np.arange(1, 4)[:, None] * np.ones(64), columns=2).get_array()
    assert sheet[5::10, 5::10].tolist() == [[1, 2], [3, 0]]


def test_the_animation_saves_as_a_gif(tmp_path):
    plots.animation(WAY, gif=tmp_path / "flow.gif")
    gif = (tmp_path / "flow.gif").read_bytes()
    assert gif.startswith(b"GIF") and gif.count(b"\x21\xf9\x04") >= len(WAY)  # one marker a frame


@pytest.mark.parametrize("draw", [plots.samples, plots.trajectories, plots.jacobian])
def test_a_wrong_shape_is_named(draw):
    with pytest.raises(ValueError, match=r"cannot draw shape \(2, 2, 5\)"):
        draw(np.zeros((2, 2, 5)))
