import autograd.numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nanoflow as nf

seeds, dims = st.integers(0, 2**32), st.integers(2, 8)


def random_mask(rng, d):
    return rng.permutation(d) < rng.integers(1, d)


def random_mlp(rng, inputs, outputs):
    """Weights far from the identity, where a wrong sign would pass."""
    return [(W, rng.normal(size=b.shape)) for W, b in nf.init_mlp(rng, [inputs, 6, outputs])]


def conditioner(rng, mask):
    return nf.mlp_conditioner(random_mlp(rng, mask.sum(), 2 * (~mask).sum()))


def affine(rng, mask):
    return nf.affine_coupling(mask, conditioner(rng, mask))


def additive(rng, mask):
    params = random_mlp(rng, mask.sum(), (~mask).sum())
    return nf.additive_coupling(mask, lambda z1: nf.mlp(params, z1, np.tanh))


def scaling(rng, mask):
    return nf.diagonal_scaling(rng.normal(0, 0.5, len(mask)))


def readers_own(rng, mask):
    def to_data(z):
        return np.arcsinh(z), -np.sum(np.log(1 + z**2), axis=1) / 2

    return to_data, lambda x: (np.sinh(x), np.sum(np.log(np.cosh(x)), axis=1))


def alternating_stack(rng, mask):
    return nf.stack([affine(rng, m) for m in nf.alternating_masks(len(mask), rng.integers(1, 6))])


def mixed_stack(rng, mask):
    kinds = rng.choice([affine, additive, scaling, readers_own], rng.integers(1, 6))
    return nf.stack([kind(rng, random_mask(rng, len(mask))) for kind in kinds])


def ode(rng, mask):
    params = random_mlp(rng, len(mask), len(mask))
    return nf.ode_flow(lambda x, t: t * nf.mlp(params, x, np.tanh), steps=8)


@pytest.mark.parametrize(
    "make", [affine, additive, scaling, readers_own, alternating_stack, mixed_stack, ode]
)
@settings(max_examples=12)
@given(seeds, dims)
def test_the_contract_of_every_flow(make, seed, d):
    rng = np.random.default_rng(seed)
    flow = make(rng, random_mask(rng, d))
    atol = 2e-4 if make is ode else 1e-6  # eight RK4 steps, against rounding
    for f, inverse in [flow, flow[::-1]]:
        a = rng.normal(size=(3, d))
        if make is mixed_stack and f is flow[1]:
            a = flow[0](a)[0]  # far from the data, sinh of sinh overflows
        b, log_det = f(a)
        back, log_det_back = inverse(b)
        assert_allclose(back, a, atol=atol)
        assert_allclose(log_det_back, -log_det, atol=atol)
        for jacobian in [nf.numerical_jacobian, nf.autograd_jacobian]:
            J = jacobian(lambda a, f=f: f(a)[0], a)
            assert_allclose(np.linalg.slogdet(J)[1], log_det, atol=atol)
        J_back = nf.numerical_jacobian(lambda b, f=inverse: f(b)[0], b)
        assert_allclose(J_back @ J, [np.eye(d)] * 3, atol=atol)
        rows = [np.column_stack(f(row[None]))[0] for row in a]
        assert_allclose(rows, np.column_stack([b, log_det]), atol=1e-10)


@given(seeds, dims)
def test_the_block_jacobian_is_the_true_one_and_triangular_under_its_mask(seed, d):
    rng = np.random.default_rng(seed)
    mask, z = random_mask(rng, d), rng.normal(size=(3, d))
    F = conditioner(rng, mask)
    to_data, _ = nf.affine_coupling(mask, F)
    J = nf.coupling_jacobian(mask, F, z)
    for jacobian in [nf.numerical_jacobian, nf.autograd_jacobian]:
        assert_allclose(J, jacobian(lambda z: to_data(z)[0], z), atol=1e-7)
    order = [*np.flatnonzero(mask), *np.flatnonzero(~mask)]
    assert not np.triu(J[:, order][:, :, order], 1).any()


@given(seeds, dims)
def test_alternating_masks_mix_everything_and_equal_masks_leave_half_untouched(seed, d):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(3, d))
    even, odd = nf.alternating_masks(d, 2)
    alternating, _ = nf.stack([affine(rng, mask) for mask in [even, odd, even]])
    assert nf.autograd_jacobian(lambda z: alternating(z)[0], z).all()  # no order is triangular
    equal, _ = nf.stack([affine(rng, even) for _ in range(3)])
    assert ((equal(z)[0] == z) == even).all()


@given(seeds, dims)
def test_additive_layers_keep_volume(seed, d):
    rng = np.random.default_rng(seed)
    to_data, _ = nf.stack([additive(rng, mask) for mask in nf.alternating_masks(d, 4)])
    z = rng.normal(size=(3, d))
    assert_allclose(np.linalg.det(nf.autograd_jacobian(lambda z: to_data(z)[0], z)), 1)
    assert not to_data(z)[1].any()


def test_an_affine_coupling_by_hand_where_two_coordinates_share_their_scale():
    to_data, _ = nf.affine_coupling([0, 1, 0], lambda z1: (np.log(z1), 10 * z1))
    x, log_det = to_data([[1, 3, 5]])
    assert_allclose(x, [[33, 3, 45]])
    assert_allclose(log_det, 2 * np.log(3))
    J = nf.coupling_jacobian([0, 1, 0], lambda z1: (np.log(z1), 10 * z1), [[1, 3, 5]])
    assert_allclose(J, [[[3, 11, 0], [0, 1, 0], [0, 15, 3]]])


def test_the_learned_log_scale_is_smoothly_bounded_and_the_shift_is_not():
    s, gamma = nf.mlp_conditioner([(np.ones((1, 2)), np.zeros(2))])(
        np.array([[-1e3], [1e-3], [1e3]])
    )
    assert_allclose(s.ravel(), [-1, 1e-3, 1], rtol=1e-6)
    assert_allclose(gamma.ravel(), [-1e3, 1e-3, 1e3])


def test_masks():
    masks = np.array(nf.alternating_masks(5, 3), dtype=int)
    assert masks.tolist() == [[1, 0, 1, 0, 1], [0, 1, 0, 1, 0], [1, 0, 1, 0, 1]]
    with pytest.raises(ValueError, match="flow matching"):
        nf.alternating_masks(1, 2)
    with pytest.raises(ValueError, match="layers is 0"):
        nf.alternating_masks(2, 0)


def test_shapes_that_would_silently_broadcast_are_refused():
    z = np.ones((3, 2))
    for mask in [[True], [True, False, True], [0, 2]]:
        with pytest.raises(ValueError, match="give 2 booleans"):
            nf.additive_coupling(mask, np.sin)[0](z)
    with pytest.raises(ValueError, match="one column per False"):
        nf.additive_coupling([True, False], lambda z1: z1[:, 0])[0](z)
    with pytest.raises(ValueError, match="one column per False"):
        nf.merge(z[:, :1], z[:, :1], [True, False, False])


def test_merge_undoes_split_in_many_dimensions():
    rng = np.random.default_rng(0)
    z, mask = rng.normal(size=(2, 784)), random_mask(rng, 784)
    assert np.array_equal(nf.merge(*nf.split(z, mask), mask), z)
