"""A trunk for small grids of categories, such as MiniGrid's view."""

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, encoding, masks, observations
from intrinsic_control._core.normalizer import Normalizer
from intrinsic_control._core.specs import Spec
from intrinsic_control.networks import dense
from intrinsic_control.types import Array, Box, MultiDiscrete, Network, Tree

_MOST_VALUES = 256


def has_grid(observation_spec: Tree) -> bool:
    """Whether `grid_encoder` would find a grid in such observations."""
    return any(map(_is_grid, jax.tree.leaves(observation_spec)))


def grid_encoder(
    observation_spec: Tree, *, width: int = 128, depth: int = 2, cell_size: int = 8
) -> Network:
    """Maps a batch of observations to [N, width], through `depth` layers with layer norm.

    A grid is an array [H, W, C] of categories, or of integers with up to 256 values that is too
    small to be a frame. Each value of each channel has an embedding of `cell_size`, which all cells
    share, so 5 is no nearer to 6 than to 2. The other leaves are read as by `normalizer`.
    """
    checks.count(width=width, depth=depth, cell_size=cell_size)
    if not has_grid(observation_spec):
        raise checks.UsageError(f"grid_encoder finds no grid of integers in {observation_spec}")
    own = masks.removed if masks.available(observation_spec) is None else masks.inputs
    specs, scaler = jax.tree.leaves(observation_spec), Normalizer()
    grid_specs = list(filter(_is_grid, specs))
    reader = observations.reader([x for x in specs if not _is_grid(x)])

    def split(obs: Tree) -> tuple[list[Array], list[Array]]:
        leaves = jax.tree.leaves(own(obs))
        if [x.shape[1:] for x in leaves] != [tuple(x.shape) for x in specs]:
            raise checks.UsageError(
                f"grid_encoder was made for {observation_spec}, but is given the shapes "
                f"{[x.shape[1:] for x in leaves]}"
            )
        pairs = list(zip(map(_is_grid, specs), leaves, strict=True))
        return [x for is_grid, x in pairs if is_grid], [x for is_grid, x in pairs if not is_grid]

    def inputs(params: Tree, obs: Tree) -> list[Array]:
        grids, others = split(obs)
        cells = list(map(_embedded, grid_specs, params["tables"], grids, strict=True))
        return [*cells, scaler.apply(params["others"], others)] if others else cells

    def init(key: Array, obs: Tree) -> Tree:
        keys, others = iter(jax.random.split(key, 2 * len(specs) + depth)), split(obs)[1]

        def table(spec: Spec) -> Array:
            shape = spec.shape[-1], _range(spec)[1], cell_size
            return 0.3 * jax.random.normal(next(keys), shape, jnp.float32)

        params: Tree = {"tables": list(map(table, grid_specs))}
        if others:
            params["others"] = scaler.init(others, reader)
        sizes = [x.shape[1] for x in jax.eval_shape(inputs, params, obs)]
        # The grid says more than a direction or a mission, and so starts louder.
        norms = [1.0] * len(grid_specs) + [0.1] * bool(others)
        return params | {
            "first": [
                dense.init(next(keys), size, width, norm=norm)
                for size, norm in zip(sizes, norms, strict=True)
            ],
            "later": [dense.init(next(keys), width, width) for _ in range(depth - 1)],
        }

    def apply(params: Tree, obs: Tree) -> Array:
        parts = map(dense.apply, params["first"], inputs(params, obs), strict=True)
        x = dense.normalized_relu(jax.tree.reduce(jnp.add, list(parts)))
        for layer in params["later"]:
            x = dense.normalized_relu(dense.apply(layer, x))
        return x

    def observe(params: Tree, obs: Tree) -> Tree:
        others = split(obs)[1]
        return params | {"others": scaler.observe(params["others"], others)} if others else params

    return encoding.Encoder(init, apply).observing(observe)


def _is_grid(spec: Spec) -> bool:
    if len(spec.shape) != 3 or isinstance(spec, MultiDiscrete):
        return len(spec.shape) == 3
    whole = isinstance(spec, Box) and np.issubdtype(spec.dtype, np.integer)
    small = whole and np.max(spec.high) * 1.0 - np.min(spec.low) < _MOST_VALUES
    return bool(small) and not observations.is_frame(spec.shape)


def _range(spec: Tree) -> tuple[int, int]:
    """The lowest value, and how many there are."""
    low = int(np.min(spec.low))
    return low, int(np.max(spec.high)) - low + 1


def _embedded(spec: Spec, table: Array, grid: Array) -> Array:
    """A value beyond the spec's gives NaN, but for 0, which also fills unused rows."""
    values, (low, count) = grid.astype(jnp.int32).reshape(-1, len(table)), _range(spec)
    rows = values - low if low <= 0 < low + count else jnp.where(values == 0, 0, values - low)
    found = (
        own.at[row].get(mode="fill", wrap_negative_indices=False)
        for own, row in zip(table, rows.T, strict=True)
    )
    return jax.tree.reduce(jnp.add, list(found)).reshape(len(grid), -1)
