"""A worker that learns from every step, under a manager that learns from whole options."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import actor_critic, checks, encoding, trees
from intrinsic_control._core.actor_critic import ActorCritic, Choice
from intrinsic_control.agents import levels
from intrinsic_control.options import decision_queue
from intrinsic_control.options.call_and_return import Hierarchy, OptionExtras, manager_view
from intrinsic_control.types import (
    Agent,
    Array,
    Learner,
    Metrics,
    TimeStep,
    Trajectory,
    Tree,
)


class Decision(NamedTuple):
    obs: Tree
    choice: Choice
    length: Array
    """Of the option before it."""


class ManagerState(NamedTuple):
    learner: Tree
    queue: decision_queue.Queue
    metrics: Metrics
    """Of the latest update."""
    updates: Array


class TwoLevelState(NamedTuple):
    worker: Tree
    manager: ManagerState | None
    iterations: Array


def two_level(
    policy: Hierarchy,
    *,
    worker_learner: Learner | Agent,
    manager_learner: Learner | None = None,
    unroll_length: int = 20,
    manager_unroll_length: int = 20,
    target_period: int = 10_000,
) -> Agent:
    """Trains the levels of an `options.call_and_return`; both learners change the encoder.

    Args:
        worker_learner: or any agent whose policy is the worker, such as another `two_level`. To
            that agent each option is an episode, for which `policy` needs `subepisodes`. It keeps
            its own `unroll_length`, and leaves the shared encoder alone.
        manager_learner: None leaves the manager as it is. Its discount applies per decision, on
            top of the policy's discount for each step of the option.
        unroll_length: the steps between the worker's updates.
        manager_unroll_length: the manager learns from the finished options of all environments
            whenever one of them has finished this many.
        target_period: the steps of each environment between copies to the target encoder, if the
            policy has one.
    """
    checks.count(
        unroll_length=unroll_length,
        manager_unroll_length=manager_unroll_length,
        target_period=target_period,
    )
    levels.require_fixed_termination(policy)
    if isinstance(worker_learner, Agent):
        worker = levels.nested_worker(policy, worker_learner)
    else:
        worker = levels.direct_worker(policy, worker_learner, unroll_length)
    manager = manager_learner and _ManagerTraining(
        policy, levels.trainable("manager", policy.manager), manager_learner, manager_unroll_length
    )

    def init(key: Array, params: Tree, timestep: TimeStep) -> TwoLevelState:
        worker_key, manager_key = jax.random.split(key)
        return TwoLevelState(
            worker.init(worker_key, params, timestep),
            manager and manager.init(manager_key, params, timestep, spare=worker.unroll_length),
            jnp.int32(0),
        )

    def learn(
        key: Array, state: TwoLevelState, params: Tree, trajectory: Trajectory
    ) -> tuple[TwoLevelState, Tree, Metrics]:
        act_key, worker_key, manager_key = jax.random.split(key, 3)
        closed = levels.closed(act_key, policy, params, trajectory)
        worker_state, params, metrics = worker.learn(
            worker_key, state.worker, params, trajectory._replace(extras=closed)
        )
        metrics = _named("worker", {**metrics, "reward_per_step": closed.told.reward[1:].mean()})

        manager_state = state.manager
        if manager and manager_state:
            manager_state, params = manager.learn(manager_key, manager_state, params, trajectory)
            metrics |= _named("manager", manager_state.metrics)

        params = levels.observed(policy, params, trajectory)
        iterations = state.iterations + 1
        if "target" in params:
            due = iterations % max(target_period // worker.unroll_length, 1) == 0
            params["target"] = trees.select(due, params["encoder"], params["target"])
        return TwoLevelState(worker_state, manager_state, iterations), params, metrics

    def restart(state: TwoLevelState, params: Tree, timestep: TimeStep) -> TwoLevelState:
        return state._replace(worker=worker.restart(state.worker, params, timestep))

    return Agent(policy, init, learn, worker.unroll_length, restart=restart)


class _ManagerTraining(NamedTuple):
    policy: Hierarchy
    manager: ActorCritic
    learner: Learner
    length: int

    def init(self, key: Array, params: Tree, timestep: TimeStep, *, spare: int) -> ManagerState:
        carry = jax.eval_shape(self.policy.initial_carry, key, params, timestep)
        extras = jax.eval_shape(self.policy.act, key, params, carry, timestep)[2]
        decision = Decision(timestep.obs, extras.manager, extras.length)
        state = ManagerState(
            learner=self.learner.init(key, (params["encoder"], params["manager"]), None),
            # At most `length` decisions stay after `learn`, and an unroll adds at most one a step.
            queue=decision_queue.init(decision, capacity=self.length + spare),
            metrics={},
            updates=jnp.int32(0),
        )
        metrics = jax.eval_shape(self.update, key, state, params)[0].metrics
        return state._replace(metrics=jax.tree.map(jnp.zeros_like, metrics))

    def learn(
        self, key: Array, state: ManagerState, params: Tree, trajectory: Trajectory
    ) -> tuple[ManagerState, Tree]:
        extras: OptionExtras = trajectory.extras
        decisions = Decision(trajectory.transitions.obs, extras.manager, extras.length)
        state = state._replace(queue=decision_queue.push(state.queue, decisions, extras.decided))
        return jax.lax.while_loop(
            lambda loop: loop[0].queue.size.max() > self.length,
            lambda loop: self.update(jax.random.fold_in(key, loop[0].updates), *loop),
            (state, params),
        )

    def update(self, key: Array, state: ManagerState, params: Tree) -> tuple[ManagerState, Tree]:
        # The newest decision of each environment only closes the one before it.
        finished = jnp.clip(state.queue.size - 1, 0, self.length)
        decisions = trees.index(state.queue.items, slice(self.length + 1))
        obs, lengths = trees.index(decisions.obs, slice(-1)), decisions.length[1:]

        def see(params: Tree, obs: Tree, activations: None) -> Tree:
            embedding = encoding.embed_steps(self.policy.encoder, params, obs)
            return jax.vmap(partial(manager_view, self.policy.initiation))(embedding, obs)

        batch = actor_critic.experience(see, self.manager, obs, decisions.choice)
        batch = batch._replace(
            discount=jnp.float32(self.policy.discount) ** lengths,
            # An option that a restart of the run cut off has no length.
            mask=(jnp.arange(self.length)[:, None] < finished[None]) & (lengths > 0),
        )
        learner_state, learned, metrics = self.learner.update(
            key, state.learner, (params["encoder"], params["manager"]), batch
        )
        queue = decision_queue.pop(state.queue, finished)
        params = {**params, "encoder": learned[0], "manager": learned[1]}
        return ManagerState(learner_state, queue, metrics, state.updates + 1), params


def _named(level: str, metrics: Metrics) -> Metrics:
    return {f"{level}/{name}": value for name, value in metrics.items()}
