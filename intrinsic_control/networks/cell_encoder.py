"""A torso for symbolic observations: grids of cells round an agent, and vectors."""

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, observations, trees
from intrinsic_control._core.specs import Spec
from intrinsic_control.networks import dense
from intrinsic_control.types import Array, Box, Network, Tree

_KNOTS = np.array([0, 0.1, 0.2, 0.3, 0.5, 0.7, 1], np.float32)  # Small counts differ the most.
_READS = 2


def cell_encoder(
    observation_spec: Tree, *, width: int = 256, depth: int = 2, cell_size: int = 8
) -> Network:
    """Maps a batch of observations to [N, width], through `depth` layers with layer norm.

    An array [H, W, C] is a grid. Its cells share one linear embedding of `cell_size`. The middle
    3 × 3 cells are also read as they are, and through attention that the vectors steer. In the
    vectors, categories are one-hot, and a number with bounds is encoded piecewise linearly
    (Gorishniy et al., 2022).
    """
    checks.count(width=width, depth=depth, cell_size=cell_size)
    specs, reader = jax.tree.leaves(observation_spec), observations.reader(observation_spec)

    def split(obs: Tree) -> tuple[list[Array], Array]:
        leaves = jax.tree.leaves(reader.one_hot(obs) if reader else obs)
        pairs = list(zip(specs, leaves, strict=True))
        vectors = [_encoded(spec, x) for spec, x in pairs if x.ndim != 4]
        grids = [x.astype(jnp.float32) for _, x in pairs if x.ndim == 4]
        return grids, trees.flatten(vectors or jnp.ones(len(leaves[0])))

    def inputs(params: Tree, obs: Tree) -> tuple[Array, list[Array]]:
        """Those without parameters are apart, so that no gradient is computed for them."""
        grids, vector = split(obs)
        learned = []
        for own, grid in zip(params["grids"], grids, strict=True):
            near = _middle(grid)
            focus = dense.apply(own["attention"], vector).reshape(len(grid), _READS, -1)
            read = (jax.nn.softmax(4 * focus)[..., None] * near[:, None]).sum(2)
            learned += [jax.lax.collapse(grid, 0, 3) @ own["embedding"], read]
        fixed = trees.flatten([*map(_middle, grids), vector])
        return fixed, [x.reshape(len(fixed), -1) for x in learned]

    def init(key: Array, obs: Tree) -> Tree:
        grids, vector = split(obs)
        keys = iter(jax.random.split(key, 4 * len(grids) + depth))

        def for_grid(grid: Array) -> Tree:
            places, channels = _middle(grid).shape[1:]
            embedding = 0.3 * jax.random.normal(next(keys), (channels, cell_size), jnp.float32)
            attention = dense.init(next(keys), vector.shape[1], _READS * places)
            return {"embedding": embedding, "attention": attention}

        params = {"grids": list(map(for_grid, grids))}
        sizes = [x.shape[1] for x in jax.tree.leaves(jax.eval_shape(inputs, params, obs))]
        norm = len(sizes) ** -0.5
        return params | {
            "first": [dense.init(next(keys), size, width, norm=norm) for size in sizes],
            "later": [dense.init(next(keys), width, width) for _ in range(depth - 1)],
        }

    def apply(params: Tree, obs: Tree) -> Array:
        parts = map(
            dense.apply_mixed,
            params["first"],
            jax.tree.leaves(inputs(params, obs)),
            strict=True,
        )
        x = dense.normalized_relu(jax.tree.reduce(jnp.add, list(parts)))
        for layer in params["later"]:
            x = dense.normalized_relu(dense.apply_mixed(layer, x))
        return x

    return Network(init, apply)


def _middle(grid: Array) -> Array:
    """[N, H, W, C] -> [N, at most 9, C]"""
    rows, columns = (slice(max(size // 2 - 1, 0), size // 2 + 2) for size in grid.shape[1:3])
    return jax.lax.collapse(grid[:, rows, columns], 1, 3)


def _encoded(spec: Spec, x: Array) -> Array:
    if not isinstance(spec, Box) or x.dtype == bool:
        return x
    x = trees.flatten(x)
    low, high = (
        np.broadcast_to(np.float32(y), spec.shape).reshape(1, -1) for y in (spec.low, spec.high)
    )
    if not np.all((np.abs(low) < 1e30) & (np.abs(high) < 1e30) & (low < high)):
        return jnp.sign(x) * jnp.log1p(jnp.abs(x))
    share = ((x - low) / (high - low))[..., None]
    return jnp.clip((share - _KNOTS[None, None, :-1]) / np.diff(_KNOTS)[None, None], 0, 1)
