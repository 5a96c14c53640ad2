import autograd.numpy as np
import pytest
from numpy.testing import assert_allclose

import nanoflow as nf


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


def test_a_conditioner_uses_the_activation_that_it_is_given():
    params, z1 = [(np.ones((1, 2)), np.zeros(2)), (np.eye(2), np.zeros(2))], np.array([[3.0]])
    assert_allclose(nf.mlp_conditioner(params)(z1)[1], np.tanh(3))
    assert_allclose(nf.mlp_conditioner(params, np.square)(z1)[1], 9)


def test_masks():
    masks = np.array(nf.alternating_masks(5, 3), dtype=int)
    assert masks.tolist() == [[1, 0, 1, 0, 1], [0, 1, 0, 1, 0], [1, 0, 1, 0, 1]]
    with pytest.raises(ValueError, match="fit_flow_matching"):
        nf.alternating_masks(1, 2)
    with pytest.raises(ValueError, match="layers is 0"):
        nf.alternating_masks(2, 0)


def test_merge_undoes_split_in_many_dimensions():
    rng = np.random.default_rng(0)
    z, mask = rng.normal(size=(2, 784)), rng.random(784) < 0.3
    assert np.array_equal(nf.merge(*nf.split(z, mask), mask), z)


def test_an_additive_coupling_and_a_scaling_by_hand():
    assert_allclose(
        np.column_stack(nf.additive_coupling([1, 0], np.square)[0]([[3, 1]])), [[3, 10, 0]]
    )
    scaled = nf.diagonal_scaling(np.log([2, 3]))[0]([[1, 5]])
    assert_allclose(np.column_stack(scaled), [[2, 15, np.log(6)]])


def test_alternating_masks_mix_everything_and_equal_masks_leave_half_untouched():
    def flow(masks):
        return nf.stack([nf.affine_coupling(m, lambda z1: (np.sin(z1), z1)) for m in masks])[0]

    z, (even, odd) = np.array([[0.5, 1.0]]), nf.alternating_masks(2, 2)
    assert nf.autograd_jacobian(lambda z: flow([even, odd])(z)[0], z).all()
    assert ((flow([even, even])(z)[0] == z) == even).all()
