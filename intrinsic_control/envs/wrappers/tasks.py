"""Gives any environment tasks: groups of coordinates with goals, and predicates."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import rewards
from intrinsic_control._core import checks, observations, trees
from intrinsic_control._core import goals as formats
from intrinsic_control.envs.batching import within, zeros
from intrinsic_control.envs.task_env import TaskAction, TaskEnv, from_zero
from intrinsic_control.types import Array, ArrayLike, Box, Discrete, Env, TimeStep, Tree

Task = Sequence[int] | slice | int | str | Callable[[Tree], ArrayLike]
Goals = tuple[ArrayLike, ArrayLike] | Callable[[Array, Tree], ArrayLike]
_RADII_TO_TRUE = 4.0


class _State(NamedTuple):
    inner: Tree
    goals: Array
    solved: Array
    """[B, K]: so far in this episode."""
    time: Array


def with_tasks(
    env: Env,
    tasks: Mapping[str, Task],
    *,
    time_limit: int,
    radius: float | None = None,
    goals: Mapping[str, Goals] | None = None,
    observe: Callable[[Tree], ArrayLike] | None = None,
    at_end: bool = True,
) -> TaskEnv:
    """`env` as a world with tasks. Its episodes stay its own, and a step pays 0 while the chosen
    task is solved and otherwise −1. The functions are JAX's, and see one observation of `env`.

    Args:
        tasks: for each name, its coordinates in the observed vector, a key of a dict observation,
            or a predicate (obs) -> bool. One more coordinate says whether that has held yet.
        time_limit: an episode's steps. A simulator outside JAX must end its episodes by itself.
        radius: within which coordinates are at their goal; by default `env.success_radius`.
        goals: for each task with coordinates, (low, high) for a uniform draw, or (key, the
            episode's first obs) -> goal. By default, the bounds of the observation space.
        observe: (obs) -> the vector. By default that is a goal environment's "observation", or
            else everything, flattened, with categories one-hot.
        at_end: coordinates must be at their goal in the last step; if not, any step will do.
    """
    if not isinstance(env, Env):
        raise checks.UsageError("env must be an Env, as envs.make or envs.from_gymnasium returns")
    if not tasks:
        raise checks.UsageError("tasks is empty; name at least one")
    time_limit = int(time_limit) if np.isfinite(time_limit) and time_limit % 1 == 0 else time_limit
    checks.count(time_limit=time_limit)
    tasks = {str(name): task for name, task in tasks.items()}
    controls, own_control = from_zero(env.action_spec)
    spec, names, rows = env.observation_spec, list(tasks), np.arange(env.num_envs)
    predicates = {name: task for name, task in tasks.items() if callable(task)}
    radius = env.success_radius if radius is None else radius
    if radius is None and len(predicates) < len(tasks):
        raise checks.UsageError("give radius, the distance from a goal that counts as success")
    radius = 1 / _RADII_TO_TRUE if radius is None else float(radius)
    checks.positive(radius=radius)
    true = _RADII_TO_TRUE * radius

    def plain(obs: Tree) -> Array:
        if observe:
            return trees.vector(jnp.asarray(observe(obs)))
        return observations.vectors(_seen(spec), trees.index(_seen(obs), None))[0]

    def vector(obs: Tree) -> Array:
        holds = {f"the predicate {name!r}": holds(obs) for name, holds in predicates.items()}
        checks.shape((), **holds)
        flags = true * jnp.array([jnp.asarray(x, bool) for x in holds.values()], jnp.float32)
        return jnp.concatenate([plain(obs), flags]).astype(jnp.float32)

    example = jax.eval_shape(lambda: trees.index(zeros(spec, 1), 0))
    size = len(jax.eval_shape(vector, example)) - len(predicates)
    places = {
        name: _coordinates(name, task, size, None if observe else _seen(spec))
        for name, task in tasks.items()
        if name not in predicates
    }
    given = {
        checks.choice("a key of goals", str(x), list(places)): y for x, y in (goals or {}).items()
    }
    laws = {
        name: given[number] if number in given else _bounds(name, own, None if observe else spec)
        for number, (name, own) in enumerate(places.items())
    }
    places |= {name: (size + number,) for number, name in enumerate(predicates)}
    laws |= dict.fromkeys(predicates, (true, true))
    width = max(map(len, places.values()))

    def stacked(parts: Mapping[str, Array]) -> Array:
        return jnp.stack([jnp.pad(parts[x], (0, width - len(parts[x]))) for x in names])

    def draw(key: Array, obs: Tree) -> Array:
        keys = zip(names, jax.random.split(key, len(names)), strict=True)
        return stacked({x: _goal(x, laws[x], len(places[x]), key, obs) for x, key in keys})

    def sample_goal(key: Array, task: Array) -> Array:
        if any(map(callable, laws.values())):
            raise checks.UsageError("sample_goal has no observation; give goals as (low, high)")
        return draw(key, None)[task]

    def draw_all(key: Array, obs: Tree) -> Array:
        return jax.vmap(draw)(jax.random.split(key, env.num_envs), obs)

    def view(obs: Tree, goals: Array, solved: Array) -> Tree:
        held = true * solved[:, np.array([names.index(x) for x in predicates], int)]
        seen = jax.vmap(vector)(obs).at[:, size:].max(held.astype(jnp.float32))
        return {"observation": seen, "goals": goals}

    def at_goals(obs: Tree) -> Array:
        achieved = stacked({x: obs["observation"][np.array(places[x])] for x in names})
        return rewards.goal_distance(achieved, obs["goals"]) <= radius

    def reset(key: Array) -> tuple[_State, TimeStep]:
        inner, first = env.reset(key)
        drawn = draw_all(jax.random.fold_in(key, 2**31), first.obs)
        never = jnp.zeros((env.num_envs, len(names)), bool)
        obs = view(first.obs, drawn, never)
        first = first._replace(obs=obs, final_obs=obs, info={**first.info, "success": never[:, 0]})
        return _State(inner, drawn, never, jnp.zeros(env.num_envs, jnp.int32)), first

    def step(key: Array, state: _State, action: TaskAction) -> tuple[_State, TimeStep]:
        step_key, reset_key, goal_key = jax.random.split(key, 3)
        inner, result = env.step(step_key, state.inner, own_control(action.control))
        time = state.time + env.steps_per_action
        if env.restorable:
            inner, result = _cut(reset_key, env, inner, result, time >= time_limit)
        final_obs = view(result.final_obs, state.goals, state.solved)
        lasting = np.array([name in predicates or not at_end for name in names])
        solved = jax.vmap(at_goals)(final_obs) | state.solved & lasting[None]
        success, done = solved[rows, action.task], result.done
        drawn = trees.select(done, draw_all(goal_key, result.obs), state.goals)
        # A compiled step cannot raise, and indexing would clamp an unknown task in silence.
        known = (action.task >= 0) & (action.task < len(names))
        state = _State(inner, drawn, solved & ~done[:, None], time * ~done)
        return state, result._replace(
            obs=view(result.obs, drawn, state.solved),
            final_obs=final_obs,
            reward=jnp.where(known, success - 1.0, jnp.nan).astype(jnp.float32),
            info={**result.info, "success": success},
        )

    jax.eval_shape(draw, jax.eval_shape(jax.random.key, 0), example)
    owners = {place: f"{x} {n}" for x in names for n, place in enumerate(places[x])}
    total = size + len(predicates)
    return TaskEnv(
        **within(env),
        observation_spec={"observation": Box((total,)), "goals": Box((len(names), width))},
        action_spec=TaskAction(controls, Discrete(len(names))),  # type: ignore[arg-type]
        reset=reset,
        step=step,
        success_radius=radius,
        tasks={name: places[name] for name in names},
        predicates=tuple(predicates),
        sample_goal=sample_goal,
        time_limit=time_limit,
        derived=(),
        coordinate_names=tuple(owners.get(place, str(place)) for place in range(total)),
        render=None,
    )


def _seen(obs: Tree) -> Tree:
    return obs["observation"] if formats.is_gymnasiums(obs) and "observation" in obs else obs


def _coordinates(name: str, task: Tree, size: int, spec: Tree) -> tuple[int, ...]:
    """`spec` is that of what is flattened, unless the user does that."""
    keys = sorted(spec) if isinstance(spec, Mapping) else []
    if isinstance(task, str) and keys:
        number = checks.choice(f"tasks[{name!r}]", task, keys)
        ends = np.cumsum([0, *(_size(spec[key]) for key in keys)])
        task = slice(*ends[number : number + 2])
    elif len(keys) > 1:
        raise checks.UsageError(
            f"tasks[{name!r}] is {task}, but the parts of a dict have no order; name one of "
            f"{', '.join(map(repr, keys))}, or give observe= to make the vector"
        )
    found = np.arange(size)[task] if isinstance(task, slice) else np.ravel(task)
    valid = found.dtype.kind in "iu" and len(found) and np.all((-size <= found) & (found < size))
    if not valid or len(set(found % size)) < len(found):
        raise checks.UsageError(
            f"tasks[{name!r}] is {task}; expected a function, or distinct coordinates from 0 to "
            f"{size - 1}"
        )
    return tuple((found % size).tolist())


def _size(spec: Tree) -> int:
    return jax.eval_shape(lambda: observations.vectors(spec, zeros(spec, 1))).shape[1]


def _bounds(name: str, coordinates: tuple[int, ...], spec: Tree) -> Goals:
    leaves = jax.tree.leaves(_seen(spec))
    if leaves and all(isinstance(leaf, Box) for leaf in leaves):
        sides = [np.broadcast_arrays(x.low, x.high, np.zeros(x.shape))[:2] for x in leaves]
        low, high = np.concatenate([np.reshape(x, (2, -1)) for x in sides], 1)[:, list(coordinates)]
        if np.all(np.abs([low, high]) < 1e30):  # Some write "unbounded" as the largest float.
            return low, high
    raise checks.UsageError(f"{name!r} has no finite bounds; give goals={{{name!r}: (low, high)}}")


def _goal(name: str, law: Goals, size: int, key: Array, obs: Tree) -> Array:
    if callable(law):
        goal = jnp.atleast_1d(jnp.asarray(law(key, obs), jnp.float32))
        checks.shape((size,), **{f"the goal of {name!r}": goal})
        return goal
    try:
        low, high = (np.broadcast_to(np.asarray(x, np.float32), size) for x in law)
    except (TypeError, ValueError) as error:
        raise checks.UsageError(
            f"goals[{name!r}] must be a function, or (low, high) with 1 or {size} numbers each"
        ) from error
    checks.in_range(**{f"high − low in goals[{name!r}]": high - low})
    return jax.random.uniform(key, (size,), jnp.float32, low, high)


def _cut(key: Array, env: Env, state: Tree, result: TimeStep, late: Array) -> tuple[Tree, TimeStep]:
    """Truncates the episodes that are `late` and have not ended."""
    late &= ~result.done

    def restart() -> tuple[Tree, Tree]:
        fresh, first = env.reset(key)
        return trees.select(late, (fresh, first.obs), (state, result.obs))

    state, obs = jax.lax.cond(trees.anywhere(late), restart, lambda: (state, result.obs))
    return state, result._replace(obs=obs, truncated=result.truncated | late)
