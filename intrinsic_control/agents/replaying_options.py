"""Two levels that both learn from one replay buffer, as in HIRO and h-DQN."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control import replay
from intrinsic_control._core import checks, encoding, trees
from intrinsic_control.agents.levels import require_fixed_termination
from intrinsic_control.agents.replaying import after_warmup, blank_transition, rehearse, uniformly
from intrinsic_control.learners import OffPolicy
from intrinsic_control.learners.replay_learning import SMDPTransition
from intrinsic_control.options import Hierarchy, OptionStep, option_target
from intrinsic_control.options.call_and_return import manager_view
from intrinsic_control.options.terminations import longest_option
from intrinsic_control.types import (
    Agent,
    Array,
    Env,
    Metrics,
    TimeStep,
    Trajectory,
    Transition,
    Tree,
)


class GuidedStep(NamedTuple):
    """What replay stores."""

    transition: Transition
    goal: Tree
    elapsed: Array
    """The option's steps so far, this one included."""


class PastOption(NamedTuple):
    """One option from replay, padded to the longest that there can be."""

    goal: Tree
    steps: Transition
    """[longest, ...]; after the option's end, its last step again."""
    happened: Array
    """[longest]"""


Correction = Callable[[Array, PastOption, Callable[[Tree], Array]], Tree]
"""(key, option, worker_actions) -> the goal to learn from. `worker_actions(goals)` says what
today's worker would do in the option's steps."""


class ReplayingOptionsState(NamedTuple):
    worker: Tree
    manager: Tree
    buffer: replay.Buffer


