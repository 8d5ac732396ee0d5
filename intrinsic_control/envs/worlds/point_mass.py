"""The smallest goal-conditioned task: steer a point to a goal in a square."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw

from intrinsic_control import rewards
from intrinsic_control._core import checks
from intrinsic_control.envs import batching
from intrinsic_control.envs.worlds import marks
from intrinsic_control.types import Array, ArrayLike, Box, Env

_SPEED = 0.05
_GOAL_RANGE = 0.9
_PIXELS = 360


class _State(NamedTuple):
    position: Array
    goal: Array
    time: Array


def point_mass(*, num_envs: int, success_radius: float = 0.15, max_steps: int = 50) -> Env:
    """A point in [-1, 1]² that starts at the centre, with a goal drawn from [-0.9, 0.9]².

    The action is a velocity, of at most 0.05 a step on each axis. Observations hold the position
    as "observation" and "achieved_goal", and "desired_goal". Each step that ends within
    `success_radius` of the goal pays 1 and sets `info["success"]`.
    Only `max_steps` ends an episode.
    """
    checks.count(max_steps=max_steps)
    checks.positive(success_radius=success_radius)

    def reset(key: Array) -> _State:
        goal = jax.random.uniform(key, (2,), jnp.float32, -_GOAL_RANGE, _GOAL_RANGE)
        return _State(jnp.zeros(2, jnp.float32), goal, jnp.int32(0))

    def step(key: Array, state: _State, action: Array) -> tuple[_State, batching.Outcome]:
        position = jnp.clip(state.position + _SPEED * jnp.clip(action, -1.0, 1.0), -1.0, 1.0)
        success = rewards.goal_distance(position, state.goal) <= success_radius
        time = state.time + 1
        outcome = batching.Outcome(
            success, jnp.bool(False), time >= max_steps, {"success": success}
        )
        return _State(position, state.goal, time), outcome

    def observe(state: _State) -> dict[str, Array]:
        position, goal = state.position, state.goal
        return {"observation": position, "achieved_goal": position, "desired_goal": goal}

    def render(state: _State, points: Mapping[str, ArrayLike]) -> np.ndarray:
        def box(centre: ArrayLike, reach: float) -> tuple[float, ...]:
            centre = np.asarray(centre) * (1, -1) + 1.2
            return tuple(np.ravel([centre - reach, centre + reach]) * _PIXELS / 2.4)

        image = Image.new("RGB", (_PIXELS, _PIXELS), "white")
        canvas, rings = ImageDraw.Draw(image), {"goal": state.goal, **points}
        canvas.rectangle(box((0, 0), 1.0), outline="grey")
        canvas.ellipse(box(state.position, 0.04), "black")
        marks.draw(canvas, {name: box(x, success_radius) for name, x in rings.items()})
        return np.asarray(image)

    square = Box((2,), -1.0, 1.0)
    env = batching.from_functions(
        reset=reset,
        step=step,
        observe=observe,
        observation_spec=dict.fromkeys(("observation", "achieved_goal", "desired_goal"), square),
        action_spec=square,
        num_envs=num_envs,
        render=render,
    )
    return replace(env, success_radius=success_radius)
