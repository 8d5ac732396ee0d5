"""The executor: a manager picks a goal, and a worker follows it until the option ends.

Nested, it runs any number of levels. It works out every level's transitions as it acts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, encoding, goals, masks, observations, trees
from intrinsic_control.options.planning import PlanningManager
from intrinsic_control.options.terminations import (
    NEVER,
    LearnedTermination,
    OptionStep,
    Termination,
)
from intrinsic_control.types import Array, Network, Policy, Scalar, SMDPTransition, TimeStep, Tree


class Decision(NamedTuple):
    """How an option began."""

    obs: Tree
    goal: Tree
    extras: Tree
    """The manager's."""
    tested: Array


class OptionCarry(NamedTuple):
    """Every leaf is [B, ...]."""

    manager: Tree
    worker: Tree
    decision: Decision
    goal: Tree
    elapsed: Array
    """0 before the first decision."""
    option_return: Array
    worker_return: Array
    obs: Tree
    features: Tree


class OptionExtras(NamedTuple):
    """What a hierarchy notes at each step."""

    goal: Tree
    """The goal that this step's action follows."""
    decided: Array
    """Whether the manager chose that goal at this step."""
    option: SMDPTransition
    """Where `ended`, the manager's transition: the option that this decision has closed."""
    option_extras: Tree
    """The manager's extras when that option began."""
    worker_return: Array
    """The sum of the worker's rewards in that option."""
    manager: Tree
    """The manager's extras, which mean something only where `decided`."""
    worker: Tree
    worker_timestep: TimeStep
    action: Tree
    activations: Tree
    """The encoder's."""

    @property
    def ended(self) -> Array:
        return self.decided & (self.option.duration > 0)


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
    hide_goal: bool
    test_share: Scalar | None
    target_encoder: bool
    rebuilt: Callable[..., Hierarchy]
    """`call_and_return` again, with the arguments given in place of this one's."""


def unmoved(step: OptionStep) -> Tree:
    """The `move_goal` of goals that are absolute."""
    return step.goal


