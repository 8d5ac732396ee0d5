"""A plan, executed as a chain of options: one per task, each with its goal and termination."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import rewards, subgoals
from intrinsic_control._core import checks, observations, trees
from intrinsic_control.task_graphs import NO_TASK, Plan, TaskSpace
from intrinsic_control.types import Array, ArrayLike, Discrete, Policy, TimeStep, Tree


class Chain(NamedTuple):
    """How far one environment has come through its plan."""

    plan: Plan
    stage: Array
    elapsed: Array
    """Steps of the option under way."""
    failed: Array

    @property
    def task(self) -> Array:
        """The option under way; `NO_TASK` once the plan has succeeded or failed."""
        return jnp.where(self.failed, NO_TASK, self.plan.task_at(self.stage))


class Exit(NamedTuple):
    """An option's two ways to end. Success wins if both hold."""

    succeeded: Array
    failed: Array


ChainTermination = Callable[[Chain, Array, Array], Exit]
"""(chain, achieved [G], goal [G]) -> exit"""


def start_chain(plan: Plan) -> Chain:
    """The chain at the start of its first option."""
    return Chain(plan, jnp.int32(0), jnp.int32(0), jnp.bool(False))


def advance_chain(chain: Chain, exit: Exit) -> tuple[Chain, Array]:
    """Accounts for one step. Returns the chain, and a reward of 1 if the option that took the
    step has succeeded; only then does the next option begin. A failure ends the chain."""
    checks.shape((), **exit._asdict())
    running = chain.task != NO_TASK
    succeeded = running & jnp.asarray(exit.succeeded, bool)
    failed = chain.failed | (running & ~succeeded & jnp.asarray(exit.failed, bool))
    elapsed = jnp.where(succeeded, 0, chain.elapsed + 1)
    return Chain(chain.plan, chain.stage + succeeded, elapsed, failed), succeeded.astype(float)


def at_goal(*, radius: ArrayLike, patience: ArrayLike | None = None) -> ChainTermination:
    """Succeeds within `radius` of the goal, and fails after `patience` steps, if that is given.

    Each is one number, or one per task.
    """
    checks.in_range(radius=radius)
    if patience is not None:
        checks.in_range(1, patience=patience)

    def terminate(chain: Chain, achieved: Array, goal: Array) -> Exit:
        def own(**setting: ArrayLike) -> Array:
            values = jnp.asarray(*setting.values())
            if values.ndim:
                checks.shape(chain.plan.tasks.shape, **setting)
            return values[chain.task] if values.ndim else values

        near = rewards.goal_distance(achieved, goal) <= own(radius=radius)
        late = jnp.bool(False) if patience is None else chain.elapsed + 1 >= own(patience=patience)
        return Exit(near, late)

    return terminate


class Following(NamedTuple):
    """What `follow_plans` notes for each environment and step."""

    chain: Chain
    task: Array
    """The task that the worker was given."""
    goal: Array
    entered: Array
    """[K]: the tasks of this stage and the earlier ones."""
    seed: Array
    """Fixed for the episode, so that a random subgoal stays put."""


def goal_observation(
    space: TaskSpace, observation: Array, task: Array, goal: Array, entered: Array
) -> Tree:
    """What a worker sees when it is to bring `task` to `goal`, in one environment.

    `entered` [K] marks the tasks that the plan has come to so far.
    """
    return {
        "entered": entered | (jnp.arange(len(space)) == task),
        "observation": observation,
        "task": task,
        "achieved_goal": space.achieved(observation)[task],
        "desired_goal": goal,
    }


