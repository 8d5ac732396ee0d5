"""Times the components of Control What You Can through each interface, at two sizes."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import envs, replay, rewards, subgoals, task_graphs

BATCH = 256
Case = tuple[str, Callable[..., Any], tuple[Any, ...]]


def seconds(function: Callable[..., Any], *args: Any) -> tuple[float, float]:
    """The first call, and the median of those that fit in the next third of a second."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 0.3:
        began = time.perf_counter()
        jax.block_until_ready(function(*args))
        times.append(time.perf_counter() - began)
    return times[0], statistics.median(times[1:])


def cases(tasks: int, size: int) -> Iterator[Case]:
    rng, key = np.random.default_rng(0), jax.random.PRNGKey(0)
    state, positives = rng.normal(size=size), rng.normal(size=(48, size))
    relations = subgoals.Relations(*rng.normal(size=(3, size, size)))
    graph = task_graphs.TaskGraph({f"{i}": f"{i // 2}" if i else None for i in range(tasks)})
    yield f"goal_distance, D = {size}", rewards.goal_distance, (state, -state)
    yield f"attention_argmax, D = {size}", subgoals.attention_argmax, (relations, state, state > 0)
    yield f"fit_relations, D = {size}", subgoals.fit_relations, (positives,)
    preferences = rng.random((tasks, tasks + 1))
    yield f"backchain, K = {tasks}", task_graphs.backchain, (np.asarray(key), preferences, 1)
    yield f"TaskGraph.plan, K = {tasks}", graph.plan, (tasks - 1, graph.mask("0"))


def time_functions() -> None:
    print("| Function | NumPy in, eager | eager | jit | vmap, per item | compile | scratch |")
    print("|---" * 7 + "|")
    for name, function, host_args in (*cases(5, 18), *cases(50, 180)):
        args = jax.tree.map(jnp.asarray, host_args)
        compile_time, jitted = seconds(jax.jit(function), *args)
        scratch = jax.jit(function).lower(*args).compile().memory_analysis()
        # Large cases get a smaller batch, so that no call takes more than a moment.
        items = BATCH if jitted < 1e-3 else 4
        batch = jax.tree.map(lambda leaf, items=items: jnp.stack([leaf] * items), args)
        mapped = seconds(jax.jit(jax.vmap(function)), *batch)[1] / items
        calls = seconds(function, *host_args)[1], seconds(function, *args)[1], jitted, mapped
        cells = " | ".join(f"{1e6 * call:,.{call < 1e-5:d}f} µs" for call in calls)
        kilobytes = scratch.temp_size_in_bytes / 1e3 if scratch else float("nan")
        print(f"| {name} | {cells} | {compile_time:.1f} s | {kilobytes:,.0f} kB |", flush=True)


def time_arena(num_envs: int, steps: int = 1600) -> None:
    env, key = envs.arena(num_envs=num_envs), jax.random.key(0)
    force = jax.random.uniform(key, (num_envs, 2), minval=-1.0)
    action = envs.TaskAction(force, jnp.arange(num_envs) % 5)

    def play(state: Any) -> Any:
        def once(state: Any, key: jax.Array) -> tuple[Any, None]:
            return env.step(key, state, action)[0], None

        return jax.lax.scan(once, state, jax.random.split(key, steps))[0]

    rate = num_envs * steps / seconds(jax.jit(play), env.reset(key)[0])[1]
    print(f"arena, {num_envs} environments, in scan: {rate:,.0f} steps/s")


def time_replay(capacity: int, seeds: int, steps: int = 2000) -> None:
    item = jnp.ones((8, 40))

    def once(buffer: replay.Buffer, key: jax.Array) -> tuple[replay.Buffer, jax.Array]:
        buffer = replay.add(buffer, item, jax.random.bernoulli(key, 0.01, (8,)))
        slots = replay.sample(key, buffer, BATCH)
        return buffer, replay.read(buffer, slots.last, slots.env).sum()

    def use(buffer: replay.Buffer) -> Any:
        return jax.lax.scan(once, buffer, jax.random.split(jax.random.key(0), steps))

    def full(_: jax.Array) -> replay.Buffer:
        return replay.init(item, capacity=capacity)._replace(steps=jnp.int32(capacity))

    program, buffers = jax.jit(jax.vmap(use), donate_argnums=0), jax.vmap(full)(jnp.arange(seeds))

    def call() -> jax.Array:
        nonlocal buffers
        buffers, sums = program(buffers)
        return sums

    cost = 1e6 * seconds(call)[1] / steps / seeds
    print(f"replay, capacity {capacity:,}, {seeds} seeds: {cost:.0f} µs per add and sample")


if __name__ == "__main__":
    print(jax.devices()[0].device_kind, "jax", jax.__version__)
    time_functions()
    for num_envs in (8, 1024):
        time_arena(num_envs)
    for seeds in (1, 4):
        for capacity in (10**4, 10**6):
            time_replay(capacity, seeds)
