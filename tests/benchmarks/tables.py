"""The tables that the fits are judged on. Each maps a seed to (training rows, test rows)."""

import numpy as np
from sklearn import datasets as sk
from sklearn.mixture import GaussianMixture

from nanoflow import datasets


def real(load, copies=None):
    """Every fifth row is a test row, and the seed says which. Repeated values are dequantised."""

    def table(seed):
        x, rng = load(), np.random.default_rng(seed)
        gaps = [np.median(np.diff(np.unique(c))) if np.ptp(c) else 1 for c in x.T]
        x = x + np.array([len(set(c)) < len(c) for c in x.T]) * gaps * rng.uniform(
            -0.5, 0.5, x.shape
        )
        train = np.delete(x, np.s_[seed % 5 :: 5], axis=0)
        return rng.choice(train, copies) if copies else train, x[seed % 5 :: 5]

    return table


def synthetic(draw, n, d, spoil=lambda x: x):
    def table(seed):
        x = draw(np.random.default_rng(seed), n + (2000 if d < 30 else 200), d)
        return spoil(x[:n]), x[n:]

    return table


def toy(source):
    return lambda seed: (source.sample(20_000, 100 + seed), source.sample(3000, 200 + seed))


def clusters(count, spread=3):
    return lambda rng, n, d: rng.normal(rng.choice(rng.normal(0, spread, (count, d)), n))


def own_shapes(rng, n, d):
    k, shapes = rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1]), rng.normal(size=(4, d, d)) / np.sqrt(d)
    shapes = np.eye(d) + shapes / 2
    return rng.normal(0, 3, (4, d))[k] + np.einsum("nij,nj->ni", shapes[k], rng.normal(size=(n, d)))


def narrow(rng, n, d):
    return rng.normal(rng.choice([[0, 0], [120, 90]], n))


def gaussian(rng, n, d):
    return rng.normal(size=(n, d)) @ rng.normal(size=(d, d))


def student(rng, n, d):
    return gaussian(rng, n, d) / np.sqrt(rng.chisquare(3, (n, 1)) / 3)


def moons(rng, n, d):
    return datasets.moons.sample(n, rng)


def patches(name, shape):
    """Small windows on the green channel, one to a row."""
    windows = np.lib.stride_tricks.sliding_window_view(sk.load_sample_image(name)[..., 1], shape)
    return windows[::11, ::11].reshape(-1, np.prod(shape))


def returns(rng, n, d):
    """One shared factor, and each column's own noise, which is wild on a third of the days."""
    return rng.normal(0, 10, (n, 1)) + rng.normal(0, rng.choice([0.2, 0.2, 2], (n, 1)), (n, d))


def rainfall(rng, n, d):
    """Mostly near 0, and wet at the same times, up to a gauge's limit."""
    wet = rng.normal(size=(n, 1)) + rng.normal(size=(n, d)) > 1
    return rng.random((n, d)) + wet * 30 * rng.beta(1, 2, (n, d))


def swiss_roll(rng, n, d):
    return sk.make_swiss_roll(n, noise=0.7, random_state=rng.integers(99))[0]


def ridge(rng, n, d):
    z = rng.normal(size=(n, d))
    return z + np.pad(z[:, :-1] ** 2, [(0, 0), (1, 0)])


def long_tailed_clusters(rng, n, d):
    return rng.choice(rng.normal(0, 3, (3, d)), n) + rng.standard_t(5, (n, d))


def with_outliers(rng, n, d):
    """Two clusters, and one row in a hundred that is five times as noisy."""
    widths = rng.choice([1, 5], (n, 1), p=[0.99, 0.01])
    return rng.normal(rng.choice(rng.normal(0, 3, (2, d)), n), widths)


def unequal_widths(rng, n, d):
    k = rng.integers(3, size=n)
    return rng.normal(rng.normal(0, 3, (3, d))[k], np.array([0.2, 1, 2.5])[k, None])


def with_clutter(rng, n, d):
    clutter = rng.random((n, 1)) < 0.05
    return np.where(clutter, rng.uniform(-12, 12, (n, d)), clusters(3)(rng, n, d))


def funnel(rng, n, d):
    z = rng.normal(size=(n, d))
    return np.c_[z[:, 0], z[:, 1:] * np.exp(z[:, :1])]


def with_a_code(x):
    x[0, 0] = -9999
    return x


