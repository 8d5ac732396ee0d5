import numpy as np

from intrinsic_control._core import moments


def test_batches_of_any_size_give_the_moments_of_all_the_data():
    data = np.random.default_rng(0).normal([100.0, -3.0], [0.5, 7.0], size=(200, 2))
    state = moments.init((2,))
    for batch in np.split(data, [1, 30, 31]):
        state = moments.update(state, batch)
    expected = (data - data.mean(0)) / data.std(0)
    np.testing.assert_allclose(moments.standardize(state, data), expected, atol=1e-3)


def test_constant_data_standardise_to_zero():
    data = np.full(3, 2.0)
    assert moments.standardize(moments.update(moments.init(), data), data).tolist() == [0, 0, 0]


def test_memory_caps_the_weight_of_the_past():
    state = moments.update(moments.init(), np.zeros(1000))
    assert moments.update(state, np.ones(10), memory=10).mean == 0.5
