"""What the agents that train a hierarchy share."""

from collections.abc import Callable

import jax

from intrinsic_control._core import actor_critic, checks, encoding, trees
from intrinsic_control._core.actor_critic import ActorCritic
from intrinsic_control.options import Hierarchy, LearnedTermination
from intrinsic_control.options.call_and_return import OptionExtras
from intrinsic_control.types import (
    Agent,
    Array,
    Learner,
    Policy,
    TimeStep,
    Trajectory,
    Transition,
    Tree,
)


def closed(key: Array, policy: Hierarchy, params: Tree, trajectory: Trajectory) -> OptionExtras:
    """The extras of T + 1 choices: one more, which is never played, closes the last step."""
    closing = policy.act(key, params, trajectory.carry, trajectory.timestep)[2]
    played = trajectory.extras
    # Activations are large, and only the played steps need them.
    joined = trees.append(played._replace(activations=None), closing._replace(activations=None))
    return joined._replace(activations=played.activations)


def trainable(name: str, level: Policy) -> ActorCritic:
    if not isinstance(level, ActorCritic):
        raise checks.UsageError(
            f"{name}_learner needs a {name} that is an ActorCritic, such as networks.lstm_policy"
        )
    return level


def observed(policy: Hierarchy, params: Tree, trajectory: Trajectory) -> Tree:
    """`params`, once the encoder's moments have taken in `trajectory`."""
    obs = trees.merge(trajectory.transitions.obs)
    return {**params, "encoder": encoding.observe(policy.encoder, params["encoder"], obs)}


def jointly(
    policy: Hierarchy, learner: Learner, learn: Callable[..., Tree], unroll_length: int
) -> Agent:
    """An agent whose one learner changes all parameters."""

    def init(key: Array, params: Tree, timestep: TimeStep) -> Tree:
        if "target" in params:
            raise checks.UsageError("this agent refreshes no target_encoder; agents.two_level does")
        return learner.init(key, params, None)

    def learn_and_observe(key: Array, state: Tree, params: Tree, trajectory: Trajectory) -> Tree:
        state, learned, metrics = learn(key, state, params, trajectory)
        return state, observed(policy, learned, trajectory), metrics

    return Agent(policy, init, learn_and_observe, unroll_length)


def require_fixed_termination(policy: Hierarchy) -> None:
    if isinstance(policy.terminate, LearnedTermination):
        raise checks.UsageError(
            "this agent trains no LearnedTermination; agents.option_critic does"
        )


def direct_worker(policy: Hierarchy, learner: Learner, unroll_length: int) -> Agent:
    """Trains the worker and the encoder, on trajectories whose extras are `closed`."""
    worker = trainable("worker", policy.worker)

    def see(params: Tree, obs: Tree, activations: Tree) -> Tree:
        return {**obs, "obs": encoding.embed_steps(policy.encoder, params, obs["obs"], activations)}

    def init(key: Array, params: Tree, timestep: TimeStep) -> Tree:
        return learner.init(key, (params["encoder"], params["worker"]), None)

    def learn(key: Array, state: Tree, params: Tree, trajectory: Trajectory) -> Tree:
        extras: OptionExtras = trajectory.extras
        batch = actor_critic.experience(
            see,
            worker,
            {"obs": trajectory.transitions.obs, "goal": trees.index(extras.goal, slice(-1))},
            extras.worker,
            extras.activations,
        )
        # No return crosses a change of goal; it bootstraps from the value under the old one.
        batch = batch._replace(truncated=extras.decided[1:])
        state, learned, metrics = learner.update(
            key, state, (params["encoder"], params["worker"]), batch
        )
        return state, {**params, "encoder": learned[0], "worker": learned[1]}, metrics

    return Agent(policy, init, learn, unroll_length)


def nested_worker(policy: Hierarchy, inner: Agent) -> Agent:
    """As `direct_worker`, but `inner` trains the worker on what that was shown."""
    if inner.policy is not policy.worker or not policy.subepisodes:
        raise checks.UsageError(
            "an agent as learner needs call_and_return(worker=agent.policy, subepisodes=True)"
        )

    def shown(params: Tree, timestep: TimeStep) -> TimeStep:
        key = jax.random.key(0)
        carry = policy.initial_carry(key, params, timestep)
        return policy.act(key, params, carry, timestep)[2].told

    def learn(key: Array, state: Tree, params: Tree, trajectory: Trajectory) -> Tree:
        told, action = trajectory.extras.told, trajectory.transitions.action
        before, extras = trees.index((told.obs, trajectory.extras.worker), slice(-1))
        steps = Transition.between(before, action, trees.index(told, slice(1, None)))
        own = Trajectory(
            steps, trajectory.info, extras, trajectory.carry.worker, trees.index(told, -1)
        )
        state, learned, metrics = inner.learn(key, state, params["worker"], own)
        return state, {**params, "worker": learned}, metrics

    return Agent(
        policy,
        lambda key, params, step: inner.init(key, params["worker"], shown(params, step)),
        learn,
        inner.unroll_length,
        restart=lambda state, params, step: inner.restart(
            state, params["worker"], shown(params, step)
        ),
    )
