"""Hindsight experience replay, or HER (Andrychowicz et al., 2017): what was achieved is the goal.

A strategy maps sampled `replay.Slots` to the steps whose *next* observations give the goals.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from intrinsic_control import replay
from intrinsic_control._core import checks, goals, trees
from intrinsic_control.replay import Slots
from intrinsic_control.subgoals.spaces import GoalSpace
from intrinsic_control.types import Array, ArrayLike, Scalar, SMDPTransition, Transition, Tree


def future_step(key: Array, slots: Slots, *, horizon: int | None = None) -> Array:
    """The step itself or a later one of its episode, fewer than `horizon` steps ahead."""
    end = slots.last + 1
    if horizon is not None:
        checks.count(horizon=horizon)
        end = jnp.minimum(end, slots.step + horizon)
    return jax.random.randint(key, slots.step.shape, slots.step, end)


def final_step(key: Array, slots: Slots) -> Array:
    """The episode's last step, or its latest while it goes on."""
    return slots.last


def episode_step(key: Array, slots: Slots) -> Array:
    """Any step of the same episode."""
    return jax.random.randint(key, slots.step.shape, slots.first, slots.last + 1)


def balanced(draws: Array, member: Array, *, least: float) -> tuple[Array, Array]:
    """For each uniform draw, a row and a group of `member` [N, groups] that is true.

    Groups with `least` members or more are equally likely, and smaller ones in proportion.
    """
    weights = jnp.cumsum((member / jnp.maximum(member.sum(0, keepdims=True), least)).ravel())
    return jnp.divmod(jnp.searchsorted(weights, (1 - draws) * weights[-1]), member.shape[1])


def relabel(
    transition: Transition,
    goal: ArrayLike,
    *,
    reward: Callable[[Transition], ArrayLike],
    terminates: Callable[[Transition], ArrayLike] | None = None,
) -> Transition:
    """The transition as it would have been with `goal` as the observations' goal.

    `reward` and `terminates` see the transition with its new goal. Without `terminates` the
    task is taken to go on at its goal. Either way, an end that the old goal caused becomes a
    truncation, so the learner bootstraps through it; `terminates` should therefore also report
    ends that no goal causes, such as a fall.
    """

    def as_desired(desired: Array, given: ArrayLike) -> Array:
        checks.same_shape(goal=given, desired_goal=desired)
        whole = not jnp.issubdtype(jnp.result_type(desired, jnp.asarray(given)), jnp.floating)
        return jnp.asarray(given) if whole else checks.floats(given)

    goal = jax.tree.map(as_desired, goals.desired(transition.obs), goal)
    obs, next_obs = (goals.replaced(x, goal) for x in (transition.obs, transition.next_obs))
    moved = transition._replace(obs=obs, next_obs=next_obs)
    done = jnp.logical_or(transition.terminated, transition.truncated)
    rewards = checks.floats(reward(moved))
    terminated = jnp.asarray(terminates(moved), bool) if terminates else jnp.zeros_like(done)
    checks.shape(done.shape, **{"reward's result": rewards, "terminates' result": terminated})
    return moved._replace(reward=rewards, terminated=terminated, truncated=done & ~terminated)


def hindsight(
    space: GoalSpace,
    *,
    share: Scalar = 0.8,
    strategy: Callable[[Array, Slots], Array] = future_step,
    reward: Callable[[Transition], Array] | None = None,
    terminal: bool | Callable[[Transition], Array] = True,
    actions: GoalSpace | None = None,
    pool: int = 1,
    eligible: Callable[[Tree, Tree], Array] | None = None,
    lead: int = 1,
) -> replay.Sampler:
    """HER for any level and any goal space: the `relabel` of `agents.level`.

    A `share` of the transitions get a goal that their episode achieved, as `strategy` picks the
    step. All get the reward of `space` for the goal that they then have.

    Args:
        reward: for a batch under its new goals, in place of the space's.
        terminal: whether reaching a goal ends the return, or a function of such a batch that says
            where it ends. Other ends are bootstrapped through.
        actions: for a manager, the space of its own actions. A subgoal that the worker missed is
            replaced by one that it achieved, and counts as `succeeded` (Levy et al., 2019). Half
            of the missed subgoal tests stay as they were, for the level's `reward` to penalize.
        pool: look at this many times more transitions, so that a candidate goal that is rarely
            achieved gets up to as many as the others.
        eligible: (obs, the observation `lead` steps on) -> which candidates [K] a step may get.
    """
    checks.in_range(0, 1, share=share)
    checks.count(pool=pool, lead=lead)

    def sample(key: Array, buffer: replay.Buffer, size: int) -> Transition:
        slot_key, step_key, choice_key = jax.random.split(key, 3)
        slots = replay.sample(slot_key, buffer, pool * size)

        def after(step: Array) -> Tree:
            return goals.state(replay.read(buffer, step, slots.env).next_obs)

        before = goals.state(replay.read(buffer, slots.step, slots.env).obs)
        later = strategy(step_key, slots)
        candidates, valid = jax.vmap(space.achieved)(before, after(later))
        if eligible:
            valid &= jax.vmap(eligible)(before, after(jnp.minimum(slots.step + lead - 1, later)))

        draws, rows = jax.random.uniform(choice_key, (size, valid.shape[1] + 1)), jnp.arange(size)
        row, which = rows, _any_of(draws[:, 1:], valid[:size])
        if pool > 1:
            row, which = balanced(draws[:, 1], valid, least=size / valid.shape[1] / pool)
        relabelled = valid[row, which] & (draws[:, 0] < share)
        chosen = trees.index(slots, jnp.where(relabelled, row, rows))
        stored = replay.read(buffer, chosen.step, chosen.env)
        goal = _mixed(relabelled, trees.index(candidates, (row, which)), goals.desired(stored.obs))
        if actions:
            stored = _with_hindsight_actions(jax.random.fold_in(key, 3), actions, stored)
        reached = jax.vmap(lambda step: space.reached(key, step)) if terminal else None
        ends = terminal if callable(terminal) else reached
        return relabel(stored, goal, reward=reward or jax.vmap(space.reward), terminates=ends)

    return jax.jit(sample, static_argnames="size")


def _with_hindsight_actions(key: Array, space: GoalSpace, options: Tree) -> SMDPTransition:
    if not isinstance(options, SMDPTransition):
        raise checks.UsageError("hindsight actions are for a manager; the lowest level has none")
    obs, next_obs = goals.state(options.obs), goals.state(options.next_obs)
    candidates, valid = jax.vmap(space.achieved)(obs, next_obs)
    draws = jax.random.uniform(key, (len(valid), valid.shape[1] + 1))
    achieved = trees.index(candidates, (jnp.arange(len(valid)), _any_of(draws[:, 1:], valid)))
    hit = jax.vmap(space.is_reached)(obs, next_obs, options.action)
    replaced = ~hit & valid.any(1) & ~(options.tested & (draws[:, 0] < 0.5))
    action = _mixed(replaced, achieved, options.action)
    return options._replace(action=action, succeeded=hit | replaced)


def _any_of(draws: Array, valid: Array) -> Array:
    return jnp.argmax(jnp.where(valid, draws, -1.0), axis=1)


def _mixed(condition: Array, new: Tree, old: Tree) -> Tree:
    """A part that is None in `new` stays as it was."""

    def choose(new: Array | None, old: Array) -> Array:
        if new is None:
            return old
        checks.like(old, **{"the goal space's achieved goal, for a batch,": new})
        return trees.select(condition, new, old)

    return jax.tree.map(choose, new, old, is_leaf=lambda part: part is None)
