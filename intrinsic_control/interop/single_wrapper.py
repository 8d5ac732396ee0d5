"""Adds a bonus to the rewards of one Gymnasium environment."""

from typing import Any, NoReturn

from intrinsic_control._core import checks
from intrinsic_control.envs import spaces
from intrinsic_control.interop import vector_envs
from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.interop.stepwise import RELABELLING, Stepwise
from intrinsic_control.interop.weighting import Weight, Weighted
from intrinsic_control.types import Bonus

checks.extra("gymnasium")
from gymnasium import Env, Wrapper  # noqa: E402


class BonusWrapper(Weighted, Wrapper):
    """What `AddBonus` makes of a single environment."""

    def __init__(
        self,
        env: Env,
        bonus: str | Bonus,
        *,
        weight: Weight = "auto",
        update_every: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(env)
        self.weight = weight
        specs = spaces.to_spec((env.observation_space, env.action_space))
        size = env.get_wrapper_attr("stack_size") if env.has_wrapper_attr("stack_size") else 1
        settings = vector_envs.with_stack(settings, specs[0], size)
        self.bonus = NumpyBonus(bonus, *specs, num_envs=1, **settings)
        self._stepwise = Stepwise(self.bonus, (), update_every)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        self._stepwise.see(obs)
        self.bonus.end_episodes()
        return obs, info

    def compute_reward(self, *given: Any, **named: Any) -> NoReturn:
        raise checks.UsageError(RELABELLING)

    def step(self, action: Any) -> Any:
        self._stepwise.play(action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        score = self._stepwise.score(obs, [bool(terminated or truncated)]).item()
        info = {"raw_reward": reward, **info, "bonus": score}
        return obs, float(reward) + self._weight_for(reward) * score, terminated, truncated, info
