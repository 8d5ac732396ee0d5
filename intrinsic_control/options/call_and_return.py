"""A manager picks a goal, and a worker follows it until the option ends."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, encoding, masks, observations, trees
from intrinsic_control.options.terminations import LearnedTermination, OptionStep, Termination
from intrinsic_control.types import Array, Network, Policy, Scalar, TimeStep, Tree


class OptionCarry(NamedTuple):
    """Every leaf is [B, ...]."""

    manager: Tree
    worker: Tree
    goal: Tree
    elapsed: Array
    """0 before the first decision."""
    option_return: Array
    obs: Tree
    features: Tree


class OptionExtras(NamedTuple):
    """What a hierarchy notes at each step."""

    goal: Tree
    """The goal that this step's action follows."""
    decided: Array
    """Whether the manager chose that goal at this step."""
    length: Array
    """Where `decided`, the steps of the option that has just ended; 0 if there was none."""
    option_return: Array
    """Where `decided`, the return of that option."""
    manager: Tree
    """The manager's extras, which mean something only where `decided`."""
    worker: Tree
    activations: Tree
    """The encoder's."""
    told: TimeStep
    """What the worker was shown."""


@dataclass(frozen=True)
class Hierarchy(Policy):
    """A policy that also names its parts, for learners."""

    encoder: Network
    manager: Policy
    worker: Policy
    discount: Scalar
    worker_reward: Callable[[OptionStep], Array]
    move_goal: Callable[[OptionStep], Tree]
    terminate: Termination | LearnedTermination
    succeed: Termination | None
    initiation: Callable[[Tree], Array] | None
    subepisodes: bool
    rebuilt: Callable[..., "Hierarchy"]
    """`call_and_return` again, with the arguments given in place of this one's."""


