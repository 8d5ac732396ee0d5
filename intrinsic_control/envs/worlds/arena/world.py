"""The tool-use arena's physics: a sphere on frictionless slides among four cubes and four walls.

Free flight is integrated exactly. Contacts are inelastic with Coulomb friction, which is what
MuJoCo's default soft contact comes to within one step.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control.types import Array

TOOL, HEAVY, FIFTY, RANDOM = range(4)
DT = 0.05
AGENT_RADIUS = 0.5
AGENT_MASS = 5 * 4 / 3 * math.pi * AGENT_RADIUS**3
CUBE_HALF_SIDE = 0.6
WALL_FACE = 15 - 0.2
FRICTION = 1.0
PICKUP_RADIUS = 1.2
RANDOM_MASS, RANDOM_DAMPING, RANDOM_STIFFNESS, RANDOM_KICK = 10.0, 0.5, 0.1, 0.01

# A draw is rejected with probability below 0.31, so all of them fail less than once in 10¹².
_CANDIDATES = 24


class World(NamedTuple):
    agent: Array
    velocity: Array
    objects: Array
    """[4, 2]: tool, heavy, fifty, random."""
    random_velocity: Array
    anchor: Array
    """Where the random object's spring pulls it."""
    flags: Array
    """[4]"""
    fifty_is_loose: Array
    """The hidden coin."""


def scatter(key: Array, shape: tuple[int, ...] = ()) -> Array:
    """Points [..., 2] by the law of objects and goals: radius U[5, 10], any angle."""
    radius, turn = jax.random.uniform(key, (2, *shape), jnp.float32)
    angle = 2 * jnp.pi * turn
    return (5 + 5 * radius)[..., None] * jnp.stack([jnp.cos(angle), jnp.sin(angle)], -1)


def reset(key: Array) -> tuple[World, Array]:
    """A new world, and its five goals [5, 2]."""
    polar_key, offset_key, velocity_key, coin_key = jax.random.split(key, 4)
    agent, offset = jax.random.uniform(offset_key, (2, 2), jnp.float32, -1.0, 1.0)
    velocity, random_velocity = 0.1 * jax.random.normal(velocity_key, (2, 2), jnp.float32)
    candidates = scatter(polar_key, (9, _CANDIDATES))

    def place(index: Array, placed: Array) -> Array:
        # Row 9 is where the random object starts: goals keep clear of it and of its anchor.
        x, y = (candidates[index, :, None, axis] - placed[None, :, axis] for axis in (0, 1))
        gaps = jnp.sqrt(x**2 + y**2)  # A sum over an axis of two is slow on a CPU.
        clear = (gaps > jnp.where(index < 4, 1.2, 1.5)).all(axis=1)
        placed = placed.at[index].set(candidates[index, clear.argmax()])
        return placed.at[9].set(placed[RANDOM] + offset)

    placed = jax.lax.fori_loop(0, 9, place, jnp.full((10, 2), 1e3, jnp.float32))
    world = World(
        agent=agent,
        velocity=velocity,
        objects=placed[:4].at[RANDOM].set(placed[9]),
        random_velocity=random_velocity,
        anchor=placed[RANDOM],
        flags=jnp.zeros(4, bool),
        fifty_is_loose=jax.random.bernoulli(coin_key, jnp.float32(0.5)),
    )
    return world, placed[4:9]


def step(key: Array, world: World, force: Array) -> World:
    """Advances 0.05 s under `force` [2], which is clipped to [−1, 1]."""
    triggers = world.objects.at[RANDOM].set(world.anchor)
    near = jnp.sum((triggers - world.agent[None]) ** 2, axis=-1) <= PICKUP_RADIUS**2
    has_tool = world.flags[TOOL] | near[TOOL]
    flags = world.flags | (near & (has_tool | (np.arange(4) != HEAVY)))
    loose = jnp.array([True, has_tool, world.fifty_is_loose, False])

    kick = RANDOM_KICK * jax.random.rademacher(key, (2,), jnp.float32)
    drift = jnp.where(flags[RANDOM], 0.0, world.random_velocity + kick)
    stretch = world.objects[RANDOM] + DT / 2 * drift - world.anchor
    next_drift = drift - DT * (RANDOM_STIFFNESS * stretch + RANDOM_DAMPING * drift) / RANDOM_MASS
    next_velocity = world.velocity + DT / AGENT_MASS * jnp.clip(force, -1.0, 1.0)

    def move(next_velocity: Array, next_drift: Array) -> tuple[Array, Array]:
        objects = world.objects.at[RANDOM].add(DT / 2 * (drift + next_drift))
        return world.agent + DT / 2 * (world.velocity + next_velocity), objects

    normals, depths = _contacts(*move(next_velocity, next_drift), solid=~loose)
    for contact in range(len(depths)):
        # Only the random object gives way; the agent takes the rest of the impulse.
        gives_way = contact == RANDOM - 1
        relative = next_velocity - next_drift if gives_way else next_velocity
        change = jnp.where(depths[contact] > 0, _collide(relative, normals[contact]), 0.0)
        if gives_way:
            share = AGENT_MASS / (AGENT_MASS + RANDOM_MASS)
            next_drift, change = next_drift - share * change, (1 - share) * change
        next_velocity = next_velocity + change

    agent, objects = move(next_velocity, next_drift)
    normals, depths = _contacts(agent, objects, solid=~loose)
    agent = agent + jnp.sum(depths[:, None] * normals, axis=0)
    return world._replace(
        agent=agent,
        velocity=next_velocity,
        objects=jnp.where((flags & loose)[:, None], agent[None], objects),
        random_velocity=jnp.where(flags[RANDOM], 0.0, next_drift),
        flags=flags,
    )


def _contacts(agent: Array, objects: Array, *, solid: Array) -> tuple[Array, Array]:
    """Normals [5, 2] and depths [5] against heavy, fifty, random, and the walls on x and y."""
    offsets = agent[None] - objects[HEAVY:]
    gaps = offsets - jnp.clip(offsets, -CUBE_HALF_SIDE, CUBE_HALF_SIDE)
    distances = jnp.sqrt(jnp.sum(gaps**2, axis=-1))
    cube_depths = jnp.where(solid[HEAVY:], AGENT_RADIUS - distances, 0.0)
    cube_normals = gaps / jnp.maximum(distances, 1e-6)[:, None]
    wall_depths = jnp.abs(agent) + AGENT_RADIUS - WALL_FACE
    wall_normals = -jnp.sign(agent)[:, None] * np.eye(2, dtype=np.float32)
    depths = jnp.maximum(jnp.concatenate([cube_depths, wall_depths]), 0.0)
    return jnp.concatenate([cube_normals, wall_normals]), depths


def _collide(velocity: Array, normal: Array) -> Array:
    """The change in relative velocity that stops the approach and rubs along the surface."""
    tangent = jnp.array([-normal[1], normal[0]])
    push = jnp.maximum(-jnp.sum(velocity * normal), 0.0)
    rub = jnp.clip(-jnp.sum(velocity * tangent), -FRICTION * push, FRICTION * push)
    return push * normal + rub * tangent
