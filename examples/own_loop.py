"""A training loop of one's own, in plain JAX, that takes only a reward and an option from us.

A walker on a line learns by Q-learning to go where it is told, and then follows a plan.
"""

import jax
import jax.numpy as jnp

from intrinsic_control.options import advance_chain, at_goal, start_chain
from intrinsic_control.rewards import goal_progress
from intrinsic_control.task_graphs import NO_TASK, Plan

CELLS = 15
LANDMARKS = (2, 13, 7)  # Each task is to stand on its landmark.
TERMINATE = at_goal(radius=0.0, patience=3 * CELLS)


def episode(values: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Plays the plan 0, 1, 2 from the left end. Returns the new values, and the steps it took."""

    def step(loop: tuple, key: jax.Array) -> tuple[tuple, jax.Array]:
        values, cell, chain = loop
        task, running = chain.task, chain.task != NO_TASK
        goal = jnp.array(LANDMARKS)[task, None]
        explore, coin = jax.random.uniform(key, (2,))
        action = jnp.where(explore < 0.1, coin < 0.5, values[task, cell].argmax())
        next_cell = jnp.clip(cell + 2 * action - 1, 0, CELLS - 1)

        reward = goal_progress(cell[None], next_cell[None], goal)
        chain, finished = advance_chain(chain, TERMINATE(chain, next_cell[None], goal))

        target = reward + 0.5 * (1 - finished) * values[task, next_cell].max()
        error = running * (target - values[task, cell, action])
        return (values.at[task, cell, action].add(0.5 * error), next_cell, chain), running

    start = values, jnp.zeros((), int), start_chain(Plan(jnp.arange(len(LANDMARKS))))
    (values, _, _), running = jax.lax.scan(step, start, jax.random.split(key, 9 * CELLS))
    return values, running.sum()


@jax.jit
def train(key: jax.Array) -> jax.Array:
    """The length of each of 20 episodes. The shortest way is 19 steps."""
    values = jnp.zeros((len(LANDMARKS), CELLS, 2))
    return jax.lax.scan(episode, values, jax.random.split(key, 20))[1]


if __name__ == "__main__":
    print("steps in each episode:", *train(jax.random.key(0)))
