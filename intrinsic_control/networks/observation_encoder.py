"""The encoder that bonuses use unless they are given another."""

from intrinsic_control import checks
from intrinsic_control.networks.conv_encoder import conv_encoder
from intrinsic_control.networks.mlp import mlp
from intrinsic_control.types import Array, Network, Tree

_SMALLEST_FRAME = 16
_SMALLEST_GREY_FRAME = 48  # With two axes, anything smaller is more likely a table than a picture.


def is_frame(shape: tuple[int, ...]) -> bool:
    """Whether one observation is a picture [H, W, C]; smaller grids count as vectors."""
    if len(shape) != 3:
        return False
    if shape[0] < _SMALLEST_FRAME <= min(shape[1:]):
        raise checks.UsageError(
            f"frames have shape {shape}, with their channels first; expected [H, W, C], "
            f"which is {(*shape[1:], shape[0])}"
        )
    return min(shape[:2]) >= _SMALLEST_FRAME


def observation_encoder(size: int, *, width: int = 256) -> Network:
    """[N, ...] -> [N, size]: `conv_encoder` for frames of 16 x 16 or more, and otherwise one hidden
    layer of `width`. The output is linear."""
    for_frames, for_vectors = conv_encoder(width=size), mlp((width,), size, output_variance=1.0)

    def shaped(obs: Array) -> Array:
        if obs.ndim == 3 and min(obs.shape[1:]) >= _SMALLEST_GREY_FRAME:
            return obs[..., None]
        return obs if is_frame(obs.shape[1:]) else obs.reshape(len(obs), -1)

    def init(key: Array, obs: Array) -> Tree:
        obs = shaped(obs)
        return (for_frames if obs.ndim == 4 else for_vectors).init(key, obs)

    def apply(params: Tree, obs: Array) -> Array:
        obs = shaped(obs)
        if obs.ndim == 4:
            return for_frames.apply(params, obs).activations["hidden"]
        return for_vectors.apply(params, obs)

    return Network(init, apply)