TUNED_ON = {
    "iris": real(lambda: sk.load_iris().data),
    "penguins": real(datasets.penguins),
    "penguins, resampled": real(datasets.penguins, copies=2000),
    "breast cancer": real(lambda: sk.load_breast_cancer().data),
    "digits": real(datasets.digits),
    "few moons": synthetic(moons, 100, 2),
    "moons with a -9999": synthetic(moons, 2000, 2, with_a_code),
    "log-normal": synthetic(lambda rng, n, d: rng.lognormal(0, 2, (n, d)), 3000, 2),
    "Student's t": synthetic(student, 1000, 8),
    "Beta": synthetic(lambda rng, n, d: rng.beta(0.7, 2, (n, d)), 1000, 4),
    "three bumps": synthetic(clusters(3, 6), 300, 1),
    "narrow clusters": synthetic(narrow, 1000, 2),
    "two clusters": synthetic(clusters(2), 500, 16),
    "two wide clusters": synthetic(clusters(2), 5000, 64),
    "four shapes": synthetic(own_shapes, 2000, 6),
    "Gaussian, each row twice": synthetic(gaussian, 200, 8, lambda x: np.vstack([x, x])),
    "wine": real(lambda: sk.load_wine().data),
    "diabetes": real(lambda: sk.load_diabetes(scaled=False).data),
    "a photograph's colours": real(lambda: sk.load_sample_image("flower.jpg").reshape(-1, 3)[::55]),
    "gamma": synthetic(lambda rng, n, d: rng.gamma(1.5, 1, (n, d)).cumsum(axis=1), 600, 5),
    "Pareto": synthetic(lambda rng, n, d: rng.pareto(1.5, (n, d)), 400, 3),
    "shares": synthetic(lambda rng, n, d: rng.dirichlet(np.ones(d + 1), n)[:, :d], 1500, 6),
    "five clusters": synthetic(clusters(5, 2), 2500, 10),
    "Gaussian": synthetic(gaussian, 120, 20),
    "patches of a photograph": real(lambda: patches("china.jpg", (3, 3))),
    "clusters with outliers": synthetic(with_outliers, 800, 16),
    "unequal widths": synthetic(unequal_widths, 1000, 10),
    "clusters in clutter": synthetic(with_clutter, 1200, 6),
    "two small clusters": synthetic(clusters(2), 100, 5),
}
UNSEEN = {
    "a temple's colours": real(lambda: sk.load_sample_image("china.jpg").reshape(-1, 3)[::137]),
    "strips of a photograph": real(lambda: patches("flower.jpg", (1, 6))),
    "returns, calm or wild": synthetic(returns, 2000, 5),
    "the digits' middle rows": real(lambda: datasets.digits()[:, 24:40]),
    "Adelie penguins": real(lambda: datasets.penguins()[datasets.penguin_labels() == "Adelie"]),
    "rainfall": synthetic(rainfall, 1200, 8),
    "a swiss roll": synthetic(swiss_roll, 3000, 3),
    "a curved ridge": synthetic(ridge, 800, 6),
    "sorted uniforms": synthetic(lambda rng, n, d: np.sort(rng.random((n, d)), axis=1), 500, 5),
    "Weibull": synthetic(lambda rng, n, d: rng.weibull(0.6, (n, d)), 150, 1),
    "Laplace": synthetic(lambda rng, n, d: rng.laplace(size=(n, d)).cumsum(axis=1), 2000, 12),
    "three clusters": synthetic(clusters(3), 1500, 24),
    "uneven clusters": synthetic(own_shapes, 250, 3),
    "long-tailed clusters": synthetic(long_tailed_clusters, 1500, 12),
    "skewed clusters": synthetic(lambda rng, n, d: np.exp(clusters(3)(rng, n, d) / 3), 600, 8),
    "patches of a flower": real(lambda: patches("flower.jpg", (2, 4))),
    "a funnel": synthetic(funnel, 1000, 5),
}


TOYS = {name: toy(getattr(datasets, name)) for name in ["moons", "ring", "spiral"]}
TABLES = TUNED_ON | UNSEEN | TOYS


def ratings(seed):
    """Whole numbers. The test rows are off by about a tenth, so that spikes earn nothing."""
    rng = np.random.default_rng(seed)
    data, test = rng.binomial(4, 0.3, (2, 1000, 2))
    return data, rng.normal(test, 0.1)


def mixture_log_prob(data, test):
    """scikit-learn's mixture of 1 to 10 Gaussians on standardised columns, sized by BIC.

    It gets each distinct row once: copies would let it memorise, and make it an easy rival.
    """
    data = np.unique(data, axis=0)
    mean, std = data.mean(axis=0), data.std(axis=0)
    y = (data - mean) / std
    best = min(
        (GaussianMixture(k, random_state=0).fit(y) for k in range(1, 11)), key=lambda m: m.bic(y)
    )
    return best.score_samples((test - mean) / std) - np.log(std).sum()
