"""envpool's simulators behind the `Env` contract."""

import difflib
from collections.abc import Callable
from types import MappingProxyType, ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

from intrinsic_control import checks
from intrinsic_control.checks import UsageError
from intrinsic_control.envs import batching
from intrinsic_control.envs.envpool_host import Pool
from intrinsic_control.types import Array, Box, Env, TimeStep, Tree

FEATURE_CONTROL_ATARI = MappingProxyType(
    {
        "stack_num": 1,
        "gray_scale": False,
        "use_inter_area_resize": False,
        "frame_skip": 3,
        "repeat_action_probability": 0.25,
        "noop_max": 1,
        "use_fire_reset": False,
        "episodic_life": False,
        "reward_clip": True,
        "max_episode_steps": 10_000,
    }
)
"""Options for the feature-control paper's Atari: one RGB frame, sticky actions, whole games."""

_SET_HERE = {"batch_size", "env_seed", "gym_reset_return_info"}
_WRAPPER_OPTIONS = {"from_pixels", "render_mode", "render_env_id", "render_camera_id"}
_WRAPPER_OPTIONS |= {"render_width", "render_height"}


def from_envpool(task_id: str, *, num_envs: int, seed: int, **options: Any) -> Env:
    """A batch of any single-player envpool task; `options` go to `envpool.make`.

    `reset` and `step` work from Python and under `jit` and `scan`, but not under `vmap`. The
    simulators live outside JAX: `seed` decides their randomness and the keys do not, and an old
    state cannot be stepped again.

    Atari frames become [H, W, C], and float64 becomes JAX's float. `info` has envpool's entries,
    and for Atari also "raw_reward" and "game_over", which clipping and lives do not change.
    """
    checks.count(num_envs=num_envs)
    checks.count(0, seed=seed)
    pool = Pool(_make(checks.extra("envpool"), task_id, int(num_envs), int(seed), options))
    observation_spec = pool.observation_spec
    if pool.is_atari:
        observation_spec = Box(
            (*observation_spec.shape[1:], observation_spec.shape[0]), 0, 255, np.uint8
        )

    def call(host: Callable[..., TimeStep], key: Array, *inputs: Tree) -> TimeStep:
        @jax.custom_batching.custom_vmap
        def unbatched(key: Array, *inputs: Tree) -> TimeStep:
            return io_callback(host, pool.timestep_shapes, *inputs, ordered=True)

        @unbatched.def_vmap
        def refuse(*_: Any) -> Any:
            raise UsageError(
                f"{task_id} runs in envpool, outside JAX, so it cannot be vmapped; "
                "raise num_envs, or make one environment for each seed"
            )

        timestep = unbatched(key, *inputs)
        if not pool.is_atari:
            return timestep
        obs, final_obs = (jnp.moveaxis(frames, 1, -1) for frames in timestep[:2])
        return timestep._replace(obs=obs, final_obs=final_obs)

    @jax.jit
    def reset(key: Array) -> tuple[Array, TimeStep]:
        return jnp.int32(0), call(pool.reset, key)

    @jax.jit
    def traced_step(key: Array, state: Array, action: Tree) -> tuple[Array, TimeStep]:
        action = batching.as_action(pool.action_spec, action, num_envs)
        return state + 1, call(pool.step, key, action)

    def step(key: Array, state: Array, action: Tree) -> tuple[Array, TimeStep]:
        # Raised from inside a callback, the same error would come wrapped in XLA's.
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(action)):
            pool.check_action(action)
        return traced_step(key, state, action)

    def close() -> None:
        jax.effects_barrier()
        pool.close()

    return Env(
        num_envs=num_envs,
        observation_spec=observation_spec,
        action_spec=pool.action_spec,
        reset=reset,
        step=step,
        close=close,
        restorable=False,
    )


def envpool_seeds(seed: int, num_envs: int) -> list[int]:
    """Each environment's seed. envpool's own seed + i would make runs 0 and 1 share them."""
    return (np.random.SeedSequence(seed).generate_state(num_envs) >> 1).tolist()


def _make(
    envpool: ModuleType, task_id: str, num_envs: int, seed: int, options: dict[str, Any]
) -> Any:
    task_id = _find_task(task_id, envpool.list_all_envs())
    try:
        defaults = envpool.make_spec(task_id).config._asdict()
    except ImportError as error:
        raise UsageError(f"{task_id} cannot be loaded: {error}") from error
    if defaults["max_num_players"] > 1:
        raise UsageError(f"{task_id} has several players; from_envpool takes single-player tasks")
    known = (defaults.keys() | _WRAPPER_OPTIONS) - _SET_HERE - {"num_envs", "seed"}
    if unknown := sorted(options.keys() - known):
        raise UsageError(
            f"{task_id} takes no option {', '.join(unknown)}; it takes {', '.join(sorted(known))}"
        )
    # envpool checks none of these, and crashes or hangs on 0.
    counts = {"noop_max", "frame_skip", "stack_num", "img_height", "img_width", "max_episode_steps"}
    checks.count(**{name: options[name] for name in counts & options.keys()})
    try:
        return envpool.make_gymnasium(
            task_id, num_envs=num_envs, env_seed=envpool_seeds(seed, num_envs), **options
        )
    except (TypeError, ValueError) as error:
        usual = {name: defaults[name] for name in options if name in defaults}
        raise UsageError(f"{task_id} refuses {options} (defaults: {usual}): {error}") from error


def _find_task(task_id: str, tasks: list[str]) -> str:
    if task_id in tasks:
        return task_id
    folded = {task.casefold(): task for task in tasks}
    wanted = str(task_id).casefold()
    if wanted in folded:
        return folded[wanted]
    game = wanted.removeprefix("ale/").replace("noframeskip", "")
    near = [folded[name] for name in difflib.get_close_matches(game, folded, n=3)]
    hint = f"did you mean {' or '.join(near)}?" if near else "see envpool.list_all_envs()"
    raise UsageError(f"envpool has no task {task_id!r}; {hint}")
