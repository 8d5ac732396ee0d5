"""Neural networks as `(init, apply)` pairs."""

from intrinsic_control._core.observations import is_frame
from intrinsic_control.networks.cell_encoder import cell_encoder
from intrinsic_control.networks.conv_encoder import conv_encoder, feature_maps, without_background
from intrinsic_control.networks.feudal import directed_worker, with_latent_state
from intrinsic_control.networks.grid_encoder import grid_encoder, has_grid
from intrinsic_control.networks.lstm_policy import lstm_policy
from intrinsic_control.networks.mlp import mlp
from intrinsic_control.networks.mlp_policy import mlp_policy
from intrinsic_control.networks.nnx_adapter import from_nnx
from intrinsic_control.networks.observation_encoder import observation_encoder
from intrinsic_control.networks.policy_encoder import has_frames, normalizer, policy_encoder

__all__ = [
    "cell_encoder",
    "conv_encoder",
    "directed_worker",
    "feature_maps",
    "from_nnx",
    "grid_encoder",
    "has_frames",
    "has_grid",
    "is_frame",
    "lstm_policy",
    "mlp",
    "mlp_policy",
    "normalizer",
    "observation_encoder",
    "policy_encoder",
    "with_latent_state",
    "without_background",
]
