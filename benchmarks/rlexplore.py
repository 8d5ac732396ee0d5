"""Sets RLeXplore's bonuses up for `bonus_speed`."""

import importlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest import mock

import gymnasium
import jax
import numpy as np
import torch
from torch import nn

from intrinsic_control.types import Transition


def score_and_update(
    name: str, space: Any, num_actions: int, size: int, steps: Transition
) -> Callable[[], Any]:
    reward = importlib.import_module("rllte.xplore.reward")
    encoder = importlib.import_module("rllte.xplore.reward.model").ObservationEncoder
    build = encoder.__init__

    def with_our_layers(self: Any, obs_shape: Any, latent_dim: int, **settings: Any) -> None:
        build(self, obs_shape, latent_dim, **settings)
        if len(obs_shape) == 3:
            self.trunk = nn.Sequential(
                *(nn.Conv2d(4, 16, 8, stride=4, padding=2), nn.ReLU()),
                *(nn.Conv2d(16, 32, 4, stride=2, padding=2), nn.ReLU()),
                *(nn.Flatten(), nn.Linear(32 * 11 * 11, latent_dim)),
            )

    envs = SimpleNamespace(
        observation_space=space,
        action_space=gymnasium.spaces.Discrete(num_actions),
        unwrapped=SimpleNamespace(num_envs=steps.reward.shape[1]),
    )
    kind = getattr(reward, name)
    base = importlib.import_module("rllte.common.prototype").BaseReward
    # The second patch skips only the random play that would prime its observation statistics.
    with (
        mock.patch.object(encoder, "__init__", with_our_layers),
        mock.patch.object(base, "init_normalization"),
    ):
        module = kind(envs, latent_dim=size)
    module.mrs = 5.0  # Its NGU reads this default, but never stores it.

    tensors = jax.tree.map(lambda x: torch.as_tensor(np.array(x, np.float32)), steps)
    names = "observations", "actions", "rewards", "next_observations", "terminateds", "truncateds"
    samples = dict(zip(names, tensors, strict=True))

    def call() -> Any:
        if kind.watch is not base.watch:
            for time in range(len(steps.reward)):
                module.watch(**{name: tensor[time] for name, tensor in samples.items()})
        return module.compute(samples, sync=True)

    return call
