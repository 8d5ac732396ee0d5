"""Sets RLeXplore's bonuses up for the benchmarks."""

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


def _made(name: str, space: Any, num_actions: int, num_envs: int, **settings: Any) -> Any:
    envs = SimpleNamespace(
        observation_space=space,
        action_space=gymnasium.spaces.Discrete(num_actions),
        unwrapped=SimpleNamespace(num_envs=num_envs),
    )
    base = importlib.import_module("rllte.common.prototype").BaseReward
    # This skips only the random play that would prime its observation statistics.
    with mock.patch.object(base, "init_normalization"):
        module = getattr(importlib.import_module("rllte.xplore.reward"), name)(envs, **settings)
    module.mrs = 5.0  # Its NGU reads this default, but never stores it.
    return module


def for_training(name: str, space: Any, num_actions: int, num_envs: int, weight: float) -> Any:
    """On standardized vectors, as ours are; its convolutions need larger frames."""
    flat = gymnasium.spaces.flatten_space(space)
    return _made(name, flat, num_actions, num_envs, beta=weight, obs_norm_type="rms")


def score_and_update(
    name: str, space: Any, num_actions: int, size: int, steps: Transition
) -> Callable[[], Any]:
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

    with mock.patch.object(encoder, "__init__", with_our_layers):
        module = _made(name, space, num_actions, steps.reward.shape[1], latent_dim=size)
    base = importlib.import_module("rllte.common.prototype").BaseReward

    tensors = jax.tree.map(lambda x: torch.as_tensor(np.array(x, np.float32)), steps)
    names = "observations", "actions", "rewards", "next_observations", "terminateds", "truncateds"
    samples = dict(zip(names, tensors, strict=True))

    def call() -> Any:
        if type(module).watch is not base.watch:
            for time in range(len(steps.reward)):
                module.watch(**{name: tensor[time] for name, tensor in samples.items()})
        return module.compute(samples, sync=True)

    return call