def call_and_return(
    *,
    manager: Policy,
    worker: Policy,
    terminate: Termination | LearnedTermination,
    succeed: Termination | None = None,
    initiation: Callable[[Tree], Array] | None = None,
    subepisodes: bool = False,
    worker_reward: Callable[[OptionStep], Array] = lambda step: step.reward,
    move_goal: Callable[[OptionStep], Tree] = lambda step: step.goal,
    encoder: Network = encoding.IDENTITY,
    target_encoder: bool = False,
    discount: Scalar = 1.0,
) -> Hierarchy:
    """Joins two policies into one, with a clock for each environment.

    An option ends when `terminate` says so or the episode ends. Only there does the manager act,
    and only there does its carry change. The parameters are a dict of "encoder",
    "manager", "worker" and perhaps "target" and "termination".

    Args:
        manager: its action is a goal. It sees the embedding, and as its reward the return of the
            option that has just ended; `info["succeeded"]` says how that ended.
        worker: sees {"obs": embedding, "goal": goal}, with the old goal in `final_obs`. Its carry
            lasts across goals.
        terminate: (key, step) -> whether the option ends with this step, for one environment.
        succeed: the same, for an end that completes the worker's task: to the worker, its episode
            has terminated.
        initiation: (obs) -> which discrete goals may begin, for one environment. The manager then
            sees `Restricted(embedding, mask)`.
        subepisodes: show the worker every end of an option as the end of an episode. A worker
            that is a hierarchy then ends its own option too.
        worker_reward: (step) -> the reward that the worker sees, for one environment.
        move_goal: (step) -> the goal after that step, for goals that are relative to the agent.
        encoder: shared by both levels; see `encoding`.
        target_encoder: take the features from "target", a copy of the encoder's parameters.
        discount: per step, within an option's return.
    """
    checks.in_range(0, 1, discount=discount)
    checks.network(encoder=encoder)

    def perceive(params: Tree, timestep: TimeStep) -> tuple[TimeStep, encoding.Encoding]:
        seen, encoded = encoding.encode_timestep(encoder, params["encoder"], timestep)
        if target_encoder:
            features = encoding.encode(encoder, params["target"], timestep.obs).features
            encoded = encoded._replace(features=features)
        return seen, encoded

    def for_manager(seen: TimeStep, timestep: TimeStep, success: Array | None = None) -> TimeStep:
        obs = manager_view(initiation, seen.obs, timestep.obs)
        final_obs = manager_view(initiation, seen.final_obs, timestep.final_obs)
        seen = observations.shown(seen, obs, final_obs, acts=False)
        succeeded = jnp.zeros_like(seen.done) if success is None else success
        return seen._replace(info={**seen.info, "succeeded": succeeded})

    def for_worker(
        params: Tree, seen: TimeStep, asked: TimeStep, goal: Tree, old_goal: Tree
    ) -> TimeStep:
        goal_spec = manager.action_spec(params["manager"], asked)
        if goal_spec is None:
            goal_spec = observations.plain_spec(goal)
        return observations.shown(
            seen,
            {"obs": seen.obs, "goal": goal},
            {"obs": seen.final_obs, "goal": old_goal},
            spec={"obs": observations.spec_of(seen), "goal": goal_spec},
        )

    def endings(key: Array, params: Tree, step: OptionStep, seen: TimeStep) -> tuple[Array, Array]:
        keys = jax.random.split(key, len(step.reward))
        if isinstance(terminate, LearnedTermination):
            logit = terminate.logit(params["termination"], seen.obs, step.goal)
            ends = jax.random.bernoulli(key, jax.nn.sigmoid(logit))
        else:
            ends = _one_each("terminate", jax.vmap(terminate)(keys, step)).astype(bool)
        success = jax.vmap(succeed)(keys, step) if succeed else jnp.zeros_like(ends)
        return ends, _one_each("succeed", success).astype(bool) & (step.elapsed > 0)

    def no_decision(key: Array, params: Tree, carry: Tree, seen: TimeStep) -> Tree:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(manager.act, key, params, carry, seen))

    def start(
        key: Array, params: Tree, seen: TimeStep, timestep: TimeStep
    ) -> tuple[Tree, TimeStep]:
        """The manager's first carry, and what the worker sees before any decision."""
        asked = for_manager(seen, timestep)
        carry = manager.initial_carry(key, params["manager"], asked)
        goal = no_decision(key, params["manager"], carry, asked)[1]
        return carry, for_worker(params, seen, asked, goal, goal)

    def action_spec(params: Tree, timestep: TimeStep) -> Tree:
        told = start(jax.random.key(0), params, perceive(params, timestep)[0], timestep)[1]
        return worker.action_spec(params["worker"], told)

    def init(key: Array, timestep: TimeStep) -> Tree:
        encoder_key, manager_key, worker_key = jax.random.split(key, 3)
        params = {"encoder": encoding.init(encoder, encoder_key, timestep.obs)}
        if target_encoder:
            params["target"] = jax.tree.map(jnp.copy, params["encoder"])
        seen, _ = perceive(params, timestep)
        if isinstance(terminate, LearnedTermination):
            params["termination"] = terminate.init(
                jax.random.fold_in(manager_key, 1), seen.obs, observations.spec_of(seen)
            )
        params["manager"] = manager.init(manager_key, for_manager(seen, timestep))
        _, told = start(manager_key, params, seen, timestep)
        return {**params, "worker": worker.init(worker_key, told)}

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> OptionCarry:
        manager_key, worker_key = jax.random.split(key)
        seen, encoded = perceive(params, timestep)
        manager_carry, told = start(manager_key, params, seen, timestep)
        return OptionCarry(
            manager=manager_carry,
            worker=worker.initial_carry(worker_key, params["worker"], told),
            goal=told.obs["goal"],
            elapsed=jnp.zeros(timestep.reward.shape, jnp.int32),
            option_return=jnp.zeros(timestep.reward.shape, jnp.float32),
            # Copies, since a caller that donates its state may not hold one buffer twice.
            obs=jax.tree.map(jnp.copy, timestep.obs),
            features=jax.tree.map(jnp.copy, encoded.features),
        )

    @jax.jit  # An eager call would otherwise compile its branches anew each time.
    def act(
        key: Array, params: Tree, carry: OptionCarry, timestep: TimeStep
    ) -> tuple[OptionCarry, Tree, OptionExtras]:
        end_key, manager_key, worker_key = jax.random.split(key, 3)
        seen, encoded = perceive(params, timestep)
        running = carry.elapsed > 0
        step = option_step(carry, timestep, encoded.features)
        reward = _one_each("worker_reward", jax.vmap(worker_reward)(step))
        ends, success = endings(end_key, params, step, seen)
        decided = ends | success | timestep.done | ~running
        earned = jnp.where(
            running, discount ** (carry.elapsed - jnp.float32(1)) * timestep.reward, 0.0
        )
        option_return = (carry.option_return + earned).astype(jnp.float32)

        shown = for_manager(seen._replace(reward=option_return), timestep, success)
        asked = manager_key, params["manager"], carry.manager, shown
        manager_carry, goal, manager_extras = jax.lax.cond(
            trees.anywhere(decided), manager.act, no_decision, *asked
        )
        old_goal = jax.tree.map(
            lambda x, moved: moved.astype(x.dtype), goal, jax.vmap(move_goal)(step)
        )
        manager_carry, goal = trees.select(
            decided, (manager_carry, goal), (carry.manager, old_goal)
        )

        told = for_worker(params, seen, shown, goal, old_goal)
        told = told._replace(reward=jnp.where(running, reward, 0.0).astype(jnp.float32))
        cut = told.truncated | (subepisodes & running & decided & ~told.terminated)
        told = told._replace(terminated=told.terminated | success, truncated=cut & ~success)
        worker_carry, action, worker_extras = worker.act(
            worker_key, params["worker"], carry.worker, told
        )
        extras = OptionExtras(
            goal=goal,
            decided=decided,
            length=carry.elapsed,
            option_return=option_return,
            manager=manager_extras,
            worker=worker_extras,
            activations=encoded.activations,
            told=told,
        )
        next_carry = OptionCarry(
            manager=manager_carry,
            worker=worker_carry,
            goal=goal,
            elapsed=jnp.where(decided, 0, carry.elapsed) + 1,
            option_return=jnp.where(decided, 0.0, option_return),
            obs=timestep.obs,
            features=encoded.features,
        )
        return next_carry, action, extras

    parts: dict[str, Any] = {
        "encoder": encoder,
        "manager": manager,
        "worker": worker,
        "discount": discount,
        "worker_reward": worker_reward,
        "move_goal": move_goal,
        "terminate": terminate,
        "succeed": succeed,
        "initiation": initiation,
        "subepisodes": subepisodes,
    }
    rebuilt = partial(call_and_return, target_encoder=target_encoder, **parts)

    return Hierarchy(init, initial_carry, act, rebuilt=rebuilt, action_spec=action_spec, **parts)


def option_step(carry: OptionCarry, timestep: TimeStep, features: Tree) -> OptionStep:
    """The batch of steps that led from `carry` to `timestep`, whose `obs` has `features`."""
    return OptionStep(
        obs=carry.obs,
        next_obs=timestep.final_obs,
        features=carry.features,
        next_features=trees.select(timestep.done, carry.features, features),
        goal=carry.goal,
        reward=timestep.reward,
        done=timestep.done,
        elapsed=carry.elapsed,
    )


def manager_view(initiation: Callable[[Tree], Array] | None, embedding: Tree, obs: Tree) -> Tree:
    """What a manager sees of a batch `obs`, which has this `embedding`. A mask in that is for the
    worker's actions."""
    if initiation is None:
        return masks.lifted(embedding)
    return masks.Restricted(masks.lifted(embedding), jax.vmap(initiation)(obs).astype(bool))


def _one_each(name: str, results: Array) -> Array:
    if jnp.ndim(results) != 1:
        raise checks.UsageError(f"{name} must return one number, not shape {results.shape[1:]}")
    return results
