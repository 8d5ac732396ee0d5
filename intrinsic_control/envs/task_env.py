"""Environments that offer several goal-reaching tasks, and leave the choice to the agent."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks
from intrinsic_control.envs.batching import Outcome, from_functions
from intrinsic_control.types import Array, ArrayLike, Box, Discrete, Env, Tree


class TaskAction(NamedTuple):
    """What a `TaskEnv` takes at each step."""

    control: Array
    """If it is discrete, it counts from 0."""
    task: Array
    """The task that the episode is about: its goal gives the reward and the success."""


@dataclass(frozen=True, kw_only=True)
class TaskEnv(Env):
    """Observations are `{"observation": [D], "goals": [K, G]}`, and actions are `TaskAction`s.

    `info["success"]` says that the named task is solved.
    """

    tasks: dict[str, tuple[int, ...]]
    """Each task's coordinates in the observation, in the order of the goals."""
    sample_goal: Callable[[Array, Array], Array]
    """(key, task) -> a goal [G] from that task's goal distribution."""
    success_radius: float
    time_limit: int
    """In environment steps."""
    derived: tuple[int, ...]
    """The coordinates that are computed from the tasks' own, as relative positions are."""
    coordinate_names: tuple[str, ...]
    """For pictures; no agent reads them."""
    render: Callable[[Tree, Mapping[str, ArrayLike]], np.ndarray] | None
    """(one environment's state, named points to mark) -> `uint8` [H, W, 3]"""
    predicates: tuple[str, ...] = ()
    """The tasks whose one coordinate is 0 until it is at its goal."""


def from_zero(spec: Tree) -> tuple[Tree, Callable[[Tree], Tree]]:
    """A `TaskEnv`'s discrete controls count from 0: their spec, and the way back to `spec`."""
    if isinstance(spec, Discrete) and spec.start:
        return Discrete(spec.num_values), lambda control: control + spec.start
    return spec, lambda control: control


def from_world(
    *,
    reset: Callable[[Array], Tree],
    step: Callable[[Array, Tree, Array, Array], tuple[Tree, Outcome]],
    observe: Callable[[Tree], tuple[Array, Array]],
    sample_goal: Callable[[Array, Array], Array],
    control_spec: Box | Discrete,
    tasks: Mapping[str, Sequence[int]],
    coordinate_names: Sequence[str],
    success_radius: float,
    time_limit: int,
    num_envs: int,
    render: Callable[[Tree, Mapping[str, ArrayLike]], np.ndarray] | None = None,
    derived: Sequence[int] = (),
    action_repeat: int = 1,
    shuffle_seed: int | None = None,
) -> TaskEnv:
    """Batches one world with several tasks, as `from_functions` does.

    Args:
        step: (key, state, control, task) -> (state, outcome), with `info["success"]`. It also ends
            the episode, at the latest after `time_limit` steps, by which planners scale durations.
        observe: (state) -> (the observation [D], the goals [K, G]).
        sample_goal: (key, task) -> a goal [G], for a subgoal of which nothing is known yet.
        tasks: each task's coordinates in the observation.
        render: (state, marks) -> `uint8` [H, W, 3], for the animation. `marks` maps labels to
            goals [G], which it may draw.
        derived: the coordinates that are computed from the tasks' own, such as relative positions.
        shuffle_seed: permutes the tasks and the coordinates as agents see them; the functions
            given here always see them in their own order.
    """
    names, coordinates = list(tasks), list(tasks.values())
    order, layout = np.arange(len(names)), np.arange(len(coordinate_names))
    if shuffle_seed is not None:
        checks.count(0, shuffle_seed=shuffle_seed)
        # NumPy promises that this generator's stream never changes, which stored runs rely on.
        shuffle = np.random.RandomState(shuffle_seed % 2**32)
        order, layout = shuffle.permutation(order), shuffle.permutation(layout)

    control_spec, own = from_zero(control_spec)

    def step_named(key: Array, state: Tree, action: TaskAction) -> tuple[Tree, Outcome]:
        state, outcome = step(key, state, own(action.control), jnp.asarray(order)[action.task])
        if "success" not in outcome.info:
            raise checks.UsageError(
                'step must report info["success"], for the task that it is given'
            )
        # A compiled step cannot raise, and indexing would clamp an unknown task in silence.
        known = (action.task >= 0) & (action.task < len(names))
        return state, outcome._replace(reward=jnp.where(known, outcome.reward, jnp.nan))

    def observe_shuffled(state: Tree) -> dict[str, Array]:
        observation, goals = observe(state)
        checks.shape(layout.shape, **{"observe's vector, for these coordinate_names,": observation})
        checks.shape(goals_spec.shape, **{"observe's array of goals": goals})
        return {"observation": observation[layout], "goals": goals[order]}

    goals_spec = Box((len(names), max(map(len, coordinates))))
    env = from_functions(
        reset=reset,
        step=step_named,
        observe=observe_shuffled,
        observation_spec={"observation": Box((len(layout),)), "goals": goals_spec},
        action_spec=TaskAction(control_spec, Discrete(len(names))),  # type: ignore[arg-type]
        num_envs=num_envs,
        action_repeat=action_repeat,
        render=render,
    )
    places = np.argsort(layout).tolist()
    return TaskEnv(
        **vars(replace(env, success_radius=success_radius)),
        tasks={names[task]: tuple(places[i] for i in coordinates[task]) for task in order},
        sample_goal=lambda key, task: sample_goal(key, jnp.asarray(order)[task]),
        time_limit=time_limit,
        derived=tuple(places[i] for i in derived),
        coordinate_names=tuple(coordinate_names[index] for index in layout.tolist()),
        render=render,
    )
