"""The executor under a manager of subgoals, for an environment with tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax

from intrinsic_control import subgoals
from intrinsic_control._core import views
from intrinsic_control.options.chain import ChainTermination
from intrinsic_control.options.executor import call_and_return
from intrinsic_control.options.planning import ChoosePlans, subgoal_manager
from intrinsic_control.task_graphs import TaskSpace
from intrinsic_control.types import Array, Policy, TimeStep, Tree


def follow_plans(
    worker: Policy,
    *,
    space: TaskSpace,
    choose_plans: ChoosePlans,
    generator: subgoals.Generator,
    terminate: ChainTermination,
    init_planning: Callable[[], Tree] = tuple,
) -> Policy:
    """A policy that takes a new plan with each episode, and has `worker` carry out its stages.

    It reads `{"observation": [B, D], "goals": [B, K, G]}`, and its action is
    `(the worker's action, the plan's final task)`. The last stage aims for the environment's goal
    until the episode ends; earlier ones aim for subgoals, which are refreshed at every step. If
    a stage fails, the worker goes straight for the final task. It sees `subgoals.task_view`.

    Its parameters are `{"worker", "planning", "subgoals"}`. `choose_plans(key, planning)` returns
    a plan per environment.
    """
    manager = subgoal_manager(space, choose_plans, generator, terminate, init_planning)
    worker = views.viewing(partial(subgoals.task_view, space), worker)
    return naming_task(call_and_return(manager=manager, worker=worker, hide_goal=True))


@dataclass(frozen=True)
class TaskPolicy(Policy):
    """A policy that sets itself tasks, and can also be given one."""

    tasks: tuple[str, ...]
    pursuing: Callable[[Array, bool], Policy]
    """(tasks [B], greedy) -> the policy for those; for `NO_TASK` it chooses by itself."""
    is_greedy: bool
    """Whether it is evaluated without exploration."""


def naming_task(policy: Policy, action: Callable[..., Tree] = lambda *pair: pair) -> Policy:
    """A hierarchy under a `subgoal_manager`, with the actions and parameters of `follow_plans`."""

    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> Tree:
        carry, control, extras = policy.act(key, by_level(params), carry, timestep)
        task = jax.vmap(lambda plan: plan.final_task)(carry.manager.chain.plan)
        return carry, action(control, task), extras

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> Tree:
        return policy.initial_carry(key, by_level(params), timestep)

    return Policy(lambda key, timestep: by_part(policy.init(key, timestep)), initial_carry, act)


def by_level(params: Tree) -> Tree:
    manager = {name: params[name] for name in ("planning", "subgoals")}
    return {"encoder": {}, "manager": manager, "worker": params["worker"]}


def by_part(params: Tree) -> Tree:
    return {**params["manager"], "worker": params["worker"]}
