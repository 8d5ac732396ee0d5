"""Stacks levels: one executor acts for them, and each learns from its own stream."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import options
from intrinsic_control._core import checks, encoding, observations, trees
from intrinsic_control.agents import option_stats, streams
from intrinsic_control.agents.levels import Level, as_agent
from intrinsic_control.learners.smdp.stream import Stream, Training, adapted
from intrinsic_control.types import Agent, Array, Network, Policy, TimeStep, Trajectory, Tree


class HierarchyState(NamedTuple):
    worker: Tree
    manager: Tree
    iterations: Array
    options: option_stats.OptionStats


def hierarchy(
    *levels: Agent,
    encoder: Network = encoding.IDENTITY,
    target_encoder: bool = False,
    target_period: int = 10_000,
) -> Agent:
    """Stacks any number of `level`s, the highest first. The lowest may be any agent, such as
    another hierarchy.

    Each level sets the goals of the next, which sees {"obs": ..., "goal": ...} and, unless its
    manager has `hide_goal=False`, no other goal. The parameters are a dict of "encoder", "manager"
    and "worker", which holds the rest in the same way.

    Args:
        encoder: all levels see its embedding. The top level trains it, and so does the worker of
            only two, if they are on-policy and have no encoder of their own.
        target_encoder: take the features of an `OptionStep` from a copy of the encoder, which is
            refreshed after every `target_period` steps of each environment.
    """
    if not levels or not all(isinstance(each, Agent) for each in levels):
        raise checks.UsageError("hierarchy takes one or more results of agents.level")
    top, *rest = levels
    if not rest:
        if getattr(top, "option", None) or encoder is not encoding.IDENTITY:
            given = ", ".join(getattr(top, "option", ())) or "a shared encoder"
            raise checks.UsageError(f"the lowest level has no options, so it cannot take {given}")
        return top
    worker = hierarchy(*rest)
    if not (isinstance(top, Level) and top.training) or isinstance(top.policy, options.Hierarchy):
        raise checks.UsageError("a manager must be one agents.level; list all levels in turn")
    direct = isinstance(worker, Level) and not isinstance(worker.policy, options.Hierarchy)
    settings: Tree = {"hide_goal": True, **top.option} | ({} if direct else {"subepisodes": True})
    shared: Tree = {"encoder": encoder, "target_encoder": target_encoder}
    policy = options.call_and_return(manager=top.policy, worker=worker.policy, **shared, **settings)
    return stacked(policy, top, worker, target_period=target_period)


def stacked(
    policy: options.Hierarchy, manager: Level, worker: Agent, *, target_period: int = 10_000
) -> Level:
    """The agent in which `manager` and `worker` train the levels of `policy`."""
    if isinstance(policy.terminate, options.LearnedTermination):
        raise checks.UsageError(
            "this agent trains no LearnedTermination; agents.option_critic does"
        )
    assert manager.training
    shared_by = {getattr(x, "shared_encoder", None) for x in (manager, worker)}

    def decisions(params: Tree, whole: Stream) -> Stream:
        if encoding.has_weights(params["encoder"]):
            if "reads" in shared_by and "trains" not in shared_by:
                raise checks.UsageError("no level trains the shared encoder; give each its own")
            if shared_by == {"trains", "needs it fixed"}:
                raise checks.UsageError("training the shared encoder would ruin the frozen level")

        def worker_actions(key: Array, obs: Tree, goal: Tree) -> Tree:
            steps = streams.of_worker(policy, whole)
            seen = steps.seen(params["encoder"], streams.worker_obs(policy, obs, goal))
            return _first_action(key, worker.greedy or worker.policy, params["worker"], seen)

        return streams.of_manager(policy, whole)._replace(worker_actions=worker_actions)

    # A policy that was wrapped after its level was made has no known greedy form.
    known = manager.policy is policy.manager and worker.policy is policy.worker
    upper, lower = manager.greedy or manager.policy, worker.greedy or worker.policy
    explores = known and (manager.greedy or worker.greedy)
    greedy = policy.rebuilt(manager=upper, worker=lower) if explores else None
    above = _at("manager", manager.training, decisions, prefix="manager")
    training = of_hierarchy(policy, of_worker(policy, worker), above, target_period)
    return as_agent(policy, training, worker.unroll_length, greedy=greedy)


def of_worker(policy: options.Hierarchy, worker: Agent, prefix: str = "worker") -> Training:
    """How `worker` learns, as a part of `of_hierarchy`."""
    training = getattr(worker, "training", None) or _adopted(worker)
    return _at("worker", training, lambda _, whole: streams.of_worker(policy, whole), prefix=prefix)


def of_hierarchy(
    policy: options.Hierarchy, below: Training, above: Training, target_period: int = 10_000
) -> Training:
    """`below`, then `above`, then the options' statistics and the encoder's moments and target.

    All three take the parameters and the stream of the whole hierarchy.
    """
    checks.count(target_period=target_period)
    can_succeed = bool(policy.succeed or getattr(policy.manager, "exit", None))

    def goal_spec(whole: Stream) -> Tree:
        return observations.spec_of(trees.index(whole.extras.worker_timestep, 0))["goal"]

    def init(key: Array, params: Tree, whole: Stream) -> HierarchyState:
        worker_key, manager_key = jax.random.split(key)
        levels = below.init(worker_key, params, whole), above.init(manager_key, params, whole)
        return HierarchyState(*levels, jnp.int32(0), option_stats.init(goal_spec(whole)))

    def learn(key: Array, state: HierarchyState, params: Tree, whole: Stream) -> Tree:
        _, worker_key, manager_key = jax.random.split(key, 3)
        worker, params, lower = below.learn(worker_key, state.worker, params, whole)
        manager, params, upper = above.learn(manager_key, state.manager, params, whole)
        obs, iterations = trees.merge(whole.transitions.obs), state.iterations + 1
        params = {**params, "encoder": encoding.observe(policy.encoder, params["encoder"], obs)}
        if "target" in params:
            due = iterations % max(target_period // len(whole.episode_ended), 1) == 0
            params["target"] = trees.select(due, params["encoder"], params["target"])
        stats, found = option_stats.update(
            state.options, whole.extras, goal_spec(whole), can_succeed=can_succeed
        )
        found["worker/reward_per_step"] = whole.next_extras.worker_timestep.reward.mean()
        return HierarchyState(worker, manager, iterations, stats), params, lower | upper | found

    def restart(state: HierarchyState, *given: Tree) -> HierarchyState:
        worker, manager = below.restart(state.worker, *given), above.restart(state.manager, *given)
        return state._replace(worker=worker, manager=manager)

    return Training(init, learn, restart)


def _at(
    name: str, training: Training, stream: Callable[[Tree, Stream], Stream], *, prefix: str
) -> Training:
    """The `training` of the level whose parameters have that `name` in the hierarchy's."""
    return adapted(
        training,
        lambda params, whole: ((params["encoder"], params[name]), stream(params, whole)),
        lambda learned, params, _: {**params, "encoder": learned[0], name: learned[1]},
        prefix=prefix,
    )


def _adopted(agent: Agent) -> Training:
    """Any agent as a worker, another hierarchy too. To it, each option is an episode."""

    def learn(key: Array, state: Tree, params: Tree, own: Stream) -> Tree:
        steps = own.embedded or own.transitions
        trajectory = Trajectory(steps, own.info, own.extras, own.carry, own.timestep)
        state, learned, metrics = agent.learn(key, state, params[1], trajectory)
        return state, (params[0], learned), metrics

    return Training(
        lambda key, params, own: agent.init(key, params[1], own.timestep),
        learn,
        lambda state, params, own: agent.restart(state, params[1], own.timestep),
    )


def _first_action(key: Array, policy: Policy, params: Tree, obs: Tree) -> Tree:
    never = jnp.zeros(len(jax.tree.leaves(obs)[0]), bool)
    timestep = TimeStep(obs, obs, never.astype(jnp.float32), never, never, {})
    return policy.act(key, params, policy.initial_carry(key, params, timestep), timestep)[1]
