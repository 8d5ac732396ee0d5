"""Any agent's acting in one environment, as one function of plain arrays."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import exploration, layouts, observations, trees
from intrinsic_control._export import structure
from intrinsic_control.options import Hierarchy
from intrinsic_control.options.executor import OptionCarry
from intrinsic_control.options.following import TaskPolicy
from intrinsic_control.task_graphs import NO_TASK
from intrinsic_control.types import Agent, Array, Discrete, Env, Policy, TimeStep, Tree


class Flags(NamedTuple):
    """They reach the program as one vector."""

    greedy: Any
    first: Any
    """An episode begins."""
    commanded: Any
    """The caller's command takes the place of the top level's own choice."""
    interrupts: Any
    """Every option under way ends."""


def exported(agent: Agent, env: Env, params: Tree, like: TimeStep) -> tuple[dict[str, Any], bytes]:
    """The description, and the program for CPUs. `like` has the shapes of a batch of one.

    The program maps (params, carry, keys, obs, reward, flags, command) to (carry, action, goal,
    whether the top level has just decided). The trees are lists of leaves, and `keys` the numbers
    of two random keys. The carry and the reward are ignored where an episode begins.
    """
    policy, key_shape = agent.policy, jax.eval_shape(jax.random.key, 0)
    shapes = jax.eval_shape(lambda x: x, params)
    commands, command_spec = _commands(agent, key_shape, shapes, like)

    def start(key: Array, params: Tree, timestep: TimeStep, command: Tree) -> Tree:
        return commands(command, jnp.bool(False), False).initial_carry(key, params, timestep)

    command = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), command_spec)
    carry = jax.eval_shape(start, key_shape, shapes, like, command)
    goal_spec: Tree = None

    def step(
        params: Tree, state: Tree, keys: Array, obs: Tree, reward: Array, bits: Array, given: Tree
    ) -> Tree:
        nonlocal goal_spec
        flags, given = Flags(*bits), jax.tree.unflatten(jax.tree.structure(command), given)
        before, reward = _rebuilt(carry, state), jnp.where(flags.first, 0.0, reward)
        params, obs = _rebuilt(shapes, params), _rebuilt(like.obs, [x[None] for x in obs])
        start_key, act_key = jax.random.wrap_key_data(keys, dtype=key_shape.dtype)
        timestep = jax.tree.map(jnp.zeros_like, like)
        info = {**timestep.info, exploration.GREEDY: flags.greedy[None]}
        timestep = timestep._replace(obs=obs, final_obs=obs, reward=reward[None], info=info)
        before = jax.lax.cond(
            flags.first,
            lambda: start(start_key, params, timestep, given),
            lambda: _interrupted(before, flags.interrupts),
        )

        def act(greedy: bool) -> Tree:
            own = commands(given, flags.commanded, greedy)
            after, action, extras = own.act(act_key, params, before, timestep)
            decided = getattr(extras, "decided", jnp.ones(1, bool))
            return after, trees.index((action, getattr(extras, "goal", None), decided), 0)

        if agent.greedy or isinstance(policy, TaskPolicy):
            after, found = jax.lax.cond(flags.greedy, lambda: act(True), lambda: act(False))
        else:
            after, found = act(False)
        action, goal, decided = found
        goal_spec = None if goal is None else observations.plain_spec(trees.index(goal, None))
        after = jax.tree.map(lambda new, old: new.astype(old.dtype), _plain(after), _plain(before))
        return after, jax.tree.leaves(action), jax.tree.leaves(goal), decided

    inputs = (
        jax.eval_shape(_plain, shapes),
        jax.eval_shape(_plain, carry),
        jax.eval_shape(lambda key: jax.random.key_data(jax.random.split(key)), key_shape),
        [jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in jax.tree.leaves(like.obs)],
        jax.ShapeDtypeStruct((), like.reward.dtype),
        jax.ShapeDtypeStruct((len(Flags._fields),), bool),
        jax.tree.leaves(command),
    )
    with layouts.portable(True):
        program = jax.export.export(jax.jit(step), platforms=["cpu"])(*inputs).serialize()
    specs = {"observation": env.observation_spec, "action": env.action_spec}
    specs |= {"command": command_spec, "goal": goal_spec}
    description = {
        **{name: structure.as_json(spec) for name, spec in specs.items()},
        "params": [*trees.named({"params": params})],
        "x64": jax.config.values["jax_enable_x64"],
        "tasks": getattr(policy, "tasks", ()),
        "greedy": policy.is_greedy if isinstance(policy, TaskPolicy) else bool(agent.greedy),
    }
    return description, bytes(program)


def _commands(
    agent: Agent, key: Array, params: Tree, like: TimeStep
) -> tuple[Callable[[Tree, Array, bool], Policy], Tree]:
    """(command, commanded, greedy) -> the policy; and the spec of a command, if it takes any."""
    policy = agent.policy

    def own(greedy: bool) -> Policy:
        return agent.greedy if greedy and agent.greedy else policy

    def for_task(task: Array, commanded: Array, greedy: bool) -> Policy:
        assert isinstance(policy, TaskPolicy)
        return policy.pursuing(jnp.where(commanded, task, NO_TASK)[None], greedy)

    def under_goal(goal: Tree, commanded: Array, greedy: bool) -> Policy:
        whole = own(greedy)
        assert isinstance(whole, Hierarchy)

        def act(*given: Tree) -> Tree:
            carry, chosen, extras = whole.manager.act(*given)
            goals = jax.tree.map(lambda x, y: x[None].astype(y.dtype), goal, chosen)
            return carry, trees.select(commanded, goals, chosen), extras

        return whole.rebuilt(manager=replace(whole.manager, act=act))

    if isinstance(policy, TaskPolicy):
        return for_task, Discrete(len(policy.tasks))
    if isinstance(policy, Hierarchy) and isinstance(own(True), Hierarchy):
        declared = []

        def noting(*given: Tree) -> Tree:
            declared.append(policy.manager.action_spec(*given))
            return declared[-1]

        def first_goal(key: Array, params: Tree, timestep: TimeStep) -> Tree:
            whole = policy.rebuilt(manager=replace(policy.manager, action_spec=noting))
            return whole.initial_carry(key, params, timestep).goal

        goal = jax.eval_shape(first_goal, key, params, like)
        return under_goal, observations.plain_spec(goal) if declared[0] is None else declared[0]
    return lambda command, commanded, greedy: own(greedy), None


def _interrupted(carry: Tree, interrupts: Array) -> Tree:
    def ended(node: Tree) -> Tree:
        if not isinstance(node, OptionCarry):
            return node
        below = _interrupted(node.worker, interrupts)
        return node._replace(elapsed=node.elapsed * ~interrupts, worker=below)

    return jax.tree.map(ended, carry, is_leaf=lambda node: isinstance(node, OptionCarry))


def _plain(tree: Tree) -> list[Array]:
    """The leaves, with the numbers of each random key in its place."""
    return [jax.random.key_data(x) if trees.is_key(x) else x for x in jax.tree.leaves(tree)]


def _rebuilt(like: Tree, plain: list[Array]) -> Tree:
    leaves = (
        jax.random.wrap_key_data(x, dtype=own.dtype) if trees.is_key(own) else x
        for own, x in zip(jax.tree.leaves(like), plain, strict=True)
    )
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
