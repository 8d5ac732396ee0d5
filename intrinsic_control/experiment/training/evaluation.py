"""Plays fresh episodes that train nothing."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, devices, trees
from intrinsic_control.experiment.training import compilation, episodes, limits, rollout, survivors
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.types import Array, ArrayLike, Env, Policy, Tree

MAX_STEPS = 30_000
"""More than the 27,000 of a whole Atari game."""
CUT = "evaluation_episodes_cut"
"""The field that counts the episodes that `evaluate` has cut short, if it has cut any."""
_FEW_EPISODES = 10_000


class Evaluator(Protocol):
    """Adds numbers, arrays or text to each report and, with `final`, to the summary."""

    def __call__(self, key: Array, state: TrainState, *, final: bool) -> dict[str, Any]: ...


class Results(NamedTuple):
    """One episode per environment; every leaf is [B, ...]."""

    episode_return: Array
    length: Array
    """In calls of `env.step`."""
    info: dict[str, Array]
    """From the episode's last step."""

    @property
    def cut(self) -> Array:
        """Whether the episode was still going on after `max_steps`."""
        return self.info[CUT]


def evaluate(
    key: Array,
    env: Env,
    policy: Policy,
    params: Tree,
    *,
    max_steps: int = MAX_STEPS,
    compact: bool = False,
) -> Results:
    """Plays exactly one episode in each environment, so short episodes get no extra weight.

    An episode that has not ended after `max_steps` calls of `env.step` is cut, and scores what it
    has earned by then. One in which the policy was shown a NaN scores NaN. Simulators outside JAX
    stop at the end of their episode, and stay so until the next `env.reset`.

    Args:
        compact: on a CPU, act only for the unfinished episodes, a few at a time. That pays for
            large networks. The policy must take a batch of any size, and treat its rows alike.
    """
    checks.count(max_steps=max_steps)
    start_key, steps_key = jax.random.split(key)
    actor = rollout.start(start_key, env, policy, params)
    results = Results(
        jnp.zeros(env.num_envs),
        jnp.zeros(env.num_envs, jnp.int32),
        actor.timestep.described(None).info,
    )

    def once(loop: tuple[rollout.Actor, Results, Array]) -> tuple[rollout.Actor, Results, Array]:
        actor, results, finished = loop
        step_key = jax.random.fold_in(steps_key, results.length.max())
        acting = survivors.acting_for(~finished, policy) if compact else policy
        actor, transition, _ = rollout.step(step_key, env, acting, params, actor)
        info = actor.timestep.described(None).info
        reward, ended = episodes.raw(actor.timestep, info)
        checks.shape((env.num_envs,), **{"the environments' reward": reward, "their end": ended})
        # A policy makes a valid choice among categories even of NaN.
        for leaf in jax.tree.leaves(transition.obs):
            if jnp.issubdtype(leaf.dtype, jnp.floating):
                reward = jnp.where(jnp.isnan(leaf).any(range(1, leaf.ndim)), jnp.nan, reward)
        latest = Results(results.episode_return + reward, results.length + 1, info)
        if env.retire:
            env.retire(finished | ended)
        return actor, trees.select(finished, results, latest), finished | ended

    first = actor, results, jnp.zeros(env.num_envs, bool)
    _, results, finished = jax.lax.while_loop(
        lambda loop: ~loop[2].all() & (loop[1].length.max() < min(max_steps, 2**31 - 1)),
        once,
        first,
    )
    return results._replace(info={**results.info, CUT: ~finished})


def cut_short(cut: ArrayLike) -> dict[str, int]:
    """An evaluator's field for `Results.cut`."""
    return {CUT: count} if (count := int(np.sum(cut))) else {}


def require_room(env: Env, policy: Policy | None = None) -> None:
    """Refuses an evaluation that is too large for the memory, before any training is spent."""
    if env.num_envs <= _FEW_EPISODES:  # Finding out takes a compilation.
        return
    what, mend = f"evaluating {env.num_envs:,} episodes at once", "evaluate fewer"
    devices.require_memory(limits.step_bytes(env), what=what, mend=mend)
    if policy and policy.init is not None and env.restorable:
        key = jax.eval_shape(jax.random.key, 0)
        params = jax.eval_shape(lambda key: policy.init(key, env.reset(key)[1]), key)
        play = compilation.jit(lambda key, params: evaluate(key, env, policy, params))
        size = limits.compiled_bytes(play.lower(key, params).compile())
        devices.require_memory(size, what=what, mend=mend)