def call_and_return(
    *,
    manager: Policy,
    worker: Policy,
    terminate: Termination | LearnedTermination = NEVER,
    succeed: Termination | None = None,
    initiation: Callable[[Tree], Array] | None = None,
    subepisodes: bool = False,
    hide_goal: bool = False,
    test_share: Scalar | None = None,
    worker_reward: Callable[[OptionStep], Array] = lambda step: step.reward,
    move_goal: Callable[[OptionStep], Tree] = unmoved,
    encoder: Network = encoding.IDENTITY,
    target_encoder: bool = False,
    discount: Scalar = 1.0,
) -> Hierarchy:
    """Joins two policies into one, with a clock for each environment.

    An option ends when `terminate` says so or the episode ends. Only there does the manager act,
    and only there does its carry change. The parameters are a dict of "encoder", "manager",
    "worker" and perhaps "target" and "termination".

    Args:
        manager: its action is a goal. It sees the embedding, and as its reward the return of the
            option that has just ended; `info` has that option's "duration" and "succeeded".
        worker: sees {"obs": embedding, "goal": goal}, with the old goal in `final_obs`. Its carry
            lasts across goals.
        terminate: (key, step) -> whether the option ends with this step, for one environment.
        succeed: the same, for an end that completes the worker's task: to the worker, its episode
            has terminated.
        initiation: (obs) -> which discrete goals may begin, for one environment. The manager then
            sees `Restricted(embedding, mask)`.
        subepisodes: show the worker every end of an option as the end of an episode. A worker
            that is a hierarchy then ends its own option too.
        hide_goal: keep the manager's own goal, from the task or from a level above, out of the
            observations of the worker and of the functions given here.
        test_share: of the options are subgoal tests, in which off-policy levels below act without
            exploration (Levy et al., 2019).
        worker_reward: (step) -> the reward that the worker sees, for one environment.
        move_goal: (step) -> the goal after that step, for goals that are relative to the agent.
        encoder: shared by both levels; see `encoding`.
        target_encoder: take the features from "target", a copy of the encoder's parameters.
        discount: per step, within an option's return.
    """
    parts = dict(locals())  # The arguments, as nothing else is bound yet.
    checks.in_range(0, 1, discount=discount, test_share=0 if test_share is None else test_share)
    checks.network(encoder=encoder)
    planner = manager if isinstance(manager, PlanningManager) else None

    def below(obs: Tree) -> Tree:
        return goals.state(obs) if hide_goal else obs

    def perceive(params: Tree, timestep: TimeStep) -> tuple[TimeStep, encoding.Encoding]:
        if hide_goal and encoder is not encoding.IDENTITY and goals.is_in(timestep.obs):
            raise checks.UsageError(
                "a shared encoder would show the worker its manager's own goal; give each level "
                "an encoder, or the manager hide_goal=False"
            )
        last = timestep.terminated & subepisodes  # The levels below may be paid for it.
        seen, encoded = encoding.encode_timestep(encoder, params["encoder"], timestep, last)
        if target_encoder:
            features = encoding.encode(encoder, params["target"], timestep.obs).features
            encoded = encoded._replace(features=features)
        return seen, encoded._replace(features=below(encoded.features))

    def for_manager(seen: TimeStep, timestep: TimeStep, **outcome: Array) -> TimeStep:
        obs = manager_view(initiation, seen.obs, below(timestep.obs))
        final_obs = manager_view(initiation, seen.final_obs, below(timestep.final_obs))
        seen, never = observations.shown(seen, obs, final_obs, acts=False), seen.done & False
        outcome = outcome or {"succeeded": never, "duration": never.astype(jnp.int32)}
        return seen._replace(info={**seen.info, **outcome})

    def for_worker(params: Tree, seen: TimeStep, asked: TimeStep, *new_and_old: Tree) -> TimeStep:
        spec = manager.action_spec(params["manager"], asked)
        spec = observations.plain_spec(new_and_old[0]) if spec is None else spec
        views = map(
            goals.joined, (below(seen.obs), below(seen.final_obs)), new_and_old, strict=True
        )
        spec = goals.joined(below(observations.spec_of(seen)), spec)
        return observations.shown(seen, *views, spec=spec)

    def endings(
        key: Array, params: Tree, carry: OptionCarry, step: OptionStep, seen: TimeStep
    ) -> tuple[Array, Array]:
        keys = jax.random.split(key, len(step.reward))
        if isinstance(terminate, LearnedTermination):
            logit = terminate.logit(params["termination"], below(seen.obs), step.goal)
            ends = jax.random.bernoulli(key, jax.nn.sigmoid(logit))
        else:
            ends = _one_each("terminate", jax.vmap(terminate)(keys, step)).astype(bool)
        success = jax.vmap(succeed)(keys, step) if succeed else jnp.zeros_like(ends)
        success = _one_each("succeed", success).astype(bool)
        if planner and planner.exit:
            exit = jax.vmap(planner.exit)(carry.manager, step)
            ends, success = ends | exit.failed, success | exit.succeeded
        return ends, success & (step.elapsed > 0)

    def no_decision(key: Array, params: Tree, carry: Tree, seen: TimeStep) -> Tree:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(manager.act, key, params, carry, seen))

    def start(key: Array, params: Tree, seen: TimeStep, timestep: TimeStep) -> Tree:
        """The manager's first carry, a blank decision, and what the worker sees under that."""
        asked = for_manager(seen, timestep)
        carry = manager.initial_carry(key, params["manager"], asked)
        _, goal, extras = no_decision(key, params["manager"], carry, asked)
        blank = Decision(timestep.obs, goal, extras, jnp.zeros_like(seen.done))
        return carry, blank, for_worker(params, seen, asked, goal, goal)

    def action_spec(params: Tree, timestep: TimeStep) -> Tree:
        shown = start(jax.random.key(0), params, perceive(params, timestep)[0], timestep)[2]
        return worker.action_spec(params["worker"], shown)

    def init(key: Array, timestep: TimeStep) -> Tree:
        encoder_key, manager_key, worker_key = jax.random.split(key, 3)
        params = {"encoder": encoding.init(encoder, encoder_key, timestep.obs)}
        if target_encoder:
            params["target"] = jax.tree.map(jnp.copy, params["encoder"])
        seen, _ = perceive(params, timestep)
        if isinstance(terminate, LearnedTermination):
            inputs = below(seen.obs), below(observations.spec_of(seen))
            params["termination"] = terminate.init(jax.random.fold_in(manager_key, 1), *inputs)
        params["manager"] = manager.init(manager_key, for_manager(seen, timestep))
        shown = start(manager_key, params, seen, timestep)[2]
        return {**params, "worker": worker.init(worker_key, shown)}

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> OptionCarry:
        manager_key, worker_key = jax.random.split(key)
        seen, encoded = perceive(params, timestep)
        above, blank, shown = start(manager_key, params, seen, timestep)
        beneath = worker.initial_carry(worker_key, params["worker"], shown)
        zeros = (jnp.zeros(seen.reward.shape, x) for x in (jnp.int32, jnp.float32, jnp.float32))
        own = blank, blank.goal, *zeros, below(timestep.obs), encoded.features
        # Copies, since a caller that donates its state may not hold one buffer twice.
        return OptionCarry(above, beneath, *jax.tree.map(jnp.copy, own))

    @jax.jit  # An eager call would otherwise compile its branches anew each time.
    def act(
        key: Array, params: Tree, carry: OptionCarry, timestep: TimeStep
    ) -> tuple[OptionCarry, Tree, OptionExtras]:
        end_key, manager_key, worker_key = jax.random.split(key, 3)
        seen, encoded = perceive(params, timestep)
        begun, duration, running = carry.decision, carry.elapsed, carry.elapsed > 0
        step = option_step(carry, timestep, encoded.features, hide_goal=hide_goal)
        reward = _one_each("worker_reward", jax.vmap(worker_reward)(step))
        reward = jnp.where(running, reward, 0.0).astype(jnp.float32)
        ends, success = endings(end_key, params, carry, step, seen)
        decided = ends | success | timestep.done | ~running
        earned = jnp.where(running, discount ** (duration - jnp.float32(1)) * timestep.reward, 0.0)
        earned = (carry.option_return + earned).astype(jnp.float32)
        whole = begun.obs, begun.goal, earned, timestep.final_obs, seen.terminated, seen.truncated
        factor = jnp.float32(discount) ** duration
        option = SMDPTransition(*whole, factor, duration, success, begun.tested)

        asked = seen._replace(reward=earned)
        asked = for_manager(asked, timestep, succeeded=success, duration=duration)
        inputs = manager_key, params["manager"], carry.manager, asked
        above, goal, noted = jax.lax.cond(
            trees.anywhere(decided), manager.act, no_decision, *inputs
        )
        tested = (seen.info or {}).get("testing", jnp.zeros_like(decided))
        if test_share is not None:
            tested |= jax.random.bernoulli(jax.random.fold_in(key, 3), test_share, tested.shape)
        old_goal = _moved(goal, jax.vmap(move_goal)(step))
        above, goal = trees.select(decided, (above, goal), (carry.manager, old_goal))
        if planner and planner.refresh:
            goal = jax.vmap(planner.refresh, (None, 0, 0))(params["manager"], above, seen.obs)
        decision = trees.select(decided, Decision(timestep.obs, goal, noted, tested), begun)

        shown = for_worker(params, seen, asked, goal, old_goal)
        cut = shown.truncated | (subepisodes & running & decided & ~shown.terminated)
        shown = shown._replace(
            reward=reward,
            terminated=shown.terminated | success,
            truncated=cut & ~success,
            info=shown.info | ({} if test_share is None else {"testing": decision.tested}),
        )
        beneath, action, extras = worker.act(worker_key, params["worker"], carry.worker, shown)
        paid = carry.worker_return + reward
        ended = option, begun.extras, paid
        noted = OptionExtras(
            goal, decided, *ended, noted, extras, shown, action, encoded.activations
        )
        steps, *returns = (jnp.where(decided, 0, x) for x in (duration, earned, paid))
        own: Tree = decision, goal, steps + 1, *returns, below(timestep.obs), encoded.features
        return OptionCarry(above, beneath, *own), action, noted

    again = partial(call_and_return, **parts)
    return Hierarchy(init, initial_carry, act, rebuilt=again, action_spec=action_spec, **parts)


def option_step(
    carry: OptionCarry, timestep: TimeStep, features: Tree, *, hide_goal: bool
) -> OptionStep:
    """The batch of steps that led from `carry` to `timestep`, whose `obs` has `features`."""
    return OptionStep(
        obs=carry.obs,
        next_obs=goals.state(timestep.final_obs) if hide_goal else timestep.final_obs,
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


def _moved(goal: Tree, moved: Tree) -> Tree:
    checks.like(goal, **{"move_goal's result for a batch": moved})

    def cast(like: Array, new: Array) -> Array:
        whole = not jnp.issubdtype(like.dtype, jnp.floating)
        return (jnp.rint(new) if whole and new.dtype != like.dtype else new).astype(like.dtype)

    return jax.tree.map(cast, goal, moved)


def _one_each(name: str, results: Array) -> Array:
    if jnp.ndim(results) != 1:
        raise checks.UsageError(f"{name} must return one number, not shape {results.shape[1:]}")
    return results
