"""A Gymnasium environment whose actions are options, for another library's manager."""

from collections.abc import Callable, Sequence
from typing import Any

from intrinsic_control._core import checks
from intrinsic_control.envs import host_arrays
from intrinsic_control.interop import vector_envs
from intrinsic_control.interop.gymnasium_env import to_space
from intrinsic_control.interop.trained import TrainedPolicy
from intrinsic_control.types import Discrete

checks.extra("gymnasium")
import gymnasium  # noqa: E402


class OptionEnv(gymnasium.Wrapper):
    """Each step runs one option for `steps` steps of `env`, or until the episode ends.

    It pays the option's discounted return. `info` is that of the option's last step, with its
    "duration" k and its "discount" γᵏ, for a learner that treats it as an SMDP.

    Args:
        options: a hierarchy from `load_policy`, whose manager's goals become the actions; or a
            function (obs) -> action for each option.
        terminate: (option, obs, info) -> whether an option ends early, with this step.
        discount: γ, per step within an option.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        options: TrainedPolicy | Sequence[Callable[[Any], Any]],
        *,
        steps: int,
        terminate: Callable[[Any, Any, dict[str, Any]], bool] | None = None,
        discount: float = 1.0,
    ) -> None:
        if not vector_envs.is_single(env):
            raise checks.UsageError("env must be a single Gymnasium environment")
        super().__init__(env)
        checks.count(steps=steps)
        checks.in_range(0, 1, discount=discount)
        if isinstance(options, TrainedPolicy):
            if options.option_spec is None:
                raise checks.UsageError("this policy is no hierarchy with options to choose from")
            self._spec = options.option_spec
        elif isinstance(options, Sequence) and options and all(map(callable, options)):
            self._spec = Discrete(len(options))
        else:
            raise checks.UsageError("options must come from load_policy, or be a list of functions")
        self.action_space, self.options = to_space(self._spec), options
        self._actions = host_arrays.Conformer(self._spec, "action")
        self._steps, self._terminate, self._discount = steps, terminate, discount
        self._last: tuple[Any, float] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        if isinstance(self.options, TrainedPolicy):
            self.options.reset(seed=seed)
        self._last = obs, 0.0
        return obs, info

    def step(self, action: Any) -> Any:
        if self._last is None:
            raise checks.UsageError("call reset before the first step")
        self._actions.leaves(action, ())
        (obs, reward), total, duration = self._last, 0.0, 0
        while True:
            if isinstance(self.options, TrainedPolicy):
                control = self.options.act(obs, reward, option=action, anew=duration == 0)
            else:
                control = self.options[int(action)](obs)
            obs, paid, terminated, truncated, info = self.env.step(control)
            reward = float(paid)
            total, duration = total + self._discount**duration * reward, duration + 1
            ends = terminated or truncated or duration == self._steps
            if ends or (self._terminate and self._terminate(action, obs, info)):
                break
        self._last = obs, reward
        info = {**info, "duration": duration, "discount": self._discount**duration}
        return obs, total, terminated, truncated, info
