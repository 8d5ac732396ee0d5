"""Goals given as a displacement, and HIRO's off-policy correction (Nachum et al., 2018)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.types import Array, ArrayLike, Scalar


def goal_transition(position: ArrayLike, goal: ArrayLike, next_position: ArrayLike) -> Array:
    """g′ = s + g − s′, which points at the same place from the new position.

    The worker's reward in HIRO is −‖g′‖.

    >>> goal_transition([0, 0], [3, 4], [1, 1]).tolist()
    [2.0, 3.0]
    """
    position, goal, next_position = map(checks.floats, (position, goal, next_position))
    checks.same_shape(position=position, goal=goal, next_position=next_position)
    return position + goal - next_position


def goal_candidates(
    key: Array, goal: ArrayLike, moved: ArrayLike, *, reach: Scalar, draws: int = 8
) -> Array:
    """[draws + 2, G]: the stored `goal` [G], the displacement `moved` that came of it, and draws
    round that with deviation `reach` / 2. All are clipped to ±`reach`."""
    goal, moved = checks.floats(goal), checks.floats(moved)
    checks.shape((None,), goal=goal)
    checks.same_shape(goal=goal, moved=moved)
    checks.positive(reach=reach)
    checks.count(0, draws=draws)
    near = moved[None] + reach / 2 * jax.random.normal(key, (draws, len(goal)))
    return jnp.clip(jnp.concatenate([goal[None], moved[None], near]), -reach, reach)


def likeliest_goal(
    candidates: ArrayLike,
    positions: ArrayLike,
    actions: ArrayLike,
    worker_actions: Callable[[Array], Array],
    mask: ArrayLike | None = None,
) -> Array:
    """The candidate under which today's worker would best repeat the logged `actions`.

    It minimises Σ_t ‖a_t − μ(s_t, g_t)‖², with each candidate carried along by `goal_transition`.

    Args:
        candidates: [C, G].
        positions, actions: [T, G] and [T, A], of the option's steps.
        worker_actions: (goals [T, G]) -> [T, A], what the worker would do now in those steps.
        mask: [T], which steps count.

    >>> likeliest_goal([[2], [3], [4]], [[0], [1], [2]], [[3], [2], [1]], lambda g: g).tolist()
    [3.0]
    """
    candidates, positions, actions = map(checks.floats, (candidates, positions, actions))
    checks.shape((None, None), positions=positions)
    checks.shape((None, positions.shape[1]), candidates=candidates)
    checks.shape((len(positions), None), actions=actions)
    mask = jnp.ones(len(positions), bool) if mask is None else jnp.asarray(mask, bool)
    checks.shape((len(positions),), mask=mask)

    def error(goal: Array) -> Array:
        goals = jax.vmap(goal_transition, (None, None, 0))(positions[0], goal, positions)
        repeated = worker_actions(goals)
        checks.shape(actions.shape, **{"worker_actions' result": repeated})
        return jnp.sum((repeated - actions) ** 2, where=mask[:, None])

    errors = jax.vmap(error)(candidates)
    return jnp.where(jnp.isnan(errors).any(), jnp.nan, candidates[errors.argmin()])


def displacements(states: ArrayLike, first: ArrayLike, horizon: int) -> Array:
    """s_{t+horizon} − s_t for one stream of `states` [T, D], as far as the stream and the episode
    go. `first` [T] marks each episode's first state.

    >>> displacements([[0], [1], [3], [7], [8]], [1, 0, 0, 1, 0], 2).ravel().tolist()
    [3.0, 2.0, 0.0, 1.0, 0.0]
    """
    states, first = checks.floats(states), jnp.asarray(first, bool)
    checks.shape((None, None), states=states)
    checks.shape((len(states),), first=first)
    checks.count(horizon=horizon)
    steps = jnp.arange(len(states))
    last = jnp.where(jnp.append(first[1:], True), steps, len(states))
    return states[jnp.minimum(steps + horizon, jax.lax.cummin(last, reverse=True))] - states
