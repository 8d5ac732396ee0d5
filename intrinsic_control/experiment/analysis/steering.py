"""Measures how much control a worker has gained: whether its goals change what it does."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.experiment.training import compilation, rollout
from intrinsic_control.experiment.training.evaluation import (
    MAX_STEPS,
    Evaluator,
    cut_short,
    evaluate,
)
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.options import Hierarchy, OptionStep, random_manager
from intrinsic_control.options.executor import option_step
from intrinsic_control.types import Array, Env, Policy, Tree


class Steering(NamedTuple):
    """What each goal paid, when it was commanded and when it was not."""

    commanded: Array
    """[goals]: the mean reward per step for goal k while k is commanded; NaN if it never was."""
    otherwise: Array
    """[goals]: the same while another goal is commanded."""

    @property
    def ratio(self) -> Array:
        """Σ commanded / Σ otherwise: about 1 for a worker that ignores its goal."""
        seen = ~jnp.isnan(self.commanded + self.otherwise)
        return jnp.sum(self.commanded, where=seen) / jnp.sum(self.otherwise, where=seen)


def measure_steering(
    key: Array,
    env: Env,
    policy: Hierarchy,
    params: Tree,
    *,
    goal_rewards: Callable[[OptionStep], Array],
    steps: int,
) -> Steering:
    """Plays `steps` steps in every environment, under goals that are drawn uniformly.

    The manager is set aside, since one that commands whatever is about to change anyway would
    make any worker look obedient.

    Args:
        goal_rewards: (step) -> [goals], what each goal would pay for one step of one environment.
    """
    checks.count(steps=steps)
    start_key, steps_key = jax.random.split(key)

    def payouts(before: rollout.Actor, after: rollout.Actor) -> Array:
        step = option_step(
            before.carry, before.timestep, after.carry.features, hide_goal=policy.hide_goal
        )
        return jax.vmap(goal_rewards)(step)

    shapes = jax.eval_shape(lambda: rollout.start(start_key, env, policy, params))
    paid = jax.eval_shape(payouts, shapes, shapes)
    checks.shape((env.num_envs, None), goal_rewards=paid)
    num_goals = paid.shape[1]
    policy = policy.rebuilt(manager=random_manager(num_goals))

    def once(actor: rollout.Actor, key: Array) -> tuple[rollout.Actor, tuple[Array, Array]]:
        next_actor = rollout.step(key, env, policy, params, actor)[0]
        commanded = jax.nn.one_hot(actor.carry.goal, num_goals)
        cases = jnp.stack([commanded, 1 - commanded]) * (actor.carry.elapsed > 0)[None, :, None]
        return next_actor, ((cases * payouts(actor, next_actor)[None]).sum(1), cases.sum(1))

    # A step is scored when the next action is chosen, hence one more.
    first = rollout.start(start_key, env, policy, params)
    totals, counts = jax.lax.scan(once, first, jax.random.split(steps_key, steps + 1))[1]
    return Steering(*(totals.sum(0) / counts.sum(0)))


def control_scores(
    make_env: Callable[..., Env],
    policy: Policy,
    goal_rewards: Callable[[OptionStep], Array],
    *,
    num_envs: int = 100,
    steering_steps: int = 1280,
    max_steps: int = MAX_STEPS,
    compact: bool = False,
) -> Evaluator:
    """An evaluator for `experiment.run`, which plays in `make_env(num_envs=num_envs)`.

    To the summary it adds "evaluation_return", the mean of "evaluation_returns" from one fresh
    episode per environment, and for a hierarchy "steering", the ratio of `measure_steering`,
    with the rewards behind it. `max_steps` and `compact` are those of `evaluate`.
    """

    def scores(key: Array, state: TrainState, *, final: bool) -> dict[str, Any]:
        if not final:
            return {}
        with closing(make_env(num_envs=num_envs)) as env:
            play = partial(evaluate, key, env, policy, max_steps=max_steps, compact=compact)
            played = compilation.jit(play)(state.params)
            found: dict[str, Any] = {"evaluation_return": float(played.episode_return.mean())}
            found["evaluation_returns"] = played.episode_return.tolist()
            found |= cut_short(played.cut)
            if isinstance(policy, Hierarchy):
                measure = partial(measure_steering, goal_rewards=goal_rewards, steps=steering_steps)
                steering = compilation.jit(partial(measure, key, env, policy))(state.params)
                found["steering"] = float(steering.ratio) if jnp.isfinite(steering.ratio) else None
                for name, means in jax.device_get(steering)._asdict().items():
                    found[name] = [None if np.isnan(x) else round(float(x), 3) for x in means]
        return found

    return scores
