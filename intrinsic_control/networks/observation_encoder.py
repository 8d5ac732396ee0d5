"""The bonuses' default encoder, which suits the shape of its input."""

import jax
import jax.numpy as jnp

from intrinsic_control._core import observations
from intrinsic_control._core.moments import Standardized
from intrinsic_control.networks.conv_encoder import conv_encoder
from intrinsic_control.networks.mlp import mlp
from intrinsic_control.types import Array, Network, Tree


def observation_encoder(size: int, *, width: int = 256) -> Network:
    """[N, ...] -> [N, size]: `conv_encoder` for frames of 16 x 16 or more and for stacks of them,
    and otherwise one hidden layer of `width`. The output is linear. For a tuple of such arrays it
    is the sum of their own encoders' outputs."""
    for_frames, for_vectors = conv_encoder(width=size), mlp((width,), size, output_variance=1.0)

    def init(key: Array, obs: Tree) -> Tree:
        if isinstance(obs, tuple):
            return list(map(init, jax.random.split(key, len(obs)), obs, strict=True))
        grey = obs.ndim == 3 and min(obs.shape[1:]) >= observations.SMALLEST_GREY_FRAME
        if grey or observations.is_frame(obs.shape[1:]) or observations.is_stack(obs.shape[1:]):
            return for_frames.init(key, observations.as_frames(obs))
        return for_vectors.init(key, obs.reshape(len(obs), -1))

    def apply(params: Tree, obs: Tree) -> Array:
        if isinstance(obs, tuple):
            return (
                jax.tree.reduce(jnp.add, list(map(apply, params, obs, strict=True)))
                / len(obs) ** 0.5
            )
        if "convolutions" in params:
            frames = obs if isinstance(obs, Standardized) else observations.as_frames(obs)
            return for_frames.apply(params, frames).activations["hidden"]
        return for_vectors.apply(params, jnp.asarray(obs).reshape(len(obs), -1))

    vars(apply)["takes_standardized"] = apply  # Wrappers copy attributes, so it names itself.
    return Network(init, apply)
