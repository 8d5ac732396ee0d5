"""Managers that follow plans. Each stage of a plan is an option."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import subgoals, task_graphs
from intrinsic_control._core import action_values, checks, masks, observations, trees
from intrinsic_control.options.chain import (
    Chain,
    ChainTermination,
    Exit,
    advance_chain,
    start_chain,
)
from intrinsic_control.options.terminations import OptionStep
from intrinsic_control.task_graphs import NO_TASK, Attempt, Plan
from intrinsic_control.types import Array, Discrete, Policy, TimeStep, Tree

ChoosePlans = Callable[[Array, Tree], Plan]


class Stage(NamedTuple):
    """A planning manager's carry, and its extras."""

    chain: Chain
    seed: Array
    """Fixed for the plan, so that a random subgoal stays put."""
    steps: Array
    """Of the plan's earlier stages."""


@dataclass(frozen=True, kw_only=True)
class PlanningManager(Policy):
    """It learns from outcomes, into parameters that all environments share."""

    review: Callable[[Tree, Attempt], Tree] | None = None
    """(params, an attempt whose `duration` counts steps) -> params"""
    exit: Callable[[Tree, OptionStep], Exit] | None = None
    """(carry, step) ends its options, beside the executor's `terminate` and `succeed`."""
    refresh: Callable[[Tree, Tree, Tree], Tree] | None = None
    """(params, carry, obs) -> the goal at each step"""


def planning_manager(
    selector: task_graphs.Selector, planner: task_graphs.Planner | None, *, time_limit: int
) -> PlanningManager:
    """Draws a task from `selector`, the curriculum, and gives the tasks of `planner`'s plan for it
    as discrete goals. The parameters are a dict of "selector" and "planner".

    A stage succeeds if `succeed` ends it. After any other end, the final task comes next. Where a
    stage is not available, an available task is drawn in place of the plan. `time_limit` is the
    number of steps against which the planner measures an attempt.
    """
    checks.count(time_limit=time_limit)
    count = len(jax.eval_shape(lambda: selector.probabilities(selector.init())))

    def alone(task: Array) -> Plan:
        return Plan(jnp.full(count, NO_TASK, jnp.int32).at[0].set(task.astype(jnp.int32)))

    def choose(key: Array, params: Tree, before: Stage, timestep: TimeStep) -> Stage:
        task_key, plan_key, other_key = jax.random.split(key, 3)
        chances = selector.probabilities(params["selector"])
        task = task_graphs.sample_task(task_key, chances)
        plan = planner.explore(plan_key, params["planner"], task) if planner else alone(task)
        stage = _next_stage(before, timestep, plan, before.seed)
        allowed = action_values.restrict(jnp.ones(count), masks.available(timestep.obs)) > 0
        other = _first_stage(
            alone(task_graphs.sample_task(other_key, chances, allowed)), stage.seed
        )
        return trees.select(allowed[stage.chain.pursued], stage, other)

    def act(key: Array, params: Tree, carry: Stage, timestep: TimeStep) -> Tree:
        keys = jax.random.split(key, len(timestep.reward))
        stage = jax.vmap(choose, (0, None, 0, 0))(keys, params, carry, timestep)
        return stage, jax.vmap(lambda chain: chain.pursued)(stage.chain), stage

    def review(params: Tree, attempt: Attempt) -> Tree:
        attempt = attempt._replace(duration=jnp.minimum(attempt.duration / time_limit, 1.0))
        return {
            "selector": selector.update(params["selector"], attempt),
            "planner": planner.update(params["planner"], attempt) if planner else (),
        }

    return PlanningManager(
        lambda *_: {"selector": selector.init(), "planner": planner.init() if planner else ()},
        lambda key, params, timestep: _no_plans(len(timestep.reward), count),
        act,
        action_spec=lambda *_: Discrete(count),
        review=review,
    )


def selecting_manager(selector: task_graphs.Selector) -> PlanningManager:
    """A bandit: draws the available goals as `selector` says, for instance by learning progress.

    An option counts as an attempt at its goal, and as a success if `succeed` ended it.
    """
    return planning_manager(selector, None, time_limit=2**31 - 1)


