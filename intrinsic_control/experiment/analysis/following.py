"""Measures whether a FeUdal worker goes where its manager points."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, trees, vectors
from intrinsic_control.agents.feudal import ways_gone
from intrinsic_control.experiment.training import compilation, rollout
from intrinsic_control.experiment.training.evaluation import Evaluator
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.options import Heading, Hierarchy
from intrinsic_control.types import Array, Env, TimeStep, Tree


def measure_following(
    key: Array, env: Env, policy: Hierarchy, params: Tree, *, steps: int = 500
) -> dict[str, Array]:
    """The mean cosine between a direction and the way that the latent state then went.

    "following" is that of the manager's own direction, and "following_shuffled" that of one from
    any other step. A manager that merely foresees the way would score there too. So the workers
    then play under each other's managers: "obeying" is the cosine with the direction given, and
    "obeying_shuffled" with that of a third environment at the same step.
    """
    checks.count(3, num_envs=env.num_envs)

    def swapped(key: Array, params: Tree, carry: Tree, timestep: TimeStep) -> Tree:
        carry, heading, choice = policy.manager.act(key, params, carry, timestep)
        return carry, Heading(heading.origins, jnp.roll(heading.directions, 1, axis=0)), choice

    found = {}
    for name, manager in [
        ("following", policy.manager),
        ("obeying", replace(policy.manager, act=swapped)),
    ]:
        extras = rollout.play(key, env, policy.rebuilt(manager=manager), params, steps=steps).extras
        way, given = ways_gone(extras), extras.goal.directions[:, :, -1]
        found[name] = vectors.cosine(way, given).mean()
        anywhen = jax.random.permutation(key, trees.merge(given)).reshape(given.shape)
        other = anywhen if name == "following" else jnp.roll(given, 1, axis=1)
        found[f"{name}_shuffled"] = vectors.cosine(way, other).mean()
    return found


def following_scores(env: Env, policy: Hierarchy, *, steps: int = 500) -> Evaluator:
    """Adds the fields of `measure_following` to the summary."""
    measure = compilation.jit(
        lambda key, params: measure_following(key, env, policy, params, steps=steps)
    )

    def scores(key: Array, state: TrainState, *, final: bool) -> dict[str, Any]:
        return jax.tree.map(float, measure(key, state.params)) if final else {}

    return scores
