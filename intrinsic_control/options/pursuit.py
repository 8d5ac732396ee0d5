"""A manager that stays with each task of a plan until it has come about."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import rewards, subgoals
from intrinsic_control._core import checks, trees
from intrinsic_control.options import planning
from intrinsic_control.options.chain import Chain, Exit
from intrinsic_control.options.terminations import OptionStep
from intrinsic_control.task_graphs import NO_TASK, Plan, TaskSpace
from intrinsic_control.types import Array, Scalar, TimeStep, Tree

_APPROACH = 3  # Times `patience`.


@dataclass(frozen=True, kw_only=True)
class UntilAchieved:
    """A `terminate` for `agents.TaskPlanning`, by which a stage lasts until its task has come
    about: its predicate holds, or its coordinates have moved by half the `radius`.

    A try brings the plan's earlier tasks to the subgoals that prepare this one, the latest first,
    each within `radius` and 3 · `patience` decisions. It then pursues the task's own goal for
    `patience` decisions. A task that has come about by the way is skipped, and so is one that has
    taken as many `tries`, unless it is the last.
    """

    radius: Scalar
    patience: int
    tries: int = 3

    def __post_init__(self) -> None:
        checks.positive(radius=self.radius)
        checks.count(patience=self.patience, tries=self.tries)

    def achieved(self, space: TaskSpace, first: Array, observation: Array) -> Array:
        """[K]: which tasks have come about, in an episode whose `first` observation is given."""
        origins = jnp.where(space.is_predicate[:, None], 0.0, space.achieved(first))
        return rewards.goal_distance(space.achieved(observation), origins) > self.radius / 2


class Pursuit(NamedTuple):
    """The manager's carry, and its extras."""

    chain: Chain
    """Its task is the one that is to come about."""
    actor: Array
    """The stage whose task the worker is given: an earlier one, for a subgoal, or the chain's."""
    tries: Array
    seed: Array
    """Fixed for a try, so that a random subgoal stays put."""
    first: Array
    """The episode's first observation."""
    done: Array
    """[K]"""


def pursuing_manager(
    space: TaskSpace,
    choose_plans: planning.ChoosePlans,
    generator: subgoals.Generator,
    rule: UntilAchieved,
    init_planning: Callable[[], Tree],
) -> planning.PlanningManager:
    """As `subgoal_manager`, with the stages of `UntilAchieved`."""
    stages = np.arange(len(space), dtype=np.int32)

    def begin(plan: Plan, first: Array) -> Pursuit:
        zero, done = jnp.int32(0), jnp.zeros(len(space), bool)
        return Pursuit(
            Chain(plan, zero, zero, jnp.bool(False)), zero, zero, jnp.uint32(0), first, done
        )

    def goal_of(params: Tree, pursuit: Pursuit, obs: Tree, stage: Array) -> subgoals.TaskGoal:
        plan, target = pursuit.chain.plan, pursuit.chain.task
        task, entered = plan.task_at(stage), plan.tasks_until(pursuit.chain.stage)
        request = obs["observation"], task, target, entered & pursuit.done, obs["goals"]
        key = jax.random.key(pursuit.seed)
        subgoal = generator.propose(key, params["subgoals"], subgoals.Request(*request))
        checks.like(obs["goals"][0], **{"the generator's goal": subgoal})
        place = jnp.where(task == target, obs["goals"][task], subgoal)
        return subgoals.TaskGoal(task, place.astype(obs["goals"].dtype), entered)

    def is_at(goal: subgoals.TaskGoal, obs: Tree) -> Array:
        place = space.achieved(obs["observation"])[goal.task]
        return rewards.goal_distance(place, goal.place) <= rule.radius

    def decide(
        params: Tree, old: Pursuit, obs: Tree, plan: Plan, fresh: Array, seed: Array
    ) -> Tree:
        old = trees.select(fresh, begin(plan, obs["observation"]), old)
        done = old.done | rule.achieved(space, old.first, obs["observation"])
        (plan, stage, *_), interrupted = old.chain, (done != old.done).any()
        tried = (old.actor == stage) & ~interrupted & ~fresh
        tries, last = old.tries + tried, plan.length - 1
        waiting = ~done[plan.tasks] & (stages >= stage + (tries >= rule.tries))
        now = jnp.where(waiting & ~done[plan.final_task], stages, last).min()
        now = jnp.minimum(now, last).astype(jnp.int32)
        anew = fresh | tried | (now != stage)
        chain, seed = old.chain._replace(stage=now), jnp.where(anew, seed, old.seed)
        new = Pursuit(chain, now, tries * (now == stage), seed, old.first, done)

        goals = jax.vmap(lambda stage: goal_of(params, new, obs, stage))(stages)
        can_act = (done & ~space.is_predicate)[plan.tasks] & ~jax.vmap(is_at, (0, None))(goals, obs)
        before = jnp.where(anew, now, old.actor + interrupted)
        can_act &= (stages < before) & ~done[chain.task]
        can_act |= (stages == now) & (before > now)
        actor = jnp.where(can_act.any(), jnp.max(can_act * stages), now)
        return new._replace(actor=actor.astype(jnp.int32))

    def act(key: Array, params: Tree, carry: Pursuit, timestep: TimeStep) -> Tree:
        plan_key, seed_key = jax.random.split(key)
        fresh = timestep.done | (carry.chain.plan.tasks[:, 0] == NO_TASK)
        plans = planning.plans_where(fresh, plan_key, choose_plans, params, carry.chain.plan)
        seeds = jax.random.bits(seed_key, fresh.shape, jnp.uint32)
        each = carry, timestep.obs, plans, fresh, seeds
        pursuit = jax.vmap(lambda *own: decide(params, *own))(*each)
        return pursuit, planning.unrefreshed(space, timestep), pursuit

    def exit(pursuit: Pursuit, step: OptionStep) -> Exit:
        news = rule.achieved(space, pursuit.first, step.next_obs["observation"]) & ~pursuit.done
        approaching = pursuit.actor != pursuit.chain.stage
        late = step.elapsed >= rule.patience * jnp.where(approaching, _APPROACH, 1)
        reached = is_at(step.goal, step.next_obs) & (approaching | step.done)
        return Exit(reached, (news.any() | late) & ~pursuit.done[pursuit.chain.task])

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> Pursuit:
        first = timestep.obs["observation"]
        return jax.vmap(begin)(Plan(jnp.full((len(first), len(space)), NO_TASK, jnp.int32)), first)

    return planning.PlanningManager(
        lambda *_: {"planning": init_planning(), "subgoals": generator.init()},
        initial_carry,
        act,
        action_spec=lambda params, timestep: planning.goal_spec(space, timestep),
        exit=exit,
        refresh=lambda params, pursuit, obs: goal_of(params, pursuit, obs, pursuit.actor),
    )
