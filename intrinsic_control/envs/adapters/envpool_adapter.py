"""envpool's simulators behind the `Env` contract."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import MappingProxyType, ModuleType
from typing import Any, cast

import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, devices
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs import batching, footprint
from intrinsic_control.envs.adapters import callbacks, hosted, task_options
from intrinsic_control.envs.adapters.envpool_families import Task
from intrinsic_control.envs.adapters.envpool_host import Halves, Pool
from intrinsic_control.envs.adapters.seeds import Seeds
from intrinsic_control.envs.adapters.shares import Shares, own_count
from intrinsic_control.types import Array, Env, TimeStep, Tree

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

STANDARD_ATARI = MappingProxyType({"episodic_life": True, "reward_clip": True})
"""Options that make envpool's defaults DQN's Atari: four grey frames, and an end at each life."""

_SET_HERE = {"batch_size", "env_seed", "gym_reset_return_info"}
_WRAPPER_OPTIONS = {"from_pixels", "render_mode", "render_env_id", "render_camera_id"}
_WRAPPER_OPTIONS |= {"render_width", "render_height"}
# envpool checks none of these, and crashes or hangs on 0.
_COUNTS = {"noop_max", "frame_skip", "stack_num", "frame_stack", "img_height", "img_width"}
_COUNTS |= {"max_episode_steps", "size"}


def from_envpool(
    task_id: str, *, num_envs: int, seed: Seeds, overlap: bool = False, **options: Any
) -> Env:
    """A batch of any single-player envpool task; `options` go to `envpool.make`.

    `reset` and `step` work from Python and under `jit` and `scan`. The simulators live outside
    JAX: `seed` decides their randomness and the keys do not, and an old state cannot be stepped
    again. For `vmap`, give a seed for each run; each then gets `num_envs` of one large pool.

    Frames become [H, W, C], and float64 becomes JAX's float. `info` has envpool's entries,
    and for Atari also "raw_reward" and "game_over", which clipping and lives do not change.

    Args:
        overlap: let a rollout act for one half of the batch while the other half is simulated.
            It has no effect on an odd `num_envs`, or with several seeds or hosts.
    """
    count, envpool = own_count(seed, num_envs), checks.extra("envpool")
    task_id = _find_task(task_id, envpool.list_all_envs())
    task = _with_options(envpool, task_id, options)
    overlap = overlap and np.ndim(seed) == 0 and num_envs % 2 == 0 and devices.hosts() == 1

    def make(seeds: list[int]) -> Any:
        # envpool would count the machine's cores, also those that this process may not use.
        threads = int(np.clip(devices.usable_cores() * len(seeds) // count, 1, len(seeds)))
        threads = min(threads, devices.usable_cores())
        settings = {"num_threads": threads, "render_mode": "rgb_array", **task.pool_options}
        with _refusals(envpool, task_id, options):
            return envpool.make_gymnasium(task_id, num_envs=len(seeds), env_seed=seeds, **settings)

    def started_sample(size: int) -> Any:
        sample = make([0] * size)
        sample.reset()  # Some tasks load their world only now.
        return sample

    footprint.sample_within_room(count, started_sample)
    kind: Any = Halves if overlap else Pool
    shares = Shares(lambda seeds, runs: kind(task, make, seeds), seed, num_envs)
    env = replace(hosted.hosted_env(task_id, shares), success_radius=task.success_radius)
    return replace(env, exchange=_exchange(task_id, shares)) if overlap else env


def is_atari(task_id: str) -> bool:
    envpool = checks.extra("envpool")
    return (
        _with_options(envpool, _find_task(task_id, envpool.list_all_envs()), {}).family == "atari"
    )


def similar_names(name: str, known: Sequence[str], *, count: int) -> list[str]:
    """The closest of `known`, also to the names that Gymnasium gives to Atari games."""
    folded = {each.casefold(): each for each in known}
    game = name.casefold().removeprefix("ale/").replace("noframeskip", "")
    return [folded[near] for near in difflib.get_close_matches(game, folded, n=count)]


def _exchange(task_id: str, shares: Shares) -> Callable[[Array, Array, Tree], TimeStep]:
    (observation_spec, action_spec, info_spec), size = shares.specs, shares.num_envs // 2
    shapes = hosted.timestep_shapes(observation_spec, info_spec, size)
    check_action = hosted.checker(action_spec)

    def on_host(rows: callbacks.Rows, half: np.ndarray, action: Tree) -> TimeStep:
        pools = cast(Halves, shares.first.simulators).pools
        if action is not None:
            check_action(action)
            pools[half[0]].send(action)
        return pools[1 - half[0]].receive()

    @callbacks.jit
    def exchange(key: Array, half: Array, action: Tree) -> TimeStep:
        if action is not None:
            action = batching.as_action(action_spec, action, size, cast_categories=False)
        return callbacks.call(task_id, on_host, shapes, key, jnp.full(size, half, int), action)

    return lambda key, half, action: exchange(key, half, batching.detached(action))


def _with_options(envpool: ModuleType, task_id: str, options: dict[str, Any]) -> Task:
    defaults = _defaults(envpool, task_id)
    if defaults["max_num_players"] > 1:
        raise UsageError(f"{task_id} has several players; from_envpool takes single-player tasks")
    known = (defaults.keys() | _WRAPPER_OPTIONS) - _SET_HERE - {"num_envs", "seed"}
    if unknown := options.keys() - known:
        atari_only = unknown <= FEATURE_CONTROL_ATARI.keys()
        mend = "those are for Atari games" if atari_only else f"it takes {', '.join(sorted(known))}"
        raise UsageError(f"{task_id} takes no option {', '.join(sorted(unknown))}; {mend}")
    options = task_options.typed_like(defaults, options)
    checks.count(**{name: options[name] for name in _COUNTS & options.keys()})
    family = envpool.registration.registry.specs[task_id][0].removeprefix("envpool.")
    with _refusals(envpool, task_id, options):
        return Task(family, envpool.make_spec(task_id, **options), options)


def _defaults(envpool: ModuleType, task_id: str) -> dict[str, Any]:
    try:
        return envpool.make_spec(task_id).config._asdict()
    except ImportError as error:
        raise UsageError(f"{task_id} cannot be loaded: {error}") from error


@contextmanager
def _refusals(envpool: ModuleType, task_id: str, options: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, RuntimeError, IndexError) as error:
        if isinstance(error, TypeError):  # Its message lists every option with its C++ type.
            usual = {x: value for x, value in _defaults(envpool, task_id).items() if x in options}
            raise UsageError(f"{task_id} refuses {options}; the defaults are {usual}") from error
        given, cause = f" with {options}" if options else "", str(error).partition("\n")[0]
        raise UsageError(f"{task_id} cannot be made{given}: {cause}") from error


def _find_task(task_id: str, tasks: list[str]) -> str:
    if task_id in tasks:
        return task_id
    folded = {task.casefold(): task for task in tasks}
    wanted = str(task_id).casefold()
    if wanted in folded:
        return folded[wanted]
    near = similar_names(wanted, tasks, count=3)
    hint = f"did you mean {' or '.join(near)}?" if near else "see envpool.list_all_envs()"
    raise UsageError(f"envpool has no task {task_id!r}; {hint}")
