"""An agent that sets itself tasks, plans their order, and learns where each should end."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import replay, subgoals, task_graphs
from intrinsic_control._core import checks, counters, trees
from intrinsic_control.agents import attempts
from intrinsic_control.agents.goal_practice import AimedStep
from intrinsic_control.agents.replaying import Sampler, blank_transition, rehearse, uniformly
from intrinsic_control.envs.task_env import TaskAction, TaskEnv
from intrinsic_control.learners import OffPolicy
from intrinsic_control.options import chain
from intrinsic_control.types import (
    Agent,
    Array,
    ArrayLike,
    Bonus,
    Metrics,
    Policy,
    TimeStep,
    Trajectory,
    Transition,
    Tree,
)


class PlanningState(NamedTuple):
    worker: Tree
    surprise: Tree
    buffer: replay.Buffer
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
    terminate: chain.ChainTermination
    surprise: Bonus | None
    """It scores [N, K]. Without it, only successes teach."""
    worker: OffPolicy
    sample: Sampler
    """Draws the worker's batches from stored `AimedStep`s."""
    greedy: bool = False
    """Whether the solver's worker acts without exploration."""

    def solver(self, tasks: ArrayLike) -> Policy:
        """Pursues `tasks[b]` in environment b, with the best plan known."""

        def choose_plans(key: Array, planning: Tree) -> task_graphs.Plan:
            keys = jax.random.split(key, len(tasks))
            return jax.vmap(self.planner.plan, (0, None, 0))(keys, planning["planner"], tasks)

        return self._policy(self.worker.greedy if self.greedy else self.worker.policy, choose_plans)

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
        """After every `unroll_length` decisions in each environment, the worker takes `updates`
        steps and the forward model `surprise_updates`. `capacity` counts decisions."""
        checks.count(
            unroll_length=unroll_length,
            updates=updates,
            surprise_updates=surprise_updates,
            batch_size=batch_size,
        )
        if not isinstance(env, TaskEnv):
            raise checks.UsageError("env offers no tasks; a planning agent needs a TaskEnv")

        def choose_plan(key: Array, planning: Tree) -> task_graphs.Plan:
            task_key, plan_key = jax.random.split(key)
            chances = self.selector.probabilities(planning["selector"])
            task = task_graphs.sample_task(task_key, chances)
            return self.planner.explore(plan_key, planning["planner"], task)

        def choose_plans(key: Array, planning: Tree) -> task_graphs.Plan:
            return jax.vmap(choose_plan, (0, None))(jax.random.split(key, env.num_envs), planning)

        def no_attempts() -> attempts.Tracker:
            return jax.vmap(lambda: attempts.init(self.space), axis_size=env.num_envs)()

        def restart(state: PlanningState, params: Tree, timestep: TimeStep) -> PlanningState:
            return state._replace(buffer=replay.cut(state.buffer), trackers=no_attempts())

        def init(key: Array, params: Tree, timestep: TimeStep) -> PlanningState:
            worker_key, surprise_key = jax.random.split(key)
            blank = blank_transition(env, timestep)
            transition, task = plain_transitions(blank), blank.action.task
            entered = jnp.zeros((env.num_envs, len(self.space)), bool)
            example = AimedStep(transition, task, timestep.obs["goals"][:, 0], entered)
            batch = self.sample(key, replay.add(replay.init(example, capacity=1), example, task), 1)
            return PlanningState(
                worker=self.worker.learner.init(worker_key, params["worker"], batch),
                surprise=self.surprise.init(surprise_key, transition) if self.surprise else (),
                buffer=replay.init(example, capacity=capacity),
                trackers=no_attempts(),
                practice=jnp.zeros(len(self.space), jnp.int32),
                practice_laps=jnp.zeros(len(self.space), jnp.int32),
            )

        def learn(
            key: Array, state: PlanningState, params: Tree, trajectory: Trajectory
        ) -> tuple[PlanningState, Tree, Metrics]:
            steps, following = trajectory.transitions, trajectory.extras
            transitions = plain_transitions(steps)
            trackers, params = self._review(
                env, state, params, transitions, following.chain, trajectory.info["success"]
            )
            experience = AimedStep(transitions, following.task, following.goal, following.entered)
            spent = jnp.bincount(steps.action.task.ravel(), length=len(self.space))
            laps, practice = counters.add(state.practice_laps, state.practice, spent)
            state = state._replace(
                buffer=replay.extend(state.buffer, experience, steps.done),
                trackers=trackers,
                practice=practice,
                practice_laps=laps,
            )
            goals_key, worker_key, steps_key, model_key = jax.random.split(key, 4)
            (worker, actor), metrics = rehearse(
                worker_key,
                self.worker.learner.update,
                (state.worker, params["worker"]),
                self.sample(goals_key, state.buffer, updates * batch_size),
                updates=updates,
                name=self.worker.name,
            )
            if self.surprise:
                (model,), model_metrics = rehearse(
                    model_key,
                    self.surprise.update,
                    (state.surprise,),
                    uniformly(steps_key, state.buffer, surprise_updates * batch_size).transition,
                    updates=surprise_updates,
                    name="forward_model",
                )
                state, metrics = state._replace(surprise=model), metrics | model_metrics
            return state._replace(worker=worker), {**params, "worker": actor}, metrics

        policy = self._policy(self.worker.policy, choose_plans)
        return Agent(policy, init, learn, unroll_length, restart=restart)

    def _policy(
        self, worker: Policy, choose_plans: Callable[[Array, Tree], task_graphs.Plan]
    ) -> Policy:
        policy = chain.follow_plans(
            worker,
            space=self.space,
            choose_plans=choose_plans,
            generator=self.generator,
            terminate=self.terminate,
            init_planning=lambda: {
                "selector": self.selector.init(),
                "planner": self.planner.init(),
            },
        )

        def act(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> Tree:
            carry, action, extras = policy.act(key, params, carry, timestep)
            return carry, TaskAction(*action), extras

        return replace(policy, act=act)

    def _review(
        self,
        env: TaskEnv,
        state: PlanningState,
        params: Tree,
        transitions: Transition,
        chains: chain.Chain,
        success: Array,
    ) -> tuple[attempts.Tracker, Tree]:
        """Teaches selector, planner and generator every episode that ended in `transitions`."""
        surprise = jnp.zeros((*success.shape, len(self.space)))
        if self.surprise:
            scores = jax.vmap(self.surprise.score, (None, 0))(state.surprise, transitions)
            checks.shape(surprise.shape[1:], **{"surprise's score": scores[0]})
            # Success cuts a held action short, which no model could foresee.
            surprise = scores * ~transitions.terminated[..., None]

        def track(tracker: attempts.Tracker, step: Tree) -> tuple[attempts.Tracker, Tree]:
            transition, chain_now, *outcome = step
            tracker = attempts.observe(
                tracker, chain_now, transition.obs, transition.next_obs, *outcome
            )
            return trees.select(transition.done, attempts.init(self.space), tracker), tracker

        trackers, history = jax.lax.scan(
            jax.vmap(track), state.trackers, (transitions, chains, surprise, success)
        )

        def teach(loop: tuple[Array, Tree, Tree]) -> tuple[Array, Tree, Tree]:
            waiting, planning, generator = loop
            place = jnp.unravel_index(waiting.argmax(), waiting.shape)
            tracker, last_chain = trees.index((history, chains), place)
            attempt, positive = attempts.conclude(
                tracker, last_chain, decision_limit=env.time_limit / env.steps_per_action
            )
            planning = {
                "selector": self.selector.update(planning["selector"], attempt),
                "planner": self.planner.update(planning["planner"], attempt),
            }
            generator = self.generator.update(generator, tracker.turning_points, positive)
            return waiting.at[place].set(False), planning, generator

        _, planning, generator = jax.lax.while_loop(
            lambda loop: loop[0].any(),
            teach,
            (transitions.done, params["planning"], params["subgoals"]),
        )
        return trackers, {**params, "planning": planning, "subgoals": generator}


def plain_transitions(steps: Transition) -> Transition:
    """A `TaskEnv`'s transitions without the goals and the task."""
    return steps._replace(
        obs=steps.obs["observation"],
        action=steps.action.control,
        next_obs=steps.next_obs["observation"],
    )
