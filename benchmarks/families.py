"""Checks each kind of task in envpool and gymnax against the unwrapped package.

python benchmarks/families.py [PART OF A NAME...]
"""

import contextlib
import sys
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

import envpool
import gymnax
import jax
import numpy as np
from envpool.registration import registry

from intrinsic_control import envs
from intrinsic_control._core.checks import UsageError
from intrinsic_control._core.specs import Box

KEY = jax.random.key(0)
LIMIT = 6


def one_of_each_kind() -> list[str]:
    first: dict[str, str] = {}
    for task, (_, kind, _) in registry.specs.items():
        first.setdefault(kind, task)
    return list(first.values())


def random_actions(env: Any, count: int) -> np.ndarray:
    spec, random = env.action_spec, np.random.default_rng(0)
    shape = (count, env.num_envs, *spec.shape)
    if isinstance(spec, Box):
        return np.clip(random.uniform(-1, 1, shape), spec.low, spec.high).astype(spec.dtype)
    return random.integers(spec.low, np.add(spec.high, 1), shape)


def same(ours: Any, theirs: Any) -> bool:
    def equal(own: np.ndarray, other: np.ndarray) -> bool:
        other = other if own.shape == other.shape else np.moveaxis(other, 1, -1)
        # XLA flushes subnormal numbers to 0.
        return np.allclose(own, other.astype(own.dtype), rtol=0, atol=1e-37)

    return all(jax.tree.leaves(jax.tree.map(equal, jax.device_get(ours), theirs)))


def misfits(specs: Any, obs: Any) -> Iterator[str]:
    for spec, leaf in zip(jax.tree.leaves(specs), jax.tree.leaves(obs), strict=True):
        if (leaf.shape[1:], leaf.dtype) != (spec.shape, spec.dtype):
            yield f"{leaf.dtype}{leaf.shape} does not fit its spec"
        elif np.any((leaf < spec.low - 1e-5) | (leaf > spec.high + 1e-5)):
            yield f"an array {spec.shape} leaves its bounds"
        elif leaf.ndim == 4 and leaf.shape[1] < 16 <= min(leaf.shape[2:]):
            yield f"an array {spec.shape} looks channels-first"


def gymnax_faults(task: str) -> Iterator[str]:
    """Takes each of 600 steps also with gymnax's `step_env`, from the same state and key."""
    env, (bare, params) = envs.from_gymnax(task, num_envs=1), gymnax.make(task)

    def both(state: Any, inputs: Any) -> Any:
        (key, action), before = inputs, jax.tree.map(lambda leaf: leaf[0], state[1])
        own_key = jax.random.split(jax.random.split(key)[0], 1)[0]
        obs, after, reward, terminated, _ = bare.step_env(own_key, before, action[0], params)
        state, step = env.step(key, state, action)
        return state, (step, (obs, reward, terminated, bare.is_truncated(after, params)))

    inputs = jax.random.split(KEY, 600), random_actions(env, 600)
    steps, theirs = jax.device_get(jax.lax.scan(both, env.reset(KEY)[0], inputs)[1])
    for name, other in zip(steps._fields[1:], theirs, strict=False):
        if not np.allclose(getattr(steps, name).ravel(), other.ravel(), atol=1e-4):
            yield f"{name} differs"
    yield from misfits(env.observation_spec, steps.final_obs[:, 0])


def faults(task: str) -> Iterator[str]:
    """Plays three short episodes beside envpool itself, with a reset by hand in the second."""
    env = envs.from_envpool(task, num_envs=1, seed=0, max_episode_steps=LIMIT)
    own_reset = {"auto_reset": False} if "Craftax" in task else {}
    bare = envpool.make_gymnasium(
        task, env_seed=envs.simulator_seeds(0, 1), max_episode_steps=LIMIT, **own_reset
    )
    (state, step), length, comparable = env.reset(KEY), 0, True
    if not same(step.obs, bare.reset()[0]):
        yield "its first observation differs"
    for time, action in enumerate(random_actions(env, 3 * LIMIT)):
        if time == LIMIT + 2:
            (state, step), length = env.reset(KEY), 0
            bare.reset()
            comparable = "Vizdoom" not in type(bare).__name__  # Its own reset does nothing here.
        state, step = jax.device_get(env.step(KEY, state, action))
        obs, reward, terminated, truncated, _ = bare.step(action)
        length, ended = length + 1, terminated[0] or truncated[0]
        if comparable and not same((step.final_obs, step.reward), (obs, reward)):
            yield f"step {time} differs"
            return
        if (
            length < LIMIT
            and comparable
            and (step.terminated, step.truncated) != (terminated, truncated)
        ):
            yield f"step {time} ends otherwise"
        if (length == LIMIT and not step.done) or (length < LIMIT and step.truncated):
            yield f"the limit is not kept at step {length}"
        if comparable and terminated[0] and not step.terminated:
            yield "a termination is lost"
        yield from misfits(env.observation_spec, step.obs)
        if env.success_radius:
            gap = np.linalg.norm(step.final_obs["achieved_goal"] - step.final_obs["desired_goal"])
            if (gap <= env.success_radius) != step.info["success"][0]:
                yield "success is not what its radius says"
        if step.done:
            first, length = bare.step(action)[0] if ended else bare.reset()[0], 0
            if comparable and not same(step.obs, first):
                yield "the next episode begins otherwise"
                return
    env.close()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    wanted = sys.argv[1:] or [""]
    # VizDoom writes into the working folder.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        cases = [(faults, task) for task in one_of_each_kind()]
        # MNISTBandit downloads its images.
        cases += [(gymnax_faults, x) for x in gymnax.registered_envs if "MNIST" not in x]
        for check, task in (x for x in cases if any(part in x[1] for part in wanted)):
            try:
                print(f"{task}: {'; '.join(sorted(set(check(task)))) or 'ok'}", flush=True)
            except UsageError as error:
                print(f"{task}: refused: {error}", flush=True)