def follow_plans(
    worker: Policy,
    *,
    space: TaskSpace,
    choose_plans: Callable[[Array, Tree], Plan],
    generator: subgoals.Generator,
    terminate: ChainTermination,
    init_planning: Callable[[], Tree] = tuple,
) -> Policy:
    """A policy that takes a new plan with each episode, and has `worker` carry out its stages.

    It reads `{"observation": [B, D], "goals": [B, K, G]}`, and its action is
    `(the worker's action, the plan's final task)`. The last stage aims for the environment's goal
    until the episode ends; earlier ones aim for subgoals, which are refreshed at every step. If
    a stage fails, the worker goes straight for the final task.

    Its parameters are `{"worker", "planning", "subgoals"}`. `choose_plans(key, planning)` returns
    a plan per environment.
    """

    def aim(state: Tree, chain: Chain, seed: Array, obs: Tree) -> Following:
        plan = chain.plan
        last = chain.failed | (chain.stage >= plan.length - 1)
        task = jnp.where(last, plan.final_task, chain.task)
        request = subgoals.Request(
            obs["observation"], task, plan.task_at(chain.stage + 1), plan.tasks_until(chain.stage)
        )
        key = jax.random.fold_in(jax.random.key(seed), chain.stage)
        subgoal = generator.propose(key, state, request)
        checks.shape((space.goal_size,), **{"the generator's goal": subgoal})
        goal = jnp.where(last, obs["goals"][task], subgoal).astype(obs["goals"].dtype)
        return Following(chain, task, goal, request.controlled, seed)

    def advance(before: Following, observation: Array) -> Chain:
        chain = before.chain
        exit = terminate(chain, space.achieved(observation)[before.task], before.goal)
        may_end = chain.stage < chain.plan.length - 1
        return advance_chain(chain, Exit(may_end & exit.succeeded, may_end & exit.failed))[0]

    def begin(key: Array, params: Tree) -> tuple[Chain, Array]:
        plan_key, seed_key = jax.random.split(key)
        plans = choose_plans(plan_key, params["planning"])
        seeds = jax.random.bits(seed_key, (len(plans.tasks),), jnp.uint32)
        return jax.vmap(start_chain)(Plan(plans.tasks.astype(jnp.int32))), seeds

    def for_worker(timestep: TimeStep, *aim: Array) -> TimeStep:
        def view(obs: Tree) -> Tree:
            return jax.vmap(partial(goal_observation, space))(obs["observation"], *aim)

        obs = view(timestep.obs)
        spec = observations.plain_spec(obs) | {"task": Discrete(len(space))}
        return observations.shown(timestep, obs, view(timestep.final_obs), spec=spec)

    def first_task(timestep: TimeStep) -> tuple[Array, Array, Array]:
        goals = timestep.obs["goals"]
        checks.shape((None, len(space), space.goal_size), goals=goals)
        return jnp.zeros(len(goals), jnp.int32), goals[:, 0], jnp.zeros(goals.shape[:2], bool)

    def init(key: Array, timestep: TimeStep) -> Tree:
        return {
            "worker": worker.init(key, for_worker(timestep, *first_task(timestep))),
            "planning": init_planning(),
            "subgoals": generator.init(),
        }

    def initial_carry(key: Array, params: Tree, timestep: TimeStep) -> Tree:
        task, *_ = aimed = first_task(timestep)
        # An empty plan has no option under way, so the first step takes a real one.
        chains = jax.vmap(start_chain)(Plan(jnp.full((len(task), len(space)), NO_TASK, jnp.int32)))
        seeds = jnp.zeros(len(task), jnp.uint32)
        inner = worker.initial_carry(key, params["worker"], for_worker(timestep, *aimed))
        return Following(chains, *aimed, seeds), inner

    @jax.jit  # An eager call would otherwise compile its branches anew each time.
    def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> tuple[Tree, Tree, Tree]:
        before, inner = carry
        begin_key, worker_key = jax.random.split(key)
        going_on = jax.vmap(advance)(before, timestep.obs["observation"]), before.seed
        fresh = timestep.done | (before.chain.plan.tasks[:, 0] == NO_TASK)
        chain, seed = jax.lax.cond(
            trees.anywhere(fresh),
            lambda: trees.select(fresh, begin(begin_key, params), going_on),
            lambda: going_on,
        )
        now = jax.vmap(aim, (None, 0, 0, 0))(params["subgoals"], chain, seed, timestep.obs)
        inner, control, _ = worker.act(
            worker_key,
            params["worker"],
            inner,
            for_worker(timestep, now.task, now.goal, now.entered),
        )
        final_task = jax.vmap(lambda plan: plan.final_task)(chain.plan)
        return (now, inner), (control, final_task), now

    return Policy(init, initial_carry, act)