def off_policy_two_level(
    env: Env,
    policy: Hierarchy,
    *,
    worker: OffPolicy,
    manager: OffPolicy,
    longest: int | None = None,
    correct: Correction = lambda key, option, worker_actions: option.goal,
    unroll_length: int = 1,
    updates: int = 1,
    manager_updates: int = 1,
    batch_size: int = 256,
    capacity: int = 1_000_000,
    warmup: int = 0,
) -> Agent:
    """Trains an `options.call_and_return` of `manager.policy` over `worker.policy`.

    The worker learns from single steps, and bootstraps under the goal that it had. The manager
    learns from whole options; its discount applies per decision, on top of the policy's discount
    for each step of the option. The other settings are those of `off_policy`.

    `longest` is the most steps that an option can last, by default the horizon of an
    `options.after` in `terminate`. If an option outlasts it, the metric
    "manager/option_outlasts_longest" becomes NaN, which stops the run.
    """
    require_fixed_termination(policy)
    horizon = longest_option(policy.terminate, policy.succeed)
    longest = horizon if longest is None else longest
    if longest is None:
        raise checks.UsageError("terminate has no options.after; give longest, or add one")
    if horizon and longest < horizon:
        raise checks.UsageError(f"longest is {longest}, but options last up to {horizon} steps")
    checks.count(longest=longest, unroll_length=unroll_length, batch_size=batch_size)
    checks.count(updates=updates, manager_updates=manager_updates)
    checks.count(0, warmup=warmup)
    checks.count(2 * longest * env.num_envs, capacity=capacity)
    if policy.encoder is not encoding.IDENTITY:
        raise checks.UsageError("replay trains no shared encoder; give each level its own network")

    def as_managed(key: Array, steps: Transition, length: Array) -> Tree:
        obs, next_obs = (manager_view(policy.initiation, x, x) for x in (steps.obs, steps.next_obs))
        steps = steps._replace(obs=obs, next_obs=next_obs)
        discount = jnp.float32(policy.discount) ** length
        if manager.takes_discounts:
            return SMDPTransition(*steps, discount)
        # To any other learner, ending with probability 1 − γᵏ is the same in expectation.
        ends = jax.random.uniform(key, discount.shape) >= discount
        return steps._replace(terminated=steps.terminated | ends)

    def for_worker(key: Array, stored: GuidedStep) -> Transition:
        step, goal, elapsed = stored
        sights = step.obs, step.next_obs
        guided = OptionStep(*sights, *sights, goal, step.reward, step.done, elapsed)
        if policy.succeed:
            success = jax.vmap(policy.succeed)(jax.random.split(key, len(elapsed)), guided)
            step = step._replace(terminated=step.terminated | success.astype(bool))
        return step._replace(
            obs={"obs": step.obs, "goal": goal},
            reward=jax.vmap(policy.worker_reward)(guided).astype(jnp.float32),
            next_obs={"obs": step.next_obs, "goal": jax.vmap(policy.move_goal)(guided)},
        )

    def for_manager(key: Array, option: PastOption, worker_params: Tree) -> Transition:
        def worker_actions(goals: Tree) -> Array:
            return worker.best_action(worker_params, {"obs": option.steps.obs, "goal": goals})

        length = option.happened.sum()
        return trees.index(option.steps, -1)._replace(
            obs=trees.index(option.steps.obs, 0),
            action=correct(key, option, worker_actions),
            reward=option_target(
                option.steps.reward, 0.0, discount=policy.discount, length=length
            ).astype(jnp.float32),
        )

    def init(key: Array, params: Tree, timestep: TimeStep) -> ReplayingOptionsState:
        worker_key, manager_key = jax.random.split(key)
        carry, blank = policy.initial_carry(key, params, timestep), blank_transition(env, timestep)
        example = GuidedStep(blank, carry.goal, carry.elapsed)
        return ReplayingOptionsState(
            worker.learner.init(worker_key, params["worker"], for_worker(key, example)),
            manager.learner.init(
                manager_key,
                params["manager"],
                as_managed(key, blank._replace(action=carry.goal), carry.elapsed),
            ),
            replay.init(example, capacity=capacity),
        )

    def practise(key: Array, buffer: replay.Buffer, learned: Tree) -> tuple[Tree, Metrics]:
        keys, size = jax.random.split(key, 5), manager_updates * batch_size
        below, metrics = rehearse(
            keys[0],
            worker.learner.update,
            learned[0],
            for_worker(key, uniformly(keys[1], buffer, updates * batch_size)),
            updates=updates,
            name="worker",
        )
        options = past_options(keys[2], buffer, size, longest=longest)
        whole = jax.vmap(for_manager, (0, 0, None))(
            jax.random.split(keys[4], size), options, below[1]
        )
        above, manager_metrics = rehearse(
            keys[3],
            manager.learner.update,
            learned[1],
            as_managed(jax.random.fold_in(key, 5), whole, options.happened.sum(1)),
            updates=manager_updates,
            name="manager",
        )
        return (below, above), metrics | manager_metrics

    def learn(
        key: Array, state: ReplayingOptionsState, params: Tree, trajectory: Trajectory
    ) -> tuple[ReplayingOptionsState, Tree, Metrics]:
        steps, extras = trajectory.transitions, trajectory.extras
        guided = GuidedStep(steps, extras.goal, jnp.where(extras.decided, 0, extras.length) + 1)
        buffer = replay.extend(state.buffer, guided, steps.done)
        (below, above), metrics = after_warmup(
            buffer,
            max(warmup, longest * env.num_envs),
            partial(practise, key, buffer),
            ((state.worker, params["worker"]), (state.manager, params["manager"])),
        )
        params = {**params, "worker": below[1], "manager": above[1]}
        if horizon is None:
            outlasted = (guided.elapsed > longest).any()
            metrics["manager/option_outlasts_longest"] = jnp.where(outlasted, jnp.nan, 0.0)
        return ReplayingOptionsState(below[0], above[0], buffer), params, metrics

    # A level that has been wrapped, as by `with_scripts`, has no known greedy form.
    plain = policy.manager is manager.policy and policy.worker is worker.policy
    return Agent(
        policy,
        init,
        learn,
        unroll_length,
        greedy=policy.rebuilt(manager=manager.greedy, worker=worker.greedy) if plain else None,
        restart=lambda state, *_: state._replace(buffer=replay.cut(state.buffer)),
    )


def past_options(key: Array, buffer: replay.Buffer, size: int, *, longest: int) -> PastOption:
    """`size` finished options from stored `GuidedStep`s, each as likely whatever its length."""
    # At least one step in `longest` begins an option; a shortfall is made up with repeats.
    slots = replay.sample(key, buffer, 2 * longest * size)
    begins = replay.read(buffer, slots.step, slots.env).elapsed == 1
    begins &= slots.step + longest <= buffer.steps
    found = jnp.flatnonzero(begins, size=size)
    slots = trees.index(slots, found[jnp.arange(size) % jnp.maximum(begins.sum(), 1)])

    def read(slot: replay.Slots) -> PastOption:
        order = jnp.arange(longest)
        elapsed = replay.read(buffer, slot.step + order, slot.env).elapsed
        happened = (elapsed == order + 1) & (slot.step + order <= slot.last)
        stored = replay.read(buffer, slot.step + jnp.minimum(order, happened.sum() - 1), slot.env)
        return PastOption(trees.index(stored.goal, 0), stored.transition, happened)

    return jax.vmap(read)(slots)
