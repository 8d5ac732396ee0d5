"""Format 1 kept one buffer of steps for two off-policy levels. Now each has its transitions."""

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import replay
from intrinsic_control._core import checks, goals, trees
from intrinsic_control.agents.hierarchies import HierarchyState
from intrinsic_control.migrations.named import Named
from intrinsic_control.options import Hierarchy, OptionStep
from intrinsic_control.types import SMDPTransition, Transition, Tree


def split(arrays: Named, path: str, like: HierarchyState, carry: str, policy: Hierarchy) -> None:
    if policy is None:
        raise checks.UsageError(
            "this checkpoint has two off-policy levels in format 1; give restore the agent's policy"
        )
    items, old = like.worker.buffer.items, f"{path}/buffer"
    plain = items._replace(obs=items.obs["obs"], next_obs=items.obs["obs"])
    steps = arrays.tree(f"{old}/items/transition", plain)
    goal = arrays.tree(f"{old}/items/goal", items.obs["goal"])
    elapsed, count = arrays[f"{old}/items/elapsed"], int(arrays[f"{old}/steps"])
    paid, succeeded = jax.device_get(_for_worker(policy, steps, goal, elapsed))
    arrays.put(f"{path}/worker/buffer/items", trees.named(paid))

    rows, num_envs = elapsed.shape
    in_order = np.arange(max(count - rows, 0), count) % rows
    steps, goal, elapsed, succeeded = trees.index((steps, goal, elapsed, succeeded), in_order)
    own, recent = like.manager.buffer, like.manager.recent
    longest = len(recent.reward) if recent else 0
    found = [
        _options(policy, longest, *trees.index((steps, goal, elapsed, succeeded), np.s_[:, env]))
        for env in range(num_envs)
    ]
    most = max(len(options.reward) for options in found)
    padded = jax.tree.map(lambda *each: np.stack([_padded(x, most) for x in each], 1), *found)
    mask = np.arange(most)[:, None] < np.array([[len(options.reward) for options in found]])
    empty = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), own)
    buffer = replay.extend(empty, padded, padded.done, mask)
    last = trees.index(steps, np.maximum(np.arange(-longest, 0), -len(elapsed))) if recent else None
    arrays.put(f"{path}/manager", trees.named({"buffer": buffer, "recent": last, "clock": count}))

    began = np.maximum(len(elapsed) - elapsed[-1], 0), np.arange(num_envs)
    opened = trees.index({"obs": steps.obs, "goal": goal}, began)
    arrays.put(f"{carry}/decision", trees.named(opened))


def _for_worker(policy: Hierarchy, steps: Transition, goal: Tree, elapsed: Tree) -> Tree:
    def one(key: jax.Array, step: Transition, goal: Tree, elapsed: jax.Array) -> Tree:
        sights = step.obs, step.next_obs
        guided = OptionStep(*sights, *sights, goal, step.reward, step.done, elapsed)
        success = jnp.bool(policy.succeed(key, guided) if policy.succeed else False)
        return step._replace(
            obs=goals.joined(step.obs, goal),
            reward=policy.worker_reward(guided),
            next_obs=goals.joined(step.next_obs, policy.move_goal(guided)),
            terminated=step.terminated | success,
        ), success

    keys = jax.random.split(jax.random.key(0), elapsed.shape)
    return jax.jit(jax.vmap(jax.vmap(one)))(keys, steps, goal, elapsed)


def _options(
    policy: Hierarchy, longest: int, steps: Transition, goal: Tree, elapsed: Tree, succeeded: Tree
) -> SMDPTransition:
    """The whole options among one environment's steps."""
    starts, discount = np.flatnonzero(elapsed == 1), np.float32(policy.discount)
    first, last, duration = starts[:-1], starts[1:] - 1, np.diff(starts)
    earned = np.add.reduceat(discount ** (elapsed - 1) * steps.reward, starts)[:-1]
    whole = trees.index(steps, last)._replace(
        obs=trees.index(steps.obs, first), action=trees.index(goal, first), reward=earned
    )
    own = np.minimum(first[:, None] + np.arange(longest)[None], last[:, None])
    outcome: Tree = discount**duration, duration, succeeded[last], np.zeros(len(first), bool)
    return SMDPTransition(*whole, *outcome)._replace(
        steps=trees.index(steps, own) if longest else None
    )


def _padded(rows: np.ndarray, length: int) -> np.ndarray:
    return np.pad(rows, [(0, length - len(rows))] + [(0, 0)] * (rows.ndim - 1))
