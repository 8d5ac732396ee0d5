"""A reward for behaving so that one's skill can be told from the states it leads to."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from intrinsic_control import networks
from intrinsic_control._core import checks, goals
from intrinsic_control.bonuses import combinators
from intrinsic_control.bonuses.assembly import Model, Rule, assemble
from intrinsic_control.bonuses.dynamics import embed_with
from intrinsic_control.types import Array, Bonus, Network, Transition, Tree


def diayn(num_skills: int, *, encoder: Network | None = None, **training: Any) -> Bonus:
    """Diversity is all you need (Eysenbach et al., 2019): log q(z | s′) − log p(z), for skills z
    that are equally likely.

    The skill is the goal of a worker, or what `envs.with_skills` adds to an observation.
    `encoder` gives q's logits, [N, ...] -> [N, num_skills]. `training` is as for `rnd`.
    """
    checks.count(2, num_skills=num_skills)
    network = encoder or networks.observation_encoder(num_skills)

    def log_q(params: Tree, obs: Array) -> Array:
        logits = embed_with(network, params["discriminator"], obs)
        checks.shape((None, num_skills), **{"the encoder's output": logits})
        return jax.nn.log_softmax(logits)

    def losses(params: Tree, batch: Transition, counted: Array) -> dict[str, Array]:
        return {"loss": -jnp.sum(batch.action * log_q(params, batch.next_obs), axis=-1)}

    def score(params: Tree, memory: Tree, steps: Transition) -> Array:
        return jnp.sum(steps.action * steps.next_obs, axis=-1) + math.log(num_skills)

    def skill_as_action(steps: Transition) -> Transition:
        skill = goals.desired(steps.obs)
        if jnp.ndim(skill) == jnp.ndim(steps.reward):
            known = (skill >= 0) & (skill < num_skills)
            one_hot = jax.nn.one_hot(jnp.asarray(skill, jnp.int32), num_skills)
            skill = jnp.where(known[..., None], one_hot, jnp.nan)
        checks.shape((*jnp.shape(steps.reward), num_skills), skill=skill)
        obs, next_obs = goals.state(steps.obs), goals.state(steps.next_obs)
        return steps._replace(obs=obs, action=skill, next_obs=next_obs)

    model = Model(lambda key, obs: {"discriminator": network.init(key, obs)}, log_q, losses)
    return combinators.adapted(skill_as_action, assemble(model, Rule(score), **training))
