"""An agent that sets itself tasks, plans their order, and learns where each should end."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import options, rewards, subgoals, task_graphs
from intrinsic_control._core import checks, counters, observations, trees
from intrinsic_control.agents.hierarchies import hierarchy, of_hierarchy, of_worker
from intrinsic_control.agents.levels import Level, as_agent, level
from intrinsic_control.envs.task_env import TaskAction, TaskEnv
from intrinsic_control.learners import OffPolicy
from intrinsic_control.learners.smdp.outcomes import for_each
from intrinsic_control.learners.smdp.replaying import Replay, replaying
from intrinsic_control.learners.smdp.stream import (
    IDLE,
    LevelState,
    Stream,
    Training,
    adapted,
    named,
)
from intrinsic_control.options import following
from intrinsic_control.options.chain import ChainTermination
from intrinsic_control.options.planning import ChoosePlans, subgoal_manager
from intrinsic_control.options.pursuit import pursuing_manager
from intrinsic_control.replay import Sampler
from intrinsic_control.task_graphs import attempts
from intrinsic_control.types import (
    Agent,
    Array,
    ArrayLike,
    Bonus,
    Learner,
    Policy,
    Transition,
    Tree,
)


class PlanningState(NamedTuple):
    surprise: LevelState
    """The forward model is its `learner`."""
    trackers: attempts.Tracker
    practice: Array
    """[K]: the decisions spent so far in episodes about each task, as the rest of a counter."""
    practice_laps: Array


@dataclass(frozen=True, kw_only=True)
class TaskPlanning:
    """The parts of a planning agent. `agent` wires them for training, and `solver` for tests."""

    space: task_graphs.TaskSpace
    selector: task_graphs.Selector
    planner: task_graphs.Planner
    generator: subgoals.Generator
    terminate: ChainTermination | options.UntilAchieved
    """Only the latter gives attempts a `history`, from which prerequisites are best learned."""
    surprise: Bonus | None
    """It scores [N, K]. Without it, only successes teach."""
    worker: OffPolicy | Agent
    """An off-policy learner, which sees `subgoals.task_view`; or any level or hierarchy, whose
    goals are `subgoals.TaskGoal`s."""
    sample: Sampler | None = None
    """The `relabel` of an off-policy learner."""
    worker_reward: Callable[[options.OptionStep], Array] | None = None
    """What a step pays the worker. By default an agent gets its progress, and an off-policy
    learner the task's reward, which `sample` replaces."""
    greedy: bool = False
    """Whether the solver's worker acts without exploration."""

    def solver(self, tasks: ArrayLike) -> Policy:
        """Pursues `tasks[b]` in environment b, with the best plan known."""
        return self._solver(lambda key, planning: tasks, self.greedy)

    def agent(
        self,
        env: TaskEnv,
        *,
        unroll_length: int = 10,
        updates: int = 80,
        surprise_updates: int = 6,
        batch_size: int = 128,
        capacity: int = 100_000,
    ) -> Agent:
        """After every `unroll_length` decisions in each environment, an off-policy worker takes
        `updates` steps and the forward model `surprise_updates`. `capacity` counts decisions. A
        worker that is an agent keeps its own settings."""
        if not isinstance(env, TaskEnv):
            raise checks.UsageError("env offers no tasks; a planning agent needs a TaskEnv")

        def choose_plan(key: Array, planning: Tree) -> task_graphs.Plan:
            task_key, plan_key = jax.random.split(key)
            chances = self.selector.probabilities(planning["selector"])
            task = task_graphs.sample_task(task_key, chances)
            return self.planner.explore(plan_key, planning["planner"], task)

        def choose_plans(key: Array, planning: Tree) -> task_graphs.Plan:
            return jax.vmap(choose_plan, (0, None))(jax.random.split(key, env.num_envs), planning)

        replay = partial(Replay, batch_size=batch_size, capacity=capacity)
        worker = self._worker(unroll_length, replay(updates=updates))
        policy = hierarchy(self._manager(choose_plans), worker).policy
        assert isinstance(policy, options.Hierarchy)
        prefix = self.worker.name if isinstance(self.worker, OffPolicy) else "worker"
        above = self._training(env, replay(updates=surprise_updates))
        training = adapted(
            of_hierarchy(policy, of_worker(policy, worker, prefix), above),
            lambda params, stream: (following.by_level(params), stream),
            lambda learned, *_: following.by_part(learned),
        )
        naming = following.naming_task(policy, TaskAction)
        own = {"tasks": self.space.names, "pursuing": self._pursuing, "is_greedy": self.greedy}
        naming = following.TaskPolicy(**vars(naming), **own)  # type: ignore[arg-type]
        return Agent(*as_agent(naming, training, worker.unroll_length))

    def _pursuing(self, tasks: Array, greedy: bool) -> Policy:
        def choose_tasks(key: Array, planning: Tree) -> Array:
            chances = self.selector.probabilities(planning["selector"])
            own = jax.random.categorical(key, jnp.log(chances), shape=tasks.shape)
            return jnp.where(tasks == task_graphs.NO_TASK, own, tasks).astype(jnp.int32)

        return self._solver(choose_tasks, greedy)

    def _solver(self, choose_tasks: Callable[[Array, Tree], ArrayLike], greedy: bool) -> Policy:
        def choose_plans(key: Array, planning: Tree) -> task_graphs.Plan:
            tasks = choose_tasks(jax.random.fold_in(key, 2**31), planning)
            keys = jax.random.split(key, len(tasks))
            return jax.vmap(self.planner.plan, (0, None, 0))(keys, planning["planner"], tasks)

        both = hierarchy(self._manager(choose_plans), self._worker(1, Replay()))
        policy = both.greedy if greedy and both.greedy else both.policy
        return following.naming_task(policy, TaskAction)

    def _manager(self, choose_plans: ChoosePlans) -> Level:
        def init() -> Tree:
            return {"selector": self.selector.init(), "planner": self.planner.init()}

        parts = self.space, choose_plans, self.generator
        if isinstance(self.terminate, options.UntilAchieved):
            manager = pursuing_manager(*parts, self.terminate, init)
        else:
            manager = subgoal_manager(*parts, self.terminate, init)
        if isinstance(self.worker, OffPolicy) and not self.worker_reward:
            return level(manager)
        progress = subgoals.tasks(self.space, radius=1.0).reward
        return level(manager, worker_reward=self.worker_reward or progress)

    def _worker(self, unroll_length: int, replay: Replay) -> Agent:
        if isinstance(self.worker, Agent):
            return self.worker
        if not self.sample:
            raise checks.UsageError(
                "an off-policy worker needs sample, such as agents.across_tasks"
            )
        seeing = partial(level, self.worker, observe=partial(subgoals.task_view, self.space))
        return seeing(relabel=self.sample, replay=replay, unroll_length=unroll_length)

    def _training(self, env: TaskEnv, replay: Replay) -> Training:
        """The forward model learns from replay, and the rest from every episode that ends."""
        count, surprise = len(self.space), self.surprise
        model = replaying(_as_learner(surprise), replay) if surprise else IDLE
        nothing: Tree = {}, ()

        rule = self.terminate if isinstance(self.terminate, options.UntilAchieved) else None
        contrast = self.generator.contrast
        untried = partial(
            attempts.init, self.space, with_history=bool(rule), with_negatives=bool(contrast)
        )

        def no_attempts() -> attempts.Tracker:
            return jax.vmap(untried, axis_size=env.num_envs)()

        def plain(stream: Stream) -> Stream:
            steps = plain_transitions(env, stream.transitions, stream.extras.action)
            return stream._replace(transitions=steps)

        def track(tracker: attempts.Tracker, row: Tree) -> tuple[attempts.Tracker, Tree]:
            step, goals, stage, decided, *outcome = row
            begun = jnp.where(decided, stage.chain.task, task_graphs.NO_TASK)
            tracker = attempts.observe(tracker, begun, step.obs, step.next_obs, *outcome)
            if rule:
                achieved = rule.achieved(self.space, stage.first, step.next_obs)
                gaps = rewards.goal_distance(self.space.achieved(step.next_obs), goals)
                solved = gaps <= env.success_radius
                tracker = attempts.note(tracker, stage.chain.task, step.next_obs, achieved, solved)
            return trees.select(step.done, untried(), tracker), tracker

        def review(params: Tree, ended: Tree) -> Tree:
            limit, planning = env.time_limit / env.steps_per_action, params["planning"]
            tracker, (plan, stage, _, failed) = ended
            attempt, positive = attempts.conclude(
                tracker, plan, stage, failed, decision_limit=limit
            )
            planning = {
                "selector": self.selector.update(planning["selector"], attempt),
                "planner": self.planner.update(planning["planner"], attempt),
            }
            learned = params["subgoals"]
            learned = contrast(learned, tracker.negatives) if contrast else learned
            learned = self.generator.update(learned, tracker.turning_points, positive)
            return {"planning": planning, "subgoals": learned}

        def init(key: Array, params: Tree, stream: Stream) -> PlanningState:
            own = model.init(key, nothing, plain(stream))
            return PlanningState(own, no_attempts(), *jnp.zeros((2, count), jnp.int32))

        def learn(key: Array, state: PlanningState, params: Tree, stream: Stream) -> Tree:
            steps, extras = plain(stream).transitions, stream.extras
            stages = trees.select(extras.decided, extras.manager, extras.option_extras)
            scores = jnp.zeros((*steps.reward.shape, count))
            if surprise:
                scores = jax.vmap(surprise.score, (None, 0))(state.surprise.learner, steps)
                checks.shape((env.num_envs, count), **{"surprise's score": scores[0]})
                # Success cuts a held action short, which no model could foresee.
                scores *= ~steps.terminated[..., None]
            own, _, metrics = model.learn(key, state.surprise, nothing, plain(stream))
            goals = stream.transitions.obs["goals"]
            seen = steps, goals, stages, extras.decided, scores, stream.info["success"]
            trackers, history = jax.lax.scan(jax.vmap(track), state.trackers, seen)
            learned = for_each(review, params["manager"], (history, stages.chain), steps.done)
            spent = jnp.bincount(stream.transitions.action.task.ravel(), length=count)
            laps, practice = counters.add(state.practice_laps, state.practice, spent)
            state = PlanningState(own, trackers, practice, laps)
            return state, {**params, "manager": learned}, named("forward_model", metrics)

        def restart(state: PlanningState, params: Tree, stream: Stream) -> PlanningState:
            own = model.restart(state.surprise, nothing, stream)
            return state._replace(surprise=own, trackers=no_attempts())

        return Training(init, learn, restart)


def plain_transitions(env: TaskEnv, steps: Transition, control: Tree) -> Transition:
    """A `TaskEnv`'s transitions without the goals and the task. Discrete actions are one-hot."""
    vectors = partial(observations.vectors, env.action_spec.control)
    action = jax.vmap(vectors)(control) if steps.reward.ndim > 1 else vectors(control)
    obs, next_obs = steps.obs["observation"], steps.next_obs["observation"]
    return steps._replace(obs=obs, action=action, next_obs=next_obs)


def _as_learner(model: Bonus) -> Learner:
    def update(key: Array, state: Tree, params: Tree, batch: Transition) -> Tree:
        state, metrics = model.update(key, state, batch)
        return state, params, metrics

    return Learner(lambda key, params, batch: model.init(key, batch), update)
