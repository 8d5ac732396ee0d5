"""The six-state decision process of Kulkarni et al. (2016)."""

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.envs import batching
from intrinsic_control.types import Array, Discrete, Env, Tree


def stochastic_chain(*, num_envs: int, length: int = 6, max_steps: int = 1000) -> Env:
    """States 0 to `length` − 1 in a row; the observation is the state's number, and begins at 1.

    Action 0 moves left. Action 1 moves right half of the time, and otherwise left. State 0 ends
    the episode, and pays 1 if the last state was visited, or else 0.01. That visit is not seen.
    The best mean return of six states is 0.208.
    """
    checks.count(3, length=length)
    checks.count(max_steps=max_steps)

    def step(key: Array, state: Tree, action: Array) -> tuple[Tree, batching.Outcome]:
        place, visited, time = state
        right = (action == 1) & jax.random.bernoulli(key)
        place = jnp.minimum(jnp.where(right, place + 1, place - 1), length - 1)
        visited, over = visited | (place == length - 1), place == 0
        reward, info = over * jnp.where(visited, 1.0, 0.01), {"position": jnp.array([0, place])}
        out_of_time = ~over & (time + 1 >= max_steps)
        return (place, visited, time + 1), batching.Outcome(reward, over, out_of_time, info)

    return batching.from_functions(
        reset=lambda key: (jnp.int32(1), jnp.bool(False), jnp.int32(0)),
        step=step,
        observe=lambda state: state[0],
        observation_spec=Discrete(length),
        action_spec=Discrete(2),
        num_envs=num_envs,
    )
