import jax
import numpy as np
import pytest

from intrinsic_control import encoding, networks
from intrinsic_control.types import Box, Discrete, MultiDiscrete

KEY = jax.random.key(0)
VIEW = Box((3, 2, 2), 1, 4, np.uint8)


def test_it_equals_dense_layers_on_one_hot_cells():
    random = np.random.default_rng(0)
    obs = {"view": random.integers(1, 5, (5, 3, 2, 2)), "way": random.integers(0, 3, 5)}
    encoder = networks.grid_encoder({"view": VIEW, "way": Discrete(3)}, width=6, depth=1)
    params = encoding.observe(encoder, jax.jit(encoder.init)(KEY, obs), obs)
    cells = np.einsum("nhwcv,cvk->nhwk", np.eye(4)[obs["view"] - 1], params["tables"][0])
    way = np.eye(3)[obs["way"]]
    inputs = cells.reshape(5, -1), (way - way.mean(0)) / np.maximum(way.std(0), 1e-9)
    x = sum(x @ layer["kernel"] for x, layer in zip(inputs, params["first"], strict=True))
    expected = np.maximum((x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True), 0)
    apply = jax.jit(encoder.apply)
    np.testing.assert_allclose(apply(params, obs), expected, atol=1e-3)

    obs["view"][0, 0, 0, 0], obs["view"][1, 2, 1, 1] = -1, 5
    obs["view"][2] = 0  # As in the unused rows of a queue.
    assert np.isnan(apply(params, obs)).all(1).tolist() == [True, True, False, False, False]


def test_what_counts_as_a_grid():
    assert networks.has_grid(VIEW) and networks.has_grid(MultiDiscrete(np.full((20, 20, 2), 9)))
    others = Box((3, 2, 2)), Box((3, 2, 2), 0, 999, np.int32), Box((16, 16, 3), 0, 255, np.uint8)
    assert not networks.has_grid((*others, Box((7, 7), 0, 9, np.uint8), Discrete(4)))
    with pytest.raises(ValueError, match="finds no grid"):
        networks.grid_encoder(others)
