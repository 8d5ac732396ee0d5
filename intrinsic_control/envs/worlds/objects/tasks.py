"""A point that picks up objects, each once it holds the right others."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw

from intrinsic_control import rewards
from intrinsic_control.envs.batching import Outcome
from intrinsic_control.envs.task_env import TaskEnv, from_world
from intrinsic_control.envs.worlds import marks
from intrinsic_control.envs.worlds.objects.rules import object_rules
from intrinsic_control.types import Array, ArrayLike, Box, Discrete

TIME_LIMIT = 200
_WALL, _PLACES, _CLEARANCE = 10.0, 9.0, 3.0
_CANDIDATES = 12  # Each is too near with probability below 0.09.
_TURNING = 0.3
_PIXELS = 480
_MOVES = np.stack(np.divmod(np.arange(9), 3), axis=1).astype(np.float32) - 1


class ObjectState(NamedTuple):
    """Lengths are in the world's unit."""

    places: Array
    """[1 + objects, 2]: the agent's first."""
    goals: Array
    velocity: Array
    headings: Array
    held: Array
    """[1 + objects]; the agent always is."""
    time: Array


def object_world(
    *,
    num_envs: int,
    world: int = 0,
    objects: int | None = None,
    distractors: int | None = None,
    action_repeat: int = 1,
    shuffle_seed: int | None = None,
) -> TaskEnv:
    """World number `world` of a family. A task is to bring the agent or an object to its goal.

    The number decides the hidden AND/OR graph, the units, the inertia, whether actions are
    discrete and, unless they are given, how many `objects` there are (4 to 12), and how many of
    them are `distractors`, which drift or never move. See `object_rules`.
    """
    rules = object_rules(world, objects=objects, distractors=distractors)
    names, unit = list(rules.prerequisites), rules.unit
    ways = [(x, way) for x in names for way in rules.prerequisites[x] or ()]
    opens = np.array([[name == x for name in names] for x, _ in ways])
    members = np.array([[name in way for name in names] for _, way in ways])
    drift, is_agent = np.array([0, *rules.drift], np.float32), np.arange(len(names)) == 0

    def clear_of(key: Array, places: Array) -> Array:
        drawn = jax.random.uniform(key, (_CANDIDATES, len(names), 2), jnp.float32, -1, 1) * _PLACES
        clear = jnp.linalg.norm(drawn - places[None], axis=-1) > _CLEARANCE
        return drawn[clear.argmax(axis=0), np.arange(len(names))]

    def anywhere(key: Array) -> Array:
        return jax.random.uniform(key, (2,), jnp.float32, -_PLACES, _PLACES)

    def reset(key: Array) -> ObjectState:
        agent_key, places_key, goals_key, heading_key = jax.random.split(key, 4)
        agent = anywhere(agent_key)
        places = clear_of(places_key, agent[None]).at[0].set(agent)
        headings = 2 * jnp.pi * jax.random.uniform(heading_key, (len(names),), jnp.float32)
        goals, still = clear_of(goals_key, places), jnp.zeros(2, jnp.float32)
        return ObjectState(places, goals, still, headings, jnp.asarray(is_agent), jnp.int32(0))

    def step(
        key: Array, state: ObjectState, control: Array, task: Array
    ) -> tuple[ObjectState, Outcome]:
        push = jnp.asarray(_MOVES)[control] if rules.discrete else jnp.clip(control, -1.0, 1.0)
        velocity = rules.inertia * state.velocity + (1 - rules.inertia) * push
        velocity = jnp.clip(state.places[0] + velocity, -_WALL, _WALL) - state.places[0]
        headings = state.headings + _TURNING * jax.random.normal(key, drift.shape, jnp.float32)
        wandered = state.places + drift[:, None] * jnp.stack(
            [jnp.cos(headings), jnp.sin(headings)], 1
        )
        places = jnp.where(
            state.held[:, None], state.places + velocity[None], jnp.clip(wandered, -_WALL, _WALL)
        )
        met = jnp.all(state.held[None] | ~members, axis=1)
        near = jnp.linalg.norm(places - places[:1], axis=1) <= 1
        held, time = state.held | near & jnp.any(opens & met[:, None], axis=0), state.time + 1
        success = rewards.goal_distance(places[task], state.goals[task]) <= 1
        outcome = Outcome(success, success, ~success & (time >= TIME_LIMIT), {"success": success})
        return ObjectState(places, state.goals, velocity, headings, held, time), outcome

    def observe(state: ObjectState) -> tuple[Array, Array]:
        parts = [unit * state.places.ravel(), unit * state.velocity, state.held[1:]]
        return jnp.concatenate(parts), unit * state.goals

    def render(state: ObjectState, points: Mapping[str, ArrayLike]) -> np.ndarray:
        def square(centre: ArrayLike, reach: float) -> tuple[float, ...]:
            centre = np.asarray(centre) * (1, -1) + _WALL + 1
            return tuple(np.ravel([centre - reach, centre + reach]) * _PIXELS / (2 * _WALL + 2))

        image = Image.new("RGB", (_PIXELS, _PIXELS), "white")
        canvas = ImageDraw.Draw(image)
        for number, (place, held) in enumerate(zip(state.places, state.held, strict=True)):
            box = square(place, 0.5)
            canvas.ellipse(
                box, "#e69f00" if held and number else "#888888" if number else "#0072b2"
            )
            canvas.text((box[0] + 5, box[1] + 4), str(number or ""), "black", font_size=12)
        marks.draw(canvas, {name: square(np.divide(x, unit), 1.0) for name, x in points.items()})
        return np.asarray(image)

    coordinates = [f"{name} {axis}" for name in names for axis in "xy"]
    return from_world(
        reset=reset,
        step=step,
        observe=observe,
        sample_goal=lambda key, task: unit * anywhere(key),
        render=render,
        control_spec=Discrete(len(_MOVES)) if rules.discrete else Box((2,), -1.0, 1.0),
        tasks={name: (2 * task, 2 * task + 1) for task, name in enumerate(names)},
        coordinate_names=[*coordinates, "agent vx", "agent vy", *(f"{x} held" for x in names[1:])],
        success_radius=unit,
        time_limit=TIME_LIMIT,
        num_envs=num_envs,
        action_repeat=action_repeat,
        shuffle_seed=shuffle_seed,
    )