def subgoal_manager(
    space: task_graphs.TaskSpace,
    choose_plans: ChoosePlans,
    generator: subgoals.Generator,
    terminate: ChainTermination,
    init_planning: Callable[[], Tree],
) -> PlanningManager:
    """The manager of `follow_plans`, whose goals are `subgoals.TaskGoal`s."""

    def refresh(params: Tree, stage: Stage, obs: Tree) -> subgoals.TaskGoal:
        plan, number, task = stage.chain.plan, stage.chain.stage, stage.chain.pursued
        entered = plan.tasks_until(number)
        prepared = plan.task_at(number + 1)
        request = subgoals.Request(obs["observation"], task, prepared, entered, obs["goals"])
        key = jax.random.fold_in(jax.random.key(stage.seed), number)
        subgoal = generator.propose(key, params["subgoals"], request)
        checks.like(obs["goals"][0], **{"the generator's goal": subgoal})
        place = jnp.where(stage.chain.is_last, obs["goals"][task], subgoal)
        return subgoals.TaskGoal(task, place.astype(obs["goals"].dtype), entered)

    def exit(stage: Stage, step: OptionStep) -> Exit:
        chain = stage.chain._replace(elapsed=step.elapsed - 1)
        achieved = space.achieved(step.next_obs["observation"])[step.goal.task]
        succeeded, failed = map(jnp.bool, terminate(chain, achieved, step.goal.place))
        return Exit(succeeded & (step.done | ~chain.is_last), failed & ~chain.is_last)

    def act(key: Array, params: Tree, carry: Stage, timestep: TimeStep) -> Tree:
        plan_key, seed_key = jax.random.split(key)
        seeds = jax.random.bits(seed_key, carry.seed.shape, jnp.uint32)
        fresh = timestep.done | (carry.chain.plan.tasks[:, 0] == NO_TASK)
        plans = plans_where(fresh, plan_key, choose_plans, params, carry.chain.plan)
        stage = jax.vmap(_next_stage)(carry, timestep, plans, seeds)
        return stage, unrefreshed(space, timestep), stage

    return PlanningManager(
        lambda *_: {"planning": init_planning(), "subgoals": generator.init()},
        lambda key, params, timestep: _no_plans(len(timestep.reward), len(space)),
        act,
        action_spec=lambda params, timestep: goal_spec(space, timestep),
        exit=exit,
        refresh=refresh,
    )


def plans_where(fresh: Array, key: Array, choose: ChoosePlans, params: Tree, old: Plan) -> Plan:
    """New plans, unless no environment is `fresh`."""

    def new() -> Plan:
        return Plan(choose(key, params["planning"]).tasks.astype(jnp.int32))

    return jax.lax.cond(trees.anywhere(fresh), new, lambda: old)


def unrefreshed(space: task_graphs.TaskSpace, timestep: TimeStep) -> subgoals.TaskGoal:
    """Goals of the right shapes, for `refresh` to replace."""
    places = timestep.obs["goals"]
    checks.shape((None, len(space), space.goal_size), goals=places)
    task, entered = jnp.zeros(len(places), jnp.int32), jnp.zeros(places.shape[:2], bool)
    return subgoals.TaskGoal(task, places[:, 0], entered)


def goal_spec(space: task_graphs.TaskSpace, timestep: TimeStep) -> Tree:
    return observations.plain_spec(unrefreshed(space, timestep))._replace(task=Discrete(len(space)))


def _first_stage(plan: Plan, seed: Array) -> Stage:
    return Stage(start_chain(Plan(plan.tasks.astype(jnp.int32))), seed, jnp.int32(0))


def _no_plans(num_envs: int, num_tasks: int) -> Stage:
    empty = Plan(jnp.full((num_envs, num_tasks), NO_TASK))
    return jax.vmap(_first_stage)(empty, jnp.zeros(num_envs, jnp.uint32))


def _next_stage(before: Stage, timestep: TimeStep, plan: Plan, seed: Array) -> Stage:
    """One environment's; `plan` and `seed` are for when the old plan is over."""
    succeeded, duration = timestep.info["succeeded"], timestep.info.get("duration", 1)
    chain = advance_chain(before.chain, Exit(succeeded, ~succeeded))[0]
    going_on = Stage(chain, before.seed, before.steps + duration)
    return trees.select(timestep.done | before.chain.is_last, _first_stage(plan, seed), going_on)
