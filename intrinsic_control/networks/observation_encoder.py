"""The encoder that bonuses use unless they are given another."""

from intrinsic_control import checks
from intrinsic_control.networks.conv_encoder import conv_encoder
from intrinsic_control.networks.mlp import mlp
from intrinsic_control.types import Array, Network, Tree

_SMALLEST_FRAME = 16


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

    def init(key: Array, obs: Array) -> Tree:
        if is_frame(obs.shape[1:]):
            return for_frames.init(key, obs)
        return for_vectors.init(key, obs.reshape(len(obs), -1))

    def apply(params: Tree, obs: Array) -> Array:
        if is_frame(obs.shape[1:]):
            return for_frames.apply(params, obs).activations["hidden"]
        return for_vectors.apply(params, obs.reshape(len(obs), -1))

    return Network(init, apply)
