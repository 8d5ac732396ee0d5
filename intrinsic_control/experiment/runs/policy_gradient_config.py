"""The settings of a script that learns from frames by A2C or PPO."""

import math
from dataclasses import dataclass
from functools import partial

import optax

from intrinsic_control import learners
from intrinsic_control._core import checks
from intrinsic_control.experiment.runs.pixel_config import PixelConfig
from intrinsic_control.types import Learner, Scalar


@dataclass(frozen=True, kw_only=True)
class PolicyGradientConfig(PixelConfig):
    """A `PixelConfig` with the settings of A2C and PPO."""

    learner: str = "a2c"
    """a2c or ppo."""
    bptt: int = 20
    """The steps between updates, through which gradients flow."""
    learning_rate: float = 7e-4
    cool_after: int | None = None
    """The step from which the learning rate is a tenth."""
    discount: float = 0.99
    gae_lambda: float = 0.95
    entropy_weight: float = 0.01
    epochs: int = 4
    """Of PPO."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("learner", ["a2c", "ppo"])
        checks.count(bptt=self.bptt, cool_after=1 if self.cool_after is None else self.cool_after)
        checks.positive(learning_rate=self.learning_rate)

    def make_learner(self, *, max_norm: float, entropy_weight: Scalar | None = None) -> Learner:
        """With Adam, and gradients clipped to `max_norm`. Advantages are not standardized, which
        would blow up the noise before the first rewards."""
        adam = optax.adam(self.learning_rate, eps=1e-5 if self.learner == "ppo" else 1e-8)
        steps = [optax.clip_by_global_norm(max_norm), adam]
        if self.cool_after:
            drop = optax.piecewise_constant_schedule(1.0, {self.cool_after: 0.1})
            steps.append(learners.scale_by_env_steps(drop))
        ppo = partial(learners.ppo, epochs=self.epochs, minibatches=math.gcd(4, self.num_envs))
        return (learners.a2c if self.learner == "a2c" else ppo)(
            optax.chain(*steps),
            discount=self.discount,
            gae_lambda=self.gae_lambda,
            entropy_weight=self.entropy_weight if entropy_weight is None else entropy_weight,
            standardize_advantages=False,
        )
