"""Neural networks as `(init, apply)` pairs."""

from intrinsic_control.networks.conv_encoder import conv_encoder, feature_maps, without_background
from intrinsic_control.networks.lstm_policy import lstm_policy
from intrinsic_control.networks.mlp import mlp

__all__ = ["conv_encoder", "feature_maps", "lstm_policy", "mlp", "without_background"]
