"""Adds a bonus to what a replay buffer of Stable-Baselines3 samples."""

from functools import partial
from typing import Any

import jax
import numpy as np
from stable_baselines3.common.preprocessing import is_image_space

from intrinsic_control._core import checks
from intrinsic_control.envs.host_arrays import to_numpy
from intrinsic_control.interop.numpy_bonus import NumpyBonus
from intrinsic_control.interop.packing import pack
from intrinsic_control.interop.weighting import Weight, Weighted
from intrinsic_control.types import Bonus, Box


def rescore_replay(
    model: Any,
    bonus: str | Bonus,
    *,
    weight: Weight = "auto",
    update_every: int = 4,
    **settings: Any,
) -> NumpyBonus:
    """Makes an off-policy `model` of Stable-Baselines3 add the bonus to each batch that it samples,
    so that no reward in replay is stale. The bonus learns from every `update_every`-th batch,
    and `weight` is as for `AddBonus`.

    `bonus` and `settings` are as for `NumpyBonus`, which this returns. It sees observations and
    actions in the environment's own units. The model's `save` and `save_replay_buffer` each keep
    it; call this again after loading a buffer that was saved without.
    """
    checks.count(update_every=update_every)
    buffer = getattr(model, "replay_buffer", None)
    if buffer is None:
        raise checks.UsageError("model has no replay buffer; for PPO or A2C, use AddBonus")
    if getattr(buffer, "n_steps", 1) > 1:
        raise checks.UsageError("n-step replay skips the steps to be scored; use AddBonus")
    seen, actions = model.observation_space, model.action_space
    if any(map(is_image_space, getattr(seen, "spaces", {"": seen}).values())):
        settings.setdefault("channels", "first")  # It has transposed them.
    scorer = NumpyBonus(bonus, seen, actions, num_envs=1, **settings)
    if scorer._compiled.per_env:
        raise checks.UsageError("this bonus remembers episodes, which replay has not; use AddBonus")
    rescoring, plain = _Rescoring(scorer, weight, update_every), type(buffer)

    def rescored(_: type, *given: Any, rescoring: _Rescoring, **named: Any) -> Any:
        return rescoring.attached(plain(*given, **named))

    # A saved model leaves out its buffer, and `load` makes another from these two.
    model.replay_buffer_class = type(plain.__name__, (plain,), {"__new__": rescored})
    model.replay_buffer_kwargs = {**model.replay_buffer_kwargs, "rescoring": rescoring}
    rescoring.attached(buffer)
    return scorer


class _Rescoring(Weighted):
    def __init__(self, bonus: NumpyBonus, weight: Weight, period: int) -> None:
        self._bonus, self.weight, self._period, self._calls = bonus, weight, period, 0

    def attached(self, buffer: Any) -> Any:
        buffer.sample = partial(self, buffer)
        return buffer

    def __call__(self, buffer: Any, batch_size: int, env: Any = None) -> Any:
        batch, bonus = type(buffer).sample(buffer, batch_size, env), self._bonus
        rows, view = (len(batch.dones),), bonus._compiled.view
        obs, action, next_obs = batch.observations, batch.actions, batch.next_observations
        if env is not None:
            obs, next_obs = map(env.unnormalize_obs, jax.tree.map(to_numpy, (obs, next_obs)))
        if isinstance(view.action_spec, Box):  # It stores them in [-1, 1].
            low, high = (np.ravel(x) for x in (view.action_spec.low, view.action_spec.high))
            action = low + (to_numpy(action) + 1) / 2 * (high - low)
        pairs = zip(view.conformers, (obs, action, next_obs), strict=True)
        row = [leaf for own, x in pairs for leaf in own.leaves(x, rows, reshape=np.reshape)]
        packed = pack([*row, to_numpy(batch.dones).ravel() > 0])
        if self._calls % self._period:
            scores = bonus._compiled.score_packed(bonus._state, packed)
        else:
            bonus._state, scores = bonus._compiled.score_and_update_packed(bonus._state, packed)
        self._calls += 1
        paid = batch.rewards.new_tensor(
            self._weight_for(batch.rewards) * np.asarray(scores)[:, None]
        )
        return batch._replace(rewards=batch.rewards + paid)
