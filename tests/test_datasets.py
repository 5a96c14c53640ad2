import numpy as np
import pytest

import nanoflow as nf
from nanoflow import datasets

ENTROPIES = {"moons": 0.29, "ring": 0.31, "spiral": 2.54, "checkerboard": np.log(8)}


@pytest.mark.parametrize("name", ENTROPIES)
def test_a_toy_has_mass_one_and_its_samples_have_the_known_entropy(name):
    toy = getattr(datasets, name)
    assert nf.check_density(toy.log_prob, [(-4.1, 4.2), (-4.3, 4.4)])
    assert -toy.log_prob(toy.sample(40_000, 0)).mean() == pytest.approx(ENTROPIES[name], abs=0.015)
    assert np.array_equal(toy.sample(3, 1), toy.sample(3, np.random.default_rng(1)))
    with pytest.raises(ValueError, match="positive integer"):
        toy.sample(0)
    with pytest.raises(ValueError, match=r"\(n, "):
        toy.log_prob(np.zeros((2, 3)))


def test_every_dark_square_is_equally_likely():
    counts, _, _ = np.histogram2d(*datasets.checkerboard.sample(80_000, 0).T, 4, [(-2, 2)] * 2)
    assert np.allclose(counts, 10_000 * (1 - np.add.outer(range(4), range(4)) % 2), rtol=0.04)


def test_penguins():
    x, species = datasets.penguins(), datasets.penguin_labels()
    assert x.shape == (342, 4)
    assert x.mean(axis=0) == pytest.approx([43.92, 17.15, 200.92, 4201.75], abs=0.01)
    assert np.unique(species, return_counts=True)[1].tolist() == [151, 68, 123]


def test_digits():
    x, labels = datasets.digits(), datasets.digit_labels()
    assert x.shape == (1797, 64) and np.unique(x).tolist() == list(range(17))
    assert labels[:10].tolist() == list(range(10)) and np.bincount(labels).min() == 174
